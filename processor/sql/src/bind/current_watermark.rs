//! `CURRENT_WATERMARK(time)`, which only an operator can know: a step adds it to each row.

use sqlparser::ast::Expr;

use super::join;
use super::relation::{Column, Columns, Layout, Relation, Shape, Step};
use super::scope::Scope;
use crate::error::{At, Result, refuse};
use crate::plan::Operator;
use crate::syntax::tree::Invocation;

/// Its columns are its input's, then the watermark.
struct Watermarked;

impl Step for Watermarked {
    fn kind(&self) -> &'static str {
        "watermark"
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        let width = inputs[0].columns.len();
        kept.insert(width);
        vec![kept.range(..width).copied().collect()]
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        Operator::Watermarked
    }
}

pub(super) fn is_call(expr: &Expr) -> bool {
    Invocation::in_expr(expr).is_some_and(|call| call.name == "CURRENT_WATERMARK")
}

/// Lifts those of `exprs` that are calls. How a join runs depends on the `WHERE`, so no step can come between.
pub(super) fn lift(scope: &mut Scope, exprs: Vec<&Expr>, is_of_join: bool) -> Result<()> {
    for expr in exprs.into_iter().filter(|expr| is_call(expr)) {
        let (call, rows) = (Invocation::in_expr(expr).expect("it is a call"), scope.relation.clone());
        let time = match call.positional()?[..] {
            [time] => scope.bind(time)?.as_column().map(|column| &rows.columns[column]),
            _ => None,
        };
        if is_of_join || join::is_unsettled(&rows) || rows.is_updating {
            return refuse(call.at, "CURRENT_WATERMARK takes one table or view whose rows are never updated");
        }
        let Some(time) = time.filter(|time| time.role.is_event_time()) else {
            return refuse(call.at, "CURRENT_WATERMARK takes a column that has a WATERMARK");
        };
        let mut shape = Shape::clone(&rows);
        shape.columns.push(Column::new(
            "watermark",
            time.ty.clone(),
            format!("CURRENT_WATERMARK({})", time.signature),
        ));
        scope.relation = Relation::new(Watermarked, [rows.clone()], shape).at(call.at)?;
        scope.lift(expr, scope.relation.column(rows.columns.len()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_join_in_parentheses_is_refused_like_any_other() {
        let sql = "CREATE TABLE t (k STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) \
                   WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json'); \
                   INSERT INTO t SELECT a.k, a.ts FROM (t a JOIN t b ON a.k = b.k) \
                   WHERE a.ts > CURRENT_WATERMARK(a.ts)";
        let error = crate::plan(sql, &Default::default()).unwrap_err();
        assert!(error.message.starts_with("CURRENT_WATERMARK takes one table or view"), "{error}");
    }
}
