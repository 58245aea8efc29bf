//! The parts of a backup and of a restore that run where a partition is led.

use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::batch::{AbortedTransaction, CommittedFilter, Outcome, batches};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_protocol::{ErrorCode, wire_text};
use serde::{Deserialize, Serialize};

use super::{GroupOffset, PartitionCut};
use crate::cluster::MemberId;
use crate::coordinator::{group, transaction};
use crate::errand::{Append, Errand};
use crate::node::{Node, STOPPING};
use crate::read;
use crate::shard::{Command, Coordination, Fetch, FetchFrom, Hold, Write, Writer};

const READ_BYTES: usize = 4 << 20;

impl Errand for Hold {
    /// See [`Hold::Release`].
    type Answer = bool;

    async fn run(self, node: Arc<Node>) -> Result<bool, ErrorCode> {
        node.send(|reply| Command::Hold(self, reply)).await.map_err(|_| STOPPING)
    }
}

/// For a partition of the transaction coordinator.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IsCommitting(pub PartitionId);

impl Errand for IsCommitting {
    /// With who leads it.
    type Answer = (bool, MemberId, LeaderEpoch);

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let epoch = node.inspect(move |shard| shard.partition(self.0)?.leader_epoch(None)).await??;
        let listed =
            node.ask(self.0, |reply| Coordination::Transaction(transaction::Request::List { reply })).await?;
        Ok((
            listed.iter().any(|each| {
                matches!(each.phase, transaction::Phase::Prepared { outcome: Outcome::Commit, .. })
            }),
            node.member,
            epoch,
        ))
    }
}

/// For a partition of the group coordinator.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GroupOffsets(pub PartitionId);

impl Errand for GroupOffsets {
    type Answer = Vec<GroupOffset>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let groups = node.ask(self.0, |reply| Coordination::Group(group::Request::List(reply))).await?;
        let (all_fetched, mut all) = (node.offsets_of(&groups).await, Vec::new());
        for (listed, fetched) in groups.into_iter().zip(all_fetched) {
            for each in fetched? {
                let group::Position { offset, metadata, .. } = each.position?;
                let (group, topic) = (listed.group_id.to_string(), each.topic.to_string());
                all.push(GroupOffset {
                    group,
                    topic,
                    partition: each.partition,
                    offset,
                    metadata: metadata.to_string(),
                });
            }
        }
        Ok(all)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cuts(pub Vec<PartitionId>);

impl Errand for Cuts {
    type Answer = Vec<PartitionCut>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        for confirmed in Vec::from_iter(self.0.iter().map(|id| node.confirm(*id))) {
            confirmed.await?;
        }
        let cuts = node.inspect(move |shard| {
            let cut = |id: &PartitionId| {
                let state = &shard.partition(*id)?.state;
                let open = state.producers.iter().filter_map(|(id, producer)| {
                    Some(AbortedTransaction { producer_id: *id, first_offset: producer.open_since? })
                });
                Ok(PartitionCut { start: state.start, end: state.end, open: open.collect() })
            };
            self.0.iter().map(cut).collect()
        });
        cuts.await?
    }
}

/// What was committed at the cut, from this offset on. `PolicyViolation` if compaction has changed that since.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReadCut(pub PartitionId, pub PartitionCut, pub Offset);

impl Errand for ReadCut {
    /// Batches that name no producer, and the offset to go on from.
    type Answer = (Bytes, Offset);

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let Self(partition, PartitionCut { end, mut open, .. }, offset) = self;
        let partitions = vec![(FetchFrom { partition, offset, bytes_max: READ_BYTES }, None)];
        let fetch =
            Fetch { partitions, committed_only: false, bytes_min: 0, bytes_max: READ_BYTES, wait_ms: 0 };
        let fetched = read::fetch(&node, fetch).await?.remove(0);
        let look = node.inspect(move |shard| {
            let state = &shard.partition(partition)?.state;
            let aborted = Vec::from_iter(state.aborts(offset..end).map(|abort| abort.transaction));
            Ok::<_, ErrorCode>((state.start, shard.clean_end(partition), aborted))
        });
        let (start, clean_end, mut aborted) = look.await??;
        if start > offset {
            return Ok((Bytes::new(), start.min(end)));
        }
        if clean_end > open.iter().map(|each| each.first_offset).fold(end, Offset::min) {
            return Err(ErrorCode::PolicyViolation);
        }
        aborted.append(&mut open);
        let (records, mut filter) = (fetched?.records, CommittedFilter::new(aborted));
        let (mut kept, mut next) = (Vec::new(), offset);
        for batch in records
            .iter()
            .flat_map(|piece| batches(piece).flatten())
            .take_while(|batch| batch.base_offset() < end)
        {
            if filter.admits(&batch) && batch.record_count() > 0 {
                batch.copy_as(None, &mut kept);
            }
            next = batch.end_offset();
        }
        if next > offset { Ok((kept.into(), next)) } else { Err(ErrorCode::NotLeaderOrFollower) }
    }
}

/// For one partition, in order.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Import(pub Vec<Write>);

impl Errand for Import {
    type Answer = ();

    async fn run(self, node: Arc<Node>) -> Result<(), ErrorCode> {
        let refusals = Append(self.0, Writer::default()).run(node).await?;
        refusals.into_iter().flatten().next().map_or(Ok(()), |code| Err(code.0))
    }
}

/// All of one group.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PutOffsets(pub Vec<GroupOffset>);

impl Errand for PutOffsets {
    type Answer = ();

    async fn run(self, node: Arc<Node>) -> Result<(), ErrorCode> {
        node.sync().await?;
        let position = |each: &GroupOffset| {
            let position = group::Position {
                offset: each.offset,
                metadata: wire_text(&each.metadata),
                ..group::Position::NONE
            };
            let topic =
                node.catalog.topic(&each.topic).filter(|topic| topic.partition(each.partition).is_some());
            Some((topic?, each.partition, position))
        };
        let Some(GroupOffset { group, .. }) = self.0.first() else { return Ok(()) };
        let commit = group::Commit {
            group_id: wire_text(group),
            who: group::Identity::OUTSIDER,
            transaction: None,
            knows_epochs: false,
            retention_ms: None,
            positions: self.0.iter().filter_map(position).collect(),
        };
        node.ask_group(group, |reply| group::Request::Commit(commit, reply)).await?
    }
}
