//! A partition's replica in either of its forms. The methods are described at [`Replica`].

use bytes::Bytes;
use logmill_protocol::ids::LeaderEpoch;
use logmill_storage::{FrameSequence, Storage};

use super::sole::Sole;
use super::{Committed, Context, GroupId, RaftIndex, Replayed, Replica, ReplicaState, Roster, StoredReplica};
use crate::cluster::{Holders, ReplicaId};

pub(crate) enum PartitionReplica {
    Sole(Sole),
    Raft(Box<Replica>),
}

impl PartitionReplica {
    pub fn open(
        owner: (GroupId, ReplicaId),
        replayed: Replayed,
        has_network: bool,
        storage: &mut Storage,
    ) -> Self {
        if !has_network && Sole::fits(owner.1, &replayed) {
            Self::Sole(Sole::open(owner, replayed, storage))
        } else {
            Self::Raft(Box::new(Replica::open(owner, replayed)))
        }
    }

    /// For all that concerns other nodes.
    pub fn raft(&self) -> Option<&Replica> {
        if let Self::Raft(replica) = self { Some(replica) } else { None }
    }

    pub fn raft_mut(&mut self) -> Option<&mut Replica> {
        if let Self::Raft(replica) = self { Some(replica) } else { None }
    }

    fn state(&self) -> &ReplicaState {
        match self {
            Self::Sole(sole) => &sole.state,
            Self::Raft(replica) => replica.state(),
        }
    }

    pub fn id(&self) -> ReplicaId {
        match self {
            Self::Sole(sole) => sole.id,
            Self::Raft(replica) => replica.id(),
        }
    }

    pub fn roster(&self) -> &Roster {
        &self.state().roster
    }

    pub fn is_hollow(&self) -> bool {
        self.raft().is_some_and(Replica::is_hollow)
    }

    pub fn in_sync(&self) -> Holders {
        self.raft().map_or_else(|| Holders::from_iter([self.id().member()]), Replica::in_sync)
    }

    pub fn leading_epoch(&self) -> Option<LeaderEpoch> {
        match self {
            Self::Sole(sole) => Some(sole.epoch()),
            Self::Raft(replica) => replica.leading_epoch(),
        }
    }

    pub fn serving_epoch(&self) -> Option<LeaderEpoch> {
        match self {
            Self::Sole(sole) => sole.is_serving().then(|| sole.epoch()),
            Self::Raft(replica) => replica.serving_epoch(),
        }
    }

    pub fn propose(&mut self, header: Bytes, payload: Bytes) -> RaftIndex {
        match self {
            Self::Sole(sole) => sole.propose(header, payload),
            Self::Raft(replica) => replica.propose(header, payload),
        }
    }

    pub fn last_index(&self) -> RaftIndex {
        match self {
            Self::Sole(sole) => sole.last_index(),
            Self::Raft(replica) => replica.last_index(),
        }
    }

    pub fn applied_index(&self) -> RaftIndex {
        RaftIndex(self.state().applied_index)
    }

    pub fn advance(&mut self, context: &mut Context, committed: &mut Vec<Committed>) {
        match self {
            Self::Sole(sole) => sole.advance(context, committed),
            Self::Raft(replica) => replica.advance(context, committed),
        }
    }

    pub fn approach(&mut self, aim: &Roster, context: &mut Context) -> bool {
        match self {
            Self::Sole(sole) => aim.all().eq([sole.id]),
            Self::Raft(replica) => replica.approach(aim, context),
        }
    }

    pub fn checkpoint(&self, stale_before: FrameSequence) -> (StoredReplica, Option<FrameSequence>) {
        match self {
            Self::Sole(sole) => sole.checkpoint(stale_before),
            Self::Raft(replica) => replica.checkpoint(stale_before),
        }
    }
}
