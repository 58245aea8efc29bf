//! Hearing from other replicas, and standing for election when there is no leader.

use std::ops::RangeInclusive;

use rand::RngExt;

use super::{Context, Envelope, GroupId, Replica, Said};
use crate::cluster::{MemberId, ReplicaId};

/// A timer's wait. It doubles each time that it has brought nothing about.
const WAIT_MS: RangeInclusive<u64> = 100..=1600;
/// Tells `raft` the term and who leads it, and nothing else.
const ONLY_THE_LEADER: Said = Said::Heartbeat { commit: 0, floor: 0, round: 0 };

#[derive(Default)]
pub(super) struct Timer {
    due_ms: Option<u64>,
    tries: u32,
}

impl Timer {
    pub fn is_armed(&self) -> bool {
        self.due_ms.is_some()
    }

    /// Whether it has rung. It is then no longer armed.
    pub fn rings(&mut self, now_ms: u64) -> bool {
        let rings = self.due_ms.take_if(|due_ms| *due_ms <= now_ms).is_some();
        self.tries += u32::from(rings);
        rings
    }

    pub fn note_progress(&mut self) {
        self.tries = 0;
    }

    pub fn wait_ms(&self) -> u64 {
        (WAIT_MS.start() << self.tries.min(16)).min(*WAIT_MS.end())
    }
}

impl Replica {
    pub fn hear(&mut self, mut envelope: Envelope, context: &mut Context) {
        if envelope.to != self.id {
            return;
        }
        self.submit_proposals();
        let (from, is_current) = (envelope.from, envelope.term >= self.node.raft.term);
        match &mut envelope.said {
            Said::Resigned if is_current && self.node.raft.leader_id == from.0 => self.forget_leader(),
            // Whoever asks is cut off from the leader, or has only just started.
            Said::Ask { is_trial: true, .. } if self.leader().is_some() => return self.remind(from),
            // An election is under way, and gets time to end.
            Said::Ask { is_trial: false, .. } | Said::TakeOver if is_current && self.leading.is_none() => {
                self.timer.tries = self.timer.tries.max(2);
                self.arm(self.timer.wait_ms(), context);
            }
            Said::Append { floor, .. } | Said::Heartbeat { floor, .. } if is_current => self.floor = *floor,
            _ => {}
        }
        // Entries that are dropped come again, or are copied.
        let lacks_room = (context.storage.is_exhausted() || context.storage.is_queue_too_long())
            && self.group != GroupId::Controller;
        let is_flooded = envelope.has_entries()
            && (lacks_room || context.storage.gathered_bytes() > context.agenda.queue_bytes_max);
        let behind = if let Said::Behind { base } = envelope.said { Some(base) } else { None };
        match envelope.said {
            Said::Behind { .. } => envelope.said = ONLY_THE_LEADER,
            Said::Append { .. } | Said::Heartbeat { .. } if self.is_hollow() => {
                envelope.said = ONLY_THE_LEADER
            }
            // It has lost entries that it had confirmed: the journal's last frame was damaged.
            Said::Heartbeat { commit, .. } if is_current && commit > self.node.raft.raft_log.last_index() => {
                (self.copying.behind, envelope.said) = (Some(commit), ONLY_THE_LEADER);
            }
            Said::TakeOver if self.is_hollow() => return,
            // Nor may an election make it commit entries, which would be applied in the midst of the copy.
            Said::Ask { ref mut commit, .. } if self.is_hollow() => *commit = (0, 0),
            _ if is_flooded => return,
            _ => {}
        }
        // It is refused only if it answers for a replica that has left the roster.
        drop(envelope.into_raft().map(|message| self.node.step(message)));
        if let Some(base) = behind.filter(|_| is_current) {
            self.hear_behind(from, base);
        }
    }

    /// The connection to a member has ended, and what was on its way may be lost.
    pub fn lose(&mut self, member: MemberId) {
        if self.leader() == Some(member) {
            self.forget_leader();
        }
        let lost = self.roster().all().find(|id| id.member() == member);
        if let Some(id) = lost.filter(|_| self.leading_epoch().is_some()) {
            self.node.report_unreachable(id.0);
        }
    }

    /// A member that takes part has come or gone, so whatever the timer waited for is worth trying now.
    pub fn reconsider(&mut self, member: MemberId) {
        self.timer = Timer::default();
        let changed = self.roster().all().find(|id| id.member() == member);
        changed.into_iter().for_each(|id| self.remind(id));
    }

    /// Without a leader, the live voters stand one after another, so that they seldom split the vote.
    pub(super) fn follow(&mut self, context: &mut Context) {
        let voters = &self.roster().voters;
        let may_stand =
            !self.is_hollow() && voters.contains(&self.id) && self.has_live_majority(voters, context);
        if self.leader().is_some() || !may_stand {
            return self.timer = Timer::default();
        }
        let is_alone = voters.len() == 1;
        let fit = |id: &&ReplicaId| self.is_live(**id, context) && context.peers.is_fit(id.member());
        // One that is unfit stands last: it may be the only one whose log is long enough.
        let rank = voters.iter().filter(fit).position(|id| *id == self.id).unwrap_or(2 * voters.len()) as u64;
        let is_first = !self.timer.is_armed() && self.timer.tries == 0 && (rank == 0 || is_alone);
        // `raft` panics if a sole voter stands while it has unsynced entries.
        if is_alone && !self.unsynced.is_empty() {
            return;
        }
        if is_first || is_alone || self.timer.rings(context.now_ms) {
            self.timer.tries = self.timer.tries.max(1);
            self.node.campaign().expect("standing for election cannot fail");
        }
        if !self.timer.is_armed() && !is_alone {
            let wait_ms = if self.timer.tries == 0 { 0 } else { self.timer.wait_ms() };
            let jitter_ms = context.random.random_range(0..self.timer.wait_ms() / 2);
            self.arm(wait_ms + rank * WAIT_MS.start() + jitter_ms, context);
        }
    }

    pub(super) fn arm(&mut self, wait_ms: u64, context: &mut Context) {
        self.timer.due_ms = Some(context.now_ms + wait_ms);
        context.agenda.timers.insert((context.now_ms + wait_ms, self.group));
    }

    fn forget_leader(&mut self) {
        self.node.raft.leader_id = raft::INVALID_ID;
    }
}
