//! Values as text, the way `CAST` writes and reads them.

use std::fmt::{LowerExp, Write};

use arrow::array::{Array, AsArray};
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

use super::decimal;
use crate::clock::{self, DAY_MS};
use crate::scalar::Row;
use crate::types::Type;

pub(crate) fn write_value(
    out: &mut String,
    array: &dyn Array,
    ty: &Type,
    index: usize,
) -> Result<(), String> {
    Row::of(array, ty, index, |row| write(out, row, 0))
}

pub(super) fn write(out: &mut String, row: Row, position: usize) -> Result<(), String> {
    let (array, index) = row.cell(position);
    let comma = |item: usize| if item == 0 { "" } else { ", " };
    match row.ty(position) {
        ty if *ty == Type::Null || row.is_null(position) => out.push_str("NULL"),
        Type::Boolean => out.push_str(if row.boolean(position) { "TRUE" } else { "FALSE" }),
        Type::Float => write_float(out, row.double(position) as f32),
        Type::Double => write_float(out, row.double(position)),
        Type::String => out.push_str(row.text(position)),
        Type::Bytes => out.push_str(&String::from_utf8_lossy(row.bytes(position))),
        ty if ty.is_temporal() => write_moment(out, row.moment(position)?, ty),
        ty if ty.is_interval() => write_interval(out, row.integer(position), ty),
        Type::Array(element) => {
            let elements = array.as_list::<i32>().value(index);
            out.push('[');
            for item in 0..elements.len() {
                out.push_str(comma(item));
                write_value(out, &elements, element, item)?;
            }
            out.push(']');
        }
        Type::Map(key, value) => {
            let entries = array.as_map().value(index);
            out.push('{');
            for item in 0..entries.len() {
                out.push_str(comma(item));
                write_value(out, entries.column(0), key, item)?;
                out.push('=');
                write_value(out, entries.column(1), value, item)?;
            }
            out.push('}');
        }
        Type::Row(fields) => {
            out.push('(');
            for (item, (_, field)) in fields.iter().enumerate() {
                out.push_str(comma(item));
                write_value(out, array.as_struct().column(item), field, index)?;
            }
            out.push(')');
        }
        _ => {
            let (digits, scale) = row.exact(position);
            decimal::write(out, digits, scale);
        }
    }
    Ok(())
}

/// As Java does: plain from 0.001 up to ten million, otherwise like `1.0E-5`.
fn write_float<T: Copy + Into<f64> + LowerExp + std::fmt::Debug>(out: &mut String, value: T) {
    let wide: f64 = value.into();
    let _ = if wide.is_infinite() {
        out.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" })
    } else if wide == 0.0 || wide.is_nan() || (1e-3..1e7).contains(&wide.abs()) {
        write!(out, "{value:?}")
    } else {
        decimal::formatted(format_args!("{value:e}"), |text| {
            let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
            write!(out, "{mantissa}{}E{exponent}", if mantissa.contains('.') { "" } else { ".0" })
        })
    };
}

pub(super) fn write_moment(out: &mut String, moment: NaiveDateTime, ty: &Type) {
    if !matches!(ty, Type::Time(_)) {
        let _ = write!(out, "{:04}-{:02}-{:02}", moment.year(), moment.month(), moment.day());
    }
    if *ty != Type::Date {
        let space = if ty.is_timestamp() { " " } else { "" };
        let _ = write!(out, "{space}{:02}:{:02}:{:02}", moment.hour(), moment.minute(), moment.second());
    }
    if let digits @ 1.. = ty.precision() {
        let _ = write!(
            out,
            ".{:01$}",
            moment.nanosecond() / 10_u32.pow((9 - digits).into()),
            usize::from(digits)
        );
        // A time keeps only the decimals that matter, and at least one.
        while matches!(ty, Type::Time(_)) && out.ends_with('0') && !out.ends_with(".0") {
            out.pop();
        }
    }
}

fn write_interval(out: &mut String, amount: i64, ty: &Type) {
    let (sign, size) = (if amount < 0 { '-' } else { '+' }, amount.unsigned_abs());
    let _ = if *ty == Type::YearMonthInterval {
        write!(out, "{sign}{}-{:02}", size / 12, size % 12)
    } else {
        let (days, hours, minutes) = (size / DAY_MS as u64, size / 3_600_000 % 24, size / 60_000 % 60);
        write!(out, "{sign}{days} {hours:02}:{minutes:02}:{:02}.{:03}", size / 1000 % 60, size % 1000)
    };
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    let is = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    is(["true", "t", "yes", "y", "1"]).then_some(true).or(is(["false", "f", "no", "n", "0"]).then_some(false))
}

/// A fraction is cut off.
pub(super) fn parse_integer(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    fraction.bytes().all(|digit| digit.is_ascii_digit()).then(|| whole.parse().ok())?
}

fn unsigned(text: &str) -> Option<u32> {
    text.starts_with(|c: char| c.is_ascii_digit()).then(|| text.parse().ok())?
}

fn parse_date(text: &str) -> Option<NaiveDate> {
    let mut fields = text.splitn(3, '-').map(unsigned);
    let year = fields.next()?.filter(|year| *year <= 9999)?;
    NaiveDate::from_ymd_opt(year as i32, fields.next().unwrap_or(Some(1))?, fields.next().unwrap_or(Some(1))?)
}

pub(super) fn parse_time(text: &str) -> Option<NaiveTime> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let nanos = unsigned(fraction)? * 10_u32.pow(9_u32.checked_sub(fraction.len() as u32)?);
    let mut fields = whole.splitn(3, ':').map(unsigned);
    let (hour, minute) = (fields.next()??, fields.next().unwrap_or(Some(0))?);
    NaiveTime::from_hms_nano_opt(hour, minute, fields.next().unwrap_or(Some(0))?, nanos)
}

/// A date, perhaps with a time after a space or `T`, and perhaps then an offset, in milliseconds.
pub(super) fn parse_timestamp(text: &str) -> Option<(NaiveDateTime, Option<i64>)> {
    let Some((date, rest)) = text.split_once([' ', 'T', 't']) else {
        return Some((parse_date(text)?.into(), None));
    };
    let (time, zone) =
        rest.split_at(rest.find(|c: char| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let offset = if zone.is_empty() { None } else { Some(clock::parse_offset(zone.trim_start())?) };
    Some((parse_date(date)?.and_time(parse_time(time)?), offset))
}

/// The same instant in UTC, or the reading itself if it has no offset.
pub(super) fn in_utc((moment, offset): (NaiveDateTime, Option<i64>)) -> Option<NaiveDateTime> {
    moment.checked_sub_signed(TimeDelta::milliseconds(offset.unwrap_or(0)))
}
