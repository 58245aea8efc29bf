//! One job and its thread, which runs tasks until the job finishes, fails or is stopped.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use logmill_broker::Interrupt;
use logmill_protocol::ids::NodeId;
use logmill_sql::JobPlan;

use super::Host;
use super::definition::{Definition, Ending};
use super::scaling::Scaler;
use super::staffing::{self, Change, Staffing};
use crate::fault::Fault;
use crate::names::JobName;
use crate::status::{Counts, JobState, JobStatus};
use crate::task::{self, Occasion, Progress, Report, Task};
use crate::threads;
use crate::threads::lock;

/// The pause before a task is tried again. It doubles each time, until a task gets somewhere.
const RETRY_PAUSE: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(10);
/// How long a request for status waits for a job that is still loading its state.
const RESTORE_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Job {
    pub(super) name: JobName,
    /// As the cluster held it when the job started, or as the job has changed it since. It is locked during a change.
    pub(super) definition: Mutex<Definition>,
    reads: OnceLock<Vec<String>>,
    restore_ms: AtomicU64,
    host: Host,
    /// `None` until the job's first task has opened, or failed to.
    report: Mutex<Option<Report>>,
    reported: Condvar,
    stopping: AtomicBool,
    interrupt: Interrupt,
    thread: Mutex<Option<threads::Thread>>,
}

impl Job {
    /// Runs the job, unless it has ended. Without a `task`, it opens its own.
    pub(super) fn start(
        host: &Host,
        name: JobName,
        definition: Definition,
        task: Option<Task>,
    ) -> Result<Arc<Self>, Fault> {
        let (ended, should_run) = (definition.report(&name), definition.ending.is_none());
        let job = Arc::new(Self {
            name,
            definition: Mutex::new(definition),
            reads: OnceLock::new(),
            restore_ms: AtomicU64::new(0),
            host: host.clone(),
            report: Mutex::new(ended.or(task.as_ref().map(Task::report))),
            reported: Condvar::new(),
            stopping: AtomicBool::new(false),
            interrupt: task.as_ref().map_or_else(Interrupt::default, |task| task.interrupt.clone()),
            thread: Mutex::new(None),
        });
        if should_run {
            let own = job.clone();
            *lock(&job.thread) =
                Some(threads::spawn_for_job(format!("job {}", job.name), move || own.supervise(task))?);
        }
        Ok(job)
    }

    pub(super) fn definition(&self) -> Definition {
        lock(&self.definition).clone()
    }

    /// Changes the stored definition, unless another node has.
    pub(super) fn revise(&self, change: impl FnOnce(&mut Definition)) -> Result<(), Fault> {
        let mut held = lock(&self.definition);
        let mut revised = held.clone();
        change(&mut revised);
        Definition::replace(&self.host.client, &self.name, Some(&held), Some(&revised))
            .map(|()| *held = revised)
    }

    /// Fails unless the job is still this node's, as it is defined here.
    fn check_owned(&self) -> Result<(), Fault> {
        Definition::check(&self.host.client, &self.name, Some(&self.definition()))
    }

    /// A task that goes on from the job's last commit, with a worker on each of `seats`.
    pub(super) fn open_task(
        &self,
        definition: &Definition,
        plan: &JobPlan,
        seats: Vec<NodeId>,
        interrupt: &Interrupt,
    ) -> Result<Task, Fault> {
        let guard = || self.check_owned();
        let tenure = definition.tenure(&guard, seats);
        Task::open(&self.host, &self.name, plan, tenure, Occasion::Resume, interrupt)
    }

    /// The topics that it reads.
    pub(super) fn reads(&self) -> &[String] {
        self.reads.get_or_init(|| self.definition().reads(&self.host.modules))
    }

    /// How long its last task took to start.
    pub(super) fn restore_ms(&self) -> u64 {
        self.restore_ms.load(Ordering::Relaxed)
    }

    pub(super) fn status(&self) -> JobStatus {
        let report =
            threads::wait_while((&self.report, &self.reported), RESTORE_WAIT, |report| report.is_none())
                .clone();
        let restoring = report.is_none();
        let status = report.unwrap_or_else(|| self.blank_report()).into_status(&self.host.client);
        self.definition().complete(JobStatus { restoring, ..status })
    }

    /// As [`Self::status`], with no wait.
    pub(super) fn glance(&self) -> JobStatus {
        let report = lock(&self.report).clone();
        let restoring = report.is_none();
        JobStatus {
            restoring,
            ..report.unwrap_or_else(|| self.blank_report()).into_glance(&self.host.client)
        }
    }

    pub(super) fn state(&self) -> JobState {
        lock(&self.report).as_ref().map_or(JobState::Running, |report| report.status.state)
    }

    /// Asks the thread to commit what it has and end.
    pub(super) fn ask_to_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.interrupt.raise();
    }

    pub(super) fn stop(&self) {
        self.ask_to_stop();
        if lock(&self.thread).take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!(job = %self.name, "the job's thread panicked");
        }
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    fn blank_report(&self) -> Report {
        Report::bare(self.name.to_string(), JobState::Running, None, Counts::default())
    }

    pub(super) fn publish(&self, report: Report) {
        if lock(&self.report).replace(report).is_none() {
            self.reported.notify_all();
        }
    }

    pub(super) fn last_report(&self) -> Report {
        lock(&self.report).clone().unwrap_or_else(|| self.blank_report())
    }

    fn supervise(&self, mut task: Option<Task>) {
        let (mut pause, mut scaler) = (*RETRY_PAUSE.start(), Scaler::default());
        while !self.is_stopping() {
            let fault = match threads::catch_panic(|| self.run(task.take(), &mut pause, &mut scaler)) {
                Ok(Progress::Finished) => return self.end(None),
                Ok(_) => continue,
                Err(fault) => fault,
            };
            // Readers of the sinks are held up until the transaction that was open is aborted.
            if let Err(error) = task::fence(&self.host.client, &self.name, &|| self.check_owned()) {
                tracing::debug!(job = %self.name, %error, "an open transaction is left to the next owner");
            }
            let reason = match fault {
                Fault::Fatal(reason) => return self.end(Some(reason)),
                Fault::Transient(reason) => reason,
            };
            self.back_off(self.last_report(), reason, &mut pause);
        }
    }

    fn back_off(&self, mut report: Report, reason: String, pause: &mut Duration) {
        tracing::warn!(job = %self.name, reason, "the job will try again from its last commit");
        report.status.error = Some(reason);
        self.publish(report);
        self.interrupt.sleep(*pause);
        *pause = (*pause * 2).min(*RETRY_PAUSE.end());
    }

    /// One task, until the job finishes, is stopped, or is to go on with other workers.
    fn run(&self, task: Option<Task>, pause: &mut Duration, scaler: &mut Scaler) -> Result<Progress, Fault> {
        let (client, definition) = (&self.host.client, self.definition());
        let plan = definition.plan(&self.host.modules)?;
        let mut task = match task {
            Some(task) => task,
            None => {
                let seats = staffing::seats(client, &plan, &definition);
                self.open_task(&definition, &plan, seats, &self.interrupt)?
            }
        };
        self.restore_ms.store(task.restore_ms, Ordering::Relaxed);
        // An error stays in the status until the job has got past it.
        let mut report = task.report();
        report.status.error = self.last_report().status.error;
        self.publish(report);
        let (mut staffing, mut change) = (Staffing::new(client, &plan, &definition, &task, scaler), None);
        while !self.is_stopping() && change.is_none() {
            match task.round()? {
                Progress::Pending => {}
                Progress::Blocked(reason) => {
                    self.back_off(task.report(), reason, pause);
                    staffing.note_blocked();
                }
                progress => {
                    self.publish(task.report());
                    *pause = *RETRY_PAUSE.start();
                    if progress == Progress::Finished {
                        return Ok(progress);
                    }
                }
            }
            change = staffing.review(&task);
        }
        task.settle(change.is_none())?;
        self.publish(task.report());
        if let Some(Change::Rescale(scaled)) = change {
            tracing::info!(job = %self.name, reason = scaled.reason, "the job scales itself");
            self.revise(|definition| definition.scaled = Some(scaled))?;
        }
        Ok(Progress::Committed)
    }

    fn end(&self, failure: Option<String>) {
        match &failure {
            Some(reason) => tracing::error!(job = %self.name, reason, "the job failed"),
            None => tracing::info!(job = %self.name, "the job finished"),
        }
        let mut report = self.last_report();
        let ending = Ending { failure, counts: report.status.counts, is_paused: false };
        (report.status.state, report.status.error) = (ending.state(), ending.failure.clone());
        // Without this record the job runs once more after a restart, and ends the same way.
        if let Err(error) = self.revise(|definition| definition.ending = Some(ending)) {
            tracing::warn!(job = %self.name, %error, "the job's end is not recorded");
        }
        self.publish(report);
    }
}
