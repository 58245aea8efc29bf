//! Reads batches that have left the cache, and checks each before it is served.

use bytes::Bytes;
use logmill_protocol::batch::{Batch, BatchError, HEADER_BYTES, batches};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};

use super::ReadLimits;
use super::index::{INTERVAL_BYTES, IndexView};
use crate::buffer::SLAB_BYTES;
use crate::disk::{Access, BLOCK_BYTES, File, block_start};
use crate::{Damage, Error, Result, SegmentMeta};

/// One read fills at most a slab, unless a single batch is larger.
const READ_BYTES_MAX: usize = SLAB_BYTES - 2 * BLOCK_BYTES - INTERVAL_BYTES as usize;

/// A read from one segment, complete in itself so that any thread can run it.
#[derive(Clone)]
pub struct ColdRead {
    index: IndexView,
    /// What follows this may not be written yet.
    end_position: u64,
    /// The offset there.
    end_offset: Offset,
    limits: ReadLimits,
    epochs: Vec<(LeaderEpoch, Offset)>,
}

impl ColdRead {
    pub(crate) fn new(
        index: IndexView,
        (end_offset, end_position): (Offset, u64),
        limits: ReadLimits,
    ) -> Self {
        Self { index, end_position, end_offset, limits, epochs: Vec::new() }
    }

    pub(crate) fn with_limits(&self, limits: ReadLimits) -> Self {
        Self { limits, ..self.clone() }
    }

    pub(crate) fn segment(&self) -> &SegmentMeta {
        &self.index.segment
    }

    pub(crate) fn end_position(&self) -> u64 {
        self.end_position
    }

    /// About as much as [`run`](Self::run) may return, for sharing a budget between reads.
    pub fn bytes_max(&self) -> usize {
        self.limits.bytes_max.min(READ_BYTES_MAX).min(self.end_position as usize)
    }

    /// Has each batch checked against the leader epochs, given with their first offsets.
    pub fn with_epochs(mut self: Box<Self>, epochs: &[(LeaderEpoch, Offset)]) -> Box<Self> {
        self.epochs = epochs.to_vec();
        self
    }

    pub fn asked(&self) -> (PartitionId, ReadLimits) {
        (self.index.partition, self.limits)
    }

    /// The like read that goes on after `bytes`, which this one gave, unless the disk has no more for it.
    pub fn following(&self, bytes: &[u8]) -> Option<Self> {
        let from = batches(bytes).flatten().last()?.end_offset();
        (from < self.limits.below.min(self.end_offset))
            .then(|| self.with_limits(ReadLimits { from, ..self.limits }))
    }

    /// Whether what this gives would be a right answer to `other`.
    pub fn stands_for(&self, other: &Self) -> bool {
        let place = |read: &Self| (read.index.partition, read.segment().generation, read.limits.from);
        let (own, others) = (self.limits, other.limits);
        place(self) == place(other)
            && own.below <= others.below
            && own.bytes_max <= others.bytes_max
            && (others.at_least_one || !own.at_least_one)
    }

    /// No batch that it returns ends after this.
    pub fn end_offset_max(&self) -> Offset {
        self.index.segment.end_offset
    }

    /// Whole batches. If retention or compaction has removed the file meanwhile, the error
    /// [`is_not_found`](Error::is_not_found).
    pub fn run(&self) -> Result<Bytes> {
        let entry = self.index.last(|entry| entry.offset <= self.limits.from);
        let mut reached =
            entry.map_or((self.segment().base_offset, 0), |entry| (entry.offset, entry.position));
        let outcome = self.walk(&mut reached);
        if outcome.as_ref().is_err_and(Error::is_loss) {
            let damage = Damage { offset: reached.0, position: reached.1, read: self.clone() };
            self.index.files.damage().insert(self.index.partition, damage);
        }
        outcome
    }

    /// `reached` is the offset and the position of a batch, and moves past those that are sound.
    fn walk(&self, reached: &mut (Offset, u64)) -> Result<Bytes> {
        let IndexView { files, partition, segment, .. } = &self.index;
        let file = files.disk.open(&files.segment(*partition, segment), Access::ReadDirect)?;
        let (mut offset, mut position) = *reached;
        let mut end = self.first_end(offset, position);
        while position < self.end_position {
            let bytes = self.read(&*file, position, end.max(position + HEADER_BYTES as u64))?;
            let (mut skipped, mut taken) = (0, 0);
            let wanted = loop {
                let rest = &bytes[skipped + taken..];
                let here = position + (skipped + taken) as u64;
                let batch = match Batch::first(rest) {
                    Err(BatchError::Truncated) if taken == 0 => match Batch::stated_size(rest) {
                        Ok(size) if offset >= self.limits.from && !self.has_room(0, size) => {
                            return Ok(Bytes::new());
                        }
                        size => break size.unwrap_or(HEADER_BYTES),
                    },
                    Err(_) if taken > 0 => return Ok(bytes.slice(skipped..skipped + taken)),
                    outcome => outcome.map_err(|error| self.damaged(here, error))?,
                };
                let has_room = self.has_room(taken, batch.size());
                match self.check(&batch, offset, Some(here)) {
                    Err(what) if taken == 0 => return Err(self.damaged(here, what)),
                    Ok(()) if batch.end_offset() <= self.limits.from => skipped += batch.size(),
                    Ok(()) if has_room && batch.base_offset() < self.limits.below => taken += batch.size(),
                    _ => return Ok(bytes.slice(skipped..skipped + taken)),
                }
                offset = batch.end_offset();
                *reached = (offset, here + batch.size() as u64);
            };
            position += skipped as u64;
            if position + wanted as u64 > self.end_position {
                break;
            }
            end = position + wanted.max(self.bytes_max()).max(INTERVAL_BYTES as usize) as u64;
        }
        Err(self.damaged(position, "a batch runs past the end of the segment"))
    }

    fn has_room(&self, taken_bytes: usize, batch_bytes: usize) -> bool {
        taken_bytes + batch_bytes <= self.limits.bytes_max || (taken_bytes == 0 && self.limits.at_least_one)
    }

    /// Where a read from the batch at `position` ends, so that it does not take in half of a large batch for nothing.
    fn first_end(&self, offset: Offset, position: u64) -> u64 {
        let slack = if offset == self.limits.from { 0 } else { INTERVAL_BYTES };
        let reach = position + slack + self.bytes_max() as u64;
        match self.index.last(|entry| entry.position <= reach).map_or(0, |entry| entry.position) {
            _ if reach >= self.end_position || !self.index.is_whole() => reach,
            boundary if boundary > position + slack => boundary,
            // A batch that starts later than this would have an entry.
            boundary => reach.min(boundary.max(position) + INTERVAL_BYTES + HEADER_BYTES as u64),
        }
    }

    /// Kafka's checksum leaves out the leader epoch and the base offset, which must follow the batch before.
    pub(crate) fn check(
        &self,
        batch: &Batch<'_>,
        previous_end: Offset,
        position: Option<u64>,
    ) -> std::result::Result<(), String> {
        batch.verify_checksum().map_err(|error| error.to_string())?;
        let begun = &self.epochs[..self.epochs.partition_point(|(_, first)| *first <= batch.base_offset())];
        if let Some((due, _)) = begun.last().filter(|(due, _)| *due != batch.leader_epoch()) {
            return Err(format!("a batch has leader epoch {} where {due} is due", batch.leader_epoch()));
        }
        let (IndexView { files, segment, .. }, base) = (&self.index, batch.base_offset());
        let due = match position.filter(|_| segment.generation > 0) {
            None => previous_end,
            Some(_) if segment.generation < files.gaps_indexed_from || !self.index.is_whole() => {
                base.max(previous_end)
            }
            Some(position) => {
                let entry = self.index.last(|entry| entry.position <= position);
                entry.filter(|entry| entry.position == position).map_or(previous_end, |entry| entry.offset)
            }
        };
        if base == due && base < segment.end_offset && batch.end_offset() <= segment.end_offset {
            Ok(())
        } else {
            Err(format!("a batch has offset {base} where {due} is due"))
        }
    }

    fn read(&self, file: &dyn File, start: u64, end: u64) -> Result<Bytes> {
        let first_block = block_start(start);
        let range = (start - first_block) as usize..(end.min(self.end_position) - first_block) as usize;
        let mut buffer = self.index.files.pool.aligned(range.end);
        let count =
            file.read_at(&mut buffer.room()[..range.end.next_multiple_of(BLOCK_BYTES)], first_block)?;
        if count < range.end {
            return Err(self.damaged(first_block + count as u64, "the file ends early"));
        }
        buffer.advance(range.end);
        Ok(buffer.share(range))
    }

    fn damaged(&self, position: u64, what: impl ToString) -> Error {
        Error::damaged(&self.index.files.segment(self.index.partition, &self.index.segment), position, what)
    }
}
