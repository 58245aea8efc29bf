//! LeaveGroup, versions 0 to 5. From version 3 it names several members, each with its own outcome.

use std::ops::RangeInclusive;

use logmill_protocol::error_code;
use logmill_protocol::messages::leave_group_request::MemberIdentity;
use logmill_protocol::messages::leave_group_response::MemberResponse;
use logmill_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{Api, Call};
use crate::coordinator::group::Request;
use crate::security::Operation;

impl Api for LeaveGroupRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> LeaveGroupResponse {
        let is_batch = call.version >= 3;
        let leavers = if is_batch {
            self.members
        } else {
            vec![MemberIdentity::default().with_member_id(self.member_id)]
        };
        let request = |reply| Request::Leave(self.group_id.0.clone(), leavers.clone(), reply);
        let response = LeaveGroupResponse::default();
        match call.ask_group((Operation::Read, &self.group_id), request).await.flatten() {
            Err(code) => response.with_error_code(code.code()),
            Ok(outcomes) if !is_batch => response.with_error_code(error_code(&outcomes[0])),
            Ok(outcomes) => {
                let members = leavers.into_iter().zip(outcomes).map(|(leaver, outcome)| {
                    MemberResponse::default()
                        .with_member_id(leaver.member_id)
                        .with_group_instance_id(leaver.group_instance_id)
                        .with_error_code(error_code(&outcome))
                });
                response.with_members(members.collect())
            }
        }
    }
}
