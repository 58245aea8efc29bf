//! State with an ordered map for each key. Each of a map's entries is saved, expires and spills by itself,
//! so a hot key costs what changes under it.

use std::time::Duration;

use super::Store;
use super::cell::{Blob, Cell, Index};
use super::disk::precedes;
use super::ordered::Ordered;
use super::table::{Resident, Table, name_of, place_of};
use crate::fault::Fault;

pub(crate) struct Maps(pub(super) Table<Nested>);

/// Which of a key's entries to visit, by subkey, and in which direction.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<'a> {
    start: &'a [u8],
    end: Option<&'a [u8]>,
    reversed: bool,
}

impl<'a> Span<'a> {
    pub(crate) const ALL: Self = Self { start: &[], end: None, reversed: false };

    /// Only subkeys that are at least `start`.
    pub(crate) fn from(self, start: &'a [u8]) -> Self {
        Self { start, ..self }
    }

    /// Only subkeys that are less than `end`.
    pub(crate) fn before(self, end: &'a [u8]) -> Self {
        Self { end: Some(end), ..self }
    }

    /// The greatest subkey first.
    pub(crate) fn reversed(self) -> Self {
        Self { reversed: true, ..self }
    }
}

impl Maps {
    /// With a time to live, an entry is gone once that much processing time has passed since it was put.
    pub(crate) fn new(tag: u8, ttl: Option<Duration>) -> Self {
        Self(Table::new(tag, ttl))
    }

    #[inline]
    pub(crate) fn get(&mut self, key: &[u8], subkey: &[u8]) -> Result<Option<&[u8]>, Fault> {
        self.0.get(key, subkey)
    }

    #[inline]
    pub(crate) fn put(&mut self, key: &[u8], subkey: &[u8], value: &[u8]) -> Result<(), Fault> {
        self.0.put(key, subkey, value)
    }

    /// Leaves an entry that is there as it is, and then gives false.
    #[inline]
    pub(crate) fn put_new(&mut self, key: &[u8], subkey: &[u8], value: &[u8]) -> Result<bool, Fault> {
        self.0.put_unless_after(self.0.horizon_ms(), key, subkey, value)
    }

    /// Says that what [`Self::put_new`] adds is seldom removed before the next save, which makes that save quicker.
    pub(crate) fn expect_lasting(&mut self) {
        self.0.are_lasting = true;
    }

    pub(crate) fn remove(&mut self, key: &[u8], subkey: &[u8]) -> Result<(), Fault> {
        self.0.remove(key, subkey)
    }

    /// Calls `visit` with each subkey and value, for as long as it returns true.
    #[inline]
    pub(crate) fn scan(
        &self,
        key: &[u8],
        span: Span,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        if span.end.is_some_and(|end| end <= span.start) {
            return Ok(());
        }
        let horizon_ms = self.0.horizon_ms();
        let mut visit =
            |subkey: &[u8], written_ms, value: &[u8]| Ok(written_ms <= horizon_ms || visit(subkey, value)?);
        if self.0.shelf.is_some() {
            return self.scan_spilled(key, span, &mut visit);
        }
        let Some(map) = self.0.resident.maps.get(key) else { return Ok(()) };
        let mut resident = map.range(span.start, span.end);
        while let Some((subkey, cell)) = resident.step(span.reversed)
            && visit(subkey, cell.written_ms, &cell.value)?
        {}
        Ok(())
    }

    /// Merges memory and disk. Where both have an entry, memory's is the newer.
    fn scan_spilled(&self, key: &[u8], span: Span, visit: &mut Visit) -> Result<(), Fault> {
        let Some(shelf) = &self.0.shelf else { return Ok(()) };
        let (mut start, mut end) = (Vec::new(), Vec::new());
        place_of(key, span.start, &mut start);
        place_of(key, span.end.unwrap_or_default(), &mut end);
        if span.end.is_none() {
            // The first place after the key's. A place starts with a length, so not every byte is the greatest.
            end.truncate(end.iter().rposition(|&byte| byte < u8::MAX).map_or(0, |last| last + 1));
            end.last_mut().into_iter().for_each(|last| *last += 1);
        }
        let mut range = self.0.resident.maps.get(key).map(|map| map.range(span.start, span.end));
        let mut resident = std::iter::from_fn(|| range.as_mut()?.step(span.reversed)).peekable();
        'spilled: for entry in shelf.scan(&start, Some(&end), span.reversed) {
            let entry = entry?;
            let (_, spilled) = name_of(entry.key())?;
            while let Some((subkey, cell)) =
                resident.next_if(|(subkey, _)| !precedes(spilled, subkey, span.reversed))
            {
                if !visit(subkey, cell.written_ms, &cell.value)? {
                    return Ok(());
                } else if subkey == spilled {
                    continue 'spilled;
                }
            }
            let (written_ms, value) = Cell::parse(&entry.value)?;
            if !visit(spilled, written_ms, value)? {
                return Ok(());
            }
        }
        while let Some((subkey, cell)) = resident.next()
            && visit(subkey, cell.written_ms, &cell.value)?
        {}
        Ok(())
    }

    /// Puts the first subkey and value of a span in place of what the buffers held. False if there is none.
    pub(crate) fn first(
        &self,
        key: &[u8],
        span: Span,
        subkey: &mut Vec<u8>,
        value: &mut Vec<u8>,
    ) -> Result<bool, Fault> {
        let mut is_found = false;
        self.scan(key, span, |first_subkey, first_value| {
            first_subkey.clone_into(subkey);
            first_value.clone_into(value);
            is_found = true;
            Ok(false)
        })?;
        Ok(is_found)
    }

    /// Removes the entries of a span.
    pub(crate) fn clear(&mut self, key: &[u8], span: Span) -> Result<(), Fault> {
        let (mut subkeys, mut ends) = (Vec::new(), Vec::new());
        self.scan(key, span, |subkey, _| {
            subkeys.extend_from_slice(subkey);
            ends.push(subkeys.len());
            Ok(true)
        })?;
        ends.into_iter()
            .try_fold(0, |start, end| self.remove(key, &subkeys[start..end]).map(|()| end))
            .map(drop)
    }

    pub(crate) fn store(&mut self) -> &mut dyn Store {
        &mut self.0
    }
}

/// Takes a subkey, when it was written and its value, and says whether to go on.
type Visit<'a> = dyn FnMut(&[u8], i64, &[u8]) -> Result<bool, Fault> + 'a;

#[derive(Default)]
pub(super) struct Nested {
    /// None is empty.
    maps: Index<Ordered>,
    entry_bytes: usize,
}

impl Resident for Nested {
    #[inline]
    fn get_mut(&mut self, key: &[u8], subkey: &[u8]) -> Option<&mut Cell> {
        self.maps.get_mut(key)?.get_mut(subkey)
    }

    #[inline]
    fn entry(&mut self, key: &[u8], subkey: &[u8]) -> &mut Cell {
        let cell = self.maps.get_or_insert(key, Ordered::new).entry(subkey);
        if cell.is_vacant() {
            self.entry_bytes += Ordered::ENTRY_BYTES + Blob::heap_bytes(subkey);
        }
        cell
    }

    fn remove(&mut self, key: &[u8], subkey: &[u8]) -> Option<Cell> {
        let map = self.maps.get_mut(key)?;
        let cell = map.remove(subkey)?;
        self.entry_bytes -= Ordered::ENTRY_BYTES + Blob::heap_bytes(subkey);
        if map.is_empty() {
            self.maps.remove(key);
        }
        Some(cell)
    }

    fn shard(&self, shard: usize) -> impl Iterator<Item = (&[u8], &[u8], &Cell)> {
        self.maps.shard(shard).flat_map(|(key, map)| {
            let mut all = map.range(&[], None);
            std::iter::from_fn(move || all.step(false).map(|(subkey, cell)| (key, subkey, cell)))
        })
    }

    fn memory_bytes(&self) -> usize {
        self.maps.memory_bytes() + self.entry_bytes
    }
}
