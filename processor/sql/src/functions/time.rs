//! Functions of dates and times. A `TIMESTAMP_LTZ` is read on the clock of the job's time zone.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::TimestampMillisecondArray;
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, Timelike};

use super::cast::{convert, stored_reading};
use super::decimal::{self, Rounding};
use super::interval::{Unit, add_months};
use super::time_pattern::Pattern;
use super::{Function, cast, constant_text, spelling};
use crate::clock::{self, DAY_MS};
use crate::scalar::Param::{Any, Integer, Moment, Number, Text};
use crate::scalar::{Bound, Call, Row, Scalar, wall_clock};
use crate::types::Type;

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    ("CURRENT_TIMESTAMP CURRENT_ROW_TIMESTAMP NOW PROCTIME", now),
    ("LOCALTIMESTAMP", |call| cast(&now(call)?, &Type::Timestamp(3))),
    ("CURRENT_DATE", |call| cast(&now(call)?, &Type::Date)),
    ("CURRENT_TIME LOCALTIME", |call| cast(&now(call)?, &Type::Time(0))),
    ("EXTRACT", |call| {
        if call.arguments.get(1).is_some_and(|value| value.ty.is_interval()) {
            return extract_from_interval(&constant_text(&call, 0)?, &call.arguments[1]);
        }
        let call = call.takes(&[Text, Moment])?;
        extract(&constant_text(&call, 0)?, &call.arguments[1])
    }),
    ("YEAR QUARTER MONTH WEEK DAYOFYEAR DAYOFMONTH DAYOFWEEK HOUR MINUTE SECOND", |call| {
        let call = call.takes(&[Moment])?;
        extract(&call.name, &call.arguments[0])
    }),
    ("DATE_FORMAT", date_format),
    ("FROM_UNIXTIME", from_unix_time),
    ("UNIX_TIMESTAMP", unix_timestamp),
    ("TO_DATE", |call| parse(call, Type::Date)),
    ("TO_TIMESTAMP", |call| parse(call, Type::Timestamp(3))),
    ("TO_TIMESTAMP_LTZ", to_instant),
    ("CONVERT_TZ", convert_zone),
];

/// Reads the clock for each batch.
fn now(call: Call) -> Bound {
    let name = if call.name == "PROCTIME" { "PROCTIME" } else { "CURRENT_TIMESTAMP" };
    let zone = call.takes(&[])?.zone;
    Call::new(name, []).total().kernel(Type::TimestampLtz(3, zone), move |arguments| {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64);
        Ok(Arc::new(TimestampMillisecondArray::from_value(now_ms, arguments.rows).with_timezone(zone.name())))
    })
}

fn extract(field: &str, time: &Scalar) -> Bound {
    let call = Call::new(field, [time.clone()]);
    let read: fn(NaiveDateTime) -> i64 = match field {
        "EPOCH" if time.ty.is_timestamp() => {
            let per_second = time.ty.units_per_ms() * 1000;
            return call
                .total()
                .integer(Type::BigInt, move |row| Ok(Some(row.integer(0).div_euclid(per_second))));
        }
        "EPOCH" => |t| t.and_utc().timestamp(),
        "HOUR" => |t| t.hour().into(),
        "MINUTE" => |t| t.minute().into(),
        "SECOND" => |t| t.second().into(),
        "MILLISECOND" => |t| (t.nanosecond() / 1_000_000).into(),
        "MICROSECOND" => |t| (t.nanosecond() / 1000).into(),
        "NANOSECOND" => |t| t.nanosecond().into(),
        _ if matches!(time.ty, Type::Time(_)) => return Err(format!("a TIME has no {field}")),
        "MILLENNIUM" => |t| ((t.year() + 999) / 1000).into(),
        "CENTURY" => |t| ((t.year() + 99) / 100).into(),
        "DECADE" => |t| (t.year() / 10).into(),
        "YEAR" => |t| t.year().into(),
        "ISOYEAR" => |t| t.iso_week().year().into(),
        "QUARTER" => |t| (t.month0() / 3 + 1).into(),
        "MONTH" => |t| t.month().into(),
        "WEEK" => |t| t.iso_week().week().into(),
        "DAY" | "DAYOFMONTH" => |t| t.day().into(),
        "DOY" | "DAYOFYEAR" => |t| t.ordinal().into(),
        "DOW" | "DAYOFWEEK" => |t| t.weekday().number_from_sunday().into(),
        "ISODOW" => |t| t.weekday().number_from_monday().into(),
        _ => return Err(format!("{field} is not a field of a time")),
    };
    call.integer(Type::BigInt, move |row| Ok(Some(read(row.moment(0)?))))
}

fn extract_from_interval(field: &str, interval: &Scalar) -> Bound {
    let (size, count) = match (field, &interval.ty) {
        ("YEAR", Type::YearMonthInterval) => (12, i64::MAX),
        ("MONTH", Type::YearMonthInterval) => (1, 12),
        ("DAY", Type::DayTimeInterval) => (DAY_MS, i64::MAX),
        ("HOUR", Type::DayTimeInterval) => (3_600_000, 24),
        ("MINUTE", Type::DayTimeInterval) => (60_000, 60),
        ("SECOND", Type::DayTimeInterval) => (1000, 60),
        (_, ty) => return Err(format!("an {ty} has no {field}")),
    };
    Call::new(field, [interval.clone()])
        .total()
        .integer(Type::BigInt, move |row| Ok(Some(row.integer(0) / size % count)))
}

/// `FLOOR(time TO unit)` or `CEIL`. A week starts on Sunday.
pub(super) fn round(call: Call, is_floor: bool) -> Bound {
    let call = call.takes(&[Moment, Text])?;
    let (ty, unit) = (call.ty(0), Unit::parse(&constant_text(&call, 1)?)?);
    let outside = || "a time is outside the calendar".to_owned();
    let bounds = move |time: NaiveDateTime| {
        let (floor, next) = match unit {
            Unit::Months(size) => {
                let floor =
                    NaiveDate::from_ymd_opt(time.year(), time.month() - time.month0() % size as u32, 1)?;
                (floor.into(), add_months(floor.into(), size)?)
            }
            Unit::Millis(size) => {
                let since_sunday = time.and_utc().timestamp_millis() + 4 * DAY_MS;
                let past = TimeDelta::milliseconds(since_sunday.rem_euclid(size))
                    + TimeDelta::nanoseconds((time.nanosecond() % 1_000_000).into());
                let floor = time.checked_sub_signed(past)?;
                (floor, floor.checked_add_signed(TimeDelta::milliseconds(size))?)
            }
        };
        Some(if is_floor || floor == time { floor } else { next })
    };
    match unit {
        // Moving the instant itself keeps apart the two hours that read alike when clocks go back.
        Unit::Millis(size) if size < DAY_MS && ty.zone().is_some() => {
            let nanos_per_unit = 1_000_000 / ty.units_per_ms();
            call.integer(ty, move |row| {
                let time = row.moment(0)?;
                let nanos = bounds(time).and_then(|bound| (bound - time).num_nanoseconds());
                nanos
                    .and_then(|nanos| row.integer(0).checked_add(nanos / nanos_per_unit))
                    .map(Some)
                    .ok_or_else(outside)
            })
        }
        _ => call.moment(ty, move |row| bounds(row.moment(0)?).map(Some).ok_or_else(outside)),
    }
}

fn date_format(call: Call) -> Bound {
    let mut call = call.takes(&[Any, Text])?;
    if call.ty(0) == Type::String {
        call.arguments[0] = convert(&call.arguments[0], &Type::Timestamp(6), true)?;
    }
    let call = call.takes(&[Moment, Text])?;
    let pattern = call.prepare(1, Pattern::parse)?;
    call.text(move |row, out| {
        let per_ms = row.ty(0).units_per_ms();
        let offset_ms =
            row.ty(0).zone().map_or(0, |zone| clock::offset_ms(row.integer(0).div_euclid(per_ms), zone));
        pattern.with(row, |pattern| {
            pattern.write(out, row.moment(0)?, offset_ms);
            Ok(Some(()))
        })
    })
}

fn from_unix_time(call: Call) -> Bound {
    let mut call = call.takes_some(1, &[Number, Text])?;
    let pattern = call.arguments.get(1).cloned().unwrap_or(Scalar::text(DEFAULT_PATTERN));
    call.arguments = vec![cast(&call.arguments[0], &Type::BigInt)?, Scalar::literal(Type::Int, 0)];
    date_format(Call::new("DATE_FORMAT", [to_instant(call)?, pattern]))
}

/// Text that cannot be read gives the smallest `BIGINT`, as in Flink.
fn unix_timestamp(call: Call) -> Bound {
    let mut call = call.takes_some(0, &[Text, Text])?;
    match call.arguments.len() {
        0 => return extract("EPOCH", &now(call)?),
        1 => call.arguments.push(Scalar::text(DEFAULT_PATTERN)),
        _ => {}
    }
    let (pattern, ty) = (call.prepare(1, Pattern::parse)?, Type::TimestampLtz(3, call.zone));
    call.integer(Type::BigInt, move |row| {
        pattern.with(row, |pattern| {
            let instant =
                pattern.read_start(row.text(0)).and_then(|(reading, _)| stored_reading(reading, &ty));
            Ok(Some(instant.map_or(i64::MIN, |ms| ms.div_euclid(1000))))
        })
    })
}

/// Text that cannot be read gives NULL.
fn parse(call: Call, ty: Type) -> Bound {
    let call = call.takes_some(1, &[Text, Text])?;
    if call.arguments.len() == 1 {
        return convert(&call.arguments[0], &ty, true);
    }
    let (pattern, target) = (call.prepare(1, Pattern::parse)?, ty.clone());
    call.integer(ty, move |row| {
        pattern.with(row, |pattern| {
            let Some((moment, offset)) = pattern.read(row.text(0)) else { return Ok(None) };
            // A wall-clock type keeps the reading as it was written.
            Ok(stored_reading((moment, offset.filter(|_| matches!(target, Type::TimestampLtz(..)))), &target))
        })
    })
}

fn to_instant(call: Call) -> Bound {
    let zone = call.zone;
    if call.arguments.first().is_some_and(|value| value.ty == Type::String) {
        let mut call = call.takes_some(1, &[Text, Text, Text])?;
        let ty = Type::TimestampLtz(3, zone);
        if call.arguments.len() < 3 {
            // Text with no zone is in UTC, whatever the job's.
            return cast(&parse(call, Type::TimestampLtz(3, chrono_tz::Tz::UTC))?, &ty);
        }
        let named_zone = call.arguments.remove(2);
        let call = Call::new("AT_ZONE", [parse(call, Type::Timestamp(3))?, named_zone]);
        let from = call.prepare(1, Zone::parse)?;
        return call.integer(ty, move |row| from.with(row, |from| Ok(Some(from.to_instant(row.integer(0))))));
    }
    let call = call.takes_some(1, &[Number, Integer])?;
    let Some(digits @ 0..=9) = call.arguments.get(1).map_or(Some(3), Scalar::as_integer) else {
        return Err("the precision of TO_TIMESTAMP_LTZ must be a literal from 0 to 9".to_owned());
    };
    let ty = Type::TimestampLtz(digits.max(3) as u8, zone);
    let per_ms = ty.units_per_ms();
    let shift = (per_ms * 1000).ilog10() as i32 - digits as i32;
    // Years 0 to 9999, as in Flink.
    let range_ms = -62_167_219_200_000..253_402_300_800_000;
    call.total().integer(ty, move |row| {
        Ok(scaled(row, shift).filter(|units| range_ms.contains(&units.div_euclid(per_ms))))
    })
}

/// The first argument times a power of ten, rounded down.
fn scaled(row: Row, exponent: i32) -> Option<i64> {
    if row.ty(0).is_integer() {
        return row.integer(0).checked_mul(10_i64.pow(exponent as u32));
    }
    let (digits, scale) = decimal::from_argument(row, 0)?;
    let whole =
        decimal::rescale(arrow::datatypes::i256::from_i128(digits), scale, exponent, Rounding::Floor)?;
    whole.to_i128()?.try_into().ok()
}

enum Zone {
    Named(chrono_tz::Tz),
    OffsetMs(i64),
}

impl Zone {
    fn parse(text: &str) -> Result<Self, String> {
        clock::parse_offset(text)
            .map_or_else(|| clock::parse_zone(text).map(Self::Named), |ms| Ok(Self::OffsetMs(ms)))
    }

    fn to_instant(&self, wall_ms: i64) -> i64 {
        match self {
            Self::Named(zone) => clock::to_instant(wall_ms, *zone),
            Self::OffsetMs(offset) => wall_ms - offset,
        }
    }

    fn to_wall(&self, instant_ms: i64) -> i64 {
        match self {
            Self::Named(zone) => clock::to_wall(instant_ms, *zone),
            Self::OffsetMs(offset) => instant_ms + offset,
        }
    }
}

fn convert_zone(call: Call) -> Bound {
    let call = call.takes(&[Text, Text, Text])?;
    let (from, to) = (call.prepare(1, Zone::parse)?, call.prepare(2, Zone::parse)?);
    call.text(move |row, out| {
        let Some((wall, _)) = spelling::parse_timestamp(row.text(0).trim()) else { return Ok(None) };
        let wall_ms = wall.and_utc().timestamp_millis();
        from.with(row, |from| {
            to.with(row, |to| {
                let ty = Type::Timestamp(0);
                spelling::write_moment(out, wall_clock(to.to_wall(from.to_instant(wall_ms)), &ty)?, &ty);
                Ok(Some(()))
            })
        })
    })
}
