//! The threads that plan and run jobs. A panic on one fails its job, and nothing else.
//!
//! They wait only through the broker's `threads`, so that a simulator can schedule them.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

pub(crate) use logmill_broker::threads::{Thread, block_for, block_on, lock, sleep, wait_while};

use crate::fault::Fault;

/// Planning and evaluating recurse over a query. Only the part that is used takes memory.
pub const STACK_BYTES: usize = 64 << 20;
/// How much nicer than the broker's threads a job's is.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

fn no_thread(error: std::io::Error) -> Fault {
    Fault::Transient(format!("no thread can be started: {error}"))
}

pub(crate) fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> Result<Thread, Fault> {
    logmill_broker::threads::spawn(thread::Builder::new().name(name).stack_size(STACK_BYTES), work)
        .map_err(no_thread)
}

/// At a lower priority than the broker's.
pub(crate) fn spawn_for_job(name: String, work: impl FnOnce() + Send + 'static) -> Result<Thread, Fault> {
    spawn(name, move || {
        #[cfg(target_os = "linux")]
        if let Err(error) = lower_priority() {
            tracing::warn!(%error, "a job keeps the broker's priority");
        }
        work();
    })
}

/// A thread starts with the priority of the one that made it, which may be a job's.
#[cfg(target_os = "linux")]
fn lower_priority() -> rustix::io::Result<()> {
    use rustix::process::{getpid, getpriority_process, setpriority_process};
    setpriority_process(None, getpriority_process(Some(getpid()))? + NICENESS)
}

/// Runs `work` on a stack that is large enough for any query, and waits for it.
pub(crate) fn on_large_stack<T: Send, E: Send + From<Fault>>(
    work: impl FnOnce() -> Result<T, E> + Send,
) -> Result<T, E> {
    if logmill_broker::threads::is_simulated() {
        return work();
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("job change".into()).stack_size(STACK_BYTES);
        let working = builder.spawn_scoped(scope, work).map_err(no_thread)?;
        working.join().unwrap_or_else(|panic| Err(describe(panic).into()))
    })
}

pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(describe(panic)))
}

fn describe(panic: Box<dyn Any + Send>) -> Fault {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Fault::Fatal(format!("internal error: {}", message.unwrap_or("a panic")))
}
