//! ElectLeaders, versions 0 to 2. The answer waits until the preferred replicas lead.
//!
//! Departure: there is no unclean election. A partition elects by itself as soon as a majority of it is up.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use logmill_protocol::ids::PartitionId;
use logmill_protocol::messages::elect_leaders_request::TopicPartitions;
use logmill_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use logmill_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};
use logmill_protocol::{ErrorCode, error_code, wire_text};

use super::{Api, Call};
use crate::catalog::{Catalog, Place};
use crate::cluster::MemberId;
use crate::errand::Prefer;
use crate::security::Operation;

const PREFERRED: i8 = 0;
const WAIT_MS_MAX: u64 = 10_000;

impl Api for ElectLeadersRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;
    const BYTES_MAX: usize = 1 << 20;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> ElectLeadersResponse {
        let (node, is_all) = (&call.node, self.topic_partitions.is_none());
        let allowed = call.check_cluster(Operation::Alter).map_err(ErrorCode::from);
        let asked = self.topic_partitions.or(allowed.is_err().then(Vec::new)).unwrap_or_else(|| {
            let whole = |topic: &std::sync::Arc<crate::Topic>| {
                TopicPartitions::default()
                    .with_topic(wire_text(&topic.name))
                    .with_partitions((0..topic.partitions).collect())
            };
            node.catalog.topics().iter().map(whole).collect()
        });
        let judged = Vec::from_iter(asked.iter().map(|asked| {
            let topic = node.catalog.topic(&asked.topic);
            let judge = |index: &i32| {
                let id = topic.as_ref()?.partition(*index)?;
                node.catalog.place(id, |place| Ok((id, present_leader(place, self.election_type)?)))
            };
            Vec::from_iter(asked.partitions.iter().map(|index| {
                allowed.and_then(|()| judge(index).unwrap_or(Err(ErrorCode::UnknownTopicOrPartition)))
            }))
        }));

        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        judged
            .iter()
            .flatten()
            .flatten()
            .for_each(|(id, leader)| by_leader.entry(*leader).or_default().push(*id));
        let awaited = Vec::from_iter(by_leader.values().flatten().copied());
        // The outcome is read from the catalog, whatever became of these.
        for (leader, partitions) in by_leader {
            let _ = node.errand(leader, None, Prefer(partitions)).await;
        }
        let wait_ms = (self.timeout_ms.max(0) as u64).min(WAIT_MS_MAX);
        let _ = node.until(wait_ms, move |catalog| awaited.iter().all(|id| is_preferred(catalog, *id))).await;

        let results = asked.into_iter().zip(judged).map(|(asked, judged)| {
            let elected = |(id, _)| {
                is_preferred(&node.catalog, id).then_some(()).ok_or(ErrorCode::PreferredLeaderNotAvailable)
            };
            let outcomes =
                asked.partitions.into_iter().zip(judged.into_iter().map(|judged| judged.and_then(elected)));
            // A request for all partitions hears only of those that needed an election.
            let told =
                outcomes.filter(|(_, outcome)| !is_all || *outcome != Err(ErrorCode::ElectionNotNeeded));
            let partitions = told.map(|(index, outcome)| {
                PartitionResult::default()
                    .with_partition_id(index)
                    .with_error_code(error_code(&outcome))
                    .with_error_message(None)
            });
            ReplicaElectionResult::default()
                .with_topic(asked.topic)
                .with_partition_result(partitions.collect())
        });
        ElectLeadersResponse::default()
            .with_error_code(if call.version >= 1 { error_code(&allowed) } else { 0 })
            .with_replica_election_results(results.collect())
    }
}

/// The member that is to hand over.
fn present_leader(place: &Place, election: i8) -> Result<MemberId, ErrorCode> {
    let preferred = place.placement.replicas[0].member();
    match place.leader {
        Some(leader) if election != PREFERRED || leader == preferred => Err(ErrorCode::ElectionNotNeeded),
        Some(leader) if place.in_sync.contains(&preferred) => Ok(leader),
        _ if election == PREFERRED => Err(ErrorCode::PreferredLeaderNotAvailable),
        _ => Err(ErrorCode::EligibleLeadersNotAvailable),
    }
}

fn is_preferred(catalog: &Catalog, id: PartitionId) -> bool {
    catalog.place(id, |place| place.leader == Some(place.placement.replicas[0].member())).unwrap_or(true)
}
