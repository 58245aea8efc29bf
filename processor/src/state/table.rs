//! What [`Values`](super::Values), [`Maps`](super::Maps) and [`Timers`](super::Timers) share: entries that
//! are tracked into the changelog, expire, and spill.
//!
//! An entry is named by a row's key and a subkey. In the changelog that is the key, with its length as a
//! varint before it, and then the subkey. An entry in memory is always at least as new as its copy on disk,
//! and removing it removes that copy at once. An expired entry is invisible from the moment that it expires,
//! so no result depends on when it is swept away.

use std::time::Duration;

use super::cell::{Blob, Cell, SHARDS};
use super::wire::{Malformed, Reader, put_bytes};
use super::{Changelog, Disk, KeyGroup, Shelf, Size, Store};
use crate::fault::Fault;

/// Every entry is looked at about twice in a time to live, but no more often than once a second.
const SWEEP_MS_MIN: i64 = 1000;
/// The most entries on disk that one step of a sweep reads.
const SWEEP_STEP_ENTRIES_MAX: usize = 100_000;

/// The entries that are in memory.
pub(super) trait Resident: Default {
    fn get_mut(&mut self, key: &[u8], subkey: &[u8]) -> Option<&mut Cell>;
    /// One that was absent is [`Cell::VACANT`], and the caller fills it.
    fn entry(&mut self, key: &[u8], subkey: &[u8]) -> &mut Cell;
    fn remove(&mut self, key: &[u8], subkey: &[u8]) -> Option<Cell>;
    /// The keys, subkeys and cells in one of [`SHARDS`] parts.
    fn shard(&self, shard: usize) -> impl Iterator<Item = (&[u8], &[u8], &Cell)>;
    /// All but what the cells' values allocate.
    fn memory_bytes(&self) -> usize;
}

pub(super) struct Table<R> {
    tag: u8,
    pub(super) resident: R,
    pub(super) shelf: Option<Shelf>,
    pub(super) key_group: fn(key: &[u8], subkey: &[u8]) -> KeyGroup,
    entries: usize,
    value_bytes: usize,
    spilled_bytes: usize,
    /// The keys and subkeys of entries that were written since the last save, each after its length.
    written: Vec<u8>,
    /// Likewise, each followed by its stored form, in order. Entries that the changelog holds and that are gone have
    /// an empty one. They are saved first, with no search.
    settled: Vec<u8>,
    /// Whether entries that are put only if new will mostly outlive the next save, and so are settled at once.
    pub(super) are_lasting: bool,
    /// The last place on disk that was found empty: a read of a new key is usually followed by its write.
    vacant: Vec<u8>,
    place: Vec<u8>,
    life: Option<Life>,
    /// A test for restored values, and whether one has passed it.
    pub(super) watch: Option<(Test, bool)>,
}

type Test = Box<dyn Fn(&[u8]) -> Result<bool, Malformed> + Send>;

struct Life {
    ttl_ms: i64,
    now_ms: i64,
    swept_ms: i64,
    next_shard: usize,
    next_place: Vec<u8>,
}

/// An entry's key on disk. The entries of one key are together, in the order of their subkeys.
pub(super) fn place_of<'a>(key: &[u8], subkey: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    scratch.clear();
    scratch.extend((key.len() as u32).to_be_bytes());
    scratch.extend_from_slice(key);
    scratch.extend_from_slice(subkey);
    scratch
}

pub(super) fn name_of(place: &[u8]) -> Result<(&[u8], &[u8]), Malformed> {
    let mut place = Reader(place);
    let length = u32::from_be_bytes(place.array()?);
    Ok((place.take(length as usize)?, place.0))
}

fn note(names: &mut Vec<u8>, key: &[u8], subkey: &[u8]) {
    put_bytes(names, key);
    put_bytes(names, subkey);
}

fn for_each_name(
    names: &[u8],
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut names = Reader(names);
    while !names.0.is_empty() {
        visit(names.bytes()?, names.bytes()?)?;
    }
    Ok(())
}

impl<R: Resident> Table<R> {
    pub(super) fn new(tag: u8, ttl: Option<Duration>) -> Self {
        let ttl_ms = ttl.map(|ttl| ttl.as_millis().try_into().unwrap_or(i64::MAX));
        Self {
            tag,
            resident: R::default(),
            shelf: None,
            key_group: |key, _| KeyGroup::of(key),
            entries: 0,
            value_bytes: 0,
            spilled_bytes: 0,
            written: Vec::new(),
            settled: Vec::new(),
            are_lasting: false,
            vacant: Vec::new(),
            place: Vec::new(),
            watch: None,
            life: ttl_ms.map(|ttl_ms| Life {
                ttl_ms,
                now_ms: 0,
                swept_ms: 0,
                next_shard: 0,
                next_place: Vec::new(),
            }),
        }
    }

    /// Entries that were written at this time or before have expired.
    #[inline]
    pub(super) fn horizon_ms(&self) -> i64 {
        self.life.as_ref().map_or(i64::MIN, |life| life.now_ms.saturating_sub(life.ttl_ms))
    }

    #[inline]
    fn stamp_ms(&self) -> i64 {
        self.life.as_ref().map_or(0, |life| life.now_ms)
    }

    #[inline]
    pub(super) fn get(&mut self, key: &[u8], subkey: &[u8]) -> Result<Option<&[u8]>, Fault> {
        self.load(key, subkey)?;
        let horizon_ms = self.horizon_ms();
        Ok(self
            .resident
            .get_mut(key, subkey)
            .filter(|cell| cell.written_ms > horizon_ms)
            .map(|cell| &*cell.value))
    }

    #[inline]
    pub(super) fn put(&mut self, key: &[u8], subkey: &[u8], value: &[u8]) -> Result<(), Fault> {
        self.put_unless_after(i64::MAX, key, subkey, value).map(drop)
    }

    /// Leaves an entry alone that was written after `time_ms`, and then gives false.
    #[inline]
    pub(super) fn put_unless_after(
        &mut self,
        time_ms: i64,
        key: &[u8],
        subkey: &[u8],
        value: &[u8],
    ) -> Result<bool, Fault> {
        self.load(key, subkey)?;
        let (written_ms, cell) = (self.stamp_ms(), self.resident.entry(key, subkey));
        if cell.written_ms > time_ms {
            return Ok(false);
        }
        self.entries += usize::from(cell.is_vacant());
        self.value_bytes = self.value_bytes + Blob::heap_bytes(value) - Blob::heap_bytes(&cell.value);
        cell.value.set(value);
        (cell.written_ms, cell.is_unspilled) = (written_ms, true);
        if self.are_lasting && time_ms < i64::MAX {
            cell.is_logged = true;
            note(&mut self.settled, key, subkey);
            put_bytes(&mut self.settled, cell.stored(&mut self.place));
        } else if !std::mem::replace(&mut cell.is_unsaved, true) {
            note(&mut self.written, key, subkey);
        }
        Ok(true)
    }

    pub(super) fn remove(&mut self, key: &[u8], subkey: &[u8]) -> Result<(), Fault> {
        self.load(key, subkey)?;
        let Some(cell) = self.resident.remove(key, subkey) else { return Ok(()) };
        self.entries -= 1;
        self.value_bytes -= Blob::heap_bytes(&cell.value);
        if cell.is_logged {
            note(&mut self.settled, key, subkey);
            put_bytes(&mut self.settled, &[]);
        }
        if let Some(shelf) = self.shelf.as_mut().filter(|_| cell.spilled_bytes > 0) {
            shelf.remove(place_of(key, subkey, &mut self.place))?;
            self.spilled_bytes -= cell.spilled_bytes as usize;
            self.shelf.take_if(|_| self.spilled_bytes == 0);
        }
        Ok(())
    }

    /// Brings an entry into memory, if it is only on disk.
    #[inline]
    fn load(&mut self, key: &[u8], subkey: &[u8]) -> Result<(), Fault> {
        let Some(shelf) = &self.shelf else { return Ok(()) };
        if self.resident.get_mut(key, subkey).is_some()
            || place_of(key, subkey, &mut self.place) == self.vacant
        {
            return Ok(());
        }
        match shelf.get(&self.place)? {
            Some(stored) => self.admit(key, subkey, &stored, self.place.len() + stored.len()),
            None => {
                self.vacant.clone_from(&self.place);
                Ok(())
            }
        }
    }

    /// Holds an entry that the changelog has. One from before the table had a time to live starts it now.
    fn admit(&mut self, key: &[u8], subkey: &[u8], stored: &[u8], spilled_bytes: usize) -> Result<(), Fault> {
        let (written_ms, value) = Cell::parse(stored)?;
        let is_unsaved = written_ms == 0 && self.stamp_ms() != 0;
        if is_unsaved {
            note(&mut self.written, key, subkey);
        }
        self.value_bytes += Blob::heap_bytes(value);
        let cell = Cell {
            value: Blob::new(value),
            written_ms: if is_unsaved { self.stamp_ms() } else { written_ms },
            spilled_bytes: spilled_bytes as u32,
            is_unspilled: spilled_bytes == 0,
            is_unsaved,
            is_logged: true,
        };
        *self.resident.entry(key, subkey) = cell;
        Ok(())
    }

    /// Removes the expired entries of one shard of memory, and of about as large a part of the disk.
    fn sweep_step(&mut self) -> Result<(), Fault> {
        let (horizon_ms, mut expired) = (self.horizon_ms(), Vec::new());
        let Some(life) = &mut self.life else { return Ok(()) };
        life.next_shard = (life.next_shard + 1) % SHARDS;
        for (key, subkey, _) in
            self.resident.shard(life.next_shard).filter(|(.., cell)| cell.written_ms <= horizon_ms)
        {
            note(&mut expired, key, subkey);
        }
        if let Some(shelf) = &self.shelf {
            let mut entries = shelf.scan(&life.next_place, None, false);
            for entry in entries.by_ref().take(self.entries.div_ceil(SHARDS).min(SWEEP_STEP_ENTRIES_MAX)) {
                let entry = entry?;
                let (key, subkey) = name_of(entry.key())?;
                if Cell::parse(&entry.value)?.0 <= horizon_ms && self.resident.get_mut(key, subkey).is_none()
                {
                    note(&mut expired, key, subkey);
                }
            }
            life.next_place =
                entries.next().transpose()?.map(|entry| entry.key().to_vec()).unwrap_or_default();
        }
        for_each_name(&expired, |key, subkey| self.remove(key, subkey))
    }
}

impl<R: Resident> Store for Table<R> {
    fn tag(&self) -> u8 {
        self.tag
    }

    fn has_changes(&self) -> bool {
        !self.written.is_empty() || !self.settled.is_empty()
    }

    fn save(&mut self, changelog: &mut Changelog) -> Result<(), Fault> {
        let (mut head, mut stored, key_group) = (Vec::new(), Vec::new(), self.key_group);
        let mut write = |key: &[u8], subkey: &[u8], value: Option<&[u8]>| {
            head.clear();
            put_bytes(&mut head, key);
            changelog.write(key_group(key, subkey), &[&head, subkey], value)
        };
        // An entry that was removed and then written again gets its tombstone first.
        let settled = std::mem::take(&mut self.settled);
        let mut settled = Reader(&settled);
        while !settled.0.is_empty() {
            write(
                settled.bytes()?,
                settled.bytes()?,
                Some(settled.bytes()?).filter(|form| !form.is_empty()),
            )?;
        }
        for_each_name(&std::mem::take(&mut self.written), |key, subkey| {
            let Some(cell) = self.resident.get_mut(key, subkey).filter(|cell| cell.is_unsaved) else {
                return Ok(());
            };
            (cell.is_unsaved, cell.is_logged) = (false, true);
            write(key, subkey, Some(cell.stored(&mut stored)))
        })
    }

    fn restore(&mut self, name: &[u8], value: &[u8]) -> Result<(), Fault> {
        let mut name = Reader(name);
        self.entries += 1;
        if let Some((test, has_passed)) = &mut self.watch {
            *has_passed |= test(Cell::parse(value)?.1)?;
        }
        self.admit(name.bytes()?, name.0, value, 0)
    }

    fn size(&self) -> Size {
        let notes_bytes = self.written.len() + self.settled.len();
        let shelf_bytes = self.shelf.as_ref().map_or(0, Shelf::memory_bytes);
        let memory_bytes = self.resident.memory_bytes() + self.value_bytes + notes_bytes + shelf_bytes;
        Size { entries: self.entries, memory_bytes, spilled_bytes: self.spilled_bytes }
    }

    fn spill(&mut self, disk: &Disk) -> Result<(), Fault> {
        let resident = std::mem::take(&mut self.resident);
        self.value_bytes = 0;
        self.vacant.clear();
        let all = (0..SHARDS).flat_map(|shard| resident.shard(shard));
        let mut unspilled = Vec::from_iter(all.filter(|(.., cell)| cell.is_unspilled));
        if unspilled.is_empty() {
            return Ok(());
        }
        unspilled.sort_unstable_by_key(|&(key, subkey, _)| (key.len(), key, subkey));
        let (shelf, mut stored) = (self.shelf.take().map_or_else(|| disk.shelf(), Ok)?, Vec::new());
        self.shelf.insert(shelf).write(|put| {
            unspilled.into_iter().try_for_each(|(key, subkey, cell)| {
                let (place, stored) = (place_of(key, subkey, &mut self.place), cell.stored(&mut stored));
                self.spilled_bytes =
                    self.spilled_bytes + place.len() + stored.len() - cell.spilled_bytes as usize;
                put(place, stored)
            })
        })
    }

    fn tick(&mut self, now_ms: i64) -> Result<(), Fault> {
        let Some(life) = &mut self.life else { return Ok(()) };
        life.now_ms = now_ms;
        let step_ms = (life.ttl_ms / 2).max(SWEEP_MS_MIN) / SHARDS as i64;
        let steps = (now_ms - life.swept_ms) / step_ms;
        life.swept_ms += steps * step_ms;
        (0..steps.min(SHARDS as i64)).try_for_each(|_| self.sweep_step())
    }
}
