//! Errands for the coordinator of a transactional id or of a group.

use std::sync::Arc;

use logmill_protocol::batch::Outcome;
use logmill_protocol::ids::{Offset, PartitionId, Producer, ProducerId};
use logmill_protocol::{ErrorCode, wire_text};
use serde::{Deserialize, Serialize};

use super::Errand;
use crate::coordinator::machine::Claim;
use crate::coordinator::{group, transaction};
use crate::node::Node;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InitProducer {
    pub transactional_id: Arc<str>,
    pub timeout_ms: u64,
}

impl Errand for InitProducer {
    type Answer = Producer;

    async fn run(self, node: Arc<Node>) -> Result<Producer, ErrorCode> {
        let (transactional_id, spare) = (self.transactional_id.clone(), node.next_producer_id().await?);
        let timeout_ms = self.timeout_ms.min(node.settings.transaction_max_timeout_ms) as i32;
        let init =
            |reply| transaction::Request::Init { transactional_id, timeout_ms, expected: None, spare, reply };
        node.ask_transaction(&self.transactional_id, init).await?
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndTransaction(pub Arc<str>, pub Producer, pub Outcome);

impl Errand for EndTransaction {
    type Answer = Producer;

    async fn run(self, node: Arc<Node>) -> Result<Producer, ErrorCode> {
        let (Self(id, producer, outcome), next_epoch) = (self, transaction::NextEpoch::Same);
        let end = |reply| transaction::Request::End {
            transactional_id: id.clone(),
            producer,
            outcome,
            next_epoch,
            reply,
        };
        node.ask_transaction(&id, end).await?
    }
}

/// As an operator does it: the producer is fenced.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AbortTransaction(pub Arc<str>, pub Producer);

impl Errand for AbortTransaction {
    type Answer = Producer;

    async fn run(self, node: Arc<Node>) -> Result<Producer, ErrorCode> {
        let abort =
            |reply| transaction::Request::Abort { transactional_id: self.0.clone(), producer: self.1, reply };
        node.ask_transaction(&self.0, abort).await?
    }
}

/// The transactional id that has this producer, if the coordinator of this partition knows it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FindProducer(pub PartitionId, pub ProducerId);

impl Errand for FindProducer {
    type Answer = Option<Arc<str>>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let list = |reply| crate::shard::Coordination::Transaction(transaction::Request::List { reply });
        let mut listed = node.ask(self.0, list).await?.into_iter();
        Ok(listed.find(|each| each.producer_id == self.1).map(|each| each.transactional_id))
    }
}

/// Within the claim's transaction. Offsets of a topic that has been deleted are left out.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CommitOffsets {
    pub group_id: String,
    pub claim: Claim,
    pub offsets: Vec<(PartitionId, Offset)>,
}

impl Errand for CommitOffsets {
    type Answer = ();

    async fn run(self, node: Arc<Node>) -> Result<(), ErrorCode> {
        if self.offsets.iter().any(|(partition, _)| node.catalog.place(*partition, |_| ()).is_none()) {
            node.sync().await?;
        }
        let position = |(partition, offset): (PartitionId, Offset)| {
            let position = group::Position { offset, ..group::Position::NONE };
            Some((node.catalog.topic_by_id(partition.topic)?, partition.index, position))
        };
        let commit = group::Commit {
            group_id: wire_text(&self.group_id),
            who: group::Identity::OUTSIDER,
            transaction: Some(self.claim.producer),
            knows_epochs: false,
            retention_ms: None,
            positions: self.offsets.into_iter().filter_map(position).collect(),
        };
        node.ask_group_in_transaction(&self.group_id, self.claim, |reply| {
            group::Request::Commit(commit, reply)
        })
        .await?
    }
}

/// For each partition of a topic. Refused while a transaction may still move one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FetchOffsets {
    pub group_id: String,
    pub topic: Arc<str>,
    pub partitions: i32,
}

impl Errand for FetchOffsets {
    type Answer = Vec<Option<Offset>>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let partitions = Some((0..self.partitions).map(|index| (self.topic.clone(), index)).collect());
        let (group_id, who) = (wire_text(&self.group_id), group::Identity::OUTSIDER);
        let fetch = group::Fetch { group_id, who, partitions, stable: true };
        let fetched = node.ask_group(&self.group_id, |reply| group::Request::Fetch(fetch, reply)).await??;
        fetched
            .into_iter()
            .map(|each| Ok(Some(each.position?.offset).filter(|offset| offset.0 >= 0)))
            .collect()
    }
}

/// A group that is not there is no error.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeleteGroup(pub String);

impl Errand for DeleteGroup {
    type Answer = ();

    async fn run(self, node: Arc<Node>) -> Result<(), ErrorCode> {
        match node.ask_group(&self.0, |reply| group::Request::Delete(wire_text(&self.0), reply)).await? {
            Err(ErrorCode::GroupIdNotFound) => Ok(()),
            outcome => outcome,
        }
    }
}
