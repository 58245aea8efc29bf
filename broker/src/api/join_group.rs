//! JoinGroup, versions 0 to 9. The answer is held until the rebalance has a new generation.
//!
//! Unlike Kafka, a member may change all of its protocols at once if the others allow it, and a
//! refused join creates no group.

use std::ops::RangeInclusive;

use logmill_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::{Api, Call};
use crate::coordinator::group::{Join, Request, join_refusal};
use crate::security::Operation;

impl Api for JoinGroupRequest {
    const SERVED: RangeInclusive<i16> = 0..=9;

    async fn serve(self, call: &Call) -> JoinGroupResponse {
        let (group_id, member_id) = (self.group_id.clone(), self.member_id.clone());
        let caller = call.caller();
        let join = Box::new(Join { request: self, version: call.version, caller });
        let answer = call.ask_group((Operation::Read, &group_id), |reply| Request::Join(join, reply)).await;
        let response = answer.unwrap_or_else(|code| join_refusal(code, &member_id));
        // No protocol is an empty name until version 7 makes it null.
        if call.version >= 7 && response.error_code != 0 {
            response.with_protocol_name(None)
        } else {
            response
        }
    }
}
