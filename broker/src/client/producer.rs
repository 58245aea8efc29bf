//! A transactional producer inside the process. A transaction opens with its first write or offset.
//!
//! When a leader or a coordinator moves, it tries again with the same sequence numbers, as a Kafka client does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{BatchBuilder, BatchProducer, Outcome, TimeStamp};
use logmill_protocol::ids::{Offset, PartitionId, Producer};
use logmill_storage::StableMap;

use super::block_on;
use crate::coordinator::Coordinator;
use crate::coordinator::machine::Claim;
use crate::errand::{Append, CommitOffsets, EndTransaction, InitProducer, PATIENCE_MS, Pending, may_pass};
use crate::node::Node;
use crate::partition::{RECENT_BATCHES, Sequencing};
use crate::peer::Code;
use crate::shard::{Write, Writer};

/// Smaller writes wait for the commit, so that a light transaction is one message to each leader.
const SEND_BYTES_MIN: usize = 256 << 10;
/// With more than this unacknowledged, `send` waits.
const IN_FLIGHT_BYTES_MAX: usize = 16 << 20;
/// It only matters if the owner hangs: a new owner ends the transaction at once.
const TIMEOUT_MS: u64 = 15 * 60_000;

/// The writes of one message, and for each why it was refused.
type Sent = (Vec<Write>, Pending<Vec<Option<Code>>>);

/// After any error the producer is spent: drop it, which aborts its transaction, and start another.
pub struct TransactionalProducer {
    node: Arc<Node>,
    transactional_id: Arc<str>,
    producer: Producer,
    /// Until a commit has shown that a partition knows this producer, no batch may overtake its first.
    next_sequences: StableMap<PartitionId, (i32, Sequencing)>,
    unsent: Vec<Write>,
    unsent_bytes: usize,
    in_flight: VecDeque<Sent>,
    is_open: bool,
}

fn bytes_of<'a>(writes: impl IntoIterator<Item = &'a Write>) -> usize {
    writes.into_iter().map(|write| write.batch.len()).sum()
}

impl TransactionalProducer {
    pub(super) fn start(node: Arc<Node>, id: &str) -> Result<Self, ErrorCode> {
        let init = InitProducer { transactional_id: id.into(), timeout_ms: TIMEOUT_MS };
        Ok(Self {
            producer: block_on(node.at_coordinator(Coordinator::Transaction, id, init))?,
            node,
            transactional_id: id.into(),
            next_sequences: StableMap::default(),
            unsent: Vec::new(),
            unsent_bytes: 0,
            in_flight: VecDeque::new(),
            is_open: false,
        })
    }

    /// Adds a batch to the transaction without waiting for it. The caller gives keys to a compacted topic.
    pub fn send(&mut self, partition: PartitionId, batch: BatchBuilder) -> Result<(), ErrorCode> {
        if batch.is_empty() {
            return Ok(());
        }
        let topic =
            self.node.catalog.topic_by_id(partition.topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if topic.is_internal() {
            return Err(ErrorCode::InvalidTopicException);
        }
        if batch.size() > topic.config.max_message_bytes {
            return Err(ErrorCode::MessageTooLarge);
        }
        let (next, sequencing) = self.next_sequences.entry(partition).or_insert((0, Sequencing::FromZero));
        let (base_sequence, sequencing) = (*next, *sequencing);
        *next = base_sequence.wrapping_add(batch.record_count()) & i32::MAX;
        let writer = BatchProducer { producer: self.producer, base_sequence, transactional: true };
        let batch = batch.finish(topic.config.compression.unwrap_or_default(), Some(writer));
        self.unsent_bytes += batch.len();
        self.unsent.push(Write { partition, epoch: None, batch, time: TimeStamp::AsSent, sequencing });
        if self.unsent_bytes >= SEND_BYTES_MIN {
            block_on(self.flush())?;
        }
        Ok(())
    }

    /// Commits all that was sent, with these offsets for the group, and returns when readers can see it.
    /// Offsets of a topic that has been deleted are left out.
    pub fn commit(&mut self, group_id: &str, offsets: &[(PartitionId, Offset)]) -> Result<(), ErrorCode> {
        block_on(async {
            self.flush().await?;
            if offsets.iter().any(|(partition, _)| self.node.catalog.topic_by_id(partition.topic).is_some()) {
                self.is_open = true;
                let (transactional_id, producer) = (self.transactional_id.clone(), self.producer);
                let claim = Claim { transactional_id, producer, adds_partition: true };
                let commit =
                    CommitOffsets { group_id: group_id.to_owned(), claim, offsets: offsets.to_vec() };
                self.node.at_coordinator(Coordinator::Group, group_id, commit).await?;
            }
            self.await_writes(|_| false).await?;
            self.next_sequences.values_mut().for_each(|(_, sequencing)| *sequencing = Sequencing::Checked);
            self.end(Outcome::Commit).await
        })
    }

    async fn flush(&mut self) -> Result<(), ErrorCode> {
        let (writes, is_one_node) =
            (std::mem::take(&mut self.unsent), self.node.catalog.cluster().is_one_node());
        self.unsent_bytes = 0;
        // A leader knows only so many of a partition's batches again, if they have to be repeated.
        let has_room = |in_flight: &VecDeque<Sent>| {
            let sent = || in_flight.iter().flat_map(|(writes, _)| writes);
            let mut counts = StableMap::<_, usize>::default();
            let mut is_known_again = |write: &Write| {
                let count = counts.entry(write.partition).or_default();
                *count += 1;
                *count <= RECENT_BATCHES
            };
            bytes_of(sent()) <= IN_FLIGHT_BYTES_MAX
                && (is_one_node || sent().chain(&writes).all(&mut is_known_again))
        };
        self.await_writes(has_room).await?;
        self.dispatch(writes, self.node.clock.now().steady_ms + PATIENCE_MS).await
    }

    async fn dispatch(&mut self, writes: Vec<Write>, deadline_ms: u64) -> Result<(), ErrorCode> {
        let (mut leaders, mut shares) = (StableMap::default(), BTreeMap::<_, Vec<_>>::new());
        for write in writes {
            let leader = match leaders.get(&write.partition) {
                Some(leader) => *leader,
                None => self.node.await_leader(write.partition, deadline_ms).await?,
            };
            leaders.insert(write.partition, leader);
            shares.entry(leader.member).or_default().push(Write { epoch: Some(leader.epoch), ..write });
        }
        for (leader, writes) in shares {
            let writer =
                Writer { transactional_id: Some(self.transactional_id.clone()), adds_partitions: true };
            self.in_flight
                .push_back((writes.clone(), self.node.errand(leader, None, Append(writes, writer))));
            self.is_open = true;
        }
        Ok(())
    }

    /// Takes answers until there is `enough` room, or none is due. After a refusal it takes them all, since those
    /// that followed are refused for the gap, and then repeats what failed in its first order.
    async fn await_writes(&mut self, enough: impl Fn(&VecDeque<Sent>) -> bool) -> Result<(), ErrorCode> {
        let mut deadline_ms = None;
        loop {
            let mut failed: Vec<Write> = Vec::new();
            while !(failed.is_empty() && enough(&self.in_flight))
                && let Some((writes, answer)) = self.in_flight.pop_front()
            {
                let refusals = answer.await.unwrap_or_else(|code| vec![Some(Code(code)); writes.len()]);
                for (write, Code(code)) in
                    writes.into_iter().zip(refusals).filter_map(|(write, code)| Some((write, code?)))
                {
                    let follows_gap = code == ErrorCode::OutOfOrderSequenceNumber
                        && failed.iter().any(|earlier| earlier.partition == write.partition);
                    let deadline_ms =
                        *deadline_ms.get_or_insert_with(|| self.node.clock.now().steady_ms + PATIENCE_MS);
                    if !((may_pass(code) || follows_gap) && self.node.may_retry(deadline_ms)) {
                        return Err(code);
                    }
                    failed.push(write);
                }
            }
            let Some(deadline_ms) = deadline_ms.filter(|_| !failed.is_empty()) else { return Ok(()) };
            self.node.pause().await?;
            self.dispatch(failed, deadline_ms).await?;
        }
    }

    async fn end(&mut self, outcome: Outcome) -> Result<(), ErrorCode> {
        if !std::mem::take(&mut self.is_open) {
            return Ok(());
        }
        let end = EndTransaction(self.transactional_id.clone(), self.producer, outcome);
        self.node.at_coordinator(Coordinator::Transaction, &self.transactional_id, end).await.map(drop)
    }
}

impl Drop for TransactionalProducer {
    fn drop(&mut self) {
        // A write that came after the abort would open another transaction.
        self.in_flight.drain(..).for_each(|(_, answer)| drop(block_on(answer)));
        // If this fails, the next owner or the timeout ends the transaction.
        let _ = block_on(self.end(Outcome::Abort));
    }
}
