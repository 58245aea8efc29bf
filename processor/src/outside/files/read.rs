//! Gives a folder's files to a source as if they were one partition.
//!
//! The list of files is fixed when the job is deployed. An offset is a file's place in it, and then a row's place
//! in the file.

use std::io;

use arrow::datatypes::SchemaRef;
use logmill_broker::{Bounds, Fetched};
use logmill_protocol::batch::BatchBuilder;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{Folder, Source};

use super::Location;
use super::rows::{self, Rows};
use crate::fault::Fault;
use crate::format::DEFAULT_PARTITION;
use crate::log;
use crate::outside::{Folders, Io};
use crate::state::wire::{self, put_bytes, put_unsigned};

/// How many low bits of an offset count the rows of a file.
pub(crate) const FILE_BITS: u32 = 40;
const FETCH_BYTES: usize = 1 << 20;

pub(crate) struct Reader {
    folder: Folder,
    schema: SchemaRef,
    location: Location,
    /// Each with its size.
    files: Vec<(String, u64)>,
    /// With the offset of its next row.
    open: Option<(Offset, Rows)>,
}

impl Reader {
    /// `listed` is what [`Self::listed`] gave when the job was deployed. With none, the folder is listed now.
    pub(crate) fn new(
        source: &Source,
        folder: &Folder,
        listed: Option<&[u8]>,
        io: &Io,
        folders: &Folders,
    ) -> Result<Self, Fault> {
        let location = Location::open(&folder.path, io, folders).map_err(Fault::Fatal)?;
        let files = match listed {
            Some(listed) => read_list(listed)?,
            None => location.list().map_err(Fault::Fatal)?,
        };
        Ok(Self { folder: folder.clone(), schema: source.value_schema.clone(), location, files, open: None })
    }

    pub(crate) fn listed(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (name, size) in &self.files {
            put_bytes(&mut out, name.as_bytes());
            put_unsigned(&mut out, *size);
        }
        out
    }

    pub(crate) fn end(&self) -> Offset {
        Offset((self.files.len() as i64) << FILE_BITS)
    }

    pub(crate) fn fetch(&mut self, from: Offset, now_ms: i64) -> Result<Fetched, Fault> {
        let file = (from.0 >> FILE_BITS) as usize;
        let (batch, has_more) = self.read(file, from, now_ms).map_err(|error| {
            let reason =
                format!("file {} of {} cannot be read: {error}", self.files[file].0, self.folder.path);
            if error.kind() == io::ErrorKind::Other { Fault::Transient(reason) } else { Fault::Fatal(reason) }
        })?;
        let next = if has_more {
            from + i64::from(batch.record_count())
        } else {
            Offset((file as i64 + 1) << FILE_BITS)
        };
        let bounds = Bounds { log_start: Offset(0), last_stable: self.end(), high_watermark: self.end() };
        Ok(Fetched { batches: log::as_fetched(batch, from), next, bounds })
    }

    fn read(&mut self, file: usize, from: Offset, now_ms: i64) -> io::Result<(BatchBuilder, bool)> {
        let ((name, size), mut row, mut batch) = (&self.files[file], Vec::new(), BatchBuilder::default());
        let (mut next, mut rows) = match self.open.take().filter(|(next, _)| *next == from) {
            Some(open) => open,
            None => {
                let source = self.location.file(name, *size).map_err(io::Error::other)?;
                (Offset((file as i64) << FILE_BITS), rows::open(source, &self.folder.format, &self.schema)?)
            }
        };
        let key = partition(name);
        while batch.size() < FETCH_BYTES {
            row.clear();
            if !rows(&mut row)? {
                return Ok((batch, false));
            }
            if next >= from {
                batch.push(now_ms, key.as_deref().map(str::as_bytes), Some(&row), &[]);
            }
            next = next + 1;
        }
        self.open = Some((next, rows));
        Ok((batch, true))
    }
}

/// The reverse of [`Reader::listed`].
fn read_list(listed: &[u8]) -> Result<Vec<(String, u64)>, Fault> {
    let (mut rest, mut files) = (wire::Reader(listed), Vec::new());
    while !rest.0.is_empty() {
        files.push((String::from_utf8_lossy(rest.bytes()?).into_owned(), rest.unsigned()?));
    }
    Ok(files)
}

/// What a file's folders say of its rows, as a JSON object.
fn partition(name: &str) -> Option<String> {
    let text = |escaped| percent_encoding::percent_decode_str(escaped).decode_utf8_lossy().into_owned();
    let pairs = name.rsplit_once('/')?.0.split('/').filter_map(|folder| folder.split_once('='));
    let is_null = |value: &str| value == DEFAULT_PARTITION || value == "__HIVE_DEFAULT_PARTITION__";
    let values = serde_json::Map::from_iter(
        pairs.filter(|(_, value)| !is_null(value)).map(|(name, value)| (text(name), text(value).into())),
    );
    (!values.is_empty()).then(|| serde_json::Value::from(values).to_string())
}
