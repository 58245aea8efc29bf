//! DescribeTopicPartitions, version 0: Metadata in pages, ordered by topic name and partition.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use logmill_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionResult,
    DescribeTopicPartitionsResponseTopic as TopicResult,
};
use logmill_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};
use logmill_protocol::{ErrorCode, wire_text};

use super::topology::Whereabouts;
use super::{Api, Call};
use crate::catalog::Topic;
use crate::controller::rules;
use crate::node::Node;
use crate::security::{Operation, Resource};

/// Partitions on a page, whatever the client asks for.
const PAGE_PARTITIONS_MAX: i32 = 2000;

impl Api for DescribeTopicPartitionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DescribeTopicPartitionsResponse {
        let node = &*call.node;
        let mut response = DescribeTopicPartitionsResponse::default();
        let mut names: BTreeSet<TopicName> = self.topics.iter().map(|topic| topic.name.clone()).collect();
        if self.cursor.as_ref().is_some_and(|cursor| {
            cursor.partition_index < 0 || !(names.is_empty() || names.contains(&cursor.topic_name))
        }) {
            let refused = self.topics.into_iter().map(|topic| failed(topic.name, ErrorCode::InvalidRequest));
            return response.with_topics(refused.collect());
        }
        if names.is_empty() {
            names.extend(
                node.catalog
                    .topics()
                    .iter()
                    .filter(|topic| call.may_see_topic(&topic.name))
                    .map(|topic| wire_text::<TopicName>(&topic.name)),
            );
        }

        let start = self.cursor.unwrap_or_default();
        let mut room = self.response_partition_limit.clamp(1, PAGE_PARTITIONS_MAX);
        for name in names.split_off(&start.topic_name) {
            if room == 0 {
                response.next_cursor = Some(Cursor::default().with_topic_name(name));
                break;
            }
            let (resource, allowed) =
                (Resource::topic(&name), call.check(Operation::Describe, Resource::topic(&name)));
            let operations = if allowed.is_ok() { call.operations(resource) } else { i32::MIN };
            let topic = match allowed
                .map_err(Into::into)
                .and_then(|()| rules::check_name(&name))
                .and_then(|()| rules::existing(&node.catalog, &name))
            {
                Ok(topic) => topic,
                // It was deleted after the list of all topics was made.
                Err(_) if self.topics.is_empty() => continue,
                Err(refusal) => {
                    response
                        .topics
                        .push(failed(name, refusal.code).with_topic_authorized_operations(operations));
                    continue;
                }
            };
            let first =
                if name == start.topic_name { start.partition_index.min(topic.partitions) } else { 0 };
            let end = topic.partitions.min(first + room);
            room -= end - first;
            response
                .topics
                .push(described(node, &topic, first..end).with_topic_authorized_operations(operations));
            if end < topic.partitions {
                response.next_cursor =
                    Some(Cursor::default().with_topic_name(name).with_partition_index(end));
                break;
            }
        }
        response
    }
}

fn failed(name: TopicName, code: ErrorCode) -> TopicResult {
    TopicResult::default().with_name(Some(name)).with_error_code(code.code())
}

fn described(node: &Node, topic: &Topic, indexes: Range<i32>) -> TopicResult {
    let (places, cluster) = (node.catalog.places(topic), node.catalog.cluster());
    let partitions =
        places.iter().zip(0..).filter(|(_, index)| indexes.contains(index)).map(|(place, index)| {
            let Whereabouts { leader, replicas, in_sync, offline } = Whereabouts::of(place, &cluster);
            PartitionResult::default()
                .with_partition_index(index)
                .with_leader_id(leader.unwrap_or(BrokerId(-1)))
                .with_leader_epoch(place.epoch.0)
                .with_replica_nodes(replicas)
                .with_isr_nodes(in_sync)
                .with_offline_replicas(offline)
                .with_eligible_leader_replicas(Some(Vec::new()))
                .with_last_known_elr(Some(Vec::new()))
        });
    TopicResult::default()
        .with_name(Some(wire_text(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
}
