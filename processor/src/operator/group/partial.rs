//! The groups that a worker adds up before an exchange, when a group needs no update for each row.
//!
//! In a parcel, a group is its key and then its totals, each after its length.

use arrow::datatypes::SchemaRef;
use hashbrown::HashMap;
use logmill_sql::plan;

use super::{GroupAggregate, OPEN_BYTES_MAX, OPEN_PART_BYTES};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::operator::aggregate::{Aggregator, Totals};
use crate::operator::combiner::{Partials, TakeGroup};
use crate::operator::{Change, Context, FINAL_WATERMARK, Operator, Rows};
use crate::state::wire::{Reader, put_bytes};

pub(in crate::operator) struct Unsent {
    key_columns: Vec<usize>,
    aggregator: Aggregator,
    groups: HashMap<Vec<u8>, Totals, crate::hash::RandomState>,
    /// What a group takes beyond its values.
    group_bytes: usize,
    bytes: usize,
}

impl Unsent {
    pub(in crate::operator) fn new(plan: &plan::GroupAggregate, schema: &SchemaRef) -> Result<Self, Fault> {
        Ok(Self {
            key_columns: plan.keys.iter().map(|key| key.column).collect(),
            aggregator: super::aggregator(plan, schema)?,
            groups: HashMap::default(),
            group_bytes: OPEN_PART_BYTES * (1 + plan.aggregates.len()),
            bytes: 0,
        })
    }
}

impl Partials for Unsent {
    fn add(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let key_columns = self.key_columns.iter().copied();
        let rows = context.admit(rows, key_columns.clone().chain(self.aggregator.argument_columns()))?;
        let (keys, arguments) =
            (Columns::of(&rows.batch, key_columns), self.aggregator.arguments(&rows.batch));
        let (mut key, mut values) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            let (known, key, values) =
                (self.groups.len(), keys.row(row, &mut key), arguments.row(row, &mut values));
            let totals = self.groups.entry_ref(key).or_default();
            if totals.is_unloaded() {
                self.aggregator.load(key, &[], totals)?;
            }
            self.aggregator.apply(key, totals, values, Change::Insert)?;
            self.bytes += (self.groups.len() - known) * (self.group_bytes + key.len() + values.len());
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        self.bytes
    }

    fn are_due(&self, watermark: i64) -> bool {
        watermark == FINAL_WATERMARK && !self.groups.is_empty()
    }

    fn drain(&mut self, take: &mut TakeGroup) -> Result<(), Fault> {
        let (mut entry, mut saved) = (Vec::new(), Vec::new());
        self.bytes = 0;
        self.groups.drain().try_for_each(|(key, totals)| {
            entry.clear();
            saved.clear();
            self.aggregator.save(&totals, &mut saved);
            [&key, &saved].into_iter().for_each(|part| put_bytes(&mut entry, part));
            take(&key, &entry)
        })
    }
}

impl GroupAggregate {
    /// Adds what another worker drained.
    pub(super) fn add_partials(&mut self, parcel: &[u8], context: &mut Context) -> Result<(), Fault> {
        let (mut parcel, mut partial) = (Reader(parcel), Totals::default());
        while !parcel.0.is_empty() {
            if self.open_bytes > OPEN_BYTES_MAX {
                self.flush(context)?;
            }
            let key = parcel.bytes()?;
            let slot = self.find(key)?;
            let group = &mut self.open[slot];
            self.aggregator.load(key, parcel.bytes()?, &mut partial)?;
            self.aggregator.merge(key, &mut group.totals, key, &partial)?;
            group.rows = 1;
            if !std::mem::replace(&mut group.is_changed, true) {
                self.changed.push(slot);
            }
        }
        self.end_batch(context)
    }
}
