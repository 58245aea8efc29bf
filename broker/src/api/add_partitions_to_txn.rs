//! AddPartitionsToTxn, versions 0 to 3. Later versions pass only between Kafka's brokers.
//!
//! Unlike Kafka: while the previous transaction is ending the request waits, and is not told to retry.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use logmill_protocol::ids::{PartitionId, Producer};
use logmill_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use logmill_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName};
use logmill_protocol::{ErrorCode, error_code};

use super::{Api, Call};
use crate::coordinator::transaction::{Request, fenced_code};
use crate::security::Operation;

impl Api for AddPartitionsToTxnRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;

    async fn serve(self, call: &Call) -> AddPartitionsToTxnResponse {
        let mut named = BTreeMap::<TopicName, BTreeSet<i32>>::new();
        for topic in self.v3_and_below_topics {
            named.entry(topic.name).or_default().extend(topic.partitions);
        }
        let allowed = call.check_transaction(&self.v3_and_below_transactional_id).map_err(ErrorCode::from);
        let resolve = |(name, indexes): (TopicName, BTreeSet<i32>)| {
            let topic = allowed.and_then(|()| call.topic(Operation::Write, &name));
            let find = |index| {
                (
                    index,
                    topic
                        .clone()
                        .and_then(|topic| topic.partition(index).ok_or(ErrorCode::UnknownTopicOrPartition)),
                )
            };
            (name, indexes.into_iter().map(find).collect::<Vec<_>>())
        };
        let topics: Vec<_> = named.into_iter().map(resolve).collect();

        // One partition that is unknown or denied keeps all of them out.
        let partitions =
            topics.iter().flat_map(|(_, found)| found).map(|(_, partition)| partition.ok()).collect();
        let producer = Producer::new(self.v3_and_below_producer_id.0, self.v3_and_below_producer_epoch);
        let outcome = match partitions {
            Some(partitions) => add(call, &self.v3_and_below_transactional_id, producer, partitions).await,
            None => Err(ErrorCode::OperationNotAttempted),
        };

        let partition_result = |(index, partition): (i32, Result<PartitionId, ErrorCode>)| {
            let outcome = partition.and(outcome);
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(error_code(&outcome))
        };
        let topic_result = |(name, found): (TopicName, Vec<_>)| {
            AddPartitionsToTxnTopicResult::default()
                .with_name(name)
                .with_results_by_partition(found.into_iter().map(partition_result).collect())
        };
        AddPartitionsToTxnResponse::default()
            .with_results_by_topic_v3_and_below(topics.into_iter().map(topic_result).collect())
    }
}

/// Serves AddOffsetsToTxn too, which learnt `ProducerFenced` at the same version.
pub(super) async fn add(
    call: &Call,
    id: &str,
    producer: Producer,
    partitions: Vec<PartitionId>,
) -> Result<(), ErrorCode> {
    let add = |reply| Request::AddPartitions { transactional_id: id.into(), producer, partitions, reply };
    call.node.ask_transaction(id, add).await?.map_err(|code| fenced_code(code, call.version >= 2))
}
