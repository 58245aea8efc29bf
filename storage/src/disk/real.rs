//! The operating system's files.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{Access, BLOCK_BYTES, Disk, File, Space};
use crate::error::At;
use crate::{Error, Result};

#[cfg(target_os = "linux")]
const DIRECT: i32 = rustix::fs::OFlags::DIRECT.bits() as i32;
#[cfg(not(target_os = "linux"))]
const DIRECT: i32 = 0;

#[derive(Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn File>> {
        let writes = access != Access::ReadDirect;
        let open =
            |flags| OpenOptions::new().read(true).write(writes).create(writes).custom_flags(flags).open(path);
        let file = match open(if access == Access::WriteBuffered { 0 } else { DIRECT }) {
            // Some file systems refuse direct I/O. Syncs make buffered writes just as durable.
            Err(error) if error.kind() == ErrorKind::InvalidInput => open(0),
            opened => opened,
        };
        Ok(Box::new(RealFile { file: file.at("open", path)?, path: path.to_owned() }))
    }

    fn map(&self, path: &Path) -> Result<Bytes> {
        let file = fs::File::open(path).at("open", path)?;
        // SAFETY: the folder is locked, and storage never changes the part of a file that it has mapped.
        Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&file) }.at("map", path)?))
    }

    fn create_folder(&self, path: &Path) -> Result<bool> {
        match fs::create_dir(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map(|()| true).at("create the folder", path),
        }
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names = fs::read_dir(folder).and_then(|entries| entries.map(name).collect());
        let mut names: Vec<String> = names.at("list", folder)?;
        names.sort();
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to).at("rename", from)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.at("remove", path),
        }
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        // The parent of a bare relative name is the empty path.
        fs::File::open(Path::new(".").join(folder)).and_then(|folder| folder.sync_all()).at("sync", folder)
    }

    /// Each sync makes the disk empty its cache, so for many paths one sync of the file system is far quicker.
    #[cfg(target_os = "linux")]
    fn sync_all(&self, root: &Path, files: &[PathBuf], folders: &[PathBuf]) -> Result<()> {
        const SINGLE_SYNCS_MAX: usize = 256;
        /// ext4 and XFS. On some others, such as FUSE, `syncfs` does nothing.
        const TRUSTED_KINDS: [rustix::fs::FsWord; 2] = [0xef53, 0x5846_5342];
        let is_trusted = || rustix::fs::statfs(root).is_ok_and(|found| TRUSTED_KINDS.contains(&found.f_type));
        if files.len() + folders.len() <= SINGLE_SYNCS_MAX || !is_trusted() {
            return super::sync_each(self, files, folders);
        }
        fs::File::open(root).and_then(|root| Ok(rustix::fs::syncfs(root)?)).at("sync", root)
    }

    fn space(&self, folder: &Path) -> Result<Space> {
        let found = rustix::fs::statvfs(folder).map_err(io::Error::from).at("measure", folder)?;
        Ok(Space {
            total_bytes: found.f_blocks * found.f_frsize,
            free_bytes: found.f_bavail * found.f_frsize,
        })
    }

    fn lock(&self, folder: &Path) -> Result<Box<dyn Send>> {
        let handle = fs::File::open(folder).at("open", folder)?;
        match handle.try_lock() {
            Ok(()) => Ok(Box::new(handle)),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(folder.to_owned())),
            Err(TryLockError::Error(error)) => Err(error).at("lock", folder),
        }
    }
}

struct RealFile {
    file: fs::File,
    path: PathBuf,
}

impl File for RealFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> Result<usize> {
        let mut filled = 0;
        // A direct read that ends inside a block has met the end of the file.
        while filled < buffer.len() && filled % BLOCK_BYTES == 0 {
            let position = position + filled as u64;
            match self.file.read_at(&mut buffer[filled..], position) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => filled += outcome.at(format_args!("read byte {position} of"), &self.path)?,
            }
        }
        Ok(filled)
    }

    fn write_at(&self, mut pieces: &mut [IoSlice<'_>], mut position: u64) -> Result<()> {
        IoSlice::advance_slices(&mut pieces, 0);
        while !pieces.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.file, pieces, position))
                .map_err(io::Error::from)
                .and_then(|written| if written == 0 { Err(ErrorKind::WriteZero.into()) } else { Ok(written) })
                .at(format_args!("write byte {position} of"), &self.path)?;
            IoSlice::advance_slices(&mut pieces, written);
            position += written as u64;
        }
        Ok(())
    }

    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().at("measure", &self.path)?.len())
    }

    fn set_size(&self, bytes: u64) -> Result<()> {
        self.file.set_len(bytes).at("resize", &self.path)
    }

    fn allocate(&self, bytes: u64) -> Result<()> {
        let allocated = rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::empty(), 0, bytes);
        let kind = |errno| {
            if errno == rustix::io::Errno::OPNOTSUPP {
                ErrorKind::Unsupported.into()
            } else {
                io::Error::from(errno)
            }
        };
        allocated.map_err(kind).at("set room aside in", &self.path)
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().at("sync", &self.path)
    }
}
