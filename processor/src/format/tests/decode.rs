//! What JSON records are read as, and why others are refused.

use arrow::datatypes::DataType::*;

use super::*;
use crate::format::MAX_NESTING;
use crate::format::decoder::{FULL_BATCH_BYTES, MAX_BATCH_BYTES};

/// The outcome of each record, pushed in turn into one batch: its row written again, or its error.
fn outcomes(schema: &SchemaRef, options: &JsonOptions, records: &[&[u8]]) -> Vec<String> {
    let mut decoder = decoder(schema, options);
    let pushed: Vec<_> = records.iter().map(|record| decoder.push(record)).collect();
    let mut rows = encode(&decoder.finish(), options).into_iter();
    let outcomes = pushed.iter().map(|pushed| match pushed {
        Ok(()) => rows.next().unwrap(),
        Err(error) => error.to_string(),
    });
    let outcomes = outcomes.collect();
    assert_eq!(rows.next(), None);
    outcomes
}

/// Runs the cases twice over, so that each also meets a decoder that has learned from them all.
#[track_caller]
fn assert_outcomes(schema: &SchemaRef, options: &JsonOptions, cases: &[(impl AsRef<[u8]>, &str)]) {
    let twice = || cases.iter().chain(cases);
    let records: Vec<_> = twice().map(|(record, _)| record.as_ref()).collect();
    let expected: Vec<_> = twice().map(|(_, expected)| *expected).collect();
    assert_eq!(outcomes(schema, options, &records), expected);
}

fn id_and_name() -> SchemaRef {
    schema(&[("id", Int32), ("name", Utf8)])
}

#[test]
fn unknown_fields_are_skipped_missing_ones_are_null_and_the_last_repeat_counts() {
    let cases = [
        (r#"{"name":"a","id":1}"#, r#"{"id":1,"name":"a"}"#),
        (r#"{}"#, r#"{"id":null,"name":null}"#),
        (r#"{"other":{"id":[9,{"id":9}]},"ID":9,"id":2}"#, r#"{"id":2,"name":null}"#),
        (r#"{"id":1,"name":"first","id":3,"name":null}"#, r#"{"id":3,"name":null}"#),
        (r#"{"\u0069d":4}"#, r#"{"id":4,"name":null}"#),
        ("\u{feff} \r\n{ \"id\" :\t5 , \"name\" : \"b\" }\n", r#"{"id":5,"name":"b"}"#),
    ];
    assert_outcomes(&id_and_name(), &JsonOptions::default(), &cases);
}

#[test]
fn a_record_that_is_not_one_object_is_refused_with_the_cause() {
    let cases: [(&[u8], _); 13] = [
        (br#"{"id":1,"x":"y"}"#, r#"{"id":1,"name":null}"#),
        (b"", "the record is empty"),
        (b" \n", "the record is empty"),
        (br#"[{"id":1}]"#, "expected a JSON object, found an array"),
        (b"null", "expected a JSON object, found null"),
        (b"12", "expected a JSON object, found a number"),
        (b"hello", "invalid JSON at byte 0: expected value"),
        (b"{oops", "invalid JSON at byte 1: key must be a string"),
        (br#"{"id":1,"x":"y"#, "invalid JSON at byte 14: the record ends too soon"),
        (br#"{"id":1,"x":"y"}{}"#, "invalid JSON at byte 16: trailing characters"),
        (b"{\"id\":1,\"x\":\"\xff\"}", "invalid UTF-8 at byte 13"),
        (br#"{"id":1,"x":"\q"}"#, "invalid JSON at byte 14: invalid escape"),
        (
            br#"{"id":NaN}"#,
            "field `id`: invalid JSON at byte 6: expected value; NaN and Infinity go in quotes",
        ),
    ];
    assert_outcomes(&id_and_name(), &JsonOptions::default(), &cases);
}

#[test]
fn a_record_that_fails_deep_inside_leaves_no_trace_and_names_the_path() {
    let pet = row(&[("name", Utf8), ("marks", map(Int8))]);
    let good = r#"{"id":"a","pets":[{"name":"x","marks":{"k":1}},null]}"#;
    let bad = r#"{"id":"b","pets":[null,{"name":"y","marks":{"j":null,"k":300}}]}"#;
    let cases = [(good, good), (bad, "field `pets[2].marks.k`: 300 is out of range for TINYINT")];
    assert_outcomes(&schema(&[("id", Utf8), ("pets", list(pet))]), &JsonOptions::default(), &cases);
}

#[test]
fn a_message_quotes_little_of_a_long_value() {
    let value = format!("{{\"{0}\":\"\\n{0}\"}}", "é".repeat(10_000));
    let message = read_with(&JsonOptions::default(), &map(Int32), &value);
    let (key, text) = ("é".repeat(60), "é".repeat(59));
    assert_eq!(message, format!("field `v.{key}...`: cannot read \"\\n{text}...\" as INT"));
}

#[test]
fn integers_come_from_numbers_and_strings_and_never_wrap() {
    assert_reads(
        Int8,
        &[("-128", "-128"), ("127.9", "127"), ("-3.9", "-3"), ("1e2", "100"), ("\" +7 \"", "7")],
    );
    let extremes = ["9223372036854775807", "-9223372036854775808", "9007199254740993"];
    assert_reads(Int64, &extremes.map(|value| (value, value)));
    assert_reads(Int64, &[("0e999999999999999999999", "0"), ("9e-999999999999999999999", "0")]);
    assert_refuses(Int8, &["128", "-129", "\"200\"", "1.3e2"], "out of range for TINYINT");
    assert_refuses(Int16, &["32768", "-32769"], "out of range for SMALLINT");
    assert_refuses(Int32, &["2147483648", "-2147483649"], "out of range for INT");
    assert_refuses(Int64, &["9223372036854775808", "18446744073709551617", "1e999"], "out of range");
    assert_refuses(Int32, &["\"\"", "\"1.5\"", "\"x\"", "true", "[1]", "{}"], "as INT");
    assert_refuses(Int32, &["01", "-", "1.", "+1"], "invalid JSON");
}

#[test]
fn floats_are_rounded_once_and_never_overflow() {
    let cases =
        [("3", "3.0"), ("-0", "-0.0"), ("\"2.5e3\"", "2500.0"), ("\"NaN\"", "\"NaN\""), ("1e-999", "0.0")];
    assert_reads(Float64, &cases);
    assert_reads(
        Float64,
        &[("\"-Infinity\"", "\"-Infinity\""), ("9007199254740993", "9.007199254740992E15")],
    );
    // Going through a double would land on the tie, and round down.
    assert_reads(Float32, &[("0.1", "0.1"), ("1.00000005960464478", "1.0000001")]);
    assert_refuses(Float64, &["1e999", "\"-1e999\"", &"9".repeat(400)], "out of range for DOUBLE");
    assert_refuses(Float32, &["1e39", &"9".repeat(40)], "out of range for FLOAT");
    assert_refuses(Float64, &["\"1,5\"", "false"], "as DOUBLE");
}

#[test]
fn decimals_are_exact_and_round_half_up() {
    let cases =
        [("1.005", "1.01"), ("-19.995", "-2E+1"), ("\"999.99\"", "999.99"), ("12e-1", "1.2"), ("0.004", "0")];
    assert_reads(Decimal128(5, 2), &cases);
    let wide = "1234567890123456789012345678.0123456789";
    assert_reads(Decimal128(38, 10), &[(wide, wide)]);
    assert_refuses(Decimal128(5, 2), &["1000", "999.995", "-1e50"], "out of range for DECIMAL(5, 2)");
    assert_refuses(Decimal128(5, 2), &["\".\"", "\"1e\"", "\"NaN\""], "as DECIMAL(5, 2)");
}

#[test]
fn only_true_and_false_are_booleans() {
    assert_reads(
        Boolean,
        &[("true", "true"), ("false", "false"), ("\" TRUE\"", "true"), ("\"False\"", "false")],
    );
    assert_refuses(Boolean, &["1", "\"yes\""], "expected true or false");
}

#[test]
fn any_value_can_be_a_string() {
    let nested = r#"{ "a": [1, 2.50, 1e3, true, null, {}, []], "b\n": "\u00e7\/" }"#;
    let compact = r#""{\"a\":[1,2.5,1000.0,true,null,{},[]],\"b\\n\":\"ç/\"}""#;
    assert_reads(
        Utf8,
        &[("1.50", "\"1.50\""), ("false", "\"false\""), ("\" a \"", "\" a \""), (nested, compact)],
    );
}

#[test]
fn bytes_are_base64_with_or_without_padding() {
    assert_reads(Binary, &[("\"aGk=\"", "\"aGk=\""), ("\"aGk\"", "\"aGk=\""), ("\"\"", "\"\"")]);
    assert_refuses(Binary, &["\"not base64\"", "1234"], "Base64");
}

#[test]
fn a_map_keeps_the_last_of_a_repeated_key() {
    assert_reads(map(list(Int32)), &[(r#"{"a":[1],"b":[2],"a":[3,4]}"#, r#"{"b":[2],"a":[3,4]}"#)]);
    let entries = |range: std::ops::Range<i32>| {
        format!("{{{}}}", range.map(|n| format!("\"{}\":{n}", n % 20)).collect::<Vec<_>>().join(","))
    };
    assert_reads(map(Int32), &[(&entries(0..50), &entries(30..50))]);
}

#[test]
fn containers_refuse_values_of_another_shape() {
    assert_refuses(list(Int32), &["1", "\"[1]\"", "{}"], "as ARRAY");
    assert_refuses(map(Int32), &["[]", "true"], "as MAP");
    assert_refuses(row(&[("a", Int32)]), &["[1]", "\"a\""], "as ROW");
}

#[test]
fn one_nesting_limit_holds_for_values_kept_and_skipped() {
    for key in ["name", "skipped"] {
        let nest =
            |levels: usize| format!("{{\"{key}\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1));
        let mut decoder = decoder(&id_and_name(), &JsonOptions::default());
        for levels in [MAX_NESTING + 1, MAX_NESTING, MAX_NESTING, MAX_NESTING + 1, 1_000_000] {
            match decoder.push(nest(levels).as_bytes()) {
                Ok(()) => assert_eq!(levels, MAX_NESTING),
                Err(error) => assert!(error.to_string().ends_with("nests deeper than 128 levels"), "{error}"),
            }
        }
        assert_eq!(decoder.len(), 2);
    }
}

#[test]
fn ignoring_parse_errors_makes_the_smallest_unreadable_value_null() {
    let options = JsonOptions { ignore_parse_errors: true, ..JsonOptions::default() };
    let cases = [
        (r#"{"a":"x","b":[1,{"c":2},3],"c":7}"#, r#"{"a":null,"b":[1,null,3],"c":null}"#),
        (r#"{"a":[[]],"b":{},"c":{"d":1e99}}"#, r#"{"a":null,"b":null,"c":{"d":null}}"#),
        (r#"{"a":[1,]}"#, "field `a`: invalid JSON at byte 8: trailing comma"),
    ];
    assert_outcomes(
        &schema(&[("a", Int32), ("b", list(Int32)), ("c", row(&[("d", Int32)]))]),
        &options,
        &cases,
    );
}

#[test]
fn fields_can_be_required() {
    let options = JsonOptions { fail_on_missing_field: true, ..JsonOptions::default() };
    let cases = [
        (r#"{"id":1,"name":null}"#, r#"{"id":1,"name":null}"#),
        (r#"{"id":1}"#, "field `name`: missing, and 'json.fail-on-missing-field' is set"),
    ];
    assert_outcomes(&id_and_name(), &options, &cases);
}

#[test]
fn a_field_that_is_not_nullable_refuses_null_unless_its_row_is_null() {
    let cases = [
        (r#"{"r":{"n":1}}"#, r#"{"r":{"n":1}}"#),
        (r#"{"r":null}"#, r#"{"r":null}"#),
        (r#"{"r":{"n":null}}"#, "field `r.n`: null, and it is NOT NULL"),
        (r#"{"r":{}}"#, "field `r.n`: missing, and it is NOT NULL"),
    ];
    let strict = Struct(vec![Field::new("n", Int32, false)].into());
    assert_outcomes(&schema(&[("r", strict)]), &JsonOptions::default(), &cases);
}

#[test]
fn rows_can_be_absent_or_taken_back() {
    let options = JsonOptions::default();
    let mut decoder = decoder(&id_and_name(), &options);
    decoder.push_absent().unwrap();
    decoder.push(br#"{"name":"undone"}"#).unwrap();
    decoder.truncate(1);
    decoder.push(br#"{"id":1,"name":"b"}"#).unwrap();
    assert_eq!(encode(&decoder.finish(), &options), [r#"{"id":null,"name":null}"#, r#"{"id":1,"name":"b"}"#]);
    assert!(decoder.is_empty());
}

#[test]
fn a_schema_without_columns_still_counts_and_checks_records() {
    let cases = [(r#"{"a":1}"#, "{}"), (r#"{"a":}"#, "invalid JSON at byte 5: expected value")];
    assert_outcomes(&schema(&[]), &JsonOptions::default(), &cases);
}

#[test]
fn a_batch_is_bounded_in_bytes() {
    let mut decoder = decoder(&id_and_name(), &JsonOptions::default());
    decoder.input_bytes = FULL_BATCH_BYTES - 1;
    assert!(!decoder.is_full());
    decoder.push(b"{}").unwrap();
    assert!(decoder.is_full());
    decoder.input_bytes = MAX_BATCH_BYTES - 1;
    assert!(decoder.push(b"{}").unwrap_err().to_string().contains("takes its batch past"));
    decoder.finish();
    assert!(!decoder.is_full());
}

#[test]
fn a_type_that_json_cannot_carry_is_refused_by_column() {
    let format = Format::Json(JsonOptions::default());
    let keyed_by_int =
        Field::new_map("", "e", Field::new("k", Int32, false), Field::new("v", Int32, true), false, true);
    let deep = (0..MAX_NESTING).fold(Int32, |item, _| list(item));
    for data_type in [list(UInt8), keyed_by_int.data_type().clone(), deep] {
        let schema = schema(&[("odd", data_type)]);
        for error in [Decoder::new(schema.clone(), &format).err(), Encoder::new(schema, &format).err()] {
            assert!(error.unwrap().to_string().starts_with("column `odd`: "));
        }
    }
}
