//! Subqueries in expressions. Each becomes a join.
//!
//! `IN` and `EXISTS` that decide alone whether a row stays are semi or anti joins. Anywhere else they are a
//! join that marks each row. A scalar subquery is a left join with a relation that has one row for each key.

mod correlated;

use datafusion_expr::Operator as Comparison;
use sqlparser::ast::{BinaryOperator, Expr, Query, TableAlias, UnaryOperator};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::join::Unplanned;
use super::scope::Scope;
use crate::error::{At, Result, refuse};
use crate::functions::logic;
use crate::plan::JoinKind;
use crate::scalar::Scalar;
use crate::syntax::tree::{chain, outermost};
use crate::syntax::{position, query_position};
use crate::types::Type;
use correlated::Subquery;

fn is_subquery(expr: &Expr) -> bool {
    use Expr::*;
    matches!(expr, Subquery(_) | Exists { .. } | InSubquery { .. } | AnyOp { .. } | AllOp { .. })
}

/// The operands of `AND`, through parentheses.
fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    fn parts(part: &Expr) -> Vec<&Expr> {
        if let Expr::Nested(inner) = part { conjuncts(inner) } else { vec![part] }
    }
    chain(condition, &BinaryOperator::And).into_iter().flat_map(parts).collect()
}

/// Whether some row of a query compares so with `operands`. With no operands it is `EXISTS`.
struct Test<'a> {
    query: &'a Query,
    operands: Vec<&'a Expr>,
    comparison: Comparison,
    is_negated: bool,
}

impl<'a> Test<'a> {
    fn of(expr: &'a Expr) -> Option<Self> {
        let test = |query, operand: &'a Expr, comparison, is_negated| {
            let operands =
                if let Expr::Tuple(items) = operand { items.iter().collect() } else { vec![operand] };
            Self { query, operands, comparison, is_negated }
        };
        Some(match expr {
            Expr::Nested(inner) => Self::of(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                let test = Self::of(expr)?;
                Self { is_negated: !test.is_negated, ..test }
            }
            Expr::Exists { subquery, negated } => Self {
                query: subquery,
                operands: Vec::new(),
                comparison: Comparison::Eq,
                is_negated: *negated,
            },
            Expr::InSubquery { expr, subquery, negated } => test(subquery, expr, Comparison::Eq, *negated),
            Expr::AnyOp { left, compare_op, right, .. } if let Expr::Subquery(query) = &**right => {
                test(query, left, comparison(compare_op)?, false)
            }
            Expr::AllOp { left, compare_op, right } if let Expr::Subquery(query) = &**right => {
                test(query, left, comparison(compare_op)?.negate()?, true)
            }
            _ => return None,
        })
    }
}

fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Eq,
        BinaryOperator::NotEq => Comparison::NotEq,
        BinaryOperator::Lt => Comparison::Lt,
        BinaryOperator::LtEq => Comparison::LtEq,
        BinaryOperator::Gt => Comparison::Gt,
        BinaryOperator::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

impl Binder {
    /// Applies a `WHERE`, a `HAVING` or a `QUALIFY`, and settles the scope's joins.
    pub(super) fn restrict(
        &mut self,
        scope: &mut Scope,
        clause: &str,
        condition: Option<&Expr>,
        at: Location,
    ) -> Result<()> {
        let (at, parts) = (condition.map_or(at, position), condition.map(conjuncts).unwrap_or_default());
        let word = if parts.len() > 1 { "AND" } else { clause };
        let (plain, nested): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| outermost([*part], is_subquery).is_empty());
        let plain = plain.into_iter().map(|part| scope.condition(word, part)).collect::<Result<_>>()?;
        scope.relation = self.settle(&scope.relation, plain, at)?;
        for part in nested {
            let rest = match Test::of(part) {
                Some(test) => self.test(scope, &test, true)?,
                None => self
                    .join_subqueries(scope, [part])
                    .and_then(|()| scope.condition(word, part))
                    .map(Some)?,
            };
            scope.relation = self.settle(&scope.relation, rest.into_iter().collect(), at)?;
        }
        Ok(())
    }

    /// Joins the subqueries in expressions to the scope, and lifts them.
    pub(super) fn lift_subqueries<'a>(
        &mut self,
        scope: &mut Scope,
        exprs: impl IntoIterator<Item = &'a Expr>,
        at: Location,
    ) -> Result<()> {
        self.join_subqueries(scope, exprs)?;
        scope.relation = self.settle(&scope.relation, Vec::new(), at)?;
        Ok(())
    }

    /// The joins are left to be settled. A subquery inside an aggregate call is passed over once that is lifted.
    fn join_subqueries<'a>(
        &mut self,
        scope: &mut Scope,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<()> {
        for expr in outermost(exprs, |expr| scope.is_lifted(expr) || is_subquery(expr)) {
            let value = match (expr, Test::of(expr)) {
                _ if scope.is_lifted(expr) => continue,
                (Expr::Subquery(query), _) => self.scalar_subquery(scope, query)?,
                (_, Some(test)) => {
                    self.test(scope, &test, false)?.expect("a test that is no filter has a value")
                }
                _ => return refuse(position(expr), "ANY, SOME and ALL take a comparison and a subquery"),
            };
            scope.lift(expr, value);
        }
        Ok(())
    }

    fn scalar_subquery(&mut self, scope: &mut Scope, query: &Query) -> Result<Scalar> {
        let (subquery, at) = (self.subquery(scope, query, true)?, query_position(query));
        if subquery.width != 1 {
            return refuse(at, format!("a subquery that is a value has one column, not {}", subquery.width));
        }
        Ok(subquery.single()?.attach(scope)?.remove(0))
    }

    /// Gives the test's value. With `is_filter` it may drop the rows that fail instead, and give nothing.
    fn test(&mut self, scope: &mut Scope, test: &Test, is_filter: bool) -> Result<Option<Scalar>> {
        self.join_subqueries(scope, test.operands.iter().copied())?;
        let operands = test.operands.iter().map(|operand| scope.bind(operand)).collect::<Result<Vec<_>>>()?;
        let (mut subquery, at) =
            (self.subquery(scope, test.query, !operands.is_empty())?, query_position(test.query));
        if !operands.is_empty() && operands.len() != subquery.width {
            return refuse(
                at,
                format!(
                    "this subquery has {} columns, but is compared with {}",
                    subquery.width,
                    operands.len()
                ),
            );
        }
        let compare = |values: Vec<Scalar>| {
            let parts = operands.iter().zip(&values).map(|(a, b)| logic::compare(test.comparison, a, b));
            let parts = parts.collect::<Result<Vec<_>, _>>()?;
            if parts.is_empty() { Ok(Scalar::literal(Type::Boolean, true)) } else { logic::and(parts) }
        };
        let signed = |value: Scalar| if test.is_negated { logic::not(&value) } else { Ok(value) };
        if subquery.is_always_one_row() {
            return compare(subquery.attach(scope)?).and_then(signed).map(Some).at(at);
        }

        // Whether the comparison is NULL. For one column the join needs to know only whether that is NULL.
        let null_flag = (operands.len() == 1).then(|| subquery.add_null_flag()).transpose().at(at)?;
        let holds = |scope: &Scope| compare(subquery.values(scope)).at(at);
        let is_unknown = |scope: &Scope| match null_flag {
            Some(flag) => logic::is_null(&operands[0])
                .and_then(|is_null| logic::or(vec![is_null, subquery.column(scope, flag)]))
                .at(at),
            None => logic::is_null(&holds(scope)?).at(at),
        };
        let join = |scope: &mut Scope, kind, condition: &dyn Fn(&Scope) -> Result<Scalar>| {
            let conditions = [subquery.conditions(scope)?, vec![condition(scope)?]].concat();
            scope.relation = Unplanned::new(kind, conditions, at).of(&scope.relation, &subquery.rows)?;
            Ok(scope.relation.column(scope.relation.columns.len() - 1))
        };
        if is_filter {
            join(scope, if test.is_negated { JoinKind::Anti } else { JoinKind::Semi }, &holds)?;
            if test.is_negated && !operands.is_empty() {
                join(scope, JoinKind::Anti, &is_unknown)?;
            }
            return Ok(None);
        }
        let mut value = join(scope, JoinKind::Mark, &holds)?;
        if !operands.is_empty() {
            let unknown =
                logic::and(vec![join(scope, JoinKind::Mark, &is_unknown)?, Scalar::null(Type::Boolean)]);
            value = unknown.and_then(|unknown| logic::or(vec![value, unknown])).at(at)?;
        }
        signed(value).map(Some).at(at)
    }

    /// The right side of a join with `LATERAL (query)`, and the conditions that tie it to the left.
    pub(super) fn lateral(
        &mut self,
        left: &Scope,
        query: &Query,
        alias: Option<&TableAlias>,
    ) -> Result<(Scope, Vec<Scalar>)> {
        let subquery: Subquery = self.subquery(left, query, true)?;
        if subquery.is_always_one_row() && subquery.is_correlated() {
            let message =
                "a LATERAL aggregate needs a GROUP BY; or write it as a subquery in the SELECT list";
            return refuse(query_position(query), message);
        }
        Ok((self.partial_scope(&subquery.rows, subquery.width, None, alias)?, subquery.conditions(left)?))
    }
}
