//! What a partition remembers of one producer: enough to drop retries, refuse gaps and fence old epochs.

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{Batch, Marker};
use logmill_protocol::ids::{Offset, ProducerEpoch};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Clients keep at most this many batches in flight.
pub(crate) const RECENT_BATCHES: usize = 5;

/// Whether a batch's sequence numbers mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sequencing {
    Checked,
    /// Also an unknown producer starts at 0, as every transaction of version 2 does.
    FromZero,
    /// A coordinator writes in a producer's name, and never retries.
    None,
    /// A restore writes at this offset and no other, in order.
    At(Offset),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    New,
    /// The batch is in the log already, or on its way.
    Repeat {
        base_offset: Offset,
        time_ms: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecentBatch {
    pub base_sequence: i32,
    pub last_sequence: i32,
    pub base_offset: Offset,
    pub time_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProducerState {
    pub epoch: ProducerEpoch,
    /// Of this epoch, oldest first.
    pub recent: SmallVec<[RecentBatch; RECENT_BATCHES]>,
    /// The first offset of its open transaction.
    pub open_since: Option<Offset>,
    /// Of the last marker.
    pub coordinator_epoch: Option<i32>,
    pub last_write_ms: i64,
}

impl ProducerState {
    pub fn judge(&self, batch: &Batch<'_>, sequencing: Sequencing) -> Result<Verdict, ErrorCode> {
        let epoch = batch.producer().map_or(self.epoch, |producer| producer.epoch);
        if epoch < self.epoch {
            return Err(ErrorCode::InvalidProducerEpoch);
        }
        if let Some(marker) = Marker::from_batch(batch) {
            let fenced = Some(marker.coordinator_epoch) < self.coordinator_epoch;
            return if fenced { Err(ErrorCode::TransactionCoordinatorFenced) } else { Ok(Verdict::New) };
        }
        if sequencing != Sequencing::None {
            let recent = if epoch == self.epoch { &self.recent[..] } else { &[] };
            let sequences = (batch.base_sequence(), last_sequence(batch));
            if let Some(original) =
                recent.iter().find(|each| (each.base_sequence, each.last_sequence) == sequences)
            {
                return Ok(Verdict::Repeat { base_offset: original.base_offset, time_ms: original.time_ms });
            }
            if batch.base_sequence() != recent.last().map_or(0, |last| sequence_after(last.last_sequence, 1))
            {
                return Err(ErrorCode::OutOfOrderSequenceNumber);
            }
        }
        if self.open_since.is_some() && !batch.is_transactional() {
            return Err(ErrorCode::InvalidTxnState);
        }
        Ok(Verdict::New)
    }

    /// Accounts for a batch of this producer that was judged new.
    pub fn note(&mut self, batch: &Batch<'_>, base_offset: Offset, time_ms: i64) {
        if let Some(producer) = batch.producer().filter(|producer| producer.epoch != self.epoch) {
            self.epoch = producer.epoch;
            self.recent.clear();
        }
        self.last_write_ms = time_ms;
        if let Some(marker) = Marker::from_batch(batch) {
            (self.open_since, self.coordinator_epoch) = (None, Some(marker.coordinator_epoch));
            return;
        }
        if batch.is_transactional() {
            self.open_since.get_or_insert(base_offset);
        }
        if batch.base_sequence() >= 0 {
            if self.recent.len() == RECENT_BATCHES {
                self.recent.remove(0);
            }
            let (base_sequence, last_sequence) = (batch.base_sequence(), last_sequence(batch));
            self.recent.push(RecentBatch { base_sequence, last_sequence, base_offset, time_ms });
        }
    }

    pub fn has_expired(&self, before_ms: i64) -> bool {
        self.open_since.is_none() && self.last_write_ms < before_ms
    }
}

fn last_sequence(batch: &Batch<'_>) -> i32 {
    sequence_after(batch.base_sequence(), batch.last_offset_delta())
}

/// Sequences wrap to 0 after `i32::MAX`.
fn sequence_after(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}
