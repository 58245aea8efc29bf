//! Which partitions this node holds: it opens and closes replicas as the controller's placement says.
//!
//! Nothing is opened until the controller has applied this start's registration. The catalog is then at least
//! as current as it ever was on this node, so whatever the disk holds and the catalog lacks has been deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_protocol::ids::PartitionId;
use logmill_storage::StableMap;

use super::{Failure, Shard, Slot};
use crate::catalog::Topic;
use crate::compaction::Progress;
use crate::controller::Change;
use crate::coordinator::group;
use crate::partition::{self, Partition};
use crate::replication::{GroupId, Journaled, PartitionReplica, StoredReplica};

/// What the disk held of the partitions.
#[derive(Default)]
pub(super) struct Stored {
    pub states: StableMap<PartitionId, (StoredReplica, partition::State)>,
    pub journaled: Journaled,
    pub compaction: BTreeMap<PartitionId, Progress>,
}

impl Shard {
    pub(super) fn follow(&mut self, change: &Change) -> Result<(), Failure> {
        self.steward.note_change();
        match change {
            Change::Members => self.notice_members(),
            Change::TopicDeleted(topic) => {
                topic.all_partitions().for_each(|id| self.close(id));
                self.storage.delete_topic(topic.id, topic.partitions);
                self.tell_groups(|| group::Request::TopicDeleted(topic.clone()));
            }
            _ if !self.is_recovered() => {}
            Change::Topic(topic) => {
                self.host_topic(topic, &mut Stored::default())?;
                self.tell_groups(|| group::Request::TopicChanged);
            }
            Change::Everything => {
                self.copies.lift_throttle();
                self.host_all(&mut Stored::default())?;
                self.tell_groups(|| group::Request::TopicChanged);
            }
            Change::Placements(ids) => {
                for id in ids {
                    let Some(topic) = self.catalog.topic_by_id(id.topic) else { continue };
                    self.host_partition(&topic, *id, &mut Stored::default())?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn recover_if_registered(&mut self) -> Result<(), Failure> {
        let cluster = self.catalog.cluster();
        let is_registered = cluster.member(self.member()) == Some(&self.joining.member);
        let is_founded = self.control.controller.is_founded();
        let Some(mut stored) = self.control.stored.take_if(|_| is_registered && is_founded) else {
            return Ok(());
        };
        self.host_all(&mut stored)?;
        stored.states.into_keys().for_each(|id| self.storage.drop_log(id));
        self.become_ready();
        Ok(())
    }

    fn host_all(&mut self, stored: &mut Stored) -> Result<(), Failure> {
        self.catalog.topics().iter().try_for_each(|topic| self.host_topic(topic, stored))
    }

    fn host_topic(&mut self, topic: &Arc<Topic>, stored: &mut Stored) -> Result<(), Failure> {
        topic.all_partitions().try_for_each(|id| self.host_partition(topic, id, stored))
    }

    /// Opens or closes this node's replica, or gives it its new settings and placement.
    fn host_partition(
        &mut self,
        topic: &Arc<Topic>,
        id: PartitionId,
        stored: &mut Stored,
    ) -> Result<(), Failure> {
        let Some(placement) = self.catalog.place(id, |place| place.placement.clone()) else { return Ok(()) };
        self.catalog.await_leader(id, self.now.steady_ms);
        let own = placement.replica_of(self.member());
        if self.slots.get(&id).is_some_and(|slot| Some(slot.partition.replica.id()) != own) {
            self.close(id);
            self.storage.drop_log(id);
        }
        let Some(own) = own else { return Ok(()) };
        if let Some(slot) = self.stir(id) {
            (slot.partition.topic, slot.placement) = (topic.clone(), placement);
            self.compactor.look_by(id, self.now.steady_ms);
            return Ok(());
        }
        let (replica, state) = match stored.states.remove(&id) {
            Some((replica, state)) if replica.id == own => {
                self.compactor.progress.extend(stored.compaction.remove_entry(&id));
                (Some(replica), state)
            }
            _ => {
                self.storage.drop_log(id);
                Default::default()
            }
        };
        let (owner, mut committed) = ((GroupId::Partition(id), own), Vec::new());
        let tail = stored.journaled.tails.remove(&owner).unwrap_or_default();
        let founders = placement.founders().unwrap_or_default();
        let replayed = tail.recover(owner, replica, founders, &mut self.storage, &mut committed)?;
        let replica = PartitionReplica::open(owner, replayed, self.peers.has_network(), &mut self.storage);
        self.slots.insert(id, Slot::new(Partition::new(id, topic.clone(), replica, state), placement));
        self.stir(id);
        self.apply(id, &mut committed)
    }
}
