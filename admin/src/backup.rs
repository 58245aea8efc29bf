//! `/internal/...`: what `logmill backup` and `logmill restore` ask of a node. Both ends must be of one release.

use std::ops::Range;

use axum::body::Bytes;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::{post, put};
use axum::{Json, Router};
use logmill_broker::Client;
use logmill_broker::backup::{Cut, PartitionCut};
use logmill_protocol::ids::{Offset, PartitionId, ProducerId, TopicId};

use crate::cluster::blocking;
use crate::refusal::Reply;

/// Room for the largest batch, and for the cut of the largest cluster.
const BODY_BYTES_MAX: usize = 256 << 20;

type Body<T> = Result<Json<T>, JsonRejection>;
/// With the producer, and the offsets from and up to.
type Stretch = (TopicId, i32, ProducerId, Offset, Offset);

pub(crate) fn routes<S>(client: Client) -> Router<S> {
    Router::new()
        .route(
            "/internal/backup",
            post(async |State(client): State<Client>| blocking(move || client.cut()).await),
        )
        .route("/internal/backup/hold", post(hold))
        .route("/internal/backup/records", post(read))
        .route("/internal/restore", post(begin).put(finish))
        .route("/internal/restore/{topic}/{index}/{producer}/{from}/{until}", put(write))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .with_state(client)
}

async fn hold(State(client): State<Client>) -> Result<Json<()>, Reply> {
    blocking(move || {
        client.hold_compaction();
        Ok(())
    })
    .await
}

/// The answer is the offset to go on from, big-endian, and then batches.
async fn read(
    State(client): State<Client>,
    body: Body<(PartitionId, PartitionCut, Offset)>,
) -> Result<Vec<u8>, Reply> {
    let Json((partition, cut, from)) = body?;
    let Json((batches, next)) = blocking(move || client.read_cut(partition, cut, from)).await?;
    Ok([&next.0.to_be_bytes()[..], &batches].concat())
}

async fn begin(
    State(client): State<Client>,
    body: Body<Cut>,
) -> Result<Json<(ProducerId, Vec<TopicId>)>, Reply> {
    let Json(cut) = body?;
    blocking(move || client.begin_restore(&cut)).await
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
}

async fn finish(State(client): State<Client>, body: Body<Cut>) -> Result<Json<()>, Reply> {
    let Json(cut) = body?;
    blocking(move || client.finish_restore(&cut)).await
}
