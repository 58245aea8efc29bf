//! The one place that decides whether a user may do something.

use std::fmt;

use logmill_protocol::ErrorCode;

use super::{Kind, Operation, Resource, User};
use crate::catalog::Catalog;
use crate::controller::Refusal;
use crate::node::Node;
use crate::settings::Settings;

/// A right that somebody lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denied {
    code: ErrorCode,
    message: String,
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Denied> for ErrorCode {
    fn from(denied: Denied) -> Self {
        denied.code
    }
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self::new(denied.code, denied.message)
    }
}

fn is_exempt(settings: &Settings, user: &User) -> bool {
    !settings.enforces_acls() || settings.super_users.0.iter().any(|name| **name == *user.name)
}

pub(crate) fn may(
    (settings, catalog): (&Settings, &Catalog),
    user: &User,
    operation: Operation,
    resource: Resource,
) -> bool {
    is_exempt(settings, user)
        || (catalog.access().acls.allow(user, operation, resource))
            .unwrap_or(settings.allow_everyone_if_no_acl_found)
}

impl Node {
    pub fn may(&self, user: &User, operation: Operation, resource: Resource) -> bool {
        may((&self.settings, &self.catalog), user, operation, resource)
    }

    pub fn may_write_some_topic(&self, user: &User) -> bool {
        is_exempt(&self.settings, user)
            || self.settings.allow_everyone_if_no_acl_found
            || self.catalog.access().acls.allow_some(user, Operation::Write, Kind::Topic)
    }

    /// For what was asked for by name, so a denial is counted and logged.
    pub fn check(&self, user: &User, operation: Operation, resource: Resource) -> Result<(), Denied> {
        if self.may(user, operation, resource) {
            return Ok(());
        }
        let message = format!("{user} lacks {} on {resource}", operation.name());
        self.meters.denials.inc();
        if self.meters.denial_log.is_due() {
            tracing::info!(user = ?user.name, host = %user.host, "denied {} on {resource}", operation.name());
        }
        let code = match resource.kind {
            Kind::Topic => ErrorCode::TopicAuthorizationFailed,
            Kind::Group => ErrorCode::GroupAuthorizationFailed,
            Kind::Cluster => ErrorCode::ClusterAuthorizationFailed,
            Kind::TransactionalId => ErrorCode::TransactionalIdAuthorizationFailed,
        };
        Err(Denied { code, message })
    }
}
