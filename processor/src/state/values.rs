//! State with one value for each key.

use std::time::Duration;

use super::Store;
use super::cell::{Cell, Index};
use super::table::{Resident, Table};
use super::wire::Malformed;
use crate::fault::Fault;

pub(crate) struct Values(Table<Index<Cell>>);

impl Values {
    /// With a time to live, a value is gone once that much processing time has passed since it was put.
    pub(crate) fn new(tag: u8, ttl: Option<Duration>) -> Self {
        Self(Table::new(tag, ttl))
    }

    #[inline]
    pub(crate) fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Fault> {
        self.0.get(key, &[])
    }

    #[inline]
    pub(crate) fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        self.0.put(key, &[], value)
    }

    pub(crate) fn remove(&mut self, key: &[u8]) -> Result<(), Fault> {
        self.0.remove(key, &[])
    }

    /// Has each value that is restored put to a test.
    pub(crate) fn watch_restore(&mut self, test: impl Fn(&[u8]) -> Result<bool, Malformed> + Send + 'static) {
        self.0.watch = Some((Box::new(test), false));
    }

    /// Whether some value passed that test.
    pub(crate) fn has_restored_any(&self) -> bool {
        self.0.watch.as_ref().is_some_and(|(_, has_passed)| *has_passed)
    }

    pub(crate) fn store(&mut self) -> &mut dyn Store {
        &mut self.0
    }
}

impl Resident for Index<Cell> {
    #[inline]
    fn get_mut(&mut self, key: &[u8], _: &[u8]) -> Option<&mut Cell> {
        Index::get_mut(self, key)
    }

    #[inline]
    fn entry(&mut self, key: &[u8], _: &[u8]) -> &mut Cell {
        self.get_or_insert(key, || Cell::VACANT)
    }

    fn remove(&mut self, key: &[u8], _: &[u8]) -> Option<Cell> {
        Index::remove(self, key)
    }

    fn shard(&self, shard: usize) -> impl Iterator<Item = (&[u8], &[u8], &Cell)> {
        Index::shard(self, shard).map(|(key, cell)| (key, &[][..], cell))
    }

    fn memory_bytes(&self) -> usize {
        Index::memory_bytes(self)
    }
}
