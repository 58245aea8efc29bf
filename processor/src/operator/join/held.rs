//! The rows that a join holds, under their keys.
//!
//! An entry's value is two varints: how many copies of the row there are, and how many entries of the other
//! input match it, if the join needs to know. A row that can be retracted is itself the subkey. Any other
//! has a subkey of the method's choosing, and follows the two numbers.

use std::time::Duration;

use crate::fault::Fault;
use crate::operator::Change;
use crate::state::wire::{Malformed, Reader, put_unsigned};
use crate::state::{Maps, Span, Store};

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) subkey: &'a [u8],
    pub(super) row: &'a [u8],
    pub(super) copies: u64,
    pub(super) matches: u64,
}

impl<'a> Entry<'a> {
    pub(super) fn new(subkey: &'a [u8], row: &'a [u8]) -> Self {
        Self { subkey, row, copies: 1, matches: 0 }
    }

    #[inline]
    fn parse(subkey: &'a [u8], value: &'a [u8], is_counted: bool) -> Result<Self, Malformed> {
        let mut value = Reader(value);
        let (copies, matches) = (value.unsigned()?, value.unsigned()?);
        Ok(Self { subkey, row: if is_counted { subkey } else { value.0 }, copies, matches })
    }

    #[inline]
    fn write(&self, is_counted: bool, value: &mut Vec<u8>) {
        value.clear();
        put_unsigned(value, self.copies);
        put_unsigned(value, self.matches);
        if !is_counted {
            value.extend_from_slice(self.row);
        }
    }
}

pub(super) struct Held {
    rows: Maps,
    /// Whether rows are their own subkeys.
    pub(super) is_counted: bool,
    value: Vec<u8>,
}

impl Held {
    pub(super) fn new(side: usize, is_counted: bool, ttl: Option<Duration>) -> Self {
        Self { rows: Maps::new(side as u8, ttl), is_counted, value: Vec::new() }
    }

    #[inline]
    pub(super) fn put(&mut self, key: &[u8], entry: Entry) -> Result<(), Fault> {
        entry.write(self.is_counted, &mut self.value);
        self.rows.put(key, entry.subkey, &self.value)
    }

    /// Adds or removes a copy of a counted row. True if it is the first to come or the last to go.
    pub(super) fn count(&mut self, key: &[u8], row: &[u8], change: Change) -> Result<bool, Fault> {
        let held = self.rows.get(key, row)?.map(|value| Entry::parse(row, value, true)).transpose()?;
        let (copies, matches) = held.map_or((0, 0), |entry| (entry.copies, entry.matches));
        let remaining = if change == Change::Insert { copies + 1 } else { copies.saturating_sub(1) };
        if remaining == 0 {
            self.rows.remove(key, row)?;
        } else {
            self.put(key, Entry { subkey: row, row, copies: remaining, matches })?;
        }
        Ok((copies == 0) != (remaining == 0))
    }

    /// Changes how many entries match one. Gives the old number, unless there is no such entry.
    pub(super) fn rematch(
        &mut self,
        key: &[u8],
        subkey: &[u8],
        change: impl FnOnce(u64) -> u64,
    ) -> Result<Option<u64>, Fault> {
        let Some(value) = self.rows.get(key, subkey)? else { return Ok(None) };
        let entry = Entry::parse(subkey, value, self.is_counted)?;
        let (before, matches) = (entry.matches, change(entry.matches));
        if matches != before {
            Entry { matches, ..entry }.write(self.is_counted, &mut self.value);
            self.rows.put(key, subkey, &self.value)?;
        }
        Ok(Some(before))
    }

    /// Calls `visit` with each entry of a span, for as long as it returns true.
    #[inline]
    pub(super) fn scan(
        &self,
        key: &[u8],
        span: Span,
        mut visit: impl FnMut(Entry) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        self.rows.scan(key, span, |subkey, value| visit(Entry::parse(subkey, value, self.is_counted)?))
    }

    /// What `read` makes of a span's first entry.
    pub(super) fn first<T>(
        &self,
        key: &[u8],
        span: Span,
        read: impl Fn(Entry) -> Result<T, Malformed>,
    ) -> Result<Option<T>, Fault> {
        let mut first = None;
        self.scan(key, span, |entry| {
            first = Some(read(entry)?);
            Ok(false)
        })?;
        Ok(first)
    }

    pub(super) fn remove(&mut self, key: &[u8], subkey: &[u8]) -> Result<(), Fault> {
        self.rows.remove(key, subkey)
    }

    pub(super) fn clear(&mut self, key: &[u8], span: Span) -> Result<(), Fault> {
        self.rows.clear(key, span)
    }

    pub(super) fn store(&mut self) -> &mut dyn Store {
        self.rows.store()
    }
}
