//! Ends a step that has gone on too long. One record can give rows almost without end, through joins or `UNNEST`.

use logmill_broker::{Client, Interrupt};

use crate::fault::Fault;
use crate::state::Watchdog;

/// Well within the time that the job's transaction may stay open.
const STEP_MINUTES_MAX: u64 = 10;
/// A job that is asked to stop gives up a step that has taken this long, and its work since the last commit.
const STOPPING_STEP_MS_MAX: u64 = 5_000;

/// For a step that starts now, on this thread. Once it has failed, it always does.
pub(super) fn start(client: &Client, interrupt: &Interrupt) -> Watchdog {
    let (client, interrupt, started_ms) = (client.clone(), interrupt.clone(), client.now().steady_ms);
    let check = move || match client.now().steady_ms - started_ms {
        taken_ms if taken_ms > STEP_MINUTES_MAX * 60_000 => Err(Fault::Fatal(format!(
            "one batch of records kept the job busy for {STEP_MINUTES_MAX} minutes; look for a join or an UNNEST \
             that multiplies rows, or for a slow module"
        ))),
        taken_ms if taken_ms > STOPPING_STEP_MS_MAX && interrupt.is_raised() => Err(stopped()),
        _ => Ok(()),
    };
    watching(check)
}

/// For work on this thread that may take any time, until it is interrupted.
pub(crate) fn until(interrupt: &Interrupt) -> Watchdog {
    let interrupt = interrupt.clone();
    watching(move || if interrupt.is_raised() { Err(stopped()) } else { Ok(()) })
}

fn watching(check: impl Fn() -> Result<(), Fault> + Clone + Send + 'static) -> Watchdog {
    let for_modules = check.clone();
    logmill_wasm::watch(move || for_modules().is_err());
    Box::new(check)
}

pub(super) fn stopped() -> Fault {
    Fault::Transient("the job was stopped before it could commit".into())
}
