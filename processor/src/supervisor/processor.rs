//! What the rest of a node sees of the processor.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};

use bytes::Bytes;
use logmill_broker::security::User;
use logmill_broker::{Client, Interrupt, Topic};
use serde::de::DeserializeOwned;

use super::definition::{Definition, sync};
use super::modules::Modules;
use super::request::{self, Answer, Request};
use super::{DeployOptions, Host, Jobs, Limits, Transform};
use crate::fault::Fault;
use crate::names::JobName;
use crate::outside::Folders;
use crate::parallel::Layout;
use crate::registry::Registry;
use crate::state::NodeMemory;
use crate::status::{Deployment, JobStatus, Replay};
use crate::threads::lock;
use crate::{Error, Explanation, Query, peer, query, task, threads};

const MODULES_MAX: usize = 32;

/// Runs a node's jobs, and answers for those of the whole cluster. Its calls block, and clones share the jobs, which
/// stop when the last is dropped.
#[derive(Clone)]
pub struct Processor(Arc<Running>);

struct Running {
    jobs: Arc<Jobs>,
    steward: Mutex<Option<threads::Thread>>,
}

impl Processor {
    /// Resumes this node's jobs. It does not wait for them to load their state.
    ///
    /// Jobs use no local files but those below `files_dir`, which is by default `files` in the data folder.
    pub fn start(client: Client, files_dir: Option<PathBuf>) -> Result<Self, Error> {
        let own = |name| client.data_dir().join(name);
        let folders = Folders {
            spill: own("spill"),
            files: files_dir.unwrap_or_else(|| own("files")),
            secrets: own("secrets"),
            modules: own("modules"),
        };
        let limits = Limits::of(client.settings());
        Self::with_limits(client, limits, folders)
    }

    /// As [`Processor::start`], apart from the node's settings.
    #[doc(hidden)]
    pub fn with_limits(client: Client, limits: Limits, folders: Folders) -> Result<Self, Error> {
        if let Err(error) = std::fs::remove_dir_all(&folders.spill)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!(folder = %folders.spill.display(), %error, "state that was spilled before the restart stays");
        }
        for name in Definition::names(&client) {
            Definition::read(&client, &JobName::parse(&name)?)?;
        }
        let jobs = Arc::new(Jobs {
            host: Host {
                registry: Registry::new(client.clone()),
                modules: Arc::new(Modules::new(client.clone(), folders.modules.clone())),
                runs: Arc::default(),
                queries: Arc::new(tokio::sync::Semaphore::new(query::QUERIES_MAX)),
                memory: NodeMemory::new(client.settings().all_jobs_memory_bytes() as usize),
                stopping: Interrupt::default(),
                client: client.clone(),
                limits,
                folders,
            },
            by_name: Mutex::default(),
            changing: Mutex::default(),
            held: Mutex::default(),
            released: Condvar::new(),
        });
        // The broker holds the handlers, and the jobs hold the broker.
        let (for_requests, for_work) = (Arc::downgrade(&jobs), Arc::downgrade(&jobs));
        peer::serve(&client, request::SERVICE, move |(name, request): (String, Request)| {
            let jobs = for_requests.upgrade().ok_or_else(Fault::node_is_stopping)?;
            jobs.check_running()?;
            Ok(JobName::parse(&name).map_or_else(Answer::from, |name| jobs.answer(&name, &request)))
        });
        peer::serve(&client, task::SERVICE, move |(run, message)| {
            for_work.upgrade().ok_or_else(Fault::node_is_stopping)?.work_for(run, message)
        });
        let own = jobs.clone();
        let steward = Mutex::new(Some(threads::spawn("job steward".into(), move || own.steward())?));
        Ok(Self(Arc::new(Running { jobs, steward })))
    }

    /// Starts a job, or updates the one with this name. It returns once the start offsets are committed.
    ///
    /// `modules` has the file that each `CREATE FUNCTION` names.
    pub fn deploy(
        &self,
        name: &str,
        sql: &str,
        params: &BTreeMap<String, String>,
        modules: &BTreeMap<String, Vec<u8>>,
        options: DeployOptions,
    ) -> Result<Deployment, Error> {
        if modules.len() > MODULES_MAX {
            return Err(Error::Invalid(format!("a job may have {MODULES_MAX} modules at most")));
        }
        let modules = modules.iter().map(|(file, wasm)| (file.clone(), Bytes::copy_from_slice(wasm)));
        self.deploy_defined(name, Definition::new(sql, params), modules.collect(), options)
    }

    /// Starts a transform, or gives the one with this name a new module. Its state and offsets stay.
    pub fn deploy_transform(
        &self,
        name: &str,
        transform: Transform,
        wasm: Vec<u8>,
        options: DeployOptions,
    ) -> Result<Deployment, Error> {
        let mut definition = Definition::new("", &BTreeMap::new());
        transform.check().map_err(Error::Invalid)?;
        definition.transform = Some(transform);
        self.deploy_defined(name, definition, [(String::new(), wasm.into())].into(), options)
    }

    fn deploy_defined(
        &self,
        name: &str,
        definition: Definition,
        modules: BTreeMap<String, Bytes>,
        DeployOptions { dry_run, from_snapshot, user }: DeployOptions,
    ) -> Result<Deployment, Error> {
        let request = Request::Deploy {
            definition: definition.deployed_by(user).encode().into(),
            modules,
            dry_run,
            from_snapshot: from_snapshot.map(str::to_owned),
        };
        self.0.jobs.request(&JobName::parse(name)?, &request)
    }

    /// Stops a job at a commit. Its windows stay open.
    pub fn pause(&self, name: &str) -> Result<(), Error> {
        self.request(name, &Request::Pause)
    }

    /// Lets a paused or failed job go on from its last commit.
    pub fn resume(&self, name: &str) -> Result<(), Error> {
        self.request(name, &Request::Resume)
    }

    /// Ends the job's input here. It returns before the job has read that far, closed its windows and finished.
    pub fn drain(&self, name: &str) -> Result<(), Error> {
        self.request(name, &Request::Drain)
    }

    /// Gives an id for [`DeployOptions::from_snapshot`].
    pub fn snapshot(&self, name: &str) -> Result<String, Error> {
        self.request(name, &Request::Snapshot)
    }

    /// Runs the dead letters that have not been replayed through the job.
    pub fn replay(&self, name: &str) -> Result<Replay, Error> {
        self.request(name, &Request::Replay)
    }

    /// Stops a job and removes its state. What it wrote stays.
    pub fn delete(&self, name: &str) -> Result<(), Error> {
        self.request(name, &Request::Delete)
    }

    pub fn status(&self, name: &str) -> Result<JobStatus, Error> {
        self.request(name, &Request::Status)
    }

    fn request<T: DeserializeOwned>(&self, name: &str, request: &Request) -> Result<T, Error> {
        self.0.jobs.request(&existing(name)?, request)
    }

    pub fn registry(&self) -> &Registry {
        &self.0.jobs.host.registry
    }

    /// In the order of their names.
    pub fn list(&self) -> Vec<JobStatus> {
        self.0.jobs.list()
    }

    /// The jobs that this node runs. It waits for none of them, and leaves out what their definitions say.
    pub fn own_jobs(&self) -> Vec<JobStatus> {
        let jobs = Vec::from_iter(lock(&self.0.jobs.by_name).values().cloned());
        jobs.iter().map(|job| job.glance()).collect()
    }

    /// Checks some declarations and a `SELECT`, and fixes where that starts to read.
    pub fn query(&self, sql: &str, params: &BTreeMap<String, String>, user: &User) -> Result<Query, Error> {
        threads::on_large_stack(|| Query::prepare(&self.0.jobs.host, sql, params, user))
    }

    /// A `CREATE TABLE` that fits a topic's latest records.
    pub fn propose_table(&self, topic: &Topic) -> Result<String, Error> {
        query::propose(&self.0.jobs.host, topic)
    }

    /// The operators that a job runs, each after its inputs.
    pub fn explain(&self, name: &str) -> Result<Vec<Explanation>, Error> {
        let Host { client, modules, .. } = &self.0.jobs.host;
        sync(client)?;
        let definition =
            Definition::read(client, &existing(name)?)?.ok_or_else(|| Error::UnknownJob(name.to_owned()))?;
        threads::on_large_stack(|| {
            let plan = definition.plan(modules)?;
            Ok(if plan.parallelism.most > 1 { Layout::of(&plan).explain(&plan) } else { plan.explanation })
        })
    }

    /// Lets every job commit what it has, and ends its threads. Call it before stopping the broker.
    pub fn stop(&self) {
        self.0.stop();
    }
}

/// No job has a name that none may have.
fn existing(name: &str) -> Result<JobName, Error> {
    JobName::parse(name).map_err(|_| Error::UnknownJob(name.to_owned()))
}

impl Running {
    fn stop(&self) {
        self.jobs.stop();
        if lock(&self.steward).take().is_some_and(|steward| steward.join().is_err()) {
            tracing::error!("the steward of jobs panicked");
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}
