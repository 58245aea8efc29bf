//! The topics that a job writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_broker::{Client, Topic};
use logmill_sql::plan::{Format, JobPlan, Operator, Sink};

use crate::fault::Fault;
use crate::format::sql_name;
use crate::log;
use crate::names::{JobName, logs_topic};
use crate::operator::keeps_rows;
use crate::output::Destination;
use crate::state::wire::fingerprint;

const STATE: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    // Only full segments are compacted, so this bounds what a restore reads beyond the state itself.
    ("segment.bytes", "67108864"),
    // Compaction keeps tombstones and markers this long, and so a restore may take this long to read the topic.
    ("delete.retention.ms", "600000"),
];
/// Nothing leaves an outbox until the job trims it.
const OUTBOX: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("segment.bytes", "67108864"),
];

const LOGS: &[(&str, &str)] =
    &[("cleanup.policy", "delete"), ("retention.bytes", "16777216"), ("segment.bytes", "4194304")];

/// An outbox is named for all that gives its records their meaning. The target's address is no part of that, so
/// rows that wait for a wrong address go to the corrected one.
fn topic_of(job: &JobName, sink: &Sink) -> String {
    if sink.external.is_none() {
        return sink.topic.clone();
    }
    let mut meaning = format!("{} {}", sink.table, sink.format.name());
    for schema in [&sink.value_schema].into_iter().chain(sink.key.as_ref().map(|key| &key.schema)) {
        meaning.push(';');
        meaning.extend(
            schema.fields().iter().map(|field| format!(" {} {}", field.name(), sql_name(field.data_type()))),
        );
    }
    if let Format::Avro(options) = &sink.format {
        meaning += &options.schema;
    }
    job.outbox_topic(fingerprint(meaning.as_bytes()))
}

pub(crate) fn written_by(name: &JobName, plan: &JobPlan) -> BTreeMap<Destination, String> {
    let mut topics = BTreeMap::from([
        (Destination::State, name.state_topic()),
        (Destination::DeadLetters, name.dead_letter_topic()),
    ]);
    for (place, node) in plan.nodes.iter().enumerate() {
        match &node.operator {
            Operator::Sink(sink) => topics.insert(Destination::Sink(place), topic_of(name, sink)),
            Operator::Transform(_) => topics.insert(Destination::Logs, logs_topic(name.as_str())),
            other if keeps_rows(other) => topics.insert(Destination::Late, name.late_topic()),
            _ => None,
        };
    }
    topics
}

/// Finds the topics, and creates those that are missing and that `may_create` allows.
pub(super) fn open(
    client: &Client,
    job: &JobName,
    plan: &JobPlan,
    may_create: impl Fn(Destination) -> bool,
) -> Result<BTreeMap<Destination, Arc<Topic>>, Fault> {
    let open = |destination, name: &str| match client.topic(name) {
        Some(topic) => check(plan, destination, &topic).map(|()| topic),
        None if may_create(destination) => create(client, plan, destination, name),
        None if destination == Destination::State => Err(state_is_lost(name)),
        None if sink(plan, destination).is_some_and(|sink| sink.external.is_some()) => {
            Err(Fault::Fatal(format!(
                "topic {name}, which held rows on their way out, was deleted; deploy the job again to go on without them"
            )))
        }
        None => {
            Err(Fault::Fatal(format!("sink topic {name} was deleted; deploy the job again to create it")))
        }
    };
    written_by(job, plan)
        .into_iter()
        .map(|(destination, name)| Ok((destination, open(destination, &name)?)))
        .collect()
}

pub(crate) fn state_is_lost(topic: &str) -> Fault {
    Fault::Fatal(format!(
        "topic {topic}, which held the job's state, was deleted; delete the job to start afresh"
    ))
}

pub(crate) fn sink(plan: &JobPlan, destination: Destination) -> Option<&Sink> {
    let Destination::Sink(place) = destination else { return None };
    if let Operator::Sink(sink) = &plan.nodes[place].operator { Some(sink) } else { None }
}

/// Refuses a topic that would take none of the job's records.
pub(crate) fn check(plan: &JobPlan, destination: Destination, topic: &Topic) -> Result<(), Fault> {
    let has_keys =
        destination == Destination::State || sink(plan, destination).is_some_and(|sink| sink.key.is_some());
    if topic.is_internal() {
        Err(Fault::Fatal(format!("topic {} belongs to the broker, and a job cannot write it", topic.name)))
    } else if topic.config.compact && !has_keys {
        Err(Fault::Fatal(format!("topic {} is compacted, and the job's records have no key", topic.name)))
    } else {
        Ok(())
    }
}

fn create(
    client: &Client,
    plan: &JobPlan,
    destination: Destination,
    name: &str,
) -> Result<Arc<Topic>, Fault> {
    match sink(plan, destination) {
        None if destination == Destination::State => log::create_own(client, name, STATE),
        None if destination == Destination::Logs => log::create_own(client, name, LOGS),
        None => log::create_own(client, name, &[("cleanup.policy", "delete")]),
        Some(sink) if sink.external.is_some() => log::create_own(client, name, OUTBOX),
        Some(sink) => {
            // A transform writes each record to the partition that it came from.
            let partitions = plan.nodes.iter().find_map(|node| match &node.operator {
                Operator::Transform(transform) => Some(client.topic(&transform.input)?.partitions),
                _ => None,
            });
            log::create(client, name, partitions, if sink.is_upsert { log::COMPACTED } else { &[] })
        }
    }
}

pub(crate) fn create_state(client: &Client, job: &JobName) -> Result<Arc<Topic>, Fault> {
    log::create_own(client, &job.state_topic(), STATE)
}

/// After this long, compaction may have dropped the tombstone of an entry that was read earlier.
pub(crate) fn check_read_in_time(client: &Client, topic: &Topic, started_ms: u64) -> Result<(), Fault> {
    if (client.now().steady_ms - started_ms) as i64 > topic.config.delete_retention_ms {
        return Err(Fault::Transient(format!(
            "reading topic {} takes longer than its delete.retention.ms",
            topic.name
        )));
    }
    Ok(())
}
