//! A node's HTTP port: the API of `docs/http.md`, the schema registry, the metrics and the console.
//!
//! A request passes the guard against other sites' pages (`cross_site`), then gets its user and is checked for the right
//! that its row in `routes` names (`access`). Every refusal is a JSON [`Refusal`], apart from the registry's.

mod access;
mod backup;
mod bodies;
mod browse;
mod cluster;
mod console;
mod cross_site;
mod jobs;
mod listener;
mod metrics;
mod queries;
mod records;
mod refusal;
mod registry;
mod routes;
mod transforms;

use std::sync::{Arc, OnceLock};

use axum::extract::{DefaultBodyLimit, FromRef};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state};
use logmill_broker::Client;
use logmill_processor::Processor;
use tokio::net::TcpListener;

pub use bodies::BODY_BYTES_MAX;
pub use cluster::RebalanceRequest;
pub use jobs::{DeployRequest, Snapshot};
pub use queries::{Proposal, QueryRequest};
pub use refusal::Refusal;
use refusal::Reply;
#[doc(hidden)]
pub use routes::methods_and_paths;
pub use transforms::{TransformRequest, Wasm};

/// What the routes serve.
#[derive(Clone)]
pub struct Node {
    pub client: Client,
    /// Set once the node is ready. Until then only the routes about the cluster answer.
    pub processor: Arc<OnceLock<Processor>>,
    /// The names by which this machine is known.
    pub hosts: Arc<[String]>,
    /// A sentence for each port that is open to the network without protection.
    pub warnings: Arc<[String]>,
}

impl FromRef<Node> for Client {
    fn from_ref(node: &Node) -> Self {
        node.client.clone()
    }
}

impl FromRef<Node> for Processor {
    fn from_ref(node: &Node) -> Self {
        node.processor.get().expect("only a node that is ready serves this route").clone()
    }
}

/// Serves until dropped.
pub async fn serve(listener: TcpListener, node: Node) -> std::io::Result<()> {
    let listener = listener::Listener::new(listener, node.client.clone());
    let routes = routes::router(&node)
        .fallback(async |uri: Uri| {
            Reply::new(
                StatusCode::NOT_FOUND,
                format!("there is nothing at {}; /v1/openapi.json lists the routes", uri.path()),
            )
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Reply::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(from_fn(bodies::take_turns))
        .layer(from_fn_with_state(node.clone(), cross_site::guard))
        .with_state(node);
    axum::serve(listener, routes.into_make_service_with_connect_info::<listener::Peer>()).await
}
