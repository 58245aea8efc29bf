//! Reads a data folder that no node is using, and changes nothing in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use logmill_protocol::batch::{Batch, batches};
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};

use crate::buffer::Pool;
use crate::disk::Disk;
use crate::layout::Files;
use crate::log::Segment;
use crate::manifest::Manifest;
use crate::reserve::Reserve;
use crate::{ColdRead, Error, JournalEntry, ReadLimits, Result, SegmentMeta, journal};

pub struct Inspection {
    files: Arc<Files>,
    manifest: Manifest,
    _lock: Box<dyn Send>,
}

impl Inspection {
    pub fn open(disk: Arc<dyn Disk>, data_dir: &Path, journal_dir: &Path) -> Result<Self> {
        let _lock = disk.lock(data_dir)?;
        let files = Files::new(disk, Pool::new(0), (data_dir, journal_dir), Reserve::default());
        let manifest = Manifest::read(&files)?.ok_or_else(|| Error::NotData(data_dir.to_owned()))?;
        Ok(Self {
            files: Arc::new(Files { gaps_indexed_from: manifest.gaps_indexed_from, ..files }),
            manifest,
            _lock,
        })
    }

    /// The owner's, as of the last checkpoint.
    pub fn state(&self) -> &[u8] {
        &self.manifest.state
    }

    /// What a start would replay.
    pub fn journal(&self) -> Result<Vec<JournalEntry>> {
        journal::scan(&self.files, &self.manifest).map(|scan| scan.entries)
    }

    pub fn logs(&self) -> impl Iterator<Item = (PartitionId, &[SegmentMeta])> {
        self.manifest.logs.iter().map(|log| (log.partition, &log.segments[..]))
    }

    pub fn path(&self, partition: PartitionId, segment: &SegmentMeta) -> PathBuf {
        self.files.segment(partition, segment)
    }

    /// Visits each sound batch until `visit` says no. After damage it goes on from the next place that the index knows.
    pub fn scan(
        &self,
        (partition, segment): (PartitionId, &SegmentMeta),
        epochs: &[(LeaderEpoch, Offset)],
        mut visit: impl FnMut(&Batch<'_>) -> bool,
    ) -> Vec<Error> {
        let (index, mut from) =
            (Segment::stored(*segment).index(partition, &self.files), segment.base_offset);
        let mut faults = Vec::new();
        if !index.is_whole() {
            faults.push(Error::damaged(
                &self.files.index(partition, segment),
                0,
                "it does not match its checksum",
            ));
        }
        while from < segment.end_offset {
            let limits =
                ReadLimits { from, below: segment.end_offset, bytes_max: usize::MAX, at_least_one: true };
            match Box::new(ColdRead::new(index.clone(), (segment.end_offset, segment.bytes), limits))
                .with_epochs(epochs)
                .run()
            {
                Ok(bytes) => {
                    for batch in batches(&bytes).flatten() {
                        if !visit(&batch) {
                            return faults;
                        }
                        from = batch.end_offset();
                    }
                }
                Err(error) => {
                    // Nobody repairs here, and the note would keep the files alive.
                    self.files.damage().clear();
                    let next = index.first_after(from).filter(|_| !error.is_not_found());
                    faults.push(error);
                    from = next.map_or(segment.end_offset, |entry| entry.offset);
                }
            }
        }
        faults
    }
}
