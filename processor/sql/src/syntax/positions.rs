//! Where a name, a query or an expression is written, for an error to point at.

use sqlparser::ast::{Expr, ObjectName, Query, SetExpr};
use sqlparser::tokenizer::Location;

use super::tree::item_expression;
use crate::error::START;

pub(crate) fn name_position(name: &ObjectName) -> Location {
    name.0.first().and_then(|part| part.as_ident()).map_or(START, |ident| ident.span.start)
}

pub(crate) fn query_position(query: &Query) -> Location {
    query.with.as_ref().map_or_else(|| body_position(&query.body), |with| with.with_token.0.span.start)
}

/// Where a query's column is written, or else where the query is.
pub(crate) fn item_position(query: &Query, index: usize) -> Location {
    let items = query.body.as_select().map_or(&[][..], |select| &select.projection);
    // After a `*`, an item's place no longer tells its column.
    items.iter().map_while(item_expression).nth(index).map_or_else(|| query_position(query), position)
}

pub(crate) fn body_position(mut body: &SetExpr) -> Location {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span.start,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Values(values) => {
                return values.rows.first().and_then(|row| row.first()).map_or(START, position);
            }
            _ => return START,
        }
    }
}

/// Where an expression's first name or literal is. Unlike `Spanned::span`, this does not recurse, so a
/// long chain of operators is safe.
pub(crate) fn position(mut expr: &Expr) -> Location {
    loop {
        expr = match expr {
            Expr::Identifier(ident) => return ident.span.start,
            Expr::CompoundIdentifier(parts) => return parts[0].span.start,
            Expr::Value(value) => return value.span.start,
            Expr::Function(function) => return name_position(&function.name),
            Expr::Case { case_token: token, .. } | Expr::Wildcard(token) => return token.0.span.start,
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => return query_position(query),
            Expr::Tuple(items) if !items.is_empty() => &items[0],
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                match sets.iter().flatten().next() {
                    Some(first) => first,
                    None => return START,
                }
            }
            Expr::CompoundFieldAccess { root: inner, .. }
            | Expr::JsonAccess { value: inner, .. }
            | Expr::AtTimeZone { timestamp: inner, .. }
            | Expr::BinaryOp { left: inner, .. }
            | Expr::AnyOp { left: inner, .. }
            | Expr::AllOp { left: inner, .. }
            | Expr::UnaryOp { expr: inner, .. }
            | Expr::Cast { expr: inner, .. }
            | Expr::Collate { expr: inner, .. }
            | Expr::InList { expr: inner, .. }
            | Expr::InSubquery { expr: inner, .. }
            | Expr::InUnnest { expr: inner, .. }
            | Expr::Between { expr: inner, .. }
            | Expr::Like { expr: inner, .. }
            | Expr::ILike { expr: inner, .. }
            | Expr::RLike { expr: inner, .. }
            | Expr::SimilarTo { expr: inner, .. }
            | Expr::IsJson { expr: inner, .. }
            | Expr::IsNormalized { expr: inner, .. }
            | Expr::Nested(inner)
            | Expr::IsNull(inner)
            | Expr::IsNotNull(inner)
            | Expr::IsTrue(inner)
            | Expr::IsNotTrue(inner)
            | Expr::IsFalse(inner)
            | Expr::IsNotFalse(inner)
            | Expr::IsUnknown(inner)
            | Expr::IsNotUnknown(inner)
            | Expr::IsDistinctFrom(inner, _)
            | Expr::IsNotDistinctFrom(inner, _) => inner,
            _ => return START,
        }
    }
}
