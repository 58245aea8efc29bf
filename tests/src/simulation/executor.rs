//! Runs futures one at a time, in a seeded order and on a clock that jumps to the next timer.
//!
//! It lives in a thread-local, so each thread of a test can run a simulation of its own.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// With more polls than this at one instant, something goes round without end.
const POLLS_AT_ONCE_MAX: u64 = 1_000_000;

/// Whose a task is: a run of a node, counted from 1 over all nodes, or nobody's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(pub u64);

struct Task {
    owner: Owner,
    future: Option<Pin<Box<dyn Future<Output = ()>>>>,
    waker: Waker,
}

struct Executor {
    random: SmallRng,
    now_us: Arc<AtomicU64>,
    tasks: BTreeMap<u64, Task>,
    serial: u64,
    /// Threads that take turns wake tasks too.
    woken: Arc<Mutex<Vec<u64>>>,
    timers: BTreeMap<(u64, u64), Waker>,
    /// With the tasks that were woken meanwhile.
    paused: BTreeMap<Owner, BTreeSet<u64>>,
    digest: DefaultHasher,
}

thread_local!(static EXECUTOR: RefCell<Option<Executor>> = const { RefCell::new(None) });

fn with<T>(act: impl FnOnce(&mut Executor) -> T) -> T {
    EXECUTOR.with_borrow_mut(|executor| act(executor.as_mut().expect("a simulation is running")))
}

struct Wakes(u64, Arc<Mutex<Vec<u64>>>);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        let mut woken = self.1.lock().unwrap();
        if !woken.contains(&self.0) {
            woken.push(self.0);
        }
    }
}

/// Also gives a digest of the order in which everything ran.
pub fn run<T: 'static>(seed: u64, main: impl Future<Output = T> + 'static) -> (T, u64) {
    let (now_us, tasks, woken, timers, paused, digest) = Default::default();
    let random = SmallRng::seed_from_u64(seed);
    EXECUTOR.set(Some(Executor { random, now_us, tasks, serial: 0, woken, timers, paused, digest }));
    let mut outcome = start(Owner::default(), main);
    let (mut instant_us, mut polls) = (0, 0);
    loop {
        if let Ok(outcome) = outcome.try_recv() {
            while let Some(task) = with(|executor| executor.tasks.pop_first()) {
                drop(task);
            }
            return (outcome, with(|executor| executor.digest.finish()));
        }
        let Some((id, mut future, waker)) = with(Executor::next) else { continue };
        polls = if instant_us == self::now_us() { polls + 1 } else { 0 };
        instant_us = self::now_us();
        assert!(polls < POLLS_AT_ONCE_MAX, "time stands still");
        let is_pending = future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending();
        let mut future = Some(future);
        with(|executor| match executor.tasks.get_mut(&id) {
            Some(task) if is_pending => task.future = future.take(),
            _ => drop(executor.tasks.remove(&id)),
        });
    }
}

/// Leaks the tasks of a run that has panicked.
pub fn abandon() {
    std::mem::forget(EXECUTOR.take());
    logmill_broker::threads::take_turns(None);
}

type Runnable = (u64, Pin<Box<dyn Future<Output = ()>>>, Waker);

impl Executor {
    fn next(&mut self) -> Option<Runnable> {
        let mut woken = self.woken.lock().unwrap();
        if woken.is_empty() {
            drop(woken);
            let ((due_us, _), waker) =
                self.timers.pop_first().expect("every task waits, and none for a time");
            self.now_us.fetch_max(due_us, Ordering::Relaxed);
            waker.wake();
            return None;
        }
        let chosen = self.random.random_range(0..woken.len());
        let id = woken.swap_remove(chosen);
        let task = self.tasks.get_mut(&id)?;
        if let Some(held) = self.paused.get_mut(&task.owner) {
            held.insert(id);
            return None;
        }
        (id, self.now_us.load(Ordering::Relaxed)).hash(&mut self.digest);
        Some((id, task.future.take()?, task.waker.clone()))
    }
}

pub fn spawn(owner: Owner, future: impl Future<Output = ()> + 'static) {
    with(|executor| {
        executor.serial += 1;
        let waker = Waker::from(Arc::new(Wakes(executor.serial, executor.woken.clone())));
        waker.wake_by_ref();
        executor.tasks.insert(executor.serial, Task { owner, future: Some(Box::pin(future)), waker });
    });
}

/// The answer is an error if the task is killed.
pub fn start<T: 'static>(
    owner: Owner,
    future: impl Future<Output = T> + 'static,
) -> tokio::sync::oneshot::Receiver<T> {
    let (sender, answer) = tokio::sync::oneshot::channel();
    spawn(owner, async { drop(sender.send(future.await)) });
    answer
}

pub fn kill(owner: Owner) {
    let dead = with(|executor| Vec::from_iter(executor.tasks.extract_if(.., |_, task| task.owner == owner)));
    drop(dead);
}

pub fn pause(owner: Owner) {
    with(|executor| _ = executor.paused.entry(owner).or_default());
}

pub fn resume(owner: Owner) {
    with(|executor| {
        let held = executor.paused.remove(&owner).into_iter().flatten();
        held.filter_map(|id| executor.tasks.get(&id)).for_each(|task| task.waker.wake_by_ref());
    });
}

/// In microseconds, for other threads.
pub fn clock() -> Arc<AtomicU64> {
    with(|executor| executor.now_us.clone())
}

pub fn now_us() -> u64 {
    with(|executor| executor.now_us.load(Ordering::Relaxed))
}

/// 0 on a thread that runs no simulation.
pub fn now_ms() -> u64 {
    EXECUTOR.with_borrow(|executor| {
        executor.as_ref().map_or(0, |each| each.now_us.load(Ordering::Relaxed) / 1000)
    })
}

pub fn draw<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    with(|executor| executor.random.random_range(range))
}

pub fn chance(probability: f64) -> bool {
    with(|executor| executor.random.random_bool(probability))
}

pub fn pick<T: Clone>(choices: &[T]) -> T {
    choices[draw(0..choices.len())].clone()
}

/// Each power of two in the range is as likely as any other.
pub fn draw_scale(least: u64, most: u64) -> u64 {
    let power = draw(least.ilog2()..=most.ilog2());
    draw(1 << power..2 << power).clamp(least, most)
}

pub struct Sleep((u64, u64));

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if now_us() >= self.0.0 {
            return Poll::Ready(());
        }
        with(|executor| executor.timers.insert(self.0, context.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        let forget = |executor: &mut Executor| drop(executor.timers.remove(&self.0));
        // After a panic, tasks are dropped with the executor.
        let _ =
            EXECUTOR.try_with(|cell| cell.try_borrow_mut().map(|mut executor| executor.as_mut().map(forget)));
    }
}

pub fn sleep_until_us(due_us: u64) -> Sleep {
    with(|executor| {
        executor.serial += 1;
        Sleep((due_us, executor.serial))
    })
}

pub fn sleep_us(duration_us: u64) -> Sleep {
    sleep_until_us(now_us() + duration_us)
}

pub fn sleep_ms(duration_ms: u64) -> Sleep {
    sleep_us(1000 * duration_ms)
}

pub async fn within_ms<T>(limit_ms: u64, future: impl Future<Output = T>) -> Option<T> {
    before(sleep_ms(limit_ms), future).await
}

pub async fn before<T>(mut timer: Sleep, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let race = |context: &mut Context| match future.as_mut().poll(context) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending => Pin::new(&mut timer).poll(context).map(|()| None),
    };
    std::future::poll_fn(race).await
}
