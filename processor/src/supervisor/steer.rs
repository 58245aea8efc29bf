//! Pausing, resuming and draining a job, and replaying its dead letters.

use logmill_broker::Interrupt;

use super::definition::{Definition, Ending};
use super::job::Job;
use super::{Jobs, staffing};
use crate::Error;
use crate::fault::Fault;
use crate::status::{JobState, Replay};
use crate::task::{Report, Task};

fn require(job: &Job, allowed: &[JobState], verb: &str) -> Result<(), Error> {
    let state = match job.state() {
        state if allowed.contains(&state) => return Ok(()),
        JobState::Failed => "failed",
        _ => "finished",
    };
    Err(Error::Conflict(format!("job {} has {state}, so it cannot {verb}", job.name)))
}

impl Jobs {
    pub(super) fn pause(&self, job: &Job) -> Result<(), Error> {
        job.stop();
        require(job, &[JobState::Running, JobState::Paused], "pause")?;
        self.keep_paused(job, job.last_report())
    }

    fn keep_paused(&self, job: &Job, mut report: Report) -> Result<(), Error> {
        let definition = job.definition().ended(Some(Ending {
            failure: None,
            counts: report.status.counts,
            is_paused: true,
        }));
        self.store(job, &definition)?;
        (report.status.state, report.status.error) = (JobState::Paused, None);
        self.start(job.name.clone(), definition, None)?.publish(report);
        Ok(())
    }

    pub(super) fn resume(&self, job: &Job) -> Result<(), Error> {
        if job.state() == JobState::Running {
            return Ok(());
        }
        require(job, &[JobState::Paused, JobState::Failed], "resume")?;
        job.stop();
        self.run_on(job, None)
    }

    fn run_on(&self, job: &Job, task: Option<Task>) -> Result<(), Error> {
        let definition = job.definition().ended(None);
        self.store(job, &definition)?;
        Ok(self.start(job.name.clone(), definition, task).map(drop)?)
    }

    fn store(&self, job: &Job, new: &Definition) -> Result<(), Error> {
        self.or_go_on(
            job,
            Definition::replace(&self.host.client, &job.name, Some(&job.definition()), Some(new)),
        )
    }

    /// Ends every source where its topic ends now. The job then finishes as a bounded one does.
    pub(super) fn drain(&self, job: &Job) -> Result<(), Error> {
        job.stop();
        if job.state() == JobState::Finished {
            return Ok(());
        }
        let (task, ()) = self.with_task(job, false, Task::end_sources)?;
        self.run_on(job, Some(task))
    }

    pub(super) fn replay(&self, job: &Job) -> Result<Replay, Error> {
        job.stop();
        require(job, &[JobState::Running, JobState::Paused], "replay")?;
        // Dead letters are few, so one worker takes them. The job then starts again with all of its own.
        let (mut task, replay) = self.with_task(job, true, Task::replay)?;
        if job.state() == JobState::Paused {
            task.settle(true)?;
            self.keep_paused(job, task.report())?;
        } else {
            self.run_on(job, Some(task))?;
        }
        Ok(replay)
    }

    /// Opens a task for a job that has been stopped, with one worker if it `is_alone`, and has it `act`.
    fn with_task<T>(
        &self,
        job: &Job,
        is_alone: bool,
        act: fn(&mut Task) -> Result<T, Fault>,
    ) -> Result<(Task, T), Error> {
        let (client, definition) = (&self.host.client, job.definition());
        let opened = definition.plan(&self.host.modules).and_then(|plan| {
            let seats =
                if is_alone { vec![client.node_id()] } else { staffing::seats(client, &plan, &definition) };
            job.open_task(&definition, &plan, seats, &Interrupt::default())
        });
        self.or_go_on(job, opened.and_then(|mut task| act(&mut task).map(|outcome| (task, outcome))))
    }

    /// If a change fails, the job that was stopped for it runs on as it did.
    pub(super) fn or_go_on<T>(&self, job: &Job, outcome: Result<T, impl Into<Error>>) -> Result<T, Error> {
        if outcome.is_err() && job.state() == JobState::Running {
            self.start(job.name.clone(), job.definition(), None)?;
        }
        outcome.map_err(Into::into)
    }
}
