//! `/v1/jobs`: deploys, shows, steers and deletes jobs.

use std::collections::BTreeMap;

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use logmill_broker::Client;
use logmill_broker::security::{Operation, Resource, User};
use logmill_processor::{DeployOptions, Deployment, Error, Explanation, JobStatus, Processor, job_id};
use serde::{Deserialize, Serialize};

use crate::access::{self, Right};
use crate::refusal::{Reply, blocking, refuse_query};
use crate::transforms::Wasm;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeployRequest {
    pub name: String,
    pub sql: String,
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// By the name of the file in `CREATE FUNCTION`.
    #[serde(default)]
    pub modules: BTreeMap<String, Wasm>,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_snapshot: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// Its id.
    pub snapshot: String,
}

pub(crate) async fn deploy(
    State(client): State<Client>,
    State(processor): State<Processor>,
    Extension(user): Extension<User>,
    query: RawQuery,
    body: Result<Json<DeployRequest>, JsonRejection>,
) -> Result<Json<Deployment>, Reply> {
    refuse_query(query)?;
    let Json(job) = body?;
    access::check(&client, &user, Right::Job(Operation::Write), &job.name)?;
    let deploy = move || {
        let options = DeployOptions {
            dry_run: job.dry_run,
            from_snapshot: job.from_snapshot.as_deref(),
            user: Some(&user),
        };
        let modules = job.modules.into_iter().map(|(file, wasm)| (file, wasm.0)).collect();
        processor.deploy(&job.name, &job.sql, &job.params, &modules, options)
    };
    blocking(deploy).await.map(Json)
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Pause,
    Resume,
    Drain,
    Snapshot,
    Replay,
}

pub(crate) async fn act(
    State(processor): State<Processor>,
    query: RawQuery,
    path: Result<Path<(String, Action)>, PathRejection>,
) -> Result<Response, Reply> {
    refuse_query(query)?;
    let Path((name, action)) = path?;
    blocking(move || -> Result<_, Error> {
        match action {
            Action::Pause => processor.pause(&name)?,
            Action::Resume => processor.resume(&name)?,
            Action::Drain => processor.drain(&name)?,
            Action::Snapshot => {
                return Ok(Json(Snapshot { snapshot: processor.snapshot(&name)? }).into_response());
            }
            Action::Replay => return Ok(Json(processor.replay(&name)?).into_response()),
        }
        Ok(Json(processor.status(&name)?).into_response())
    })
    .await
}

pub(crate) async fn list(
    State(client): State<Client>,
    State(processor): State<Processor>,
    Extension(user): Extension<User>,
) -> Result<Json<Vec<JobStatus>>, Reply> {
    let is_seen =
        move |name: &str| client.may(&user, Operation::Describe, Resource::transactional_id(&job_id(name)));
    blocking(move || {
        Ok::<_, Error>(Json(processor.list().into_iter().filter(|job| is_seen(&job.name)).collect()))
    })
    .await
}

pub(crate) async fn status(
    State(processor): State<Processor>,
    Path(name): Path<String>,
) -> Result<Json<JobStatus>, Reply> {
    blocking(move || processor.status(&name)).await.map(Json)
}

pub(crate) async fn explain(
    State(processor): State<Processor>,
    Path(name): Path<String>,
) -> Result<Json<Vec<Explanation>>, Reply> {
    blocking(move || processor.explain(&name)).await.map(Json)
}

pub(crate) async fn delete(
    State(processor): State<Processor>,
    query: RawQuery,
    Path(name): Path<String>,
) -> Result<StatusCode, Reply> {
    refuse_query(query)?;
    blocking(move || processor.delete(&name)).await.map(|()| StatusCode::NO_CONTENT)
}
