//! Runs the futures of outside clients on a job's own thread, and gives up on one that hangs.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use logmill_broker::Interrupt;
use tokio::runtime::Runtime;

const TICK: Duration = Duration::from_millis(100);
/// Five minutes, and five seconds once the job is asked to stop.
const TICKS_MAX: u32 = 3_000;
const STOPPING_TICKS_MAX: u32 = 50;

#[derive(Clone)]
pub(crate) struct Io {
    /// A job that has no outside table never starts it.
    runtime: Arc<OnceLock<Result<Runtime, String>>>,
    interrupt: Interrupt,
}

impl Io {
    pub(crate) fn new(interrupt: Interrupt) -> Self {
        Self { runtime: Arc::default(), interrupt }
    }

    /// The error is that there was no answer.
    pub(super) fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let start = || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(|error| error.to_string())
        };
        self.runtime.get_or_init(start).as_ref()?.block_on(async {
            let mut work = std::pin::pin!(work);
            for ticks in 1..=TICKS_MAX {
                match tokio::time::timeout(TICK, &mut work).await {
                    Ok(answer) => return Ok(answer),
                    Err(_) if ticks >= STOPPING_TICKS_MAX && self.interrupt.is_raised() => break,
                    Err(_) => {}
                }
            }
            Err("there was no answer in time".to_owned())
        })
    }

    pub(super) fn run<T, E: Error>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, String> {
        self.wait(work)?.map_err(|error| describe(&error))
    }
}

/// An error with its causes, which most clients leave out of its text.
pub(super) fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
