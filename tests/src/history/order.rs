//! What has been acknowledged or shown before a question was put is in its answer.

use std::collections::BTreeMap;

use super::{Event, Facts, Kind, Outcome};

/// For each name, offsets with the time from which each was known.
struct Floors<K>(BTreeMap<K, Vec<(u64, i64)>>);

impl<K: Ord> Floors<K> {
    fn new(known: impl Iterator<Item = (K, u64, i64)>) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        known.for_each(|(name, time, offset)| all.entry(name).or_default().push((time, offset)));
        for floors in all.values_mut() {
            floors.sort_unstable();
            (1..floors.len()).for_each(|at| floors[at].1 = floors[at].1.max(floors[at - 1].1));
        }
        Self(all)
    }

    fn before(&self, name: &K, time: u64) -> i64 {
        let floors = self.0.get(name).map_or(&[][..], |floors| floors);
        floors[..floors.partition_point(|(since, _)| *since < time)].last().map_or(-1, |(_, offset)| *offset)
    }
}

pub(super) fn check_ends(history: &[Event], facts: &mut Facts) {
    let floors = Floors::new(history.iter().filter_map(|event| match event {
        Event::Write(write) => Some(((&write.partition, false), write.ended, write.offset? + 1)),
        Event::End { partition, is_stable, offset, ended, .. } => {
            Some(((partition, *is_stable), *ended, *offset))
        }
        _ => None,
    }));
    for event in history {
        let Event::End { partition, is_stable, offset, began, .. } = event else { continue };
        let floor = floors.before(&(partition, *is_stable), *began);
        if *offset < floor {
            let what = if *is_stable { "last stable offset" } else { "high watermark" };
            facts.report(
                Kind::WentBack,
                format!("at {began} the {what} of {partition} is {offset}, after {floor}"),
            );
        }
    }
}

pub(super) fn check_positions(history: &[Event], facts: &mut Facts) {
    let outcome = |name: &str, offset| {
        let commit = facts.commits.get(&(name, offset))?;
        Some(commit.transaction.map_or(commit.outcome, |id| facts.outcome(id)))
    };
    let acknowledged = facts.commits.values().filter(|commit| commit.outcome == Outcome::Ok);
    let seen = history.iter().filter_map(|event| match event {
        Event::Position { name, offset, ended, .. } => Some((name, *ended, *offset)),
        _ => None,
    });
    let floors =
        Floors::new(acknowledged.map(|commit| (&commit.name, commit.ended, commit.offset)).chain(seen));
    let mut found = Vec::new();
    for event in history {
        let Event::Position { name, offset, began, .. } = event else { continue };
        let (floor, commit) = (floors.before(&name, *began), facts.commits.get(&(name, *offset)));
        // A commit that got no answer may arrive after later ones, unless a transaction fences it.
        let may_be_late =
            commit.is_some_and(|each| each.outcome == Outcome::Unknown && each.transaction.is_none());
        let kind = match outcome(name, *offset) {
            None if *offset != -1 => Kind::NeverWritten,
            Some(Outcome::Failed) if commit.is_some_and(|each| each.transaction.is_some()) => {
                Kind::AbortedYetVisible
            }
            Some(Outcome::Failed) => Kind::FailedYetVisible,
            _ if *offset < floor && !may_be_late => Kind::WentBack,
            _ => continue,
        };
        found.push((kind, format!("at {began} the offset of {name} is {offset}, after {floor}")));
    }
    found.into_iter().for_each(|(kind, detail)| facts.report(kind, detail));
}
