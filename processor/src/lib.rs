//! Runs streaming jobs exactly once.
//!
//! A [`Processor`] supervises jobs (`supervisor`). Each job is a `task` on a thread of its own, which
//! fetches records and commits output with the changed `state` in one transaction. Between the two is the
//! `engine`, which does no I/O: its sources (`source`) decode records (`format`) and run the rows through
//! its operators (`operator`). What is meant for Postgres or files goes `outside` after each commit.
//! With several workers, the engine leads them through each round (`parallel`).

mod divert;
mod encoding;
mod engine;
mod error;
mod fault;
pub mod format;
mod hash;
mod log;
mod names;
#[doc(hidden)]
pub mod offline;
mod operator;
mod output;
mod outside;
mod parallel;
mod peer;
mod permit;
mod query;
pub mod registry;
mod retry;
#[doc(hidden)]
pub mod rig;
mod source;
mod state;
mod status;
mod supervisor;
mod task;
mod threads;

pub use error::Error;
pub use logmill_sql::plan::Explanation;
pub use logmill_wasm::MODULE_BYTES_MAX;
pub use names::{job_id, logs_topic};
pub use outside::Folders;
#[doc(hidden)]
pub use outside::files::Archive;
pub use query::{Query, QueryEvent};
pub use status::{
    Counts, Deployment, JobState, JobStatus, OperatorStatus, PartitionName, PartitionState, PartitionStatus,
    Replay, TransformStatus, WindowDue, WorkerStatus,
};
pub use supervisor::{DeployOptions, Limits, Processor, Start, Transform};

/// Starts the names of the environment variables from which a job may take a password.
pub const SECRET_VARIABLE_PREFIX: &str = logmill_sql::plan::Password::VARIABLE_PREFIX;
