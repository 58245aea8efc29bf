//! The part of a Raft log that `raft` may ask for: the entries that are not applied yet, and before them those
//! that another replica may still need.

use std::collections::VecDeque;

use raft::eraftpb::{Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

use super::ReplicaState;

pub(super) struct MemoryLog {
    pub state: ReplicaState,
    /// The index and term of the entry before the first.
    base: (u64, u64),
    entries: VecDeque<Entry>,
    /// Of the entries that are applied.
    kept_bytes: usize,
}

fn bytes_of(entry: &Entry) -> usize {
    size_of::<Entry>() + entry.data.len()
}

impl MemoryLog {
    pub fn new(state: ReplicaState, entries: Vec<Entry>) -> Self {
        Self {
            base: (state.applied_index, state.applied_term),
            state,
            entries: entries.into(),
            kept_bytes: 0,
        }
    }

    pub fn base_index(&self) -> u64 {
        self.base.0
    }

    pub fn last(&self) -> u64 {
        self.base.0 + self.entries.len() as u64
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    pub fn after(&self, index: u64) -> impl Iterator<Item = &Entry> {
        self.entries.range(self.position(index + 1).min(self.entries.len())..)
    }

    /// Replaces whatever is at the new entries' places or after them.
    pub fn append(&mut self, entries: Vec<Entry>) {
        let Some(first) = entries.first() else { return };
        self.entries.truncate(self.position(first.index));
        if self.entries.is_empty() { self.entries = entries.into() } else { self.entries.extend(entries) }
    }

    pub fn note_applied(&mut self, entry: &Entry) {
        (self.state.applied_index, self.state.applied_term) = (entry.index, entry.term);
        self.kept_bytes += bytes_of(entry);
    }

    /// Only applied entries go. An idle group keeps no allocation.
    pub fn forget_through(&mut self, index: u64) {
        let last = index.min(self.state.applied_index);
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.index <= last) {
            self.base = (entry.index, entry.term);
            self.kept_bytes -= bytes_of(&entry);
        }
        if self.entries.is_empty() {
            self.entries = VecDeque::new();
        }
    }

    fn position(&self, index: u64) -> usize {
        (index - self.base.0 - 1) as usize
    }
}

impl raft::Storage for MemoryLog {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let ReplicaState { term, vote, applied_index: commit, .. } = self.state;
        let hard_state = HardState { term, vote, commit, ..HardState::default() };
        Ok(RaftState { hard_state, conf_state: self.state.roster.conf_state() })
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        bytes_max: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.0 {
            return Err(StorageError::Compacted.into());
        }
        let (bytes_max, mut bytes) = (bytes_max.into().unwrap_or(u64::MAX), 0);
        // The entry that passes the limit is the last.
        let fits = |entry: &&Entry| {
            let has_room = bytes <= bytes_max;
            bytes += entry.data.len() as u64;
            has_room
        };
        Ok(self.entries.range(self.position(low)..self.position(high)).take_while(fits).cloned().collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.cmp(&self.base.0) {
            std::cmp::Ordering::Less => Err(StorageError::Compacted.into()),
            std::cmp::Ordering::Equal => Ok(self.base.1),
            std::cmp::Ordering::Greater => self
                .entries
                .get(self.position(index))
                .map(|entry| entry.term)
                .ok_or(StorageError::Unavailable.into()),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.0 + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    /// Raft's snapshots are not used: a replica that is behind copies its leader's segments.
    fn snapshot(&self, _index: u64, _to: u64) -> raft::Result<Snapshot> {
        Err(StorageError::SnapshotTemporarilyUnavailable.into())
    }
}
