//! One partition's replica with all who wait on it, and what follows when it commits, or gains or loses the lead.

use std::collections::{BTreeSet, VecDeque};

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};

use super::append::{IN_DOUBT, Ticket};
use super::fetch::FetchId;
use super::{Failure, Shard, context};
use crate::cluster::{Holders, Placement};
use crate::coordinator::Coordinator;
use crate::coordinator::machine::{Effect, Reply};
use crate::partition::Partition;
use crate::replication::{Committed, GroupId, RaftIndex, Replica};

pub(super) struct Slot {
    pub partition: Partition,
    pub placement: Placement,
    /// In order. Each waits for an entry to be applied, and for a round of confirmation.
    waiters: VecDeque<(RaftIndex, u64, Waiter)>,
    /// The epoch in which the waiters' entries were proposed.
    waiting_in: Option<LeaderEpoch>,
    /// What the other nodes have been told, while it serves.
    pub announced: Option<(LeaderEpoch, Holders)>,
    pub fetches: BTreeSet<FetchId>,
    /// Whether it is in `Shard::stirred`.
    pub stirred: bool,
}

/// Something that is due once an entry has been applied.
pub(super) enum Waiter {
    Append(Ticket),
    Effects(Vec<Effect>),
    Trim(Reply<Result<Offset, ErrorCode>>),
    Confirm(Reply<Result<(), ErrorCode>>),
}

impl Slot {
    pub fn new(partition: Partition, placement: Placement) -> Self {
        let (waiters, fetches) = Default::default();
        Self { partition, placement, waiters, waiting_in: None, announced: None, fetches, stirred: false }
    }

    /// The waiter is released once all that has been proposed so far is applied.
    pub fn wait(&mut self, waiter: Waiter) {
        self.waiters.push_back((self.partition.replica.last_index(), 0, waiter));
    }

    /// For an answer that rests on no entry of its own, which a deposed leader could otherwise give.
    pub fn wait_confirmed(&mut self, waiter: Waiter) {
        let round = self.partition.replica.raft_mut().map_or(0, Replica::confirm);
        self.waiters.push_back((self.partition.replica.last_index(), round, waiter));
    }
}

impl Shard {
    pub(super) fn advance(&mut self, id: PartitionId, committed: &mut Vec<Committed>) -> Result<(), Failure> {
        let Some(slot) = self.slots.get_mut(&id) else { return Ok(()) };
        slot.stirred = false;
        slot.partition.replica.advance(context!(self), committed);
        self.apply(id, committed)?;

        let slot = self.slots.get_mut(&id).expect("it was just there");
        let replica = &slot.partition.replica;
        let (epoch, applied, confirmed) =
            (replica.leading_epoch(), replica.applied_index(), replica.raft().map_or(0, Replica::confirmed));
        let (is_internal, is_behind) =
            (slot.partition.topic.is_internal(), replica.raft().and_then(Replica::copy_source).is_some());
        if std::mem::replace(&mut slot.waiting_in, epoch) != epoch {
            // Another leader may yet commit their entries, or put others in their place.
            for (.., waiter) in std::mem::take(&mut slot.waiters) {
                self.release(id, waiter, Err(IN_DOUBT));
            }
        }
        let is_due =
            |(index, round, _): &mut (RaftIndex, u64, Waiter)| *index <= applied && *round <= confirmed;
        while let Some((.., waiter)) =
            self.slots.get_mut(&id).and_then(|slot| slot.waiters.pop_front_if(is_due))
        {
            self.release(id, waiter, Ok(()));
        }
        self.approach_placement(id);
        self.notice_service(id);
        if is_behind {
            self.want_copy(GroupId::Partition(id));
        }
        if is_internal {
            self.load(id);
        }
        Ok(())
    }

    pub(super) fn apply(&mut self, id: PartitionId, committed: &mut Vec<Committed>) -> Result<(), Failure> {
        if committed.is_empty() {
            return Ok(());
        }
        let mut slot = self.slots.get_mut(&id).expect("only an open partition commits");
        let start = slot.partition.state.start;
        for entry in committed.drain(..) {
            if let Committed::Copied { header, payload } = entry {
                self.apply_copied(id, &header, &payload)?;
                slot = self.slots.get_mut(&id).expect("it was just there");
            } else {
                slot.partition.apply(entry, &mut self.storage)?;
            }
        }
        self.fetches.notify(&slot.fetches);
        if slot.partition.topic.config.compact {
            self.compactor.look_by(id, self.now.steady_ms + self.settings.log_cleaner_backoff_ms);
        }
        if slot.partition.state.start > start {
            self.tell_start(id);
        }
        Ok(())
    }

    /// Answers once this node is known to have led the partition at some moment after the call.
    pub(super) fn confirm(&mut self, id: PartitionId, reply: Reply<Result<(), ErrorCode>>) {
        match self.partition(id) {
            Ok(_) => self.stir(id).expect("it serves").wait_confirmed(Waiter::Confirm(reply)),
            Err(code) => drop(reply.send(Err(code))),
        }
    }

    /// Lets go of a replica that is no longer this node's. Its data stays.
    pub(super) fn close(&mut self, id: PartitionId) {
        let Some(slot) = self.slots.remove(&id) else { return };
        slot.partition.replica.raft().into_iter().for_each(|replica| replica.close(&mut self.agenda));
        self.compactor.forget(id);
        self.fetches.notify(&slot.fetches);
        let code =
            Some(self.absence(id)).filter(|code| *code != ErrorCode::NotLeaderOrFollower).unwrap_or(IN_DOUBT);
        slot.waiters.into_iter().for_each(|(.., waiter)| self.release(id, waiter, Err(code)));
        if let Some((epoch, _)) = slot.announced {
            self.end_service(id, epoch);
        }
    }

    /// Acts on a change in whether this node serves the partition, or in who is in sync.
    fn notice_service(&mut self, id: PartitionId) {
        let slot = self.slots.get_mut(&id).expect("only an open partition is advanced");
        let replica = &slot.partition.replica;
        let service = replica.serving_epoch().map(|epoch| (epoch, replica.in_sync()));
        if service == slot.announced {
            return;
        }
        let before = std::mem::replace(&mut slot.announced, service.clone()).map(|(epoch, _)| epoch);
        let (after, kind) =
            (service.as_ref().map(|(epoch, _)| *epoch), Coordinator::of(&slot.partition.topic));
        self.fetches.notify(&slot.fetches);
        if let Some(epoch) = before.filter(|_| before != after) {
            self.end_service(id, epoch);
        }
        if let Some((epoch, in_sync)) = service {
            self.announce(id, epoch, in_sync);
            if let Some(kind) = kind.filter(|_| before != after) {
                self.host(id, kind, epoch);
            }
        }
    }

    fn end_service(&mut self, id: PartitionId, epoch: LeaderEpoch) {
        self.announce(id, epoch, Holders::new());
        self.unhost(id);
        self.close_gates(id, self.absence(id));
    }

    fn release(&mut self, id: PartitionId, waiter: Waiter, outcome: Result<(), ErrorCode>) {
        let deposed = |code| if code == IN_DOUBT { ErrorCode::NotLeaderOrFollower } else { code };
        match waiter {
            Waiter::Append(ticket) => self.finish_append(ticket, outcome.err().map(Err)),
            Waiter::Effects(effects) if outcome.is_ok() => {
                effects.into_iter().for_each(|effect| self.carry_out(id, effect))
            }
            Waiter::Effects(_) => {}
            Waiter::Trim(reply) => {
                let _ = reply.send(outcome.map(|()| self.slots[&id].partition.state.start).map_err(deposed));
            }
            Waiter::Confirm(reply) => drop(reply.send(outcome.map_err(deposed))),
        }
    }
}
