//! CreateAcls, versions 1 to 3. Denials are stored first, so nothing that they guard is open for a moment.
//!
//! Departures: a principal must be a user and a host an address, and there are no ACLs for tokens.

use std::ops::RangeInclusive;

use logmill_protocol::messages::create_acls_request::AclCreation;
use logmill_protocol::messages::create_acls_response::AclCreationResult;
use logmill_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::acl_filter::check_access;
use super::admin::{invalid_request, verdict};
use super::{Api, Call};
use crate::controller::Refusal;
use crate::security::acl::Acl;
use crate::security::{Kind, Operation, Pattern, Permission, stored};

impl Api for CreateAclsRequest {
    const SERVED: RangeInclusive<i16> = 1..=3;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> CreateAclsResponse {
        let allowed = check_access(call, Operation::Alter);
        let mut outcomes =
            Vec::from_iter(self.creations.iter().map(|each| allowed.clone().and_then(|()| read(each))));
        for permission in [Permission::Deny, Permission::Allow] {
            for outcome in &mut outcomes {
                if let Some(acl) = outcome.as_ref().ok().filter(|acl| acl.permission == permission)
                    && let Err(refusal) = stored::put_acl(&call.node, acl, true).await
                {
                    *outcome = Err(refusal);
                }
            }
        }
        let results = outcomes.iter().map(verdict).map(|(code, message)| {
            AclCreationResult::default().with_error_code(code).with_error_message(message)
        });
        CreateAclsResponse::default().with_results(results.collect())
    }
}

fn read(creation: &AclCreation) -> Result<Acl, Refusal> {
    let unknown =
        |what, code| move || invalid_request(format!("the {what} {code} is not supported in an ACL"));
    let AclCreation {
        resource_type: kind, resource_pattern_type: pattern, operation, permission_type, ..
    } = *creation;
    let acl = Acl {
        kind: Kind::from_code(kind).ok_or_else(unknown("resource type", kind))?,
        pattern: Pattern::from_code(pattern).ok_or_else(unknown("pattern type", pattern))?,
        name: creation.resource_name.to_string(),
        principal: creation.principal.to_string(),
        host: creation.host.to_string(),
        operation: Operation::from_code(operation).ok_or_else(unknown("operation", operation))?,
        permission: Permission::from_code(permission_type)
            .ok_or_else(unknown("permission", permission_type))?,
    };
    acl.check().map(|()| acl).map_err(invalid_request)
}
