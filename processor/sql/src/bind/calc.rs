//! Filters and projections. They carry over the roles of columns, and unique keys.

use sqlparser::ast::Ident;

use super::relation::{Column, Columns, Layout, Relation, Shape, Step, columns_of};
use super::row_number;
use crate::error::{At, Result, refuse};
use crate::plan::{self, Operator};
use crate::scalar::Scalar;

pub(super) struct Calc {
    pub filter: Option<Scalar>,
    pub projections: Vec<Scalar>,
}

impl Step for Calc {
    fn kind(&self) -> &'static str {
        "calc"
    }

    fn prune(&self, kept: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        vec![columns_of(kept.iter().map(|index| &self.projections[*index]).chain(&self.filter))]
    }

    fn lower(&self, output: &Layout, inputs: &[Layout]) -> Operator {
        Operator::Calc(plan::Calc {
            filter: self.filter.as_ref().map(|filter| inputs[0].compile(filter)),
            projections: output
                .columns
                .iter()
                .map(|index| inputs[0].compile(&self.projections[*index]))
                .collect(),
        })
    }
}

pub(super) fn project(input: &Relation, columns: Vec<(String, Scalar)>) -> Result<Relation, String> {
    calc(input, None, columns)
}

/// A bound on a row number makes a top-N.
pub(super) fn filter(input: &Relation, condition: Scalar) -> Result<Relation, String> {
    match row_number::bounded(input, &condition)? {
        Some(top) => Ok(top),
        None => calc(input, Some(condition), input.named_columns()),
    }
}

pub(super) fn calc(
    input: &Relation,
    filter: Option<Scalar>,
    columns: Vec<(String, Scalar)>,
) -> Result<Relation, String> {
    let copy = |from: &usize| columns.iter().position(|(_, value)| value.as_column() == Some(*from));
    let shape = Shape {
        columns: columns.iter().map(|(name, value)| Column::of(name, value, &input.columns)).collect(),
        is_updating: input.is_updating,
        unique_keys: input.unique_keys.iter().filter_map(|key| key.iter().map(copy).collect()).collect(),
    };
    let projections: Vec<Scalar> = columns.into_iter().map(|(_, value)| value).collect();
    // A step below that computes nothing is folded into this one.
    if let Some(below) = input.step_as::<Calc>()
        && below.projections.iter().all(|value| value.as_column().is_some())
        && (below.filter.is_none() || filter.is_none())
    {
        let inline = |value: &Scalar| value.inline(&below.projections);
        let filter = filter.as_ref().map(inline).transpose()?.or_else(|| below.filter.clone());
        let projections = projections.iter().map(inline).collect::<Result<_, _>>()?;
        return Relation::new(Calc { filter, projections }, input.inputs.clone(), shape);
    }
    Relation::new(Calc { filter, projections }, [input.clone()], shape)
}

/// Where a value is in a projection, after adding it if need be.
pub(super) fn place(projection: &mut Vec<(String, Scalar)>, name: &str, value: &Scalar) -> usize {
    projection.iter().position(|(_, known)| known == value).unwrap_or_else(|| {
        projection.push((name.to_owned(), value.clone()));
        projection.len() - 1
    })
}

/// Applies the list of names in `name (a, b)`, if there is one.
pub(super) fn rename(input: &Relation, name: &Ident, names: &[&Ident]) -> Result<Relation> {
    if names.is_empty() {
        return Ok(input.clone());
    }
    if names.len() != input.columns.len() {
        let (columns, given) = (input.columns.len(), names.len());
        return refuse(name.span.start, format!("`{}` has {columns} columns, but {given} names", name.value));
    }
    let columns = names.iter().enumerate().map(|(index, name)| (name.value.clone(), input.column(index)));
    project(input, columns.collect()).at(name.span.start)
}

/// The operator that leaves out the columns of `given` that are not `wanted`.
pub(super) fn picking(given: &Layout, wanted: &Layout, columns: &[Column]) -> Operator {
    let pick = |index: &usize| given.compile(&Scalar::column(*index, columns[*index].ty.clone()));
    Operator::Calc(plan::Calc { filter: None, projections: wanted.columns.iter().map(pick).collect() })
}
