//! Frees a subquery of the outer query's columns.
//!
//! Each condition of its `WHERE` that uses one becomes a condition of the join. The subquery is bound without
//! it, and puts out the values that it needs after its own columns. If it aggregates, it is grouped by them
//! too, which is the same only if they are compared for equality.

use sqlparser::ast::{BinaryOperator, Expr, GroupByExpr, Ident, Query, Select, SelectItem, SetExpr, Value};
use sqlparser::tokenizer::Location;

use super::conjuncts;
use crate::bind::aggregate::{self, Aggregates};
use crate::bind::expression::Expressions;
use crate::bind::join::Unplanned;
use crate::bind::relation::{Columns, Relation};
use crate::bind::scope::{Name, Scope, resolve};
use crate::bind::{Binder, calc, group, select};
use crate::error::{At, Result, SqlError, refuse};
use crate::functions::{cast, logic};
use crate::limits::MAX_LIMITED_SUBQUERY_DEPTH;
use crate::plan::JoinKind;
use crate::scalar::Scalar;
use crate::syntax::tree::{Invocation, field_name, outermost};
use crate::syntax::{position, query_position};
use crate::types::Type;

pub(super) struct Subquery<'a> {
    /// The columns that it lists, then the inner values of `ties`.
    pub rows: Relation,
    pub width: usize,
    ties: Vec<Tie<'a>>,
    /// For an aggregate of all rows, each column's value when there are none.
    when_empty: Option<Vec<Scalar>>,
    at: Location,
}

/// A condition with columns of the outer query.
struct Tie<'a> {
    condition: &'a Expr,
    /// Its largest parts that have only columns of the subquery.
    inner: Vec<&'a Expr>,
    /// Whether it says that one such part equals a value of the outer query.
    is_equality: bool,
}

/// The dotted name that an expression starts with, if it is a column or a part of one.
fn path(expr: &Expr) -> Option<Vec<&Ident>> {
    match expr {
        Expr::Identifier(name) => Some(vec![name]),
        Expr::CompoundIdentifier(parts) => Some(parts.iter().collect()),
        Expr::CompoundFieldAccess { root, access_chain } if let Expr::Identifier(first) = &**root => {
            Some([first].into_iter().chain(access_chain.iter().map_while(field_name)).collect())
        }
        _ => None,
    }
}

impl<'a> Tie<'a> {
    fn of(condition: &'a Expr, inner: &[Name], outer: &[Name]) -> Option<Self> {
        let is_outer = |name: &&Expr| {
            path(name).is_some_and(|path| resolve(inner, &path).is_err() && resolve(outer, &path).is_ok())
        };
        // Whether an expression has inner columns, and outer ones.
        let uses = |expr: &Expr| {
            let names = outermost([expr], |part| path(part).is_some());
            (!names.iter().all(is_outer), names.iter().any(is_outer))
        };
        uses(condition).1.then(|| Self {
            condition,
            inner: outermost([condition], |part| uses(part) == (true, false)),
            is_equality: match condition {
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
                | Expr::IsNotDistinctFrom(left, right) => {
                    matches!(
                        [uses(left), uses(right)],
                        [(true, false), (false, true)] | [(false, true), (true, false)]
                    )
                }
                _ => false,
            },
        })
    }
}

/// Refuses a tie that may hold for several groups of one outer row.
fn require_equalities(ties: &[Tie], what: &str) -> Result<()> {
    ties.iter().find(|tie| !tie.is_equality && !tie.inner.is_empty()).map_or(Ok(()), |tie| {
        let message =
            format!("{what} can be tied to the outer query only by `=`; for this, write a join and GROUP BY");
        refuse(position(tie.condition), message)
    })
}

/// Adds the way out to an error about a name that the outer query has.
fn explain(mut error: SqlError, outer: &[Name]) -> SqlError {
    let name = error.message.strip_prefix("there is no ").and_then(|rest| rest.split('`').nth(1));
    if outer
        .iter()
        .any(|known| name.is_some_and(|name| known.name == name || known.qualifier.as_deref() == Some(name)))
    {
        error.message.push_str(
            "; only the WHERE of a subquery that is one SELECT can use the columns of the query just outside it",
        );
    }
    error
}

impl Binder {
    /// Without `needs_values`, only which rows there are matters.
    pub(super) fn subquery<'a>(
        &mut self,
        outer: &Scope,
        query: &'a Query,
        needs_values: bool,
    ) -> Result<Subquery<'a>> {
        let at = query_position(query);
        let limited = usize::from(query.limit_clause.is_some() || query.fetch.is_some());
        if self.limited_depth + limited > MAX_LIMITED_SUBQUERY_DEPTH {
            return refuse(
                at,
                format!("subqueries with a limit are nested more than {MAX_LIMITED_SUBQUERY_DEPTH} deep"),
            );
        }
        self.limited_depth += limited;
        let bound = match query.body.as_select().filter(|_| query.with.is_none()) {
            Some(select) => self.tied_select(outer, (query, select), needs_values, at),
            None => self.query(query).map(|rows| Subquery {
                width: rows.columns.len(),
                rows,
                ties: Vec::new(),
                when_empty: None,
                at,
            }),
        };
        self.limited_depth -= limited;
        bound.map_err(|error| explain(error, &outer.names))
    }

    fn tied_select<'a>(
        &mut self,
        outer: &Scope,
        (query, select): (&Query, &'a Select),
        needs_values: bool,
        at: Location,
    ) -> Result<Subquery<'a>> {
        let (inner, mut freed) = (self.from(&select.from, at)?, select.clone());
        let (mut ties, mut untied) = (Vec::new(), Vec::new());
        for condition in select.selection.iter().flat_map(conjuncts) {
            match Tie::of(condition, &inner.names, &outer.names) {
                Some(tie) => ties.push(tie),
                None => untied.push(condition.clone()),
            }
        }
        freed.selection = untied.into_iter().reduce(|left, right| Expr::BinaryOp {
            left: Box::new(left),
            op: BinaryOperator::And,
            right: Box::new(right),
        });
        let needed = Vec::from_iter(ties.iter().flat_map(|tie| &tie.inner).map(|part| (*part).clone()));
        let listed = || select::expressions(select).chain(&select.having).chain(&select.qualify);
        if let (Some(tie), [call, ..]) = (ties.first(), &outermost(listed(), has_window)[..]) {
            let (line, message) = (
                position(tie.condition).line,
                "OVER cannot be in a subquery that uses the outer query's columns",
            );
            return refuse(position(call), format!("{message}, as on line {line}; move it to a view"));
        }
        let (mut when_empty, is_limited) = (None, query.limit_clause.is_some() || query.fetch.is_some());
        if is_limited {
            require_equalities(&ties, "a subquery with a limit")?;
        }
        let aggregates = select.having.is_some() || !outermost(listed(), aggregate::is_call).is_empty();
        match &mut freed.group_by {
            GroupByExpr::Expressions(keys, _) if aggregates || !keys.is_empty() => {
                require_equalities(&ties, "a subquery that aggregates")?;
                if keys.is_empty() && !is_limited {
                    when_empty = over_no_rows(&inner, select, !ties.is_empty())?;
                }
                keys.extend(needed.iter().cloned());
            }
            _ if !needs_values && !is_limited && select.qualify.is_none() => {
                freed.distinct = None;
                freed.projection = vec![SelectItem::UnnamedExpr(Expr::value(Value::Boolean(true)))];
            }
            _ => {}
        }
        let extra = needed.len();
        freed.projection.extend(needed.into_iter().map(SelectItem::UnnamedExpr));
        let rows = match is_limited {
            true => self.ordered_body(
                &Query { body: SetExpr::Select(freed.into()).into(), ..query.clone() },
                extra,
            )?,
            false => self.select_from(inner, &freed)?,
        };
        Ok(Subquery { width: rows.columns.len() - extra, rows, ties, when_empty, at })
    }
}

fn has_window(expr: &Expr) -> bool {
    Invocation::in_expr(expr).is_some_and(|call| call.function.over.is_some())
}

/// The row that an aggregate of no rows gives, unless its `HAVING` drops that.
fn over_no_rows(inner: &Scope, select: &Select, is_tied: bool) -> Result<Option<Vec<Scalar>>> {
    let mut empty = |part: &Expr| {
        let Some(call) = Invocation::in_expr(part).filter(|_| aggregate::is_call(part)) else {
            return Ok(None);
        };
        let ty = Aggregates::default().bind(&call, &mut |argument| inner.bind(argument))?.ty;
        Ok(Some(if call.name == "COUNT" { Scalar::literal(ty, 0_i64) } else { Scalar::null(ty) }))
    };
    // What is wrong with an expression is reported when the query is bound.
    let mut bind = |expr| Expressions::new(&[], inner.zone, &mut empty).bind(expr).ok();
    match &select.having {
        Some(having) if is_tied && bind(having) == Some(Scalar::literal(Type::Boolean, true)) => refuse(
            position(having),
            "this HAVING holds where the subquery has no rows; compare the aggregate outside the subquery instead",
        ),
        Some(_) => Ok(None),
        None => Ok(Some(
            select::expressions(select).map(|expr| bind(expr).unwrap_or(Scalar::null(Type::Null))).collect(),
        )),
    }
}

impl Subquery<'_> {
    pub fn is_correlated(&self) -> bool {
        !self.ties.is_empty()
    }

    pub fn is_always_one_row(&self) -> bool {
        self.when_empty.is_some()
    }

    /// One of its columns, in a join of the scope with it.
    pub fn column(&self, outer: &Scope, index: usize) -> Scalar {
        Scalar::column(outer.relation.columns.len() + index, self.rows.columns[index].ty.clone())
    }

    pub fn values(&self, outer: &Scope) -> Vec<Scalar> {
        (0..self.width).map(|index| self.column(outer, index)).collect()
    }

    /// The ties, in a join of the scope with it.
    pub fn conditions(&self, outer: &Scope) -> Result<Vec<Scalar>> {
        let mut joined = outer.clone();
        for (index, part) in self.ties.iter().flat_map(|tie| &tie.inner).enumerate() {
            joined.lift(part, self.column(outer, self.width + index));
        }
        self.ties.iter().map(|tie| joined.condition("WHERE", tie.condition)).collect()
    }

    fn add(&mut self, value: Scalar) -> Result<usize, String> {
        self.rows = calc::project(
            &self.rows,
            [self.rows.named_columns(), vec![("flag".to_owned(), value)]].concat(),
        )?;
        Ok(self.rows.columns.len() - 1)
    }

    /// Adds a column that says whether the first is NULL.
    pub fn add_null_flag(&mut self) -> Result<usize, String> {
        self.add(logic::is_null(&self.rows.column(0))?)
    }

    /// Makes sure that a subquery of one column has at most one row for each outer row.
    pub fn single(mut self) -> Result<Self> {
        require_equalities(&self.ties, "a subquery that is a value")?;
        let tied: Columns = (self.width..self.rows.columns.len()).collect();
        // A column that is put out twice is in a key by its first place.
        let is_tied = |column: &usize| {
            tied.iter().any(|at| self.rows.columns[*at].signature == self.rows.columns[*column].signature)
        };
        if self.is_always_one_row() || self.rows.unique_keys.iter().any(|key| key.iter().all(is_tied)) {
            return Ok(self);
        }
        let (keys, mut aggregates) =
            (Vec::from_iter(tied.iter().map(|at| self.rows.column(*at))), Aggregates::default());
        let value = aggregates.single(self.rows.column(0)).at(self.at)?;
        let groups = group::groups(&self.rows, &keys, &aggregates).at(self.at)?;
        let value = ("value".to_owned(), value.renumbered(&|index| keys.len() + index).at(self.at)?);
        let columns = [value].into_iter().chain(groups.named_columns().into_iter().take(keys.len()));
        self.rows = calc::project(&groups, columns.collect()).at(self.at)?;
        Ok(self)
    }

    /// Joins its one row to each of the scope's, and gives its values there.
    pub fn attach(mut self, outer: &mut Scope) -> Result<Vec<Scalar>> {
        let (mut values, at) = (self.values(outer), self.at);
        for (value, empty) in values.iter_mut().zip(self.when_empty.take().unwrap_or_default()) {
            if empty.value().is_none_or(|constant| !constant.is_null()) {
                let flag = self.add(Scalar::literal(Type::Boolean, true)).at(at)?;
                let choice = vec![self.column(outer, flag), value.clone(), cast(&empty, &value.ty).at(at)?];
                *value = logic::case(choice).at(at)?;
            }
        }
        outer.relation =
            Unplanned::new(JoinKind::Left, self.conditions(outer)?, at).of(&outer.relation, &self.rows)?;
        Ok(values)
    }
}
