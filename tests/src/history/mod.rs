//! What clients did and saw, and the checks that it must pass. The simulator and the real-process rigs share it.
//!
//! Every record has a value of its own, and every operation ends as ok, failed or unknown. In a file, each event
//! is a line of JSON. Times are of one clock, in any unit.

mod order;
mod records;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// It must never take effect.
    Failed,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase", deny_unknown_fields)]
pub enum Event {
    Write(Write),
    /// One that has no such event is unknown. `Failed` is aborted.
    Transaction {
        id: u64,
        outcome: Outcome,
    },
    Read(Read),
    /// A partition's high watermark, or with `is_stable` its last stable offset.
    End {
        partition: String,
        is_stable: bool,
        offset: i64,
        began: u64,
        ended: u64,
    },
    Commit(Commit),
    /// What a group's offset was found to be. -1 is none.
    Position {
        name: String,
        offset: i64,
        began: u64,
        ended: u64,
    },
}

/// A later event for the same value replaces it, so a write can be noted before it is sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Write {
    pub value: u64,
    pub partition: String,
    pub outcome: Outcome,
    pub offset: Option<i64>,
    pub transaction: Option<u64>,
    /// Only in a compacted partition.
    pub key: Option<u64>,
    #[serde(default)]
    pub is_tombstone: bool,
    pub ended: u64,
}

/// All that a reader got from `from` up to `next`, as offsets and values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Read {
    pub partition: String,
    pub is_committed: bool,
    pub from: i64,
    pub next: i64,
    pub records: Vec<(i64, u64)>,
    /// It went to the partition's end, after all writers had stopped.
    #[serde(default)]
    pub is_final: bool,
}

/// A group's offset. Those of one name rise, and a later event for the same offset replaces it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Commit {
    pub name: String,
    pub offset: i64,
    /// In a transaction, that of the transaction counts instead.
    pub outcome: Outcome,
    pub transaction: Option<u64>,
    pub ended: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Lost,
    Duplicated,
    TwoValuesAtOneOffset,
    NeverWritten,
    FailedYetVisible,
    AbortedYetVisible,
    TornTransaction,
    KeyCameBack,
    WentBack,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Kind,
    pub detail: String,
}

impl std::fmt::Display for Violation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:?}: {}", self.kind, self.detail)
    }
}

/// The history, sorted out.
#[derive(Default)]
struct Facts<'a> {
    writes: BTreeMap<u64, &'a Write>,
    commits: BTreeMap<(&'a str, i64), &'a Commit>,
    reads: Vec<&'a Read>,
    /// As their producers were told.
    told: BTreeMap<u64, Outcome>,
    /// The transactions of which a reader has seen a part as committed.
    shown: std::collections::BTreeSet<u64>,
    violations: Vec<Violation>,
}

impl Facts<'_> {
    fn report(&mut self, kind: Kind, detail: String) {
        self.violations.push(Violation { kind, detail });
    }

    fn outcome(&self, transaction: u64) -> Outcome {
        match self.told.get(&transaction) {
            None | Some(Outcome::Unknown) if self.shown.contains(&transaction) => Outcome::Ok,
            told => told.copied().unwrap_or(Outcome::Unknown),
        }
    }
}

pub fn check(history: &[Event]) -> Vec<Violation> {
    let mut facts = Facts::default();
    for event in history {
        match event {
            Event::Write(write) => drop(facts.writes.insert(write.value, write)),
            Event::Commit(commit) => drop(facts.commits.insert((&commit.name, commit.offset), commit)),
            Event::Transaction { id, outcome } => drop(facts.told.insert(*id, *outcome)),
            Event::Read(read) => facts.reads.push(read),
            Event::End { .. } | Event::Position { .. } => {}
        }
    }
    for event in history {
        match event {
            Event::Read(read) if read.is_committed => {
                let writes = read.records.iter().filter_map(|(_, value)| facts.writes.get(value));
                facts.shown.extend(writes.filter_map(|write| write.transaction));
            }
            Event::Position { name, offset, .. } => {
                facts.shown.extend(facts.commits.get(&(name, *offset)).and_then(|commit| commit.transaction));
            }
            _ => {}
        }
    }
    records::check(&mut facts);
    order::check_ends(history, &mut facts);
    order::check_positions(history, &mut facts);
    facts.violations
}
