//! The keys of one slice or window, each with its accumulators.
//!
//! A group is one run of words: its key, its flags, then its accumulators, so that an update touches one
//! or two cache lines and follows no pointer. Groups are only added; a table is dropped whole.

use std::hash::BuildHasher;

use crate::hash::RandomState;
use hashbrown::HashTable;

use crate::encoding::Columns;

const KEY_WORDS: usize = 2;
/// The longest key that is stored within its group. The last byte of the key's words holds its length.
const INLINE_KEY_BYTES: usize = KEY_WORDS * size_of::<u64>() - 1;
/// In place of a length: the key is in `long_keys`, at the position and with the length that its words give.
const LONG_KEY: u64 = 0xff << 56;

/// The first word of a group's flags.
pub(super) const FLAGS: usize = KEY_WORDS;
/// The group has changed since the last commit.
const CHANGED: u64 = 1;
/// The changelog holds the group, so closing the window must delete it there.
const LOGGED: u64 = 2;
/// A sum went out of its range when slices were merged.
pub(super) const OVERFLOWED: u64 = 4;
/// The flags below this bit are the table's own; accumulators may use the rest.
pub(super) const FIRST_FREE_FLAG: usize = 3;

/// A group, as the position of its first word.
pub(super) type Group = u32;

/// The encoded keys of some rows.
#[derive(Default)]
pub(super) struct Keys {
    /// The keys end to end, then padding, so that any of them can be read as whole words.
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    pub(super) fn encode(&mut self, columns: &Columns, rows: &[u32]) {
        self.bytes.clear();
        self.ends.clear();
        for &row in rows {
            columns.encode(row as usize, &mut self.bytes);
            self.ends.push(self.bytes.len());
        }
        self.bytes.extend_from_slice(&[0; size_of::<u128>()]);
    }

    pub(super) fn set(&mut self, key: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(&[0; size_of::<u128>()]);
        self.ends.clear();
        self.ends.push(key.len());
    }
}

/// Values of varying length that accumulators keep, by number.
#[derive(Default)]
pub(super) struct Texts {
    values: Vec<Vec<u8>>,
    bytes: usize,
}

impl Texts {
    pub(super) fn get(&self, number: u64) -> &[u8] {
        &self.values[number as usize]
    }

    pub(super) fn add(&mut self, value: &[u8]) -> u64 {
        self.values.push(value.to_vec());
        self.bytes += value.len();
        self.values.len() as u64 - 1
    }

    pub(super) fn replace(&mut self, number: u64, value: &[u8]) {
        let kept = &mut self.values[number as usize];
        self.bytes -= kept.capacity();
        value.clone_into(kept);
        self.bytes += kept.capacity();
    }
}

pub(super) struct Groups {
    pub(super) words: Vec<u64>,
    pub(super) texts: Texts,
    /// The disk may hold more of the slice's groups.
    pub(super) is_spilled: bool,
    /// Why some groups are [`OVERFLOWED`].
    pub(super) overflow: Option<String>,
    /// Words in a group.
    width: usize,
    index: HashTable<Group>,
    hasher: RandomState,
    long_keys: Vec<u8>,
    changed: Vec<Group>,
}

impl Groups {
    pub(super) fn new(width: usize) -> Self {
        Self {
            words: Vec::new(),
            texts: Texts::default(),
            is_spilled: false,
            overflow: None,
            width,
            index: HashTable::new(),
            hasher: RandomState::default(),
            long_keys: Vec::new(),
            changed: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(self.words.as_slice())
            + self.index.allocation_size()
            + self.long_keys.len()
            + self.len() * size_of::<Group>()
            + size_of_val(self.texts.values.as_slice())
            + self.texts.bytes
    }

    /// In the order that they were added.
    pub(super) fn all(&self) -> impl Iterator<Item = Group> + use<> {
        (0..self.words.len() as Group).step_by(self.width)
    }

    /// Finds the group of each key, or adds it with zeroed accumulators, and notes it as changed.
    pub(super) fn touch(&mut self, keys: &Keys, found: &mut Vec<Group>) {
        found.clear();
        let mut start = 0;
        found.extend(keys.ends.iter().map(|&end| {
            let group = match end - start {
                length @ ..=INLINE_KEY_BYTES => self.find_inline(&keys.bytes[start..], length),
                _ => self.find_long(&keys.bytes[start..end]),
            };
            start = end;
            self.note_changed(group)
        }));
    }

    /// As [`Self::touch`], for the keys of another table.
    pub(super) fn touch_all(&mut self, other: &Self, found: &mut Vec<Group>) {
        found.clear();
        found.extend(other.words.chunks_exact(other.width).map(|words| {
            let group = match long_key(words, &other.long_keys) {
                Some(key) => self.find_long(key),
                None => self.find_packed(packed_key(words)),
            };
            self.note_changed(group)
        }));
    }

    #[inline]
    fn note_changed(&mut self, group: Group) -> Group {
        let flags = &mut self.words[group as usize + FLAGS];
        if *flags & CHANGED == 0 {
            *flags |= CHANGED;
            self.changed.push(group);
        }
        group
    }

    /// Leaves no group, and keeps the memory.
    pub(super) fn clear(&mut self) {
        self.words.clear();
        self.index.clear();
        self.long_keys.clear();
        self.changed.clear();
        (self.texts, self.overflow) = Default::default();
    }

    /// In the order of their keys.
    pub(super) fn sorted(&self) -> Vec<Group> {
        let mut sorted = Vec::from_iter(self.all());
        sorted.sort_unstable_by(|&a, &b| self.with_key(a, |a| self.with_key(b, |b| a.cmp(b))));
        sorted
    }

    #[inline]
    fn find_inline(&mut self, padded: &[u8], length: usize) -> Group {
        let whole = u128::from_le_bytes(*padded.first_chunk().expect("keys are padded"));
        self.find_packed(whole & ((1 << (8 * length)) - 1) | (length as u128) << (8 * INLINE_KEY_BYTES))
    }

    #[inline]
    fn find_packed(&mut self, key: u128) -> Group {
        let (hash, words) = (self.hasher.hash_one(key), [key as u64, (key >> 64) as u64]);
        let found = self.index.find(hash, |&group| self.words[group as usize..][..KEY_WORDS] == words);
        found.copied().unwrap_or_else(|| self.add(hash, words))
    }

    fn find_long(&mut self, key: &[u8]) -> Group {
        let hash = self.hasher.hash_one(key);
        let same = |&group: &Group| long_key(&self.words[group as usize..], &self.long_keys) == Some(key);
        self.index.find(hash, same).copied().unwrap_or_else(|| {
            let words = [self.long_keys.len() as u64, LONG_KEY | key.len() as u64];
            self.long_keys.extend_from_slice(key);
            self.add(hash, words)
        })
    }

    #[inline(never)]
    fn add(&mut self, hash: u64, key: [u64; KEY_WORDS]) -> Group {
        let group = Group::try_from(self.words.len()).expect("a window holds less than 32 GiB");
        self.words.extend(key);
        self.words.resize(group as usize + self.width, 0);
        self.index.insert_unique(hash, group, |&group| {
            let words = &self.words[group as usize..];
            match long_key(words, &self.long_keys) {
                Some(key) => self.hasher.hash_one(key),
                None => self.hasher.hash_one(packed_key(words)),
            }
        });
        group
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        let hash = if key.len() > INLINE_KEY_BYTES {
            self.hasher.hash_one(key)
        } else {
            let mut inline = [0; size_of::<u128>()];
            inline[..key.len()].copy_from_slice(key);
            inline[INLINE_KEY_BYTES] = key.len() as u8;
            self.hasher.hash_one(u128::from_le_bytes(inline))
        };
        self.index.find(hash, |&group| self.with_key(group, |held| held == key)).is_some()
    }

    pub(super) fn with_key<T>(&self, group: Group, read: impl FnOnce(&[u8]) -> T) -> T {
        let words = &self.words[group as usize..];
        let inline = packed_key(words).to_le_bytes();
        read(long_key(words, &self.long_keys).unwrap_or_else(|| &inline[..inline[INLINE_KEY_BYTES].into()]))
    }

    /// The groups that changed since this was last called. The caller logs them.
    pub(super) fn take_changed(&mut self) -> Vec<Group> {
        for &group in &self.changed {
            let flags = &mut self.words[group as usize + FLAGS];
            *flags = *flags & !CHANGED | LOGGED;
        }
        std::mem::take(&mut self.changed)
    }

    pub(super) fn set_logged(&mut self, group: Group) {
        self.words[group as usize + FLAGS] |= LOGGED;
    }

    pub(super) fn is_logged(&self, group: Group) -> bool {
        self.words[group as usize + FLAGS] & LOGGED != 0
    }
}

/// The words of a key that is stored within its group, as one number.
#[inline]
fn packed_key(group: &[u64]) -> u128 {
    u128::from(group[0]) | u128::from(group[1]) << 64
}

fn long_key<'a>(group: &[u64], long_keys: &'a [u8]) -> Option<&'a [u8]> {
    (group[1] >= LONG_KEY).then(|| &long_keys[group[0] as usize..][..(group[1] - LONG_KEY) as usize])
}
