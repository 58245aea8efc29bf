//! What a leader does beside appending: it keeps track of its followers, confirms that it still leads, hands
//! over, and resigns.

use raft::{Progress, ProgressState};

use super::{Context, Envelope, Replica, Said, send};
use crate::cluster::{Holders, MemberId, ReplicaId, Replicas};
use crate::peer::Peers;

/// A leader whose successor has not taken over by then resigns, and anybody may win.
const HAND_OVER_MS_MAX: u64 = 1000;
/// So does one that has applied nothing of what it proposed for this long. Its writers are told to try again.
const STALL_MS_MAX: u64 = 10_000;

pub(super) struct Leading {
    term: u64,
    /// The other replicas that are served from memory, as fast as they take entries.
    keeping_up: Replicas,
    /// Those that have been told that they are behind, since the timer last rang.
    told_behind: Replicas,
    /// Followers must hear of this commit before the roster may be taken for known.
    roster_index: u64,
    /// The last round of confirmation that is wanted, that has begun and that has ended.
    rounds: (u64, u64, u64),
    /// With the deadline, and whether it has been told to take over.
    successor: Option<(ReplicaId, u64, bool)>,
    /// The applied index when the timer last rang, and the time since which that has not moved.
    progress: (u64, u64),
    /// The floor in the last heartbeat.
    told_floor: u64,
    /// A follower may not know who leads.
    owes_heartbeat: bool,
}

impl Leading {
    pub fn is_staying(&self) -> bool {
        self.successor.is_none()
    }
}

impl Replica {
    /// The voters that keep up, this one first.
    pub fn in_sync(&self) -> Holders {
        let others = self.roster().voters.iter().filter(|id| self.keeps_up(**id));
        [&self.id].into_iter().chain(others).map(|id| id.member()).collect()
    }

    /// Asks the followers whether this replica still leads. It did at this call, once
    /// [`confirmed`](Self::confirmed) has reached the number that is returned. Only while it serves.
    pub fn confirm(&mut self) -> u64 {
        let is_alone = self.roster().voters.len() == 1;
        let Some(leading) = self.leading.as_mut().filter(|_| !is_alone) else { return 0 };
        leading.rounds.0 = leading.rounds.1 + 1;
        leading.rounds.0
    }

    pub fn confirmed(&self) -> u64 {
        self.leading.as_ref().map_or(0, |leading| leading.rounds.2)
    }

    /// Stops serving, and lets the first of `candidates` that can lead take over once all that is proposed is
    /// applied. Returns false if there is none, or this replica does not lead.
    pub fn hand_over(&mut self, candidates: &[ReplicaId], context: &Context) -> bool {
        let successor = candidates.iter().find(|id| self.may_succeed(**id, context.peers));
        let successor = successor.map(|id| (*id, context.now_ms + HAND_OVER_MS_MAX, false));
        self.leading.as_mut().is_some_and(|leading| {
            leading.successor = leading.successor.or(successor);
            leading.successor.is_some()
        })
    }

    pub fn is_handing_over(&self) -> bool {
        self.leading.as_ref().is_some_and(|leading| !leading.is_staying())
    }

    pub fn has_successor(&self, peers: &Peers) -> bool {
        self.roster().voters.iter().any(|id| self.may_succeed(*id, peers))
    }

    fn may_succeed(&self, id: ReplicaId, peers: &Peers) -> bool {
        self.roster().voters.contains(&id) && self.keeps_up(id) && peers.is_fit(id.member())
    }

    pub(super) fn keeps_up(&self, id: ReplicaId) -> bool {
        self.leading.as_ref().is_some_and(|leading| leading.keeping_up.contains(&id))
    }

    pub(super) fn has_told_roster(&self, context: &Context) -> bool {
        let index = self.leading.as_ref().map_or(u64::MAX, |leading| leading.roster_index);
        self.followers(context).all(|(_, progress)| progress.committed_index >= index)
    }

    pub(super) fn note_roster(&mut self) {
        let index = self.state().applied_index;
        self.leading.iter_mut().for_each(|leading| leading.roster_index = index);
    }

    pub(super) fn note_confirmation(&mut self, round: &[u8]) {
        let round = round.try_into().map_or(0, u64::from_le_bytes);
        self.leading.iter_mut().for_each(|leading| leading.rounds.2 = leading.rounds.2.max(round));
    }

    /// One that copies is not in sync until it has taken an entry or a heartbeat again.
    pub fn note_copier(&mut self, member: MemberId) {
        let copier = self.roster().all().find(|id| id.member() == member);
        if let Some((leading, id)) =
            self.leading.as_mut().zip(copier.filter(|id| self.node.raft.prs().get(id.0).is_some()))
        {
            leading.keeping_up.retain(|other| *other != id);
            self.node.report_unreachable(id.0);
            self.node
                .raft
                .mut_prs()
                .get_mut(id.0)
                .into_iter()
                .for_each(|progress| progress.committed_index = 0);
        }
    }

    /// A leader will send heartbeats until this follower has answered one.
    pub(super) fn remind(&mut self, id: ReplicaId) {
        if let Some((leading, progress)) = self.leading.as_mut().zip(self.node.raft.mut_prs().get_mut(id.0)) {
            (progress.committed_index, leading.owes_heartbeat) = (0, true);
        }
    }

    /// Entries are not queued without bound for a follower that reads them too slowly.
    pub(super) fn send_as_leader(&mut self, envelope: Envelope, context: &mut Context) {
        if envelope.has_entries() && context.peers.is_backed_up(envelope.to.member()) {
            return self.node.report_unreachable(envelope.to.0);
        }
        send(envelope, context);
    }

    /// Begins or ends the duties of a leader.
    pub(super) fn notice_role(&mut self, context: &mut Context) {
        let term = self.leading_epoch().map(|_| self.node.raft.term);
        if term == self.leading.as_ref().map(|leading| leading.term) {
            return;
        }
        self.timer = Default::default();
        if let Some(Leading { term, successor, .. }) = self.leading.take().map(|leading| *leading) {
            for to in self.roster().all().filter(|id| *id != self.id) {
                send(Envelope { term, ..self.envelope(to, Said::Resigned) }, context);
            }
            if successor.is_some() {
                self.arm(HAND_OVER_MS_MAX / 2, context);
            }
        }
        self.leading = term.map(|term| {
            Box::new(Leading {
                term,
                keeping_up: self
                    .followers(context)
                    .map(|(id, _)| id)
                    .filter(|id| self.roster().voters.contains(id))
                    .collect(),
                told_behind: Replicas::new(),
                roster_index: self.last_index().0,
                rounds: (0, 0, 0),
                successor: None,
                progress: (self.state().applied_index, context.now_ms),
                told_floor: 0,
                owes_heartbeat: false,
            })
        });
    }

    /// The last entry that no live follower needs. One that must copy the group anyway needs none.
    pub(super) fn needed_floor(&self, context: &Context) -> u64 {
        let base = self.node.store().base_index();
        let served = self.followers(context).filter(|(_, progress)| progress.next_idx > base);
        served.map(|(_, progress)| progress.matched).min().unwrap_or(u64::MAX)
    }

    pub(super) fn lead(&mut self, context: &mut Context) {
        let mut leading = self.leading.take().expect("only a leader leads");
        let (applied, last, now_ms) = (self.state().applied_index, self.last_index().0, context.now_ms);
        let rings = self.timer.rings(now_ms);
        let has_moved = applied > leading.progress.0;
        if applied == last || (rings && has_moved) || !(rings || self.timer.is_armed()) {
            leading.progress.1 = now_ms;
        }
        if rings {
            leading.progress.0 = applied;
            leading.told_behind.clear();
        }
        if has_moved {
            self.timer.note_progress();
        }
        self.watch_followers(&mut leading, context);

        let is_overdue = leading.successor.is_some_and(|(_, due_ms, _)| due_ms <= now_ms);
        let is_stalled =
            rings && now_ms - leading.progress.1 >= STALL_MS_MAX && self.serving_alongside_others();
        // It may have been elected with its own removal in its log, which it has now committed.
        let is_removed = !self.roster().voters.contains(&self.id);
        if is_overdue || is_stalled || is_removed || !self.has_live_majority(&self.roster().voters, context) {
            self.leading = Some(leading);
            return self.node.raft.become_follower(self.node.raft.term, raft::INVALID_ID);
        }
        if let Some((successor, _, is_told @ false)) = &mut leading.successor
            && applied == last
            && self.progress(*successor).is_some_and(|progress| progress.matched == last)
        {
            *is_told = true;
            self.node.raft.send_timeout_now(successor.0);
        }
        if leading.rounds.0 > leading.rounds.1 {
            leading.rounds.1 = leading.rounds.0;
            self.node.read_index(leading.rounds.0.to_le_bytes().into());
        }
        self.keep_in_touch(&mut leading, rings, has_moved, context);
        self.leading = Some(leading);
    }

    fn serving_alongside_others(&self) -> bool {
        self.roster().voters.len() > 1 && self.state().applied_term == self.node.raft.term
    }

    fn watch_followers(&self, leading: &mut Leading, context: &mut Context) {
        let (base_index, mut keeping_up) = (self.node.store().base_index(), Replicas::new());
        let (mut behind, last) = (Replicas::new(), self.last_index().0);
        // One that has come back to an idle group gets no entry, only a heartbeat.
        let has_all = |progress: &Progress| progress.matched == last && progress.committed_index == last;
        for (id, progress) in self.followers(context) {
            if progress.next_idx <= base_index {
                behind.extend((!leading.told_behind.contains(&id)).then_some(id));
            } else if has_all(progress)
                || progress.state == ProgressState::Replicate
                || leading.keeping_up.contains(&id)
            {
                keeping_up.push(id);
            }
        }
        leading.keeping_up = keeping_up;
        for id in behind {
            let base = (base_index, self.node.raft.raft_log.term(base_index).expect("the base has its term"));
            send(self.envelope(id, Said::Behind { base }), context);
            leading.told_behind.push(id);
        }
    }

    /// Sends heartbeats until every live follower holds all, knows that it is committed, and may forget it.
    fn keep_in_touch(&mut self, leading: &mut Leading, rings: bool, has_moved: bool, context: &mut Context) {
        let (last, floor) = (self.last_index().0, self.node.store().base_index());
        // One whose confirmation was lost can know of a commit that it is not known to hold.
        let has_news = |(_, progress): (_, &Progress)| {
            progress.committed_index.min(progress.matched) < last || leading.told_floor < floor
        };
        let is_open = !leading.is_staying() || leading.rounds.2 < leading.rounds.1;
        let is_unsettled = is_open || self.followers(context).any(has_news);
        // While entries flow, they carry the same news.
        let flows = |(_, progress): (_, &Progress)| {
            progress.state == ProgressState::Replicate && !progress.is_paused()
        };
        let is_flowing = has_moved && self.followers(context).all(flows);
        let is_owed = leading.owes_heartbeat && is_unsettled;
        if is_owed || (rings && is_unsettled && (is_open || !is_flowing)) {
            (leading.told_floor, leading.owes_heartbeat) = (floor, false);
            self.node.raft.bcast_heartbeat();
        }
        if !is_unsettled {
            self.timer = Default::default();
        } else if !self.timer.is_armed() {
            self.arm(self.timer.wait_ms(), context);
        }
    }

    fn progress(&self, id: ReplicaId) -> Option<&Progress> {
        self.node.raft.prs().get(id.0)
    }

    /// The other replicas that are live.
    fn followers(&self, context: &Context) -> impl Iterator<Item = (ReplicaId, &Progress)> {
        let others = self.roster().all().filter(|id| *id != self.id && self.is_live(*id, context));
        others.filter_map(|id| Some((id, self.progress(id)?)))
    }
}
