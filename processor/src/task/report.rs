//! A task's status, as of a moment when it had nothing uncommitted.

use logmill_broker::Client;
use logmill_protocol::ids::{Offset, PartitionId};

use super::Task;
use crate::operator::FINAL_WATERMARK;
use crate::outside::files::FILE_BITS;
use crate::retry::may_pass;
use crate::source::known;
use crate::status::{
    Counts, JobState, JobStatus, OperatorStatus, PartitionName, PartitionStatus, WorkerStatus,
};

#[derive(Debug, Clone)]
pub(crate) struct Report {
    pub(crate) status: JobStatus,
    /// For each of the status's partitions: its log, and its end if it is bounded.
    logs: Vec<(PartitionId, Option<Offset>)>,
}

impl Report {
    /// For a job that has no task.
    pub(crate) fn bare(name: String, state: JobState, error: Option<String>, counts: Counts) -> Self {
        let (partitions, operators, logs) = Default::default();
        let status = JobStatus {
            name,
            state,
            error,
            restoring: false,
            counts,
            backlog: 0,
            watermark_ms: None,
            held_back_by: None,
            next_window: None,
            partitions,
            operators,
            transform: None,
            node: None,
            parallelism: 0,
            scaling: None,
            workers: Vec::new(),
        };
        Self { status, logs }
    }

    /// Adds the backlog as it is now, which grows also while the job is paused, stuck or failed.
    pub(crate) fn into_status(mut self, client: &Client) -> JobStatus {
        // A partition with no leader keeps the caller waiting, and the next ones would too. They keep the backlog
        // that the task last saw.
        let mut is_electing = false;
        for (partition, (log, end)) in self.status.partitions.iter_mut().zip(self.logs) {
            let end = end.or_else(|| {
                let bounds = (!is_electing).then(|| client.bounds(log))?;
                Some(bounds.inspect_err(|&code| is_electing = may_pass(code)).ok()?.last_stable)
            });
            let unknown = if is_electing { partition.backlog } else { 0 };
            partition.backlog = end.map_or(unknown, |end| (end.0 - partition.offset).max(0) as u64);
            self.status.backlog += partition.backlog;
        }
        self.status
    }
}

impl Task {
    pub(crate) fn report(&self) -> Report {
        let mut report =
            Report::bare(self.name.to_string(), JobState::Running, None, self.engine.core.counts);
        let status = &mut report.status;
        for source in &self.engine.sources {
            for (index, partition) in source.partitions.all.iter().enumerate() {
                let (id, position) = (source.partition_id(index), partition.position);
                // Of a folder, it shows whole files.
                let shift = if source.plan().folder.is_some() { FILE_BITS } else { 0 };
                report.logs.push((id, position.end.map(|end| Offset(end.0 >> shift))));
                status.partitions.push(PartitionStatus {
                    topic: source.plan().topic.clone(),
                    partition: id.index,
                    offset: position.next.0 >> shift,
                    backlog: partition.backlog(),
                    watermark_ms: known(position.watermark),
                    state: partition.state(),
                });
            }
        }
        let timed = self.engine.sources.iter().filter(|source| source.plan().watermark.is_some());
        if let Some(slowest) = timed.min_by_key(|source| source.partitions.watermark) {
            status.watermark_ms = known(slowest.partitions.watermark).filter(|&time| time != FINAL_WATERMARK);
            status.held_back_by = slowest
                .partitions
                .slowest()
                .map(|index| PartitionName { topic: slowest.plan().topic.clone(), partition: index as i32 });
        }
        status.next_window = self.engine.next_window();
        status.operators.extend(self.engine.sizes().map(|(id, size)| OperatorStatus {
            id: id.to_string(),
            state_entries: size.entries as u64,
            state_bytes: size.memory_bytes as u64,
            spilled_bytes: size.spilled_bytes as u64,
        }));
        let alone = (self.engine.core.counts.records_in - self.records_before, 0);
        let loads = self.engine.lead.as_ref().map_or_else(|| vec![alone], |lead| lead.loads().collect());
        status.parallelism = self.seats.len();
        status.workers.extend(self.seats.iter().zip(loads).map(|(node, (records_read, rows_received))| {
            WorkerStatus { node: node.0, records_read, rows_received }
        }));
        report
    }
}
