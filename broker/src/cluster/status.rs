//! The cluster as one node sees it. These types are the JSON of the admin API.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MemberId, Standing};
use crate::catalog::{Catalog, Cluster, Place, Topic};

/// Of each kind of partition in trouble, this many are named.
const NAMED_MAX: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub cluster_id: String,
    /// Whether there is a controller, no node is down, and no partition is leaderless or behind.
    pub healthy: bool,
    /// The node that answered.
    pub seen_from: i32,
    pub controller: Option<i32>,
    pub nodes: Vec<NodeStatus>,
    pub partitions: usize,
    pub leaderless: usize,
    /// Those that have a leader, and a replica that is down or not in sync. A new replica does not count.
    pub behind: usize,
    pub moving: usize,
    /// The first 100 leaderless partitions, and the first 100 that are behind.
    pub troubled: Vec<PartitionHealth>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub id: i32,
    /// Where clients connect.
    pub address: String,
    pub peer_address: Option<String>,
    pub rack: Option<String>,
    pub state: NodeState,
    pub decommissioning: bool,
    /// The latest version of the peer protocol that it speaks.
    pub protocol: u16,
    pub replicas: usize,
    pub leaders: usize,
    /// Its replicas that are not in sync with their leader.
    pub behind: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Up,
    /// It is handing its leaderships over, because it is stopping or its disk does not answer.
    Draining,
    Down,
    /// A data folder whose node came back with another. It is listed while partitions still count on it.
    Replaced,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionHealth {
    pub topic: String,
    pub partition: i32,
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

impl PartitionHealth {
    pub(crate) fn of(topic: &Topic, partition: i32, place: &Place, cluster: &Cluster) -> Self {
        Self {
            topic: topic.name.to_string(),
            partition,
            leader: place.leader.map(|member| cluster.node_id(member).0),
            replicas: cluster.node_ids(place.placement.all().map(|replica| replica.member())),
            in_sync: cluster.node_ids(place.in_sync.iter().copied()),
        }
    }
}

/// A partition's replicas before and after a rebalance. The first is the preferred leader.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub topic: String,
    pub partition: i32,
    pub from: Vec<i32>,
    pub to: Vec<i32>,
}

pub(crate) fn status(catalog: &Catalog) -> ClusterStatus {
    let cluster = catalog.cluster();
    let present = cluster.members.iter().filter(|(_, standing)| *standing != Standing::Retired);
    let mut nodes: BTreeMap<MemberId, _> = present
        .map(|(member, standing)| {
            let state = match standing {
                Standing::Replaced => NodeState::Replaced,
                _ if cluster.is_fit(member.id) => NodeState::Up,
                _ if cluster.is_up(member.id) => NodeState::Draining,
                _ => NodeState::Down,
            };
            let node = NodeStatus {
                id: member.node_id.0,
                address: crate::net::address(&member.host, member.port),
                peer_address: member.peer_address.clone(),
                rack: member.rack.clone(),
                state,
                decommissioning: *standing == Standing::Leaving,
                protocol: member.version,
                replicas: 0,
                leaders: 0,
                behind: 0,
            };
            (member.id, node)
        })
        .collect();
    let (mut leaderless, mut behind, mut moving, mut troubled) = (0, 0, 0, Vec::new());
    for topic in catalog.topics() {
        for (place, partition) in catalog.places(&topic).into_iter().zip(0..) {
            let is_behind = |member| place.leader.is_some() && !place.in_sync.contains(&member);
            for member in place.placement.all().map(|replica| replica.member()) {
                let Some(node) = nodes.get_mut(&member) else { continue };
                node.replicas += 1;
                node.leaders += usize::from(place.leader == Some(member));
                node.behind += usize::from(is_behind(member));
            }
            moving += usize::from(place.placement.is_moving());
            let count = match place.leader {
                None => &mut leaderless,
                Some(_) if place.lacks_replicas() => &mut behind,
                Some(_) => continue,
            };
            *count += 1;
            troubled.extend(
                (*count <= NAMED_MAX).then(|| PartitionHealth::of(&topic, partition, &place, &cluster)),
            );
        }
    }
    let mut nodes = Vec::from_iter(nodes.into_values());
    nodes.sort_by_key(|node| (node.id, node.state == NodeState::Replaced));
    let all_up = nodes.iter().all(|node| node.state == NodeState::Up);
    ClusterStatus {
        cluster_id: catalog.cluster_id(),
        healthy: cluster.controller.is_some() && all_up && leaderless + behind == 0,
        seen_from: catalog.node_id().0,
        controller: cluster.controller.map(|member| cluster.node_id(member).0),
        nodes,
        partitions: catalog.partition_count(),
        leaderless,
        behind,
        moving,
        troubled,
    }
}
