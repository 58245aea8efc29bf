//! Runs a job with no node, on records that the caller supplies: for `logmill job run`, and for tests.
//!
//! It is the engine that a node runs. Every source starts at its first record and ends at its last, whatever
//! its options say, and no partition turns idle.

use logmill_broker::clock::Now;
use logmill_broker::{Bounds, Fetched};
use logmill_protocol::batch::BatchBuilder;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{self, JobPlan, Operator};

use crate::engine::Engine;
use crate::fault::Fault;
pub use crate::output::Outgoing;
use crate::output::{Appended, Destination, Output};
use crate::parallel::{InTurn, Layout, Lead, Shares};
pub use crate::supervisor::compile_module;
pub use crate::threads::STACK_BYTES;
use crate::{Counts, Error, Limits};

/// What stands in for the topics. An error is a sentence, and ends the run.
pub trait Topics {
    fn partitions(&self, source: &plan::Source) -> usize;

    /// Adds a partition's next records to `batch`.
    fn read(&mut self, from: Place, batch: &mut BatchBuilder) -> Result<Rest, String>;

    fn write(&mut self, to: Target, record: Outgoing) -> Result<(), String>;
}

#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    pub source: &'a plan::Source,
    /// Counts the plan's sources from 0. Two may read one topic, each at its own pace.
    pub reader: usize,
    pub partition: usize,
    pub offset: usize,
}

/// What follows the records that were read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    Waiting,
    /// More, but not yet.
    Later,
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    Sink(&'a plan::Sink),
    DeadLetters,
    Late,
    State,
}

pub struct Run<'a> {
    plan: &'a JobPlan,
    engine: Engine,
    written: Counts,
}

struct Writer<'a> {
    plan: &'a JobPlan,
    topics: &'a mut dyn Topics,
    written: &'a mut Counts,
}

impl Output for Writer<'_> {
    fn append(&mut self, destination: Destination, record: Outgoing) -> Result<Appended, Fault> {
        let target = match destination {
            Destination::State => Target::State,
            Destination::DeadLetters => Target::DeadLetters,
            Destination::Late => Target::Late,
            Destination::Logs => return Ok(Appended::Yes),
            Destination::Sink(place) => match &self.plan.nodes[place].operator {
                Operator::Sink(sink) => Target::Sink(sink),
                _ => unreachable!("only a sink writes to a sink's topic"),
            },
        };
        destination.count(self.written);
        self.topics.write(target, record).map(|()| Appended::Yes).map_err(Fault::Fatal)
    }
}

impl<'a> Run<'a> {
    /// Starts from `state`: the keys and values that an earlier run had written by its last commit.
    pub fn start(
        plan: &'a JobPlan,
        limits: Limits,
        state: &[(Vec<u8>, Vec<u8>)],
        now_ms: i64,
        topics: &mut dyn Topics,
    ) -> Result<Self, Error> {
        Self::start_on(1, plan, limits, state, now_ms, topics)
    }

    /// As [`Self::start`], on so many workers, which take turns on this thread.
    pub fn start_on(
        workers: usize,
        plan: &'a JobPlan,
        limits: Limits,
        state: &[(Vec<u8>, Vec<u8>)],
        now_ms: i64,
        topics: &mut dyn Topics,
    ) -> Result<Self, Error> {
        let (spill_dir, mut written) = (std::env::temp_dir(), Counts::default());
        let mut engine = Engine::new(plan, limits, &spill_dir, now_ms)?;
        let mut shares = Shares::new(plan, workers, Vec::from_iter(0..workers), limits, &spill_dir);
        state.iter().try_for_each(|(key, value)| shares.replay(key, Some(value)))?;
        let Shares { lead: snapshot, workers: shares, .. } = shares;
        if workers > 1 {
            let team = InTurn::new(plan, shares, limits, &spill_dir, now_ms)?;
            engine.lead = Some(Lead::new(Box::new(team), workers, Layout::of(plan).stages()));
        }
        engine.restore(snapshot, &mut Writer { plan, topics, written: &mut written })?;
        for source in &mut engine.sources {
            source.partitions.grow_to(topics.partitions(source.plan()));
        }
        engine.advance(&mut Writer { plan, topics, written: &mut written })?;
        Ok(Self { plan, engine, written })
    }

    /// Reads once from each partition that is due. Returns whether more can be read at once.
    pub fn round(&mut self, now_ms: i64, topics: &mut dyn Topics) -> Result<bool, Error> {
        let mut fetched = Vec::new();
        for (reader, partition) in self.engine.wanted() {
            let (source, mut batch) = (&mut self.engine.sources[reader], BatchBuilder::default());
            let (_, from) = source.position(partition);
            let place = Place { source: source.plan(), reader, partition, offset: from.0 as usize };
            let rest = topics.read(place, &mut batch).map_err(Error::Invalid)?;
            let next = from + i64::from(batch.record_count());
            source.partitions.all[partition].position.end = (rest == Rest::Nothing).then_some(next);
            let end = if rest == Rest::Waiting { Offset(i64::MAX) } else { next };
            let batches = crate::log::as_fetched(batch, from);
            let bounds = Bounds { log_start: Offset(0), last_stable: end, high_watermark: end };
            fetched.push(((reader, partition), Fetched { batches, next, bounds }));
        }
        let writer = &mut Writer { plan: self.plan, topics, written: &mut self.written };
        self.engine.take(fetched, Now { wall_ms: now_ms, steady_ms: 0 }, writer)?;
        Ok(self.engine.has_backlog())
    }

    /// Writes out all that the job holds back, and its state. Returns the counts so far.
    pub fn commit(&mut self, topics: &mut dyn Topics) -> Result<Counts, Error> {
        self.engine.flush(&mut Writer { plan: self.plan, topics, written: &mut self.written })?;
        // Workers count what they write.
        let own = std::mem::take(&mut self.written);
        let written = if self.engine.lead.is_none() { own } else { Counts::default() };
        self.engine.save(written, &mut Writer { plan: self.plan, topics, written: &mut self.written })?;
        Ok(self.engine.core.counts)
    }

    pub fn is_finished(&self) -> bool {
        self.engine.is_finished()
    }
}
