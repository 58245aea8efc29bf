//! AlterPartitionReassignments, versions 0 and 1. The answer comes when the moves have begun.
//!
//! Departure: a move that is cancelled is a move back, and is listed until it has ended.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::PartitionId;
use logmill_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use logmill_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use logmill_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use super::admin::{holders, verdict};
use super::{Api, Call};
use crate::cluster::Holders;
use crate::controller::{Command, Refusal, rules};
use crate::node::Node;
use crate::security::Operation;

impl Api for AlterPartitionReassignmentsRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> AlterPartitionReassignmentsResponse {
        if let Err(denied) = call.check_cluster(Operation::Alter) {
            return AlterPartitionReassignmentsResponse::default()
                .with_error_message(Some(denied.to_string().into()))
                .with_error_code(ErrorCode::from(denied).code());
        }
        let (node, may_resize) = (&call.node, self.allow_replication_factor_change);
        let planned = Vec::from_iter(self.topics.iter().map(|topic| {
            Vec::from_iter(topic.partitions.iter().map(|asked| plan(node, &topic.name, asked, may_resize)))
        }));
        let moves = Vec::from_iter(planned.iter().flatten().flatten().cloned());
        let begun =
            if moves.is_empty() { Ok(()) } else { node.control(Command::Reassign(moves)).await.map(drop) };

        let topics = self.topics.into_iter().zip(planned).map(|(topic, planned)| {
            let partitions = topic.partitions.iter().zip(planned).map(|(asked, planned)| {
                let (code, message) = verdict(&planned.and(begun.clone()));
                let answer =
                    ReassignablePartitionResponse::default().with_partition_index(asked.partition_index);
                answer.with_error_code(code).with_error_message(message)
            });
            ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        AlterPartitionReassignmentsResponse::default()
            .with_allow_replication_factor_change(may_resize)
            .with_error_message(None)
            .with_responses(topics.collect())
    }
}

fn plan(
    node: &Node,
    topic: &str,
    asked: &ReassignablePartition,
    may_resize: bool,
) -> Result<(PartitionId, Holders), Refusal> {
    let index = asked.partition_index;
    let missing =
        || Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("there is no partition {index}"));
    let id = rules::existing(&node.catalog, topic)?.partition(index).ok_or_else(missing)?;
    let placement = node.catalog.place(id, |place| place.placement.clone()).ok_or_else(missing)?;
    let holders = match &asked.replicas {
        Some(replicas) => holders(node, replicas)?,
        None if placement.is_moving() => placement.at_rest().iter().map(|replica| replica.member()).collect(),
        None => return Err(Refusal::new(ErrorCode::NoReassignmentInProgress, "the partition is not moving")),
    };
    if !may_resize && asked.replicas.is_some() && holders.len() != placement.replicas.len() {
        let fault = format!(
            "the partition has {} replicas, and the request may not change that",
            placement.replicas.len()
        );
        return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, fault));
    }
    Ok((id, holders))
}
