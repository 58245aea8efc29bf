//! One file of a store, read by ranges: in order, or wherever the reader of Parquet asks.

use std::io::{self, BufReader};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::file::reader::{ChunkReader, Length};

use crate::outside::Io;
use crate::outside::io::describe;

pub(super) const GONE: &str = "it was removed or cut short after the deploy";

/// If the store cannot be reached, the error's kind is `Other`.
#[derive(Clone)]
pub(super) struct File {
    store: Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
    position: u64,
    io: Io,
}

impl File {
    pub(super) fn new(store: Arc<dyn ObjectStore>, path: Path, size: u64, io: Io) -> Self {
        Self { store, path, size, position: 0, io }
    }

    fn range(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let read = self.io.wait(self.store.get_range(&self.path, range.clone()));
        match read.map_err(io::Error::other)? {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Err(error) if !self.is_gone() => Err(io::Error::other(describe(&error))),
            _ => Err(io::Error::new(io::ErrorKind::NotFound, GONE)),
        }
    }

    /// A store has no error of its own for a range that starts past a file's end.
    fn is_gone(&self) -> bool {
        self.io.wait(self.store.head(&self.path)).is_ok_and(|found| match found {
            Ok(found) => found.size < self.size,
            Err(error) => matches!(error, object_store::Error::NotFound { .. }),
        })
    }
}

impl io::Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.range(self.position..self.size.min(self.position + buffer.len() as u64))?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for File {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(start..start.saturating_add(length as u64))?)
    }
}
