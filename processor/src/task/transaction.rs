//! What one thread writes in a job's open transaction: it gathers records into batches for each topic.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_broker::{Client, Topic};
use logmill_protocol::batch::{BatchBuilder, HEADER_BYTES};
use logmill_protocol::ids::PartitionId;
use logmill_protocol::partitioner::partition_of;
use logmill_sql::plan::{Format, JobPlan, Operator};

use super::conduit::Conduit;
use crate::fault::Fault;
use crate::output::{Appended, Destination, Outgoing, Output};
use crate::outside::files::path_refusal;
use crate::outside::postgres::Finder;
use crate::outside::{Folders, Io};
use crate::status::Counts;

/// A batch is sent once it is this large. Records with no key then move on to the topic's next partition.
const BATCH_BYTES: usize = 256 << 10;
/// The most that a topic's unsent batches hold together, however many partitions it has.
const UNSENT_BYTES_MAX: usize = 8 << 20;

pub(super) struct Transaction {
    conduit: Conduit,
    writers: BTreeMap<Destination, Writer>,
    /// The timestamp of records that bring none.
    wall_ms: i64,
    /// The records appended since the last commit, apart from state and logs.
    pub(super) written: Counts,
    /// Whether state or logs were appended since all was last sent.
    has_state: bool,
    /// The sinks whose keys name folders.
    partitioned: Vec<Destination>,
    /// By the join's place in the plan.
    finders: BTreeMap<usize, Finder>,
}

struct Writer {
    topic: Arc<Topic>,
    /// By partition.
    batches: Vec<BatchBuilder>,
    /// What was appended since all of them were last sent, so at least what they hold.
    unsent_bytes: usize,
    /// The size of the last batch, which the next is likely to match.
    last_bytes: usize,
    next_partition: i32,
}

impl Transaction {
    pub(super) fn new(conduit: Conduit, topics: BTreeMap<Destination, Arc<Topic>>, wall_ms: i64) -> Self {
        let writer =
            |topic| Writer { topic, batches: Vec::new(), unsent_bytes: 0, last_bytes: 0, next_partition: 0 };
        let writers = topics.into_iter().map(|(destination, topic)| (destination, writer(topic))).collect();
        Self {
            conduit,
            writers,
            wall_ms,
            written: Counts::default(),
            has_state: false,
            partitioned: Vec::new(),
            finders: BTreeMap::new(),
        }
    }

    /// Makes it ready for the plan's folders and lookups.
    pub(super) fn equip(&mut self, plan: &JobPlan, io: &Io, folders: &Folders) {
        for (place, node) in plan.nodes.iter().enumerate() {
            match &node.operator {
                Operator::Sink(sink) if sink.key.as_ref().is_some_and(|key| key.format == Format::Path) => {
                    self.partitioned.push(Destination::Sink(place));
                }
                Operator::RemoteJoin(join) => {
                    drop(self.finders.insert(place, Finder::new(join, io, folders)))
                }
                _ => {}
            }
        }
    }

    /// Whether somebody is waiting to see this transaction's records.
    pub(super) fn has_output(&self) -> bool {
        self.written != Counts::default()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_output() && !self.has_state
    }

    /// Takes up added partitions and changed limits. A topic that is gone shows when it is next written.
    pub(super) fn refresh(&mut self, client: &Client, wall_ms: i64) {
        self.wall_ms = wall_ms;
        for writer in self.writers.values_mut() {
            if let Some(topic) = client.topic(&writer.topic.name).filter(|topic| topic.id == writer.topic.id)
            {
                writer.topic = topic;
            }
        }
    }

    /// Hands over all that it has gathered.
    pub(super) fn send_all(&mut self) -> Result<(), Fault> {
        for writer in self.writers.values_mut() {
            writer.send_all(&mut self.conduit)?;
        }
        self.has_state = false;
        self.conduit.flush()
    }
}

impl Output for Transaction {
    fn append(&mut self, destination: Destination, record: Outgoing) -> Result<Appended, Fault> {
        // State is read back from one partition, in order, whatever is done to its topic.
        self.append_in(destination, (destination == Destination::State).then_some(0), record)
    }

    #[inline]
    fn append_in(
        &mut self,
        destination: Destination,
        partition: Option<i32>,
        record: Outgoing,
    ) -> Result<Appended, Fault> {
        let writer =
            self.writers.get_mut(&destination).expect("the task opened every topic that its plan writes");
        let bytes = BatchBuilder::record_bytes_max(record.key, record.value, record.headers);
        if self.partitioned.contains(&destination)
            && let Some(reason) = record.key.and_then(path_refusal)
        {
            return Ok(Appended::Refused(reason));
        }
        if let Some(reason) = refusal(&writer.topic, record, bytes, self.wall_ms) {
            return Ok(Appended::Refused(reason));
        }
        writer.batch_with_room(partition, record.key, bytes, &mut self.conduit)?.push(
            record.timestamp_ms.unwrap_or(self.wall_ms),
            record.key,
            record.value,
            record.headers,
        );
        self.has_state |= matches!(destination, Destination::State | Destination::Logs);
        destination.count(&mut self.written);
        Ok(Appended::Yes)
    }

    fn refusal(&self, destination: Destination, record: Outgoing) -> Option<String> {
        let bytes = BatchBuilder::record_bytes_max(record.key, record.value, record.headers);
        refusal(&self.writers[&destination].topic, record, bytes, self.wall_ms)
    }

    fn look_up(&mut self, place: usize, keys: &[String]) -> Result<Vec<Vec<String>>, Fault> {
        let finder = self.finders.get_mut(&place).expect("the task has a finder for each lookup");
        finder.find(keys).map_err(|cause| Fault::Transient(format!("a lookup failed: {cause}")))
    }
}

/// Why the broker would refuse a record, and with it the whole transaction.
#[inline]
fn refusal(topic: &Topic, record: Outgoing, bytes: usize, wall_ms: i64) -> Option<String> {
    let Topic { name, config, .. } = topic;
    if record.key.is_none() && config.compact {
        return Some(format!("topic {name} is compacted, and the key is NULL"));
    }
    if HEADER_BYTES + bytes > config.max_message_bytes {
        let limit = config.max_message_bytes;
        return Some(format!(
            "a record of {bytes} bytes is too large for topic {name}, whose max.message.bytes is {limit}"
        ));
    }
    let timestamp_ms = record.timestamp_ms.filter(|_| !config.log_append_time)?;
    let earliest = wall_ms.saturating_sub(config.timestamp_before_max_ms).max(0);
    let allowed = earliest..=wall_ms.saturating_add(config.timestamp_after_max_ms);
    (!allowed.contains(&timestamp_ms))
        .then(|| format!("the timestamp {timestamp_ms} ms is outside the range that topic {name} allows"))
}

impl Writer {
    /// The batch that takes a record of `bytes`. A key goes where Kafka's Java client would put it.
    #[inline]
    fn batch_with_room(
        &mut self,
        partition: Option<i32>,
        key: Option<&[u8]>,
        bytes: usize,
        conduit: &mut Conduit,
    ) -> Result<&mut BatchBuilder, Fault> {
        let choose = |writer: &Self| match (partition, key) {
            (Some(partition), _) => (partition % writer.topic.partitions) as usize,
            (_, Some(key)) if writer.topic.partitions > 1 => {
                partition_of(key, writer.topic.partitions) as usize
            }
            _ => writer.next_partition as usize,
        };
        if self.batches.len() < self.topic.partitions as usize {
            self.batches.resize_with(self.topic.partitions as usize, BatchBuilder::default);
        }
        if self.unsent_bytes > UNSENT_BYTES_MAX {
            self.send_all(conduit)?;
        }
        let mut index = choose(self);
        while !self.batches[index].is_empty()
            && self.batches[index].size() + bytes > BATCH_BYTES.min(self.topic.config.max_message_bytes)
        {
            self.send(index, conduit)?;
            index = choose(self);
        }
        if self.batches[index].is_empty() {
            self.batches[index] = BatchBuilder::with_capacity(
                BATCH_BYTES.min(2 * self.last_bytes).min(UNSENT_BYTES_MAX / self.batches.len()),
            );
        }
        self.unsent_bytes += bytes;
        Ok(&mut self.batches[index])
    }

    fn send_all(&mut self, conduit: &mut Conduit) -> Result<(), Fault> {
        self.unsent_bytes = 0;
        (0..self.batches.len()).try_for_each(|index| self.send(index, conduit))
    }

    fn send(&mut self, index: usize, conduit: &mut Conduit) -> Result<(), Fault> {
        if self.batches[index].is_empty() {
            return Ok(());
        }
        let (batch, index) = (std::mem::take(&mut self.batches[index]), index as i32);
        if index == self.next_partition {
            self.next_partition = (index + 1) % self.topic.partitions;
        }
        self.last_bytes = batch.size();
        conduit.send(PartitionId { topic: self.topic.id, index }, batch).map_err(|error| {
            Fault::Transient(format!("topic {} cannot be written: {error}", self.topic.name))
        })
    }
}
