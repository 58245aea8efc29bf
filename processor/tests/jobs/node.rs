//! A broker on a simulated disk with a processor beside it. The job under test is named `job`, reads topic
//! `events` and writes topic `results`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use logmill_broker::clock::{Clock, ManualClock, Now, SystemClock};
use logmill_broker::{Broker, Client, FetchFrom, Interrupt, Settings, Simulation, TransactionalProducer};
use logmill_processor::{DeployOptions, Deployment, Error, Folders, JobState, JobStatus, Limits, Processor};
use logmill_protocol::batch::{BatchBuilder, Record, batches};
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use logmill_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use logmill_protocol::messages::{CreatePartitionsRequest, DeleteRecordsRequest, TopicName};
use logmill_storage::disk::SimulatedDisk;
use serde_json::Value;
use tempfile::TempDir;

/// 2025-06-19 11:30:00 UTC, from which the tests count seconds.
pub const START_MS: i64 = 1_750_332_600_000;
pub const BOUNDED: &str = ", 'scan.bounded.mode' = 'latest-offset'";

const POLL: Duration = Duration::from_millis(2);
/// Only a job that is stuck takes this many.
const POLLS_MAX: usize = 20_000;

pub fn tables(source: &str, source_options: &str, sink: &str) -> String {
    format!(
        "CREATE TABLE events ({source}) WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'json',
           'scan.startup.mode' = 'earliest-offset'{source_options});
         CREATE TABLE results ({sink}) WITH ('connector' = 'kafka', 'topic' = 'results', 'format' = 'json');\n"
    )
}

/// Counts each key's rows in 10-second windows. No partition turns idle unless the options say when.
pub fn count_job(options: &str) -> String {
    let patient =
        if options.contains("idle-timeout") { "" } else { ", 'scan.watermark.idle-timeout' = '1 h'" };
    let source = "k STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts";
    tables(source, &format!("{options}{patient}"), "start_at TIMESTAMP(3), n BIGINT")
        + "INSERT INTO results SELECT window_start, COUNT(*)
           FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY k, window_start, window_end"
}

pub fn spelled(time_ms: i64) -> String {
    chrono::DateTime::from_timestamp_millis(time_ms).unwrap().naive_utc().to_string()
}

pub fn event(second: i64) -> String {
    format!(r#"{{"k":"a","ts":"{}"}}"#, spelled(START_MS + 1000 * second))
}

pub fn events(seconds: &[i64]) -> Vec<String> {
    seconds.iter().copied().map(event).collect()
}

#[derive(Debug)]
pub struct Read {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
}

impl Read {
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|header| header.0 == name).and_then(|header| header.1.as_deref()).unwrap()
    }
}

/// Records that are written and not yet committed.
pub struct Open(TransactionalProducer);

impl Open {
    pub fn commit(mut self) {
        self.0.commit("", &[]).unwrap();
    }

    pub fn abort(self) {}
}

/// Real time, and whatever a test skips.
struct Skipping(SystemClock, ManualClock);

impl Clock for Skipping {
    fn now(&self) -> Now {
        let (real, skipped) = (self.0.now(), self.1.now());
        Now { wall_ms: real.wall_ms + skipped.wall_ms, steady_ms: real.steady_ms + skipped.steady_ms }
    }
}

/// The fields are dropped in this order.
pub struct Node {
    processor: Processor,
    broker: Broker,
    disk: SimulatedDisk,
    clock: Arc<Skipping>,
    pub folder: TempDir,
    /// For the next start.
    pub limits: Limits,
    starts: u64,
}

impl Node {
    pub fn with_events(partitions: i32) -> Self {
        let (disk, folder, limits) = (SimulatedDisk::default(), TempDir::new().unwrap(), Limits::default());
        let clock = Arc::new(Skipping(SystemClock::default(), ManualClock::starting_at(0)));
        let (broker, processor) = Self::start(&disk, clock.clone(), 0, limits, &folder);
        let node = Self { processor, broker, disk, clock, folder, limits, starts: 0 };
        node.create("events", partitions, &[("retention.ms", "-1")]);
        node
    }

    fn start(
        disk: &SimulatedDisk,
        clock: Arc<Skipping>,
        seed: u64,
        limits: Limits,
        folder: &TempDir,
    ) -> (Broker, Processor) {
        let mut settings = Settings::default();
        settings.set("journal.file.bytes", "1048576").unwrap();
        let simulation = Simulation { disk: disk.clone(), clock, seed, settings };
        let broker = Broker::start_simulated(simulation).unwrap();
        let [spill, files, secrets, modules] =
            ["spill", "files", "secrets", "modules"].map(|name| folder.path().join(name));
        let processor =
            Processor::with_limits(broker.client(), limits, Folders { spill, files, secrets, modules })
                .unwrap();
        (broker, processor)
    }

    /// Lets the jobs commit first.
    pub fn restart(&mut self) {
        self.stop_jobs();
        self.crash();
    }

    /// Cuts the power, whatever the jobs are doing.
    pub fn crash(&mut self) {
        self.starts += 1;
        self.disk = self.disk.after_power_cut(self.starts);
        self.stop_jobs();
        (self.broker, self.processor) =
            Self::start(&self.disk, self.clock.clone(), self.starts, self.limits, &self.folder);
    }

    /// Moves the node's clocks on.
    pub fn skip(&self, duration_ms: u64) {
        self.clock.1.advance(duration_ms);
    }

    pub fn stop_jobs(&self) {
        self.processor.stop();
    }

    pub fn fence_job(&self) {
        self.client().transactional_producer("logmill.job.job").unwrap();
    }

    pub fn client(&self) -> Client {
        self.broker.client()
    }

    pub fn processor(&self) -> &Processor {
        &self.processor
    }

    pub fn now_ms(&self) -> i64 {
        self.client().now().wall_ms
    }

    fn partition(&self, topic: &str, index: i32) -> PartitionId {
        PartitionId { topic: self.client().topic(topic).unwrap().id, index }
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let overrides = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.client().create_topic(topic, Some(partitions), overrides).unwrap();
    }

    pub fn delete_topic(&self, topic: &str) {
        self.client().delete_topic(self.partition(topic, 0).topic).unwrap();
    }

    pub fn grow(&self, topic: &'static str, count: i32) {
        let topic = CreatePartitionsTopic::default()
            .with_name(TopicName(topic.into()))
            .with_count(count)
            .with_assignments(None);
        let answer =
            self.client().call(&CreatePartitionsRequest::default().with_topics(vec![topic]), 3).unwrap();
        assert_eq!(answer.results[0].error_code, 0);
    }

    pub fn trim(&self, topic: &'static str, offset: i64) {
        let partitions = vec![DeleteRecordsPartition::default().with_offset(offset)];
        let topic =
            DeleteRecordsTopic::default().with_name(TopicName(topic.into())).with_partitions(partitions);
        let answer =
            self.client().call(&DeleteRecordsRequest::default().with_topics(vec![topic]), 2).unwrap();
        assert_eq!(answer.topics[0].partitions[0].error_code, 0);
    }

    fn batch_of(&self, values: &[String]) -> BatchBuilder {
        let (mut batch, now_ms) = (BatchBuilder::default(), self.now_ms());
        values.iter().for_each(|value| batch.push(now_ms, None, Some(value.as_bytes()), &[]));
        batch
    }

    fn send(&self, id: &str, topic: &str, partition: i32, batch: BatchBuilder) -> Open {
        let mut producer = self.client().transactional_producer(id).unwrap();
        producer.send(self.partition(topic, partition), batch).unwrap();
        Open(producer)
    }

    /// Returns once the records are in the log.
    pub fn begin(&self, topic: &str, partition: i32, values: &[String]) -> Open {
        // The producer holds small writes back until it commits.
        let padded = Vec::from_iter(values.iter().map(|value| value.clone() + &" ".repeat(300_000)));
        let open = self.send("open", topic, partition, self.batch_of(&padded));
        self.wait_for_any(|| {
            self.client()
                .bounds(self.partition(topic, partition))
                .ok()
                .filter(|log| log.last_stable < log.high_watermark)
        });
        open
    }

    pub fn write(&self, topic: &str, partition: i32, values: &[String]) {
        self.write_batch(topic, partition, self.batch_of(values));
    }

    pub fn write_batch(&self, topic: &str, partition: i32, batch: BatchBuilder) {
        self.send("writer", topic, partition, batch).commit();
    }

    pub fn commit_group_offset(&self, group: &str, topic: &str, offset: i64) {
        let mut producer = self.client().transactional_producer("writer").unwrap();
        producer.commit(group, &[(self.partition(topic, 0), Offset(offset))]).unwrap();
    }

    pub fn group_offset(&self, group: &str, topic: &str, partition: usize) -> Option<i64> {
        let offsets = self.wait_for_any(|| {
            self.client().committed_offsets(group, &self.client().topic(topic).unwrap()).ok()
        });
        offsets[partition].map(|offset| offset.0)
    }

    /// The committed records, one partition after another.
    pub fn visit(&self, topic: &str, mut visit: impl FnMut(&Record)) {
        for index in 0..self.client().topic(topic).unwrap().partitions {
            let partition = self.partition(topic, index);
            let log = self.client().bounds(partition).unwrap();
            let mut offset = log.log_start;
            while offset < log.last_stable {
                let from = [FetchFrom { partition, offset, bytes_max: 1 << 20 }];
                let fetched =
                    self.client().fetch(&from, 0, &Interrupt::default()).unwrap().remove(0).unwrap();
                for batch in fetched.batches.iter().flat_map(|bytes| batches(bytes)) {
                    batch
                        .unwrap()
                        .records(&mut Vec::new())
                        .unwrap()
                        .for_each(|record| visit(&record.unwrap()));
                }
                offset = fetched.next;
            }
        }
    }

    pub fn read(&self, topic: &str) -> Vec<Read> {
        let (text, mut all) = (|bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned(), Vec::new());
        self.visit(topic, |record| {
            let headers = record.headers.map(|(name, value)| (text(name), value.map(text))).collect();
            let (key, value) = (record.key.map(text), record.value.map(text));
            all.push(Read {
                offset: record.offset.0,
                timestamp_ms: record.timestamp_ms,
                key,
                value,
                headers,
            });
        });
        all
    }

    pub fn values(&self, topic: &str) -> Vec<String> {
        self.read(topic).into_iter().filter_map(|record| record.value).collect()
    }

    /// The results of [`count_job`]: each window's first second, and its count.
    pub fn counts(&self) -> Vec<(i64, i64)> {
        let count = |row: Value| {
            let start =
                chrono::NaiveDateTime::parse_from_str(row["start_at"].as_str().unwrap(), "%F %T").unwrap();
            ((start.and_utc().timestamp_millis() - START_MS) / 1000, row["n"].as_i64().unwrap())
        };
        self.values("results").iter().map(|row| count(serde_json::from_str(row).unwrap())).collect()
    }

    pub fn try_deploy(&self, name: &str, sql: &str, dry_run: bool) -> Result<Deployment, Error> {
        self.processor.deploy(
            name,
            sql,
            &BTreeMap::new(),
            &BTreeMap::new(),
            DeployOptions { dry_run, from_snapshot: None, user: None },
        )
    }

    pub fn deploy(&self, sql: &str) {
        self.try_deploy("job", sql, false).unwrap();
    }

    /// Runs a query over what `events` holds, and returns the results.
    pub fn run(&self, source: &str, sink: &str, query: &str) -> Vec<String> {
        let (settings, query) = query.split_at(query.find("CREATE VIEW").or(query.find("INSERT")).unwrap());
        self.deploy(&format!("{settings}{}{query}", tables(source, BOUNDED, sink)));
        self.wait_for(|status| status.state == JobState::Finished);
        self.values("results")
    }

    pub fn status(&self) -> JobStatus {
        self.processor.status("job").unwrap()
    }

    #[track_caller]
    fn wait_for_any<T>(&self, find: impl Fn() -> Option<T>) -> T {
        let found = (0..POLLS_MAX).find_map(|_| find().or_else(|| (std::thread::sleep(POLL), None).1));
        found.unwrap_or_else(|| panic!("the wait is in vain: {:?}", self.processor.list()))
    }

    #[track_caller]
    pub fn wait_for(&self, is_reached: impl Fn(&JobStatus) -> bool) -> JobStatus {
        self.wait_for_any(|| Some(self.status()).filter(&is_reached))
    }

    /// Until this many records are read and committed.
    #[track_caller]
    pub fn wait_until_read(&self, records: usize) -> JobStatus {
        let status = self.wait_for(|status| {
            status.counts.records_in >= records as u64 || status.state == JobState::Failed
        });
        assert_eq!(status.counts.records_in, records as u64, "{status:?}");
        status
    }
}
