//! Where `VALUES` starts: one row with no columns, once in a job's life.

use arrow::datatypes::SchemaRef;

use super::{Context, Operator, Rows, batch_of};
use crate::fault::Fault;
use crate::state::{Store, Values};

pub(super) struct OneRow {
    schema: SchemaRef,
    /// Holds one empty entry once the row is out.
    emitted: Values,
}

impl OneRow {
    pub(super) fn new(schema: SchemaRef) -> Self {
        Self { schema, emitted: Values::new(0, None) }
    }
}

impl Operator for OneRow {
    fn process(&mut self, _: Rows, _: &mut Context) -> Result<(), Fault> {
        unreachable!("it has no input")
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![self.emitted.store()]
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        if self.emitted.get(&[])?.is_some() {
            return Ok(());
        }
        self.emitted.put(&[], &[])?;
        context.emit(Rows::results(batch_of(self.schema.clone(), Vec::new(), 1)?))
    }

    /// A deploy flushes before its first commit, and may not have ticked.
    fn flush(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.tick(context)
    }
}
