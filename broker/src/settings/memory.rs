//! How `memory.bytes` is shared out. What is left is for connections, indexes, partitions' state and code.

use super::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shares {
    pub cache: u64,
    pub requests: u64,
    pub answers: u64,
    /// Three times: entries kept for followers, entries that wait for the journal, and batches that wait for segments.
    pub queue: u64,
    pub compaction: u64,
}

impl Settings {
    pub(crate) fn shares(&self) -> Shares {
        let part = |parts| self.memory_bytes / parts;
        Shares {
            cache: self.cache_bytes.unwrap_or(part(16)),
            requests: self.queued_max_request_bytes.unwrap_or(part(16)),
            answers: part(16),
            queue: part(32),
            compaction: self.log_cleaner_dedupe_buffer_size.unwrap_or(part(32)),
        }
    }

    /// What the state of each job may take in memory, and on the disk.
    pub fn job_state_bytes(&self) -> (u64, u64) {
        (self.job_state_memory_bytes.unwrap_or(self.memory_bytes / 4), self.job_state_disk_bytes)
    }

    /// What the state of all jobs together may take in memory.
    pub fn all_jobs_memory_bytes(&self) -> u64 {
        self.job_state_bytes().0.max(self.memory_bytes / 2)
    }
}
