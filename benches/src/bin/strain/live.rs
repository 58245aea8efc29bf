//! Live traffic, whose delays show what other work on the node costs its users.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use logmill_benches::Result;
use logmill_benches::node::Node;
use logmill_benches::process::percentile;
use logmill_benches::wire::{self, Connection};
use logmill_protocol::batch::batches;

const PARTITIONS: i32 = 4;
/// So 10,000 records a second.
const PERIOD: Duration = Duration::from_millis(1);
const RECORDS_A_PERIOD: usize = 10;
const RECORD_BYTES: usize = 1000;
pub const ALONE: Duration = Duration::from_secs(5);
/// Long enough to fill the cache and the journal once.
const WARM_UP: Duration = Duration::from_secs(30);
/// In the place of a time: it is a partition's last record.
const END: u64 = u64::MAX;

/// The p99 in ms of an otherwise idle node.
pub fn alone(node: &Node) -> Result<f64> {
    for_a_while(node, ALONE)
}

/// A virtual machine is slow to touch memory and blocks for the first time.
pub fn warm_up(node: &Node) -> Result<()> {
    for_a_while(node, WARM_UP).map(drop)
}

fn for_a_while(node: &Node, duration: Duration) -> Result<f64> {
    let rest = || {
        std::thread::sleep(duration);
        Ok(())
    };
    Ok(beside(node, rest)?.0)
}

/// The p99 in ms while `work` runs, from when a record is due until a consumer has it. So a stall counts in full.
pub fn beside<T>(node: &Node, work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let (start, is_over, (sent, unanswered)) = (Instant::now(), AtomicBool::new(false), mpsc::channel());
    let topic = format!("live-{}", rand::random::<u32>());
    node.client.ask(&format!("topic create {topic} -p {PARTITIONS}"))?;
    let (writer, reader) = (Connection::open(&node.client.brokers)?, Connection::open(&node.client.brokers)?);
    let mut answers = writer.twin()?;
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| write(writer, &topic, start, &is_over, sent));
        let hearing = scope.spawn(move || unanswered.iter().try_for_each(|()| answers.written()));
        let reading = scope.spawn(|| read(reader, &topic, start));
        let outcome = work();
        is_over.store(true, Ordering::Relaxed);
        writing.join().unwrap().and(hearing.join().unwrap())?;
        Ok((percentile(&mut reading.join().unwrap()?, 99), outcome?))
    })
}

fn write(
    mut connection: Connection,
    topic: &str,
    start: Instant,
    is_over: &AtomicBool,
    sent: mpsc::Sender<()>,
) -> Result<()> {
    let mut send = |partition, time_us: u64| -> Result<()> {
        let value = [&time_us.to_be_bytes()[..], &[0; RECORD_BYTES - size_of::<u64>()]].concat();
        connection.write(topic, [(partition, wire::batch([&value; RECORDS_A_PERIOD]))])?;
        Ok(sent.send(())?)
    };
    let mut due = start.elapsed();
    for partition in (0..PARTITIONS).cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
        due += PERIOD;
        std::thread::sleep(due.saturating_sub(start.elapsed()));
        send(partition, due.as_micros() as u64)?;
    }
    (0..PARTITIONS).try_for_each(|partition| send(partition, END))
}

fn read(mut connection: Connection, topic: &str, start: Instant) -> Result<Vec<f64>> {
    let (mut offsets, mut delays_ms, mut open) = ([0; PARTITIONS as usize], Vec::new(), PARTITIONS);
    while open > 0 {
        connection.read(topic, (0..).zip(offsets))?;
        for (partition, bytes) in connection.records()? {
            for batch in batches(&bytes) {
                let (batch, mut scratch) = (batch?, Vec::new());
                offsets[partition as usize] = batch.end_offset().0;
                let first = batch.records(&mut scratch)?.next().ok_or("a batch is empty")??;
                match u64::from_be_bytes(
                    *first.value.and_then(<[u8]>::first_chunk).ok_or("a record is short")?,
                ) {
                    END => open -= 1,
                    due_us => delays_ms.push((start.elapsed().as_micros() as u64 - due_us) as f64 / 1e3),
                }
            }
        }
    }
    Ok(delays_ms)
}
