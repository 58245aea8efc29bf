//! `/v1/cluster`: what is down, behind or leaderless, and moving replicas between nodes.

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, RawQuery, State};
use axum::http::{Method, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use logmill_broker::{Client, ClusterStatus, Move};
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::NodeId;
use serde::{Deserialize, Serialize};

use crate::jobs::refuse_query;
use crate::refusal::Reply;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RebalanceRequest {
    #[serde(default)]
    pub dry_run: bool,
    /// The bytes a second that each node copies for new replicas, from now on.
    #[serde(default)]
    pub rate: Option<u64>,
}

/// They need no jobs, so they are served while a node still waits for the others.
pub(crate) fn routes<S>(client: Client) -> Router<S> {
    Router::new()
        .route("/v1/cluster", get(status))
        .route("/v1/cluster/rebalance", post(rebalance))
        .route("/v1/cluster/nodes/{id}/decommission", post(decommission).delete(decommission))
        .with_state(client)
}

async fn status(State(client): State<Client>) -> Result<Json<ClusterStatus>, Reply> {
    blocking(move || Ok(client.cluster_status())).await
}

async fn rebalance(
    State(client): State<Client>,
    query: RawQuery,
    body: Result<Json<RebalanceRequest>, JsonRejection>,
) -> Result<Json<Vec<Move>>, Reply> {
    refuse_query(query)?;
    let Json(RebalanceRequest { dry_run, rate }) = body?;
    blocking(move || client.rebalance(dry_run, rate)).await
}

async fn decommission(
    State(client): State<Client>,
    method: Method,
    query: RawQuery,
    id: Result<Path<i32>, PathRejection>,
) -> Result<Json<ClusterStatus>, Reply> {
    refuse_query(query)?;
    let Path(id) = id?;
    blocking(move || {
        client.decommission(NodeId(id), method == Method::POST).map(|()| client.cluster_status())
    })
    .await
}

pub(crate) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, logmill_broker::Refusal> + Send + 'static,
) -> Result<Json<T>, Reply> {
    let outcome = tokio::task::spawn_blocking(call).await;
    outcome.map_err(|fault| Reply::new(StatusCode::INTERNAL_SERVER_ERROR, fault))?.map(Json).map_err(
        |refusal| {
            let status = match refusal.code {
                ErrorCode::BrokerIdNotRegistered => StatusCode::NOT_FOUND,
                code if code.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::CONFLICT,
            };
            Reply::new(status, refusal)
        },
    )
}
