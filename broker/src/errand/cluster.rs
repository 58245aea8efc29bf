//! Errands for the controller's leader, and for a node as such.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::PartitionId;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use super::Errand;
use crate::controller::{self, Applied, Refusal};
use crate::node::{Node, STOPPING};
use crate::shard::Command;

/// Calls of services that run on a node at once, each on a thread. Further ones are refused.
const CALLS_MAX: usize = 256;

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

type Handler = Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>;

/// What the rest of the process answers for other nodes, by name.
pub(crate) struct Services {
    handlers: RwLock<BTreeMap<&'static str, Handler>>,
    calls: Arc<Semaphore>,
}

impl Default for Services {
    fn default() -> Self {
        Self { handlers: RwLock::default(), calls: Arc::new(Semaphore::new(CALLS_MAX)) }
    }
}

impl Services {
    pub fn put(&self, name: &'static str, handler: Handler) {
        self.handlers.write().expect("no thread panics while it holds the services").insert(name, handler);
    }

    /// A handler may hold a client, and through it the node.
    pub fn clear(&self) {
        let handlers = std::mem::take(
            &mut *self.handlers.write().expect("no thread panics while it holds the services"),
        );
        drop(handlers);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Service {
    pub name: String,
    pub request: Bytes,
}

impl Errand for Service {
    type Answer = Bytes;

    async fn run(self, node: Arc<Node>) -> Result<Bytes, ErrorCode> {
        let Services { handlers, calls } = &node.services;
        let handler =
            handlers.read().expect("no thread panics while it holds the services").get(&*self.name).cloned();
        let handler = handler.ok_or(ErrorCode::CoordinatorNotAvailable)?;
        let place = calls.clone().try_acquire_owned().map_err(|_| ErrorCode::ThrottlingQuotaExceeded)?;
        let (reply, answer) = oneshot::channel();
        let call = move || drop((reply.send(handler(self.request)), place));
        crate::threads::spawn(std::thread::Builder::new().name("service".to_owned()), call)
            .map_err(|_| ErrorCode::ThrottlingQuotaExceeded)?;
        answer.await.map_err(|_| ErrorCode::UnknownServerError)
    }
}
