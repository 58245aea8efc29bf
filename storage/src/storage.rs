//! The front of the crate: ties the journal, the logs and checkpoints together.

mod copy;
mod draft;
mod room;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
pub use draft::Draft;
use logmill_protocol::batch::{Batch, Stamp};
use logmill_protocol::ids::{Offset, PartitionId, TopicId};

use crate::background::{Background, Work, Worked};
use crate::buffer::Pool;
use crate::cache::Cache;
use crate::disk::{self, Access, Disk};
use crate::journal::{self, FrameWrite, Journal, Written};
use crate::layout::Files;
use crate::manifest::Manifest;
use crate::reserve::{Level, Reserve};
use crate::{
    Damage, Error, FrameSequence, JournalEntry, Log, Read, ReadLimits, Result, Roll, StableMap, TimeLookup,
};

/// The journal takes no frame once it is this many times `checkpoint_bytes` ahead of the last checkpoint.
const JOURNAL_CHECKPOINTS_MAX: u64 = 4;
/// A frame below this size costs about as much as an empty one.
const SMALL_FRAME_BYTES: usize = 128 << 10;

#[derive(Clone, Debug)]
pub struct Options {
    pub data_dir: PathBuf,
    pub journal_dir: PathBuf,
    pub journal_file_bytes: u64,
    /// How much journal makes a checkpoint due. A restart replays about this much.
    pub checkpoint_bytes: u64,
    pub cache_bytes: usize,
    /// With more than this waiting to be written to segments, the journal takes no frame.
    pub unwritten_bytes_max: usize,
    /// Room that is set aside for when the disk is full.
    pub reserve_bytes: u64,
    /// Payloads from this size on are journaled without a copy. That makes a frame's size depend on
    /// addresses, so a simulation turns it off.
    pub lend_bytes_min: usize,
    /// Used for a new folder. It should be random.
    pub journal_salt: u32,
}

/// What the owner must replay before it takes its first checkpoint.
pub struct Recovered {
    /// As given to the last checkpoint; empty if there was none.
    pub state: Bytes,
    /// In order. They start no later than that checkpoint asked for.
    pub entries: Vec<JournalEntry>,
}

/// Each lane runs one job at a time. Lanes do not wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Journal,
    Background,
}

/// Blocking disk work.
pub struct Job(JobKind);

enum JobKind {
    Frame(FrameWrite),
    Background(Box<Work>, Arc<Files>),
}

/// A job's result, for [`Storage::finish`].
pub struct Done(DoneKind);

enum DoneKind {
    Frame(Written),
    Background(Worked),
}

impl Done {
    pub fn lane(&self) -> Lane {
        if matches!(self.0, DoneKind::Frame(..)) { Lane::Journal } else { Lane::Background }
    }
}

impl Job {
    /// After an error nothing more may be trusted or retried: stop, and recover from the disk.
    pub fn run(self) -> Result<Done> {
        Ok(Done(match self.0 {
            JobKind::Frame(write) => DoneKind::Frame(write.run()?),
            JobKind::Background(work, files) => DoneKind::Background(work.run(&files)?),
        }))
    }
}

struct RunningCheckpoint {
    replay_from: FrameSequence,
    journal_bytes: u64,
}

pub struct Storage {
    files: Arc<Files>,
    journal: Journal,
    journal_salt: u32,
    logs: StableMap<PartitionId, Log>,
    cache: Cache,
    background: Background,
    /// To be removed once a manifest no longer names them.
    garbage: Vec<PathBuf>,
    offers: draft::Offers,
    /// No segment or draft has a later one.
    last_generation: u64,
    checkpoint: Option<RunningCheckpoint>,
    checkpoint_bytes: u64,
    /// The journal's total when the last finished checkpoint began.
    checkpointed_journal_bytes: u64,
    last_frame_bytes: u64,
    unwritten_bytes_max: usize,
    room: room::Room,
    _locks: Vec<Box<dyn Send>>,
}

impl Storage {
    /// Opens a data folder, or makes one. This is the only call that waits for the disk.
    pub fn open(disk: Arc<dyn Disk>, options: &Options) -> Result<(Self, Recovered)> {
        // What a burst of writes took is kept, unless the cache says that memory is scarce.
        let pool = Pool::new(options.cache_bytes + options.unwritten_bytes_max.min(options.cache_bytes));
        let folders = (&*options.data_dir, &*options.journal_dir);
        let files = Files::new(disk, pool.clone(), folders, Reserve::new(options.reserve_bytes));
        let mut locks = Vec::new();
        for folder in [&files.data_dir, &files.journal_dir, &files.logs()] {
            disk::create_folders(&*files.disk, folder)?;
            locks.push(files.disk.lock(folder)?);
            // A killed process may have left names here unsynced, and they are about to be trusted.
            folder.parent().map_or(Ok(()), |parent| files.disk.sync_folder(parent))?;
        }
        let manifest = Manifest::read(&files)?.map_or_else(|| found(&files, options.journal_salt), Ok)?;
        let files = Arc::new(Files { gaps_indexed_from: manifest.gaps_indexed_from, ..files });
        let (journal, entries) = journal::recover(&files, &manifest, options)?;

        let logs = manifest.logs.iter().map(|meta| (meta.partition, Log::open(meta))).collect();
        let last_generation = manifest.last_generation();
        let mut background = Background::default();
        background.gathering.sweep = Some(manifest.logs);
        let storage = Self {
            files,
            journal,
            journal_salt: manifest.journal_salt,
            logs,
            cache: Cache::new(pool, options.cache_bytes),
            background,
            garbage: Vec::new(),
            offers: Default::default(),
            last_generation,
            checkpoint: None,
            checkpoint_bytes: options.checkpoint_bytes,
            checkpointed_journal_bytes: 0,
            last_frame_bytes: 0,
            unwritten_bytes_max: options.unwritten_bytes_max,
            room: Default::default(),
            _locks: locks,
        };
        Ok((storage, Recovered { state: manifest.state, entries }))
    }

    /// Adds an entry to the journal. It is durable once [`durable_end`](Self::durable_end) has passed
    /// the frame that this returns. `head` is small and not empty.
    pub fn journal(&mut self, head: &[u8], payload: Bytes) -> FrameSequence {
        self.journal.append(head, payload)
    }

    pub fn durable_end(&self) -> FrameSequence {
        self.journal.durable_end()
    }

    /// `None` for a partition that never held a batch.
    pub fn log(&self, partition: PartitionId) -> Option<&Log> {
        self.logs.get(&partition)
    }

    /// Adds a committed batch, which the journal already holds, and returns it as stored.
    pub fn append(&mut self, partition: PartitionId, batch: &[u8], stamp: &Stamp, roll: Roll) -> Batch<'_> {
        self.logs.entry(partition).or_insert_with(|| Log::empty(partition, Offset(0))).append(
            batch,
            stamp,
            roll,
            &mut self.cache,
            &mut self.background,
        )
    }

    pub fn read(&self, partition: PartitionId, limits: ReadLimits) -> Read {
        let nothing = Read::Cached { pieces: Vec::new(), end: limits.from };
        self.log(partition).map_or(nothing, |log| log.read(limits, &self.files))
    }

    /// `None` if no segment from `from` on holds a record that late.
    pub fn time_lookup(&self, partition: PartitionId, timestamp_ms: i64, from: Offset) -> Option<TimeLookup> {
        self.log(partition)?.time_lookup(timestamp_ms, from, &self.files)
    }

    /// Drops the segments that lie wholly before `start`.
    pub fn trim(&mut self, partition: PartitionId, start: Offset) {
        let Some(log) = self.logs.get_mut(&partition) else { return };
        for segment in log.trim(start, &mut self.cache) {
            self.garbage
                .extend([self.files.segment(partition, &segment), self.files.index(partition, &segment)]);
        }
    }

    pub fn delete_topic(&mut self, topic: TopicId, partitions: i32) {
        for index in 0..partitions {
            drop(self.offers.forget(PartitionId { topic, index }));
            if let Some(mut log) = self.logs.remove(&PartitionId { topic, index }) {
                log.chunks().iter().for_each(|chunk| self.cache.forget(chunk));
            }
        }
        self.garbage.push(self.files.topic(topic));
    }

    /// Whether a checkpoint would shorten a restart or free anything.
    pub fn has_changes(&self) -> bool {
        self.journal_bytes() > 0 || self.has_garbage()
    }

    /// Whether files wait for a checkpoint in order to be removed or replaced.
    pub fn has_garbage(&self) -> bool {
        !self.garbage.is_empty() || self.offers.are_waiting()
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.journal_bytes() >= self.checkpoint_bytes
    }

    /// A checkpoint's job must start at once: a write that joined it would go past the lengths that it sets.
    pub fn can_checkpoint(&self) -> bool {
        !self.background.is_running()
    }

    /// Whether no job is running and the journal has nothing to write.
    pub fn is_idle(&self) -> bool {
        self.journal.is_idle() && !self.background.is_running()
    }

    /// Whether no job is running, though some may wait for room.
    pub fn is_at_rest(&self) -> bool {
        !self.journal.is_writing() && (!self.background.is_running() || self.background.held.is_some())
    }

    /// What reads have met since the last call, in segments that are still in use.
    pub fn take_damage(&mut self) -> Vec<Damage> {
        let met = std::mem::take(&mut *self.files.damage());
        met.into_values().filter(|damage| self.has_segment_of(damage)).collect()
    }

    /// Has another replica's batches written over the damage, if they fit there. Neither may have compacted them.
    pub fn patch(&mut self, damage: &Damage, batches: &Bytes) -> bool {
        let patch = damage.patch(batches).filter(|_| self.has_segment_of(damage));
        patch.map(|patch| self.background.gathering.patches.push(patch)).is_some()
    }

    pub fn has_segment_of(&self, damage: &Damage) -> bool {
        let name = |segment: &crate::SegmentMeta| (segment.base_offset, segment.generation);
        self.log(damage.partition())
            .is_some_and(|log| log.segments().any(|each| name(each) == name(damage.read.segment())))
    }

    /// Starts a checkpoint. `state` is the owner's as of the logs' present ends, and `oldest_needed` the
    /// oldest frame that holds something which the state lacks.
    pub fn checkpoint(&mut self, state: Bytes, oldest_needed: Option<FrameSequence>) -> Job {
        let replay_from = oldest_needed.map_or(self.durable_end(), |oldest| oldest.min(self.durable_end()));
        for log in self.logs.values_mut() {
            log.prepare_checkpoint(&mut self.background);
        }
        let mut logs = Vec::from_iter(self.logs.values().map(Log::meta));
        self.offers.prepare_checkpoint(&mut logs, &mut self.background);
        let manifest = Manifest {
            journal_salt: self.journal_salt,
            replay_from,
            logs,
            state,
            gaps_indexed_from: self.files.gaps_indexed_from,
        };
        self.background.gathering.manifest = Some((manifest, std::mem::take(&mut self.garbage)));
        self.checkpoint = Some(RunningCheckpoint { replay_from, journal_bytes: self.journal.total_bytes() });
        self.take_job(Lane::Background).expect("the caller asked `can_checkpoint`")
    }

    /// Whether the next frame has begun to gather, and is still small.
    pub fn has_small_frame(&self) -> bool {
        (1..SMALL_FRAME_BYTES).contains(&self.journal.gathered_bytes())
    }

    /// What waits for the next frame.
    pub fn gathered_bytes(&self) -> usize {
        self.journal.gathered_bytes()
    }

    /// The lane's next job, if it has work and is free.
    pub fn take_job(&mut self, lane: Lane) -> Option<Job> {
        let kind = match lane {
            Lane::Journal if std::mem::take(&mut self.room.may_retry_frame) && self.journal.is_held() => {
                JobKind::Frame(self.journal.take_held()?)
            }
            Lane::Journal if self.is_congested() => return None,
            Lane::Journal => JobKind::Frame(self.journal.take_write()?),
            Lane::Background => JobKind::Background(self.take_work()?, self.files.clone()),
        };
        Some(Job(kind))
    }

    fn take_work(&mut self) -> Option<Box<Work>> {
        self.cache.evict(&mut self.logs, &mut self.background);
        let (retries, background) =
            (std::mem::take(&mut self.room.may_retry_background), &mut self.background);
        background.gathering.is_gentle = self.last_frame_bytes < SMALL_FRAME_BYTES as u64
            && background.unwritten_bytes() < self.unwritten_bytes_max / 4;
        background.gathering.doomed = retries.then(Default::default);
        let mut work = background.held.take_if(|_| retries).or_else(|| background.take().map(Box::new))?;
        if self.is_full() {
            let (awaited, slots) =
                (work.manifest.iter().flat_map(|(_, garbage)| garbage), self.journal.give_up_free_slots());
            let free = slots.into_iter().map(|slot| self.files.journal(slot));
            work.doomed = Some(awaited.chain(&self.garbage).cloned().chain(free).collect());
        }
        Some(work)
    }

    pub fn finish(&mut self, done: Done) {
        match done.0 {
            DoneKind::Frame(Written::Synced { writer, bytes, level, spare_bytes }) => {
                self.room.spare_bytes = spare_bytes.or(self.room.spare_bytes);
                self.journal.finish_write(writer, bytes);
                self.last_frame_bytes = bytes;
                level.into_iter().for_each(|level| self.note_full(level));
            }
            DoneKind::Frame(Written::NoRoom(write)) => {
                self.journal.hold(write);
                self.note_full(Level::default());
            }
            DoneKind::Background(Worked::NoRoom(work, level)) => {
                self.background.held = Some(work);
                self.note_full(level);
            }
            DoneKind::Background(worked) => {
                match worked {
                    Worked::Measured(Some(level)) => self.note_full(level),
                    Worked::Measured(None) => self.note_room(),
                    _ => {}
                }
                self.background.finish();
                if let Some(checkpoint) = self.checkpoint.take() {
                    self.logs.values_mut().for_each(Log::finish_checkpoint);
                    self.offers.finish_checkpoint();
                    self.journal.release(checkpoint.replay_from);
                    self.checkpointed_journal_bytes = checkpoint.journal_bytes;
                }
            }
        }
    }

    fn journal_bytes(&self) -> u64 {
        self.journal.total_bytes() - self.checkpointed_journal_bytes
    }

    /// Holding frames back delays acknowledgements, which slows producers to the pace of the disk.
    pub fn is_congested(&self) -> bool {
        let is_ahead = self.checkpoint.is_some()
            && self.journal_bytes() / JOURNAL_CHECKPOINTS_MAX > self.checkpoint_bytes;
        !self.is_full() && (is_ahead || self.background.unwritten_bytes() > self.unwritten_bytes_max)
    }
}

/// Writes the first manifest. Data without a manifest is somebody's, so it is never taken for empty.
fn found(files: &Files, journal_salt: u32) -> Result<Manifest> {
    let mut has_journal = false;
    for slot in files.disk.list(&files.journal_dir)?.iter().filter_map(|name| Files::journal_slot(name)) {
        has_journal |= files.disk.open(&files.journal(slot), Access::ReadDirect)?.size()? > 0;
    }
    if has_journal || !files.disk.list(&files.logs())?.is_empty() {
        let data = if has_journal { files.journal_dir.clone() } else { files.logs() };
        return Err(Error::NoManifest { manifest: files.manifest(), data });
    }
    // With a file there from the start, a journal folder that has none is the wrong folder.
    files.disk.open(&files.journal(0), Access::WriteDirect)?;
    files.disk.sync_folder(&files.journal_dir)?;
    let manifest = Manifest { journal_salt, ..Manifest::default() };
    manifest.write(files)?;
    Ok(manifest)
}
