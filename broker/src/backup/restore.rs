//! Writing a cut into a cluster. Every record gets its old offset, and an empty batch stands for each gap.

use std::collections::BTreeMap;
use std::ops::Range;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{self, BatchProducer, TimeStamp};
use logmill_protocol::ids::{Offset, PartitionId, Producer, ProducerId, TopicId};

use super::Cut;
use super::errands::{Import, PutOffsets};
use crate::Client;
use crate::controller::{self, Command, Layout, Refusal};
use crate::coordinator::Coordinator;
use crate::partition::Sequencing;
use crate::settings::Scope;
use crate::settings::topic::Edit;
use crate::shard::Write;
use crate::threads::block_on;

/// Of one gap, each of which stands for up to 2^31 offsets.
const EMPTY_BATCHES_MAX: i64 = 1 << 20;

/// Of these, what the cluster has stays as it is: whoever restores has logged in with it.
fn is_access(key: &str) -> bool {
    key.starts_with(crate::security::stored::PREFIX)
}

impl Client {
    /// Creates the topics, unless anything of the cut is there already. Gives the producer that is to fill them,
    /// and their new ids in the order of the cut.
    pub fn begin_restore(&self, cut: &Cut) -> Result<(ProducerId, Vec<TopicId>), Refusal> {
        let node = &self.node;
        self.sync()?;
        let topics = cut.topics.iter().filter(|topic| self.topic(&topic.name).is_some());
        let documents =
            cut.documents.keys().filter(|key| !is_access(key) && self.document(key).is_some()).cloned();
        if let Some(taken) = topics.map(|topic| format!("the topic {}", topic.name)).chain(documents).next() {
            let message = format!("{taken} is there already; delete it, or restore into an empty cluster");
            return Err(Refusal::new(ErrorCode::TopicAlreadyExists, message));
        }
        // Before the topics, so that none is open to those whom the backup's ACLs keep out.
        for (key, text) in cut.documents.iter().filter(|(key, _)| is_access(key)) {
            self.swap_document(key, None, Some(text.clone().into()))?;
        }
        if !cut.settings.is_empty() {
            let edits =
                cut.settings.iter().map(|(name, value)| (name.clone(), Edit::Set(value.clone()))).collect();
            self.control(Command::Configure { scope: Scope::Cluster, from_scratch: false, edits })?;
        }
        let nodes = node.catalog.cluster().active().count() as u16;
        let ids = Vec::from_iter(cut.topics.iter().map(|topic| topic.id.descendant(node.random_uuid())));
        for (topic, id) in cut.topics.iter().zip(&ids) {
            // One that cannot have as many replicas as it had gains them as the cluster grows.
            let (partitions, replicas) =
                (topic.partitions.len() as i32, topic.replicas.filter(|count| (1..=nodes).contains(count)));
            let layout = Layout::Counted { partitions, replicas };
            block_on(controller::create_topic_as(node, (&topic.name, *id), layout, topic.settings.clone()))?;
        }
        Ok((block_on(node.next_producer_id())?, ids))
    }

    /// Fills these offsets, which must follow the partition's end. `batches` lie within them.
    pub fn restore_records(
        &self,
        (partition, producer): (PartitionId, ProducerId),
        offsets: Range<Offset>,
        batches: &[u8],
    ) -> Result<(), Refusal> {
        let invalid =
            |cause: &dyn std::fmt::Display| Refusal::new(ErrorCode::InvalidRecord, cause.to_string());
        if offsets.start < Offset(0)
            || offsets.end < offsets.start
            || offsets.end.0 - offsets.start.0 > EMPTY_BATCHES_MAX << 31
        {
            return Err(invalid(&"the offsets are out of range"));
        }
        let writer =
            BatchProducer { producer: Producer::new(producer.0, 0), base_sequence: 0, transactional: false };
        let write = |at, batch| Write {
            partition,
            epoch: None,
            batch,
            time: TimeStamp::AsSent,
            sequencing: Sequencing::At(at),
        };
        let fill = |gap: Range<Offset>| batch::stand_ins(gap, writer).map(|(at, batch)| write(at, batch));
        let (mut writes, mut next) = (Vec::new(), offsets.start);
        for batch in batch::batches(batches) {
            let batch = batch
                .and_then(|batch| batch.verify_checksum().map(|()| batch))
                .map_err(|error| invalid(&error))?;
            let is_in_place =
                (next..offsets.end).contains(&batch.base_offset()) && batch.last_offset_delta() >= 0;
            if !is_in_place || batch.end_offset() > offsets.end || batch.is_control() {
                return Err(invalid(&format_args!(
                    "the batch at offset {} is out of place",
                    batch.base_offset()
                )));
            }
            let mut copy = Vec::new();
            batch.copy_as(Some(writer), &mut copy);
            writes.extend(fill(next..batch.base_offset()).chain([write(batch.base_offset(), copy.into())]));
            next = batch.end_offset();
        }
        writes.extend(fill(next..offsets.end));
        block_on(self.node.at_leader(partition, Import(writes))).map_err(|code| match code {
            ErrorCode::OutOfOrderSequenceNumber => {
                Refusal::new(code, "a client has written to it during the restore")
            }
            code => code.into(),
        })
    }

    /// The jobs come last, since they start at once.
    pub fn finish_restore(&self, cut: &Cut) -> Result<(), Refusal> {
        for topic in &cut.topics {
            let id = self.topic(&topic.name).ok_or(ErrorCode::UnknownTopicOrPartition)?.id;
            for (partition, index) in
                topic.partitions.iter().zip(0..).filter(|(each, _)| each.start > Offset(0))
            {
                self.trim(PartitionId { topic: id, index }, partition.start)?;
            }
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        cut.offsets.iter().for_each(|each| groups.entry(&each.group).or_default().push(each.clone()));
        for (group, offsets) in groups {
            let put = block_on(self.node.at_coordinator(Coordinator::Group, group, PutOffsets(offsets)));
            put.map_err(|code| {
                Refusal::new(code, format!("the group {group} takes no offsets ({code}); stop its members"))
            })?;
        }
        cut.documents
            .iter()
            .filter(|(key, _)| !is_access(key))
            .try_for_each(|(key, text)| self.put_document(key, text.clone().into()))
    }
}
