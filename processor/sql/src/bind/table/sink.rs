//! Writing a table. A query's columns go to the table's by position, and a row that fails one of the
//! table's constraints is a dead letter.

use super::metadata::Part;
use super::record::{Changes, Side};
use super::{Definition, Origin, Table, changes};
use crate::bind::calc;
use crate::bind::relation::{Columns, Layout, Relation, Shape, Step, columns_of};
use crate::error::{At, Result, excerpt, refuse, suggestion, unsupported};
use crate::functions::{cast, logic};
use crate::plan::{self, External, Metadata, Operator, RecordKey};
use crate::scalar::Scalar;
use crate::syntax::statement::Insert;
use crate::syntax::{item_position, query_position};
use crate::types;

/// It reads every column of its input, which is a projection made for it.
struct Sink(plan::Sink);

impl Step for Sink {
    fn kind(&self) -> &'static str {
        "sink"
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        kept.extend(0..inputs[0].columns.len());
        vec![kept.clone()]
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        Operator::Sink(self.0.clone())
    }
}

pub(super) fn over(input: &Relation, sink: plan::Sink) -> Result<Relation, String> {
    Relation::new(Sink(sink), [input.clone()], Shape::append_only(input.columns.clone()))
}

impl Table {
    pub fn write(&self, rows: &Relation, insert: &Insert) -> Result<Relation> {
        let (table, at) = (&self.definition, insert.table.span.start);
        let assigned = calc::project(rows, table.assign(rows, insert)?).at(at)?;
        let checked = table.checked(assigned).at(at)?;
        let written = match (table.record.changes, insert.conflict) {
            (Changes::Upserts, _) => table.upserted(&checked, rows, insert)?,
            (_, Some((at, _))) => return refuse(at, "ON CONFLICT needs a table with a PRIMARY KEY"),
            (Changes::Debezium { has_schema: true }, _) => {
                return unsupported(at, "writing 'schema-include'");
            }
            (Changes::Debezium { .. }, _) => changes::records(&checked).at(at)?,
            (Changes::None, _) if rows.is_updating => {
                let way_out = match table.home.external {
                    None => "give it 'connector' = 'upsert-kafka' and a PRIMARY KEY",
                    Some(External::Postgres(_)) => "give it a PRIMARY KEY",
                    Some(External::Files(_)) => "end the INSERT with EMIT",
                };
                let message = format!(
                    "this query updates its results, but `{}` takes only new rows; {way_out}, or use a window",
                    table.name
                );
                return refuse(at, message);
            }
            (Changes::None, _) => checked,
        };
        table.sink(&written).at(at)
    }
}

impl Definition {
    fn is_written(&self, column: usize) -> bool {
        matches!(self.origins[column], Origin::Physical | Origin::Metadata { is_virtual: false, .. })
    }

    /// The columns that an `INSERT` fills, in the order of its query's.
    pub(super) fn targets(&self, insert: &Insert) -> Result<Vec<usize>> {
        let writable = (0..self.columns.len()).filter(|column| self.is_written(*column));
        if insert.columns.is_empty() {
            return Ok(writable.collect());
        }
        let mut targets = Vec::new();
        for name in &insert.columns {
            let Some(target) = writable.clone().find(|column| self.columns[*column].name == name.value)
            else {
                let hint = suggestion(&name.value, writable.map(|column| self.columns[column].name.as_str()));
                let message =
                    format!("`{}` has no column `{}` to write{hint}", self.name, excerpt(&name.value));
                return refuse(name.span.start, message);
            };
            if targets.contains(&target) {
                return refuse(name.span.start, format!("`{}` is listed twice", name.value));
            }
            targets.push(target);
        }
        Ok(targets)
    }

    /// The table's columns, as expressions over the query's. One that is not written is NULL.
    fn assign(&self, rows: &Relation, insert: &Insert) -> Result<Vec<(String, Scalar)>> {
        let targets = self.targets(insert)?;
        if targets.len() != rows.columns.len() {
            let names: Vec<_> = targets.iter().map(|target| self.columns[*target].name.as_str()).collect();
            let (given, wanted, names) = (rows.columns.len(), targets.len(), excerpt(&names.join(", ")));
            let message =
                format!("this query gives {given} columns, but `{}` takes {wanted}: {names}", self.name);
            return refuse(query_position(&insert.query), message);
        }
        let mut assigned: Vec<_> = self
            .columns
            .iter()
            .map(|column| (column.name.clone(), Scalar::null(column.ty.clone())))
            .collect();
        for (index, target) in targets.into_iter().enumerate() {
            let (value, column, at) =
                (rows.column(index), &self.columns[target], item_position(&insert.query, index));
            if !value.ty.fits(&column.ty) {
                let (name, table, wanted, given) = (&column.name, &self.name, &column.ty, &value.ty);
                return refuse(
                    at,
                    format!("`{name}` of `{table}` is {wanted}, but this is {given}; use CAST"),
                );
            }
            assigned[target].1 = cast(&value, &column.ty).at(at)?;
        }
        Ok(assigned)
    }

    /// Applies the constraints on the columns that are written.
    fn checked(&self, assigned: Relation) -> Result<Relation, String> {
        let mut required = Vec::new();
        for (condition, cause) in self.key_checks()?.iter().chain(&self.checks) {
            if columns_of([condition]).into_iter().all(|column| self.is_written(column)) {
                required
                    .push(logic::require(condition.clone(), format!("in table `{}`, {cause}", self.name))?);
            }
        }
        if required.is_empty() { Ok(assigned) } else { calc::filter(&assigned, logic::and(required)?) }
    }

    fn sink(&self, assigned: &Relation) -> Result<Relation, String> {
        let (key, value) = (self.record.key.as_ref(), &self.record.value);
        let fields = |side: &Side| {
            Vec::from_iter(side.fields.iter().map(|(name, at)| (name.clone(), self.column(*at))))
        };
        let schema = |fields: &[(String, Scalar)]| {
            types::schema(fields.iter().map(|(name, value)| (name.as_str(), &value.ty)))
        };
        let mut columns = match self.record.changes {
            Changes::Debezium { .. } => changes::message(fields(value), assigned.column(self.columns.len()))?,
            _ => fields(value),
        };
        let value_schema = schema(&columns);
        columns.extend(key.into_iter().flat_map(fields));
        let mut metadata = Vec::new();
        for (index, origin) in self.origins.iter().enumerate() {
            let (Origin::Metadata { part, is_virtual: false }, name) = (origin, &self.columns[index].name)
            else {
                continue;
            };
            let Part::Record(written @ (Metadata::Timestamp | Metadata::Headers)) = part else {
                return Err(format!("the metadata column `{name}` cannot be written; declare it VIRTUAL"));
            };
            metadata.push(*written);
            columns.push((name.clone(), cast(&self.column(index), &part.stored(self.zone).1)?));
        }
        let sink = plan::Sink {
            table: self.name.clone(),
            topic: self.home.topic.name.clone(),
            external: self.home.external.clone(),
            format: value.format.clone(),
            value_schema,
            key: key.map(|key| RecordKey { format: key.format.clone(), schema: schema(&fields(key)) }),
            is_upsert: self.record.changes == Changes::Upserts,
            metadata,
        };
        over(&calc::project(assigned, columns)?, sink)
    }
}
