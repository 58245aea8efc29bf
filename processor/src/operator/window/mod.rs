//! The operators of windows.
//!
//! A row is late for a window that had closed by the watermark of the row's own partition just before the
//! row, or by the operator's watermark. The second is never ahead of the first unless the partition was idle,
//! so neither batching nor the order in which partitions are read decides what is late. A row counts in those
//! of its windows that are open, and is rejected if none is.

mod columnar;
mod results;
mod session_rows;
mod sessions;
mod sliced;
mod stamp;
mod triggered;

use std::time::Duration;

use arrow::datatypes::{DataType, SchemaRef};
use chrono::DateTime;
use logmill_sql::plan::{Slice, Window, WindowAggregate, WindowKind, WindowMethod};
pub(super) use session_rows::SessionRows;
pub(super) use stamp::Stamp;

use super::aggregate::Aggregator;
use super::combiner::Partials;
use super::{Context, Operator, Rows, Verdict};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::state::Timers;
use crate::status::WindowDue;

pub(super) fn aggregate(
    plan: WindowAggregate,
    schema: SchemaRef,
    ttl: Option<Duration>,
) -> Result<Box<dyn Operator>, Fault> {
    Ok(match plan.method() {
        WindowMethod::Columnar => Box::new(columnar::Columnar::new(plan, schema)?),
        WindowMethod::Sliced => Box::new(sliced::Sliced::new(plan, schema)?),
        WindowMethod::Triggered => Box::new(triggered::Triggered::new(plan, schema, ttl)?),
    })
}

/// The plan's method must be [`WindowMethod::Columnar`].
pub(super) fn partials(plan: WindowAggregate, schema: SchemaRef) -> Result<Box<dyn Partials>, Fault> {
    Ok(Box::new(columnar::Columnar::new(plan, schema)?))
}

/// In the output, the aggregates follow the keys and the window's start, end and time.
fn result_types<'a>(
    plan: &WindowAggregate,
    schema: &'a SchemaRef,
) -> impl ExactSizeIterator<Item = &'a DataType> {
    schema.fields()[plan.keys.len() + 3..].iter().map(|field| field.data_type())
}

/// Gives the rows that are small enough to keep, with their keys and their arguments. The rest are dead letters.
fn admit(
    plan: &WindowAggregate,
    aggregator: &Aggregator,
    rows: Rows,
    context: &mut Context,
) -> Result<(Rows, Columns, Columns), Fault> {
    let key_columns = plan.keys.iter().map(|key| key.column);
    let rows = context.admit(rows, key_columns.clone().chain(aggregator.argument_columns()))?;
    let (keys, arguments) = (Columns::of(&rows.batch, key_columns), aggregator.arguments(&rows.batch));
    Ok((rows, keys, arguments))
}

/// The windows of a row with this value in the time column.
#[inline]
fn slice_of(plan: &WindowAggregate, time_ms: i64) -> Slice {
    if plan.is_attached { Slice::of(time_ms) } else { plan.window.slice(time_ms) }
}

/// How far a slice's last window may end after its first.
fn reach_ms(plan: &WindowAggregate) -> i64 {
    if plan.is_attached { 0 } else { (plan.window.overlap() - 1) * plan.window.step_ms() }
}

fn due(window: &Window, end_ms: i64) -> WindowDue {
    WindowDue { start_ms: window.start_of(end_ms), end_ms, due_ms: window.last_instant(end_ms) }
}

/// The window that the first timer is for, if timers go off `delay_ms` after a window's last instant.
pub(super) fn first_due(window: &Window, timers: &Timers, delay_ms: i64) -> Option<WindowDue> {
    let due_ms = timers.next_ms().filter(|_| window.kind != WindowKind::Global)?;
    Some(WindowDue { due_ms, ..due(window, window.wall(due_ms.saturating_sub(delay_ms)).saturating_add(1)) })
}

/// `end_ms` is that of the row's last window.
#[cold]
fn reject_late(window: &Window, end_ms: i64, rows: &Rows, row: usize, context: &mut Context) {
    let spell = |ms| {
        DateTime::from_timestamp_millis(ms).map_or(format!("{ms} ms"), |time| time.naive_utc().to_string())
    };
    let cause = match window.kind {
        WindowKind::Global => "the global window had closed".to_owned(),
        _ => format!("the window from {} to {} had closed", spell(window.start_of(end_ms)), spell(end_ms)),
    };
    context.rejects.push(rows, row, Verdict::Late, cause);
}
