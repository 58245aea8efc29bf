//! Dates, times and timestamps in JSON.

use arrow::array::Date32Array;
use arrow::datatypes::DataType::{Date32, Time32, Timestamp};
use arrow::datatypes::TimeUnit::*;
use chrono::NaiveDate;

use super::*;

fn quoted(text: &str) -> String {
    format!("\"{text}\"")
}

fn read_text(data_type: &DataType, text: &str) -> String {
    read_with(&JsonOptions::default(), data_type, &quoted(text)).trim_matches('"').to_owned()
}

#[test]
fn every_spelling_is_the_same_instant() {
    for text in [
        "2026-06-19T11:30:00Z",
        "2026-06-19t11:30:00z",
        "2026-06-19 11:30:00",
        "2026-06-19T11:30",
        "2026-06-19 11:30Z",
        "2026-06-19T14:30:00+03:00",
        "2026-06-19T14:30:00+0300",
        "2026-06-19 14:30:00+03",
        "2026-06-19 14:30:00 +03:00",
        "2026-06-18T23:45:00-11:45",
        "2026-06-19 11:30:00 utc",
        "2026-06-19T13:30:00GMT+02:00",
        "2026-06-19T11:30:00.000000000Z",
        " 2026-06-19T11:30:00,0 ",
    ] {
        assert_eq!(read_text(&instant(Millisecond), text), "2026-06-19 11:30:00Z", "{text}");
        assert_eq!(read_text(&Timestamp(Nanosecond, None), text), "2026-06-19 11:30:00", "{text}");
    }
    assert_eq!(read_text(&instant(Millisecond), "2026-06-19"), "2026-06-19 00:00:00Z");
}

#[test]
fn digits_finer_than_the_column_are_dropped_on_both_sides_of_the_epoch() {
    for day in ["1969-12-31", "2026-06-19"] {
        for (unit, kept) in
            [(Second, ""), (Millisecond, ".987"), (Microsecond, ".987654"), (Nanosecond, ".987654321")]
        {
            let read = read_text(&Timestamp(unit, None), &format!("{day}T23:59:59.987654321"));
            assert_eq!(read, format!("{day} 23:59:59{kept}"));
        }
    }
}

#[test]
fn text_without_a_zone_is_in_the_zone_of_the_column() {
    let berlin = Timestamp(Millisecond, Some("Europe/Berlin".into()));
    for (text, utc) in [
        ("2026-01-10 12:00:00", "2026-01-10 11:00:00Z"),
        ("2026-06-19 12:00:00", "2026-06-19 10:00:00Z"),
        ("2026-06-19 12:00:00Z", "2026-06-19 12:00:00Z"),
        ("2026-03-29 02:30:00", "2026-03-29 01:30:00Z"),
        ("2026-10-25 02:30:00", "2026-10-25 00:30:00Z"),
    ] {
        assert_eq!(read_text(&berlin, text), utc);
    }
    assert_eq!(
        read_text(&Timestamp(Millisecond, Some("-05:00".into())), "2026-06-19"),
        "2026-06-19 05:00:00Z"
    );
}

#[test]
fn a_wrong_timestamp_is_refused_with_the_part_that_is_wrong() {
    for (text, cause) in [
        ("2026-02-29 00:00:00", "no such day"),
        ("2026-06-19 24:00:00", "time of day"),
        ("2026-06-19 23:59:60", "time of day"),
        ("2026-06-19_11:30:05", "T or a space"),
        ("2026-06-19 11:30:05.", "one to nine decimals"),
        ("2026-06-19 11:30:05.0123456789", "one to nine decimals"),
        ("2026-06-19 11:30:05 EST", "Z or an offset"),
        ("2026-06-19 11:30:05+19:00", "Z or an offset"),
        ("19/06/2026", "such as 2026-06-19T11:30:05.123Z"),
        ("", "such as 2026-06-19T11:30:05.123Z"),
        ("2263-01-01 00:00:00", "out of range for TIMESTAMP_LTZ"),
    ] {
        assert_refuses(instant(Nanosecond), &[&quoted(text)], cause);
    }
}

#[test]
fn a_number_is_a_timestamp_only_in_a_declared_unit() {
    assert_refuses(
        instant(Millisecond),
        &["1750332605", "1.5", "\"1750332605000\""],
        "needs 'json.timestamp-unit'",
    );
    let read = |unit, value| {
        let options = JsonOptions { timestamp_unit: Some(unit), ..JsonOptions::default() };
        read_with(&options, &instant(Millisecond), value)
    };
    for (unit, value) in [
        (Second, "1750332605.12"),
        (Millisecond, "1750332605120"),
        (Millisecond, "\"1750332605120\""),
        (Millisecond, "1.75033260512e12"),
        (Microsecond, "1750332605120999"),
        (Nanosecond, "1750332605120999999"),
        (Second, "\"2025-06-19T11:30:05.12Z\""),
    ] {
        assert_eq!(read(unit, value), "\"2025-06-19 11:30:05.12Z\"", "{value}");
    }
    assert_eq!(read(Second, "1750332605"), "\"2025-06-19 11:30:05Z\"");
    assert_eq!(read(Microsecond, "-1"), "\"1969-12-31 23:59:59.999Z\"");
    for value in ["1750332605120", "1e300", "-99999999999999999"] {
        assert!(read(Second, value).ends_with("check 'json.timestamp-unit'"), "{value}");
    }
}

#[test]
fn dates_and_times_are_read() {
    assert_eq!(read_text(&Date32, "1969-12-31"), "1969-12-31");
    assert_refuses(Date32, &["20000", "\"2026-6-1\"", "\"2026-06-19 11:30:05\""], "such as 2026-06-19");
    for (text, written) in
        [("11:30", "11:30:00"), ("00:00:05.120999", "00:00:05.12"), ("23:59:59", "23:59:59")]
    {
        assert_eq!(read_text(&Time32(Millisecond), text), written);
    }
    assert_refuses(Time32(Millisecond), &["5", "\"25:00\"", "\"11:30:05Z\""], "time of day");
}

#[test]
fn the_calendar_agrees_with_chrono() {
    let days: Vec<i32> =
        (-1_000_000..4_000_000).step_by(397).chain(10_000..12_500).chain(-25_600..-25_400).collect();
    let written = spell(Arc::new(Date32Array::from(days.clone())), &JsonOptions::default());
    for (day, written) in days.into_iter().zip(written) {
        assert_eq!(written, quoted(&NaiveDate::from_epoch_days(day).unwrap().to_string()));
    }
}
