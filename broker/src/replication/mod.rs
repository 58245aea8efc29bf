//! A Raft group's replica on this node. The only module that imports `raft`.
//!
//! The journal is the Raft log of every group. In memory a replica holds the entries that it has not applied,
//! and within a budget those that a live replica still lacks. One that needs older ones copies the group.
//!
//! Raft's clock is never ticked, so an idle group costs nothing. Nodes watch each other instead: a follower
//! trusts its leader for as long as that node is up, and a leader resigns when it hears from no majority. A
//! timer runs only while something is unsettled. Safety rests on none of this.

mod copy;
mod either;
mod follow;
mod journaled;
mod lead;
mod memory_log;
mod message;
mod roster;
mod sole;

use std::collections::VecDeque;

use bytes::Bytes;
pub(crate) use copy::Cutover;
pub(crate) use either::PartitionReplica;
use journaled::{Event, LooseEntry};
pub(crate) use journaled::{GroupId, Journaled, Replayed, decode, read_journal, write_identity};
use logmill_protocol::ids::LeaderEpoch;
use logmill_storage::{FrameSequence, Storage};
use memory_log::MemoryLog;
pub(crate) use message::Envelope;
use message::Said;
use raft::eraftpb::{Entry, Message, MessageType};
use raft::{RawNode, StateRole};
use rand::rngs::SmallRng;
pub(crate) use roster::Roster;
use serde::{Deserialize, Serialize};

use crate::cluster::{MemberId, ReplicaId};
use crate::peer::{self, Peers};

const APPEND_BYTES_MAX: u64 = 1 << 20;
const APPENDS_IN_FLIGHT_MAX: usize = 1024;

/// A place in a group's Raft log. Raft entries never use up Kafka offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RaftIndex(pub u64);

/// What a replica has promised, and how far it has applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReplicaState {
    pub term: u64,
    pub vote: u64,
    pub applied_index: u64,
    pub applied_term: u64,
    pub roster: Roster,
    /// The steps of all its copies so far.
    pub copy_steps: u64,
    /// A copy is under way, so its data does not match `applied_index`. It only votes.
    pub is_hollow: bool,
}

/// What a checkpoint keeps of a replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredReplica {
    pub id: ReplicaId,
    pub state: ReplicaState,
    /// Entries that have waited so long that they would keep the journal from being reused.
    pub unapplied: Vec<LooseEntry>,
}

impl StoredReplica {
    fn new(roster: Roster) -> Self {
        let state = ReplicaState { is_hollow: roster.voters.is_empty(), roster, ..ReplicaState::default() };
        Self { state, ..Self::default() }
    }
}

/// What the owner of a replica is to apply.
pub(crate) enum Committed {
    /// The empty entry with which a leader opens its term.
    NewLeader(LeaderEpoch),
    Proposal {
        index: RaftIndex,
        header: Bytes,
        payload: Bytes,
    },
    /// A step of a copy, as it was given to [`Replica::take_copy`].
    Copied {
        header: Bytes,
        payload: Bytes,
    },
}

impl Committed {
    fn of(entry: Entry) -> Self {
        match entry.context {
            header if header.is_empty() => Self::NewLeader(epoch_of(entry.term)),
            header => Self::Proposal { index: RaftIndex(entry.index), header, payload: entry.data },
        }
    }
}

/// The node, as a replica sees it during one call.
pub(crate) struct Context<'a> {
    pub storage: &'a mut Storage,
    pub peers: &'a mut Peers,
    pub random: &'a mut SmallRng,
    pub now_ms: u64,
    pub agenda: &'a mut Agenda,
}

/// When the node's replicas are to be advanced, apart from when something is said to them.
#[derive(Default)]
pub(crate) struct Agenda {
    /// Once these frames are durable. In order.
    pub frames: VecDeque<(FrameSequence, GroupId)>,
    /// At these times, on the steady clock. A replica may have changed its mind since.
    pub timers: std::collections::BTreeSet<(u64, GroupId)>,
    /// The applied entries that all replicas of the node keep for others.
    kept_bytes: usize,
    /// The limit on those, and on what waits for the journal.
    queue_bytes_max: usize,
}

impl Agenda {
    pub fn new(queue_bytes_max: usize) -> Self {
        Self { queue_bytes_max, ..Self::default() }
    }
}

/// What has gone into one frame of the journal.
struct Unsynced {
    frame: FrameSequence,
    /// Raft's number for it.
    ready: u64,
    has_vote: bool,
    /// They promise what the frame holds.
    messages: Vec<Envelope>,
}

pub(crate) struct Replica {
    group: GroupId,
    id: ReplicaId,
    node: RawNode<MemoryLog>,
    /// Those of one round go to `raft` together, and so into one message.
    proposals: Vec<Entry>,
    unsynced: VecDeque<Unsynced>,
    /// For each frame that holds unapplied entries, the last of them. One that a checkpoint held has no frame.
    unapplied: VecDeque<(Option<FrameSequence>, RaftIndex)>,
    leading: Option<Box<lead::Leading>>,
    copying: copy::Copying,
    /// The leader's word on which entries nobody needs.
    floor: u64,
    timer: follow::Timer,
}

impl Replica {
    pub fn open(owner @ (group, id): (GroupId, ReplicaId), Replayed { state, entries }: Replayed) -> Self {
        Self {
            group,
            id,
            unapplied: entries.iter().map(|(frame, entry)| (*frame, RaftIndex(entry.index))).collect(),
            node: start_raft(
                owner,
                MemoryLog::new(state, entries.into_iter().map(|(_, entry)| entry).collect()),
            ),
            proposals: Vec::new(),
            unsynced: VecDeque::new(),
            leading: None,
            copying: Default::default(),
            floor: 0,
            timer: Default::default(),
        }
    }

    /// Gives its share of the node's budget back.
    pub fn close(&self, agenda: &mut Agenda) {
        agenda.kept_bytes -= self.node.store().kept_bytes();
    }

    pub fn id(&self) -> ReplicaId {
        self.id
    }

    pub fn roster(&self) -> &Roster {
        &self.state().roster
    }

    /// Its term and its vote, unless they are still on their way to the disk.
    pub fn durable_vote(&self) -> Option<(u64, u64)> {
        self.unsynced.iter().all(|each| !each.has_vote).then(|| (self.state().term, self.state().vote))
    }

    /// The member that leads, as far as this replica knows.
    pub fn leader(&self) -> Option<MemberId> {
        Some(ReplicaId(self.node.raft.leader_id).member())
            .filter(|_| self.node.raft.leader_id != raft::INVALID_ID)
    }

    /// The epoch in which this replica leads, whether or not it serves.
    pub fn leading_epoch(&self) -> Option<LeaderEpoch> {
        (self.node.raft.state == StateRole::Leader).then(|| epoch_of(self.node.raft.term))
    }

    /// The epoch in which it serves: it leads, has applied an entry of its own term, and is not handing over.
    pub fn serving_epoch(&self) -> Option<LeaderEpoch> {
        let is_staying = self.leading.as_ref().is_some_and(|leading| leading.is_staying());
        self.leading_epoch().filter(|_| is_staying && self.state().applied_term == self.node.raft.term)
    }

    /// Only while it serves. `header` is small and not empty.
    pub fn propose(&mut self, header: Bytes, payload: Bytes) -> RaftIndex {
        self.proposals.push(Entry { context: header, data: payload, ..Entry::default() });
        self.last_index()
    }

    pub fn last_index(&self) -> RaftIndex {
        RaftIndex(self.node.raft.raft_log.last_index() + self.proposals.len() as u64)
    }

    pub fn applied_index(&self) -> RaftIndex {
        RaftIndex(self.state().applied_index)
    }

    /// Followers may have applied this much, even while a leader with a slow disk has not.
    pub fn commit_index(&self) -> RaftIndex {
        RaftIndex(self.node.raft.raft_log.committed)
    }

    /// Lets Raft act on all that has happened. The caller applies what goes to `committed` at once.
    pub fn advance(&mut self, context: &mut Context, committed: &mut Vec<Committed>) {
        let (durable_end, kept_bytes) = (context.storage.durable_end(), self.node.store().kept_bytes());
        self.submit_proposals();
        while let Some(synced) = self.unsynced.pop_front_if(|each| each.frame < durable_end) {
            self.node.on_persist_ready(synced.ready);
            synced.messages.into_iter().for_each(|envelope| send(envelope, context));
        }
        loop {
            while self.node.has_ready() {
                self.take_ready(context, committed);
            }
            self.finish_copy_steps(context, committed);
            self.notice_role(context);
            let floor = match self.leading {
                _ if context.agenda.kept_bytes > context.agenda.queue_bytes_max => u64::MAX,
                Some(_) => self.needed_floor(context),
                None => self.floor,
            };
            self.node.mut_store().forget_through(floor);
            if self.leading.is_some() {
                self.lead(context)
            } else {
                self.follow(context)
            }
            if !self.node.has_ready() {
                break;
            }
        }
        context.agenda.kept_bytes = context.agenda.kept_bytes + self.node.store().kept_bytes() - kept_bytes;
    }

    /// Also returns the oldest frame that a start would still need. Entries that wait in frames before
    /// `stale_before` are stored instead.
    pub fn checkpoint(&self, stale_before: FrameSequence) -> (StoredReplica, Option<FrameSequence>) {
        let mut stored = StoredReplica { id: self.id, state: self.state().clone(), unapplied: Vec::new() };
        let mut needed = self.unapplied.front().and_then(|(frame, _)| *frame);
        if !self.unapplied.is_empty() && needed < Some(stale_before) {
            let entries = self.node.store().after(stored.state.applied_index);
            (stored.unapplied, needed) = (entries.cloned().map(LooseEntry::of).collect(), None);
        }
        (stored, needed.into_iter().chain(self.copying.frame()).min())
    }

    fn state(&self) -> &ReplicaState {
        &self.node.store().state
    }

    fn is_live(&self, id: ReplicaId, context: &Context) -> bool {
        id == self.id || context.peers.takes_part(id.member(), self.group)
    }

    fn has_live_majority(&self, voters: &[ReplicaId], context: &Context) -> bool {
        2 * voters.iter().filter(|id| self.is_live(**id, context)).count() > voters.len()
    }

    fn envelope(&self, to: ReplicaId, said: Said) -> Envelope {
        Envelope { group: self.group, from: self.id, to, term: self.node.raft.term, said }
    }

    fn submit_proposals(&mut self) {
        if !self.proposals.is_empty() {
            let mut message =
                Message { msg_type: MessageType::MsgPropose, from: self.id.0, ..Message::default() };
            message.entries = std::mem::take(&mut self.proposals).into();
            self.node.raft.step(message).expect("only a leader is asked to propose");
        }
    }

    fn take_ready(&mut self, context: &mut Context, committed: &mut Vec<Committed>) {
        let (mut ready, owner) = (self.node.ready(), (self.group, self.id));
        let note =
            |event, storage: &mut Storage| journaled::write(owner, event, (&[], Bytes::new()), storage);
        let state = &mut self.node.mut_store().state;
        let vote =
            ready.hs().map(|hard| (hard.term, hard.vote)).filter(|vote| *vote != (state.term, state.vote));
        (state.term, state.vote) = vote.unwrap_or((state.term, state.vote));
        let mut frame = vote.map(|(term, vote)| note(Event::Vote { term, vote }, context.storage));

        let entries = ready.take_entries();
        for entry in &entries {
            frame = Some(journaled::write_entry(owner, entry, context.storage));
        }
        if let (Some(first), Some(last)) = (entries.first(), entries.last()) {
            self.note_unapplied(frame, first.index..=last.index);
        }
        self.node.mut_store().append(entries);
        if let Some(commit) = ready.hs().map(|hard| hard.commit) {
            let store = self.node.store();
            let mut passed = store.after(store.state.applied_index).take_while(|entry| entry.index <= commit);
            if passed.any(|entry| Roster::in_entry(entry).is_some()) {
                frame = Some(note(Event::Commit(commit), context.storage));
            }
        }
        if let Some(frame) = frame {
            self.await_frame(frame, context);
            let last = self.unsynced.back_mut().expect("it waits for a frame");
            (last.ready, last.has_vote) = (ready.number(), last.has_vote || vote.is_some());
        }

        // A leader need not wait for its own copy of an entry, but its term must be one that it cannot forget.
        let (floor, is_sure) =
            (self.node.store().base_index(), self.unsynced.iter().all(|each| !each.has_vote));
        for message in ready.take_messages() {
            let envelope = Envelope::from_raft(self.group, message, floor);
            if is_sure { self.send_as_leader(envelope, context) } else { self.promise(envelope, context) }
        }
        for mut message in ready.take_persisted_messages() {
            // A leader can give a hollow voter a copy only if it knows of all that the voter has applied.
            if message.msg_type == MessageType::MsgRequestPreVoteResponse {
                (message.commit, message.commit_term) = self.node.raft.raft_log.commit_info();
            }
            // Without an answer to its heartbeats, a leader sends no entries.
            if !(self.is_hollow() && message.msg_type == MessageType::MsgHeartbeatResponse) {
                self.promise(Envelope::from_raft(self.group, message, floor), context);
            }
        }
        for confirmed in ready.take_read_states() {
            self.note_confirmation(&confirmed.request_ctx);
        }

        let applying = ready.take_committed_entries();
        self.node.advance_append_async(ready);
        for entry in applying {
            self.node.mut_store().note_applied(&entry);
            self.node.advance_apply_to(entry.index);
            while self.unapplied.pop_front_if(|(_, index)| index.0 <= entry.index).is_some() {}
            match Roster::in_entry(&entry) {
                Some(roster) => self.adopt(roster),
                None => committed.push(Committed::of(entry)),
            }
        }
    }

    fn adopt(&mut self, roster: Roster) {
        for change in roster.changes_from(self.roster()) {
            self.node.apply_conf_change(&change).expect("one voter changes at a time");
        }
        self.node.mut_store().state.roster = roster;
        self.note_roster();
    }

    /// The entries replace any at and after their places.
    fn note_unapplied(&mut self, frame: Option<FrameSequence>, indexes: std::ops::RangeInclusive<u64>) {
        let (before, applied) = (RaftIndex(indexes.start() - 1), self.applied_index());
        self.unapplied
            .iter_mut()
            .rev()
            .take_while(|(_, last)| *last > before)
            .for_each(|(_, last)| *last = before);
        while self.unapplied.pop_front_if(|(_, last)| *last <= applied).is_some() {}
        self.unapplied.push_back((frame, RaftIndex(*indexes.end())));
    }

    fn await_frame(&mut self, frame: FrameSequence, context: &mut Context) {
        if self.unsynced.back().is_none_or(|last| last.frame != frame) {
            self.unsynced.push_back(Unsynced { frame, ready: 0, has_vote: false, messages: Vec::new() });
            context.agenda.frames.push_back((frame, self.group));
        }
    }

    /// Sends once all that this replica has journaled is durable.
    fn promise(&mut self, envelope: Envelope, context: &mut Context) {
        match self.unsynced.back_mut() {
            Some(last) => last.messages.push(envelope),
            None => send(envelope, context),
        }
    }
}

fn send(envelope: Envelope, context: &mut Context) {
    if context.peers.takes_part(envelope.to.member(), envelope.group) {
        context.peers.send(envelope.to.member(), peer::Message::Replica(envelope));
    }
}

fn start_raft((group, id): (GroupId, ReplicaId), log: MemoryLog) -> RawNode<MemoryLog> {
    let config = raft::Config {
        id: id.0,
        applied: log.state.applied_index,
        pre_vote: true,
        max_size_per_msg: APPEND_BYTES_MAX,
        max_inflight_msgs: APPENDS_IN_FLIGHT_MAX,
        // Nobody reads a partition's follower, so it may learn of a commit with the next entry or heartbeat.
        skip_bcast_commit: group != GroupId::Controller,
        ..raft::Config::default()
    };
    let silent = slog::Logger::root(slog::Discard, slog::o!());
    RawNode::new(&config, log, &silent).expect("the settings and the roster are valid")
}

/// Raft's terms count from 1 and Kafka's epochs from 0.
fn epoch_of(term: u64) -> LeaderEpoch {
    LeaderEpoch(i32::try_from(term - 1).expect("there are fewer than 2^31 elections"))
}
