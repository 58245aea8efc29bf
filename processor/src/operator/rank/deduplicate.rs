//! Keeps one row for each key, of rows that are never retracted.
//!
//! An entry is the row's sort key after its length, and then the row. Where the first row always stays, it
//! is empty.

use std::time::Duration;

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::datatypes::SchemaRef;
use logmill_sql::plan;

use super::Input;
use crate::fault::Fault;
use crate::operator::{Change, Context, Emitter, Operator, Rows};
use crate::state::wire::{Reader, put_bytes};
use crate::state::{Store, Values};

pub(in crate::operator) struct Deduplicate {
    plan: plan::Deduplicate,
    schema: SchemaRef,
    has_ttl: bool,
    best: Values,
    emitter: Emitter,
}

impl Deduplicate {
    pub(in crate::operator) fn new(
        plan: plan::Deduplicate,
        schema: SchemaRef,
        ttl: Option<Duration>,
    ) -> Self {
        let emitter = Emitter::new(schema.clone(), true);
        Self { plan, schema, has_ttl: ttl.is_some(), best: Values::new(0, ttl), emitter }
    }

    fn pass_first(&mut self, input: &Input, context: &mut Context) -> Result<(), Fault> {
        let (rows, mut key) = (&input.rows, Vec::new());
        let mut firsts = BooleanBufferBuilder::new(rows.len());
        for row in 0..rows.len() {
            let is_first = self.best.get(input.keys.row(row, &mut key))?.is_none();
            if is_first {
                self.best.put(&key, &[])?;
            }
            firsts.append(is_first);
        }
        let kept = self.plan.ranking.kept.iter().map(|&column| rows.batch.column(column).clone());
        let rows = rows.with_columns(&self.schema, kept.collect())?;
        context.emit(rows.filter(&BooleanArray::from(firsts.finish()))?)
    }

    fn replace(&mut self, input: &Input, context: &mut Context) -> Result<(), Fault> {
        let (rows, prefers_later) = (&input.rows, self.plan.ranking.prefers_later);
        let deletions = self.plan.deleted_column.map(|column| rows.batch.column(column).as_boolean());
        let (mut key, mut sort_key, mut entry) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..rows.len() {
            let (sort_key, origin) = (input.sort_key(row, &mut sort_key), rows.origin(row));
            let old = self.best.get(input.keys.row(row, &mut key))?;
            let old = old.map(Reader).map(|mut old| old.bytes().map(|best| (best, old.0))).transpose()?;
            if old.is_some_and(|(best, _)| if prefers_later { sort_key > best } else { sort_key >= best }) {
                continue;
            }
            entry.clear();
            put_bytes(&mut entry, sort_key);
            let start = entry.len();
            input.kept.encode(row, &mut entry);
            let (old, new) = (old.map(|(_, old)| old), &entry[start..]);
            let new = Some(new).filter(|_| !deletions.is_some_and(|deletions| deletions.value(row)));
            // A repeat keeps what is downstream from expiring before the key does.
            if old != new || self.has_ttl {
                old.map_or(Ok(()), |old| self.emitter.push(&[old], Change::Retract, origin, context))?;
                new.map_or(Ok(()), |new| self.emitter.push(&[new], Change::Insert, origin, context))?;
            }
            if new.is_some() { self.best.put(&key, &entry)? } else { self.best.remove(&key)? }
        }
        self.emitter.finish(context)
    }
}

impl Operator for Deduplicate {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let input = Input::admit(&self.plan.ranking, rows, context)?;
        if self.plan.ranking.is_by_arrival() {
            self.pass_first(&input, context)
        } else {
            self.replace(&input, context)
        }
    }

    fn keeps_pace(&self) -> bool {
        self.plan.ranking.is_by_arrival()
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![self.best.store()]
    }
}
