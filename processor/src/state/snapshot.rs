//! The entries that are left after replaying a changelog, gathered within a job's memory budget.

use std::collections::BTreeMap;
use std::path::Path;

use super::wire::Reader;
use super::{Disk, Owner, Shelf, VERSION};
use crate::fault::Fault;

/// What an entry takes beyond its key and value: two allocations, and its share of the tree.
const ENTRY_BYTES: usize = 80;
/// With less room than this, a restore would write more files than it saves memory.
const ROOM_BYTES_MIN: usize = 64 << 10;

pub(crate) struct Snapshot {
    /// By owner, tag and key.
    recent: BTreeMap<Box<[u8]>, Box<[u8]>>,
    recent_bytes: usize,
    room_bytes: usize,
    disk: Disk,
    older: Option<Shelf>,
}

impl Snapshot {
    pub(crate) fn new(folder: &Path, budget_bytes: usize) -> Self {
        let (room_bytes, disk) = (budget_bytes.max(ROOM_BYTES_MIN), Disk::new(folder, 0));
        Self { recent: BTreeMap::new(), recent_bytes: 0, room_bytes, disk, older: None }
    }

    pub(crate) fn check_version(key: &[u8]) -> Result<(), Fault> {
        match Reader(key).byte()? {
            VERSION => Ok(()),
            version => Err(Fault::Fatal(format!(
                "the job's state has format version {version}, and this Logmill reads version {VERSION}"
            ))),
        }
    }

    pub(crate) fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Fault> {
        Self::check_version(key)?;
        let mut key = Reader(&key[1..]);
        let (owner, _key_group) = (key.take(size_of::<Owner>())?, key.byte()?);
        let key = [owner, key.0].concat().into_boxed_slice();
        let key_bytes = ENTRY_BYTES + key.len();
        let replaced = match (value, &mut self.older) {
            (Some(value), _) => {
                self.recent_bytes += key_bytes + value.len();
                self.recent.insert(key, value.into())
            }
            (None, Some(older)) => older.remove(&key).map(|()| self.recent.remove(&key))?,
            (None, None) => self.recent.remove(&key),
        };
        self.recent_bytes -= replaced.map_or(0, |value| key_bytes + value.len());
        if self.recent_bytes > self.room_bytes { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<(), Fault> {
        let older = self.older.take().map_or_else(|| self.disk.shelf(), Ok)?;
        self.recent_bytes = 0;
        let recent = std::mem::take(&mut self.recent);
        self.older
            .insert(older)
            .write(|put| recent.into_iter().try_for_each(|(key, value)| put(&key, &value)))
    }

    /// Hands over each entry's owner, tag, key and value, in that order, and frees the memory as it goes.
    pub(crate) fn drain(
        mut self,
        mut take: impl FnMut(Owner, u8, &[u8], &[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut take = |key: &[u8], value: &[u8]| {
            let mut key = Reader(key);
            take(Owner(u64::from_be_bytes(key.array()?)), key.byte()?, key.0, value)
        };
        if self.older.is_some() {
            self.spill()?;
        }
        match self.older {
            Some(all) => all
                .scan(&[], None, false)
                .try_for_each(|entry| entry.and_then(|entry| take(entry.key(), &entry.value))),
            None => self.recent.into_iter().try_for_each(|(key, value)| take(&key, &value)),
        }
    }
}
