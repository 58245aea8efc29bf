//! SyncGroup, versions 0 to 5. The answer is held until the leader's assignment is stored.

use std::ops::RangeInclusive;

use logmill_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{Api, Call};
use crate::coordinator::group::Request;
use crate::security::Operation;

impl Api for SyncGroupRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn serve(self, call: &Call) -> SyncGroupResponse {
        let group_id = self.group_id.clone();
        let answer =
            call.ask_group((Operation::Read, &group_id), |reply| Request::Sync(self.into(), reply)).await;
        answer.flatten().unwrap_or_else(|code| SyncGroupResponse::default().with_error_code(code.code()))
    }
}
