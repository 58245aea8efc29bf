//! Which windows a time falls in.
//!
//! A window's bounds are on the wall clock, so a day in Berlin can last 23 hours. For a `TIMESTAMP` the
//! wall clock is the value itself; for a `TIMESTAMP_LTZ` it is the job's time zone. Except for a session, a
//! window is known by its end.

use chrono_tz::Tz;

use crate::clock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub kind: WindowKind,
    /// The zone of the wall clock; `None` when it reads the same as event time.
    pub zone: Option<Tz>,
}

/// Every length is positive. `offset_ms` is less than the distance between two starts, and not negative.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowKind {
    Tumble {
        size_ms: i64,
        offset_ms: i64,
    },
    Hop {
        size_ms: i64,
        slide_ms: i64,
        offset_ms: i64,
    },
    /// `size_ms` is a multiple of `step_ms`.
    Cumulate {
        size_ms: i64,
        step_ms: i64,
        offset_ms: i64,
    },
    Session {
        gap_ms: i64,
    },
    /// One window, which ends with the input.
    Global,
}

/// A run of consecutive windows, by their ends, and so also the rows that count in just those windows.
/// Slices are ordered by their last window, which is when they can be forgotten.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slice {
    pub last_end: i64,
    pub first_end: i64,
}

impl Slice {
    /// Of one window.
    pub fn of(end: i64) -> Self {
        Self { first_end: end, last_end: end }
    }

    /// A time between two windows of a `HOP` that slides by more than its size is in none.
    pub fn is_empty(self) -> bool {
        self.first_end > self.last_end
    }
}

#[inline]
fn floor(wall_ms: i64, length_ms: i64, offset_ms: i64) -> i64 {
    wall_ms.saturating_sub(wall_ms.saturating_sub(offset_ms).rem_euclid(length_ms))
}

impl Window {
    #[inline]
    pub fn wall(&self, time_ms: i64) -> i64 {
        self.zone.map_or(time_ms, |zone| clock::to_wall(time_ms, zone))
    }

    /// The windows that hold an event time. For a session, it is the one that the row would make alone.
    #[inline]
    pub fn slice(&self, time_ms: i64) -> Slice {
        let wall_ms = self.wall(time_ms);
        let next = |length_ms, offset_ms| floor(wall_ms, length_ms, offset_ms).saturating_add(length_ms);
        match self.kind {
            WindowKind::Tumble { size_ms, offset_ms } => Slice::of(next(size_ms, offset_ms)),
            WindowKind::Hop { size_ms, slide_ms, offset_ms } => Slice {
                first_end: next(slide_ms, offset_ms + size_ms),
                last_end: floor(wall_ms, slide_ms, offset_ms).saturating_add(size_ms),
            },
            WindowKind::Cumulate { size_ms, step_ms, offset_ms } => {
                Slice { first_end: next(step_ms, offset_ms), last_end: next(size_ms, offset_ms) }
            }
            WindowKind::Session { gap_ms } => Slice::of(wall_ms.saturating_add(gap_ms)),
            WindowKind::Global => Slice::of(i64::MAX),
        }
    }

    /// From the end of one window to that of the next.
    pub fn step_ms(&self) -> i64 {
        match self.kind {
            WindowKind::Tumble { size_ms, .. } => size_ms,
            WindowKind::Hop { slide_ms, .. } => slide_ms,
            WindowKind::Cumulate { step_ms, .. } => step_ms,
            WindowKind::Session { .. } | WindowKind::Global => 1,
        }
    }

    /// The most windows that hold one row.
    pub fn overlap(&self) -> i64 {
        match self.kind {
            WindowKind::Hop { size_ms, .. } | WindowKind::Cumulate { size_ms, .. } => {
                (size_ms - 1) / self.step_ms() + 1
            }
            _ => 1,
        }
    }

    /// The ends of a slice's windows, in order.
    pub fn ends(&self, slice: Slice) -> impl Iterator<Item = i64> + use<> {
        (slice.first_end..=slice.last_end).step_by(self.step_ms() as usize)
    }

    /// `window_start` of the window with this end; for a session, of one that has a single row.
    #[inline]
    pub fn start_of(&self, end_ms: i64) -> i64 {
        match self.kind {
            WindowKind::Tumble { size_ms, .. }
            | WindowKind::Hop { size_ms, .. }
            | WindowKind::Session { gap_ms: size_ms } => end_ms.saturating_sub(size_ms),
            WindowKind::Cumulate { size_ms, offset_ms, .. } => {
                floor(end_ms.saturating_sub(1), size_ms, offset_ms)
            }
            WindowKind::Global => 0,
        }
    }

    /// `window_time` of the window with this end. As in Flink it is read like any timestamp, so it differs
    /// from [`Self::last_instant`] in an hour that the clocks skip or repeat.
    #[inline]
    pub fn time_of(&self, end_ms: i64) -> i64 {
        let wall_ms = end_ms.saturating_sub(1);
        self.zone.map_or(wall_ms, |zone| clock::to_instant(wall_ms, zone))
    }

    /// The last event time that the window with this end holds. A watermark that reaches it closes the window.
    #[inline]
    pub fn last_instant(&self, end_ms: i64) -> i64 {
        let wall_ms = end_ms.saturating_sub(1);
        self.zone.map_or(wall_ms, |zone| clock::last_instant(wall_ms, zone))
    }

    /// The windows of a slice that a watermark has not closed, if there are any.
    pub fn open_part(&self, slice: Slice, watermark: i64) -> Option<Slice> {
        let is_open = |end_ms| self.last_instant(end_ms) > watermark;
        if is_open(slice.first_end) {
            return Some(slice);
        }
        // A binary search for the first open window.
        let (step_ms, mut closed_end, mut first_end) = (self.step_ms(), slice.first_end, slice.last_end);
        while first_end - closed_end >= 2 * step_ms {
            let middle = closed_end + (first_end - closed_end) / step_ms / 2 * step_ms;
            if is_open(middle) {
                first_end = middle;
            } else {
                closed_end = middle;
            }
        }
        is_open(first_end).then_some(Slice { first_end, ..slice })
    }
}
