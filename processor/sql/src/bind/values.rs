//! `VALUES`, and a `SELECT` with no `FROM`. Both start from one row that has no columns.

use sqlparser::ast::{Expr, Values};
use sqlparser::tokenizer::Location;

use super::relation::{Column, Columns, Layout, Relation, Shape, Step};
use super::scope::Scope;
use super::{Binder, calc, expression, unnest};
use crate::error::{At, Result, refuse};
use crate::functions::{array, cast, nested};
use crate::plan::{self, Operator};
use crate::scalar::Scalar;
use crate::syntax::position;
use crate::syntax::tree::Invocation;
use crate::types::Type;

impl Step for plan::OneRow {
    fn kind(&self) -> &'static str {
        "values"
    }

    fn prune(&self, _: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        Vec::new()
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        Operator::OneRow(self.clone())
    }
}

fn one_row(signature: String) -> Result<Relation, String> {
    Relation::new(plan::OneRow { signature }, [], Shape::default())
}

impl Binder {
    pub(super) fn no_table(&self, at: Location) -> Result<Scope> {
        Ok(Scope::new(one_row(String::new()).at(at)?, None, self.settings.zone))
    }

    pub(super) fn values(&self, values: &Values, at: Location) -> Result<Relation> {
        let (mut rows, mut types) = (Vec::new(), Vec::new());
        for row in &values.rows {
            let exprs = fields(row)?;
            if rows.is_empty() {
                types = vec![Type::Null; exprs.len()];
            }
            if exprs.len() != types.len() {
                let message =
                    format!("this row has {} values, but the first has {}", exprs.len(), types.len());
                return refuse(row.opening_token.0.span.start, message);
            }
            let mut bound = Vec::new();
            for (expr, ty) in exprs.into_iter().zip(&mut types) {
                let value = expression::plain(expr, &[], self.settings.zone)?;
                let Some(common) = ty.common(&value.ty) else {
                    return refuse(
                        position(expr),
                        format!("this is {}, but the rows before have {ty}", value.ty),
                    );
                };
                *ty = common;
                bound.push(value);
            }
            rows.push(bound);
        }
        listed(&rows, &types).at(at)
    }
}

/// A row's values, also if it is written `(ROW(a, b))`.
fn fields(row: &[Expr]) -> Result<Vec<&Expr>> {
    match row {
        [only] if let Some(call) = Invocation::in_expr(only).filter(|call| call.name == "ROW") => {
            call.positional()
        }
        _ => Ok(row.iter().collect()),
    }
}

/// The rows are the elements of one array.
fn listed(rows: &[Vec<Scalar>], types: &[Type]) -> Result<Relation, String> {
    let row = |row: &Vec<Scalar>| {
        nested::row(row.iter().zip(types).map(|(value, ty)| cast(value, ty)).collect::<Result<_, _>>()?)
    };
    let list = array::of(rows.iter().map(row).collect::<Result<_, _>>()?)?;
    let (relation, columns) =
        unnest::expand(&one_row(Column::signature_of(&list, &[]))?, list, false, false)?;
    calc::project(&relation, columns)
}
