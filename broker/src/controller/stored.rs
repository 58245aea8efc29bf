//! The controller's two stored formats: a command in its Raft log, and a snapshot in the manifest.
//!
//! Each is a version byte followed by postcard; the journal and the manifest supply checksums. Postcard
//! numbers variants by position and has no optional fields, so both enums grow only by new variants at
//! the end. A snapshot is a list of facts for that reason.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::ids::{NodeId, PartitionId, TopicId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::cluster::plan::Moves;
use crate::cluster::{Holders, Member, MemberId, Placement, Standing};
use crate::settings::topic::Edit;
use crate::settings::{Overrides, Scope};

const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Does nothing if the cluster has an id.
    Found {
        cluster_id: Uuid,
    },
    /// As `CreatePlacedTopic`, in the log of a folder that has no identity. It is only read.
    CreateTopic {
        name: String,
        id: TopicId,
        partitions: i32,
        overrides: Overrides,
    },
    DeleteTopic {
        id: TopicId,
    },
    /// Likewise for `AddPartitions`. `partitions` is the new total.
    GrowTopic {
        id: TopicId,
        partitions: i32,
    },
    /// Edits the topic's overrides or, with `from_scratch`, replaces them.
    ConfigureTopic {
        id: TopicId,
        from_scratch: bool,
        edits: BTreeMap<String, Edit>,
    },
    AllocateProducerIds,
    PutDocument {
        key: String,
        value: Bytes,
    },
    /// Does nothing if there is none.
    DeleteDocument {
        key: String,
    },
    /// As `ConfigureTopic`, for the cluster, a node or a group.
    Configure {
        scope: Scope,
        from_scratch: bool,
        edits: BTreeMap<String, Edit>,
    },
    CreatePlacedTopic {
        name: String,
        id: TopicId,
        overrides: Overrides,
        replicas: Option<u16>,
        partitions: Vec<Holders>,
    },
    /// Refused unless the topic has `first` partitions.
    AddPartitions {
        id: TopicId,
        first: i32,
        partitions: Vec<Holders>,
    },
    /// A node has started. Any other member with its node id is replaced.
    Register(Member),
    Decommission {
        node_id: NodeId,
        /// False takes a decommission back.
        is_wanted: bool,
    },
    /// Refused while the member is active or holds a replica.
    Retire(MemberId),
    /// Partitions that are gone are passed over.
    Reassign(Moves),
    /// Each partition's group has become what this version of its placement asks for.
    Arrive(Vec<(PartitionId, u32)>),
    SwapDocument {
        key: String,
        expected: Option<Bytes>,
        new: Option<Bytes>,
    },
}

impl Command {
    pub fn encode(&self) -> Bytes {
        encode(self).into()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        decode("command", bytes)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Fact {
    ClusterId(Uuid),
    NextProducerId(i64),
    /// As `PlacedTopic`, in a folder that has no identity. It is only read.
    Topic {
        name: String,
        id: TopicId,
        partitions: i32,
        overrides: Overrides,
    },
    Document {
        key: String,
        value: Bytes,
    },
    /// Comes before the topics, whose defaults it may be.
    Overrides {
        scope: Scope,
        overrides: Overrides,
    },
    Member(Member, Standing),
    PlacedTopic {
        name: String,
        id: TopicId,
        overrides: Overrides,
        replicas: Option<u16>,
        partitions: Vec<Placement>,
    },
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![VERSION]).expect("encoding into memory cannot fail")
}

pub(super) fn decode<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, String> {
    match bytes.split_first() {
        Some((&VERSION, body)) => match postcard::take_from_bytes(body) {
            Ok((value, [])) => Ok(value),
            Ok(_) => Err(format!("the controller's {what} has bytes after its end")),
            Err(cause) => Err(format!("the controller's {what} is damaged or from a newer release: {cause}")),
        },
        Some((version, _)) => {
            Err(format!("the controller's {what} has version {version}, and this release reads {VERSION}"))
        }
        None => Err(format!("the controller's {what} is empty")),
    }
}
