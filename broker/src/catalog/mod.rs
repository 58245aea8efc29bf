//! What every thread may know about the cluster: members, topics, leaders, altered settings and documents.
//!
//! Only the shard thread writes: the controller as it applies commands, and replication as leaders change.
//! Readers may be behind the shard, and the shard behind other nodes, so a partition's leader has the last word
//! on each request. Lists are sorted.

mod cluster;
mod documents;
mod place;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, RwLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
pub(crate) use cluster::Cluster;
use logmill_protocol::ids::{NodeId, PartitionId, TopicId};
pub(crate) use place::{Leader, Place};
use uuid::Uuid;

use crate::cluster::Placement;
use crate::metrics::Traffic;
use crate::security::stored::Access;
use crate::settings::{MOVE_RATES, Overrides, Scope, Settings, TopicConfig};

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub(crate) const TRANSACTIONS_TOPIC: &str = "__transaction_state";

type Map<K, V> = dashmap::DashMap<K, V, foldhash::fast::RandomState>;

/// A topic at one moment. A change makes a new one with the same id.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    pub partitions: i32,
    pub overrides: Overrides,
    pub config: TopicConfig,
    /// The replication factor that it was created with. `None` follows the size of the cluster.
    pub(crate) replicas: Option<u16>,
}

impl Topic {
    /// `overrides` must have been checked.
    pub(crate) fn new(
        name: &str,
        id: TopicId,
        partitions: i32,
        overrides: Overrides,
        node: &Settings,
    ) -> Self {
        let config = TopicConfig::resolve(&overrides, node);
        Self { name: name.into(), id, partitions, config, overrides, replicas: None }
    }

    pub fn partition(&self, index: i32) -> Option<PartitionId> {
        (0..self.partitions).contains(&index).then_some(PartitionId { topic: self.id, index })
    }

    pub(crate) fn all_partitions(&self) -> impl Iterator<Item = PartitionId> {
        (0..self.partitions).map(|index| PartitionId { topic: self.id, index })
    }

    /// Whether a coordinator keeps its state here.
    pub fn is_internal(&self) -> bool {
        is_internal(&self.name)
    }
}

pub(crate) fn is_internal(topic_name: &str) -> bool {
    matches!(topic_name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC)
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// The node that holds this copy.
    node_id: NodeId,
    cluster_id: OnceLock<Uuid>,
    by_name: Map<Arc<str>, Arc<Topic>>,
    by_id: Map<TopicId, Arc<Topic>>,
    /// From [`without_dots`] of each name to the name.
    lookalikes: Map<String, Arc<str>>,
    /// One for each partition of each topic.
    places: Map<TopicId, Vec<Place>>,
    cluster: RwLock<Arc<Cluster>>,
    /// The index of the controller's last entry that is in here.
    applied: AtomicU64,
    changes: AtomicU64,
    partition_count: AtomicUsize,
    /// A scope without overrides has no entry.
    overrides: Map<Scope, Overrides>,
    documents: RwLock<BTreeMap<String, Bytes>>,
    access: RwLock<Access>,
    traffic: Map<TopicId, Traffic>,
}

fn without_dots(name: &str) -> String {
    name.replace('.', "_")
}

impl Catalog {
    pub fn new(node_id: NodeId) -> Self {
        Self { node_id, ..Self::default() }
    }

    /// Nil until the cluster is founded, which is before the node serves.
    pub fn cluster_uuid(&self) -> Uuid {
        self.cluster_id.get().copied().unwrap_or_default()
    }

    /// As Kafka spells it: 22 characters of URL-safe base 64.
    pub fn cluster_id(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.cluster_uuid().as_bytes())
    }

    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.by_name.get(name).map(|topic| topic.clone())
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<Arc<Topic>> {
        self.by_id.get(&id).map(|topic| topic.clone())
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        let mut topics: Vec<_> = self.by_name.iter().map(|topic| topic.clone()).collect();
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        topics
    }

    /// The topic whose name equals `name` when `.` and `_` count as one character.
    pub fn lookalike(&self, name: &str) -> Option<Arc<str>> {
        self.lookalikes.get(&without_dots(name)).map(|name| name.clone())
    }

    /// Over all topics.
    pub fn partition_count(&self) -> usize {
        self.partition_count.load(Ordering::Relaxed)
    }

    pub fn node_id(&self) -> NodeId {
        self.node_id
    }

    pub fn cluster(&self) -> Arc<Cluster> {
        self.cluster.read().expect("no thread panics while it holds the members").clone()
    }

    pub fn applied(&self) -> u64 {
        self.applied.load(Ordering::Acquire)
    }

    /// Rises after every change.
    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub fn overrides(&self, scope: &Scope) -> Overrides {
        self.overrides.get(scope).map(|overrides| overrides.clone()).unwrap_or_default()
    }

    /// Those that have overrides.
    pub fn scopes(&self) -> Vec<Scope> {
        let mut scopes: Vec<_> = self.overrides.iter().map(|each| each.key().clone()).collect();
        scopes.sort_unstable();
        scopes
    }

    pub fn scope_count(&self) -> usize {
        self.overrides.len()
    }

    /// The node's settings as they stand, given those that it started with.
    pub fn settings(&self, at_start: &Settings) -> Settings {
        at_start.altered(self.overrides(&Scope::Node(self.node_id)), self.overrides(&Scope::Cluster))
    }

    /// The bytes a second at which this node may copy from `giver` for a new replica.
    pub fn move_rate(&self, at_start: &Settings, giver: NodeId) -> u64 {
        let givers =
            Settings::default().altered(self.overrides(&Scope::Node(giver)), self.overrides(&Scope::Cluster));
        let limits = [self.settings(at_start).rate(MOVE_RATES[0]), givers.rate(MOVE_RATES[1])];
        limits.into_iter().flatten().min().unwrap_or(u64::MAX)
    }

    pub fn traffic<T>(&self, id: TopicId, look: impl FnOnce(&Traffic) -> T) -> Option<T> {
        self.traffic.get(&id).map(|traffic| look(&traffic))
    }
}

/// For the shard alone.
impl Catalog {
    pub fn set_applied(&self, index: u64) {
        if self.applied.swap(index, Ordering::Release) != index {
            self.note_change();
        }
    }

    pub fn change_cluster(&self, change: impl FnOnce(&mut Cluster)) {
        let mut cluster = Cluster::clone(&self.cluster());
        change(&mut cluster);
        if cluster != *self.cluster() {
            *self.cluster.write().expect("no thread panics while it holds the members") = Arc::new(cluster);
            self.note_change();
        }
    }

    /// The first id stays.
    pub fn found(&self, cluster_id: Uuid) {
        self.cluster_id.get_or_init(|| cluster_id);
    }

    /// Adds a topic or replaces the one with its id. `added` places the partitions that are new.
    pub fn put_topic(&self, topic: Arc<Topic>, added: impl IntoIterator<Item = Placement>) {
        self.places.entry(topic.id).or_default().extend(added.into_iter().map(Place::new));
        self.traffic.entry(topic.id).or_default();
        self.lookalikes.insert(without_dots(&topic.name), topic.name.clone());
        let before = self.by_id.insert(topic.id, topic.clone()).map_or(0, |old| old.partitions);
        self.partition_count.fetch_add((topic.partitions - before) as usize, Ordering::Relaxed);
        // The name comes last, so that whoever finds a topic by name also finds it by id.
        self.by_name.insert(topic.name.clone(), topic);
    }

    pub fn remove_topic(&self, topic: &Topic) {
        self.by_name.remove(&topic.name);
        self.by_id.remove(&topic.id);
        self.lookalikes.remove(&without_dots(&topic.name));
        self.places.remove(&topic.id);
        self.traffic.remove(&topic.id);
        self.partition_count.fetch_sub(topic.partitions as usize, Ordering::Relaxed);
    }

    pub fn put_overrides(&self, scope: Scope, overrides: Overrides) {
        if overrides.is_empty() {
            self.overrides.remove(&scope);
        } else {
            self.overrides.insert(scope, overrides);
        }
    }
}
