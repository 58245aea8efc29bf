//! A job's state: what operators keep it in, and how it becomes records of a compacted topic.
//!
//! An operator keeps its state in [`Store`]s: [`Values`], [`Maps`], [`Timers`], or one of its own shape. A
//! store is a set of entries, each a key and a value in bytes. A commit writes the entries that changed and
//! a tombstone for each that is gone, in the transaction that holds the job's output. A record's key is
//!
//! | bytes | |
//! |---|---|
//! | 1 | the format's version, which also covers the value |
//! | 8 | the fingerprint of the operator's id, big-endian |
//! | 1 | a hash of the row's key |
//! | 1 | the store's tag |
//! | the rest | the entry's key |
//!
//! That topic is the only truth. Entries that are moved to a [`Disk`] to free memory are a cache of it.

mod budget;
mod cell;
pub(crate) mod counts;
mod disk;
mod maps;
mod notes;
mod ordered;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod timers;
mod values;
pub(crate) mod wire;

pub(crate) use budget::{Budget, NodeMemory, Pool, Watchdog};
pub(crate) use disk::{Disk, Shelf, Shelved};
use logmill_sql::plan::OperatorId;
pub(crate) use maps::{Maps, Span};
pub(crate) use notes::Notes;
pub(crate) use snapshot::Snapshot;
pub(crate) use timers::{Timer, Timers};
pub(crate) use values::Values;
use wire::fingerprint;

use crate::fault::Fault;
use crate::output::{Appended, Destination, Outgoing, Output};

const VERSION: u8 = 1;
const KEY_GROUPS: u64 = 128;
/// The tag of entries that are in no store: offsets, watermarks and counts.
pub(crate) const OWN_TAG: u8 = u8::MAX;

/// A part of an operator's state. The job saves, restores, measures and spills it, between the operator's calls.
pub(crate) trait Store {
    /// Tells this store from the operator's others, in stored state. It is never [`OWN_TAG`].
    fn tag(&self) -> u8;

    /// Whether `save` has anything to write.
    fn has_changes(&self) -> bool;

    /// Writes the entries that changed since the last call. It may be called often in one transaction.
    fn save(&mut self, changelog: &mut Changelog) -> Result<(), Fault>;

    /// Takes each live entry once, in the order of the keys, before any row. A `spill` may come between two.
    fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault>;

    fn size(&self) -> Size;

    /// Frees memory by moving entries to disk. They have just been saved.
    fn spill(&mut self, disk: &Disk) -> Result<(), Fault>;

    /// Processing time has reached `now_ms`. This is first called before `restore`.
    fn tick(&mut self, _now_ms: i64) -> Result<(), Fault> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Size {
    /// In memory or on disk.
    pub(crate) entries: usize,
    pub(crate) memory_bytes: usize,
    /// The keys and values on disk.
    pub(crate) spilled_bytes: usize,
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |sum, size| Self {
            entries: sum.entries + size.entries,
            memory_bytes: sum.memory_bytes + size.memory_bytes,
            spilled_bytes: sum.spilled_bytes + size.spilled_bytes,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyGroup(u8);

impl KeyGroup {
    /// For entries that belong to no row's key.
    pub(crate) const NONE: Self = Self(u8::MAX);

    pub(crate) fn of(row_key: &[u8]) -> Self {
        let hash = fingerprint(row_key);
        Self(((hash ^ hash >> 32) % KEY_GROUPS) as u8)
    }
}

/// Whose entries these are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Owner(u64);

impl Owner {
    /// The job itself, apart from its operators.
    pub(crate) const JOB: Self = Self(0);

    pub(crate) fn operator(id: &OperatorId) -> Self {
        Self(fingerprint(id.0.as_bytes()))
    }

    /// Of a record of the changelog.
    pub(crate) fn of_key(key: &[u8]) -> Result<Self, wire::Malformed> {
        wire::Reader(key.get(1..).unwrap_or_default()).array().map(|bytes| Self(u64::from_be_bytes(bytes)))
    }

    pub(crate) fn put_into(self, key: &mut [u8]) {
        key[1..Changelog::KEY_GROUP_AT].copy_from_slice(&self.0.to_be_bytes());
    }
}

/// The parts of a record's key.
pub(crate) struct Entry<'a> {
    pub(crate) owner: Owner,
    pub(crate) tag: u8,
    pub(crate) key: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn parse(record_key: &'a [u8]) -> Result<Self, wire::Malformed> {
        let (&[.., tag], key) =
            record_key.split_first_chunk::<{ Changelog::KEY_GROUP_AT + 2 }>().ok_or(wire::Malformed)?;
        Ok(Self { owner: Owner::of_key(record_key)?, tag, key })
    }
}

/// Writes one store's changed entries.
pub(crate) struct Changelog<'a> {
    output: &'a mut dyn Output,
    key: Vec<u8>,
}

impl<'a> Changelog<'a> {
    const KEY_GROUP_AT: usize = 1 + size_of::<Owner>();

    pub(crate) fn new(output: &'a mut dyn Output, owner: Owner, tag: u8) -> Self {
        Self { output, key: [&[VERSION][..], &owner.0.to_be_bytes(), &[0, tag]].concat() }
    }

    /// Sets the entry whose key is the parts of `key` end to end; `None` deletes it.
    pub(crate) fn write(
        &mut self,
        group: KeyGroup,
        key: &[&[u8]],
        value: Option<&[u8]>,
    ) -> Result<(), Fault> {
        self.key.truncate(Self::KEY_GROUP_AT + 2);
        self.key[Self::KEY_GROUP_AT] = group.0;
        key.iter().for_each(|part| self.key.extend_from_slice(part));
        match self
            .output
            .append(Destination::State, Outgoing { key: Some(&self.key), value, ..Outgoing::default() })?
        {
            Appended::Yes => Ok(()),
            Appended::Refused(reason) => Err(Fault::Fatal(format!("state cannot be saved: {reason}"))),
        }
    }
}
