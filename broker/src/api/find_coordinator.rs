//! FindCoordinator, versions 0 to 6. The first request of each kind creates its internal topic.
//!
//! Departures: that first request already succeeds, and there are no share coordinators.

use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::messages::find_coordinator_response::Coordinator as Found;
use logmill_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use logmill_protocol::{ErrorCode, StrBytes};

use super::{Api, Call};
use crate::coordinator::Coordinator;
use crate::node::Node;

const FIRST_WITH_MANY_KEYS: i16 = 4;

impl Api for FindCoordinatorRequest {
    const SERVED: RangeInclusive<i16> = 0..=6;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> FindCoordinatorResponse {
        let response = FindCoordinatorResponse::default();
        if call.version < FIRST_WITH_MANY_KEYS {
            let found = find(&call.node, self.key_type, self.key).await;
            return response
                .with_error_code(found.error_code)
                .with_error_message(None)
                .with_node_id(found.node_id)
                .with_host(found.host)
                .with_port(found.port);
        }
        let mut coordinators = Vec::with_capacity(self.coordinator_keys.len());
        for key in self.coordinator_keys {
            coordinators.push(find(&call.node, self.key_type, key).await);
        }
        response.with_coordinators(coordinators)
    }
}

async fn find(node: &Arc<Node>, key_type: i8, key: StrBytes) -> Found {
    let partition = match key_type {
        0 => node.coordinator_partition(Coordinator::Group, &key).await,
        1 => node.coordinator_partition(Coordinator::Transaction, &key).await,
        _ => Err(ErrorCode::InvalidRequest),
    };
    let found = Found::default().with_key(key).with_error_message(None);
    let coordinator = async {
        let (partition, missing) = (partition?, ErrorCode::CoordinatorNotAvailable);
        let until_ms = node.catalog.place(partition, |place| place.awaited_until_ms).unwrap_or(0);
        let leader = node.await_leader(partition, until_ms).await.map_err(|_| missing)?;
        node.catalog.cluster().member(leader.member).cloned().ok_or(missing)
    };
    match coordinator.await {
        Ok(member) => found
            .with_node_id(BrokerId(member.node_id.0))
            .with_host(member.host.into())
            .with_port(member.port.into()),
        Err(code) => found.with_error_code(code.code()).with_node_id(BrokerId(-1)).with_port(-1),
    }
}
