//! Brings a task to where its job last committed.
//!
//! The order matters: the previous owner is fenced, which settles its open transaction, and only then is
//! the state read.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use logmill_broker::security::User;
use logmill_broker::{Client, Interrupt, Topic, TransactionalProducer};
use logmill_protocol::ids::{NodeId, PartitionId};
use logmill_sql::plan::JobPlan;

use super::conduit::{Conduit, Producer};
use super::crew::Posting;
use super::deliver::Delivery;
use super::team::Crews;
use super::transaction::Transaction;
use super::{COMMIT_INTERVAL_MS, Hire, Lease, RunId, Task, topics, watchdog};
use crate::engine::Engine;
use crate::fault::Fault;
use crate::log::{self, for_each_record};
use crate::names::JobName;
use crate::output::Destination;
use crate::outside::{self, Folders, Io, Outbox, files};
use crate::parallel::{Layout, Lead, Shares};
use crate::permit::Permit;
use crate::retry::patiently;
use crate::state::wire::Malformed;
use crate::supervisor::Host;

pub(crate) enum Occasion<'a> {
    /// After a restart or a fault. Input that has been lost is an error.
    Resume,
    /// Input that has been lost is passed over, and told in `notices`.
    Deploy { is_new: bool, notices: &'a mut Vec<String> },
}

/// Fails unless the caller is still the one that should write for a job.
pub(crate) type Guard<'a> = &'a dyn Fn() -> Result<(), Fault>;

/// On what terms a task runs.
pub(crate) struct Tenure<'a> {
    pub(crate) guard: Guard<'a>,
    /// The node of each worker. The first is this one.
    pub(crate) seats: Vec<NodeId>,
    /// For the other nodes to plan.
    pub(crate) definition: Bytes,
    pub(crate) owner: User,
}

/// Takes over a job's transactional id, which aborts whatever its last owner left open.
///
/// The first check spares a rightful owner. The second is what makes it safe: whoever takes the job after that
/// check fences after it too.
pub(crate) fn fence(client: &Client, name: &JobName, guard: Guard) -> Result<TransactionalProducer, Fault> {
    guard()?;
    let producer = patiently(|| client.transactional_producer(&name.group()));
    let producer = producer
        .map_err(|error| Fault::Transient(format!("the job's transactions cannot be taken over: {error}")))?;
    guard().map(|()| producer)
}

impl Task {
    pub(crate) fn open(
        host: &Host,
        name: &JobName,
        plan: &JobPlan,
        Tenure { guard, seats, definition, owner }: Tenure,
        mut occasion: Occasion,
        interrupt: &Interrupt,
    ) -> Result<Self, Fault> {
        let (Host { client, folders, registry, .. }, now) = (host, host.client.now());
        // A job that lacks a right loses nothing, and goes on once it has it.
        let permit = Permit::to_run(&owner, name, plan);
        permit.check(client).map_err(Fault::Transient)?;
        let (plan, io) = (&registry.resolve(plan, true)?, Io::new(interrupt.clone()));
        let mut engine = Engine::within(plan, host.budget(), now.wall_ms)?;
        let is_new = matches!(occasion, Occasion::Deploy { is_new: true, .. });
        let producer = Lease(Producer::new(fence(client, name, guard)?));
        let topics = topics::open(client, name, plan, |destination| match destination {
            Destination::State => is_new,
            Destination::Sink(_) => !matches!(occasion, Occasion::Resume),
            Destination::DeadLetters | Destination::Late | Destination::Logs => true,
        })?;

        let started_ms = client.now().steady_ms;
        let snapshot = if seats.len() == 1 {
            read_state(host, plan, &seats, &topics[&Destination::State], interrupt)?.lead
        } else {
            let hire = &Hire { job: name.to_string(), definition, seats: seats.clone(), now_ms: now.wall_ms };
            let posting =
                Posting { run: RunId::new(client), hire, plan, topics: &topics, producer: Some(&producer.0) };
            let (crews, snapshot) = Crews::hire(host, posting, interrupt)?;
            engine.lead = Some(Lead::new(Box::new(crews), seats.len(), Layout::of(plan).stages()));
            snapshot
        };
        let deliveries = deliveries(client, plan, &topics, &io, folders)?;
        let mut transaction = Transaction::new(Conduit::Here(producer.0.clone()), topics, now.wall_ms);
        transaction.equip(plan, &io, folders);
        if !engine.restore(snapshot, &mut transaction)? && !is_new {
            return Err(topics::state_is_lost(&name.state_topic()));
        }
        let readers = place_sources(host, name, &mut engine, &mut transaction, &mut occasion, &io)?;
        engine.core.budget.watchdog = watchdog::start(client, interrupt);
        // Operators learn the restored watermarks before they see a row.
        engine.advance(&mut transaction)?;

        let commit_due_ms = client.now().steady_ms + COMMIT_INTERVAL_MS.start();
        let mut task = Self {
            client: client.clone(),
            name: name.clone(),
            group: name.group(),
            permit,
            records_before: engine.core.counts.records_in,
            restore_ms: client.now().steady_ms - started_ms,
            engine,
            transaction,
            producer,
            seats,
            commit_due_ms,
            changes_seen: None,
            interrupt: interrupt.clone(),
            readers,
            is_blocked: !deliveries.is_empty(),
            deliveries,
        };
        if !matches!(occasion, Occasion::Resume) {
            task.engine.flush(&mut task.transaction)?;
            task.commit()?;
        }
        Ok(task)
    }
}

/// Settles where each source of a restored engine goes on. Gives the readers of those that are files.
fn place_sources(
    Host { client, folders, registry, .. }: &Host,
    name: &JobName,
    engine: &mut Engine,
    transaction: &mut Transaction,
    occasion: &mut Occasion,
    io: &Io,
) -> Result<BTreeMap<usize, files::Reader>, Fault> {
    let mut readers = BTreeMap::new();
    for (place, source) in engine.sources.iter_mut().enumerate() {
        source.use_registry(registry);
        if let Some(folder) = &source.plan().folder {
            let key = [b"files", folder.path.as_bytes()].concat();
            let reader = files::Reader::new(source.plan(), folder, engine.notes.get(&key), io, folders)?;
            if engine.notes.get(&key).is_none() {
                engine.notes.put(&key, reader.listed(), transaction)?;
            }
            source.place_until(reader.end());
            readers.insert(place, reader);
            continue;
        }
        match occasion {
            Occasion::Resume if source.partitions.all.is_empty() => {
                return Err(topics::state_is_lost(&name.state_topic()));
            }
            Occasion::Resume => source.follow_restore(client)?,
            Occasion::Deploy { notices, .. } => source.place(client, notices)?,
        }
    }
    Ok(readers)
}

/// One for each outbox, however many statements write it.
fn deliveries(
    client: &Client,
    plan: &JobPlan,
    topics: &BTreeMap<Destination, Arc<Topic>>,
    io: &Io,
    folders: &Folders,
) -> Result<Vec<Delivery>, Fault> {
    let mut by_outbox = BTreeMap::new();
    for (destination, topic) in topics {
        if let Some(sink) = topics::sink(plan, *destination)
            && let Some(carrier) = outside::carrier(sink, io, folders)?
        {
            let outbox =
                Outbox { client: client.clone(), partition: PartitionId { topic: topic.id, index: 0 } };
            by_outbox.insert(&topic.name, Delivery::new(&sink.table, outbox, carrier));
        }
    }
    Ok(by_outbox.into_values().collect())
}

/// The entries of the lead, and of the workers on this node.
pub(super) fn read_state(
    Host { client, limits, folders, .. }: &Host,
    plan: &JobPlan,
    seats: &[NodeId],
    topic: &Topic,
    interrupt: &Interrupt,
) -> Result<Shares, Fault> {
    let here = Vec::from_iter((0..seats.len()).filter(|&worker| seats[worker] == client.node_id()));
    let mut shares = Shares::new(plan, seats.len(), here, *limits, &folders.spill);
    let (partition, started_ms) = (PartitionId { topic: topic.id, index: 0 }, client.now().steady_ms);
    let log = log::bounds(client, partition)?;
    let (mut next, mut wait_ms) = (log.log_start, 0);
    loop {
        let fetched = log::fetch(client, &[(partition, next)], wait_ms, interrupt)?.pop();
        let fetched = fetched.filter(|_| !interrupt.is_raised()).ok_or_else(watchdog::stopped)?;
        let fetched =
            fetched.map_err(|error| Fault::Transient(format!("the job's state cannot be read: {error}")))?;
        for_each_record(&fetched.batches, |record| {
            shares.replay(record.key.ok_or(Malformed)?, record.value)
        })?;
        topics::check_read_in_time(client, topic, started_ms)?;
        if fetched.next >= fetched.bounds.high_watermark.max(log.high_watermark) {
            return Ok(shares);
        }
        if fetched.next == next && wait_ms > 0 {
            return Err(Fault::Transient(format!("a transaction is open in topic {}", topic.name)));
        }
        (next, wait_ms) = (fetched.next, *COMMIT_INTERVAL_MS.end());
    }
}
