//! Which columns a record's key and value hold, in which formats, and whether it changes an earlier row.

use super::connector::Connector;
use super::format::{self, Spelling};
use super::options::Options;
use crate::bind::relation::Column;
use crate::error::{At, Result, excerpt, refuse, suggestion};
use crate::plan::{AvroOptions, Format, ProtobufOptions};
use crate::syntax::statement::{ColumnKind, CreateTable};

#[derive(Clone)]
pub(super) struct Record {
    pub key: Option<Side>,
    pub value: Side,
    pub changes: Changes,
}

/// A key or a value.
#[derive(Clone)]
pub(super) struct Side {
    pub format: Format,
    /// Each field's name in the record, and its column.
    pub fields: Vec<(String, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Changes {
    None,
    /// A record replaces its key's row, or deletes it if it has no value.
    Upserts,
    Debezium {
        has_schema: bool,
    },
}

impl Record {
    pub fn read(
        connector: Connector,
        create: &CreateTable,
        columns: &[Column],
        primary_key: &[usize],
        options: &mut Options,
    ) -> Result<Self> {
        let (physical, value) = (physical(create), format::of_value(options)?);
        let key = format::read(options, "key.", format::IN_TOPICS)?;
        let changes = changes(connector, create, &value)?;
        let key_columns = match connector {
            Connector::Upsert => Some(primary_key.to_vec()),
            _ => options.parse("key.fields", |text| listed(text, columns, &physical))?,
        };
        let key = match (key, key_columns) {
            (Some(key), _) if key.changes != Changes::None => {
                return refuse(key.at, "a key cannot be 'debezium-json'");
            }
            (Some(key), Some(columns)) => Some((key, columns)),
            (Some(_), None) => return Err(options.missing("key.fields")),
            (None, Some(_)) => return Err(options.missing("key.format")),
            (None, None) => None,
        };
        let omits_key =
            options.choice("value.fields-include", &[("ALL", false), ("EXCEPT_KEY", true)])? == Some(true);
        let in_key = key.as_ref().map_or(&[][..], |(_, columns)| columns);
        let prefix = options.parse("key.fields-prefix", |prefix| {
            match in_key.iter().find(|index| !columns[**index].name.starts_with(prefix)) {
                Some(index) => Err(format!("`{}` does not start with it", columns[*index].name)),
                None if !omits_key && !prefix.is_empty() => {
                    Err("it needs 'value.fields-include' = 'EXCEPT_KEY'".into())
                }
                None => Ok(prefix.len()),
            }
        })?;
        let in_value: Vec<usize> =
            physical.into_iter().filter(|index| !(omits_key && in_key.contains(index))).collect();

        let key =
            key.map(|(spelling, held)| Side::new(spelling, create, columns, &held, prefix.unwrap_or(0)));
        Ok(Self { key: key.transpose()?, value: Side::new(value, create, columns, &in_value, 0)?, changes })
    }

    /// Gives each side that has a schema in the registry its topic's subject, unless it names another.
    pub fn of_topic(mut self, topic: &str) -> Self {
        for (side, suffix) in self.key.iter_mut().map(|key| (key, "key")).chain([(&mut self.value, "value")])
        {
            if let Format::Avro(AvroOptions { subject: Some(subject), .. })
            | Format::Protobuf(ProtobufOptions { subject, .. }) = &mut side.format
                && subject.is_empty()
            {
                *subject = format!("{topic}-{suffix}");
            }
        }
        self
    }

    pub fn in_postgres(create: &CreateTable, columns: &[Column], primary_key: &[usize]) -> Result<Self> {
        let side = |held: &[usize]| {
            Side::new(Spelling::plain(Format::Copy, create.name.span.start), create, columns, held, 0)
        };
        let key = (!primary_key.is_empty()).then(|| side(primary_key)).transpose()?;
        let changes = if key.is_some() { Changes::Upserts } else { Changes::None };
        Ok(Self { key, value: side(&physical(create))?, changes })
    }

    /// The key is the partition, whose columns are in the folders' names and not in the files.
    pub fn in_files(create: &CreateTable, columns: &[Column], options: &mut Options) -> Result<Self> {
        if let Some(name) = create.primary_key.first() {
            return refuse(name.span.start, "files are only added to, so they have no PRIMARY KEY");
        }
        let value = format::read(options, "", format::IN_FILES)?.ok_or_else(|| options.missing("format"))?;
        let (mut in_value, mut in_key) = (physical(create), Vec::new());
        for name in &create.partitioned_by {
            match in_value.iter().position(|index| columns[*index].name == name.value) {
                Some(place) if in_value.len() > 1 => in_key.push(in_value.remove(place)),
                Some(_) => return refuse(name.span.start, "at least one column must be left for the files"),
                None => {
                    return refuse(
                        name.span.start,
                        format!("`{}` is no physical column, or is listed twice", name.value),
                    );
                }
            }
        }
        let key = (!in_key.is_empty())
            .then(|| Side::new(Spelling::plain(Format::Path, value.at), create, columns, &in_key, 0));
        Ok(Self {
            key: key.transpose()?,
            value: Side::new(value, create, columns, &in_value, 0)?,
            changes: Changes::None,
        })
    }
}

impl Side {
    /// It holds these columns, under their names less the first `prefix` bytes.
    fn new(
        spelling: Spelling,
        create: &CreateTable,
        columns: &[Column],
        held: &[usize],
        prefix: usize,
    ) -> Result<Self> {
        let fields =
            Vec::from_iter(held.iter().map(|index| (columns[*index].name[prefix..].to_owned(), *index)));
        if spelling.is_raw() && held.len() != 1 {
            return refuse(spelling.at, format!("'raw' holds one column, not {}", held.len()));
        }
        for index in held {
            spelling.check(&columns[*index].ty).at(create.columns[*index].name.span.start)?;
        }
        let is_nullable = |index: usize| {
            let column = &create.columns[index];
            !column.not_null && create.primary_key.iter().all(|key| key.value != column.name.value)
        };
        let typed =
            fields.iter().map(|(name, index)| (name.as_str(), &columns[*index].ty, is_nullable(*index)));
        Ok(Self { format: spelling.with_fields(typed)?, fields })
    }
}

/// How the records change earlier rows, which must agree with whether there is a `PRIMARY KEY`.
fn changes(connector: Connector, create: &CreateTable, value: &Spelling) -> Result<Changes> {
    let changes = match (connector, value.changes) {
        (Connector::Upsert, Changes::None) => Changes::Upserts,
        (Connector::Upsert, _) => return refuse(value.at, "'upsert-kafka' cannot take 'debezium-json'"),
        (_, changes) => changes,
    };
    match (changes, create.primary_key.first()) {
        (Changes::Upserts, None) => {
            return refuse(create.name.span.start, "an 'upsert-kafka' table needs a PRIMARY KEY");
        }
        (Changes::None, Some(name)) => {
            return refuse(
                name.span.start,
                "a table with a PRIMARY KEY needs 'upsert-kafka' or 'debezium-json'",
            );
        }
        _ => {}
    }
    Ok(changes)
}

fn physical(create: &CreateTable) -> Vec<usize> {
    (0..create.columns.len())
        .filter(|index| matches!(create.columns[*index].kind, ColumnKind::Physical(_)))
        .collect()
}

/// The columns that `key.fields` names.
fn listed(text: &str, columns: &[Column], physical: &[usize]) -> Result<Vec<usize>, String> {
    let mut found = Vec::new();
    for name in text.trim().trim_end_matches(';').split(';').map(str::trim) {
        match physical.iter().find(|index| columns[**index].name == name) {
            Some(index) if found.contains(index) => return Err(format!("`{name}` is listed twice")),
            Some(index) => found.push(*index),
            None if name.contains(',') => return Err("put `;` between the names".to_owned()),
            None => {
                let hint = suggestion(name, physical.iter().map(|index| columns[*index].name.as_str()));
                return Err(format!("there is no physical column `{}`{hint}", excerpt(name)));
            }
        }
    }
    Ok(found)
}
