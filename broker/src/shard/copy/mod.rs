//! Catching up: a replica that is behind pulls its leader's segments piece by piece, and then its state.
//!
//! The leader keeps nothing about a copy. Each pull says where the replica's log ends, and the piece that reaches
//! the leader's own end comes with the cutover. New replicas and reassignment take the same path, under a limit.

mod give;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_storage::SegmentMeta;
use serde::{Deserialize, Serialize};

use super::{Failure, Shard};
use crate::cluster::MemberId;
use crate::compaction::Progress;
use crate::partition::State;
use crate::peer::Message;
use crate::replication::{Cutover, GroupId, decode};

/// Pulls under way at once, and of those the ones for new replicas.
const PULLS_MAX: usize = 16;
const NEW_PULLS_MAX: usize = 4;
/// The pause after a leader has given nothing.
const RETRY_MS: u64 = 100;

/// Where a replica stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pull {
    log_end: Offset,
    /// The end of its log when the copy began, unless the copy has emptied it.
    own_end: Option<Offset>,
    /// Of the last piece.
    basis: Option<Basis>,
    /// It is to start again, whatever it has.
    is_damaged: bool,
}

/// Pieces of a compacted log fit together only if they come from one replica between two of its passes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Basis {
    giver: MemberId,
    /// The latest among its segments.
    generation: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Piece {
    /// The log is first emptied, to go on at this offset.
    restart: Option<Offset>,
    basis: Option<Basis>,
    /// Whole batches, each run with the segment that it is from.
    runs: Vec<(SegmentMeta, Bytes)>,
    /// With the partition's state and progress in compaction, or the controller's snapshot.
    end: Option<(Cutover, Bytes)>,
}

impl Piece {
    pub fn payloads(&mut self) -> impl Iterator<Item = &mut Bytes> {
        self.runs.iter_mut().map(|(_, bytes)| bytes).chain(self.end.iter_mut().map(|(_, bytes)| bytes))
    }
}

/// The header of a step in the journal, in `postcard`. Variants are only ever added.
#[derive(Debug, Serialize, Deserialize)]
enum Step {
    Restart(Offset),
    Batches(SegmentMeta),
    End,
}

struct Pulling {
    from: MemberId,
    ticket: u64,
    position: (u64, u64),
    is_new: bool,
}

#[derive(Default)]
pub(super) struct Copies {
    /// Replicas that are behind take turns. New ones are finished one after another.
    behind: VecDeque<GroupId>,
    new: VecDeque<GroupId>,
    queued: BTreeSet<GroupId>,
    pulling: BTreeMap<GroupId, Pulling>,
    bases: BTreeMap<GroupId, Basis>,
    last_ticket: u64,
    /// No new replica pulls before this, in microseconds on the steady clock.
    throttled_until_us: u64,
}

impl Copies {
    pub fn deadline_ms(&self) -> Option<u64> {
        let is_throttled = !self.new.is_empty() && self.pulling.is_empty();
        is_throttled.then_some(self.throttled_until_us.div_ceil(1000))
    }

    /// For when the limit may have changed.
    pub fn lift_throttle(&mut self) {
        self.throttled_until_us = 0;
    }

    pub fn lose(&mut self, member: MemberId) {
        self.pulling.retain(|_, pulling| pulling.from != member);
    }
}

impl Shard {
    pub(super) fn want_copy(&mut self, group: GroupId) {
        let is_new =
            group != GroupId::Controller && self.replica(group).is_some_and(|replica| !replica.is_voter());
        let copies = &mut self.copies;
        if copies.pulling.contains_key(&group) || !copies.queued.insert(group) {
            return;
        }
        match is_new {
            true if copies.bases.contains_key(&group) => copies.new.push_front(group),
            true => copies.new.push_back(group),
            false => copies.behind.push_back(group),
        }
    }

    pub(super) fn pull(&mut self) {
        while !self.copies.queued.is_empty() && self.copies.pulling.len() < PULLS_MAX {
            let copies = &mut self.copies;
            let has_room = copies.pulling.values().filter(|pulling| pulling.is_new).count() < NEW_PULLS_MAX;
            let may_pull_new = has_room && copies.throttled_until_us <= self.now.steady_ms * 1000;
            let behind = copies.behind.pop_front().map(|group| (group, false));
            let Some((group, is_new)) =
                behind.or_else(|| Some((copies.new.pop_front_if(|_| may_pull_new)?, true)))
            else {
                return;
            };
            copies.queued.remove(&group);
            let Some(replica) = self.replica(group) else {
                self.copies.bases.remove(&group);
                continue;
            };
            let Some((from, position)) = replica.copy_source().zip(Some(replica.copy_position())) else {
                continue;
            };
            if self.storage.is_full() && group != GroupId::Controller {
                self.agenda.timers.insert((self.now.steady_ms + RETRY_MS, group));
                continue;
            }
            let pull = match group {
                GroupId::Controller => Pull::default(),
                GroupId::Partition(id) => Pull {
                    log_end: self.storage.log(id).map_or(Offset(0), |log| log.end_offset()),
                    own_end: Some(self.slots[&id].partition.state.end).filter(|end| *end > Offset(0)),
                    basis: self.copies.bases.get(&group).copied(),
                    is_damaged: replica.is_distrusted(),
                },
            };
            self.copies.last_ticket += 1;
            let ticket = self.copies.last_ticket;
            self.copies.pulling.insert(group, Pulling { from, ticket, position, is_new });
            self.peers.send(from, Message::Pull { group, ticket, pull });
        }
    }

    pub(super) fn take_piece(
        &mut self,
        from: MemberId,
        group: GroupId,
        ticket: u64,
        piece: Option<Box<Piece>>,
    ) {
        if self.copies.pulling.get(&group).is_none_or(|pulling| pulling.ticket != ticket) {
            return;
        }
        let Pulling { position, is_new, .. } = self.copies.pulling.remove(&group).expect("it was just there");
        let has_room =
            group == GroupId::Controller || !(self.storage.is_full() || self.storage.is_queue_too_long());
        let fits = |piece: &Piece| {
            has_room
                && self.replica(group).is_some_and(|replica| {
                    let may_end = (piece.restart.is_some() || !replica.is_distrusted())
                        && piece.end.as_ref().is_none_or(|(cutover, _)| replica.may_cut_over(cutover));
                    may_end && replica.copy_source().is_some() && replica.copy_position() == position
                })
        };
        let Some(Piece { restart, basis, runs, end }) = piece.map(|piece| *piece).filter(fits) else {
            return self.agenda.timers.extend([(self.now.steady_ms + RETRY_MS, group)]);
        };
        if is_new {
            self.throttle(from, runs.iter().map(|(_, bytes)| bytes.len() as u64).sum());
        }
        match basis.filter(|_| end.is_none()) {
            Some(basis) => self.copies.bases.insert(group, basis),
            None => self.copies.bases.remove(&group),
        };
        let restart = restart.map(|start| (Step::Restart(start), Bytes::new(), None));
        let runs = runs.into_iter().map(|(source, bytes)| (Step::Batches(source), bytes, None));
        let end = end.map(|(cutover, bytes)| (Step::End, bytes, Some(cutover)));
        self.with_replica(group, |replica, context| {
            for (step, payload, cutover) in restart.into_iter().chain(runs).chain(end) {
                let header = postcard::to_stdvec(&step).expect("a step can be encoded");
                replica.take_copy(header.into(), payload, cutover, context);
            }
        });
    }

    pub(super) fn apply_copied(
        &mut self,
        id: PartitionId,
        header: &[u8],
        payload: &Bytes,
    ) -> Result<(), Failure> {
        let state = &mut self.slots.get_mut(&id).expect("only an open partition commits").partition.state;
        match decode(format_args!("partition {id}"), header)? {
            Step::Restart(start) => {
                *state = State::default();
                self.storage.restart_log(id, start);
                self.compactor.forget(id);
            }
            Step::Batches(source) => self.storage.append_copied(id, &source, payload),
            Step::End => {
                let (leaders, progress): (State, Progress) = decode(format_args!("partition {id}"), payload)?;
                // All that it holds is as the leader has compacted it.
                if state.end == Offset(0) && progress != Progress::default() {
                    self.compactor.progress.insert(id, progress);
                }
                state.catch_up_with(leaders);
                self.storage.trim(id, state.start);
            }
        }
        Ok(())
    }

    fn throttle(&mut self, giver: MemberId, bytes: u64) {
        let giver = self.catalog.cluster().node_id(giver);
        let rate = self.catalog.move_rate(&self.settings, giver);
        let until_us = &mut self.copies.throttled_until_us;
        *until_us = (*until_us).max(self.now.steady_ms * 1000) + bytes * 1_000_000 / rate;
    }
}
