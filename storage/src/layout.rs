//! Where things are in a data folder.
//!
//! ```text
//! manifest
//! journal/<slot>.journal
//! journal/reserve
//! logs/<topic id>/<partition>/<base offset>.<generation>.log
//! logs/<topic id>/<partition>/<base offset>.<generation>.index
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use logmill_protocol::ids::{PartitionId, TopicId};

use crate::buffer::Pool;
use crate::disk::{Access, Disk, File};
use crate::reserve::Reserve;
use crate::{Damage, Result, SegmentMeta};

/// What a job needs to reach the files.
pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub pool: Arc<Pool>,
    pub data_dir: PathBuf,
    pub journal_dir: PathBuf,
    pub reserve: Reserve,
    /// See [`Manifest`](crate::manifest::Manifest).
    pub gaps_indexed_from: u64,
    /// What reads have met, until the owner takes it.
    pub damage: Mutex<BTreeMap<PartitionId, Damage>>,
}

impl Files {
    pub fn new(
        disk: Arc<dyn Disk>,
        pool: Arc<Pool>,
        (data, journal): (&Path, &Path),
        reserve: Reserve,
    ) -> Self {
        let (data_dir, journal_dir) = (data.to_owned(), journal.to_owned());
        Self { disk, pool, data_dir, journal_dir, reserve, gaps_indexed_from: 0, damage: Mutex::default() }
    }

    pub fn damage(&self) -> MutexGuard<'_, BTreeMap<PartitionId, Damage>> {
        self.damage.lock().expect("no thread panics while it notes damage")
    }

    /// Opens a file of a partition for writing, and makes its folders if they are missing.
    pub fn open_in(&self, partition: PartitionId, path: &Path, access: Access) -> Result<Box<dyn File>> {
        match self.disk.open(path, access) {
            Err(error) if error.is_not_found() => {
                self.disk.create_folder(&self.topic(partition.topic))?;
                self.disk.create_folder(&self.partition(partition))?;
                self.disk.open(path, access)
            }
            opened => opened,
        }
    }

    pub fn manifest(&self) -> PathBuf {
        self.data_dir.join("manifest")
    }

    pub fn journal(&self, slot: u32) -> PathBuf {
        self.journal_dir.join(format!("{slot:06}.journal"))
    }

    pub fn journal_slot(name: &str) -> Option<u32> {
        name.strip_suffix(".journal")?.parse().ok()
    }

    pub fn logs(&self) -> PathBuf {
        self.data_dir.join("logs")
    }

    pub fn topic(&self, topic: TopicId) -> PathBuf {
        self.logs().join(topic.to_string())
    }

    pub fn partition(&self, partition: PartitionId) -> PathBuf {
        self.topic(partition.topic).join(partition.index.to_string())
    }

    pub fn segment(&self, partition: PartitionId, segment: &SegmentMeta) -> PathBuf {
        self.partition(partition).join(format!("{:020}.{}.log", segment.base_offset.0, segment.generation))
    }

    pub fn index(&self, partition: PartitionId, segment: &SegmentMeta) -> PathBuf {
        self.segment(partition, segment).with_extension("index")
    }
}
