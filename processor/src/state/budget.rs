//! How much memory, disk and time a job may take, and how much its state takes now.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Disk, Size};
use crate::Limits;
use crate::fault::Fault;

/// What may stay in memory after a spill, however small the budget.
const RESIDUE_BYTES: usize = 1 << 20;

/// Asked before each call of an operator whether the job may go on.
pub(crate) type Watchdog = Box<dyn Fn() -> Result<(), Fault> + Send>;

/// What all jobs of a node may take in memory together, and what they do. Past it, each is held to an even share.
pub(crate) struct NodeMemory {
    bytes_max: usize,
    bytes: AtomicUsize,
    pools: AtomicUsize,
}

impl NodeMemory {
    pub(crate) fn new(bytes_max: usize) -> Arc<Self> {
        Arc::new(Self { bytes_max, bytes: AtomicUsize::new(0), pools: AtomicUsize::new(0) })
    }
}

/// What a job's workers on one node may take together, and what they do. One may use what the others leave.
pub(crate) struct Pool {
    pub(crate) limits: Limits,
    node: Arc<NodeMemory>,
    workers: usize,
    memory_bytes: AtomicUsize,
    spilled_bytes: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(limits: Limits, workers: usize) -> Arc<Self> {
        Self::among(&NodeMemory::new(usize::MAX), limits, workers)
    }

    pub(crate) fn among(node: &Arc<NodeMemory>, limits: Limits, workers: usize) -> Arc<Self> {
        node.pools.fetch_add(1, Relaxed);
        Arc::new(Self {
            node: node.clone(),
            limits,
            workers,
            memory_bytes: AtomicUsize::new(0),
            spilled_bytes: AtomicUsize::new(0),
        })
    }

    /// One worker's even share of the memory.
    pub(crate) fn share_bytes(&self) -> usize {
        self.limits.memory_bytes / self.workers
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.node.bytes.fetch_sub(*self.memory_bytes.get_mut(), Relaxed);
        self.node.pools.fetch_sub(1, Relaxed);
    }
}

/// One worker's.
pub(crate) struct Budget {
    pub(crate) watchdog: Watchdog,
    pub(crate) disk: Disk,
    pub(crate) pool: Arc<Pool>,
    memory_bytes: usize,
}

impl Budget {
    pub(crate) fn new(pool: Arc<Pool>, folder: &Path) -> Self {
        Self {
            watchdog: Box::new(|| Ok(())),
            disk: Disk::new(folder, pool.share_bytes()),
            pool,
            memory_bytes: 0,
        }
    }

    /// Notes that some of the state, which had the size `known`, now has another.
    pub(crate) fn resize(&mut self, known: &mut Size, size: Size) {
        let change = |total: &AtomicUsize, old: usize, new: usize| {
            if old != new {
                total.fetch_add(new.wrapping_sub(old), Relaxed);
            }
        };
        change(&self.pool.memory_bytes, known.memory_bytes, size.memory_bytes);
        change(&self.pool.node.bytes, known.memory_bytes, size.memory_bytes);
        change(&self.pool.spilled_bytes, known.spilled_bytes, size.spilled_bytes);
        self.memory_bytes = self.memory_bytes + size.memory_bytes - known.memory_bytes;
        *known = size;
    }

    pub(crate) fn is_exceeded(&self) -> bool {
        let Pool { node, workers, limits, memory_bytes, .. } = &*self.pool;
        let is_over = |total: &AtomicUsize, bytes_max: usize, sharers: usize| {
            total.load(Relaxed) > bytes_max && self.memory_bytes > bytes_max / sharers
        };
        is_over(memory_bytes, limits.memory_bytes, *workers)
            || is_over(&node.bytes, node.bytes_max, node.pools.load(Relaxed) * workers)
    }

    /// Whether state of this size is a large enough part of the whole to be worth a spill.
    pub(crate) fn is_burdened_by(&self, size: Size) -> bool {
        self.is_exceeded() && size.memory_bytes >= self.memory_bytes / 4
    }

    /// Fails the job if a spill has left too much on disk, or too much of `size` in memory.
    pub(crate) fn check_after_spill(&self, size: Size) -> Result<(), Fault> {
        let Limits { memory_bytes, disk_bytes } = self.pool.limits;
        let spilled_bytes = self.pool.spilled_bytes.load(Relaxed);
        if spilled_bytes > disk_bytes {
            return Err(Fault::Fatal(format!(
                "the job has {spilled_bytes} bytes of state on disk, and job.state.disk.bytes is {disk_bytes}; \
                 raise that, or bound the state with a window or 'table.exec.state.ttl'"
            )));
        }
        if size.memory_bytes > memory_bytes.max(RESIDUE_BYTES) {
            return Err(Fault::Fatal(format!(
                "{} bytes of the job's state cannot move to disk, and job.state.memory.bytes is {memory_bytes}",
                size.memory_bytes
            )));
        }
        Ok(())
    }
}
