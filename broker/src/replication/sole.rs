//! The one replica of a group, on a node that has no way to other nodes.
//!
//! Nobody can contest it, so an entry is committed once its frame is durable, and `raft` is left out. It
//! journals just what a Raft leader would, so the next start may take either form.

use std::collections::VecDeque;

use bytes::Bytes;
use logmill_protocol::ids::LeaderEpoch;
use logmill_storage::FrameSequence;

use super::journaled::{self, Event, LooseEntry, Replayed};
use super::{Committed, Context, GroupId, RaftIndex, ReplicaState, StoredReplica, epoch_of};
use crate::cluster::ReplicaId;

/// Once it is idle, a replica keeps room for no more entries than this.
const IDLE_ENTRIES_MAX: usize = 16;

pub(crate) struct Sole {
    group: GroupId,
    pub(super) id: ReplicaId,
    pub(super) state: ReplicaState,
    /// Those after the applied index, each with its frame. One that a checkpoint held has none.
    entries: VecDeque<(Option<FrameSequence>, LooseEntry)>,
    /// So many of the last entries are not in the journal yet.
    unjournaled: usize,
    /// The frame with its vote for this term. Nothing is applied before that is durable.
    vote_frame: FrameSequence,
}

impl Sole {
    /// Whether the group has no other member, and none is on its way in.
    pub(super) fn fits(id: ReplicaId, Replayed { state, entries }: &Replayed) -> bool {
        let changes_roster = entries.iter().any(|(_, entry)| super::Roster::in_entry(entry).is_some());
        state.roster.voters[..] == [id]
            && state.roster.learners.is_empty()
            && !state.is_hollow
            && !changes_roster
    }

    /// Begins the next term.
    pub(super) fn open(
        owner @ (group, id): (GroupId, ReplicaId),
        Replayed { state, entries }: Replayed,
        storage: &mut logmill_storage::Storage,
    ) -> Self {
        let state = ReplicaState { term: state.term + 1, vote: id.0, ..state };
        let vote = Event::Vote { term: state.term, vote: state.vote };
        let vote_frame = journaled::write(owner, vote, (&[], Bytes::new()), storage);
        let entries = entries.into_iter().map(|(frame, entry)| (frame, LooseEntry::of(entry))).collect();
        let mut sole = Self { group, id, state, entries, unjournaled: 0, vote_frame };
        sole.propose(Bytes::new(), Bytes::new());
        sole
    }

    pub(super) fn epoch(&self) -> LeaderEpoch {
        epoch_of(self.state.term)
    }

    pub(super) fn is_serving(&self) -> bool {
        self.state.applied_term == self.state.term
    }

    pub(super) fn propose(&mut self, header: Bytes, payload: Bytes) -> RaftIndex {
        // Most partitions have one entry at a time.
        self.entries.reserve_exact(usize::from(self.entries.is_empty()));
        self.entries
            .push_back((None, LooseEntry { term: self.state.term, is_roster: false, header, payload }));
        self.unjournaled += 1;
        self.last_index()
    }

    pub(super) fn last_index(&self) -> RaftIndex {
        RaftIndex(self.state.applied_index + self.entries.len() as u64)
    }

    pub(super) fn advance(&mut self, context: &mut Context, committed: &mut Vec<Committed>) {
        self.journal(context);
        let durable_end = context.storage.durable_end();
        if self.vote_frame >= durable_end {
            return;
        }
        while let Some((_, entry)) = self.entries.pop_front_if(|(frame, _)| *frame < Some(durable_end)) {
            (self.state.applied_index, self.state.applied_term) = (self.state.applied_index + 1, entry.term);
            committed.push(Committed::of(entry.at(self.state.applied_index)));
        }
        if self.entries.is_empty() {
            self.entries.shrink_to(IDLE_ENTRIES_MAX);
        }
    }

    fn journal(&mut self, context: &mut Context) {
        let first = self.entries.len() - std::mem::take(&mut self.unjournaled);
        let mut awaited = first.checked_sub(1).and_then(|last| self.entries[last].0);
        let indexes = self.state.applied_index + first as u64 + 1..;
        for ((frame, entry), index) in self.entries.range_mut(first..).zip(indexes) {
            let event = Event::Entry { term: entry.term, index, is_roster: false };
            let contents = (&entry.header[..], entry.payload.clone());
            let next = journaled::write((self.group, self.id), event, contents, context.storage);
            *frame = Some(next);
            if awaited.replace(next) != Some(next) {
                context.agenda.frames.push_back((next, self.group));
            }
        }
    }

    /// As [`Replica::checkpoint`](super::Replica::checkpoint).
    pub(super) fn checkpoint(&self, stale_before: FrameSequence) -> (StoredReplica, Option<FrameSequence>) {
        let mut stored = StoredReplica { id: self.id, state: self.state.clone(), unapplied: Vec::new() };
        let journaled = self.entries.range(..self.entries.len() - self.unjournaled);
        let needed = journaled.clone().next().and_then(|(frame, _)| *frame);
        if needed >= Some(stale_before) {
            return (stored, needed);
        }
        stored.unapplied = journaled.map(|(_, entry)| entry.clone()).collect();
        (stored, None)
    }
}
