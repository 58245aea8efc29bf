//! `/v1/cluster`: what is down, behind or leaderless, and moving replicas between nodes.

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, RawQuery, State};
use axum::http::Method;
use logmill_broker::{Client, ClusterStatus, Move};
use logmill_protocol::ids::NodeId;
use serde::{Deserialize, Serialize};

use crate::refusal::{Reply, blocking, refuse_query};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RebalanceRequest {
    #[serde(default)]
    pub dry_run: bool,
    /// The bytes a second that each node copies for new replicas, from now on.
    #[serde(default)]
    pub rate: Option<u64>,
}

pub(crate) async fn status(State(client): State<Client>) -> Result<Json<ClusterStatus>, Reply> {
    blocking(move || Ok::<_, Reply>(client.cluster_status())).await.map(Json)
}

pub(crate) async fn rebalance(
    State(client): State<Client>,
    query: RawQuery,
    body: Result<Json<RebalanceRequest>, JsonRejection>,
) -> Result<Json<Vec<Move>>, Reply> {
    refuse_query(query)?;
    let Json(RebalanceRequest { dry_run, rate }) = body?;
    blocking(move || client.rebalance(dry_run, rate)).await.map(Json)
}

pub(crate) async fn decommission(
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
    .map(Json)
}
