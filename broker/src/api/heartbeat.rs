//! Heartbeat, versions 0 to 4.

use std::ops::RangeInclusive;

use logmill_protocol::messages::{HeartbeatRequest, HeartbeatResponse};
use logmill_protocol::{ErrorCode, error_code};

use super::{Api, Call};
use crate::coordinator::group::{Identity, Request};
use crate::security::Operation;

impl Api for HeartbeatRequest {
    const SERVED: RangeInclusive<i16> = 0..=4;
    const BYTES_MAX: usize = 128 << 10;

    async fn serve(self, call: &Call) -> HeartbeatResponse {
        let who = Identity {
            member_id: self.member_id,
            instance_id: self.group_instance_id,
            generation: self.generation_id,
        };
        let request = |reply| Request::Heartbeat(self.group_id.0.clone(), who, reply);
        let outcome = match call.ask_group((Operation::Read, &self.group_id), request).await {
            // Sessions start afresh once it has loaded, and clients treat this error as fatal here.
            Err(ErrorCode::CoordinatorLoadInProgress) => Ok(()),
            answer => answer.flatten(),
        };
        HeartbeatResponse::default().with_error_code(error_code(&outcome))
    }
}
