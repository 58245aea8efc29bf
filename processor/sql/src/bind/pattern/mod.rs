//! `MATCH_RECOGNIZE`: the pattern, its order of rows, and the relation of its matches.

mod readings;

use sqlparser::ast::{Expr, Ident, OrderByExpr, OrderBySort};

use super::calc::{self, place};
use super::relation::{Column, Columns, Layout, Relation, Role, Shape, Step};
use super::scope::Scope;
use super::{Binder, window};
use crate::error::{At, Result, refuse, suggestion};
use crate::functions::logic;
use crate::limits::MAX_PATTERN_VARIABLES;
use crate::plan::{self, Definition, Operator, Position, Skip, SortKey, Variable};
use crate::scalar::Scalar;
use crate::syntax::pattern::{self, Clause, Term};
use crate::syntax::position;
use readings::Readings;

/// It reads every column of its input, which is a projection made for it.
struct Pattern(plan::Pattern);

impl Step for Pattern {
    fn kind(&self) -> &'static str {
        "pattern"
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        kept.extend(0..self.0.keys.len() + self.0.measures.len());
        vec![(0..inputs[0].columns.len()).collect()]
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        Operator::Pattern(self.0.clone())
    }
}

impl Binder {
    pub(super) fn match_recognize(&mut self, clause: &Clause) -> Result<Relation> {
        let (at, mut scope) = (clause.at, self.factor(&clause.table, clause.at)?);
        scope.relation = self.settle(&scope.relation, Vec::new(), at)?;
        let input = &scope.relation;
        if input.is_updating {
            return refuse(at, "MATCH_RECOGNIZE takes only rows that are never updated");
        }
        let keys = clause
            .partition_by
            .iter()
            .map(|key| column(&scope, "PARTITION BY", key))
            .collect::<Result<Vec<_>>>()?;
        let time = time(&scope, clause)?;
        let mut readings = Readings::new(&scope, &clause.terms, time);
        let variables = variables(clause, &mut readings)?;
        let values = clause
            .measures
            .iter()
            .map(|(value, _)| readings.bind(value, true))
            .collect::<Result<Vec<_>>>()?;
        let (measures, measured, layout) = readings.plan(&values);

        let mut prepared = readings.into_kept();
        let kept_width = prepared.len();
        let mut feed =
            |column: usize| place(&mut prepared, &input.columns[column].name, &input.column(column));
        let step = plan::Pattern {
            keys: keys.iter().copied().map(&mut feed).collect(),
            time_column: input.columns[time].role.is_event_time().then(|| feed(time)),
            then_by: clause.order_by[1..]
                .iter()
                .map(|order| sort_key(&scope, order, &mut feed))
                .collect::<Result<_>>()?,
            kept_width,
            variables,
            measures,
            skip: skip(clause)?,
            within_ms: clause.within.as_ref().map(|within| self.within_ms(within)).transpose()?,
        };
        if step.within_ms.is_none() && !keys.is_empty() {
            self.notices.push(format!(
                "the MATCH_RECOGNIZE on line {} has no WITHIN, so a key that goes quiet keeps its partial matches for ever",
                at.line
            ));
        }
        let key_columns = keys.iter().map(|key| Column { role: Role::Plain, ..input.columns[*key].clone() });
        let shape = Shape::append_only(key_columns.chain(measured).collect());
        let matches = calc::project(input, prepared)
            .and_then(|rows| Relation::new(Pattern(step), [rows], shape))
            .at(at)?;

        let mut columns = matches.named_columns();
        columns.truncate(keys.len());
        for (value, (_, name)) in values.iter().zip(&clause.measures) {
            if columns.iter().any(|(known, _)| *known == name.value) {
                return refuse(name.span.start, format!("there are two columns named `{}`", name.value));
            }
            columns.push((
                name.value.clone(),
                value.renumbered(&|index| keys.len() + layout.position(index)).at(at)?,
            ));
        }
        calc::project(&matches, columns).at(at)
    }

    fn within_ms(&self, interval: &Expr) -> Result<i64> {
        match window::interval_ms(interval, self.settings.zone)? {
            ..=0 => refuse(position(interval), "WITHIN takes a positive interval"),
            ms => Ok(ms),
        }
    }
}

fn column(scope: &Scope, clause: &str, expr: &Expr) -> Result<usize> {
    let column = scope.bind(expr)?.as_column();
    column
        .ok_or_else(|| format!("{clause} of a pattern takes columns; compute this in a view"))
        .at(position(expr))
}

fn time(scope: &Scope, clause: &Clause) -> Result<usize> {
    let message =
        "MATCH_RECOGNIZE needs an ORDER BY that starts with an event time or a processing time, ascending";
    let Some(first) = clause.order_by.first() else { return refuse(clause.at, message) };
    let time = column(scope, "ORDER BY", &first.expr)?;
    let role = scope.relation.columns[time].role;
    if is_descending(first) || !role.is_time() {
        return refuse(position(&first.expr), message);
    }
    if let (Role::ProcessingTime, Some(second)) = (role, clause.order_by.get(1)) {
        return refuse(
            position(&second.expr),
            "rows are in the order of their arrival here; order by the time alone",
        );
    }
    Ok(time)
}

fn is_descending(order: &OrderByExpr) -> bool {
    order.options.sort == Some(OrderBySort::Desc)
}

fn sort_key(scope: &Scope, order: &OrderByExpr, feed: &mut dyn FnMut(usize) -> usize) -> Result<SortKey> {
    let (column, is_descending) = (column(scope, "ORDER BY", &order.expr)?, is_descending(order));
    let key = scope.relation.columns[column].key(feed(column));
    Ok(SortKey { key, is_descending, has_nulls_first: order.options.nulls_first.unwrap_or(!is_descending) })
}

fn variable(terms: &[Term], name: &Ident) -> Result<usize> {
    let Some(index) = terms.iter().position(|term| term.name.value == name.value) else {
        let hint = suggestion(&name.value, terms.iter().map(|term| term.name.value.as_str()));
        return refuse(name.span.start, format!("the PATTERN has no variable `{}`{hint}", name.value));
    };
    Ok(index)
}

fn variables(Clause { terms, definitions, .. }: &Clause, readings: &mut Readings) -> Result<Vec<Variable>> {
    let mut variables = Vec::new();
    for (index, Term { name, rows_min, rows_max, is_reluctant }) in terms.iter().enumerate() {
        let is_greedy = !is_reluctant && rows_min != rows_max && *rows_max > 1;
        let fault = if index == MAX_PATTERN_VARIABLES {
            format!("a pattern may have {MAX_PATTERN_VARIABLES} variables at most")
        } else if variable(terms, name)? != index {
            format!("`{}` is in the pattern twice; give the second another name", name.value)
        } else if is_greedy && index + 1 == terms.len() {
            "a pattern cannot end with a greedy quantifier; add `?` to it, or a variable for the row that ends it".to_owned()
        } else if terms.iter().all(|term| term.rows_min == 0) {
            "this pattern matches no rows at all; at least one variable must be required".to_owned()
        } else {
            variables.push(Variable {
                rows_min: *rows_min,
                rows_max: *rows_max,
                is_greedy,
                definition: Definition::Any,
            });
            continue;
        };
        return refuse(name.span.start, fault);
    }
    for (name, condition) in definitions {
        let index = variable(terms, name)?;
        if !matches!(variables[index].definition, Definition::Any) {
            return refuse(name.span.start, format!("`{}` is defined twice", name.value));
        }
        let bound: Scalar =
            logic::condition("DEFINE", &readings.bind(condition, false)?).at(position(condition))?;
        variables[index].definition = readings.definition(index, &bound).at(position(condition))?;
    }
    Ok(variables)
}

fn skip(Clause { skip, terms, .. }: &Clause) -> Result<Skip> {
    let (name, position) = match skip {
        pattern::Skip::PastLastRow => return Ok(Skip::PastLastRow),
        pattern::Skip::ToNextRow => return Ok(Skip::ToNextRow),
        pattern::Skip::ToFirst(name) => (name, Position::First(0)),
        pattern::Skip::ToLast(name) => (name, Position::Last(0)),
    };
    let variable = variable(terms, name)?;
    if variable == 0 && (position == Position::First(0) || terms[0].rows_max == 1) {
        return refuse(name.span.start, "this would find the same match again; write SKIP TO NEXT ROW");
    }
    Ok(Skip::To { variable, position })
}
