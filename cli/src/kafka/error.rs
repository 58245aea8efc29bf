//! The two failures that may pass if a request is tried again, and how they read.

use std::{fmt, io};

use logmill_protocol::{ErrorCode, StrBytes};

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the broker at {address} ({cause})")]
pub(super) struct Unreachable {
    address: String,
    cause: String,
    kind: io::ErrorKind,
}

impl Unreachable {
    pub(super) fn new(address: &str, cause: &io::Error) -> Self {
        let kind = cause.kind();
        let cause = match kind {
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it did not answer in time".to_owned(),
            io::ErrorKind::ConnectionRefused => "connection refused".to_owned(),
            _ => cause.to_string(),
        };
        Self { address: address.to_owned(), cause, kind }
    }

    pub(super) fn has_hung_up(&self) -> bool {
        use io::ErrorKind::*;
        matches!(self.kind, UnexpectedEof | ConnectionReset | BrokenPipe | InvalidData)
    }
}

/// An error code in a broker's answer.
#[derive(Debug, thiserror::Error)]
pub(crate) struct Refused {
    pub code: ErrorCode,
    message: Option<String>,
}

pub(crate) fn check(code: i16, message: Option<&StrBytes>) -> Result<(), Refused> {
    let message = message.filter(|text| !text.is_empty()).map(|text| text.trim_end_matches('.').to_owned());
    ErrorCode::try_from_code(code).map_or(Ok(()), |code| Err(Refused { code, message }))
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = match self.code {
            ErrorCode::TopicAlreadyExists => "it exists already; `logmill topic alter` changes it",
            ErrorCode::UnknownTopicOrPartition => "there is no such topic; see `logmill topic list`",
            ErrorCode::GroupIdNotFound => "there is no such group; see `logmill group list`",
            ErrorCode::NonEmptyGroup => "it has members; stop its consumers first",
            ErrorCode::TransactionalIdNotFound => "there is no such transactional id; see `logmill txn list`",
            ErrorCode::OffsetOutOfRange => "the offset is outside the log; see `logmill topic describe`",
            ErrorCode::MessageTooLarge => {
                "a record is larger than the topic's max.message.bytes; `logmill topic alter --set` raises it"
            }
            ErrorCode::TopicAuthorizationFailed
            | ErrorCode::GroupAuthorizationFailed
            | ErrorCode::ClusterAuthorizationFailed
            | ErrorCode::TransactionalIdAuthorizationFailed => {
                let lack =
                    self.message.clone().unwrap_or_else(|| format!("the user lacks a right ({})", self.code));
                return write!(f, "{lack}; `logmill acl create` gives a right");
            }
            ErrorCode::SaslAuthenticationFailed if let Some(message) = &self.message => message,
            code => {
                return match &self.message {
                    Some(message) => write!(f, "{message} ({code})"),
                    None => write!(f, "the broker answered {code}"),
                };
            }
        };
        f.write_str(advice)
    }
}

/// The broker's error code behind a failure, if there is one.
pub(crate) fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.code)
}

pub(super) fn may_pass(error: &anyhow::Error) -> bool {
    match code_of(error) {
        // The same bytes would be refused again.
        Some(ErrorCode::CorruptMessage) => false,
        Some(code) => code.is_retriable() || code == ErrorCode::ConcurrentTransactions,
        None => error.is::<Unreachable>(),
    }
}

impl From<ErrorCode> for Refused {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}
