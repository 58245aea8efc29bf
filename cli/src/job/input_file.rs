//! A file that `job run` reads in place of a topic.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use logmill_processor::offline::Rest;
use logmill_protocol::batch::BatchBuilder;

use crate::time;
use crate::topic::input::{Layout, Splitter};

const CHUNK_BYTES: u64 = 1 << 20;

pub(super) struct InputFile {
    path: PathBuf,
    file: File,
    splitter: Splitter,
}

impl InputFile {
    pub(super) fn open(path: &Path, layout: Layout) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), file, splitter: Splitter::new(layout, false) })
    }

    /// Adds the records that end in the file's next chunk.
    pub(super) fn read(&mut self, batch: &mut BatchBuilder) -> Result<Rest> {
        let (mut chunk, now_ms) = (Vec::new(), time::now_ms());
        let read = (&self.file).take(CHUNK_BYTES).read_to_end(&mut chunk);
        read.with_context(|| format!("cannot read {}", self.path.display()))?;
        let has_ended = (chunk.len() as u64) < CHUNK_BYTES;
        self.splitter.feed(&chunk);
        loop {
            let entry = match self.splitter.next(has_ended) {
                Ok(Some(entry)) => entry,
                Ok(None) => return Ok(if has_ended { Rest::Nothing } else { Rest::Waiting }),
                Err(error) => {
                    return Err(error.context(format!("{}, {}", self.path.display(), self.splitter.place())));
                }
            };
            let headers =
                Vec::from_iter(entry.headers.iter().map(|(name, value)| (&name[..], value.as_deref())));
            batch.push(
                entry.timestamp_ms.unwrap_or(now_ms),
                entry.key.as_deref(),
                entry.value.as_deref(),
                &headers,
            );
        }
    }
}
