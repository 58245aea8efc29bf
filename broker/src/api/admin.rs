//! What the admin requests share.

use std::collections::{BTreeMap, BTreeSet};

use logmill_protocol::ids::NodeId;
use logmill_protocol::messages::BrokerId;
use logmill_protocol::{ErrorCode, StrBytes, wire_text};

use crate::cluster::Holders;
use crate::controller::Refusal;
use crate::node::Node;

/// The error code and message of a result.
pub(super) fn verdict<T>(outcome: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    match outcome {
        Ok(_) => (0, None),
        Err(refusal) => (refusal.code.code(), Some(wire_text(&refusal.message))),
    }
}

pub(super) fn invalid_request(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

/// The first of each, in order.
pub(super) fn distinct<T: Clone + Ord>(mut ids: Vec<T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    ids
}

/// The first item with each key, in order, with a refusal if the key came again.
pub(super) fn once_each<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<(T, Result<(), Refusal>)> {
    let mut places = BTreeMap::new();
    let mut distinct: Vec<(T, Result<(), Refusal>)> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some((_, unique)) => *unique = Err(invalid_request("the request names this topic twice")),
            None => distinct.push((item, Ok(()))),
        }
    }
    distinct
}

/// The members behind the replicas that a client chose for one partition.
pub(super) fn holders(node: &Node, replicas: &[BrokerId]) -> Result<Holders, Refusal> {
    let (cluster, mut holders) = (node.catalog.cluster(), Holders::new());
    let refusal = |fault: String| Refusal::new(ErrorCode::InvalidReplicaAssignment, fault);
    for BrokerId(id) in replicas {
        let member = cluster.active().find(|member| member.node_id == NodeId(*id));
        let member = member.ok_or_else(|| refusal(format!("there is no node {id} that takes replicas")))?.id;
        if holders.contains(&member) {
            return Err(refusal(format!("node {id} is named twice among a partition's replicas")));
        }
        holders.push(member);
    }
    if holders.is_empty() {
        Err(refusal("a partition needs at least one replica".to_owned()))
    } else {
        Ok(holders)
    }
}

/// Likewise for several partitions, each of which must have `count` replicas.
pub(super) fn all_holders<'a>(
    node: &Node,
    partitions: impl Iterator<Item = &'a Vec<BrokerId>>,
    mut count: Option<usize>,
) -> Result<Vec<Holders>, Refusal> {
    let check =
        |replicas: &Vec<BrokerId>| match (holders(node, replicas)?, *count.get_or_insert(replicas.len())) {
            (holders, count) if holders.len() == count => Ok(holders),
            (_, count) => Err(Refusal::new(
                ErrorCode::InvalidReplicaAssignment,
                format!("each partition of this topic needs {count} replicas"),
            )),
        };
    partitions.map(check).collect()
}
