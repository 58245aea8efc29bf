//! Aggregation whose keys include a window's start and end, or that has an `EMIT` clause.

use std::collections::BTreeSet;

use super::aggregate::Aggregates;
use super::calc::{self, place};
use super::relation::{Column, Columns, Layout, Relation, Role, Shape, Step};
use super::window_assign::{Unassigned, reads_window, unassigned, window_columns};
use crate::plan::{self, Emit, Operator, Window, WindowKind};
use crate::scalar::Scalar;
use crate::types::Type;

/// It reads every column of its input, which is a projection made for it.
struct WindowAggregate {
    plan: plan::WindowAggregate,
    width: usize,
}

impl Step for WindowAggregate {
    fn kind(&self) -> &'static str {
        "window"
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        kept.extend(0..self.width);
        vec![(0..inputs[0].columns.len()).collect()]
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        Operator::WindowAggregate(self.plan.clone())
    }
}

fn role(input: &Relation, key: &Scalar) -> Role {
    key.as_column().map_or(Role::Plain, |index| input.columns[index].role)
}

/// The window whose start and end are both among `keys`. Rows that change after they were given their window
/// can do so at any time, so they have none.
pub(super) fn window_of(input: &Relation, keys: &[Scalar]) -> Option<Window> {
    if input.is_updating && !matches!(unassigned(input), Ok(Some(_))) {
        return None;
    }
    let has = |wanted: Role| keys.iter().any(|key| role(input, key) == wanted);
    let mut windows = keys.iter().filter_map(|key| role(input, key).window());
    windows.find(|window| has(Role::WindowStart(*window)) && has(Role::WindowEnd(*window)))
}

/// A relation of `keys`, in this order, then the result of each of `aggregates`.
pub(super) fn groups(
    input: &Relation,
    window: Window,
    keys: &[Scalar],
    aggregates: &Aggregates,
) -> Result<Relation, String> {
    panes(input, window, keys, aggregates, None)
}

/// As [`groups`]. With `emit`, the pane's timing and index follow.
pub(super) fn panes(
    input: &Relation,
    window: Window,
    keys: &[Scalar],
    aggregates: &Aggregates,
    emit: Option<Emit>,
) -> Result<Relation, String> {
    let key_of = |wanted: Role| keys.iter().find(|key| role(input, key) == wanted);
    let mut plain: Vec<&Scalar> =
        keys.iter().filter(|key| role(input, key).window() != Some(window)).collect();
    let is_session = matches!(window.kind, WindowKind::Session { .. });
    let (rows, time, is_attached) = if window.kind == WindowKind::Global {
        (input.clone(), Scalar::null(Type::Timestamp(3)), false)
    } else if let Some(rows) = rows_before(input, is_session, &plain, aggregates)? {
        (rows.clone(), rows.column(input.columns.len()), false)
    } else if is_session && emit.is_some() {
        return Err("with EMIT, the keys must be those of the session's PARTITION BY, and no aggregate or \
                    filter may read its bounds"
            .to_owned());
    } else {
        // A session's end does not tell its start.
        plain.extend(key_of(Role::WindowStart(window)).filter(|_| is_session));
        (input.clone(), key_of(Role::WindowEnd(window)).expect("the end is a key").clone(), true)
    };

    let describe = |value: &Scalar| Column::of("", value, &rows.columns);
    let mut sorted: Vec<(Column, &Scalar)> = plain.into_iter().map(|key| (describe(key), key)).collect();
    sorted.sort_by(|a, b| a.0.signature.cmp(&b.0.signature));
    let (mut prepared, mut columns, mut planned_keys) = (Vec::new(), Vec::new(), Vec::new());
    for (described @ Column { signature, ty, role, .. }, key) in &sorted {
        planned_keys.push(described.key(place(&mut prepared, signature, key)));
        let role = if *role == Role::WindowStart(window) { *role } else { Role::Plain };
        columns.push(Column { role, ..Column::new(signature, ty.clone(), signature) });
    }
    let described_time = describe(&time);
    let time_column = place(&mut prepared, &described_time.signature, &time);
    let instant_type = key_of(Role::WindowTime(window)).unwrap_or(&time).ty.clone();
    columns.extend(window_columns(window, &Column { ty: instant_type, ..described_time.clone() }));
    let (calls, results): (Vec<_>, Vec<_>) =
        aggregates.plan(&rows.columns, &mut prepared).into_iter().unzip();
    columns.extend(results);

    let start = sorted.len();
    let emit = emit.map(|emit| Emit { retracts: emit.retracts && is_session, ..emit });
    let is_updating = emit.is_some_and(|emit| emit.retracts);
    let with = |bound: usize| (0..start).chain([bound]).collect();
    let unique_keys = match (emit, window.kind) {
        (Some(_), _) if !is_updating => Vec::new(),
        (_, WindowKind::Cumulate { .. }) => vec![with(start + 1)],
        (None, WindowKind::Session { .. }) => vec![with(start + 1)],
        _ => vec![with(start), with(start + 1)],
    };
    if emit.is_some() {
        // Panes come before and after the watermark, so nothing downstream can wait for their window.
        columns.iter_mut().for_each(|column| column.role = Role::Plain);
        columns.push(Column::new("PANE_TIMING()", Type::String, "PANE_TIMING()"));
        columns.push(Column::new("PANE_INDEX()", Type::BigInt, "PANE_INDEX()"));
    }
    let plan = plan::WindowAggregate {
        window,
        time_column,
        is_attached,
        time_signature: described_time.signature,
        keys: planned_keys,
        aggregates: calls,
        takes_updates: input.is_updating,
        emit,
    };
    let (step, shape) =
        (WindowAggregate { plan, width: columns.len() }, Shape { columns, is_updating, unique_keys });
    let groups = Relation::new(step, [calc::project(&rows, prepared)?], shape)?;

    let key_column =
        |key: &Scalar| match (sorted.iter().position(|(_, plain)| *plain == key), role(input, key)) {
            (Some(index), _) => index,
            (None, Role::WindowStart(_)) => start,
            (None, Role::WindowEnd(_)) => start + 1,
            (None, _) => start + 2,
        };
    let named = groups.named_columns();
    let order = keys.iter().map(key_column).chain(start + 3..named.len());
    calc::project(&groups, order.map(|index| named[index].clone()).collect())
}

/// The rows before their window function, if the operator can give them their windows itself.
fn rows_before(
    input: &Relation,
    is_session: bool,
    keys: &[&Scalar],
    aggregates: &Aggregates,
) -> Result<Option<Relation>, String> {
    if keys.iter().copied().chain(aggregates.arguments()).any(|value| reads_window(value, input)) {
        return Ok(None);
    }
    let Some(Unassigned { rows, partition }) = unassigned(input)? else { return Ok(None) };
    let keys = BTreeSet::from_iter(keys.iter().map(|key| Column::signature_of(key, &rows.columns)));
    Ok((!is_session || partition.map(BTreeSet::from_iter) == Some(keys)).then_some(rows))
}
