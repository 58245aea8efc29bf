//! Gathers an operator's results, from encoded values, and emits them in batches of bounded size.

use arrow::array::BooleanBufferBuilder;
use arrow::datatypes::SchemaRef;

use super::{BATCH_BYTES, BATCH_ROWS, Change, Context, Rows, Verdict};
use crate::encoding::RowDecoder;
use crate::fault::Fault;

pub(super) struct Emitter {
    rows: RowDecoder,
    /// `None` if the output is append-only.
    retractions: Option<BooleanBufferBuilder>,
    /// Of every row so far, or of none.
    origins: Vec<u32>,
}

impl Emitter {
    pub(super) fn new(schema: SchemaRef, is_updating: bool) -> Self {
        let retractions = is_updating.then(|| BooleanBufferBuilder::new(0));
        Self { rows: RowDecoder::new(schema), retractions, origins: Vec::new() }
    }

    /// Adds the row that `parts` make end to end. `origin` is that of the input row which caused it, if one did.
    #[inline]
    pub(super) fn push(
        &mut self,
        parts: &[&[u8]],
        change: Change,
        origin: Option<u32>,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let last = self.origins.last().copied();
        let is_full = self.rows.len() >= BATCH_ROWS || self.rows.bytes() >= BATCH_BYTES;
        if is_full || last.is_some() != origin.is_some() || origin < last {
            self.finish(context)?;
        }
        match &mut self.retractions {
            Some(retractions) => retractions.append(change == Change::Retract),
            None => assert_eq!(change, Change::Insert, "the output is append-only"),
        }
        self.origins.extend(origin);
        Ok(self.rows.push(parts)?)
    }

    /// Makes a dead letter of a result, in place of emitting it.
    #[cold]
    pub(super) fn reject(
        &mut self,
        parts: &[&[u8]],
        cause: String,
        context: &mut Context,
    ) -> Result<(), Fault> {
        self.finish(context)?;
        self.rows.push(parts)?;
        let rows = Rows::results(self.rows.finish()?);
        context.rejects.push(&rows, 0, Verdict::DeadLetter, cause);
        Ok(())
    }

    /// Emits the rows so far. An operator calls it before it returns, because origins last only that long.
    pub(super) fn finish(&mut self, context: &mut Context) -> Result<(), Fault> {
        if self.rows.len() == 0 {
            return Ok(());
        }
        let origins = (!self.origins.is_empty()).then(|| std::mem::take(&mut self.origins).into());
        let retractions = self.retractions.as_mut().map(BooleanBufferBuilder::finish);
        context.emit(Rows { batch: self.rows.finish()?, origins, retractions })
    }
}
