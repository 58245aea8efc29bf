//! An operator behind an exchange. What it is given goes to the workers that hold the rows' keys, and the operator
//! itself takes only what comes to this worker in the next stage.

use arrow::array::{Int64Array, UInt32Array};
use arrow::compute::take;

use super::combiner::Combiner;
use super::{Context, NO_WATERMARK, Operator, Rows, batch_of};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::parallel::{Cargo, Consignment, worker_of};
use crate::state::Store;
use crate::status::WindowDue;

pub(super) struct Exchanged {
    pub(super) operator: Box<dyn Operator>,
    pub(super) place: usize,
    /// For each input. With none, all rows go to the first worker.
    pub(super) keys: Option<Vec<Vec<usize>>>,
    pub(super) workers: usize,
    pub(super) combiner: Option<Combiner>,
}

impl Exchanged {
    fn send(&self, worker: usize, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let pace = context.wiring.pace;
        let origins = rows.origins.as_ref().filter(|_| !pace.record_watermarks.is_empty());
        let watermarks = origins.map(|origins| {
            Int64Array::from_iter_values(
                origins.values().iter().map(|&at| pace.record_watermarks[at as usize]),
            )
        });
        let watermarks = watermarks.filter(|watermarks| watermarks.values().last() != Some(&NO_WATERMARK));
        let input = context.input;
        let cargo = Cargo::Rows(Consignment { rows, watermarks, others: pace.others });
        context.exchange().send(worker, self.place, input, cargo)
    }
}

impl Operator for Exchanged {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        if let Some(combiner) = &mut self.combiner
            && combiner.absorb(&rows, context)?
        {
            return Ok(());
        }
        let Some(keys) = &self.keys else { return self.send(0, rows, context) };
        let (keys, mut key) = (Columns::of(&rows.batch, keys[context.input].iter().copied()), Vec::new());
        let mut shares =
            Vec::from_iter((0..self.workers).map(|_| Vec::with_capacity(2 * rows.len() / self.workers)));
        for row in 0..rows.len() {
            shares[worker_of(keys.row(row, &mut key), self.workers)].push(row as u32);
        }
        for (worker, share) in shares.into_iter().enumerate().filter(|(_, share)| !share.is_empty()) {
            if share.len() == rows.len() {
                return self.send(worker, rows, context);
            }
            let share = UInt32Array::from(share);
            let columns = rows.batch.columns().iter().map(|column| take(column, &share, None));
            let batch = batch_of(rows.batch.schema(), columns.collect::<Result<_, _>>()?, share.len())?;
            self.send(worker, rows.picked(batch, |marks| take(marks, &share, None))?, context)?;
        }
        Ok(())
    }

    fn receive(&mut self, cargo: Cargo, context: &mut Context) -> Result<(), Fault> {
        self.operator.receive(cargo, context)
    }

    fn send_held(&mut self, watermark: i64, context: &mut Context) -> Result<(), Fault> {
        self.combiner.as_mut().map_or(Ok(()), |combiner| combiner.send_if_due(watermark, context))
    }

    fn has_large_sums(&self) -> bool {
        self.combiner
            .as_ref()
            .is_some_and(|combiner| combiner.has_large_sums() || self.operator.has_large_sums())
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        self.operator.stores()
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.operator.advance(context)
    }

    fn output_watermark(&self, watermark: i64) -> i64 {
        self.operator.output_watermark(watermark)
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.operator.tick(context)
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.operator.next_tick_ms()
    }

    fn complete_changes(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.operator.complete_changes(context)
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.operator.flush(context)
    }

    fn next_window(&self) -> Option<WindowDue> {
        self.operator.next_window()
    }

    fn next_due_ms(&self) -> Option<i64> {
        self.operator.next_due_ms()
    }
}
