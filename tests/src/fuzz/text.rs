//! SQL, and rows in each format that is parsed here. The first byte of a row's input chooses the format.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use logmill_processor::format::{Decoder, Encoder};
use logmill_processor::offline::STACK_BYTES;
use logmill_sql::plan::{Operator, Source};

const COLUMNS: &str = "s STRING, b BOOLEAN, i INT, l BIGINT, d DOUBLE, m DECIMAL(12, 3), day_ DATE, t TIME(3), \
                       ts TIMESTAMP(3), bytes_ BYTES";
const NESTED: &str = ", a ARRAY<INT>, map_ MAP<STRING, DOUBLE>, r ROW<x STRING, y ARRAY<ROW<z BIGINT>>>";
const FORMATS: [(&str, &str); 4] =
    [("json", NESTED), ("csv", ""), ("avro", NESTED), ("json", ", z TIMESTAMP_LTZ(6)")];
const ROW: &str = r#"{"s":"a\n\u00e9\"","b":true,"i":-1,"l":9007199254740993,"d":1.5e-3,"m":12.345,"day_":"2025-06-19",
"t":"10:11:12.5","ts":"2025-06-19 10:11:12.345","bytes_":"AAE=","a":[1,null],"map_":{"k":2},"r":{"x":"","y":[{"z":1}]},
"z":"2025-06-19T10:11:12+02:00"}"#;
/// Parts an input into records, since a decoder learns from the ones before.
const SEPARATOR: u8 = 0xfe;

static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| {
    let source = |(format, more): (&str, &str)| {
        let table = |name| {
            format!(
                "CREATE TABLE {name} ({COLUMNS}{more}) WITH ('connector'='kafka', 'topic'='{name}', 'format'='{format}');"
            )
        };
        let plan = logmill_sql::plan(
            &format!("{}{}INSERT INTO o SELECT * FROM i", table("i"), table("o")),
            &BTreeMap::new(),
        );
        let source = |operator| if let Operator::Source(source) = operator { Some(source) } else { None };
        plan.unwrap().nodes.into_iter().find_map(|node| source(node.operator)).unwrap()
    };
    FORMATS.map(source).into()
});

pub(super) fn rows() -> Vec<Vec<u8>> {
    let sample = |(source, number): (&Source, u8)| {
        let mut decoder = Decoder::new(source.value_schema.clone(), &SOURCES[0].format).unwrap();
        decoder.push(ROW.as_bytes()).unwrap();
        let (rows, encoder, mut row) = (
            decoder.finish(),
            Encoder::new(source.value_schema.clone(), &source.format).unwrap(),
            Vec::new(),
        );
        assert!(encoder.bind(rows.columns()).unwrap().write_row(0, &mut row));
        [&[number], &row[..], &[SEPARATOR], &row].concat()
    };
    SOURCES.iter().zip(0..).map(sample).chain([[&[0], ROW.as_bytes()].concat()]).collect()
}

pub(super) fn decode(input: &[u8]) {
    let Some((choice, records)) = input.split_first() else { return };
    let source = &SOURCES[usize::from(*choice) % SOURCES.len()];
    let mut decoder = Decoder::new(source.value_schema.clone(), &source.format).unwrap();
    let taken =
        records.split(|byte| *byte == SEPARATOR).filter(|record| decoder.push(record).is_ok()).count();
    let (rows, encoder) =
        (decoder.finish(), Encoder::new(source.value_schema.clone(), &source.format).unwrap());
    assert_eq!(rows.num_rows(), taken);
    rows.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    let writer = encoder.bind(rows.columns()).unwrap();
    (0..taken).for_each(|row| _ = writer.write_row(row, &mut Vec::new()));
}

/// The project's SQL cases, without their input and results.
pub(super) fn jobs() -> Vec<Vec<u8>> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../processor/tests/cases")).unwrap();
    let mut paths = Vec::from_iter(
        files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("sql".as_ref())),
    );
    paths.sort();
    let code = |text: String| {
        String::from_iter(text.split_inclusive('\n').filter(|line| !line.starts_with("--"))).into_bytes()
    };
    paths.iter().map(|path| code(std::fs::read_to_string(path).unwrap())).collect()
}

pub(super) fn plan(input: &[u8]) {
    let (sql, params) =
        (String::from_utf8_lossy(input).into_owned(), [("job".to_owned(), "job".to_owned())].into());
    let planning = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || drop(logmill_sql::plan(&sql, &params)));
    planning.unwrap().join().unwrap();
}
