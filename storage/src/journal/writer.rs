//! Writes and syncs one frame. This is the sync that every acknowledgement waits for.

use std::sync::Arc;

use super::FrameSequence;
use super::frame::Frame;
use crate::Result;
use crate::buffer::{Buffer, SLAB_BYTES};
use crate::disk::{Access, BLOCK_BYTES, File, Gather};
use crate::layout::Files;
use crate::reserve::Level;

const MEASURE_EVERY_BYTES: u64 = 256 << 10;

pub(crate) struct Writer {
    files: Arc<Files>,
    salt: u32,
    lend_bytes_min: usize,
    /// The open file, and where its next frame goes. A run starts a file of its own.
    current: Option<(Box<dyn File>, u64)>,
    staging: Buffer,
    /// Until the free room is measured again.
    unmeasured_bytes: u64,
}

impl Writer {
    pub(super) fn new(files: Arc<Files>, salt: u32, lend_bytes_min: usize) -> Self {
        Self {
            staging: files.pool.aligned(0),
            files,
            salt,
            lend_bytes_min,
            current: None,
            unmeasured_bytes: 0,
        }
    }

    fn measure(&mut self, written_bytes: u64) -> Result<Option<u64>> {
        let left = self.unmeasured_bytes.checked_sub(written_bytes);
        self.unmeasured_bytes = left.unwrap_or(MEASURE_EVERY_BYTES);
        left.is_none().then(|| self.files.spare_bytes()).transpose()
    }

    pub(super) fn position(&self) -> Option<u64> {
        self.current.as_ref().map(|(_, position)| *position)
    }
}

pub(crate) struct FrameWrite {
    pub(super) writer: Box<Writer>,
    pub(super) frame: Frame,
    pub(super) sequence: FrameSequence,
    /// The file to move on to first.
    pub(super) new_slot: Option<u32>,
}

pub(crate) enum Written {
    Synced {
        writer: Box<Writer>,
        bytes: u64,
        /// What is left of the reserve, if the frame took some.
        level: Option<Level>,
        /// Now and then: what is free on the journal's disk, with the reserve as it should be.
        spare_bytes: Option<u64>,
    },
    NoRoom(FrameWrite),
}

impl FrameWrite {
    pub fn run(mut self) -> Result<Written> {
        let mut level = None;
        loop {
            match self.attempt() {
                Err(error) if error.is_full() => {}
                outcome => {
                    let (bytes, mut writer) = (outcome?, self.writer);
                    return Ok(Written::Synced { spare_bytes: writer.measure(bytes)?, writer, bytes, level });
                }
            }
            level = self
                .writer
                .files
                .spend_reserve((self.frame.bytes() + BLOCK_BYTES).next_multiple_of(BLOCK_BYTES) as u64)?;
            if level.is_none() {
                return Ok(Written::NoRoom(self));
            }
        }
    }

    fn attempt(&mut self) -> Result<u64> {
        let Self { ref mut writer, ref frame, sequence, new_slot } = *self;
        let Writer { files, salt, lend_bytes_min, current, staging, .. } = &mut **writer;
        if let Some(slot) = new_slot {
            let file = files.disk.open(&files.journal(slot), Access::WriteDirect)?;
            if file.size()? == 0 {
                files.disk.sync_folder(&files.journal_dir)?;
            }
            *current = Some((file, 0));
        }
        let (file, position) = current.as_mut().expect("the first frame names a file");

        let needed = frame.staging_bytes(*lend_bytes_min);
        if needed > staging.capacity() || staging.capacity() > SLAB_BYTES.max(4 * needed) {
            *staging = files.pool.aligned(needed.next_power_of_two());
        }
        let mut gather = Gather::new(staging.room());
        let bytes = frame.lay_out(&mut gather, sequence, *salt, *lend_bytes_min);
        gather.write(&**file, *position)?;
        file.sync()?;
        *position += bytes;
        Ok(bytes)
    }
}
