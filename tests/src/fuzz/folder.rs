//! A data folder with one file replaced. The first byte of an input says whether its checksums are put right.

use std::io::IoSlice;
use std::sync::{Arc, LazyLock};

use logmill_broker::folder::Folder;
use logmill_storage::disk::{Access, Disk, SimulatedDisk};

use super::frames::Node;

const MANIFEST: &str = "/data/manifest";
const JOURNAL: &str = "/data/journal/000000.journal";
const FRAME_HEADER_BYTES: usize = 32;

/// A folder with all in its journal, and one with all in a checkpoint.
static FOLDERS: LazyLock<[SimulatedDisk; 2]> = LazyLock::new(|| {
    let disk = SimulatedDisk::default();
    let mut node = Node::start(disk.clone());
    node.fill();
    let journaled = disk.after_kill();
    node.0.door().stop();
    while !node.0.has_stopped() {
        node.round();
    }
    [journaled, disk]
});

fn read(disk: &SimulatedDisk, path: &str) -> Vec<u8> {
    disk.map(path.as_ref()).unwrap().into()
}

fn open_with(base: &SimulatedDisk, path: &str, contents: &[u8]) {
    let disk = base.after_kill();
    let file = disk.open(path.as_ref(), Access::WriteBuffered).unwrap();
    file.set_size(0).and_then(|()| file.write_at(&mut [IoSlice::new(contents)], 0)).unwrap();
    if let Ok(folder) = Folder::open(Arc::new(disk), "/data".as_ref(), "/data/journal".as_ref()) {
        folder.scan(|_, _| true, |_, _| true);
    }
}

pub(super) fn manifests() -> Vec<Vec<u8>> {
    FOLDERS
        .iter()
        .map(|disk| read(disk, MANIFEST))
        .flat_map(|all| [[&[0], &all[..]].concat(), [&[1], &all[..all.len() - 4]].concat()])
        .collect()
}

pub(super) fn open_manifest(input: &[u8]) {
    let Some((seals, body)) = input.split_first() else { return };
    let checksum = crc32fast::hash(body).to_le_bytes();
    open_with(&FOLDERS[1], MANIFEST, &[body, if seals & 1 == 1 { &checksum } else { &[] }].concat());
}

/// The first frame whole, and the entries of each.
pub(super) fn journals() -> Vec<Vec<u8>> {
    let file = read(&FOLDERS[0], JOURNAL);
    let entries = |frame: &[u8]| {
        [&[1], &frame[FRAME_HEADER_BYTES..frame.iter().rposition(|byte| *byte != 0).unwrap() + 9]].concat()
    };
    file.chunks(4096).map(entries).chain([[&[0], &file[..4096]].concat()]).collect()
}

pub(super) fn open_journal(input: &[u8]) {
    let Some((seals, body)) = input.split_first() else { return };
    if seals & 1 == 0 {
        return open_with(&FOLDERS[0], JOURNAL, body);
    }
    // The salt is the first field of the manifest's body, in seven bits a byte.
    let salt = read(&FOLDERS[0], MANIFEST).split_off(10);
    let salt = salt.split_inclusive(|byte| *byte < 0x80).next().unwrap();
    let mut hasher = crc32fast::Hasher::new_with_initial(
        salt.iter().rev().fold(0, |salt, byte| salt << 7 | u32::from(byte & 0x7f)),
    );
    let header = [
        &b"LMJF\x01\0\0\0"[..],
        &[0; 8],
        &(body.len() as u64).to_le_bytes(),
        &crc32fast::hash(body).to_le_bytes(),
    ]
    .concat();
    hasher.update(&header);
    open_with(&FOLDERS[0], JOURNAL, &[&header[..], &hasher.finalize().to_le_bytes(), body].concat());
}
