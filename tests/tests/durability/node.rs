//! A simulated broker, and the ways to read from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use logmill_broker::clock::{Clock, ManualClock, Now};
use logmill_broker::{Broker, Client, FetchFrom, Interrupt, Settings, Simulation};
use logmill_protocol::batch::{Batch, batches};
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_protocol::messages::FetchRequest;
use logmill_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use logmill_protocol::{ErrorCode, wire_text};
use logmill_storage::disk::{Disk, SimulatedDisk};

pub const START_MS: i64 = 1_700_000_000_000;

pub type Pairs = &'static [(&'static str, &'static str)];

/// Time reaches the broker only with a request, so one seed gives one history.
struct StepClock(ManualClock);

impl Clock for StepClock {
    fn now(&self) -> Now {
        self.0.now()
    }

    fn sets_timers(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: String,
    pub value: Option<String>,
}

pub struct Node {
    pub client: Client,
    pub disk: SimulatedDisk,
    pub broker: Broker,
    settings: Pairs,
    seed: u64,
    clock: Arc<StepClock>,
}

impl Node {
    pub fn new(settings: Pairs) -> Self {
        Self::start(SimulatedDisk::default(), settings, 0, START_MS).unwrap()
    }

    pub fn start(disk: SimulatedDisk, pairs: Pairs, seed: u64, wall_ms: i64) -> Result<Self, String> {
        let mut settings = Settings::default();
        pairs.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
        let clock = Arc::new(StepClock(ManualClock::starting_at(wall_ms)));
        let simulation = Simulation { disk: disk.clone(), clock: clock.clone(), seed, settings };
        let broker = Broker::start_simulated(simulation).map_err(|error| error.to_string())?;
        Ok(Self { client: broker.client(), disk, broker, settings: pairs, seed, clock })
    }

    /// Cuts the power, and starts again.
    pub fn restart(self) -> Self {
        let disk = self.disk.after_power_cut(0);
        Self::start(disk, self.settings, self.seed + 1, self.now_ms()).unwrap()
    }

    pub fn now_ms(&self) -> i64 {
        self.clock.now().wall_ms
    }

    pub fn advance(&self, milliseconds: u64) {
        self.clock.0.advance(milliseconds);
    }

    /// Each request lets the seeded runner do one piece of background work, on average.
    pub fn poke(&self, times: usize) {
        (0..times).for_each(|_| _ = self.client.fetch(&[], 0, &Interrupt::default()));
    }

    /// Moves the clock, and leaves time for the background work of a small log.
    pub fn idle(&self, milliseconds: u64) {
        self.advance(milliseconds);
        self.poke(300);
    }

    pub fn create(&self, name: &str, partitions: i32, settings: Pairs) -> Result<PartitionId, ErrorCode> {
        let overrides = settings.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let topic = self.client.create_topic(name, Some(partitions), overrides);
        Ok(topic.map_err(|refusal| refusal.code)?.partition(0).unwrap())
    }

    pub fn partition(&self, topic: &str, index: i32) -> PartitionId {
        self.client.topic(topic).unwrap().partition(index).unwrap()
    }

    /// What a `read_committed` consumer gets, from the log's start.
    pub fn rows(&self, partition: PartitionId) -> Vec<Row> {
        self.rows_from(partition, self.client.bounds(partition).unwrap().log_start.0)
    }

    pub fn rows_from(&self, partition: PartitionId, mut from: i64) -> Vec<Row> {
        let mut rows = Vec::new();
        loop {
            let wanted = FetchFrom { partition, offset: Offset(from), bytes_max: 64 << 10 };
            let fetched = self.client.fetch(&[wanted], 0, &Interrupt::default()).unwrap().remove(0).unwrap();
            for batch in fetched.batches.iter().flat_map(|piece| batches(piece)) {
                rows.extend(rows_of(&batch.unwrap()).into_iter().filter(|row| row.offset >= from));
            }
            if fetched.next >= fetched.bounds.last_stable {
                return rows;
            }
            assert!(fetched.next.0 > from, "a reader is trapped at offset {from}");
            from = fetched.next.0;
        }
    }

    /// Every batch of the topic's first partition as it is stored, also markers and aborted ones.
    pub fn stored(&self, topic: &str) -> Vec<Bytes> {
        let bounds = self.client.bounds(self.partition(topic, 0)).unwrap();
        let (mut from, mut stored) = (bounds.log_start, Vec::new());
        while from < bounds.high_watermark {
            let place = FetchPartition::default().with_fetch_offset(from.0).with_partition_max_bytes(1 << 20);
            let topic = FetchTopic::default().with_topic(wire_text(topic)).with_partitions(vec![place]);
            let mut response =
                self.client.call(&FetchRequest::default().with_topics(vec![topic]), 12).unwrap();
            let records = response.responses.remove(0).partitions.remove(0).records.unwrap();
            assert!(!records.is_empty(), "a reader is trapped at offset {from}");
            for batch in batches(&records).map(Result::unwrap) {
                batch.verify_checksum().unwrap();
                stored.push(records.slice_ref(batch.bytes()));
                from = batch.end_offset();
            }
        }
        stored
    }

    /// The names of the partition's segment files.
    pub fn segment_files(&self, partition: PartitionId) -> Vec<String> {
        let names = self.disk.list(format!("/data/logs/{partition}").as_ref()).unwrap_or_default();
        names.into_iter().filter(|name| name.ends_with(".log")).collect()
    }
}

pub fn rows_of(batch: &Batch<'_>) -> Vec<Row> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let mut scratch = Vec::new();
    let records = batch.records(&mut scratch).unwrap().map(Result::unwrap);
    records
        .map(|record| Row {
            offset: record.offset.0,
            timestamp_ms: record.timestamp_ms,
            key: record.key.map(text).unwrap_or_default(),
            value: record.value.map(text),
        })
        .collect()
}

/// The last row of each key.
pub fn latest(rows: &[Row]) -> Vec<Row> {
    let by_key: BTreeMap<_, _> = rows.iter().map(|row| (&row.key, row.offset)).collect();
    rows.iter().filter(|row| by_key[&row.key] == row.offset).cloned().collect()
}

/// The last row of each key that has not been deleted.
pub fn live(rows: &[Row]) -> Vec<Row> {
    latest(rows).into_iter().filter(|row| row.value.is_some()).collect()
}
