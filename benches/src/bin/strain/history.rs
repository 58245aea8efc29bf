//! A long log: a consumer and a job that read all of it beside live traffic, and a restart.

use std::time::Instant;

use logmill_benches::Result;
use logmill_benches::node::Node;
use logmill_benches::wire::{self, Connection};
use logmill_protocol::batch::batches;
use serde_json::Value;

use crate::{live, report, report_memory, report_restart};

const PARTITIONS: i32 = 16;
const RECORD_BYTES: usize = 200;
const RECORDS_A_BATCH: u64 = 2500;
const BATCHES_A_GB: u64 = 1_000_000_000 / (RECORDS_A_BATCH * RECORD_BYTES as u64);
const WRITES_IN_FLIGHT: u64 = 8;
const JOB: &str = "
CREATE TABLE events (k INT, v BIGINT) WITH ('connector' = 'kafka', 'topic' = 'old', 'format' = 'json',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset');
CREATE TABLE sums (k INT, n BIGINT, total BIGINT, PRIMARY KEY (k) NOT ENFORCED)
  WITH ('connector' = 'upsert-kafka', 'topic' = 'sums', 'key.format' = 'json', 'value.format' = 'json');
SET 'table.exec.mini-batch.enabled' = 'true';
INSERT INTO sums SELECT k, COUNT(*), SUM(v) FROM events GROUP BY k;";

pub fn measure(binary: &str, gb: u64) -> Result<()> {
    let mut node = Node::start(binary, &[])?;
    let (records, start) = (gb * BATCHES_A_GB * RECORDS_A_BATCH, Instant::now());
    fill(&node, gb * BATCHES_A_GB)?;
    report("seconds to write", start.elapsed().as_secs_f64());
    report_memory(&node)?;
    report_restart(&mut node, "old", PARTITIONS)?;
    report("live p99 ms, alone", live::alone(&node)?);

    let (p99_ms, seconds) = live::beside(&node, || read_all(&node, records))?;
    report("seconds for a consumer to read all", seconds);
    report("live p99 ms, beside it", p99_ms);

    let start = Instant::now();
    node.deploy("backfill", JOB)?;
    let is_finished = |status: &Value| status["state"] == "finished";
    let (p99_ms, status) = live::beside(&node, || node.status_when("backfill", is_finished))?;
    if status["records_in"].as_u64() < Some(records) || status["dead_letters"] != 0 {
        return Err(format!("the job missed records: {status}").into());
    }
    report("seconds for a job to read all", start.elapsed().as_secs_f64());
    report("live p99 ms, beside it", p99_ms);
    report_memory(&node)
}

fn fill(node: &Node, count: u64) -> Result<()> {
    node.client.ask(&format!("topic create old -p {PARTITIONS}"))?;
    let record =
        |n| format!(r#"{:x<1$}"}}"#, format!(r#"{{"k":{},"v":{n},"text":""#, n % 1000), RECORD_BYTES - 2);
    let (batch, mut connection) =
        (wire::batch((0..RECORDS_A_BATCH).map(record)), Connection::open(&node.client.brokers)?);
    for (turn, partition) in (0..count + WRITES_IN_FLIGHT).zip((0..PARTITIONS).cycle()) {
        if turn < count {
            connection.write("old", [(partition, batch.clone())])?;
        }
        if turn >= WRITES_IN_FLIGHT {
            connection.written()?;
        }
    }
    Ok(())
}

fn read_all(node: &Node, records: u64) -> Result<f64> {
    let (start, mut connection) = (Instant::now(), Connection::open(&node.client.brokers)?);
    let mut offsets = [0; PARTITIONS as usize];
    while offsets.iter().sum::<i64>() < records as i64 {
        connection.read("old", (0..).zip(offsets))?;
        for (partition, bytes) in connection.records()? {
            if let Some(last) = batches(&bytes).last() {
                offsets[partition as usize] = last?.end_offset().0;
            }
        }
    }
    Ok(start.elapsed().as_secs_f64())
}
