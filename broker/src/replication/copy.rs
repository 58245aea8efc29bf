//! A replica that lacks entries which its leader has forgotten takes a copy of what they brought about.
//!
//! A copy is a series of steps, each journaled and then applied. What they hold is the owner's business. From
//! the first on the replica is hollow: it takes no entries and does not stand, but it votes by the log that it
//! had. The last step is the cutover, which says at which entry Raft goes on.

use bytes::Bytes;
use logmill_storage::FrameSequence;
use serde::{Deserialize, Serialize};

use super::journaled::{self, Event};
use super::{Committed, Context, MemoryLog, RaftIndex, Replica, ReplicaState, Roster, Said, start_raft};
use crate::cluster::{MemberId, ReplicaId};

/// An applied entry, and the roster as of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cutover {
    pub(super) index: u64,
    pub(super) term: u64,
    pub(super) roster: Roster,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Step {
    pub number: u64,
    /// A replay applies the entries up to here first, since the step goes on from them.
    pub applied_index: u64,
    pub cutover: Option<Cutover>,
}

impl Step {
    pub fn apply(self, state: &mut ReplicaState, header: Bytes, payload: Bytes) -> Committed {
        (state.copy_steps, state.is_hollow) = (self.number, self.cutover.is_none());
        if let Some(Cutover { index, term, roster }) = self.cutover {
            (state.applied_index, state.applied_term, state.roster) = (index, term, roster);
        }
        Committed::Copied { header, payload }
    }
}

#[derive(Default)]
pub(super) struct Copying {
    /// The leader's log starts after this index.
    pub behind: Option<u64>,
    /// Its data is damaged, so the next step is to empty it.
    is_distrusted: bool,
    /// They wait for their frame.
    steps: Vec<(FrameSequence, Step, Bytes, Bytes)>,
}

impl Copying {
    pub fn frame(&self) -> Option<FrameSequence> {
        self.steps.first().map(|(frame, ..)| *frame)
    }
}

impl Replica {
    pub fn is_hollow(&self) -> bool {
        self.state().is_hollow || !self.copying.steps.is_empty() || self.copying.is_distrusted
    }

    /// Has a follower copy its group from scratch. Says whether it has a leader to copy.
    pub fn distrust(&mut self) -> bool {
        self.copying.is_distrusted |= self.leader().is_some();
        self.copying.is_distrusted
    }

    pub fn is_distrusted(&self) -> bool {
        self.copying.is_distrusted
    }

    pub fn is_voter(&self) -> bool {
        self.roster().voters.contains(&self.id)
    }

    /// The member to ask for the next step, if a copy is due and the last step has been applied.
    pub fn copy_source(&self) -> Option<MemberId> {
        let log = &self.node.raft.raft_log;
        let is_due = self.is_hollow() || self.copying.behind.is_some_and(|base| log.committed < base);
        let is_settled =
            self.copying.steps.is_empty() && self.unsynced.is_empty() && log.applied == log.committed;
        self.leader().filter(|_| is_due && is_settled && self.leading.is_none() && !self.node.has_ready())
    }

    /// Changes whenever the owner's data may have.
    pub fn copy_position(&self) -> (u64, u64) {
        (self.state().applied_index, self.state().copy_steps)
    }

    /// Where a copy of the owner's data as it is now would go on. The entries after it are kept for the copier.
    pub fn offer_cutover(&mut self, copier: MemberId) -> Cutover {
        let ReplicaState { applied_index: index, applied_term: term, ref roster, .. } = *self.state();
        let (roster, id) = (roster.clone(), roster.all().find(|id| id.member() == copier));
        if let Some(progress) = id.and_then(|id| self.node.raft.mut_prs().get_mut(id.0)) {
            progress.become_probe();
            progress.next_idx = progress.next_idx.max(index + 1);
            progress.pause();
        }
        Cutover { index, term, roster }
    }

    /// Whether going on from there would undo nothing. A deposed leader may offer one that is too old.
    pub fn may_cut_over(&self, cutover: &Cutover) -> bool {
        cutover.index >= self.state().applied_index && cutover.term <= self.node.raft.term
    }

    /// Journals a step, which comes back as [`Committed::Copied`]. `header` is small.
    pub fn take_copy(
        &mut self,
        header: Bytes,
        payload: Bytes,
        cutover: Option<Cutover>,
        context: &mut Context,
    ) {
        let (owner, state) = ((self.group, self.id), self.state());
        let number = state.copy_steps + self.copying.steps.len() as u64 + 1;
        let step = Step { number, applied_index: state.applied_index, cutover };
        let frame =
            journaled::write(owner, Event::Copied(step.clone()), (&header, payload.clone()), context.storage);
        // A replay drops all entries at a cutover, and these may have been counted towards a commit.
        for entry in step.cutover.iter().flat_map(|cutover| self.entries_after(cutover)) {
            journaled::write_entry(owner, entry, context.storage);
        }
        self.await_frame(frame, context);
        self.copying.steps.push((frame, step, header, payload));
        self.copying.is_distrusted = false;
    }

    pub(super) fn hear_behind(&mut self, leader: ReplicaId, (index, term): (u64, u64)) {
        let log = &self.node.raft.raft_log;
        if self.is_hollow() || (log.committed < index && !log.match_term(index, term)) {
            return self.copying.behind = Some(index);
        }
        // The leader is mistaken. This goes out with `raft`'s messages, after any entries that are not journaled.
        let appended =
            Said::Appended { index: index.max(log.committed), commit: log.committed, refusal: None };
        self.node.raft.msgs.extend(self.envelope(leader, appended).into_raft());
    }

    pub(super) fn finish_copy_steps(&mut self, context: &mut Context, committed: &mut Vec<Committed>) {
        // A cutover starts `raft` anew from what is durable, so a vote that is on its way there comes first.
        if !self.unsynced.is_empty() {
            return;
        }
        for (frame, step, header, payload) in std::mem::take(&mut self.copying.steps) {
            let entries = step.cutover.as_ref().map(|cutover| self.entries_after(cutover).cloned().collect());
            committed.push(step.apply(&mut self.node.mut_store().state, header, payload));
            let Some::<Vec<_>>(entries) = entries else { continue };
            let (leader, index) = (self.node.raft.leader_id, self.state().applied_index);
            self.unapplied =
                entries.last().map(|last| (Some(frame), RaftIndex(last.index))).into_iter().collect();
            self.node = start_raft((self.group, self.id), MemoryLog::new(self.state().clone(), entries));
            (self.node.raft.leader_id, self.copying.behind) = (leader, None);
            let appended = Said::Appended { index, commit: index, refusal: None };
            self.promise(self.envelope(ReplicaId(leader), appended), context);
        }
    }

    /// The entries that stay: none, unless the log holds the cutover's own.
    fn entries_after(&self, cutover: &Cutover) -> impl Iterator<Item = &raft::eraftpb::Entry> {
        let matches = self.node.raft.raft_log.match_term(cutover.index, cutover.term);
        self.node.store().after(cutover.index).filter(move |_| matches)
    }
}
