//! A node's HTTP API, as `docs/http.md` describes it.
//!
//! Every refusal is a JSON [`Refusal`], apart from those of the schema `registry`. The API has no authentication, so it refuses whatever a web
//! page asks a browser to send.

mod backup;
mod cluster;
mod jobs;
mod limits;
mod refusal;
mod registry;
mod transforms;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use logmill_broker::Client;
use logmill_processor::Processor;
use tokio::net::TcpListener;

pub use cluster::RebalanceRequest;
pub use jobs::{DeployRequest, Snapshot};
pub use refusal::Refusal;
use refusal::Reply;
pub use transforms::{TransformRequest, Wasm};

/// The largest request body, which has room for the largest module.
pub const BODY_BYTES_MAX: usize = 48 << 20;

/// Serves until dropped, for a node that still waits for others. It keeps no connection open.
pub async fn serve_waiting(listener: TcpListener, client: Client) -> std::io::Result<()> {
    let waiting =
        "the node is waiting for the rest of its cluster; `logmill cluster nodes` shows which it reaches";
    let routes = cluster::routes(client)
        .fallback(async move || Reply::new(StatusCode::SERVICE_UNAVAILABLE, waiting))
        .layer(middleware::from_fn(refuse_web_pages))
        .layer(middleware::map_response(async |response: Response| {
            ([(header::CONNECTION, "close")], response)
        }));
    axum::serve(limits::Listener::from(listener), routes).await
}

/// Serves until dropped. Call it once the node is ready, since that is what `/readyz` then says.
pub async fn serve(listener: TcpListener, client: Client, processor: Processor) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/readyz", get(async || "ready\n"))
        .route("/v1/jobs", get(jobs::list).post(jobs::deploy))
        .route("/v1/jobs/{name}", get(jobs::status).delete(jobs::delete))
        .route("/v1/jobs/{name}/plan", get(jobs::explain))
        .route("/v1/jobs/{name}/{action}", post(jobs::act))
        .route("/v1/transforms", post(transforms::deploy))
        .merge(backup::routes(client.clone()))
        .merge(cluster::routes(client))
        .merge(registry::routes())
        .fallback(async |uri: Uri| {
            let message = format!(
                "there is nothing at {}; the routes are /readyz, /v1/cluster, /v1/jobs, /v1/transforms and /subjects",
                uri.path()
            );
            Reply::new(StatusCode::NOT_FOUND, message)
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Reply::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(middleware::from_fn(limits::take_turns))
        .layer(middleware::from_fn(refuse_web_pages))
        .with_state(processor);
    axum::serve(limits::Listener::from(listener), routes).await
}

/// A browser names a page's origin on every request that can change something, and no page can stop it.
/// The node serves no page of its own, so any origin is foreign. Comparing it with `Host` would let in
/// a site that has pointed its own name at this address.
async fn refuse_web_pages(request: Request, next: Next) -> Result<Response, Reply> {
    if request.headers().contains_key(header::ORIGIN) {
        let message = "web pages may not use this API; send the request without an Origin header";
        return Err(Reply::new(StatusCode::FORBIDDEN, message));
    }
    Ok(next.run(request).await)
}
