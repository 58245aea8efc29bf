//! The parcels that wait for one worker's next stages. A stage may give any number of rows, so those beyond the
//! inbox's share of memory wait in a file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::{Address, Cargo};
use crate::fault::Fault;
use crate::state::Pool;
use crate::threads::lock;

/// Or the worker's share of the budget for state, if that is less.
const MEMORY_BYTES_MAX: usize = 64 << 20;

pub(crate) struct Inbox {
    folder: PathBuf,
    room_bytes: usize,
    disk_bytes: usize,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    parcels: Vec<(Address, Sealed)>,
    memory_bytes: usize,
    /// It has no name, and goes with the last parcel in it.
    file: Option<Arc<File>>,
    file_bytes: u64,
}

/// A parcel's cargo, not yet looked at.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Sealed {
    Plain(Cargo),
    Packed(Bytes),
    Spilled { file: Arc<File>, start: u64, bytes: usize },
}

impl Sealed {
    fn memory_bytes(&self) -> usize {
        match self {
            Self::Plain(cargo) => cargo.memory_bytes(),
            Self::Packed(bytes) => bytes.len(),
            Self::Spilled { .. } => 0,
        }
    }

    fn packed(self) -> Result<Bytes, Fault> {
        match self {
            Self::Plain(cargo) => cargo.pack(),
            Self::Packed(bytes) => Ok(bytes),
            Self::Spilled { file, start, bytes } => {
                let mut packed = vec![0; bytes];
                let read = file.read_exact_at(&mut packed, start);
                read.map_err(|error| {
                    Fault::Transient(format!("rows that waited on disk cannot be read: {error}"))
                })?;
                Ok(packed.into())
            }
        }
    }

    pub(super) fn open(self) -> Result<Cargo, Fault> {
        match self {
            Self::Plain(cargo) => Ok(cargo),
            other => Cargo::unpack(&other.packed()?),
        }
    }
}

impl Inbox {
    pub(crate) fn new(pool: &Pool, folder: &Path) -> Self {
        let (room_bytes, disk_bytes) = (pool.share_bytes().min(MEMORY_BYTES_MAX), pool.limits.disk_bytes);
        Self { folder: folder.to_owned(), room_bytes, disk_bytes, waiting: Mutex::default() }
    }

    pub(crate) fn put(&self, address: Address, cargo: Cargo) -> Result<(), Fault> {
        self.keep(address, Sealed::Plain(cargo))
    }

    /// For what [`Cargo::pack`] gave.
    pub(crate) fn put_packed(&self, address: Address, packed: Bytes) -> Result<(), Fault> {
        self.keep(address, Sealed::Packed(packed))
    }

    fn keep(&self, address: Address, mut sealed: Sealed) -> Result<(), Fault> {
        let (bytes, mut waiting) = (sealed.memory_bytes(), lock(&self.waiting));
        if waiting.memory_bytes + bytes <= self.room_bytes {
            waiting.memory_bytes += bytes;
        } else {
            sealed = self.spill(&sealed.packed()?, &mut waiting)?;
        }
        waiting.parcels.push((address, sealed));
        Ok(())
    }

    fn spill(&self, packed: &[u8], waiting: &mut Waiting) -> Result<Sealed, Fault> {
        let (start, limit) = (waiting.file_bytes, self.disk_bytes);
        waiting.file_bytes += packed.len() as u64;
        if waiting.file_bytes > limit as u64 {
            return Err(Fault::Fatal(format!(
                "one fetch of records gave a worker more bytes of rows than job.state.disk.bytes, which is {limit}; \
                 raise that, or run the job on one worker"
            )));
        }
        let write = |file: &mut Option<Arc<File>>| {
            if file.is_none() {
                std::fs::create_dir_all(&self.folder)?;
                *file = Some(Arc::new(tempfile::tempfile_in(&self.folder)?));
            }
            let file = file.clone().expect("it was just made");
            file.write_all_at(packed, start).map(|()| Sealed::Spilled { file, start, bytes: packed.len() })
        };
        write(&mut waiting.file).map_err(|error| {
            Fault::Transient(format!("rows cannot wait in {}: {error}", self.folder.display()))
        })
    }

    /// A stage's parcels, each sender's in the order in which it sent them.
    pub(super) fn take(&self, stage: usize) -> Vec<(Address, Sealed)> {
        let mut waiting = lock(&self.waiting);
        let taken = Vec::from_iter(waiting.parcels.extract_if(.., |(address, _)| address.stage == stage));
        waiting.memory_bytes -= taken.iter().map(|(_, sealed)| sealed.memory_bytes()).sum::<usize>();
        if waiting.parcels.is_empty() {
            (waiting.file, waiting.file_bytes) = (None, 0);
        }
        taken
    }
}
