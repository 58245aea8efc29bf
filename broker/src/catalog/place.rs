//! Where each partition is: the controller's placement, and the leader that this node last heard from.

use logmill_protocol::ids::{LeaderEpoch, PartitionId};

use super::{Catalog, Topic};
use crate::cluster::{Holders, MemberId, Placement};

/// An answer that would name no leader waits for an election that began less than this long ago.
const ELECTION_WAIT_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub member: MemberId,
    pub epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub placement: Placement,
    pub leader: Option<MemberId>,
    /// Of the latest leader that was heard of. It never falls.
    pub epoch: LeaderEpoch,
    /// The voters that keep up with the leader, and the leader.
    pub in_sync: Holders,
    /// Until then, on the steady clock, a leader is worth waiting for.
    pub awaited_until_ms: u64,
}

impl Place {
    pub(super) fn new(placement: Placement) -> Self {
        Self { placement, leader: None, epoch: LeaderEpoch(-1), in_sync: Holders::new(), awaited_until_ms: 0 }
    }

    /// Whether fewer replicas are in sync than it had before any present move, and than it is to have.
    pub fn lacks_replicas(&self) -> bool {
        self.in_sync.len() < self.placement.at_rest().len().min(self.placement.replicas.len())
    }

    fn await_leader(&mut self, now_ms: u64) {
        (self.leader, self.awaited_until_ms) = (None, now_ms + ELECTION_WAIT_MS);
        self.in_sync.clear();
    }
}

impl Catalog {
    pub fn place<T>(&self, partition: PartitionId, look: impl FnOnce(&Place) -> T) -> Option<T> {
        self.places.get(&partition.topic)?.get(usize::try_from(partition.index).ok()?).map(look)
    }

    /// By index. It has fewer than `topic.partitions` if the topic has been deleted.
    pub fn places(&self, topic: &Topic) -> Vec<Place> {
        let places = self.places.get(&topic.id);
        places.map_or(Vec::new(), |places| places.iter().take(topic.partitions as usize).cloned().collect())
    }

    /// Those of its first partition, which a new partition gets too. `None` if the topic has been deleted.
    pub fn replica_count(&self, topic: &Topic) -> Option<usize> {
        self.place(topic.partition(0)?, |place| place.placement.replicas.len())
    }

    /// In no particular order, so it is for counting. `look` must not use the catalog.
    pub fn each_partition(&self, mut look: impl FnMut(PartitionId, &Place)) {
        for topic in &self.places {
            let places = topic.value().iter().zip(0..);
            places.for_each(|(place, index)| look(PartitionId { topic: *topic.key(), index }, place));
        }
    }

    pub fn leader(&self, partition: PartitionId) -> Option<Leader> {
        self.place(partition, |place| Some(Leader { member: place.leader?, epoch: place.epoch }))?
    }

    /// It stops at the first that passes, so it suits a wait that is checked often. `test` must not use the catalog.
    pub fn any_place(&self, topic: &Topic, test: impl FnMut(&Place) -> bool) -> bool {
        self.places.get(&topic.id).is_some_and(|places| places.iter().any(test))
    }

    /// `None` if each partition has a leader. Else the time until which one of those is worth waiting for.
    pub fn leaders_awaited_until_ms(&self, topic: &Topic) -> Option<u64> {
        let places = self.places.get(&topic.id)?;
        places.iter().filter(|place| place.leader.is_none()).map(|place| place.awaited_until_ms).max()
    }
}

/// For the shard alone.
impl Catalog {
    /// A leader's word. With nobody in sync, it has ceased to lead. Does nothing if the topic has been deleted.
    pub fn hear_of_leader(&self, partition: PartitionId, leader: Leader, in_sync: Holders, now_ms: u64) {
        self.change_place(partition, |place| match place {
            place if leader.epoch < place.epoch => {}
            place if in_sync.is_empty() => place.await_leader(now_ms),
            place => {
                (place.leader, place.epoch, place.in_sync) = (Some(leader.member), leader.epoch, in_sync)
            }
        });
    }

    /// Forgets the leaders on a member that cannot be reached. With `None`, starts the wait for all that lack one.
    pub fn lose_leaders(&self, member: Option<MemberId>, now_ms: u64) {
        for mut topic in self.places.iter_mut() {
            topic
                .iter_mut()
                .filter(|place| place.leader == member)
                .for_each(|place| place.await_leader(now_ms));
        }
        self.note_change();
    }

    pub fn await_leader(&self, partition: PartitionId, now_ms: u64) {
        self.change_place(partition, |place| {
            if place.epoch < LeaderEpoch(0) && place.awaited_until_ms == 0 {
                place.await_leader(now_ms);
            }
        });
    }

    pub fn change_place(&self, partition: PartitionId, change: impl FnOnce(&mut Place)) {
        if let Some(mut places) = self.places.get_mut(&partition.topic)
            && let Some(place) = places.get_mut(partition.index as usize)
        {
            change(place);
            self.note_change();
        }
    }
}
