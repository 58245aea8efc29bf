//! Filters and projections. With several inputs, this is also their union.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use logmill_sql::{EvaluationError, Expression, plan};

use super::{Cause, Context, Operator, Rows};
use crate::fault::Fault;

pub(super) struct Calc {
    pub(super) plan: plan::Calc,
    pub(super) schema: SchemaRef,
}

impl Calc {
    fn evaluate(&self, rows: &Rows) -> Result<Rows, Cause> {
        let kept = match &self.plan.filter {
            Some(filter) => &rows.filter(filter.evaluate(&rows.batch)?.as_boolean())?,
            None => rows,
        };
        // With no row left, even a constant that cannot be computed is nobody's failure.
        if kept.len() == 0 {
            return Ok(kept.clone());
        }
        Ok(kept.with_columns(&self.schema, evaluate_all(&self.plan.projections, kept)?)?)
    }
}

impl Operator for Calc {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let results = context.rejects.bisect(rows, |rows| self.evaluate(rows));
        results.into_iter().try_for_each(|rows| context.emit(rows))
    }
}

pub(crate) fn evaluate_all(
    expressions: &[Expression],
    rows: &Rows,
) -> Result<Vec<ArrayRef>, EvaluationError> {
    expressions.iter().map(|expression| expression.evaluate(&rows.batch)).collect()
}

/// Tells `answer`, in order, whether a condition is true for each row, or why it has no value there.
pub(super) fn evaluate_condition(
    condition: &Expression,
    batch: &RecordBatch,
    answer: &mut dyn FnMut(usize, Result<bool, String>),
) {
    let mut pending = vec![(0, batch.num_rows())];
    while let Some((start, len)) = pending.pop() {
        match condition.evaluate(&batch.slice(start, len)) {
            Ok(values) => {
                (start..)
                    .zip(values.as_boolean())
                    .for_each(|(row, value)| answer(row, Ok(value == Some(true))));
            }
            Err(cause) if len == 1 => answer(start, Err(cause.0)),
            Err(_) => pending.extend([(start + len / 2, len - len / 2), (start, len / 2)]),
        }
    }
}
