//! The entries of one key in memory, in the order of their subkeys.

use std::collections::{BTreeMap, btree_map};
use std::ops::Bound;

use super::cell::{Blob, Cell};

/// Most keys have few entries, and a tree's smallest node has room for eleven.
const FEW_MAX: usize = 16;

pub(super) enum Ordered {
    Few(Vec<(Blob, Cell)>),
    Many(BTreeMap<Blob, Cell>),
}

fn search(few: &[(Blob, Cell)], subkey: &[u8]) -> Result<usize, usize> {
    few.binary_search_by(|(held, _)| (**held).cmp(subkey))
}

impl Ordered {
    /// What an entry takes, with the spare room that goes with it on average.
    pub(super) const ENTRY_BYTES: usize = size_of::<(Blob, Cell)>() * 3 / 2;

    pub(super) fn new() -> Self {
        Self::Few(Vec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Few(few) => few.is_empty(),
            Self::Many(many) => many.is_empty(),
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, subkey: &[u8]) -> Option<&mut Cell> {
        match self {
            Self::Few(few) => search(few, subkey).ok().map(|at| &mut few[at].1),
            Self::Many(many) => match Blob::if_inline(subkey) {
                Some(short) => many.get_mut(&short),
                None => many.get_mut(subkey),
            },
        }
    }

    /// A new one is [`Cell::VACANT`].
    pub(super) fn entry(&mut self, subkey: &[u8]) -> &mut Cell {
        if let Self::Few(few) = self
            && few.len() == FEW_MAX
        {
            *self = Self::Many(few.drain(..).collect());
        }
        match self {
            Self::Few(few) => {
                let at = search(few, subkey).unwrap_or_else(|at| {
                    if few.len() == few.capacity() {
                        few.reserve_exact(few.len().max(1));
                    }
                    few.insert(at, (Blob::new(subkey), Cell::VACANT));
                    at
                });
                &mut few[at].1
            }
            Self::Many(many) => many.entry(Blob::new(subkey)).or_insert(Cell::VACANT),
        }
    }

    pub(super) fn remove(&mut self, subkey: &[u8]) -> Option<Cell> {
        match self {
            Self::Few(few) => search(few, subkey).ok().map(|at| few.remove(at).1),
            Self::Many(many) => many.remove(subkey),
        }
    }

    /// From `start` up to but not including `end`, which is not before it.
    pub(super) fn range(&self, start: &[u8], end: Option<&[u8]>) -> Range<'_> {
        match self {
            Self::Few(few) => {
                let before = |bound| search(few, bound).unwrap_or_else(|at| at);
                Range::Few(few[before(start)..end.map_or(few.len(), before)].iter())
            }
            Self::Many(many) => {
                Range::Many(many.range::<[u8], _>((
                    Bound::Included(start),
                    end.map_or(Bound::Unbounded, Bound::Excluded),
                )))
            }
        }
    }
}

pub(super) enum Range<'a> {
    Few(std::slice::Iter<'a, (Blob, Cell)>),
    Many(btree_map::Range<'a, Blob, Cell>),
}

impl<'a> Range<'a> {
    #[inline]
    pub(super) fn step(&mut self, reversed: bool) -> Option<(&'a [u8], &'a Cell)> {
        match self {
            Self::Few(few) => {
                if reversed { few.next_back() } else { few.next() }.map(|(subkey, cell)| (&**subkey, cell))
            }
            Self::Many(many) => {
                if reversed { many.next_back() } else { many.next() }.map(|(subkey, cell)| (&**subkey, cell))
            }
        }
    }
}
