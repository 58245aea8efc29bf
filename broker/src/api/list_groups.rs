//! ListGroups, versions 0 to 5: the groups that this node coordinates, by state and type.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use logmill_protocol::StrBytes;
use logmill_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::{Api, Call};
use crate::coordinator::group::Request;
use crate::security::{Operation, Resource};

impl Api for ListGroupsRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;
    const BYTES_MAX: usize = 128 << 10;

    async fn serve(self, call: &Call) -> ListGroupsResponse {
        let listed = match call.node.ask_all_groups(Request::List).await {
            Ok(listed) => listed.into_iter().flatten(),
            Err(code) => return ListGroupsResponse::default().with_error_code(code.code()),
        };
        let (has_state, has_type) = (filter(&self.states_filter), filter(&self.types_filter));
        let wanted = listed.filter(|group| has_state(&group.group_state) && has_type(&group.group_type));
        let sees_all = call.may(Operation::Describe, Resource::CLUSTER);
        let seen = wanted
            .filter(|group| sees_all || call.may(Operation::Describe, Resource::group(&group.group_id)));
        ListGroupsResponse::default().with_groups(seen.collect())
    }
}

/// Ignores case. With no names it lets everything through.
fn filter(names: &[StrBytes]) -> impl Fn(&str) -> bool {
    let names: BTreeSet<_> = names.iter().map(|name| name.trim().to_lowercase()).collect();
    move |name| names.is_empty() || names.contains(&name.to_lowercase())
}
