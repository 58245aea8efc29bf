//! A coordinator on a fake clock. Each call returns a transcript of what the step did, in order.

mod fencing;
mod lifecycle;
mod storage;
mod time;

use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::batch::{Batch, Codec, Outcome, Record};
use logmill_protocol::ids::{LeaderEpoch, PartitionId, Producer, ProducerId, TopicId};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::oneshot::{self, Receiver};
use uuid::Uuid;

use super::request::Answer;
use super::{NextEpoch, Request, Transaction, Transactions, record};
use crate::catalog::Catalog;
use crate::clock::Now;
use crate::coordinator::machine::{Claim, Effect, Machine, Output, Step};
use crate::settings::Settings;

const ID: &str = "payments";
const TIMEOUT_MS: u64 = 60_000;
const ID_EXPIRATION_MS: u64 = 7 * 24 * 3_600_000;
const V1: NextEpoch = NextEpoch::Same;
const V2: NextEpoch = NextEpoch::Bumped { spare: Some(ProducerId(99)) };

/// Gives a request's answer as text, once it has one.
type Waiter = Box<dyn FnMut() -> Option<String>>;

struct Rig {
    machine: Transactions,
    now: Now,
    epoch: LeaderEpoch,
    log: Vec<Bytes>,
    waiters: Vec<Waiter>,
    next_spare: i64,
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer::new(id, epoch)
}

fn partition(index: i32) -> PartitionId {
    PartitionId { topic: TopicId(Uuid::from_u128(7)), index }
}

fn show(producer: Producer) -> String {
    format!("{}.{}", producer.id, producer.epoch)
}

fn indexes(partitions: impl IntoIterator<Item = PartitionId>) -> Vec<i32> {
    partitions.into_iter().map(|partition| partition.index).collect()
}

impl Rig {
    fn new() -> Self {
        Self {
            machine: Transactions::new(Arc::new(Settings::default())),
            now: Now { wall_ms: 1_000_000, steady_ms: 500 },
            epoch: LeaderEpoch(1),
            log: Vec::new(),
            waiters: Vec::new(),
            next_spare: 1,
        }
    }

    /// Producer 1.0 has a transaction open on partition 0.
    fn ongoing() -> Self {
        Self::ongoing_at(0)
    }

    fn ongoing_at(epoch: i16) -> Self {
        let mut rig = Self::new();
        rig.init(None);
        rig.machine.entries.get_mut(ID).unwrap().state.producer = producer(1, epoch);
        rig.add(producer(1, epoch), &[0]);
        rig
    }

    fn state(&self) -> Option<&Transaction> {
        self.machine.entries.get(ID).map(|entry| &entry.state)
    }

    fn init(&mut self, expected: Option<Producer>) -> String {
        self.init_with(ID, TIMEOUT_MS as i32, expected)
    }

    fn init_with(&mut self, id: &str, timeout_ms: i32, expected: Option<Producer>) -> String {
        let (reply, spare) = (self.waiter("init", show), ProducerId(self.next_spare));
        self.next_spare += 1;
        self.handle(Request::Init { transactional_id: id.into(), timeout_ms, expected, spare, reply })
    }

    fn add(&mut self, producer: Producer, indexes: &[i32]) -> String {
        let reply = self.waiter("add", |()| "ok".into());
        let partitions = indexes.iter().copied().map(partition).collect();
        self.handle(Request::AddPartitions { transactional_id: ID.into(), producer, partitions, reply })
    }

    /// A write under transaction version 1, whose partition must have been added.
    fn verify(&mut self, producer: Producer, index: i32) -> String {
        let claim = Claim { transactional_id: ID.into(), producer, adds_partition: false };
        self.handle(Request::Admit {
            claim,
            partition: partition(index),
            asker: (Default::default(), index as u64),
        })
    }

    /// A write that adds its own partition.
    fn write(&mut self, producer: Producer, index: i32) -> String {
        let claim = Claim { transactional_id: ID.into(), producer, adds_partition: true };
        self.handle(Request::Admit {
            claim,
            partition: partition(index),
            asker: (Default::default(), index as u64),
        })
    }

    fn commit(&mut self, producer: Producer, next_epoch: NextEpoch) -> String {
        self.end(producer, Outcome::Commit, next_epoch)
    }

    fn abort(&mut self, producer: Producer, next_epoch: NextEpoch) -> String {
        self.end(producer, Outcome::Abort, next_epoch)
    }

    fn end(&mut self, producer: Producer, outcome: Outcome, next_epoch: NextEpoch) -> String {
        let reply = self.waiter("end", show);
        self.handle(Request::End { transactional_id: ID.into(), producer, outcome, next_epoch, reply })
    }

    fn markers_written(&mut self) -> String {
        self.handle(Request::MarkersWritten { transactional_id: ID.into() })
    }

    fn describe(&mut self) -> String {
        let reply = self.waiter("describe", |state: Transaction| summary(&state));
        self.handle(Request::Describe { transactional_id: ID.into(), reply })
    }

    /// Lets time pass, and calls the machine whenever it has asked to be.
    fn wait(&mut self, duration_ms: u64) -> String {
        let (end_ms, mut lines) = (self.now.steady_ms + duration_ms, Vec::new());
        while let Some(due_ms) = self.machine.deadline_ms().filter(|due_ms| *due_ms <= end_ms) {
            self.advance_to(due_ms.max(self.now.steady_ms));
            lines.push(self.step(Machine::expire));
        }
        self.advance_to(end_ms);
        lines.retain(|line| !line.is_empty());
        lines.join("; ")
    }

    fn advance_to(&mut self, steady_ms: u64) {
        self.now.wall_ms += (steady_ms - self.now.steady_ms) as i64;
        self.now.steady_ms = steady_ms;
    }

    fn replayed(&self) -> Transactions {
        let mut machine = Transactions::new(Arc::new(Settings::default()));
        for batch in &self.log {
            for_each_record(batch, |record| machine.replay(record, None).unwrap());
        }
        machine
    }

    /// Starts again from the log, with the wall clock moved by `stopped_ms`.
    fn restart(&mut self, stopped_ms: i64) -> String {
        self.machine = self.replayed();
        self.waiters.clear();
        self.now = Now { wall_ms: self.now.wall_ms + stopped_ms, steady_ms: 0 };
        self.epoch.0 += 1;
        self.step(Machine::resume)
    }

    fn waiter<T: 'static>(&mut self, name: &'static str, show: fn(T) -> String) -> Answer<T> {
        let (reply, mut answer): (Answer<T>, Receiver<_>) = oneshot::channel();
        self.waiters.push(Box::new(move || {
            let shown = answer.try_recv().ok()?.map_or_else(|code| format!("{code:?}"), show);
            Some(format!("{name}: {shown}"))
        }));
        reply
    }

    fn handle(&mut self, request: Request) -> String {
        self.step(|machine, step| machine.handle(request, step))
    }

    /// Answers that did not wait for the step's records come before those in the transcript.
    fn step(&mut self, act: impl FnOnce(&mut Transactions, &mut Step<'_>)) -> String {
        let (catalog, random) = (&Catalog::default(), &mut SmallRng::seed_from_u64(0));
        let mut step = Step { now: self.now, epoch: self.epoch, catalog, random, output: Output::default() };
        act(&mut self.machine, &mut step);
        let mut lines = self.answers();
        for (_, builder) in step.output.batches {
            let batch = builder.finish(Codec::None, None);
            for_each_record(&batch, |record| {
                let (_, state) = record::decode(record).unwrap();
                lines.push(state.map_or("forget".into(), |state| format!("store {}", summary(&state))));
            });
            self.log.push(batch);
        }
        for effect in step.output.effects {
            match effect {
                Effect::Answer(send) => {
                    send();
                    lines.extend(self.answers());
                }
                Effect::WriteMarkers { marker, partitions, .. } => lines.push(format!(
                    "mark {:?} {} {:?} as {}",
                    marker.outcome,
                    show(marker.producer),
                    indexes(partitions),
                    marker.coordinator_epoch
                )),
                Effect::Admitted { asker: (_, index), verdict } => lines.push(match verdict {
                    Ok(()) => format!("admit {index}"),
                    Err(code) => format!("refuse {index}: {code:?}"),
                }),
            }
        }
        lines.join("; ")
    }

    fn answers(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        self.waiters.retain_mut(|waiter| waiter().map(|line| lines.push(line)).is_none());
        lines
    }
}

fn summary(state: &Transaction) -> String {
    format!("{} {} {:?}", state.phase.name(), show(state.producer), indexes(state.partitions.iter()))
}

fn for_each_record(batch: &[u8], mut visit: impl FnMut(&Record<'_>)) {
    let (batch, mut scratch) = (Batch::first(batch).unwrap(), Vec::new());
    batch.records(&mut scratch).unwrap().for_each(|record| visit(&record.unwrap()));
}
