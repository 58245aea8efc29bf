//! When to take a checkpoint, and what the broker puts into it.
//!
//! The stored form is a version byte and a [`Snapshot`] in `postcard`. The manifest checksums it.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::ids::PartitionId;
use serde::{Deserialize, Serialize};

use super::{Failure, Lane, Shard, Slot, Task};
use crate::cluster::{Identity, MemberId};
use crate::compaction::Progress;
use crate::partition::State;
use crate::replication::{ReplicaState, Roster, StoredReplica};

const VERSION: u8 = 3;
/// Deleted data leaves the disk at a checkpoint, so one follows this soon after the last.
const GARBAGE_INTERVAL_MS: u64 = 500;

#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Snapshot<P = Vec<(PartitionId, StoredReplica, State)>> {
    pub identity: Option<Identity>,
    pub controller_replica: Option<StoredReplica>,
    pub controller: Bytes,
    pub partitions: P,
    pub compaction: BTreeMap<PartitionId, Progress>,
}

/// Version 2, of a cluster of one node. A replica is its term, its vote, and its applied index and term.
#[derive(Deserialize)]
struct Unnamed([u64; 4], Bytes, Vec<(PartitionId, [u64; 4], State)>, BTreeMap<PartitionId, Progress>);

impl From<Unnamed> for Snapshot {
    fn from(Unnamed(controller_replica, controller, partitions, compaction): Unnamed) -> Self {
        let id = MemberId::UNNAMED.replica(0);
        let replica = |[term, vote, applied_index, applied_term]: [u64; 4]| StoredReplica {
            id,
            state: ReplicaState {
                term,
                vote,
                applied_index,
                applied_term,
                roster: Roster::of(&[id]),
                ..Default::default()
            },
            unapplied: Vec::new(),
        };
        let partitions = partitions.into_iter().map(|(id, each, state)| (id, replica(each), state)).collect();
        Self {
            identity: None,
            controller_replica: Some(replica(controller_replica)),
            controller,
            partitions,
            compaction,
        }
    }
}

impl Snapshot {
    pub fn decode(bytes: &[u8]) -> Result<Self, Failure> {
        let unreadable = |error| format!("the checkpoint cannot be read: {error}");
        match bytes {
            [] => Ok(Self::default()),
            // Version 1 ends where the count of `compaction` is due.
            [1, body @ ..] => Self::decode(&[&[2], body, &[0]].concat()),
            [2, body @ ..] => postcard::from_bytes::<Unnamed>(body).map(Self::from).map_err(unreadable),
            [VERSION, body @ ..] => postcard::from_bytes(body).map_err(unreadable),
            [found, ..] => Err(format!(
                "the checkpoint has format version {found}, and this release reads up to {VERSION}; use a newer release"
            )),
        }
    }
}

/// Its partitions are counted and encoded already.
impl Snapshot<(usize, &[u8])> {
    fn encode(&self) -> Bytes {
        let Self { identity, controller_replica, controller, partitions: (count, forms), compaction } = self;
        let (mut front, mut back) = (vec![VERSION], Vec::new());
        put(&mut front, &(identity, controller_replica, controller, count));
        put(&mut back, compaction);
        [&front, *forms, &back].concat().into()
    }
}

fn put(out: &mut Vec<u8>, part: &impl Serialize) {
    *out = postcard::to_extend(part, std::mem::take(out)).expect("a snapshot can be encoded");
}

impl Shard {
    /// `None` while one could not start, or would do nothing. The end of a job makes the shard settle.
    pub(super) fn checkpoint_due_ms(&self) -> Option<u64> {
        if !self.is_recovered() || !self.storage.can_checkpoint() || !self.storage.has_changes() {
            return None;
        }
        let interval_ms = match self.settings.checkpoint_interval_ms {
            _ if self.storage.is_full() && self.is_stopping() => return None,
            interval_ms if self.storage.is_full() => interval_ms.min(GARBAGE_INTERVAL_MS),
            _ if self.is_stopping() || self.storage.needs_checkpoint() => 0,
            _ if self.compactor.waits_for_checkpoint() => 0,
            interval_ms if self.storage.has_garbage() => interval_ms.min(GARBAGE_INTERVAL_MS),
            interval_ms => interval_ms,
        };
        Some(self.checkpointed.0.saturating_add(interval_ms))
    }

    pub(super) fn checkpoint_if_due(&mut self) {
        if self.checkpoint_due_ms().is_none_or(|due_ms| due_ms > self.now.steady_ms) {
            return;
        }
        // The manifest holds the offered drafts, so the state is as it will be once they are installed.
        let (mut compaction, mut compacted) = (self.compactor.progress.clone(), BTreeMap::new());
        for (id, (end, progress)) in &self.compactor.offered {
            compaction.insert(*id, *progress);
            // Lent for a change, so that its last form is not used again.
            let slot = self.slots.get_mut(id).expect("a deleted partition has no draft");
            compacted.entry(*id).or_insert(slot.partition.state.clone()).forget_aborts(*end);
        }
        let stale_before = self.checkpointed.1;
        let (controller_replica, needed) =
            self.control.replica.as_ref().map(|replica| replica.checkpoint(stale_before)).unzip();
        let mut needed = Vec::from_iter(needed.flatten());
        let partitions = self.slots.store(|Slot { partition, .. }, out| {
            let ((replica, oldest), state) =
                (partition.replica.checkpoint(stale_before), compacted.get(&partition.id));
            put(out, &(partition.id, replica, state.unwrap_or(&partition.state)));
            needed.extend(oldest);
            oldest.is_none() && state.is_none()
        });
        let snapshot = Snapshot {
            identity: Some(self.joining.identity.clone()),
            controller_replica,
            controller: self.control.controller.snapshot().into(),
            partitions,
            compaction,
        };
        let oldest_needed = needed.into_iter().min();
        self.tasks
            .push(Task::store(Lane::Background, self.storage.checkpoint(snapshot.encode(), oldest_needed)));
        self.checkpointed = (self.now.steady_ms, self.storage.durable_end());
    }
}

#[cfg(test)]
mod tests {
    use logmill_protocol::ids::{Offset, TopicId};

    use super::*;

    #[test]
    fn each_version_keeps_its_bytes() {
        let own = MemberId::UNNAMED.replica(0);
        let state = ReplicaState {
            term: 2,
            vote: 1,
            applied_index: 7,
            applied_term: 2,
            roster: Roster::of(&[own]),
            ..Default::default()
        };
        let replica = StoredReplica { id: own, state, unapplied: Vec::new() };
        let id = PartitionId { topic: TopicId::default(), index: 1 };
        let mut snapshot = Snapshot {
            identity: None,
            controller_replica: Some(replica.clone()),
            controller: Bytes::from_static(b"c"),
            partitions: vec![(id, replica, State::default())],
            compaction: BTreeMap::new(),
        };
        let first = [&[1, 2, 1, 7, 2, 1, b'c', 1, 16][..], &[0; 16], &[2, 2, 1, 7, 2], &[0; 6]].concat();
        assert_eq!(Snapshot::decode(&first).as_ref(), Ok(&snapshot));

        snapshot.compaction.insert(id, Progress { clean_end: Offset(3), horizon_ms: Some(4) });
        let second = [&[2], &first[1..], &[1, 16], &[0; 16], &[2, 6, 1, 8]].concat();
        assert_eq!(Snapshot::decode(&second).as_ref(), Ok(&snapshot));

        snapshot.identity = Some(Identity { member: MemberId(9), charter: None });
        let replica = [1, 2, 1, 7, 2, 1, 1, 0, 0, 0, 0, 0];
        let partition = [&[1, 16][..], &[0; 16], &[2], &replica, &[0; 6]].concat();
        let third =
            [&[3, 1, 9, 0, 1][..], &replica, &[1, b'c'], &partition, &[1, 16], &[0; 16], &[2, 6, 1, 8]]
                .concat();
        assert_eq!(Snapshot::decode(&third).as_ref(), Ok(&snapshot));
        let Snapshot { identity, controller_replica, controller, partitions, compaction } = snapshot;
        let mut form = Vec::new();
        put(&mut form, &partitions[0]);
        let partitions = (1, &form[..]);
        assert_eq!(
            Snapshot { identity, controller_replica, controller, partitions, compaction }.encode(),
            third
        );
        assert!(Snapshot::decode(&[4]).unwrap_err().contains("version 4"));
    }
}
