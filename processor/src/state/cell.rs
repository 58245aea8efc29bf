//! An entry of a table as it is held in memory, and the hash table that finds it.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::ops::Deref;

use crate::hash::RandomState;
use hashbrown::HashTable;

use super::wire::{Malformed, Reader, put_unsigned};

const INLINE_BYTES_MAX: usize = 22;
/// An index is this many tables, so that growing one takes little time and memory.
pub(super) const SHARDS: usize = 16;

/// Bytes that need no allocation while they are few. Zeros follow those.
pub(super) enum Blob {
    Inline(u8, [u8; INLINE_BYTES_MAX]),
    Heap(Box<[u8]>),
}

impl Blob {
    #[inline]
    pub(super) fn new(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE_BYTES_MAX];
        let Some(used) = inline.get_mut(..bytes.len()) else { return Self::Heap(bytes.into()) };
        used.copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }

    #[inline]
    pub(super) fn set(&mut self, bytes: &[u8]) {
        match self {
            Self::Heap(held) if held.len() == bytes.len() => held.copy_from_slice(bytes),
            _ => *self = Self::new(bytes),
        }
    }

    /// A blob of these bytes, unless it would allocate.
    #[inline]
    pub(super) fn if_inline(bytes: &[u8]) -> Option<Self> {
        (bytes.len() <= INLINE_BYTES_MAX).then(|| Self::new(bytes))
    }

    /// What a blob of these bytes allocates, as allocators round it.
    #[inline]
    pub(super) fn heap_bytes(bytes: &[u8]) -> usize {
        if bytes.len() > INLINE_BYTES_MAX { bytes.len().next_multiple_of(16) } else { 0 }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Heap(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Blob {
    fn borrow(&self) -> &[u8] {
        self
    }
}

/// The order of the bytes. Short ones are compared as numbers, which spares a search a call for each step.
impl Ord for Blob {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = |length: u8, bytes: &[u8; INLINE_BYTES_MAX]| {
            let ends = bytes.first_chunk().zip(bytes.last_chunk());
            ends.map(|(front, back)| (u128::from_be_bytes(*front), u64::from_be_bytes(*back), length))
        };
        match (self, other) {
            (Self::Inline(m, a), Self::Inline(n, b)) => numbers(*m, a).cmp(&numbers(*n, b)),
            _ => (**self).cmp(&**other),
        }
    }
}

impl PartialOrd for Blob {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Blob {}

pub(super) struct Cell {
    pub(super) value: Blob,
    /// When it was last written; 0 in a table with no time to live.
    pub(super) written_ms: i64,
    /// What some version of it takes on disk; 0 if the disk has none.
    pub(super) spilled_bytes: u32,
    /// The disk lacks this version.
    pub(super) is_unspilled: bool,
    /// The changelog lacks this version.
    pub(super) is_unsaved: bool,
    /// The changelog has some version, so removing it takes a tombstone.
    pub(super) is_logged: bool,
}

impl Cell {
    /// What a new entry holds until it is written. It has expired, whatever the time.
    pub(super) const VACANT: Self = Self {
        value: Blob::Inline(0, [0; INLINE_BYTES_MAX]),
        written_ms: i64::MIN,
        spilled_bytes: 0,
        is_unspilled: false,
        is_unsaved: false,
        is_logged: false,
    };

    pub(super) fn is_vacant(&self) -> bool {
        self.written_ms == Self::VACANT.written_ms
    }

    /// The form that the changelog and the disk hold: `written_ms` as a varint, then the value.
    pub(super) fn stored<'a>(&self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        put_unsigned(scratch, self.written_ms as u64);
        scratch.extend_from_slice(&self.value);
        scratch
    }

    /// The time and the value in a stored form.
    pub(super) fn parse(stored: &[u8]) -> Result<(i64, &[u8]), Malformed> {
        let mut stored = Reader(stored);
        Ok((stored.unsigned()? as i64, stored.0))
    }
}

/// A hash table from keys.
pub(super) struct Index<T> {
    shards: [HashTable<(Blob, T)>; SHARDS],
    hasher: RandomState,
    key_bytes: usize,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self {
            shards: std::array::from_fn(|_| HashTable::new()),
            hasher: RandomState::default(),
            key_bytes: 0,
        }
    }
}

impl<T> Index<T> {
    /// A table uses the lowest and the highest bits of a hash, so the shard is chosen by others.
    #[inline]
    fn locate(&self, key: &[u8]) -> (usize, u64) {
        let hash = self.hasher.hash_one(key);
        ((hash >> 40) as usize % SHARDS, hash)
    }

    #[inline]
    pub(super) fn get(&self, key: &[u8]) -> Option<&T> {
        let (shard, hash) = self.locate(key);
        self.shards[shard].find(hash, |(held, _)| **held == *key).map(|(_, value)| value)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: &[u8]) -> Option<&mut T> {
        let (shard, hash) = self.locate(key);
        self.shards[shard].find_mut(hash, |(held, _)| **held == *key).map(|(_, value)| value)
    }

    #[inline]
    pub(super) fn get_or_insert(&mut self, key: &[u8], new: impl FnOnce() -> T) -> &mut T {
        let (shard, hash) = self.locate(key);
        let entry = self.shards[shard].entry(
            hash,
            |(held, _)| **held == *key,
            |(held, _)| self.hasher.hash_one(&**held),
        );
        let fill = || {
            self.key_bytes += Blob::heap_bytes(key);
            (Blob::new(key), new())
        };
        &mut entry.or_insert_with(fill).into_mut().1
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Option<T> {
        let (shard, hash) = self.locate(key);
        let ((_, value), _) = self.shards[shard].find_entry(hash, |(held, _)| **held == *key).ok()?.remove();
        self.key_bytes -= Blob::heap_bytes(key);
        Some(value)
    }

    pub(super) fn shard(&self, shard: usize) -> impl Iterator<Item = (&[u8], &T)> {
        self.shards[shard].iter().map(|(key, value)| (&**key, value))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.key_bytes + self.shards.iter().map(HashTable::allocation_size).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_have_the_order_of_their_bytes() {
        let ending_in = |length, last| [vec![0; length], vec![last]].concat();
        let all = Vec::from_iter((0..25).flat_map(|length| [0, 1, 255].map(|last| ending_in(length, last))));
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            assert_eq!(Blob::new(a).cmp(&Blob::new(b)), a.cmp(b), "{a:?} and {b:?}");
        }
    }
}
