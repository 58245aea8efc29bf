//! A folder or a bucket that a command names, for whole files. Unlike a job's, it may be anywhere.

use bytes::Bytes;
use logmill_broker::Interrupt;

use super::location::{Location, is_local};
use crate::outside::Io;

pub struct Archive(Location);

impl Archive {
    /// A local folder that is missing is made only if `creates`.
    pub fn open(path: &str, creates: bool) -> Result<Self, String> {
        let io = Io::new(Interrupt::default());
        let folder =
            url::Url::parse(path).ok().and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| path.into());
        match is_local(path) {
            true if !creates && !folder.is_dir() => Err("there is no such folder".to_owned()),
            true => Location::below(&folder, ".", &io).map(Self),
            false => Location::below(&folder, path, &io).map(Self),
        }
    }

    pub fn is_empty(&self) -> Result<bool, String> {
        self.0.is_empty()
    }

    /// It is durable when this returns.
    pub fn put(&self, name: &str, contents: Bytes) -> Result<(), String> {
        self.0.publish("", name, "backup", contents)
    }

    pub fn get(&self, name: &str) -> Result<Option<Bytes>, String> {
        self.0.read(name)
    }
}
