//! Postgres and files, written exactly once.
//!
//! A sink's rows first go to an *outbox*: a topic of the job's own, written in the job's transaction. After each
//! commit the job's thread carries what is committed there to its target, before it reads more. So a slow target
//! slows the job, and one that is down stops it where it is.

pub(crate) mod files;
mod io;
pub(crate) mod postgres;

use std::collections::BTreeSet;
use std::path::PathBuf;

use bytes::Bytes;
pub(crate) use io::Io;
use logmill_broker::{Client, Interrupt};
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_sql::plan::{External, JobPlan, Node, Operator, Sink};

use crate::fault::Fault;
use crate::log;
use crate::operator::Rejection;

/// What one step of a delivery reads of an outbox.
const STEP_BYTES: usize = 8 << 20;

/// The folders of a node that jobs use.
#[derive(Debug, Clone)]
pub struct Folders {
    /// State that is beyond a job's memory. It is emptied at each start.
    pub spill: PathBuf,
    /// All the local files that jobs read and write are below it.
    pub files: PathBuf,
    /// Passwords and certificates.
    pub secrets: PathBuf,
    /// A cache of machine code.
    pub modules: PathBuf,
}

/// Why a delivery stopped short.
pub(crate) enum Stall {
    /// The job keeps all that it has, and tries the delivery again.
    Target(String),
    Job(Fault),
}

impl From<Fault> for Stall {
    fn from(fault: Fault) -> Self {
        Self::Job(fault)
    }
}

/// A delivery's part of the job's state.
pub(crate) trait Ledger {
    /// Empty until something is kept.
    fn note(&self) -> &[u8];

    /// Commits a new note together with dead letters.
    fn keep(&mut self, note: Vec<u8>, refused: Vec<Rejection<Vec<u8>>>) -> Result<(), Fault>;
}

pub(crate) struct Outbox {
    pub(crate) client: Client,
    pub(crate) partition: PartitionId,
}

impl Outbox {
    /// Committed batches, and the offset after them. `None` if nothing follows `from`.
    fn read(&self, from: Offset) -> Result<Option<(Vec<Bytes>, Offset)>, Fault> {
        let (mut batches, mut next) = (Vec::new(), from);
        while batches.iter().map(Bytes::len).sum::<usize>() < STEP_BYTES {
            let fetched = log::fetch_one(&self.client, self.partition, next, &Interrupt::default())?;
            batches.extend(fetched.batches);
            next = fetched.next;
            if next >= fetched.bounds.last_stable {
                break;
            }
        }
        Ok((next > from).then_some((batches, next)))
    }

    fn start(&self) -> Result<Offset, Fault> {
        Ok(log::bounds(&self.client, self.partition)?.log_start)
    }
}

pub(crate) trait Carrier: Send {
    /// Takes committed records to the target; with `is_last`, all of them. Gives the offset before which all have
    /// arrived for good.
    fn carry(&mut self, outbox: &Outbox, ledger: &mut dyn Ledger, is_last: bool) -> Result<Offset, Stall>;
}

/// It does no I/O yet.
pub(crate) fn carrier(sink: &Sink, io: &Io, folders: &Folders) -> Result<Option<Box<dyn Carrier>>, Fault> {
    Ok(match &sink.external {
        Some(External::Postgres(database)) => {
            Some(Box::new(postgres::Writer::new(database, sink, io, folders)))
        }
        Some(External::Files(folder)) => {
            Some(Box::new(files::Writer::new(folder, sink, io, folders).map_err(Fault::Fatal)?))
        }
        None => None,
    })
}

/// For a cluster of several nodes, any of which may come to run the job.
pub(crate) fn local_folder_notices(plan: &JobPlan) -> BTreeSet<String> {
    let notice = |node: &Node| {
        let (table, folder) = match &node.operator {
            Operator::Sink(Sink { table, external: Some(External::Files(folder)), .. }) => (table, folder),
            Operator::Source(source) => (&source.table, source.folder.as_ref()?),
            _ => return None,
        };
        files::is_local(&folder.path).then(|| {
            format!(
                "table {table} is a local folder, and the job may move to any node; \
                 --files-dir must be one shared folder on all of them"
            )
        })
    };
    plan.nodes.iter().filter_map(notice).collect()
}

/// Tries all that a plan needs from outside, and changes nothing.
pub(crate) fn check(plan: &JobPlan, folders: &Folders) -> Result<(), Fault> {
    let io = Io::new(Interrupt::default());
    for node in &plan.nodes {
        let (table, outcome) = match &node.operator {
            Operator::Sink(sink) if let Some(External::Postgres(database)) = &sink.external => {
                (&sink.table, postgres::Writer::new(database, sink, &io, folders).check())
            }
            Operator::Sink(sink) if let Some(External::Files(folder)) = &sink.external => (
                &sink.table,
                files::Location::open(&folder.path, &io, folders).and_then(|location| location.check()),
            ),
            Operator::Source(source) if let Some(folder) = &source.folder => (
                &source.table,
                files::Location::open(&folder.path, &io, folders)
                    .and_then(|location| location.list())
                    .map(drop),
            ),
            Operator::RemoteJoin(join) => {
                (&join.database.table, postgres::Finder::new(join, &io, folders).check())
            }
            _ => continue,
        };
        outcome.map_err(|cause| Fault::Fatal(format!("table {table}: {cause}")))?;
    }
    Ok(())
}
