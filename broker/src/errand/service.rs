//! Services: handlers that the rest of the process puts under a name, and that any node can call.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use super::Errand;
use crate::node::Node;

/// Calls of services that run on a node at once, each on a thread. Further ones are refused.
const CALLS_MAX: usize = 256;
const UNPOISONED: &str = "no thread panics while it holds the services";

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
        self.handlers.write().expect(UNPOISONED).insert(name, handler);
    }

    /// A handler may hold a client, and through it the node.
    pub fn clear(&self) {
        // They are dropped once the lock is free.
        let handlers = std::mem::take(&mut *self.handlers.write().expect(UNPOISONED));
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
        let handler = handlers.read().expect(UNPOISONED).get(&*self.name).cloned();
        let handler = handler.ok_or(ErrorCode::CoordinatorNotAvailable)?;
        let place = calls.clone().try_acquire_owned().map_err(|_| ErrorCode::ThrottlingQuotaExceeded)?;
        let (reply, answer) = oneshot::channel();
        let call = move || drop((reply.send(handler(self.request)), place));
        crate::threads::spawn(std::thread::Builder::new().name("service".to_owned()), call)
            .map_err(|_| ErrorCode::ThrottlingQuotaExceeded)?;
        answer.await.map_err(|_| ErrorCode::UnknownServerError)
    }
}
