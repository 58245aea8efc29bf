//! The output of an aggregate that works a group at a time.

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::WindowAggregate;

use super::result_types;
use crate::encoding::put_integer;
use crate::fault::Fault;
use crate::operator::aggregate::{Aggregator, Totals};
use crate::operator::{Change, Context, Emitter, Rows, Verdict};

pub(super) struct Results {
    pub(super) emitter: Emitter,
    schema: SchemaRef,
    /// All of the row at hand but its key.
    pub(super) row: Vec<u8>,
    /// Why that row cannot be put out.
    failure: Option<String>,
}

/// The aggregator for a plan whose output has this schema.
pub(super) fn aggregator(plan: &WindowAggregate, schema: &SchemaRef, tag: u8) -> Result<Aggregator, Fault> {
    Aggregator::new(&plan.aggregates, result_types(plan, schema), plan.takes_updates, tag)
}

impl Results {
    pub(super) fn new(schema: SchemaRef, is_updating: bool) -> Self {
        Self { emitter: Emitter::new(schema.clone(), is_updating), schema, row: Vec::new(), failure: None }
    }

    /// Starts a row with the window's start, end and time, and a group's aggregates.
    pub(super) fn begin(
        &mut self,
        bounds: [i64; 3],
        aggregator: &mut Aggregator,
        group: &[u8],
        totals: &Totals,
    ) -> Result<(), Fault> {
        self.row.clear();
        bounds.into_iter().for_each(|bound| put_integer(&mut self.row, bound));
        self.failure = aggregator.results(group, totals, &mut self.row)?;
        Ok(())
    }

    /// Puts the row out. False if a value in it is out of range, which makes it a dead letter.
    pub(super) fn push(&mut self, key: &[u8], context: &mut Context) -> Result<bool, Fault> {
        let Some(cause) = self.failure.take() else {
            return self.emitter.push(&[key, &self.row], Change::Insert, None, context).map(|()| true);
        };
        let rows = Rows::single(&self.schema, &[key, &self.row])?;
        context.rejects.push(&rows, 0, Verdict::DeadLetter, cause);
        Ok(false)
    }
}
