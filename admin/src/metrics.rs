//! `/metrics`: the broker's, and those of this node's jobs and of its process.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use logmill_broker::Readings;
use logmill_processor::{JobState, JobStatus, OperatorStatus};

use crate::Node;
use crate::refusal::{Reply, blocking};

pub(crate) async fn scrape(State(node): State<Node>) -> Result<impl IntoResponse, Reply> {
    blocking(move || {
        let (mut out, processor) = (node.client.metrics(), node.processor.get());
        out.add(("logmill_build_info", "The release."), ["version"], [([env!("CARGO_PKG_VERSION")], 1.0)]);
        out.add_one(("logmill_ready", "1 once the node serves."), processor.is_some().into());
        out.add_one(
            ("logmill_unprotected_ports", "Warnings about ports beyond loopback."),
            node.warnings.len() as f64,
        );
        jobs(
            &mut out,
            &processor.map(|processor| processor.own_jobs()).unwrap_or_default(),
            node.client.now().wall_ms,
        );
        process(&mut out);
        Ok::<_, Reply>(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.text()))
    })
    .await
}

/// The label is `name`, since Prometheus keeps `job` for itself.
fn jobs(out: &mut Readings, jobs: &[JobStatus], now_ms: i64) {
    let states = jobs.iter().flat_map(|job| {
        let own = match job.state {
            JobState::Running if job.error.is_some() => "retrying",
            JobState::Running => "running",
            JobState::Paused => "paused",
            JobState::Finished => "finished",
            JobState::Failed => "failed",
        };
        ["running", "retrying", "paused", "finished", "failed"]
            .map(|state| ([&*job.name, state], f64::from(state == own)))
    });
    out.add(("logmill_job_state", "1 for the state that a job is in."), ["name", "state"], states);

    // A count of 0 from a job that has not loaded its own would look like a reset.
    let known = Vec::from_iter(
        jobs.iter().filter(|job| !job.restoring && (job.parallelism > 0 || job.state != JobState::Running)),
    );
    let mut add = |name, help, read: &dyn Fn(&JobStatus) -> Option<f64>| {
        out.add((name, help), ["name"], known.iter().filter_map(|job| Some(([&*job.name], read(job)?))));
    };
    let state = |job: &JobStatus, size: fn(&OperatorStatus) -> u64| {
        Some(job.operators.iter().map(size).sum::<u64>() as f64)
    };
    add("logmill_job_records_in_total", "Records read.", &|job| Some(job.counts.records_in as f64));
    add("logmill_job_records_out_total", "Records written to sinks.", &|job| {
        Some(job.counts.records_out as f64)
    });
    add("logmill_job_late_records_total", "Rows that came too late.", &|job| {
        Some(job.counts.late_records as f64)
    });
    add("logmill_job_dead_letters_total", "Records that were rejected.", &|job| {
        Some(job.counts.dead_letters as f64)
    });
    add("logmill_job_backlog_records", "Offsets that are still to be read.", &|job| Some(job.backlog as f64));
    add("logmill_job_processing_lag_seconds", "The age of the next record to read.", &|job| {
        Some(job.processing_lag_ms? as f64 / 1000.0)
    });
    add("logmill_job_watermark_lag_seconds", "How far the watermark is behind the clock.", &|job| {
        Some(now_ms.saturating_sub(job.watermark_ms?) as f64 / 1000.0)
    });
    add("logmill_job_state_entries", "Entries of state.", &|job| state(job, |each| each.state_entries));
    add("logmill_job_state_memory_bytes", "State in memory.", &|job| state(job, |each| each.state_bytes));
    add("logmill_job_state_disk_bytes", "State that has moved to disk.", &|job| {
        state(job, |each| each.spilled_bytes)
    });
    add("logmill_job_workers", "The job's workers.", &|job| Some(job.parallelism as f64));
}

/// Under the names that Prometheus's own clients use.
fn process(out: &mut Readings) {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to one `timespec`, which outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    out.add_one(("process_cpu_seconds_total", "CPU time."), time.tv_sec as f64 + time.tv_nsec as f64 / 1e9);
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status
        .lines()
        .filter_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse().ok());
    out.add(
        ("process_resident_memory_bytes", "Resident memory."),
        [],
        resident.map(|kib: f64| ([], 1024.0 * kib)),
    );
}
