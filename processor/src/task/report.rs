//! A task's status, as of a moment when it had nothing uncommitted.

use logmill_broker::{Client, FetchFrom, Interrupt};
use logmill_protocol::ids::{Offset, PartitionId};

use super::{GLANCE_BYTES, Task};
use crate::log::for_each_record;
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
            processing_lag_ms: None,
            watermark_ms: None,
            held_back_by: None,
            next_window: None,
            partitions,
            operators,
            transform: None,
            owner: None,
            node: None,
            parallelism: 0,
            scaling: None,
            workers: Vec::new(),
        };
        Self { status, logs }
    }

    /// Adds the backlog as it is now, which grows also while the job is paused, stuck or failed.
    pub(crate) fn into_status(self, client: &Client) -> JobStatus {
        // A partition with no leader keeps the caller waiting, and the next ones would too.
        let mut is_electing = false;
        self.with_ends(client, |log, offset| match (!is_electing).then(|| client.bounds(log))? {
            Ok(bounds) => Some(bounds.last_stable),
            Err(code) => {
                is_electing = may_pass(code);
                (!is_electing).then_some(offset)
            }
        })
    }

    /// As [`Self::into_status`], from one question to each node and with no wait for an election.
    pub(crate) fn into_glance(self, client: &Client) -> JobStatus {
        let extents = client.extents(self.logs.iter().map(|(log, _)| *log));
        self.with_ends(client, |log, _| Some(extents.get(&log)?.bounds.last_stable))
    }

    /// A partition whose end is not known keeps the backlog that the task last saw.
    fn with_ends(
        mut self,
        client: &Client,
        mut end_of: impl FnMut(PartitionId, Offset) -> Option<Offset>,
    ) -> JobStatus {
        let mut longest = None;
        for (partition, (log, end)) in self.status.partitions.iter_mut().zip(self.logs) {
            let offset = Offset(partition.offset);
            if let Some(end) = end.or_else(|| end_of(log, offset)) {
                partition.backlog = (end.0 - offset.0).max(0) as u64;
                longest = longest.max(client.leader(log).map(|_| (partition.backlog, log, offset)));
            }
            self.status.backlog += partition.backlog;
        }
        self.status.processing_lag_ms =
            longest.and_then(
                |(backlog, log, offset)| if backlog == 0 { Some(0) } else { age_ms(client, log, offset) },
            );
        self.status
    }
}

/// Of the first record from an offset on, by its timestamp.
fn age_ms(client: &Client, partition: PartitionId, offset: Offset) -> Option<u64> {
    let from = [FetchFrom { partition, offset, bytes_max: GLANCE_BYTES }];
    let (fetched, mut first_ms) = (client.fetch(&from, 0, &Interrupt::default()).ok()?.pop()?.ok()?, None);
    let read = for_each_record(&fetched.batches, |record| {
        first_ms = first_ms.or((record.offset >= offset).then_some(record.timestamp_ms));
        Ok(())
    });
    read.ok()
        .map(|()| first_ms.map_or(0, |first_ms| client.now().wall_ms.saturating_sub(first_ms).max(0) as u64))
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
