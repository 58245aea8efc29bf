//! Hosts the coordinators: loads each from its partition, feeds it, and commits what it writes.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{self, BatchProducer, Codec, Marker, TimeStamp};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_storage::{Read, ReadLimits};

use super::currency::Sync;
use super::transactions::Gated;
use super::{Command, Coordination, Lane, Shard, Task, Waiter};
use crate::coordinator::Coordinator;
use crate::coordinator::group::{self, Groups};
use crate::coordinator::machine::{Effect, Machine, Output, Step};
use crate::coordinator::transaction::{self, Transactions};
use crate::partition::Sequencing;
use crate::peer::{Code, Message};

/// Requests wait for a coordinator that is loading. Past this many they are told to try again.
const WAITING_REQUESTS_MAX: usize = 10_000;

enum Hosted {
    Groups(Groups),
    Transactions(Transactions),
}

macro_rules! with_machine {
    ($hosted:expr, $machine:ident => $body:expr) => {
        match $hosted {
            Hosted::Groups($machine) => $body,
            Hosted::Transactions($machine) => $body,
        }
    };
}

enum Stage {
    Loading {
        next: Offset,
        /// Offsets of topics that the catalog lacks are dropped, so it must be current first.
        sync: Sync,
        is_reading: bool,
        waiting: Vec<Coordination>,
    },
    Serving,
    /// Its log cannot be read. Other partitions go on.
    Broken,
}

struct Host {
    machine: Hosted,
    /// It lives as long as this node serves the partition in this epoch.
    epoch: LeaderEpoch,
    stage: Stage,
    deadline_ms: Option<u64>,
}

#[derive(Default)]
pub(super) struct Coordinators {
    hosts: BTreeMap<PartitionId, Host>,
    /// No later than any host's.
    deadline_ms: Option<u64>,
}

impl Coordinators {
    pub fn deadline_ms(&self) -> Option<u64> {
        self.deadline_ms
    }

    pub fn is_loading(&self, id: PartitionId) -> bool {
        self.hosts.get(&id).is_some_and(|host| matches!(host.stage, Stage::Loading { .. }))
    }

    pub fn loading(&self) -> Vec<PartitionId> {
        self.hosts.keys().copied().filter(|id| self.is_loading(*id)).collect()
    }

    /// A machine that is loading will meet the marker in the log.
    pub fn note_marker(&mut self, id: PartitionId, marker: &Marker) {
        if let Some(Host { machine, stage: Stage::Serving, .. }) = self.hosts.get_mut(&id) {
            with_machine!(machine, machine => machine.replay_marker(marker));
        }
    }
}

impl Shard {
    pub(super) fn host(&mut self, id: PartitionId, kind: Coordinator, epoch: LeaderEpoch) {
        let machine = match kind {
            Coordinator::Group => Hosted::Groups(Groups::new(self.settings.clone())),
            Coordinator::Transaction => Hosted::Transactions(Transactions::new(self.settings.clone())),
        };
        let stage = Stage::Loading {
            next: Offset(0),
            sync: self.begin_sync(),
            is_reading: false,
            waiting: Vec::new(),
        };
        self.coordinators.hosts.insert(id, Host { machine, epoch, stage, deadline_ms: None });
    }

    /// Its log may have been repaired.
    pub(super) fn reload_if_broken(&mut self, id: PartitionId) {
        let broken = self.coordinators.hosts.get(&id).filter(|host| matches!(host.stage, Stage::Broken));
        if let Some((epoch, kind)) =
            broken.and_then(|host| Some((host.epoch, Coordinator::of(&self.slots[&id].partition.topic)?)))
        {
            self.host(id, kind, epoch);
            self.stir(id);
        }
    }

    /// Whoever waits for the machine is told to find the coordinator again.
    pub(super) fn unhost(&mut self, id: PartitionId) {
        if self.coordinators.hosts.remove(&id).is_some() {
            self.markings.forget(id);
        }
    }

    pub(super) fn coordinate(&mut self, id: PartitionId, request: Coordination) {
        let Some(request) = self.holds.keep_commit(id, request) else { return };
        match (self.coordinators.hosts.get_mut(&id).map(|host| &mut host.stage), request) {
            (Some(Stage::Loading { waiting, .. }), request) if waiting.len() < WAITING_REQUESTS_MAX => {
                waiting.push(request)
            }
            (_, Coordination::Group(group::Request::Commit(..))) if self.storage.is_exhausted() => {}
            (Some(Stage::Serving), Coordination::GroupInTransaction { request, claim, refused }) => {
                self.pass_gate(id, claim, Gated::Group(request, refused));
            }
            (Some(Stage::Serving), request) => self.step(id, |machine, step| match (machine, request) {
                (Hosted::Groups(machine), Coordination::Group(request)) => machine.handle(request, step),
                (Hosted::Transactions(machine), Coordination::Transaction(request)) => {
                    machine.handle(request, step)
                }
                _ => unreachable!("a request went to the wrong kind of coordinator"),
            }),
            (_, Coordination::Transaction(transaction::Request::Admit { asker, .. })) => {
                self.carry_out(
                    id,
                    Effect::Admitted { asker, verdict: Err(ErrorCode::CoordinatorNotAvailable) },
                );
            }
            _ => {}
        }
    }

    pub(super) fn tell_groups(&mut self, request: impl Fn() -> group::Request) {
        let hosts =
            self.coordinators.hosts.iter().filter(|(_, host)| matches!(host.machine, Hosted::Groups(_)));
        self.inbox.extend(hosts.map(|(id, _)| Command::Coordinate(*id, Coordination::Group(request()))));
    }

    pub(super) fn expire_coordinators(&mut self) {
        let is_due =
            |deadline_ms: Option<u64>| deadline_ms.is_some_and(|due_ms| due_ms <= self.now.steady_ms);
        if !is_due(self.coordinators.deadline_ms) {
            return;
        }
        let due = self.coordinators.hosts.iter().filter(|(_, host)| is_due(host.deadline_ms));
        for id in due.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.step(id, |machine, step| with_machine!(machine, machine => machine.expire(step)));
        }
        self.coordinators.deadline_ms =
            self.coordinators.hosts.values().filter_map(|host| host.deadline_ms).min();
    }

    pub(super) fn carry_out(&mut self, id: PartitionId, effect: Effect) {
        match effect {
            Effect::Answer(answer) => answer(),
            Effect::Admitted { asker: (member, gate), verdict } => {
                self.peers.send(member, Message::Admitted { gate, refusal: verdict.err().map(Code) });
            }
            // The next coordinator sends them.
            Effect::WriteMarkers { .. } if !self.coordinators.hosts.contains_key(&id) => {}
            Effect::WriteMarkers { transactional_id, marker, mut partitions, is_resumed } => {
                // Where there are other nodes, this marker must also fence any that a predecessor has on its way.
                let may_skip = is_resumed && self.catalog.cluster().is_one_node();
                let is_marked = |id| self.partition(id).is_ok_and(|each| each.has_ended(marker.producer));
                partitions.retain(|id| !(may_skip && is_marked(*id)));
                self.begin_marking(id, transactional_id, marker, partitions);
            }
        }
    }

    fn step(&mut self, id: PartitionId, act: impl FnOnce(&mut Hosted, &mut Step<'_>)) {
        let (now, host) = (self.now, self.coordinators.hosts.get_mut(&id).expect("only a host takes a step"));
        let epoch = host.epoch;
        // It was deposed in this round, and is about to be dropped.
        if self.slots[&id].partition.leader_epoch(Some(epoch)).is_err() {
            host.deadline_ms = None;
            return;
        }
        let mut step =
            Step { now, epoch, catalog: &self.catalog, random: &mut self.random, output: Output::default() };
        act(&mut host.machine, &mut step);
        let Output { batches, effects } = step.output;
        host.deadline_ms = with_machine!(&host.machine, machine => machine.deadline_ms());
        self.coordinators.deadline_ms =
            self.coordinators.deadline_ms.into_iter().chain(host.deadline_ms).min();

        let slot = self.stir(id).expect("a host has its partition");
        let has_written = !batches.is_empty();
        for (producer, builder) in batches {
            let producer =
                producer.map(|producer| BatchProducer { producer, base_sequence: -1, transactional: true });
            let batch = builder.finish(Codec::None, producer);
            let appended = slot.partition.append(batch, TimeStamp::AsSent, Sequencing::None, now.wall_ms);
            appended.expect("the gate lets a machine write only for a producer that may");
        }
        match has_written {
            _ if effects.is_empty() => {}
            true => slot.wait(Waiter::Effects(effects)),
            false => slot.wait_confirmed(Waiter::Effects(effects)),
        }
    }

    /// Replays as much of the log as is at hand. With all of it replayed, the machine starts to serve.
    pub(super) fn load(&mut self, id: PartitionId) {
        loop {
            let Some((epoch, Stage::Loading { next, sync, is_reading: is_reading @ false, waiting })) =
                self.coordinators.hosts.get_mut(&id).map(|host| (host.epoch, &mut host.stage))
            else {
                return;
            };
            let partition = &self.slots[&id].partition;
            if partition.has_proposals() || !self.currency.has_done(*sync) {
                return;
            }
            let (from, below) = (partition.state.start.max(*next), partition.state.end);
            if from >= below {
                self.inbox.extend(waiting.drain(..).map(|request| Command::Coordinate(id, request)));
                self.coordinators.hosts.get_mut(&id).expect("it was just there").stage = Stage::Serving;
                return self
                    .step(id, |machine, step| with_machine!(machine, machine => machine.resume(step)));
            }
            match self.storage.read(id, ReadLimits { from, below, bytes_max: usize::MAX, at_least_one: true })
            {
                Read::Cached { pieces, .. } => {
                    pieces.into_iter().for_each(|piece| self.replay(id, Ok(piece)))
                }
                Read::Cold(read) => {
                    *is_reading = true;
                    let read = read.with_epochs(partition.state.epochs());
                    self.tasks.push(Task {
                        lane: Lane::Read,
                        run: Box::new(move || Command::Loaded(id, epoch, read.run())),
                    });
                }
            }
        }
    }

    pub(super) fn continue_loading(
        &mut self,
        id: PartitionId,
        epoch: LeaderEpoch,
        bytes: logmill_storage::Result<Bytes>,
    ) {
        if self.coordinators.hosts.get(&id).is_some_and(|host| host.epoch == epoch) {
            self.replay(id, bytes.map_err(|error| error.to_string()));
            self.load(id);
        }
    }

    fn replay(&mut self, id: PartitionId, bytes: Result<Bytes, String>) {
        let Some(Host { machine, stage, .. }) = self.coordinators.hosts.get_mut(&id) else { return };
        let Stage::Loading { next, is_reading, waiting, .. } = stage else { return };
        *is_reading = false;
        if let Err(cause) =
            bytes.and_then(|bytes| with_machine!(machine, machine => replay_into(machine, &bytes, next)))
        {
            tracing::error!(
                "the coordinator of {} cannot serve: {cause}",
                self.slots[&id].partition.topic.name
            );
            self.inbox.extend(waiting.drain(..).map(|request| Command::Coordinate(id, request)));
            *stage = Stage::Broken;
        }
    }
}

fn replay_into(machine: &mut impl Machine, bytes: &[u8], next: &mut Offset) -> Result<(), String> {
    let mut scratch = Vec::new();
    for batch in batch::batches(bytes) {
        let batch = batch.map_err(|error| error.to_string())?;
        if let Some(marker) = Marker::from_batch(&batch) {
            machine.replay_marker(&marker);
        } else if !batch.is_control() {
            for record in batch.records(&mut scratch).map_err(|error| error.to_string())? {
                let record = record.map_err(|error| error.to_string())?;
                machine
                    .replay(&record, batch.producer())
                    .map_err(|cause| format!("offset {}: {cause}", record.offset))?;
            }
        }
        *next = batch.end_offset();
    }
    Ok(())
}
