//! The console's files, which are part of the binary.

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::{Extension, Json};
use logmill_broker::security::User;
use serde_json::{Value, json};

use crate::Node;
use crate::refusal::Reply;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "chart.js",
    "dom.js",
    "format.js",
    "graph.js",
    "groups.js",
    "icon.svg",
    "job.js",
    "jobs.js",
    "main.js",
    "overview.js",
    "records.js",
    "results.js",
    "sql.js",
    "style.css",
    "topics.js",
];

pub(crate) async fn page() -> Html<&'static str> {
    Html(include_str!("../console/index.html"))
}

pub(crate) async fn file(Path(name): Path<String>) -> Result<impl IntoResponse, Reply> {
    let found = FILES.iter().find(|(own, _)| *own == name);
    let (_, text) = found.ok_or_else(|| Reply::new(StatusCode::NOT_FOUND, "the console has no such file"))?;
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, kind)], *text))
}

pub(crate) async fn session(State(node): State<Node>, Extension(user): Extension<User>) -> Json<Value> {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "node": node.client.node_id().0,
        "user": (!user.is_anonymous()).then_some(user.name),
        "warnings": node.warnings,
        "now_ms": node.client.now().wall_ms,
    }))
}
