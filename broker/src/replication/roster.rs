//! Who votes in a group, and how a leader moves that towards an aim, one voter at a time.

use bytes::Bytes;
use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState, Entry, EntryType};
use serde::{Deserialize, Serialize};

use super::{Context, Replica};
use crate::cluster::{ReplicaId, Replicas};

/// An entry that changes the roster holds the whole new one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// When the leader is lost, they stand for election in this order.
    pub voters: Replicas,
    pub learners: Replicas,
    /// Of the placement that it moves towards. A leader that knows only an older one leaves it alone.
    pub version: u32,
}

impl Roster {
    pub fn of(voters: &[ReplicaId]) -> Self {
        Self { voters: voters.into(), ..Self::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = ReplicaId> {
        self.voters.iter().chain(&self.learners).copied()
    }

    pub fn has(&self, id: ReplicaId) -> bool {
        self.all().any(|each| each == id)
    }

    pub(super) fn in_entry(entry: &Entry) -> Option<Self> {
        let is_roster = entry.entry_type == EntryType::EntryConfChange;
        is_roster.then(|| postcard::from_bytes(&entry.context).expect("a checksum has covered the roster"))
    }

    pub(super) fn conf_state(&self) -> ConfState {
        ConfState::from((self.voters.iter().map(|id| id.0), self.learners.iter().map(|id| id.0)))
    }

    /// One by one, since `raft` takes several at once for the start of a joint configuration.
    pub(super) fn changes_from(&self, old: &Self) -> Vec<ConfChangeV2> {
        let step = |change_type, id: ReplicaId| ConfChangeSingle {
            change_type,
            node_id: id.0,
            ..Default::default()
        };
        let voters = self.voters.iter().map(|id| step(ConfChangeType::AddNode, *id));
        let learners = self.learners.iter().map(|id| step(ConfChangeType::AddLearnerNode, *id));
        let gone = old.all().filter(|id| !self.has(*id)).map(|id| step(ConfChangeType::RemoveNode, id));
        let alone = |step| ConfChangeV2 { changes: vec![step].into(), ..ConfChangeV2::default() };
        voters.chain(learners).chain(gone).map(alone).collect()
    }
}

impl Replica {
    /// Takes the next step towards `aim`, if this replica leads and one is possible. Returns whether the group
    /// has arrived and every live replica knows it, so that those that have left may be deleted.
    pub fn approach(&mut self, aim: &Roster, context: &mut Context) -> bool {
        let present = self.roster();
        if self.serving_epoch().is_none()
            || self.node.raft.has_pending_conf()
            || aim.version < present.version
        {
            return false;
        }
        let mut next = Roster { voters: present.voters.clone(), version: aim.version, ..Roster::default() };
        let joining = Vec::from_iter(aim.voters.iter().copied().filter(|id| !present.voters.contains(id)));
        let mut leaving =
            Vec::from_iter(present.voters.iter().copied().filter(|id| !aim.voters.contains(id)));
        leaving.sort_by_key(|id| (*id == self.id, self.is_live(*id, context)));
        match (joining.iter().find(|id| self.keeps_up(**id)), leaving.first()) {
            (Some(ready), _) => next.voters.push(*ready),
            (None, _) if !joining.is_empty() => {}
            (None, Some(own)) if *own == self.id => {
                self.hand_over(&aim.voters, context);
                return false;
            }
            (None, Some(other)) => {
                next.voters.retain(|id| id != other);
                if !self.has_live_majority(&next.voters, context) {
                    return false;
                }
            }
            (None, None) => {}
        }
        next.learners = aim.all().filter(|id| !next.voters.contains(id)).collect();
        next.voters.sort_by_key(|id| aim.voters.iter().position(|each| each == id).unwrap_or(usize::MAX));
        if next == *present {
            return joining.is_empty() && leaving.is_empty() && self.has_told_roster(context);
        }
        let context = Bytes::from(postcard::to_stdvec(&next).expect("a roster can be encoded"));
        self.proposals.push(Entry { entry_type: EntryType::EntryConfChange, context, ..Entry::default() });
        self.submit_proposals();
        false
    }
}
