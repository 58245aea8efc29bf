//! Carries an outbox to files.
//!
//! Rows gather in memory until there are enough or they are old enough. The ledger then fixes their range of
//! offsets, before any file is written. A file's name and contents follow from that range alone, so a try after a
//! crash writes the same files.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{Folder, Format, Sink};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Location;
use crate::encoding::RowDecoder;
use crate::fault::Fault;
use crate::format::avro::container;
use crate::log::for_each_record;
use crate::operator::{BATCH_BYTES, BATCH_ROWS};
use crate::outside::{Carrier, Folders, Io, Ledger, Outbox, Stall};
use crate::state::wire::{self, put_bytes, put_signed};

/// What file systems allow a folder's name, and what leaves room within the 1,024 bytes of an object's key.
const NAME_BYTES_MAX: usize = 255;
const PATH_BYTES_MAX: usize = 700;

/// Why a row cannot go into the folder of its partition.
pub(crate) fn path_refusal(path: &[u8]) -> Option<String> {
    (path.len() > PATH_BYTES_MAX || path.split(|byte| *byte == b'/').any(|name| name.len() > NAME_BYTES_MAX))
        .then(|| format!("a partition's folder may have a name of {NAME_BYTES_MAX} bytes, and a path of {PATH_BYTES_MAX}"))
}

pub(in crate::outside) struct Writer {
    folder: Folder,
    schema: SchemaRef,
    location: Location,
    /// `None` until the first delivery, and after one that failed.
    gathered: Option<Gathered>,
}

/// The records of a range of offsets.
struct Gathered {
    start: Offset,
    end: Offset,
    /// By partition: each record after its length.
    records: BTreeMap<Vec<u8>, Vec<u8>>,
    bytes: u64,
    oldest_ms: Option<i64>,
}

impl Gathered {
    fn at(start: Offset) -> Self {
        Self { start, end: start, records: BTreeMap::new(), bytes: 0, oldest_ms: None }
    }

    /// Goes on until it has `bytes_max`, reaches `until`, or has all that is committed.
    fn extend(&mut self, outbox: &Outbox, bytes_max: u64, until: Offset) -> Result<(), Fault> {
        while self.bytes < bytes_max && self.end < until {
            let Some((batches, next)) = outbox.read(self.end)? else { break };
            let mut end = next.min(until);
            for_each_record(&batches, |record| {
                if self.bytes >= bytes_max {
                    end = end.min(record.offset);
                }
                if (self.end..end).contains(&record.offset) {
                    let (path, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
                    if !self.records.contains_key(path) {
                        self.bytes += path.len() as u64;
                        self.records.insert(path.to_vec(), Vec::new());
                    }
                    put_bytes(self.records.get_mut(path).expect("it was just added"), value);
                    self.bytes += value.len() as u64 + 1;
                    self.oldest_ms.get_or_insert(record.timestamp_ms);
                }
                Ok(())
            })?;
            self.end = end;
        }
        Ok(())
    }
}

/// The note is two varints: the offset before which all is in files, and the end of the range being written.
fn note(written: Offset, writing: Offset) -> Vec<u8> {
    let mut note = Vec::new();
    [written, writing].iter().for_each(|offset| put_signed(&mut note, offset.0));
    note
}

/// Starts the name of every file of an outbox.
fn stem(outbox: &Outbox) -> String {
    format!("part-{}", outbox.partition.topic.0.simple())
}

impl Writer {
    pub(in crate::outside) fn new(
        folder: &Folder,
        sink: &Sink,
        io: &Io,
        folders: &Folders,
    ) -> Result<Self, String> {
        let location = Location::open(&folder.path, io, folders)?;
        Ok(Self { folder: folder.clone(), schema: sink.value_schema.clone(), location, gathered: None })
    }

    /// Finishes the range that an earlier try had fixed.
    fn recover(&self, outbox: &Outbox, ledger: &mut dyn Ledger) -> Result<Gathered, Stall> {
        self.location.sweep(&stem(outbox));
        let mut noted = wire::Reader(if ledger.note().is_empty() { &[0, 0] } else { ledger.note() });
        let mut offset = || noted.signed().map(Offset).map_err(Fault::from);
        let (mut gathered, until) = (Gathered::at(offset()?), offset()?);
        gathered.extend(outbox, u64::MAX, until)?;
        if gathered.start < until { self.write(gathered, outbox, ledger) } else { Ok(gathered) }
    }

    fn write(&self, gathered: Gathered, outbox: &Outbox, ledger: &mut dyn Ledger) -> Result<Gathered, Stall> {
        let id = outbox.partition.topic.0;
        let name = format!("{}-{:020}.{}", stem(outbox), gathered.start.0, self.folder.format.name());
        // A node that was paused may wake in the middle of this, while another has gone on to later files.
        let draft = format!("{}.{}", stem(outbox), outbox.client.node_id());
        for (path, records) in gathered.records {
            let contents = self.contents(&records, id.into_bytes())?;
            self.location
                .publish(&String::from_utf8_lossy(&path), &name, &draft, contents.into())
                .map_err(Stall::Target)?;
        }
        ledger.keep(note(gathered.end, gathered.end), Vec::new())?;
        Ok(Gathered::at(gathered.end))
    }

    fn contents(&self, records: &[u8], sync: [u8; 16]) -> Result<Vec<u8>, Fault> {
        let mut rest = wire::Reader(records);
        let records = std::iter::from_fn(|| rest.bytes().ok());
        Ok(match &self.folder.format {
            Format::Avro(options) => container::file(&options.schema, sync, records),
            Format::Parquet => self
                .parquet(records)
                .map_err(|error| Fault::Fatal(format!("Parquet cannot be written: {error}")))?,
            _ => records.fold(Vec::new(), |mut lines, record| {
                lines.extend_from_slice(record);
                lines.push(b'\n');
                lines
            }),
        })
    }

    fn parquet<'a>(
        &self,
        records: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        // Coercion gives lists and maps the names that Parquet's specification asks for.
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_coerce_types(true).build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let mut writer = ArrowWriter::try_new_with_options(Vec::new(), self.schema.clone(), options)?;
        let (mut rows, mut records) = (RowDecoder::new(self.schema.clone()), records.peekable());
        while let Some(record) = records.next() {
            rows.push(&[record]).map_err(Fault::from)?;
            if rows.len() >= BATCH_ROWS || rows.bytes() >= BATCH_BYTES || records.peek().is_none() {
                writer.write(&rows.finish()?)?;
            }
        }
        Ok(writer.into_inner()?)
    }
}

impl Carrier for Writer {
    fn carry(&mut self, outbox: &Outbox, ledger: &mut dyn Ledger, is_last: bool) -> Result<Offset, Stall> {
        let mut gathered = self.gathered.take().map_or_else(|| self.recover(outbox, ledger), Ok)?;
        loop {
            gathered.extend(outbox, self.folder.file_bytes, Offset(i64::MAX))?;
            let waited_ms =
                gathered.oldest_ms.map(|oldest_ms| outbox.client.now().wall_ms.abs_diff(oldest_ms));
            let is_old = waited_ms.is_some_and(|ms| u128::from(ms) >= self.folder.rollover.as_millis());
            let is_full = gathered.bytes >= self.folder.file_bytes;
            let is_due = is_old || is_full || (is_last && gathered.start < gathered.end);
            if !is_due {
                return Ok(self.gathered.insert(gathered).start);
            }
            ledger.keep(note(gathered.start, gathered.end), Vec::new())?;
            gathered = self.write(gathered, outbox, ledger)?;
        }
    }
}
