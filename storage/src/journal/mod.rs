//! The journal: one write-ahead log for every partition on the disk, in a ring of recycled files.
//!
//! Entries gather while a frame is being synced, and become the next frame. One frame is in flight
//! at a time, so only the last one can be torn. A file is reused once a checkpoint has made all its
//! frames unnecessary; overwriting it changes no file system metadata, which keeps a sync short.

mod frame;
mod recover;
mod writer;

use std::collections::VecDeque;

use bytes::Bytes;
use frame::Frame;
pub(crate) use recover::{recover, scan};
use serde::{Deserialize, Serialize};
pub(crate) use writer::{FrameWrite, Writer, Written};

/// Numbers the frames, from 0, without gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FrameSequence(pub u64);

impl FrameSequence {
    fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// An entry as recovery found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JournalEntry {
    pub frame: FrameSequence,
    pub head: Bytes,
    pub payload: Bytes,
}

/// A file that holds frames which may still be needed.
struct LiveFile {
    slot: u32,
    first_frame: FrameSequence,
}

pub(crate) struct Journal {
    gathering: Frame,
    /// The number of the frame that is gathering.
    next_frame: FrameSequence,
    /// Away while a frame is in flight.
    writer: Option<Box<Writer>>,
    /// The size of the frame that is in flight or held.
    flying_bytes: usize,
    /// A frame that found no room. It has the writer.
    held: Option<FrameWrite>,
    /// The next frame starts a file.
    ends_file: bool,
    /// Oldest first. Frames go to the last.
    live: VecDeque<LiveFile>,
    free_slots: VecDeque<u32>,
    next_new_slot: u32,
    file_bytes: u64,
    /// All that has been written or replayed since the start.
    total_bytes: u64,
}

impl Journal {
    pub fn append(&mut self, head: &[u8], payload: Bytes) -> FrameSequence {
        self.gathering.push(head, payload);
        self.next_frame
    }

    /// Every frame before this one is synced.
    pub fn durable_end(&self) -> FrameSequence {
        FrameSequence(self.next_frame.0 - u64::from(self.writer.is_none()))
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn gathered_bytes(&self) -> usize {
        self.gathering.bytes()
    }

    /// All that is not durable yet.
    pub fn queued_bytes(&self) -> usize {
        self.gathering.bytes() + self.flying_bytes
    }

    pub fn is_idle(&self) -> bool {
        self.writer.is_some() && self.gathering.is_empty()
    }

    /// The next frame, if there is one and none is in flight.
    pub fn take_write(&mut self) -> Option<FrameWrite> {
        if self.gathering.is_empty() {
            return None;
        }
        let writer = self.writer.take()?;
        let full = std::mem::take(&mut self.ends_file)
            || writer.position().is_none_or(|position| position >= self.file_bytes);
        let new_slot = full.then(|| {
            let slot = self.free_slots.pop_front().unwrap_or(self.next_new_slot);
            self.next_new_slot = self.next_new_slot.max(slot + 1);
            self.live.push_back(LiveFile { slot, first_frame: self.next_frame });
            slot
        });
        let sequence = self.next_frame;
        (self.next_frame, self.flying_bytes) = (sequence.next(), self.gathering.bytes());
        Some(FrameWrite { writer, frame: self.gathering.take(), sequence, new_slot })
    }

    pub fn is_writing(&self) -> bool {
        self.writer.is_none() && self.held.is_none()
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    pub fn hold(&mut self, write: FrameWrite) {
        self.held = Some(write);
    }

    pub fn take_held(&mut self) -> Option<FrameWrite> {
        self.held.take()
    }

    pub fn end_file(&mut self) {
        self.ends_file = true;
    }

    /// The files that are free, to be removed. Before this run has begun a file, one may claim to hold it.
    pub fn give_up_free_slots(&mut self) -> Vec<u32> {
        let has_begun = self.writer.as_ref().is_none_or(|writer| writer.position().is_some());
        if has_begun { self.free_slots.drain(..).collect() } else { Vec::new() }
    }

    pub fn finish_write(&mut self, writer: Box<Writer>, bytes: u64) {
        (self.writer, self.flying_bytes) = (Some(writer), 0);
        self.total_bytes += bytes;
    }

    /// Frees the files that hold only frames before `replay_from`. The file where recovery would
    /// start stays, even if all its frames are earlier: it proves that none is missing.
    pub fn release(&mut self, replay_from: FrameSequence) {
        let durable_end = self.durable_end();
        while self
            .live
            .get(1)
            .is_some_and(|next| next.first_frame <= replay_from && next.first_frame < durable_end)
        {
            self.free_slots.extend(self.live.pop_front().map(|file| file.slot));
        }
    }
}
