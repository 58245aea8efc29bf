//! Acts on what other nodes say, and on their coming and going.

use logmill_protocol::ids::PartitionId;

use super::{Failure, Shard, Stage, context};
use crate::catalog::Leader;
use crate::cluster::MemberId;
use crate::controller::Controller;
use crate::peer::{Beat, Event, Message};
use crate::replication::{GroupId, Replica};

/// Messages that wait for the catalog. Beyond this, Raft's are dropped, since it says everything again.
const EARLY_MESSAGES_MAX: usize = 100_000;

/// Messages about replicas that this node has not heard of, from nodes whose catalog is ahead by this index.
#[derive(Default)]
pub(super) struct Early(Vec<(MemberId, u64, Message)>);

impl Shard {
    pub(super) fn take_events(&mut self) -> Result<(), Failure> {
        while let Some(event) = self.peers.next_event() {
            match event {
                _ if self.is_stopping() => {}
                Event::Greeted(member) => self.greet(member),
                Event::Refused(reason) if !self.is_recovered() => return Err(reason),
                Event::Refused(reason) => {
                    tracing::warn!("another node has refused this one: {reason}");
                    // It may have been cut off all the while, so its own catalog need not say so.
                    if self.is_leaving() || reason == Controller::HAS_LEFT {
                        self.stage = Stage::Stopping;
                    }
                }
                Event::Changed(member, before) => self.notice_peer(member, before),
                Event::Lost(member) => self.lose_peer(member),
                Event::Heard(from, catalog_index, message) => self.hear(from, catalog_index, message)?,
            }
        }
        Ok(())
    }

    /// The catalog has moved on.
    pub(super) fn hear_early(&mut self) -> Result<(), Failure> {
        let early = std::mem::take(&mut self.early.0);
        early
            .into_iter()
            .try_for_each(|(from, catalog_index, message)| self.hear(from, catalog_index, message))
    }

    pub(super) fn replica(&self, group: GroupId) -> Option<&Replica> {
        match group {
            GroupId::Controller => self.control.replica.as_ref(),
            GroupId::Partition(id) => self.slots.get(&id)?.partition.replica.raft(),
        }
    }

    /// Acts on a replica, if this node has it, and stirs it.
    pub(super) fn with_replica<T>(
        &mut self,
        group: GroupId,
        act: impl FnOnce(&mut Replica, &mut crate::replication::Context) -> T,
    ) -> Option<T> {
        self.stir_group(group);
        let replica = match group {
            GroupId::Controller => self.control.replica.as_mut()?,
            GroupId::Partition(id) => self.slots.get_mut(&id)?.partition.replica.raft_mut()?,
        };
        Some(act(replica, context!(self)))
    }

    fn hear(&mut self, from: MemberId, catalog_index: u64, message: Message) -> Result<(), Failure> {
        let is_known = |id: PartitionId| self.catalog.place(id, |_| ()).is_some();
        let is_early = catalog_index > self.catalog.applied()
            && match &message {
                Message::Lead { partition, .. } => !is_known(*partition),
                Message::Replica(envelope) => {
                    let has_room = !envelope.has_entries() && self.early.0.len() < EARLY_MESSAGES_MAX;
                    has_room && self.replica(envelope.group).is_none()
                }
                _ => false,
            };
        match message {
            _ if is_early => self.early.0.push((from, catalog_index, message)),
            Message::Hello(_) | Message::Refuse(_) | Message::Beat(_) => {}
            Message::Replica(envelope) if !self.peers.takes_part(from, envelope.group) => {}
            Message::Replica(envelope) => {
                self.with_replica(envelope.group, |replica, context| replica.hear(envelope, context));
            }
            Message::Lead { partition, epoch, in_sync } => {
                self.catalog.hear_of_leader(
                    partition,
                    Leader { member: from, epoch },
                    in_sync,
                    self.now.steady_ms,
                );
            }
            Message::Pull { group, ticket, pull } => self.serve_pull(from, group, ticket, pull),
            Message::Piece { group, ticket, piece } => self.take_piece(from, group, ticket, piece),
            Message::AskIndex { ticket } => self.hear_index_question(from, ticket),
            Message::Index { ticket, index } => self.hear_index(ticket, index),
            Message::Arrived(arrivals) => self.note_arrivals(arrivals),
            Message::Admit { coordinator, claim, partition, gate } => {
                self.admit(coordinator, claim, partition, (from, gate));
            }
            Message::Admitted { gate, refusal } => {
                self.open_gate(gate, refusal.map_or(Ok(()), |code| Err(code.0)))
            }
            Message::Mark { ticket, marker, partitions } => self.mark(from, ticket, marker, partitions),
            Message::Marked { ticket, done } => self.note_marked(ticket, &done),
            Message::Errand { ticket, fence, body } => self.take_errand(from, ticket, fence, body),
            Message::Answer { ticket, body } => self.errands.answer(ticket, body),
            Message::AskBatches { partition, from: offset } => self.give_batches(from, partition, offset),
            Message::Batches { partition, from, batches } => self.take_batches(partition, from, &batches),
            Message::Start { partition, start } => self.hear_start(partition, start),
        }
        Ok(())
    }

    fn notice_peer(&mut self, member: MemberId, before: Beat) {
        if self.peers.beat_of(member).is_some_and(|beat| beat.is_ready && !before.is_ready) {
            self.announce_all(member);
        }
        self.wake_groups_of(member, |_| {});
    }

    fn lose_peer(&mut self, member: MemberId) {
        self.early.0.retain(|(from, ..)| *from != member);
        self.catalog.lose_leaders(Some(member), self.now.steady_ms);
        self.currency.lose(member);
        self.copies.lose(member);
        self.errands.lose(member);
        self.markings.lose(member);
        self.check_gates();
        self.wake_groups_of(member, |replica| replica.lose(member));
    }

    fn wake_groups_of(&mut self, member: MemberId, first: impl Fn(&mut Replica)) {
        let wake = |replica: &mut Replica| {
            let is_shared =
                replica.leader() == Some(member) || replica.roster().all().any(|id| id.member() == member);
            if is_shared {
                first(replica);
                replica.reconsider(member);
            }
            is_shared
        };
        self.stir_where(|slot| slot.partition.replica.raft_mut().is_some_and(wake));
        self.control.replica.as_mut().map(wake);
        self.control.is_stirred = true;
        self.steward.note_change();
        self.notice_room_of(member);
        self.publish_presence();
    }

    pub(super) fn publish_presence(&self) {
        let own = self.peers.beat_of(self.member()).map(|beat| (self.member(), beat));
        let all = self.peers.up().map(|(hello, beat)| (hello.member.id, beat)).chain(own);
        let up = all.filter(|(_, beat)| beat.is_ready).map(|(member, beat)| (member, beat.is_fit)).collect();
        self.catalog.change_cluster(|cluster| {
            let before = std::mem::replace(&mut cluster.up, up).into_keys();
            cluster
                .lost_ms
                .extend(before.filter(|id| !cluster.up.contains_key(id)).map(|id| (id, self.now.steady_ms)));
        });
    }
}
