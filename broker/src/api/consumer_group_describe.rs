//! ConsumerGroupDescribe, versions 0 and 1. A classic group is not found, and clients then ask
//! DescribeGroups.
//!
//! Unlike Kafka, a group that is named twice is described once.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::consumer_group_describe_response::DescribedGroup;
use logmill_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::admin::distinct;
use super::{Api, Call};
use crate::controller::Refusal;
use crate::coordinator::group::Request;
use crate::security::{Operation, Resource};

impl Api for ConsumerGroupDescribeRequest {
    const SERVED: RangeInclusive<i16> = 0..=1;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> ConsumerGroupDescribeResponse {
        let mut groups = Vec::new();
        for id in distinct(self.group_ids) {
            let answer = call
                .ask_group((Operation::Describe, &id), |reply| Request::DescribeConsumer(id.0.clone(), reply))
                .await;
            let group =
                match answer.map_err(Refusal::from).flatten().and_then(|group| seen_whole(group, call)) {
                    Ok(group) if self.include_authorized_operations => {
                        group.with_authorized_operations(call.operations(Resource::group(&id)))
                    }
                    Ok(group) => group,
                    Err(refusal) => DescribedGroup::default()
                        .with_error_code(refusal.code.code())
                        .with_error_message(Some(refusal.message.into())),
                };
            groups.push(group.with_group_id(id));
        }
        ConsumerGroupDescribeResponse::default().with_groups(groups)
    }
}

fn seen_whole(group: DescribedGroup, call: &Call) -> Result<DescribedGroup, Refusal> {
    let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
    let is_seen =
        assignments.flat_map(|each| &each.topic_partitions).all(|each| call.may_see_topic(&each.topic_name));
    let hidden = || {
        Refusal::new(
            ErrorCode::TopicAuthorizationFailed,
            "the group reads topics that the user may not describe",
        )
    };
    is_seen.then_some(group).ok_or_else(hidden)
}
