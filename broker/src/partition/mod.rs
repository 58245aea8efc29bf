//! A partition: decide on the leader, replay on all.
//!
//! The leader checks a batch against what it has proposed so far, gives it its offsets, and proposes
//! it. Every replica then applies committed entries to its log and its [`State`], and that cannot
//! fail. So the log's end is the high watermark, and nothing uncommitted can be read.

mod producers;
mod retention;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{Batch, Stamp, TimeStamp};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId, Producer, ProducerId};
use logmill_storage::{Roll, StableMap, Storage};
pub(crate) use producers::{ProducerState, RECENT_BATCHES, Sequencing, Verdict};
pub(crate) use retention::newest_ms;
use serde::{Deserialize, Serialize};
pub use state::Bounds;
pub(crate) use state::State;

use crate::catalog::Topic;
use crate::replication::{Committed, PartitionReplica, decode};

/// The header of a partition's Raft entry, in `postcard`. Variants are only ever added.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Proposal {
    /// The payload is a batch. `time_ms` is the leader's clock, so that replicas age alike.
    Append {
        stamp: Stamp,
        time_ms: i64,
    },
    AdvanceStart(Offset),
    /// Forgets producers that have not written since then and have no open transaction.
    ExpireProducers {
        before_ms: i64,
    },
}

/// The batch of an entry as the log would hold it, if the entry has one.
pub(crate) fn stamped(header: &[u8], payload: &[u8]) -> Option<Vec<u8>> {
    let Ok(Proposal::Append { stamp, .. }) = postcard::from_bytes(header) else { return None };
    let mut batch = Batch::first(payload).ok()?.bytes().to_vec();
    stamp.apply(&mut batch);
    Some(batch)
}

/// Where a batch went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Appended {
    pub base_offset: Offset,
    pub log_append_time_ms: Option<i64>,
    pub log_start: Offset,
}

pub(crate) struct Partition {
    pub id: PartitionId,
    pub topic: Arc<Topic>,
    pub replica: PartitionReplica,
    pub state: State,
    /// The end of the log once all proposals are applied.
    proposed_end: Offset,
    /// Likewise for the producers that proposals touch, each with the offset of its last.
    proposed_producers: StableMap<ProducerId, (Box<ProducerState>, Offset)>,
}

impl Partition {
    pub fn new(id: PartitionId, topic: Arc<Topic>, replica: PartitionReplica, state: State) -> Self {
        Self { id, topic, replica, proposed_end: state.end, state, proposed_producers: StableMap::default() }
    }

    /// The epoch in which this node leads, checked against the one that a client believes in.
    pub fn leader_epoch(&self, believed: Option<LeaderEpoch>) -> Result<LeaderEpoch, ErrorCode> {
        let epoch = self.replica.serving_epoch().ok_or(ErrorCode::NotLeaderOrFollower)?;
        match believed {
            Some(believed) if believed < epoch => Err(ErrorCode::FencedLeaderEpoch),
            Some(believed) if believed > epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(epoch),
        }
    }

    pub fn has_proposals(&self) -> bool {
        self.replica.applied_index() < self.replica.last_index()
    }

    /// A producer as it will be once all proposals are applied.
    pub fn producer(&self, id: ProducerId) -> Option<&ProducerState> {
        let proposed = self.proposed_producers.get(&id).map(|(state, _)| state);
        proposed.or_else(|| self.state.producers.get(&id)).map(Box::as_ref)
    }

    pub fn is_in_transaction(&self, producer: Producer) -> bool {
        self.producer(producer.id)
            .is_some_and(|state| state.epoch == producer.epoch && state.open_since.is_some())
    }

    /// Whether a marker in this producer's name would neither end a transaction nor fence an epoch.
    pub fn has_ended(&self, producer: Producer) -> bool {
        self.producer(producer.id)
            .is_some_and(|state| state.epoch >= producer.epoch && state.open_since.is_none())
    }

    /// A majority is needed anyway, so `min.insync.replicas` matters only above that.
    fn lacks_replicas(&self) -> bool {
        let voters = self.replica.roster().voters.len();
        let needed = self.topic.config.min_in_sync_replicas.min(voters);
        needed > voters / 2 + 1 && self.replica.in_sync().len() < needed
    }

    fn judge(&self, batch: &Batch<'_>, sequencing: Sequencing) -> Result<Verdict, ErrorCode> {
        if let Sequencing::At(offset) = sequencing {
            let last = batch.producer().and_then(|producer| self.producer(producer.id)?.recent.last());
            return match last {
                Some(last) if last.base_offset >= offset => {
                    Ok(Verdict::Repeat { base_offset: offset, time_ms: last.time_ms })
                }
                _ if offset == self.proposed_end => Ok(Verdict::New),
                _ => Err(ErrorCode::OutOfOrderSequenceNumber),
            };
        }
        let must_start_at_zero = self.proposed_end == Offset(0) || sequencing == Sequencing::FromZero;
        match batch.producer().map(|producer| self.producer(producer.id)) {
            None => Ok(Verdict::New),
            Some(Some(known)) => known.judge(batch, sequencing),
            // It cannot have been forgotten, so an earlier batch must still be on its way.
            Some(None) if must_start_at_zero && batch.base_sequence() > 0 => {
                Err(ErrorCode::OutOfOrderSequenceNumber)
            }
            Some(None) => Ok(Verdict::New),
        }
    }

    /// Proposes a valid batch, unless it is a retry. Either way the answer holds once the replica has
    /// applied all that is proposed now.
    pub fn append(
        &mut self,
        bytes: Bytes,
        time: TimeStamp,
        sequencing: Sequencing,
        time_ms: i64,
    ) -> Result<Appended, ErrorCode> {
        let leader_epoch = self.leader_epoch(None)?;
        let batch = Batch::first(&bytes).map_err(|error| error.code())?;
        let stamps_time = self.topic.config.log_append_time && !matches!(sequencing, Sequencing::At(_));
        let log_start = self.state.start;
        if let Verdict::Repeat { base_offset, time_ms } = self.judge(&batch, sequencing)? {
            return Ok(Appended {
                base_offset,
                log_append_time_ms: stamps_time.then_some(time_ms),
                log_start,
            });
        }
        if sequencing != Sequencing::None && self.lacks_replicas() {
            return Err(ErrorCode::NotEnoughReplicas);
        }
        let base_offset = self.proposed_end;
        self.proposed_end = base_offset + (i64::from(batch.last_offset_delta()) + 1);
        if let Some(producer) = batch.producer() {
            let mut state = Box::new(self.producer(producer.id).cloned().unwrap_or_default());
            state.note(&batch, base_offset, time_ms);
            self.proposed_producers.insert(producer.id, (state, base_offset));
        }
        let log_append_time_ms = (stamps_time && !batch.is_control()).then_some(time_ms);
        let stamp = Stamp {
            base_offset,
            leader_epoch,
            time: log_append_time_ms.map_or(time, TimeStamp::LogAppendTime),
        };
        self.propose(&Proposal::Append { stamp, time_ms }, bytes);
        Ok(Appended { base_offset, log_append_time_ms, log_start })
    }

    /// Proposes a new start of the log, and returns what the start will be.
    pub fn advance_start(&mut self, start: Offset) -> Result<Offset, ErrorCode> {
        self.leader_epoch(None)?;
        if start < Offset(0) || start > self.state.end {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        if start > self.state.start {
            self.propose(&Proposal::AdvanceStart(start), Bytes::new());
        }
        Ok(start.max(self.state.start))
    }

    pub fn apply(&mut self, entry: Committed, storage: &mut Storage) -> Result<(), String> {
        let (header, payload) = match entry {
            Committed::NewLeader(epoch) => {
                self.state.begin_epoch(epoch);
                // Whatever this replica proposed in an earlier term has been applied by now, or never will be.
                self.proposed_end = self.state.end;
                self.proposed_producers = StableMap::default();
                return Ok(());
            }
            Committed::Proposal { header, payload, .. } => (header, payload),
            Committed::Copied { .. } => unreachable!("the shard applies copies"),
        };
        match decode(format_args!("partition {}", self.id), &header)? {
            Proposal::Append { stamp, time_ms } => {
                let config = &self.topic.config;
                let roll =
                    Roll { bytes_max: config.segment_bytes, age_ms_max: config.roll_ms(), now_ms: time_ms };
                let batch = storage.append(self.id, &payload, &stamp, roll);
                self.state.note(&batch, time_ms);
                if let Some(Producer { id, .. }) = batch.producer()
                    && self.proposed_producers.get(&id).is_some_and(|(_, last)| *last == stamp.base_offset)
                {
                    self.proposed_producers.remove(&id);
                }
            }
            Proposal::AdvanceStart(start) => {
                self.state.advance_start(start);
                storage.trim(self.id, start);
            }
            Proposal::ExpireProducers { before_ms } => {
                self.state.producers.retain(|_, producer| !producer.has_expired(before_ms));
                self.state.producers.shrink_to_fit();
            }
        }
        Ok(())
    }

    fn propose(&mut self, proposal: &Proposal, payload: Bytes) {
        const HEADER_BYTES_MAX: usize = 48;
        let header = postcard::to_extend(proposal, Vec::with_capacity(HEADER_BYTES_MAX));
        self.replica.propose(header.expect("a proposal can be encoded").into(), payload);
    }
}
