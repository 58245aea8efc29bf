//! The settings of a topic.
//!
//! A topic stores only its overrides. A value comes from those, else from the node's settings, else from
//! the table. Checks read the table alone, so that every node reaches the same verdict.

mod table;

use std::collections::BTreeMap;
use std::str::FromStr;

use logmill_protocol::batch::Codec;
use serde::{Deserialize, Serialize};

use super::Settings;
use super::definition::{Definition, Described, SettingError, Source, Synonym, Values, list_items};
pub(super) use table::{ROWS, Row};

/// The settings that were given to one topic, by name.
pub type Overrides = BTreeMap<String, String>;

/// The settings that a partition acts on.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub compact: bool,
    pub delete: bool,
    /// Negative for no limit.
    pub retention_ms: i64,
    /// Negative for no limit.
    pub retention_bytes: i64,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub max_message_bytes: usize,
    pub max_decompressed_record_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    /// `None` keeps the producer's codec.
    pub compression: Option<Codec>,
    pub(crate) min_in_sync_replicas: usize,
}

impl TopicConfig {
    /// The age at which a segment takes no more batches. Compaction cannot reach it before that.
    pub(crate) fn roll_ms(&self) -> i64 {
        if self.compact { self.segment_ms.min(self.max_compaction_lag_ms) } else { self.segment_ms }
    }

    /// `overrides` must have passed [`check`].
    pub(crate) fn resolve(overrides: &Overrides, node: &Settings) -> Self {
        fn number<T: FromStr>(text: String) -> T {
            text.parse().ok().expect("a row's values fit its field")
        }
        let value = |name| ROWS[name].value(overrides, node).0;
        let policy = value("cleanup.policy");
        Self {
            compact: list_items(&policy).contains(&"compact"),
            delete: list_items(&policy).contains(&"delete"),
            retention_ms: number(value("retention.ms")),
            retention_bytes: number(value("retention.bytes")),
            segment_bytes: number(value("segment.bytes")),
            segment_ms: number(value("segment.ms")),
            max_message_bytes: number(value("max.message.bytes")),
            max_decompressed_record_bytes: number(value("max.decompressed.message.bytes")),
            log_append_time: value("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: number(value("message.timestamp.before.max.ms")),
            timestamp_after_max_ms: number(value("message.timestamp.after.max.ms")),
            delete_retention_ms: number(value("delete.retention.ms")),
            min_compaction_lag_ms: number(value("min.compaction.lag.ms")),
            max_compaction_lag_ms: number(value("max.compaction.lag.ms")),
            min_cleanable_dirty_ratio: number(value("min.cleanable.dirty.ratio")),
            min_in_sync_replicas: number(value("min.insync.replicas")),
            compression: match value("compression.type").as_str() {
                "uncompressed" => Some(Codec::None),
                "gzip" => Some(Codec::Gzip),
                "snappy" => Some(Codec::Snappy),
                "lz4" => Some(Codec::Lz4),
                "zstd" => Some(Codec::Zstd),
                _ => None,
            },
        }
    }
}

/// A change to one setting. It is stored, so variants are only ever added at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Edit {
    Set(String),
    Delete,
    /// Adds items to a list.
    Append(String),
    /// Takes items from a list.
    Subtract(String),
}

/// `overrides` in the spelling in which they are stored and echoed.
pub(crate) fn check(overrides: &Overrides) -> Result<Overrides, SettingError> {
    let checked: Overrides = overrides
        .iter()
        .map(|(name, value)| Ok((name.clone(), row(name)?.definition.check(value)?)))
        .collect::<Result<_, _>>()?;
    let lag = |name: &str| checked.get(name).and_then(|text| text.parse::<i64>().ok());
    match lag("min.compaction.lag.ms").zip(lag("max.compaction.lag.ms")) {
        Some((min, max)) if min > max => {
            Err(SettingError(format!("min.compaction.lag.ms ({min}) is above max.compaction.lag.ms ({max})")))
        }
        _ => Ok(checked),
    }
}

/// `overrides` after `edits`, checked.
pub(crate) fn edit(overrides: &Overrides, edits: &BTreeMap<String, Edit>) -> Result<Overrides, SettingError> {
    check(&edit_with(overrides, edits, |name| Ok(&row(name)?.definition))?)
}

/// `overrides` after `edits`, each value checked against what `definition` finds for its name.
pub(super) fn edit_with(
    overrides: &Overrides,
    edits: &BTreeMap<String, Edit>,
    definition: impl Fn(&str) -> Result<&'static Definition, SettingError>,
) -> Result<Overrides, SettingError> {
    let mut edited = overrides.clone();
    for (name, edit) in edits {
        let list = || match definition(name)? {
            known if known.values.is_list() => {
                Ok(overrides.get(name).or(known.default.as_ref()).map_or("", String::as_str))
            }
            _ => Err(SettingError(format!(
                "{name} is not a list, so it cannot be appended to or subtracted from"
            ))),
        };
        let value = match edit {
            Edit::Set(value) => value.clone(),
            Edit::Append(items) => format!("{},{items}", list()?).trim_matches(',').to_owned(),
            Edit::Subtract(items) => {
                let unwanted = std::collections::BTreeSet::from_iter(list_items(items));
                let mut kept = list_items(list()?);
                kept.retain(|item| !unwanted.contains(item));
                kept.join(",")
            }
            Edit::Delete => {
                edited.remove(name);
                continue;
            }
        };
        edited.insert(name.clone(), value);
    }
    edited.iter().map(|(name, value)| Ok((name.clone(), definition(name)?.check(value)?))).collect()
}

/// Every setting of a topic, sorted by name.
pub(crate) fn describe(overrides: &Overrides, node: &Settings) -> impl Iterator<Item = Described> {
    ROWS.values().map(|row| {
        let name = row.definition.name;
        let (value, source) = row.value(overrides, node);
        let own = (source == Source::Topic).then(|| Synonym { name, value: value.clone(), source });
        let mut inherited = node.synonyms(row.node_names().collect());
        // Kafka lists the default of a weaker name only beside a value of the strongest.
        if inherited.first().map(|each| each.name) != row.node_names().next() {
            inherited.retain(|each| each.source != Source::Default);
        }
        let synonyms = own.into_iter().chain(inherited).collect();
        Described { definition: &row.definition, value: Some(value), source, synonyms }
    })
}

fn row(name: &str) -> Result<&'static Row, SettingError> {
    ROWS.get(name).ok_or_else(|| match row_behind(name) {
        Some(row) => {
            SettingError(format!("'{name}' is a node's setting; a topic's is '{}'", row.definition.name))
        }
        None => SettingError::unknown("topic", name, ROWS.keys().copied()),
    })
}

/// The topic setting whose default is the node setting `name`.
fn row_behind(name: &str) -> Option<&'static Row> {
    ROWS.values().find(|row| row.node_names().any(|each| each == name))
}

/// The node setting that is the default of the topic setting `name`.
pub(super) fn node_name(name: &str) -> Option<&'static str> {
    ROWS.get(name)?.node_names().next()
}

/// If the node setting `name` is a default for topics, the one of its [`alternatives`] that can be altered.
pub(crate) fn strongest_alternative(name: &str) -> Option<&'static str> {
    row_behind(name)?.node_names().next()
}

/// The node settings that say the same as `name` in any unit, strongest first.
pub(super) fn alternatives(name: &'static str) -> Vec<&'static str> {
    row_behind(name).map_or_else(|| vec![name], |row| row.node_names().collect())
}

/// The node settings that are defaults for topics. Of several, the weakest carries the default value.
pub(super) fn node_definitions() -> impl Iterator<Item = Definition> {
    ROWS.values().flat_map(|row| {
        row.on_node.iter().enumerate().map(|(rank, &(name, unit))| {
            let mut definition = Definition { name, ..row.definition.clone() };
            if let (Values::Long(min, _), Ok(default), 2..) =
                (definition.values, row.default().parse::<i64>(), unit)
            {
                definition.values = Values::int_from(min.signum() as i32);
                definition.default = Some((default / unit).to_string());
            }
            definition.default.take_if(|_| rank + 1 < row.on_node.len());
            definition
        })
    })
}

impl Row {
    pub(super) fn node_names(&self) -> impl Iterator<Item = &'static str> {
        self.on_node.iter().map(|&(name, _)| name)
    }

    fn default(&self) -> &str {
        self.definition.default.as_deref().unwrap_or_default()
    }

    fn value(&self, overrides: &Overrides, node: &Settings) -> (String, Source) {
        if let Some(value) = overrides.get(self.definition.name) {
            return (value.clone(), Source::Topic);
        }
        match self.on_node.iter().find_map(|&(name, unit)| Some((node.chosen(name).next()?, unit))) {
            Some(((text, source), unit)) => match text.parse::<i64>() {
                // -1 means "none" in every unit.
                Ok(count @ 1..) => ((count * unit).to_string(), source),
                _ => (text.clone(), source),
            },
            None => (self.default().to_owned(), Source::Default),
        }
    }
}
