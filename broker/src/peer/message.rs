//! What nodes say to each other.
//!
//! Messages are `postcard`, so variants are only ever added at the end and their fields never change. Two nodes
//! use the latest version that both speak, and a node sends no variant that is newer than that.

use std::ops::RangeInclusive;

use bytes::Bytes;
use logmill_protocol::batch::Marker;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use serde::{Deserialize, Serialize};

use super::Code;
use crate::cluster::{Charter, Holders, Member};
use crate::coordinator::machine::Claim;
use crate::replication::{Envelope, GroupId};
use crate::shard::{Piece, Pull};

/// The versions of this protocol that this release speaks.
pub(crate) const VERSIONS: RangeInclusive<u16> = 1..=1;

/// The first message on a connection, from both ends. It is said again when the charter changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hello {
    /// With the member's own `version`, those that it speaks.
    pub oldest_version: u16,
    pub member: Member,
    pub charter: Option<Charter>,
    /// The peer addresses of the other members, for a node that joins.
    pub addresses: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Beat {
    /// Its catalog has been current, and its partitions are open.
    pub is_ready: bool,
    /// It is not stopping, and its disk answers and has room.
    pub is_fit: bool,
    pub has_room: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Message {
    Hello(Box<Hello>),
    /// The receiver cannot be a member, and is to stop.
    Refuse(String),
    Beat(Beat),
    Replica(Envelope),
    /// The sender leads. With nobody in sync, it has ceased to.
    Lead {
        partition: PartitionId,
        epoch: LeaderEpoch,
        in_sync: Holders,
    },
    Pull {
        group: GroupId,
        ticket: u64,
        pull: Pull,
    },
    /// `None` if the sender cannot be copied now.
    Piece {
        group: GroupId,
        ticket: u64,
        piece: Option<Box<Piece>>,
    },
    /// For the controller's leader: how far must a catalog be to be current?
    AskIndex {
        ticket: u64,
    },
    Index {
        ticket: u64,
        index: Option<u64>,
    },
    /// For the controller's leader: these versions of placements have been reached.
    Arrived(Vec<(PartitionId, u32)>),
    /// For the transaction coordinator of `coordinator`.
    Admit {
        coordinator: PartitionId,
        claim: Claim,
        partition: PartitionId,
        gate: u64,
    },
    Admitted {
        gate: u64,
        refusal: Option<Code>,
    },
    /// A partition takes the marker only in that epoch, so a message that is late changes nothing.
    Mark {
        ticket: u64,
        marker: Marker,
        partitions: Vec<(PartitionId, LeaderEpoch)>,
    },
    /// For each partition, whether it needs the marker no more.
    Marked {
        ticket: u64,
        done: Vec<bool>,
    },
    /// With `fence`, it is run only if the receiver leads that partition in that epoch.
    Errand {
        ticket: u64,
        fence: Option<(PartitionId, LeaderEpoch)>,
        body: Bytes,
    },
    /// `None` if the errand was not run.
    Answer {
        ticket: u64,
        body: Option<Bytes>,
    },
    /// For a repair: batches from this offset on, as no compaction has touched them.
    AskBatches {
        partition: PartitionId,
        from: Offset,
    },
    /// Empty if the sender has none.
    Batches {
        partition: PartitionId,
        from: Offset,
        batches: Bytes,
    },
    /// For a replica whose disk is full: the log's committed start.
    Start {
        partition: PartitionId,
        start: Offset,
    },
}

impl Message {
    /// The parts that may be large. They travel after the message, from where they lie.
    pub(super) fn payloads(&mut self, mut visit: impl FnMut(&mut Bytes)) {
        match self {
            Self::Replica(envelope) => envelope.payloads().for_each(visit),
            Self::Piece { piece: Some(piece), .. } => piece.payloads().for_each(visit),
            Self::Errand { body, .. } | Self::Answer { body: Some(body), .. } => visit(body),
            Self::Batches { batches, .. } => visit(batches),
            _ => {}
        }
    }
}
