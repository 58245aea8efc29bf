//! What follows from a partition's committed entries, besides its log. Checkpoints store it whole.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use logmill_protocol::batch::{AbortedTransaction, Batch, Marker, Outcome};
use logmill_protocol::ids::{LeaderEpoch, Offset, ProducerId};
use logmill_storage::StableMap;
use serde::{Deserialize, Serialize};

use super::ProducerState;

/// The offsets that delimit a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub log_start: Offset,
    /// Every transaction before this has ended.
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Abort {
    pub transaction: AbortedTransaction,
    pub marker: Offset,
    /// The last stable offset just after the marker: no later abort began before it.
    pub stable_after: Offset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct State {
    pub start: Offset,
    pub end: Offset,
    /// Boxed, since the smallest table has four places and most partitions have few producers.
    pub producers: StableMap<ProducerId, Box<ProducerState>>,
    /// The first offsets of the open transactions.
    open: BTreeSet<Offset>,
    /// In the order of their markers.
    aborts: VecDeque<Abort>,
    /// Each epoch with its first offset. Of epochs that wrote nothing, only the latest is kept.
    epochs: Vec<(LeaderEpoch, Offset)>,
}

impl State {
    pub fn bounds(&self) -> Bounds {
        let last_stable = self.open.first().map_or(self.end, |first| self.start.max(*first));
        Bounds { log_start: self.start, last_stable, high_watermark: self.end }
    }

    pub fn note(&mut self, batch: &Batch<'_>, time_ms: i64) {
        self.end = batch.end_offset();
        let Some(producer_id) = batch.producer().map(|producer| producer.id) else { return };
        let producer = self.producers.entry(producer_id).or_default();
        let was_open = producer.open_since;
        producer.note(batch, batch.base_offset(), time_ms);
        match (was_open, producer.open_since) {
            (None, Some(first_offset)) => drop(self.open.insert(first_offset)),
            (Some(first_offset), None) => {
                self.open.remove(&first_offset);
                if Marker::from_batch(batch).is_some_and(|marker| marker.outcome == Outcome::Abort) {
                    self.aborts.push_back(Abort {
                        transaction: AbortedTransaction { producer_id, first_offset },
                        marker: batch.base_offset(),
                        stable_after: self.open.first().copied().unwrap_or(self.end),
                    });
                }
            }
            _ => {}
        }
    }

    pub fn advance_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.forget_aborts(start);
        let obsolete = self.epochs.partition_point(|(_, first)| *first <= start).saturating_sub(1);
        self.epochs.drain(..obsolete);
    }

    /// For when the log holds no aborted record before `end` any more.
    pub fn forget_aborts(&mut self, end: Offset) {
        while self.aborts.pop_front_if(|abort| abort.marker < end).is_some() {}
    }

    /// Takes the state of a replica that is further on. Each forgets aborts as it compacts its own log, so those
    /// of the part that this one had already stay as they are.
    pub fn catch_up_with(&mut self, mut later: Self) {
        later.forget_aborts(self.end);
        self.aborts.append(&mut later.aborts);
        *self = Self { aborts: std::mem::take(&mut self.aborts), ..later };
        self.forget_aborts(self.start);
    }

    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        self.epochs.pop_if(|(_, first)| *first == self.end);
        self.epochs.push((epoch, self.end));
    }

    /// The aborted transactions that overlap `offsets`.
    pub fn aborts(&self, offsets: Range<Offset>) -> impl Iterator<Item = &Abort> {
        let first = self.aborts.partition_point(|abort| abort.marker < offsets.start);
        let last = self.aborts.partition_point(|abort| abort.stable_after < offsets.end);
        let candidates = self.aborts.range(first..self.aborts.len().min(last + 1).max(first));
        candidates.filter(move |abort| abort.transaction.first_offset < offsets.end)
    }

    pub fn epochs(&self) -> &[(LeaderEpoch, Offset)] {
        &self.epochs
    }

    /// The epoch in which `offset` was written, or will be.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.iter().rfind(|(_, first)| *first <= offset).map(|(epoch, _)| *epoch)
    }

    /// The latest epoch up to `asked`, and the offset at which a later one took over.
    pub fn epoch_end(&self, asked: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let later = self.epochs.partition_point(|(epoch, _)| *epoch <= asked);
        let found = self.epochs[..later].last().map_or(asked, |(epoch, _)| *epoch);
        match self.epochs.get(later) {
            _ if asked < LeaderEpoch(0) => None,
            Some((_, first)) => Some((found, self.start.max(*first))),
            None => (found == asked).then_some((found, self.end)),
        }
    }
}
