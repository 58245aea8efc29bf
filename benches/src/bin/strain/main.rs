//! What hurts in production, each at the sizes given. `docs/performance.md` has the method.
//!
//! ```sh
//! cargo build --release --workspace --bins && cd target/release
//! ./strain ./logmill history 2 20              # GB of old data
//! ./strain ./logmill connections 500 5000
//! ./strain ./logmill partitions 5000 50000
//! ./strain ./logmill cores 40                  # millions of records
//! ```

mod cores;
mod history;
mod live;

use std::time::Instant;

use logmill_benches::Result;
use logmill_benches::node::Node;
use logmill_benches::process::{cpu_seconds, memory_mib};
use logmill_benches::wire::{self, Connection};

const PARTITIONS_A_TOPIC: i32 = 5000;
const CONNECTION_ROUNDS: i64 = 20;

fn report(figure: &str, value: f64) {
    println!("  {figure}: {value:.3}");
}

fn report_memory(node: &Node) -> Result<()> {
    memory_mib(node.process_id(), "VmHWM").map(|mib| println!("  peak MiB of memory: {mib}"))
}

fn write_to_all(node: &Node, topic: &str, partitions: i32) -> Result<()> {
    let (batch, mut connection) =
        (wire::batch([r#"{"k":0,"v":0}"#]), Connection::open(&node.client.brokers)?);
    connection.write(topic, (0..partitions).map(|index| (index, batch.clone())))?;
    connection.written()
}

/// From `kill -9` until each partition of a topic has acknowledged a write.
fn report_restart(node: &mut Node, topic: &str, partitions: i32) -> Result<()> {
    let start = Instant::now();
    node.crash_and_restart()?;
    write_to_all(node, topic, partitions)?;
    report("seconds to restart", start.elapsed().as_secs_f64());
    Ok(())
}

/// Half of the connections each write a record a round. The other half all wait for one partition, and get one a round.
fn connections(binary: &str, count: u64) -> Result<()> {
    let node = Node::start(binary, &[])?;
    node.client.ask("topic create orders -p 16").and_then(|_| node.client.ask("topic create news"))?;
    let (start, batch) = (Instant::now(), wire::batch([[0; 200]]));
    let open = || (0..count / 2).map(|_| Connection::open(&node.client.brokers)).collect::<Result<Vec<_>>>();
    let (mut writers, mut readers) = (open()?, open()?);
    write_to_all(&node, "orders", 16)?;
    report("seconds to connect", start.elapsed().as_secs_f64());

    let before = cpu_seconds(node.process_id())?;
    for round in 0..CONNECTION_ROUNDS {
        readers.iter_mut().try_for_each(|reader| reader.read("news", [(0, round)]))?;
        for (writer, partition) in writers.iter_mut().zip((0..16).cycle()) {
            writer.write("orders", [(partition, batch.clone())])?;
        }
        writers.iter_mut().try_for_each(Connection::written)?;
        write_to_all(&node, "news", 1)?;
        for reader in &mut readers {
            reader.records()?.pop().filter(|(_, bytes)| !bytes.is_empty()).ok_or("a reader got nothing")?;
        }
    }
    let requests = count as f64 * CONNECTION_ROUNDS as f64;
    report("CPU microseconds a request", (cpu_seconds(node.process_id())? - before) * 1e6 / requests);
    report_memory(&node)?;
    live::warm_up(&node)?;
    report("live p99 ms, while they are idle", live::alone(&node)?);
    Ok(())
}

/// The first checkpoint makes each partition's files, and a clean stop waits for it.
fn partitions(binary: &str, count: u64) -> Result<()> {
    let mut node = Node::start(binary, &[])?;
    let topics = Vec::from_iter((0..count.div_ceil(PARTITIONS_A_TOPIC as u64)).map(|n| format!("wide-{n}")));
    let start = Instant::now();
    for topic in &topics {
        node.client.ask(&format!("topic create {topic} -p {PARTITIONS_A_TOPIC}"))?;
        write_to_all(&node, topic, PARTITIONS_A_TOPIC)?;
    }
    report("seconds to create and write to all", start.elapsed().as_secs_f64());
    report_memory(&node)?;
    report_restart(&mut node, &topics[0], PARTITIONS_A_TOPIC)?;
    topics.iter().try_for_each(|topic| write_to_all(&node, topic, PARTITIONS_A_TOPIC))?;
    let start = Instant::now();
    node.stop()?;
    report("seconds to stop", start.elapsed().as_secs_f64());
    report_restart(&mut node, &topics[0], PARTITIONS_A_TOPIC)?;
    live::warm_up(&node)?;
    report("live p99 ms", live::alone(&node)?);
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let usage = "usage: strain BINARY history|connections|partitions|cores SIZE...";
    let [binary, kind, sizes @ ..] = &arguments[..] else { return Err(usage.into()) };
    let measure = match kind.as_str() {
        "history" => history::measure,
        "connections" => connections,
        "partitions" => partitions,
        "cores" => cores::measure,
        _ => return Err(usage.into()),
    };
    sizes.iter().try_for_each(|size| {
        println!("{kind} {size}");
        measure(binary, size.parse()?)
    })
}
