//! Calls with `OVER`. Those that share a window share an operator, which adds their results to each row.

pub(super) mod window;

use sqlparser::ast::{Expr, Select};
use sqlparser::tokenizer::Location;

use super::aggregate::{self, Aggregates};
use super::calc::{self, place};
use super::rank::{self, Order, Sort, UNLIMITED};
use super::relation::{Column, Columns, Layout, Relation, Shape, Step};
use super::scope::Scope;
use super::{row_number, select};
use crate::error::{At, Result, refuse};
use crate::functions::nested;
use crate::plan::{self, Aggregate, AggregateFunction, Frame, Operator};
use crate::scalar::Scalar;
use crate::syntax::tree::{Invocation, outermost};
use crate::types::Type;
use window::OverWindow;

/// Functions that mean nothing without `OVER`.
pub(super) const FUNCTIONS: &[&str] = &["DENSE_RANK", "LAG", "RANK", "ROW_NUMBER"];

/// The calls of one operator.
struct Stage<'a> {
    window: OverWindow,
    /// `None` for `ROW_NUMBER()`.
    aggregates: Option<Aggregates>,
    /// Over the aggregates' results.
    results: Vec<(&'a Expr, Scalar)>,
    at: Location,
}

pub(super) fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(function) if function.over.is_some())
}

/// Does nothing to a `SELECT` that has no such call.
pub(super) fn apply(scope: &mut Scope, select: &Select) -> Result<()> {
    let mut stages: Vec<Stage> = Vec::new();
    for expr in outermost(select::expressions(select).chain(&select.qualify), is_call) {
        let Expr::Function(function) = expr else { continue };
        let (call, over) = (Invocation::of(function)?, function.over.as_ref().expect("it has OVER"));
        let window = OverWindow::bind(scope, over, &select.named_window, call.at)?;
        check(&call, &window)?;
        let is_number = call.name == "ROW_NUMBER";
        let is_shared = |stage: &Stage| stage.window == window && stage.aggregates.is_none() == is_number;
        let place = stages.iter().position(is_shared).unwrap_or_else(|| {
            let aggregates = (!is_number).then(Aggregates::default);
            stages.push(Stage { window: window.clone(), aggregates, results: Vec::new(), at: call.at });
            stages.len() - 1
        });
        let result = match (&mut stages[place].aggregates, call.name.as_str()) {
            (None, _) => Scalar::column(0, Type::BigInt),
            (Some(aggregates), name @ ("RANK" | "DENSE_RANK")) => {
                let function =
                    if name == "RANK" { AggregateFunction::Rank } else { AggregateFunction::DenseRank };
                let sorted = nested::row(window.order.into_iter().map(|item| item.value).collect());
                aggregates.add(function, Some(sorted.at(call.at)?), false, Type::BigInt)
            }
            (Some(aggregates), _) => aggregates.bind(&call, &mut |argument| scope.bind(argument))?,
        };
        stages[place].results.push((expr, result));
    }
    // Only the last can become a top-N, which drops rows that the others need.
    stages.sort_by_key(|stage| stage.aggregates.is_none());
    for stage in stages {
        let width = scope.relation.columns.len();
        scope.relation = stage.extend(&scope.relation).at(stage.at)?;
        for (expr, result) in &stage.results {
            scope.lift(expr, result.renumbered(&|index| width + index).at(stage.at)?);
        }
    }
    Ok(())
}

fn check(call: &Invocation, window: &OverWindow) -> Result<()> {
    let (name, is_own) = (call.name.as_str(), FUNCTIONS.contains(&call.name.as_str()));
    let problem = match name {
        "LEAD" | "NTILE" | "CUME_DIST" | "PERCENT_RANK" => {
            "needs rows that are yet to come, so a stream cannot have it; LAG and ROW_NUMBER look back"
        }
        _ if !is_own && !aggregate::is_function(name) => "is not an aggregate, so it takes no OVER",
        _ if !is_own => return Ok(()),
        _ if window.frame.is_bounded() => "takes no ROWS or RANGE frame",
        _ if call.is_distinct || call.function.filter.is_some() => "takes no DISTINCT or FILTER",
        _ if name != "LAG" && !call.positional()?.is_empty() => "takes no arguments",
        _ => return Ok(()),
    };
    refuse(call.at, format!("{name} {problem}"))
}

impl Stage<'_> {
    /// The columns of `input`, then the results.
    fn extend(&self, input: &Relation) -> Result<Relation, String> {
        let OverWindow { partition, order, frame } = &self.window;
        let (mut prepared, mut counter) = (input.named_columns(), Aggregates::default());
        let name = |value| Column::signature_of(value, &input.columns);
        let partition = partition.iter().map(|key| place(&mut prepared, &name(key), key)).collect();
        let sorts = Vec::from_iter(order.iter().map(|item| item.place(&input.columns, &mut prepared)));
        counter.add(AggregateFunction::Count, None, false, Type::BigInt);
        let calls = self.aggregates.as_ref().unwrap_or(&counter).plan(&input.columns, &mut prepared);
        let rows = calc::project(input, prepared)?;

        let order = Order::new(&rows, partition, sorts.clone());
        let is_timed = is_in_time_order(&rows, &sorts);
        let extended = match (&self.aggregates, *frame) {
            (None, _) => {
                let all = match is_timed && order.window(&rows).is_none() {
                    true => in_time_order(&rows, &order, Frame::Rows(None), calls)?,
                    false => rank::top(&rows, order.clone(), UNLIMITED)?,
                };
                row_number::numbered(&rows, order, all)?
            }
            (_, Frame::Range(Some(_))) if sorts.len() > 1 => {
                return Err("a RANGE frame with an interval is ordered by its time alone".into());
            }
            _ if is_timed => in_time_order(&rows, &order, *frame, calls)?,
            _ if !frame.is_bounded() => rank::running(&rows, order, calls, matches!(frame, Frame::Range(_)))?,
            _ if rows.is_updating => {
                return Err("a bounded frame takes only rows that are never updated".into());
            }
            _ => return Err(format!("a bounded frame needs {TIME_ORDER}")),
        };
        let mut named = extended.named_columns();
        named.drain(input.columns.len()..rows.columns.len());
        calc::project(&extended, named)
    }
}

pub(super) const TIME_ORDER: &str =
    "ORDER BY a time that ascends: a column with a WATERMARK, selected unchanged, or PROCTIME()";

/// Whether rows can come out in this order as they stream in.
pub(super) fn is_in_time_order(rows: &Relation, sorts: &[Sort]) -> bool {
    !rows.is_updating
        && sorts
            .first()
            .is_some_and(|first| !first.is_descending && rows.columns[first.column].role.is_time())
}

/// The columns of `rows`, then the results of `calls`. See [`is_in_time_order`].
pub(super) fn in_time_order(
    rows: &Relation,
    order: &Order,
    frame: Frame,
    calls: Vec<(Aggregate, Column)>,
) -> Result<Relation, String> {
    let (aggregates, results): (_, Vec<_>) = calls.into_iter().unzip();
    let columns = rows.columns.iter().cloned().chain(results).collect();
    let shape = Shape { unique_keys: rows.unique_keys.clone(), ..Shape::append_only(columns) };
    let step = Over { columns: rows.columns.clone(), order: order.clone(), frame, aggregates };
    Relation::new(step, [rows.clone()], shape)
}

struct Over {
    /// The input's.
    columns: Vec<Column>,
    /// Its first sort is the event time; with none, it is by processing time.
    order: Order,
    frame: Frame,
    aggregates: Vec<Aggregate>,
}

impl Step for Over {
    fn kind(&self) -> &'static str {
        "over"
    }

    fn prune(&self, kept: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        let width = self.columns.len();
        kept.extend(width..width + self.aggregates.len());
        let sorted = self.order.sorts.iter().map(|sort| sort.column);
        let arguments = self.aggregates.iter().filter_map(|call| call.argument);
        vec![
            kept.range(..width)
                .chain(&self.order.partition)
                .copied()
                .chain(sorted)
                .chain(arguments)
                .collect(),
        ]
    }

    fn lower(&self, output: &Layout, inputs: &[Layout]) -> Operator {
        let (columns, input, Order { partition, sorts, .. }) = (&self.columns, &inputs[0], &self.order);
        let kept = output.columns.iter().filter(|column| **column < columns.len());
        Operator::Over(plan::Over {
            keys: partition.iter().map(|at| columns[*at].key(input.position(*at))).collect(),
            time_column: sorts.first().map(|time| input.position(time.column)),
            then_by: sorts.iter().skip(1).map(|sort| sort.plan(columns, input)).collect(),
            frame: self.frame,
            aggregates: input.aggregates(&self.aggregates),
            kept: kept.map(|column| input.position(*column)).collect(),
        })
    }
}
