use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: String, path: PathBuf, cause: io::Error },
    #[error("{path} is damaged at byte {position}: {what}")]
    Damaged { path: PathBuf, position: u64, what: String },
    #[error("{path} has format version {found}, and this release reads up to {known}; use a newer release")]
    NewerFormat { path: PathBuf, found: u16, known: u16 },
    #[error("{0} is in use by another process")]
    Locked(PathBuf),
    #[error("{manifest} is missing, but {data} holds data; restore the manifest, or use empty folders")]
    NoManifest { manifest: PathBuf, data: PathBuf },
    #[error("{0} is not a data folder: it has no manifest")]
    NotData(PathBuf),
    #[error("{journal} holds no journal for {data}; check journal.dir, and that its disk is mounted")]
    NoJournal { journal: PathBuf, data: PathBuf },
}

impl Error {
    pub(crate) fn damaged(path: &Path, position: u64, what: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), position, what: what.to_string() }
    }

    /// Whether it may be tried again once there is room. A sync never may.
    pub(crate) fn is_full(&self) -> bool {
        let lacks_room = |kind| matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        matches!(self, Self::Io { action, cause, .. } if lacks_room(cause.kind()) && action != "sync")
    }

    pub(crate) fn is_unsupported(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::Unsupported)
    }

    /// Whether the data is gone, as opposed to out of reach for the moment.
    pub(crate) fn is_loss(&self) -> bool {
        let is_unreadable = |cause| rustix::io::Errno::from_io_error(cause) == Some(rustix::io::Errno::IO);
        let is_lost = matches!(self, Self::Io { cause, .. } if is_unreadable(cause));
        is_lost || self.is_not_found() || matches!(self, Self::Damaged { .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

/// Gives an I/O error its path.
pub(crate) trait At<T> {
    fn at(self, action: impl std::fmt::Display, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, action: impl std::fmt::Display, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action: action.to_string(), path: path.to_owned(), cause })
    }
}
