//! How the edge reaches a coordinator: the internal topic, the partition for a key, and the request to the shard.
//!
//! The `ask` calls reach only a coordinator on this node, since Kafka's clients find the node themselves.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::PartitionId;
use logmill_protocol::messages::list_groups_response::ListedGroup;
use tokio::sync::oneshot;

use super::machine::{Claim, Reply};
use super::{Coordinator, group, partition_for, transaction};
use crate::catalog::Topic;
use crate::controller::{self, Layout};
use crate::errand::Numbered;
use crate::node::Node;
use crate::settings::Overrides;
use crate::shard::{Command, Coordination};

/// Short, or a coordinator would load a day of spent markers. It loads nothing that is being compacted.
const INTERNAL_DELETE_RETENTION_MS: u64 = 60_000;
/// Enough to share the wait for a majority, and few enough that other requests get their turn on the shard.
const GROUPS_AT_ONCE: usize = 128;

impl Node {
    /// Has the coordinator of `key` do it, wherever that is.
    pub async fn at_coordinator<E: Numbered + Clone>(
        self: &Arc<Self>,
        kind: Coordinator,
        key: &str,
        errand: E,
    ) -> Result<E::Answer, ErrorCode> {
        self.at_leader(self.coordinator_partition(kind, key).await?, errand).await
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
        Ok(partition_for(&*self.coordinator_topic(kind).await?, key))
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

    /// All offsets of each group, in order. The groups are among those that this node has listed.
    pub async fn offsets_of(&self, groups: &[ListedGroup]) -> Vec<Result<Vec<group::Fetched>, ErrorCode>> {
        let Some(topic) = self.catalog.topic(Coordinator::Group.topic_name()) else { return Vec::new() };
        let mut all = Vec::with_capacity(groups.len());
        for some in groups.chunks(GROUPS_AT_ONCE) {
            let mut asked = Vec::with_capacity(some.len());
            for listed in some {
                let partition = partition_for(&topic, &listed.group_id);
                let (group_id, who) = (listed.group_id.0.clone(), group::Identity::OUTSIDER);
                let fetch = group::Fetch { group_id, who, partitions: None, stable: false };
                let request = |reply| Coordination::Group(group::Request::Fetch(fetch, reply));
                asked.push((partition, self.send(|reply| Command::Coordinate(partition, request(reply)))));
            }
            for (partition, answer) in asked {
                all.push(answer.await.unwrap_or_else(|_| Err(self.why_unanswered(partition))));
            }
        }
        all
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
        answer.await.map_err(|_| self.why_unanswered(partition))
    }

    fn why_unanswered(&self, partition: PartitionId) -> ErrorCode {
        match self.catalog.leader(partition) {
            Some(leader) if leader.member != self.member => ErrorCode::NotCoordinator,
            _ => ErrorCode::CoordinatorNotAvailable,
        }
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
