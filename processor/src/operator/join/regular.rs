//! The join in which any row may meet any other.
//!
//! At every moment its results so far add up to the join of the rows so far. A result is retracted before the
//! one that replaces it is inserted, so two with one unique key are never there together.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::Join;

use super::arrivals::{Arrival, Arrivals};
use super::held::{Entry, Held};
use super::probe::{self, Candidates, Probe};
use super::results::Results;
use super::{LEFT, RIGHT};
use crate::fault::Fault;
use crate::operator::sequence::{Numbers, Sequence};
use crate::operator::{Change, Context, Operator, Rows};
use crate::state::{Span, Store};

pub(super) struct Regular {
    plan: Arc<Join>,
    held: [Held; 2],
    sequence: Sequence,
    results: Results,
}

impl Regular {
    pub(super) fn new(plan: Join, schema: SchemaRef, ttl: Option<Duration>) -> Self {
        let held = [LEFT, RIGHT].map(|side| {
            // Copies of a row that is only tested for change nothing, so they share an entry.
            let is_counted = plan.inputs[side].is_updating || (side == RIGHT && !plan.kind.gives_pairs());
            Held::new(side, is_counted, ttl)
        });
        Self { held, sequence: Sequence::new(), results: Results::new(&plan, schema), plan: Arc::new(plan) }
    }
}

impl Operator for Regular {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let (plan, side) = (self.plan.clone(), context.input);
        let (arrivals, _) = Arrivals::admit(&plan, rows, context)?;
        let (mut is_decisive, mut numbers) = (vec![true; arrivals.len()], Numbers::default());
        if self.held[side].is_counted {
            for Arrival { index, key, row, change } in arrivals.iter() {
                is_decisive[index] = key.map_or(Ok(false), |key| self.held[side].count(key, row, change))?;
            }
        } else {
            numbers = self.sequence.take(arrivals.len())?;
        }
        probe::run(&plan, side, &arrivals, &mut Round { join: self, side, is_decisive, numbers }, context)?;
        self.results.finish(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        let [left, right] = &mut self.held;
        vec![left.store(), right.store(), self.sequence.store()]
    }
}

/// One batch of one input.
struct Round<'a> {
    join: &'a mut Regular,
    side: usize,
    /// For each arrival, whether it adds or removes an entry, and not just one of its copies.
    is_decisive: Vec<bool>,
    numbers: Numbers,
}

impl Probe for Round<'_> {
    fn candidates(
        &self,
        arrival: Arrival,
        key: &[u8],
        from: &[u8],
        to: &mut Candidates,
    ) -> Result<(), Fault> {
        if self.side == RIGHT && !self.join.plan.kind.gives_pairs() && !self.is_decisive[arrival.index] {
            return Ok(());
        }
        self.join.held[1 - self.side].scan(key, Span::ALL.from(from), |entry| Ok(to.offer(entry)))
    }

    fn matched(
        &mut self,
        Arrival { index, row, change, .. }: Arrival,
        key: &[u8],
        partner: Entry,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let gives_pairs = self.join.plan.kind.gives_pairs();
        let (Regular { held, results, .. }, other) = (&mut *self.join, 1 - self.side);
        let is_insert = change == Change::Insert;
        // Whether the partner gains its first match, or loses its last.
        let turns = results.tracks(other) && self.is_decisive[index] && {
            let recount = |matches: u64| if is_insert { matches + 1 } else { matches.saturating_sub(1) };
            held[other].rematch(key, partner.subkey, recount)? == Some((!is_insert).into())
        };
        for _ in 0..partner.copies {
            if turns {
                results.alone(other, partner.row, !is_insert, Change::Retract, context)?;
            }
            results.pair(self.side, [row, partner.row], change, context)?;
            if turns {
                results.alone(other, partner.row, is_insert, Change::Insert, context)?;
            } else if !gives_pairs {
                break;
            }
        }
        Ok(())
    }

    fn finished(&mut self, arrival: Arrival, matches: u64, context: &mut Context) -> Result<(), Fault> {
        let (Regular { held, results, .. }, side) = (&mut *self.join, self.side);
        let Arrival { index, key, row, change } = arrival;
        let tracked = if results.tracks(side) { matches } else { 0 };
        match key {
            Some(key) if !held[side].is_counted => {
                held[side]
                    .put(key, Entry { matches: tracked, ..Entry::new(&self.numbers.subkey(index), row) })?;
            }
            Some(key) if tracked > 0 && change == Change::Insert => {
                held[side].rematch(key, row, |_| tracked)?;
            }
            _ => {}
        }
        results.alone(side, row, matches > 0, change, context)
    }
}
