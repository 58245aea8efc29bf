//! The settings of a node. Its fields are fixed when it starts.
//!
//! Those that are only the default of a topic setting are rows of [`super::topic`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::definition::Values::{AnyOf, Boolean, Form, Int, Long, OneOf, Path, Principals, Text};
use super::definition::{Definition, Described, SettingError, Source, Synonym, Values, quotable};
use super::field::{Field, Names};
use super::{Overrides, topic};
use crate::controller::TOPIC_PARTITIONS_MAX;
use crate::security::{ClientAuth, sasl};

/// Sizes and durations stop here (1 PiB, or 35,000 years), so that sums of them cannot overflow.
const AMOUNT_MAX: i64 = 1 << 50;

/// Small, so that compaction keeps what a coordinator loads small.
const INTERNAL_SEGMENT_BYTES: u64 = 8 << 20;

/// The limits on copying for a new replica: of the node that copies, and of the one that it copies from.
pub(crate) const MOVE_RATES: [&str; 2] =
    ["follower.replication.throttled.rate", "leader.replication.throttled.rate"];

const fn amount_from(min: i64) -> Values {
    Long(min, AMOUNT_MAX)
}

/// Each row is `field: type, name, values, doc, default;`. The default may be left out.
macro_rules! settings {
    ($($field:ident: $kind:ty, $name:literal, $values:expr, $doc:literal $(, $default:expr)?;)*) => {
        /// Start from the default, and [`set`](Self::set) what the user gave.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(#[doc = $doc] pub(crate) $field: $kind,)*
            pub(crate) given: BTreeMap<&'static str, String>,
            /// Defaults for topics that beat `given`, strongest first.
            altered: Vec<(Source, Overrides)>,
        }

        impl Settings {
            fn from_given(given: BTreeMap<&'static str, String>) -> Self {
                let text = |name| given.get(name).or(DEFINITIONS[name].default.as_ref()).map(String::as_str);
                Self { $($field: Field::from_checked(text($name)),)* given, altered: Vec::new() }
            }
        }

        pub(super) fn own_definitions() -> Vec<Definition> {
            vec![$(Definition {
                name: $name,
                values: $values,
                default: None$(.or(Some($default.to_string())))?,
                doc: $doc,
            }),*].into_iter().chain(replica_definitions()).collect()
        }
    };
}

settings! {
    num_partitions: i32, "num.partitions", Int(1, TOPIC_PARTITIONS_MAX),
        "Partitions of a topic that is created without a count.", 1;
    auto_create_topics_enable: bool, "auto.create.topics.enable", Boolean,
        "Whether a client that asks for a missing topic may have it created.", true;
    delete_topic_enable: bool, "delete.topic.enable", Boolean,
        "Whether clients may delete topics.", true;

    listeners: Vec<String>, "listeners", Form("a list of NAME://HOST:PORT"),
        "Where to serve Kafka clients, in place of `--listen`. The names PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL choose that protocol.";
    advertised_listeners: Vec<String>, "advertised.listeners", Form("a list of NAME://HOST:PORT"),
        "The address that each listener's clients are told to use. Without it the one listened on.";
    listener_security_protocol_map: Vec<String>, "listener.security.protocol.map", Form("a list of NAME:PROTOCOL"),
        "The protocol of each listener that has another name.";
    ssl_certificate_location: Option<PathBuf>, "ssl.certificate.location", Path,
        "The node's certificate, followed by those that lead to its authority, in PEM.";
    ssl_key_location: Option<PathBuf>, "ssl.key.location", Path,
        "The certificate's private key, in PEM and not encrypted.";
    ssl_ca_location: Option<PathBuf>, "ssl.ca.location", Path,
        "The authorities that sign the certificates of clients and of other nodes, in PEM.";
    ssl_client_auth: ClientAuth, "ssl.client.auth", OneOf(ClientAuth::NAMES),
        "Whether clients of an SSL listener show a certificate, which names their user.", "none";
    ssl_principal_mapping_rules: String, "ssl.principal.mapping.rules", Form("a list of DEFAULT and RULE:pattern/replacement/"),
        "How a certificate's subject becomes a user's name. A rule may end in L or U, for lower or upper case.", "DEFAULT";
    sasl_enabled_mechanisms: Vec<String>, "sasl.enabled.mechanisms", AnyOf(sasl::MECHANISMS),
        "What the listeners with SASL offer.", sasl::MECHANISMS.join(",");
    connections_max_reauth_ms: u64, "connections.max.reauth.ms", amount_from(0),
        "How long a login with SASL holds, before the client must renew it. 0 is for ever.", 0;
    super_users: Names, "super.users", Principals,
        "Those who may do anything. With this set, all others may do only what ACLs allow.";
    allow_everyone_if_no_acl_found: bool, "allow.everyone.if.no.acl.found", Boolean,
        "Whether a resource that has no ACL is open to all users.", false;
    peer_tls: bool, "peer.tls", Boolean,
        "Whether nodes speak TLS to each other, and show their certificates.", false;
    peer_principals: Names, "peer.principals", Principals,
        "Whose certificates count as a node's. Without it those that name the same user as this node's.";
    http_tls: bool, "http.tls", Boolean,
        "Whether the HTTP port speaks TLS.", false;
    http_ssl_client_auth: ClientAuth, "http.ssl.client.auth", OneOf(ClientAuth::NAMES),
        "As `ssl.client.auth`, for the HTTP port.", "none";
    http_authentication_required: Option<bool>, "http.authentication.required", Boolean,
        "Whether HTTP refuses anonymous requests. Without it, it does if any listener does or `super.users` is set.";
    http_hosts: Vec<String>, "http.hosts", Form("a list of host names"),
        "Further names under which browsers may use an HTTP port that has neither TLS nor logins.";

    broker_rack: Option<String>, "broker.rack", Text,
        "The node's rack or zone. A partition's replicas go to as many as there are.";
    peer_timeout_ms: u64, "peer.timeout.ms", Long(300, 600_000),
        "How long another node may stay silent before it counts as down.", 1500;
    auto_leader_rebalance_enable: bool, "auto.leader.rebalance.enable", Boolean,
        "Whether this node hands partitions back to their preferred leaders.", true;
    leader_imbalance_check_interval_seconds: u64, "leader.imbalance.check.interval.seconds", Values::int_from(1),
        "The pause between looks for such partitions, and how long their preferred leader must have been up.", 5;

    log_cleaner_backoff_ms: u64, "log.cleaner.backoff.ms", amount_from(0),
        "The pause between looks for a partition to compact.", 15_000;
    log_cleaner_dedupe_buffer_size: Option<u64>, "log.cleaner.dedupe.buffer.size", amount_from(1 << 10),
        "Bytes of memory for the keys of one compaction pass. More keys take more passes. Without it 1/32 of `memory.bytes`.";
    log_retention_check_interval_ms: u64, "log.retention.check.interval.ms", amount_from(1),
        "The pause between looks for segments that are past their retention.", 300_000;

    socket_request_max_bytes: u64, "socket.request.max.bytes", Values::int_from(1),
        "The largest request. A larger one closes its connection.", 100 << 20;
    queued_max_request_bytes: Option<u64>, "queued.max.request.bytes", amount_from(1),
        "Bytes of requests in flight on the node. Connections wait when it is reached. Without it 1/16 of `memory.bytes`.";
    fetch_max_bytes: u64, "fetch.max.bytes", Values::int_from(1 << 10),
        "Bytes of records in one answer to a fetch. Its first batch may be larger.", 55 << 20;
    connections_max_idle_ms: u64, "connections.max.idle.ms", amount_from(1),
        "How long a connection may stay silent before it is closed.", 600_000;
    max_connections: u64, "max.connections", Values::int_from(1),
        "Client connections that may be open at once.", 15_000;
    num_network_threads: u64, "num.network.threads", Int(0, 1024),
        "Threads that serve connections. 0 chooses from the number of cores.", 0;

    offsets_topic_num_partitions: i32, "offsets.topic.num.partitions", Int(1, TOPIC_PARTITIONS_MAX),
        "Partitions of `__consumer_offsets`, read when that topic is created.", 8;
    offsets_topic_segment_bytes: u64, "offsets.topic.segment.bytes", Values::int_from(1 << 20),
        "The `segment.bytes` of `__consumer_offsets`, read when that topic is created.", INTERNAL_SEGMENT_BYTES;
    offsets_retention_minutes: u64, "offsets.retention.minutes", Values::int_from(1),
        "How long committed offsets outlive the last use of their group.", 7 * 24 * 60;
    offsets_retention_check_interval_ms: u64, "offsets.retention.check.interval.ms", amount_from(1),
        "The pause between looks for expired offsets.", 600_000;
    offset_metadata_max_bytes: u64, "offset.metadata.max.bytes", Int(0, i16::MAX as i32),
        "The longest metadata of a committed offset.", 4096;
    group_initial_rebalance_delay_ms: u64, "group.initial.rebalance.delay.ms", Values::int_from(0),
        "How long an empty classic group waits for more members before its first rebalance.", 3000;
    group_min_session_timeout_ms: u64, "group.min.session.timeout.ms", Values::int_from(0),
        "The shortest session timeout that a member of a classic group may ask for.", 6000;
    group_max_session_timeout_ms: u64, "group.max.session.timeout.ms", Values::int_from(0),
        "The longest session timeout that a member of a classic group may ask for.", 1_800_000;
    group_max_size: u64, "group.max.size", Values::int_from(1),
        "Members of one classic group.", 10_000;
    group_consumer_session_timeout_ms: u64, "group.consumer.session.timeout.ms", Values::int_from(1),
        "How long a member that uses `group.protocol=consumer` may stay silent.", 45_000;
    group_consumer_heartbeat_interval_ms: u64, "group.consumer.heartbeat.interval.ms", Values::int_from(1),
        "How often a member that uses `group.protocol=consumer` sends a heartbeat.", 5000;
    group_consumer_min_session_timeout_ms: u64, "group.consumer.min.session.timeout.ms", Values::int_from(1),
        "The least `consumer.session.timeout.ms` that a group may be given.", 45_000;
    group_consumer_max_session_timeout_ms: u64, "group.consumer.max.session.timeout.ms", Values::int_from(1),
        "The most `consumer.session.timeout.ms` that a group may be given.", 60_000;
    group_consumer_min_heartbeat_interval_ms: u64, "group.consumer.min.heartbeat.interval.ms", Values::int_from(1),
        "The least `consumer.heartbeat.interval.ms` that a group may be given.", 5000;
    group_consumer_max_heartbeat_interval_ms: u64, "group.consumer.max.heartbeat.interval.ms", Values::int_from(1),
        "The most `consumer.heartbeat.interval.ms` that a group may be given.", 15_000;
    group_consumer_max_size: u64, "group.consumer.max.size", Values::int_from(1),
        "Members of one group that uses `group.protocol=consumer`.", 10_000;

    producer_id_expiration_ms: u64, "producer.id.expiration.ms", Values::int_from(1),
        "How long a partition remembers a producer that has stopped writing.", 86_400_000;
    producer_id_expiration_check_interval_ms: u64, "producer.id.expiration.check.interval.ms", Values::int_from(1),
        "The longest pause between looks for such producers.", 600_000;
    transaction_state_log_num_partitions: i32, "transaction.state.log.num.partitions",
        Int(1, TOPIC_PARTITIONS_MAX),
        "Partitions of `__transaction_state`, read when that topic is created.", 8;
    transaction_state_log_segment_bytes: u64, "transaction.state.log.segment.bytes", Values::int_from(1 << 20),
        "The `segment.bytes` of `__transaction_state`, read when that topic is created.", INTERNAL_SEGMENT_BYTES;
    transaction_max_timeout_ms: u64, "transaction.max.timeout.ms", Values::int_from(1),
        "The longest transaction timeout that a producer may ask for.", 3_600_000;
    transactional_id_expiration_ms: u64, "transactional.id.expiration.ms", Values::int_from(1),
        "How long an unused transactional id is remembered.", 604_800_000;

    job_state_memory_bytes: Option<u64>, "job.state.memory.bytes", amount_from(1 << 20),
        "Memory for the state of each job. State beyond it moves to the disk. Without it 1/4 of `memory.bytes`.";
    job_state_disk_bytes: u64, "job.state.disk.bytes", amount_from(0),
        "State that each job may move to the disk. A job with more fails.", 32u64 << 30;
    wasm_memory_bytes: u64, "wasm.memory.bytes", Long(1 << 20, 1 << 32),
        "Memory for each transform, and for each function that a job declares.", 128 << 20;
    wasm_record_timeout_ms: u64, "wasm.record.timeout.ms", Long(10, 600_000),
        "How long a WebAssembly module may run for one record, or to start.", 3000;

    journal_dir: Option<PathBuf>, "journal.dir", Path,
        "A folder for the journal, on a second disk. Without it the journal is in the data folder.";
    journal_file_bytes: u64, "journal.file.bytes", Long(16 << 10, 1 << 30),
        "The size of one journal file.", 32 << 20;
    checkpoint_bytes: u64, "checkpoint.bytes", amount_from(16 << 10),
        "Bytes written to the journal that start a checkpoint. It bounds the replay after a crash.", 128 << 20;
    checkpoint_interval_ms: u64, "checkpoint.interval.ms", amount_from(1),
        "How long a write may wait for a checkpoint to start.", 30_000;
    cache_bytes: Option<u64>, "cache.bytes", amount_from(64 << 10),
        "Memory for recent records, which is both write buffer and read cache. Without it 1/16 of `memory.bytes`.";
    memory_bytes: u64, "memory.bytes", amount_from(64 << 20),
        "The node's memory budget, which is shared out among its cache, queues and jobs.", 4u64 << 30;
    disk_reserve_bytes: u64, "disk.reserve.bytes", amount_from(64 << 10),
        "Room that is set aside for deletions on a full disk. At most 1/16 of the disk is taken.", 64 << 20;
}

/// They are looked up by name: it matters whether a factor was given, and a rate can be altered.
fn replica_definitions() -> [Definition; 5] {
    let factor = |name, doc| Definition { name, values: Int(1, i16::MAX as i32), default: None, doc };
    let rate = |name, default: Option<u64>, doc| Definition {
        name,
        values: Values::long_from(1),
        default: default.map(|rate| rate.to_string()),
        doc,
    };
    [
        factor(
            "default.replication.factor",
            "Replicas of a topic that is created without a count. Without it 3, or one on each node of a smaller \
             cluster, and more as that grows.",
        ),
        factor("offsets.topic.replication.factor", "Likewise for `__consumer_offsets`."),
        factor("transaction.state.log.replication.factor", "Likewise for `__transaction_state`."),
        rate(MOVE_RATES[0], Some(100 << 20), "Bytes a second that this node copies for its new replicas."),
        rate(
            MOVE_RATES[1],
            None,
            "A lower limit for each node that copies from this one. It counts once it is altered.",
        ),
    ]
}

/// Settings that files for Kafka often hold. Whatever value they take, Logmill does as well.
pub(super) fn echoed_definitions() -> Vec<Definition> {
    const PUNCTUAL: &str = "No effect: it happens at its deadline.";
    let rows = [
        ("transaction.state.log.min.isr", Values::int_from(1), 1, "No effect: every write needs a majority."),
        (
            "transaction.abort.timed.out.transaction.cleanup.interval.ms",
            Values::int_from(1),
            10_000,
            PUNCTUAL,
        ),
        (
            "transaction.remove.expired.transaction.cleanup.interval.ms",
            Values::int_from(1),
            3_600_000,
            PUNCTUAL,
        ),
    ];
    rows.map(|(name, values, default, doc)| Definition {
        name,
        values,
        default: Some(default.to_string()),
        doc,
    })
    .into()
}

static DEFINITIONS: LazyLock<BTreeMap<&str, Definition>> = LazyLock::new(|| {
    let all = own_definitions().into_iter().chain(echoed_definitions()).chain(topic::node_definitions());
    all.map(|each| (each.name, each)).collect()
});

/// How settings of Kafka start whose nearest name here would mislead, and what takes their place.
const SUCCESSORS: [(&str, &str); 6] = [
    ("authorizer.", "super.users turns ACLs on"),
    ("ssl.keystore.", "give PEM files as ssl.certificate.location and ssl.key.location"),
    ("ssl.truststore.", "give a PEM file as ssl.ca.location"),
    ("sasl.jaas.", "`logmill user create` makes users, for PLAIN too"),
    ("inter.broker.", "nodes use --peer-listen, and peer.tls secures it"),
    ("log.dir", "use --data-dir"),
];

pub(super) fn definition(name: &str) -> Result<&'static Definition, SettingError> {
    DEFINITIONS.get(name).ok_or_else(|| match topic::node_name(name) {
        Some(ours) => SettingError(format!("'{name}' is a topic's setting; a node's is '{ours}'")),
        None => match SUCCESSORS.iter().find(|(start, _)| name.starts_with(start)) {
            Some((_, advice)) => {
                SettingError(format!("there is no node setting '{}'; {advice}", quotable(name)))
            }
            None => SettingError::unknown("node", name, Settings::names()),
        },
    })
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_given(BTreeMap::new())
    }
}

impl Settings {
    /// Gives the setting `name` a value. On an error nothing changes.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        let definition = definition(name)?;
        self.given.insert(definition.name, definition.check(value)?);
        *self = Self::from_given(std::mem::take(&mut self.given));
        Ok(())
    }

    /// Every name that [`set`](Self::set) takes, sorted.
    pub fn names() -> impl Iterator<Item = &'static str> {
        DEFINITIONS.keys().copied()
    }

    /// These settings under what clients have altered for this node and for the cluster.
    pub(crate) fn altered(&self, of_node: Overrides, of_cluster: Overrides) -> Self {
        Self { altered: vec![(Source::Node, of_node), (Source::Cluster, of_cluster)], ..self.clone() }
    }

    /// The replication factor that the setting `name` was given.
    pub(crate) fn replicas(&self, name: &str) -> Option<u16> {
        self.given.get(name).map(|text| Field::from_checked(Some(text)))
    }

    /// The value of one of [`MOVE_RATES`].
    pub(crate) fn rate(&self, name: &'static str) -> Option<u64> {
        let text = self.chosen(name).next().map(|(value, _)| value).or(DEFINITIONS[name].default.as_ref());
        text.map(|text| Field::from_checked(Some(text)))
    }

    /// One look at each partition finds both old segments and quiet producers.
    pub(crate) fn retention_interval_ms(&self) -> u64 {
        self.log_retention_check_interval_ms.min(self.producer_id_expiration_check_interval_ms)
    }

    /// The bytes of memory that a WebAssembly module may take, and the milliseconds for one record.
    pub fn wasm_limits(&self) -> (u64, u64) {
        (self.wasm_memory_bytes, self.wasm_record_timeout_ms)
    }

    /// Every setting of the node, sorted by name.
    pub(crate) fn describe(&self) -> impl Iterator<Item = Described> {
        DEFINITIONS.values().map(|definition| {
            // As in Kafka, the list starts where the setting itself first has a value.
            let mut synonyms = self.synonyms(topic::alternatives(definition.name));
            synonyms.drain(..synonyms.iter().take_while(|each| each.name != definition.name).count());
            let chosen = self.chosen(definition.name).next().map(|(value, _)| value);
            let value = chosen.or(definition.default.as_ref()).cloned();
            let source = synonyms.first().map_or(Source::Default, |strongest| strongest.source);
            Described { definition, value, source, synonyms }
        })
    }

    /// The values that somebody has chosen for `name`, strongest first.
    pub(super) fn chosen(&self, name: &'static str) -> impl Iterator<Item = (&String, Source)> {
        let altered =
            self.altered.iter().filter_map(move |(source, values)| Some((values.get(name)?, *source)));
        altered.chain(self.given.get(name).map(|value| (value, Source::StartUp)))
    }

    /// What was chosen for `names`, and then their defaults.
    pub(super) fn synonyms(&self, names: Vec<&'static str>) -> Vec<Synonym> {
        let given = names
            .iter()
            .flat_map(|name| self.chosen(name).map(move |(value, source)| (name, Some(value), source)));
        let defaults = names.iter().map(|name| (name, DEFINITIONS[name].default.as_ref(), Source::Default));
        given
            .chain(defaults)
            .filter_map(|(name, value, source)| Some(Synonym { name, value: value?.clone(), source }))
            .collect()
    }
}
