//! The slices that open windows need, and which window is next.
//!
//! A long `HOP` would merge the same slices again for each window. So runs of slices are also kept merged, as
//! blocks: with n slices in a window, a block has about √n of them, and a window is merged from about 2√n
//! tables. Blocks are only a cache; a change to a slice drops its block.

use std::collections::{BTreeMap, BTreeSet};

use logmill_sql::plan::{Slice, WindowAggregate, WindowKind};

use super::groups::{Group, Groups};
use crate::operator::window::reach_ms;

/// Blocks save a shorter `HOP` too little.
const BLOCK_SLICES_MIN: i64 = 4;

pub(super) struct Slices {
    open: BTreeMap<Slice, Groups>,
    changed: BTreeSet<Slice>,
    /// By the least `last_end` that a slice in the block may have.
    blocks: BTreeMap<i64, Groups>,
    block_ms: Option<i64>,
    step_ms: i64,
    reach_ms: i64,
    group_width: usize,
    /// The last window that was emitted, while a slice of it is left.
    pub(super) emitted_end: Option<i64>,
    /// In memory.
    pub(super) entries: usize,
    pub(super) bytes: usize,
}

/// Less than every slice whose last window has this end or a later one.
fn floor(last_end: i64) -> Slice {
    Slice { last_end, first_end: i64::MIN }
}

impl Slices {
    pub(super) fn new(plan: &WindowAggregate, group_width: usize) -> Self {
        let (step_ms, reach_ms) = (plan.window.step_ms(), reach_ms(plan));
        let block_slices = (reach_ms / step_ms + 1).isqrt();
        let has_blocks =
            matches!(plan.window.kind, WindowKind::Hop { .. }) && block_slices >= BLOCK_SLICES_MIN;
        Self {
            open: BTreeMap::new(),
            changed: BTreeSet::new(),
            blocks: BTreeMap::new(),
            block_ms: has_blocks.then_some(block_slices * step_ms),
            step_ms,
            reach_ms,
            group_width,
            emitted_end: None,
            entries: 0,
            bytes: 0,
        }
    }

    pub(super) fn empty(&self) -> Groups {
        Groups::new(self.group_width)
    }

    pub(super) fn get(&self, slice: Slice) -> &Groups {
        &self.open[&slice]
    }

    pub(super) fn change<T>(&mut self, slice: Slice, change: impl FnOnce(&mut Groups) -> T) -> T {
        self.drop_block_of(slice);
        let groups = self.open.entry(slice).and_modify(|groups| {
            self.entries -= groups.len();
            self.bytes -= groups.memory_bytes();
        });
        let groups = groups.or_insert_with(|| Groups::new(self.group_width));
        let result = change(groups);
        self.entries += groups.len();
        self.bytes += groups.memory_bytes();
        self.changed.insert(slice);
        result
    }

    pub(super) fn remove(&mut self, slice: Slice) -> Groups {
        self.drop_block_of(slice);
        let groups = self.open.remove(&slice).expect("the slice is open");
        self.entries -= groups.len();
        self.bytes -= groups.memory_bytes();
        self.changed.remove(&slice);
        groups
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Some slice that has changed, and its groups that did. The caller logs them.
    pub(super) fn take_changed(&mut self) -> Option<(Slice, Vec<Group>)> {
        let slice = self.changed.pop_first()?;
        Some((slice, self.open.get_mut(&slice).expect("a changed slice is open").take_changed()))
    }

    /// Takes all groups out of memory, in the order of their slices. The caller puts them on disk.
    pub(super) fn evict(&mut self) -> Vec<(Slice, Groups)> {
        self.blocks.clear();
        (self.entries, self.bytes) = (0, self.open.len() * self.empty().memory_bytes());
        let evicted = self.open.iter_mut().map(|(&slice, open)| {
            let groups = std::mem::replace(open, Groups::new(self.group_width));
            open.is_spilled = true;
            (slice, groups)
        });
        evicted.collect()
    }

    /// The end of the first window that has rows and has not been emitted.
    pub(super) fn next_end(&self) -> Option<i64> {
        if let Some(end_ms) = self.emitted_end {
            return Some(end_ms.saturating_add(self.step_ms));
        }
        let beyond = self.open.first_key_value()?.0.last_end.saturating_add(self.reach_ms);
        self.open.keys().take_while(|slice| slice.last_end <= beyond).map(|slice| slice.first_end).min()
    }

    /// The slices of the next window, in order.
    pub(super) fn of_window(&self, end_ms: i64) -> Vec<Slice> {
        let near =
            self.open.keys().take_while(|slice| slice.last_end <= end_ms.saturating_add(self.reach_ms));
        near.filter(|slice| slice.first_end <= end_ms).copied().collect()
    }

    fn block_of(&self, slice: Slice) -> Option<i64> {
        self.block_ms.map(|block_ms| slice.last_end.saturating_sub(slice.last_end.rem_euclid(block_ms)))
    }

    fn drop_block_of(&mut self, slice: Slice) {
        let dropped = self.block_of(slice).and_then(|block| self.blocks.remove(&block));
        self.bytes -= dropped.map_or(0, |groups| groups.memory_bytes());
    }

    /// All that the slices of a window hold, which must be in memory. `merge` adds one table to another.
    pub(super) fn merged(
        &mut self,
        end_ms: i64,
        parts: &[Slice],
        mut merge: impl FnMut(&Groups, &mut Groups),
    ) -> Groups {
        let (mut all, runs) = (self.empty(), parts.chunk_by(|&a, &b| self.block_of(a) == self.block_of(b)));
        for run in Vec::from_iter(runs) {
            // The first block is about to lose a slice, and the last may have some of later windows.
            let block = self.block_of(run[0]).zip(self.block_ms).filter(|&(block, block_ms)| {
                let members = self.open.range(floor(block)..floor(block.saturating_add(block_ms)));
                block > end_ms && run.len() > 1 && members.count() == run.len()
            });
            let mut merge_run = |into: &mut Groups| run.iter().for_each(|part| merge(&self.open[part], into));
            let Some((block, _)) = block else {
                merge_run(&mut all);
                continue;
            };
            let block = self.blocks.entry(block).or_insert_with(|| {
                let mut groups = Groups::new(self.group_width);
                merge_run(&mut groups);
                self.bytes += groups.memory_bytes();
                groups
            });
            merge(block, &mut all);
        }
        all
    }
}
