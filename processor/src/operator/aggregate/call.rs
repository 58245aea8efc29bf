//! One aggregate call: how a value changes its total and its collections, and what its result is.
//!
//! The retraction of a value that a collection lacks changes nothing. Of equal values, it takes the oldest.

use std::cmp::Ordering;

use arrow::datatypes::{DataType, i256};
use logmill_sql::plan::Aggregate;

use super::sets::{Collections, Part, Tag};
use super::total::{Kind, Total, content, decimal, float, integer};
use crate::encoding::{NULL, put_decimal, put_float, put_integer, put_value};
use crate::fault::Fault;
use crate::state::wire::{Malformed, Reader, fingerprint};

/// The greatest `DECIMAL(38)`, without its point.
const DECIMAL_MAX: i128 = 10i128.pow(38) - 1;
/// The most that the values in a result such as `ARRAY_AGG`'s may take.
const COLLECTED_BYTES_MAX: i64 = 16 << 20;

pub(super) struct Call {
    pub(super) kind: Kind,
    pub(super) tag: Tag,
    pub(super) argument: Option<usize>,
    is_distinct: bool,
    retracts: bool,
    signature: String,
}

impl Call {
    pub(super) fn new(plan: &Aggregate, result: &DataType, retracts: bool) -> Result<Self, Fault> {
        let Aggregate { function, argument, is_distinct, signature } = plan.clone();
        let kind = Kind::of(function, result)
            .ok_or_else(|| Fault::Fatal(format!("{signature} cannot be computed for {result}")))?;
        let tag = (fingerprint(signature.as_bytes()) as u32).to_be_bytes();
        Ok(Self { kind, tag, argument, is_distinct, retracts, signature })
    }

    /// Whether a value that came before changes nothing at all.
    #[inline]
    pub(super) fn skips_repeats(&self) -> bool {
        self.is_distinct && !self.retracts
    }

    /// Where all the values that were taken in are kept, if they are.
    fn part(&self) -> Option<Part> {
        match self.kind {
            Kind::List | Kind::Lag(_) => Some(Part::Listed),
            Kind::First | Kind::Last if self.retracts => Some(Part::Listed),
            Kind::Extreme(..) if self.retracts => Some(Part::Sorted),
            _ if self.is_distinct => Some(Part::Distinct),
            Kind::Counts => Some(Part::Counted),
            _ => None,
        }
    }

    pub(super) fn has_collections(&self) -> bool {
        self.part().is_some()
    }

    /// Takes a value in some times, or out once if `times` is -1. Only collections that count take it oftener.
    #[inline]
    pub(super) fn apply(
        &self,
        total: &mut Total,
        kept: &mut Collections,
        value: &[u8],
        mut times: i64,
    ) -> Result<(), Fault> {
        if self.skips_repeats() {
            times = kept.count_new(Part::Distinct, value)?.into();
        } else if self.is_distinct {
            let before = kept.count(Part::Distinct, value, times)?;
            times = i64::from(before + times > 0) - i64::from(before > 0);
        }
        if times == 0 {
            return Ok(());
        }
        match self.kind {
            Kind::Count => {}
            Kind::SumInteger | Kind::MeanInteger => {
                add(total, i128::from(integer(value)?) * i128::from(times))
            }
            Kind::SumDecimal => add(total, decimal(value)? * i128::from(times)),
            Kind::SumFloat | Kind::MeanFloat => total.float += float(value)? * times as f64,
            // Welford's method, which a negative weight runs backwards.
            Kind::Deviations => {
                let (value, weight) = (float(value)?, times as f64);
                let distance = value - total.float;
                total.float += weight * distance / (total.count + times) as f64;
                total.squares += weight * distance * (value - total.float);
            }
            Kind::Extreme(..) if !self.retracts => self.offer(total, value)?,
            _ if times < 0 => times *= i64::from(self.take_out(total, kept, value)?),
            _ => self.take_in(total, kept, value, times)?,
        }
        total.count += times;
        // Rounding errors end with the last value.
        if total.count == 0 {
            total.reset();
        }
        Ok(())
    }

    /// Keeps a value if it is the one that the call picks so far.
    #[inline]
    fn offer(&self, total: &mut Total, value: &[u8]) -> Result<(), Malformed> {
        let is_picked = match self.kind {
            _ if total.count == 0 => true,
            Kind::Extreme(scale, better) => scale.compare(value, &total.value)? == better,
            kind => kind == Kind::Last,
        };
        if is_picked {
            value.clone_into(&mut total.value);
        }
        Ok(())
    }

    fn take_in(
        &self,
        total: &mut Total,
        kept: &mut Collections,
        value: &[u8],
        times: i64,
    ) -> Result<(), Fault> {
        match self.kind {
            Kind::Extreme(scale, _) => {
                kept.count_sorted(scale, value, times)?;
                self.offer(total, value)?;
            }
            Kind::Counts => {
                if kept.count(Part::Counted, value, times)? == 0 {
                    total.bytes += value.len() as i64;
                }
            }
            Kind::Lag(offset) => {
                kept.list(total.count, value, false)?;
                kept.unlist(total.count - i64::from(offset) - 1)?;
            }
            Kind::Rank | Kind::DenseRank if total.value == value => {}
            Kind::Rank | Kind::DenseRank => {
                total.place = 1 + if self.kind == Kind::Rank { total.count } else { total.place };
                value.clone_into(&mut total.value);
            }
            _ => {
                if self.part() == Some(Part::Listed) {
                    kept.list(total.place, value, self.retracts)?;
                    total.place += 1;
                }
                match self.kind {
                    Kind::List => total.bytes += value.len() as i64,
                    _ => self.offer(total, value)?,
                }
            }
        }
        Ok(())
    }

    /// False if the value is not there.
    fn take_out(&self, total: &mut Total, kept: &mut Collections, value: &[u8]) -> Result<bool, Fault> {
        let (before, part, is_from_end) = match self.kind {
            Kind::Extreme(scale, better) => {
                (kept.count_sorted(scale, value, -1)?, Part::Sorted, better == Ordering::Greater)
            }
            Kind::Counts => (kept.count(Part::Counted, value, -1)?, Part::Counted, false),
            _ => {
                let place = kept.take_place_of(value)?;
                place.map_or(Ok(()), |place| kept.unlist(place))?;
                (i64::from(place.is_some()), Part::Listed, self.kind == Kind::Last)
            }
        };
        if before == 1 && matches!(self.kind, Kind::List | Kind::Counts) {
            total.bytes -= value.len() as i64;
        } else if before == 1 && total.value == value {
            kept.scan(part, is_from_end, |rest, entry| {
                entry_value(part, rest, entry)?.0.clone_into(&mut total.value);
                Ok(false)
            })?;
        }
        Ok(before > 0)
    }

    /// The values that a call with collections was given, in order, and how often.
    pub(super) fn values(&self, kept: &mut Collections) -> Result<Vec<(Vec<u8>, i64)>, Fault> {
        let (part, mut values) = (self.part().expect("the call has collections"), Vec::new());
        kept.scan(part, false, |rest, entry| {
            let (value, times) = entry_value(part, rest, entry)?;
            values.push((value.to_vec(), times));
            Ok(true)
        })?;
        if self.is_distinct && part != Part::Distinct {
            for (value, times) in &mut values {
                *times = kept.times(Part::Distinct, value)?;
            }
        }
        Ok(values)
    }

    /// Adds a later total, for a call with no collections.
    pub(super) fn combine(&self, total: &mut Total, later: &Total) -> Result<(), Malformed> {
        match self.kind {
            _ if later.count == 0 => {}
            Kind::Extreme(..) | Kind::First | Kind::Last => self.offer(total, &later.value)?,
            Kind::Deviations => {
                let share = later.count as f64 / (total.count + later.count) as f64;
                let distance = later.float - total.float;
                total.float += share * distance;
                total.squares += later.squares + total.count as f64 * share * distance * distance;
            }
            _ => {
                total.exact = total.exact.wrapping_add(later.exact);
                total.float += later.float;
            }
        }
        total.count += later.count;
        Ok(())
    }

    /// `None` unless it is a sum that can overflow.
    pub(super) fn sum_max(&self) -> Option<u128> {
        match self.kind {
            Kind::SumInteger => Some(i64::MAX as u128),
            Kind::SumDecimal => Some(DECIMAL_MAX as u128),
            _ => None,
        }
    }

    #[inline]
    fn holds(&self, sum: i256, bytes: i64) -> bool {
        match self.kind {
            Kind::SumInteger => sum.to_i128().is_some_and(|sum| i64::try_from(sum).is_ok()),
            Kind::SumDecimal => sum.to_i128().is_some_and(|sum| (-DECIMAL_MAX..=DECIMAL_MAX).contains(&sum)),
            _ => bytes <= COLLECTED_BYTES_MAX,
        }
    }

    #[inline]
    pub(super) fn is_in_range(&self, total: &Total) -> bool {
        self.holds(total.exact, total.bytes)
    }

    #[inline]
    pub(super) fn would_overflow(&self, total: &Total, value: &[u8]) -> bool {
        let added = match self.kind {
            Kind::SumInteger => integer(value).unwrap_or_default().into(),
            Kind::SumDecimal => decimal(value).unwrap_or_default(),
            Kind::List => 0,
            _ => return false,
        };
        !self.holds(total.exact.wrapping_add(i256::from_i128(added)), total.bytes + value.len() as i64)
    }

    #[cold]
    pub(super) fn overflow(&self) -> String {
        match self.kind {
            Kind::List | Kind::Counts => format!("{} exceeds {COLLECTED_BYTES_MAX} bytes", self.signature),
            _ => format!("{} overflows", self.signature),
        }
    }

    /// The total must be in range.
    #[inline]
    pub(super) fn result(
        &self,
        total: &Total,
        kept: &mut Collections,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        match self.kind {
            Kind::Count => put_integer(out, total.count),
            _ if total.count <= 0 => out.push(NULL),
            Kind::SumInteger => put_integer(out, total.exact.as_i128() as i64),
            Kind::SumDecimal => put_decimal(out, total.exact.as_i128()),
            Kind::SumFloat => put_float(out, total.float),
            Kind::MeanInteger => put_integer(out, (total.exact.as_i128() / i128::from(total.count)) as i64),
            Kind::MeanFloat => put_float(out, total.float / total.count as f64),
            Kind::Deviations if total.count == 1 || total.squares < 0.0 => put_float(out, 0.0),
            Kind::Deviations => put_float(out, total.squares),
            Kind::Extreme(..) | Kind::First | Kind::Last => out.extend_from_slice(&total.value),
            Kind::Rank | Kind::DenseRank => put_integer(out, total.place),
            Kind::Lag(offset) => {
                out.extend_from_slice(kept.listed(total.count - i64::from(offset) - 1)?.unwrap_or(&[NULL]));
            }
            Kind::List | Kind::Counts => put_value(out, &self.collected(total, kept)?),
        }
        Ok(())
    }

    /// The content of an array or a map.
    fn collected(&self, total: &Total, kept: &Collections) -> Result<Vec<u8>, Fault> {
        let (mut all, mut pair) = (Vec::with_capacity(total.bytes as usize), Vec::new());
        let part = if self.kind == Kind::List { Part::Listed } else { Part::Counted };
        kept.scan(part, false, |rest, entry| {
            let (value, times) = entry_value(part, rest, entry)?;
            if part == Part::Listed {
                all.extend_from_slice(content(value)?);
            } else {
                value.clone_into(&mut pair);
                put_integer(&mut pair, times.min(i32::MAX.into()));
                put_value(&mut all, &pair);
            }
            Ok(true)
        })?;
        Ok(all)
    }
}

#[inline]
fn add(total: &mut Total, amount: i128) {
    total.exact = total.exact.wrapping_add(i256::from_i128(amount));
}

/// The value in an entry, and how often it is there.
fn entry_value<'a>(part: Part, rest: &'a [u8], entry: &'a [u8]) -> Result<(&'a [u8], i64), Malformed> {
    if part == Part::Listed {
        return Ok((entry, 1));
    }
    let mut entry = Reader(entry);
    let times = entry.signed()?;
    Ok((if part == Part::Sorted { entry.0 } else { rest }, times))
}
