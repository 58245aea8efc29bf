//! The disk work that nobody waits for: writing segments behind the journal, and checkpoints.
//!
//! One job runs at a time, so jobs take effect in order. A checkpoint writes, then syncs, then
//! replaces the manifest, and only then removes files.

use std::collections::{BTreeSet, VecDeque};
use std::io::IoSlice;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ids::PartitionId;

use crate::disk::{Access, BLOCK_BYTES, Gather, block_start};
use crate::layout::Files;
use crate::manifest::{LogMeta, Manifest};
use crate::repair::Patch;
use crate::reserve::Level;
use crate::{Result, SegmentMeta, sweep};

/// Jobs count from 1, so the default stands for one that is long done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JobNumber(u64);

pub(crate) struct SegmentWrite {
    pub partition: PartitionId,
    pub segment: SegmentMeta,
    pub position: u64,
    pub pieces: Vec<Bytes>,
}

pub(crate) struct SegmentSync {
    pub partition: PartitionId,
    pub segment: SegmentMeta,
    pub index_position: u64,
    pub index_tail: Vec<u8>,
    pub has_new_files: bool,
}

/// A frame's sync can queue behind a segment's write, so gentle work writes this much at a time.
const GENTLE_STEP_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct Work {
    /// The delay of small frames matters more than the disk's throughput.
    pub is_gentle: bool,
    /// First, removes whatever these logs do not account for.
    pub sweep: Option<Vec<LogMeta>>,
    /// On a full disk: what may be removed before all else.
    pub doomed: Option<BTreeSet<PathBuf>>,
    pub patches: Vec<Patch>,
    writes: VecDeque<SegmentWrite>,
    syncs: Vec<SegmentSync>,
    /// With the paths that it no longer names.
    pub manifest: Option<(Manifest, Vec<PathBuf>)>,
}

/// The queue in front of the background lane.
#[derive(Default)]
pub(crate) struct Background {
    pub gathering: Work,
    gathering_bytes: usize,
    running_bytes: Option<usize>,
    /// The rest of a job that found no room. It counts as running.
    pub held: Option<Box<Work>>,
    started: u64,
}

impl Background {
    pub fn write(&mut self, write: SegmentWrite) -> JobNumber {
        self.gathering_bytes += write.bytes();
        match self.gathering.writes.back_mut() {
            Some(last) if last.is_followed_by(&write) => last.pieces.extend(write.pieces),
            _ => self.gathering.writes.push_back(write),
        }
        JobNumber(self.started + 1)
    }

    pub fn sync(&mut self, sync: SegmentSync) {
        self.gathering.syncs.push(sync);
    }

    pub fn is_done(&self, job: JobNumber) -> bool {
        job.0 + u64::from(self.is_running()) <= self.started
    }

    pub fn is_running(&self) -> bool {
        self.running_bytes.is_some()
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.gathering_bytes + self.running_bytes.unwrap_or(0)
    }

    pub fn take(&mut self) -> Option<Work> {
        let work = &self.gathering;
        let has_chores = work.sweep.is_some() || work.doomed.is_some() || !work.patches.is_empty();
        if self.is_running() || (!has_chores && work.writes.is_empty() && work.manifest.is_none()) {
            return None;
        }
        self.started += 1;
        self.running_bytes = Some(std::mem::take(&mut self.gathering_bytes));
        Some(std::mem::take(&mut self.gathering))
    }

    pub fn finish(&mut self) {
        self.running_bytes = None;
    }
}

/// How a job has ended.
pub(crate) enum Worked {
    Done,
    /// It has also looked for room: with the reserve's level if that is still short.
    Measured(Option<Level>),
    NoRoom(Box<Work>, Level),
}

impl Work {
    pub fn run(mut self: Box<Self>, files: &Arc<Files>) -> Result<Worked> {
        let measures = self.sweep.is_some() || self.doomed.is_some();
        let outcome = self
            .make_room(files)
            .and_then(|has_room| if has_room { self.attempt(files).map(|()| true) } else { Ok(false) });
        let is_done = outcome.or_else(|error| if error.is_full() { Ok(false) } else { Err(error) })?;
        if is_done && !measures {
            return Ok(Worked::Done);
        }
        let level = match files.fill_reserve() {
            Err(error) if error.is_full() => Level { held_bytes: 0, wanted_bytes: 1 },
            level => level?,
        };
        let mut has_room = level.held_bytes == level.wanted_bytes;
        for folder in [&files.data_dir, &files.journal_dir] {
            has_room &= files.disk.space(folder)?.free_bytes > level.wanted_bytes / 2;
        }
        Ok(if is_done { Worked::Measured((!has_room).then_some(level)) } else { Worked::NoRoom(self, level) })
    }

    /// Says whether the work is worth trying. Only a little may come out of the reserve.
    fn make_room(&mut self, files: &Files) -> Result<bool> {
        self.sweep.iter().try_for_each(|logs| sweep::sweep(files, logs))?;
        self.sweep = None;
        let Some(doomed) = self.doomed.take() else { return Ok(true) };
        doomed.iter().try_for_each(|path| files.disk.remove(path))?;
        let stays = |partition: PartitionId, segment: &SegmentMeta| {
            !doomed.contains(&files.topic(partition.topic))
                && !doomed.contains(&files.segment(partition, segment))
        };
        self.writes.retain(|write| stays(write.partition, &write.segment));
        self.syncs.retain(|sync| stays(sync.partition, &sync.segment));
        let blocks = 2 * (self.writes.len() + self.syncs.len()) + 2 * usize::from(self.manifest.is_some());
        let manifest_bytes = self.manifest.as_ref().map_or(0, |(manifest, _)| manifest.encode().len());
        let needed = (self.writes.iter().map(SegmentWrite::bytes).sum::<usize>()
            + blocks * BLOCK_BYTES
            + manifest_bytes) as u64;
        let level = files.fill_reserve()?;
        Ok(match needed.saturating_sub(files.disk.space(&files.data_dir)?.free_bytes) {
            0 => true,
            lacking if lacking > level.held_bytes / 4 => false,
            lacking => files.spend_reserve(lacking)?.is_some(),
        })
    }

    /// After an error for lack of room it can go on where it was.
    fn attempt(&mut self, files: &Files) -> Result<()> {
        std::mem::take(&mut self.patches).iter().try_for_each(|patch| patch.run(files))?;
        while let Some(write) = self.writes.front() {
            write.run(files, self.is_gentle)?;
            self.writes.pop_front();
        }
        sync_segments(files, &self.syncs)?;
        if let Some((manifest, garbage)) = &self.manifest {
            manifest.write(files)?;
            garbage.iter().try_for_each(|path| files.disk.remove(path))?;
        }
        Ok(())
    }
}

/// All files are changed before any is synced, so that the file system commits once for all of them.
pub(crate) fn sync_segments(files: &Files, syncs: &[SegmentSync]) -> Result<()> {
    let (mut paths, mut folders) = (Vec::new(), BTreeSet::new());
    for SegmentSync { partition, segment, index_position, index_tail, has_new_files } in syncs {
        let path = files.segment(*partition, segment);
        let file = files.open_in(*partition, &path, Access::WriteBuffered)?;
        // Direct writes pad the last block.
        file.set_size(segment.bytes)?;
        paths.push(path);
        if !index_tail.is_empty() {
            let path = files.index(*partition, segment);
            let file = files.disk.open(&path, Access::WriteBuffered)?;
            file.write_at(&mut [IoSlice::new(index_tail)], *index_position)?;
            paths.push(path);
        }
        if *has_new_files {
            folders.extend([files.partition(*partition), files.topic(partition.topic), files.logs()]);
        }
    }
    files.disk.sync_all(&files.logs(), &paths, &Vec::from_iter(folders))
}

impl SegmentWrite {
    fn bytes(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }

    fn is_followed_by(&self, next: &Self) -> bool {
        (self.partition, self.segment.base_offset) == (next.partition, next.segment.base_offset)
            && self.segment.generation == next.segment.generation
            && self.position + self.bytes() as u64 == next.position
    }

    fn run(&self, files: &Files, is_gentle: bool) -> Result<()> {
        let path = files.segment(self.partition, &self.segment);
        let file = files.open_in(self.partition, &path, Access::WriteDirect)?;
        let first_block = block_start(self.position);
        let lead = (self.position - first_block) as usize;

        let mut position = lead;
        let lends: Vec<bool> = (self.pieces.iter())
            .map(|piece| {
                position += piece.len();
                piece.as_ptr().addr().wrapping_sub(position - piece.len()).is_multiple_of(BLOCK_BYTES)
            })
            .collect();
        let copied = |(piece, lends): (&Bytes, &bool)| {
            piece.len().min(if *lends { 2 * BLOCK_BYTES } else { usize::MAX })
        };
        let mut staging =
            files.pool.aligned(BLOCK_BYTES + self.pieces.iter().zip(&lends).map(copied).sum::<usize>());

        // The first block is shared with batches that are already there.
        if lead > 0 && file.read_at(&mut staging.room()[..BLOCK_BYTES], first_block)? < lead {
            // New batches are safe all the same, and readers of the old ones will find them damaged.
            tracing::error!("{} ends before byte {}, where its batches did", path.display(), self.position);
            staging.room()[..lead].fill(0);
        }
        let mut gather = Gather::new(staging.room());
        gather.reserve(lead);
        for (piece, lends) in self.pieces.iter().zip(lends) {
            if lends { gather.lend(piece) } else { gather.copy(piece) }
        }
        gather.finish();
        if is_gentle {
            gather.write_in_steps(&*file, first_block, GENTLE_STEP_BYTES)
        } else {
            gather.write(&*file, first_block)
        }
    }
}
