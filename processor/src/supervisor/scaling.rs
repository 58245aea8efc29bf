//! When a job with `parallelism.max` takes more workers, and when it gives them back.
//!
//! A change costs a restore. So a job doubles only for a backlog that would outlast several restores, and halves only
//! after a calm spell, which is made longer each time that halving turns out to have been a mistake.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// A backlog is judged by how it changed over this long.
const WATCH_MS: u64 = 3_000;
/// More workers are taken if it would last longer than this, and than so many restores.
const LASTING_MS_MIN: u64 = 5_000;
const LASTING_RESTORES: u64 = 4;
/// A backlog that is gone this soon does not end a calm spell.
const BLIP_MS: u64 = 1_000;
/// The spell is also as long as so many restores.
const CALM_MS: RangeInclusive<u64> = 15_000..=30 * 60_000;
const CALM_RESTORES: u64 = 10;

/// The number of workers that a job has chosen. This is part of its stored definition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Scaled {
    pub(super) workers: usize,
    pub(super) reason: String,
}

#[derive(Default)]
pub(super) struct Scaler {
    restore_ms: u64,
    /// When the backlog was last judged, and what it was. `None` while there is none.
    watched: Option<(u64, u64)>,
    behind_since_ms: u64,
    calm_since_ms: u64,
    halved_ms: Option<u64>,
    mistakes: u32,
}

impl Scaler {
    /// A task has started, or has waited for something that more workers would not cure.
    pub(super) fn restart(&mut self, now_ms: u64, restore_ms: Option<u64>) {
        (self.watched, self.calm_since_ms) = (None, now_ms);
        self.restore_ms = restore_ms.unwrap_or(self.restore_ms);
    }

    pub(super) fn observe(
        &mut self,
        now_ms: u64,
        backlog: u64,
        workers: usize,
        allowed: RangeInclusive<usize>,
    ) -> Option<Scaled> {
        if backlog == 0 {
            self.watched = None;
            return self.halve(now_ms, workers, *allowed.start());
        }
        let Some((watched_ms, before)) = self.watched else {
            (self.watched, self.behind_since_ms) = (Some((now_ms, backlog)), now_ms);
            return None;
        };
        if now_ms - self.behind_since_ms > BLIP_MS {
            self.calm_since_ms = now_ms;
        }
        let span_ms = now_ms - watched_ms;
        if span_ms < WATCH_MS || workers >= *allowed.end() {
            return None;
        }
        self.watched = Some((now_ms, backlog));
        let why = match backlog.saturating_mul(span_ms).checked_div(before.saturating_sub(backlog)) {
            None => format!("the backlog went from {before} to {backlog} records in {} s", span_ms / 1000),
            Some(left_ms) if left_ms > LASTING_MS_MIN.max(LASTING_RESTORES * self.restore_ms) => {
                format!("the backlog of {backlog} records would have taken {} s more", left_ms / 1000)
            }
            Some(_) => return None,
        };
        let was_too_few =
            self.halved_ms.take().is_some_and(|halved_ms| now_ms - halved_ms < 4 * self.calm_ms());
        self.mistakes = if was_too_few { self.mistakes + 1 } else { 0 };
        let more = (2 * workers).min(*allowed.end());
        Some(Scaled { workers: more, reason: format!("scaled up from {workers} to {more}: {why}") })
    }

    fn calm_ms(&self) -> u64 {
        let plain_ms = (CALM_RESTORES * self.restore_ms).max(*CALM_MS.start());
        plain_ms.saturating_mul(2u64.saturating_pow(self.mistakes)).min(*CALM_MS.end())
    }

    fn halve(&mut self, now_ms: u64, workers: usize, least: usize) -> Option<Scaled> {
        let (calm_ms, fewer) = (now_ms - self.calm_since_ms, workers.div_ceil(2).max(least));
        (fewer < workers && calm_ms >= self.calm_ms()).then(|| {
            self.halved_ms = Some(now_ms);
            let reason =
                format!("scaled down from {workers} to {fewer}: no backlog for {} s", calm_ms / 1000);
            Scaled { workers: fewer, reason }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each worker does 1,000 records a second. Gives the second of each change, and the workers after it.
    fn changes(mut backlog: u64, seconds: u64, arriving: impl Fn(u64) -> u64) -> Vec<(u64, usize)> {
        let (mut scaler, mut workers, mut changes) = (Scaler::default(), 1, Vec::new());
        for second in 0..seconds {
            backlog = (backlog + arriving(second)).saturating_sub(1000 * workers as u64);
            if let Some(scaled) = scaler.observe(1000 * second, backlog, workers, 1..=6) {
                workers = scaled.workers;
                changes.push((second, workers));
                scaler.restart(1000 * second, Some(0));
            }
        }
        changes
    }

    #[test]
    fn a_lasting_backlog_doubles_the_workers_up_to_the_limit_and_calm_halves_them() {
        assert_eq!(changes(100_000, 100, |_| 0), [(3, 2), (7, 4), (11, 6), (37, 3), (52, 2), (67, 1)]);
    }

    #[test]
    fn a_backlog_that_is_nearly_done_or_comes_in_blips_changes_nothing() {
        assert_eq!(changes(8_000, 100, |_| 0), []);
        assert_eq!(changes(0, 100, |second| if second % 5 == 0 { 2_500 } else { 0 }), []);
    }

    #[test]
    fn a_steady_load_that_needs_two_workers_is_tried_on_one_ever_less_often() {
        let halvings = changes(0, 3600, |_| 1_500).into_iter().filter(|(_, workers)| *workers == 1);
        let seconds = Vec::from_iter(halvings.map(|(second, _)| second));
        assert!(
            seconds.len() <= 8 && seconds.windows(3).all(|at| at[2] - at[1] > at[1] - at[0]),
            "{seconds:?}"
        );
    }
}
