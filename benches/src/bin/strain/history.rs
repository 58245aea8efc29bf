//! A long log: a consumer and a job that read all of it beside live traffic, and a restart.

use std::time::{Duration, Instant};

use logmill_benches::Result;
use logmill_benches::node::Node;
use logmill_benches::process::percentile;
use logmill_benches::wire::{self, Connection};
use logmill_protocol::batch::batches;
use logmill_storage::disk::{Access, Disk, RealDisk};
use memmap2::MmapMut;

use crate::{live, report, report_memory, report_restart};

const PARTITIONS: i32 = 16;
const RECORD_BYTES: usize = 200;
const RECORDS_A_BATCH: u64 = 2500;
const BATCHES_A_GB: u64 = 1_000_000_000 / (RECORDS_A_BATCH * RECORD_BYTES as u64);
const WRITES_IN_FLIGHT: u64 = 8;
/// A shared disk stalls now and then, whatever the node does.
const ROUNDS: usize = 3;
/// About what a link of 2.5 Gbit carries. A consumer without a pace also takes a core of the node's machine.
const PACED_BYTES_A_SECOND: f64 = 3e8;
const PACED_RECORDS: u64 = 15_000_000;
const FIGURES: [&str; 7] = [
    "live p99 ms, alone",
    "live p99 ms, beside two threads outside the node, which read a file and compute",
    "seconds for a consumer to read all",
    "live p99 ms, beside it",
    "live p99 ms, beside one that reads 300 MB a second",
    "seconds for a job to read all",
    "live p99 ms, beside it",
];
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

    live::warm_up(&node)?;
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let alone_ms = live::alone(&node)?;
        let (consumer_ms, consumer_s) = live::beside(&node, || read_all(&node, records, f64::MAX))?;
        let (paced_ms, _) =
            live::beside(&node, || read_all(&node, records.min(PACED_RECORDS), PACED_BYTES_A_SECOND))?;
        let (job_ms, job_s) = live::beside(&node, || sum_all(&node, &format!("backfill-{round}"), records))?;
        let (control_ms, ()) = live::beside(&node, || keep_machine_busy(&node))?;
        rounds.push([alone_ms, control_ms, consumer_s, consumer_ms, paced_ms, job_s, job_ms]);
    }
    for (place, figure) in FIGURES.into_iter().enumerate() {
        let values = Vec::from_iter(rounds.iter().map(|round| round[place]));
        println!("  {figure}: {:.3}, the median of {values:.3?}", percentile(&mut values.clone(), 50));
    }
    report_memory(&node)
}

/// What any reader of old data takes from the machine, with no work for the node.
fn keep_machine_busy(node: &Node) -> Result<()> {
    const PIECE_BYTES: usize = 1 << 20;
    let path = node.folder.path().join("journal/000000.journal");
    let (file, mut piece) = (RealDisk.open(&path, Access::ReadDirect)?, MmapMut::map_anon(PIECE_BYTES)?);
    let (positions, start) = ((0..file.size()?).step_by(PIECE_BYTES).cycle(), Instant::now());
    let goes_on = || start.elapsed() < live::ALONE;
    std::thread::scope(|scope| {
        scope.spawn(|| while goes_on() {});
        Ok(positions.take_while(|_| goes_on()).try_for_each(|at| file.read_at(&mut piece, at).map(drop))?)
    })
}

fn sum_all(node: &Node, name: &str, records: u64) -> Result<f64> {
    let start = Instant::now();
    node.deploy(name, JOB)?;
    let status = node.status_when(name, |status| status["state"] == "finished")?;
    if status["records_in"].as_u64() < Some(records) || status["dead_letters"] != 0 {
        return Err(format!("the job missed records: {status}").into());
    }
    Ok(start.elapsed().as_secs_f64())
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

fn read_all(node: &Node, records: u64, bytes_a_second: f64) -> Result<f64> {
    let (start, mut connection) = (Instant::now(), Connection::open(&node.client.brokers)?);
    let mut offsets = [0; PARTITIONS as usize];
    while offsets.iter().sum::<i64>() < records as i64 {
        let due = offsets.iter().sum::<i64>() as f64 * RECORD_BYTES as f64 / bytes_a_second;
        std::thread::sleep(Duration::from_secs_f64(due).saturating_sub(start.elapsed()));
        connection.read("old", (0..).zip(offsets))?;
        for (partition, bytes) in connection.records()? {
            if let Some(last) = batches(&bytes).last() {
                offsets[partition as usize] = last?.end_offset().0;
            }
        }
    }
    Ok(start.elapsed().as_secs_f64())
}
