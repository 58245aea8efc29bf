//! `logmill sql`.

use serde_json::{Value, json};

use crate::harness::{Lines, Node, Process, Run, wait_for};
use crate::http::{JSON, call_for_text};

const ORDERS: &str = r#"{"id": 9007199254740993, "at": "2026-01-31T12:00:00Z", "a`b": {"tags": ["x"]}, "price": 1, "note": null}
{"id": 2, "at": "2026-01-31T12:00:01+00:00", "price": 2.5, "note": "\u001b[2J", "${x}": 1}
not JSON
"#;
const TABLE: &str = "CREATE TABLE t (id BIGINT, price DOUBLE) WITH ('connector' = 'kafka', 'topic' = 'orders', \
                     'format' = 'json', 'json.ignore-parse-errors' = 'true', 'scan.bounded.mode' = 'latest-offset');";

fn node() -> Node {
    let node = Node::start();
    node.cli("topic produce orders").fed(ORDERS);
    node
}

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_proposed_table_reads_the_records_that_it_was_made_from() {
    let node = node();
    let proposal = node.cli("sql --propose orders").text();
    for part in
        ["`id`    BIGINT", "`price` DOUBLE", "`a``b`  ROW<`tags` ARRAY<STRING>>", "WATERMARK FOR `at`"]
    {
        assert!(proposal.contains(part), "{proposal} lacks {part}");
    }
    let table =
        node.cli("sql --topic orders").arg("SELECT id, `a``b`, note, note FROM orders LIMIT 2").text();
    let expected = "id                a`b             note       note0\n\
                    9007199254740993  {\"tags\":[\"x\"]}  NULL       NULL\n\
                    2                 NULL            \\u{1b}[2J  \\u{1b}[2J\n";
    assert_eq!(table, expected);

    node.cli("topic produce lines").fed("plain text\n");
    assert_eq!(
        node.cli("sql -t lines").arg("SELECT `value` FROM `lines` LIMIT 1").json(),
        json!({"value": "plain text"})
    );
    node.cli("topic create empty").text();
    node.cli("sql --propose empty").refuses(&["no records"]);
    node.cli("sql --propose nope").refuses(&["no topic"]);
}

#[test]
fn a_script_runs_each_query_and_an_update_is_a_retraction_and_an_insert() {
    let node = node();
    let script = format!(
        "{TABLE}\nSELECT id FROM t WHERE price > ${{least}};\nVALUES (NULL, INTERVAL '1' DAY IS NULL)"
    );
    let printed = rows(&node.cli("sql --format json --param least=2").fed(script));
    assert_eq!(printed, [json!({"id": 2}), json!({"EXPR$0": null, "EXPR$1": false})]);

    let every_update =
        format!("SET 'table.exec.mini-batch.enabled' = 'false'; {TABLE} SELECT COUNT(*) AS n FROM t");
    let changes = [json!({"insert": {"n": 1}}), json!({"retract": {"n": 1}}), json!({"insert": {"n": 2}})];
    assert!(rows(&node.cli("sql --format json").fed(every_update)).ends_with(&changes));
}

#[test]
fn a_fault_is_shown_where_it_was_typed_and_nothing_is_written() {
    let node = node();
    let failed =
        node.cli("sql").run(format!("{TABLE}\nVALUES (1);\n\nVALUES (2); SELECT nope FROM t;").as_bytes());
    let complaint = String::from_utf8(failed.stderr).unwrap();
    assert!(
        complaint.starts_with("error: stdin:4:20: ") && complaint.contains(" 4 | VALUES (2); SELECT nope"),
        "{complaint}"
    );
    let inserted = node.cli("sql").run(format!("{TABLE} INSERT INTO t SELECT * FROM t").as_bytes());
    assert!(String::from_utf8(inserted.stderr).unwrap().contains("job deploy"));
    assert_eq!(node.cli("topic list --internal").json().as_array().unwrap().len(), 1);
}

#[test]
fn rows_come_as_records_do_and_queries_end_with_their_readers() {
    let node = node();
    let endless = || Process::spawn(node.cli("sql -t orders --format json").arg("SELECT id FROM orders"));
    let mut readers = Vec::from_iter((0..16).map(|_| endless()));
    let lines = Vec::from_iter(readers.iter_mut().map(|reader| Lines::of(reader.0.stdout.take())));
    lines.iter().for_each(|lines| drop(lines.find(r#"{"id":2}"#)));
    Lines::of(readers[0].0.stderr.take()).find("offset 2 of orders/0 is left out");
    node.cli("topic produce orders").fed(r#"{"id": 3, "at": "2026-01-31T12:00:02Z"}"#);
    lines[0].find(r#"{"id":3}"#);

    let another = || call_for_text(&node, "POST", "/v1/queries", &[JSON], r#"{"sql": "VALUES (1)"}"#);
    assert!(another().1.contains("16 queries"));
    readers.pop();
    wait_for("a query's place", || another().1.ends_with("{\"end\":{}}\n").then_some(()));
}
