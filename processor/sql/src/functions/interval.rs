//! Interval literals, and arithmetic on intervals and times.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::TimestampMillisecondType;
use chrono::{Datelike, Months, NaiveDateTime};

use super::arithmetic::{Arithmetic, negate};
use super::{Function, cast, constant_text, decimal};
use crate::clock::DAY_MS;
use crate::scalar::{Bound, Call, Param, Scalar, stored, wall_clock};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] =
    &[("INTERVAL", literal), ("TIMESTAMPADD", timestamp_add), ("TIMESTAMPDIFF", timestamp_difference)];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Months(i64),
    Millis(i64),
}

impl Unit {
    pub fn parse(name: &str) -> Result<Self, String> {
        Ok(match name.trim_start_matches("SQL_TSI_").trim_end_matches('S') {
            "YEAR" => Self::Months(12),
            "QUARTER" => Self::Months(3),
            "MONTH" => Self::Months(1),
            "WEEK" => Self::Millis(7 * DAY_MS),
            "DAY" => Self::Millis(DAY_MS),
            "HOUR" => Self::Millis(3_600_000),
            "MINUTE" => Self::Millis(60_000),
            "SECOND" => Self::Millis(1000),
            "MILLISECOND" => Self::Millis(1),
            _ => {
                return Err(format!(
                    "{name} is not one of the units YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND and MILLISECOND"
                ));
            }
        })
    }

    fn times(self, count: i64) -> Option<Scalar> {
        Some(match self {
            Self::Months(size) => {
                Scalar::literal(Type::YearMonthInterval, i32::try_from(count.checked_mul(size)?).ok()?)
            }
            Self::Millis(size) => Scalar::literal(Type::DayTimeInterval, count.checked_mul(size)?),
        })
    }
}

fn literal(call: Call) -> Bound {
    let (text, first, last) = (constant_text(&call, 0)?, constant_text(&call, 1)?, constant_text(&call, 2)?);
    let units = if first == last { first.clone() } else { format!("{first} TO {last}") };
    parse(text.trim(), Unit::parse(&first)?, Unit::parse(&last)?)
        .ok_or_else(|| format!("'{text}' is not an interval of {units}"))
}

fn parse(text: &str, first: Unit, last: Unit) -> Option<Scalar> {
    use Unit::{Millis, Months};
    let ladder: &[Unit] = match first {
        _ if first == last => &[first],
        Months(_) => &[Months(12), Months(1)],
        Millis(_) => &[Millis(DAY_MS), Millis(3_600_000), Millis(60_000), Millis(1000)],
    };
    let place = |unit| ladder.iter().position(|step| *step == unit);
    let units = ladder.get(place(first)?..=place(last)?)?;
    let fields: Vec<&str> = text.strip_prefix(['-', '+']).unwrap_or(text).split([' ', ':', '-']).collect();
    if fields.len() != units.len() {
        return None;
    }
    let mut total = 0_i64;
    for (field, unit) in fields.into_iter().zip(units) {
        total = total.checked_add(match *unit {
            Millis(1000) => i64::try_from(decimal::parse(field, 3)?).ok()?,
            Millis(size) | Months(size) => field.parse::<i64>().ok()?.checked_mul(size)?,
        })?;
    }
    let smallest = if matches!(first, Months(_)) { Months(1) } else { Millis(1) };
    smallest.times(if text.starts_with('-') { -total } else { total })
}

/// At least one side is an interval.
pub(super) fn arithmetic(operator: Arithmetic, left: &Scalar, right: &Scalar) -> Bound {
    use Arithmetic::{Add, Divide, Multiply, Subtract};
    let overflow = || "an interval overflows".to_owned();
    let call = Call::new(operator.symbol(), [left.clone(), right.clone()]);
    match operator {
        Add if left.ty.is_temporal() => shift(left, right),
        Add if right.ty.is_temporal() => shift(right, left),
        Subtract if left.ty.is_temporal() => shift(left, &negate(right)?),
        Subtract if left.ty == right.ty => arithmetic(Add, left, &negate(right)?),
        Add if left.ty == right.ty => call.integer(left.ty.clone(), move |row| {
            row.integer(0).checked_add(row.integer(1)).map(Some).ok_or_else(overflow)
        }),
        Multiply if left.ty.is_numeric() => arithmetic(Multiply, right, left),
        Multiply | Divide if right.ty.is_numeric() => {
            let call = call.takes(&[Param::Any, Param::Double])?;
            call.integer(left.ty.clone(), move |row| {
                let (amount, factor) = (row.integer(0) as f64, row.double(1));
                let result = if operator == Multiply { amount * factor } else { amount / factor };
                (result.abs() < i64::MAX as f64).then_some(Some(result as i64)).ok_or_else(overflow)
            })
        }
        _ => Err(operator.mismatch(left, right)),
    }
}

/// A date moves by whole days only, and an instant moves by months as it reads in UTC.
fn shift(time: &Scalar, interval: &Scalar) -> Bound {
    let ty = time.ty.clone();
    let call = Call::new("+", [time.clone(), interval.clone()]);
    let overflow = format!("{ty} overflow in +");
    match (&ty, &interval.ty, interval.as_integer()) {
        (Type::Time(_), Type::YearMonthInterval, _) => Err(Arithmetic::Add.mismatch(time, interval)),
        (_, Type::YearMonthInterval, _) => {
            let in_utc = ty.in_zone(chrono_tz::Tz::UTC);
            call.integer(ty, move |row| {
                let moved = add_months(wall_clock(row.integer(0), &in_utc)?, row.integer(1));
                stored(moved.ok_or_else(|| overflow.clone())?, &in_utc).map(Some)
            })
        }
        (Type::Date, ..) => call.integer(ty, |row| Ok(Some(row.integer(0) + row.integer(1) / DAY_MS))),
        (Type::Time(_), ..) => {
            call.integer(ty, |row| Ok(Some((row.integer(0) + row.integer(1) % DAY_MS).rem_euclid(DAY_MS))))
        }
        // Every watermark takes this path. No `i64` of milliseconds on the calendar is near saturating.
        (_, _, Some(ms)) if ty.units_per_ms() == 1 => call.total().kernel(ty, move |arguments| {
            let times = arguments.values[0].array.as_primitive::<TimestampMillisecondType>();
            let shifted = times.unary::<_, TimestampMillisecondType>(|time| time.saturating_add(ms));
            Ok(Arc::new(shifted.with_timezone_opt(times.timezone())))
        }),
        _ => {
            let per_ms = ty.units_per_ms();
            call.integer(ty, move |row| {
                let sum =
                    row.integer(1).checked_mul(per_ms).and_then(|units| units.checked_add(row.integer(0)));
                sum.map(Some).ok_or_else(|| overflow.clone())
            })
        }
    }
}

/// A day that the month lacks becomes its last.
pub(super) fn add_months(time: NaiveDateTime, months: i64) -> Option<NaiveDateTime> {
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) }
}

fn timestamp_add(call: Call) -> Bound {
    let call = call.takes(&[Param::Text, Param::Integer, Param::Moment])?;
    let unit = Unit::parse(&constant_text(&call, 0)?)?;
    let one = unit.times(1).expect("one unit is in range");
    let amount = arithmetic(Arithmetic::Multiply, &one, &call.arguments[1])?;
    let time = &call.arguments[2];
    match unit {
        Unit::Millis(size) if time.ty == Type::Date && size < DAY_MS => {
            shift(&cast(time, &Type::Timestamp(6))?, &amount)
        }
        _ => cast(&shift(time, &amount)?, &time.ty),
    }
}

/// Whole units from the first time to the second.
fn timestamp_difference(call: Call) -> Bound {
    let mut call = call.takes(&[Param::Text, Param::Moment, Param::Moment])?;
    let unit = Unit::parse(&constant_text(&call, 0)?)?;
    let (from, to) = (call.ty(1), call.ty(2));
    let common = from.common(&to).ok_or_else(|| format!("TIMESTAMPDIFF cannot compare {from} and {to}"))?;
    for position in [1, 2] {
        call.arguments[position] = cast(&call.arguments[position], &common)?;
    }
    call.integer(Type::Int, move |row| {
        Ok(Some(match unit {
            Unit::Months(size) => months_between(row.moment(1)?, row.moment(2)?) / size,
            Unit::Millis(size) => {
                let stored = i128::from(row.integer(2)) - i128::from(row.integer(1));
                let ms = if common == Type::Date {
                    stored * i128::from(DAY_MS)
                } else {
                    stored / i128::from(common.units_per_ms())
                };
                i64::try_from(ms / i128::from(size)).unwrap_or(i64::MAX)
            }
        }))
    })
}

fn months_between(from: NaiveDateTime, to: NaiveDateTime) -> i64 {
    if to < from {
        return -months_between(to, from);
    }
    let months = i64::from(to.year() - from.year()) * 12 + i64::from(to.month()) - i64::from(from.month());
    months - i64::from(add_months(from, months).is_some_and(|reached| reached > to))
}
