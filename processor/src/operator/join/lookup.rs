//! The lookup join: each left row meets the table as it is when the row arrives, and is not kept.
//!
//! The table's rows are held under the join's key. The subkey is the primary key if the rows are upserts.
//! Where the join's key has other columns, each primary key also maps to the key that its row is under.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Join, Upserts};

use super::arrivals::{self, Arrival, Arrivals};
use super::enriched::Enriched;
use super::held::{Entry, Held};
use super::probe::Candidates;
use super::{KEYS_TAG, LEFT, RIGHT};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::operator::sequence::Sequence;
use crate::operator::{Context, Operator, Rows};
use crate::state::{Span, Store, Values};

pub(super) struct Lookup {
    plan: Join,
    upserts: Option<Upserts>,
    table: Held,
    keys: Values,
    sequence: Sequence,
    enriched: Enriched,
}

impl Lookup {
    pub(super) fn new(
        plan: Join,
        schema: SchemaRef,
        ttl: Option<Duration>,
        upserts: Option<Upserts>,
    ) -> Self {
        Self {
            upserts,
            table: Held::new(RIGHT, plan.inputs[RIGHT].is_updating, None),
            keys: Values::new(KEYS_TAG, None),
            sequence: Sequence::new(),
            enriched: Enriched::new(&plan, schema, ttl),
            plan,
        }
    }

    fn load(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let (arrivals, rows) = Arrivals::admit(&self.plan, rows, context)?;
        let Some(Upserts { primary_key, deleted }) = &self.upserts else {
            let numbers = self.sequence.take(arrivals.len())?;
            return arrivals.iter().try_for_each(|Arrival { index, key, row, change }| match key {
                Some(key) if self.table.is_counted => self.table.count(key, row, change).map(drop),
                Some(key) => self.table.put(key, Entry::new(&numbers.subkey(index), row)),
                None => Ok(()),
            });
        };
        let can_move = self.plan.inputs[RIGHT].keys.iter().any(|column| !primary_key.contains(column));
        let (primary_keys, mut scratch) = (Columns::of(&rows.batch, primary_key.iter().copied()), Vec::new());
        for Arrival { index, key, row, .. } in arrivals.iter() {
            let primary_key = primary_keys.row(index, &mut scratch);
            if let Some(old) = if can_move { self.keys.get(primary_key)? } else { key } {
                self.table.remove(old, primary_key)?;
            }
            match key.filter(|_| !arrivals::is_deleted(&rows, *deleted, index)) {
                Some(key) => {
                    self.table.put(key, Entry::new(primary_key, row))?;
                    if can_move {
                        self.keys.put(primary_key, key)?;
                    }
                }
                None => self.keys.remove(primary_key)?,
            }
        }
        Ok(())
    }
}

impl Operator for Lookup {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        if context.input == RIGHT {
            return self.load(rows, context);
        }
        let (arrivals, rows) = if self.plan.is_updating {
            self.enriched.numbers = self.sequence.take(rows.len())?;
            Arrivals::admit(&self.plan, rows, context)?
        } else {
            (Arrivals::of(&self.plan, LEFT, &rows), rows)
        };
        let table = &self.table;
        let offer = |key: &[u8], from: &[u8], to: &mut Candidates| {
            table.scan(key, Span::ALL.from(from), |entry| Ok(to.offer(entry)))
        };
        self.enriched.look_up(&self.plan, &arrivals, &rows, offer, context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        let stores = [self.table.store(), self.keys.store(), self.sequence.store()];
        stores.into_iter().chain(self.enriched.store()).collect()
    }

    fn keeps_pace(&self) -> bool {
        true
    }

    fn table_input(&self) -> Option<usize> {
        Some(RIGHT)
    }
}
