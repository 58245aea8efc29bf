//! `logmill topic produce`.
//!
//! A thread reads ahead while a request is in flight, and whatever has arrived is the next request. A
//! typed line is therefore sent at once, and a file in full batches.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result, anyhow, ensure};
use logmill_protocol::batch::{Codec, Header};

use super::input::{Entry, Layout, Splitter};
use super::settings;
use super::template::Template;
use crate::kafka::{Client, NewRecord, Producer};
use crate::output::{self, Format, Table, row};
use crate::time;

const CHUNK_BYTES: usize = 64 << 10;
/// When this many wait, the reader does.
const CHUNKS_AHEAD_MAX: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Produce {
    topic: String,
    /// The key of records that have none
    #[arg(short, long)]
    key: Option<String>,
    /// A header for every record; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// Write every record to this partition [default: by key, as Kafka's Java client]
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    /// The time of records that have none [default: now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = timestamp)]
    timestamp: Option<i64>,
    #[arg(short = 'z', long, ignore_case = true, default_value = "none")]
    compression: Compression,
    /// Write an empty value as null, which deletes its key from a compacted topic
    #[arg(short = 'Z', long)]
    tombstone: bool,
    /// The layout of the input: %k key, %v value, %p partition, %d time
    #[arg(short = 'f', long, default_value = r"%v\n")]
    template: Template,
    /// Read whole records, as `consume` prints them
    #[arg(long, conflicts_with = "template")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Compression {
    fn codec(self) -> Codec {
        match self {
            Self::None => Codec::None,
            Self::Gzip => Codec::Gzip,
            Self::Snappy => Codec::Snappy,
            Self::Lz4 => Codec::Lz4,
            Self::Zstd => Codec::Zstd,
        }
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once([':', '=']).ok_or("write NAME:VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn timestamp(text: &str) -> Result<i64, &'static str> {
    time::parse(text.trim_start_matches('@'), time::now_ms())
        .ok_or("write a time such as 2026-01-31T12:00:00Z, 2026-01-31, 1769860800000 or -15m")
}

pub(super) fn run(client: Client, flags: &Produce, format: Format) -> Result<()> {
    let layout = if flags.json { Layout::Json } else { Layout::from_template(flags.template.clone())? };
    let failed = || format!("cannot write to topic {:?}", flags.topic);
    let mut producer = open(client, flags).with_context(failed)?;
    if io::stdin().is_terminal() {
        output::notice("type one record a line; Ctrl-D ends");
    }
    // An empty line means something only as a tombstone for the key of --key.
    let splitter = Splitter::new(layout, flags.tombstone && flags.key.is_some() && !flags.json);
    if let Err(error) = copy(splitter, &mut producer, flags) {
        let count: u64 = producer.written().values().map(|written| written.records).sum();
        return Err(anyhow!("{}: {error:#} (records acknowledged: {count})", failed()));
    }
    let rows = producer.written().iter().map(|(partition, written)| {
        row![flags.topic, partition, written.records, written.first_offset, written.last_offset]
    });
    Table::new(&["topic", "partition", "records", "first_offset", "last_offset"], rows).print(format)
}

fn open(mut client: Client, flags: &Produce) -> Result<Producer> {
    if !client.has_topic(&flags.topic)? {
        client.auto_create(&flags.topic)?;
        output::notice(&format!("created topic {:?}", flags.topic));
    }
    client.choose_partitions(&flags.topic, flags.partition.as_slice())?;
    let message_bytes_max = settings::message_bytes_max(&mut client, &flags.topic)?;
    Producer::new(client, &flags.topic, flags.compression.codec(), message_bytes_max)
}

fn copy(mut splitter: Splitter, producer: &mut Producer, flags: &Produce) -> Result<()> {
    let chunks = read_ahead();
    let mut unflushed_chunks = 0;
    loop {
        // The count keeps a steady stream of empty lines from holding records back.
        let waiting = (unflushed_chunks < CHUNKS_AHEAD_MAX).then(|| chunks.try_recv().ok()).flatten();
        if waiting.is_none() {
            producer.flush()?;
            unflushed_chunks = 0;
        }
        let chunk = waiting.or_else(|| chunks.recv().ok()).transpose().context("cannot read the input")?;
        unflushed_chunks += 1;
        splitter.feed(chunk.as_deref().unwrap_or_default());
        let now_ms = time::now_ms();
        loop {
            match splitter.next(chunk.is_none()).and_then(|entry| checked(entry, producer, flags)) {
                Ok(Some(entry)) => push(producer, &entry, flags, now_ms)?,
                Ok(None) => break,
                Err(error) => {
                    // So that exactly the records before the bad one are written.
                    producer.flush()?;
                    return Err(error.context(splitter.place()));
                }
            }
        }
        if chunk.is_none() {
            return producer.flush();
        }
    }
}

fn checked<'a>(entry: Option<Entry<'a>>, producer: &Producer, flags: &Produce) -> Result<Option<Entry<'a>>> {
    if let Some(partition) = flags.partition.or(entry.as_ref().and_then(|entry| entry.partition)) {
        let count = producer.partition_count();
        ensure!(
            (0..count).contains(&partition),
            "there is no partition {partition}; the last is {}",
            count - 1
        );
    }
    Ok(entry)
}

fn push(producer: &mut Producer, entry: &Entry<'_>, flags: &Produce, now_ms: i64) -> Result<()> {
    let own = entry.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
    let common = flags.headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
    producer.push(&NewRecord {
        partition: flags.partition.or(entry.partition),
        timestamp_ms: entry.timestamp_ms.or(flags.timestamp).unwrap_or(now_ms),
        key: entry.key.as_deref().or(flags.key.as_ref().map(String::as_bytes)),
        value: entry.value.as_deref().filter(|value| !(flags.tombstone && value.is_empty())),
        headers: &own.chain(common).collect::<Vec<Header<'_>>>(),
    })
}

fn read_ahead() -> Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD_MAX);
    std::thread::spawn(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome.map(|count| buffer[..count].to_vec()),
            };
            if sender.send(chunk).is_err() {
                return;
            }
        }
    });
    chunks
}
