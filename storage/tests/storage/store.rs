//! The least owner that storage can have: one partition, whose journal entries are its batches.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::batch::{Batch, BatchBuilder, Codec, Stamp, TimeStamp, batches};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_storage::disk::{Disk, SimulatedDisk};
use logmill_storage::{Lane, Options, Read, ReadLimits, Result, Roll, SegmentMeta, Storage};

pub const EPOCH: LeaderEpoch = LeaderEpoch(3);
pub const SEGMENT_BYTES: u64 = 200_000;

pub fn partition() -> PartitionId {
    PartitionId { topic: Default::default(), index: 0 }
}

pub fn options(root: &Path) -> Options {
    Options {
        data_dir: root.join("data"),
        journal_dir: root.join("journal"),
        journal_file_bytes: 16 << 10,
        checkpoint_bytes: 1 << 30,
        cache_bytes: 64 << 10,
        lend_bytes_min: usize::MAX,
        unwritten_bytes_max: 128 << 20,
        reserve_bytes: 1 << 20,
        journal_salt: 7,
    }
}

/// Two records, with timestamps of ten times their offsets.
pub fn batch(base_offset: Offset, value_bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::default();
    builder.push(10 * base_offset.0, None, Some(&vec![base_offset.0 as u8; value_bytes]), &[]);
    builder.push(10 * base_offset.0 + 10, None, None, &[]);
    let mut bytes = builder.finish(Codec::None, None).to_vec();
    Stamp { base_offset, leader_epoch: EPOCH, time: TimeStamp::AsSent }.apply(&mut bytes);
    bytes.into()
}

pub fn limits(from: i64, bytes_max: usize) -> ReadLimits {
    ReadLimits { from: Offset(from), below: Offset(i64::MAX), bytes_max, at_least_one: true }
}

pub struct Store {
    pub storage: Storage,
}

impl Store {
    pub fn simulated(disk: &SimulatedDisk) -> Result<Self> {
        Self::open(Arc::new(disk.clone()), &options(Path::new("/")))
    }

    pub fn open(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        let (storage, recovered) = Storage::open(disk, options)?;
        let mut store = Self { storage };
        recovered.entries.iter().for_each(|entry| store.append(&entry.payload));
        store.run(Lane::Background)?;
        Ok(store)
    }

    pub fn end(&self) -> Offset {
        self.storage.log(partition()).map_or(Offset(0), |log| log.end_offset())
    }

    pub fn segments(&self) -> Vec<SegmentMeta> {
        self.storage.log(partition()).unwrap().segments().copied().collect()
    }

    /// Writes one frame, and returns its batches once they are durable.
    pub fn write(&mut self, value_bytes: &[usize]) -> Result<Vec<Bytes>> {
        let offsets = (self.end().0..).step_by(2).map(Offset);
        let written: Vec<_> = offsets.zip(value_bytes).map(|(offset, bytes)| batch(offset, *bytes)).collect();
        written.iter().for_each(|batch| _ = self.storage.journal(b"batch", batch.clone()));
        self.run(Lane::Journal)?;
        written.iter().for_each(|batch| self.append(batch));
        Ok(written)
    }

    /// Writes a frame of one block for each of `count` small batches.
    pub fn write_frames(&mut self, count: usize) -> Vec<Bytes> {
        (0..count).flat_map(|_| self.write(&[20]).unwrap()).collect()
    }

    pub fn run(&mut self, lane: Lane) -> Result<()> {
        while let Some(job) = self.storage.take_job(lane) {
            self.storage.finish(job.run()?);
        }
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Result<()> {
        let job = self.storage.checkpoint(Bytes::new(), None);
        self.storage.finish(job.run()?);
        Ok(())
    }

    pub fn read(&self, limits: ReadLimits) -> Result<Vec<Bytes>> {
        let pieces = match self.storage.read(partition(), limits) {
            Read::Cached { pieces, .. } => pieces,
            Read::Cold(read) => vec![read.with_epochs(&[(EPOCH, Offset(0))]).run()?],
        };
        let split = |piece: &Bytes| -> Vec<_> {
            batches(piece).map(|batch| piece.slice_ref(batch.unwrap().bytes())).collect()
        };
        Ok(pieces.iter().flat_map(split).collect())
    }

    pub fn read_all(&self) -> Vec<Bytes> {
        let (mut all, mut from) = (Vec::new(), Offset(0));
        while from < self.end() {
            let read = self.read(limits(from.0, 1 << 20)).unwrap();
            from = Batch::first(read.last().expect("a read gets on")).unwrap().end_offset();
            all.extend(read);
        }
        all
    }

    fn append(&mut self, batch: &[u8]) {
        let base_offset = Batch::first(batch).unwrap().base_offset();
        let stamp = Stamp { base_offset, leader_epoch: EPOCH, time: TimeStamp::AsSent };
        self.storage.append(
            partition(),
            batch,
            &stamp,
            Roll { bytes_max: SEGMENT_BYTES, age_ms_max: i64::MAX, now_ms: 0 },
        );
    }
}

pub fn segment_path(base_offset: i64, ending: &str) -> PathBuf {
    format!("/data/logs/{}/{base_offset:020}.{ending}", partition()).into()
}

pub fn journal_path(slot: usize) -> PathBuf {
    format!("/journal/{slot:06}.journal").into()
}

/// Why the folder cannot be opened.
pub fn refusal(disk: &SimulatedDisk) -> String {
    Store::simulated(disk).err().expect("the folder is refused").to_string()
}
