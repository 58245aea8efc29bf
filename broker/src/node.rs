//! What the edges share: who this node is, the catalog, and the way to the shard.
//!
//! Other modules add to [`Node`]: `errand` the way to other nodes, `coordinator` the way to the coordinators, and
//! `security` the check of rights.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{NodeId, PartitionId, ProducerId};
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::cluster::MemberId;
use crate::controller::{self, Applied, Refusal};
use crate::coordinator::machine::Reply;
use crate::errand::{self, PATIENCE_MS};
use crate::metrics::Meters;
use crate::net::Listener;
use crate::security::Tls;
use crate::security::password::Passwords;
use crate::security::quota::Accounts;
use crate::settings::Settings;
use crate::shard::{Command, IN_DOUBT, Shard, Wait};

/// The answer to a request that the shard dropped because the node is stopping.
pub(crate) const STOPPING: ErrorCode = ErrorCode::NotLeaderOrFollower;

pub(crate) struct Node {
    pub id: NodeId,
    pub member: MemberId,
    /// As they are bound. There is at least one.
    pub listeners: Vec<Listener>,
    pub tls: Option<Arc<Tls>>,
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,
    pub clock: Arc<dyn Clock>,
    pub disk: Arc<dyn logmill_storage::disk::Disk>,
    pub data_dir: std::path::PathBuf,
    /// Unbounded here, because each connection and each in-process producer bounds what it sends.
    pub commands: mpsc::UnboundedSender<Command>,
    pub random: Mutex<SmallRng>,
    pub producer_ids: tokio::sync::Mutex<Range<i64>>,
    pub services: errand::Services,
    /// The memory that requests hold until they are answered, and that answers hold until they are sent.
    pub requests: Arc<crate::net::Pool>,
    pub answers: Arc<crate::net::Pool>,
    /// A simulated node has none.
    pub read_ahead: Option<Arc<crate::read::ReadAhead>>,
    /// Requests that decompress to very much take turns.
    pub unpacking: Arc<tokio::sync::Semaphore>,
    pub passwords: Passwords,
    pub accounts: Accounts,
    pub meters: Meters,
}

/// Never one whose base 64 starts with a dash, which Kafka's tools would take for a flag.
pub(crate) fn random_uuid(random: &mut SmallRng) -> Uuid {
    let mut bytes: [u8; 16] = random.random();
    bytes[0] &= 0x7f;
    uuid::Builder::from_random_bytes(bytes).into_uuid()
}

impl Node {
    pub fn random_uuid(&self) -> Uuid {
        random_uuid(&mut self.random.lock().expect("no thread panics while it draws a number"))
    }

    /// Sends at once, so commands reach the shard in the order of the calls.
    pub fn send<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        // A shard that has ended drops the command, and with it the reply.
        drop(self.commands.send(command(reply)));
        answer
    }

    /// Runs `look` on the shard's thread, so it must be quick.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Shard) -> T + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let answer =
            self.send(|reply| Command::Inspect(Box::new(move |shard| drop(reply.send(look(shard))))));
        answer.await.map_err(|_| STOPPING)
    }

    /// Waits until the catalog shows something, and says whether it did within `wait_ms`.
    pub async fn until(
        &self,
        wait_ms: u64,
        until: impl Fn(&Catalog) -> bool + Send + 'static,
    ) -> Result<bool, ErrorCode> {
        let until = Box::new(until);
        self.send(|reply| Command::Wait(Wait { syncs: false, until, wait_ms, reply }))
            .await
            .map_err(|_| STOPPING)
    }

    /// Returns once the catalog holds all that was committed before the call.
    pub async fn sync(&self) -> Result<(), ErrorCode> {
        self.sync_within(PATIENCE_MS).await
    }

    pub async fn sync_within(&self, wait_ms: u64) -> Result<(), ErrorCode> {
        if self.catalog.cluster().is_one_node() {
            return Ok(());
        }
        let synced =
            self.send(|reply| Command::Wait(Wait { syncs: true, until: Box::new(|_| true), wait_ms, reply }));
        synced.await.map_err(|_| STOPPING)?.then_some(()).ok_or(ErrorCode::RequestTimedOut)
    }

    /// Resolves once this node is known to have led the partition at some moment after the call. What it holds
    /// is then no older than what any other leader has shown.
    pub fn confirm(&self, partition: PartitionId) -> impl Future<Output = Result<(), ErrorCode>> + use<> {
        let is_needed = !self.catalog.cluster().is_one_node();
        let answer = is_needed.then(|| self.send(|reply| Command::Confirm(partition, reply)));
        async {
            match answer {
                Some(answer) => answer.await.map_err(|_| STOPPING)?,
                None => Ok(()),
            }
        }
    }

    /// Returns once the command is committed, and this node's catalog shows it.
    pub async fn control(self: &Arc<Self>, command: controller::Command) -> Result<Applied, Refusal> {
        let timed_out = |why| Refusal::new(ErrorCode::RequestTimedOut, why);
        let stopping = |_| timed_out("the node is stopping");
        let deadline_ms = self.clock.now().steady_ms + PATIENCE_MS;
        loop {
            let outcome = match self.catalog.cluster().controller {
                Some(leader) => self.errand(leader, None, errand::Control(command.clone())).await,
                None => Err(ErrorCode::NotController),
            };
            match outcome {
                Ok((outcome, index)) => {
                    self.until(PATIENCE_MS, move |catalog| catalog.applied() >= index)
                        .await
                        .map_err(stopping)?;
                    return outcome;
                }
                Err(ErrorCode::RequestTimedOut | IN_DOUBT) => {
                    return Err(timed_out(
                        "the controller stopped or moved; the change may have been made or not",
                    ));
                }
                Err(_) if self.may_retry(deadline_ms) => self.pause().await.map_err(stopping)?,
                Err(_) => {
                    return Err(timed_out(
                        "the cluster has no controller, since most of its voters are down",
                    ));
                }
            }
        }
    }

    pub async fn next_producer_id(self: &Arc<Self>) -> Result<ProducerId, ErrorCode> {
        let mut block = self.producer_ids.lock().await;
        loop {
            if let Some(id) = block.next() {
                return Ok(ProducerId(id));
            }
            match self.control(controller::Command::AllocateProducerIds).await {
                Ok(Applied::ProducerIds(ids)) => *block = ids,
                _ => return Err(ErrorCode::CoordinatorLoadInProgress),
            }
        }
    }
}
