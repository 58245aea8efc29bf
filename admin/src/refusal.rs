//! How a request is refused: a status, and JSON that says why.

use axum::Json;
use axum::extract::RawQuery;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use logmill_broker::security::Denied;
use logmill_processor::Error;
use logmill_protocol::ErrorCode;
use serde::{Deserialize, Serialize};

use crate::BODY_BYTES_MAX;

#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub error: String,
    /// The place of a fault in a job's SQL, in characters from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
}

pub(crate) struct Reply(StatusCode, Refusal);

impl Reply {
    pub(crate) fn new(status: StatusCode, error: impl ToString) -> Self {
        Self(status, Refusal { error: error.to_string(), line: None, column: None })
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.0
    }

    pub(crate) fn message(&self) -> &str {
        &self.1.error
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Sql(fault) => {
                let refusal =
                    Refusal { error: fault.message, line: Some(fault.line), column: Some(fault.column) };
                return Self(StatusCode::BAD_REQUEST, refusal);
            }
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::UnknownJob(_) => StatusCode::NOT_FOUND,
            Error::Denied(_) => StatusCode::FORBIDDEN,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<JsonRejection> for Reply {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Self::new(
                status,
                format!("the body is too large; public routes take {} MiB", BODY_BYTES_MAX >> 20),
            ),
            status @ StatusCode::UNSUPPORTED_MEDIA_TYPE => Self::new(status, rejection.body_text()),
            _ => Self::new(StatusCode::BAD_REQUEST, rejection.body_text()),
        }
    }
}

impl From<PathRejection> for Reply {
    fn from(rejection: PathRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<Denied> for Reply {
    fn from(denied: Denied) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("{denied}; `logmill acl create` gives a right"))
    }
}

impl From<logmill_broker::Refusal> for Reply {
    fn from(refusal: logmill_broker::Refusal) -> Self {
        let status = match refusal.code {
            ErrorCode::BrokerIdNotRegistered => StatusCode::NOT_FOUND,
            code if code.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, refusal)
    }
}

/// Ignoring `?dry_run=true` would do for real what was meant as a trial.
pub(crate) fn refuse_query(RawQuery(query): RawQuery) -> Result<(), Reply> {
    const CAUSE: &str = "this route takes no query; a deploy's options go in its body";
    if query.is_some() { Err(Reply::new(StatusCode::BAD_REQUEST, CAUSE)) } else { Ok(()) }
}

/// The broker's and the processor's calls block, so they run off the thread that answers `/readyz`.
pub(crate) async fn blocking<T: Send + 'static, E: Into<Reply> + Send + 'static>(
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Reply> {
    let outcome = tokio::task::spawn_blocking(call).await;
    outcome.map_err(|fault| Reply::new(StatusCode::INTERNAL_SERVER_ERROR, fault))?.map_err(Into::into)
}
