//! While a disk is full: who may still write, and helping it to free room.
//!
//! A leader takes no records unless a majority has room, itself included. So a replica that turns entries away
//! is never one that its group waits for.

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{Offset, PartitionId};

use super::Shard;
use crate::cluster::{Holders, MemberId};
use crate::peer::Message;

const RETRY_MS: u64 = 250;

#[derive(Default)]
pub(super) struct Room {
    retry_due_ms: u64,
    /// The other members that have none.
    full: Holders,
}

impl Shard {
    pub(super) fn room_due_ms(&self) -> Option<u64> {
        self.storage.is_full().then_some(self.room.retry_due_ms)
    }

    pub(super) fn look_for_room(&mut self) {
        if self.room_due_ms().is_some_and(|due_ms| due_ms <= self.now.steady_ms) {
            self.room.retry_due_ms = self.now.steady_ms + RETRY_MS;
            self.storage.retry();
        }
    }

    pub(super) fn check_room(&self, id: PartitionId) -> Result<(), ErrorCode> {
        let lacks_majority = || {
            let voters = &self.slots[&id].partition.replica.roster().voters;
            let has_room = |member| self.peers.beat_of(member).is_some_and(|beat| beat.has_room);
            2 * voters.iter().filter(|voter| has_room(voter.member())).count() <= voters.len()
        };
        let is_full = self.storage.is_full()
            || self.storage.is_queue_too_long()
            || (!self.room.full.is_empty() && lacks_majority());
        if is_full { Err(ErrorCode::KafkaStorageError) } else { Ok(()) }
    }

    pub(super) fn notice_room_of(&mut self, member: MemberId) {
        self.room.full.retain(|other| *other != member);
        if self.peers.beat_of(member).is_some_and(|beat| beat.is_ready && !beat.has_room) {
            self.room.full.push(member);
            Vec::from_iter(self.slots.iter().map(|(id, _)| *id))
                .into_iter()
                .for_each(|id| self.tell_start(id));
        }
    }

    /// A full replica takes no entries, so it would not learn that it may delete.
    pub(super) fn tell_start(&mut self, partition: PartitionId) {
        let Some(slot) = self.slots.get(&partition).filter(|slot| slot.announced.is_some()) else { return };
        let start = slot.partition.state.start;
        for member in self
            .room
            .full
            .iter()
            .filter(|member| start > Offset(0) && slot.placement.replica_of(**member).is_some())
        {
            self.peers.send(*member, Message::Start { partition, start });
        }
    }

    /// Its own start follows before it can come to serve.
    pub(super) fn hear_start(&mut self, partition: PartitionId, start: Offset) {
        if self.holds(partition) {
            self.compactor.pause(partition, self.now.steady_ms + RETRY_MS);
            self.storage.trim(partition, start);
        }
    }
}
