//! A member is a data folder. Its node id is only the name by which clients know it.
//!
//! So a node that loses its disk comes back as a stranger, who has promised nothing and holds no vote.

use logmill_protocol::ids::NodeId;
use rand::RngExt;
use rand::rngs::SmallRng;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const MEMBER_BITS: u32 = 40;

/// Drawn when a data folder is first used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct MemberId(pub u64);

impl MemberId {
    /// Of a folder whose format has no identity, and which therefore is a cluster of one.
    pub const UNNAMED: Self = Self(1);

    pub fn draw(random: &mut SmallRng) -> Self {
        Self(random.random_range(2..1 << MEMBER_BITS))
    }

    /// The replica that this member gets at a version of a placement.
    pub fn replica(self, version: u32) -> ReplicaId {
        ReplicaId(u64::from(version) << MEMBER_BITS | self.0)
    }
}

/// Raft's id for a replica. A member that gives a replica up and gets it again has a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ReplicaId(pub u64);

impl ReplicaId {
    pub fn member(self) -> MemberId {
        MemberId(self.0 & ((1 << MEMBER_BITS) - 1))
    }
}

/// What a node says of itself at each start. It is stored and sent, so its fields never change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: MemberId,
    pub node_id: NodeId,
    /// Drawn at each start.
    pub boot: u64,
    /// With `port`, where clients connect.
    pub host: String,
    pub port: u16,
    /// Where other nodes connect.
    pub peer_address: Option<String>,
    pub rack: Option<String>,
    /// The latest version of the peer protocol that it speaks.
    pub version: u16,
}

/// It is stored, so variants are only ever added at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Active,
    /// It is being decommissioned.
    Leaving,
    /// Another member has taken its node id.
    Replaced,
    /// It holds nothing, and may not come back.
    Retired,
}

/// How a cluster began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub cluster_id: Uuid,
    /// The controller's first voters.
    pub founders: Vec<MemberId>,
}

/// What a data folder knows of itself. It is durable before any other node hears of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub member: MemberId,
    /// `None` until it has founded or found a cluster.
    pub charter: Option<Charter>,
}
