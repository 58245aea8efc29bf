//! A query that somebody watches: declarations, and then at most one `SELECT`.

use super::settings::MINI_BATCH;
use super::table::shown;
use super::{Binder, calc};
use crate::error::{At, Result, refuse};
use crate::plan::{QueryColumn, QueryPlan};
use crate::syntax::query_position;
use crate::syntax::statement::{Insert, Statement};

pub(crate) fn query(statements: &[Statement]) -> Result<Option<QueryPlan>> {
    let (mut binder, mut selected) = (Binder::new(statements, Vec::new())?, None);
    for statement in statements {
        match statement {
            Statement::Select(select) if selected.is_some() => {
                return refuse(query_position(&select.query), "run one SELECT at a time");
            }
            Statement::Select(select) => {
                selected = Some((binder.limited(select)?, query_position(&select.query)))
            }
            Statement::Insert(insert) | Statement::CreateTableAs(_, insert) => {
                return refuse(
                    insert.table.span.start,
                    "a query writes nothing; `logmill job deploy` runs an INSERT",
                );
            }
            other => {
                binder.declare(other, &|_| Err("only a job can have functions of its own".to_owned()))?
            }
        }
    }
    let Some(((rows, rows_max), at)) = selected else { return Ok(None) };
    let rows = shown::columns(&rows).and_then(|columns| calc::project(&rows, columns)).at(at)?;
    // Nobody can follow every update, so they are merged unless the query says otherwise.
    binder.settings.is_mini_batch |=
        !statements.iter().any(|each| matches!(each, Statement::Set(setting) if setting.key == MINI_BATCH));
    let columns = rows
        .columns
        .iter()
        .map(|each| QueryColumn { name: each.name.clone(), sql_type: each.ty.to_string() });
    let mut plan = binder.finish(vec![("query".to_owned(), shown::sink(&rows).at(at)?)]);
    // Its state lasts only as long as somebody watches.
    plan.notices.retain(|notice| !notice.starts_with(super::UNBOUNDED));
    Ok(Some(QueryPlan { plan, columns: columns.collect(), is_updating: rows.is_updating, rows_max }))
}

impl Binder {
    /// A plain `LIMIT` on rows that never change ends the query, where a job would keep a top-N.
    fn limited(&mut self, select: &Insert) -> Result<(super::Relation, Option<u64>)> {
        if select.query.order_by.is_none()
            && let (0, Some(limit)) = self.offset_and_limit(&select.query, query_position(&select.query))?
        {
            let mut unlimited = select.clone();
            (unlimited.query.limit_clause, unlimited.query.fetch) = (None, None);
            let rows = self.inserted(&unlimited, false)?;
            if !rows.is_updating {
                return Ok((rows, Some(limit)));
            }
        }
        Ok((self.inserted(select, false)?, None))
    }
}
