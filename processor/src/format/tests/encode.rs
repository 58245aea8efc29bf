//! How rows are spelled as JSON.

use arrow::array::*;
use logmill_sql::plan::TimestampStandard;

use super::*;

#[track_caller]
fn assert_spelled<V: Clone, A: Array + 'static>(
    options: &JsonOptions,
    build: impl Fn(Vec<V>) -> A,
    cases: &[(V, &str)],
) {
    let (values, expected): (Vec<V>, Vec<&str>) = cases.iter().cloned().unzip();
    assert_eq!(spell(Arc::new(build(values)), options), expected);
}

#[test]
fn floats_are_spelled_as_java_spells_them() {
    let doubles = [
        (0.0, "0.0"),
        (-0.0, "-0.0"),
        (100.0, "100.0"),
        (0.001, "0.001"),
        (0.000_99, "9.9E-4"),
        (0.1 + 0.2, "0.30000000000000004"),
        (9_999_999.5, "9999999.5"),
        (1e7, "1.0E7"),
        (-12_345_678_900.0, "-1.23456789E10"),
        (809_625_706_530.156_2, "8.096257065301562E11"),
        (-1.5e-7, "-1.5E-7"),
        (1.05e20, "1.05E20"),
        (f64::MAX, "1.7976931348623157E308"),
        (f64::from_bits(1), "4.9E-324"),
        (f64::NAN, "\"NaN\""),
        (f64::INFINITY, "\"Infinity\""),
        (f64::NEG_INFINITY, "\"-Infinity\""),
    ];
    assert_spelled(&JsonOptions::default(), Float64Array::from, &doubles);
    let floats =
        [(0.1, "0.1"), (0.001, "0.001"), (9_999_999.0, "9999999.0"), (1e10, "1.0E10"), (f32::NAN, "\"NaN\"")];
    assert_spelled(&JsonOptions::default(), Float32Array::from, &floats);
}

#[test]
fn decimals_lose_trailing_zeros_unless_they_are_plain() {
    let plain = JsonOptions { decimal_as_plain_number: true, ..JsonOptions::default() };
    for (unscaled, scale, short, long) in [
        (0, 2, "0", "0.00"),
        (0, 0, "0", "0"),
        (10, 2, "0.1", "0.10"),
        (500, 2, "5", "5.00"),
        (10_000, 2, "1E+2", "100.00"),
        (-1250, 0, "-1.25E+3", "-1250"),
        (-12_345, 2, "-123.45", "-123.45"),
        (10, 7, "0.000001", "0.0000010"),
        (15, 8, "1.5E-7", "0.00000015"),
    ] {
        let build =
            |values: Vec<i128>| Decimal128Array::from(values).with_precision_and_scale(10, scale).unwrap();
        assert_spelled(&JsonOptions::default(), build, &[(unscaled, short)]);
        assert_spelled(&plain, build, &[(unscaled, long)]);
    }
}

#[test]
fn timestamps_have_as_many_decimals_as_matter() {
    let micros = [
        (0, "\"1970-01-01 00:00:00\""),
        (1_750_332_605_000_000, "\"2025-06-19 11:30:05\""),
        (1_750_332_605_500_000, "\"2025-06-19 11:30:05.5\""),
        (1_750_332_605_040_000, "\"2025-06-19 11:30:05.04\""),
        (1_750_332_605_007_000, "\"2025-06-19 11:30:05.007\""),
        (1_750_332_605_000_100, "\"2025-06-19 11:30:05.0001\""),
        (-1, "\"1969-12-31 23:59:59.999999\""),
    ];
    assert_spelled(&JsonOptions::default(), TimestampMicrosecondArray::from, &micros);
}

#[test]
fn instants_are_written_in_utc_whatever_the_year() {
    let iso = JsonOptions { timestamp_standard: TimestampStandard::Iso8601, ..JsonOptions::default() };
    let millis = [
        (1_750_332_605_120, "\"2025-06-19T11:30:05.12Z\""),
        (i64::MAX, "\"+292278994-08-17T07:12:55.807Z\""),
        (i64::MIN, "\"-292275055-05-16T16:47:04.192Z\""),
    ];
    assert_spelled(
        &iso,
        |values| TimestampMillisecondArray::from(values).with_timezone("Asia/Tokyo"),
        &millis,
    );
}

#[test]
fn strings_escape_quotes_controls_and_characters_beyond_sixteen_bits() {
    let cases = [
        ("ç/€\u{7f}", "\"ç/€\u{7f}\""),
        ("\"\\\u{8}\t\n\u{c}\r", r#""\"\\\b\t\n\f\r""#),
        ("a\0\u{1f}b", r#""a\u0000\u001Fb""#),
        ("😀!", r#""\uD83D\uDE00!""#),
        ("", "\"\""),
    ];
    assert_spelled(&JsonOptions::default(), StringArray::from, &cases);
    cases.iter().for_each(|&case| assert_spelled(&JsonOptions::default(), StringArray::from, &[case]));
}

fn nested_batch() -> (RecordBatch, [&'static str; 3]) {
    let records = [
        r#"{"a\"":1,"r":{"s":"x"},"l":[1,2],"m":{"k":"v"}}"#,
        r#"{"a\"":null,"r":{"s":null},"l":[null],"m":{"k":null}}"#,
        r#"{"a\"":null,"r":null,"l":[],"m":{}}"#,
    ];
    let (int, string) = (DataType::Int32, DataType::Utf8);
    let columns =
        [("a\"", int.clone()), ("r", row(&[("s", string.clone())])), ("l", list(int)), ("m", map(string))];
    let mut decoder = decoder(&schema(&columns), &JsonOptions::default());
    records.iter().for_each(|record| decoder.push(record.as_bytes()).unwrap());
    (decoder.finish(), records)
}

#[test]
fn a_slice_of_a_batch_writes_its_own_rows() {
    let (batch, records) = nested_batch();
    assert_eq!(encode(&batch, &JsonOptions::default()), records);
    assert_eq!(encode(&batch.slice(1, 2), &JsonOptions::default()), records[1..]);
}

#[test]
fn null_fields_can_be_left_out_but_not_null_elements() {
    let options = JsonOptions { ignore_null_fields: true, ..JsonOptions::default() };
    let written = encode(&nested_batch().0, &options);
    assert_eq!(written[1..], [r#"{"r":{},"l":[null],"m":{"k":null}}"#, r#"{"l":[],"m":{}}"#]);
}

#[test]
fn names_come_from_the_schema_and_types_must_match_it() {
    let declared = schema(&[("pair", row(&[("id", DataType::Int32)]))]);
    let encoder = Encoder::new(declared, &Format::Json(JsonOptions::default())).unwrap();
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![7]));
    let pairs: [ArrayRef; 1] = [Arc::new(StructArray::try_from(vec![("c0", ids.clone())]).unwrap())];
    let mut out = Vec::new();
    encoder.bind(&pairs).unwrap().write_row(0, &mut out);
    assert_eq!(out, br#"{"pair":{"id":7}}"#);
    assert!(encoder.bind(&[ids]).err().unwrap().to_string().ends_with("but given Int32"));
    assert!(encoder.bind(&[]).is_err());
}
