//! The file system, as narrow as storage needs it, with a real side and a simulated one.
//!
//! Nothing is durable until it is synced: a file's bytes by [`File::sync`], its name by
//! [`Disk::sync_folder`] on its parent.

mod gather;
mod real;
mod simulated;

use std::io::IoSlice;
use std::path::{Path, PathBuf};

use bytes::Bytes;
pub(crate) use gather::Gather;
pub use real::RealDisk;
pub use simulated::SimulatedDisk;

use crate::Result;

/// Direct I/O moves whole blocks, between addresses and positions that are multiples of this.
pub const BLOCK_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadDirect,
    /// Also reads, and creates the file if it is missing.
    WriteDirect,
    /// Any length at any position. Creates the file if it is missing.
    WriteBuffered,
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn File>>;

    /// A whole file. The part that the caller looks at must not be cut off while the bytes live.
    fn map(&self, path: &Path) -> Result<Bytes>;

    /// Returns whether the folder is new. Its parent must exist.
    fn create_folder(&self, path: &Path) -> Result<bool>;

    /// The names in a folder, sorted.
    fn list(&self, folder: &Path) -> Result<Vec<String>>;

    fn rename(&self, from: &Path, to: &Path) -> Result<()>;

    /// Removes a file, or a folder with all in it. One that is not there is no error.
    fn remove(&self, path: &Path) -> Result<()>;

    fn sync_folder(&self, folder: &Path) -> Result<()>;

    /// Syncs these files and folders, which all lie in `root`.
    fn sync_all(&self, _root: &Path, files: &[PathBuf], folders: &[PathBuf]) -> Result<()> {
        sync_each(self, files, folders)
    }

    fn space(&self, folder: &Path) -> Result<Space>;

    /// Keeps other processes out of the folder until the result is dropped.
    fn lock(&self, folder: &Path) -> Result<Box<dyn Send>>;
}

pub trait File: Send {
    /// Fills `buffer`, or as much of it as the file has, and returns how much.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> Result<usize>;

    fn write_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> Result<()>;

    fn size(&self) -> Result<u64>;

    fn set_size(&self, bytes: u64) -> Result<()>;

    /// Grows a file that is never read to this size, and takes the room for it.
    fn allocate(&self, bytes: u64) -> Result<()>;

    fn sync(&self) -> Result<()>;
}

pub(crate) fn block_start(position: u64) -> u64 {
    position - position % BLOCK_BYTES as u64
}

fn sync_each(disk: &(impl Disk + ?Sized), files: &[PathBuf], folders: &[PathBuf]) -> Result<()> {
    files.iter().try_for_each(|path| disk.open(path, Access::WriteBuffered)?.sync())?;
    folders.iter().try_for_each(|folder| disk.sync_folder(folder))
}

/// Creates a folder and its missing parents, durably.
pub(crate) fn create_folders(disk: &dyn Disk, path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    let created = match disk.create_folder(path) {
        Err(error) if error.is_not_found() => {
            create_folders(disk, parent)?;
            disk.create_folder(path)?
        }
        outcome => outcome?,
    };
    if created { disk.sync_folder(parent) } else { Ok(()) }
}
