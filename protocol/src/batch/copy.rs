//! Batches on their way from one cluster to another, where their producers and transactions mean nothing.

use std::ops::Range;

use bytes::Bytes;

use super::{Batch, BatchBuilder, BatchProducer, Codec, at, flag, put, seal};
use crate::ids::Offset;

impl Batch<'_> {
    /// Appends the batch as it would be from another producer, outside any transaction.
    pub fn copy_as(&self, writer: Option<BatchProducer>, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(self.bytes);
        let copy = &mut out[start..];
        put(copy, at::ATTRIBUTES, (self.attributes() & !flag::TRANSACTIONAL).to_be_bytes());
        put(copy, at::PRODUCER_ID, writer.map_or(-1, |each| each.producer.id.0).to_be_bytes());
        put(copy, at::PRODUCER_EPOCH, writer.map_or(-1, |each| each.producer.epoch.0).to_be_bytes());
        put(copy, at::BASE_SEQUENCE, writer.map_or(-1, |each| each.base_sequence).to_be_bytes());
        seal(copy);
    }
}

/// Empty batches that use up these offsets, as compaction may leave them. Each comes with its first.
pub fn stand_ins(offsets: Range<Offset>, writer: BatchProducer) -> impl Iterator<Item = (Offset, Bytes)> {
    (offsets.start.0..offsets.end.0).step_by(i32::MAX as usize).map(move |first| {
        let mut batch = Vec::from(BatchBuilder::default().finish(Codec::None, Some(writer)));
        let count = (offsets.end.0 - first).min(i32::MAX.into()) as i32;
        put(&mut batch, at::LAST_OFFSET_DELTA, (count - 1).to_be_bytes());
        seal(&mut batch);
        (Offset(first), batch.into())
    })
}
