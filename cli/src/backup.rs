//! `logmill backup` and `logmill restore`.
//!
//! A backup is `backup.json`, which is written last, and `topics/TOPIC/PARTITION/OFFSET.log`: Kafka's batches, end to end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use logmill_broker::backup::{Cut, PartitionCut, TopicCut};
use logmill_processor::Archive;
use logmill_protocol::batch::batches;
use logmill_protocol::ids::{Offset, PartitionId};
use serde::{Deserialize, Serialize};

use crate::output::Report;
use crate::target::Target;

const VERSION: u32 = 1;
const INDEX: &str = "backup.json";
/// A file ends once it has this much.
const FILE_BYTES: usize = 16 << 20;
/// Well within the two minutes that a node holds compaction back.
const HOLD_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A folder, or an s3://, gs:// or abfss:// URL
    #[arg(value_name = "PLACE")]
    place: String,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    #[serde(flatten)]
    cut: Cut,
    /// In order, within each partition.
    files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
struct File {
    name: String,
    partition: PartitionId,
    /// The offset after its last batch.
    end: Offset,
    records: u64,
    bytes: u64,
    crc32: u32,
}

fn partitions(topic: &TopicCut) -> impl Iterator<Item = (PartitionId, &PartitionCut)> {
    topic.partitions.iter().zip(0..).map(|(cut, index)| (PartitionId { topic: topic.id, index }, cut))
}

pub(crate) fn back_up(Flags { place, target }: &Flags) -> Result<()> {
    let (api, at_place) = (target.api()?, |cause| anyhow!("{place}: {cause}"));
    let archive = Archive::open(place, true).map_err(at_place)?;
    ensure!(
        archive.is_empty().map_err(at_place)?,
        "{place} is not empty; give each backup a place of its own"
    );
    let (cut, mut files, mut held) = (api.cut()?, Vec::new(), Instant::now());
    // Compaction waits for these, so they go first.
    let (compacted, others): (Vec<_>, Vec<_>) = cut.topics.iter().partition(|topic| topic.is_compacted);
    for topic in compacted.into_iter().chain(others) {
        for (partition, bounds) in partitions(topic) {
            let mut next = bounds.start;
            while next < bounds.end {
                let (name, mut contents) =
                    (format!("topics/{}/{}/{:020}.log", topic.name, partition.index, next.0), Vec::new());
                while next < bounds.end && contents.len() < FILE_BYTES {
                    if topic.is_compacted && held.elapsed() > HOLD_INTERVAL {
                        api.hold_compaction()?;
                        held = Instant::now();
                    }
                    let read = api.read_cut(partition, bounds, next, &mut contents);
                    next = read.with_context(|| {
                        format!("cannot read partition {} of {}", partition.index, topic.name)
                    })?;
                }
                let records = batches(&contents).flatten().map(|batch| batch.record_count() as u64).sum();
                let (bytes, crc32) = (contents.len() as u64, crc32fast::hash(&contents));
                archive.put(&name, contents.into()).map_err(at_place)?;
                files.push(File { name, partition, end: next, records, bytes, crc32 });
            }
        }
    }
    let index = Index { version: VERSION, cut, files };
    archive.put(INDEX, serde_json::to_vec_pretty(&index)?.into()).map_err(at_place)?;
    index.report().print(target.format())
}

pub(crate) fn restore(Flags { place, target }: &Flags) -> Result<()> {
    let (api, at_place) = (target.api()?, |cause| anyhow!("{place}: {cause}"));
    let archive = Archive::open(place, false).map_err(at_place)?;
    let text = archive.get(INDEX).map_err(at_place)?;
    let index = Index::decode(
        &text.with_context(|| format!("{place} has no {INDEX}, so it is no finished backup"))?,
    )?;
    let (producer, ids) = api.begin_restore(&index.cut)?;
    let ids = BTreeMap::from_iter(index.cut.topics.iter().map(|topic| topic.id).zip(ids));
    let restore = |old: PartitionId, offsets, batches: &[u8]| {
        let topic = *ids.get(&old.topic).with_context(|| format!("{INDEX} names no topic for it"))?;
        api.restore_records((PartitionId { topic, ..old }, producer), offsets, batches)
    };
    let fill = || {
        let mut ends = BTreeMap::new();
        for File { name, partition, end, crc32, .. } in &index.files {
            let contents =
                archive.get(name).map_err(at_place)?.with_context(|| format!("{name} is missing"))?;
            ensure!(crc32fast::hash(&contents) == *crc32, "{name} does not match its checksum");
            let from = ends.insert(*partition, *end).unwrap_or_default();
            restore(*partition, from..*end, &contents).with_context(|| format!("cannot restore {name}"))?;
        }
        for (partition, bounds) in index.cut.topics.iter().flat_map(partitions) {
            let from = ends.get(&partition).copied().unwrap_or_default();
            if from < bounds.end {
                restore(partition, from..bounds.end, &[])?;
            }
        }
        api.finish_restore(&index.cut)
    };
    fill().map_err(|error| anyhow!("{error:#}; delete the restored topics before another try"))?;
    index.report().print(target.format())
}

impl Index {
    fn decode(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = || format!("{INDEX} is damaged");
        let Versioned { version } = serde_json::from_slice(text).with_context(damaged)?;
        ensure!(
            version == VERSION,
            "the backup has format version {version}, and this release reads {VERSION}; use a newer release"
        );
        serde_json::from_slice(text).with_context(damaged)
    }

    fn report(&self) -> Report {
        let groups = BTreeSet::from_iter(self.cut.offsets.iter().map(|each| &each.group));
        let fields = vec![
            ("topics", self.cut.topics.len().into()),
            ("records", self.files.iter().map(|file| file.records).sum::<u64>().into()),
            ("bytes", self.files.iter().map(|file| file.bytes).sum::<u64>().into()),
            ("groups", groups.len().into()),
            ("jobs", self.cut.documents.keys().filter(|key| key.starts_with("job/")).count().into()),
        ];
        Report { fields, tables: Vec::new() }
    }
}
