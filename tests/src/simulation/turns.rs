//! Real threads as tasks of the executor: a thread runs only while its task is being polled.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use logmill_broker::threads::{self, Turns};
use tokio::sync::{Notify, mpsc, oneshot};

use super::executor::{self, Owner};

/// As much as the processor gives a thread that plans a query.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    Waiting(Option<Duration>),
    Running,
    Ended,
}

struct Seat {
    stage: Mutex<Stage>,
    changed: Condvar,
    woken: Arc<Bell>,
    nursery: Nursery,
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Where the threads of one process are started.
#[derive(Clone)]
pub struct Nursery {
    born: mpsc::UnboundedSender<Arc<Seat>>,
    now_us: Arc<AtomicU64>,
    alive: Arc<AtomicU64>,
}

impl Nursery {
    /// `alive` counts the threads that have not ended.
    pub fn new(owner: Owner, alive: Arc<AtomicU64>) -> Self {
        let (born, mut seats) = mpsc::unbounded_channel();
        // A thread drops its sender after its last turn, which must wake nothing.
        let kept = born.clone();
        executor::spawn(owner, async move {
            let _kept = kept;
            while let Some(seat) = seats.recv().await {
                executor::spawn(owner, give_turns(seat));
            }
        });
        Self { born, now_us: executor::clock(), alive }
    }

    /// Threads that `act` starts are this process's. It must not wait.
    pub fn enter<T>(&self, act: impl FnOnce() -> T) -> T {
        threads::take_turns(Some(self.seat()));
        let outcome = act();
        threads::take_turns(None);
        outcome
    }

    /// Runs blocking code. The answer is an error if it panics.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
        let ((sender, answer), builder) =
            (oneshot::channel(), std::thread::Builder::new().stack_size(STACK_BYTES));
        self.enter(|| threads::spawn(builder, || drop(sender.send(work())))).expect("a thread can start");
        answer
    }

    fn seat(&self) -> Arc<Seat> {
        let (changed, woken) = Default::default();
        Arc::new(Seat { stage: Mutex::new(Stage::New), changed, woken, nursery: self.clone() })
    }
}

async fn give_turns(seat: Arc<Seat>) {
    loop {
        match seat.give_turn() {
            Stage::Waiting(Some(until)) => {
                executor::before(executor::sleep_until_us(until.as_micros() as u64), seat.woken.0.notified())
                    .await;
            }
            Stage::Waiting(None) => seat.woken.0.notified().await,
            _ => return,
        }
        // Work takes time, or a thread that polls would hold the clock still.
        executor::sleep_us(executor::draw_scale(1, 500)).await;
    }
}

impl Seat {
    fn give_turn(&self) -> Stage {
        let mut stage =
            self.changed.wait_while(self.stage.lock().unwrap(), |stage| *stage == Stage::New).unwrap();
        if *stage != Stage::Ended {
            *stage = Stage::Running;
        }
        drop(stage);
        self.changed.notify_all();
        *self.changed.wait_while(self.stage.lock().unwrap(), |stage| *stage == Stage::Running).unwrap()
    }
}

impl Turns for Seat {
    fn child(&self) -> Arc<dyn Turns> {
        let seat = self.nursery.seat();
        self.nursery.alive.fetch_add(1, Ordering::Relaxed);
        drop(self.nursery.born.send(seat.clone()));
        seat
    }

    fn wait(&self, until: Option<Duration>) {
        *self.stage.lock().unwrap() = Stage::Waiting(until);
        self.changed.notify_all();
        drop(self.changed.wait_while(self.stage.lock().unwrap(), |stage| *stage != Stage::Running));
    }

    fn waker(&self) -> Waker {
        self.woken.clone().into()
    }

    fn end(&self) {
        self.nursery.alive.fetch_sub(1, Ordering::Relaxed);
        *self.stage.lock().unwrap() = Stage::Ended;
        self.changed.notify_all();
    }

    fn now(&self) -> Duration {
        Duration::from_micros(self.nursery.now_us.load(Ordering::Relaxed))
    }
}
