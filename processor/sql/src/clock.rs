//! Converts between instants and wall-clock readings, both as milliseconds since 1970.

use chrono::{DateTime, LocalResult, Offset, TimeZone};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};

use crate::error::{excerpt, suggestion};

pub(crate) const DAY_MS: i64 = 86_400_000;

/// How far the zone's clocks are ahead of UTC at an instant. Beyond the calendar's range it is zero.
pub(crate) fn offset_ms(instant_ms: i64, zone: Tz) -> i64 {
    DateTime::from_timestamp_millis(instant_ms).map_or(0, |instant| {
        i64::from(zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc()) * 1000
    })
}

pub(crate) fn to_wall(instant_ms: i64, zone: Tz) -> i64 {
    instant_ms.saturating_add(offset_ms(instant_ms, zone))
}

/// The last instant at which the zone's clocks read `wall_ms` or less.
pub(crate) fn last_instant(wall_ms: i64, zone: Tz) -> i64 {
    let Some(wall) = DateTime::from_timestamp_millis(wall_ms).map(|time| time.naive_utc()) else {
        return wall_ms;
    };
    match zone.from_local_datetime(&wall) {
        LocalResult::Single(instant) | LocalResult::Ambiguous(_, instant) => instant.timestamp_millis(),
        LocalResult::None => GapInfo::new(&wall, &zone)
            .and_then(|gap| gap.end)
            .map_or(wall_ms, |end| end.timestamp_millis() - 1),
    }
}

/// The instant that a reading means. One that happens twice means the first time, and one that the
/// clocks skip is read with the offset from before the skip, as in Java.
pub(crate) fn to_instant(wall_ms: i64, zone: Tz) -> i64 {
    let Some(wall) = DateTime::from_timestamp_millis(wall_ms).map(|time| time.naive_utc()) else {
        return wall_ms;
    };
    match zone.from_local_datetime(&wall).earliest() {
        Some(instant) => instant.timestamp_millis(),
        None => wall_ms - offset_ms(last_instant(wall_ms, zone), zone),
    }
}

/// Reads `Z`, `+03`, `-0330` or `+03:30`, alone or after `UTC` or `GMT`, as milliseconds ahead of UTC.
pub(crate) fn parse_offset(text: &str) -> Option<i64> {
    let upper = text.to_ascii_uppercase();
    let rest = upper.strip_prefix("UTC").or(upper.strip_prefix("GMT")).unwrap_or(&upper);
    let (sign, digits) = match rest.split_at_checked(1) {
        None if rest.is_empty() && !upper.is_empty() => return Some(0),
        Some(("Z", "")) => return Some(0),
        Some(("+", digits)) => (1, digits),
        Some(("-", digits)) => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    (hours <= 18 && minutes < 60).then(|| sign * (i64::from(hours) * 60 + i64::from(minutes)) * 60_000)
}

/// Reads an IANA name in any letter case, or an offset of whole hours.
pub(crate) fn parse_zone(text: &str) -> Result<Tz, String> {
    const HOUR_MS: i64 = 3_600_000;
    let zone = match parse_offset(text) {
        Some(0) => Some(Tz::UTC),
        // The `Etc` zones have POSIX's sign, which is the opposite of everybody else's.
        Some(offset) if offset % HOUR_MS == 0 => format!("Etc/GMT{:+}", -offset / HOUR_MS).parse().ok(),
        _ => TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(text)),
    };
    zone.ok_or_else(|| {
        let hint = suggestion(text, TZ_VARIANTS.iter().map(|zone| zone.name()));
        format!("'{}' is not a time zone such as 'Europe/Berlin'{hint}", excerpt(text))
    })
}
