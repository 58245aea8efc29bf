//! `ORDER BY`, `LIMIT`, `OFFSET` and `FETCH` at the end of a query: a top-N of all rows, or a sort by time.

use datafusion_expr::Operator;
use sqlparser::ast::{
    Expr, Fetch, LimitClause, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr,
};
use sqlparser::tokenizer::Location;

use super::over::window::Ordered;
use super::over::{self, TIME_ORDER};
use super::rank::{self, Order, UNLIMITED};
use super::relation::Relation;
use super::scope::Scope;
use super::{Binder, calc, expression};
use crate::error::{At, Result, refuse};
use crate::functions::logic;
use crate::plan::Frame;
use crate::scalar::Scalar;
use crate::syntax::tree::{item_expression, outermost};
use crate::syntax::{position, query_position};
use crate::types::Type;

impl Binder {
    /// The query's body, with the clauses that follow it. They apply apart to the rows that agree in the last
    /// `apart` columns.
    pub(super) fn ordered_body(&mut self, query: &Query, apart: usize) -> Result<Relation> {
        let at = query_position(query);
        let items = match query.order_by.as_ref().map(|clause| (&clause.kind, &clause.interpolate)) {
            None if query.limit_clause.is_none() && query.fetch.is_none() => return self.body(&query.body),
            None => &[][..],
            Some((OrderByKind::Expressions(items), None)) => items,
            Some(_) => return refuse(at, "ORDER BY takes a list of expressions"),
        };
        let (offset, limit) = self.offset_and_limit(query, at)?;
        let (rows, width, mut order) = self.sortable(&query.body, items)?;
        if limit.is_none() && offset == 0 && !std::ptr::eq(query, self.outermost) {
            order.clear();
        }
        let at = items.first().map_or(at, |first| position(&first.expr));
        sorted(&rows, (width - apart..width).collect(), &order, offset, limit)
            .and_then(|sorted| calc::project(&sorted, sorted.named_columns()[..width].to_vec()))
            .at(at)
    }

    pub(super) fn offset_and_limit(&self, query: &Query, at: Location) -> Result<(u64, Option<u64>)> {
        let count = |expr: &Expr| {
            let value = expression::plain(expr, &[], self.settings.zone)?;
            match value.as_integer() {
                Some(count @ 0..) if value.ty.is_integer() => Ok(count as u64),
                _ => refuse(position(expr), "expected a constant number of rows, which is not negative"),
            }
        };
        let (offset, limit) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(_) => return refuse(at, "write LIMIT count OFFSET count"),
        };
        let limit = match (&query.fetch, limit) {
            (None, limit) => limit.map(count).transpose()?,
            (Some(Fetch { with_ties: false, percent: false, quantity }), None) => {
                Some(quantity.as_ref().map_or(Ok(1), count)?)
            }
            _ => return refuse(at, "write either LIMIT count or FETCH FIRST count ROWS ONLY"),
        };
        Ok((offset.map_or(Ok(0), count)?, limit))
    }

    /// The body's rows, how many of their columns are its own, and the order over them. What the `SELECT` list
    /// lacks is added to its end.
    fn sortable(&mut self, body: &SetExpr, items: &[OrderByExpr]) -> Result<(Relation, usize, Vec<Ordered>)> {
        let select = body.as_select();
        let is_hidden = |item: &&OrderByExpr| select.is_some_and(|select| needs_input(select, &item.expr));
        let hidden = Vec::from_iter(items.iter().filter(is_hidden).map(|item| item.expr.clone()));
        let hidden_count = hidden.len();
        let rows = match select {
            Some(select) if hidden_count > 0 => {
                if self.emit.as_ref().is_some_and(|clause| clause.is_of(select)) {
                    let notice = "warning: EMIT has no effect here; give each item of the ORDER BY an alias";
                    self.notices.push(notice.to_owned());
                }
                let mut wider = select.clone();
                wider.projection.extend(hidden.into_iter().map(SelectItem::UnnamedExpr));
                self.select(&wider)?
            }
            _ => self.body(body)?,
        };
        let width = rows.columns.len() - hidden_count;
        let names = Scope::names_of(rows.named_columns()[..width].to_vec(), None);
        let (mut order, mut next_hidden) = (Vec::new(), width..);
        for item in items {
            let mut listed =
                select.into_iter().flat_map(|select| select.projection.iter().map_while(item_expression));
            let column = match is_hidden(&item) {
                true => next_hidden.next(),
                false if matches!(item.expr, Expr::Identifier(_)) => None,
                false => listed.position(|expr| *expr == item.expr && !matches!(expr, Expr::Value(_))),
            };
            let value = match column {
                Some(column) => rows.column(column),
                None => expression::plain(&item.expr, &names, self.settings.zone)?,
            };
            let value = match (&item.expr, value.as_integer()) {
                (Expr::Value(_), Some(number)) if (1..=width as i64).contains(&number) => {
                    rows.column(number as usize - 1)
                }
                (Expr::Value(_), Some(_)) => {
                    return refuse(position(&item.expr), format!("the query has columns 1 to {width}"));
                }
                _ => value,
            };
            order.push(Ordered::new(item, value)?);
        }
        Ok((rows, width, order))
    }
}

/// Whether an item of `ORDER BY` is over what the `SELECT` reads, as opposed to what it gives.
fn needs_input(select: &Select, expr: &Expr) -> bool {
    let is_alias = |part: &Expr| {
        let Expr::Identifier(name) = part else { return false };
        select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value))
    };
    select.distinct.is_none() && !matches!(expr, Expr::Value(_)) && outermost([expr], is_alias).is_empty()
}

/// It starts with the columns of `rows`.
fn sorted(
    rows: &Relation,
    partition: Vec<usize>,
    order: &[Ordered],
    offset: u64,
    limit: Option<u64>,
) -> Result<Relation, String> {
    let mut prepared = rows.named_columns();
    let sorts = Vec::from_iter(order.iter().map(|item| item.place(&rows.columns, &mut prepared)));
    let rows = calc::project(rows, prepared)?;
    let order = Order::new(&rows, partition, sorts.clone());
    if limit.is_none() && offset == 0 {
        return match sorts.is_empty() || over::is_in_time_order(&rows, &sorts) {
            true if order.sorts.is_empty() => Ok(rows),
            true => over::in_time_order(&rows, &order, Frame::Rows(None), Vec::new()),
            false => Err(format!("an endless stream has no such order; add a LIMIT, or {TIME_ORDER}")),
        };
    }
    let top = rank::top(&rows, order, limit.map_or(UNLIMITED, |limit| limit + offset))?;
    if offset == 0 {
        return Ok(top);
    }
    let offset = Scalar::literal(Type::BigInt, offset as i64);
    calc::filter(&top, logic::compare(Operator::Gt, &top.column(rows.columns.len()), &offset)?)
}
