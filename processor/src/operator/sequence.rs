//! Numbers that tell equal rows apart, and keep them in the order of their arrival.
//!
//! The next number is stored under the empty key, as eight big-endian bytes.

use crate::encoding::ordered;
use crate::fault::Fault;
use crate::state::wire::Reader;
use crate::state::{Store, Values};

/// The same in every operator that has a sequence.
pub(crate) const SEQUENCE_TAG: u8 = 2;

pub(super) struct Sequence(Values);

/// The first of some consecutive numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbers(u64);

impl Sequence {
    pub(super) fn new() -> Self {
        Self(Values::new(SEQUENCE_TAG, None))
    }

    pub(super) fn take(&mut self, count: usize) -> Result<Numbers, Fault> {
        let first = self.0.get(&[])?.map_or(Ok(0), |next| Reader(next).array().map(u64::from_be_bytes))?;
        self.0.put(&[], &(first + count as u64).to_be_bytes())?;
        Ok(Numbers(first))
    }

    pub(super) fn store(&mut self) -> &mut dyn Store {
        self.0.store()
    }
}

impl Numbers {
    #[inline]
    pub(super) fn subkey(self, index: usize) -> [u8; 8] {
        (self.0 + index as u64).to_be_bytes()
    }

    /// A subkey that sorts by time first.
    #[inline]
    pub(super) fn timed_subkey(self, index: usize, time_ms: i64) -> [u8; 16] {
        let mut subkey = [0; 16];
        subkey[..8].copy_from_slice(&ordered(time_ms));
        subkey[8..].copy_from_slice(&self.subkey(index));
        subkey
    }
}
