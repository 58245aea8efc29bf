//! Every operator, cast and function, on four rows: an ordinary one, two awkward ones, and one of NULLs.
//!
//! A line of `expressions.tsv` is an expression, its type and its four values as text. They are what Flink
//! 2.3 gave, unless a fourth field says how Flink differs.

use arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, RecordBatchOptions};
use logmill_sql::plan::Operator;
use logmill_sql::{EvaluationError, Expression, JobPlan};

/// A name, a type, and the first three rows.
const COLUMNS: [(&str, &str, [&str; 3]); 20] = [
    ("s", "STRING", ["'Hello, wörld'", "''", "'  a,b,,c '"]),
    ("n", "STRING", ["'42'", "'-3.7'", "' 1e2'"]),
    ("i", "INT", ["7", "-3", "2"]),
    ("b", "BIGINT", ["1750332605123", "-1", "9000000000"]),
    ("y", "TINYINT", ["100", "-5", "0"]),
    ("f", "FLOAT", ["1.5", "-0.1", "1e10"]),
    ("d", "DOUBLE", ["2.5", "-1234.5678", "0.00001"]),
    ("m", "DECIMAL(10, 2)", ["12.35", "-0.05", "1000"]),
    ("w", "DECIMAL(38, 18)", ["1.234567890123456789", "-0.5", "12345678901.5"]),
    ("p", "BOOLEAN", ["TRUE", "FALSE", "TRUE"]),
    ("dt", "DATE", ["'2024-02-29'", "'1969-12-31'", "'2021-01-03'"]),
    ("tm", "TIME", ["'13:45:30'", "'00:00:00'", "'23:59:59'"]),
    (
        "ts",
        "TIMESTAMP(3)",
        ["'2025-06-19 11:30:05.123'", "'1969-12-31 23:59:59.999'", "'2021-01-31 00:00:00'"],
    ),
    // The second is in the hour that Berlin repeats, and the third just before the hour that it skips.
    (
        "lt",
        "TIMESTAMP_LTZ(3)",
        ["'2025-06-19 22:30:05.123Z'", "'2025-10-26 01:30:00Z'", "'2025-03-30 00:30:00Z'"],
    ),
    ("a", "ARRAY<INT>", ["ARRAY[3, 1, NULL, 3]", "ARRAY_REMOVE(ARRAY[1], 1)", "ARRAY[2]"]),
    ("sa", "ARRAY<STRING>", ["ARRAY['b', NULL, 'a']", "SPLIT('', ',')", "ARRAY['x']"]),
    ("mp", "MAP<STRING, INT>", ["MAP['k', 1]", "STR_TO_MAP('')", "MAP['o', CAST(NULL AS INT)]"]),
    ("r", "ROW<x INT, z STRING>", ["(1, 'q')", "(NULL, NULL)", "(-1, '')"]),
    ("j", "STRING", [r#"'{"a":{"b":[1,2.50,"x"]},"n":5,"t":true,"z":null}'"#, r#"'[1,{"a":2}]'"#, "'{oops'"]),
    ("u", "STRING", ["'https://me@example.org:8080/a/b?q=1&r=x%20y#top'", "'not a url'", "'http://h'"]),
];

fn plan(statements: &str) -> Result<JobPlan, String> {
    let table = |name: &str, columns: &str| {
        format!(
            "CREATE TABLE {name} ({columns}) WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json');"
        )
    };
    let columns = COLUMNS.map(|(name, ty, _)| format!("{name} {ty}")).join(", ");
    let tables =
        [table("ids", "id INT"), table("t", &columns), table("results", "ty STRING, v STRING")].concat();
    let sql = format!("SET 'table.local-time-zone' = 'Europe/Berlin'; {tables} {statements}");
    logmill_sql::plan(&sql, &Default::default()).map_err(|error| error.message)
}

/// Runs a plan that only projects.
fn run(plan: &JobPlan, input: &RecordBatch) -> Result<RecordBatch, EvaluationError> {
    let mut batch = input.clone();
    for node in &plan.nodes {
        let values: &[Expression] = match &node.operator {
            Operator::Source(source) => {
                let read = source
                    .read_schema
                    .fields()
                    .iter()
                    .map(|field| input.schema().index_of(field.name()).unwrap());
                batch = input.project(&read.collect::<Vec<_>>()).unwrap();
                &source.columns
            }
            Operator::Calc(calc) => &calc.projections,
            _ => return Ok(RecordBatch::try_new(node.schema.clone(), batch.columns().to_vec()).unwrap()),
        };
        let columns = values.iter().map(|value| value.evaluate(&batch)).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        batch = RecordBatch::try_new_with_options(node.schema.clone(), columns, &options).unwrap();
    }
    unreachable!("a plan ends with a sink")
}

fn input() -> RecordBatch {
    let choice = |(_, ty, values): (&str, &str, [&str; 3])| {
        let branches =
            values.iter().enumerate().map(|(id, value)| format!("WHEN {id} THEN CAST({value} AS {ty}) "));
        format!("CASE id {} END", branches.collect::<String>())
    };
    let plan = plan(&format!("INSERT INTO t SELECT {} FROM ids", COLUMNS.map(choice).join(", "))).unwrap();
    let ids: ArrayRef = std::sync::Arc::new(Int32Array::from_iter_values(0..4));
    run(&plan, &RecordBatch::try_from_iter([("id", ids)]).unwrap()).unwrap()
}

/// The type and the values, as a line has them. Each row is computed alone, and also with the others.
fn outcome(expression: &str, input: &RecordBatch) -> String {
    let query =
        format!("INSERT INTO results SELECT TYPEOF({expression}), CAST(({expression}) AS STRING) FROM t");
    let plan = match plan(&query) {
        Ok(plan) => plan,
        Err(message) => return format!("refused\t{message}"),
    };
    let rows: Vec<_> = (0..input.num_rows()).map(|row| run(&plan, &input.slice(row, 1))).collect();
    let value = |batch: &RecordBatch, row| {
        let value = batch.column(1).as_string::<i32>().iter().nth(row).unwrap();
        value.map_or("NULL".to_owned(), |text| format!("«{}»", text.replace('\t', "\\t")))
    };
    let values: Vec<_> =
        rows.iter().map(|row| row.as_ref().map_or("ERROR".to_owned(), |row| value(row, 0))).collect();
    match run(&plan, input) {
        Ok(whole) => assert_eq!(Vec::from_iter((0..4).map(|row| value(&whole, row))), values, "{expression}"),
        Err(_) => assert!(rows.iter().any(Result::is_err), "{expression} fails only in a batch"),
    }
    let ty = rows.iter().flatten().next().map_or("", |row| row.column(0).as_string::<i32>().value(0));
    format!("{ty}\t{}", values.join(" "))
}

#[test]
fn expressions_have_the_recorded_types_and_values() {
    let table =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planner/expressions.tsv"))
            .unwrap();
    let (input, mut wrong) = (input(), Vec::new());
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let fields: Vec<_> = line.split('\t').collect();
        let (expected, actual) = (fields[1..3].join("\t"), outcome(fields[0], &input));
        if expected != actual {
            wrong.push(format!("{}\n  expected {expected}\n  actual   {actual}", fields[0]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_clock_and_random_numbers_are_read_as_rows_arrive() {
    let (input, plan) =
        (input(), plan("INSERT INTO results SELECT CAST(NOW() AS STRING), UUID() FROM t").unwrap());
    let first = run(&plan, &input).unwrap();
    assert_ne!(first.column(1).slice(0, 1).to_data(), first.column(1).slice(1, 1).to_data());
    assert!((0..1_000_000).any(|_| run(&plan, &input).unwrap().column(0) != first.column(0)));
}

#[test]
fn an_array_that_would_be_too_large_fails_its_row() {
    let copies = format!("ARRAY_CONCAT(big{})", ", big".repeat(300));
    let large = "SELECT ARRAY[REPEAT(n, 500000)] AS big FROM t";
    let plan = plan(&format!("INSERT INTO results SELECT '', {copies}[1] FROM ({large})")).unwrap();
    let error = run(&plan, &input().slice(0, 1)).unwrap_err();
    assert!(error.to_string().contains("an array would be over"), "{error}");
}
