//! What a leader decides to forget: whole segments by age and size, and producers that have gone quiet.

use bytes::Bytes;
use logmill_protocol::ids::Offset;
use logmill_storage::{Log, SegmentMeta};

use super::{Partition, Proposal};
use crate::settings::TopicConfig;

impl Partition {
    pub fn is_retention_due(&self, log: Option<&Log>, producer_expiration_ms: i64, now_ms: i64) -> bool {
        !self.due(log, producer_expiration_ms, now_ms).is_empty()
    }

    pub fn enforce_retention(&mut self, log: Option<&Log>, producer_expiration_ms: i64, now_ms: i64) {
        for proposal in self.due(log, producer_expiration_ms, now_ms) {
            self.propose(&proposal, Bytes::new());
        }
    }

    fn due(&self, log: Option<&Log>, producer_expiration_ms: i64, now_ms: i64) -> Vec<Proposal> {
        if self.replica.serving_epoch().is_none() {
            return Vec::new();
        }
        let (config, before_ms) = (&self.topic.config, now_ms - producer_expiration_ms);
        let start = log.filter(|_| config.delete).and_then(|log| new_start(log, config, now_ms));
        let trim = start.filter(|start| *start > self.state.start).map(Proposal::AdvanceStart);
        let has_expired = self.state.producers.values().any(|producer| producer.has_expired(before_ms));
        trim.into_iter().chain(has_expired.then_some(Proposal::ExpireProducers { before_ms })).collect()
    }
}

/// The end of the run of oldest segments that are past a limit.
fn new_start(log: &Log, config: &TopicConfig, now_ms: i64) -> Option<Offset> {
    let mut kept_bytes = log.bytes();
    let past_a_limit = |segment: &&SegmentMeta| {
        kept_bytes -= segment.bytes;
        let too_old =
            config.retention_ms >= 0 && now_ms.saturating_sub(newest_ms(segment)) > config.retention_ms;
        too_old || u64::try_from(config.retention_bytes).is_ok_and(|limit| kept_bytes >= limit)
    };
    log.segments().take_while(past_a_limit).last().map(|segment| segment.end_offset)
}

/// A timestamp in the future counts as the time of the last append, so it cannot hold the log back.
pub(crate) fn newest_ms(segment: &SegmentMeta) -> i64 {
    match segment.max_timestamp_ms {
        ..0 => segment.last_append_ms,
        timestamp_ms => timestamp_ms.min(segment.last_append_ms),
    }
}
