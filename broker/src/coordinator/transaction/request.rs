//! What the transaction coordinator can be asked.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::Outcome;
use logmill_protocol::ids::{PartitionId, Producer, ProducerId};

use super::state::{NextEpoch, Phase, Transaction};
use crate::coordinator::machine::{Asker, Claim, Effect, Reply, Step};

/// The longest string that Kafka's protocol has.
const TRANSACTIONAL_ID_BYTES_MAX: usize = i16::MAX as usize;

pub(crate) type Answer<T> = Reply<Result<T, ErrorCode>>;

pub(crate) enum Request {
    /// Starts a producer, after aborting whatever its predecessor left open.
    Init {
        transactional_id: Arc<str>,
        timeout_ms: i32,
        /// A running producer that wants a new epoch names itself.
        expected: Option<Producer>,
        /// An unused id, for a new transactional id or one that has run out of epochs.
        spare: ProducerId,
        reply: Answer<Producer>,
    },
    AddPartitions {
        transactional_id: Arc<str>,
        producer: Producer,
        partitions: Vec<PartitionId>,
        reply: Answer<()>,
    },
    /// Answered, once the markers are committed, with the producer of the next transaction.
    End {
        transactional_id: Arc<str>,
        producer: Producer,
        outcome: Outcome,
        next_epoch: NextEpoch,
        reply: Answer<Producer>,
    },
    /// An operator ends the producer's open transaction, as its timeout would.
    Abort {
        transactional_id: Arc<str>,
        producer: Producer,
        reply: Answer<Producer>,
    },
    /// Answered by [`Effect::Admitted`]. A partition outside the transaction is
    /// `TransactionAbortable`, which older clients know as `InvalidTxnState`.
    Admit {
        claim: Claim,
        partition: PartitionId,
        asker: Asker,
    },
    MarkersWritten {
        transactional_id: Arc<str>,
    },
    Describe {
        transactional_id: Arc<str>,
        reply: Answer<Transaction>,
    },
    List {
        reply: Reply<Vec<Listing>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listing {
    pub transactional_id: Arc<str>,
    pub producer_id: ProducerId,
    pub phase: Phase,
    pub started_ms: i64,
}

impl Request {
    pub(super) fn transactional_id(&self) -> Option<&Arc<str>> {
        match self {
            Self::Init { transactional_id, .. }
            | Self::AddPartitions { transactional_id, .. }
            | Self::End { transactional_id, .. }
            | Self::Abort { transactional_id, .. }
            | Self::Admit { claim: Claim { transactional_id, .. }, .. }
            | Self::MarkersWritten { transactional_id }
            | Self::Describe { transactional_id, .. } => Some(transactional_id),
            Self::List { .. } => None,
        }
    }

    pub(super) fn has_valid_id(&self) -> bool {
        self.transactional_id().is_none_or(|id| (1..=TRANSACTIONAL_ID_BYTES_MAX).contains(&id.len()))
    }

    /// Whether it has to wait while its transaction's markers are being written.
    pub(super) fn waits_for_markers(&self) -> bool {
        !matches!(self, Self::MarkersWritten { .. } | Self::Describe { .. } | Self::List { .. })
    }

    pub(super) fn refuse(self, code: ErrorCode, step: &mut Step<'_>) {
        match self {
            Self::Init { reply, .. } | Self::End { reply, .. } | Self::Abort { reply, .. } => {
                step.reply(reply, Err(code))
            }
            Self::AddPartitions { reply, .. } => step.reply(reply, Err(code)),
            Self::Describe { reply, .. } => step.reply(reply, Err(code)),
            Self::Admit { asker, .. } => step.after_commit(verdict(asker, Err(code))),
            Self::MarkersWritten { .. } | Self::List { .. } => {}
        }
    }
}

pub(super) fn verdict(asker: Asker, verdict: Result<(), ErrorCode>) -> Effect {
    // No answer to a write may say `ProducerFenced`.
    let verdict = verdict.map_err(|code| match code {
        ErrorCode::ProducerFenced => ErrorCode::InvalidProducerEpoch,
        code => code,
    });
    Effect::Admitted { asker, verdict }
}

/// The code for a client whose request may be older than `ProducerFenced`.
pub(crate) fn fenced_code(code: ErrorCode, knows_producer_fenced: bool) -> ErrorCode {
    match code {
        ErrorCode::ProducerFenced if !knows_producer_fenced => ErrorCode::InvalidProducerEpoch,
        code => code,
    }
}
