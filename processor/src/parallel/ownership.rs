//! Which worker holds each row's key, and so each entry of the stored state.
//!
//! None of this is stored. The state topic is the same for any number of workers, and a restore divides it by the
//! row's key that each entry starts with. An entry of no key, such as a counter, goes to every worker, and what
//! they make of it is merged into one entry again.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use logmill_sql::plan::{JobPlan, Operator, WindowKind, WindowMethod};
use serde::{Deserialize, Serialize};

use super::{Layout, Share};
use crate::Limits;
use crate::encoding::put_value;
use crate::fault::Fault;
use crate::operator::{PROGRESS_TAG, PROOF_TAG, SEQUENCE_TAG};
use crate::state::wire::{Malformed, Reader, put_signed};
use crate::state::{Entry, OWN_TAG, Owner, Snapshot};

const TIME_BYTES: usize = size_of::<i64>();

/// Of an encoded key. It is the same on every node.
#[inline]
pub(crate) fn worker_of(key: &[u8], workers: usize) -> usize {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, rest) = key.as_chunks();
    let hash = words.iter().fold(0x243f_6a88_85a3_08d3, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let hash = mix(mix(hash, rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte))), 0);
    ((u128::from(hash) * workers as u128) >> 64) as usize
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Holder {
    /// Offsets, counts and notes.
    Lead,
    /// Its operator is no longer in the query.
    Nobody,
    Worker(usize),
    Everyone,
}

/// How two workers' values of one entry become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Merge {
    GreaterBytes,
    /// Each is a list of signed varints, and each place gets the greater.
    GreaterNumbers,
}

impl Merge {
    pub(super) fn apply(self, one: &[u8], other: &[u8]) -> Result<Vec<u8>, Malformed> {
        if self == Self::GreaterBytes {
            return Ok(one.max(other).to_vec());
        }
        let (mut one, mut other, mut merged) = (Reader(one), Reader(other), Vec::new());
        while !one.0.is_empty() {
            put_signed(&mut merged, one.signed()?.max(other.signed()?));
        }
        Ok(merged)
    }
}

#[derive(Clone)]
pub(crate) struct Ownership {
    operators: HashMap<Owner, Keying>,
    leads: Vec<Owner>,
    workers: usize,
}

#[derive(Clone, Copy)]
struct Keying {
    /// How many values the row's key has; `None` if the first worker holds all entries.
    values: Option<usize>,
    form: Form,
    /// The store whose entry under the empty key every worker has.
    common: Option<(u8, Merge)>,
}

/// Where in an entry's key the row's key is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// At the start of the key of a table's entry, or of a timer.
    Tables,
    /// After so many bytes that name a slice.
    Slices(usize),
    /// It is all of that key, as the record had it. Stores with odd tags are timers.
    Module,
}

impl Ownership {
    pub(crate) fn new(plan: &JobPlan, layout: &Layout, workers: usize) -> Self {
        let nodes = plan.nodes.iter().zip(&layout.steps);
        let operators =
            nodes.filter(|(node, _)| !matches!(node.operator, Operator::Source(_))).map(|(node, step)| {
                let form = match &node.operator {
                    Operator::WindowAggregate(plan) if plan.method() == WindowMethod::Columnar => {
                        Form::Slices(if matches!(plan.window.kind, WindowKind::Tumble { .. }) {
                            TIME_BYTES
                        } else {
                            2 * TIME_BYTES
                        })
                    }
                    Operator::Transform(_) => Form::Module,
                    _ => Form::Tables,
                };
                let common = match &node.operator {
                    _ if matches!(step.share, Share::Whole(_)) => None,
                    _ if matches!(form, Form::Slices(_)) => Some((0, Merge::GreaterNumbers)),
                    Operator::Stamp(_) => Some((0, Merge::GreaterNumbers)),
                    Operator::Over(_) => Some((PROGRESS_TAG, Merge::GreaterNumbers)),
                    Operator::Join(_) | Operator::Pattern(_) => Some((SEQUENCE_TAG, Merge::GreaterBytes)),
                    Operator::Transform(_) => Some((PROOF_TAG, Merge::GreaterBytes)),
                    _ => None,
                };
                let values = if let Share::ByKey(keys) = &step.share { Some(keys[0].len()) } else { None };
                (Owner::operator(&node.id), Keying { values, form, common })
            });
        let sources = plan.nodes.iter().filter(|node| matches!(node.operator, Operator::Source(_)));
        let leads = sources.map(|node| Owner::operator(&node.id)).chain([Owner::JOB]).collect();
        Self { operators: operators.collect(), leads, workers }
    }

    /// `record_key` is that of a record of the state topic.
    fn holder(&self, record_key: &[u8]) -> Result<Holder, Malformed> {
        let entry = Entry::parse(record_key)?;
        let Some(keying) = self.operators.get(&entry.owner) else {
            return Ok(if self.leads.contains(&entry.owner) { Holder::Lead } else { Holder::Nobody });
        };
        if self.merge_of(record_key).is_some() {
            return Ok(Holder::Everyone);
        }
        let Some(values) = keying.values else { return Ok(Holder::Worker(0)) };
        let mut rest = Reader(entry.key);
        let mut named = match keying.form {
            Form::Slices(bytes) => rest.take(bytes).map(|_| rest.0)?,
            Form::Tables | Form::Module => rest.bytes()?,
        };
        let is_timer = if keying.form == Form::Module { entry.tag % 2 == 1 } else { named.is_empty() };
        if is_timer {
            rest.take(TIME_BYTES)?;
            named = rest.bytes()?;
        }
        let mut encoded = Vec::new();
        let key = match keying.form {
            Form::Module => {
                put_value(&mut encoded, named);
                &encoded
            }
            // A row that can match nothing waits under no key.
            _ if named.is_empty() => named,
            _ => Reader(named).encoded(values)?,
        };
        Ok(Holder::Worker(worker_of(key, self.workers)))
    }

    /// `None` unless every worker has the entry.
    #[inline]
    pub(super) fn merge_of(&self, record_key: &[u8]) -> Option<Merge> {
        let entry = Entry::parse(record_key).ok().filter(|entry| matches!(entry.key, [] | [0]))?;
        let common = self.operators.get(&entry.owner)?.common;
        match entry.tag {
            OWN_TAG => Some(Merge::GreaterNumbers),
            tag => common.filter(|(common, _)| *common == tag).map(|(_, merge)| merge),
        }
    }
}

/// The state as one node reads it back: the lead's entries, and those of each worker here.
pub(crate) struct Shares {
    /// `None` for a job of one worker, whose entries are all the lead's.
    ownership: Option<Ownership>,
    pub(crate) lead: Snapshot,
    pub(crate) workers: BTreeMap<usize, Snapshot>,
}

impl Shares {
    /// `limits` are for all of the workers that are `here`.
    pub(crate) fn new(
        plan: &JobPlan,
        workers: usize,
        here: Vec<usize>,
        limits: Limits,
        spill_dir: &Path,
    ) -> Self {
        let room_bytes = limits.memory_bytes / here.len();
        Self {
            ownership: (workers > 1).then(|| Ownership::new(plan, &Layout::of(plan), workers)),
            lead: Snapshot::new(spill_dir, limits.memory_bytes),
            workers: here.into_iter().map(|index| (index, Snapshot::new(spill_dir, room_bytes))).collect(),
        }
    }

    /// Takes a record of the state topic.
    pub(crate) fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Fault> {
        let Some(ownership) = &self.ownership else { return self.lead.replay(key, value) };
        Snapshot::check_version(key)?;
        match ownership.holder(key)? {
            Holder::Lead => self.lead.replay(key, value),
            Holder::Nobody => Ok(()),
            Holder::Worker(index) => {
                self.workers.get_mut(&index).map_or(Ok(()), |own| own.replay(key, value))
            }
            Holder::Everyone => self.workers.values_mut().try_for_each(|own| own.replay(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::put_integer;

    #[test]
    fn keys_that_differ_little_are_shared_evenly() {
        let encoders: [fn(&mut Vec<u8>, i64); 3] = [
            put_integer,
            |key, number| put_integer(key, number * 60_000),
            |key, number| put_value(key, format!("sensor-{number:07}").as_bytes()),
        ];
        for (encode, workers) in
            encoders.into_iter().flat_map(|encode| [2, 3, 4, 64].map(|count| (encode, count)))
        {
            let mut counts = vec![0; workers];
            for number in 0..500 * workers as i64 {
                let mut key = Vec::new();
                encode(&mut key, number);
                counts[worker_of(&key, workers)] += 1;
            }
            assert!(counts.iter().all(|count| (400..600).contains(count)), "{counts:?}");
        }
    }
}
