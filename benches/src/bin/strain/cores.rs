//! A job over 8 partitions, on one core and on two.

use std::process::Command;
use std::time::{Duration, Instant};

use logmill_benches::Result;
use logmill_benches::node::Node;
use logmill_benches::process::output_of;
use logmill_benches::wire::{self, Connection};

use crate::report;

const PARTITIONS: i32 = 8;
const SENSORS: u64 = 50_000;
const RECORDS_A_BATCH: u64 = 5000;
const ROUNDS: usize = 3;
const SOURCE: &str = "
CREATE TABLE readings (sensor STRING, region STRING, temperature DOUBLE, humidity INT, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '10' SECOND)
WITH ('connector' = 'kafka', 'topic' = 'readings', 'format' = 'json',
  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset');
CREATE TABLE results (sensor STRING, ts TIMESTAMP(3), temperature DOUBLE)
WITH ('connector' = 'kafka', 'topic' = 'results', 'format' = 'json');";
const QUERIES: [(&str, &str); 2] = [
    (
        "window",
        "SELECT sensor, window_start, AVG(temperature) FROM TABLE(TUMBLE(TABLE readings, DESCRIPTOR(ts),
         INTERVAL '1' MINUTE)) GROUP BY sensor, window_start, window_end",
    ),
    ("reshape", "SELECT UPPER(sensor), ts, temperature * 1.8 + 32 FROM readings WHERE humidity < 50"),
];

pub fn measure(binary: &str, millions: u64) -> Result<()> {
    let (node, records) = (Node::start(binary, &[])?, millions * 1_000_000);
    fill(&node, records)?;
    for (name, query) in QUERIES {
        let mut best = [f64::MAX; 2];
        for (cores, turn) in [1, 2].into_iter().cycle().zip(0..2 * ROUNDS) {
            best[cores - 1] =
                best[cores - 1].min(run(&node, &format!("{name}-{turn}"), query, cores, records)?);
        }
        report(&format!("{name}, seconds on one core"), best[0]);
        report(&format!("{name}, seconds on two"), best[1]);
        report(&format!("{name}, times as fast"), best[0] / best[1]);
    }
    Ok(())
}

/// Each sensor reports once a second.
fn fill(node: &Node, records: u64) -> Result<()> {
    let record = |n: u64| {
        let (sensor, ms) = (n * 7919 % SENSORS, n * 1000 / SENSORS);
        let time =
            format!("{:02}:{:02}:{:02}.{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000);
        let (region, temperature, humidity) = (sensor % 20, (n * 31 % 4000) as f64 / 100.0, n % 100);
        format!(
            r#"{{"sensor":"sensor-{sensor}","region":"region-{region}","temperature":{temperature},"humidity":{humidity},"ts":"2025-01-01 {time}"}}"#
        )
    };
    node.client.ask(&format!("topic create readings -p {PARTITIONS}"))?;
    let mut connection = Connection::open(&node.client.brokers)?;
    for (first, partition) in (0..records).step_by(RECORDS_A_BATCH as usize).zip((0..PARTITIONS).cycle()) {
        connection
            .write("readings", [(partition, wire::batch((first..first + RECORDS_A_BATCH).map(record)))])?;
        connection.written()?;
    }
    Ok(())
}

/// All of the node is held to the cores, and the job has a worker for each.
fn run(node: &Node, name: &str, query: &str, cores: usize, records: u64) -> Result<f64> {
    let (list, process) = (format!("0-{}", cores - 1), node.process_id().to_string());
    output_of(Command::new("taskset").args(["--all-tasks", "--pid", "--cpu-list", &list, &process]))?;
    node.client.ask(&format!("topic create results -p {PARTITIONS}"))?;
    let start = Instant::now();
    node.deploy(
        name,
        &format!("SET 'parallelism.default' = '{cores}'; {SOURCE} INSERT INTO results {query};"),
    )?;
    let status = node.status_when(name, |status| status["state"] == "finished")?;
    let seconds = start.elapsed().as_secs_f64();
    output_of(node.job("delete").arg(name))?;
    node.client.ask("topic delete results")?;
    // Its files are removed meanwhile.
    std::thread::sleep(Duration::from_secs(2));
    if status["records_in"] == records && status["late_records"] == 0 && status["dead_letters"] == 0 {
        Ok(seconds)
    } else {
        Err(format!("the job missed records: {status}").into())
    }
}
