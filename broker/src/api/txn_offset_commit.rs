//! TxnOffsetCommit, versions 0 to 5. Kafka also has version 6, with topic ids.
//!
//! Version 5 adds the group's partition to the transaction. Earlier ones need AddOffsetsToTxn first.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use logmill_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::positions::Positions;
use super::{Api, Call};
use crate::coordinator::group::{Commit, Identity, Request};
use crate::coordinator::machine::Claim;
use crate::security::{Operation, Resource};

impl Api for TxnOffsetCommitRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn serve(self, call: &Call) -> TxnOffsetCommitResponse {
        let allowed = call.check_transaction(&self.transactional_id);
        let mut positions = Positions::new(
            allowed.and_then(|()| call.check(Operation::Read, Resource::group(&self.group_id))),
        );
        for topic in &self.topics {
            let partitions = topic.partitions.iter().map(|each| {
                (
                    each.partition_index,
                    each.committed_offset,
                    each.committed_leader_epoch,
                    &each.committed_metadata,
                )
            });
            positions.check(call, &topic.name, partitions);
        }
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let commit = Commit {
            group_id: self.group_id.0.clone(),
            who: Identity {
                member_id: self.member_id,
                instance_id: self.group_instance_id,
                generation: self.generation_id,
            },
            transaction: Some(producer),
            knows_epochs: false,
            retention_ms: None,
            positions: std::mem::take(&mut positions.accepted),
        };
        let outcome = if !positions.concern_the_group() {
            Ok(())
        } else {
            let transactional_id = self.transactional_id.as_str().into();
            let claim = Claim { transactional_id, producer, adds_partition: call.version >= 5 };
            let request = |reply| Request::Commit(commit, reply);
            call.node.ask_group_in_transaction(&self.group_id, claim, request).await.flatten()
        };

        let mut codes = positions.codes(outcome.map_err(|code| expected_code(code, call.version)));
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(each, code)| {
                let partition = TxnOffsetCommitResponsePartition::default();
                partition.with_partition_index(each.partition_index).with_error_code(code)
            });
            TxnOffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        TxnOffsetCommitResponse::default().with_topics(topics.collect())
    }
}

/// Turns the transaction coordinator's verdicts into codes that clients handle for this request.
fn expected_code(code: ErrorCode, version: i16) -> ErrorCode {
    match code {
        ErrorCode::TransactionAbortable if version < 4 => ErrorCode::InvalidTxnState,
        ErrorCode::ProducerFenced => ErrorCode::InvalidProducerEpoch,
        ErrorCode::ConcurrentTransactions | ErrorCode::CoordinatorLoadInProgress if version >= 2 => {
            ErrorCode::CoordinatorLoadInProgress
        }
        ErrorCode::ConcurrentTransactions
        | ErrorCode::CoordinatorLoadInProgress
        | ErrorCode::NotEnoughReplicas => ErrorCode::CoordinatorNotAvailable,
        other => other,
    }
}
