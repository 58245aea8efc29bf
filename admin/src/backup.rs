//! `/internal/...`: what `logmill backup` and `logmill restore` ask of a node. Both ends must be of one release.

use std::ops::Range;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::Method;
use logmill_broker::Client;
use logmill_broker::backup::{Cut, PartitionCut};
use logmill_broker::security::Operation;
use logmill_protocol::ids::{Offset, PartitionId, ProducerId, TopicId};

use crate::access::Right;
use crate::refusal::{Reply, blocking};
use crate::routes::{Route, route};

/// Room for the largest batch, and for the cut of the largest cluster.
const BODY_BYTES_MAX: usize = 256 << 20;

type Body<T> = Result<Json<T>, JsonRejection>;
/// With the producer, and the offsets from and up to.
type Stretch = (TopicId, i32, ProducerId, Offset, Offset);

/// A backup holds every record and every user, and a restore makes users, so both are for administrators.
pub(crate) fn routes() -> impl Iterator<Item = Route> {
    let right = Right::Cluster(Operation::Alter);
    let all = [
        route(Method::POST, "/internal/backup", right, cut),
        route(Method::POST, "/internal/backup/hold", right, hold),
        route(Method::POST, "/internal/backup/records", right, read),
        route(Method::POST, "/internal/restore", right, begin),
        route(Method::PUT, "/internal/restore", right, finish),
        route(Method::PUT, "/internal/restore/{topic}/{index}/{producer}/{from}/{until}", right, write),
    ];
    all.into_iter().map(|mut each| {
        each.serve = each.serve.route_layer(DefaultBodyLimit::max(BODY_BYTES_MAX));
        each
    })
}

async fn cut(State(client): State<Client>) -> Result<Json<Cut>, Reply> {
    blocking(move || client.cut()).await.map(Json)
}

async fn hold(State(client): State<Client>) -> Result<Json<()>, Reply> {
    blocking(move || {
        client.hold_compaction();
        Ok::<_, Reply>(())
    })
    .await
    .map(Json)
}

/// The answer is the offset to go on from, big-endian, and then batches.
async fn read(
    State(client): State<Client>,
    body: Body<(PartitionId, PartitionCut, Offset)>,
) -> Result<Vec<u8>, Reply> {
    let Json((partition, cut, from)) = body?;
    let (batches, next) = blocking(move || client.read_cut(partition, cut, from)).await?;
    Ok([&next.0.to_be_bytes()[..], &batches].concat())
}

async fn begin(
    State(client): State<Client>,
    body: Body<Cut>,
) -> Result<Json<(ProducerId, Vec<TopicId>)>, Reply> {
    let Json(cut) = body?;
    blocking(move || client.begin_restore(&cut)).await.map(Json)
}

async fn write(
    State(client): State<Client>,
    path: Result<Path<Stretch>, PathRejection>,
    batches: Bytes,
) -> Result<Json<()>, Reply> {
    let Path((topic, index, producer, start, end)) = path?;
    blocking(move || {
        client.restore_records((PartitionId { topic, index }, producer), Range { start, end }, &batches)
    })
    .await
    .map(Json)
}

async fn finish(State(client): State<Client>, body: Body<Cut>) -> Result<Json<()>, Reply> {
    let Json(cut) = body?;
    blocking(move || client.finish_restore(&cut)).await.map(Json)
}
