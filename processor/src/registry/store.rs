//! What the registry holds, and its topic. A record's key and value are JSON, and the key starts with a version.

use std::collections::BTreeMap;

use logmill_broker::{Client, TransactionalProducer};
use logmill_protocol::batch::BatchBuilder;
use logmill_protocol::ids::{Offset, PartitionId};
use serde::{Deserialize, Serialize};

use super::{Level, Registered, Result, Schema, refusal};
use crate::fault::Fault;
use crate::log;
use crate::names::SCHEMAS_TOPIC;
use crate::retry::patiently;

const VERSION: u32 = 1;

#[derive(Default)]
pub(super) struct Store {
    /// How far it has read the topic.
    read: Option<(PartitionId, Offset)>,
    pub(super) schemas: BTreeMap<u32, Schema>,
    pub(super) subjects: BTreeMap<String, BTreeMap<u32, Version>>,
    /// By subject. The default has none.
    pub(super) levels: BTreeMap<Option<String>, Level>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub(super) id: u32,
    pub(super) is_deleted: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Entry {
    Schema(u32, Schema),
    Version(String, u32, Option<Version>),
    Level(Option<String>, Option<Level>),
}

impl Entry {
    /// A removal is a value too, so that a slow start cannot miss it to compaction.
    fn record(&self) -> [String; 2] {
        let key = match self {
            Self::Schema(id, _) => serde_json::json!([VERSION, "schema", id]),
            Self::Version(subject, number, _) => serde_json::json!([VERSION, "version", subject, number]),
            Self::Level(subject, _) => serde_json::json!([VERSION, "level", subject]),
        };
        [key.to_string(), serde_json::to_string(self).expect("it has no map")]
    }

    fn read(key: &[u8], value: &[u8]) -> Option<Self> {
        key.starts_with(format!("[{VERSION},").as_bytes()).then(|| serde_json::from_slice(value).ok())?
    }
}

impl Store {
    /// Takes in every change that any node has committed.
    pub(super) fn catch_up(&mut self, client: &Client) -> Result<(), Fault> {
        client.sync().map_err(|error| Fault::Transient(format!("the registry cannot be read: {error}")))?;
        let partition = client.topic(SCHEMAS_TOPIC).map(|topic| PartitionId { topic: topic.id, index: 0 });
        if self.read.map(|(read, _)| read) != partition {
            *self = Self::default();
        }
        let Some(partition) = partition else { return Ok(()) };
        let from = self.read.map_or(Offset(0), |(_, next)| next);
        let next = log::read_to_end(client, partition, from, |record| {
            let entry = Entry::read(record.key.unwrap_or_default(), record.value.unwrap_or_default());
            let unknown = || {
                format!(
                    "offset {} of topic {SCHEMAS_TOPIC} is not of format version {VERSION}",
                    record.offset
                )
            };
            self.apply(entry.ok_or_else(|| Fault::Fatal(unknown()))?);
            Ok(())
        })?;
        self.read = Some((partition, next));
        Ok(())
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Schema(id, schema) => _ = self.schemas.insert(id, schema),
            Entry::Version(subject, number, Some(version)) => {
                _ = self.subjects.entry(subject).or_default().insert(number, version)
            }
            Entry::Version(subject, number, None) => {
                _ = self.subjects.entry(subject).or_default().remove(&number)
            }
            Entry::Level(subject, Some(level)) => _ = self.levels.insert(subject, level),
            Entry::Level(subject, None) => _ = self.levels.remove(&subject),
        }
    }

    pub(super) fn schema(&self, id: u32) -> Result<&Schema> {
        self.schemas.get(&id).ok_or_else(|| refusal(40403, format!("the registry has no schema {id}")))
    }

    /// The number and the schema's id of each version, oldest first.
    fn numbers(&self, subject: &str, with_deleted: bool) -> impl DoubleEndedIterator<Item = (u32, u32)> {
        let all = self.subjects.get(subject).into_iter().flatten();
        all.filter(move |(_, each)| with_deleted || !each.is_deleted).map(|(number, each)| (*number, each.id))
    }

    pub(super) fn has_subject(&self, subject: &str, with_deleted: bool) -> bool {
        self.numbers(subject, with_deleted).next().is_some()
    }

    fn check_subject(&self, subject: &str, with_deleted: bool) -> Result<()> {
        match self.has_subject(subject, with_deleted) {
            true => Ok(()),
            false => Err(refusal(40401, format!("there is no subject {subject}"))),
        }
    }

    /// It copies the schema's text.
    pub(super) fn registered(&self, subject: &str, version: u32, id: u32) -> Result<Registered> {
        Ok(Registered { subject: subject.to_owned(), version, id, schema: self.schema(id)?.clone() })
    }

    /// Oldest first. There is at least one.
    pub(super) fn versions(&self, subject: &str, with_deleted: bool) -> Result<Vec<Registered>> {
        self.check_subject(subject, with_deleted)?;
        self.numbers(subject, with_deleted)
            .map(|(version, id)| self.registered(subject, version, id))
            .collect()
    }

    pub(super) fn version(
        &self,
        subject: &str,
        number: Option<u32>,
        with_deleted: bool,
    ) -> Result<Registered> {
        self.check_subject(subject, with_deleted)?;
        let found = self
            .numbers(subject, with_deleted)
            .rfind(|&(version, _)| number.is_none_or(|number| version == number));
        let (version, id) = found.ok_or_else(|| {
            refusal(40402, format!("subject {subject} has no version {}", number.unwrap_or(0)))
        })?;
        self.registered(subject, version, id)
    }

    /// The subject, the number and the schema's id of every version that is not hidden.
    pub(super) fn live(&self) -> impl Iterator<Item = (&str, u32, u32)> {
        self.subjects.keys().flat_map(move |subject| {
            self.numbers(subject, false).map(move |(version, id)| (subject.as_str(), version, id))
        })
    }

    pub(super) fn level(&self, subject: Option<&str>) -> Level {
        self.levels.get(&subject.map(str::to_owned)).or(self.levels.get(&None)).copied().unwrap_or_default()
    }
}

/// Fences the last writer, and ends whatever it left open.
pub(super) fn take_over(client: &Client) -> Result<(TransactionalProducer, PartitionId), Fault> {
    let topic = client
        .topic(SCHEMAS_TOPIC)
        .map_or_else(|| log::create_own(client, SCHEMAS_TOPIC, log::COMPACTED), Ok)?;
    let producer = patiently(|| client.transactional_producer(SCHEMAS_TOPIC));
    let producer = producer
        .map_err(|error| Fault::Transient(format!("the registry cannot start a transaction: {error}")))?;
    Ok((producer, PartitionId { topic: topic.id, index: 0 }))
}

pub(super) fn write(
    client: &Client,
    mut producer: TransactionalProducer,
    partition: PartitionId,
    entries: &[Entry],
) -> Result<(), Fault> {
    let mut batch = BatchBuilder::default();
    for [key, value] in entries.iter().map(Entry::record) {
        batch.push(client.now().wall_ms, Some(key.as_bytes()), Some(value.as_bytes()), &[]);
    }
    let written = producer.send(partition, batch).and_then(|()| producer.commit("", &[]));
    written.map_err(|error| Fault::Transient(format!("topic {SCHEMAS_TOPIC} cannot be written: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::Kind;

    #[test]
    fn each_entry_keeps_its_bytes() {
        let schema = Schema { kind: Kind::Avro, schema: "\"int\"".into(), references: Vec::new() };
        for (entry, record) in [
            (
                Entry::Schema(7, schema),
                [
                    r#"[1,"schema",7]"#,
                    r#"{"schema":[7,{"schemaType":"AVRO","schema":"\"int\"","references":[]}]}"#,
                ],
            ),
            (
                Entry::Version("s".into(), 2, Some(Version { id: 7, is_deleted: false })),
                [r#"[1,"version","s",2]"#, r#"{"version":["s",2,{"id":7,"is_deleted":false}]}"#],
            ),
            (
                Entry::Level(None, Some(Level::FullTransitive)),
                [r#"[1,"level",null]"#, r#"{"level":[null,"FULL_TRANSITIVE"]}"#],
            ),
        ] {
            assert_eq!(entry.record(), record);
            assert_eq!(Entry::read(b"[2,", record[1].as_bytes()), None);
            assert_eq!(Entry::read(record[0].as_bytes(), record[1].as_bytes()), Some(entry));
        }
    }
}
