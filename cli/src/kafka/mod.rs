//! A small blocking Kafka client for the admin commands. It assumes nothing that is Logmill's own.
//!
//! The first contact fails at once, since a wrong address is the likely cause. From then on a failure
//! that may pass is tried again for `RETRY_TIME_MAX`, each time on new connections and fresh routes.

mod connection;
mod consumer;
mod error;
mod offsets;
mod producer;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use logmill_protocol::messages::metadata_request::MetadataRequestTopic;
use logmill_protocol::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use logmill_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use logmill_protocol::{ErrorCode, wire_text};

pub(crate) use connection::{Connection, REQUEST_TIMEOUT_MS};
pub(crate) use consumer::{Consumer, Cursor};
pub(crate) use error::{Refused, check, code_of};
pub(crate) use offsets::{Isolation, Offsets};
pub(crate) use producer::{NewRecord, Producer};

use crate::address::Address;
use crate::credentials::Credentials;

const RETRY_TIME_MAX: Duration = Duration::from_secs(30);
const PAUSE_MIN: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// Kafka reports a topic as unknown while it creates it.
const AUTO_CREATION_TIME_MAX: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) enum Coordinator {
    Group = 0,
    Transaction = 1,
}

/// What a leader said about each partition that it was asked about.
pub(crate) type Answers<T> = Vec<(i32, Result<T, Refused>)>;

pub(crate) struct Client {
    seeds: Vec<String>,
    credentials: Credentials,
    /// By address.
    connections: HashMap<String, Connection>,
    /// Addresses by node id.
    nodes: BTreeMap<i32, String>,
    /// Each partition's leader, by topic.
    leaders: HashMap<String, Vec<i32>>,
}

impl Client {
    pub(crate) fn connect(seeds: &[Address], credentials: Credentials) -> Result<Self> {
        let mut client = Self {
            seeds: seeds.iter().map(Address::to_string).collect(),
            credentials,
            connections: HashMap::new(),
            nodes: BTreeMap::new(),
            leaders: HashMap::new(),
        };
        // A listener that wants a login answers the first request, and hangs up at the second.
        match client.metadata(Some(&[]), false) {
            Err(error) if error.downcast_ref().is_some_and(error::Unreachable::has_hung_up) => {
                bail!("{error:#}; if it needs a login or a certificate, give --user or --tls-cert")
            }
            Err(error) if error::may_pass(&error) => {
                bail!("{error:#}; start one with `logmill start`, or give its Kafka address with --brokers")
            }
            outcome => outcome.map(drop)?,
        }
        Ok(client)
    }

    /// Runs `attempt` until it works, fails for good or runs out of time.
    fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (mut first_failure, mut pause) = (None, PAUSE_MIN);
        loop {
            let error = match attempt(self) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.connections.clear();
            self.leaders.clear();
            if !error::may_pass(&error) {
                return Err(error);
            }
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= RETRY_TIME_MAX {
                bail!("{error:#}; gave up after {} s", RETRY_TIME_MAX.as_secs());
            }
            std::thread::sleep(pause);
            pause = PAUSE_MAX.min(2 * pause);
        }
    }

    pub(crate) fn ask_any<T>(&mut self, mut ask: impl FnMut(&mut Connection) -> Result<T>) -> Result<T> {
        self.retrying(|client| ask(client.any_node()?))
    }

    pub(crate) fn ask_controller<T>(
        &mut self,
        mut ask: impl FnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        self.retrying(|client| {
            let controller = client.metadata(Some(&[]), false)?.controller_id;
            ask(client.node(controller.0)?)
        })
    }

    /// Asks every broker, and joins their answers.
    pub(crate) fn ask_all<T>(
        &mut self,
        mut ask: impl FnMut(&mut Connection) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        self.retrying(|client| {
            let mut answers = Vec::new();
            for broker in client.metadata(Some(&[]), false)?.brokers {
                answers.extend(ask(client.node(broker.node_id.0)?)?);
            }
            Ok(answers)
        })
    }

    pub(crate) fn ask_coordinator<T>(
        &mut self,
        kind: Coordinator,
        key: &str,
        mut ask: impl FnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let find = FindCoordinatorRequest::default().with_key(wire_text(key)).with_key_type(kind as i8);
        self.retrying(|client| {
            let found = client.any_node()?.call(&find)?;
            check(found.error_code, found.error_message.as_ref())?;
            ask(client.connection(&Address::join(&found.host, found.port))?)
        })
    }

    /// Asks each partition's leader. A partition that has been answered is not asked about again.
    pub(crate) fn ask_leaders<T>(
        &mut self,
        topic: &str,
        partitions: &[i32],
        mut ask: impl FnMut(&mut Connection, &[i32]) -> Result<Answers<T>>,
    ) -> Result<BTreeMap<i32, T>> {
        let mut answered = BTreeMap::new();
        self.retrying(|client| {
            let mut by_leader = BTreeMap::<i32, Vec<i32>>::new();
            for &partition in partitions.iter().filter(|partition| !answered.contains_key(*partition)) {
                by_leader.entry(client.leader(topic, partition)?).or_default().push(partition);
            }
            let mut refusal = None;
            for (leader, led) in by_leader {
                for (partition, answer) in ask(client.node(leader)?, &led)? {
                    match answer {
                        Ok(answer) => drop(answered.insert(partition, answer)),
                        Err(refused) => refusal = refusal.or(Some((partition, refused))),
                    }
                }
            }
            refusal
                .map_or(Ok(()), |(partition, refused)| Err(refused).context(format!("partition {partition}")))
        })?;
        match partitions.iter().find(|partition| !answered.contains_key(*partition)) {
            Some(partition) => bail!("the broker's answer leaves out partition {partition}"),
            None => Ok(answered),
        }
    }

    pub(crate) fn topics(&mut self) -> Result<Vec<MetadataResponseTopic>> {
        self.retrying(|client| Ok(client.metadata(None, false)?.topics))
    }

    /// A topic's partitions, in order.
    pub(crate) fn partitions(&mut self, topic: &str) -> Result<Vec<MetadataResponsePartition>> {
        self.retrying(|client| client.look_up(topic, false)?.ok_or_else(no_such_topic))
    }

    /// The partitions of `chosen`, which must exist, or else all of the topic's.
    pub(crate) fn choose_partitions(&mut self, topic: &str, chosen: &[i32]) -> Result<Vec<i32>> {
        let all = 0..self.partitions(topic)?.len() as i32;
        if let Some(missing) = chosen.iter().find(|partition| !all.contains(partition)) {
            bail!("there is no partition {missing}; the last is {}", all.end - 1);
        }
        Ok(all.filter(|partition| chosen.is_empty() || chosen.contains(partition)).collect())
    }

    /// Lets the cluster create a topic, if it is set up to.
    pub(crate) fn auto_create(&mut self, topic: &str) -> Result<()> {
        let start = Instant::now();
        while self.retrying(|client| client.look_up(topic, true))?.is_none() {
            if start.elapsed() >= AUTO_CREATION_TIME_MAX {
                bail!("there is no such topic; create it with `logmill topic create`");
            }
            std::thread::sleep(5 * PAUSE_MIN);
        }
        Ok(())
    }

    pub(crate) fn has_topic(&mut self, topic: &str) -> Result<bool> {
        Ok(self.retrying(|client| client.look_up(topic, false))?.is_some())
    }

    fn look_up(&mut self, topic: &str, create: bool) -> Result<Option<Vec<MetadataResponsePartition>>> {
        let mut found = only(self.metadata(Some(&[topic]), create)?.topics)?;
        if found.error_code == ErrorCode::UnknownTopicOrPartition.code() {
            return Ok(None);
        }
        check(found.error_code, None)?;
        found.partitions.sort_by_key(|partition| partition.partition_index);
        self.leaders.insert(topic.to_owned(), found.partitions.iter().map(|each| each.leader_id.0).collect());
        Ok(Some(found.partitions))
    }

    fn leader(&mut self, topic: &str, partition: i32) -> Result<i32> {
        if !self.leaders.contains_key(topic) {
            self.look_up(topic, false)?.ok_or_else(no_such_topic)?;
        }
        let leader = self.leaders[topic].get(partition as usize);
        leader.copied().with_context(|| format!("there is no partition {partition}"))
    }

    fn metadata(&mut self, topics: Option<&[&str]>, create: bool) -> Result<MetadataResponse> {
        let named = |name: &&str| MetadataRequestTopic::default().with_name(Some(wire_text(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(named).collect()))
            .with_allow_auto_topic_creation(create);
        let answer = self.any_node()?.call(&request)?;
        self.nodes = answer
            .brokers
            .iter()
            .map(|node| (node.node_id.0, Address::join(&node.host, node.port)))
            .collect();
        Ok(answer)
    }

    fn any_node(&mut self) -> Result<&mut Connection> {
        if self.connections.is_empty() {
            let known: Vec<String> = self.seeds.iter().chain(self.nodes.values()).cloned().collect();
            let mut outcome = Err(anyhow!("--brokers names no broker"));
            for address in &known {
                outcome = outcome.or_else(|_| self.connection(address).map(drop));
            }
            outcome?;
        }
        Ok(self.connections.values_mut().next().expect("one is open"))
    }

    fn node(&mut self, id: i32) -> Result<&mut Connection> {
        let Some(address) = self.nodes.get(&id).cloned() else {
            return Err(Refused::from(ErrorCode::LeaderNotAvailable).into());
        };
        self.connection(&address)
    }

    fn connection(&mut self, address: &str) -> Result<&mut Connection> {
        Ok(match self.connections.entry(address.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(Connection::open(address, &self.credentials)?),
        })
    }
}

/// The indexes of those that have a leader.
pub(crate) fn with_leader(partitions: &[MetadataResponsePartition]) -> Vec<i32> {
    partitions.iter().filter(|each| each.leader_id.0 >= 0).map(|each| each.partition_index).collect()
}

/// The one result in the answer to a request about one thing.
pub(crate) fn only<T>(results: Vec<T>) -> Result<T> {
    results.into_iter().next().context("the broker's answer is empty")
}

/// Final, unlike the same error code from a leader, which may only be behind.
pub(crate) fn no_such_topic() -> anyhow::Error {
    anyhow!(Refused::from(ErrorCode::UnknownTopicOrPartition).to_string())
}
