//! Every way in which a plain thread starts another, or waits.
//!
//! The in-process client and the processor block only through here. So a simulator can run their real code one
//! thread at a time, on its own clock: it gives a thread [`Turns`], and all that the thread starts inherit them.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

/// A simulated thread cannot wait on a lock, so it looks again after a pause that doubles up to this.
const LOOK_INTERVAL_MAX: Duration = Duration::from_millis(64);

/// A simulator's hold on one thread.
pub trait Turns: Send + Sync {
    /// For a thread that is about to start.
    fn child(&self) -> Arc<dyn Turns>;
    /// Gives the turn away, and returns with the next: once it is woken, or at that time. A thread's first call
    /// has none to give.
    fn wait(&self, until: Option<Duration>);
    fn waker(&self) -> Waker;
    /// Gives the turn away for good.
    fn end(&self);
    fn now(&self) -> Duration;
}

thread_local! {
    static TURNS: RefCell<Option<Arc<dyn Turns>>> = const { RefCell::new(None) };
    static WAKER: Waker = Arc::new(Unpark(std::thread::current())).into();
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Puts the calling thread under a simulator, or frees it.
pub fn take_turns(turns: Option<Arc<dyn Turns>>) {
    TURNS.set(turns);
}

pub fn is_simulated() -> bool {
    TURNS.with_borrow(Option::is_some)
}

fn turns() -> Option<Arc<dyn Turns>> {
    TURNS.with_borrow(Clone::clone)
}

/// Dropping it lets the thread run on.
#[derive(Debug)]
pub struct Thread {
    handle: std::thread::JoinHandle<()>,
    ended: oneshot::Receiver<()>,
}

impl Thread {
    /// An error is the thread's panic.
    pub fn join(self) -> std::thread::Result<()> {
        drop(block_on(self.ended));
        self.handle.join()
    }
}

/// Also after a panic.
struct Leaving(Option<Arc<dyn Turns>>);

impl Drop for Leaving {
    fn drop(&mut self) {
        self.0.iter().for_each(|turns| turns.end());
    }
}

pub fn spawn(builder: std::thread::Builder, work: impl FnOnce() + Send + 'static) -> std::io::Result<Thread> {
    let (leaving, (running, ended)) = (Leaving(turns().map(|turns| turns.child())), oneshot::channel());
    let run = move || {
        // Dropped in reverse, so whoever joins is woken within this thread's last turn.
        let leaving = leaving;
        let _running = running;
        take_turns(leaving.0.clone());
        leaving.0.iter().for_each(|turns| turns.wait(None));
        work();
    };
    Ok(Thread { handle: builder.spawn(run)?, ended })
}

/// The future may wait only on channels, since there is no runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_for(future, None).expect("there is no time limit")
}

/// `None` if the time has run out.
#[expect(clippy::disallowed_methods, reason = "a simulated thread goes by its simulator's clock")]
pub fn block_for<T>(future: impl Future<Output = T>, limit: Option<Duration>) -> Option<T> {
    // Inside a runtime's task, tokio would stop answering polls until that task yields.
    let (mut future, turns) = (std::pin::pin!(tokio::task::unconstrained(future)), turns());
    let waker = turns.as_ref().map_or_else(|| WAKER.with(Waker::clone), |turns| turns.waker());
    let simulated_end = turns.as_ref().zip(limit).map(|(turns, limit)| turns.now() + limit);
    let real_end = limit.map(|limit| Instant::now() + limit);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(value);
        }
        match (&turns, real_end) {
            (Some(turns), _) if simulated_end.is_some_and(|end| end <= turns.now()) => return None,
            (Some(turns), _) => turns.wait(simulated_end),
            (None, Some(end)) => std::thread::park_timeout(end.checked_duration_since(Instant::now())?),
            (None, None) => std::thread::park(),
        }
    }
}

pub fn sleep(duration: Duration) {
    block_for(std::future::pending::<()>(), Some(duration));
}

/// For a lock that may be held across a wait. It outlives a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let mut pause = Duration::from_millis(1);
    loop {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::WouldBlock) if is_simulated() => look_later(&mut pause),
            Err(TryLockError::WouldBlock) => return mutex.lock().unwrap_or_else(PoisonError::into_inner),
            Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
        }
    }
}

/// Returns when `condition` has ceased to hold, or after `limit`.
pub fn wait_while<'a, T>(
    (mutex, changed): (&'a Mutex<T>, &Condvar),
    limit: Duration,
    mut condition: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    let Some(turns) = turns() else {
        return changed
            .wait_timeout_while(lock(mutex), limit, condition)
            .unwrap_or_else(PoisonError::into_inner)
            .0;
    };
    let (end, mut pause) = (turns.now().saturating_add(limit), Duration::from_millis(1));
    while condition(&mut lock(mutex)) && turns.now() < end {
        look_later(&mut pause);
    }
    lock(mutex)
}

fn look_later(pause: &mut Duration) {
    sleep(*pause);
    *pause = LOOK_INTERVAL_MAX.min(2 * *pause);
}
