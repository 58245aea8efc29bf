//! Taking a cut, and reading what lies before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};

use super::errands::{Cuts, GroupOffsets, IsCommitting, ReadCut};
use super::{Cut, PartitionCut, TopicCut};
use crate::cluster::MemberId;
use crate::controller::Refusal;
use crate::coordinator::Coordinator;
use crate::errand::{PATIENCE_MS, may_pass};
use crate::node::Node;
use crate::settings::Scope;
use crate::shard::Hold;
use crate::threads::block_on;
use crate::{Client, Topic};

/// Something has moved during the cut, so another is taken.
const DISTURBED: ErrorCode = ErrorCode::NotCoordinator;

impl Client {
    /// It also [holds compaction back](Self::hold_compaction).
    pub fn cut(&self) -> Result<Cut, Refusal> {
        let (node, deadline_ms) = (&self.node, self.now().steady_ms + 3 * PATIENCE_MS);
        let unsteady = |code| {
            Refusal::new(code, format!("no backup can begin ({code}); `logmill cluster health` shows why"))
        };
        loop {
            let (ticket, held) = (node.random_uuid().as_u64_pair().0, node.catalog.cluster().members_up());
            let cut = block_on(async {
                everywhere(node, &held, Hold::Commits(ticket)).await?;
                take(node, &held).await
            });
            match (cut, block_on(everywhere(node, &held, Hold::Release(ticket)))) {
                (Ok(cut), Ok(())) => return Ok(cut),
                (Err(code), _) | (_, Err(code)) => {
                    let may_pass = may_pass(code) || code == ErrorCode::UnknownTopicOrPartition;
                    if !may_pass || self.now().steady_ms > deadline_ms {
                        return Err(unsteady(code));
                    }
                    block_on(node.pause()).map_err(unsteady)?;
                }
            }
        }
    }

    /// For two minutes from now, on the nodes that are up.
    pub fn hold_compaction(&self) {
        let up = self.node.catalog.cluster().members_up();
        let _ = block_on(everywhere(&self.node, &up, Hold::Compaction));
    }

    /// Committed batches from `from` on, and where to go on. Records that have expired since the cut are passed over.
    pub fn read_cut(
        &self,
        partition: PartitionId,
        cut: PartitionCut,
        from: Offset,
    ) -> Result<(Bytes, Offset), Refusal> {
        block_on(self.node.at_leader(partition, ReadCut(partition, cut, from))).map_err(|code| match code {
            ErrorCode::PolicyViolation => {
                Refusal::new(code, "it was compacted during the backup; take another")
            }
            code => code.into(),
        })
    }
}

async fn everywhere(node: &Arc<Node>, members: &[MemberId], hold: Hold) -> Result<(), ErrorCode> {
    let mut outcome = Ok(());
    for answer in Vec::from_iter(members.iter().map(|member| node.errand(*member, None, hold))) {
        outcome =
            outcome.and(answer.await.and_then(|has_held| if has_held { Ok(()) } else { Err(DISTURBED) }));
    }
    outcome
}

async fn take(node: &Arc<Node>, held: &[MemberId]) -> Result<Cut, ErrorCode> {
    let coordinators = settled_coordinators(node).await?;
    let text = |(key, value): (String, Bytes)| (key, String::from_utf8_lossy(&value).into_owned());
    let documents = node.catalog.documents("").into_iter();
    let documents =
        documents.filter(|(key, _)| !key.starts_with(crate::net::DOCUMENT_PREFIX)).map(text).collect();
    // Before the partitions, so that no offset is past its partition's end.
    let mut offsets = Vec::new();
    for partition in partitions_of(node, Coordinator::Group) {
        offsets.extend(node.at_leader(partition, GroupOffsets(partition)).await?);
    }
    node.sync().await?;
    let topics = Vec::from_iter(node.catalog.topics().into_iter().filter(|topic| !topic.is_internal()));
    let mut cuts = cut_partitions(node, &topics).await?;
    let topics = Vec::from_iter(topics.iter().map(|topic| TopicCut {
        name: topic.name.to_string(),
        id: topic.id,
        replicas: topic.replicas,
        settings: topic.overrides.clone(),
        is_compacted: topic.config.compact,
        partitions: topic.all_partitions().filter_map(|id| cuts.remove(&id)).collect(),
    }));
    let were_held = coordinators.iter().all(|(member, _)| held.contains(member));
    if !were_held || settled_coordinators(node).await? != coordinators {
        return Err(DISTURBED);
    }
    Ok(Cut { settings: node.catalog.overrides(&Scope::Cluster), topics, offsets, documents })
}

fn partitions_of(node: &Node, kind: Coordinator) -> Vec<PartitionId> {
    node.catalog.topic(kind.topic_name()).iter().flat_map(|topic| topic.all_partitions()).collect()
}

/// Who leads each, once no commit is between its decision and its markers.
async fn settled_coordinators(node: &Arc<Node>) -> Result<Vec<(MemberId, LeaderEpoch)>, ErrorCode> {
    node.sync().await?;
    let (mut leaders, deadline_ms) = (Vec::new(), node.clock.now().steady_ms + PATIENCE_MS);
    for partition in partitions_of(node, Coordinator::Transaction) {
        leaders.push(loop {
            match node.at_leader(partition, IsCommitting(partition)).await? {
                (false, member, epoch) => break (member, epoch),
                _ if node.clock.now().steady_ms > deadline_ms => return Err(DISTURBED),
                _ => node.until(1, |_| false).await.map(drop)?,
            }
        });
    }
    Ok(leaders)
}

async fn cut_partitions(
    node: &Arc<Node>,
    topics: &[Arc<Topic>],
) -> Result<BTreeMap<PartitionId, PartitionCut>, ErrorCode> {
    let (mut shares, mut cuts) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for id in topics.iter().flat_map(|topic| topic.all_partitions()) {
        shares
            .entry(node.catalog.leader(id).ok_or(ErrorCode::NotLeaderOrFollower)?.member)
            .or_default()
            .push(id);
    }
    let answers =
        Vec::from_iter(shares.iter().map(|(leader, ids)| node.errand(*leader, None, Cuts(ids.clone()))));
    for (ids, answer) in shares.into_values().zip(answers) {
        cuts.extend(ids.into_iter().zip(answer.await?));
    }
    Ok(cuts)
}
