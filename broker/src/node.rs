//! What the edges share: who this node is, the catalog, and the way to the shard.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{NodeId, PartitionId, ProducerId};
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use crate::catalog::{Catalog, Topic};
use crate::clock::Clock;
use crate::cluster::MemberId;
use crate::controller::{self, Applied, Layout, Refusal};
use crate::coordinator::machine::{Claim, Reply};
use crate::coordinator::{self, Coordinator, group, transaction};
use crate::errand::{self, Numbered, PATIENCE_MS};
use crate::metrics::Meters;
use crate::net::Listener;
use crate::security::Tls;
use crate::security::password::Passwords;
use crate::security::quota::Accounts;
use crate::settings::{Overrides, Settings};
use crate::shard::{Command, Coordination, IN_DOUBT, Shard, Wait};

/// The answer to a request that the shard dropped because the node is stopping.
pub(crate) const STOPPING: ErrorCode = ErrorCode::NotLeaderOrFollower;
/// Short, or a coordinator would load a day of spent markers. It loads nothing that is being compacted.
const INTERNAL_DELETE_RETENTION_MS: u64 = 60_000;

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

    /// Has the coordinator of `key` do it, wherever that is.
    pub async fn at_coordinator<E: Numbered + Clone>(
        self: &Arc<Self>,
        kind: Coordinator,
        key: &str,
        errand: E,
    ) -> Result<E::Answer, ErrorCode> {
        self.at_leader(self.coordinator_partition(kind, key).await?, errand).await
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

    /// Creates the coordinator's topic on first use.
    pub async fn coordinator_topic(self: &Arc<Self>, kind: Coordinator) -> Result<Arc<Topic>, ErrorCode> {
        if self.catalog.topic(kind.topic_name()).is_none() {
            let settings = &self.settings;
            let (partitions, segment_bytes, factor) = match kind {
                Coordinator::Group => (
                    settings.offsets_topic_num_partitions,
                    settings.offsets_topic_segment_bytes,
                    "offsets.topic.replication.factor",
                ),
                Coordinator::Transaction => (
                    settings.transaction_state_log_num_partitions,
                    settings.transaction_state_log_segment_bytes,
                    "transaction.state.log.replication.factor",
                ),
            };
            let layout = Layout::Counted { partitions, replicas: settings.replicas(factor) };
            let overrides = Overrides::from([
                ("cleanup.policy".to_owned(), "compact".to_owned()),
                ("compression.type".to_owned(), "producer".to_owned()),
                ("delete.retention.ms".to_owned(), INTERNAL_DELETE_RETENTION_MS.to_string()),
                ("segment.bytes".to_owned(), segment_bytes.to_string()),
            ]);
            // Losing a race to create it is as good as winning.
            drop(controller::create_topic(self, kind.topic_name(), layout, overrides).await);
        }
        self.catalog.topic(kind.topic_name()).ok_or(ErrorCode::CoordinatorNotAvailable)
    }

    pub async fn coordinator_partition(
        self: &Arc<Self>,
        kind: Coordinator,
        key: &str,
    ) -> Result<PartitionId, ErrorCode> {
        Ok(coordinator::partition_for(&*self.coordinator_topic(kind).await?, key))
    }

    pub async fn ask_group<T>(
        self: &Arc<Self>,
        group_id: &str,
        request: impl FnOnce(Reply<T>) -> group::Request,
    ) -> Result<T, ErrorCode> {
        let partition = self.coordinator_partition(Coordinator::Group, group_id).await?;
        self.ask(partition, |reply| Coordination::Group(request(reply))).await
    }

    /// The request reaches the group only if the claim's coordinator admits it.
    pub async fn ask_group_in_transaction<T>(
        self: &Arc<Self>,
        group_id: &str,
        claim: Claim,
        request: impl FnOnce(Reply<T>) -> group::Request,
    ) -> Result<T, ErrorCode> {
        let partition = self.coordinator_partition(Coordinator::Group, group_id).await?;
        let (refused, refusal) = oneshot::channel();
        let gated = |reply| Coordination::GroupInTransaction { request: request(reply), claim, refused };
        match self.ask(partition, gated).await {
            Err(dropped) => Err(refusal.await.unwrap_or(dropped)),
            answer => answer,
        }
    }

    pub async fn ask_all_groups<T>(
        &self,
        request: impl Fn(Reply<T>) -> group::Request,
    ) -> Result<Vec<T>, ErrorCode> {
        self.ask_all(Coordinator::Group, move |reply| Coordination::Group(request(reply))).await
    }

    pub async fn ask_transaction<T>(
        self: &Arc<Self>,
        transactional_id: &str,
        request: impl FnOnce(Reply<T>) -> transaction::Request,
    ) -> Result<T, ErrorCode> {
        let partition = self.coordinator_partition(Coordinator::Transaction, transactional_id).await?;
        self.ask(partition, |reply| Coordination::Transaction(request(reply))).await
    }

    pub async fn ask_all_transactions<T>(
        &self,
        request: impl Fn(Reply<T>) -> transaction::Request,
    ) -> Result<Vec<T>, ErrorCode> {
        self.ask_all(Coordinator::Transaction, move |reply| Coordination::Transaction(request(reply))).await
    }

    pub async fn ask<T>(
        &self,
        partition: PartitionId,
        request: impl FnOnce(Reply<T>) -> Coordination,
    ) -> Result<T, ErrorCode> {
        let answer = self.send(|reply| Command::Coordinate(partition, request(reply)));
        let elsewhere = || self.catalog.leader(partition).is_some_and(|leader| leader.member != self.member);
        answer.await.map_err(|_| {
            if elsewhere() { ErrorCode::NotCoordinator } else { ErrorCode::CoordinatorNotAvailable }
        })
    }

    /// Those that are on this node. Clients ask every node.
    async fn ask_all<T>(
        &self,
        kind: Coordinator,
        request: impl Fn(Reply<T>) -> Coordination,
    ) -> Result<Vec<T>, ErrorCode> {
        let Some(topic) = self.catalog.topic(kind.topic_name()) else { return Ok(Vec::new()) };
        let asked: Vec<_> = (0..topic.partitions)
            .map(|index| PartitionId { topic: topic.id, index })
            .filter(|id| self.catalog.leader(*id).is_some_and(|leader| leader.member == self.member))
            .map(|id| self.send(|reply| Command::Coordinate(id, request(reply))))
            .collect();
        let mut answers = Vec::new();
        for answer in asked {
            answers.push(answer.await.map_err(|_| ErrorCode::CoordinatorNotAvailable)?);
        }
        Ok(answers)
    }
}
