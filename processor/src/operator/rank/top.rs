//! Keeps the first rows of each partition up to date downstream.
//!
//! A step is one change, or a retraction and the insert that follows it in the same partition. The first rows
//! are read before and after a step that touches them, and the difference is emitted, retractions first. So an
//! update moves no other row in and out again, and no two rows ever share a rank.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{self, Numbering};

use super::Input;
use super::ranked::Ranked;
use super::running::{Running, View};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::operator::aggregate::Aggregator;
use crate::operator::idle::Idle;
use crate::operator::{Change, Context, Emitter, Operator, Rows};
use crate::state::Store;
use crate::state::wire::{Reader, put_bytes};

pub(in crate::operator) struct TopN {
    plan: plan::TopN,
    ranked: Ranked,
    running: Option<Running>,
    idle: Idle,
    /// The partition of the step.
    key: Vec<u8>,
    /// Whether the step has touched the first rows, which were `before`.
    has_touched: bool,
    before: View,
    after: View,
    /// The identity and turn of the row that the step retracted.
    retracted: Option<(Vec<u8>, i64)>,
    /// Partitions that had too many rows at some time since the last flush.
    contested: Vec<Vec<u8>>,
    emitter: Emitter,
}

impl TopN {
    pub(in crate::operator) fn new(
        plan: plan::TopN,
        schema: SchemaRef,
        ttl: Option<Duration>,
    ) -> Result<Self, Fault> {
        let row_columns = plan.ranking.kept.len();
        let running = match &plan.numbering {
            Numbering::Running { aggregates, includes_peers } => {
                let types = schema.fields().iter().skip(row_columns).map(|field| field.data_type());
                let aggregator = Aggregator::new(aggregates, types, false, 4)?;
                Some(Running { aggregator, row_columns, includes_peers: *includes_peers })
            }
            _ => None,
        };
        Ok(Self {
            ranked: Ranked::new(plan.ranking.prefers_later, plan.retracts),
            running,
            idle: Idle::new(2, ttl),
            key: Vec::new(),
            has_touched: false,
            before: View::default(),
            after: View::default(),
            retracted: None,
            contested: Vec::new(),
            emitter: Emitter::new(schema, plan.is_updating()),
            plan,
        })
    }

    /// Reads the first rows into `after`.
    fn look(&mut self) -> Result<Option<(Vec<u8>, String)>, Fault> {
        let has_rank = matches!(self.plan.numbering, Numbering::Rank);
        self.after.read(&self.ranked, &self.key, self.plan.limit, has_rank)?;
        self.running.as_mut().map_or(Ok(None), |running| running.compute(&mut self.after))
    }

    /// Comes before a change at a place, and says whether the step has touched the first rows.
    fn touch(&mut self, sort_key: &[u8], turn: i64) -> Result<bool, Fault> {
        if !self.has_touched && self.ranked.is_within(&self.key, sort_key, turn, self.plan.limit)? {
            self.look()?;
            std::mem::swap(&mut self.before, &mut self.after);
            self.has_touched = true;
        }
        Ok(self.has_touched)
    }

    /// Ends the step.
    fn settle(&mut self, origin: Option<u32>, context: &mut Context) -> Result<(), Fault> {
        self.retracted = None;
        if !std::mem::take(&mut self.has_touched) {
            return Ok(());
        }
        if let Some((row, cause)) = self.look()? {
            self.emitter.reject(&[&row], cause, context)?;
        }
        for row in self.before.less(&self.after) {
            self.emitter.push(&[row], Change::Retract, origin, context)?;
        }
        self.after
            .less(&self.before)
            .try_for_each(|row| self.emitter.push(&[row], Change::Insert, origin, context))
    }

    fn retract(&mut self, sort_key: &[u8], entry: &[u8]) -> Result<(), Fault> {
        let Some(turn) = self.ranked.find(&self.key, sort_key, entry)? else { return Ok(()) };
        self.touch(sort_key, turn)?;
        if self.plan.ranking.is_by_arrival() && !self.plan.identity.is_empty() {
            self.retracted = Some((Reader(entry).bytes()?.to_vec(), turn));
        }
        self.ranked.remove(&self.key, sort_key, turn, entry)
    }

    fn insert(&mut self, sort_key: &[u8], entry: &[u8]) -> Result<(), Fault> {
        let turn = match self.retracted.take() {
            // An updated row did not arrive later.
            Some((identity, turn)) if identity == Reader(entry).bytes()? => turn,
            _ => self.ranked.next_turn(&self.key, sort_key)?,
        };
        self.touch(sort_key, turn)?;
        self.ranked.insert(&self.key, sort_key, turn, entry)?;
        if self.plan.conflict.is_some() && self.is_crowded(&self.key)? {
            self.contested.push(self.key.clone());
        }
        Ok(())
    }

    fn is_crowded(&self, key: &[u8]) -> Result<bool, Fault> {
        Ok(self.ranked.count(key, self.plan.limit.saturating_add(1))? > self.plan.limit)
    }
}

impl Operator for TopN {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let arguments =
            self.running.as_ref().map(|running| Vec::from_iter(running.aggregator.argument_columns()));
        let arguments = arguments.unwrap_or_default();
        let input =
            Input::admit(&self.plan.ranking, context.admit(rows, arguments.iter().copied())?, context)?;
        let Input { rows, keys, kept, .. } = &input;
        let identities = Columns::of(&rows.batch, self.plan.identity.iter().copied());
        let arguments = Columns::of(&rows.batch, arguments);
        // With no retraction to come, a row that falls behind the first is never needed again.
        let forgets = !self.plan.retracts && self.plan.conflict.is_none();
        let (mut scratch, mut sort_key, mut entry) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..rows.len() {
            let (change, origin) = (rows.change(row), rows.origin(row));
            if keys.row(row, &mut scratch) != self.key || change == Change::Retract {
                self.settle(origin, context)?;
                std::mem::swap(&mut self.key, &mut scratch);
            }
            self.idle.touch(&self.key, context.now_ms)?;
            let sort_key = input.sort_key(row, &mut sort_key);
            if forgets && !self.touch(sort_key, self.ranked.newest_turn())? {
                continue;
            }
            entry.clear();
            put_bytes(&mut entry, identities.row(row, &mut scratch));
            kept.encode(row, &mut entry);
            arguments.encode(row, &mut entry);
            if change == Change::Retract {
                self.retract(sort_key, &entry)?;
                continue;
            }
            self.insert(sort_key, &entry)?;
            if forgets && self.before.len() as u64 == self.plan.limit {
                self.ranked.pop(&self.key)?;
            }
            self.settle(origin, context)?;
        }
        self.emitter.finish(context)
    }

    fn complete_changes(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.settle(None, context)?;
        self.emitter.finish(context)
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Fault> {
        for key in std::mem::take(&mut self.contested) {
            if let Some(conflict) = &self.plan.conflict
                && self.is_crowded(&key)?
            {
                return Err(Fault::Fatal(conflict.clone()));
            }
        }
        self.complete_changes(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        let collections = self.running.as_mut().map(|running| running.aggregator.store());
        self.ranked.stores().into_iter().chain(self.idle.stores()).chain(collections).collect()
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        if self.idle.next_ms().is_some_and(|due_ms| due_ms <= context.now_ms) {
            self.flush(context)?;
        }
        while let Some(key) = self.idle.pop(context.now_ms)? {
            self.ranked.clear(key)?;
        }
        Ok(())
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.idle.next_ms()
    }
}
