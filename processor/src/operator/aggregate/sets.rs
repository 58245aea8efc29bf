//! The collections that calls keep for their groups.
//!
//! They are entries under the group's key. A subkey is the call's tag, a byte for the [`Part`], and then:
//!
//! | part | rest of the subkey | entry |
//! |---|---|---|
//! | `Distinct`, `Counted` | the value | how often it is there |
//! | `Sorted` | the value's sort key | how often it is there, then the value |
//! | `Listed` | the place | the value |
//! | `Places` | the value, then its place | nothing |

use std::hash::BuildHasher;

use crate::hash::RandomState;

use super::total::Scale;
use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::state::wire::{Reader, put_signed};
use crate::state::{Maps, Span, Store};

pub(super) type Tag = [u8; 4];

const PREFIX_BYTES: usize = size_of::<Tag>() + 1;
const RECENT_SLOTS: usize = 1 << 14;
const RECENT_VALUE_BYTES_MAX: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Distinct = 0,
    Counted = 1,
    Sorted = 2,
    Listed = 3,
    Places = 4,
}

pub(super) struct Sets {
    entries: Maps,
    subkey: Vec<u8>,
    entry: Vec<u8>,
    /// Values that `DISTINCT` was given lately, by hash. Most repeats are found here, with no search of a tree.
    recent: Vec<(u64, Tag, [u8; RECENT_VALUE_BYTES_MAX])>,
    hasher: RandomState,
}

impl Sets {
    pub(super) fn new(tag: u8) -> Self {
        let (subkey, entry, recent, hasher) = Default::default();
        Self { entries: Maps::new(tag, None), subkey, entry, recent, hasher }
    }

    pub(super) fn expect_lasting(&mut self) {
        self.entries.expect_lasting();
    }

    pub(super) fn store(&mut self) -> &mut dyn Store {
        self.entries.store()
    }

    #[inline]
    pub(super) fn of<'a>(&'a mut self, key: &'a [u8], tag: Tag) -> Collections<'a> {
        Collections { sets: self, key, tag }
    }

    pub(super) fn clear(&mut self, key: &[u8]) -> Result<(), Fault> {
        self.entries.clear(key, Span::ALL)
    }

    /// Notes a value of one call and one loading of a group. True only if it has been noted before.
    #[inline]
    pub(super) fn is_recent(&mut self, serial: u64, tag: Tag, value: &[u8]) -> bool {
        // A value starts with its length, so padding cannot make two alike.
        let mut noted = (serial, tag, [0; RECENT_VALUE_BYTES_MAX]);
        let Some(room) = noted.2.get_mut(..value.len()) else { return false };
        room.copy_from_slice(value);
        if self.recent.is_empty() {
            self.recent.resize(RECENT_SLOTS, Default::default());
        }
        let slot = self.hasher.hash_one((serial, u32::from_ne_bytes(tag), value)) as usize % RECENT_SLOTS;
        std::mem::replace(&mut self.recent[slot], noted) == noted
    }
}

/// Those of one call, for one group.
pub(super) struct Collections<'a> {
    sets: &'a mut Sets,
    key: &'a [u8],
    tag: Tag,
}

impl Collections<'_> {
    fn prefix(&self, part: u8) -> [u8; PREFIX_BYTES] {
        let [a, b, c, d] = self.tag;
        [a, b, c, d, part]
    }

    fn name(&mut self, part: Part, rest: &[u8]) {
        let prefix = self.prefix(part as u8);
        self.sets.subkey.clear();
        self.sets.subkey.extend(prefix);
        self.sets.subkey.extend_from_slice(rest);
    }

    pub(super) fn clear(&mut self) -> Result<(), Fault> {
        let (start, end) = (self.prefix(0), self.prefix(u8::MAX));
        self.sets.entries.clear(self.key, Span::ALL.from(&start).before(&end))
    }

    /// Calls `visit` with the rest of each subkey and with its entry, for as long as it returns true.
    pub(super) fn scan(
        &self,
        part: Part,
        is_reversed: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let (start, end) = (self.prefix(part as u8), self.prefix(part as u8 + 1));
        let span = Span::ALL.from(&start).before(&end);
        let span = if is_reversed { span.reversed() } else { span };
        self.sets.entries.scan(self.key, span, |subkey, entry| visit(&subkey[PREFIX_BYTES..], entry))
    }

    /// How often a value is there.
    pub(super) fn times(&mut self, part: Part, value: &[u8]) -> Result<i64, Fault> {
        self.name(part, value);
        self.named_times()
    }

    fn named_times(&mut self) -> Result<i64, Fault> {
        let entry = self.sets.entries.get(self.key, &self.sets.subkey)?;
        Ok(entry.map_or(Ok(0), |entry| Reader(entry).signed())?)
    }

    /// Counts a value some more times, or fewer, and gives the count before. No count goes below zero.
    pub(super) fn count(&mut self, part: Part, value: &[u8], times: i64) -> Result<i64, Fault> {
        self.name(part, value);
        self.count_named(times, &[])
    }

    /// Counts a value once, unless it is there. Says whether it was new.
    pub(super) fn count_new(&mut self, part: Part, value: &[u8]) -> Result<bool, Fault> {
        self.name(part, value);
        let Sets { entries, subkey, entry, .. } = &mut *self.sets;
        entry.clear();
        put_signed(entry, 1);
        entries.put_new(self.key, subkey, entry)
    }

    /// As [`Self::count`], in [`Part::Sorted`].
    pub(super) fn count_sorted(&mut self, scale: Scale, value: &[u8], times: i64) -> Result<i64, Fault> {
        self.name(Part::Sorted, &[]);
        scale.put_sortable(value, &mut self.sets.subkey)?;
        self.count_named(times, value)
    }

    fn count_named(&mut self, times: i64, value: &[u8]) -> Result<i64, Fault> {
        let before = self.named_times()?;
        let Sets { entries, subkey, entry, .. } = &mut *self.sets;
        if before + times > 0 {
            entry.clear();
            put_signed(entry, before + times);
            entry.extend_from_slice(value);
            entries.put(self.key, subkey, entry)?;
        } else {
            entries.remove(self.key, subkey)?;
        }
        Ok(before)
    }

    /// Only a value that is listed with `is_retractable` can be found again by [`Self::take_place_of`].
    pub(super) fn list(&mut self, place: i64, value: &[u8], is_retractable: bool) -> Result<(), Fault> {
        self.name(Part::Listed, &ordered(place));
        self.sets.entries.put(self.key, &self.sets.subkey, value)?;
        if is_retractable {
            self.name(Part::Places, value);
            self.sets.subkey.extend(ordered(place));
            self.sets.entries.put(self.key, &self.sets.subkey, &[])?;
        }
        Ok(())
    }

    pub(super) fn listed(&mut self, place: i64) -> Result<Option<&[u8]>, Fault> {
        self.name(Part::Listed, &ordered(place));
        self.sets.entries.get(self.key, &self.sets.subkey)
    }

    pub(super) fn unlist(&mut self, place: i64) -> Result<(), Fault> {
        self.name(Part::Listed, &ordered(place));
        self.sets.entries.remove(self.key, &self.sets.subkey)
    }

    /// The first place at which a value is listed, which is not found again.
    pub(super) fn take_place_of(&mut self, value: &[u8]) -> Result<Option<i64>, Fault> {
        self.name(Part::Places, value);
        let (Sets { entries, subkey, .. }, mut place) = (&mut *self.sets, None);
        entries.scan(self.key, Span::ALL.from(subkey), |found, _| {
            place = found.strip_prefix(&subkey[..]).and_then(|place| place.try_into().ok());
            Ok(false)
        })?;
        let Some(place) = place else { return Ok(None) };
        subkey.extend_from_slice(&place as &[u8; 8]);
        entries.remove(self.key, subkey)?;
        Ok(Some(unordered(place)))
    }
}
