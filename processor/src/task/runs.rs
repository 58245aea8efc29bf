//! The tasks with workers on several nodes that this node has a part in, and what those nodes tell each other.
//!
//! No message is ever repeated. If one fails, so does the task, and the next has another id. A worker whose lead is
//! gone can do no harm, since all that it writes goes through that lead's transaction.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use logmill_broker::Client;
use logmill_protocol::ids::{NodeId, PartitionId};
use serde::{Deserialize, Serialize};

use super::conduit::Producer;
use super::crew::Crew;
use crate::fault::Fault;
use crate::parallel::{Address, Order, Reply};
use crate::peer;
use crate::threads::lock;

pub(crate) const SERVICE: &str = "job.work";
/// Workers of one task must plan alike, so they are all of one release.
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// Workers that have had no order for this long take their lead for gone.
const SILENCE_MS_MAX: u64 = 5 * 60_000;

/// One task of one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId {
    pub(crate) lead: NodeId,
    started_ms: i64,
    serial: u64,
}

impl RunId {
    pub(crate) fn new(client: &Client) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self {
            lead: client.node_id(),
            started_ms: client.now().wall_ms,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    /// Whether the node can work for a lead of this release.
    Hello(String),
    Hire(Hire),
    Order(Order),
    /// Each for a worker.
    Parcels(Vec<(usize, Address, Bytes)>),
    Write(Vec<(PartitionId, Bytes)>),
    Dismiss,
}

/// Has a node start its workers, and read their state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hire {
    pub(crate) job: String,
    /// As it is stored.
    pub(crate) definition: Bytes,
    /// The node of each worker.
    pub(crate) seats: Vec<NodeId>,
    pub(crate) now_ms: i64,
}

impl Message {
    /// Only an order has replies.
    pub(crate) fn send(&self, client: &Client, node: NodeId, run: RunId) -> Result<Vec<Reply>, Fault> {
        peer::ask(client, node, SERVICE, &(run, self))
    }
}

#[derive(Default)]
pub(crate) struct Runs(Mutex<BTreeMap<RunId, Part>>);

#[derive(Clone)]
struct Part {
    job: String,
    crew: Arc<Crew>,
    /// On the lead's node.
    producer: Option<Producer>,
    heard_ms: u64,
}

impl Runs {
    /// The workers of the job's earlier tasks go.
    pub(super) fn add(
        &self,
        client: &Client,
        run: RunId,
        job: &str,
        crew: Arc<Crew>,
        producer: Option<Producer>,
    ) {
        self.end_where(|_, part| part.job == job && part.producer.is_none());
        lock(&self.0)
            .insert(run, Part { job: job.to_owned(), crew, producer, heard_ms: client.now().steady_ms });
    }

    pub(super) fn end(&self, run: RunId) {
        self.end_where(|each, _| each == run);
    }

    /// Ends the workers whose lead is not among `nodes`, or has long been silent.
    pub(crate) fn end_orphans(&self, nodes: &[NodeId], now_ms: u64) {
        self.end_where(|run, part| {
            let is_silent = now_ms.saturating_sub(part.heard_ms) > SILENCE_MS_MAX && part.crew.is_idle();
            part.producer.is_none() && (is_silent || !nodes.contains(&run.lead))
        });
    }

    fn end_where(&self, is_over: impl Fn(RunId, &Part) -> bool) {
        let ended = Vec::from_iter(lock(&self.0).extract_if(.., |run, part| is_over(*run, part)));
        ended.iter().for_each(|(_, part)| part.crew.end());
    }

    /// Any message but a hire.
    pub(crate) fn handle(&self, client: &Client, run: RunId, message: Message) -> Result<Vec<Reply>, Fault> {
        let part = || {
            let mut all = lock(&self.0);
            let gone =
                || Fault::Transient(format!("node {} has no part in the task any more", client.node_id()));
            let part = all.get_mut(&run).ok_or_else(gone)?;
            part.heard_ms = client.now().steady_ms;
            Ok::<_, Fault>(part.clone())
        };
        match message {
            Message::Hello(release) if release == RELEASE => {}
            Message::Hello(_) | Message::Hire(_) => {
                return Err(Fault::Transient(format!("the node runs {RELEASE}")));
            }
            Message::Order(order) => {
                let replies = part()?.crew.obey(order);
                return part().and(replies);
            }
            Message::Parcels(parcels) => {
                let crew = part()?.crew;
                parcels.into_iter().try_for_each(|(worker, address, packed)| {
                    crew.inbox(worker).put_packed(address, packed)
                })?;
            }
            Message::Write(batches) => {
                let producer = part()?.producer.expect("workers write to their lead");
                batches.into_iter().try_for_each(|(partition, batch)| producer.pass_on(partition, batch))?;
            }
            Message::Dismiss => self.end(run),
        }
        Ok(Vec::new())
    }
}
