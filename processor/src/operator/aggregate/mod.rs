//! The aggregate functions, one row at a time, for every operator that aggregates.
//!
//! A group's state has two parts. Its [`Totals`] are small, and the operator stores them. Its collections,
//! such as the values that `DISTINCT` has seen, are entries under the group's key in the aggregator's own
//! store. Both name a call by the fingerprint of its signature, so calls may be added, dropped and reordered.
//! Arguments and results are encoded values.

mod call;
mod sets;
mod total;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use logmill_sql::plan::Aggregate;

use super::Change;
use super::combiner::LARGE_SUM_SHIFT;
use crate::encoding::{Columns, NULL};
use crate::fault::Fault;
use crate::state::Store;
use crate::state::wire::{Malformed, Reader, put_bytes};
use call::Call;
use sets::Sets;
use total::Total;

pub(crate) struct Aggregator {
    calls: Vec<Call>,
    sets: Sets,
    loads: u64,
}

/// A group's running values, once [`Aggregator::load`] has filled them. Reuse one, to keep its buffers.
#[derive(Default)]
pub(crate) struct Totals {
    each: Vec<Total>,
    /// Tells this from everything else that was loaded.
    serial: u64,
}

impl Totals {
    pub(crate) fn is_unloaded(&self) -> bool {
        self.serial == 0
    }
}

impl Aggregator {
    /// Unless it `retracts`, it takes only inserts, and keeps less. `tag` is its store's.
    pub(crate) fn new<'a>(
        calls: &[Aggregate],
        result_types: impl IntoIterator<Item = &'a DataType>,
        retracts: bool,
        tag: u8,
    ) -> Result<Self, Fault> {
        let calls = calls.iter().zip(result_types).map(|(call, result)| Call::new(call, result, retracts));
        Ok(Self { calls: calls.collect::<Result<_, _>>()?, sets: Sets::new(tag), loads: 0 })
    }

    /// For groups that no window ends.
    pub(crate) fn lasting(mut self) -> Self {
        self.sets.expect_lasting();
        self
    }

    pub(crate) fn store(&mut self) -> &mut dyn Store {
        self.sets.store()
    }

    /// Whether a group has anything for [`Self::clear`] to remove.
    pub(crate) fn has_collections(&self) -> bool {
        self.calls.iter().any(Call::has_collections)
    }

    pub(crate) fn argument_columns(&self) -> impl Iterator<Item = usize> + Clone {
        self.calls.iter().filter_map(|call| call.argument)
    }

    /// A row of these is what [`Self::apply`] takes.
    pub(crate) fn arguments(&self, batch: &RecordBatch) -> Columns {
        Columns::of(batch, self.argument_columns())
    }

    /// Reads what [`Self::save`] wrote; no bytes are a group with no rows. Calls that the query no longer has
    /// lose their collections.
    pub(crate) fn load(&mut self, key: &[u8], stored: &[u8], totals: &mut Totals) -> Result<(), Fault> {
        self.loads += 1;
        totals.serial = self.loads;
        totals.each.resize_with(self.calls.len(), Total::default);
        totals.each.iter_mut().for_each(Total::reset);
        let (mut stored, mut next) = (Reader(stored), 0);
        while !stored.0.is_empty() {
            let (tag, fields) = (stored.array()?, stored.bytes()?);
            match (next..self.calls.len()).chain(0..next).find(|&at| self.calls[at].tag == tag) {
                Some(at) => {
                    totals.each[at].read(self.calls[at].kind, Reader(fields))?;
                    next = at + 1;
                }
                None => self.sets.of(key, tag).clear()?,
            }
        }
        Ok(())
    }

    /// Appends, for each call that has seen a value, its four-byte tag and then its total after a length.
    pub(crate) fn save(&self, totals: &Totals, out: &mut Vec<u8>) {
        for (call, total) in self.calls.iter().zip(&totals.each).filter(|(_, total)| total.count != 0) {
            out.extend(call.tag);
            out.push(0);
            let start = out.len();
            total.write(call.kind, out);
            match u8::try_from(out.len() - start) {
                Ok(length @ ..0x80) => out[start - 1] = length,
                _ => {
                    let fields = out.split_off(start);
                    out.pop();
                    put_bytes(out, &fields);
                }
            }
        }
    }

    /// Tells whether what [`Self::save`] wrote has a sum that may be near the end of its range.
    pub(crate) fn large_sum_test(&self) -> impl Fn(&[u8]) -> Result<bool, Malformed> + Send + use<> {
        let sums =
            Vec::from_iter(self.calls.iter().filter_map(|call| Some((call.tag, call.kind, call.sum_max()?))));
        move |stored| {
            let (mut stored, mut total, mut is_large) = (Reader(stored), Total::default(), false);
            while !stored.0.is_empty() {
                let (tag, fields) = (stored.array()?, stored.bytes()?);
                if let Some(&(_, kind, max)) = sums.iter().find(|(own, ..)| *own == tag) {
                    total.read(kind, Reader(fields))?;
                    is_large |=
                        total.exact.to_i128().is_none_or(|sum| sum.unsigned_abs() > max >> LARGE_SUM_SHIFT);
                }
            }
            Ok(is_large)
        }
    }

    /// Why inserting a row would take a result out of its range, if it would. A row that may be retracted
    /// later must be applied all the same.
    #[inline]
    pub(crate) fn refusal(&self, totals: &Totals, arguments: &[u8]) -> Option<String> {
        let mut arguments = Reader(arguments);
        self.calls.iter().zip(&totals.each).find_map(|(call, total)| {
            let value = next_value(call, &mut arguments).ok()??;
            call.would_overflow(total, value).then(|| call.overflow())
        })
    }

    #[inline]
    pub(crate) fn apply(
        &mut self,
        key: &[u8],
        totals: &mut Totals,
        arguments: &[u8],
        change: Change,
    ) -> Result<(), Fault> {
        let mut arguments = Reader(arguments);
        for (call, total) in self.calls.iter().zip(&mut totals.each) {
            let Some(value) = next_value(call, &mut arguments)? else { continue };
            if call.skips_repeats() && self.sets.is_recent(totals.serial, call.tag, value) {
                continue;
            }
            let times = if change == Change::Insert { 1 } else { -1 };
            call.apply(total, &mut self.sets.of(key, call.tag), value, times)?;
        }
        Ok(())
    }

    /// Adds the rows of another group, as if they came later. That group is left as it is.
    pub(crate) fn merge(
        &mut self,
        key: &[u8],
        totals: &mut Totals,
        from_key: &[u8],
        from: &Totals,
    ) -> Result<(), Fault> {
        for ((call, total), from) in self.calls.iter().zip(&mut totals.each).zip(&from.each) {
            if !call.has_collections() {
                call.combine(total, from)?;
                continue;
            }
            for (value, times) in call.values(&mut self.sets.of(from_key, call.tag))? {
                call.apply(total, &mut self.sets.of(key, call.tag), &value, times)?;
            }
        }
        Ok(())
    }

    /// Appends a value for each call. One that is out of its range is NULL, and the cause is returned.
    #[inline]
    pub(crate) fn results(
        &mut self,
        key: &[u8],
        totals: &Totals,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Fault> {
        let mut cause = None;
        for (call, total) in self.calls.iter().zip(&totals.each) {
            if call.is_in_range(total) {
                call.result(total, &mut self.sets.of(key, call.tag), out)?;
            } else {
                out.push(NULL);
                cause = Some(call.overflow());
            }
        }
        Ok(cause)
    }

    /// Removes a group's collections. Its totals must be loaded again before they are used.
    pub(crate) fn clear(&mut self, key: &[u8]) -> Result<(), Fault> {
        self.sets.clear(key)
    }
}

/// A call's argument, unless it is NULL. `COUNT(*)` has no bytes.
#[inline]
fn next_value<'a>(call: &Call, arguments: &mut Reader<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    let all = arguments.0;
    let is_present = call.argument.is_none() || arguments.value()?.is_some();
    Ok(is_present.then(|| &all[..all.len() - arguments.0.len()]))
}
