//! A segment's sparse index, by offset and by time at once.
//!
//! An entry is three little-endian 64-bit numbers, and the manifest holds the file's length and
//! checksum. The index is only a short cut: if it is damaged, reads scan from the segment's start.

use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use logmill_protocol::ids::{Offset, PartitionId};

use super::SegmentMeta;
use crate::layout::Files;

/// A batch gets an entry if it starts this far after the last one that did.
pub(super) const INTERVAL_BYTES: u64 = 32 << 10;
pub(super) const ENTRY_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IndexEntry {
    /// The base offset of the batch at `position`.
    pub offset: Offset,
    pub position: u64,
    /// The largest timestamp before `position`, so it never falls from one entry to the next.
    pub earlier_timestamp_ms_max: i64,
}

impl IndexEntry {
    pub fn to_bytes(self) -> [u8; ENTRY_BYTES] {
        let fields =
            [self.offset.0, self.position as i64, self.earlier_timestamp_ms_max].map(i64::to_le_bytes);
        fields.as_flattened().try_into().expect("three fields of eight bytes")
    }

    fn from_bytes(mut bytes: &[u8]) -> Self {
        let (offset, position) = (Offset(bytes.get_i64_le()), bytes.get_u64_le());
        Self { offset, position, earlier_timestamp_ms_max: bytes.get_i64_le() }
    }
}

/// The part of an index that is on the disk. It is mapped and checked when a reader first needs it.
pub(crate) struct StoredIndex {
    pub entries: usize,
    checksum: u32,
    mapped: Mutex<Option<Bytes>>,
}

impl StoredIndex {
    pub fn of(segment: &SegmentMeta) -> Option<Arc<Self>> {
        let (entries, checksum) = (segment.index_entries, segment.index_checksum);
        (entries > 0).then(|| Arc::new(Self { entries, checksum, mapped: Mutex::default() }))
    }
}

/// A segment's index as of one moment, for use on another thread.
#[derive(Clone)]
pub(crate) struct IndexView {
    pub files: Arc<Files>,
    pub partition: PartitionId,
    pub segment: SegmentMeta,
    pub stored: Option<Arc<StoredIndex>>,
    pub fresh: Vec<IndexEntry>,
}

impl IndexView {
    /// The last entry that is `early`, which must hold for a prefix of the entries.
    pub fn last(&self, early: impl Fn(&IndexEntry) -> bool) -> Option<IndexEntry> {
        self.fresh[..self.fresh.partition_point(&early)].last().copied().or_else(|| {
            let stored = self.stored_bytes()?;
            let (entries, _) = stored.as_chunks::<ENTRY_BYTES>();
            let count = entries.partition_point(|entry| early(&IndexEntry::from_bytes(entry)));
            entries[..count].last().map(|entry| IndexEntry::from_bytes(entry))
        })
    }

    pub fn first_after(&self, offset: Offset) -> Option<IndexEntry> {
        let stored = self.stored_bytes().unwrap_or_default();
        let stored = stored.as_chunks::<ENTRY_BYTES>().0.iter().map(|entry| IndexEntry::from_bytes(entry));
        stored.chain(self.fresh.iter().copied()).find(|entry| entry.offset > offset)
    }

    pub fn is_whole(&self) -> bool {
        self.stored.is_none() || self.stored_bytes().is_some_and(|bytes| !bytes.is_empty())
    }

    fn stored_bytes(&self) -> Option<Bytes> {
        let stored = self.stored.as_ref()?;
        let mut mapped = stored.mapped.lock().expect("no thread panics while it maps an index");
        if mapped.is_none() {
            let (path, size) =
                (self.files.index(self.partition, &self.segment), stored.entries * ENTRY_BYTES);
            let bytes = self.files.disk.map(&path).ok()?;
            let intact = bytes.get(..size).is_some_and(|bytes| crc32fast::hash(bytes) == stored.checksum);
            if !intact {
                tracing::warn!("{} is damaged; reads of its segment will be slower", path.display());
            }
            *mapped = Some(bytes.slice(..if intact { size } else { 0 }));
        }
        mapped.clone()
    }
}

/// Finds where to start looking for a timestamp. It may read the disk.
pub struct TimeLookup {
    pub(super) index: IndexView,
    pub(super) timestamp_ms: i64,
}

impl TimeLookup {
    /// An offset such that every record before it, in its segment, is older than the timestamp.
    pub fn run(self) -> Offset {
        let entry = self.index.last(|entry| entry.earlier_timestamp_ms_max < self.timestamp_ms);
        entry.map_or(self.index.segment.base_offset, |entry| entry.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_keeps_its_bytes() {
        let entry = IndexEntry { offset: Offset(1), position: 0x0203, earlier_timestamp_ms_max: -1 };
        let golden = b"\x01\0\0\0\0\0\0\0\x03\x02\0\0\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff";
        assert_eq!((entry.to_bytes(), IndexEntry::from_bytes(golden)), (*golden, entry));
    }
}
