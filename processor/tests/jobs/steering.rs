//! Pause, drain, snapshots and the replay of dead letters.

use std::collections::BTreeMap;

use logmill_processor::{DeployOptions, Deployment, Error, JobState, Replay};

use crate::node::{Node, count_job, events, tables};

fn counting(seconds: &[i64]) -> Node {
    let node = Node::with_events(1);
    node.write("events", 0, &events(seconds));
    node.deploy(&count_job(""));
    node.wait_until_read(seconds.len());
    node
}

#[test]
fn a_paused_job_keeps_its_windows_open_and_stays_paused_through_a_crash() {
    let mut node = counting(&[1, 2]);
    node.processor().pause("job").unwrap();
    node.write("events", 0, &events(&[3, 11]));
    assert!(node.status().backlog >= 2);
    node.crash();
    let status = node.status();
    assert_eq!((status.state, status.counts.records_in, node.counts()), (JobState::Paused, 2, vec![]));
    node.processor().resume("job").unwrap();
    node.wait_until_read(4);
    assert_eq!(node.counts(), [(0, 3)]);
    node.crash();
    assert_eq!(node.status().state, JobState::Running);
}

#[test]
fn a_drain_closes_every_window_and_reads_nothing_newer() {
    for crashes in [false, true] {
        let mut node = counting(&[1, 2]);
        node.processor().drain("job").unwrap();
        if crashes {
            node.crash();
        }
        node.write("events", 0, &events(&[3, 11]));
        node.wait_for(|status| status.state == JobState::Finished);
        assert_eq!(node.counts(), [(0, 2)]);
        assert!(matches!(node.processor().resume("job"), Err(Error::Conflict(_))));
        assert!(matches!(node.processor().pause("job"), Err(Error::Conflict(_))));
    }
}

#[test]
fn a_drain_of_a_paused_job_reads_its_backlog_first() {
    let node = counting(&[1]);
    node.processor().pause("job").unwrap();
    node.write("events", 0, &events(&[2, 11]));
    node.processor().drain("job").unwrap();
    node.wait_for(|status| status.state == JobState::Finished);
    assert_eq!(node.counts(), [(0, 2), (10, 1)]);
}

fn from_snapshot(node: &Node, name: &str, sql: &str, id: &str) -> Result<Deployment, Error> {
    node.processor().deploy(
        name,
        sql,
        &BTreeMap::new(),
        &BTreeMap::new(),
        DeployOptions { dry_run: false, from_snapshot: Some(id), user: None },
    )
}

#[test]
fn a_job_from_a_snapshot_goes_on_from_there_into_a_sink_of_its_own() {
    let mut node = counting(&[1, 2]);
    let id = node.processor().snapshot("job").unwrap();
    node.write("events", 0, &events(&[3, 11]));
    node.wait_until_read(4);
    node.processor().delete("job").unwrap();
    node.crash();

    let green = count_job("").replace("results", "green");
    assert_eq!(from_snapshot(&node, "job", &green, &id).unwrap().kept_state.len(), 1);
    node.wait_until_read(2);
    node.crash();
    assert_eq!(node.counts(), [(0, 3)]);
    assert_eq!(node.values("green"), node.values("results"));
}

#[test]
fn a_snapshot_is_refused_where_it_cannot_apply() {
    let node = counting(&[1]);
    let id = node.processor().snapshot("job").unwrap();
    let refusal = |name, sql: &str, id| from_snapshot(&node, name, sql, id).unwrap_err().to_string();
    assert!(refusal("job", &count_job(""), &id).contains("only a new job"));
    assert!(refusal("green", &count_job(""), "other").contains("no snapshot"));
    assert!(refusal("green", &count_job("").replace("'10' SECOND", "'5' SECOND"), &id).contains("size"));
    node.delete_topic(&format!("logmill.snapshot.{id}"));
    assert!(refusal("green", &count_job(""), &id).contains("no snapshot"));
    assert_eq!(node.processor().list().len(), 1);
}

#[test]
fn each_dead_letter_is_replayed_once_through_the_corrected_query() {
    let mut node = Node::with_events(1);
    let job = |divisor: &str| {
        format!("{} INSERT INTO results SELECT 10 / {divisor} FROM events", tables("x INT", "", "n INT"))
    };
    node.write("events", 0, &[r#"{"x":2}"#, r#"{"x":0}"#, "{oops"].map(String::from));
    node.deploy(&job("x"));
    assert_eq!(node.wait_until_read(3).counts.dead_letters, 2);

    node.deploy(&job("GREATEST(x, 1)"));
    assert_eq!(node.processor().replay("job").unwrap(), Replay { replayed: 2, passed_over: 0 });
    node.crash();
    node.processor().pause("job").unwrap();
    assert_eq!(node.processor().replay("job").unwrap(), Replay { replayed: 1, passed_over: 0 });
    assert_eq!(node.status().state, JobState::Paused);
    assert_eq!(node.values("results"), [r#"{"n":5}"#, r#"{"n":10}"#]);
    let letters = node.read("job.dead-letter");
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| letter.header("logmill.offset"))),
        ["1", "2", "2", "2"]
    );
}

#[test]
fn a_replay_does_not_take_a_record_of_a_topic_that_was_created_again_for_its_dead_letter() {
    let node = Node::with_events(1);
    let job = |divisor: &str| {
        format!("{} INSERT INTO results SELECT 10 / {divisor} FROM events", tables("x INT", "", "n INT"))
    };
    node.write("events", 0, &[r#"{"x":0}"#].map(String::from));
    node.deploy(&job("x"));
    assert_eq!(node.wait_until_read(1).counts.dead_letters, 1);
    node.processor().pause("job").unwrap();
    node.delete_topic("events");
    node.create("events", 1, &[]);
    node.write("events", 0, &[r#"{"x":2}"#].map(String::from));

    node.deploy(&job("GREATEST(x, 1)"));
    node.wait_until_read(2);
    assert_eq!(node.processor().replay("job").unwrap(), Replay { replayed: 1, passed_over: 0 });
    assert_eq!(node.values("results"), [r#"{"n":5}"#, r#"{"n":10}"#]);
}
