//! How far a source has read each partition, in offsets and in event time.
//!
//! The source's watermark is the least among its active partitions, and never falls. A partition turns
//! idle only on the evidence of a fetch that found it at the end of its log with no open transaction, so
//! one that is slow, paused or just restored holds windows open. Once no partition is active the watermark
//! is the greatest of theirs, whichever turned idle first.

use logmill_broker::Fetched;
use logmill_protocol::ids::{NodeId, Offset};
use serde::{Deserialize, Serialize};

use crate::operator::{FINAL_WATERMARK, NO_WATERMARK};
use crate::status::PartitionState;

/// A partition is paused while its watermark is this far ahead of the one that it waits for.
const DRIFT_MS_MAX: i64 = 5_000;

/// What is committed of a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) next: Offset,
    /// The first offset that a bounded source does not read.
    pub(crate) end: Option<Offset>,
    pub(crate) watermark: i64,
}

impl Position {
    /// A fetch has got as far as `next`.
    pub(crate) fn pass(&mut self, next: Offset) {
        self.next = self.end.map_or(next, |end| end.min(next)).max(self.next);
    }
}

#[derive(Debug)]
pub(crate) struct Partition {
    pub(crate) position: Position,
    pub(super) committed: Option<Position>,
    /// Whether there are records to read now. It is assumed so until a fetch tells.
    pub(crate) has_backlog: bool,
    /// With several workers, how far its last read moved its watermark.
    stride_ms: i64,
    /// The nearest that this task has seen the end of the log.
    first_end: Option<Offset>,
    /// Where it saw that last.
    last_end: Offset,
    leader: Option<NodeId>,
    quiet_since_ms: Option<u64>,
    is_idle: bool,
    is_paused: bool,
}

/// What a fetch showed of a partition's log.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub(crate) had_records: bool,
    /// Where the fetch ended.
    pub(crate) next: Offset,
    pub(crate) last_stable: Offset,
    pub(crate) high_watermark: Offset,
}

impl From<&Fetched> for Sighting {
    fn from(Fetched { batches, next, bounds }: &Fetched) -> Self {
        let (last_stable, high_watermark) = (bounds.last_stable, bounds.high_watermark);
        Self { had_records: !batches.is_empty(), next: *next, last_stable, high_watermark }
    }
}

impl Partition {
    pub(super) fn unread(next: Offset) -> Self {
        Self::new(Position { next, end: None, watermark: NO_WATERMARK })
    }

    pub(super) fn new(position: Position) -> Self {
        Self {
            position,
            committed: None,
            has_backlog: true,
            stride_ms: 0,
            first_end: None,
            last_end: position.next,
            leader: None,
            quiet_since_ms: None,
            is_idle: false,
            is_paused: false,
        }
    }

    pub(crate) fn state(&self) -> PartitionState {
        if self.position.end.is_some_and(|end| self.position.next >= end) {
            PartitionState::Finished
        } else if self.is_idle {
            PartitionState::Idle
        } else if self.is_paused {
            PartitionState::Paused
        } else {
            PartitionState::Active
        }
    }

    pub(crate) fn is_wanted(&self) -> bool {
        matches!(self.state(), PartitionState::Active | PartitionState::Idle)
    }

    /// The offsets that the last fetch left unread.
    pub(crate) fn backlog(&self) -> u64 {
        let Position { next, end, .. } = self.position;
        (end.map_or(self.last_end, |end| end.min(self.last_end)) - next).max(0) as u64
    }

    /// Producers may have been unable to reach the last leader, so the silence under it makes no partition idle.
    pub(super) fn note_leader(&mut self, leader: Option<NodeId>) {
        if std::mem::replace(&mut self.leader, leader) != leader && !self.is_idle {
            self.quiet_since_ms = None;
        }
    }

    fn holds_windows(&self) -> bool {
        matches!(self.state(), PartitionState::Active | PartitionState::Paused)
    }
}

#[derive(Debug)]
pub(crate) struct Partitions {
    /// By partition index.
    pub(crate) all: Vec<Partition>,
    pub(crate) watermark: i64,
    idle_timeout_ms: Option<u64>,
}

impl Partitions {
    pub(super) fn new(idle_timeout_ms: Option<u64>) -> Self {
        Self { all: Vec::new(), watermark: NO_WATERMARK, idle_timeout_ms }
    }

    /// Adds partitions, which are read from their start.
    pub(crate) fn grow_to(&mut self, count: usize) {
        self.all.resize_with(count, || Partition::unread(Offset(0)));
    }

    /// Takes note of a fetch, before its records are read.
    pub(crate) fn sighted(&mut self, index: usize, sighting: Sighting, now_ms: u64) {
        let partition = &mut self.all[index];
        let at_end = sighting.next >= sighting.high_watermark;
        let quiet_before = partition.quiet_since_ms.filter(|_| !sighting.had_records);
        partition.has_backlog = sighting.next < sighting.last_stable;
        partition.first_end =
            Some(partition.first_end.unwrap_or(sighting.last_stable).min(sighting.last_stable));
        partition.last_end = sighting.last_stable;
        partition.quiet_since_ms = at_end.then(|| quiet_before.unwrap_or(now_ms));
        let quiet_ms = partition.quiet_since_ms.filter(|_| !sighting.had_records).map(|since| now_ms - since);
        partition.is_idle =
            quiet_ms.zip(self.idle_timeout_ms).is_some_and(|(quiet, timeout)| quiet >= timeout);
    }

    /// A partition has records that are yet to be fetched, so it holds the watermark.
    pub(crate) fn wake(&mut self, index: usize) {
        let partition = &mut self.all[index];
        (partition.has_backlog, partition.quiet_since_ms, partition.is_idle) = (true, None, false);
    }

    /// Takes note of what a worker has read. Gives the least watermark of the other partitions.
    pub(crate) fn note_read(&mut self, index: usize, next: Offset, watermark: i64) -> i64 {
        let (others, partition) = (self.least_but(index), &mut self.all[index]);
        let before = std::mem::replace(&mut partition.position.watermark, watermark);
        partition.stride_ms = if before == NO_WATERMARK { 0 } else { watermark.saturating_sub(before) };
        partition.position.pass(next);
        self.watermark = self.watermark.max(watermark.min(others));
        others
    }

    /// Moves the source's watermark. Every partition of a fetch must have been sighted first.
    pub(super) fn combine(&mut self) {
        let greatest = || self.all.iter().map(|partition| partition.position.watermark).max();
        let combined = match self.slowest() {
            Some(index) => self.all[index].position.watermark,
            None if self.are_finished() => FINAL_WATERMARK,
            None => greatest().unwrap_or(NO_WATERMARK),
        };
        self.watermark = self.watermark.max(combined);
    }

    /// The least watermark among the partitions that have records waiting. With several workers it is where that
    /// will be after another read, so that partitions whose fetches span much event time are still read side by side.
    pub(crate) fn laggard(&self) -> Option<i64> {
        let awaited = self.all.iter().filter(|each| each.holds_windows() && each.has_backlog);
        awaited.map(|partition| partition.position.watermark.saturating_add(partition.stride_ms)).min()
    }

    /// Pauses the partitions that are far ahead of a laggard, whose rows would only pile up in state.
    pub(crate) fn align(&mut self, laggard: Option<i64>) {
        let limit = laggard.map_or(FINAL_WATERMARK, |least| least.saturating_add(DRIFT_MS_MAX));
        self.all.iter_mut().for_each(|partition| partition.is_paused = partition.position.watermark > limit);
    }

    /// How far the source's watermark could go if it were not for one partition.
    pub(super) fn least_but(&self, left_out: usize) -> i64 {
        let others =
            self.all.iter().enumerate().filter(|(index, each)| *index != left_out && each.holds_windows());
        others.map(|(_, partition)| partition.position.watermark).min().unwrap_or(FINAL_WATERMARK)
    }

    /// The partition that the watermark waits for.
    pub(crate) fn slowest(&self) -> Option<usize> {
        let holding = self.all.iter().enumerate().filter(|(_, partition)| partition.holds_windows());
        holding.min_by_key(|(_, partition)| partition.position.watermark).map(|(index, _)| index)
    }

    pub(crate) fn are_finished(&self) -> bool {
        self.all.iter().all(|partition| partition.state() == PartitionState::Finished)
    }

    pub(super) fn are_idle(&self) -> bool {
        self.slowest().is_none() && !self.are_finished()
    }

    /// Whether all that was there when this task started has been read.
    pub(crate) fn are_loaded(&self) -> bool {
        let is_loaded = |each: &Partition| each.first_end.is_some_and(|end| each.position.next >= end);
        self.all.iter().all(|partition| partition.state() == PartitionState::Finished || is_loaded(partition))
    }

    pub(crate) fn have_backlog(&self) -> bool {
        self.all.iter().any(|partition| partition.is_wanted() && partition.has_backlog)
    }

    pub(crate) fn backlog(&self) -> u64 {
        self.all.iter().map(Partition::backlog).sum()
    }

    /// When a fetch should next report, even if no record has come.
    pub(super) fn next_sighting_ms(&self) -> Option<u64> {
        let active = self.all.iter().filter(|partition| partition.state() == PartitionState::Active);
        Some(
            active
                .filter_map(|partition| partition.quiet_since_ms)
                .min()?
                .saturating_add(self.idle_timeout_ms?),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partitions(watermarks: &[i64]) -> Partitions {
        let mut partitions = Partitions::new(Some(5_000));
        let at = |&watermark| Partition::new(Position { next: Offset(10), end: None, watermark });
        partitions.all.extend(watermarks.iter().map(at));
        partitions
    }

    fn log(last_stable: i64, high_watermark: i64) -> Sighting {
        Sighting {
            had_records: false,
            next: Offset(10),
            last_stable: Offset(last_stable),
            high_watermark: Offset(high_watermark),
        }
    }

    fn watermark_after(partitions: &mut Partitions, logs: &[Sighting], now_ms: u64) -> i64 {
        logs.iter().enumerate().for_each(|(index, &log)| partitions.sighted(index, log, now_ms));
        partitions.combine();
        partitions.watermark
    }

    #[test]
    fn only_a_partition_at_the_end_of_its_log_turns_idle() {
        for (slow, expected) in [(log(10, 10), 100), (log(11, 11), 3), (log(10, 11), 3)] {
            let mut partitions = partitions(&[100, 3]);
            assert_eq!(watermark_after(&mut partitions, &[log(10, 10), slow], 0), 3);
            assert_eq!(watermark_after(&mut partitions, &[log(10, 10), slow], 4_999), 3);
            assert_eq!(watermark_after(&mut partitions, &[log(10, 10), slow], 5_000), expected);
        }
    }

    #[test]
    fn the_idle_timeout_starts_again_under_a_new_leader() {
        let mut partitions = partitions(&[100, 3]);
        for (leader, now_ms, expected) in [
            (1, 0, PartitionState::Active),
            (2, 6_000, PartitionState::Active),
            (2, 10_999, PartitionState::Active),
            (2, 11_000, PartitionState::Idle),
            (3, 12_000, PartitionState::Idle),
        ] {
            partitions.all[1].note_leader(Some(NodeId(leader)));
            partitions.sighted(1, log(10, 10), now_ms);
            assert_eq!(partitions.all[1].state(), expected, "at {now_ms}");
        }
    }

    #[test]
    fn a_partition_that_wakes_holds_the_watermark_but_cannot_lower_it() {
        let mut partitions = partitions(&[100, 3]);
        watermark_after(&mut partitions, &[log(10, 10); 2], 0);
        watermark_after(&mut partitions, &[log(10, 10); 2], 5_000);
        partitions.all[0].position.watermark = 200;
        let woken = Sighting { had_records: true, ..log(10, 10) };
        assert_eq!(watermark_after(&mut partitions, &[woken; 2], 6_000), 100);
        assert_eq!((partitions.slowest(), partitions.next_sighting_ms()), (Some(1), Some(11_000)));
    }

    #[test]
    fn a_partition_far_ahead_waits_only_for_one_with_a_backlog() {
        let paused = |slow| {
            let mut partitions = partitions(&[60_000, 1_000, 2_000]);
            watermark_after(&mut partitions, &[log(20, 20), slow, slow], 0);
            partitions.align(partitions.laggard());
            partitions.all.iter().map(|each| each.state() == PartitionState::Paused).collect::<Vec<_>>()
        };
        assert_eq!(paused(log(20, 20)), [true, false, false]);
        assert_eq!(paused(log(10, 10)), [false, false, false]);
    }
}
