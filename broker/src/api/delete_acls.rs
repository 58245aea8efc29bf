//! DeleteAcls, versions 1 to 3. Denials go last, so nothing that they guard is open for a moment.
//!
//! Departure: an ACL that several filters match is listed under the first.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use logmill_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use logmill_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use logmill_protocol::wire_text;

use super::acl_filter::{check_access, matching};
use super::admin::{invalid_request, verdict};
use super::{Api, Call};
use crate::security::{Operation, Permission, stored};

/// Each looks at every ACL. Later ones are refused.
const FILTERS_MAX: usize = 1000;

impl Api for DeleteAclsRequest {
    const SERVED: RangeInclusive<i16> = 1..=3;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DeleteAclsResponse {
        let allowed = check_access(call, Operation::Alter);
        let (mut results, mut doomed) = (Vec::new(), BTreeMap::new());
        for (place, filter) in self.filters.iter().enumerate() {
            let found = allowed.clone().and_then(|()| match place {
                ..FILTERS_MAX => matching(call, filter),
                _ => Err(invalid_request(format!("one request takes {FILTERS_MAX} filters"))),
            });
            let (code, message) = verdict(&found);
            results.push(DeleteAclsFilterResult::default().with_error_code(code).with_error_message(message));
            for acl in found.into_iter().flatten() {
                doomed.entry((acl.permission == Permission::Deny, acl)).or_insert(place);
            }
        }
        for ((_, acl), place) in doomed {
            let (code, message) = verdict(&stored::put_acl(&call.node, &acl, false).await);
            results[place].matching_acls.push(
                DeleteAclsMatchingAcl::default()
                    .with_error_code(code)
                    .with_error_message(message)
                    .with_resource_type(acl.kind as i8)
                    .with_pattern_type(acl.pattern as i8)
                    .with_resource_name(wire_text(&acl.name))
                    .with_principal(wire_text(&acl.principal))
                    .with_host(wire_text(&acl.host))
                    .with_operation(acl.operation as i8)
                    .with_permission_type(acl.permission as i8),
            );
        }
        DeleteAclsResponse::default().with_filter_results(results)
    }
}
