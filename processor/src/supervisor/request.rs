//! Any node takes any request about a job, and passes it to the job's owner.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use logmill_sql::SqlError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::definition::{Definition, sync};
use super::turn::Turn;
use super::{DeployOptions, Jobs};
use crate::fault::Fault;
use crate::names::JobName;
use crate::status::JobStatus;
use crate::{Error, peer, threads};

pub(super) const SERVICE: &str = "job.admin";
/// How long a request is tried while its job has no owner that answers.
const PATIENCE_MS: u64 = 20_000;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Status,
    Deploy {
        definition: Bytes,
        modules: BTreeMap<String, Bytes>,
        dry_run: bool,
        from_snapshot: Option<String>,
    },
    Pause,
    Resume,
    Drain,
    Snapshot,
    Replay,
    Delete,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    /// JSON, so that nodes of two releases can read each other's.
    Done(String),
    /// The job is another node's by now.
    Elsewhere,
    Sql(String, u64, u64),
    Invalid(String),
    Conflict(String),
    UnknownJob(String),
    Unavailable(String),
    Denied(String),
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        match error {
            Error::Sql(SqlError { message, line, column }) => Self::Sql(message, line, column),
            Error::Invalid(reason) => Self::Invalid(reason),
            Error::Conflict(reason) => Self::Conflict(reason),
            Error::UnknownJob(name) => Self::UnknownJob(name),
            Error::Unavailable(reason) => Self::Unavailable(reason),
            Error::Denied(reason) => Self::Denied(reason),
        }
    }
}

impl Answer {
    pub(super) fn done(outcome: impl Serialize) -> Self {
        Self::Done(serde_json::to_string(&outcome).expect("every key is a string"))
    }

    fn open<T: DeserializeOwned>(self) -> Result<T, Error> {
        Err(match self {
            Self::Done(json) => match serde_json::from_str(&json) {
                Ok(outcome) => return Ok(outcome),
                Err(error) => {
                    Error::Unavailable(format!("the answer of the job's node cannot be read: {error}"))
                }
            },
            Self::Elsewhere => Error::Unavailable("the job is moving between nodes; try again".into()),
            Self::Sql(message, line, column) => Error::Sql(SqlError { message, line, column }),
            Self::Invalid(reason) => Error::Invalid(reason),
            Self::Conflict(reason) => Error::Conflict(reason),
            Self::UnknownJob(name) => Error::UnknownJob(name),
            Self::Unavailable(reason) => Error::Unavailable(reason),
            Self::Denied(reason) => Error::Denied(reason),
        })
    }
}

impl Jobs {
    /// A request is repeated if its node is lost meanwhile. Each may be: a second snapshot is only another copy.
    pub(super) fn request<T: DeserializeOwned>(&self, name: &JobName, request: &Request) -> Result<T, Error> {
        let (deadline, mut may_have_acted) = (self.host.client.now().steady_ms + PATIENCE_MS, false);
        loop {
            let outcome = sync(&self.host.client).and_then(|()| self.pass_on(name, request));
            let is_over = self.host.client.now().steady_ms > deadline || self.host.client.is_stopped();
            match outcome {
                Ok(Answer::UnknownJob(_)) if may_have_acted && matches!(request, Request::Delete) => {
                    return Answer::done(()).open();
                }
                Ok(Answer::Elsewhere) if !is_over => {}
                Err(Fault::Transient(_)) if !is_over => may_have_acted = true,
                outcome => return outcome?.open(),
            }
            threads::sleep(PAUSE);
        }
    }

    fn pass_on(&self, name: &JobName, request: &Request) -> Result<Answer, Fault> {
        let client = &self.host.client;
        let owned = Definition::read(client, name)?.filter(|stored| self.is_owned(stored));
        match owned.and_then(|stored| stored.node) {
            Some(owner) if owner != client.node_id() => {
                peer::ask(client, owner, SERVICE, &(name.to_string(), request))
            }
            _ => Ok(self.answer(name, request)),
        }
    }

    /// A job whose owner does not answer has only what its definition says, and the reason.
    pub(super) fn list(&self) -> Vec<JobStatus> {
        let (client, synced) = (&self.host.client, sync(&self.host.client));
        let status = |name: String| {
            let name = JobName::parse(&name).ok()?;
            let asked = synced.clone().and_then(|()| self.pass_on(&name, &Request::Status));
            match asked.map_err(Error::from).and_then(Answer::open) {
                Ok(status) => Some(status),
                Err(error) => Some(Definition::read(client, &name).ok()??.bare_status(&name, &error)),
            }
        };
        Definition::names(client).into_iter().filter_map(status).collect()
    }

    /// Does it here, if the job is this node's or nobody's.
    pub(super) fn answer(&self, name: &JobName, request: &Request) -> Answer {
        let answer = match request {
            Request::Status => self.status(name),
            _ => threads::on_large_stack(|| self.change(name, request)),
        };
        answer.unwrap_or_else(Answer::from)
    }

    fn status(&self, name: &JobName) -> Result<Answer, Error> {
        let own = Some(self.host.client.node_id());
        let is_own = Definition::read(&self.host.client, name)?.is_some_and(|stored| stored.node == own);
        let running = self.local(name).filter(|_| is_own);
        let job = match running {
            None if Definition::read(&self.host.client, name)?.is_some() => {
                self.attend(name, &self.hold(name), true)?
            }
            running => running,
        };
        job.map_or_else(|| self.absent(name), |job| Ok(Answer::done(job.status())))
    }

    fn absent(&self, name: &JobName) -> Result<Answer, Error> {
        let stored = Definition::read(&self.host.client, name)?;
        stored.map(|_| Answer::Elsewhere).ok_or_else(|| Error::UnknownJob(name.to_string()))
    }

    fn change(&self, name: &JobName, request: &Request) -> Result<Answer, Error> {
        if let Request::Deploy { definition, modules, dry_run, from_snapshot } = request {
            let options =
                DeployOptions { dry_run: *dry_run, from_snapshot: from_snapshot.as_deref(), user: None };
            return self.deploy(
                name,
                Definition::decode(definition).map_err(Error::Invalid)?,
                modules,
                options,
            );
        }
        let _changing = self.begin_change()?;
        let is_shared = matches!(request, Request::Snapshot | Request::Delete);
        let (turn, hold) = (is_shared.then(|| Turn::take(&self.host.client)).transpose()?, self.hold(name));
        let Some(job) = self.attend(name, &hold, true)? else { return self.absent(name) };
        Ok(match (request, &turn) {
            (Request::Pause, _) => Answer::done(self.pause(&job)?),
            (Request::Resume, _) => Answer::done(self.resume(&job)?),
            (Request::Drain, _) => Answer::done(self.drain(&job)?),
            (Request::Replay, _) => Answer::done(self.replay(&job)?),
            (Request::Snapshot, _) => Answer::done(self.snapshot(&job)?),
            (Request::Delete, Some(turn)) => Answer::done(self.delete(&job, turn)?),
            _ => unreachable!("the others are answered above"),
        })
    }
}
