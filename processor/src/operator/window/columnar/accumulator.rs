//! One aggregate call: where it lives in a group's words, and how it is updated, stored and read out.
//!
//! Every accumulator starts as zeroed words. A flag says whether it has seen a value, except where a count
//! tells.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::error::ArrowError;
use logmill_sql::plan::{Aggregate, AggregateFunction};

use super::groups::{FIRST_FREE_FLAG, FLAGS, Group, Groups, OVERFLOWED, Texts};
use crate::fault::Fault;
use crate::operator::combiner::LARGE_SUM_SHIFT;
use crate::state::wire::{Malformed, Reader, fingerprint, put_signed, put_unsigned};

const SIGN: u64 = 1 << 63;
/// The greatest `DECIMAL(38)`, without its point.
const MAX_DECIMAL: i128 = 10i128.pow(38) - 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Count,
    SumInteger,
    SumDecimal,
    SumFloat,
    /// A count, then a 128-bit sum, which cannot overflow.
    MeanInteger,
    /// A count, then a sum.
    MeanFloat,
    /// Integers, booleans and times. The word is the value's rank among unsigned numbers, inverted for a
    /// minimum, so that keeping the greater word serves both ends and zero is a fair start.
    ExtremeInteger,
    /// As [`Kind::ExtremeInteger`], with NaN above every number.
    ExtremeFloat,
    ExtremeDecimal,
    /// The number of a value in the window's [`Texts`].
    ExtremeBytes,
}

pub(super) struct Accumulator {
    kind: Kind,
    /// How a value that replaces the kept one compares with it.
    better: Ordering,
    word: usize,
    flag_word: usize,
    flag: u64,
    argument: Option<usize>,
    result_type: DataType,
    /// Names the accumulator in stored state, wherever it stands in the query.
    pub(super) tag: u32,
    signature: String,
}

/// Lays out a group, and returns its accumulators and its width in words.
pub(super) fn lay_out<'a>(
    calls: impl ExactSizeIterator<Item = (&'a Aggregate, &'a DataType)>,
) -> Result<(Vec<Accumulator>, usize), Fault> {
    let mut width = FLAGS + (FIRST_FREE_FLAG + calls.len()).div_ceil(64);
    let mut accumulators = Vec::new();
    for (bit, (call, result_type)) in (FIRST_FREE_FLAG..).zip(calls) {
        let kind = kind_of(call.function, result_type).ok_or_else(|| {
            Fault::Fatal(format!("{} cannot be computed for {result_type}", call.signature))
        })?;
        accumulators.push(Accumulator {
            kind,
            better: if call.function == AggregateFunction::Min { Ordering::Less } else { Ordering::Greater },
            word: width,
            flag_word: FLAGS + bit / 64,
            flag: 1 << (bit % 64),
            argument: call.argument,
            result_type: result_type.clone(),
            tag: fingerprint(call.signature.as_bytes()) as u32,
            signature: call.signature.clone(),
        });
        width += match kind {
            Kind::MeanInteger => 3,
            Kind::SumDecimal | Kind::MeanFloat | Kind::ExtremeDecimal => 2,
            _ => 1,
        };
    }
    Ok((accumulators, width))
}

fn kind_of(function: AggregateFunction, result_type: &DataType) -> Option<Kind> {
    use AggregateFunction::{Avg, Count, Max, Min, Sum};
    use DataType::*;
    Some(match (function, result_type) {
        (Count, _) => Kind::Count,
        (Sum, Int64) => Kind::SumInteger,
        (Sum, Float64) => Kind::SumFloat,
        (Sum, Decimal128(..)) => Kind::SumDecimal,
        (Avg, Int64) => Kind::MeanInteger,
        (Avg, Float64) => Kind::MeanFloat,
        (
            Min | Max,
            Boolean | Int8 | Int16 | Int32 | Int64 | Date32 | Time32(_) | Timestamp(..) | Duration(_),
        ) => Kind::ExtremeInteger,
        (Min | Max, Float32 | Float64) => Kind::ExtremeFloat,
        (Min | Max, Decimal128(..)) => Kind::ExtremeDecimal,
        (Min | Max, Utf8 | Binary) => Kind::ExtremeBytes,
        _ => return None,
    })
}

impl Accumulator {
    /// The argument's values in the type that updates take; `None` for `COUNT(*)`.
    pub(super) fn input(&self, columns: &[ArrayRef]) -> Result<Option<ArrayRef>, ArrowError> {
        let input = self.argument.map(|column| match self.kind {
            Kind::ExtremeInteger => cast(&columns[column], &DataType::Int64),
            Kind::ExtremeFloat => cast(&columns[column], &DataType::Float64),
            Kind::ExtremeBytes => cast(&columns[column], &DataType::Binary),
            _ => Ok(columns[column].clone()),
        });
        input.transpose()
    }

    /// Adds each of `rows` to the group beside it. [`Self::may_overflow`] must have said no.
    pub(super) fn update(
        &self,
        input: Option<&ArrayRef>,
        rows: &[u32],
        found: &[Group],
        groups: &mut Groups,
    ) {
        let Groups { words, texts, .. } = groups;
        let (word, flag_word, flag) = (self.word, self.flag_word, self.flag);
        let Some(input) = input else {
            return found.iter().for_each(|&group| words[group as usize + word] += 1);
        };
        let integers = || &input.as_primitive::<Int64Type>().values()[..];
        let floats = || &input.as_primitive::<Float64Type>().values()[..];
        let decimals = || &input.as_primitive::<Decimal128Type>().values()[..];
        let invert = self.inversion();
        let each = Pairs { input, rows, found, words };
        match self.kind {
            Kind::Count => each.run(|_, group| group[word] += 1),
            Kind::SumInteger => each.with(integers(), |value, group| {
                group[word] = (group[word] as i64 + value) as u64;
                group[flag_word] |= flag;
            }),
            Kind::SumDecimal => each.with(decimals(), |value, group| {
                let sum = wide(&group[word..]) + value;
                set_wide(&mut group[word..], sum);
                group[flag_word] |= flag;
            }),
            Kind::SumFloat => each.with(floats(), |value, group| {
                group[word] = (f64::from_bits(group[word]) + value).to_bits();
                group[flag_word] |= flag;
            }),
            Kind::MeanInteger => each.with(integers(), |value, group| {
                let sum = wide(&group[word + 1..]) + i128::from(value);
                group[word] += 1;
                set_wide(&mut group[word + 1..], sum);
            }),
            Kind::MeanFloat => each.with(floats(), |value, group| {
                group[word] += 1;
                group[word + 1] = (f64::from_bits(group[word + 1]) + value).to_bits();
            }),
            Kind::ExtremeInteger => each.with(integers(), |value, group| {
                group[word] = group[word].max(value as u64 ^ SIGN ^ invert);
                group[flag_word] |= flag;
            }),
            Kind::ExtremeFloat => each.with(floats(), |value, group| {
                group[word] = group[word].max(rank_of_float(value) ^ invert);
                group[flag_word] |= flag;
            }),
            Kind::ExtremeDecimal => each.with(decimals(), |value, group| {
                if !self.has_value(group) || value.cmp(&wide(&group[word..])) == self.better {
                    set_wide(&mut group[word..], value);
                }
                group[flag_word] |= flag;
            }),
            Kind::ExtremeBytes => {
                let values = input.as_binary::<i32>();
                each.run(|row, group| {
                    if !self.has_value(group) {
                        group[word] = texts.add(values.value(row));
                    } else if values.value(row).cmp(texts.get(group[word])) == self.better {
                        texts.replace(group[word], values.value(row));
                    }
                    group[flag_word] |= flag;
                });
            }
        }
    }

    /// Whether adding `rows` to their groups could take a sum out of its type. For one row it is exact.
    pub(super) fn may_overflow(
        &self,
        input: Option<&ArrayRef>,
        rows: &[u32],
        found: &[Group],
        groups: &mut Groups,
    ) -> bool {
        let Some(input) = input else { return false };
        let (each, word) = (Pairs { input, rows, found, words: &mut groups.words }, self.word);
        let (mut least, mut greatest, mut fall, mut rise) = (0, 0, 0i128, 0i128);
        let mut note = |sum: i128, value: i128| {
            (least, greatest) = (sum.min(least), sum.max(greatest));
            (fall, rise) = (fall.saturating_add(value.min(0)), rise.saturating_add(value.max(0)));
        };
        let range = match self.kind {
            Kind::SumInteger => {
                let values = input.as_primitive::<Int64Type>().values();
                each.with(values, |value, group| note((group[word] as i64).into(), value.into()));
                i64::MIN.into()..=i64::MAX.into()
            }
            Kind::SumDecimal => {
                let values = input.as_primitive::<Decimal128Type>().values();
                each.with(values, |value, group| note(wide(&group[word..]), value));
                -MAX_DECIMAL..=MAX_DECIMAL
            }
            _ => return false,
        };
        !range.contains(&fall.saturating_add(least)) || !range.contains(&rise.saturating_add(greatest))
    }

    pub(super) fn is_large(&self, group: &[u64]) -> bool {
        match self.kind {
            Kind::SumInteger => (group[self.word] as i64).unsigned_abs() > i64::MAX as u64 >> LARGE_SUM_SHIFT,
            Kind::SumDecimal => {
                wide(&group[self.word..]).unsigned_abs() > MAX_DECIMAL as u128 >> LARGE_SUM_SHIFT
            }
            _ => false,
        }
    }

    /// Adds each group of `from` to the one of `into` that `found` gives for it.
    pub(super) fn merge(&self, from: &Groups, found: &[Group], into: &mut Groups) {
        for (source, &target) in from.all().zip(found) {
            let (source, target) = (&from.words[source as usize..], &mut into.words[target as usize..]);
            if !self.has_value(source) {
                continue;
            }
            let (is_first, theirs) = (!self.has_value(target), &source[self.word..]);
            target[self.flag_word] |= self.flag;
            let (ours, mut fits) = (&mut target[self.word..], source[FLAGS] & OVERFLOWED == 0);
            let add_floats = |a: u64, b: u64| (f64::from_bits(a) + f64::from_bits(b)).to_bits();
            match self.kind {
                Kind::Count => ours[0] += theirs[0],
                Kind::SumInteger => {
                    let sum = (ours[0] as i64).checked_add(theirs[0] as i64);
                    (ours[0], fits) = (sum.unwrap_or(0) as u64, fits && sum.is_some());
                }
                Kind::SumDecimal => {
                    let sum = wide(ours).checked_add(wide(theirs));
                    let sum = sum.filter(|sum| (-MAX_DECIMAL..=MAX_DECIMAL).contains(sum));
                    set_wide(ours, sum.unwrap_or(0));
                    fits &= sum.is_some();
                }
                Kind::SumFloat => ours[0] = add_floats(ours[0], theirs[0]),
                Kind::MeanInteger => {
                    let sum = wide(&ours[1..]) + wide(&theirs[1..]);
                    ours[0] += theirs[0];
                    set_wide(&mut ours[1..], sum);
                }
                Kind::MeanFloat => (ours[0], ours[1]) = (ours[0] + theirs[0], add_floats(ours[1], theirs[1])),
                Kind::ExtremeInteger | Kind::ExtremeFloat => ours[0] = ours[0].max(theirs[0]),
                Kind::ExtremeDecimal if is_first || wide(theirs).cmp(&wide(ours)) == self.better => {
                    set_wide(ours, wide(theirs));
                }
                Kind::ExtremeDecimal => {}
                Kind::ExtremeBytes => match from.texts.get(theirs[0]) {
                    value if is_first => ours[0] = into.texts.add(value),
                    value if value.cmp(into.texts.get(ours[0])) == self.better => {
                        into.texts.replace(ours[0], value)
                    }
                    _ => {}
                },
            }
            if !fits {
                target[FLAGS] |= OVERFLOWED;
                into.overflow.get_or_insert_with(|| from.overflow.clone().unwrap_or_else(|| self.overflow()));
            }
        }
    }

    pub(super) fn overflow(&self) -> String {
        format!("{} overflows", self.signature)
    }

    fn inversion(&self) -> u64 {
        if self.better == Ordering::Less { u64::MAX } else { 0 }
    }

    #[inline]
    fn has_value(&self, group: &[u64]) -> bool {
        match self.kind {
            Kind::Count | Kind::MeanInteger | Kind::MeanFloat => group[self.word] > 0,
            _ => group[self.flag_word] & self.flag != 0,
        }
    }

    /// Writes the stored form, unless the accumulator has seen no value.
    pub(super) fn save(&self, group: &[u64], texts: &Texts, out: &mut Vec<u8>) -> bool {
        if !self.has_value(group) {
            return false;
        }
        let words = &group[self.word..];
        match self.kind {
            Kind::Count => put_unsigned(out, words[0]),
            Kind::SumInteger => put_signed(out, words[0] as i64),
            Kind::SumDecimal | Kind::ExtremeDecimal => out.extend(wide(words).to_le_bytes()),
            Kind::SumFloat => out.extend(words[0].to_le_bytes()),
            Kind::MeanInteger => {
                put_unsigned(out, words[0]);
                out.extend(wide(&words[1..]).to_le_bytes());
            }
            Kind::MeanFloat => {
                put_unsigned(out, words[0]);
                out.extend(words[1].to_le_bytes());
            }
            Kind::ExtremeInteger => put_signed(out, (words[0] ^ self.inversion() ^ SIGN) as i64),
            Kind::ExtremeFloat => out.extend(float_of_rank(words[0] ^ self.inversion()).to_le_bytes()),
            Kind::ExtremeBytes => out.extend_from_slice(texts.get(words[0])),
        }
        true
    }

    pub(super) fn restore(
        &self,
        mut stored: Reader,
        group: &mut [u64],
        texts: &mut Texts,
    ) -> Result<(), Malformed> {
        group[self.flag_word] |= self.flag;
        let words = &mut group[self.word..];
        match self.kind {
            Kind::Count => words[0] = stored.unsigned()?,
            Kind::SumInteger => words[0] = stored.signed()? as u64,
            Kind::SumDecimal | Kind::ExtremeDecimal => set_wide(words, i128::from_le_bytes(stored.array()?)),
            Kind::SumFloat => words[0] = u64::from_le_bytes(stored.array()?),
            Kind::MeanInteger => {
                words[0] = stored.unsigned()?;
                set_wide(&mut words[1..], i128::from_le_bytes(stored.array()?));
            }
            Kind::MeanFloat => {
                words[0] = stored.unsigned()?;
                words[1] = u64::from_le_bytes(stored.array()?);
            }
            Kind::ExtremeInteger => words[0] = stored.signed()? as u64 ^ SIGN ^ self.inversion(),
            Kind::ExtremeFloat => {
                words[0] = rank_of_float(f64::from_le_bytes(stored.array()?)) ^ self.inversion()
            }
            Kind::ExtremeBytes => words[0] = texts.add(stored.0),
        }
        Ok(())
    }

    /// How much the value for a group adds to a batch of results, beyond a fixed width.
    pub(super) fn result_bytes(&self, group: &[u64], texts: &Texts) -> usize {
        if self.kind == Kind::ExtremeBytes && self.has_value(group) {
            texts.get(group[self.word]).len()
        } else {
            0
        }
    }

    /// The aggregate's value for each of `chosen`.
    pub(super) fn results(&self, chosen: &[Group], groups: &Groups) -> Result<ArrayRef, ArrowError> {
        let all = chosen.iter().map(|&group| &groups.words[group as usize..]);
        let filled = all.clone().map(|group| self.has_value(group).then(|| &group[self.word..]));
        let integers = |value: &dyn Fn(&[u64]) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter(filled.clone().map(|words| words.map(value))))
        };
        let floats = |value: &dyn Fn(&[u64]) -> f64| -> ArrayRef {
            Arc::new(Float64Array::from_iter(filled.clone().map(|words| words.map(value))))
        };
        let results: ArrayRef = match self.kind {
            Kind::Count => Arc::new(Int64Array::from_iter_values(all.map(|group| group[self.word] as i64))),
            Kind::SumInteger => integers(&|words| words[0] as i64),
            Kind::MeanInteger => integers(&|words| (wide(&words[1..]) / i128::from(words[0])) as i64),
            Kind::ExtremeInteger => {
                let results = integers(&|words| (words[0] ^ self.inversion() ^ SIGN) as i64);
                // Arrow makes a time of day only from an integer of the same width.
                if matches!(self.result_type, DataType::Time32(_)) {
                    cast(&results, &DataType::Int32)?
                } else {
                    results
                }
            }
            Kind::SumFloat => floats(&|words| f64::from_bits(words[0])),
            Kind::MeanFloat => floats(&|words| f64::from_bits(words[1]) / words[0] as f64),
            Kind::ExtremeFloat => floats(&|words| float_of_rank(words[0] ^ self.inversion())),
            Kind::SumDecimal | Kind::ExtremeDecimal => {
                let results = Decimal128Array::from_iter(filled.map(|words| words.map(wide)));
                Arc::new(results.with_data_type(self.result_type.clone()))
            }
            Kind::ExtremeBytes => Arc::new(BinaryArray::from_iter(
                filled.map(|words| words.map(|words| groups.texts.get(words[0]))),
            )),
        };
        cast(&results, &self.result_type)
    }
}

/// The rows of a batch whose argument is not NULL, each with the words from its group on.
struct Pairs<'a> {
    input: &'a ArrayRef,
    rows: &'a [u32],
    found: &'a [Group],
    words: &'a mut [u64],
}

impl Pairs<'_> {
    #[inline]
    fn run(self, mut update: impl FnMut(usize, &mut [u64])) {
        let pairs = self.rows.iter().zip(self.found).map(|(&row, &group)| (row as usize, group as usize));
        let apply = |(row, group): (usize, usize)| update(row, &mut self.words[group..]);
        match self.input.logical_nulls() {
            Some(nulls) if nulls.null_count() > 0 => {
                pairs.filter(|&(row, _)| nulls.is_valid(row)).for_each(apply)
            }
            _ => pairs.for_each(apply),
        }
    }

    #[inline]
    fn with<T: Copy>(self, values: &[T], mut update: impl FnMut(T, &mut [u64])) {
        self.run(|row, group| update(values[row], group));
    }
}

fn wide(words: &[u64]) -> i128 {
    i128::from(words[0]) | i128::from(words[1]) << 64
}

fn set_wide(words: &mut [u64], value: i128) {
    words[..2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
}

#[inline]
fn rank_of_float(value: f64) -> u64 {
    let bits = if value.is_nan() { f64::NAN.abs() } else { value }.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}

fn float_of_rank(rank: u64) -> f64 {
    f64::from_bits(if rank & SIGN == 0 { !rank } else { rank ^ SIGN })
}
