//! A partition's committed batches: segments on the disk, and the newest of them also in memory.
//!
//! The chunks in memory always cover a suffix of the log. All before that suffix has been written.

mod chunk;
mod cold;
mod index;
mod segment;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use chunk::Chunk;
pub use cold::ColdRead;
pub use index::TimeLookup;
use logmill_protocol::batch::{Batch, Stamp};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
pub(crate) use segment::Segment;
pub use segment::{Roll, SegmentMeta};

use crate::background::Background;
use crate::cache::Cache;
use crate::layout::Files;
use crate::manifest::LogMeta;

/// Which batches a read wants.
#[derive(Clone, Copy, Debug)]
pub struct ReadLimits {
    /// The first batch is the one that holds this offset, or else the next.
    pub from: Offset,
    /// No batch starts at or after this.
    pub below: Offset,
    pub bytes_max: usize,
    /// Whether the first batch may be larger than `bytes_max`.
    pub at_least_one: bool,
}

pub enum Read {
    /// Each piece holds whole batches. `end` is where the next read would start.
    Cached { pieces: Vec<Bytes>, end: Offset },
    /// The batches are only on the disk. Run this off the serving thread.
    Cold(Box<ColdRead>),
}

impl Read {
    /// See [`ColdRead::with_epochs`].
    pub fn with_epochs(self, epochs: &[(LeaderEpoch, Offset)]) -> Self {
        if let Self::Cold(read) = self { Self::Cold(read.with_epochs(epochs)) } else { self }
    }
}

pub struct Log {
    partition: PartitionId,
    end_offset: Offset,
    segments: Vec<Segment>,
    chunks: VecDeque<Chunk>,
    /// Whether it has grown since the last checkpoint began. Checkpoints pass an idle log by.
    has_grown: bool,
    is_in_checkpoint: bool,
}

impl Log {
    pub(crate) fn open(meta: &LogMeta) -> Self {
        let segments = meta.segments.iter().copied().map(Segment::stored).collect();
        Self::new(meta.partition, meta.end_offset, segments, VecDeque::new())
    }

    pub(crate) fn empty(partition: PartitionId, end_offset: Offset) -> Self {
        // Many partitions never have more than one of each.
        Self::new(partition, end_offset, Vec::with_capacity(1), VecDeque::with_capacity(1))
    }

    fn new(
        partition: PartitionId,
        end_offset: Offset,
        segments: Vec<Segment>,
        chunks: VecDeque<Chunk>,
    ) -> Self {
        Self { partition, end_offset, segments, chunks, has_grown: false, is_in_checkpoint: false }
    }

    pub(crate) fn meta(&self) -> LogMeta {
        LogMeta {
            partition: self.partition,
            end_offset: self.end_offset,
            segments: self.segments().copied().collect(),
        }
    }

    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// Oldest first.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &SegmentMeta> {
        self.segments.iter().map(|segment| &segment.meta)
    }

    pub fn bytes(&self) -> u64 {
        self.segments().map(|segment| segment.bytes).sum()
    }

    /// Makes the one copy of a batch, and stamps it there.
    pub(crate) fn append(
        &mut self,
        batch: &[u8],
        stamp: &Stamp,
        roll: Roll,
        cache: &mut Cache,
        background: &mut Background,
    ) -> Batch<'_> {
        assert_eq!(stamp.base_offset, self.end_offset, "{} is replayed out of step", self.partition);
        let rolls =
            self.segments.last().is_none_or(|last| last.sealed || last.meta.is_full(batch.len(), roll));
        if rolls {
            self.begin_segment(SegmentMeta::new(self.end_offset, roll.now_ms));
        }
        self.push(batch, stamp, roll.now_ms, cache, background)
    }

    /// Whether batches of another replica's `source` segment may go on in this log's last.
    pub(crate) fn continues(&self, source: &SegmentMeta) -> bool {
        self.segments.last().is_some_and(|last| {
            let fits = match last.meta.generation {
                0 => source.generation == 0 && source.base_offset < self.end_offset,
                _ => source.base_offset <= last.meta.base_offset,
            };
            fits && !last.sealed
        })
    }

    pub(crate) fn begin_segment(&mut self, meta: SegmentMeta) {
        self.segments.push(Segment::new(meta));
    }

    /// Adds a batch to the last segment.
    pub(crate) fn push(
        &mut self,
        batch: &[u8],
        stamp: &Stamp,
        now_ms: i64,
        cache: &mut Cache,
        background: &mut Background,
    ) -> Batch<'_> {
        let is_first = self.segments.last().is_some_and(|last| last.meta.bytes == 0);
        if is_first || self.chunks.back().is_none_or(|chunk| !chunk.has_room(batch.len())) {
            let previous_bytes = self.chunks.back().map_or(0, Chunk::used_bytes);
            if previous_bytes >= chunk::WRITE_BEHIND_BYTES_MIN {
                self.write_chunks(self.chunks.len(), background);
            }
            let segment = &self.segments.last().expect("there is one by now").meta;
            self.chunks.push_back(cache.new_chunk(self.partition, segment, batch.len(), previous_bytes));
        }
        let stored = self.chunks.back_mut().expect("there is one by now").push(batch, stamp);
        self.segments.last_mut().expect("there is one by now").note(&stored, now_ms);
        (self.end_offset, self.has_grown) = (stored.end_offset(), true);
        stored
    }

    pub(crate) fn read(&self, limits: ReadLimits, files: &Arc<Files>) -> Read {
        let mut pieces = Vec::new();
        if limits.from >= limits.below.min(self.end_offset) {
            return Read::Cached { pieces, end: limits.from };
        }
        let cached = self.chunks.front();
        if cached.is_none_or(|first| limits.from < first.base_offset())
            && let Some(segment) = self.segments_from(limits.from).first()
        {
            let shared = cached.filter(|chunk| chunk.segment_base() == segment.meta.base_offset);
            let whole = (segment.meta.end_offset, segment.meta.bytes);
            let end @ (_, end_position) =
                shared.map_or(whole, |chunk| (chunk.base_offset(), chunk.position()));
            if end_position > 0 {
                let index = segment.index(self.partition, files);
                return Read::Cold(Box::new(ColdRead::new(index, end, limits)));
            }
        }
        let mut left = limits;
        for chunk in
            self.chunks.range(self.chunks.partition_point(|chunk| chunk.end_offset() <= limits.from)..)
        {
            let (piece, stop) = chunk.read(left);
            left.bytes_max = left.bytes_max.saturating_sub(piece.len());
            left.at_least_one = false;
            pieces.extend((!piece.is_empty()).then_some(piece));
            if let Some(stop) = stop {
                return Read::Cached { pieces, end: stop.max(limits.from) };
            }
        }
        Read::Cached { pieces, end: self.end_offset }
    }

    pub(crate) fn time_lookup(
        &self,
        timestamp_ms: i64,
        from: Offset,
        files: &Arc<Files>,
    ) -> Option<TimeLookup> {
        let segment =
            self.segments_from(from).iter().find(|each| each.meta.max_timestamp_ms >= timestamp_ms)?;
        Some(TimeLookup { index: segment.index(self.partition, files), timestamp_ms })
    }

    /// Forgets the segments that end at or before `start`, and returns them.
    pub(crate) fn trim(&mut self, start: Offset, cache: &mut Cache) -> Vec<SegmentMeta> {
        let count = self.segments.len() - self.segments_from(start).len();
        let dropped: Vec<_> = self.segments.drain(..count).map(|segment| segment.meta).collect();
        let kept_from = self.segments.first().map_or(self.end_offset, |segment| segment.meta.base_offset);
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.end_offset() <= kept_from) {
            cache.forget(&chunk);
        }
        dropped
    }

    /// Lets no more batches into the segment that ends at `end`.
    pub(crate) fn seal(&mut self, end: Offset) {
        if let Some(last) = self.segments.last_mut().filter(|last| last.meta.end_offset == end) {
            last.sealed = true;
        }
    }

    /// Adds written segments that end before the first of the present ones.
    pub(crate) fn prepend(&mut self, segments: Vec<Segment>) {
        self.segments.splice(..0, segments);
    }

    /// Queues the writing of whatever is unwritten in the first `count` chunks.
    pub(crate) fn write_chunks(&mut self, count: usize, background: &mut Background) {
        let written = self.chunks.partition_point(Chunk::is_written).min(count);
        for chunk in self.chunks.range_mut(written..count) {
            let found =
                self.segments.binary_search_by_key(&chunk.segment_base(), |each| each.meta.base_offset);
            chunk.write(
                self.partition,
                &self.segments[found.expect("a chunk goes with its segment")].meta,
                background,
            );
        }
    }

    /// Queues all that the next manifest will rely on.
    pub(crate) fn prepare_checkpoint(&mut self, background: &mut Background) {
        if !std::mem::take(&mut self.has_grown) {
            return;
        }
        self.is_in_checkpoint = true;
        self.write_chunks(self.chunks.len(), background);
        for segment in &mut self.segments {
            segment.prepare_checkpoint(self.partition, background);
        }
    }

    pub(crate) fn finish_checkpoint(&mut self) {
        if std::mem::take(&mut self.is_in_checkpoint) {
            self.segments.iter_mut().for_each(Segment::finish_checkpoint);
        }
    }

    pub(crate) fn chunks(&mut self) -> &mut VecDeque<Chunk> {
        &mut self.chunks
    }

    fn segments_from(&self, offset: Offset) -> &[Segment] {
        &self.segments[self.segments.partition_point(|segment| segment.meta.end_offset <= offset)..]
    }
}
