//! Deploys, deletions and snapshots take turns across the cluster, since they share modules and make topics.
//!
//! The turn is a document that names its holder. It is taken from a holder that is down, and such a node may only
//! have been paused. So a holder checks that it still has the turn, after it has chosen what to destroy.

use std::time::Duration;

use bytes::Bytes;
use logmill_broker::Client;
use logmill_protocol::ids::NodeId;

use super::definition::sync;
use crate::fault::Fault;

const KEY: &str = "job-turn";
const WAIT_MS_MAX: u64 = 60_000;
const POLL: Duration = Duration::from_millis(20);

/// It is given back when it is dropped. Only one thread of a node may ask for it at a time.
pub(super) struct Turn<'a>(&'a Client);

fn mark(node: NodeId) -> Bytes {
    node.to_string().into()
}

impl<'a> Turn<'a> {
    pub(super) fn take(client: &'a Client) -> Result<Self, Fault> {
        let (own, deadline) = (client.node_id(), client.now().steady_ms + WAIT_MS_MAX);
        loop {
            sync(client)?;
            let held = client.document(KEY);
            match client.nodes().into_iter().find(|&node| node != own && held == Some(mark(node))) {
                Some(holder) if client.now().steady_ms > deadline => {
                    return Err(Fault::Transient(format!(
                        "node {holder} is busy with a change to a job; try again"
                    )));
                }
                Some(_) => crate::threads::sleep(POLL),
                None => {
                    let swapped = client.swap_document(KEY, held, Some(mark(own)));
                    if swapped.map_err(|refusal| Fault::refused("jobs cannot be changed now", &refusal))? {
                        return Ok(Self(client));
                    }
                }
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        sync(self.0)?;
        match self.0.document(KEY) == Some(mark(self.0.node_id())) {
            true => Ok(()),
            false => Err(Fault::Transient("this node was taken for lost during the change".into())),
        }
    }

    /// For a turn that a crash or an error left with this node.
    pub(super) fn give_back_stray(client: &Client) {
        if client.document(KEY) == Some(mark(client.node_id())) {
            drop(Turn(client));
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.swap_document(KEY, Some(mark(self.0.node_id())), None) {
            tracing::debug!(%error, "the turn to change jobs is given back later");
        }
    }
}
