//! OffsetCommit, versions 2 to 9. Kafka also has version 10, with topic ids.

use std::ops::RangeInclusive;

use logmill_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use logmill_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::positions::Positions;
use super::{Api, Call};
use crate::coordinator::group::{Commit, Identity, Request};
use crate::security::{Operation, Resource};

impl Api for OffsetCommitRequest {
    const SERVED: RangeInclusive<i16> = 2..=9;

    async fn serve(self, call: &Call) -> OffsetCommitResponse {
        let mut positions = Positions::new(call.check(Operation::Read, Resource::group(&self.group_id)));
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
        let commit = Commit {
            group_id: self.group_id.0.clone(),
            who: Identity {
                member_id: self.member_id,
                instance_id: self.group_instance_id,
                generation: self.generation_id_or_member_epoch,
            },
            transaction: None,
            knows_epochs: call.version >= 9,
            retention_ms: Some(self.retention_time_ms).filter(|retention_ms| *retention_ms != -1),
            positions: std::mem::take(&mut positions.accepted),
        };
        let outcome = match positions.concern_the_group() {
            false => Ok(()),
            true => {
                call.node.ask_group(&self.group_id, |reply| Request::Commit(commit, reply)).await.flatten()
            }
        };

        let mut codes = positions.codes(outcome);
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(each, code)| {
                OffsetCommitResponsePartition::default()
                    .with_partition_index(each.partition_index)
                    .with_error_code(code)
            });
            OffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        OffsetCommitResponse::default().with_topics(topics.collect())
    }
}
