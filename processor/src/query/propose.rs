//! Proposes a `CREATE TABLE` for a topic, from the last records of its first partitions.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use logmill_broker::Topic;
use logmill_protocol::ids::PartitionId;
use serde_json::Value;

use crate::fault::Fault;
use crate::format::avro;
use crate::registry::{Kind, Registry};
use crate::supervisor::Host;
use crate::{Error, log};

const PARTITIONS_MAX: i32 = 16;
const RECORDS_PER_PARTITION: i64 = 100;
const SAMPLE_BYTES_MAX: usize = 8 << 20;
/// An object with more keys is taken for a map.
const FIELDS_MAX: usize = 200;
/// What lies deeper is taken for text.
const DEPTH_MAX: usize = 8;

/// All that the values of a field have been.
#[derive(Debug, Clone, PartialEq)]
enum Shape {
    Null,
    Plain(&'static str),
    Array(Box<Shape>),
    /// In the order of their first appearance.
    Row(Vec<(String, Shape)>),
    Map,
}

const TEXT: Shape = Shape::Plain("STRING");
const INSTANT: &str = "TIMESTAMP_LTZ(3)";
const WALL_TIME: &str = "TIMESTAMP(3)";

impl Shape {
    fn of(value: &Value, depth: usize) -> Self {
        let is_wall_time =
            |text: &str| NaiveDateTime::parse_from_str(&text.replacen('T', " ", 1), "%F %T%.f").is_ok();
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Plain("BOOLEAN"),
            Value::Number(number) => Self::Plain(if number.is_i64() { "BIGINT" } else { "DOUBLE" }),
            Value::String(text) if DateTime::parse_from_rfc3339(text).is_ok() => Self::Plain(INSTANT),
            Value::String(text) if is_wall_time(text) => Self::Plain(WALL_TIME),
            Value::String(text) if text.len() == 10 && text.parse::<NaiveDate>().is_ok() => {
                Self::Plain("DATE")
            }
            Value::Array(items) if depth < DEPTH_MAX => Self::Array(
                items.iter().map(|item| Self::of(item, depth + 1)).fold(Self::Null, Self::merge).into(),
            ),
            Value::Object(fields) if depth < DEPTH_MAX => {
                // In SQL, `${` starts a parameter.
                let is_sayable =
                    |name: &str| !name.is_empty() && !name.contains("${") && !name.contains(char::is_control);
                let fields = fields.iter().filter(|(name, _)| is_sayable(name));
                Self::row(
                    fields.map(|(name, value)| (name.clone(), Self::of(value, depth + 1))).collect(),
                    depth,
                )
            }
            _ => TEXT,
        }
    }

    fn row(mut fields: Vec<(String, Self)>, depth: usize) -> Self {
        let is_map = depth > 0 && fields.len() > FIELDS_MAX;
        fields.truncate(FIELDS_MAX);
        if is_map { Self::Map } else { Self::Row(fields) }
    }

    fn merge(self, other: Self) -> Self {
        self.merge_at(other, 1)
    }

    /// JSON of any kind can be read as text.
    fn merge_at(self, other: Self, depth: usize) -> Self {
        match (self, other) {
            (Self::Null, known) | (known, Self::Null) => known,
            (one, other) if one == other => one,
            (Self::Plain("BIGINT" | "DOUBLE"), Self::Plain("BIGINT" | "DOUBLE")) => Self::Plain("DOUBLE"),
            (Self::Plain(INSTANT | WALL_TIME), Self::Plain(INSTANT | WALL_TIME)) => Self::Plain(INSTANT),
            (Self::Array(one), Self::Array(other)) => Self::Array(one.merge(*other).into()),
            (Self::Map, Self::Row(_)) | (Self::Row(_), Self::Map) => Self::Map,
            (Self::Row(mut fields), Self::Row(others)) => {
                for (name, shape) in others {
                    match fields.iter_mut().find(|(known, _)| *known == name) {
                        Some((_, known)) => *known = std::mem::replace(known, Self::Null).merge(shape),
                        None => fields.push((name, shape)),
                    }
                }
                Self::row(fields, depth)
            }
            _ => TEXT,
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Plain(name) => (*name).to_owned(),
            Self::Array(item) => format!("ARRAY<{}>", item.sql()),
            Self::Row(fields) if !fields.is_empty() => {
                row_type(fields.iter().map(|(name, shape)| (&name[..], shape.sql())))
            }
            Self::Map => "MAP<STRING, STRING>".to_owned(),
            Self::Null | Self::Row(_) => TEXT.sql(),
        }
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(crate) fn row_type<'a>(fields: impl Iterator<Item = (&'a str, String)>) -> String {
    format!("ROW<{}>", Vec::from_iter(fields.map(|(name, ty)| format!("{} {ty}", quoted(name)))).join(", "))
}

/// What the records' values turn out to be.
struct Finding {
    format: &'static str,
    /// Each with its type.
    columns: Vec<(String, String)>,
    event_time: Option<String>,
}

pub(crate) fn propose(host: &Host, topic: &Topic) -> Result<String, Error> {
    let values = sample(host, topic)?;
    if values.is_empty() {
        return Err(Error::Invalid(format!("topic {} has no records to go by", topic.name)));
    }
    let found = registered(&host.registry, &values).or_else(|| json(&values)).unwrap_or_else(|| raw(&values));
    let width = found.columns.iter().map(|(name, _)| quoted(name).chars().count()).max().unwrap_or(0);
    let mut lines =
        Vec::from_iter(found.columns.iter().map(|(name, ty)| format!("  {:width$} {ty}", quoted(name))));
    let time = found.event_time.unwrap_or_else(|| {
        let mut name = "record_time".to_owned();
        while found.columns.iter().any(|(taken, _)| *taken == name) {
            name.push('_');
        }
        lines.push(format!("  {:width$} {INSTANT} METADATA FROM 'timestamp' VIRTUAL", quoted(&name)));
        name
    });
    lines.push(format!("  WATERMARK FOR {0} AS {0} - INTERVAL '5' SECOND", quoted(&time)));
    Ok(format!(
        "CREATE TABLE {} (\n{}\n) WITH (\n  'connector' = 'kafka', 'topic' = '{}', 'format' = '{}',\n  \
         'scan.startup.mode' = 'earliest-offset'\n);",
        quoted(&topic.name),
        lines.join(",\n"),
        topic.name,
        found.format
    ))
}

fn sample(Host { client, .. }: &Host, topic: &Topic) -> Result<Vec<Vec<u8>>, Fault> {
    let (mut values, mut bytes) = (Vec::new(), 0);
    for index in 0..topic.partitions.min(PARTITIONS_MAX) {
        let partition = PartitionId { topic: topic.id, index };
        let bounds = log::bounds(client, partition)?;
        let from = (bounds.last_stable + -RECORDS_PER_PARTITION).max(bounds.log_start);
        log::for_each_record(
            &log::fetch_one(client, partition, from, &Default::default())?.batches,
            |record| {
                let value = record.value.filter(|_| record.offset >= from && bytes < SAMPLE_BYTES_MAX);
                bytes += value.map_or(0, <[u8]>::len);
                values.extend(value.map(<[u8]>::to_vec));
                Ok(())
            },
        )?;
    }
    Ok(values)
}

/// Avro under the id of its schema. The newest schema is that with the highest id.
fn registered(registry: &Registry, values: &[Vec<u8>]) -> Option<Finding> {
    let id = |value: &Vec<u8>| Some(u32::from_be_bytes(*value.strip_prefix(&[0])?.first_chunk()?));
    let schema =
        registry.schema(values.iter().filter_map(id).max()?).ok().filter(|it| it.kind == Kind::Avro)?;
    let columns = avro::Schema::parse([&*schema.schema]).ok()?.columns();
    (!columns.is_empty()).then_some(Finding { format: "avro-confluent", columns, event_time: None })
}

/// If most values are JSON objects. The event time is the first time that all of those have.
fn json(values: &[Vec<u8>]) -> Option<Finding> {
    let parsed = values.iter().filter_map(|value| serde_json::from_slice::<Value>(value).ok());
    let objects = Vec::from_iter(parsed.filter(Value::is_object));
    let shape =
        objects.iter().map(|each| Shape::of(each, 0)).fold(Shape::Null, |all, each| all.merge_at(each, 0));
    let Shape::Row(fields) = shape else { return None };
    let is_time = |(name, shape): &&(String, Shape)| {
        matches!(shape, Shape::Plain(INSTANT | WALL_TIME)) && objects.iter().all(|each| !each[name].is_null())
    };
    (2 * objects.len() >= values.len() && !fields.is_empty()).then(|| Finding {
        format: "json",
        columns: fields.iter().map(|(name, shape)| (name.clone(), shape.sql())).collect(),
        event_time: fields.iter().find(is_time).map(|(name, _)| name.clone()),
    })
}

fn raw(values: &[Vec<u8>]) -> Finding {
    let ty = if values.iter().all(|value| str::from_utf8(value).is_ok()) { "STRING" } else { "BYTES" };
    Finding { format: "raw", columns: vec![("value".to_owned(), ty.to_owned())], event_time: None }
}
