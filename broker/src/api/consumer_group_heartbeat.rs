//! ConsumerGroupHeartbeat, versions 0 and 1.
//!
//! Unlike Kafka, patterns are matched and targets computed within the request, and a member that
//! waits for partitions is told to come back sooner.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::{Api, Call};
use crate::controller::Refusal;
use crate::coordinator::group::Request;
use crate::security::{Operation, Resource};

impl Api for ConsumerGroupHeartbeatRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> ConsumerGroupHeartbeatResponse {
        let mut subscribed = self.subscribed_topic_names.iter().flatten();
        let allowed = (call.check(Operation::Read, Resource::group(&self.group_id))).and_then(|()| {
            subscribed.try_for_each(|name| call.check(Operation::Describe, Resource::topic(name)))
        });
        let answer = if let Err(denied) = allowed {
            Err(denied.into())
        } else if call.version >= 1 && self.member_id.is_empty() {
            let message = "From version 1 the client chooses its member id.".to_owned();
            Err(Refusal { code: ErrorCode::InvalidRequest, message })
        } else {
            let (group_id, caller) = (self.group_id.clone(), call.caller());
            let request = |reply| Request::ConsumerHeartbeat(self.into(), caller, reply);
            call.node.ask_group(&group_id, request).await.map_err(Refusal::from).flatten()
        };
        answer.unwrap_or_else(|refusal| {
            ConsumerGroupHeartbeatResponse::default()
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into()))
        })
    }
}
