//! A declared table. Its columns, constraints and options are checked when it is created; `source` and
//! `sink` then read and write it.

mod avro;
mod changes;
mod connector;
pub(super) mod event_time;
mod filesystem;
mod format;
mod jdbc;
mod kafka;
mod metadata;
pub(super) mod options;
mod record;
pub(super) mod shown;
mod sink;
mod source;
mod upserts;

use std::cell::OnceCell;

use chrono_tz::Tz;

use super::expression;
use super::relation::{Column, Relation, check_width};
use super::scope::{Name, Scope, resolve};
use super::settings::Settings;
use crate::error::{At, Result, refuse};
use crate::functions::logic;
use crate::scalar::Scalar;
use crate::syntax::position;
use crate::syntax::statement::{ColumnKind, CreateTable};
use crate::types::Type;
use connector::Home;
use event_time::EventTime;
use metadata::Part;
use options::Options;
use record::Record;

pub(super) struct Table {
    definition: Definition,
    /// The one read that all queries share, and the rows that it means.
    records: OnceCell<Relation>,
    rows: OnceCell<Relation>,
}

#[derive(Clone)]
struct Definition {
    name: String,
    home: Home,
    record: Record,
    columns: Vec<Column>,
    /// One for each column.
    origins: Vec<Origin>,
    /// Columns, in the order declared. Empty if there is none.
    primary_key: Vec<usize>,
    /// Each condition, over `columns`, and the cause given for a row that fails it.
    checks: Vec<(Scalar, String)>,
    event_time: Option<EventTime>,
    zone: Tz,
}

#[derive(Clone)]
enum Origin {
    /// In the record's key or value.
    Physical,
    Metadata {
        part: Part,
        is_virtual: bool,
    },
    /// Over the columns that are not computed.
    Computed(Scalar),
}

impl Table {
    pub fn new(create: &CreateTable, settings: &Settings, notices: &mut Vec<String>) -> Result<Self> {
        let mut options = Options::new("option", &create.options, create.name.span.start)?;
        let connector = connector::named(&mut options)?;
        let (columns, origins) = columns(create, settings.zone)?;
        let names = names(&columns);
        let primary_key = primary_key(create, &names, &origins)?;
        let (home, record) =
            connector::read(connector, create, (&columns, &primary_key), &mut options, notices)?;
        for (column, origin) in create.columns.iter().zip(&origins) {
            if let Origin::Metadata { part, .. } = origin {
                part.check(&record).at(column.name.span.start)?;
            }
        }
        let definition = Definition {
            name: create.name.value.clone(),
            checks: checks(create, &names, settings.zone)?,
            event_time: EventTime::declared(create, &names, &mut options, settings)?,
            home,
            record,
            columns,
            origins,
            primary_key,
            zone: settings.zone,
        };
        options.finish()?;
        Ok(Self { definition, records: OnceCell::new(), rows: OnceCell::new() })
    }

    /// What an `INSERT` writes to. Operator ids come from it.
    pub fn target(&self) -> &str {
        &self.definition.home.topic.name
    }

    /// Empty if there is none.
    pub fn primary_key(&self) -> &[usize] {
        &self.definition.primary_key
    }
}

impl Definition {
    fn column(&self, index: usize) -> Scalar {
        Scalar::column(index, self.columns[index].ty.clone())
    }

    /// That no part of the primary key is NULL. Unlike `checks`, these hold for a deletion too.
    fn key_checks(&self) -> Result<Vec<(Scalar, String)>, String> {
        let check = |index: &usize| {
            let cause = format!("`{}` is NULL, but is in the PRIMARY KEY", self.columns[*index].name);
            Ok((logic::is_not_null(&self.column(*index))?, cause))
        };
        self.primary_key.iter().map(check).collect()
    }
}

fn names(columns: &[Column]) -> Vec<Name> {
    let named =
        |(index, column): (usize, &Column)| (column.name.clone(), Scalar::column(index, column.ty.clone()));
    Scope::names_of(columns.iter().enumerate().map(named).collect(), None)
}

fn columns(create: &CreateTable, zone: Tz) -> Result<(Vec<Column>, Vec<Origin>)> {
    check_width(create.columns.len()).at(create.name.span.start)?;
    let (mut columns, mut origins) = (Vec::<Column>::new(), Vec::new());
    for definition in &create.columns {
        let (name, at) = (&definition.name.value, definition.name.span.start);
        if columns.iter().any(|other| other.name == *name) {
            return refuse(at, format!("there are two columns named `{name}`"));
        }
        let (column, origin) = match &definition.kind {
            ColumnKind::Physical(ty) => (Column::new(name, ty.in_zone(zone), name), Origin::Physical),
            ColumnKind::Metadata { ty, key, is_virtual } => {
                let (ty, part) = (ty.in_zone(zone), Part::named(key).at(at)?);
                if origins
                    .iter()
                    .any(|other| matches!(other, Origin::Metadata { part: known, .. } if *known == part))
                {
                    return refuse(at, format!("two columns hold the metadata '{key}'"));
                }
                part.value(0, &ty, zone).at(at)?;
                (Column::new(name, ty, format!("${key}")), Origin::Metadata { part, is_virtual: *is_virtual })
            }
            // Until it is bound, below.
            ColumnKind::Computed(_) => (Column::new(name, Type::Null, ""), Origin::Physical),
        };
        columns.push(column);
        origins.push(origin);
    }
    let mut stored = names(&columns);
    stored.retain(|name| name.value.ty != Type::Null);
    for (index, definition) in create.columns.iter().enumerate() {
        if let ColumnKind::Computed(expr) = &definition.kind {
            let value = expression::plain(expr, &stored, zone)?;
            columns[index] = Column::of(&definition.name.value, &value, &columns);
            origins[index] = Origin::Computed(value);
        }
    }
    Ok((columns, origins))
}

fn primary_key(create: &CreateTable, names: &[Name], origins: &[Origin]) -> Result<Vec<usize>> {
    let mut key = Vec::new();
    for name in &create.primary_key {
        let column = resolve(names, &[name])?.0.as_column().expect("each name is a column");
        if key.contains(&column) {
            return refuse(name.span.start, format!("`{}` is listed twice", name.value));
        }
        if !matches!(origins[column], Origin::Physical) {
            return refuse(name.span.start, "a PRIMARY KEY cannot hold a computed or metadata column");
        }
        key.push(column);
    }
    Ok(key)
}

fn checks(create: &CreateTable, names: &[Name], zone: Tz) -> Result<Vec<(Scalar, String)>> {
    let mut checks = Vec::new();
    for (column, name) in create.columns.iter().zip(names).filter(|(column, _)| column.not_null) {
        let condition = logic::is_not_null(&name.value).at(column.name.span.start)?;
        checks.push((condition, format!("`{}` is NULL, but is declared NOT NULL", name.name)));
    }
    for check in &create.checks {
        let condition = expression::plain(&check.condition, names, zone)?;
        let condition = logic::condition("CHECK", &condition).at(position(&check.condition))?;
        checks.push((condition, format!("CHECK {} fails", check.label)));
    }
    Ok(checks)
}
