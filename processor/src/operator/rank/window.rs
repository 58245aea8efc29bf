//! Emits the first rows of each partition once, when the window that is part of its key closes.

use arrow::datatypes::SchemaRef;
use logmill_sql::plan;

use super::Input;
use super::ranked::{Ranked, UNLIMITED};
use crate::encoding::put_integer;
use crate::fault::Fault;
use crate::operator::window::first_due;
use crate::operator::{Change, Context, Emitter, Operator, Rows, Verdict};
use crate::state::{Store, Timer, Timers};
use crate::status::WindowDue;

pub(in crate::operator) struct WindowTopN {
    plan: plan::WindowTopN,
    ranked: Ranked,
    timers: Timers,
    emitter: Emitter,
}

impl WindowTopN {
    pub(in crate::operator) fn new(plan: plan::WindowTopN, schema: SchemaRef) -> Self {
        let ranked = Ranked::new(plan.ranking.prefers_later, false);
        Self { plan, ranked, timers: Timers::new(2), emitter: Emitter::new(schema, false) }
    }
}

impl Operator for WindowTopN {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let input = Input::admit(&self.plan.ranking, rows, context)?;
        let ends = input.rows.times(self.plan.end_column);
        let (mut key, mut sort_key, mut entry, limit) = (Vec::new(), Vec::new(), Vec::new(), self.plan.limit);
        for (row, &end_ms) in ends.values().iter().enumerate() {
            let due_ms = self.plan.window.last_instant(end_ms);
            if due_ms <= context.lateness_watermark(&input.rows, row) {
                context.rejects.push(&input.rows, row, Verdict::Late, "its window had closed".into());
                continue;
            }
            let (key, sort_key) = (input.keys.row(row, &mut key), input.sort_key(row, &mut sort_key));
            if !self.ranked.is_within(key, sort_key, self.ranked.newest_turn(), limit)? {
                continue;
            }
            // Without a limit, it only matters whether this is the partition's first row.
            match self.ranked.count(key, if limit == UNLIMITED { 1 } else { limit })? {
                0 => self.timers.set(due_ms, key, &[])?,
                count if count == limit => self.ranked.pop(key)?,
                _ => {}
            }
            // A row that is never retracted needs no identity.
            [0][..].clone_into(&mut entry);
            input.kept.encode(row, &mut entry);
            let turn = self.ranked.next_turn(key, sort_key)?;
            self.ranked.insert(key, sort_key, turn, &entry)?;
        }
        Ok(())
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        let (mut fired, mut number) = (Timer::default(), Vec::new());
        while self.timers.pop(context.watermark(), &mut fired)? {
            self.ranked.scan(&fired.key, self.plan.limit, |rank, _, row| {
                number.clear();
                if self.plan.has_rank {
                    put_integer(&mut number, rank as i64);
                }
                self.emitter.push(&[row, &number], Change::Insert, None, context)
            })?;
            self.ranked.clear(&fired.key)?;
        }
        self.emitter.finish(context)
    }

    fn next_window(&self) -> Option<WindowDue> {
        first_due(&self.plan.window, &self.timers, 0)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        self.ranked.stores().into_iter().chain([self.timers.store()]).collect()
    }
}
