//! Who leads what: telling the other nodes, moving replicas, and handing leaderships over.
//!
//! A node hands a partition to its preferred replica once that has been up for a while, and hands over all that
//! it leads when it stops or its disk is full or does not answer.

use logmill_protocol::ids::{LeaderEpoch, PartitionId};
use logmill_storage::FrameSequence;

use super::{Shard, Stage, context};
use crate::catalog::Leader;
use crate::cluster::{Holders, MemberId, Standing};
use crate::peer::{Beat, Message};
use crate::replication::{Context, GroupId, Replica, Roster};

/// A node that stops waits this long for others to take over.
const DRAIN_MS_MAX: u64 = 5000;
/// A journal that has taken no frame for this long makes its node unfit to lead.
const STALL_MS: u64 = 5000;
/// How often an unfit node looks for successors, and a leader repeats that a move has ended.
const REPEAT_MS: u64 = 500;

#[derive(Default)]
pub(super) struct Leadership {
    /// The journal's durable end, and the last time at which that moved or nothing waited for it.
    journal: (FrameSequence, u64),
    balance_due_ms: u64,
    repeat_due_ms: u64,
    /// Moves that have ended, for the controller.
    arrivals: Vec<(PartitionId, u32)>,
    /// Those that the controller has not recorded yet.
    unrecorded: std::collections::BTreeSet<(PartitionId, u32)>,
}

impl Shard {
    /// With nobody in sync, this node has ceased to lead.
    pub(super) fn announce(&mut self, partition: PartitionId, epoch: LeaderEpoch, in_sync: Holders) {
        let ready = self.peers.up().filter(|(_, beat)| beat.is_ready).map(|(hello, _)| hello.member.id);
        for member in Holders::from_iter(ready) {
            self.peers.send(member, Message::Lead { partition, epoch, in_sync: in_sync.clone() });
        }
        self.catalog.hear_of_leader(
            partition,
            Leader { member: self.member(), epoch },
            in_sync,
            self.now.steady_ms,
        );
    }

    pub(super) fn announce_all(&mut self, to: MemberId) {
        for (id, slot) in self.slots.iter() {
            if let Some((epoch, in_sync)) = slot.announced.clone() {
                self.peers.send(to, Message::Lead { partition: *id, epoch, in_sync });
            }
        }
    }

    pub(super) fn approach_placement(&mut self, id: PartitionId) {
        let Some(slot) = self.slots.get_mut(&id).filter(|slot| slot.placement.is_moving()) else { return };
        let (version, replica) = (slot.placement.version(), &mut slot.partition.replica);
        let before = (replica.last_index(), replica.serving_epoch());
        if replica.approach(&Roster { version, ..Roster::of(&slot.placement.replicas) }, context!(self)) {
            self.leadership
                .arrivals
                .extend(self.leadership.unrecorded.insert((id, version)).then_some((id, version)));
        } else if before != (replica.last_index(), replica.serving_epoch()) {
            self.stir(id);
        }
    }

    /// Hands the partition to its preferred replica, if this node leads it and that one can.
    pub(super) fn prefer(&mut self, id: PartitionId) {
        if let Some(preferred) = self.slots.get(&id).map(|slot| slot.placement.replicas[0]) {
            self.with_replica(GroupId::Partition(id), |replica, context| {
                replica.hand_over(&[preferred], context)
            });
        }
    }

    pub(super) fn drain(&mut self) {
        if self.stage == Stage::Running {
            let may_hand_over = self.is_recovered() && self.peers.up().next().is_some();
            self.stage = if may_hand_over {
                Stage::Draining(self.now.steady_ms + DRAIN_MS_MAX)
            } else {
                Stage::Stopping
            };
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.catalog.cluster().standing(self.member()), Some(Standing::Leaving | Standing::Retired))
    }

    pub(super) fn tend_leadership(&mut self) {
        let (now_ms, durable_end) = (self.now.steady_ms, self.storage.durable_end());
        if self.leadership.journal.0 != durable_end || self.agenda.frames.is_empty() {
            self.leadership.journal = (durable_end, now_ms);
        }
        let has_room = !self.storage.is_full();
        let is_stalled = self.peers.has_network() && now_ms - self.leadership.journal.1 >= STALL_MS;
        let beat = Beat {
            is_ready: self.is_recovered(),
            is_fit: self.stage == Stage::Running && !is_stalled && has_room,
            has_room,
        };
        let has_changed = self.peers.beat_of(self.member()) != Some(beat);
        if has_changed {
            if is_stalled {
                tracing::warn!(
                    "the journal's disk has not answered for {STALL_MS} ms; other nodes are to lead"
                );
            }
            self.peers.set_beat(beat);
            self.publish_presence();
        }
        if !self.peers.has_network() || self.is_stopping() {
            return;
        }
        let repeats = self.leadership.repeat_due_ms <= now_ms;
        if repeats {
            self.leadership.repeat_due_ms = now_ms + REPEAT_MS;
        }
        self.report_arrivals(repeats);
        if let Stage::Draining(until_ms) = self.stage {
            if !self.hand_all_over() || until_ms <= now_ms {
                self.stage = Stage::Stopping;
            }
        } else if !beat.is_fit && (repeats || has_changed) {
            self.hand_all_over();
        } else if self.settings.auto_leader_rebalance_enable && self.leadership.balance_due_ms <= now_ms {
            self.balance_leaders();
        }
    }

    fn report_arrivals(&mut self, repeats: bool) {
        let leadership = &mut self.leadership;
        if repeats {
            let is_open = |(id, version): &(PartitionId, u32)| {
                self.slots
                    .get(id)
                    .is_some_and(|slot| slot.placement.is_moving() && slot.placement.version() == *version)
            };
            leadership.unrecorded.retain(is_open);
            leadership.arrivals = leadership.unrecorded.iter().copied().collect();
        }
        if !leadership.arrivals.is_empty() {
            let arrivals = std::mem::take(&mut leadership.arrivals);
            self.catalog.cluster().controller.into_iter().zip([arrivals]).for_each(|(leader, arrivals)| {
                self.peers.send(leader, Message::Arrived(arrivals));
            });
        }
    }

    fn balance_leaders(&mut self) {
        let interval_ms = self.settings.leader_imbalance_check_interval_seconds * 1000;
        self.leadership.balance_due_ms = self.now.steady_ms + interval_ms;
        let is_due = |slot: &super::Slot| {
            slot.announced.is_some()
                && self.peers.fit_for_ms(slot.placement.replicas[0].member()) >= interval_ms
        };
        let due = Vec::from_iter(self.slots.iter().filter(|(_, slot)| is_due(slot)).map(|(id, _)| *id));
        due.into_iter().for_each(|id| self.prefer(id));
    }

    /// Returns whether a handover is under way.
    fn hand_all_over(&mut self) -> bool {
        let led = self.slots.iter().filter(|(_, slot)| slot.partition.replica.leading_epoch().is_some());
        let groups = Vec::from_iter(led.map(|(id, _)| GroupId::Partition(*id)).chain([GroupId::Controller]));
        let mut is_under_way = false;
        for group in groups {
            let hand_over = |replica: &mut Replica, context: &mut Context| {
                replica.hand_over(&replica.roster().voters.clone(), context)
            };
            // Stirring one that is handing over already would keep the shard from settling.
            is_under_way |= match self.replica(group) {
                Some(replica) if replica.is_handing_over() => true,
                Some(replica) if replica.has_successor(&self.peers) => {
                    self.with_replica(group, hand_over) == Some(true)
                }
                _ => false,
            };
        }
        is_under_way
    }
}
