//! DeleteGroups, versions 0 to 2.

use std::ops::RangeInclusive;

use logmill_protocol::error_code;
use logmill_protocol::messages::delete_groups_response::DeletableGroupResult;
use logmill_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::admin::distinct;
use super::{Api, Call};
use crate::coordinator::group::Request;
use crate::security::Operation;

impl Api for DeleteGroupsRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> DeleteGroupsResponse {
        let mut results = Vec::new();
        for id in distinct(self.groups_names) {
            let outcome = call
                .ask_group((Operation::Delete, &id), |reply| Request::Delete(id.0.clone(), reply))
                .await
                .flatten();
            results.push(
                DeletableGroupResult::default().with_group_id(id).with_error_code(error_code(&outcome)),
            );
        }
        DeleteGroupsResponse::default().with_results(results)
    }
}
