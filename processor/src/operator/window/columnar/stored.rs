//! The groups of each slice in the changelog and on disk.
//!
//! An entry is one key in one slice. Its key is the slice's name and then the row's key. The name is ordered
//! bytes: `window_start` for `TUMBLE`, and otherwise the ends of the slice's last and first windows. The value
//! has, for each aggregate that has seen a value, a 4-byte tag and a length-prefixed accumulator; so aggregates
//! can be added to a query, dropped from it and reordered.
//!
//! While slices outlive a window that was emitted, the empty key holds that window's end as a signed varint.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use logmill_sql::plan::{Slice, WindowKind};

use super::Columnar;
use super::accumulator::Accumulator;
use super::closing::merge;
use super::groups::{Group, Groups, Keys};
use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::operator::window::sliced::{read_subkey, subkey};
use crate::operator::{BATCH_BYTES, BATCH_ROWS, Context};
use crate::state::wire::{Malformed, Reader, put_bytes, put_signed};
use crate::state::{Changelog, Disk, KeyGroup, Shelf, Shelved, Size, Store};
use crate::status::WindowDue;

const TAG: u8 = 0;

/// The groups that have been moved to disk. One that is back in memory leaves an old copy there.
#[derive(Default)]
pub(super) struct Spilled {
    shelf: Option<Shelf>,
    /// These count only the groups that are not in memory.
    entries: usize,
    bytes: usize,
}

/// A slice's keys and stored values, in the order of the keys.
type Run<'a> = Box<dyn Iterator<Item = Result<(Vec<u8>, Vec<u8>), Fault>> + 'a>;

impl Spilled {
    /// Gives the groups from `first` on, which were just added, what the disk holds for them.
    pub(super) fn load(
        &mut self,
        name: &[u8],
        first: usize,
        groups: &mut Groups,
        calls: &[Accumulator],
    ) -> Result<(), Fault> {
        let Some(shelf) = self.shelf.as_ref().filter(|_| groups.is_spilled) else { return Ok(()) };
        for group in groups.all().skip(first) {
            let key = groups.with_key(group, |key| [name, key].concat());
            if let Some(value) = shelf.get(&key)? {
                read(&value, group, groups, calls)?;
                self.entries -= 1;
                self.bytes -= key.len() + value.len();
            }
        }
        Ok(())
    }

    /// The entries of one slice, as they are now.
    fn scan(&self, name: &[u8], groups: &Groups) -> impl Iterator<Item = Result<Shelved, Fault>> + use<> {
        let (head, last) = name.split_last_chunk().expect("a name ends in a time");
        let next = [head, &ordered(unordered(*last).saturating_add(1))].concat();
        let shelf = self.shelf.as_ref().filter(|_| groups.is_spilled);
        shelf.map(|shelf| shelf.scan(name, Some(&next), false)).into_iter().flatten()
    }
}

pub(super) fn write<'a>(
    group: Group,
    groups: &Groups,
    calls: &[Accumulator],
    scratch: &'a mut [Vec<u8>; 2],
) -> &'a [u8] {
    let [value, stored] = scratch;
    value.clear();
    for call in calls {
        stored.clear();
        if call.save(&groups.words[group as usize..], &groups.texts, stored) {
            value.extend(call.tag.to_be_bytes());
            put_bytes(value, stored);
        }
    }
    value
}

pub(super) fn read(
    value: &[u8],
    group: Group,
    groups: &mut Groups,
    calls: &[Accumulator],
) -> Result<(), Malformed> {
    let mut value = Reader(value);
    while !value.0.is_empty() {
        let (tag, stored) = (u32::from_be_bytes(value.array()?), value.bytes()?);
        if let Some(call) = calls.iter().find(|call| call.tag == tag) {
            call.restore(Reader(stored), &mut groups.words[group as usize..], &mut groups.texts)?;
        }
    }
    groups.set_logged(group);
    Ok(())
}

impl Columnar {
    pub(super) fn name_of(&self, slice: Slice) -> Vec<u8> {
        match self.plan.window.kind {
            WindowKind::Tumble { .. } => ordered(self.plan.window.start_of(slice.last_end)).into(),
            _ => subkey(slice).into(),
        }
    }

    pub(super) fn read_name(&self, key: &mut Reader) -> Result<Slice, Malformed> {
        match self.plan.window.kind {
            WindowKind::Tumble { size_ms, .. } => {
                Ok(Slice::of(unordered(key.array()?).saturating_add(size_ms)))
            }
            _ => read_subkey(key),
        }
    }

    /// Emits a window of which some slice is on disk. The slices are read side by side, so only a batch of
    /// the window is ever in memory.
    pub(super) fn emit_spilled(
        &self,
        window: WindowDue,
        parts: &[Slice],
        context: &mut Context,
    ) -> Result<(), Fault> {
        let mut runs: Vec<Run> = parts.iter().flat_map(|&part| self.runs_of(part)).collect();
        let mut heads = BinaryHeap::new();
        for (place, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|(key, value)| Reverse((key, place, value))));
        }
        let (mut some, mut one) = (self.slices.empty(), self.slices.empty());
        let (mut keys, mut found) = (Keys::default(), Vec::new());
        while let Some(Reverse((key, place, value))) = heads.pop() {
            heads.extend(runs[place].next().transpose()?.map(|(key, value)| Reverse((key, place, value))));
            one.clear();
            keys.set(&key);
            one.touch(&keys, &mut found);
            read(&value, found[0], &mut one, &self.accumulators)?;
            merge(&one, &mut some, &self.accumulators, &mut found);
            let is_full = some.len() >= BATCH_ROWS || some.memory_bytes() >= BATCH_BYTES;
            if is_full && heads.peek().is_some_and(|next| next.0.0 != key) {
                self.emit(window, &some, context)?;
                some.clear();
            }
        }
        self.emit(window, &some, context)
    }

    /// What memory holds of a slice, and what only the disk does.
    fn runs_of(&self, slice: Slice) -> [Run<'_>; 2] {
        let (groups, name, mut scratch) = (self.slices.get(slice), self.name_of(slice), Default::default());
        let resident = groups.sorted().into_iter().map(move |group| {
            let value = write(group, groups, &self.accumulators, &mut scratch);
            Ok((groups.with_key(group, <[u8]>::to_vec), value.to_vec()))
        });
        let spilled = self
            .spilled
            .scan(&name, groups)
            .map(move |entry| entry.map(|entry| (entry.key()[name.len()..].to_vec(), entry.value.to_vec())));
        let spilled = spilled.filter(|entry| !entry.as_ref().is_ok_and(|(key, _)| groups.contains(key)));
        [Box::new(resident), Box::new(spilled)]
    }

    /// Deletes a slice from memory, the disk and the changelog, and gives what memory held.
    pub(super) fn forget(&mut self, slice: Slice, context: &mut Context) -> Result<Groups, Fault> {
        let (groups, name, mut changelog) =
            (self.slices.remove(slice), self.name_of(slice), context.changelog(TAG));
        let mut delete = |key: &[u8]| changelog.write(KeyGroup::of(key), &[&name, key], None);
        let mut logged = groups.all().filter(|&group| groups.is_logged(group));
        logged.try_for_each(|group| groups.with_key(group, &mut delete))?;
        for entry in self.spilled.scan(&name, &groups) {
            let entry = entry?;
            self.spilled.shelf.as_mut().expect("it is being scanned").remove(entry.key())?;
            let key = &entry.key()[name.len()..];
            if !groups.contains(key) {
                self.spilled.entries -= 1;
                self.spilled.bytes -= entry.key().len() + entry.value.len();
                delete(key)?;
            }
        }
        Ok(groups)
    }

    pub(super) fn save_emitted_end(&self, context: &mut Context) -> Result<(), Fault> {
        let mut value = Vec::new();
        let value = self.slices.emitted_end.map(|end_ms| {
            put_signed(&mut value, end_ms);
            &value[..]
        });
        context.changelog(TAG).write(KeyGroup::NONE, &[], value)
    }
}

impl Store for Columnar {
    fn tag(&self) -> u8 {
        TAG
    }

    fn has_changes(&self) -> bool {
        self.slices.has_changes()
    }

    fn save(&mut self, changelog: &mut Changelog) -> Result<(), Fault> {
        let mut scratch = Default::default();
        while let Some((slice, changed)) = self.slices.take_changed() {
            let (groups, name) = (self.slices.get(slice), self.name_of(slice));
            for group in changed {
                let value = write(group, groups, &self.accumulators, &mut scratch);
                groups
                    .with_key(group, |key| changelog.write(KeyGroup::of(key), &[&name, key], Some(value)))?;
            }
        }
        Ok(())
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        if key.is_empty() {
            self.slices.emitted_end = Some(Reader(value).signed()?);
            return Ok(());
        }
        let mut key = Reader(key);
        let slice = self.read_name(&mut key)?;
        self.keys.set(key.0);
        self.slices.change(slice, |groups| {
            groups.touch(&self.keys, &mut self.found);
            read(value, self.found[0], groups, &self.accumulators)?;
            let group = &groups.words[self.found[0] as usize..];
            self.has_large_sums |= self.accumulators.iter().any(|call| call.is_large(group));
            Ok::<_, Malformed>(())
        })?;
        self.slices.take_changed();
        Ok(())
    }

    fn size(&self) -> Size {
        Size {
            entries: self.slices.entries + self.spilled.entries,
            memory_bytes: self.slices.bytes + self.spilled.shelf.as_ref().map_or(0, Shelf::memory_bytes),
            spilled_bytes: self.spilled.bytes,
        }
    }

    fn spill(&mut self, disk: &Disk) -> Result<(), Fault> {
        if self.slices.entries == 0 {
            return Ok(());
        }
        let (mut shelf, mut scratch) =
            (self.spilled.shelf.take().map_or_else(|| disk.shelf(), Ok)?, Default::default());
        self.spilled.entries += self.slices.entries;
        shelf.write(|put| {
            for (slice, groups) in self.slices.evict() {
                let mut place = self.name_of(slice);
                let name_bytes = place.len();
                for group in groups.sorted() {
                    place.truncate(name_bytes);
                    groups.with_key(group, |key| place.extend_from_slice(key));
                    let value = write(group, &groups, &self.accumulators, &mut scratch);
                    self.spilled.bytes += place.len() + value.len();
                    put(&place, value)?;
                }
            }
            Ok(())
        })?;
        self.spilled.shelf = Some(shelf);
        Ok(())
    }
}
