//! Errands for the controller's leader, and for a node as such.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::PartitionId;
use serde::{Deserialize, Serialize};

use super::Errand;
use crate::controller::{self, Applied, Refusal};
use crate::node::{Node, STOPPING};
use crate::shard::Command;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Control(pub controller::Command);

impl Errand for Control {
    /// With the index that a catalog must have reached to show it.
    type Answer = (Result<Applied, Refusal>, u64);

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        node.send(|reply| Command::Control(self.0, reply)).await.map_err(|_| ErrorCode::RequestTimedOut)?
    }
}

/// Has a node hand these partitions to their preferred leaders.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prefer(pub Vec<PartitionId>);

impl Errand for Prefer {
    type Answer = ();

    async fn run(self, node: Arc<Node>) -> Result<(), ErrorCode> {
        node.commands.send(Command::Prefer(self.0)).map_err(|_| STOPPING)
    }
}
