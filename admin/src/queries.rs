//! `/v1/queries`, whose answer goes on for as long as the query does, and the proposal of a table to query.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, RawQuery, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use logmill_broker::security::User;
use logmill_broker::threads::block_for;
use logmill_broker::{Client, Interrupt};
use logmill_processor::Processor;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::browse::find;
use crate::refusal::{Reply, blocking, refuse_query};

/// Chunks that a query may be ahead of its reader.
const AHEAD_MAX: usize = 4;
/// A reader that takes nothing for this long loses its query.
const READER_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueryRequest {
    pub sql: String,
    #[serde(default)]
    pub params: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub sql: String,
}

/// Ends the query with the response.
struct Reading(mpsc::Receiver<Vec<u8>>, Interrupt);

impl Drop for Reading {
    fn drop(&mut self) {
        self.1.raise();
    }
}

pub(crate) async fn run(
    State(processor): State<Processor>,
    Extension(user): Extension<User>,
    query: RawQuery,
    body: Result<Json<QueryRequest>, JsonRejection>,
) -> Result<impl IntoResponse, Reply> {
    refuse_query(query)?;
    let (Json(QueryRequest { sql, params }), (sender, chunks)) = (body?, mpsc::channel(AHEAD_MAX));
    let reading = Reading(chunks, Interrupt::default());
    let ending = reading.1.clone();
    let send =
        move |chunk| block_for(sender.send(chunk), Some(READER_PATIENCE)).is_some_and(|sent| sent.is_ok());
    blocking(move || processor.query(&sql, &params, &user)?.start(ending, send)).await?;
    let stream = futures_util::stream::unfold(reading, async |mut reading| {
        Some((Ok::<_, Infallible>(reading.0.recv().await?), reading))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(stream)))
}

pub(crate) async fn propose(
    State(client): State<Client>,
    State(processor): State<Processor>,
    Path(name): Path<String>,
) -> Result<Json<Proposal>, Reply> {
    blocking(move || {
        Ok::<_, Reply>(Json(Proposal { sql: processor.propose_table(&*find(&client, &name)?)? }))
    })
    .await
}
