//! `logmill storage`: looks into the data folder of a node that is stopped.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use logmill_broker::folder::{Folder, Whereabouts};
use logmill_protocol::batch::{Batch, Marker};
use logmill_storage::disk::RealDisk;
use serde_json::{Value, json};

use crate::output::{self, Format, Report, Table, row};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check every checksum; exits with 1 if anything is damaged
    Verify {
        #[command(flatten)]
        choice: Choice,
        /// How to print the result
        #[arg(long, env = "LOGMILL_FORMAT", ignore_case = true, default_value = "table")]
        format: Format,
    },
    /// Print each batch as a line of JSON, also markers, aborted ones and those in the journal
    Dump {
        #[command(flatten)]
        choice: Choice,
        /// Also print the records
        #[arg(long)]
        records: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// The node's data folder
    #[arg(long, env = "LOGMILL_DATA_DIR", value_name = "DIR", default_value = crate::node::DATA_DIR_DEFAULT)]
    data_dir: PathBuf,
    /// The node's journal.dir, if it has one
    #[arg(long, env = "LOGMILL_JOURNAL_DIR", value_name = "DIR")]
    journal_dir: Option<PathBuf>,
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this partition
    #[arg(long, requires = "topic")]
    partition: Option<i32>,
}

impl Choice {
    fn scan(&self, visit: impl FnMut(&Whereabouts, &Batch<'_>) -> bool) -> Result<Vec<String>> {
        let journal_dir = self.journal_dir.clone().unwrap_or_else(|| self.data_dir.join("journal"));
        let folder =
            Folder::open(Arc::new(RealDisk), &self.data_dir, &journal_dir).map_err(|cause| anyhow!(cause))?;
        if let Some(topic) = &self.topic {
            ensure!(folder.has_topic(topic), "{} has no topic {topic}", self.data_dir.display());
        }
        let chosen = |topic: &str, index| {
            self.topic.as_ref().is_none_or(|only| only == topic)
                && self.partition.is_none_or(|only| only == index)
        };
        Ok(folder.scan(chosen, visit))
    }
}

pub(crate) fn run(command: Command) -> Result<()> {
    let faults = match command {
        Command::Verify { choice, format } => {
            let (mut batches, mut records, mut bytes) = (0u64, 0i64, 0);
            let faults = choice.scan(|_, batch| {
                (batches, records, bytes) =
                    (batches + 1, records + i64::from(batch.record_count()), bytes + batch.size());
                true
            })?;
            let fields =
                vec![("sound_batches", batches.into()), ("records", records.into()), ("bytes", bytes.into())];
            let tables = vec![("damage", Table::new(&["fault"], faults.iter().map(|fault| row![fault])))];
            Report { fields, tables }.print(format)?;
            faults
        }
        Command::Dump { choice, records } => {
            let mut printed = Ok(());
            let faults = choice.scan(|place, batch| {
                printed = describe(place, batch, records).and_then(|line| output::json(&line));
                printed.is_ok()
            })?;
            printed.map(|()| faults)?
        }
    };
    match &faults[..] {
        [] => Ok(()),
        [only] => Err(anyhow!("{only}")),
        [first, more @ ..] => Err(anyhow!("{first}; and {} more faults", more.len())),
    }
}

fn describe(place: &Whereabouts, batch: &Batch<'_>, with_records: bool) -> Result<Value> {
    let mut line = json!({
        "topic": place.topic,
        "partition": place.partition,
        "offset": batch.base_offset(),
        "last_offset": batch.end_offset().0 - 1,
        "count": batch.record_count(),
        "bytes": batch.size(),
        "leader_epoch": batch.leader_epoch(),
        "producer_id": batch.producer().map(|producer| producer.id),
        "producer_epoch": batch.producer().map(|producer| producer.epoch),
        "transactional": batch.is_transactional(),
        "marker": Marker::from_batch(batch).map(|marker| format!("{:?}", marker.outcome).to_lowercase()),
        "file": place.segment.as_ref().map_or("journal".into(), |path| path.to_string_lossy()),
    });
    if with_records && !batch.is_control() {
        let (mut scratch, mut records) = (Vec::new(), Vec::new());
        for record in batch.records(&mut scratch)? {
            records.push(serde_json::to_value(crate::topic::json::printed(
                place.topic,
                place.partition,
                &record?,
            ))?);
        }
        line["records"] = records.into();
    }
    Ok(line)
}
