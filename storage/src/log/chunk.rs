//! A run of whole batches in memory: the write buffer of a segment, and the cache for its readers.
//!
//! A busy partition gets ever larger chunks. Large ones lie in memory as they will on the disk, block
//! for block, so they are written without another copy.

use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::batch::{Batch, Stamp};
use logmill_protocol::ids::{Offset, PartitionId};

use super::{ReadLimits, SegmentMeta};
use crate::background::{Background, JobNumber, SegmentWrite};
use crate::buffer::{Buffer, Pool, SLAB_BYTES};
use crate::disk::BLOCK_BYTES;

const BYTES_MIN: usize = 512;
const ALIGNED_BYTES_MIN: usize = 32 << 10;
/// A full chunk of this size is written at once. Smaller ones wait for a checkpoint or an eviction.
pub(super) const WRITE_BEHIND_BYTES_MIN: usize = 256 << 10;
/// A read walks at most this far, header by header, from the nearest mark.
const MARK_INTERVAL_BYTES: usize = 4 << 10;

pub(crate) struct Chunk {
    /// Rises with each chunk that the cache makes.
    pub serial: u64,
    /// The job that writes the last of what has been queued.
    pub written_by: JobNumber,
    /// No more batches go in: the chunk is on its way out of the cache.
    pub closed: bool,
    buffer: Buffer,
    /// Where in the buffer the first batch starts.
    start: usize,
    /// Where in the buffer the part that is queued for writing ends.
    queued: usize,
    segment_base: Offset,
    /// Where in the segment the first batch starts.
    position: u64,
    base_offset: Offset,
    end_offset: Offset,
    /// Base offsets of some batches, with their places in the buffer.
    marks: Vec<(Offset, usize)>,
}

impl Chunk {
    /// A chunk for the end of `segment`, which follows one that held `previous_bytes`.
    pub fn new(
        serial: u64,
        segment: &SegmentMeta,
        batch_bytes: usize,
        previous_bytes: usize,
        pool: &Arc<Pool>,
    ) -> Self {
        let wanted = (4 * previous_bytes).clamp(BYTES_MIN, SLAB_BYTES - BLOCK_BYTES).max(batch_bytes);
        let (mut buffer, start) = if wanted < ALIGNED_BYTES_MIN {
            (Buffer::unaligned(wanted), 0)
        } else {
            let start = segment.bytes as usize % BLOCK_BYTES;
            (pool.aligned(start + wanted), start)
        };
        buffer.advance(start);
        Self {
            serial,
            written_by: JobNumber::default(),
            closed: false,
            buffer,
            start,
            queued: start,
            segment_base: segment.base_offset,
            position: segment.bytes,
            base_offset: segment.end_offset,
            end_offset: segment.end_offset,
            marks: Vec::new(),
        }
    }

    pub fn base_offset(&self) -> Offset {
        self.base_offset
    }

    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    pub fn segment_base(&self) -> Offset {
        self.segment_base
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    pub fn used_bytes(&self) -> usize {
        self.buffer.filled().len() - self.start
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        !self.closed && self.buffer.filled().len() + bytes <= self.capacity()
    }

    /// Whether all of it has been queued for writing.
    pub fn is_written(&self) -> bool {
        self.queued == self.buffer.filled().len()
    }

    pub fn push(&mut self, batch: &[u8], stamp: &Stamp) -> Batch<'_> {
        let at = self.buffer.filled().len();
        if at - self.marks.last().map_or(self.start, |(_, at)| *at) >= MARK_INTERVAL_BYTES {
            self.marks.push((stamp.base_offset, at));
        }
        let copy = &mut self.buffer.room()[..batch.len()];
        copy.copy_from_slice(batch);
        stamp.apply(copy);
        self.buffer.advance(batch.len());
        let stored = Batch::first(&self.buffer.filled()[at..]).expect("only valid batches are appended");
        self.end_offset = stored.end_offset();
        stored
    }

    pub fn write(&mut self, partition: PartitionId, segment: &SegmentMeta, background: &mut Background) {
        let end = self.buffer.filled().len();
        let position = self.position + (self.queued - self.start) as u64;
        let bytes = self.buffer.share(self.queued..end);
        self.written_by =
            background.write(SegmentWrite { partition, segment: *segment, position, pieces: vec![bytes] });
        self.queued = end;
    }

    /// The batches within the limits, and the base offset of the batch that stopped the read, if one did.
    pub fn read(&self, limits: ReadLimits) -> (Bytes, Option<Offset>) {
        let start = self.find(
            self.start,
            |offset, _| offset <= limits.from,
            |batch, _| batch.end_offset() <= limits.from,
        );
        let mut end_max = start.saturating_add(limits.bytes_max);
        if limits.at_least_one {
            end_max = end_max.max(start + self.batch_at(start).map_or(0, |batch| batch.size()));
        }
        let end = if self.end_offset <= limits.below && self.buffer.filled().len() <= end_max {
            self.buffer.filled().len()
        } else {
            let fits =
                |batch: &Batch<'_>, at| batch.base_offset() < limits.below && at + batch.size() <= end_max;
            self.find(start, |offset, at| offset <= limits.below && at <= end_max, fits)
        };
        (self.buffer.share(start..end), self.batch_at(end).map(|batch| batch.base_offset()))
    }

    /// Jumps to the last mark that is `early`, then walks on from `floor` or there while batches `pass`.
    fn find(
        &self,
        floor: usize,
        early: impl Fn(Offset, usize) -> bool,
        pass: impl Fn(&Batch<'_>, usize) -> bool,
    ) -> usize {
        let marks = &self.marks[..self.marks.partition_point(|&(offset, at)| early(offset, at))];
        let mut at = marks.last().map_or(floor, |(_, at)| floor.max(*at));
        while let Some(batch) = self.batch_at(at).filter(|batch| pass(batch, at)) {
            at += batch.size();
        }
        at
    }

    fn batch_at(&self, at: usize) -> Option<Batch<'_>> {
        Batch::first(&self.buffer.filled()[at..]).ok()
    }
}
