//! Jobs on several workers, on the threads of one node. Every SQL case runs on several too, in `case`.

use std::collections::BTreeMap;

use logmill_processor::{DeployOptions, Error, JobState, Start, Transform};
use logmill_protocol::batch::BatchBuilder;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::case::{Case, Expect, check_seeds, kafka};
use crate::node::{BOUNDED, Node, START_MS, count_job, events, spelled, tables};

fn on(workers: usize, sql: &str) -> String {
    format!("SET 'parallelism.default' = '{workers}';\n{sql}")
}

fn parsed(values: Vec<String>) -> Vec<Value> {
    values.iter().map(|value| serde_json::from_str(value).unwrap()).collect()
}

fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

/// Two exchanges, by `id` and then by `k`, with a division between them that can fail.
fn sums_job() -> String {
    tables(
        "id INT, k INT, v INT, ts TIMESTAMP(3), seen AS PROCTIME(), WATERMARK FOR ts AS ts",
        ", 'scan.watermark.idle-timeout' = '1 h'",
        "k INT, start_at TIMESTAMP(3), total BIGINT",
    ) + "CREATE VIEW once AS SELECT * FROM events QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY seen) = 1;
         INSERT INTO results SELECT k, window_start, SUM(CAST(60 / v AS BIGINT))
         FROM TABLE(TUMBLE(TABLE once, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY k, window_start, window_end"
}

#[test]
fn a_job_that_is_rescaled_and_crashes_under_load_equals_a_batch_computation() {
    let (mut node, mut chance) = (Node::with_events(3), SmallRng::seed_from_u64(1));
    let (mut sums, mut late, mut dead) = (BTreeMap::new(), Vec::new(), Vec::new());
    let (mut watermarks, mut id) = ([i64::MIN; 3], 0);
    for (turn, workers) in [1, 4, 4, 2, 3, 1].into_iter().enumerate() {
        for partition in (0..3).cycle().take(9) {
            let mut values = Vec::new();
            for _ in 0..200 {
                id += 1;
                let (k, v) = (chance.random_range(0..20), chance.random_range(0..30));
                let time_ms = START_MS + 10 * id - if chance.random_ratio(1, 20) { 15_000 } else { 0 };
                let (value, start_ms) =
                    (json!({"id": id, "k": k, "v": v, "ts": spelled(time_ms)}), time_ms / 10_000 * 10_000);
                match v {
                    0 => dead.push(value.to_string()),
                    _ if start_ms + 9_999 <= watermarks[partition] => late.push(value.to_string()),
                    _ => *sums.entry((k, spelled(start_ms))).or_default() += 60 / v,
                }
                watermarks[partition] = watermarks[partition].max(time_ms);
                values.extend(vec![value.to_string(); chance.random_range(1..3)]);
            }
            node.write("events", partition as i32, &values);
        }
        node.deploy(&on(workers, &sums_job()));
        assert_eq!(node.status().parallelism, workers);
        if turn % 2 == 1 {
            node.crash();
        }
    }
    node.processor().drain("job").unwrap();
    let status = node.wait_for(|status| status.state != JobState::Running);
    let result = |row: &Value| {
        (
            (row["k"].as_i64().unwrap(), row["start_at"].as_str().unwrap().to_owned()),
            row["total"].as_i64().unwrap(),
        )
    };
    assert_eq!(sorted(parsed(node.values("results")).iter().map(result)), Vec::from_iter(sums));
    assert_eq!(
        (status.counts.late_records, status.counts.dead_letters),
        (late.len() as u64, dead.len() as u64)
    );
    assert!(late.len() > 100 && dead.len() > 100);
    assert_eq!(sorted(node.values("job.late")), sorted(late));
    assert_eq!(sorted(node.values("job.dead-letter")), sorted(dead));
}

#[test]
fn a_hot_key_crosses_the_exchange_as_sums_and_other_aggregates_as_rows() {
    for (aggregate, rows_received) in [("COUNT(*)", 0), ("COUNT(DISTINCT ts) * 1000", 8000)] {
        let node = Node::with_events(4);
        (0..4).for_each(|partition| node.write("events", partition, &events(&[1, 2].repeat(1000))));
        node.deploy(&on(4, &count_job(BOUNDED).replace("COUNT(*)", aggregate)));
        let workers = node.wait_for(|status| status.state == JobState::Finished).workers;
        assert_eq!(node.counts(), [(0, if rows_received == 0 { 8000 } else { 2000 })]);
        assert_eq!(workers.iter().map(|worker| worker.records_read).sum::<u64>(), 8000);
        assert_eq!(workers.iter().map(|worker| worker.rows_received).sum::<u64>(), rows_received);
    }
}

#[test]
fn a_hot_key_with_no_window_is_summed_first_if_updates_may_be_merged() {
    for (is_mini_batch, rows_received) in [(true, 0), (false, 4000)] {
        let node = Node::with_events(2);
        (0..2).for_each(|partition| node.write("events", partition, &events(&[1, 2].repeat(1000))));
        node.deploy(&on(3, &format!(
            "SET 'table.exec.mini-batch.enabled' = '{is_mini_batch}'; {}
             CREATE TABLE counts (k STRING PRIMARY KEY NOT ENFORCED, n BIGINT)
               WITH ('connector' = 'upsert-kafka', 'topic' = 'counts', 'key.format' = 'raw', 'value.format' = 'csv');
             INSERT INTO counts SELECT k, COUNT(*) FROM events GROUP BY k",
            tables("k STRING", BOUNDED, "n BIGINT")
        )));
        let workers = node.wait_for(|status| status.state == JobState::Finished).workers;
        assert_eq!(node.values("counts").last().unwrap(), "a,4000");
        assert_eq!(workers.iter().map(|worker| worker.rows_received).sum::<u64>(), rows_received);
    }
}

#[test]
fn keys_that_are_all_different_stop_being_combined_and_still_count() {
    let node = Node::with_events(1);
    node.deploy(&on(2, &count_job("")));
    let rows = |keys: std::ops::Range<i32>| {
        Vec::from_iter(keys.map(|key| json!({"k": key.to_string(), "ts": spelled(START_MS)}).to_string()))
    };
    let mut written = 0;
    while node.wait_until_read(written as usize).workers.iter().all(|worker| worker.rows_received == 0) {
        assert!(written < 200_000, "combining goes on");
        node.write("events", 0, &rows(written..written + 15_000));
        written += 15_000;
    }
    node.processor().drain("job").unwrap();
    node.wait_for(|status| status.state == JobState::Finished);
    assert_eq!(node.counts(), vec![(0, 1); written as usize]);
}

#[test]
fn an_idle_partition_lets_windows_close_on_every_worker() {
    let node = Node::with_events(2);
    node.deploy(&on(3, &count_job(", 'scan.watermark.idle-timeout' = '1 min'")));
    node.write("events", 0, &events(&[1, 2, 15]));
    let status = node.wait_until_read(3);
    assert_eq!((node.counts(), status.next_window.unwrap().start_ms), (vec![], START_MS));
    assert_eq!((status.held_back_by.unwrap().partition, status.operators[0].state_entries), (1, 2));
    node.skip(61_000);
    node.wait_for(|status| status.counts.records_out == 1);
    assert_eq!(node.counts(), [(0, 2)]);
}

#[test]
fn pause_replay_and_snapshots_work_on_several_workers() {
    let node = Node::with_events(2);
    let strict =
        count_job("").replace("k STRING,", "k STRING, CHECK (ts > TIMESTAMP '2025-06-19 11:30:01'),");
    node.deploy(&on(4, &strict));
    node.write("events", 0, &events(&[1, 2]));
    node.write("events", 1, &events(&[3]));
    assert_eq!(node.wait_until_read(3).counts.dead_letters, 1);
    node.processor().pause("job").unwrap();
    assert_eq!(node.status().state, JobState::Paused);
    node.deploy(&on(3, &count_job("")));
    assert_eq!(node.processor().replay("job").unwrap().replayed, 1);
    node.wait_for(|status| status.parallelism == 3);
    let id = node.processor().snapshot("job").unwrap();
    node.processor().delete("job").unwrap();
    let options = DeployOptions { dry_run: false, from_snapshot: Some(&id), user: None };
    node.processor()
        .deploy("job", &on(2, &count_job("")), &BTreeMap::new(), &BTreeMap::new(), options)
        .unwrap();
    node.processor().drain("job").unwrap();
    node.wait_for(|status| status.state == JobState::Finished);
    assert_eq!(node.counts(), [(0, 3)]);
}

#[test]
fn a_table_is_loaded_on_every_worker_before_rows_are_looked_up() {
    let node = Node::with_events(2);
    node.create("names", 3, &[]);
    for part in 0..30 {
        let name = |id| json!({"id": id, "name": format!("n{id}"), "padding": " ".repeat(2000)}).to_string();
        node.write("names", part % 3, &Vec::from_iter((100 * part..100 * part + 100).map(name)));
    }
    node.write("events", 1, &Vec::from_iter((0..3000).map(|id| json!({"id": id}).to_string())));
    node.deploy(&on(4, &format!(
        "{}CREATE TABLE names (id INT, name STRING) WITH ('connector' = 'kafka', 'topic' = 'names', 'format' = 'json',
           'scan.startup.mode' = 'earliest-offset');
         INSERT INTO results SELECT e.id, name FROM events e LEFT JOIN names FOR SYSTEM_TIME AS OF seen n ON n.id = e.id",
        tables("id INT, seen AS PROCTIME()", BOUNDED, "id INT, name STRING")
    )));
    node.wait_for(|status| status.state == JobState::Finished);
    let expected = (0..3000).map(|id| json!({"id": id, "name": format!("n{id}")}).to_string());
    assert_eq!(sorted(node.values("results")), sorted(expected));
}

#[test]
fn a_job_scales_up_for_a_backlog_and_down_after_it_and_keeps_its_size_through_a_restart() {
    let mut node = Node::with_events(1);
    node.deploy(&format!("SET 'parallelism.max' = '2';{}", count_job("")));
    let (padded, mut written) =
        (Vec::from_iter(events(&[1; 100]).into_iter().map(|each| each + &" ".repeat(9000))), 0);
    while node.status().parallelism == 1 {
        assert!(written < 100_000, "it does not scale up");
        node.processor().pause("job").unwrap();
        (0..30).for_each(|_| node.write("events", 0, &padded));
        written += 3000;
        node.processor().resume("job").unwrap();
        // However fast the job is, by this clock it is slow.
        node.wait_for(|status| {
            node.skip(500);
            status.counts.records_in == written || status.parallelism == 2
        });
    }
    assert!(node.status().scaling.unwrap().starts_with("scaled up from 1 to 2: the backlog"));
    node.restart();
    assert_eq!(node.wait_until_read(written as usize).parallelism, 2);
    let status = node.wait_for(|status| {
        node.skip(1000);
        status.parallelism == 1
    });
    assert!(status.scaling.unwrap().starts_with("scaled down from 2 to 1: no backlog for"));
    node.processor().drain("job").unwrap();
    node.wait_for(|status| status.state == JobState::Finished);
    assert_eq!(node.counts(), [(0, written as i64)]);
}

#[test]
fn explain_says_where_each_operator_runs_and_bad_settings_are_refused() {
    let node = Node::with_events(1);
    let lines = |sql: &str| {
        node.deploy(sql);
        let explained = node.processor().explain("job").unwrap();
        node.processor().delete("job").unwrap();
        Vec::from_iter(
            explained
                .into_iter()
                .flat_map(|operator| operator.details)
                .filter(|line| line.contains("worker")),
        )
    };
    let (shared, combined) = ("the workers share its partitions", "each worker pre-aggregates what it sends");
    assert_eq!(lines(&count_job("")), [""; 0]);
    assert_eq!(
        lines(&on(2, &count_job(""))),
        [shared, "on every worker by (k), behind an exchange", combined]
    );
    let unkeyed = on(2, &count_job("").replace("GROUP BY k,", "GROUP BY"));
    assert_eq!(lines(&unkeyed), [shared, "on one worker: it has no key", combined]);
    let refusal = node.try_deploy("job", &on(0, &count_job("")), false);
    assert!(matches!(refusal, Err(Error::Sql(error)) if error.message.contains("parallelism.default")));
}

#[test]
fn an_update_that_moves_a_row_to_another_worker_leaves_the_right_table() {
    let upserts = |topic: &str| {
        format!(
            "WITH ('connector' = 'upsert-kafka', 'topic' = '{topic}', 'key.format' = 'raw', 'value.format' = 'json')"
        )
    };
    let sql = format!(
        "CREATE TABLE people (id STRING PRIMARY KEY NOT ENFORCED, town STRING) {};
         CREATE TABLE towns (town STRING PRIMARY KEY NOT ENFORCED, land STRING) {};
         CREATE TABLE homes (id STRING PRIMARY KEY NOT ENFORCED, land STRING) {};
         CREATE TABLE firsts (id STRING PRIMARY KEY NOT ENFORCED, town STRING) {};
         INSERT INTO homes SELECT id, land FROM people JOIN towns USING (town);
         INSERT INTO firsts SELECT * FROM people QUALIFY ROW_NUMBER() OVER (PARTITION BY town ORDER BY id) <= 2",
        upserts("people"), upserts("towns"), upserts("homes"), upserts("firsts")
    );
    check_seeds(4, |chance| {
        let moves = Vec::from_iter((0..60).map(|_| (chance.random_range(0..9), chance.random_range(0..5))));
        let row = |&(id, town): &(i32, i32)| format!(r#"{id} => {{"id":"{id}","town":"{town}"}}"#);
        let last = Vec::from_iter(BTreeMap::from_iter(moves.iter().copied()));
        let firsts = last
            .iter()
            .filter(|(id, town)| last.iter().filter(|each| each.1 == *town && each.0 < *id).count() < 2);
        Case::new(&sql)
            .given("people", moves.iter().map(row))
            .given("towns", (0..5).map(|town| format!(r#"{town} => {{"land":"l{town}"}}"#)))
            .expect(
                Expect::Table,
                "homes",
                last.iter().map(|(id, town)| format!(r#"{id} => {{"id":"{id}","land":"l{town}"}}"#)),
            )
            .expect(Expect::Table, "firsts", firsts.map(row))
    });
}

#[test]
fn a_partition_s_rows_are_in_order_again_after_two_exchanges() {
    let sql = format!(
        "CREATE TABLE a (id INT, k INT, seen AS PROCTIME()) {}; CREATE TABLE b (k INT, id INT, previous INT) {};
         CREATE VIEW once AS SELECT * FROM a QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY seen) = 1;
         INSERT INTO b SELECT k, id, LAG(id) OVER (PARTITION BY k ORDER BY seen) FROM once",
        kafka("a"),
        kafka("b")
    );
    Case::new(sql)
        .given("a", (0..60).map(|id| json!({"id": id, "k": id % 3})))
        .expect(
            Expect::Rows,
            "b",
            (0..60).map(|id| json!({"k": id % 3, "id": id, "previous": (id > 2).then(|| id - 3)})),
        )
        .check();
}

/// The module counts under the key `b`.
fn deploy_transform(node: &Node, parallelism: usize, keyed: bool) -> Result<(), Error> {
    let transform = Transform {
        input: "events".into(),
        outputs: vec!["results".into()],
        start: Some(Start::AfterStart(0)),
        parallelism: Some(parallelism),
        keyed,
        ..Transform::default()
    };
    // The value's first letter follows a key of one byte.
    let text = include_str!("obedient.wat").replace("1027", "1028").replace("1026", "1027");
    node.processor()
        .deploy_transform("job", transform, wat::parse_str(text).unwrap(), DeployOptions::default())
        .map(drop)
}

#[test]
fn a_transform_with_state_has_several_workers_only_if_it_keeps_to_each_record_s_key() {
    let node = Node::with_events(2);
    let refusal = deploy_transform(&node, 2, false).unwrap_err().to_string();
    assert!(refusal.contains("runs on one worker") && refusal.contains("--keyed"), "{refusal}");
    assert!(deploy_transform(&node, 65, true).unwrap_err().to_string().contains("from 1 to 64"));
    for (turn, workers) in [1, 4, 3, 2].into_iter().enumerate() {
        deploy_transform(&node, workers, true).unwrap();
        let mut batch = BatchBuilder::default();
        [b"b", b"x"].into_iter().for_each(|key| batch.push(START_MS, Some(key), Some(b"c_"), &[]));
        node.write_batch("events", turn as i32 % 2, batch);
        node.wait_until_read(2 * turn + 2);
    }
    assert_eq!(sorted(node.values("results")), ["c1", "c2", "c3", "c4"]);
    let letters = node.read("job.dead-letter");
    assert_eq!(letters.len(), 4);
    assert!(letters.iter().all(|each| each.key.as_deref() == Some("x") && each.header("logmill.error").contains("is keyed")));
}
