//! A topic that a job reads, and how far it has got.
//!
//! Its state entries are one for the source, with an empty key (the topic's id and the watermark), and one
//! for each partition, keyed by index (the next offset, the end offset and the watermark). They are the
//! truth; the job's consumer group is a copy for lag tools.

mod fetch;
mod metadata;
mod offsets;
mod partitions;
mod reader;
mod records;

use std::sync::Arc;

use logmill_broker::Fetched;
use logmill_broker::clock::Now;
use logmill_protocol::ids::{Offset, PartitionId, TopicId};
use logmill_sql::plan::{self, Node};
use partitions::{Partition, Partitions};
pub(crate) use partitions::{Position, Sighting};
use reader::{Downstream, Reader};

use crate::divert;
use crate::engine::Core;
use crate::fault::Fault;
use crate::operator::{FINAL_WATERMARK, Graph, Mark, NO_WATERMARK, Rejection};
use crate::output::Output;
use crate::registry::Registry;
use crate::state::wire::{self, put_optional, put_signed};
use crate::state::{Changelog, KeyGroup, OWN_TAG, Owner};

pub(crate) struct Source {
    reader: Reader,
    pub(crate) owner: Owner,
    /// Above 0 for a table that rows are looked up in.
    pub(crate) table_depth: usize,
    /// Shared with the sources whose event times meet this one's.
    pub(crate) stream: usize,
    /// The life of the topic that the offsets belong to; nil until the source has first been placed.
    topic: TopicId,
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
        batches: &[bytes::Bytes],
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
        batches: &[bytes::Bytes],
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

    /// Whether there are offsets to commit. A watermark that moved alone can wait for them: it closed no
    /// window, and it has made no row late.
    pub(crate) fn has_moved(&self) -> bool {
        self.partitions.all.iter().any(|partition| partition.committed != Some(partition.position))
    }

    /// Writes what changed, and adds the offsets that moved to `offsets`.
    pub(crate) fn save(
        &mut self,
        output: &mut dyn Output,
        offsets: &mut Vec<(PartitionId, Offset)>,
    ) -> Result<(), Fault> {
        let (mut changelog, mut value) = (Changelog::new(output, self.owner, OWN_TAG), Vec::new());
        let own = Some((self.topic, self.partitions.watermark));
        if std::mem::replace(&mut self.committed, own) != own {
            value.extend(self.topic.0.as_bytes());
            put_optional(&mut value, known(self.partitions.watermark));
            changelog.write(KeyGroup::NONE, &[], Some(&value))?;
        }
        for (index, partition) in (0i32..).zip(&mut self.partitions.all) {
            let position = partition.position;
            if partition.committed.replace(position) != Some(position) {
                value.clear();
                put_signed(&mut value, position.next.0);
                put_optional(&mut value, position.end.map(|end| end.0));
                put_optional(&mut value, known(position.watermark));
                changelog.write(KeyGroup::NONE, &[&index.to_be_bytes()], Some(&value))?;
                offsets.push((PartitionId { topic: self.topic, index }, position.next));
            }
        }
        for index in self.partitions.all.len()..std::mem::take(&mut self.restored_partitions) {
            changelog.write(KeyGroup::NONE, &[&(index as i32).to_be_bytes()], None)?;
        }
        Ok(())
    }

    /// Takes the source's entries, in the order of their keys.
    pub(crate) fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        let mut value = wire::Reader(value);
        if key.is_empty() {
            self.topic = TopicId(uuid::Uuid::from_bytes(value.array()?));
            self.partitions.watermark = value.optional()?.unwrap_or(NO_WATERMARK);
            self.committed = Some((self.topic, self.partitions.watermark));
        } else if key == (self.partitions.all.len() as i32).to_be_bytes() {
            let position = Position {
                next: Offset(value.signed()?),
                end: value.optional()?.map(Offset),
                watermark: value.optional()?.unwrap_or(NO_WATERMARK),
            };
            let mut partition = Partition::new(position);
            partition.committed = Some(position);
            self.partitions.all.push(partition);
            self.restored_partitions += 1;
        } else {
            return Err(wire::Malformed.into());
        }
        Ok(())
    }
}

/// A watermark, unless there is none yet.
pub(crate) fn known(watermark: i64) -> Option<i64> {
    (watermark != NO_WATERMARK).then_some(watermark)
}
