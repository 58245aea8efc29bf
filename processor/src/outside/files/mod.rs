//! Folders of files, on the node's disk or in an object store.

mod archive;
mod file;
mod location;
mod read;
mod rows;
mod write;

pub use archive::Archive;
pub(super) use location::{Location, is_local};
pub(crate) use read::{FILE_BITS, Reader};
pub(super) use write::Writer;
pub(crate) use write::path_refusal;
