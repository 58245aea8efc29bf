//! DescribeGroups, versions 0 to 6. It describes classic groups; any other is `Dead`.
//!
//! Unlike Kafka, a group that is named twice is described once.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::describe_groups_response::DescribedGroup;
use logmill_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::admin::distinct;
use super::{Api, Call};
use crate::coordinator::group::Request;
use crate::security::{Operation, Resource};

impl Api for DescribeGroupsRequest {
    const SERVED: RangeInclusive<i16> = 0..=6;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> DescribeGroupsResponse {
        let mut groups = Vec::new();
        for id in distinct(self.groups) {
            let dead = DescribedGroup::default().with_group_state("Dead".into());
            let mut group = match call
                .ask_group((Operation::Describe, &id), |reply| Request::Describe(id.0.clone(), reply))
                .await
            {
                Ok(Ok(group)) => group,
                Ok(Err(_)) if call.version < 6 => dead,
                Ok(Err(refusal)) => dead
                    .with_error_code(ErrorCode::GroupIdNotFound.code())
                    .with_error_message(Some(refusal.message.into())),
                Err(code) => DescribedGroup::default().with_error_code(code.code()),
            };
            if self.include_authorized_operations && group.error_code == 0 {
                group.authorized_operations = call.operations(Resource::group(&id));
            }
            groups.push(group.with_group_id(id));
        }
        DescribeGroupsResponse::default().with_groups(groups)
    }
}
