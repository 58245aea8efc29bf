//! Damage that reads have met, and writing another replica's batches over it.
//!
//! A batch that no compaction has touched has the same bytes on every replica, so it fits where the damaged one lies.

use std::io::IoSlice;

use bytes::Bytes;
use logmill_protocol::batch::batches;
use logmill_protocol::ids::{Offset, PartitionId};

use crate::disk::Access;
use crate::layout::Files;
use crate::{ColdRead, ReadLimits, Result};

/// Where a segment ceases to be readable.
#[derive(Clone)]
pub struct Damage {
    /// Of the batch that is due there.
    pub offset: Offset,
    pub(crate) position: u64,
    pub(crate) read: ColdRead,
}

impl Damage {
    pub fn partition(&self) -> PartitionId {
        self.read.asked().0
    }

    /// `None` unless `bytes` begins with sound batches that belong there.
    pub(crate) fn patch(&self, bytes: &Bytes) -> Option<Patch> {
        let (mut end, mut size) = (self.offset, 0);
        for batch in batches(bytes).map_while(std::result::Result::ok) {
            let fits = self.position + (size + batch.size()) as u64 <= self.read.end_position();
            if !fits || batch.base_offset() != end || self.read.check(&batch, end, None).is_err() {
                break;
            }
            (end, size) = (batch.end_offset(), size + batch.size());
        }
        (size > 0).then(|| Patch { damage: self.clone(), bytes: bytes.slice(..size), end })
    }
}

pub(crate) struct Patch {
    damage: Damage,
    bytes: Bytes,
    end: Offset,
}

impl Patch {
    /// Also reads on, so that more damage is found without waiting for a reader.
    pub fn run(&self, files: &Files) -> Result<()> {
        let (Damage { offset, position, read }, partition) = (&self.damage, self.damage.partition());
        let path = files.segment(partition, read.segment());
        let file = files.open_in(partition, &path, Access::WriteBuffered)?;
        if let Err(error) = file.write_at(&mut [IoSlice::new(&self.bytes)], *position) {
            tracing::error!("a repair has failed: {error}");
            return Ok(());
        }
        file.sync()?;
        [files.partition(partition), files.topic(partition.topic), files.logs()]
            .iter()
            .try_for_each(|folder| files.disk.sync_folder(folder))?;
        tracing::warn!(
            "offsets {offset} to {} in {} are repaired from another node",
            self.end.0 - 1,
            path.display()
        );
        if position + (self.bytes.len() as u64) < read.end_position() {
            let limits =
                ReadLimits { from: self.end, below: Offset(i64::MAX), bytes_max: 0, at_least_one: true };
            drop(read.with_limits(limits).run());
        }
        Ok(())
    }
}
