//! Copies of a job's state and offsets, from which another job can start.
//!
//! A snapshot is a compacted topic with the records of the job's state topic, written in one transaction. The
//! controller holds its query, which says what those records mean.

use std::collections::HashMap;
use std::sync::Arc;

use logmill_broker::{Client, Topic, TransactionalProducer};
use logmill_protocol::batch::BatchBuilder;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_sql::plan::{JobPlan, Node, Operator, OperatorId};

use super::definition::{Definition, SNAPSHOT_PREFIX};
use super::job::Job;
use super::{Jobs, update};
use crate::Error;
use crate::fault::Fault;
use crate::log;
use crate::names::{JobName, SNAPSHOT_TOPIC_PREFIX};
use crate::operator::keeps_rows;
use crate::retry::patiently;
use crate::state::Owner;
use crate::status::Deployment;
use crate::task::{self, Guard, topics};

const BATCH_BYTES: usize = 512 << 10;

/// A snapshot that suits a new job.
pub(super) struct Seed {
    topic: Arc<Topic>,
    /// Its query, under the new job's ids.
    pub(super) plan: JobPlan,
    owners: HashMap<Owner, Owner>,
}

fn topic_of(id: &str) -> String {
    format!("{SNAPSHOT_TOPIC_PREFIX}{id}")
}

impl Jobs {
    /// The job runs on meanwhile.
    pub(super) fn snapshot(&self, job: &Job) -> Result<String, Error> {
        let (client, state) = (&self.host.client, job.name.state_topic());
        for (key, _) in client.documents(SNAPSHOT_PREFIX) {
            if client.topic(&topic_of(&key[SNAPSHOT_PREFIX.len()..])).is_none() {
                client
                    .delete_document(&key)
                    .map_err(|refusal| Fault::refused("a deleted snapshot's query stays", &refusal))?;
            }
        }
        let id = format!("{}-{}", job.name, client.now().wall_ms);
        let state = client.topic(&state).ok_or_else(|| topics::state_is_lost(&state))?;
        let target = log::create_own(client, &topic_of(&id), log::COMPACTED)?;
        let producer = patiently(|| client.transactional_producer("logmill.snapshot"));
        let producer =
            producer.map_err(|error| Fault::Transient(format!("no snapshot can be begun: {error}")));
        let copied = producer.and_then(|producer| copy(client, producer, &state, &target, &HashMap::new()));
        copied
            .and_then(|()| job.definition().store_snapshot(client, &id))
            .inspect_err(|_| drop(client.delete_topic(target.id)))?;
        Ok(id)
    }

    pub(super) fn seed(&self, id: &str, plan: &JobPlan, deployment: &mut Deployment) -> Result<Seed, Error> {
        let found =
            self.host.client.topic(&topic_of(id)).zip(Definition::of_snapshot(&self.host.client, id)?);
        let (topic, definition) =
            found.ok_or_else(|| Error::Invalid(format!("there is no snapshot {id:?}")))?;
        let refusal = |reason| Error::Conflict(format!("snapshot {id} does not suit this query: {reason}"));
        let mut old = definition
            .plan(&self.host.modules)
            .map_err(|error| refusal(format!("its own is no longer valid ({error})")))?;
        let reads_files =
            |node: &Node| matches!(&node.operator, Operator::Source(source) if source.folder.is_some());
        if old.nodes.iter().any(reads_files) {
            return Err(refusal("it is of a job that reads files".to_owned()));
        }
        let owners = rename(&mut old, plan);
        update::check(&old, plan, deployment).map_err(refusal)?;
        Ok(Seed { topic, plan: old, owners })
    }

    pub(super) fn plant(&self, seed: &Seed, name: &JobName, guard: Guard) -> Result<(), Fault> {
        let (client, producer) = (&self.host.client, task::fence(&self.host.client, name, guard)?);
        copy(client, producer, &seed.topic, &*topics::create_state(client, name)?, &seed.owners)
    }
}

/// An id comes from the operator's sink, and the new job may write others. So each operator with state that has
/// no namesake takes the id of the next such one of its kind.
fn rename(old: &mut JobPlan, new: &JobPlan) -> HashMap<Owner, Owner> {
    let is_alone = |node: &Node, other: &JobPlan| {
        keeps_rows(&node.operator) && other.nodes.iter().all(|each| each.id != node.id)
    };
    let kind = |id: &OperatorId| id.0.split(':').next().map(str::to_owned);
    let (mut free, mut owners) =
        (Vec::from_iter(new.nodes.iter().filter(|node| is_alone(node, old))), HashMap::new());
    for node in old.nodes.iter_mut().filter(|node| is_alone(node, new)) {
        if let Some(place) = free.iter().position(|each| kind(&each.id) == kind(&node.id)) {
            let id = free.remove(place).id.clone();
            owners.insert(Owner::operator(&node.id), Owner::operator(&id));
            node.id = id;
        }
    }
    owners
}

/// It reads until it has caught up, which is between two commits. The job's own entries, such as its counts, stay behind.
fn copy(
    client: &Client,
    mut producer: TransactionalProducer,
    from: &Topic,
    to: &Topic,
    owners: &HashMap<Owner, Owner>,
) -> Result<(), Fault> {
    let failure = |error| Fault::Transient(format!("topic {} cannot be written: {error}", to.name));
    let started_ms = client.now().steady_ms;
    let [source, target] = [from, to].map(|topic| PartitionId { topic: topic.id, index: 0 });
    let mut batch = BatchBuilder::default();
    log::read_to_end(client, source, Offset(0), |record| {
        let mut key = record.key.unwrap_or_default().to_vec();
        let owner = Owner::of_key(&key)?;
        owners.get(&owner).unwrap_or(&owner).put_into(&mut key);
        if batch.size() + BatchBuilder::record_bytes_max(Some(&key), record.value, &[]) > BATCH_BYTES {
            producer.send(target, std::mem::take(&mut batch)).map_err(failure)?;
        }
        if owner != Owner::JOB {
            batch.push(record.timestamp_ms, Some(&key), record.value, &[]);
        }
        Ok(())
    })?;
    topics::check_read_in_time(client, from, started_ms)?;
    producer.send(target, batch).and_then(|()| producer.commit("", &[])).map_err(failure)
}
