//! Writes rows to a topic, a record each.
//!
//! A retraction becomes a tombstone only if its key has had no new row by the next flush. So an update is one
//! record, however far apart its retraction and its insert come.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, MapArray};
use arrow::datatypes::{SchemaRef, TimestampMillisecondType};
use logmill_protocol::batch::Header;
use logmill_sql::plan::{self, Metadata};

use super::{Change, Context, Operator, Rejection, Rows, Verdict};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::format::Encoder;
use crate::output::{Appended, Destination, Outgoing};

/// Past about this much in waiting tombstones, they are written without more delay.
const DELETED_BYTES_MAX: usize = 16 << 20;

/// The metadata of a retracted row.
struct Deleted {
    timestamp_ms: Option<i64>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Deleted {
    fn bytes(&self, key: &[u8]) -> usize {
        let headers =
            self.headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
        2 * size_of::<Self>() + key.len() + headers.sum::<usize>()
    }
}

/// The keys whose tombstones wait for the next flush.
#[derive(Default)]
struct Tombstones {
    by_key: BTreeMap<Vec<u8>, Deleted>,
    bytes: usize,
}

impl Tombstones {
    fn insert(&mut self, key: &[u8], deleted: Deleted) {
        self.bytes += deleted.bytes(key);
        if let Some(old) = self.by_key.insert(key.to_vec(), deleted) {
            self.bytes -= old.bytes(key);
        }
    }

    #[inline]
    fn cancel(&mut self, key: &[u8]) {
        if let Some(old) = self.by_key.remove(key) {
            self.bytes -= old.bytes(key);
        }
    }
}

pub(super) struct Sink {
    plan: plan::Sink,
    destination: Destination,
    encoder: Encoder,
    key_encoder: Option<Encoder>,
    key: Vec<u8>,
    value: Vec<u8>,
    tombstones: Tombstones,
}

impl Sink {
    pub(super) fn new(plan: plan::Sink, place: usize) -> Result<Self, Fault> {
        let new = |schema: &SchemaRef, format| {
            Encoder::new(schema.clone(), format)
                .map_err(|error| Fault::Fatal(format!("table {} cannot be written: {error}", plan.table)))
        };
        let encoder = new(&plan.value_schema, &plan.format)?;
        let key_encoder = plan.key.as_ref().map(|key| new(&key.schema, &key.format)).transpose()?;
        Ok(Self {
            plan,
            destination: Destination::Sink(place),
            encoder,
            key_encoder,
            key: Vec::new(),
            value: Vec::new(),
            tombstones: Tombstones::default(),
        })
    }
}

impl Operator for Sink {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let (values, rest) = rows.batch.columns().split_at(self.plan.value_schema.fields().len());
        let (keys, metadata) = rest.split_at(rest.len() - self.plan.metadata.len());
        let column =
            |wanted| self.plan.metadata.iter().position(|&each| each == wanted).map(|at| &metadata[at]);
        let timestamps =
            column(Metadata::Timestamp).map(|times| times.as_primitive::<TimestampMillisecondType>());
        let header_maps = column(Metadata::Headers).map(|maps| maps.as_map());
        let writer = self.encoder.bind(values)?;
        let key_writer = self.key_encoder.as_ref().map(|keyed| keyed.bind(keys)).transpose()?;
        let mut headers = Vec::new();
        let key_columns = Columns::of(&rows.batch, values.len()..values.len() + keys.len());
        for row in 0..rows.len() {
            let is_insert = rows.change(row) == Change::Insert;
            // The next row replaces this one, so it needs no tombstone.
            if !is_insert
                && row + 1 < rows.len()
                && rows.change(row + 1) == Change::Insert
                && key_columns.row(row, &mut self.key) == key_columns.row(row + 1, &mut self.value)
            {
                continue;
            }
            let key = match key_writer.as_ref().map_or(Ok(None), |writer| writer.record(row, &mut self.key)) {
                Ok(key) => key,
                Err(cause) if is_insert => {
                    context.rejects.push(&rows, row, Verdict::DeadLetter, cause);
                    continue;
                }
                Err(_) => continue,
            };
            headers.clear();
            if let Some(maps) = header_maps.filter(|maps| maps.is_valid(row)) {
                headers.extend(headers_of(maps, row));
            }
            let timestamp_ms = timestamps.filter(|times| times.is_valid(row)).map(|times| times.value(row));
            if is_insert {
                let appended = match writer.record(row, &mut self.value) {
                    Ok(value) => context
                        .output
                        .append(self.destination, Outgoing { timestamp_ms, key, value, headers: &headers })?,
                    Err(cause) => Appended::Refused(cause),
                };
                match appended {
                    Appended::Refused(reason) => {
                        context.rejects.push(&rows, row, Verdict::DeadLetter, reason)
                    }
                    Appended::Yes => {
                        if let Some(key) = key {
                            self.tombstones.cancel(key);
                        }
                        continue;
                    }
                }
            }
            // A row that the topic refused still replaces the one before it.
            if let (Some(key), Some(_)) = (key, &rows.retractions) {
                let deleted = if is_insert {
                    Deleted { timestamp_ms: None, headers: Vec::new() }
                } else {
                    let owned =
                        headers.iter().map(|(name, value)| (name.to_vec(), value.map(<[u8]>::to_vec)));
                    Deleted { timestamp_ms, headers: owned.collect() }
                };
                self.tombstones.insert(key, deleted);
            }
        }
        if self.tombstones.bytes > DELETED_BYTES_MAX { self.flush(context) } else { Ok(()) }
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Fault> {
        for (key, Deleted { timestamp_ms, headers }) in std::mem::take(&mut self.tombstones).by_key {
            let headers = Vec::from_iter(headers.iter().map(|(name, value)| (&name[..], value.as_deref())));
            let record = Outgoing { timestamp_ms, key: Some(&key), value: None, headers: &headers };
            if let Appended::Refused(cause) = context.output.append(self.destination, record)? {
                context.rejects.results.push(Rejection { subject: key, verdict: Verdict::DeadLetter, cause });
            }
        }
        Ok(())
    }
}

fn headers_of(maps: &MapArray, row: usize) -> impl Iterator<Item = Header<'_>> {
    let (names, values) = (maps.keys().as_string::<i32>(), maps.values().as_binary::<i32>());
    let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
    entries.map(|entry| (names.value(entry).as_bytes(), values.is_valid(entry).then(|| values.value(entry))))
}
