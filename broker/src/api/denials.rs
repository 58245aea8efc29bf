//! For requests that the shard answers topic by topic: the rights are checked before they go there.

use std::collections::BTreeSet;

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::TopicName;

use super::Call;
use crate::security::{Operation, Resource};

#[derive(Clone)]
pub(super) struct Denials(BTreeSet<TopicName>);

impl Denials {
    pub fn of<'a>(call: &Call, operation: Operation, topics: impl Iterator<Item = &'a TopicName>) -> Self {
        Self(topics.filter(|name| call.check(operation, Resource::topic(name)).is_err()).cloned().collect())
    }

    pub fn check(&self, topic: &TopicName) -> Result<(), ErrorCode> {
        if self.0.contains(topic) { Err(ErrorCode::TopicAuthorizationFailed) } else { Ok(()) }
    }
}
