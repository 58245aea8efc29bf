//! `/v1/transforms`, which deploys one. In all else a transform is a job.

use axum::extract::rejection::JsonRejection;
use axum::extract::{RawQuery, State};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use logmill_broker::Client;
use logmill_broker::security::{Operation, User};
use logmill_processor::{DeployOptions, Deployment, Processor, Transform};
use serde::{Deserialize, Serialize};

use crate::access::{self, Right};
use crate::refusal::{Reply, blocking, refuse_query};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformRequest {
    pub name: String,
    pub module: Wasm,
    pub transform: Transform,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_snapshot: Option<String>,
}

/// A module's file, which is Base64 in JSON.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Wasm(pub Vec<u8>);

impl TryFrom<String> for Wasm {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        BASE64_STANDARD.decode(text).map(Self).map_err(|error| format!("a module is not Base64: {error}"))
    }
}

impl Serialize for Wasm {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

pub(crate) async fn deploy(
    State(client): State<Client>,
    State(processor): State<Processor>,
    Extension(user): Extension<User>,
    query: RawQuery,
    body: Result<Json<TransformRequest>, JsonRejection>,
) -> Result<Json<Deployment>, Reply> {
    refuse_query(query)?;
    let Json(TransformRequest { name, module, transform, dry_run, from_snapshot }) = body?;
    access::check(&client, &user, Right::Job(Operation::Write), &name)?;
    let deploy = move || {
        processor.deploy_transform(
            &name,
            transform,
            module.0,
            DeployOptions { dry_run, from_snapshot: from_snapshot.as_deref(), user: Some(&user) },
        )
    };
    blocking(deploy).await.map(Json)
}
