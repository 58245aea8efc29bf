//! The temporal join: each left row meets the version of its key that held at the row's event time.
//!
//! A left row waits until the watermark is past its time, as a timer whose detail is its number, two flags
//! (retraction, no key) and the row. A timer with no detail drops the versions that no row can ask for.
//!
//! A version's subkey is the time from which it holds, then the time that it gives itself; a deletion has no
//! copies. The two times differ if its own watermark had passed it: rows before that watermark may have been
//! answered already, so it holds only from there. That keeps the order of reading out of the results.

use std::time::Duration;

use arrow::array::Array;
use arrow::datatypes::SchemaRef;
use logmill_sql::plan::Join;

use super::arrivals::{self, Arrival, Arrivals};
use super::enriched::Enriched;
use super::held::{Entry, Held};
use super::probe::{self, Candidates, Probe};
use super::{LEFT, RIGHT, TIMERS_TAG};
use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::operator::sequence::Sequence;
use crate::operator::{BATCH_BYTES, BATCH_ROWS, Change, Context, NO_WATERMARK, Operator, Rows};
use crate::state::wire::{Malformed, Reader};
use crate::state::{Span, Store, Timer, Timers};

pub(super) struct Temporal {
    plan: Join,
    deleted: Option<usize>,
    versions: Held,
    sequence: Sequence,
    timers: Timers,
    enriched: Enriched,
    /// The key of a retraction, and its watermark. It is a deletion unless the key's new row comes next.
    retracted: Option<(Vec<u8>, i64)>,
}

#[derive(Clone, Copy)]
struct Version {
    from_ms: i64,
    own_ms: i64,
    is_deletion: bool,
}

impl Version {
    fn of(entry: Entry) -> Result<Self, Malformed> {
        let mut subkey = Reader(entry.subkey);
        let (from_ms, own_ms) = (unordered(subkey.array()?), unordered(subkey.array()?));
        Ok(Self { from_ms, own_ms, is_deletion: entry.copies == 0 })
    }

    fn subkey(self) -> Vec<u8> {
        [ordered(self.from_ms), ordered(self.own_ms)].concat()
    }
}

/// The end of the subkeys of the versions that hold from a time or before.
fn until(time_ms: i64) -> [u8; 8] {
    ordered(time_ms.saturating_add(1))
}

impl Temporal {
    pub(super) fn new(plan: Join, schema: SchemaRef, ttl: Option<Duration>, deleted: Option<usize>) -> Self {
        Self {
            deleted,
            versions: Held::new(RIGHT, false, ttl),
            sequence: Sequence::new(),
            timers: Timers::new(TIMERS_TAG),
            enriched: Enriched::new(&plan, schema, ttl),
            retracted: None,
            plan,
        }
    }

    fn version_at(&self, key: &[u8], time_ms: i64) -> Result<Option<Version>, Fault> {
        self.versions.first(key, Span::ALL.before(&until(time_ms)).reversed(), Version::of)
    }

    /// With no `row` it is a deletion, and if that has no time it follows the key's last version.
    fn add_version(
        &mut self,
        key: &[u8],
        time_ms: Option<i64>,
        row: Option<&[u8]>,
        watermark: i64,
    ) -> Result<(), Fault> {
        let last = self.version_at(key, i64::MAX)?;
        let own_ms = time_ms.or(last.map(|last| last.own_ms)).unwrap_or(NO_WATERMARK);
        let version = Version { from_ms: own_ms.max(watermark), own_ms, is_deletion: row.is_none() };
        if own_ms < watermark && self.version_at(key, watermark)?.is_some_and(|held| held.own_ms > own_ms) {
            return Ok(());
        }
        if last.is_some() || version.is_deletion {
            let newest_ms = last.map_or(version.from_ms, |last| last.from_ms.max(version.from_ms));
            self.timers.set(newest_ms.saturating_add(1), key, &[])?;
        }
        let subkey = version.subkey();
        self.versions
            .put(key, Entry { copies: row.is_some().into(), ..Entry::new(&subkey, row.unwrap_or_default()) })
    }

    fn settle_retraction(&mut self) -> Result<(), Fault> {
        self.retracted.take().map_or(Ok(()), |(key, watermark)| self.add_version(&key, None, None, watermark))
    }

    fn add_versions(&mut self, rows: Rows, time: usize, context: &mut Context) -> Result<(), Fault> {
        let (arrivals, rows) = Arrivals::admit(&self.plan, rows, context)?;
        let times = rows.times(time);
        for Arrival { index, key, row, change } in arrivals.iter() {
            let (Some(key), watermark) = (key, context.lateness_watermark(&rows, index)) else { continue };
            self.retracted.take_if(|(retracted, _)| change == Change::Insert && *retracted == key);
            self.settle_retraction()?;
            if change == Change::Retract {
                self.retracted = Some((key.to_vec(), watermark));
                continue;
            }
            let row = (!arrivals::is_deleted(&rows, self.deleted, index)).then_some(row);
            self.add_version(key, times.is_valid(index).then(|| times.value(index)), row, watermark)?;
        }
        Ok(())
    }

    fn enqueue(&mut self, rows: Rows, time: usize, context: &mut Context) -> Result<(), Fault> {
        let rows = arrivals::on_time(rows, time, 1, context)?;
        let (arrivals, rows) = Arrivals::admit(&self.plan, rows, context)?;
        let (times, numbers, mut detail) = (rows.times(time), self.sequence.take(rows.len())?, Vec::new());
        arrivals.iter().try_for_each(|Arrival { index, key, row, change }| {
            detail.clear();
            detail.extend(numbers.subkey(index));
            detail.extend([u8::from(change == Change::Retract), key.is_none().into()]);
            detail.extend_from_slice(row);
            self.timers.set(times.value(index).saturating_add(1), key.unwrap_or_default(), &detail)
        })
    }

    /// Answers the rows that the watermark is past, a batch at a time, and drops versions after each batch.
    fn release(&mut self, context: &mut Context) -> Result<(), Fault> {
        let (watermark, mut fired) = (context.watermark(), Timer::default());
        while self.timers.next_ms().is_some_and(|due_ms| due_ms <= watermark) {
            let (mut arrivals, mut times, mut outdated) = (Arrivals::default(), Vec::new(), Vec::new());
            while arrivals.len() + outdated.len() < BATCH_ROWS
                && arrivals.bytes() < BATCH_BYTES
                && self.timers.pop(watermark, &mut fired)?
            {
                if fired.detail.is_empty() {
                    outdated.push((fired.key.clone(), fired.time_ms - 1));
                    continue;
                }
                let mut detail = Reader(&fired.detail);
                let [.., is_retraction, lacks_key] = detail.array::<10>()?;
                let change = if is_retraction == 0 { Change::Insert } else { Change::Retract };
                arrivals.push((lacks_key == 0).then_some(&fired.key[..]), detail.0, change);
                times.push(fired.time_ms - 1);
            }
            if self.plan.is_updating {
                self.enriched.numbers = self.sequence.take(arrivals.len())?;
            }
            let mut round = Round { versions: &self.versions, enriched: &mut self.enriched, times };
            probe::run(&self.plan, LEFT, &arrivals, &mut round, context)?;
            for (key, time_ms) in outdated {
                let Some(current) = self.version_at(&key, time_ms)? else { continue };
                self.versions.clear(&key, Span::ALL.before(&current.subkey()))?;
                if current.is_deletion {
                    self.versions.remove(&key, &current.subkey())?;
                }
            }
        }
        self.enriched.results.finish(context)
    }
}

impl Operator for Temporal {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let time = self.plan.inputs[context.input].time.expect("both inputs have an event time");
        if context.input == RIGHT {
            return self.add_versions(rows, time, context);
        }
        self.enqueue(rows, time, context)?;
        // The retraction of a row that was answered is due at once.
        self.release(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        let stores = [self.versions.store(), self.sequence.store(), self.timers.store()];
        stores.into_iter().chain(self.enriched.store()).collect()
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.settle_retraction()?;
        self.release(context)
    }

    fn output_watermark(&self, watermark: i64) -> i64 {
        watermark - 1
    }

    fn flush(&mut self, _: &mut Context) -> Result<(), Fault> {
        self.settle_retraction()
    }

    fn next_due_ms(&self) -> Option<i64> {
        self.timers.next_ms()
    }
}

/// Left rows that are due.
struct Round<'a> {
    versions: &'a Held,
    enriched: &'a mut Enriched,
    times: Vec<i64>,
}

impl Probe for Round<'_> {
    fn candidates(&self, arrival: Arrival, key: &[u8], _: &[u8], to: &mut Candidates) -> Result<(), Fault> {
        if arrival.change == Change::Retract {
            return Ok(());
        }
        self.versions.scan(key, Span::ALL.before(&until(self.times[arrival.index])).reversed(), |version| {
            if version.copies > 0 {
                to.offer(version);
            }
            Ok(false)
        })
    }

    fn matched(
        &mut self,
        arrival: Arrival,
        _: &[u8],
        version: Entry,
        context: &mut Context,
    ) -> Result<(), Fault> {
        self.enriched.matched(arrival.row, version.row, context)
    }

    fn finished(&mut self, arrival: Arrival, matches: u64, context: &mut Context) -> Result<(), Fault> {
        self.enriched.finished(arrival, &ordered(self.times[arrival.index]), matches > 0, context)
    }
}
