//! Each record is in one place, and every reader that passes there gets it if and only if it should.

use std::collections::{BTreeMap, BTreeSet};

use super::{Facts, Kind, Outcome, Read, Write};

/// By partition and offset.
type Places<'a> = BTreeMap<&'a str, BTreeMap<i64, &'a Write>>;

pub(super) fn check(facts: &mut Facts) {
    let places = locate(facts);
    let located = BTreeSet::from_iter(places.values().flat_map(|log| log.values().map(|write| write.value)));
    // For each key, the offset up to which compaction may have taken its records.
    let mut superseded = BTreeMap::new();
    for (offset, write) in places.values().flatten().filter(|(_, write)| may_count(write, facts)) {
        superseded.extend(write.key.map(|key| ((write.partition.as_str(), key), *offset)));
    }
    for write in
        facts.writes.values().filter(|write| !located.contains(&write.value) && may_count(write, facts))
    {
        superseded.extend(write.key.map(|key| ((write.partition.as_str(), key), i64::MAX)));
    }
    for read in facts.reads.clone() {
        if let Some(log) = places.get(read.partition.as_str()) {
            check_read(read, log, &superseded, facts);
        }
    }
}

fn may_count(write: &Write, facts: &Facts) -> bool {
    write.outcome != Outcome::Failed
        && write.transaction.is_none_or(|id| facts.outcome(id) != Outcome::Failed)
}

fn locate<'a>(facts: &mut Facts<'a>) -> Places<'a> {
    let acknowledged =
        facts.writes.values().filter_map(|write| Some((&*write.partition, write.offset?, write.value)));
    let seen = facts
        .reads
        .iter()
        .flat_map(|read| read.records.iter().map(|(at, value)| (&*read.partition, *at, *value)));
    let (mut places, mut offsets) = (Places::new(), BTreeMap::new());
    for (partition, offset, value) in BTreeSet::from_iter(acknowledged.chain(seen)) {
        let place = format_args!("value {value} at offset {offset} of {partition}");
        let Some(write) = facts.writes.get(&value).copied().filter(|write| write.partition == partition)
        else {
            facts.report(Kind::NeverWritten, place.to_string());
            continue;
        };
        if write.outcome == Outcome::Failed {
            facts.report(Kind::FailedYetVisible, place.to_string());
        }
        if let Some(earlier) = offsets.insert(value, offset) {
            facts.report(Kind::Duplicated, format!("{place} is also at offset {earlier}"));
        }
        if let Some(other) = places.entry(partition).or_default().insert(offset, write) {
            facts.report(Kind::TwoValuesAtOneOffset, format!("{place}, and value {} too", other.value));
        }
    }
    places
}

fn check_read(
    read: &Read,
    log: &BTreeMap<i64, &Write>,
    superseded: &BTreeMap<(&str, u64), i64>,
    facts: &mut Facts,
) {
    let (partition, next) = (read.partition.as_str(), if read.is_final { i64::MAX } else { read.next });
    if !read.records.is_sorted_by(|a, b| a.0 < b.0) {
        facts.report(
            Kind::WentBack,
            format!("a read of {partition} from offset {} is out of order", read.from),
        );
    }
    let (got, mut keys) =
        (BTreeSet::from_iter(read.records.iter().map(|(offset, _)| *offset)), BTreeSet::new());
    for (offset, write) in log.range(read.from..next.max(read.from)) {
        let place = format_args!("value {} at offset {offset} of {partition}", write.value);
        let outcome = write.transaction.map_or(Outcome::Ok, |id| facts.outcome(id));
        let is_replaced = write.key.is_some_and(|key| superseded.get(&(partition, key)) > Some(offset));
        if got.contains(offset) {
            if read.is_committed && outcome == Outcome::Failed {
                facts.report(Kind::AbortedYetVisible, place.to_string());
            }
            match write.key.filter(|_| read.is_committed) {
                Some(key) if write.is_tombstone => drop(keys.remove(&key)),
                key => keys.extend(key),
            }
        } else if outcome != Outcome::Ok || is_replaced {
            // It need not be there.
        } else if write.is_tombstone {
            // A reader that is slow may miss a tombstone, but the last ones are quick.
            if read.is_final && write.key.is_some_and(|key| keys.contains(&key)) {
                facts.report(
                    Kind::KeyCameBack,
                    format!("the tombstone, {place}, is gone, and its key is not"),
                );
            }
        } else if write.transaction.is_some_and(|id| facts.shown.contains(&id)) {
            facts.report(
                Kind::TornTransaction,
                format!("{place} is missing from a read, and others are there"),
            );
        } else {
            facts.report(
                Kind::Lost,
                format!("{place} is missing from a read of {}..{}", read.from, read.next),
            );
        }
    }
}
