//! Which records take the fast path. The differential tests would still pass if none did.

use arrow::datatypes::DataType::{Int32, Utf8};

use super::*;

fn id_and_name() -> Decoder {
    decoder(&schema(&[("id", Int32), ("name", Utf8)]), &JsonOptions::default())
}

fn is_familiar(decoder: &mut Decoder, record: &str) -> bool {
    let rows = decoder.len();
    let crate::format::decoder::Parser::Json(parser) = &mut decoder.parser else { panic!("not JSON") };
    let familiar = parser.parse_familiar(record.as_bytes(), &mut decoder.columns);
    decoder.truncate(rows);
    familiar
}

#[test]
fn layouts_are_learned_from_one_record_each_and_kept_side_by_side() {
    let records = [
        r#"{"id":1,"name":"a"}"#,
        r#"{"id": 1, "name": "a"}"#,
        r#"{"name":"a","id":1}"#,
        r#"{"id":1}"#,
        "{\n  \"id\": 1,\n  \"a key of more than sixteen bytes\": [{}]\n}\n",
        "{\n  \"id\": 1,\n  \"a key of more than sixteen letters\": [{}]\n}\n",
    ];
    let mut decoder = id_and_name();
    for record in records {
        assert!(!is_familiar(&mut decoder, record), "{record}");
        decoder.push(record.as_bytes()).unwrap();
    }
    decoder.finish();
    records.iter().for_each(|record| assert!(is_familiar(&mut decoder, record), "{record}"));
    assert!(is_familiar(&mut decoder, r#"{"id":"2","name":"ç\n"}"#), "odd values do not change the layout");
}

#[test]
fn learning_resumes_after_keys_that_never_repeat() {
    let mut decoder = id_and_name();
    let key = |id: usize| if id < 100 { format!("k{id}") } else { "settled".to_owned() };
    for id in 0..5000 {
        decoder.push(format!("{{\"{}\":0,\"id\":{id}}}", key(id)).as_bytes()).unwrap();
    }
    assert!(is_familiar(&mut decoder, r#"{"settled":0,"id":0}"#));
    let expected: Vec<_> = (0..5000).map(|id| format!("{{\"id\":{id},\"name\":null}}")).collect();
    assert_eq!(encode(&decoder.finish(), &JsonOptions::default()), expected);
}

#[test]
fn records_are_read_alike_on_both_sides_of_the_size_limit_of_the_fast_path() {
    let mut decoder = id_and_name();
    let records: Vec<_> =
        (65_510..65_520).map(|len| format!("{{\"id\":1,\"name\":\"{}\"}}", "x".repeat(len))).collect();
    for record in &records {
        decoder.push(record.as_bytes()).unwrap();
        assert_eq!(is_familiar(&mut decoder, record), record.len() < 65_536);
        // The rest of the whole record is still in the fast path's buffer.
        (1..4).for_each(|cut| assert!(decoder.push(&record.as_bytes()[..record.len() - cut]).is_err()));
    }
    assert_eq!(encode(&decoder.finish(), &JsonOptions::default()), records);
}
