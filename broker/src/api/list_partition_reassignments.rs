//! ListPartitionReassignments, version 0. It also lists the moves that the cluster has begun by itself.

use std::ops::RangeInclusive;

use logmill_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use logmill_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::{Api, Call};
use crate::catalog::Topic;
use crate::cluster::Placement;
use crate::security::Operation;

impl Api for ListPartitionReassignmentsRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> ListPartitionReassignmentsResponse {
        if let Err(denied) = call.check_cluster(Operation::Describe) {
            return ListPartitionReassignmentsResponse::default()
                .with_error_message(Some(denied.to_string().into()))
                .with_error_code(ErrorCode::from(denied).code());
        }
        let (catalog, cluster) = (&call.node.catalog, call.node.catalog.cluster());
        let described = |index, placement: Placement| {
            let adding = placement.replicas.iter().filter(|replica| !placement.at_rest().contains(replica));
            OngoingPartitionReassignment::default()
                .with_partition_index(index)
                .with_replicas(cluster.node_ids(placement.all().map(|replica| replica.member())))
                .with_adding_replicas(cluster.node_ids(adding.map(|replica| replica.member())))
                .with_removing_replicas(
                    cluster.node_ids(placement.leaving().iter().map(|replica| replica.member())),
                )
        };
        let moving = |topic: &Topic, indexes: Vec<i32>| {
            let partitions = Vec::from_iter(indexes.into_iter().filter_map(|index| {
                let moving = |place: &crate::catalog::Place| {
                    place.placement.is_moving().then(|| place.placement.clone())
                };
                Some(described(index, catalog.place(topic.partition(index)?, moving)??))
            }));
            let topic = OngoingTopicReassignment::default().with_name(wire_text(&topic.name));
            (!partitions.is_empty()).then(|| topic.with_partitions(partitions))
        };
        let topics = match self.topics {
            None => catalog
                .topics()
                .iter()
                .filter_map(|topic| moving(topic, (0..topic.partitions).collect()))
                .collect(),
            Some(asked) => asked
                .into_iter()
                .filter_map(|each| moving(&*catalog.topic(&each.name)?, each.partition_indexes))
                .collect(),
        };
        ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
    }
}
