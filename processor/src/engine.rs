//! A job's sources and operators, with no I/O: fetched records and the time go in, and records come out.
//!
//! A round is `wanted`, a fetch of those partitions, and `take`. State is saved only between rounds, when every
//! fetched record has gone all the way through, so the offsets, state and output of a commit always agree.
//! With a [`Lead`], workers run the operators, and the engine's own graph stays empty.

use std::cmp::Reverse;
use std::path::Path;

use logmill_broker::Fetched;
use logmill_broker::clock::Now;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_sql::plan::{JobPlan, Operator, OperatorId};

use crate::fault::Fault;
use crate::operator::{FINAL_WATERMARK, Graph, Rejects, Surroundings};
use crate::output::Output;
use crate::parallel::{Intake, Lead};
use crate::source::Source;
use crate::state::{Budget, Notes, Owner, Pool, Size, Snapshot, counts};
use crate::status::{Counts, WindowDue};
use crate::{Limits, divert};

/// A restore looks at the budget each time that it has taken in about this much.
const RESTORE_STEP_BYTES: usize = 64 << 10;

pub(crate) struct Engine {
    pub(crate) sources: Vec<Source>,
    pub(crate) core: Core,
    pub(crate) notes: Notes,
    pub(crate) lead: Option<Lead>,
    /// By place in the plan. Such a source need not end for the job to.
    only_tables: Vec<bool>,
    rounds: usize,
}

/// All of a job that lies after its sources.
pub(crate) struct Core {
    pub(crate) graph: Graph,
    pub(crate) budget: Budget,
    pub(crate) counts: Counts,
    /// Processing time.
    pub(crate) now_ms: i64,
}

/// A partition, by its source's place in [`Engine::sources`] and its index.
pub(crate) type Reading = (usize, usize);

impl Core {
    /// Calls into the graph. Rejected rows that no single record gave are written at once.
    pub(crate) fn run(
        &mut self,
        output: &mut dyn Output,
        rejects: &mut Rejects,
        step: impl FnOnce(&mut Graph, Surroundings) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        step(
            &mut self.graph,
            Surroundings { output, rejects, budget: &mut self.budget, now_ms: self.now_ms },
        )?;
        // A module that the watchdog cut short has rejected rows that are sound.
        (self.budget.watchdog)()?;
        divert::results(std::mem::take(&mut rejects.results), output)
    }
}

impl Engine {
    /// With no state, and no partitions. State that spills goes under `spill_dir`.
    pub(crate) fn new(plan: &JobPlan, limits: Limits, spill_dir: &Path, now_ms: i64) -> Result<Self, Fault> {
        Self::within(plan, Budget::new(Pool::new(limits, 1), spill_dir), now_ms)
    }

    pub(crate) fn within(plan: &JobPlan, budget: Budget, now_ms: i64) -> Result<Self, Fault> {
        let mut graph = Graph::new(plan)?;
        graph.set_clock(now_ms)?;
        for (place, node) in plan.nodes.iter().enumerate() {
            if matches!(node.operator, Operator::OneRow(_)) {
                graph.mark(place, FINAL_WATERMARK, false);
            }
        }
        let (depths, streams) = (graph.table_depths(), graph.streams());
        let sources = plan.nodes.iter().enumerate().filter_map(|(place, node)| match &node.operator {
            Operator::Source(source) => Some(Source::new(node, source, place, depths[place], streams[place])),
            _ => None,
        });
        let only_tables = graph.only_tables();
        let core = Core { graph, budget, counts: Counts::default(), now_ms };
        Ok(Self {
            sources: sources.collect::<Result<_, _>>()?,
            core,
            notes: Notes::default(),
            lead: None,
            only_tables,
            rounds: 0,
        })
    }

    /// Returns whether the job has ever committed.
    pub(crate) fn restore(&mut self, snapshot: Snapshot, output: &mut dyn Output) -> Result<bool, Fault> {
        let Core { graph, budget, counts, .. } = &mut self.core;
        let (mut has_committed, mut step_bytes) = (false, 0);
        snapshot.drain(|owner, tag, key, value| {
            if owner == Owner::JOB && !key.is_empty() {
                self.notes.restore(key, value);
                return Ok(());
            }
            if owner == Owner::JOB {
                (*counts, has_committed) = (counts::restore(value)?, true);
                return Ok(());
            }
            if let Some(source) = self.sources.iter_mut().find(|source| source.owner == owner) {
                return source.restore(key, value);
            }
            graph.restore(owner, tag, key, value)?;
            step_bytes += key.len() + value.len();
            if step_bytes >= RESTORE_STEP_BYTES {
                step_bytes = 0;
                graph.measure(output, budget)?;
            }
            Ok(())
        })?;
        graph.measure(output, budget)?;
        self.lead.iter_mut().try_for_each(|lead| lead.restore(output))?;
        Ok(has_committed)
    }

    /// The sources that may be read now: a table that is still loading keeps back those that look rows up in it.
    fn readable(&self) -> impl Iterator<Item = (usize, &Source)> {
        let loading = self.sources.iter().filter(|source| !source.partitions.are_loaded());
        let depth = loading.map(|source| source.table_depth).max().unwrap_or(0);
        self.sources.iter().enumerate().filter(move |(_, source)| source.table_depth >= depth)
    }

    /// The partitions to fetch. Tables come first, and the others take turns at that.
    pub(crate) fn wanted(&mut self) -> Vec<Reading> {
        let mut wanted = Vec::new();
        for (place, source) in self.readable() {
            let partitions = source.partitions.all.iter().enumerate();
            wanted.extend(
                partitions.filter(|(_, partition)| partition.is_wanted()).map(|(index, _)| (place, index)),
            );
        }
        self.rounds += 1;
        let first = self.rounds % wanted.len().max(1);
        wanted.rotate_left(first);
        wanted.sort_by_key(|&(place, _)| Reverse(self.sources[place].table_depth));
        wanted
    }

    /// Moves processing time, runs what a fetch gave through the job, and moves the watermarks.
    pub(crate) fn take(
        &mut self,
        fetched: Vec<(Reading, Fetched)>,
        now: Now,
        output: &mut dyn Output,
    ) -> Result<(), Fault> {
        if self.lead.is_some() {
            let intake = fetched.into_iter().map(|(reading, fetched)| (reading, Intake::Fetched(fetched)));
            return self.take_together(intake.collect(), now, output);
        }
        // A partition that has woken must hold the watermark before another's records move it.
        for ((place, index), fetched) in &fetched {
            self.sources[*place].partitions.sighted(*index, fetched.into(), now.steady_ms);
        }
        self.core.now_ms = self.core.now_ms.max(now.wall_ms);
        self.sources.iter().for_each(|source| source.mark(&mut self.core.graph));
        self.core.run(output, &mut Rejects::default(), |graph, mut around| {
            graph.advance(around.borrow())?;
            graph.tick(around)
        })?;
        for ((place, index), fetched) in fetched {
            self.sources[place].read(index, &fetched, &mut self.core, output)?;
        }
        self.advance(output)?;
        self.align();
        Ok(())
    }

    /// As [`Self::take`], for a job that has a lead.
    pub(crate) fn take_together(
        &mut self,
        intake: Vec<(Reading, Intake)>,
        now: Now,
        output: &mut dyn Output,
    ) -> Result<(), Fault> {
        for ((place, index), intake) in &intake {
            let partitions = &mut self.sources[*place].partitions;
            match intake {
                Intake::Fetched(fetched) => partitions.sighted(*index, fetched.into(), now.steady_ms),
                Intake::Waiting => partitions.wake(*index),
            }
        }
        self.core.now_ms = self.core.now_ms.max(now.wall_ms);
        let lead = self.lead.as_mut().expect("the job has several workers");
        lead.take(&mut self.sources, intake, (self.core.now_ms, now.steady_ms), output)?;
        self.align();
        Ok(())
    }

    /// Moves the watermarks to where the partitions stand.
    pub(crate) fn advance(&mut self, output: &mut dyn Output) -> Result<(), Fault> {
        for source in &mut self.sources {
            source.combine(self.core.now_ms);
            source.mark(&mut self.core.graph);
        }
        match &mut self.lead {
            Some(lead) => lead.advance(&self.sources, output),
            None => self.core.run(output, &mut Rejects::default(), Graph::advance),
        }
    }

    /// Pauses the partitions that are far ahead of one that they meet and that has records waiting.
    fn align(&mut self) {
        let timed = self.readable().filter(|(_, source)| source.plan().watermark.is_some());
        let laggards = Vec::from_iter(
            timed.filter_map(|(_, source)| Some((source.stream, source.partitions.laggard()?))),
        );
        for source in &mut self.sources {
            let met = laggards.iter().filter(|(stream, _)| *stream == source.stream);
            source.partitions.align(met.map(|(_, watermark)| *watermark).min());
        }
    }

    /// Has the operators give up what they hold outside their stores.
    pub(crate) fn flush(&mut self, output: &mut dyn Output) -> Result<(), Fault> {
        match &mut self.lead {
            Some(lead) => lead.flush(output),
            None => self.core.run(output, &mut Rejects::default(), Graph::flush),
        }
    }

    /// Writes the state that changed, after a `flush`, and returns the offsets that moved. `written` counts
    /// the records that were output since the last save.
    pub(crate) fn save(
        &mut self,
        written: Counts,
        output: &mut dyn Output,
    ) -> Result<Vec<(PartitionId, Offset)>, Fault> {
        let (Core { graph, budget, counts, .. }, mut offsets) = (&mut self.core, Vec::new());
        match &mut self.lead {
            Some(lead) => *counts += lead.save(output)?,
            None => graph.save(output, budget)?,
        }
        self.sources.iter_mut().try_for_each(|source| source.save(output, &mut offsets))?;
        *counts += written;
        counts::save(*counts, output)?;
        Ok(offsets)
    }

    pub(crate) fn has_changes(&mut self) -> bool {
        self.sources.iter().any(Source::has_moved)
            || self.lead.as_ref().map_or_else(|| self.core.graph.has_changes(), Lead::has_changes)
    }

    pub(crate) fn next_window(&self) -> Option<WindowDue> {
        self.lead.as_ref().map_or_else(|| self.core.graph.next_window(), Lead::next_window)
    }

    /// Of the operators that have state.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (&OperatorId, Size)> {
        let sizes = self.core.graph.sizes().enumerate();
        sizes.map(|(place, (id, own))| (id, self.lead.as_ref().map_or(own, |lead| lead.size(place))))
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.readable().any(|(_, source)| source.partitions.have_backlog())
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.sources.iter().all(|source| match self.only_tables[source.place_in_plan()] {
            true => source.partitions.are_loaded(),
            false => source.partitions.are_finished(),
        })
    }

    /// How long a fetch may wait before time alone gives the job something to do.
    pub(crate) fn patience_ms(&self, now: Now) -> Option<u64> {
        if self.has_backlog() {
            return Some(0);
        }
        let (due_ms, tick_ms) = match &self.lead {
            Some(lead) => (lead.next_due_ms(), lead.next_tick_ms()),
            None => (self.core.graph.next_due_ms(), self.core.graph.next_tick_ms()),
        };
        let tick = tick_ms.map(|at_ms| at_ms.saturating_sub(now.wall_ms).max(0) as u64);
        self.sources.iter().filter_map(|source| source.patience_ms(now, due_ms)).chain(tick).min()
    }
}
