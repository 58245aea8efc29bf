//! Running programs, waiting for them, and reading what they cost.

use std::process::Command;
use std::time::Duration;

use crate::Result;

const POLL: Duration = Duration::from_millis(20);
/// An hour.
const POLLS_MAX: usize = 180_000;

pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if output.status.success() {
        Ok(String::from_utf8(output.stdout)?)
    } else {
        Err(String::from_utf8(output.stderr)?.into())
    }
}

pub fn poll<T>(mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    for _ in 0..POLLS_MAX {
        match probe()? {
            Some(found) => return Ok(found),
            None => std::thread::sleep(POLL),
        }
    }
    Err("waited for an hour".into())
}

/// User and system time, of all threads.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    seconds_in_stat(process, 11)
}

/// The same, of this process's children that have ended.
pub fn cpu_seconds_of_children() -> Result<f64> {
    seconds_in_stat(std::process::id(), 13)
}

fn seconds_in_stat(process: u32, field: usize) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    let ticks = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(field).take(2);
    Ok(ticks.map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// `field` is `VmRSS` for the resident memory now, or `VmHWM` for its peak.
pub fn memory_mib(process: u32, field: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    Ok(kib.ok_or("the process has ended")?.trim().parse::<u64>()? / 1024)
}

/// Of the calling thread, to the nanosecond.
pub fn thread_cpu_seconds() -> Result<f64> {
    std::thread::yield_now();
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(figures.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

pub fn percentile(samples: &mut [f64], rank: usize) -> f64 {
    *samples.select_nth_unstable_by(samples.len() * rank / 100, f64::total_cmp).1
}
