//! The group and transaction coordinators: state machines over the partitions of two internal topics.

pub(crate) mod group;
pub(crate) mod machine;
mod route;
pub(crate) mod transaction;

use logmill_protocol::ids::PartitionId;

use crate::catalog::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coordinator {
    Group,
    Transaction,
}

impl Coordinator {
    pub fn topic_name(self) -> &'static str {
        match self {
            Self::Group => OFFSETS_TOPIC,
            Self::Transaction => TRANSACTIONS_TOPIC,
        }
    }

    pub fn of(topic: &Topic) -> Option<Self> {
        [Self::Group, Self::Transaction].into_iter().find(|kind| kind.topic_name() == &*topic.name)
    }
}

/// The partition of a coordinator's topic that holds `key`. The hash is Java's, as in Kafka, so that
/// tools which work it out for themselves agree.
pub(crate) fn partition_for(topic: &Topic, key: &str) -> PartitionId {
    let hash = key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    PartitionId { topic: topic.id, index: hash.checked_abs().unwrap_or(0) % topic.partitions }
}
