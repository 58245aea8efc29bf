//! Drives the shard: feeds it commands and the time, and has its tasks run.

use std::sync::Arc;
use std::sync::mpsc as blocking;
use std::time::Duration;

use prometheus::Histogram;
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;

use crate::errand;
use crate::node::Node;
use crate::shard::{Command, Failure, Lane, Shard, Task};

/// So that one sync does not wait for ever more commands to be taken in.
const COMMANDS_PER_ROUND_MAX: usize = 1024;
/// From the start of one frame to that of the next, after a rest. A fast disk would otherwise sync for nearly
/// every record of a steady stream, which costs more CPU than all else and lengthens the slowest delays.
const FRAME_SPACING: Duration = Duration::from_micros(600);
const SLEEP_MS_MAX: u64 = 3_600_000;
/// Threads that read old data, for each thread that serves connections. They are started as needed.
const READ_THREADS_MAX: usize = 8;

/// A runtime for one thread of the broker.
pub(crate) fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(READ_THREADS_MAX)
        .thread_name("read")
        .build()
}

/// Where tasks run.
pub(crate) trait Runner {
    /// The most commands to take in before the shard settles.
    const ROUND: usize;

    fn start(&mut self, task: Task);

    /// Runs a task on the calling thread, if this runner works that way. With `must`, the shard is stuck
    /// until one has run.
    fn step(&mut self, _must: bool) -> Option<Command> {
        None
    }
}

/// Returns when the shard has stopped or failed, and says whether the node has left its cluster.
/// `ready` is called once, when it first serves.
pub(crate) async fn drive<R: Runner>(
    mut shard: Shard,
    mut commands: UnboundedReceiver<Command>,
    // After the shard, so that it is dropped before it.
    mut runner: R,
    node: &Arc<Node>,
    ready: impl FnOnce(),
) -> Result<bool, Failure> {
    let clock = &*node.clock;
    let (mut ready, mut round) = (Some(ready), Vec::new());
    let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
    let mut timer_ms = 0;
    loop {
        shard.settle()?.for_each(|task| runner.start(task));
        for incoming in shard.take_incoming() {
            let (answer, commands) = (errand::serve(node, &incoming.body), node.commands.clone());
            tokio::spawn(async move { drop(commands.send(incoming.answer(answer.await))) });
        }
        if let Some(done) = runner.step(shard.is_stuck()) {
            shard.handle(done)?;
            continue;
        }
        if let Some(ready) = ready.take_if(|_| shard.is_ready()) {
            ready();
        }
        if shard.has_stopped() {
            return Ok(shard.has_left());
        }
        // A timer that rings early costs little, and moving it for every command would cost more.
        if timer.is_elapsed() || shard.deadline_ms() < timer_ms {
            let now_ms = clock.now().steady_ms;
            timer_ms = shard.deadline_ms().min(now_ms + SLEEP_MS_MAX);
            timer.as_mut().reset(Instant::now() + Duration::from_millis(timer_ms.saturating_sub(now_ms)));
        }
        tokio::select! {
            biased;
            _ = commands.recv_many(&mut round, R::ROUND) => {}
            () = &mut timer, if clock.sets_timers() => {}
        }
        shard.tick(clock.now());
        round.drain(..).try_for_each(|command| shard.handle(command))?;
    }
}

/// A thread each for the journal and the background lane. Other work goes to tokio's blocking pool.
pub(crate) struct Threads {
    lanes: Vec<(Lane, blocking::Sender<Task>, std::thread::JoinHandle<()>)>,
    results: UnboundedSender<Command>,
    rested: Instant,
    syncs: Histogram,
}

impl Threads {
    pub fn spawn(results: UnboundedSender<Command>, node: &Node) -> std::io::Result<Self> {
        let mut lanes = Vec::new();
        for (lane, name) in [(Lane::Journal, "journal"), (Lane::Background, "segments")] {
            let ((sender, tasks), results) = (blocking::channel::<Task>(), results.clone());
            let work = move || tasks.into_iter().for_each(|task| drop(results.send(run_to_command(task))));
            lanes.push((lane, sender, std::thread::Builder::new().name(name.to_owned()).spawn(work)?));
        }
        Ok(Self { lanes, results, rested: Instant::now(), syncs: node.meters.syncs.clone() })
    }
}

/// A task that panics has broken an invariant, which must stop the node and not leave it waiting.
fn run_to_command(task: Task) -> Command {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(task.run)).unwrap_or(Command::Fail)
}

impl Runner for Threads {
    const ROUND: usize = COMMANDS_PER_ROUND_MAX;

    fn start(&mut self, mut task: Task) {
        match (task.lane, self.rested) {
            (Lane::Journal, _) => {
                self.rested = Instant::now() + FRAME_SPACING;
                let syncs = self.syncs.clone();
                task = Task {
                    lane: Lane::Journal,
                    run: Box::new(move || syncs.observe_closure_duration(task.run)),
                };
            }
            (Lane::Rest, rested) if rested <= Instant::now() => return drop(self.results.send((task.run)())),
            // Tokio's timers go by whole milliseconds.
            (Lane::Rest, rested) => {
                let run = move || {
                    std::thread::sleep(rested.saturating_duration_since(Instant::now()));
                    (task.run)()
                };
                task = Task { lane: Lane::Journal, run: Box::new(run) };
            }
            _ => {}
        }
        if let Some((_, sender, _)) = self.lanes.iter().find(|(lane, ..)| *lane == task.lane) {
            return sender.send(task).expect("a lane's thread outlives its sender");
        }
        let results = self.results.clone();
        tokio::task::spawn_blocking(move || drop(results.send(run_to_command(task))));
    }
}

/// No write may outlive the lock on the data folder.
impl Drop for Threads {
    fn drop(&mut self) {
        for (_, sender, thread) in self.lanes.drain(..) {
            drop(sender);
            drop(thread.join());
        }
    }
}

/// Runs tasks on the shard's own thread in a seeded order, and leaves background work lying for a while.
/// One seed and one sequence of commands give one history.
pub(crate) struct Seeded {
    pub random: SmallRng,
    pub held: Vec<Task>,
}

impl Runner for Seeded {
    const ROUND: usize = 1;

    fn start(&mut self, task: Task) {
        self.held.push(task);
    }

    fn step(&mut self, must: bool) -> Option<Command> {
        let can_wait =
            !must && self.held.iter().all(|task| matches!(task.lane, Lane::Background | Lane::Compaction));
        if self.held.is_empty() || (can_wait && self.random.random_bool(0.5)) {
            return None;
        }
        Some((self.held.swap_remove(self.random.random_range(0..self.held.len())).run)())
    }
}
