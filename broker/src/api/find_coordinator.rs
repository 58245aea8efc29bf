//! FindCoordinator, versions 0 to 6. The first request of each kind creates its internal topic.
//!
//! Departures: that first request already succeeds, and there are no share coordinators.

use std::ops::RangeInclusive;

use logmill_protocol::messages::find_coordinator_response::Coordinator as Found;
use logmill_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use logmill_protocol::{ErrorCode, StrBytes};

use super::{Api, Call};
use crate::coordinator::Coordinator;
use crate::security::{Operation, Resource};

const FIRST_WITH_MANY_KEYS: i16 = 4;

impl Api for FindCoordinatorRequest {
    const SERVED: RangeInclusive<i16> = 0..=6;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> FindCoordinatorResponse {
        let response = FindCoordinatorResponse::default();
        if call.version < FIRST_WITH_MANY_KEYS {
            let found = find(call, self.key_type, self.key).await;
            return response
                .with_error_code(found.error_code)
                .with_error_message(None)
                .with_node_id(found.node_id)
                .with_host(found.host)
                .with_port(found.port);
        }
        let mut coordinators = Vec::with_capacity(self.coordinator_keys.len());
        for key in self.coordinator_keys {
            coordinators.push(find(call, self.key_type, key).await);
        }
        response.with_coordinators(coordinators)
    }
}

async fn find(call: &Call, key_type: i8, key: StrBytes) -> Found {
    let (node, missing) = (&call.node, ErrorCode::CoordinatorNotAvailable);
    let coordinator = async {
        let (kind, resource) = match key_type {
            0 => (Coordinator::Group, Resource::group(&key)),
            1 => (Coordinator::Transaction, Resource::transactional_id(&key)),
            _ => return Err(ErrorCode::InvalidRequest),
        };
        call.check(Operation::Describe, resource)?;
        let partition = node.coordinator_partition(kind, &key).await?;
        let until_ms = node.catalog.place(partition, |place| place.awaited_until_ms).unwrap_or(0);
        let leader = node.await_leader(partition, until_ms).await.map_err(|_| missing)?;
        let member = node.catalog.cluster().member(leader.member).cloned().ok_or(missing)?;
        Ok((member.node_id, call.address_of(&member).ok_or(missing)?))
    };
    let found = Found::default().with_key(key.clone()).with_error_message(None);
    match coordinator.await {
        Ok((id, (host, port))) => found.with_node_id(BrokerId(id.0)).with_host(host).with_port(port),
        Err(code) => found.with_error_code(code.code()).with_node_id(BrokerId(-1)).with_port(-1),
    }
}
