//! Repairs damaged segments from other replicas.
//!
//! The others are asked in turn for the batches that belong in the damaged place. Where compaction has been, no two
//! replicas need be alike, so there this one stops leading, and takes a whole new copy if it can be spared.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_storage::{Damage, Read, ReadLimits};

use super::Shard;
use crate::cluster::{Holders, MemberId};
use crate::peer::Message;
use crate::replication::GroupId;

const PIECE_BYTES: usize = 2 << 20;
/// How long an answer or a patch may take, and the pause between tries to begin a new copy.
const WAIT_MS: u64 = 500;

struct Repair {
    damage: Damage,
    unasked: Holders,
    is_patched: bool,
    due_ms: u64,
}

#[derive(Default)]
pub(super) struct Repairs {
    open: BTreeMap<PartitionId, Repair>,
    /// The damage that was last logged, which may be met again and again.
    logged: BTreeMap<PartitionId, Offset>,
    found: u64,
}

impl Shard {
    /// Since the start.
    pub fn damage_found(&self) -> u64 {
        self.repairs.found
    }

    pub(super) fn repair(&mut self) {
        for damage in self.storage.take_damage() {
            let id = damage.partition();
            let Some(slot) = self.slots.get(&id) else { continue };
            if self.repairs.logged.insert(id, damage.offset) != Some(damage.offset) {
                self.repairs.found += 1;
                let (name, offset) = (&slot.partition.topic.name, damage.offset);
                tracing::error!(
                    "partition {} of {name} is damaged on this node from offset {offset} on",
                    id.index
                );
            }
            let holders = slot.placement.all().map(|replica| replica.member());
            let unasked = Holders::from_iter(holders.filter(|member| *member != self.member()));
            let is_new = |known: &Repair| known.is_patched && known.damage.offset != damage.offset;
            if !unasked.is_empty() && self.repairs.open.get(&id).is_none_or(is_new) {
                self.repairs.open.insert(id, Repair { damage, unasked, is_patched: false, due_ms: 0 });
            }
        }
        let now_ms = self.now.steady_ms;
        for (id, repair) in
            Vec::from_iter(self.repairs.open.extract_if(.., |_, repair| repair.due_ms <= now_ms))
        {
            self.continue_repair(id, Repair { due_ms: now_ms + WAIT_MS, ..repair });
        }
    }

    fn continue_repair(&mut self, id: PartitionId, mut repair: Repair) {
        if repair.is_patched || !self.storage.has_segment_of(&repair.damage) {
            self.compactor.look_by(id, self.now.steady_ms);
            return self.reload_if_broken(id);
        }
        let from = repair.damage.offset;
        let other = repair.unasked.pop().filter(|_| from >= self.clean_end(id));
        let goes_on = match other {
            Some(other) => {
                self.peers.send(other, Message::AskBatches { partition: id, from });
                true
            }
            None => self.copy_anew(id),
        };
        self.repairs.open.extend(goes_on.then_some((id, repair)));
    }

    /// Says whether it is worth trying again.
    fn copy_anew(&mut self, id: PartitionId) -> bool {
        let Some(slot) = self.slots.get(&id) else { return false };
        let (replica, own) = (&slot.partition.replica, self.member());
        let voters = replica.roster().voters.clone();
        let is_compacted = slot.partition.topic.config.compact || self.clean_end(id) > Offset(0);
        let in_sync = self.catalog.place(id, |place| place.in_sync.clone()).unwrap_or_default();
        let is_spare =
            voters.len() >= 3 && voters.iter().all(|id| id.member() == own || in_sync.contains(&id.member()));
        if !is_compacted || voters.len() == 1 || replica.is_hollow() {
            return false;
        }
        let topic = slot.partition.topic.clone();
        let goes_on = self.with_replica(GroupId::Partition(id), |replica, context| {
            if replica.leading_epoch().is_some() {
                // Even if it cannot be spared: another can serve, and can give a copy to one that is behind.
                replica.hand_over(&voters, context);
                return true;
            }
            if is_spare && replica.distrust() {
                tracing::warn!(
                    "partition {} of {} is damaged here, and is copied anew",
                    id.index,
                    topic.name
                );
            }
            is_spare && !replica.is_hollow()
        });
        goes_on == Some(true)
    }

    /// Compaction has left all from here on alone.
    pub fn clean_end(&self, id: PartitionId) -> Offset {
        self.compactor.progress.get(&id).map_or(Offset(0), |progress| progress.clean_end)
    }

    /// Any replica may answer, since its log holds only what is committed.
    pub(super) fn give_batches(&mut self, to: MemberId, partition: PartitionId, from: Offset) {
        let answer = move |batches| Message::Batches { partition, from, batches };
        let is_whole =
            |slot: &&super::Slot| !slot.partition.replica.is_hollow() && from >= self.clean_end(partition);
        let Some(slot) = self.slots.get(&partition).filter(is_whole) else {
            return self.peers.send(to, answer(Bytes::new()));
        };
        let limits =
            ReadLimits { from, below: slot.partition.state.end, bytes_max: PIECE_BYTES, at_least_one: true };
        match self.storage.read(partition, limits) {
            Read::Cached { pieces, .. } => self.peers.send(to, answer(pieces.concat().into())),
            Read::Cold(read) => {
                self.read_for(to, partition, read, move |bytes| answer(bytes.unwrap_or_default()))
            }
        }
    }

    pub(super) fn take_batches(&mut self, partition: PartitionId, from: Offset, batches: &Bytes) {
        let repair = self.repairs.open.get_mut(&partition);
        if let Some(repair) = repair.filter(|repair| repair.damage.offset == from && !repair.is_patched) {
            repair.is_patched = self.storage.patch(&repair.damage, batches);
            repair.due_ms = if repair.is_patched { self.now.steady_ms + WAIT_MS } else { 0 };
        }
    }
}
