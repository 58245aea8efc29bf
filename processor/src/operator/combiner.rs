//! Aggregating before an exchange, so that a hot key crosses it once for each window and commit, not for each row.
//!
//! Which row makes a sum overflow depends on the order of adding. So rows are combined only while all sums of the
//! job are sure to be far from that; from then on they travel one by one.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use logmill_sql::plan::{self, Aggregate, AggregateFunction};

use super::{Context, Rows, group, window};
use crate::fault::Fault;
use crate::parallel::{Cargo, worker_of};

const TABLE_BYTES_MAX: usize = 32 << 20;
const PARCEL_BYTES: usize = 1 << 20;
/// If this many rows gave more than half as many groups, combining only costs time.
const TRIAL_ROWS: usize = 1 << 16;
/// It is tried again after this many times the rows of the trial.
const PAUSE_FACTOR: usize = 16;
/// A restored sum is large once it has used its range's greatest value shifted right by so many bits.
pub(super) const LARGE_SUM_SHIFT: u32 = 20;

/// The groups that one worker has not sent yet.
pub(super) trait Partials: Send {
    fn add(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault>;

    fn memory_bytes(&self) -> usize;

    /// Whether the receivers need them before their watermark gets there.
    fn are_due(&self, watermark: i64) -> bool;

    /// Gives up each group, as its key and what the receiving operator is to read.
    fn drain(&mut self, take: &mut TakeGroup) -> Result<(), Fault>;
}

pub(super) type TakeGroup<'a> = dyn FnMut(&[u8], &[u8]) -> Result<(), Fault> + 'a;

pub(super) struct Combiner {
    table: Box<dyn Partials>,
    place: usize,
    workers: usize,
    /// The input columns that are summed.
    summed: Vec<usize>,
    /// All that this worker has added to any sum, as a part of that sum's range.
    weight: f64,
    /// Since combining was last judged.
    rows: usize,
    groups: usize,
    paused_rows: usize,
}

impl Combiner {
    pub(super) fn new(node: &plan::Node, place: usize, workers: usize) -> Result<Self, Fault> {
        let (table, calls): (Box<dyn Partials>, &[Aggregate]) = match &node.operator {
            plan::Operator::WindowAggregate(plan) => {
                (window::partials(plan.clone(), node.schema.clone())?, &plan.aggregates)
            }
            plan::Operator::GroupAggregate(plan) => {
                (Box::new(group::Unsent::new(plan, &node.schema)?), &plan.aggregates)
            }
            _ => unreachable!("only aggregates are combined"),
        };
        let sums = calls.iter().filter(|call| call.function == AggregateFunction::Sum);
        let summed = sums.filter_map(|call| call.argument).collect();
        Ok(Self { table, place, workers, summed, weight: 0.0, rows: 0, groups: 0, paused_rows: 0 })
    }

    pub(super) fn has_large_sums(&self) -> bool {
        self.weight > 0.5 / self.workers as f64
    }

    /// False if the rows must travel as they are.
    pub(super) fn absorb(&mut self, rows: &Rows, context: &mut Context) -> Result<bool, Fault> {
        self.weight += self.summed.iter().map(|&column| weight(rows.batch.column(column))).sum::<f64>();
        if self.has_large_sums() || !context.exchange().may_combine() || self.paused_rows > 0 {
            self.paused_rows = self.paused_rows.saturating_sub(rows.len());
            return Ok(false);
        }
        self.rows += rows.len();
        self.table.add(rows.clone(), context)?;
        if self.table.memory_bytes() > TABLE_BYTES_MAX {
            self.send(context)?;
        }
        Ok(true)
    }

    pub(super) fn send_if_due(&mut self, watermark: i64, context: &mut Context) -> Result<(), Fault> {
        if self.table.are_due(watermark) || !context.exchange().may_combine() {
            self.send(context)
        } else {
            Ok(())
        }
    }

    fn send(&mut self, context: &mut Context) -> Result<(), Fault> {
        let mut parcels = vec![Vec::new(); self.workers];
        let mut post = |worker: usize, parcel: &mut Vec<u8>| {
            context.exchange().send(worker, self.place, 0, Cargo::Partials(std::mem::take(parcel).into()))
        };
        self.table.drain(&mut |key, group| {
            let worker = if key.is_empty() { 0 } else { worker_of(key, self.workers) };
            self.groups += 1;
            parcels[worker].extend_from_slice(group);
            if parcels[worker].len() < PARCEL_BYTES { Ok(()) } else { post(worker, &mut parcels[worker]) }
        })?;
        if self.rows >= TRIAL_ROWS {
            self.paused_rows = if 2 * self.groups > self.rows { PAUSE_FACTOR * self.rows } else { 0 };
            (self.rows, self.groups) = (0, 0);
        }
        let mut filled = parcels.iter_mut().enumerate().filter(|(_, parcel)| !parcel.is_empty());
        filled.try_for_each(|(worker, parcel)| post(worker, parcel))
    }
}

/// The most that these values can move a sum, as a part of its range. A sum of floats has no end.
fn weight(values: &ArrayRef) -> f64 {
    match values.data_type() {
        DataType::Int64 => {
            let values = values.as_primitive::<Int64Type>().iter().flatten();
            values.map(|value| u128::from(value.unsigned_abs())).sum::<u128>() as f64 / i64::MAX as f64
        }
        DataType::Decimal128(..) => {
            let values = values.as_primitive::<Decimal128Type>().iter().flatten();
            values.map(i128::unsigned_abs).fold(0, u128::saturating_add) as f64 / 1e38
        }
        _ => 0.0,
    }
}
