//! What a coordinator is: a state machine over one compacted partition, with no I/O of its own.
//!
//! A request yields records and answers. The machine applies its records at once, in the way that
//! it would replay them, and the answers wait until everything written before them is committed.
//! If the partition's leadership is lost the machine is dropped, so no uncommitted state is seen.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{BatchBuilder, Marker, Record};
use logmill_protocol::ids::{LeaderEpoch, PartitionId, Producer};
use rand::rngs::SmallRng;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::catalog::Catalog;
use crate::clock::Now;
use crate::cluster::MemberId;
use crate::settings::Settings;

/// The way back to whoever asked. If it is dropped, they are told to find the coordinator again.
pub(crate) type Reply<T> = oneshot::Sender<T>;

pub(crate) trait Machine {
    /// Each request carries its own [`Reply`], which the machine may keep for a later step.
    type Request;

    fn new(settings: Arc<Settings>) -> Self;

    /// Applies a stored record. `transaction` is its producer, if it waits for a marker.
    /// An error says why the record cannot be read, and keeps the coordinator from serving.
    fn replay(&mut self, record: &Record<'_>, transaction: Option<Producer>) -> Result<(), String>;

    /// Applies a marker in this partition, while loading or when it is proposed.
    fn replay_marker(&mut self, _marker: &Marker) {}

    /// Everything stored has been replayed: start timers, and finish what was under way.
    fn resume(&mut self, step: &mut Step<'_>);

    fn handle(&mut self, request: Self::Request, step: &mut Step<'_>);

    /// When [`expire`](Self::expire) is next due, on the steady clock. Asked after every step.
    fn deadline_ms(&self) -> Option<u64>;

    fn expire(&mut self, step: &mut Step<'_>);
}

/// Something that a machine wants done once its records are committed.
pub(crate) enum Effect {
    Answer(Box<dyn FnOnce() + Send>),
    /// Writes the marker to each partition that still exists. When all are committed, the machine
    /// gets `transaction::Request::MarkersWritten`.
    WriteMarkers {
        transactional_id: Arc<str>,
        marker: Marker,
        partitions: Vec<PartitionId>,
        /// An earlier coordinator may have written it. Partitions that it would not change are left out.
        is_resumed: bool,
    },
    /// The verdict on a `transaction::Request::Admit`.
    Admitted {
        asker: Asker,
        verdict: Result<(), ErrorCode>,
    },
}

/// The leader of a partition that has asked for a verdict, and its number for the question.
pub(crate) type Asker = (MemberId, u64);

/// A writer's claim that a partition belongs to its open transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub transactional_id: Arc<str>,
    pub producer: Producer,
    /// Under transaction version 2 a write adds its partition. Before that it must be there already.
    pub adds_partition: bool,
}

/// What a step has produced.
#[derive(Default)]
pub(crate) struct Output {
    /// In order. A batch with a producer counts only once that producer's commit marker follows.
    pub batches: Vec<(Option<Producer>, BatchBuilder)>,
    pub effects: Vec<Effect>,
}

/// The world as a machine sees it during one call.
pub(crate) struct Step<'a> {
    pub now: Now,
    /// The leader epoch of the machine's partition.
    pub epoch: LeaderEpoch,
    pub catalog: &'a Catalog,
    pub random: &'a mut SmallRng,
    pub output: Output,
}

impl Step<'_> {
    /// Stores a record, or with no value a tombstone. Consecutive writes of a step are atomic.
    pub fn write(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.write_as(None, key, value);
    }

    pub fn write_as(&mut self, transaction: Option<Producer>, key: &[u8], value: Option<&[u8]>) {
        let batches = &mut self.output.batches;
        if batches.last().is_none_or(|(writer, _)| *writer != transaction) {
            batches.push((transaction, BatchBuilder::default()));
        }
        let (_, batch) = batches.last_mut().expect("one was just pushed");
        batch.push(self.now.wall_ms, Some(key), value, &[]);
    }

    /// Answers once all that this machine has written, in this step too, is committed.
    pub fn reply<T: Send + 'static>(&mut self, reply: Reply<T>, answer: T) {
        self.after_commit(Effect::Answer(Box::new(move || drop(reply.send(answer)))));
    }

    pub fn after_commit(&mut self, effect: Effect) {
        self.output.effects.push(effect);
    }
}
