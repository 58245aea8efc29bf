//! A job's status for people: its figures, then in plain words what it is waiting for.

use anyhow::Result;
use logmill_processor::{JobState, JobStatus, PartitionState};
use serde_json::json;

use crate::output::{self, Format, Report, Table, row};
use crate::time;

pub(super) fn print(job: &JobStatus) -> Result<()> {
    let partitions = job.partitions.iter().map(|each| {
        row![each.topic, each.partition, each.state, each.offset, each.backlog, each.watermark_ms]
    });
    let operators = job
        .operators
        .iter()
        .map(|each| row![each.id, each.state_entries, each.state_bytes, each.spilled_bytes]);
    let workers = (0..)
        .zip(&job.workers)
        .map(|(index, each)| row![index, each.node, each.records_read, each.rows_received]);
    let mut report = Report {
        fields: vec![
            ("job", json!(job.name)),
            ("state", json!(job.state)),
            ("owner", json!(job.owner)),
            ("node", json!(job.node)),
            ("parallelism", json!(job.parallelism)),
            ("records_in", json!(job.counts.records_in)),
            ("records_out", json!(job.counts.records_out)),
            ("backlog", json!(job.backlog)),
            ("processing_lag_ms", json!(job.processing_lag_ms)),
            ("watermark_ms", json!(job.watermark_ms)),
        ],
        tables: vec![
            (
                "partitions",
                Table::new(&["topic", "partition", "state", "offset", "backlog", "watermark_ms"], partitions),
            ),
            (
                "operators",
                Table::new(&["operator", "state_entries", "state_bytes", "spilled_bytes"], operators),
            ),
        ],
    };
    if job.workers.len() > 1 {
        report
            .tables
            .push(("workers", Table::new(&["worker", "node", "records_read", "rows_received"], workers)));
    }
    report.print(Format::Table)?;
    output::line("")?;
    explain(job).iter().try_for_each(|sentence| output::line(sentence))
}

fn explain(job: &JobStatus) -> Vec<String> {
    let mut sentences = match (job.state, job.error.as_deref()) {
        (JobState::Failed, error) => vec![
            format!("The job failed: {}", error.unwrap_or("no cause is known")),
            "Resume it, or deploy it again, to go on from its last commit.".to_owned(),
        ],
        (JobState::Paused, _) => {
            vec![format!("The job is paused; `logmill job resume {}` lets it go on.", job.name)]
        }
        (JobState::Finished, _) => {
            vec!["The job has read its input to the end and written every result.".to_owned()]
        }
        (JobState::Running, Some(error)) => {
            vec![format!("The job is about to try again after this: {error}")]
        }
        (JobState::Running, None) if job.restoring => {
            vec!["The job is loading its state; its counts will show after that.".to_owned()]
        }
        (JobState::Running, None) => [reading(job)].into_iter().chain(waiting(job)).collect(),
    };
    sentences.extend(job.scaling.iter().map(|reason| format!("The job {reason}.")));
    let (name, counts) = (&job.name, job.counts);
    if counts.late_records > 0 {
        sentences.push(format!(
            "{} came after the window had closed; see `logmill topic consume {name}.late`.",
            records(counts.late_records)
        ));
    }
    if counts.dead_letters > 0 {
        sentences.push(format!(
            "{} could not be read, evaluated or written; `logmill topic consume {name}.dead-letter` shows why.",
            records(counts.dead_letters)
        ));
    }
    if counts.skipped_records > 0 {
        let count = records(counts.skipped_records);
        sentences.push(format!("The job skipped {count}: tombstones, or under json.ignore-parse-errors."));
    }
    sentences
}

fn reading(job: &JobStatus) -> String {
    if job.backlog > 0 {
        format!("The job's last commit is {} behind its input.", records(job.backlog))
    } else if job.counts.records_in > 0 {
        "The job has read every committed record, and waits for more.".to_owned()
    } else if job.partitions.iter().any(|partition| partition.offset > 0) {
        "No record has come since the job's start offsets; 'scan.startup.mode' = 'earliest-offset' reads older ones."
            .to_owned()
    } else {
        "No record has come yet.".to_owned()
    }
}

/// What stands between the job and its next window's results.
fn waiting(job: &JobStatus) -> Vec<String> {
    let Some(window) = job.next_window else { return Vec::new() };
    let wall_clock = |time_ms| time::show(time_ms).replace('T', " ").replace('Z', "").replace(".000", "");
    let distance = match job.watermark_ms {
        Some(now_ms) => {
            format!("{} of event time from now", time::show_duration(window.due_ms.saturating_sub(now_ms)))
        }
        None => "and there is no watermark yet".to_owned(),
    };
    let mut sentences = vec![format!(
        "The next window, {} to {}, is written when the watermark reaches {}, {distance}.",
        wall_clock(window.start_ms),
        wall_clock(window.end_ms),
        time::show(window.due_ms),
    )];
    let holder = job.held_back_by.as_ref().and_then(|name| {
        job.partitions.iter().find(|each| (&each.topic, each.partition) == (&name.topic, name.partition))
    });
    let quiet = |state| matches!(state, PartitionState::Idle | PartitionState::Finished);
    if job.partitions.iter().all(|partition| quiet(partition.state)) {
        sentences.push(
            "Every partition is idle. Only a later record moves the watermark, unless the source has \
             'scan.watermark.idle-advance' = 'true'."
                .to_owned(),
        );
    } else if let Some(holder) = holder {
        let cause = match (holder.backlog, holder.watermark_ms) {
            (0, None) => "it has had no record with an event time, and is not yet idle".to_owned(),
            (0, Some(_)) => {
                "its event time is the earliest, until it gets a later record or goes idle".to_owned()
            }
            (backlog, _) => format!("it has {} after the last commit", records(backlog)),
        };
        sentences.push(format!(
            "Partition {} of {} holds the watermark back: {cause}.",
            holder.partition, holder.topic
        ));
    }
    sentences
}

pub(super) fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A running job whose one-minute window is open, on partitions of these states and watermarks.
    fn job(partitions: [(&str, Option<i64>); 2], watermark_ms: Option<i64>) -> JobStatus {
        let partition = |(index, (state, watermark_ms)): (usize, (&str, Option<i64>))| {
            json!({"topic": "in", "partition": index, "offset": 1, "backlog": 0, "state": state,
                   "watermark_ms": watermark_ms})
        };
        serde_json::from_value(json!({
            "name": "j", "state": "running", "backlog": 0, "operators": [], "watermark_ms": watermark_ms,
            "records_in": 2, "records_out": 0, "late_records": 0, "dead_letters": 0, "skipped_records": 0,
            "held_back_by": {"topic": "in", "partition": 1},
            "next_window": {"start_ms": 0, "end_ms": 60_000, "due_ms": 59_999},
            "partitions": partitions.into_iter().enumerate().map(partition).collect::<Vec<_>>(),
        }))
        .unwrap()
    }

    #[test]
    fn the_slowest_partition_and_the_next_window_are_named() {
        let sentences = explain(&job([("active", Some(90_000)), ("active", Some(19_999))], Some(19_999)));
        assert_eq!(
            sentences[1],
            "The next window, 1970-01-01 00:00:00 to 1970-01-01 00:01:00, is written when the watermark reaches \
             1970-01-01T00:00:59.999Z, 40s of event time from now."
        );
        assert!(sentences[2].starts_with("Partition 1 of in holds the watermark back: its event time"));
    }

    #[test]
    fn a_job_that_is_restoring_says_only_that() {
        let restoring = JobStatus { restoring: true, ..job([("active", None); 2], None) };
        assert_eq!(explain(&restoring), ["The job is loading its state; its counts will show after that."]);
    }

    #[test]
    fn an_empty_partition_is_told_from_an_idle_topic() {
        assert!(
            explain(&job([("active", Some(5)), ("active", None)], None))[2].contains("has had no record")
        );
        assert!(explain(&job([("idle", Some(5)), ("idle", None)], Some(5)))[2].contains("idle-advance"));
    }
}
