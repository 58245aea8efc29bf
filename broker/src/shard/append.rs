//! Writes: a request's batches go to their partitions, and it is answered when the last is settled.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{Batch, Marker, TimeStamp};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_storage::StableMap;
use serde::{Deserialize, Serialize};

use super::transactions::Gated;
use super::{Connection, Shard, Waiter, markers};
use crate::cluster::MemberId;
use crate::coordinator::machine::{Claim, Reply};
use crate::partition::{Appended, Sequencing};
use crate::peer::Message;

/// The answer to a write that may or may not come to be committed. Clients know it as such, and try again.
pub(crate) const IN_DOUBT: ErrorCode = ErrorCode::NotEnoughReplicasAfterAppend;

/// One valid batch for one partition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Write {
    pub partition: PartitionId,
    /// The only leader epoch in which it may be taken.
    pub epoch: Option<LeaderEpoch>,
    pub batch: Bytes,
    pub time: TimeStamp,
    pub sequencing: Sequencing,
}

/// Who sends the writes of a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Writer {
    pub transactional_id: Option<Arc<str>>,
    /// See [`Claim::adds_partition`].
    pub adds_partitions: bool,
}

pub(crate) type AppendOutcome = Result<Appended, ErrorCode>;

/// One write of one request.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    request: u64,
    write: usize,
}

pub(super) enum Requester {
    Client(Reply<Vec<AppendOutcome>>),
    /// The writes are the markers that a member has sent under this ticket.
    Coordinator(MemberId, Connection, u64),
}

struct Pending {
    outcomes: Vec<AppendOutcome>,
    unsettled: usize,
    requester: Requester,
}

/// The requests under way. Connections bound them, by count and by bytes.
#[derive(Default)]
pub(super) struct Appends {
    pending: StableMap<u64, Pending>,
    next_request: u64,
}

impl Shard {
    pub(super) fn append(&mut self, writes: Vec<Write>, writer: &Writer, reply: Reply<Vec<AppendOutcome>>) {
        self.append_for(Requester::Client(reply), writes, writer);
    }

    pub(super) fn append_for(&mut self, requester: Requester, writes: Vec<Write>, writer: &Writer) {
        let request = self.appends.next_request;
        self.appends.next_request += 1;
        // One more than there are writes, so that the request outlives this loop even if it is empty.
        let (outcomes, unsettled) =
            (vec![Err(ErrorCode::UnknownServerError); writes.len()], writes.len() + 1);
        self.appends.pending.insert(request, Pending { outcomes, unsettled, requester });
        for (index, write) in writes.into_iter().enumerate() {
            let ticket = Ticket { request, write: index };
            let batch = Batch::first(&write.batch)
                .ok()
                .filter(|batch| batch.is_transactional() && !batch.is_control());
            match (batch.and_then(|batch| batch.producer()), &writer.transactional_id) {
                (None, _) => self.propose_write(write, ticket),
                (Some(_), None) => {
                    self.finish_append(ticket, Some(Err(ErrorCode::TransactionalIdAuthorizationFailed)))
                }
                (Some(producer), Some(id)) => {
                    let claim = Claim {
                        transactional_id: id.clone(),
                        producer,
                        adds_partition: writer.adds_partitions,
                    };
                    self.pass_gate(write.partition, claim, Gated::Write(write, ticket));
                }
            }
        }
        self.finish_append(Ticket { request, write: 0 }, None);
    }

    pub(super) fn propose_write(&mut self, write: Write, ticket: Ticket) {
        let now_ms = self.now.wall_ms;
        let batch = Batch::first(&write.batch).ok();
        let marker = batch.as_ref().and_then(Marker::from_batch);
        let records = batch.filter(|_| marker.is_none()).map_or(0, |batch| batch.record_count());
        let outcome =
            self.partition(write.partition).and_then(|partition| partition.leader_epoch(write.epoch));
        let outcome = outcome.and_then(|_| {
            marker.map_or_else(|| self.check_room(write.partition), |_| Ok(()))?;
            let (slot, bytes) = (self.stir(write.partition).expect("it serves"), write.batch.len());
            let appended = slot.partition.append(write.batch, write.time, write.sequencing, now_ms)?;
            slot.wait(Waiter::Append(ticket));
            self.catalog.traffic(write.partition.topic, |traffic| {
                traffic.written_records.fetch_add(records as u64, Ordering::Relaxed);
                traffic.written_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
            });
            Ok(appended)
        });
        if outcome.is_err() {
            return self.finish_append(ticket, Some(outcome));
        }
        self.appends.pending.get_mut(&ticket.request).expect("it is unsettled").outcomes[ticket.write] =
            outcome;
        if let Some(marker) = marker {
            self.coordinators.note_marker(write.partition, &marker);
            self.ask_again(write.partition, marker.producer.id);
        }
    }

    /// Settles one write, with the outcome that it has already or with a new one.
    pub(super) fn finish_append(&mut self, ticket: Ticket, outcome: Option<AppendOutcome>) {
        let pending = self.appends.pending.get_mut(&ticket.request).expect("each write is settled once");
        if let Some(outcome) = outcome {
            pending.outcomes[ticket.write] = outcome;
        }
        pending.unsettled -= 1;
        if pending.unsettled > 0 {
            return;
        }
        let Pending { outcomes, requester, .. } =
            self.appends.pending.remove(&ticket.request).expect("it was just there");
        match requester {
            Requester::Client(reply) => drop(reply.send(outcomes)),
            Requester::Coordinator(member, connection, ticket) => {
                let done = outcomes.iter().map(markers::is_settled).collect();
                self.tell(member, connection, Message::Marked { ticket, done });
            }
        }
    }

    pub(super) fn trim(
        &mut self,
        id: PartitionId,
        start: Option<Offset>,
        reply: Reply<Result<Offset, ErrorCode>>,
    ) {
        let Some(slot) = self.stir(id) else {
            let _ = reply.send(Err(self.absence(id)));
            return;
        };
        match slot.partition.advance_start(start.unwrap_or(slot.partition.state.end)) {
            Ok(_) => slot.wait_confirmed(Waiter::Trim(reply)),
            refused => drop(reply.send(refused)),
        }
    }
}
