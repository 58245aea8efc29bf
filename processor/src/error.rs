//! Why a request to the processor was refused.

use logmill_sql::SqlError;

use crate::fault::Fault;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] SqlError),
    /// The request cannot work as it stands: a bad name, say, or a source topic that does not exist.
    #[error("{0}")]
    Invalid(String),
    /// The request is at odds with the job that already has this name.
    #[error("{0}")]
    Conflict(String),
    #[error("there is no job named {0:?}")]
    UnknownJob(String),
    /// The broker could not serve the request; it may work later.
    #[error("{0}")]
    Unavailable(String),
    /// The user lacks rights.
    #[error("{0}")]
    Denied(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Fatal(reason) => Self::Invalid(reason),
            Fault::Transient(reason) => Self::Unavailable(reason),
        }
    }
}
