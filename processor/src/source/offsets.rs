//! Where a source starts and ends, and what happens when its topic changes under it.
//!
//! Records are never passed over in silence. A running job fails when some are gone; a deploy goes on
//! without them and says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_broker::{Client, Topic};
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_sql::plan::{Bound, Startup};

use super::Source;
use super::partitions::Partition;
use crate::fault::Fault;
use crate::log::bounds;
use crate::retry::patiently;
use crate::status::PartitionState;

const WAY_OUT: &str = "deploy the job again to go on from the earliest record";

impl Source {
    /// Fixes the offsets that a deploy leaves open: all of them for a new source.
    pub(crate) fn place(&mut self, client: &Client, notices: &mut Vec<String>) -> Result<(), Fault> {
        let topic = self.find_topic(client)?;
        self.follow_restore(client)?;
        let is_new = self.partitions.all.is_empty();
        if std::mem::replace(&mut self.topic, topic.id) != topic.id {
            let startup = if is_new { &self.reader.plan.startup } else { &Startup::Earliest };
            self.partitions.all =
                starts(client, &topic, startup)?.into_iter().map(Partition::unread).collect();
            if !is_new {
                notices.push(format!("topic {} was created again, and is read from its start", topic.name));
            }
        }
        if self.partitions.all.iter().all(|partition| partition.position.end.is_none()) {
            self.partitions.grow_to(topic.partitions as usize);
            if let Some(bound) = &self.reader.plan.bound {
                for (partition, end) in self.partitions.all.iter_mut().zip(ends(client, &topic, bound)?) {
                    partition.position.end = Some(end);
                }
            }
        }
        for (index, partition) in (0..).zip(&mut self.partitions.all) {
            let earliest = bounds(client, PartitionId { topic: topic.id, index })?.log_start;
            if partition.state() != PartitionState::Finished && partition.position.next < earliest {
                notices.push(format!(
                    "{}, and are passed over",
                    loss(&topic.name, index, partition.position.next, earliest)
                ));
                partition.position.next = earliest;
            }
        }
        Ok(())
    }

    /// For a source of files, which are one partition.
    pub(crate) fn place_until(&mut self, end: Offset) {
        self.partitions.grow_to(1);
        self.partitions.all[0].position.end = Some(end);
    }

    /// Makes a bounded source of it, which ends where its topic does now.
    pub(crate) fn end_here(&mut self, client: &Client) -> Result<(), Fault> {
        self.follow_topic(client)?;
        if self.plan().folder.is_some() {
            return Ok(());
        }
        for (index, partition) in (0..).zip(&mut self.partitions.all) {
            let (id, position) = (PartitionId { topic: self.topic, index }, &mut partition.position);
            if position.end.is_none_or(|end| position.next < end) {
                let end = readable_end(client, id)?.max(position.next);
                position.end = Some(position.end.map_or(end, |own| own.min(end)));
            }
        }
        Ok(())
    }

    pub(crate) fn find_topic(&self, client: &Client) -> Result<Arc<Topic>, Fault> {
        let (table, topic) = (&self.plan().table, &self.plan().topic);
        client
            .topic(topic)
            .ok_or_else(|| Fault::Fatal(format!("table {table} reads topic {topic}, which does not exist")))
    }

    /// A topic that has come from a backup has a new id, and its old offsets. If the job has read past the
    /// backup, it counts as another topic.
    pub(crate) fn follow_restore(&mut self, client: &Client) -> Result<(), Fault> {
        let is_restored =
            |topic: &Arc<Topic>| topic.id != self.topic && topic.id.lineage() == self.topic.lineage();
        let Some(topic) = self.find_topic(client).ok().filter(is_restored) else { return Ok(()) };
        for (index, partition) in (0..).zip(&self.partitions.all) {
            let end = topic.partition(index).map(|id| bounds(client, id)).transpose()?;
            if partition.position.next > end.map_or(Offset(0), |bounds| bounds.high_watermark) {
                return Ok(());
            }
        }
        self.topic = topic.id;
        Ok(())
    }

    /// Takes up added partitions, and fails if the topic is no longer the one that the offsets belong to.
    pub(crate) fn follow_topic(&mut self, client: &Client) -> Result<(), Fault> {
        if self.partitions.are_finished() || self.plan().folder.is_some() {
            return Ok(());
        }
        let topic = self.find_topic(client)?;
        self.follow_restore(client)?;
        if topic.id != self.topic {
            return Err(Fault::Fatal(format!(
                "topic {} was deleted and created again; {WAY_OUT}",
                topic.name
            )));
        }
        if self.partitions.all.iter().all(|partition| partition.position.end.is_none()) {
            self.partitions.grow_to(topic.partitions as usize);
        }
        Ok(())
    }

    pub(crate) fn follow_leaders(&mut self, client: &Client) {
        for (index, partition) in (0..).zip(&mut self.partitions.all) {
            partition.note_leader(client.leader(PartitionId { topic: self.topic, index }));
        }
    }

    /// What a failed fetch means for the job.
    pub(crate) fn explain(&mut self, client: &Client, index: usize, error: impl std::fmt::Display) -> Fault {
        if let Err(fault) = self.follow_topic(client) {
            return fault;
        }
        let (topic, next) = (&self.plan().topic, self.partitions.all[index].position.next);
        match earliest_offset(client, self.partition_id(index)) {
            Ok(earliest) if next < earliest => {
                Fault::Fatal(format!("{}; {WAY_OUT}", loss(topic, index as i32, next, earliest)))
            }
            _ => Fault::Transient(format!(
                "partition {index} of topic {topic} cannot be read at offset {next}: {error}"
            )),
        }
    }
}

fn loss(topic: &str, index: i32, next: Offset, earliest: Offset) -> String {
    format!(
        "offsets {next} to {} of partition {index} of topic {topic} were deleted before the job read them",
        earliest + -1
    )
}

fn earliest_offset(client: &Client, id: PartitionId) -> Result<Offset, Fault> {
    Ok(bounds(client, id)?.log_start)
}

fn readable_end(client: &Client, id: PartitionId) -> Result<Offset, Fault> {
    Ok(bounds(client, id)?.last_stable)
}

/// The first record at or after a time, or else the end.
fn offset_at(client: &Client, id: PartitionId, time_ms: i64) -> Result<Offset, Fault> {
    // Read first: a record that comes between the two calls must not be passed over.
    let end = readable_end(client, id)?;
    let found = patiently(|| client.offset_at_time(id, time_ms));
    Ok(found
        .map_err(|error| Fault::Transient(format!("no offset is known for a time: {error}")))?
        .unwrap_or(end))
}

/// By partition.
fn group_offsets(client: &Client, group: &str, topic: &Topic) -> Result<Vec<Option<Offset>>, Fault> {
    let offsets = patiently(|| client.committed_offsets(group, topic));
    offsets.map_err(|code| Fault::refused(format_args!("group {group} cannot be read"), &code.into()))
}

fn partitions(topic: &Topic) -> impl Iterator<Item = PartitionId> {
    (0..topic.partitions).map(|index| PartitionId { topic: topic.id, index })
}

fn starts(client: &Client, topic: &Topic, startup: &Startup) -> Result<Vec<Offset>, Fault> {
    let (earliest, latest) = (|id| earliest_offset(client, id), |id| readable_end(client, id));
    let committed = match startup {
        Startup::GroupOffsets { group, .. } => group_offsets(client, group, topic)?,
        _ => Vec::new(),
    };
    let start = |id: PartitionId| {
        let start = match startup {
            Startup::Earliest => return earliest(id),
            Startup::Latest => return latest(id),
            Startup::AfterStart(count) => {
                return Ok(Offset(earliest(id)?.0.saturating_add(*count)).min(latest(id)?));
            }
            Startup::BeforeEnd(count) => {
                return Ok(Offset(latest(id)?.0.saturating_sub(*count)).max(earliest(id)?));
            }
            Startup::Timestamp(time_ms) => return offset_at(client, id, *time_ms),
            Startup::GroupOffsets { otherwise_latest, .. } => match committed[id.index as usize] {
                Some(offset) => offset,
                None if *otherwise_latest => return latest(id),
                None => return earliest(id),
            },
            Startup::Offsets(offsets) => listed(offsets, topic, id)?.map_or_else(|| earliest(id), Ok)?,
        };
        let end = bounds(client, id)?.high_watermark;
        if start > end {
            let (name, index) = (&topic.name, id.index);
            return Err(Fault::Fatal(format!(
                "partition {index} of topic {name} ends at offset {end}, so the job cannot start at {start}"
            )));
        }
        Ok(start)
    };
    partitions(topic).map(start).collect()
}

fn ends(client: &Client, topic: &Topic, bound: &Bound) -> Result<Vec<Offset>, Fault> {
    let committed = match bound {
        Bound::GroupOffsets { group } => group_offsets(client, group, topic)?,
        _ => Vec::new(),
    };
    let end = |id: PartitionId| {
        let end = match bound {
            Bound::Latest => None,
            Bound::Timestamp(time_ms) => Some(offset_at(client, id, *time_ms)?),
            Bound::GroupOffsets { .. } => committed[id.index as usize],
            Bound::Offsets(offsets) => listed(offsets, topic, id)?,
        };
        end.map_or_else(|| readable_end(client, id), Ok)
    };
    partitions(topic).map(end).collect()
}

fn listed(offsets: &BTreeMap<i32, i64>, topic: &Topic, id: PartitionId) -> Result<Option<Offset>, Fault> {
    match offsets.last_key_value() {
        Some((&last, _)) if last >= topic.partitions => Err(Fault::Fatal(format!(
            "an offset is given for partition {last}, which topic {} does not have",
            topic.name
        ))),
        _ => Ok(offsets.get(&id.index).copied().map(Offset)),
    }
}
