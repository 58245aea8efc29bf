//! The results of a temporal join or a lookup, where only left rows ask and the table may change afterwards.
//!
//! A retraction must take back what its row was given, not what the table says now. So for an updating input
//! the partners of each row are stored: under the row and its number, each after its length.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::Join;

use super::arrivals::{Arrival, Arrivals};
use super::held::Entry;
use super::probe::{self, Candidates, Probe};
use super::results::Results;
use super::{GIVEN_TAG, LEFT};
use crate::fault::Fault;
use crate::operator::sequence::Numbers;
use crate::operator::{Change, Context, Rows};
use crate::state::wire::{Reader, put_bytes};
use crate::state::{Maps, Span, Store};

pub(super) struct Enriched {
    pub(super) results: Results,
    /// `None` if the left input is append-only.
    given: Option<Maps>,
    /// Those of the current row so far.
    partners: Vec<u8>,
    /// For the current arrivals, if `given` is kept.
    pub(super) numbers: Numbers,
}

impl Enriched {
    pub(super) fn new(plan: &Join, schema: SchemaRef, ttl: Option<Duration>) -> Self {
        Self {
            results: Results::new(plan, schema),
            given: plan.inputs[LEFT].is_updating.then(|| Maps::new(GIVEN_TAG, ttl)),
            partners: Vec::new(),
            numbers: Numbers::default(),
        }
    }

    /// Gives each of `rows`, whose encoded forms are `arrivals`, its partners in a table as that is now. `offer`
    /// takes a key and the subkey to start at, and does for the table what [`Probe::candidates`] says.
    pub(super) fn look_up(
        &mut self,
        plan: &Join,
        arrivals: &Arrivals,
        rows: &Rows,
        offer: impl Fn(&[u8], &[u8], &mut Candidates) -> Result<(), Fault>,
        context: &mut Context,
    ) -> Result<(), Fault> {
        probe::run(plan, LEFT, arrivals, &mut Round { enriched: self, rows, offer }, context)?;
        self.results.finish(context)
    }

    #[inline]
    pub(super) fn matched(&mut self, row: &[u8], partner: &[u8], context: &mut Context) -> Result<(), Fault> {
        if self.given.is_some() {
            put_bytes(&mut self.partners, partner);
        }
        self.results.pair(LEFT, [row, partner], Change::Insert, context)
    }

    /// A retraction must have had no match. `identity` tells its row from others with the same carried columns.
    #[inline]
    pub(super) fn finished(
        &mut self,
        Arrival { index, key, row, change }: Arrival,
        identity: &[u8],
        is_matched: bool,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let Some(given) = &mut self.given else {
            return self.results.alone(LEFT, row, is_matched, change, context);
        };
        let (name, partners) = ([identity, key.unwrap_or_default(), row].concat(), &mut self.partners);
        let mut subkey = Vec::new();
        if change == Change::Insert {
            given.put(&name, &self.numbers.subkey(index), partners)?;
        } else if given.first(&name, Span::ALL, &mut subkey, partners)? {
            given.remove(&name, &subkey)?;
            let mut rest = Reader(partners);
            while !rest.0.is_empty() {
                self.results.pair(LEFT, [row, rest.bytes()?], change, context)?;
            }
        } else {
            // The row was late, or its time to live has ended.
            return Ok(());
        }
        let is_matched = !partners.is_empty();
        partners.clear();
        self.results.alone(LEFT, row, is_matched, change, context)
    }

    pub(super) fn store(&mut self) -> Option<&mut dyn Store> {
        self.given.as_mut().map(Maps::store)
    }
}

/// One batch of a lookup's left rows.
struct Round<'a, F> {
    enriched: &'a mut Enriched,
    rows: &'a Rows,
    offer: F,
}

impl<F: Fn(&[u8], &[u8], &mut Candidates) -> Result<(), Fault>> Probe for Round<'_, F> {
    fn candidates(
        &self,
        arrival: Arrival,
        key: &[u8],
        from: &[u8],
        to: &mut Candidates,
    ) -> Result<(), Fault> {
        if arrival.change == Change::Retract { Ok(()) } else { (self.offer)(key, from, to) }
    }

    fn matched(
        &mut self,
        arrival: Arrival,
        _: &[u8],
        partner: Entry,
        context: &mut Context,
    ) -> Result<(), Fault> {
        self.enriched.results.origin = self.rows.origin(arrival.index);
        (0..partner.copies).try_for_each(|_| self.enriched.matched(arrival.row, partner.row, context))
    }

    fn finished(&mut self, arrival: Arrival, matches: u64, context: &mut Context) -> Result<(), Fault> {
        self.enriched.results.origin = self.rows.origin(arrival.index);
        self.enriched.finished(arrival, &[], matches > 0, context)
    }
}
