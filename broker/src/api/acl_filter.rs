//! Which ACLs a DescribeAcls or a DeleteAcls means.

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::delete_acls_request::DeleteAclsFilter;

use super::Call;
use super::admin::invalid_request;
use crate::controller::Refusal;
use crate::security::Operation;
use crate::security::acl::Acl;

const UNKNOWN: i8 = 0;
const ANY: i8 = 1;
/// As a pattern's type: all that apply to the named resource.
const MATCH: i8 = 2;

/// ACLs that nothing enforces would only seem to protect.
pub(super) fn check_access(call: &Call, operation: Operation) -> Result<(), Refusal> {
    call.check_cluster(operation)?;
    match call.node.settings.enforces_acls() {
        true => Ok(()),
        false => {
            Err(Refusal::new(ErrorCode::SecurityDisabled, "ACLs are off; start every node with super.users"))
        }
    }
}

pub(super) fn matching(call: &Call, filter: &DeleteAclsFilter) -> Result<Vec<Acl>, Refusal> {
    let codes = [filter.resource_type_filter, filter.operation, filter.permission_type];
    if codes.contains(&UNKNOWN) || filter.pattern_type_filter == UNKNOWN {
        return Err(invalid_request("a part of the filter is UNKNOWN"));
    }
    let is_named = |acl: &Acl| match (filter.pattern_type_filter, filter.resource_name_filter.as_deref()) {
        (MATCH, name) => name.is_none_or(|name| acl.covers(name)),
        (pattern, name) => {
            [ANY, acl.pattern as i8].contains(&pattern) && name.is_none_or(|name| name == acl.name)
        }
    };
    let matches = |acl: &&Acl| {
        let own = [acl.kind as i8, acl.operation as i8, acl.permission as i8];
        codes.iter().zip(own).all(|(wanted, own)| [ANY, own].contains(wanted))
            && is_named(acl)
            && filter.principal_filter.as_deref().is_none_or(|principal| principal == acl.principal)
            && filter.host_filter.as_deref().is_none_or(|host| host == acl.host)
    };
    Ok(call.node.catalog.access().acls.iter().filter(matches).cloned().collect())
}
