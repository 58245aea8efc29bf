//! `GROUP BY` with no window: a row for each key, which is retracted and replaced as it changes.
//!
//! A group is stored as its count of rows, a varint, and then its totals. The groups that were touched since
//! the last flush are held decoded, each with the results that downstream has. A retraction and the insert
//! that follows it in the same group are one change, so an update never empties a group on its way.

mod partial;

use std::hash::BuildHasher;
use std::time::Duration;

use crate::hash::RandomState;
use arrow::datatypes::SchemaRef;
use hashbrown::HashTable;
use logmill_sql::plan;
pub(super) use partial::Unsent;

use super::aggregate::{Aggregator, Totals};
use super::idle::Idle;
use super::{Change, Context, Emitter, Operator, Rows, Verdict};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::parallel::Cargo;
use crate::state::wire::{Reader, put_unsigned};
use crate::state::{Store, Values};

/// Past about this much in decoded groups, they are all stored.
const OPEN_BYTES_MAX: usize = 8 << 20;
/// What a decoded group takes for itself and for each call, beyond its values.
const OPEN_PART_BYTES: usize = 128;

pub(super) struct GroupAggregate {
    plan: plan::GroupAggregate,
    is_mini_batch: bool,
    has_ttl: bool,
    aggregator: Aggregator,
    stored: Values,
    idle: Idle,
    /// As many as `index` has are in use.
    open: Vec<Group>,
    index: HashTable<usize>,
    hasher: RandomState,
    open_bytes: usize,
    /// The groups whose results downstream may lack.
    changed: Vec<usize>,
    emitter: Emitter,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Group {
    key: Vec<u8>,
    rows: u64,
    totals: Totals,
    /// Whether downstream has a row for the group, and its results.
    is_shown: bool,
    shown: Vec<u8>,
    is_changed: bool,
}

fn aggregator(plan: &plan::GroupAggregate, schema: &SchemaRef) -> Result<Aggregator, Fault> {
    let types = schema.fields().iter().skip(plan.keys.len()).map(|field| field.data_type());
    Aggregator::new(&plan.aggregates, types, plan.retracts, 1)
}

impl GroupAggregate {
    pub(super) fn new(
        plan: plan::GroupAggregate,
        schema: SchemaRef,
        ttl: Option<Duration>,
        is_mini_batch: bool,
    ) -> Result<Self, Fault> {
        let aggregator = aggregator(&plan, &schema)?.lasting();
        // A group's collections must expire with it, and not one by one.
        let is_one_entry = !aggregator.has_collections();
        let mut stored = Values::new(0, ttl.filter(|_| is_one_entry));
        if is_mini_batch {
            let is_large = aggregator.large_sum_test();
            stored.watch_restore(move |group| {
                let mut group = Reader(group);
                group.unsigned().and_then(|_rows| is_large(group.0))
            });
        }
        Ok(Self {
            is_mini_batch,
            has_ttl: ttl.is_some(),
            aggregator,
            stored,
            idle: Idle::new(2, ttl.filter(|_| !is_one_entry)),
            open: Vec::new(),
            index: HashTable::new(),
            hasher: RandomState::default(),
            open_bytes: 0,
            changed: Vec::new(),
            emitter: Emitter::new(schema, plan.is_updating()),
            scratch: Vec::new(),
            plan,
        })
    }

    #[inline]
    fn find(&mut self, key: &[u8]) -> Result<usize, Fault> {
        let hash = self.hasher.hash_one(key);
        if let Some(&slot) = self.index.find(hash, |&slot| self.open[slot].key == key) {
            return Ok(slot);
        }
        let slot = self.index.len();
        if slot == self.open.len() {
            self.open.push(Group::default());
        }
        let group = &mut self.open[slot];
        let mut stored = Reader(self.stored.get(key)?.unwrap_or(&[0]));
        key.clone_into(&mut group.key);
        group.rows = stored.unsigned()?;
        self.aggregator.load(key, stored.0, &mut group.totals)?;
        group.shown.clear();
        group.is_shown =
            group.rows > 0 && self.aggregator.results(key, &group.totals, &mut group.shown)?.is_none();
        self.open_bytes += key.len() + group.shown.len() + OPEN_PART_BYTES * (1 + self.plan.aggregates.len());
        self.index.insert_unique(hash, slot, |&slot| self.hasher.hash_one(&self.open[slot].key[..]));
        Ok(slot)
    }

    fn end_batch(&mut self, context: &mut Context) -> Result<(), Fault> {
        // Only stored groups expire.
        if self.has_ttl { self.flush(context) } else { self.emitter.finish(context) }
    }

    /// Emits what has changed.
    fn settle(&mut self, origin: Option<u32>, context: &mut Context) -> Result<(), Fault> {
        for slot in self.changed.drain(..) {
            let (group, results) = (&mut self.open[slot], &mut self.scratch);
            group.is_changed = false;
            results.clear();
            let mut is_shown = group.rows > 0;
            if is_shown && let Some(cause) = self.aggregator.results(&group.key, &group.totals, results)? {
                self.emitter.reject(&[&group.key, results], cause, context)?;
                is_shown = false;
            }
            // A repeat keeps what is downstream from expiring before the group does.
            let is_repeated = self.has_ttl && self.plan.is_updating();
            if is_shown && group.is_shown && group.shown == *results && !is_repeated {
                continue;
            }
            if group.is_shown {
                self.emitter.push(&[&group.key, &group.shown], Change::Retract, origin, context)?;
            }
            if is_shown {
                self.emitter.push(&[&group.key, results], Change::Insert, origin, context)?;
            }
            self.open_bytes += results.len().saturating_sub(group.shown.len());
            group.is_shown = is_shown;
            std::mem::swap(&mut group.shown, results);
        }
        Ok(())
    }
}

impl Operator for GroupAggregate {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let key_columns = self.plan.keys.iter().map(|key| key.column);
        let rows = context.admit(rows, key_columns.clone().chain(self.aggregator.argument_columns()))?;
        let (keys, arguments) =
            (Columns::of(&rows.batch, key_columns), self.aggregator.arguments(&rows.batch));
        let (mut key, mut values) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            if self.open_bytes > OPEN_BYTES_MAX && (self.is_mini_batch || self.changed.is_empty()) {
                self.flush(context)?;
            }
            let (slot, change) = (self.find(keys.row(row, &mut key))?, rows.change(row));
            let origin = rows.origin(row);
            if !self.is_mini_batch && (change == Change::Retract || !self.open[slot].is_changed) {
                self.settle(origin, context)?;
            }
            let (group, values) = (&mut self.open[slot], arguments.row(row, &mut values));
            match change {
                // The row came before the job's first offset, or its group has expired.
                Change::Retract if group.rows == 0 => continue,
                Change::Retract => group.rows -= 1,
                Change::Insert if self.plan.retracts => group.rows += 1,
                Change::Insert => {
                    if let Some(cause) = self.aggregator.refusal(&group.totals, values) {
                        context.rejects.push(&rows, row, Verdict::DeadLetter, cause);
                        continue;
                    }
                    group.rows = 1;
                }
            }
            self.aggregator.apply(&key, &mut group.totals, values, change)?;
            if group.rows == 0 {
                self.aggregator.clear(&key)?;
                self.aggregator.load(&key, &[], &mut group.totals)?;
            }
            if !std::mem::replace(&mut group.is_changed, true) {
                self.changed.push(slot);
            }
            if !self.is_mini_batch && (change == Change::Insert || self.open_bytes > 2 * OPEN_BYTES_MAX) {
                self.settle(origin, context)?;
            }
        }
        self.end_batch(context)
    }

    fn receive(&mut self, cargo: Cargo, context: &mut Context) -> Result<(), Fault> {
        match cargo {
            Cargo::Rows(consignment) => self.process(consignment.rows, context),
            Cargo::Partials(groups) => self.add_partials(&groups, context),
            Cargo::Rejected(_) => unreachable!("they are for no operator"),
        }
    }

    fn has_large_sums(&self) -> bool {
        self.stored.has_restored_any()
    }

    fn complete_changes(&mut self, context: &mut Context) -> Result<(), Fault> {
        if !self.is_mini_batch {
            self.settle(None, context)?;
        }
        self.emitter.finish(context)
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.settle(None, context)?;
        for group in &self.open[..self.index.len()] {
            if group.rows == 0 {
                self.stored.remove(&group.key)?;
                continue;
            }
            self.scratch.clear();
            put_unsigned(&mut self.scratch, group.rows);
            self.aggregator.save(&group.totals, &mut self.scratch);
            if self.has_ttl || self.stored.get(&group.key)? != Some(&self.scratch) {
                self.stored.put(&group.key, &self.scratch)?;
            }
            self.idle.touch(&group.key, context.now_ms)?;
        }
        // Buffers are kept for the next groups, unless they are large.
        if self.open_bytes > 4 * OPEN_PART_BYTES * (1 + self.plan.aggregates.len()) * self.index.len() {
            self.open.clear();
        }
        self.index.clear();
        self.open_bytes = 0;
        self.emitter.finish(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        [self.stored.store(), self.aggregator.store()].into_iter().chain(self.idle.stores()).collect()
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        while let Some(key) = self.idle.pop(context.now_ms)? {
            self.stored.remove(key)?;
            self.aggregator.clear(key)?;
        }
        Ok(())
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.idle.next_ms()
    }
}
