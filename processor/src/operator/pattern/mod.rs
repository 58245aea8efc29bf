//! `MATCH_RECOGNIZE`. This part puts rows in order; [`matcher`] finds the matches.
//!
//! By event time, a row waits until the watermark is past it, as a timer whose detail is its sort key, its
//! number, the row, and the row's length in four bytes. By processing time, it is matched as it comes.

mod attempt;
mod matcher;
mod partition;
mod readings;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use hashbrown::HashMap;
use logmill_sql::plan;
use matcher::Matcher;
use partition::Partition;

use super::join::on_time;
use super::rank::sort_keys;
use super::sequence::Sequence;
use super::{BATCH_BYTES, BATCH_ROWS, Context, FINAL_WATERMARK, Operator, Rows};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::state::wire::Malformed;
use crate::state::{Store, Timer, Timers};

const WAITING_TAG: u8 = 3;

pub(super) struct Pattern {
    plan: Arc<plan::Pattern>,
    waiting: Timers,
    sequence: Sequence,
    matcher: Matcher,
}

/// Rows that are in order, by key.
#[derive(Default)]
struct Batch {
    places: HashMap<Vec<u8>, usize, crate::hash::RandomState>,
    partitions: Vec<Partition>,
    rows: usize,
    bytes: usize,
}

impl Pattern {
    pub(super) fn new(plan: plan::Pattern, schema: SchemaRef) -> Result<Self, Fault> {
        let plan = Arc::new(plan);
        let matcher = Matcher::new(plan.clone(), schema)?;
        Ok(Self { plan, waiting: Timers::new(WAITING_TAG), sequence: Sequence::new(), matcher })
    }

    fn add(&mut self, batch: &mut Batch, key: &[u8], time_ms: i64, row: &[u8]) -> Result<(), Fault> {
        let place = *batch.places.entry_ref(key).or_insert(batch.partitions.len());
        if place == batch.partitions.len() {
            batch.partitions.push(self.matcher.partitions.load(&self.plan, key)?);
        }
        batch.partitions[place].arrived.push((time_ms, row.to_vec()));
        batch.rows += 1;
        batch.bytes += row.len();
        Ok(())
    }

    fn enqueue(&mut self, rows: &Rows, time: usize, keys: Columns, kept: Columns) -> Result<(), Fault> {
        let (order, numbers) = (sort_keys(&rows.batch, &self.plan.then_by), self.sequence.take(rows.len())?);
        let (mut key, mut detail) = (Vec::new(), Vec::new());
        rows.times(time).values().iter().enumerate().try_for_each(|(row, time_ms)| {
            detail.clear();
            order.encode(row, &mut detail);
            detail.extend(numbers.subkey(row));
            let start = detail.len();
            kept.encode(row, &mut detail);
            detail.extend(((detail.len() - start) as u32).to_be_bytes());
            self.waiting.set(time_ms.saturating_add(1), keys.row(row, &mut key), &detail)
        })
    }
}

impl Operator for Pattern {
    fn process(&mut self, mut rows: Rows, context: &mut Context) -> Result<(), Fault> {
        if let Some(time) = self.plan.time_column {
            rows = on_time(rows, time, 1, context)?;
        }
        let width = rows.batch.num_columns();
        let rows = context.admit(rows, 0..width)?;
        let keys = Columns::of(&rows.batch, self.plan.keys.iter().copied());
        let kept = Columns::of(&rows.batch, 0..self.plan.kept_width);
        if let Some(time) = self.plan.time_column {
            return self.enqueue(&rows, time, keys, kept);
        }
        let (mut batch, mut key, mut values) = (Batch::default(), Vec::new(), Vec::new());
        for row in 0..rows.len() {
            self.add(&mut batch, keys.row(row, &mut key), context.now_ms, kept.row(row, &mut values))?;
        }
        self.matcher.run(batch.partitions, context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        [self.waiting.store(), self.sequence.store()]
            .into_iter()
            .chain(self.matcher.partitions.stores())
            .collect()
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        let (watermark, mut fired) = (context.watermark(), Timer::default());
        while self.waiting.next_ms().is_some_and(|due_ms| due_ms <= watermark) {
            let mut batch = Batch::default();
            while batch.rows < BATCH_ROWS
                && batch.bytes < BATCH_BYTES
                && self.waiting.pop(watermark, &mut fired)?
            {
                let (detail, length) = fired.detail.split_last_chunk().ok_or(Malformed)?;
                let start =
                    detail.len().checked_sub(u32::from_be_bytes(*length) as usize).ok_or(Malformed)?;
                self.add(&mut batch, &fired.key, fired.time_ms - 1, &detail[start..])?;
            }
            self.matcher.run(batch.partitions, context)?;
        }
        if self.plan.time_column.is_some() || watermark == FINAL_WATERMARK {
            self.matcher.expire_all(watermark, context)?;
        }
        Ok(())
    }

    fn output_watermark(&self, watermark: i64) -> i64 {
        watermark - 1
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        if self.plan.time_column.is_some() {
            Ok(())
        } else {
            self.matcher.expire_all(context.now_ms, context)
        }
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.matcher.partitions.next_deadline_ms().filter(|_| self.plan.time_column.is_none())
    }

    fn next_due_ms(&self) -> Option<i64> {
        self.plan.time_column?;
        self.waiting.next_ms().into_iter().chain(self.matcher.partitions.next_deadline_ms()).min()
    }
}
