//! Reads, and long polls that wait for a commit to one of their partitions.

use std::collections::BTreeSet;

use logmill_protocol::ErrorCode;
use logmill_protocol::fetch_response::PartitionData;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_storage::{ColdRead, Read, ReadLimits, StableMap};
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::coordinator::machine::Reply;
use crate::partition::Bounds;

/// Where to read one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FetchFrom {
    pub partition: PartitionId,
    pub offset: Offset,
    pub bytes_max: usize,
}

pub(crate) struct Fetch {
    /// Each with the leader epoch that the reader believes in.
    pub partitions: Vec<(FetchFrom, Option<LeaderEpoch>)>,
    pub committed_only: bool,
    pub bytes_min: usize,
    pub bytes_max: usize,
    pub wait_ms: u64,
}

pub(crate) struct Found {
    pub data: PartitionData,
    /// The read that will give the records, if they are not in memory.
    pub cold: Option<Box<ColdRead>>,
}

type Outcomes = Vec<Result<Found, ErrorCode>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FetchId(u64);

struct Waiting {
    fetch: Fetch,
    reply: Reply<Outcomes>,
    deadline_ms: u64,
    notified: bool,
}

/// The long polls. A connection has at most one.
#[derive(Default)]
pub(super) struct Fetches {
    waiting: StableMap<FetchId, Waiting>,
    deadlines: BTreeSet<(u64, FetchId)>,
    notified: Vec<FetchId>,
    last_id: FetchId,
}

impl Fetches {
    pub fn deadline_ms(&self) -> Option<u64> {
        self.deadlines.first().map(|(deadline_ms, _)| *deadline_ms)
    }

    /// Marks these polls as worth another look.
    pub fn notify(&mut self, ids: &BTreeSet<FetchId>) {
        for id in ids {
            if self.waiting.get_mut(id).is_some_and(|waiting| !std::mem::replace(&mut waiting.notified, true))
            {
                self.notified.push(*id);
            }
        }
    }
}

impl Shard {
    pub(super) fn fetch(&mut self, fetch: Fetch, reply: Reply<Outcomes>) {
        let (outcomes, enough) = self.read(&fetch);
        if enough || fetch.wait_ms == 0 {
            return drop(reply.send(outcomes));
        }
        self.fetches.last_id.0 += 1;
        let (id, deadline_ms) = (self.fetches.last_id, self.now.steady_ms.saturating_add(fetch.wait_ms));
        for (from, _) in &fetch.partitions {
            self.slots.get_mut(&from.partition).expect("an error would have been enough").fetches.insert(id);
        }
        self.fetches.deadlines.insert((deadline_ms, id));
        self.fetches.waiting.insert(id, Waiting { fetch, reply, deadline_ms, notified: false });
    }

    pub(super) fn wake_fetches(&mut self) {
        while let Some(id) = self.fetches.notified.pop() {
            let Some(waiting) = self.fetches.waiting.get_mut(&id) else { continue };
            waiting.notified = false;
            if let (outcomes, true) = self.read(&self.fetches.waiting[&id].fetch) {
                self.answer(id, outcomes);
            }
        }
    }

    pub(super) fn expire_fetches(&mut self) {
        while let Some(&(_, id)) =
            self.fetches.deadlines.first().filter(|(due_ms, _)| *due_ms <= self.now.steady_ms)
        {
            self.answer(id, self.read(&self.fetches.waiting[&id].fetch).0);
        }
    }

    fn answer(&mut self, id: FetchId, outcomes: Outcomes) {
        let Waiting { fetch, reply, deadline_ms, .. } =
            self.fetches.waiting.remove(&id).expect("it is waiting");
        drop(reply.send(outcomes));
        self.fetches.deadlines.remove(&(deadline_ms, id));
        for (from, _) in &fetch.partitions {
            if let Some(slot) = self.slots.get_mut(&from.partition) {
                slot.fetches.remove(&id);
            }
        }
    }

    /// Also says whether that is enough to answer: there is an error, `bytes_min` is met, or waiting
    /// could not add to it.
    fn read(&self, fetch: &Fetch) -> (Outcomes, bool) {
        let (mut bytes, mut can_grow, mut is_urgent) = (0, false, false);
        let mut read_one = |(from, epoch): &(FetchFrom, Option<LeaderEpoch>)| {
            let partition = self.partition(from.partition)?;
            partition.leader_epoch(*epoch)?;
            let Bounds { log_start, last_stable, high_watermark } = partition.state.bounds();
            if from.offset < log_start || from.offset > high_watermark {
                return Err(ErrorCode::OffsetOutOfRange);
            }
            let below = if fetch.committed_only { last_stable } else { high_watermark };
            let mut found = Found {
                data: PartitionData {
                    log_start,
                    last_stable,
                    high_watermark,
                    aborted: None,
                    records: Vec::new(),
                },
                cold: None,
            };
            let (bytes_max, mut end) =
                (from.bytes_max.min(fetch.bytes_max.saturating_sub(bytes)), from.offset);
            let limits = ReadLimits { from: from.offset, below, bytes_max, at_least_one: bytes == 0 };
            if from.offset < below && (bytes_max > 0 || limits.at_least_one) {
                match self.storage.read(from.partition, limits) {
                    Read::Cached { pieces, end: read_end } => {
                        bytes += pieces.iter().map(|piece| piece.len()).sum::<usize>();
                        (found.data.records, end) = (pieces, read_end);
                    }
                    Read::Cold(read) => {
                        bytes += read.bytes_max().max(1);
                        (end, is_urgent) = (read.end_offset_max().min(below), true);
                        found.cold = Some(read.with_epochs(partition.state.epochs()));
                    }
                }
            }
            can_grow |= end >= below;
            if fetch.committed_only {
                let aborts = partition.state.aborts(from.offset..end).filter(|_| from.offset < end);
                found.data.aborted = Some(aborts.map(|abort| abort.transaction).collect());
            }
            Ok(found)
        };
        let outcomes: Outcomes = fetch.partitions.iter().map(&mut read_one).collect();
        let enough =
            is_urgent || !can_grow || bytes >= fetch.bytes_min || outcomes.iter().any(Result::is_err);
        (outcomes, enough)
    }
}
