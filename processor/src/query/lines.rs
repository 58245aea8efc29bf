//! What a query tells its reader: one JSON object a line.

use logmill_sql::plan::QueryColumn;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::divert;
use crate::fault::Fault;
use crate::output::{Appended, Destination, Outgoing, Output};

/// Lines go to the reader once there are this many bytes of them, and at the end of each round.
const CHUNK_BYTES: usize = 64 << 10;

/// This is the JSON of the admin API. The last is `End` or `Error`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryEvent {
    Start {
        columns: Vec<QueryColumn>,
        updating: bool,
        notices: Vec<String>,
    },
    /// A row, as an object.
    Insert(Box<RawValue>),
    Retract(Box<RawValue>),
    /// What a job would send to its dead letters or its late rows. A result has no `topic`, and so no place in one.
    Rejected {
        cause: String,
        topic: Option<String>,
        partition: Option<i32>,
        offset: Option<i64>,
    },
    Progress {
        records_in: u64,
        backlog: u64,
    },
    End {},
    Error(String),
}

/// Says whether anybody still reads.
pub(super) type Reader = Box<dyn FnMut(Vec<u8>) -> bool + Send>;

pub(super) struct Lines {
    reader: Reader,
    unsent: Vec<u8>,
    rows_left: u64,
}

impl Lines {
    pub(super) fn new(reader: Reader, rows_max: Option<u64>) -> Self {
        Self { reader, unsent: Vec::new(), rows_left: rows_max.unwrap_or(u64::MAX) }
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows_left == 0
    }

    pub(super) fn tell(&mut self, event: &QueryEvent) {
        serde_json::to_writer(&mut self.unsent, event).expect("every key is a string");
        self.unsent.push(b'\n');
    }

    pub(super) fn flush(&mut self) -> Result<(), Fault> {
        let is_read = self.unsent.is_empty() || (self.reader)(std::mem::take(&mut self.unsent));
        is_read.then_some(()).ok_or_else(|| Fault::Transient("the rows were not read in time".into()))
    }
}

impl Output for Lines {
    fn append(&mut self, destination: Destination, record: Outgoing) -> Result<Appended, Fault> {
        match destination {
            _ if self.is_full() => {}
            Destination::State | Destination::Logs => {}
            Destination::Sink(_) => {
                let start: &[u8] =
                    if record.key == Some(&[1]) { br#"{"retract":"# } else { br#"{"insert":"# };
                self.unsent.extend_from_slice(start);
                self.unsent.extend_from_slice(record.value.unwrap_or_default());
                self.unsent.extend_from_slice(b"}\n");
                self.rows_left -= 1;
            }
            Destination::DeadLetters | Destination::Late => {
                let origin = divert::origin(record.headers);
                self.tell(&QueryEvent::Rejected {
                    cause: divert::cause(record.headers),
                    topic: origin.map(|(_, topic, ..)| topic.to_owned()),
                    partition: origin.map(|(_, _, partition, _)| partition),
                    offset: origin.map(|(.., offset)| offset.0),
                });
            }
        }
        if self.unsent.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        Ok(Appended::Yes)
    }
}
