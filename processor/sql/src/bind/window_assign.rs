//! Adds `window_start`, `window_end` and `window_time` to each row, and repeats it for each of its windows.
//!
//! An operator that assigns windows itself asks for the rows [`unassigned`], so that no one repeats the rows
//! or computes the three columns.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, TimestampMillisecondType};

use super::calc::{self, Calc};
use super::relation::{Column, Columns, Layout, Relation, Role, Shape, Step, columns_of};
use super::union::Union;
use super::unnest;
use crate::limits::MAX_WINDOWS_OF_A_ROW;
use crate::plan::{self, Operator, Window, WindowKind};
use crate::scalar::{Bound, Call, Scalar};
use crate::types::{self, Type};

pub(super) const NAMES: [&str; 3] = ["window_start", "window_end", "window_time"];

/// The projection that ends a window function. Its input starts with the columns of `source`.
struct Assign {
    calc: Calc,
    source: Relation,
    time_column: usize,
    /// Of a session, over `source`.
    partition: Vec<Scalar>,
}

impl Step for Assign {
    fn kind(&self) -> &'static str {
        self.calc.kind()
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        self.calc.prune(kept, inputs)
    }

    fn lower(&self, output: &Layout, inputs: &[Layout]) -> Operator {
        self.calc.lower(output, inputs)
    }
}

/// Fills a column of processing time from the job's clock, which makes it an event time.
struct Stamp(usize);

impl Step for Stamp {
    fn kind(&self) -> &'static str {
        "clock"
    }

    fn prune(&self, kept: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        kept.insert(self.0);
        vec![kept.iter().copied().filter(|&column| column != self.0).collect()]
    }

    fn lower(&self, output: &Layout, _: &[Layout]) -> Operator {
        Operator::Stamp(plan::Stamp { column: output.position(self.0) })
    }
}

/// Its columns are its input's, then a session's start and end.
struct SessionRows(plan::SessionRows);

impl Step for SessionRows {
    fn kind(&self) -> &'static str {
        "session"
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        let start = inputs[0].columns.len();
        kept.extend(self.0.partition.iter().chain(&[self.0.time_column, start, start + 1]));
        vec![kept.range(..start).copied().collect()]
    }

    fn lower(&self, output: &Layout, _: &[Layout]) -> Operator {
        Operator::SessionRows(plan::SessionRows {
            window: self.0.window,
            time_column: output.position(self.0.time_column),
            partition: self.0.partition.iter().map(|&column| output.position(column)).collect(),
        })
    }
}

/// The input's columns and then the three. `partition` is over the input.
pub(super) fn assign(
    input: &Relation,
    time_column: usize,
    kind: WindowKind,
    partition: &[Scalar],
) -> Result<Relation, String> {
    let time = &input.columns[time_column];
    let (window, is_session) =
        (Window { kind, zone: time.ty.zone() }, matches!(kind, WindowKind::Session { .. }));
    let is_stamped = time.role == Role::ProcessingTime;
    if input.is_updating && (is_session || is_stamped) {
        let what = if is_session { "SESSION" } else { "a window of processing time" };
        return Err(format!(
            "{what} takes only rows that are never updated; use TUMBLE or HOP on an event time"
        ));
    }
    // The columns of an earlier window no longer say which window a row is in. Nor does the watermark follow
    // an event time once the clock has replaced it, or once rows have waited for their session.
    let forget = |column: &Column| match column.role {
        role if role.is_event_time() && !is_stamped && !is_session => {
            Column { role: Role::EventTime, ..column.clone() }
        }
        Role::ProcessingTime => column.clone(),
        _ => Column { role: Role::Plain, ..column.clone() },
    };
    let mut columns: Vec<Column> = input.columns.iter().map(forget).collect();
    let source = match is_stamped {
        true => Relation::new(Stamp(time_column), [input.clone()], Shape::append_only(columns.clone()))?,
        false => input.clone(),
    };
    let added = window_columns(window, time);
    let bound = |index: usize, of: &Scalar, compute: fn(&Window, i64) -> i64| {
        let call = Call::new(NAMES[index], [of.clone()]).total();
        call.integer(added[index].ty.clone(), move |row| Ok(Some(compute(&window, row.integer(0)))))
    };
    let last = |rows: &Relation, back: usize| rows.column(rows.columns.len() - 1 - back);
    let (rows, end) = match kind {
        WindowKind::Tumble { .. } => {
            (source.clone(), bound(1, &source.column(time_column), |window, at| window.slice(at).last_end)?)
        }
        WindowKind::Session { .. } => {
            let rows = session_rows(&source, window, time_column, partition, &added[..2])?;
            (rows.clone(), last(&rows, 0))
        }
        _ => {
            let (rows, _) = unnest::expand(&source, ends(window, source.column(time_column))?, false, false)?;
            (rows.clone(), bound(1, &last(&rows, 0), |_, end| end)?)
        }
    };
    let mut projections: Vec<Scalar> = (0..columns.len()).map(|index| rows.column(index)).collect();
    let start = if is_session { last(&rows, 1) } else { bound(0, &end, Window::start_of)? };
    projections.extend([start, end.clone(), bound(2, &end, Window::time_of)?]);

    let window_end = (window.overlap() > 1).then_some(columns.len() + 1);
    let unique_keys = input.unique_keys.iter().map(|key| key.iter().copied().chain(window_end).collect());
    columns.extend(added);
    let shape = Shape { columns, is_updating: input.is_updating, unique_keys: unique_keys.collect() };
    let calc = Calc { filter: None, projections };
    Relation::new(Assign { calc, source, time_column, partition: partition.to_vec() }, [rows], shape)
}

fn session_rows(
    source: &Relation,
    window: Window,
    time_column: usize,
    partition: &[Scalar],
    bounds: &[Column],
) -> Result<Relation, String> {
    let mut named = source.named_columns();
    let partition = partition.iter().map(|key| calc::place(&mut named, "key", key)).collect();
    let keyed = calc::project(source, named)?;
    let shape = Shape::append_only([&keyed.columns, bounds].concat());
    Relation::new(SessionRows(plan::SessionRows { window, time_column, partition }), [keyed], shape)
}

/// An array of the ends of a time's windows.
fn ends(window: Window, time: Scalar) -> Bound {
    Call::new("window_ends", [time]).kernel(Type::array(Type::BigInt), move |arguments| {
        // A batch that fails is halved, which bounds the array.
        if arguments.rows as i64 * window.overlap() > MAX_WINDOWS_OF_A_ROW {
            return Err(format!("one record's rows are in more than {MAX_WINDOWS_OF_A_ROW} windows"));
        }
        let (times, mut ends, mut offsets) = (arguments.column(0)?, Vec::new(), vec![0]);
        for &time in times.as_primitive::<TimestampMillisecondType>().values() {
            ends.extend(window.ends(window.slice(time)));
            offsets.push(ends.len() as i32);
        }
        let (field, offsets) = (types::item_field(DataType::Int64), OffsetBuffer::new(offsets.into()));
        Ok(Arc::new(ListArray::new(field, offsets, Arc::new(Int64Array::from(ends)), None)))
    })
}

/// `window_start`, `window_end` and `window_time`, for windows of a time column.
pub(super) fn window_columns(window: Window, time: &Column) -> [Column; 3] {
    let instant = match time.ty {
        Type::TimestampLtz(_, zone) => Type::TimestampLtz(3, zone),
        _ => Type::Timestamp(3),
    };
    let column = |index: usize, ty, role| Column {
        role,
        ..Column::new(NAMES[index], ty, format!("{}({})", NAMES[index], time.signature))
    };
    [
        column(0, Type::Timestamp(3), Role::WindowStart(window)),
        column(1, Type::Timestamp(3), Role::WindowEnd(window)),
        column(2, instant, Role::WindowTime(window)),
    ]
}

/// Whether an expression reads a window's column.
pub(super) fn reads_window(value: &Scalar, input: &Relation) -> bool {
    columns_of([value]).into_iter().any(|index| input.columns[index].role.window().is_some())
}

/// The rows of a window function as they are before it.
pub(super) struct Unassigned {
    /// The window's columns are NULL, and the event time is added as the last.
    pub rows: Relation,
    /// The signatures of a session's `PARTITION BY`; `None` if the rows are from several calls.
    pub partition: Option<Vec<String>>,
}

/// Looks through unions, and through filters and projections that only copy the window's columns.
pub(super) fn unassigned(relation: &Relation) -> Result<Option<Unassigned>, String> {
    let (input, filter, values, time, partition) = if let Some(assign) = relation.step_as::<Assign>() {
        let (source, mut values) = (assign.source.clone(), assign.calc.projections.clone());
        values[source.columns.len()..].iter_mut().for_each(|value| *value = Scalar::null(value.ty.clone()));
        let partition = assign.partition.iter().map(|key| Column::signature_of(key, &source.columns));
        (assign.source.clone(), None, values, assign.time_column, Some(partition.collect()))
    } else if let Some(Calc { filter, projections }) = relation.step_as() {
        let computed = projections.iter().filter(|value| value.as_column().is_none());
        if computed.chain(filter).any(|value| reads_window(value, &relation.inputs[0])) {
            return Ok(None);
        }
        let Some(Unassigned { rows, partition }) = unassigned(&relation.inputs[0])? else { return Ok(None) };
        (rows, filter.clone(), projections.clone(), relation.inputs[0].columns.len(), partition)
    } else if relation.step_as::<Union>().is_some() {
        return unassigned_union(relation);
    } else {
        return Ok(None);
    };
    let named = relation.columns.iter().map(|column| column.name.clone()).zip(values);
    let time = (input.columns[time].name.clone(), input.column(time));
    Ok(Some(Unassigned { rows: calc::calc(&input, filter, named.chain([time]).collect())?, partition }))
}

fn unassigned_union(union: &Relation) -> Result<Option<Unassigned>, String> {
    let mut branches = Vec::new();
    for branch in &union.inputs {
        // A bound that the branches disagree on has become a plain value, which someone may read.
        let mut roles = branch.columns.iter().zip(&union.columns).map(|(own, all)| (own.role, all.role));
        let agrees = roles.all(|(own, all)| own.window().is_none() || own == all);
        let below = if agrees && is_direct(branch) { unassigned(branch)? } else { None };
        let Some(below) = below else { return Ok(None) };
        branches.push(below.rows);
    }
    let time = |branch: &Relation| branch.columns[union.columns.len()].clone();
    if branches.iter().any(|branch| time(branch).ty.arrow() != time(&branches[0]).ty.arrow()) {
        return Ok(None);
    }
    let plain = |column: &Column| Column { role: Role::Plain, ..column.clone() };
    let columns = Vec::from_iter(union.columns.iter().map(plain).chain([time(&branches[0])]));
    let shape = Shape { columns: columns.clone(), is_updating: union.is_updating, unique_keys: Vec::new() };
    Ok(Some(Unassigned { rows: Relation::new(Union(columns), branches, shape)?, partition: None }))
}

/// Whether only filters and projections lie above a window function. Unions of unions could share their
/// branches, and following each would take exponential time.
fn is_direct(mut relation: &Relation) -> bool {
    while relation.step_as::<Calc>().is_some() {
        relation = &relation.inputs[0];
    }
    relation.step_as::<Assign>().is_some()
}
