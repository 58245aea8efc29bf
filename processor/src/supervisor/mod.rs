//! The cluster's jobs: deploying, steering, listing and deleting them.
//!
//! A job exists exactly when the controller holds its `definition`, which names the node that owns it. Requests go to
//! that node (`request`), and each node's `steward` runs the jobs that are its own. On a node, changes come one at a
//! time, and a job's thread has ended before another is started under its name. Asking for status waits for neither.

mod definition;
mod deploy;
mod job;
mod modules;
mod placement;
mod processor;
mod removal;
mod request;
mod scaling;
mod snapshot;
mod staffing;
mod steer;
mod steward;
mod transform;
mod turn;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use definition::{Definition, sync};
use job::Job;
use logmill_broker::security::User;
use logmill_broker::{Client, Interrupt, Settings};
use logmill_sql::JobPlan;
use modules::Modules;
pub use modules::compile_module;
pub use processor::Processor;
pub use transform::{Start, Transform};

use crate::fault::Fault;
use crate::names::JobName;
use crate::outside::Folders;
use crate::parallel::Reply;
use crate::registry::Registry;
use crate::state::{Budget, NodeMemory, Pool};
use crate::task::{Crew, Hire, Message, RunId, Runs, Task};
use crate::threads;
use crate::threads::lock;

/// What each job may use on a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// State beyond this moves to disk.
    pub memory_bytes: usize,
    /// A job with more state than this on disk fails.
    pub disk_bytes: usize,
}

impl Limits {
    fn of(settings: &Settings) -> Self {
        let (memory_bytes, disk_bytes) = settings.job_state_bytes();
        Self { memory_bytes: memory_bytes as usize, disk_bytes: disk_bytes as usize }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::of(&Settings::default())
    }
}

/// What a job gets from its node.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) client: Client,
    pub(crate) limits: Limits,
    pub(crate) memory: Arc<NodeMemory>,
    pub(crate) folders: Folders,
    pub(crate) registry: Arc<Registry>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) queries: Arc<tokio::sync::Semaphore>,
    modules: Arc<Modules>,
    /// Raised when the processor stops.
    stopping: Interrupt,
}

impl Host {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_raised()
    }

    /// For a job or a query that has one engine on this node.
    pub(crate) fn budget(&self) -> Budget {
        Budget::new(Pool::among(&self.memory, self.limits, 1), &self.folders.spill)
    }

    /// A plan for one worker. Copies of a plan would share one instance of each function's module.
    pub(crate) fn own_plan(&self, hire: &Hire, shared: &JobPlan) -> Result<JobPlan, Fault> {
        let definition = Definition::decode(&hire.definition).map_err(Fault::Fatal)?;
        match definition.transform.is_some() || definition.modules.is_empty() {
            true => Ok(shared.clone()),
            false => self.registry.resolve(&definition.plan(&self.modules)?, true),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct DeployOptions<'a> {
    /// Check the job, and change nothing.
    pub dry_run: bool,
    /// The id of a snapshot whose state and offsets a new job takes.
    pub from_snapshot: Option<&'a str>,
    /// Whose rights the job is to have. `None` for the anonymous user's.
    pub user: Option<&'a User>,
}

struct Jobs {
    host: Host,
    /// Those that this node owns, or did when it last looked.
    by_name: Mutex<BTreeMap<String, Arc<Job>>>,
    /// Held throughout a change.
    changing: Mutex<()>,
    /// The jobs that some thread is starting or stopping.
    held: Mutex<BTreeSet<String>>,
    released: Condvar,
}

impl Jobs {
    fn check_running(&self) -> Result<(), Fault> {
        if self.host.is_stopping() { Err(Fault::node_is_stopping()) } else { Ok(()) }
    }

    /// The job of this name, if this node has it.
    fn local(&self, name: &JobName) -> Option<Arc<Job>> {
        lock(&self.by_name).get(name.as_str()).cloned()
    }

    /// For a job that has been stopped.
    fn forget(&self, name: &JobName) {
        lock(&self.by_name).remove(name.as_str());
    }

    fn begin_change(&self) -> Result<MutexGuard<'_, ()>, Fault> {
        let changing = lock(&self.changing);
        self.check_running().map(|()| changing)
    }

    fn start(&self, name: JobName, definition: Definition, task: Option<Task>) -> Result<Arc<Job>, Fault> {
        let mut by_name = lock(&self.by_name);
        self.check_running()?;
        let job = Job::start(&self.host, name, definition, task)?;
        by_name.insert(job.name.to_string(), job.clone());
        Ok(job)
    }

    /// A message from a task on another node.
    fn work_for(&self, run: RunId, message: Message) -> Result<Vec<Reply>, Fault> {
        match message {
            Message::Hire(hire) => {
                threads::on_large_stack(|| self.host_crew(run, &hire)).map(|()| Vec::new())
            }
            Message::Hello(_) if self.host.is_stopping() => Err(Fault::node_is_stopping()),
            other => self.host.runs.handle(&self.host.client, run, other),
        }
    }

    fn host_crew(&self, run: RunId, hire: &Hire) -> Result<(), Fault> {
        self.check_running()?;
        sync(&self.host.client)?;
        let name = JobName::parse(&hire.job).map_err(|error| Fault::Fatal(error.to_string()))?;
        let plan = Definition::decode(&hire.definition).map_err(Fault::Fatal)?.plan(&self.host.modules)?;
        Crew::host(&self.host, run, hire, &name, &plan)
    }

    fn stop(&self) {
        let _changing = lock(&self.changing);
        self.host.stopping.raise();
        let jobs = Vec::from_iter(lock(&self.by_name).values().cloned());
        jobs.iter().for_each(|job| job.ask_to_stop());
        jobs.iter().for_each(|job| job.stop());
        self.host.runs.end_orphans(&[], 0);
    }
}
