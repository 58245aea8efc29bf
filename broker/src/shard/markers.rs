//! Takes a transaction's marker from its coordinator to the leader of each partition, wherever that is, and
//! tries until all have it or the coordinator loses its own partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{Marker, TimeStamp};
use logmill_protocol::ids::{LeaderEpoch, PartitionId};

use super::append::{AppendOutcome, Requester, Write, Writer};
use super::currency::Sync;
use super::{Command, Coordination, Shard};
use crate::cluster::MemberId;
use crate::coordinator::transaction;
use crate::partition::Sequencing;
use crate::peer::Message;

/// A marker that a leader did not take is sent again after this long, or when the catalog changes.
const RETRY_MS: u64 = 100;

struct Marking {
    coordinator: PartitionId,
    transactional_id: Arc<str>,
    marker: Marker,
    unsent: Vec<PartitionId>,
    in_flight: usize,
    /// A partition that the catalog lacks has been deleted only if that is still so after this.
    sync: Option<Sync>,
}

#[derive(Default)]
pub(super) struct Markings {
    open: BTreeMap<u64, Marking>,
    /// By ticket: the marking, the leader that has the message, and its partitions.
    sent: BTreeMap<u64, (u64, MemberId, Vec<PartitionId>)>,
    last_number: u64,
    retry_ms: Option<u64>,
}

impl Markings {
    pub fn forget(&mut self, coordinator: PartitionId) {
        self.open.retain(|_, marking| marking.coordinator != coordinator);
    }

    pub fn lose(&mut self, member: MemberId) {
        for (_, (number, _, partitions)) in self.sent.extract_if(.., |_, (_, to, _)| *to == member) {
            if let Some(marking) = self.open.get_mut(&number) {
                marking.in_flight -= 1;
                marking.unsent.extend(partitions);
                self.retry_ms = Some(0);
            }
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

/// Whether a partition needs the marker no more: it has it, or one of a later producer or coordinator.
pub(super) fn is_settled(outcome: &AppendOutcome) -> bool {
    matches!(outcome, Ok(_) | Err(ErrorCode::InvalidProducerEpoch | ErrorCode::TransactionCoordinatorFenced))
}

impl Shard {
    pub(super) fn begin_marking(
        &mut self,
        coordinator: PartitionId,
        transactional_id: Arc<str>,
        marker: Marker,
        unsent: Vec<PartitionId>,
    ) {
        let number = self.markings.next_number();
        self.markings.open.insert(
            number,
            Marking { coordinator, transactional_id, marker, unsent, in_flight: 0, sync: None },
        );
        self.continue_marking(number);
    }

    pub(super) fn send_markers(&mut self, catalog_has_changed: bool) {
        let now_ms = self.now.steady_ms;
        if self.markings.retry_ms.take_if(|due_ms| catalog_has_changed || *due_ms <= now_ms).is_some() {
            Vec::from_iter(self.markings.open.keys().copied())
                .into_iter()
                .for_each(|each| self.continue_marking(each));
        }
    }

    pub(super) fn note_marked(&mut self, ticket: u64, done: &[bool]) {
        let Some((number, _, partitions)) = self.markings.sent.remove(&ticket) else { return };
        let Some(marking) = self.markings.open.get_mut(&number) else { return };
        marking.in_flight -= 1;
        marking.unsent.extend(partitions.into_iter().zip(done).filter(|(_, done)| !**done).map(|(id, _)| id));
        // Sending at once to a leader that has refused would go round without end.
        if marking.unsent.iter().all(|id| self.catalog.place(*id, |_| ()).is_none()) {
            return self.continue_marking(number);
        }
        self.markings.retry_ms.get_or_insert(self.now.steady_ms + RETRY_MS);
    }

    /// The leader's side.
    pub(super) fn mark(
        &mut self,
        from: MemberId,
        ticket: u64,
        marker: Marker,
        partitions: Vec<(PartitionId, LeaderEpoch)>,
    ) {
        let batch = marker.to_batch(self.now.wall_ms);
        let write = |(partition, epoch)| Write {
            partition,
            epoch: Some(epoch),
            batch: batch.clone(),
            time: TimeStamp::AsSent,
            sequencing: Sequencing::None,
        };
        let requester = Requester::Coordinator(from, self.errands.connection(from), ticket);
        self.append_for(requester, partitions.into_iter().map(write).collect(), &Writer::default());
    }

    fn continue_marking(&mut self, number: u64) {
        let mut marking = self.markings.open.remove(&number).expect("only an open marking goes on");
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for id in std::mem::take(&mut marking.unsent) {
            match self.catalog.place(id, |place| place.leader.zip(Some(place.epoch))) {
                Some(Some((leader, epoch))) => by_leader.entry(leader).or_default().push((id, epoch)),
                Some(None) => marking.unsent.push(id),
                None => {
                    let sync = *marking.sync.get_or_insert_with(|| self.begin_sync());
                    marking.unsent.extend((!self.currency.has_done(sync)).then_some(id));
                }
            }
        }
        for (leader, partitions) in by_leader {
            let ticket = self.markings.next_number();
            self.markings
                .sent
                .insert(ticket, (number, leader, partitions.iter().map(|(id, _)| *id).collect()));
            self.peers.send(leader, Message::Mark { ticket, marker: marking.marker, partitions });
            marking.in_flight += 1;
        }
        if !marking.unsent.is_empty() {
            self.markings.retry_ms.get_or_insert(self.now.steady_ms + RETRY_MS);
        } else if marking.in_flight == 0 {
            let written = transaction::Request::MarkersWritten { transactional_id: marking.transactional_id };
            return self
                .inbox
                .push_back(Command::Coordinate(marking.coordinator, Coordination::Transaction(written)));
        }
        self.markings.open.insert(number, marking);
    }
}
