//! One run of a job on a broker: fetch, process, commit, deliver, and again.
//!
//! After any error the task is dropped, and a new one starts from the last commit. With several workers, the
//! task leads a `team` of `crew`s, one on each node that has any, and all write in its transaction.

mod conduit;
mod crew;
mod deliver;
mod open;
mod replay;
mod report;
mod runs;
mod team;
pub(crate) mod topics;
mod transaction;
pub(crate) mod watchdog;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use conduit::Producer;
pub(crate) use crew::Crew;
use deliver::Delivery;
use logmill_broker::{Client, Fetched, Interrupt};
use logmill_protocol::ids::NodeId;
pub(crate) use open::{Guard, Occasion, Tenure, fence};
pub(crate) use report::Report;
pub(crate) use runs::{Hire, Message, RELEASE, RunId, Runs, SERVICE};
use transaction::Transaction;

use crate::engine::{Engine, Reading};
use crate::fault::Fault;
use crate::log;
use crate::names::JobName;
use crate::outside::files;
use crate::parallel::{Intake, Lead};
use crate::permit::Permit;

/// The time between commits while there is a backlog, or no output that anybody waits for.
const COMMIT_INTERVAL_MS: RangeInclusive<u64> = 100..=1000;
/// Within that range, the interval is this many times what the last flush and commit took.
const WORK_PER_COMMIT: u64 = 50;
/// An idle job looks for added partitions this often.
const FETCH_WAIT_MS_MAX: u64 = 1000;
/// What a lead asks of a partition. If that is all there is, it saves a worker the fetch.
const GLANCE_BYTES: usize = 4 << 10;

type Fetches = Vec<(Reading, Fetched)>;

pub(crate) struct Task {
    client: Client,
    name: JobName,
    group: String,
    permit: Permit,
    engine: Engine,
    transaction: Transaction,
    producer: Lease,
    /// The node of each worker.
    seats: Vec<NodeId>,
    /// What the job had read when the task started.
    records_before: u64,
    /// How long the task took to start.
    pub(crate) restore_ms: u64,
    commit_due_ms: u64,
    /// The cluster's count of changes when the task last looked at its rights and its sources' leaders.
    changes_seen: Option<u64>,
    pub(crate) interrupt: Interrupt,
    /// For the sources of files, by their place among the sources.
    readers: BTreeMap<usize, files::Reader>,
    deliveries: Vec<Delivery>,
    /// Nothing more is read until the targets have taken what is committed.
    is_blocked: bool,
}

/// Ends the producer with the task, whoever else still holds it.
struct Lease(Producer);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.end();
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Some of the work so far waits for a commit.
    Pending,
    Committed,
    /// All is committed, but a target takes nothing, for this reason.
    Blocked(String),
    Finished,
}

impl Task {
    /// Waits for records, for a deadline or for the interrupt, and does what is then to be done.
    pub(crate) fn round(&mut self) -> Result<Progress, Fault> {
        if !self.is_blocked {
            self.read()?;
        }
        let (is_finished, is_caught_up) = (self.engine.is_finished(), !self.engine.has_backlog());
        let is_due = is_finished || self.is_blocked || self.client.now().steady_ms >= self.commit_due_ms;
        if !is_due && !is_caught_up {
            return Ok(Progress::Pending);
        }
        let started_ms = self.client.now().steady_ms;
        self.engine.flush(&mut self.transaction)?;
        if self.is_pending() {
            let has_output =
                self.transaction.has_output() || self.engine.lead.as_ref().is_some_and(Lead::has_output);
            if !is_due && !has_output {
                return Ok(Progress::Pending);
            }
            self.commit()?;
            let now_ms = self.client.now().steady_ms;
            let interval_ms = WORK_PER_COMMIT * (now_ms - started_ms);
            self.commit_due_ms =
                now_ms + interval_ms.clamp(*COMMIT_INTERVAL_MS.start(), *COMMIT_INTERVAL_MS.end());
        }
        let blocked = self.deliver(is_finished)?;
        self.is_blocked = blocked.is_some();
        Ok(match blocked {
            Some(reason) => Progress::Blocked(reason),
            None if is_finished => Progress::Finished,
            None => Progress::Committed,
        })
    }

    /// Gives what it has fetched, and the partitions that are left to the workers to fetch.
    fn fetch(&mut self) -> Result<(Fetches, Vec<Reading>), Fault> {
        let (of_files, wanted): (Vec<_>, Vec<_>) =
            self.engine.wanted().into_iter().partition(|(place, _)| self.readers.contains_key(place));
        let wait_ms = if of_files.is_empty() { self.patience_ms() } else { 0 };
        let is_led = self.engine.lead.is_some();
        // Workers fetch for themselves. The lead only looks whether the partitions that had nothing have more now.
        let (waiting, wanted): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|&(place, index)| {
            is_led && self.engine.sources[place].partitions.all[index].has_backlog
        });
        let bytes_max = if is_led { GLANCE_BYTES } else { log::partition_bytes(wanted.len()) };
        let mut fetched = self.engine.fetch(&self.client, wanted, bytes_max, wait_ms, &self.interrupt)?;
        for (place, index) in of_files {
            let reader = self.readers.get_mut(&place).expect("it is of files");
            let (_, from) = self.engine.sources[place].position(index);
            fetched.push(((place, index), reader.fetch(from, self.client.now().wall_ms)?));
        }
        Ok((fetched, waiting))
    }

    /// Fetches, takes up what has changed in the cluster, and runs the records through the job.
    fn read(&mut self) -> Result<(), Fault> {
        let (mut fetched, waiting) = self.fetch()?;
        let is_led = self.engine.lead.is_some();
        let sources = &mut self.engine.sources;
        // A partition that was added meanwhile must hold the watermark before it moves.
        sources.iter_mut().try_for_each(|source| source.follow_topic(&self.client))?;
        let changes = self.client.changes();
        if self.changes_seen.replace(changes) != Some(changes) {
            self.permit.check(&self.client).map_err(Fault::Transient)?;
            sources.iter_mut().for_each(|source| source.follow_leaders(&self.client));
        }
        let depth = |(place, _): &Reading| std::cmp::Reverse(sources[*place].table_depth);

        let now = self.client.now();
        self.engine.core.budget.watchdog = watchdog::start(&self.client, &self.interrupt);
        self.transaction.refresh(&self.client, now.wall_ms);
        if !is_led {
            fetched.sort_by_key(|(reading, _)| depth(reading));
            return self.engine.take(fetched, now, &mut self.transaction);
        }
        let glanced = fetched.into_iter().map(|(reading, fetched)| {
            let is_all = fetched.next >= fetched.bounds.last_stable || self.readers.contains_key(&reading.0);
            (reading, if is_all { Intake::Fetched(fetched) } else { Intake::Waiting })
        });
        let mut intake =
            Vec::from_iter(waiting.into_iter().map(|reading| (reading, Intake::Waiting)).chain(glanced));
        intake.sort_by_key(|(reading, _)| depth(reading));
        self.engine.take_together(intake, now, &mut self.transaction)
    }

    pub(crate) fn seats(&self) -> &[NodeId] {
        &self.seats
    }

    /// The records of topics that wait to be read, as the last fetches showed.
    pub(crate) fn backlog(&self) -> u64 {
        let topics = self.engine.sources.iter().filter(|source| source.plan().folder.is_none());
        topics.map(|source| source.partitions.backlog()).sum()
    }

    /// How long a fetch may wait for records.
    fn patience_ms(&mut self) -> u64 {
        let now = self.client.now();
        let commit = self.is_pending().then(|| self.commit_due_ms.saturating_sub(now.steady_ms));
        self.engine.patience_ms(now).into_iter().chain(commit).fold(FETCH_WAIT_MS_MAX, u64::min)
    }

    fn is_pending(&mut self) -> bool {
        !self.transaction.is_empty() || self.engine.has_changes()
    }

    /// Commits what is pending, so that a job that is stopped repeats no work. What a target does not take now
    /// waits in its outbox, and so do files that are not full, unless it `is_last`.
    pub(crate) fn settle(&mut self, is_last: bool) -> Result<(), Fault> {
        self.engine.flush(&mut self.transaction)?;
        if self.is_pending() {
            self.commit()?;
        }
        self.deliver(is_last).map(drop)
    }

    /// Makes each source end where its topic does now.
    pub(crate) fn end_sources(&mut self) -> Result<(), Fault> {
        self.engine.sources.iter_mut().try_for_each(|source| source.end_here(&self.client))?;
        self.engine.advance(&mut self.transaction)?;
        self.engine.flush(&mut self.transaction)?;
        self.commit()
    }

    fn commit(&mut self) -> Result<(), Fault> {
        let written = std::mem::take(&mut self.transaction.written);
        let offsets = self.engine.save(written, &mut self.transaction)?;
        self.transaction.send_all()?;
        let committed = self.producer.0.commit(&self.group, &offsets);
        committed.map_err(|error| Fault::Transient(format!("a commit failed: {error}")))
    }
}
