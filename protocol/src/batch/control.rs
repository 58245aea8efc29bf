//! Transaction markers: the one-record batches that end a transaction in a partition.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Batch, BatchBuilder, BatchProducer, Codec, flag};
use crate::ids::Producer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer: Producer,
    pub outcome: Outcome,
    /// The leader epoch of the coordinator that decided, which fences its predecessors.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(&self, timestamp_ms: i64) -> Bytes {
        // Key and value each start with a two-byte version, 0.
        let key = [0, 0, 0, self.outcome as u8];
        let mut value = [0; 6];
        value[2..].copy_from_slice(&self.coordinator_epoch.to_be_bytes());
        let mut builder = BatchBuilder::default();
        builder.push(timestamp_ms, Some(&key), Some(&value), &[]);
        let writer = BatchProducer { producer: self.producer, base_sequence: -1, transactional: true };
        builder.finish_with_flags(Codec::None, Some(writer), flag::CONTROL)
    }

    /// The marker that `batch` holds, if it is one.
    pub fn from_batch(batch: &Batch<'_>) -> Option<Self> {
        if !batch.is_control() {
            return None;
        }
        let mut scratch = Vec::new();
        let record = batch.records(&mut scratch).ok()?.next()?.ok()?;
        let outcome = match record.key? {
            [_, _, 0, 0] => Outcome::Abort,
            [_, _, 0, 1] => Outcome::Commit,
            _ => return None,
        };
        let coordinator_epoch = i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?);
        Some(Self { producer: batch.producer()?, outcome, coordinator_epoch })
    }
}
