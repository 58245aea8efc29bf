//! What the lead tells all workers to do, and what each answers.

use logmill_broker::Fetched;
use logmill_protocol::ids::PartitionId;
use serde::{Deserialize, Serialize};

use super::ownership::Merge;
use crate::operator::Mark;
use crate::source::{Position, Sighting};
use crate::state::Size;
use crate::status::{Counts, WindowDue};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Take in the state that has been read.
    Restore,
    /// Move processing time, and run records as far as the first exchanges. Each assignment is for one worker.
    Read {
        now_ms: i64,
        assignments: Vec<Assignment>,
        bytes_max: usize,
        may_combine: bool,
    },
    /// Take the stage's parcels, and then do as the pass says.
    Stage {
        stage: usize,
        pass: Pass,
        may_combine: bool,
    },
    /// Write the records of this round's rejected rows.
    Divert,
    Save,
}

/// One way through all stages.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Pass {
    Advance {
        /// If processing time has moved.
        now_ms: Option<i64>,
        /// For each source.
        marks: Vec<Mark>,
        /// By rank: the least watermark of the source's other partitions, had they been read in that order.
        others: Vec<i64>,
    },
    Flush,
}

/// A partition to read once.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// Its place among those of the round.
    pub(super) rank: usize,
    /// By its place among the sources.
    pub(super) source: usize,
    pub(crate) partition: PartitionId,
    pub(crate) position: Position,
    /// Records that the lead has already, for a worker on its own node.
    #[serde(skip)]
    pub(crate) given: Option<Fetched>,
}

/// What a fetch showed and the partition's new watermark, or why there was no fetch.
type Reading = Result<(Sighting, i64), String>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(super) worker: usize,
    /// By rank.
    pub(super) read: Vec<(usize, Reading)>,
    /// Since the last reply.
    pub(super) counts: Counts,
    pub(super) rows_received: u64,
    pub(super) has_written: bool,
    pub(super) has_rejected: bool,
    /// The changes to entries that every worker has, by their records' keys.
    pub(super) common: Vec<(Vec<u8>, Merge, Option<Vec<u8>>)>,
    pub(super) standing: Standing,
}

/// How a worker's operators stand.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub(super) has_changes: bool,
    pub(super) has_large_sums: bool,
    pub(super) next_due_ms: Option<i64>,
    pub(super) next_tick_ms: Option<i64>,
    pub(super) next_window: Option<WindowDue>,
    /// Of the operators that have state.
    pub(super) sizes: Vec<Size>,
}
