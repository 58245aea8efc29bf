//! A full disk. A write that finds no room has changed nothing that was promised, so its job is held and tried again.
//!
//! Meanwhile the journal lives on the reserve, and deleted files go at once instead of after a checkpoint. That is
//! safe because the deletion is committed: a start applies it again before the partition serves.

use super::Storage;
use crate::reserve::Level;

#[derive(Default)]
pub(super) struct Room {
    /// `None` while there is room.
    pub full: Option<Level>,
    /// The journal's free room and reserve, as last measured.
    pub spare_bytes: Option<u64>,
    pub may_retry_frame: bool,
    pub may_retry_background: bool,
}

impl Storage {
    /// The owner is to take no new records, and to call [`retry`](Self::retry) now and then.
    pub fn is_full(&self) -> bool {
        self.room.full.is_some()
    }

    /// The rest of the reserve is for votes and deletions alone.
    pub fn is_exhausted(&self) -> bool {
        let is_low = |level: Level| 2 * level.held_bytes <= level.wanted_bytes;
        self.room.full.is_some_and(|level| {
            is_low(level) || self.background.unwritten_bytes() > self.unwritten_bytes_max
        })
    }

    /// The owner is to add no records until a frame is synced. Frames are written in order, so a queue that is
    /// larger than the room that is left would keep out the very deletion that makes room.
    pub fn is_queue_too_long(&self) -> bool {
        let spare_bytes = self.room.spare_bytes.unwrap_or(u64::MAX);
        let left_bytes = spare_bytes.saturating_sub(self.background.unwritten_bytes() as u64);
        self.journal.queued_bytes() as u64 > (left_bytes / 4).max(spare_bytes / 16)
    }

    /// Lets each lane look for room once more.
    pub fn retry(&mut self) {
        (self.room.may_retry_frame, self.room.may_retry_background) = (true, true);
    }

    pub(super) fn note_full(&mut self, level: Level) {
        if self.room.full.replace(level).is_none() {
            let folder = self.files.data_dir.display();
            tracing::error!("the disk of {folder} is full; new records are refused until there is room");
            // So that a checkpoint can free the present file.
            self.journal.end_file();
        }
    }

    pub(super) fn note_room(&mut self) {
        if !self.journal.is_held() && self.room.full.take().is_some() {
            tracing::info!("the disk of {} has room again", self.files.data_dir.display());
        }
    }
}
