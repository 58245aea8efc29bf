//! DescribeAcls, versions 1 to 3. Without `super.users` the answer is that of a Kafka without an authorizer.

use std::ops::RangeInclusive;

use logmill_protocol::messages::delete_acls_request::DeleteAclsFilter;
use logmill_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use logmill_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use logmill_protocol::wire_text;

use super::acl_filter::{check_access, matching};
use super::admin::verdict;
use super::{Api, Call};
use crate::security::Operation;
use crate::security::acl::Acl;

impl Api for DescribeAclsRequest {
    const SERVED: RangeInclusive<i16> = 1..=3;
    const BYTES_MAX: usize = 128 << 10;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> DescribeAclsResponse {
        let filter = DeleteAclsFilter::default()
            .with_resource_type_filter(self.resource_type_filter)
            .with_resource_name_filter(self.resource_name_filter)
            .with_pattern_type_filter(self.pattern_type_filter)
            .with_principal_filter(self.principal_filter)
            .with_host_filter(self.host_filter)
            .with_operation(self.operation)
            .with_permission_type(self.permission_type);
        let found = check_access(call, Operation::Describe).and_then(|()| matching(call, &filter));
        let ((code, message), found) = (verdict(&found), found.unwrap_or_default());
        let resources = found.chunk_by(|a, b| (a.kind, a.pattern, &a.name) == (b.kind, b.pattern, &b.name));
        DescribeAclsResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_resources(resources.map(resource).collect())
    }
}

fn resource(acls: &[Acl]) -> DescribeAclsResource {
    let described = acls.iter().map(|acl| {
        AclDescription::default()
            .with_principal(wire_text(&acl.principal))
            .with_host(wire_text(&acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    });
    DescribeAclsResource::default()
        .with_resource_type(acls[0].kind as i8)
        .with_pattern_type(acls[0].pattern as i8)
        .with_resource_name(wire_text(&acls[0].name))
        .with_acls(described.collect())
}
