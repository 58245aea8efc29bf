//! New segments that are to take the place of a log's oldest ones.
//!
//! A draft's files have a generation of their own, so they overwrite nothing. A finished draft is offered: the
//! next checkpoint syncs it and names it in the manifest, in place of the old files. Only then is it installed
//! for readers, so a crash never brings back what they saw go. The checkpoint after that removes the old files.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::batch::batches;
use logmill_protocol::ids::{Offset, PartitionId};

use super::Storage;
use crate::background::{Background, JobNumber, SegmentWrite};
use crate::log::Segment;
use crate::manifest::LogMeta;
use crate::{Result, SegmentMeta};

pub struct Draft {
    partition: PartitionId,
    /// It replaces the segments before this.
    end: Offset,
    generation: u64,
    segments: Vec<Segment>,
    written_by: JobNumber,
}

/// The drafts that are finished but not installed. A log has one at most.
#[derive(Default)]
pub(super) struct Offers {
    drafts: BTreeMap<PartitionId, Draft>,
    /// Those that wait for a checkpoint, that the running one holds, and that a finished one holds.
    waiting: Vec<PartitionId>,
    checkpointing: Vec<PartitionId>,
    durable: Vec<PartitionId>,
}

impl Offers {
    pub fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn forget(&mut self, partition: PartitionId) -> Option<Draft> {
        // Else a later draft of this log could pass for one that a checkpoint holds.
        let draft = self.drafts.remove(&partition)?;
        for stage in [&mut self.waiting, &mut self.checkpointing, &mut self.durable] {
            stage.retain(|other| *other != partition);
        }
        Some(draft)
    }

    /// Puts the drafts into the logs of a manifest, and queues their syncs.
    pub fn prepare_checkpoint(&mut self, logs: &mut [LogMeta], background: &mut Background) {
        self.checkpointing = std::mem::take(&mut self.waiting);
        for log in logs {
            let Some(draft) = self.drafts.get_mut(&log.partition) else { continue };
            draft
                .segments
                .iter_mut()
                .for_each(|segment| segment.prepare_checkpoint(log.partition, background));
            // Retention may have moved the log's start since the draft began.
            let start = log.segments.first().map_or(log.end_offset, |first| first.base_offset);
            let new = draft.segments.iter().map(|segment| segment.meta).filter(|new| new.end_offset > start);
            let replaced = log.segments.partition_point(|old| old.end_offset <= draft.end);
            log.segments.splice(..replaced, new);
        }
    }

    pub fn finish_checkpoint(&mut self) {
        self.drafts.values_mut().flat_map(|draft| &mut draft.segments).for_each(Segment::finish_checkpoint);
        self.durable.append(&mut self.checkpointing);
    }
}

impl Storage {
    /// Starts to replace a log's oldest segments. The one that ends at `end` takes no more batches.
    pub fn begin_draft(&mut self, partition: PartitionId, end: Offset) -> Draft {
        self.logs.get_mut(&partition).expect("only a log with segments is replaced").seal(end);
        self.last_generation += 1;
        let generation = self.last_generation;
        Draft { partition, end, generation, segments: Vec::new(), written_by: JobNumber::default() }
    }

    /// Adds whole batches to the segment that stands for `replaced`, from which it takes its base offset
    /// and its times. Each segment must get the batch that ends `replaced`, so that no read finds nothing.
    pub fn extend_draft(&mut self, draft: &mut Draft, replaced: &SegmentMeta, bytes: Bytes) {
        if bytes.is_empty() {
            return;
        }
        if draft.segments.last().is_none_or(|last| last.meta.base_offset != replaced.base_offset) {
            let meta = SegmentMeta::new(replaced.base_offset, replaced.first_append_ms);
            draft.segments.push(Segment::new(SegmentMeta { generation: draft.generation, ..meta }));
        }
        let segment = draft.segments.last_mut().expect("there is one by now");
        let position = segment.meta.bytes;
        for batch in batches(&bytes) {
            segment.note(&batch.expect("a draft is given whole batches"), replaced.last_append_ms);
        }
        let write =
            SegmentWrite { partition: draft.partition, segment: segment.meta, position, pieces: vec![bytes] };
        draft.written_by = self.background.write(write);
    }

    /// Whether all that the draft was given has reached its files.
    pub fn is_written(&self, draft: &Draft) -> bool {
        self.background.is_done(draft.written_by)
    }

    /// Has the next checkpoint hold the draft in place of the segments before `end`, which may be
    /// fewer than it was begun for.
    pub fn offer_draft(&mut self, mut draft: Draft, end: Offset) {
        assert!(self.is_written(&draft));
        draft.end = end;
        self.offers.waiting.push(draft.partition);
        assert!(self.offers.drafts.insert(draft.partition, draft).is_none(), "a log has two drafts");
    }

    /// Switches the readers of one log to its draft, if a checkpoint holds any. The caller is to
    /// [`trim`](Self::trim) that log, whose start may have moved since the draft began.
    pub fn install_draft(&mut self) -> Option<PartitionId> {
        let Offers { drafts, durable, .. } = &mut self.offers;
        let draft = std::iter::from_fn(|| durable.pop()).find_map(|partition| drafts.remove(&partition))?;
        self.trim(draft.partition, draft.end);
        self.logs
            .get_mut(&draft.partition)
            .expect("a deleted log's draft is forgotten")
            .prepend(draft.segments);
        Some(draft.partition)
    }

    pub fn discard_draft(&mut self, draft: Draft) {
        let paths = draft.segments.iter().map(|segment| self.files.segment(draft.partition, &segment.meta));
        self.garbage.extend(paths);
    }

    /// Blocking work that measures the room for segments.
    pub fn free_bytes(&self) -> impl FnOnce() -> Result<u64> + Send + use<> {
        let files = self.files.clone();
        move || Ok(files.disk.space(&files.data_dir)?.free_bytes)
    }
}
