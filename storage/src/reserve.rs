//! Room that is set aside in the journal's folder, so that a full disk can still take votes and deletions.

use std::sync::{Mutex, MutexGuard};

use crate::Result;
use crate::disk::{Access, File};
use crate::layout::Files;

/// A small disk gives no more than this part of itself.
const SHARE_OF_DISK: u64 = 16;

#[derive(Default)]
pub(crate) struct Reserve {
    /// The most that is ever set aside.
    bytes_max: u64,
    /// Locked while the file changes.
    turn: Mutex<()>,
}

impl Reserve {
    pub fn new(bytes_max: u64) -> Self {
        Self { bytes_max, turn: Mutex::default() }
    }

    fn wanted_bytes(&self, disk_bytes: u64) -> u64 {
        self.bytes_max.min(disk_bytes / SHARE_OF_DISK)
    }
}

/// How much is set aside, and how much should be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Level {
    pub held_bytes: u64,
    pub wanted_bytes: u64,
}

impl Files {
    fn open_reserve(&self) -> Result<(Box<dyn File>, Level, MutexGuard<'_, ()>)> {
        let turn = self.reserve.turn.lock().expect("no thread panics while it holds the reserve");
        let file = self.disk.open(&self.journal_dir.join("reserve"), Access::WriteBuffered)?;
        let wanted_bytes = self.reserve.wanted_bytes(self.disk.space(&self.journal_dir)?.total_bytes);
        let level = Level { held_bytes: file.size()?, wanted_bytes };
        Ok((file, level, turn))
    }

    /// What is free on the journal's disk, and the reserve as it should be.
    pub fn spare_bytes(&self) -> Result<u64> {
        let space = self.disk.space(&self.journal_dir)?;
        Ok(space.free_bytes + self.reserve.wanted_bytes(space.total_bytes))
    }

    /// Gives so much back to the file system. `None` if there was nothing left.
    pub fn spend_reserve(&self, bytes: u64) -> Result<Option<Level>> {
        let (file, level, _turn) = match self.open_reserve() {
            Err(error) if error.is_full() => return Ok(None),
            opened => opened?,
        };
        let held_bytes = level.held_bytes.saturating_sub(bytes);
        file.set_size(held_bytes)?;
        Ok((level.held_bytes > 0).then_some(Level { held_bytes, ..level }))
    }

    /// Takes as much as is missing and free. A file system that cannot set room aside needs none.
    pub fn fill_reserve(&self) -> Result<Level> {
        let (file, Level { held_bytes, wanted_bytes }, _turn) = self.open_reserve()?;
        let aim = wanted_bytes.min(held_bytes + self.disk.space(&self.journal_dir)?.free_bytes);
        match if aim > held_bytes { file.allocate(aim) } else { file.set_size(aim) } {
            Err(error) if error.is_unsupported() => Ok(Level::default()),
            Err(error) if !error.is_full() => Err(error),
            _ => Ok(Level { held_bytes: file.size()?, wanted_bytes }),
        }
    }
}
