//! What the controller keeps of a job: a JSON document, under `job/NAME`. A snapshot has one too.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use logmill_broker::Client;
use logmill_broker::security::User;
use logmill_protocol::ids::NodeId;
use logmill_sql::plan::Operator;
use logmill_sql::{JobPlan, SqlError};
use logmill_wasm::Module;
use serde::{Deserialize, Serialize};

use super::modules::Modules;
use super::scaling::Scaled;
use super::transform::Transform;
use crate::Error;
use crate::fault::Fault;
use crate::names::JobName;
use crate::status::{Counts, JobState, JobStatus, TransformStatus};
use crate::task::{Guard, Report, Tenure};

const KEY_PREFIX: &str = "job/";
pub(super) const SNAPSHOT_PREFIX: &str = "snapshot/";
const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Definition {
    version: u32,
    sql: String,
    params: BTreeMap<String, String>,
    /// Ids, by the name of the file in the SQL. A transform's has the empty name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) modules: BTreeMap<String, String>,
    /// With this, there is no SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) transform: Option<Transform>,
    /// `None` for a job that should be running.
    pub(super) ending: Option<Ending>,
    /// Who deployed it last. `None` for the anonymous user on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    user: Option<User>,
    /// The node that owns the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) node: Option<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) scaled: Option<Scaled>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ending {
    /// `None` if the job finished or is paused.
    pub(super) failure: Option<String>,
    pub(super) counts: Counts,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_paused: bool,
}

impl Ending {
    pub(super) fn state(&self) -> JobState {
        match self.failure {
            Some(_) => JobState::Failed,
            None if self.is_paused => JobState::Paused,
            None => JobState::Finished,
        }
    }
}

/// Returns once this node knows every change that the cluster has made.
pub(super) fn sync(client: &Client) -> Result<(), Fault> {
    client
        .sync()
        .map_err(|error| Fault::Transient(format!("the cluster's controller cannot be reached: {error}")))
}

pub(super) fn source_topics(plan: &JobPlan) -> Vec<String> {
    let topic = |operator: &Operator| match operator {
        Operator::Source(source) if source.folder.is_none() => Some(source.topic.clone()),
        _ => None,
    };
    plan.nodes.iter().filter_map(|node| topic(&node.operator)).collect()
}

fn overtaken(name: &JobName) -> Fault {
    Fault::Transient(format!("job {name} was changed or taken over by another node meanwhile"))
}

impl Definition {
    pub(super) fn new(sql: &str, params: &BTreeMap<String, String>) -> Self {
        Self {
            version: VERSION,
            sql: sql.to_owned(),
            params: params.clone(),
            modules: BTreeMap::new(),
            transform: None,
            ending: None,
            user: None,
            node: None,
            scaled: None,
        }
    }

    pub(super) fn deployed_by(self, user: Option<&User>) -> Self {
        Self { user: user.filter(|user| **user != User::default()).cloned(), ..self }
    }

    pub(super) fn user(&self) -> User {
        self.user.clone().unwrap_or_default()
    }

    pub(super) fn tenure<'a>(&self, guard: Guard<'a>, seats: Vec<NodeId>) -> Tenure<'a> {
        Tenure { guard, seats, definition: self.encode().into(), owner: self.user() }
    }

    /// With the modules that the cluster holds.
    pub(super) fn plan(&self, modules: &Modules) -> Result<JobPlan, Fault> {
        let loaded = self.modules.iter().map(|(file, id)| Ok((file.as_str(), modules.load(id)?)));
        self.plan_with(&loaded.collect::<Result<_, Fault>>()?)
            .map_err(|error| Fault::Fatal(error.to_string()))
    }

    /// `loaded` has each of [`Self::modules`], under the same name.
    pub(super) fn plan_with(&self, loaded: &BTreeMap<&str, Module>) -> Result<JobPlan, SqlError> {
        match &self.transform {
            Some(transform) => Ok(transform.plan(&self.modules[""], loaded[""].clone())),
            None => logmill_sql::plan_with(&self.sql, &self.params, &|file| {
                loaded.get(file).cloned().ok_or_else(|| "it is not among the request's modules".to_owned())
            }),
        }
    }

    /// The ids of the modules that any job or snapshot has. `None` if one of those cannot be read.
    pub(super) fn modules_in_use(client: &Client) -> Option<BTreeSet<String>> {
        let mut used = BTreeSet::new();
        for (_, document) in
            [KEY_PREFIX, SNAPSHOT_PREFIX].into_iter().flat_map(|prefix| client.documents(prefix))
        {
            used.extend(Self::decode(&document).ok()?.modules.into_values());
        }
        Some(used)
    }

    pub(super) fn ended(&self, ending: Option<Ending>) -> Self {
        Self { ending, ..self.clone() }
    }

    /// The topics that it reads; none if it cannot be planned.
    pub(super) fn reads(&self, modules: &Modules) -> Vec<String> {
        match &self.transform {
            Some(transform) => vec![transform.input.clone()],
            None => self.plan(modules).map_or_else(|_| Vec::new(), |plan| source_topics(&plan)),
        }
    }

    pub(super) fn workers(&self, plan: &JobPlan) -> usize {
        let chosen = self.scaled.as_ref().map_or(1, |scaled| scaled.workers);
        chosen.clamp(plan.parallelism.least, plan.parallelism.most)
    }

    /// What is known of a job with no task. `None` if it should be running.
    pub(super) fn report(&self, name: &JobName) -> Option<Report> {
        self.ending
            .clone()
            .map(|ending| Report::bare(name.to_string(), ending.state(), ending.failure, ending.counts))
    }

    /// Adds what a task does not know.
    pub(super) fn complete(&self, status: JobStatus) -> JobStatus {
        JobStatus {
            transform: self.transform.as_ref().map(|transform| TransformStatus {
                input: transform.input.clone(),
                outputs: transform.outputs.clone(),
                module: self.modules[""].clone(),
            }),
            owner: self.user.as_ref().filter(|user| !user.is_anonymous()).map(|user| user.name.to_string()),
            node: self.node.map(|node| node.0),
            scaling: self.scaled.as_ref().map(|scaled| scaled.reason.clone()),
            ..status
        }
    }

    /// For a job whose owner cannot be asked, for this reason.
    pub(super) fn bare_status(&self, name: &JobName, reason: &Error) -> JobStatus {
        let running =
            || Report::bare(name.to_string(), JobState::Running, Some(reason.to_string()), Counts::default());
        let status = self.report(name).unwrap_or_else(running).status;
        self.complete(JobStatus { restoring: self.ending.is_none(), ..status })
    }

    pub(super) fn names(client: &Client) -> BTreeSet<String> {
        client.documents(KEY_PREFIX).into_iter().map(|(key, _)| key[KEY_PREFIX.len()..].to_owned()).collect()
    }

    /// As this node knows it.
    pub(super) fn read(client: &Client, name: &JobName) -> Result<Option<Self>, Fault> {
        let decoded = client.document(&format!("{KEY_PREFIX}{name}")).map(|document| Self::decode(&document));
        decoded
            .transpose()
            .map_err(|reason| Fault::Fatal(format!("the definition of job {name} cannot be read: {reason}")))
    }

    /// Fails unless the cluster holds `expected` now. Gives its bytes.
    fn find(client: &Client, name: &JobName, expected: Option<&Self>) -> Result<Option<Bytes>, Fault> {
        sync(client)?;
        let found = client.document(&format!("{KEY_PREFIX}{name}"));
        let is_expected = found.as_deref().map(Self::decode) == expected.cloned().map(Ok);
        if is_expected { Ok(found) } else { Err(overtaken(name)) }
    }

    pub(super) fn check(client: &Client, name: &JobName, expected: Option<&Self>) -> Result<(), Fault> {
        Self::find(client, name, expected).map(drop)
    }

    /// Changes nothing unless the cluster holds `old`.
    pub(super) fn replace(
        client: &Client,
        name: &JobName,
        old: Option<&Self>,
        new: Option<&Self>,
    ) -> Result<(), Fault> {
        let (old, new) = (Self::find(client, name, old)?, new.map(|new| new.encode().into()));
        match client.swap_document(&format!("{KEY_PREFIX}{name}"), old, new) {
            Ok(true) => sync(client),
            Ok(false) => Err(overtaken(name)),
            Err(refusal) => Err(Fault::refused("the job's definition cannot be stored", &refusal)),
        }
    }

    pub(super) fn store_snapshot(&self, client: &Client, id: &str) -> Result<(), Fault> {
        let query = Self { ending: None, node: None, scaled: None, ..self.clone() };
        let stored = client.put_document(&format!("{SNAPSHOT_PREFIX}{id}"), query.encode().into());
        stored.map_err(|refusal| Fault::refused("the snapshot's query cannot be stored", &refusal))
    }

    pub(super) fn of_snapshot(client: &Client, id: &str) -> Result<Option<Self>, Error> {
        let found = client.document(&format!("{SNAPSHOT_PREFIX}{id}"));
        let decoded = found.map(|document| Self::decode(&document)).transpose();
        decoded
            .map_err(|reason| Error::Invalid(format!("the query of snapshot {id} cannot be read: {reason}")))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("every key is a string")
    }

    pub(super) fn decode(document: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(document).map_err(|error| error.to_string())? {
            Versioned { version: VERSION } => {
                serde_json::from_slice(document).map_err(|error| error.to_string())
            }
            Versioned { version } => {
                Err(format!("it has format version {version}, and this Logmill reads version {VERSION}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"{"version":1,"sql":"SELECT ${n}","params":{"n":"1"},"ending":{"failure":"why","counts":"#,
        r#"{"records_in":5,"records_out":0,"late_records":0,"dead_letters":0,"skipped_records":0}}}"#
    );

    #[test]
    fn a_definition_keeps_its_bytes() {
        let mut definition = Definition::new("SELECT ${n}", &[("n".into(), "1".into())].into());
        let counts = Counts { records_in: 5, ..Counts::default() };
        definition.ending = Some(Ending { failure: Some("why".into()), counts, is_paused: false });
        assert_eq!(definition.encode(), STORED.as_bytes());
        assert_eq!(Definition::decode(STORED.as_bytes()), Ok(definition));
    }

    #[test]
    fn a_transform_keeps_its_bytes() {
        let stored = concat!(
            r#"{"version":1,"sql":"","params":{},"modules":{"":"ab"},"transform":{"input":"in","outputs":["out"],"#,
            r#""variables":{"A":"b"},"start":{"after_start":2},"watermark_delay_ms":5},"ending":null}"#
        );
        assert_eq!(Definition::decode(stored.as_bytes()).unwrap().encode(), stored.as_bytes());
    }

    #[test]
    fn an_owner_and_a_scale_keep_their_bytes() {
        let stored = r#"{"version":1,"sql":"","params":{},"ending":null,"user":{"name":"ann","host":"10.0.0.1"},"node":2,"scaled":{"workers":4,"reason":"why"}}"#;
        assert_eq!(Definition::decode(stored.as_bytes()).unwrap().encode(), stored.as_bytes());
    }

    #[test]
    fn a_newer_definition_is_refused() {
        assert!(Definition::decode(br#"{"version":2}"#).unwrap_err().contains("version 2"));
    }
}
