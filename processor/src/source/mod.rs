//! A topic that a job reads, and how far it has got.
//!
//! Its `offsets` say where it starts and ends, and its `partitions` where each stands now. The `reader` turns fetched
//! `records` into rows. What a commit keeps of it is in `stored`.

mod fetch;
mod metadata;
mod offsets;
mod partitions;
mod reader;
mod records;
mod stored;

use std::sync::Arc;

use bytes::Bytes;
use logmill_broker::Fetched;
use logmill_broker::clock::Now;
use logmill_protocol::ids::{Offset, PartitionId, TopicId};
use logmill_sql::plan::{self, Node};
use partitions::Partitions;
pub(crate) use partitions::{Position, Sighting};
use reader::{Downstream, Reader};

use crate::divert;
use crate::engine::Core;
use crate::fault::Fault;
use crate::operator::{FINAL_WATERMARK, Graph, Mark, NO_WATERMARK, Rejection};
use crate::output::Output;
use crate::registry::Registry;
use crate::state::Owner;

pub(crate) struct Source {
    reader: Reader,
    pub(crate) owner: Owner,
    /// Above 0 for a table that rows are looked up in.
    pub(crate) table_depth: usize,
    /// Shared with the sources whose event times meet this one's.
    pub(crate) stream: usize,
    /// The life of the topic that the offsets belong to; nil until the source has first been placed.
    topic: TopicId,
    /// The topic and the watermark, as they were last saved.
    committed: Option<(TopicId, i64)>,
    /// How many partitions the changelog holds, if that may be more than the topic has now.
    restored_partitions: usize,
    pub(crate) partitions: Partitions,
}

impl Source {
    pub(crate) fn new(
        node: &Node,
        plan: &plan::Source,
        place: usize,
        table_depth: usize,
        stream: usize,
    ) -> Result<Self, Fault> {
        let idle_timeout = plan.watermark.as_ref().and_then(|watermark| watermark.idle_timeout);
        Ok(Self {
            reader: Reader::new(plan.clone(), place, node.schema.clone())?,
            owner: Owner::operator(&node.id),
            table_depth,
            stream,
            topic: TopicId::default(),
            committed: None,
            restored_partitions: 0,
            partitions: Partitions::new(
                idle_timeout.map(|timeout| timeout.as_millis().try_into().unwrap_or(u64::MAX)),
            ),
        })
    }

    pub(crate) fn plan(&self) -> &plan::Source {
        &self.reader.plan
    }

    pub(crate) fn place_in_plan(&self) -> usize {
        self.reader.place
    }

    pub(crate) fn partition_id(&self, index: usize) -> PartitionId {
        PartitionId { topic: self.topic, index: index as i32 }
    }

    /// Where a partition is to be fetched.
    pub(crate) fn position(&self, index: usize) -> (PartitionId, Offset) {
        (self.partition_id(index), self.partitions.all[index].position.next)
    }

    /// Processes what a fetch gave for one partition.
    pub(crate) fn read(
        &mut self,
        index: usize,
        fetched: &Fetched,
        core: &mut Core,
        output: &mut dyn Output,
    ) -> Result<(), Fault> {
        if !fetched.batches.is_empty() {
            let others = self.partitions.least_but(index);
            let position = &mut self.partitions.all[index].position;
            let rejected = self.reader.read(
                index as i32,
                &fetched.batches,
                position,
                &mut Downstream { core, output, others },
            )?;
            divert::records(rejected, &self.reader.plan.topic, index as i32, &fetched.batches, output)?;
            // Operators have seen event time get this far.
            self.partitions.watermark = self.partitions.watermark.max(position.watermark.min(others));
        }
        self.partitions.all[index].position.pass(fetched.next);
        Ok(())
    }

    /// Processes records on one of several workers, which knows of no other partition. Gives those rejected so far.
    pub(crate) fn read_apart(
        &mut self,
        index: i32,
        batches: &[Bytes],
        position: &mut Position,
        core: &mut Core,
        output: &mut dyn Output,
    ) -> Result<Vec<Rejection<Offset>>, Fault> {
        self.reader.read(index, batches, position, &mut Downstream { core, output, others: FINAL_WATERMARK })
    }

    /// Processes a record that was read before. It moves no offset and no watermark.
    pub(crate) fn read_again(
        &mut self,
        index: i32,
        offset: Offset,
        batches: &[Bytes],
        core: &mut Core,
        output: &mut dyn Output,
    ) -> Result<(), Fault> {
        let others = self.partitions.watermark;
        let mut position = Position { next: offset, end: None, watermark: others };
        let rejected =
            self.reader.read(index, batches, &mut position, &mut Downstream { core, output, others })?;
        divert::records(rejected, &self.reader.plan.topic, index, batches, output)
    }

    pub(crate) fn use_registry(&mut self, registry: &Arc<Registry>) {
        self.reader.records.decoders().for_each(|decoder| decoder.use_registry(registry));
    }

    /// Moves the source's watermark after a fetch.
    pub(crate) fn combine(&mut self, now_ms: i64) {
        self.partitions.combine();
        if self.partitions.are_idle() {
            let clock = self.reader.clock_watermark(now_ms).unwrap_or(NO_WATERMARK);
            self.partitions.watermark = self.partitions.watermark.max(clock);
        }
    }

    pub(crate) fn as_mark(&self) -> Mark {
        Mark { watermark: self.partitions.watermark, is_idle: self.partitions.are_idle() }
    }

    pub(crate) fn mark(&self, graph: &mut Graph) {
        graph.mark(self.reader.place, self.partitions.watermark, self.partitions.are_idle());
    }

    /// How long a fetch may wait before time alone could close the window that is due at `due_ms`.
    pub(crate) fn patience_ms(&self, now: Now, due_ms: Option<i64>) -> Option<u64> {
        match self.partitions.next_sighting_ms() {
            Some(at_ms) => Some(at_ms.saturating_sub(now.steady_ms)),
            None if self.partitions.are_idle() => {
                let ahead_ms = due_ms?.saturating_sub(self.reader.clock_watermark(now.wall_ms)?);
                // A window that is overdue waits for another source.
                u64::try_from(ahead_ms).ok()
            }
            None => None,
        }
    }
}

/// A watermark, unless there is none yet.
pub(crate) fn known(watermark: i64) -> Option<i64> {
    (watermark != NO_WATERMARK).then_some(watermark)
}
