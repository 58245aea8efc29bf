//! An operator's view of the job: the time, and where its rows and rejects go.

use arrow::array::BooleanArray;

use super::node::{self, Node};
use super::rows::value_bytes;
use super::watermarks::Watermarks;
use super::{NO_WATERMARK, Rejects, Rows, Verdict};
use crate::fault::Fault;
use crate::output::Output;
use crate::parallel::Exchange;
use crate::state::{Budget, Changelog, Owner};

/// The most that one row may bring into an operator's state.
const ROW_STATE_BYTES_MAX: usize = 1 << 20;

/// What lies outside the graph.
pub(crate) struct Surroundings<'a> {
    pub(crate) output: &'a mut dyn Output,
    pub(crate) rejects: &'a mut Rejects,
    pub(crate) budget: &'a mut Budget,
    pub(crate) now_ms: i64,
}

impl Surroundings<'_> {
    pub(crate) fn borrow(&mut self) -> Surroundings<'_> {
        Surroundings { output: self.output, rejects: self.rejects, budget: self.budget, now_ms: self.now_ms }
    }
}

/// How event time moves within a batch. It reaches as far as the first operator that holds rows back.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pace<'a> {
    /// By origin: the watermark of the record's own partition just before that record.
    pub(crate) record_watermarks: &'a [i64],
    /// The least watermark of all the other partitions and inputs that are waited for.
    pub(crate) others: i64,
}

impl Pace<'_> {
    pub(crate) const NONE: Self = Self { record_watermarks: &[], others: NO_WATERMARK };

    #[inline]
    fn own(&self, rows: &Rows, row: usize) -> i64 {
        let own = rows.origin(row).and_then(|origin| self.record_watermarks.get(origin as usize));
        own.copied().unwrap_or(NO_WATERMARK)
    }
}

pub(super) struct Context<'a> {
    /// Which of the node's inputs the rows are from.
    pub(super) input: usize,
    /// Processing time, in epoch milliseconds. It does not go back while a task runs.
    pub(super) now_ms: i64,
    pub(super) output: &'a mut dyn Output,
    pub(super) rejects: &'a mut Rejects,
    pub(super) wiring: Wiring<'a>,
}

/// The graph's part of a context.
pub(super) struct Wiring<'a> {
    pub(super) budget: &'a mut Budget,
    pub(super) owner: Owner,
    pub(super) watermarks: &'a Watermarks,
    pub(super) pace: Pace<'a>,
    pub(super) keeps_pace: bool,
    pub(super) consumers: &'a [(usize, usize)],
    pub(super) later: &'a mut [Node],
}

impl Context<'_> {
    /// Runs rows through everything downstream.
    pub(super) fn emit(&mut self, rows: Rows) -> Result<(), Fault> {
        if rows.len() == 0 {
            return Ok(());
        }
        let Wiring { budget, pace, keeps_pace, consumers, later, .. } = &mut self.wiring;
        let pace = if *keeps_pace { *pace } else { Pace::NONE };
        for &(consumer, input) in *consumers {
            let around =
                Surroundings { output: self.output, rejects: self.rejects, budget, now_ms: self.now_ms };
            node::call(&mut later[consumer..], input, pace, around, &mut |operator, context| {
                operator.process(rows.clone(), context)
            })?;
        }
        Ok(())
    }

    /// The operator's own watermark, over all its inputs.
    #[inline]
    pub(super) fn watermark(&self) -> i64 {
        self.wiring.watermarks.own.watermark
    }

    /// One input's watermark. That of an idle input is carried along by the operator's own.
    #[inline]
    pub(super) fn input_watermark(&self, input: usize) -> i64 {
        self.wiring.watermarks.inputs[input].watermark.max(self.watermark())
    }

    /// The watermark that decides whether a row is late: that of its own partition just before it. So neither
    /// batching nor the order of reading decides. It never falls within a batch.
    #[inline]
    pub(super) fn lateness_watermark(&self, rows: &Rows, row: usize) -> i64 {
        self.wiring.pace.own(rows, row).max(self.input_watermark(self.input))
    }

    /// What the operator's watermark would be before a row, had every record come in a batch of its own. An
    /// operator whose results depend on the order of rows and timers fires those up to this first.
    #[inline]
    pub(super) fn progress_watermark(&self, rows: &Rows, row: usize) -> i64 {
        self.wiring.pace.own(rows, row).min(self.wiring.pace.others).max(self.watermark())
    }

    /// Makes dead letters of the rows whose values in `columns` are too large to keep, and returns the rest.
    pub(super) fn admit(
        &mut self,
        rows: Rows,
        columns: impl Iterator<Item = usize> + Clone,
    ) -> Result<Rows, Fault> {
        let fits = |start, end| {
            columns.clone().map(|column| value_bytes(rows.batch.column(column), start, end)).sum::<usize>()
                <= ROW_STATE_BYTES_MAX
        };
        if fits(0, rows.len()) {
            return Ok(rows);
        }
        let keep: BooleanArray = (0..rows.len()).map(|row| Some(fits(row, row + 1))).collect();
        for row in (0..rows.len()).filter(|&row| !keep.value(row)) {
            let cause = format!(
                "the row's key and the values to be kept in state exceed {ROW_STATE_BYTES_MAX} bytes"
            );
            self.rejects.push(&rows, row, Verdict::DeadLetter, cause);
        }
        Ok(rows.filter(&keep)?)
    }

    pub(super) fn exchange(&mut self) -> &mut dyn Exchange {
        self.output.exchange().expect("a graph that is split runs on a worker")
    }

    /// For an operator that may take long over one call.
    pub(super) fn check_watchdog(&self) -> Result<(), Fault> {
        (self.wiring.budget.watchdog)()
    }

    /// For a store that writes entries outside its `save`.
    pub(super) fn changelog(&mut self, tag: u8) -> Changelog<'_> {
        Changelog::new(self.output, self.wiring.owner, tag)
    }
}
