//! Every topic setting of Apache Kafka 4.4, with Kafka's default.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::settings::definition::Values::{AnyOf, Boolean, Int, Off, OneOf, Ratio, Replicas};
use crate::settings::definition::{Definition, Values};

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const DAY_MS: i64 = 24 * HOUR_MS;

const ALWAYS_SYNCED: &str = "No effect: every write is synced before it is acknowledged.";
const NO_LEVELS: &str = "No effect: the broker compresses at the codec's default level.";
const NO_TIERS: &str = "No effect: there is no tiered storage.";
const OWN_INDEX: &str = "No effect: indexes have a fixed density and no size limit.";
const THROTTLED: &str = "No effect: every new replica is throttled, and no other.";

pub(in crate::settings) struct Row {
    pub definition: Definition,
    /// The node settings that give the default, strongest first, each with its unit in this setting's.
    pub on_node: Vec<(&'static str, i64)>,
}

fn row(name: &'static str, values: Values, default: impl ToString, doc: &'static str) -> Row {
    Row {
        definition: Definition { name, values, default: Some(default.to_string()), doc },
        on_node: Vec::new(),
    }
}

impl Row {
    fn node(self, name: &'static str) -> Self {
        self.node_in(name, 1)
    }

    fn node_in(mut self, name: &'static str, unit: i64) -> Self {
        self.on_node.push((name, unit));
        self
    }

    fn same_on_node(self) -> Self {
        let name = self.definition.name;
        self.node(name)
    }
}

pub(in crate::settings) static ROWS: LazyLock<BTreeMap<&str, Row>> =
    LazyLock::new(|| effective().into_iter().chain(echoed()).map(|row| (row.definition.name, row)).collect());

#[rustfmt::skip]
fn effective() -> Vec<Row> {
    let (int, long) = (Values::int_from, Values::long_from);
    let codecs = OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]);
    vec![
        row("cleanup.policy", AnyOf(&["compact", "delete"]), "delete",
            "`delete` drops old segments and `compact` keeps the last record of each key. Empty keeps all.")
            .node("log.cleanup.policy"),
        row("retention.ms", long(-1), 7 * DAY_MS,
            "Under `delete`, a segment goes once its newest record is this old. -1 is no limit.")
            .node("log.retention.ms")
            .node_in("log.retention.minutes", MINUTE_MS)
            .node_in("log.retention.hours", HOUR_MS),
        row("retention.bytes", long(i64::MIN), -1,
            "Under `delete`, old segments go while the partition keeps this much. Negative is no limit.")
            .node("log.retention.bytes"),
        row("segment.bytes", int(1 << 20), 1 << 30,
            "The size at which a new segment starts.")
            .node("log.segment.bytes"),
        row("segment.ms", long(1), 7 * DAY_MS,
            "The age at which a new segment starts.")
            .node("log.roll.ms")
            .node_in("log.roll.hours", HOUR_MS),
        row("max.message.bytes", int(0), (1 << 20) + 12,
            "The largest record batch, after compression.")
            .node("message.max.bytes"),
        row("max.decompressed.message.bytes", Int(1, i32::MAX - 8), i32::MAX - 8,
            "The largest record that a producer's compressed batch may hold.")
            .same_on_node(),
        row("compression.type", codecs, "producer",
            "The codec in which batches are stored. `producer` keeps the one they came in.")
            .same_on_node(),
        row("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime",
            "Whether records keep the producer's timestamp or get the broker's.")
            .node("log.message.timestamp.type"),
        row("message.timestamp.before.max.ms", long(0), i64::MAX,
            "How far a producer's timestamp may be behind the broker's clock.")
            .node("log.message.timestamp.before.max.ms"),
        row("message.timestamp.after.max.ms", long(0), HOUR_MS,
            "How far a producer's timestamp may be ahead of the broker's clock.")
            .node("log.message.timestamp.after.max.ms"),
        row("delete.retention.ms", long(0), DAY_MS,
            "How long compaction keeps tombstones and spent transaction markers.")
            .node("log.cleaner.delete.retention.ms"),
        row("min.compaction.lag.ms", long(0), 0,
            "How long a record is safe from compaction.")
            .node("log.cleaner.min.compaction.lag.ms"),
        row("max.compaction.lag.ms", long(1), i64::MAX,
            "How long a record may wait for compaction, however little there is to compact.")
            .node("log.cleaner.max.compaction.lag.ms"),
        row("min.cleanable.dirty.ratio", Ratio, 0.5,
            "The share of a partition that must be uncompacted for compaction to start.")
            .node("log.cleaner.min.cleanable.ratio"),
        row("min.insync.replicas", int(1), 1,
            "Writes are refused while fewer replicas are in sync. They always need a majority, and wait for no more.")
            .same_on_node(),
    ]
}

/// Accepted because tools set them, and harmless to leave without effect.
#[rustfmt::skip]
fn echoed() -> Vec<Row> {
    let (int, long) = (Values::int_from, Values::long_from);
    vec![
        row("compression.gzip.level", Int(-1, 9), -1, NO_LEVELS).same_on_node(),
        row("compression.lz4.level", Int(1, 17), 9, NO_LEVELS).same_on_node(),
        row("compression.zstd.level", Int(-(1 << 17), 22), 3, NO_LEVELS).same_on_node(),
        row("errors.deadletterqueue.group.enable", Boolean, false, "No effect: there are no share groups."),
        row("file.delete.delay.ms", long(0), MINUTE_MS,
            "No effect: a dropped segment's files are deleted as soon as that is safe.")
            .node("log.segment.delete.delay.ms"),
        row("flush.messages", long(1), i64::MAX, ALWAYS_SYNCED).node("log.flush.interval.messages"),
        row("flush.ms", long(0), i64::MAX, ALWAYS_SYNCED)
            .node("log.flush.interval.ms")
            .node("log.flush.scheduler.interval.ms"),
        row("follower.replication.throttled.replicas", Replicas, "", THROTTLED),
        row("leader.replication.throttled.replicas", Replicas, "", THROTTLED),
        row("index.interval.bytes", int(0), 4096, OWN_INDEX).node("log.index.interval.bytes"),
        row("segment.index.bytes", int(4), 10 << 20, OWN_INDEX).node("log.index.size.max.bytes"),
        row("local.retention.bytes", long(-2), -2, NO_TIERS).node("log.local.retention.bytes"),
        row("local.retention.ms", long(-2), -2, NO_TIERS).node("log.local.retention.ms"),
        row("preallocate", Boolean, false, "No effect: segments grow as they are written.")
            .node("log.preallocate"),
        row("remote.copy.lag.bytes", long(-1), -1, NO_TIERS).node("log.remote.copy.lag.bytes"),
        row("remote.copy.lag.ms", long(-1), 0, NO_TIERS).node("log.remote.copy.lag.ms"),
        row("remote.log.copy.disable", Boolean, false, NO_TIERS),
        row("remote.log.delete.on.disable", Boolean, false, NO_TIERS),
        row("remote.storage.enable", Off("there is no tiered storage"), false, NO_TIERS),
        row("segment.jitter.ms", long(0), 0, "No effect: segments start exactly at `segment.ms`.")
            .node("log.roll.jitter.ms")
            .node_in("log.roll.jitter.hours", HOUR_MS),
        row("unclean.leader.election.enable", Boolean, false, "No effect: only a replica with every acknowledged record can lead.").same_on_node(),
    ]
}
