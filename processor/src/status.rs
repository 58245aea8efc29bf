//! What a job reports about itself. These types are the JSON of the admin API.
//!
//! Counts and offsets are those of the last commit. Times are epoch milliseconds.

use serde::{Deserialize, Serialize};

/// The answer to a deploy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    pub name: String,
    /// Whether a job of this name existed.
    pub updated: bool,
    /// If set, the job was only checked, and the other fields say what a deploy would do.
    pub dry_run: bool,
    /// Sink topics that were missing.
    pub created_topics: Vec<String>,
    /// The operators whose state carries over from the job's previous query.
    pub kept_state: Vec<String>,
    /// Sentences for whoever deploys the job.
    pub notices: Vec<String>,
}

/// The answer to a replay of dead letters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    /// Those that the job read again. Any that failed again are new dead letters.
    pub replayed: u64,
    /// Those that are no record of a source, such as a result that Postgres refused.
    pub passed_over: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Running,
    /// Stopped at a commit, until it is resumed.
    Paused,
    /// Every source but the tables of lookups is bounded and was read to its end, and every window is written.
    Finished,
    /// Stopped at its last commit, until it is resumed or deployed again.
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobStatus {
    pub name: String,
    pub state: JobState,
    /// Why the job failed or, if it is running, why it is about to try again.
    pub error: Option<String>,
    /// The job is still loading its state, so its counts, offsets and sizes are not known yet.
    #[serde(default)]
    pub restoring: bool,
    #[serde(flatten)]
    pub counts: Counts,
    /// Offsets that are still to be read, over all partitions.
    pub backlog: u64,
    /// The age, by its timestamp, of the next record in the partition with the most backlog. 0 with no backlog.
    #[serde(default)]
    pub processing_lag_ms: Option<u64>,
    /// The job's event time: the least watermark of its sources.
    pub watermark_ms: Option<i64>,
    /// The partition that keeps `watermark_ms` from advancing.
    pub held_back_by: Option<PartitionName>,
    /// The open window that closes first.
    pub next_window: Option<WindowDue>,
    pub partitions: Vec<PartitionStatus>,
    /// The operators that hold state.
    pub operators: Vec<OperatorStatus>,
    /// `None` for a job of SQL.
    #[serde(default)]
    pub transform: Option<TransformStatus>,
    /// The user who last deployed it, and whose rights it has. `None` for the anonymous one.
    #[serde(default)]
    pub owner: Option<String>,
    /// The node that runs the job.
    #[serde(default)]
    pub node: Option<i32>,
    /// How many workers the job has, or had when it stopped; 0 if that is not known.
    #[serde(default)]
    pub parallelism: usize,
    /// Why the job last changed that by itself.
    #[serde(default)]
    pub scaling: Option<String>,
    #[serde(default)]
    pub workers: Vec<WorkerStatus>,
}

/// The counts are since the workers were started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerStatus {
    pub node: i32,
    pub records_read: u64,
    /// Through an exchange. Rows that were pre-aggregated do not cross one.
    pub rows_received: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransformStatus {
    pub input: String,
    pub outputs: Vec<String>,
    /// The first 32 digits of its SHA-256.
    pub module: String,
}

/// Records over the job's whole life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Records read, whatever became of them.
    pub records_in: u64,
    /// Records written to sinks.
    pub records_out: u64,
    pub late_records: u64,
    pub dead_letters: u64,
    /// Tombstones, and records dropped under `json.ignore-parse-errors`.
    pub skipped_records: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.records_in += more.records_in;
        self.records_out += more.records_out;
        self.late_records += more.late_records;
        self.dead_letters += more.dead_letters;
        self.skipped_records += more.skipped_records;
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionName {
    pub topic: String,
    pub partition: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    /// The next offset to read.
    pub offset: i64,
    pub backlog: u64,
    pub watermark_ms: Option<i64>,
    pub state: PartitionState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionState {
    Active,
    /// Quiet for the idle timeout, so it holds no window back.
    Idle,
    /// Not read for now, because its event time is far ahead of another partition's.
    Paused,
    /// Read to the end of a bounded source.
    Finished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowDue {
    /// `window_start`, on the wall clock of the job's time zone.
    pub start_ms: i64,
    /// `window_end`, on the same clock.
    pub end_ms: i64,
    /// The watermark that closes the window.
    pub due_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorStatus {
    pub id: String,
    /// For a window aggregate, one for each key in each open window.
    pub state_entries: u64,
    /// The memory that they take.
    pub state_bytes: u64,
    /// The size of those that were moved to disk.
    pub spilled_bytes: u64,
}
