//! The hasher of tables whose keys come from records.

use std::hash::BuildHasher;

use foldhash::fast::{FoldHasher, SeedableRandomState};

/// Random, so that no producer can choose keys that collide. In a simulation it is fixed, and so is a table's order.
#[derive(Clone)]
pub(crate) struct RandomState(SeedableRandomState);

impl Default for RandomState {
    fn default() -> Self {
        Self(if logmill_broker::threads::is_simulated() {
            SeedableRandomState::fixed()
        } else {
            SeedableRandomState::random()
        })
    }
}

impl BuildHasher for RandomState {
    type Hasher = FoldHasher<'static>;

    #[inline(always)]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}
