//! Reads the journal back, and tells a torn end from damage.
//!
//! Files are ordered by the sequence of their first frame. The journal ends at the first frame that is
//! missing or fails its checksum. If any later frame exists, that one had been synced, so it is damage.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::frame::{self, Frame, HEADER_BYTES, Header};
use super::{FrameSequence, Journal, JournalEntry, LiveFile, Writer};
use crate::disk::{Access, BLOCK_BYTES};
use crate::layout::Files;
use crate::manifest::Manifest;
use crate::{Error, Options, Result};

/// What the journal's files hold.
pub(crate) struct Scan {
    pub entries: Vec<JournalEntry>,
    bytes: u64,
    next_frame: FrameSequence,
    slots: Vec<u32>,
    live: VecDeque<LiveFile>,
    torn_slot: Option<u32>,
}

/// It only reads.
pub(crate) fn scan(files: &Files, manifest: &Manifest) -> Result<Scan> {
    let (salt, replay_from) = (manifest.journal_salt, manifest.replay_from);
    let slots: Vec<u32> =
        files.disk.list(&files.journal_dir)?.iter().filter_map(|name| Files::journal_slot(name)).collect();
    if slots.is_empty() {
        return Err(Error::NoJournal { journal: files.journal_dir.clone(), data: files.data_dir.clone() });
    }
    let (mut by_first_frame, mut headless) = (BTreeMap::new(), Vec::new());
    for &slot in &slots {
        match Header::decode(&read(files, slot, Some(BLOCK_BYTES))?, salt) {
            Some(header) => drop(by_first_frame.insert(header.sequence, slot)),
            None => headless.push(slot),
        }
    }

    let start = by_first_frame.range(..=replay_from).next_back();
    let mut reader = Reader {
        files,
        salt,
        replay_from,
        next_frame: start.map_or(FrameSequence(0), |(first, _)| *first),
        entries: Vec::new(),
        bytes: 0,
    };
    let (mut live, mut torn_slot, mut last) = (VecDeque::new(), None, None);
    while let Some(slot) = by_first_frame.remove(&reader.next_frame) {
        let (first_frame, contents) = (reader.next_frame, read(files, slot, None)?);
        let end = reader.read_frames(slot, &contents)?;
        if end == 0 {
            torn_slot = Some(slot);
        } else {
            live.push_back(LiveFile { slot, first_frame });
        }
        last = Some((slot, contents, end));
    }

    let next_frame = reader.next_frame;
    let damage = |slot, position: usize| {
        let what = format!("frame {} was synced and cannot be read", next_frame.0);
        Error::damaged(&files.journal(slot), position as u64, what)
    };
    for slot in headless {
        if reader.has_later_frame(&read(files, slot, None)?) {
            return Err(damage(slot, 0));
        }
    }
    let cut_short = next_frame < replay_from || by_first_frame.range(next_frame..).next().is_some();
    match last {
        Some((slot, contents, end)) if cut_short || reader.has_later_frame(&contents[end..]) => {
            return Err(damage(slot, end));
        }
        None if cut_short => return Err(Error::damaged(&files.journal_dir, 0, "a journal file is missing")),
        Some((slot, contents, end))
            if Header::decode(&contents[end..], salt).is_some_and(|last| last.sequence == next_frame) =>
        {
            let path = files.journal(slot);
            tracing::warn!(
                "{} ends at byte {end} with a frame that is torn or damaged; it is left out",
                path.display()
            );
        }
        _ => {}
    }
    Ok(Scan { entries: reader.entries, bytes: reader.bytes, next_frame, slots, live, torn_slot })
}

pub(crate) fn recover(
    files: &Arc<Files>,
    manifest: &Manifest,
    options: &Options,
) -> Result<(Journal, Vec<JournalEntry>)> {
    let (Scan { entries, bytes, next_frame, slots, live, torn_slot }, salt) =
        (scan(files, manifest)?, manifest.journal_salt);

    // A killed process may have left its last frame unsynced, and it is about to be trusted.
    if let Some(file) = live.back() {
        files.disk.open(&files.journal(file.slot), Access::WriteDirect)?.sync()?;
    }
    files.disk.sync_folder(&files.journal_dir)?;

    // A file whose first frame is torn is overwritten next, so that no two files claim one frame.
    let is_free = |slot: &u32| Some(*slot) != torn_slot && live.iter().all(|file| file.slot != *slot);
    let journal = Journal {
        gathering: Frame::default(),
        next_frame,
        writer: Some(Box::new(Writer::new(files.clone(), salt, options.lend_bytes_min))),
        free_slots: torn_slot.into_iter().chain(slots.iter().copied().filter(is_free)).collect(),
        live,
        next_new_slot: slots.iter().max().map_or(0, |slot| slot + 1),
        file_bytes: options.journal_file_bytes,
        total_bytes: bytes,
        flying_bytes: 0,
        held: None,
        ends_file: false,
    };
    Ok((journal, entries))
}

/// The start of a file, or all of it.
fn read(files: &Files, slot: u32, limit: Option<usize>) -> Result<Bytes> {
    let file = files.disk.open(&files.journal(slot), Access::ReadDirect)?;
    let bytes = limit.unwrap_or(file.size()? as usize).next_multiple_of(BLOCK_BYTES);
    let mut buffer = files.pool.aligned(bytes);
    let count = file.read_at(&mut buffer.room()[..bytes], 0)?;
    buffer.advance(count);
    Ok(buffer.share(0..count))
}

struct Reader<'a> {
    files: &'a Files,
    salt: u32,
    replay_from: FrameSequence,
    next_frame: FrameSequence,
    entries: Vec<JournalEntry>,
    bytes: u64,
}

impl Reader<'_> {
    /// Takes the frames that continue the sequence, and returns where they end.
    fn read_frames(&mut self, slot: u32, contents: &Bytes) -> Result<usize> {
        let mut position = 0;
        while let Some(header) = Header::decode(&contents[position..], self.salt) {
            if header.version != frame::VERSION {
                let (found, known) = (header.version as u16, frame::VERSION as u16);
                return Err(Error::NewerFormat { path: self.files.journal(slot), found, known });
            }
            let body = position + HEADER_BYTES..position + HEADER_BYTES + header.body_bytes as usize;
            let needed = header.sequence >= self.replay_from;
            let intact = |bytes: &[u8]| !needed || crc32fast::hash(bytes) == header.body_checksum;
            if header.sequence != self.next_frame || !contents.get(body.clone()).is_some_and(intact) {
                break;
            }
            if needed {
                self.entries.extend(frame::entries(header.sequence, contents.slice(body.clone())));
                self.bytes += (body.end - position) as u64;
            }
            (position, self.next_frame) = (body.end, self.next_frame.next());
        }
        Ok(position)
    }

    fn has_later_frame(&self, contents: &[u8]) -> bool {
        let mut headers = contents.chunks(BLOCK_BYTES).filter_map(|block| Header::decode(block, self.salt));
        headers.any(|header| header.sequence > self.next_frame)
    }
}
