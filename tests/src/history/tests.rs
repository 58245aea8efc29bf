//! The checker finds each kind of violation, and nothing in what is allowed.

use super::*;

fn kinds(lines: &[String]) -> Vec<Kind> {
    let history = Vec::from_iter(lines.iter().map(|line| serde_json::from_str(line).unwrap()));
    check(&history).into_iter().map(|violation| violation.kind).collect()
}

fn write(value: u64, outcome: &str, more: &str) -> String {
    format!(r#"{{"event":"write","value":{value},"partition":"p","outcome":"{outcome}","ended":5{more}}}"#)
}

fn at(value: u64, offset: i64, more: &str) -> String {
    write(value, "ok", &format!(r#","offset":{offset}{more}"#))
}

fn last_read(records: &str) -> String {
    format!(
        r#"{{"event":"read","partition":"p","is_committed":true,"from":0,"next":0,"is_final":true,"records":{records}}}"#
    )
}

fn transaction(outcome: &str) -> String {
    format!(r#"{{"event":"transaction","id":1,"outcome":"{outcome}"}}"#)
}

const IN_IT: &str = r#","transaction":1"#;

#[test]
fn records_must_be_where_they_were_acknowledged_and_nowhere_else() {
    assert_eq!(kinds(&[at(1, 0, ""), write(2, "unknown", ""), last_read("[[0,1]]")]), []);
    assert_eq!(kinds(&[at(1, 0, ""), write(2, "unknown", ""), last_read("[[0,1],[1,2]]")]), []);
    assert_eq!(kinds(&[at(1, 0, ""), last_read("[]")]), [Kind::Lost]);
    assert_eq!(kinds(&[write(2, "unknown", ""), last_read("[[0,2]]"), last_read("[]")]), [Kind::Lost]);
    assert_eq!(kinds(&[at(1, 0, ""), last_read("[[0,1],[1,1]]")]), [Kind::Duplicated]);
    assert_eq!(kinds(&[at(1, 0, ""), at(2, 0, "")]), [Kind::TwoValuesAtOneOffset]);
    assert_eq!(kinds(&[write(1, "failed", ""), last_read("[[0,1]]")]), [Kind::FailedYetVisible]);
    assert_eq!(kinds(&[last_read("[[0,1]]")]), [Kind::NeverWritten]);
    assert_eq!(kinds(&[at(1, 0, ""), at(2, 1, ""), last_read("[[1,2],[0,1]]")]), [Kind::WentBack]);
}

#[test]
fn a_transaction_is_visible_whole_or_not_at_all() {
    let with = |outcome, records| {
        kinds(&[at(1, 0, IN_IT), at(2, 1, IN_IT), transaction(outcome), last_read(records)])
    };
    assert_eq!([with("unknown", "[]"), with("unknown", "[[0,1],[1,2]]"), with("failed", "[]")], [[], [], []]);
    assert_eq!(with("unknown", "[[0,1]]"), [Kind::TornTransaction]);
    assert_eq!(with("failed", "[[0,1]]"), [Kind::AbortedYetVisible]);
    assert_eq!(with("ok", "[]"), [Kind::Lost; 2]);
}

#[test]
fn compaction_may_take_only_what_is_replaced_or_deleted() {
    let with =
        |second: &str, records| kinds(&[at(1, 0, r#","key":7"#), at(2, 1, second), last_read(records)]);
    let (value, tombstone) = (r#","key":7"#, r#","key":7,"is_tombstone":true"#);
    assert_eq!(
        [with(value, "[[1,2]]"), with(tombstone, "[]"), with(tombstone, "[[0,1],[1,2]]")],
        [[], [], []]
    );
    assert_eq!(with(value, "[[0,1]]"), [Kind::Lost]);
    assert_eq!(with(tombstone, "[[0,1]]"), [Kind::KeyCameBack]);
}

#[test]
fn ends_and_positions_never_go_back() {
    let end = |offset: i64, began: u64| {
        format!(
            r#"{{"event":"end","partition":"p","is_stable":false,"offset":{offset},"began":{began},"ended":20}}"#
        )
    };
    assert_eq!(kinds(&[at(1, 3, ""), end(0, 4), end(4, 6)]), []);
    assert_eq!(kinds(&[at(1, 3, ""), end(3, 6)]), [Kind::WentBack]);
    assert_eq!(kinds(&[end(4, 6), end(3, 21)]), [Kind::WentBack]);

    let commit = |offset: i64, outcome: &str, more: &str| {
        format!(r#"{{"event":"commit","name":"g","offset":{offset},"outcome":"{outcome}","ended":5{more}}}"#)
    };
    let position =
        |offset: i64| format!(r#"{{"event":"position","name":"g","offset":{offset},"began":6,"ended":7}}"#);
    assert_eq!(kinds(&[commit(1, "unknown", ""), commit(2, "ok", ""), position(1)]), []);
    assert_eq!(kinds(&[commit(1, "ok", ""), commit(2, "ok", ""), position(1)]), [Kind::WentBack]);
    assert_eq!(kinds(&[commit(1, "ok", ""), position(-1)]), [Kind::WentBack]);
    let in_it = commit(1, "unknown", IN_IT);
    assert_eq!(kinds(&[in_it.clone(), transaction("failed"), position(1)]), [Kind::AbortedYetVisible]);
    assert_eq!(kinds(&[in_it, at(1, 0, IN_IT), position(1), last_read("[]")]), [Kind::TornTransaction]);
}
