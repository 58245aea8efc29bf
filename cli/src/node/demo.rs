//! `logmill demo`: a node with sensor readings going in and a job's results coming out.
//!
//! Both go through the Kafka port, as an application's would.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use logmill_broker::Protocol;
use logmill_protocol::batch::Codec;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::companions::Companions;
use super::{Flags, Running};
use crate::kafka::{Client, Consumer, Cursor, Isolation, NewRecord, Producer};
use crate::position::Position;
use crate::target::{HTTP_DEFAULT, KAFKA_DEFAULT};
use crate::{output, time};

const JOB: &str = "demo";
const SQL: &str = include_str!("../../../examples/demo.sql");
const INPUT: &str = "readings";
const OUTPUT: &str = "temperatures";
/// Each with its usual temperature.
const SENSORS: [(&str, f64); 3] = [("boiler", 70.0), ("freezer", -18.0), ("greenhouse", 26.0)];
const READING_INTERVAL_MS: i64 = 100;
/// As in the job.
const WINDOW_MS: i64 = 5000;
const BATCH_BYTES_MAX: usize = 16 << 10;
/// The sink's columns, each with its width.
const COLUMNS: [(&str, usize); 6] =
    [("window_start", 21), ("deviceId", 12), ("readings", 10), ("lowest", 8), ("mean", 8), ("highest", 0)];

#[derive(clap::Args)]
pub(crate) struct DemoFlags {
    /// Run a cluster of this many processes, on consecutive ports
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=9))]
    nodes: u16,
    #[command(flatten)]
    node: Flags,
}

pub(crate) fn run(DemoFlags { nodes, node: mut flags }: DemoFlags) -> Result<()> {
    ensure!(nodes == 1 || flags.seeds.is_empty(), "--nodes makes a cluster of its own; leave --seeds out");
    let scratch;
    let folder = match &flags.data_dir {
        Some(given) => given.clone(),
        None => {
            scratch = tempfile::TempDir::with_prefix("logmill-demo-")
                .context("cannot make a scratch folder; name a folder with --data-dir")?;
            scratch.path().to_owned()
        }
    };
    let scratch_used = flags.data_dir.is_none();
    let (mut companions, data_dir) = match nodes {
        1 => (Companions::default(), folder.clone()),
        _ => (Companions::start(&mut flags, nodes, &folder)?, folder.join(format!("node-{}", flags.node_id))),
    };
    let others = companions.process_ids();
    super::run(&flags, &data_dir, companions.failure(flags.node_id, &folder), async |node| {
        // Closing the terminal must remove the folder too.
        let mut hang_up = signal(SignalKind::hangup())?;
        let (ended, end) = oneshot::channel();
        std::thread::spawn(move || ended.send(play(&node, scratch_used, &others)));
        tokio::select! {
            outcome = end => outcome?,
            _ = hang_up.recv() => Ok(()),
        }
    })
}

/// `others` are the processes of the other nodes.
fn play(node: &Running, scratch_used: bool, others: &[u32]) -> Result<()> {
    let is_open =
        !node.client.settings().enforces_acls() && node.client.listeners()[0].protocol == Protocol::PLAINTEXT;
    ensure!(
        is_open,
        "the demo is an anonymous client; leave super.users out, and put a PLAINTEXT listener first"
    );
    while node.client.nodes().len() <= others.len() && !node.client.is_stopped() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let scheme =
        if node.client.settings().http(node.client.listeners()).tls.is_some() { "https" } else { "http" };
    let (kafka, http) = (reachable(node.kafka), format!("{scheme}://{}", reachable(node.http)));
    let seeds = [kafka.parse().map_err(anyhow::Error::msg)?];
    let mut client = Client::connect(&seeds, Default::default())?;
    crate::topic::ensure_exists(&mut client, INPUT)?;
    node.processor
        .deploy(JOB, SQL, &BTreeMap::new(), &BTreeMap::new(), Default::default())
        .context("cannot deploy the demo's job")?;
    let inputs = client.choose_partitions(INPUT, &[])?;
    let partitions = client.choose_partitions(OUTPUT, &[])?;
    let ends = client.offsets(OUTPUT, &partitions, Position::END, Isolation::Committed)?;
    let cursor = |(partition, next)| Cursor { topic: OUTPUT.to_owned(), partition, next, end: None };
    let mut consumer = Consumer::new(client, ends.into_iter().map(cursor).collect(), Isolation::Committed);
    let mut producer =
        Producer::new(Client::connect(&seeds, Default::default())?, INPUT, Codec::None, BATCH_BYTES_MAX)?;

    output::write(introduction(&kafka, &http, scratch_used, others).as_bytes())?;
    output::line(&line(|name| name.replace('_', "-").to_uppercase()))?;
    // The sensors start two windows ago, so that there is a result to show at once.
    let mut next_ms = (time::now_ms() / WINDOW_MS - 2) * WINDOW_MS;
    loop {
        // After a suspend they do not make up for all the time that was lost.
        next_ms = next_ms.max(time::now_ms() - 4 * WINDOW_MS);
        while next_ms <= time::now_ms() {
            for (sensor, partition) in SENSORS.iter().zip(inputs.iter().cycle()) {
                measure(&mut producer, *sensor, *partition, next_ms)?;
            }
            next_ms += READING_INTERVAL_MS;
        }
        producer.flush()?;
        // The poll's wait paces the loop.
        let _ = consumer.poll(|_, record| {
            let result: Value = serde_json::from_slice(record.value.unwrap_or_default()).unwrap_or_default();
            let cell =
                |name: &str| result[name].as_str().map_or_else(|| result[name].to_string(), str::to_owned);
            output::line(&line(cell)).map(ControlFlow::Continue)
        })?;
        output::ensure_open()?;
    }
}

fn measure(producer: &mut Producer, (name, usual): (&str, f64), partition: i32, time_ms: i64) -> Result<()> {
    let drift = 2.0 * (time_ms as f64 / 10_000.0 + usual).sin();
    let temperature = ((usual + drift + rand::random_range(-1.0..1.0)) * 10.0).round() / 10.0;
    let reading = json!({"deviceId": name, "temperature": temperature, "eventTs": time::show(time_ms)});
    producer.push(&NewRecord {
        partition: Some(partition),
        timestamp_ms: time_ms,
        key: Some(name.as_bytes()),
        value: Some(reading.to_string().as_bytes()),
        headers: &[],
    })
}

fn line(cell: impl Fn(&str) -> String) -> String {
    COLUMNS.iter().map(|&(name, width)| format!("{:width$}", cell(name))).collect()
}

fn reachable(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address.to_string()
}

fn introduction(kafka: &str, http: &str, scratch_used: bool, others: &[u32]) -> String {
    // As it was typed, since after `cargo run` the binary is not on the path.
    let logmill = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
    let flag = |name, value: &str, default| {
        if value == default { String::new() } else { format!(" {name} {value}") }
    };
    let (brokers, admin) = (
        flag("--brokers", kafka, KAFKA_DEFAULT),
        flag("--admin", http.trim_start_matches("http://"), HTTP_DEFAULT),
    );
    let ending = if scratch_used { " and removes its data" } else { "" };
    let cluster = others.last().map_or(String::new(), |last| {
        let survives = if others.len() > 1 {
            format!("  kill -9 {last}  # another node; the results go on\n")
        } else {
            String::new()
        };
        format!("  {logmill} cluster nodes{admin}\n{survives}")
    });
    format!(
        "
Logmill serves any Kafka client on {kafka}. Three sensors write to the topic `{INPUT}`.
A SQL job (examples/demo.sql) sums them up every five seconds, into the topic `{OUTPUT}`.

Open the console at {http}/, or try these in another terminal:
  {logmill} job status {JOB}{admin}
  {logmill} sql --topic {INPUT} 'SELECT * FROM {INPUT} LIMIT 5'{admin}
  {logmill} topic consume {INPUT} -n 3{brokers}
  echo 'not JSON' | {logmill} topic produce {INPUT}{brokers}
  {logmill} topic consume {JOB}.dead-letter -n 1{brokers}
  {logmill} job deploy examples/alerts.sql --param limit=72{admin}
{cluster}
Ctrl-C ends the demo{ending}. `{logmill} start` runs a node to keep.

"
    )
}
