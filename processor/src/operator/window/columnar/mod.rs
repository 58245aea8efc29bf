//! `COUNT`, `SUM`, `AVG`, `MIN` and `MAX` in `TUMBLE`, `HOP` and `CUMULATE` windows, a column at a time.
//!
//! A row updates one slice, however many windows hold it. A row that has missed some of its windows goes to
//! a slice of just the others, so it makes no difference whether those it missed have been emitted yet.

mod accumulator;
mod closing;
mod groups;
mod partial;
mod results;
mod slices;
mod stored;

use accumulator::Accumulator;
use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use groups::{Group, Keys};
use logmill_sql::plan::{AggregateFunction, Slice, WindowAggregate};
use slices::Slices;
use stored::Spilled;

use super::{due, reject_late, result_types, slice_of};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::operator::{Context, Operator, Rows, Verdict};
use crate::parallel::Cargo;
use crate::state::Store;
use crate::status::WindowDue;

pub(super) struct Columnar {
    plan: WindowAggregate,
    schema: SchemaRef,
    accumulators: Vec<Accumulator>,
    /// The input columns whose values may be kept in state.
    kept_columns: Vec<usize>,
    slices: Slices,
    spilled: Spilled,
    keys: Keys,
    found: Vec<Group>,
    /// Whether a sum was large when it was restored.
    has_large_sums: bool,
}

impl Columnar {
    pub(super) fn new(plan: WindowAggregate, schema: SchemaRef) -> Result<Self, Fault> {
        let calls = plan.aggregates.iter().zip(result_types(&plan, &schema));
        let (accumulators, group_width) = accumulator::lay_out(calls)?;
        let extremes = plan
            .aggregates
            .iter()
            .filter(|call| matches!(call.function, AggregateFunction::Min | AggregateFunction::Max));
        let kept_columns =
            plan.keys.iter().map(|key| key.column).chain(extremes.filter_map(|call| call.argument)).collect();
        Ok(Self {
            slices: Slices::new(&plan, group_width),
            plan,
            schema,
            accumulators,
            kept_columns,
            spilled: Spilled::default(),
            keys: Keys::default(),
            found: Vec::new(),
            has_large_sums: false,
        })
    }

    /// Adds the rows of each slice, which keep their order.
    fn add_all(&mut self, input: &Input, context: &mut Context) -> Result<(), Fault> {
        let times: &[i64] = input.rows.times(self.plan.time_column).values();
        let mut rows = Vec::from_iter(0..times.len() as u32);
        let (least, greatest) = times
            .iter()
            .fold((i64::MAX, i64::MIN), |(least, greatest), &time| (least.min(time), greatest.max(time)));
        let slice = slice_of(&self.plan, least);
        // A zone's clocks can go back, so there the two ends say nothing about the times between them.
        if self.plan.window.zone.is_none() && slice == slice_of(&self.plan, greatest) {
            return self.add_open(slice, &rows, input, context);
        }
        // Both ends rise with time, so their sum tells slices apart.
        let slices = times.iter().map(|&time| slice_of(&self.plan, time));
        let marks = Vec::from_iter(slices.map(|slice| slice.first_end.wrapping_add(slice.last_end)));
        rows.sort_by_key(|&row| marks[row as usize]);
        rows.chunk_by(|&a, &b| marks[a as usize] == marks[b as usize]).try_for_each(|rows| {
            self.add_open(slice_of(&self.plan, times[rows[0] as usize]), rows, input, context)
        })
    }

    /// Adds each row of one slice to those of its windows that were open when it came.
    fn add_open(
        &mut self,
        whole: Slice,
        mut rows: &[u32],
        input: &Input,
        context: &mut Context,
    ) -> Result<(), Fault> {
        if whole.is_empty() {
            return Ok(());
        }
        let window = self.plan.window;
        // Watermarks never fall, so each run of rows has fewer windows than the one before.
        while let Some(&first) = rows.first()
            && let Some(open) =
                window.open_part(whole, context.lateness_watermark(input.rows, first as usize))
        {
            let due_ms = window.last_instant(open.first_end);
            let count =
                rows.partition_point(|&row| context.lateness_watermark(input.rows, row as usize) < due_ms);
            self.add(open, &rows[..count], input, context)?;
            rows = &rows[count..];
        }
        rows.iter().for_each(|&row| reject_late(&window, whole.last_end, input.rows, row as usize, context));
        Ok(())
    }

    fn add(
        &mut self,
        slice: Slice,
        chosen: &[u32],
        input: &Input,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let name = self.name_of(slice);
        self.keys.encode(&input.keys, chosen);
        self.slices.change(slice, |groups| {
            let known = groups.len();
            groups.touch(&self.keys, &mut self.found);
            self.spilled.load(&name, known, groups, &self.accumulators)?;
            let calls = || self.accumulators.iter().zip(input.arguments.iter().map(Option::as_ref));
            let mut update = |rows: &[u32], found: &[Group]| {
                let risky = calls().find(|(call, values)| call.may_overflow(*values, rows, found, groups));
                if risky.is_none() {
                    calls().for_each(|(call, values)| call.update(values, rows, found, groups));
                }
                risky.map_or(Ok(()), |(call, _)| Err(call))
            };
            if update(chosen, &self.found).is_ok() {
                return Ok(());
            }
            // The first row of a group cannot overflow, so no group is left without a row.
            for (&row, &group) in chosen.iter().zip(&self.found) {
                if let Err(call) = update(&[row], &[group]) {
                    context.rejects.push(input.rows, row as usize, Verdict::DeadLetter, call.overflow());
                }
            }
            Ok(())
        })
    }
}

/// A batch, with its columns in the forms that updates take.
struct Input<'a> {
    rows: &'a Rows,
    keys: Columns,
    arguments: Vec<Option<ArrayRef>>,
}

impl Operator for Columnar {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let rows = context.admit(rows, self.kept_columns.iter().copied())?;
        if rows.len() == 0 {
            return Ok(());
        }
        let columns = rows.batch.columns();
        let input = Input {
            rows: &rows,
            keys: Columns::of(&rows.batch, self.plan.keys.iter().map(|key| key.column)),
            arguments: self.accumulators.iter().map(|call| call.input(columns)).collect::<Result<_, _>>()?,
        };
        self.add_all(&input, context)
    }

    fn receive(&mut self, cargo: Cargo, context: &mut Context) -> Result<(), Fault> {
        match cargo {
            Cargo::Rows(consignment) => self.process(consignment.rows, context),
            Cargo::Partials(groups) => self.add_partials(&groups),
            Cargo::Rejected(_) => unreachable!("they are for no operator"),
        }
    }

    fn has_large_sums(&self) -> bool {
        self.has_large_sums
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![self]
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.close_up_to(context.watermark(), context)
    }

    fn next_window(&self) -> Option<WindowDue> {
        self.slices.next_end().map(|end_ms| due(&self.plan.window, end_ms))
    }
}
