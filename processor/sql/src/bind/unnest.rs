//! `UNNEST` of an array or a map, joined to the rows that it comes from.
//!
//! The operator only repeats a row for each element. The other forms change the array before it, or take
//! the element apart after it.

use datafusion_expr::Operator as Comparison;
use sqlparser::ast::{Expr, JoinConstraint, JoinOperator, TableFactor};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::relation::{Column, Columns, Layout, Relation, Shape, Step, columns_of};
use super::scope::Scope;
use crate::error::{At, Result, refuse};
use crate::functions::{array, logic, nested};
use crate::plan::{self, Operator};
use crate::scalar::{Call, Scalar};
use crate::types::Type;

struct Unnest {
    array: Scalar,
    /// The element's column, which follows those of the input.
    element: usize,
}

impl Step for Unnest {
    fn kind(&self) -> &'static str {
        "unnest"
    }

    fn prune(&self, kept: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        kept.insert(self.element);
        vec![kept.range(..self.element).copied().chain(columns_of([&self.array])).collect()]
    }

    fn lower(&self, output: &Layout, inputs: &[Layout]) -> Operator {
        let kept = output.columns.iter().filter(|column| **column < self.element);
        let kept = kept.map(|column| inputs[0].position(*column)).collect();
        Operator::Unnest(plan::Unnest { kept, array: inputs[0].compile(&self.array) })
    }
}

pub(super) fn is_one(relation: &Relation) -> bool {
    relation.step_as::<Unnest>().is_some()
}

/// The same `UNNEST` of another input, which has the same columns.
pub(super) fn over(unnested: &Relation, input: &Relation) -> Result<Relation, String> {
    let step = unnested.step_as::<Unnest>().expect("it is an UNNEST");
    relation(input, step.array.clone())
}

/// The columns of `input`, then the element.
pub(super) fn relation(input: &Relation, array: Scalar) -> Result<Relation, String> {
    let signature = format!("UNNEST({})", Column::signature_of(&array, &input.columns));
    let element = Column::new("element", array::element_type(&array.ty), signature);
    let columns = input.columns.iter().cloned().chain([element]).collect();
    let shape = Shape { columns, is_updating: input.is_updating, unique_keys: Vec::new() };
    Relation::new(Unnest { array, element: input.columns.len() }, [input.clone()], shape)
}

impl Binder {
    pub(super) fn unnest(
        &mut self,
        mut scope: Scope,
        factor: &TableFactor,
        operator: &JoinOperator,
        at: Location,
    ) -> Result<Scope> {
        let TableFactor::UNNEST { alias, array_exprs, with_offset, with_ordinality, .. } = factor else {
            unreachable!("not an UNNEST");
        };
        let ([collection], false) = (&array_exprs[..], with_offset) else {
            return refuse(at, "UNNEST takes one array or map, perhaps WITH ORDINALITY");
        };
        let (is_outer, condition) = form(operator, at)?;
        let collection = scope.bind(collection)?;
        let (relation, mut columns) =
            expand(&scope.relation, collection, is_outer, *with_ordinality).at(at)?;
        if let Some(alias) = alias {
            match (&mut columns[..], &alias.columns[..]) {
                ([(name, _)], []) => name.clone_from(&alias.name.value),
                (_, []) => {}
                (columns, names) if columns.len() == names.len() => {
                    columns
                        .iter_mut()
                        .zip(names)
                        .for_each(|(column, name)| column.0.clone_from(&name.name.value));
                }
                (columns, names) => {
                    let message =
                        format!("this UNNEST gives {} columns, but has {} names", columns.len(), names.len());
                    return refuse(alias.name.span.start, message);
                }
            }
        }
        scope.relation = relation;
        scope.names.extend(Scope::names_of(columns, alias.as_ref().map(|alias| alias.name.value.as_str())));
        match condition.map(|condition| scope.condition("ON", condition)).transpose()? {
            Some(condition) if condition == Scalar::literal(Type::Boolean, true) => {}
            Some(_) if is_outer => return refuse(at, "LEFT JOIN UNNEST takes only ON TRUE"),
            Some(condition) => scope.relation = self.settle(&scope.relation, vec![condition], at)?,
            None => {}
        }
        Ok(scope)
    }
}

/// Whether a row with no element is kept, and the `ON` condition.
fn form(operator: &JoinOperator, at: Location) -> Result<(bool, Option<&Expr>)> {
    use JoinOperator::{CrossJoin, Inner, Join, Left, LeftOuter};
    match operator {
        CrossJoin(JoinConstraint::None) => Ok((false, None)),
        Join(JoinConstraint::On(on)) | Inner(JoinConstraint::On(on)) => Ok((false, Some(on))),
        Left(JoinConstraint::On(on)) | LeftOuter(JoinConstraint::On(on)) => Ok((true, Some(on))),
        _ => refuse(at, "UNNEST is joined by a comma, CROSS JOIN, JOIN ... ON or LEFT JOIN ... ON TRUE"),
    }
}

/// The input's columns and the element; and the columns that the user sees, over those.
pub(super) fn expand(
    input: &Relation,
    collection: Scalar,
    is_outer: bool,
    is_numbered: bool,
) -> Result<(Relation, Vec<(String, Scalar)>), String> {
    let mut list = match &collection.ty {
        Type::Array(_) => collection,
        Type::Map(..) => nested::map_part(Call::new("MAP_ENTRIES", [collection]))?,
        other => return Err(format!("UNNEST takes an array or a map, not {other}")),
    };
    if is_numbered {
        list = nested::numbered(list)?;
    }
    let ty = array::element_type(&list.ty);
    if is_outer {
        let size = nested::cardinality(Call::new("CARDINALITY", [list.clone()]))?;
        let has_elements = logic::compare(Comparison::Gt, &size, &Scalar::literal(Type::Int, 0))?;
        list = logic::case(vec![has_elements, list, array::of(vec![Scalar::null(ty.clone())])?])?;
    }
    let relation = relation(input, list)?;

    let whole = relation.column(input.columns.len());
    let element = if is_numbered { nested::field_at(&whole, 0)? } else { whole.clone() };
    let mut columns = Vec::new();
    if let Type::Row(fields) = &element.ty {
        for (index, (name, _)) in fields.iter().enumerate() {
            columns.push((name.clone(), nested::field_at(&element, index)?));
        }
    } else {
        columns.push(("EXPR$0".to_owned(), element));
    }
    if is_numbered {
        columns.push(("ORDINALITY".to_owned(), nested::field_at(&whole, 1)?));
    }
    Ok((relation, columns))
}
