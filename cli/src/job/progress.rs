//! Waits for a job to get through its input, with a bar if there is a terminal.

use std::time::Duration;

use anyhow::{Result, bail};
use logmill_processor::{JobState, JobStatus, PartitionState};

use crate::api::Api;
use crate::output;

const POLL: Duration = Duration::from_millis(100);

/// Returns once the job has finished, or is endless and has no backlog.
pub(super) fn follow(api: &Api, name: &str) -> Result<JobStatus> {
    let (mut total, mut told) = (0, None);
    loop {
        let job = api.status(name)?;
        output::redraw("");
        let is_endless = job.partitions.iter().any(|partition| partition.state != PartitionState::Finished);
        match (job.state, &job.error) {
            (JobState::Finished, _) => return Ok(job),
            (JobState::Failed, error) => {
                bail!("job {name} failed: {}", error.as_deref().unwrap_or("no cause is known"))
            }
            (JobState::Paused, _) => bail!("job {name} was paused"),
            (JobState::Running, None) if is_endless && job.backlog == 0 => return Ok(job),
            (JobState::Running, Some(error)) if told != job.error => {
                output::notice(&format!("the job will try again: {error}"))
            }
            (JobState::Running, _) => {}
        }
        total = job.backlog.max(total);
        output::redraw(&bar(job.backlog, total, job.counts.records_in));
        told = job.error;
        std::thread::sleep(POLL);
    }
}

fn bar(left: u64, total: u64, records: u64) -> String {
    let done = total - left;
    let percent = (done * 100).checked_div(total).unwrap_or(100);
    format!("{} {percent:3}%  {} read", output::bar(done, total), super::status::records(records))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_shows_the_share_that_is_read() {
        assert_eq!(bar(2, 3, 7), "[##########--------------------]  33%  7 records read");
        assert_eq!(bar(0, 0, 1), "[##############################] 100%  1 record read");
    }
}
