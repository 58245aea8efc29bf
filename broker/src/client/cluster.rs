//! The client's view of the other nodes, and the operator's changes to them.

use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{NodeId, PartitionId};

use super::{Client, Interrupt, block_on};
use crate::cluster::plan::Planner;
use crate::cluster::{self, ClusterStatus, Move};
use crate::controller::{Command, Refusal};
use crate::errand::Service;
use crate::settings::topic::Edit;
use crate::settings::{MOVE_RATES, Scope};

/// Of a service's request, and of its answer.
const SERVICE_BYTES_MAX: usize = 100 << 20;

/// What this node believes of the others may be out of date, most of all after it was paused.
impl Client {
    pub fn node_id(&self) -> NodeId {
        self.node.id
    }

    /// Those that can take work, in order: they serve, and are neither stopping nor being decommissioned.
    pub fn nodes(&self) -> Vec<NodeId> {
        let cluster = self.node.catalog.cluster();
        let mut nodes =
            Vec::from_iter(cluster.active().filter(|each| cluster.is_fit(each.id)).map(|each| each.node_id));
        nodes.sort_unstable();
        nodes
    }

    pub fn leader(&self, partition: PartitionId) -> Option<NodeId> {
        self.node.catalog.leader(partition).map(|leader| self.node.catalog.cluster().node_id(leader.member))
    }

    /// The node that leads the controller.
    pub fn controller(&self) -> Option<NodeId> {
        let cluster = self.node.catalog.cluster();
        cluster.controller.map(|member| cluster.node_id(member))
    }

    /// Returns once topics and documents show every change that was committed before the call.
    pub fn sync(&self) -> Result<(), ErrorCode> {
        block_on(self.node.sync())
    }

    /// Rises whenever a topic, a document, a leader or [`nodes`](Self::nodes) changes.
    pub fn changes(&self) -> u64 {
        self.node.catalog.changes()
    }

    /// Returns once [`changes`](Self::changes) has passed `seen`, or after `wait_ms`.
    pub fn wait_for_change(&self, seen: u64, wait_ms: u64, interrupt: &Interrupt) {
        let _ = interrupt.block_on(self.node.until(wait_ms, move |catalog| catalog.changes() != seen));
    }

    /// Answers [`ask`](Self::ask) under this name, on a thread for each call.
    pub fn serve(&self, name: &'static str, handler: impl Fn(Bytes) -> Bytes + Send + Sync + 'static) {
        self.node.services.put(name, Arc::new(handler));
    }

    /// Calls a service of any node. After `NotEnoughReplicasAfterAppend` it is not known whether it ran.
    pub fn ask(&self, node: NodeId, name: &str, request: Bytes) -> Result<Bytes, ErrorCode> {
        if request.len() > SERVICE_BYTES_MAX {
            return Err(ErrorCode::MessageTooLarge);
        }
        let member = self.node.catalog.cluster().named(node).ok_or(ErrorCode::BrokerNotAvailable)?.id;
        block_on(self.node.errand(member, None, Service { name: name.to_owned(), request }))
    }

    /// It needs no other node, so it also answers when most are down.
    pub fn cluster_status(&self) -> ClusterStatus {
        cluster::status(&self.node.catalog)
    }

    /// Begins to move all replicas off a node, or with `is_wanted` false stops doing so.
    pub fn decommission(&self, node_id: NodeId, is_wanted: bool) -> Result<(), Refusal> {
        self.control(Command::Decommission { node_id, is_wanted })
    }

    /// Begins the moves that even the cluster out. `rate` is the new limit on each node's copying, in bytes a second.
    pub fn rebalance(&self, dry_run: bool, rate: Option<u64>) -> Result<Vec<Move>, Refusal> {
        let catalog = &self.node.catalog;
        self.sync()?;
        let (moves, cluster) = (Planner::new(catalog).rebalance(), catalog.cluster());
        let described = moves.iter().filter_map(|(id, holders)| {
            Some(Move {
                topic: catalog.topic_by_id(id.topic)?.name.to_string(),
                partition: id.index,
                from: cluster.node_ids(catalog.place(*id, |place| place.placement.holders())?),
                to: cluster.node_ids(holders.iter().copied()),
            })
        });
        let described = described.collect();
        if let Some(rate) = rate.filter(|_| !dry_run) {
            let edits = [(MOVE_RATES[0].to_owned(), Edit::Set(rate.to_string()))].into();
            self.control(Command::Configure { scope: Scope::Cluster, from_scratch: false, edits })?;
        }
        if !dry_run && !moves.is_empty() {
            self.control(Command::Reassign(moves))?;
        }
        Ok(described)
    }
}
