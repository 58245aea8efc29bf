//! The lead: it knows where the sources stand, and takes the workers through each round.

use std::collections::BTreeMap;

use logmill_broker::Fetched;

use super::order::{Pass, Standing};
use super::ownership::Merge;
use super::{Assignment, Order, Reply};
use crate::engine::Reading;
use crate::fault::Fault;
use crate::log;
use crate::operator::Mark;
use crate::output::{Appended, Destination, Outgoing, Output};
use crate::source::Source;
use crate::state::Size;
use crate::status::{Counts, WindowDue};

/// All of a job's workers.
pub(crate) trait Team: Send {
    /// Returns once every worker has done the order. Workers with no output of their own use `output`.
    fn run(&mut self, order: Order, output: &mut dyn Output) -> Result<Vec<Reply>, Fault>;

    /// What it means for the job that a worker could not fetch a partition.
    fn explain(&self, _source: &mut Source, _index: usize, error: &str) -> Fault {
        Fault::Transient(error.to_owned())
    }
}

/// What the lead knows of a partition at the start of a round.
pub(crate) enum Intake {
    Fetched(Fetched),
    /// It has records, which a worker is to fetch.
    Waiting,
}

pub(crate) struct Lead {
    team: Box<dyn Team>,
    stages: usize,
    /// The sources' marks, as the workers know them.
    marks: Vec<Mark>,
    may_combine: bool,
    /// By worker.
    members: Vec<Member>,
    /// The entries that every worker has, by their records' keys.
    common: BTreeMap<Vec<u8>, Common>,
    /// Since the last save.
    counts: Counts,
    has_written: bool,
    has_rejected: bool,
}

#[derive(Default)]
struct Member {
    standing: Standing,
    records_read: u64,
    rows_received: u64,
}

struct Common {
    merge: Merge,
    /// The latest of each worker that has written one.
    values: BTreeMap<usize, Option<Vec<u8>>>,
    is_changed: bool,
}

impl Lead {
    pub(crate) fn new(team: Box<dyn Team>, workers: usize, stages: usize) -> Self {
        Self {
            team,
            stages,
            marks: Vec::new(),
            may_combine: true,
            members: Vec::from_iter((0..workers).map(|_| Member::default())),
            common: BTreeMap::new(),
            counts: Counts::default(),
            has_written: false,
            has_rejected: false,
        }
    }

    fn give(&mut self, order: Order, output: &mut dyn Output) -> Result<Vec<Reply>, Fault> {
        let mut replies = self.team.run(order, output)?;
        for reply in &mut replies {
            self.counts += reply.counts;
            self.has_written |= reply.has_written;
            self.has_rejected |= reply.has_rejected;
            self.may_combine &= !reply.standing.has_large_sums;
            for (key, merge, value) in reply.common.drain(..) {
                let common = self.common.entry(key).or_insert(Common {
                    merge,
                    values: BTreeMap::new(),
                    is_changed: true,
                });
                common.values.insert(reply.worker, value);
                common.is_changed = true;
            }
            let member = &mut self.members[reply.worker];
            member.standing = std::mem::take(&mut reply.standing);
            member.records_read += reply.counts.records_in;
            member.rows_received += reply.rows_received;
        }
        Ok(replies)
    }

    pub(crate) fn restore(&mut self, output: &mut dyn Output) -> Result<(), Fault> {
        self.give(Order::Restore, output).map(drop)
    }

    /// One round. Those of `intake` that were fetched have been sighted.
    pub(crate) fn take(
        &mut self,
        sources: &mut [Source],
        intake: Vec<(Reading, Intake)>,
        (now_ms, steady_ms): (i64, u64),
        output: &mut dyn Output,
    ) -> Result<(), Fault> {
        if !sources.iter().map(Source::as_mark).eq(self.marks.iter().copied()) {
            self.advance(sources, output)?;
        }
        let (mut readings, mut assignments) = (Vec::new(), Vec::new());
        for ((source, index), intake) in intake {
            let given = match intake {
                Intake::Fetched(fetched) if fetched.batches.is_empty() => {
                    sources[source].partitions.all[index].position.pass(fetched.next);
                    continue;
                }
                Intake::Fetched(fetched) => Some(fetched),
                Intake::Waiting => None,
            };
            let (partition, position) =
                (sources[source].partition_id(index), sources[source].partitions.all[index].position);
            assignments.push(Assignment { rank: readings.len(), source, partition, position, given });
            readings.push((source, index));
        }
        let bytes_max = log::partition_bytes(assignments.len().div_ceil(self.members.len()));
        let has_read = !assignments.is_empty();
        let replies = if has_read {
            self.give(Order::Read { now_ms, assignments, bytes_max, may_combine: self.may_combine }, output)?
        } else {
            Vec::new()
        };
        let mut read = Vec::new();
        for (rank, outcome) in BTreeMap::from_iter(replies.into_iter().flat_map(|reply| reply.read)) {
            let (source, index) = readings[rank];
            let (sighting, watermark) =
                outcome.map_err(|error| self.team.explain(&mut sources[source], index, &error))?;
            sources[source].partitions.sighted(index, sighting, steady_ms);
            read.push((source, index, sighting.next, watermark));
        }
        assert_eq!(read.len(), readings.len(), "every assignment is done once");
        let others = read.into_iter().map(|(source, index, next, watermark)| {
            sources[source].partitions.note_read(index, next, watermark)
        });
        let others = Vec::from_iter(others);
        sources.iter_mut().for_each(|source| source.combine(now_ms));
        self.marks = sources.iter().map(Source::as_mark).collect();
        for stage in 0..self.stages {
            let now_ms = (stage > 0 || !has_read).then_some(now_ms);
            self.run_stage(
                stage,
                Pass::Advance { now_ms, marks: self.marks.clone(), others: others.clone() },
                output,
            )?;
        }
        if std::mem::take(&mut self.has_rejected) {
            self.give(Order::Divert, output).map(drop)
        } else {
            Ok(())
        }
    }

    fn run_stage(&mut self, stage: usize, pass: Pass, output: &mut dyn Output) -> Result<(), Fault> {
        self.give(Order::Stage { stage, pass, may_combine: self.may_combine }, output).map(drop)
    }

    /// Moves the workers' watermarks to where the sources stand.
    pub(crate) fn advance(&mut self, sources: &[Source], output: &mut dyn Output) -> Result<(), Fault> {
        self.marks = sources.iter().map(Source::as_mark).collect();
        let pass = Pass::Advance { now_ms: None, marks: self.marks.clone(), others: Vec::new() };
        (0..self.stages).try_for_each(|stage| self.run_stage(stage, pass.clone(), output))
    }

    pub(crate) fn flush(&mut self, output: &mut dyn Output) -> Result<(), Fault> {
        (0..self.stages).try_for_each(|stage| self.run_stage(stage, Pass::Flush, output))
    }

    /// Has the workers write their changed state. Gives what they read and wrote since the last time.
    pub(crate) fn save(&mut self, output: &mut dyn Output) -> Result<Counts, Fault> {
        self.give(Order::Save, output)?;
        for (key, common) in self.common.iter_mut().filter(|(_, common)| common.is_changed) {
            common.is_changed = false;
            let mut values = common.values.values().flatten();
            let first = values.next().cloned();
            let merged =
                first.map(|first| values.try_fold(first, |all, value| common.merge.apply(&all, value)));
            let value = merged.transpose()?;
            let record = Outgoing { key: Some(key), value: value.as_deref(), ..Outgoing::default() };
            if let Appended::Refused(reason) = output.append(Destination::State, record)? {
                return Err(Fault::Fatal(format!("state cannot be saved: {reason}")));
            }
        }
        self.has_written = false;
        Ok(std::mem::take(&mut self.counts))
    }

    fn standings(&self) -> impl Iterator<Item = &Standing> {
        self.members.iter().map(|member| &member.standing)
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.has_written || self.standings().any(|standing| standing.has_changes)
    }

    /// Whether somebody is waiting to see what the workers wrote.
    pub(crate) fn has_output(&self) -> bool {
        self.counts.records_out + self.counts.late_records + self.counts.dead_letters > 0
    }

    pub(crate) fn next_due_ms(&self) -> Option<i64> {
        self.standings().filter_map(|standing| standing.next_due_ms).min()
    }

    pub(crate) fn next_tick_ms(&self) -> Option<i64> {
        self.standings().filter_map(|standing| standing.next_tick_ms).min()
    }

    pub(crate) fn next_window(&self) -> Option<WindowDue> {
        self.standings().filter_map(|standing| standing.next_window).min_by_key(|window| window.due_ms)
    }

    /// Of the operator at this place among those that have state.
    pub(crate) fn size(&self, place: usize) -> Size {
        self.standings().filter_map(|standing| standing.sizes.get(place).copied()).sum()
    }

    /// For each worker, the records that it has read and the rows that came to it through an exchange.
    pub(crate) fn loads(&self) -> impl Iterator<Item = (u64, u64)> {
        self.members.iter().map(|member| (member.records_read, member.rows_received))
    }
}
