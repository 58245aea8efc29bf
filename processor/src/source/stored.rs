//! A source in the job's state.
//!
//! Its state entries are one for the source, with an empty key (the topic's id and the watermark), and one
//! for each partition, keyed by index (the next offset, the end offset and the watermark). They are the
//! truth; the job's consumer group is a copy for lag tools.

use logmill_protocol::ids::{Offset, PartitionId, TopicId};

use super::partitions::{Partition, Position};
use super::{Source, known};
use crate::fault::Fault;
use crate::operator::NO_WATERMARK;
use crate::output::Output;
use crate::state::wire::{self, put_optional, put_signed};
use crate::state::{Changelog, KeyGroup, OWN_TAG};

impl Source {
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
