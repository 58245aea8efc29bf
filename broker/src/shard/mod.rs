//! The core: every partition, both coordinators and the controller, on one thread and with no I/O.
//!
//! Its driver feeds it [`Command`]s, calls [`Shard::settle`], and runs the [`Task`]s that come out, whose
//! results return as commands. All commands between two syncs share the next one.

mod append;
mod checkpoint;
mod command;
mod compact;
mod control;
mod coordinate;
mod copy;
mod currency;
mod errands;
mod fetch;
mod hold;
mod hosting;
mod joining;
mod leadership;
mod markers;
mod peers;
mod repair;
mod room;
mod slot;
mod slots;
mod steward;
mod transactions;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use append::{AppendOutcome, IN_DOUBT, Write, Writer};
pub(crate) use checkpoint::Snapshot;
pub use command::Lane;
pub(crate) use command::{Command, Coordination, Task};
pub(crate) use copy::{Piece, Pull};
pub(crate) use currency::Wait;
pub(crate) use errands::Connection;
pub use fetch::FetchFrom;
pub(crate) use fetch::{Fetch, Found};
pub(crate) use hold::Hold;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::PartitionId;
use logmill_storage::{FrameSequence, Recovered, Storage};
use rand::rngs::SmallRng;
use slot::{Slot, Waiter};
use slots::Slots;

use crate::catalog::Catalog;
use crate::clock::Now;
use crate::cluster::{Member, MemberId};
use crate::partition::Partition;
use crate::peer::{Network, Peers};
use crate::replication::{Agenda, GroupId};
use crate::settings::Settings;

/// Why the shard cannot go on. Nothing is acknowledged after one.
pub(crate) type Failure = String;

/// What a replica may use of the shard. A macro, so that the replica itself stays free to be borrowed.
macro_rules! context {
    ($shard:ident) => {
        &mut crate::replication::Context {
            storage: &mut $shard.storage,
            peers: &mut $shard.peers,
            random: &mut $shard.random,
            now_ms: $shard.now.steady_ms,
            agenda: &mut $shard.agenda,
        }
    };
}
use context;

/// All that a shard is handed.
pub(crate) struct Parts {
    /// Its id and boot are the shard's to fill in.
    pub member: Member,
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,
    pub random: SmallRng,
    pub opened: (Storage, Recovered),
    /// With the seeds' addresses.
    pub network: Option<(Box<dyn Network>, Vec<String>)>,
    pub now: Now,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// It hands its leaderships over, until this time at the latest.
    Draining(u64),
    Stopping,
}

pub(crate) struct Shard {
    settings: Arc<Settings>,
    catalog: Arc<Catalog>,
    random: SmallRng,
    now: Now,
    storage: Storage,
    peers: Peers,
    agenda: Agenda,
    joining: joining::Joining,
    control: control::Control,
    steward: steward::Steward,
    currency: currency::Currency,
    slots: Slots,
    /// Partitions whose replica has something new to act on.
    stirred: Vec<PartitionId>,
    leadership: leadership::Leadership,
    early: peers::Early,
    copies: copy::Copies,
    appends: append::Appends,
    fetches: fetch::Fetches,
    coordinators: coordinate::Coordinators,
    gates: transactions::Gates,
    markings: markers::Markings,
    errands: errands::Errands,
    compactor: compact::Compactor,
    repairs: repair::Repairs,
    room: room::Room,
    holds: hold::Holds,
    /// Commands from one part of the shard to another, which never call each other.
    inbox: VecDeque<Command>,
    tasks: Vec<Task>,
    /// When the last checkpoint began, and the journal's end at that time.
    checkpointed: (u64, FrameSequence),
    retention_due_ms: u64,
    /// The journal takes no frame for the moment.
    is_resting: bool,
    stage: Stage,
}

impl Shard {
    pub fn open(parts: Parts) -> Result<Self, Failure> {
        let Parts { member, settings, catalog, mut random, opened: (mut storage, recovered), network, now } =
            parts;
        let (control, identity) = control::Control::open(recovered, &settings, &catalog)?;
        let joining = joining::Joining::new(member, identity, &mut storage, &mut random, now);
        let (network, seeds) = network.unzip();
        let peers =
            Peers::new(joining.member.id, network, seeds.unwrap_or_default(), settings.peer_timeout_ms);
        Ok(Self {
            joining,
            control,
            peers,
            retention_due_ms: now.steady_ms + settings.retention_interval_ms(),
            checkpointed: (now.steady_ms, FrameSequence(0)),
            agenda: Agenda::new(settings.shares().queue as usize),
            settings,
            catalog,
            random,
            now,
            storage,
            steward: Default::default(),
            currency: Default::default(),
            slots: Slots::new(),
            stirred: Vec::new(),
            leadership: Default::default(),
            early: Default::default(),
            copies: Default::default(),
            appends: Default::default(),
            fetches: Default::default(),
            coordinators: Default::default(),
            gates: Default::default(),
            markings: Default::default(),
            errands: Default::default(),
            compactor: Default::default(),
            repairs: Default::default(),
            room: Default::default(),
            holds: Default::default(),
            inbox: VecDeque::new(),
            tasks: Vec::new(),
            is_resting: false,
            stage: Stage::Running,
        })
    }

    pub fn member(&self) -> MemberId {
        self.peers.own()
    }

    /// Moves the clock, and does what has fallen due.
    pub fn tick(&mut self, now: Now) {
        self.now = now;
        if self.is_stopping() {
            return;
        }
        self.peers.tick(now.steady_ms);
        while let Some(&(_, group)) =
            self.agenda.timers.first().filter(|(due_ms, _)| *due_ms <= now.steady_ms)
        {
            self.agenda.timers.pop_first();
            self.stir_group(group);
        }
        self.look_for_room();
        self.repair();
        self.expire_holds();
        self.expire_fetches();
        self.expire_coordinators();
        if now.steady_ms >= self.retention_due_ms {
            self.retention_due_ms = now.steady_ms.saturating_add(self.settings.retention_interval_ms());
            self.enforce_retention();
        }
    }

    pub fn handle(&mut self, command: Command) -> Result<(), Failure> {
        match command {
            Command::Stored(done) => self.finish_job(done.map_err(|error| error.to_string())?),
            Command::Rested => self.is_resting = false,
            Command::Fail => return Err("a disk task broke an invariant".to_owned()),
            // Dropping a command tells its sender that the node is stopping.
            _ if self.is_stopping() => {}
            Command::Stop => self.drain(),
            Command::Append { writes, writer, reply } => self.append(writes, &writer, reply),
            Command::Fetch(fetch, reply) => self.fetch(fetch, reply),
            Command::Trim { partition, start, reply } => self.trim(partition, start, reply),
            Command::Confirm(partition, reply) => self.confirm(partition, reply),
            Command::Prefer(partitions) => partitions.into_iter().for_each(|id| self.prefer(id)),
            Command::Inspect(look) => look(self),
            Command::Control(command, reply) => self.propose_control(&command, Some(reply)),
            Command::Hold(hold, reply) => drop(reply.send(self.hold(hold))),
            Command::Wait(wait) => self.wait(wait),
            Command::Coordinate(partition, request) => self.coordinate(partition, request),
            Command::Sifted(sifted) => self.take_sifted(*sifted),
            Command::Loaded(partition, load, bytes) => self.continue_loading(partition, load, bytes),
            Command::Errand { to, fence, body, reply } => self.send_errand(to, fence, body, reply),
            Command::Tell(to, connection, message) => self.tell(to, connection, message),
            Command::Peer(link, news) => {
                self.peers.take(link, news);
                self.take_events()?;
            }
        }
        Ok(())
    }

    /// Carries everything as far as it can go without the disk, and returns the work for the disk.
    pub fn settle(&mut self) -> Result<std::vec::Drain<'_, Task>, Failure> {
        let durable_end = self.storage.durable_end();
        while let Some((_, group)) = self.agenda.frames.pop_front_if(|(frame, _)| *frame < durable_end) {
            self.stir_group(group);
        }
        let mut committed = Vec::new();
        loop {
            self.take_events()?;
            while let Some(command) = self.inbox.pop_front() {
                self.handle(command)?;
            }
            self.join()?;
            self.advance_control()?;
            for id in std::mem::take(&mut self.stirred) {
                self.advance(id, &mut committed)?;
            }
            self.tend_leadership();
            self.pull();
            self.follow_catalog();
            let is_stirred = self.control.is_stirred || !self.stirred.is_empty();
            if !is_stirred && self.inbox.is_empty() && !self.peers.has_events() {
                break;
            }
        }
        self.peers.flush();
        if !self.is_resting {
            self.start_job(logmill_storage::Lane::Journal, Lane::Journal);
        }
        self.wake_fetches();
        self.compact();
        self.checkpoint_if_due();
        self.start_job(logmill_storage::Lane::Background, Lane::Background);
        Ok(self.tasks.drain(..))
    }

    /// When [`tick`](Self::tick) and [`settle`](Self::settle) are next due, on the steady clock. Whatever only
    /// a cluster waits for goes by the peers' beat.
    pub fn deadline_ms(&self) -> u64 {
        if self.is_stopping() {
            return u64::MAX;
        }
        let deadlines = [
            self.peers.deadline_ms(),
            self.agenda.timers.first().map(|(due_ms, _)| *due_ms),
            self.currency.deadline_ms(),
            self.copies.deadline_ms(),
            self.fetches.deadline_ms(),
            self.coordinators.deadline_ms(),
            self.compactor.deadline_ms(),
            self.checkpoint_due_ms(),
            self.room_due_ms(),
            self.holds.deadline_ms(),
        ];
        deadlines.into_iter().flatten().fold(self.retention_due_ms, u64::min)
    }

    /// Whether it was told to stop or has left the cluster, and a restart would have nothing to replay, or there is
    /// no room for a checkpoint.
    pub fn has_stopped(&self) -> bool {
        let is_done = || self.storage.is_idle() && !(self.is_recovered() && self.storage.has_changes());
        self.is_stopping() && if self.storage.is_full() { self.storage.is_at_rest() } else { is_done() }
    }

    /// Whether something waits that only the end of a background task can move on.
    pub fn is_stuck(&self) -> bool {
        self.is_stopping() || self.storage.is_congested()
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// This node's replica, if it serves.
    pub fn partition(&self, id: PartitionId) -> Result<&Partition, ErrorCode> {
        let partition = &self.slots.get(&id).ok_or_else(|| self.absence(id))?.partition;
        partition.leader_epoch(None).map(|_| partition)
    }

    pub fn named_partition(&self, topic: &str, index: i32) -> Result<&Partition, ErrorCode> {
        let id = self.catalog.topic(topic).and_then(|topic| topic.partition(index));
        self.partition(id.ok_or(ErrorCode::UnknownTopicOrPartition)?)
    }

    pub fn replicas(&self) -> impl Iterator<Item = (GroupId, &crate::replication::Replica)> {
        let partitions = self
            .slots
            .iter()
            .filter_map(|(id, slot)| Some((GroupId::Partition(*id), slot.partition.replica.raft()?)));
        partitions.chain(self.control.replica.iter().map(|replica| (GroupId::Controller, replica)))
    }

    pub fn holds(&self, id: PartitionId) -> bool {
        self.slots.get(&id).is_some()
    }

    /// Why this node has no replica of a partition.
    fn absence(&self, id: PartitionId) -> ErrorCode {
        self.catalog
            .place(id, |_| ErrorCode::NotLeaderOrFollower)
            .unwrap_or(ErrorCode::UnknownTopicOrPartition)
    }

    fn is_stopping(&self) -> bool {
        self.stage == Stage::Stopping
    }

    /// The slot, noted as one whose replica may have something to act on.
    fn stir(&mut self, id: PartitionId) -> Option<&mut Slot> {
        let slot = self.slots.get_mut(&id)?;
        if !std::mem::replace(&mut slot.stirred, true) {
            self.stirred.push(id);
        }
        Some(slot)
    }

    fn stir_group(&mut self, group: GroupId) {
        match group {
            GroupId::Controller => self.control.is_stirred = true,
            GroupId::Partition(id) => drop(self.stir(id)),
        }
    }

    /// Stirs the slots for which `visit` says so.
    fn stir_where(&mut self, mut visit: impl FnMut(&mut Slot) -> bool) {
        for (id, slot) in self.slots.iter_mut() {
            if visit(slot) && !std::mem::replace(&mut slot.stirred, true) {
                self.stirred.push(*id);
            }
        }
    }

    fn start_job(&mut self, from: logmill_storage::Lane, lane: Lane) {
        self.tasks.extend(self.storage.take_job(from).map(|job| Task::store(lane, job)));
    }

    /// If a few writes came during a sync, more are likely to follow, and they may as well share the next.
    /// A lone writer that waits for each answer never meets this pause.
    fn finish_job(&mut self, done: logmill_storage::Done) {
        if done.lane() == logmill_storage::Lane::Journal && self.storage.has_small_frame() {
            self.is_resting = true;
            self.tasks.push(Task { lane: Lane::Rest, run: Box::new(|| Command::Rested) });
        }
        self.storage.finish(done);
    }

    fn enforce_retention(&mut self) {
        let (expiration_ms, now_ms) = (self.settings.producer_id_expiration_ms as i64, self.now.wall_ms);
        let is_due = |(id, slot): &(&PartitionId, &Slot)| {
            slot.partition.is_retention_due(self.storage.log(**id), expiration_ms, now_ms)
        };
        for id in Vec::from_iter(self.slots.iter().filter(is_due).map(|(id, _)| *id)) {
            let slot = self.slots.get_mut(&id).expect("it was just there");
            slot.partition.enforce_retention(self.storage.log(id), expiration_ms, now_ms);
            self.stir(id);
        }
    }
}
