//! Reads a kernel's arguments one row at a time, with no downcast or allocation per row.
//!
//! A getter panics if its argument has another type, which the binder has ruled out.

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time32MillisecondType, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};
use chrono::{DateTime, NaiveDateTime};

use super::Arguments;
use crate::clock::{self, DAY_MS};
use crate::types::Type;

enum Values<'a> {
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Boolean(&'a BooleanArray),
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Other,
}

struct Column<'a> {
    values: Values<'a>,
    array: &'a dyn Array,
    nulls: Option<NullBuffer>,
    /// Zero for a constant, so that every row reads its one value.
    index_mask: usize,
    ty: &'a Type,
}

impl<'a> Column<'a> {
    fn new(array: &'a dyn Array, is_constant: bool, ty: &'a Type) -> Self {
        let values = match array.data_type() {
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int8 => Values::I8(array.as_primitive::<Int8Type>().values()),
            DataType::Int16 => Values::I16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Values::I32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::I64(array.as_primitive::<Int64Type>().values()),
            DataType::Float32 => Values::F32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Values::F64(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => Values::I128(array.as_primitive::<Decimal128Type>().values()),
            DataType::Date32 => Values::I32(array.as_primitive::<Date32Type>().values()),
            DataType::Time32(_) => Values::I32(array.as_primitive::<Time32MillisecondType>().values()),
            DataType::Timestamp(unit, _) => Values::I64(match unit {
                TimeUnit::Nanosecond => array.as_primitive::<TimestampNanosecondType>().values(),
                TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().values(),
                _ => array.as_primitive::<TimestampMillisecondType>().values(),
            }),
            _ => Values::Other,
        };
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Self { values, array, nulls, index_mask: if is_constant { 0 } else { usize::MAX }, ty }
    }
}

/// Calls `visit` for each row, with `None` if `skips_nulls` and an argument is NULL.
pub(crate) fn for_each(
    arguments: &Arguments,
    types: &[Type],
    skips_nulls: bool,
    mut visit: impl FnMut(Option<Row>) -> Result<(), String>,
) -> Result<(), String> {
    let values = arguments.values.iter().zip(types);
    let columns: Vec<_> =
        values.map(|(value, ty)| Column::new(&value.array, value.is_constant, ty)).collect();
    let may_skip = skips_nulls && columns.iter().any(|column| column.nulls.is_some());
    for index in 0..arguments.rows {
        let row = Row { columns: &columns, index };
        let skip = may_skip && (0..columns.len()).any(|position| row.is_null(position));
        visit((!skip).then_some(row))?;
    }
    Ok(())
}

/// The arguments of one call.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    columns: &'a [Column<'a>],
    index: usize,
}

impl<'a> Row<'a> {
    /// Reads one value of an array, as the only argument of a row.
    pub fn of<T>(array: &dyn Array, ty: &Type, index: usize, read: impl FnOnce(Row) -> T) -> T {
        read(Row { columns: &[Column::new(array, false, ty)], index })
    }

    #[inline]
    fn get(self, position: usize) -> (&'a Values<'a>, usize) {
        let column = &self.columns[position];
        (&column.values, self.index & column.index_mask)
    }

    /// How many arguments there are.
    pub fn count(self) -> usize {
        self.columns.len()
    }

    pub fn ty(self, position: usize) -> &'a Type {
        self.columns[position].ty
    }

    /// An argument's array, and this row's place in it.
    pub fn cell(self, position: usize) -> (&'a dyn Array, usize) {
        (self.columns[position].array, self.get(position).1)
    }

    #[inline]
    pub fn is_null(self, position: usize) -> bool {
        let column = &self.columns[position];
        column.nulls.as_ref().is_some_and(|nulls| nulls.is_null(self.index & column.index_mask))
    }

    #[inline]
    pub fn text(self, position: usize) -> &'a str {
        match self.get(position) {
            (Values::Text(values), index) => values.value(index),
            _ => unreachable!("not a string"),
        }
    }

    /// An optional argument.
    pub fn text_or(self, position: usize, default: &'a str) -> &'a str {
        if position < self.count() { self.text(position) } else { default }
    }

    /// Bytes, or a string's UTF-8.
    pub fn bytes(self, position: usize) -> &'a [u8] {
        match self.get(position) {
            (Values::Bytes(values), index) => values.value(index),
            _ => self.text(position).as_bytes(),
        }
    }

    pub fn boolean(self, position: usize) -> bool {
        match self.get(position) {
            (Values::Boolean(values), index) => values.value(index),
            _ => unreachable!("not a boolean"),
        }
    }

    /// An integer, or what is stored for a date, time, timestamp or interval.
    #[inline]
    pub fn integer(self, position: usize) -> i64 {
        match self.get(position) {
            (Values::I64(values), index) => values[index],
            (Values::I32(values), index) => values[index].into(),
            (Values::I16(values), index) => values[index].into(),
            (Values::I8(values), index) => values[index].into(),
            _ => unreachable!("not an integer"),
        }
    }

    /// An optional argument.
    pub fn integer_or(self, position: usize, default: i64) -> i64 {
        if position < self.count() { self.integer(position) } else { default }
    }

    /// The digits and scale of a decimal or an integer.
    #[inline]
    pub fn exact(self, position: usize) -> (i128, u8) {
        match (self.get(position), self.ty(position)) {
            ((Values::I128(values), index), Type::Decimal(_, scale)) => (values[index], *scale),
            _ => (self.integer(position).into(), 0),
        }
    }

    #[inline]
    pub fn double(self, position: usize) -> f64 {
        match self.get(position) {
            (Values::F64(values), index) => values[index],
            (Values::F32(values), index) => values[index].into(),
            _ => unreachable!("not a floating-point number"),
        }
    }

    /// A date, time or timestamp as it reads on the wall clock.
    pub fn moment(self, position: usize) -> Result<NaiveDateTime, String> {
        wall_clock(self.integer(position), self.ty(position))
    }
}

/// A `TIME` falls on 1 January 1970.
pub(crate) fn wall_clock(stored: i64, ty: &Type) -> Result<NaiveDateTime, String> {
    let per_ms = ty.units_per_ms();
    let (ms, nanos) = match ty {
        Type::Date => (stored.saturating_mul(DAY_MS), 0),
        _ => (stored.div_euclid(per_ms), stored.rem_euclid(per_ms) * (1_000_000 / per_ms)),
    };
    let ms = ty.zone().map_or(ms, |zone| clock::to_wall(ms, zone));
    let nanos = ms.rem_euclid(1000) * 1_000_000 + nanos;
    let moment = DateTime::from_timestamp(ms.div_euclid(1000), nanos as u32);
    moment.map(|moment| moment.naive_utc()).ok_or_else(|| format!("a {ty} is outside the calendar"))
}

/// What is stored for a wall-clock reading, cut to the type's precision.
pub(crate) fn stored(moment: NaiveDateTime, ty: &Type) -> Result<i64, String> {
    let ms = moment.and_utc().timestamp_millis();
    let ms = match ty {
        Type::Date => return Ok(ms.div_euclid(DAY_MS)),
        Type::Time(_) => ms.rem_euclid(DAY_MS),
        _ => ty.zone().map_or(ms, |zone| clock::to_instant(ms, zone)),
    };
    let nanos = i64::from(moment.and_utc().timestamp_subsec_nanos());
    let kept = nanos - nanos % 10_i64.pow(9 - u32::from(ty.precision()));
    let per_ms = ty.units_per_ms();
    let whole_seconds = (ms - nanos / 1_000_000).checked_mul(per_ms);
    let value = whole_seconds.and_then(|units| units.checked_add(kept / (1_000_000 / per_ms)));
    value.ok_or_else(|| format!("{moment} is out of range for {ty}"))
}
