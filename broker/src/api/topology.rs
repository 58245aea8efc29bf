//! The nodes and the places of partitions as Kafka's clients are told them, by Metadata and the requests like it.

use logmill_protocol::messages::BrokerId;

use crate::catalog::{Cluster, Place};
use crate::cluster::Member;
use crate::node::Node;

/// Kafka lists a broker that has crashed for about as long. If one vanishes before librdkafka has looked for the
/// coordinators that it had, that client waits for it without end.
pub(super) const STILL_LISTED_MS: u64 = 10_000;

/// The nodes that are up, or were after this time, by id.
pub(super) fn brokers(cluster: &Cluster, since_ms: u64) -> Vec<&Member> {
    let is_listed =
        |id| cluster.is_up(id) || cluster.lost_ms.get(&id).is_some_and(|lost_ms| *lost_ms > since_ms);
    let mut brokers = Vec::from_iter(cluster.present().filter(|member| is_listed(member.id)));
    brokers.sort_by_key(|member| member.node_id);
    brokers
}

/// Any node takes the controller's requests, so without a controller that is up this one stands in.
pub(super) fn controller(node: &Node, cluster: &Cluster) -> BrokerId {
    BrokerId(cluster.controller.filter(|id| cluster.is_up(*id)).map_or(node.id, |id| cluster.node_id(id)).0)
}

/// A partition's place in Kafka's terms.
pub(super) struct Whereabouts {
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Whereabouts {
    pub fn of(place: &Place, cluster: &Cluster) -> Self {
        let members = || place.placement.all().map(|replica| replica.member());
        Self {
            leader: place
                .leader
                .filter(|id| cluster.member(*id).is_some())
                .map(|id| BrokerId(cluster.node_id(id).0)),
            replicas: cluster.node_ids(members()),
            in_sync: cluster.node_ids(members().filter(|member| place.in_sync.contains(member))),
            offline: cluster.node_ids(members().filter(|member| !cluster.is_up(*member))),
        }
    }
}
