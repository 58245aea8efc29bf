//! Logs that are filled from another replica's, and logs that this node no longer holds.
//!
//! A segment that a copy begins has a generation of its own. So it may have gaps, and it never overwrites a
//! file that the last manifest still names.

use logmill_protocol::batch::{Stamp, TimeStamp, batches};
use logmill_protocol::ids::{Offset, PartitionId};

use super::Storage;
use crate::{Log, SegmentMeta};

impl Storage {
    /// Adds whole batches, which the journal already holds, as another replica stores them in `source`.
    pub fn append_copied(&mut self, partition: PartitionId, source: &SegmentMeta, bytes: &[u8]) {
        let log = self.logs.entry(partition).or_insert_with(|| Log::empty(partition, Offset(0)));
        if !bytes.is_empty() && !log.continues(source) {
            self.last_generation += 1;
            let meta = SegmentMeta::new(log.end_offset(), source.first_append_ms);
            log.begin_segment(SegmentMeta { generation: self.last_generation, ..meta });
        }
        for batch in batches(bytes) {
            let batch = batch.expect("a copy holds whole batches");
            assert!(batch.base_offset() >= log.end_offset(), "{partition} is copied out of step");
            let (base_offset, leader_epoch) = (batch.base_offset(), batch.leader_epoch());
            let stamp = Stamp { base_offset, leader_epoch, time: TimeStamp::AsSent };
            log.push(batch.bytes(), &stamp, source.last_append_ms, &mut self.cache, &mut self.background);
        }
    }

    /// Empties a log, which goes on at `start`.
    pub fn restart_log(&mut self, partition: PartitionId, start: Offset) {
        self.drop_log(partition);
        self.logs.insert(partition, Log::empty(partition, start));
    }

    pub fn drop_log(&mut self, partition: PartitionId) {
        self.trim(partition, Offset(i64::MAX));
        self.logs.remove(&partition);
        if let Some(draft) = self.offers.forget(partition) {
            self.discard_draft(draft);
        }
    }
}
