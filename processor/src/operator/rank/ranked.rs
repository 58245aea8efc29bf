//! The rows of each partition, in the order of their ranks.
//!
//! A row's subkey is its sort key and then its turn among the rows that tie with it, as eight ordered bytes.
//! Turns count up from 0, or down if later rows are preferred. An entry starts with the row's identity, after
//! its length; an empty one means that the rest of the entry identifies it.
//!
//! A retraction finds the row with turn 0 directly. Only the other rows of a tie are in an index, by sort key,
//! identity and age. So ties cost no search, and rows without ties cost no second entry.

use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::state::wire::{Malformed, Reader, put_bytes};
use crate::state::{Maps, Span, Store};

/// The limit in the plan of a ranking that has none.
pub(super) const UNLIMITED: u64 = u64::MAX;
const TURN_BYTES: usize = size_of::<i64>();

pub(super) struct Ranked {
    rows: Maps,
    ties: Maps,
    prefers_later: bool,
    retracts: bool,
    subkey: Vec<u8>,
}

/// An entry's identity, and the rest of it.
fn split(entry: &[u8]) -> Result<(&[u8], &[u8]), Malformed> {
    let mut entry = Reader(entry);
    let identity = entry.bytes()?;
    Ok((if identity.is_empty() { entry.0 } else { identity }, entry.0))
}

/// A subkey's sort key.
pub(super) fn sort_key_of(subkey: &[u8]) -> &[u8] {
    &subkey[..subkey.len().saturating_sub(TURN_BYTES)]
}

fn turn_of(subkey: &[u8]) -> Result<i64, Malformed> {
    subkey.last_chunk().copied().map(unordered).ok_or(Malformed)
}

impl Ranked {
    /// Its stores have the tags 0 and 1.
    pub(super) fn new(prefers_later: bool, retracts: bool) -> Self {
        Self {
            rows: Maps::new(0, None),
            ties: Maps::new(1, None),
            prefers_later,
            retracts,
            subkey: Vec::new(),
        }
    }

    pub(super) fn stores(&mut self) -> [&mut dyn Store; 2] {
        [self.rows.store(), self.ties.store()]
    }

    fn name(&mut self, sort_key: &[u8], turn: i64) {
        sort_key.clone_into(&mut self.subkey);
        self.subkey.extend(ordered(turn));
    }

    /// The start of a row's subkey in the index.
    fn name_tie(&mut self, sort_key: &[u8], identity: &[u8]) {
        sort_key.clone_into(&mut self.subkey);
        put_bytes(&mut self.subkey, identity);
    }

    /// Whether fewer than `limit` rows come before a place.
    pub(super) fn is_within(
        &mut self,
        key: &[u8],
        sort_key: &[u8],
        turn: i64,
        limit: u64,
    ) -> Result<bool, Fault> {
        if limit == UNLIMITED {
            return Ok(true);
        }
        self.name(sort_key, turn);
        let mut ahead = 0;
        self.rows.scan(key, Span::ALL.before(&self.subkey), |_, _| {
            ahead += 1;
            Ok(ahead < limit)
        })?;
        Ok(ahead < limit)
    }

    /// A turn that is beyond those of all rows that have come so far.
    pub(super) fn newest_turn(&self) -> i64 {
        if self.prefers_later { i64::MIN } else { i64::MAX }
    }

    /// The turn of a row that comes now.
    pub(super) fn next_turn(&mut self, key: &[u8], sort_key: &[u8]) -> Result<i64, Fault> {
        self.name(sort_key, self.newest_turn());
        let (span, step) = match self.prefers_later {
            true => (Span::ALL.from(&self.subkey), -1),
            false => (Span::ALL.before(&self.subkey).reversed(), 1),
        };
        let mut turn = 0;
        self.rows.scan(key, span, |newest, _| {
            if sort_key_of(newest) == sort_key {
                turn = turn_of(newest)? + step;
            }
            Ok(false)
        })?;
        Ok(turn)
    }

    pub(super) fn insert(
        &mut self,
        key: &[u8],
        sort_key: &[u8],
        turn: i64,
        entry: &[u8],
    ) -> Result<(), Fault> {
        self.name(sort_key, turn);
        self.rows.put(key, &self.subkey, entry)?;
        if self.retracts && turn != 0 {
            self.name_tie(sort_key, split(entry)?.0);
            self.subkey.extend(ordered(turn.abs()));
            self.ties.put(key, &self.subkey, &[])?;
        }
        Ok(())
    }

    /// The turn of the oldest row that has this sort key and this entry's identity.
    pub(super) fn find(&mut self, key: &[u8], sort_key: &[u8], entry: &[u8]) -> Result<Option<i64>, Fault> {
        let (identity, mut age) = (split(entry)?.0, None);
        self.name(sort_key, 0);
        if self.rows.get(key, &self.subkey)?.map(split).transpose()?.is_some_and(|(held, _)| held == identity)
        {
            return Ok(Some(0));
        }
        self.name_tie(sort_key, identity);
        self.ties.scan(key, Span::ALL.from(&self.subkey), |found, _| {
            age = found.starts_with(&self.subkey).then(|| turn_of(found)).transpose()?;
            Ok(false)
        })?;
        Ok(age.map(|age| if self.prefers_later { -age } else { age }))
    }

    /// Removes the row that [`Self::find`] found.
    pub(super) fn remove(
        &mut self,
        key: &[u8],
        sort_key: &[u8],
        turn: i64,
        entry: &[u8],
    ) -> Result<(), Fault> {
        self.name(sort_key, turn);
        self.rows.remove(key, &self.subkey)?;
        if turn != 0 {
            self.name_tie(sort_key, split(entry)?.0);
            self.subkey.extend(ordered(turn.abs()));
            self.ties.remove(key, &self.subkey)?;
        }
        Ok(())
    }

    /// Calls `visit` with the rank, the subkey and the entry less its identity, of each of the first rows.
    pub(super) fn scan(
        &self,
        key: &[u8],
        limit: u64,
        mut visit: impl FnMut(u64, &[u8], &[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut rank = 0;
        self.rows.scan(key, Span::ALL, |subkey, entry| {
            rank += 1;
            if rank <= limit {
                visit(rank, subkey, split(entry)?.1)?;
            }
            Ok(rank < limit)
        })
    }

    /// How many rows a partition has, up to `limit`.
    pub(super) fn count(&self, key: &[u8], limit: u64) -> Result<u64, Fault> {
        let mut count = 0;
        self.scan(key, limit, |rank, _, _| {
            count = rank;
            Ok(())
        })?;
        Ok(count)
    }

    /// Drops the last row, of rows that are never retracted.
    pub(super) fn pop(&mut self, key: &[u8]) -> Result<(), Fault> {
        self.rows.scan(key, Span::ALL.reversed(), |last, _| {
            last.clone_into(&mut self.subkey);
            Ok(false)
        })?;
        self.rows.remove(key, &self.subkey)
    }

    pub(super) fn clear(&mut self, key: &[u8]) -> Result<(), Fault> {
        self.rows.clear(key, Span::ALL)?;
        self.ties.clear(key, Span::ALL)
    }
}
