//! Repeats a request that the broker could not serve just then.
//!
//! Only requests that change nothing, or may be made twice, come here. A write that fails ends the task, and the
//! job tries again from its last commit.

use std::time::Duration;

use logmill_protocol::ErrorCode;

/// About a second in all.
const PAUSES_MS: [u64; 6] = [1, 4, 15, 60, 250, 700];

/// Kafka counts a missing topic as retriable, because a client's view may be old. A job's never is.
pub(crate) fn may_pass(code: ErrorCode) -> bool {
    code.is_retriable() && !matches!(code, ErrorCode::UnknownTopicOrPartition | ErrorCode::UnknownTopicId)
}

pub(crate) fn patiently<T>(mut request: impl FnMut() -> Result<T, ErrorCode>) -> Result<T, ErrorCode> {
    for pause_ms in PAUSES_MS {
        match request() {
            Err(code) if may_pass(code) => crate::threads::sleep(Duration::from_millis(pause_ms)),
            outcome => return outcome,
        }
    }
    request()
}

#[cfg(test)]
mod tests {
    use ErrorCode::{
        CoordinatorLoadInProgress, NotLeaderOrFollower, ProducerFenced, UnknownTopicOrPartition,
    };

    use super::*;

    #[test]
    fn only_an_error_that_may_pass_is_retried_and_not_for_ever() {
        let outcome = |errors: &[ErrorCode]| {
            let mut errors = errors.iter();
            patiently(|| errors.next().map_or(Ok(()), |&code| Err(code)))
        };
        assert_eq!(outcome(&[NotLeaderOrFollower, CoordinatorLoadInProgress]), Ok(()));
        assert_eq!(outcome(&[NotLeaderOrFollower, ProducerFenced]), Err(ProducerFenced));
        assert_eq!(outcome(&[UnknownTopicOrPartition]), Err(UnknownTopicOrPartition));
        assert_eq!(outcome(&[NotLeaderOrFollower; 7]), Err(NotLeaderOrFollower));
    }
}
