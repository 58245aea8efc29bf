//! One file of Kafka batches, end to end, and what is known about it.

use std::sync::Arc;

use logmill_protocol::batch::Batch;
use logmill_protocol::ids::{Offset, PartitionId};
use serde::{Deserialize, Serialize};

use super::index::{self, IndexEntry, IndexView, StoredIndex};
use crate::background::{Background, SegmentSync};
use crate::layout::Files;

/// When an append starts a new segment.
#[derive(Clone, Copy, Debug)]
pub struct Roll {
    pub bytes_max: u64,
    pub age_ms_max: i64,
    pub now_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentMeta {
    pub base_offset: Offset,
    /// 0 until the segment is compacted. Each rewrite has a new file name.
    pub generation: u64,
    /// The offset after its last batch.
    pub end_offset: Offset,
    pub bytes: u64,
    /// The largest of its records' timestamps, or -1.
    pub max_timestamp_ms: i64,
    /// By the node's clock, as is the next.
    pub first_append_ms: i64,
    pub last_append_ms: i64,
    pub(crate) index_entries: usize,
    pub(crate) index_checksum: u32,
}

impl SegmentMeta {
    pub(crate) fn new(base_offset: Offset, now_ms: i64) -> Self {
        Self {
            base_offset,
            generation: 0,
            end_offset: base_offset,
            bytes: 0,
            max_timestamp_ms: -1,
            first_append_ms: now_ms,
            last_append_ms: now_ms,
            index_entries: 0,
            index_checksum: 0,
        }
    }

    pub(super) fn is_full(&self, batch_bytes: usize, roll: Roll) -> bool {
        self.generation > 0
            || self.bytes + batch_bytes as u64 > roll.bytes_max
            || roll.now_ms - self.first_append_ms > roll.age_ms_max
    }
}

pub(crate) struct Segment {
    /// Its index fields run ahead of `stored_index` while a checkpoint is under way.
    pub meta: SegmentMeta,
    /// A draft of its replacement has been begun.
    pub sealed: bool,
    stored_index: Option<Arc<StoredIndex>>,
    /// The entries that follow the stored ones.
    fresh_index: Vec<IndexEntry>,
    indexed_position: u64,
    /// The next batch gets an entry, so that it is found whatever has become of those before it.
    is_reopened: bool,
    checkpointed_bytes: u64,
}

impl Segment {
    pub fn new(meta: SegmentMeta) -> Self {
        Self {
            meta,
            sealed: false,
            stored_index: None,
            fresh_index: Vec::new(),
            indexed_position: 0,
            is_reopened: false,
            checkpointed_bytes: 0,
        }
    }

    pub fn stored(meta: SegmentMeta) -> Self {
        Self {
            is_reopened: true,
            stored_index: StoredIndex::of(&meta),
            checkpointed_bytes: meta.bytes,
            ..Self::new(meta)
        }
    }

    /// Accounts for a batch that has been added at the end.
    pub fn note(&mut self, batch: &Batch<'_>, now_ms: i64) {
        let meta = &mut self.meta;
        // Kafka's checksum leaves the base offset out, so after a gap only the index can vouch for it.
        if std::mem::take(&mut self.is_reopened)
            || meta.bytes - self.indexed_position >= index::INTERVAL_BYTES
            || batch.base_offset() != meta.end_offset
        {
            self.indexed_position = meta.bytes;
            self.fresh_index.push(IndexEntry {
                offset: batch.base_offset(),
                position: meta.bytes,
                earlier_timestamp_ms_max: meta.max_timestamp_ms,
            });
        }
        meta.bytes += batch.size() as u64;
        meta.end_offset = batch.end_offset();
        if batch.record_count() > 0 {
            meta.max_timestamp_ms = meta.max_timestamp_ms.max(batch.max_timestamp_ms());
        }
        meta.last_append_ms = now_ms;
    }

    pub fn index(&self, partition: PartitionId, files: &Arc<Files>) -> IndexView {
        let (stored, fresh) = (self.stored_index.clone(), self.fresh_index.clone());
        IndexView { files: files.clone(), partition, segment: self.meta, stored, fresh }
    }

    pub fn prepare_checkpoint(&mut self, partition: PartitionId, background: &mut Background) {
        if let Some(sync) = self.take_sync(partition) {
            background.sync(sync);
        }
    }

    /// What must reach the disk before a manifest may hold `meta`.
    pub fn take_sync(&mut self, partition: PartitionId) -> Option<SegmentSync> {
        if self.checkpointed_bytes == self.meta.bytes {
            return None;
        }
        let index_tail: Vec<u8> = self.fresh_index.iter().copied().flat_map(IndexEntry::to_bytes).collect();
        let index_position = self.meta.index_entries * index::ENTRY_BYTES;
        let mut hasher = crc32fast::Hasher::new_with_initial(self.meta.index_checksum);
        hasher.update(&index_tail);
        self.meta.index_entries += self.fresh_index.len();
        self.meta.index_checksum = hasher.finalize();
        let has_new_files = self.checkpointed_bytes == 0 || (index_position == 0 && !index_tail.is_empty());
        self.checkpointed_bytes = self.meta.bytes;
        Some(SegmentSync {
            partition,
            segment: self.meta,
            index_position: index_position as u64,
            index_tail,
            has_new_files,
        })
    }

    pub fn finish_checkpoint(&mut self) {
        let newly_stored =
            self.meta.index_entries - self.stored_index.as_ref().map_or(0, |index| index.entries);
        if newly_stored > 0 {
            self.fresh_index = self.fresh_index.split_off(newly_stored);
            self.stored_index = StoredIndex::of(&self.meta);
        }
    }
}
