//! A disk in memory that promises no more than POSIX does.
//!
//! At a power cut each unsynced sector, file size and name independently takes its old or its new
//! state, so writes are lost, torn and reordered.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Access, BLOCK_BYTES, Disk, File, Space};
use crate::Result;
use crate::error::At;

const SECTOR_BYTES: usize = 512;
const DEFAULT_CAPACITY_BYTES: u64 = 1 << 40;

/// Clones share one disk. Paths are absolute.
#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Clone, Default)]
struct State {
    names: BTreeMap<PathBuf, Node>,
    synced_names: BTreeMap<PathBuf, Node>,
    files: Vec<Contents>,
    operations: u64,
    fails_at: Option<u64>,
    /// The syncs of files that are to succeed before one fails.
    syncs_left: Option<u64>,
    capacity_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Folder,
    File(usize),
}

#[derive(Clone, Default)]
struct Contents {
    current: Vec<u8>,
    synced: Vec<u8>,
    /// Before this position, `current` is as it was synced.
    changed_from: usize,
    /// Its size, if it has only been allocated.
    blank_bytes: u64,
}

impl SimulatedDisk {
    /// How many writes, syncs and changes of names there have been.
    pub fn operations(&self) -> u64 {
        self.state().operations
    }

    /// Makes the operation with this number, counted from 0, and every later one fail without effect.
    pub fn fail_at(&self, operation: u64) {
        self.state().fails_at = Some(operation);
    }

    /// Makes one sync of a file fail, after so many more. As on Linux, what it was to sync is lost, and the next succeeds.
    pub fn fail_sync(&self, after: u64) {
        self.state().syncs_left = Some(after);
    }

    /// From now on a write that would take the files past this size fails without effect.
    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity_bytes = Some(bytes);
    }

    /// The size of all files that have a name.
    pub fn used_bytes(&self) -> u64 {
        let state = self.state();
        let size = |node: &Node| if let Node::File(file) = node { state.files[*file].size() } else { 0 };
        state.names.values().map(size).sum()
    }

    /// The disk as a new process finds it: all that was written is there, and no more of it is synced.
    pub fn after_kill(&self) -> Self {
        Self(Arc::new(Mutex::new(State {
            operations: 0,
            fails_at: None,
            syncs_left: None,
            ..self.state().clone()
        })))
    }

    /// The disk after a power cut. Seed 0 loses all that was not synced; others keep some of it.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let chance = if seed == 0 { 0.0 } else { [0.1, 0.5, 0.9][random.random_range(0..3)] };
        let mut survives = || random.random_bool(chance);
        let (old, mut new) = (self.state(), State::default());
        new.capacity_bytes = old.capacity_bytes;
        for path in old.names.keys().chain(old.synced_names.keys()).collect::<BTreeSet<_>>() {
            let node = match if survives() { &old.names } else { &old.synced_names }.get(path) {
                Some(_) if !new.is_folder(path.parent()) => continue,
                None => continue,
                Some(Node::Folder) => Node::Folder,
                Some(&Node::File(file)) => {
                    let bytes = old.files[file].remains(&mut survives);
                    new.files.push(Contents {
                        current: bytes.clone(),
                        changed_from: bytes.len(),
                        synced: bytes,
                        blank_bytes: old.files[file].blank_bytes,
                    });
                    Node::File(new.files.len() - 1)
                }
            };
            new.names.insert(path.clone(), node);
        }
        new.synced_names = new.names.clone();
        Self(Arc::new(Mutex::new(new)))
    }

    /// Inverts one bit of a file, as failing media would.
    pub fn flip_bit(&self, path: &Path, position: usize) -> Result<()> {
        let mut state = self.state();
        let file = state.file(path).at("open", path)?;
        let contents = &mut state.files[file];
        contents.current[position] ^= 1;
        contents.synced.get_mut(position).into_iter().for_each(|byte| *byte ^= 1);
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no thread panics while it holds the disk")
    }

    fn change<T>(
        &self,
        action: &str,
        path: &Path,
        change: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> Result<T> {
        let mut state = self.state();
        if state.fails_at.is_some_and(|limit| state.operations >= limit) {
            return Err(io::Error::other("the simulated disk has failed")).at(action, path);
        }
        state.operations += 1;
        change(&mut state).at(action, path)
    }
}

impl Contents {
    fn size(&self) -> u64 {
        self.blank_bytes.max(self.current.len() as u64)
    }

    fn remains(&self, survives: &mut impl FnMut() -> bool) -> Vec<u8> {
        let mut bytes = self.synced.clone();
        if self.current != self.synced {
            if survives() {
                bytes.resize(self.current.len(), 0);
            }
            for (old, new) in bytes.chunks_mut(SECTOR_BYTES).zip(self.current.chunks(SECTOR_BYTES)) {
                let shared = old.len().min(new.len());
                if survives() {
                    old[..shared].copy_from_slice(&new[..shared]);
                }
            }
        }
        bytes
    }
}

impl State {
    fn is_folder(&self, path: Option<&Path>) -> bool {
        path.is_some_and(|path| path.parent().is_none() || self.names.get(path) == Some(&Node::Folder))
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(path) {
            Some(&Node::File(file)) => Ok(file),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn name(&mut self, path: &Path, node: Node) -> io::Result<()> {
        if !self.is_folder(path.parent()) {
            return Err(ErrorKind::NotFound.into());
        }
        self.names.insert(path.to_owned(), node);
        Ok(())
    }

    fn children<'a>(&'a self, folder: &'a Path) -> io::Result<impl Iterator<Item = (&'a PathBuf, &'a Node)>> {
        if !self.is_folder(Some(folder)) {
            return Err(ErrorKind::NotFound.into());
        }
        let below =
            self.names.range(folder.to_owned()..).take_while(move |(path, _)| path.starts_with(folder));
        Ok(below.filter(move |(path, _)| path.parent() == Some(folder)))
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn File>> {
        let found = self.state().file(path);
        let file = match found {
            Err(_) if access != Access::ReadDirect => self.change("create", path, |state| {
                state.name(path, Node::File(state.files.len()))?;
                state.files.push(Contents::default());
                Ok(state.files.len() - 1)
            })?,
            found => found.at("open", path)?,
        };
        Ok(Box::new(SimulatedFile { disk: self.clone(), path: path.to_owned(), file, access }))
    }

    fn map(&self, path: &Path) -> Result<Bytes> {
        let state = self.state();
        Ok(Bytes::copy_from_slice(&state.files[state.file(path).at("open", path)?].current))
    }

    fn create_folder(&self, path: &Path) -> Result<bool> {
        if self.state().is_folder(Some(path)) {
            return Ok(false);
        }
        self.change("create the folder", path, |state| state.name(path, Node::Folder)).map(|()| true)
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>> {
        let state = self.state();
        let names = state.children(folder).at("list", folder)?.filter_map(|(path, _)| path.file_name());
        Ok(names.map(|name| name.to_string_lossy().into_owned()).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.change("rename", from, |state| {
            let node = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
            state.name(to, node)
        })
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.change("remove", path, |state| {
            let below = state
                .names
                .range(path.to_owned()..)
                .map(|(name, _)| name)
                .take_while(|name| name.starts_with(path));
            Vec::from_iter(below.cloned()).iter().for_each(|name| _ = state.names.remove(name));
            Ok(())
        })
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        self.change("sync", folder, |state| {
            let children: Vec<_> =
                state.children(folder)?.map(|(path, node)| (path.clone(), *node)).collect();
            let below = state
                .synced_names
                .range(folder.to_owned()..)
                .map(|(name, _)| name)
                .take_while(|name| name.starts_with(folder));
            let old = Vec::from_iter(below.filter(|name| name.parent() == Some(folder)).cloned());
            old.iter().for_each(|name| _ = state.synced_names.remove(name));
            state.synced_names.extend(children);
            Ok(())
        })
    }

    fn space(&self, _folder: &Path) -> Result<Space> {
        let total_bytes = self.state().capacity_bytes.unwrap_or(DEFAULT_CAPACITY_BYTES);
        Ok(Space { total_bytes, free_bytes: total_bytes.saturating_sub(self.used_bytes()) })
    }

    fn lock(&self, _folder: &Path) -> Result<Box<dyn Send>> {
        // Each simulated process gets a disk of its own, from `after_kill` or `after_power_cut`.
        Ok(Box::new(()))
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    file: usize,
    access: Access,
}

impl SimulatedFile {
    fn assert_aligned(&self, bytes: &[u8], position: u64) {
        let numbers = bytes.as_ptr().addr() | bytes.len() | position as usize;
        let allowed =
            self.access == Access::WriteBuffered || bytes.is_empty() || numbers.is_multiple_of(BLOCK_BYTES);
        assert!(allowed, "direct I/O on {} is not aligned", self.path.display());
    }

    fn check_room(&self, end: u64) -> Result<()> {
        let is_limited = self.disk.state().capacity_bytes.is_some_and(|bytes| bytes < DEFAULT_CAPACITY_BYTES);
        if is_limited && end.saturating_sub(self.size()?) > self.disk.space(&self.path)?.free_bytes {
            return Err(ErrorKind::StorageFull.into()).at("write", &self.path);
        }
        Ok(())
    }

    fn change(&self, action: &str, change: impl FnOnce(&mut Contents)) -> Result<()> {
        self.disk.change(action, &self.path, |state| {
            change(&mut state.files[self.file]);
            Ok(())
        })
    }
}

impl File for SimulatedFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> Result<usize> {
        self.assert_aligned(buffer, position);
        let state = self.disk.state();
        let there = state.files[self.file].current.get(position as usize..).unwrap_or_default();
        let count = there.len().min(buffer.len());
        buffer[..count].copy_from_slice(&there[..count]);
        Ok(count)
    }

    fn write_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> Result<()> {
        pieces.iter().for_each(|piece| self.assert_aligned(piece, position));
        let end = position + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        self.check_room(end)?;
        self.change("write", |Contents { current, changed_from, .. }| {
            let mut start = position as usize;
            *changed_from = start.min(*changed_from);
            for piece in pieces {
                let end = start + piece.len();
                if end > current.len() {
                    current.extend_from_slice(&vec![0; end - current.len()]);
                }
                current[start..end].copy_from_slice(piece);
                start = end;
            }
        })
    }

    fn size(&self) -> Result<u64> {
        Ok(self.disk.state().files[self.file].size())
    }

    fn set_size(&self, bytes: u64) -> Result<()> {
        self.change("resize", |contents| match contents.blank_bytes {
            0 => {
                contents.current.resize(bytes as usize, 0);
                contents.changed_from = contents.changed_from.min(bytes as usize);
            }
            _ => contents.blank_bytes = bytes,
        })
    }

    fn allocate(&self, bytes: u64) -> Result<()> {
        self.check_room(bytes)?;
        self.change("allocate", |contents| contents.blank_bytes = bytes)
    }

    fn sync(&self) -> Result<()> {
        self.disk.change("sync", &self.path, |state| {
            let (contents, fails) = (&mut state.files[self.file], state.syncs_left == Some(0));
            state.syncs_left = state.syncs_left.and_then(|left| left.checked_sub(1));
            if fails {
                contents.current.clone_from(&contents.synced);
                return Err(io::Error::other("the simulated disk has failed"));
            }
            contents.synced.truncate(contents.changed_from);
            contents.synced.extend_from_slice(&contents.current[contents.synced.len()..]);
            contents.changed_from = contents.current.len();
            Ok(())
        })
    }
}
