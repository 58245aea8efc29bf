//! WriteTxnMarkers, version 1, as an operator uses it: to abort the transaction that holds a partition back.
//!
//! Unlike Kafka, which writes the marker to the named partitions alone, the coordinator aborts the whole
//! transaction and fences its producer, so no part of it can commit later. With no open transaction in a
//! partition nothing is written. A commit is refused: only the producer can decide one.

use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::ids::{Producer, ProducerId};
use logmill_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use logmill_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use logmill_protocol::messages::{TopicName, WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use logmill_protocol::{ErrorCode, error_code};

use super::{Api, Call};
use crate::coordinator::Coordinator;
use crate::errand::{AbortTransaction, FindProducer};
use crate::node::Node;
use crate::security::{Operation, Resource};

impl Api for WriteTxnMarkersRequest {
    const SERVED: RangeInclusive<i16> = 1..=1;
    const BYTES_MAX: usize = 128 << 10;

    async fn serve(self, call: &Call) -> WriteTxnMarkersResponse {
        let mut response = WriteTxnMarkersResponse::default();
        let allowed = match call.may(Operation::ClusterAction, Resource::CLUSTER) {
            true => Ok(()),
            false => call.check_cluster(Operation::Alter).map_err(ErrorCode::from),
        };
        for marker in &self.markers {
            let mut result = WritableTxnMarkerResult::default().with_producer_id(marker.producer_id);
            for topic in &marker.topics {
                let mut answer = WritableTxnMarkerTopicResult::default().with_name(topic.name.clone());
                for &index in &topic.partition_indexes {
                    let outcome = async {
                        allowed?;
                        abort(&call.node, marker, topic.name.clone(), index).await
                    }
                    .await;
                    let partition = WritableTxnMarkerPartitionResult::default().with_partition_index(index);
                    answer.partitions.push(partition.with_error_code(error_code(&outcome)));
                }
                result.topics.push(answer);
            }
            response.markers.push(result);
        }
        response
    }
}

async fn abort(
    node: &Arc<Node>,
    marker: &WritableTxnMarker,
    topic: TopicName,
    index: i32,
) -> Result<(), ErrorCode> {
    if marker.transaction_result {
        return Err(ErrorCode::InvalidRequest);
    }
    let id = ProducerId(marker.producer_id.0);
    let known = node
        .inspect(move |shard| Ok(shard.named_partition(&topic, index)?.state.producers.get(&id).cloned()));
    let Some(known) = known.await.flatten()? else { return Ok(()) };
    if marker.producer_epoch < known.epoch.0 {
        return Err(ErrorCode::InvalidProducerEpoch);
    }
    if Some(marker.coordinator_epoch) < known.coordinator_epoch {
        return Err(ErrorCode::TransactionCoordinatorFenced);
    }
    if known.open_since.is_none() {
        return Ok(());
    }
    let coordinators = node.coordinator_topic(Coordinator::Transaction).await?;
    for coordinator in (0..coordinators.partitions).filter_map(|index| coordinators.partition(index)) {
        if let Some(owner) = node.at_leader(coordinator, FindProducer(coordinator, id)).await? {
            let abort = AbortTransaction(owner, Producer { id, epoch: known.epoch });
            return node.at_leader(coordinator, abort).await.map(drop);
        }
    }
    Err(ErrorCode::InvalidProducerIdMapping)
}
