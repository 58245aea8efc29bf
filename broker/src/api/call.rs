//! Who makes a request, and what they may do.

use std::sync::Arc;

use logmill_protocol::ids::TopicId;
use logmill_protocol::{ErrorCode, StrBytes};

use super::Session;
use crate::catalog::Topic;
use crate::cluster::Member;
use crate::coordinator::group::{Caller, Request};
use crate::coordinator::machine::Reply;
use crate::node::Node;
use crate::security::quota::{Allowance, Rate};
use crate::security::{Denied, Operation, Resource, User};

pub(crate) struct Call {
    pub node: Arc<Node>,
    pub version: i16,
    pub client_id: StrBytes,
    pub(super) session: Arc<Session>,
    /// `None` for the node itself.
    pub(super) user: Option<User>,
}

impl Call {
    /// For what an answer leaves out in silence.
    pub(super) fn may(&self, operation: Operation, resource: Resource) -> bool {
        self.user.as_ref().is_none_or(|user| self.node.may(user, operation, resource))
    }

    pub(super) fn may_see_topic(&self, name: &str) -> bool {
        self.may(Operation::Describe, Resource::topic(name))
    }

    pub(super) fn check(&self, operation: Operation, resource: Resource) -> Result<(), Denied> {
        self.user.as_ref().map_or(Ok(()), |user| self.node.check(user, operation, resource))
    }

    pub(super) fn check_cluster(&self, operation: Operation) -> Result<(), Denied> {
        self.check(operation, Resource::CLUSTER)
    }

    pub(super) fn check_creation(&self, topic: &str) -> Result<(), Denied> {
        match self.may(Operation::Create, Resource::CLUSTER) {
            true => Ok(()),
            false => self.check(Operation::Create, Resource::topic(topic)),
        }
    }

    pub(super) fn check_transaction(&self, id: &str) -> Result<(), Denied> {
        self.check(Operation::Write, Resource::transactional_id(id))
    }

    /// The right comes first, so a stranger does not learn which topics exist.
    pub(super) fn topic(&self, operation: Operation, name: &str) -> Result<Arc<Topic>, ErrorCode> {
        self.check(operation, Resource::topic(name))?;
        self.node.catalog.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    pub(super) fn topic_by_id(&self, operation: Operation, id: TopicId) -> Result<Arc<Topic>, ErrorCode> {
        let topic = self.node.catalog.topic_by_id(id).ok_or(ErrorCode::UnknownTopicId)?;
        self.check(operation, Resource::topic(&topic.name))?;
        Ok(topic)
    }

    /// Asks a group's coordinator, for one who has this right on the group.
    pub(super) async fn ask_group<T>(
        &self,
        (operation, group_id): (Operation, &str),
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T, ErrorCode> {
        self.check(operation, Resource::group(group_id))?;
        self.node.ask_group(group_id, request).await
    }

    /// A bit for each operation that is allowed.
    pub(super) fn operations(&self, resource: Resource) -> i32 {
        let allowed = resource.kind.operations().iter().filter(|operation| self.may(**operation, resource));
        allowed.map(|operation| 1 << *operation as i32).sum()
    }

    pub(super) fn cluster_operations(&self) -> i32 {
        if self.may(Operation::Describe, Resource::CLUSTER) { self.operations(Resource::CLUSTER) } else { 0 }
    }

    pub(super) fn caller(&self) -> Caller {
        let user = self.user.clone().filter(|_| self.node.settings.enforces_acls());
        Caller::new(&self.client_id, self.session.host).of(user)
    }

    /// Where this client is to reach a member.
    pub(super) fn address_of(&self, member: &Member) -> Option<(StrBytes, i32)> {
        let (host, port) = self.node.address_of(member, &self.node.listeners[self.session.listener])?;
        Some((host.into(), port.into()))
    }

    pub(super) fn allowance(&self, rate: Rate) -> Option<Allowance> {
        self.node.accounts.allowance(&self.node.catalog, (self.user.as_ref()?, &self.client_id), rate)
    }

    /// Gives the answer's `throttle_time_ms`, for which the connection then rests.
    pub(super) fn charge(&self, allowance: Allowance, bytes: usize) -> i32 {
        let now_ms = self.node.clock.now().steady_ms;
        let pause_ms = self.node.accounts.charge(allowance, bytes, now_ms).min(i32::MAX as u64);
        if pause_ms > 0 {
            self.session.pause_until(now_ms + pause_ms);
            self.node.meters.throttled.inc_by(pause_ms as f64 / 1000.0);
        }
        pause_ms as i32
    }
}
