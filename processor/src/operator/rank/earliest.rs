//! Passes on each key's first row by event time, once the watermark shows that none can precede it.
//!
//! A waiting entry is the row's time, as eight ordered bytes, and then the row. Only the note that a key has
//! been passed on expires.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::Ranking;

use super::Input;
use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::operator::{Change, Context, Emitter, Operator, Rows, Verdict};
use crate::state::wire::{Malformed, Reader};
use crate::state::{Store, Timer, Timers, Values};

pub(in crate::operator) struct Earliest {
    plan: Ranking,
    waiting: Values,
    timers: Timers,
    passed: Values,
    emitter: Emitter,
}

impl Earliest {
    pub(in crate::operator) fn new(plan: Ranking, schema: SchemaRef, ttl: Option<Duration>) -> Self {
        let (waiting, timers, passed) = (Values::new(0, None), Timers::new(1), Values::new(2, ttl));
        Self { plan, waiting, timers, passed, emitter: Emitter::new(schema, false) }
    }
}

impl Operator for Earliest {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let Input { rows, keys, kept, .. } = Input::admit(&self.plan, rows, context)?;
        let times = rows.times(self.plan.order[0].key.column);
        let (mut key, mut entry) = (Vec::new(), Vec::new());
        for (row, &time_ms) in times.values().iter().enumerate() {
            if time_ms < context.lateness_watermark(&rows, row) {
                let cause = "the watermark had passed it, so it cannot be its key's first row";
                context.rejects.push(&rows, row, Verdict::Late, cause.into());
                continue;
            }
            if self.passed.get(keys.row(row, &mut key))?.is_some() {
                continue;
            }
            match self.waiting.get(&key)?.map(|waiting| Reader(waiting).array()).transpose()?.map(unordered) {
                Some(waiting_ms) if waiting_ms <= time_ms => continue,
                Some(waiting_ms) => self.timers.cancel(waiting_ms, &key, &[])?,
                None => {}
            }
            ordered(time_ms)[..].clone_into(&mut entry);
            kept.encode(row, &mut entry);
            self.waiting.put(&key, &entry)?;
            self.timers.set(time_ms, &key, &[])?;
        }
        Ok(())
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        let mut fired = Timer::default();
        while self.timers.pop(context.watermark(), &mut fired)? {
            let row = self.waiting.get(&fired.key)?.and_then(|entry| entry.get(size_of::<i64>()..));
            self.emitter.push(&[row.ok_or(Malformed)?], Change::Insert, None, context)?;
            self.waiting.remove(&fired.key)?;
            self.passed.put(&fired.key, &[])?;
        }
        self.emitter.finish(context)
    }

    /// A row at the watermark itself is not late, and is yet to be passed on.
    fn output_watermark(&self, watermark: i64) -> i64 {
        watermark.saturating_sub(1)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![self.waiting.store(), self.timers.store(), self.passed.store()]
    }
}
