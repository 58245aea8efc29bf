//! Numbers that must not be mistaken for one another.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! newtype {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

newtype! {
    /// A record's position in its partition.
    Offset(i64)
}
newtype! {
    /// Counts a partition's elections.
    LeaderEpoch(i32)
}
newtype! {
    /// A node, as clients know it.
    NodeId(i32)
}
newtype! {
    /// An idempotent or transactional producer.
    ProducerId(i64)
}
newtype! {
    /// Rises whenever a producer is replaced, which fences the older one.
    ProducerEpoch(i16)
}
newtype! {
    /// One life of a topic: a topic that is created again gets a new id.
    TopicId(Uuid)
}

impl Add<i64> for Offset {
    type Output = Offset;

    fn add(self, records: i64) -> Offset {
        Offset(self.0.saturating_add(records))
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Offset) -> i64 {
        self.0 - earlier.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.index)
    }
}

/// One incarnation of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

impl Producer {
    /// From the two numbers of a request.
    pub fn new(id: i64, epoch: i16) -> Self {
        Self { id: ProducerId(id), epoch: ProducerEpoch(epoch) }
    }
}

impl TopicId {
    const LINEAGE_BYTES: usize = 10;

    /// What a topic that is restored from a backup has in common with its original.
    pub fn lineage(&self) -> &[u8] {
        &self.0.as_bytes()[..Self::LINEAGE_BYTES]
    }

    /// An id of the same lineage. No cluster may see one id twice, since its files and replicas outlive a topic.
    pub fn descendant(self, random: Uuid) -> Self {
        let mut bytes = random.into_bytes();
        bytes[..Self::LINEAGE_BYTES].copy_from_slice(self.lineage());
        Self(Uuid::from_bytes(bytes))
    }
}
