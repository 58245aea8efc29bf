//! DescribeProducers, version 0.
//!
//! Unlike Kafka, a partition that is named twice is described once, so an answer is no larger than what is stored.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::describe_producers_request::TopicRequest;
use logmill_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use logmill_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::denials::Denials;
use super::{Api, Call};
use crate::partition::Partition;
use crate::security::Operation;
use crate::shard::Shard;

impl Api for DescribeProducersRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(mut self, call: &Call) -> DescribeProducersResponse {
        let mut seen = HashSet::new();
        for topic in &mut self.topics {
            topic.partition_indexes.retain(|index| seen.insert((topic.name.clone(), *index)));
        }
        let denials = Denials::of(call, Operation::Read, self.topics.iter().map(|each| &each.name));
        let asked = (self.topics.clone(), denials.clone());
        let found = call.node.inspect(move |shard| answer(&asked, Ok(shard))).await;
        found.unwrap_or_else(|code| answer(&(self.topics, denials), Err(code)))
    }
}

fn answer(
    (topics, denials): &(Vec<TopicRequest>, Denials),
    shard: Result<&Shard, ErrorCode>,
) -> DescribeProducersResponse {
    let topics = topics.iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().map(|&index| {
            let answer = PartitionResponse::default().with_partition_index(index);
            match denials
                .check(&topic.name)
                .and(shard)
                .and_then(|shard| shard.named_partition(&topic.name, index))
            {
                Ok(partition) => answer.with_active_producers(producers(partition)),
                Err(code) => answer.with_error_code(code.code()),
            }
        });
        TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn producers(partition: &Partition) -> Vec<ProducerState> {
    let described = partition.state.producers.iter().map(|(id, state)| {
        ProducerState::default()
            .with_producer_id(id.0.into())
            .with_producer_epoch(state.epoch.0.into())
            .with_last_sequence(state.recent.last().map_or(-1, |batch| batch.last_sequence))
            .with_last_timestamp(state.last_write_ms)
            .with_coordinator_epoch(state.coordinator_epoch.unwrap_or(-1))
            .with_current_txn_start_offset(state.open_since.map_or(-1, |offset| offset.0))
    });
    described.collect()
}
