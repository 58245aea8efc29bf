//! Why a running job stopped short. A bad record is not a fault: it is a dead letter.

use std::fmt::Display;

use arrow::error::ArrowError;
use logmill_broker::Refusal;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub(crate) enum Fault {
    /// Running again would end the same way, so the job fails.
    #[error("{0}")]
    Fatal(String),
    /// The job goes back to its last commit and tries again.
    #[error("{0}")]
    Transient(String),
}

impl Fault {
    /// The broker refused a request, whose failure `what` describes.
    pub(crate) fn refused(what: impl Display, refusal: &Refusal) -> Self {
        let reason = format!("{what}: {refusal}");
        if refusal.code.is_retriable() { Self::Transient(reason) } else { Self::Fatal(reason) }
    }

    pub(crate) fn node_is_stopping() -> Self {
        Self::Transient("the node is stopping".into())
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::Fatal(error.to_string())
    }
}
