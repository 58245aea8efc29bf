//! The schema registry: subjects, their versions, and the rules by which one may follow another.
//!
//! It is logged to a compacted topic, and each node holds a copy that it brings up to date at every use. A change
//! fences all other writers before it decides, so two nodes never decide on the same past. It takes effect once it
//! is committed. A schema keeps its id for ever, because records refer to it.

mod formats;
mod protobuf;
mod schema;
mod store;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use logmill_broker::Client;
use logmill_broker::security::Resource;
use schema::Parsed;
pub use schema::{Kind, Level, Reference, Schema};
use serde::Serialize;
use store::{Entry, Store, Version};

use crate::fault::Fault;
use crate::threads::lock;

const SUBJECT_BYTES_MAX: usize = 512;
/// A change that another node's has overtaken is decided again, after a pause that grows by this much each time.
const PAUSE: Duration = Duration::from_millis(10);
const ATTEMPTS_MAX: u32 = 12;
/// The code of a refusal that is no fault of the request, and may pass.
const STORE_FAILED: u32 = 50001;

/// Why a request is refused, under the code that Confluent's API gives that.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Refusal {
    pub error_code: u32,
    pub message: String,
}

type Result<T, E = Refusal> = std::result::Result<T, E>;

fn refusal(error_code: u32, message: impl ToString) -> Refusal {
    Refusal { error_code, message: message.to_string() }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        refusal(STORE_FAILED, fault)
    }
}

/// One version of a subject.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Registered {
    pub subject: String,
    pub version: u32,
    pub id: u32,
    #[serde(flatten)]
    pub schema: Schema,
}

/// The topic whose ACLs count for a subject: `orders` for `orders-key`, `orders-value` and `orders`.
pub fn guard_of(subject: &str) -> Resource<'_> {
    Resource::topic(["-key", "-value"].iter().find_map(|end| subject.strip_suffix(end)).unwrap_or(subject))
}

pub struct Registry {
    client: Client,
    store: Mutex<Store>,
}

impl Registry {
    pub(crate) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, store: Mutex::default() })
    }

    fn with<T>(&self, act: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let mut store = lock(&self.store);
        store.catch_up(&self.client)?;
        act(&store)
    }

    fn change<T>(&self, decide: impl Fn(&Store) -> Result<(T, Vec<Entry>)>) -> Result<T> {
        let (mut store, mut attempts) = (lock(&self.store), 0);
        store.catch_up(&self.client)?;
        if let (answer, entries) = decide(&store)?
            && entries.is_empty()
        {
            return Ok(answer);
        }
        loop {
            let (producer, partition) = store::take_over(&self.client)?;
            store.catch_up(&self.client)?;
            let (answer, entries) = decide(&store)?;
            attempts += 1;
            match store::write(&self.client, producer, partition, &entries) {
                Ok(()) => return Ok(answer),
                Err(fault) if attempts == ATTEMPTS_MAX => return Err(fault.into()),
                // Nodes pause for different times, so that one of them gets through.
                Err(_) => {
                    crate::threads::sleep(PAUSE * attempts * (1 + self.client.node_id().0.unsigned_abs() % 5))
                }
            }
        }
    }

    pub fn subjects(&self, with_deleted: bool) -> Result<Vec<String>> {
        self.with(|store| {
            Ok(store.subjects.keys().filter(|name| store.has_subject(name, with_deleted)).cloned().collect())
        })
    }

    pub fn versions(&self, subject: &str, with_deleted: bool) -> Result<Vec<Registered>> {
        self.with(|store| store.versions(subject, with_deleted))
    }

    /// With no number, the latest.
    pub fn version(&self, subject: &str, number: Option<u32>, with_deleted: bool) -> Result<Registered> {
        self.with(|store| store.version(subject, number, with_deleted))
    }

    pub fn schema(&self, id: u32) -> Result<Schema> {
        self.with(|store| store.schema(id).cloned())
    }

    /// Those that have this schema, also in a version that is hidden.
    pub fn subjects_of(&self, id: u32) -> Result<Vec<String>> {
        self.with(|store| {
            let having =
                store.subjects.iter().filter(|(_, versions)| versions.values().any(|each| each.id == id));
            store.schema(id).map(|_| having.map(|(subject, _)| subject.clone()).collect())
        })
    }

    /// The versions that are this schema.
    pub fn uses(&self, id: u32) -> Result<Vec<Registered>> {
        self.with(|store| {
            store.schema(id)?;
            let uses = store.live().filter(|&(_, _, each)| each == id);
            uses.map(|(subject, version, _)| store.registered(subject, version, id)).collect()
        })
    }

    /// A Protobuf schema as a `FileDescriptorProto` in Base64. Any other is left as it is.
    pub fn serialized(&self, mut schema: Schema) -> Result<Schema> {
        if let Parsed::Protobuf(file) = self.with(|store| store.parse(&schema))? {
            schema.schema = protobuf::serialized(&file);
        }
        Ok(schema)
    }

    pub fn find(&self, subject: &str, schema: Schema, with_deleted: bool) -> Result<Registered> {
        self.with(|store| {
            let (schema, versions) = (schema.tidied()?, store.versions(subject, with_deleted)?);
            versions
                .into_iter()
                .rfind(|each| each.schema == schema)
                .ok_or_else(|| refusal(40403, "the subject has no such schema"))
        })
    }

    /// Why a schema cannot follow one version, or else those that the subject's level looks at.
    pub fn conflicts(&self, subject: &str, schema: Schema, only: Option<Option<u32>>) -> Result<Vec<String>> {
        self.with(|store| {
            let only = only.map(|number| store.version(subject, number, false)).transpose()?;
            store.conflicts(subject, &schema.tidied()?, only)
        })
    }

    /// A schema that the subject already has changes nothing.
    pub fn register(&self, subject: &str, schema: Schema) -> Result<Registered> {
        self.change(|store| store.registration(subject, schema.clone()))
    }

    /// Hides versions, or with `is_permanent` removes hidden ones: one, or else all. Gives their numbers.
    pub fn delete(&self, subject: &str, only: Option<Option<u32>>, is_permanent: bool) -> Result<Vec<u32>> {
        self.change(|store| {
            let one = |number| store.version(subject, number, is_permanent).map(|version| vec![version]);
            let (doomed, mut entries) =
                (only.map_or_else(|| store.versions(subject, is_permanent), one)?, Vec::new());
            for Registered { version, id, .. } in &doomed {
                let refers = |schema: &Schema| {
                    schema.references.iter().any(|to| to.subject == subject && to.version == *version)
                };
                let user = store.live().find(|(_, _, each)| store.schemas.get(each).is_some_and(refers));
                if let Some((user, ..)) = user {
                    return Err(refusal(42206, format!("subject {user} refers to version {version}")));
                }
                if is_permanent && !store.subjects[subject][version].is_deleted {
                    let code = if only.is_some() { 40407 } else { 40405 };
                    return Err(refusal(
                        code,
                        format!("version {version} must first be deleted without `permanent`"),
                    ));
                }
                let left = (!is_permanent).then_some(Version { id: *id, is_deleted: true });
                entries.push(Entry::Version(subject.to_owned(), *version, left));
            }
            Ok((doomed.iter().map(|each| each.version).collect(), entries))
        })
    }

    /// A subject's own level, or with no subject the default.
    pub fn level(&self, subject: Option<&str>, or_default: bool) -> Result<Level> {
        self.with(|store| match subject {
            Some(name) if !or_default && !store.levels.contains_key(&Some(name.to_owned())) => {
                Err(refusal(40408, format!("subject {name} has no level of its own")))
            }
            _ => Ok(store.level(subject)),
        })
    }

    pub fn set_level(&self, subject: Option<&str>, level: Option<Level>) -> Result<()> {
        subject.map_or(Ok(()), check_name)?;
        self.change(|_| Ok(((), vec![Entry::Level(subject.map(str::to_owned), level)])))
    }
}

fn check_name(subject: &str) -> Result<()> {
    match (1..=SUBJECT_BYTES_MAX).contains(&subject.len()) && !subject.contains(char::is_control) {
        true => Ok(()),
        false => Err(refusal(
            42208,
            format!("a subject is 1 to {SUBJECT_BYTES_MAX} bytes, with no control character"),
        )),
    }
}

impl Store {
    fn registration(&self, subject: &str, schema: Schema) -> Result<(Registered, Vec<Entry>)> {
        check_name(subject)?;
        let (schema, mut entries) = (schema.tidied()?, Vec::new());
        if let Some(known) =
            self.versions(subject, false).into_iter().flatten().find(|each| each.schema == schema)
        {
            return Ok((known, entries));
        }
        let conflicts = self.conflicts(subject, &schema, None)?;
        if !conflicts.is_empty() {
            return Err(refusal(
                409,
                format!("it is incompatible with subject {subject}: {}", conflicts.join("; ")),
            ));
        }
        let id = self.schemas.iter().find(|(_, known)| **known == schema).map(|(id, _)| *id).unwrap_or_else(
            || {
                let id = next(&self.schemas);
                entries.push(Entry::Schema(id, schema.clone()));
                id
            },
        );
        let version = self.subjects.get(subject).map_or(1, next);
        entries.push(Entry::Version(subject.to_owned(), version, Some(Version { id, is_deleted: false })));
        Ok((Registered { subject: subject.to_owned(), version, id, schema }, entries))
    }
}

fn next<T>(numbered: &BTreeMap<u32, T>) -> u32 {
    numbered.last_key_value().map_or(1, |(last, _)| last + 1)
}
