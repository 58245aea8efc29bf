//! The groups that a worker adds up before an exchange. It judges their rows as the operator itself would.
//!
//! In a parcel, a group is its slice's name, then its key and its stored value, each after its length.

use super::Columnar;
use super::closing::merge;
use super::stored::{read, write};
use crate::fault::Fault;
use crate::operator::combiner::{Partials, TakeGroup};
use crate::operator::{Context, Operator, Rows};
use crate::state::wire::{Reader, put_bytes};

impl Partials for Columnar {
    fn add(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        self.process(rows, context)
    }

    fn memory_bytes(&self) -> usize {
        self.slices.bytes
    }

    fn are_due(&self, watermark: i64) -> bool {
        self.next_due_ms().is_some_and(|due_ms| due_ms <= watermark)
    }

    fn drain(&mut self, take: &mut TakeGroup) -> Result<(), Fault> {
        let mut scratch = Default::default();
        while let Some((slice, _)) = self.slices.take_changed() {
            let (groups, mut entry) = (self.slices.remove(slice), self.name_of(slice));
            let name_bytes = entry.len();
            for group in groups.all() {
                groups.with_key(group, |key| {
                    entry.truncate(name_bytes);
                    put_bytes(&mut entry, key);
                    put_bytes(&mut entry, write(group, &groups, &self.accumulators, &mut scratch));
                    take(key, &entry)
                })?;
            }
        }
        Ok(())
    }
}

impl Columnar {
    /// Adds what another worker drained.
    pub(super) fn add_partials(&mut self, parcel: &[u8]) -> Result<(), Fault> {
        let (mut parcel, mut part) = (Reader(parcel), self.slices.empty());
        while !parcel.0.is_empty() {
            let mut after_name = Reader(parcel.0);
            let slice = self.read_name(&mut after_name)?;
            let name = &parcel.0[..parcel.0.len() - after_name.0.len()];
            part.clear();
            while let Some(rest) = parcel.0.strip_prefix(name) {
                parcel.0 = rest;
                self.keys.set(parcel.bytes()?);
                part.touch(&self.keys, &mut self.found);
                read(parcel.bytes()?, self.found[0], &mut part, &self.accumulators)?;
            }
            self.slices.change(slice, |groups| {
                if groups.is_spilled {
                    let known = groups.len();
                    groups.touch_all(&part, &mut self.found);
                    self.spilled.load(name, known, groups, &self.accumulators)?;
                }
                merge(&part, groups, &self.accumulators, &mut self.found);
                Ok::<_, Fault>(())
            })?;
        }
        Ok(())
    }
}
