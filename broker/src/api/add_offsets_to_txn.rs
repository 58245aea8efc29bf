//! AddOffsetsToTxn, versions 0 to 4: adds the partition that holds a group's offsets.
//!
//! Unlike Kafka: while the previous transaction is ending the request waits, and is not told to retry.

use std::ops::RangeInclusive;

use logmill_protocol::error_code;
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::add_partitions_to_txn::add;
use super::{Api, Call};
use crate::coordinator::Coordinator;
use crate::security::{Operation, Resource};

impl Api for AddOffsetsToTxnRequest {
    const SERVED: RangeInclusive<i16> = 0..=4;

    async fn serve(self, call: &Call) -> AddOffsetsToTxnResponse {
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let outcome = async {
            call.check_transaction(&self.transactional_id)?;
            call.check(Operation::Read, Resource::group(&self.group_id))?;
            let partition = call.node.coordinator_partition(Coordinator::Group, &self.group_id).await?;
            add(call, &self.transactional_id, producer, vec![partition]).await
        };
        AddOffsetsToTxnResponse::default().with_error_code(error_code(&outcome.await))
    }
}
