//! A machine: its disk, which stays, and the runs of a node on it, which come and go.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use logmill_broker::clock::{Clock, Now};
use logmill_broker::simulation::{Chore, Door, Lane, Network, Process, ReplicaName, Setup};
use logmill_processor::{Folders, Limits, Processor};
use logmill_storage::disk::SimulatedDisk;

use super::executor::{self, Owner, draw, draw_scale, sleep_ms, sleep_until_us, sleep_us};
use super::network::{self, Port, wires};
use super::turns::Nursery;
use super::world::World;

pub const START_MS: i64 = 1_700_000_000_000;

struct SkewedClock {
    now_us: Arc<AtomicU64>,
    skew_ms: i64,
    started_ms: u64,
}

impl Clock for SkewedClock {
    fn now(&self) -> Now {
        let now_ms = self.now_us.load(Ordering::Relaxed) / 1000;
        Now { wall_ms: START_MS + self.skew_ms + now_ms as i64, steady_ms: now_ms - self.started_ms }
    }
}

#[derive(Default)]
pub struct Machine {
    pub disk: RefCell<SimulatedDisk>,
    pub run: RefCell<Option<Run>>,
    pub down_until_ms: Cell<u64>,
    /// Its disk answers nothing.
    pub is_stalled: Cell<bool>,
    /// A fault has been set that is to stop the node.
    pub may_fail: Cell<bool>,
    votes: RefCell<BTreeMap<ReplicaName, (u64, u64)>>,
}

#[derive(Clone)]
pub struct Run {
    pub owner: Owner,
    /// Threads cannot be killed. They end by themselves, once the node is gone.
    thread_owner: Owner,
    pub door: Door,
    pub nursery: Nursery,
    pub is_ready: Rc<Cell<bool>>,
    pub processor: Rc<RefCell<Option<Processor>>>,
}

impl Run {
    pub fn pause(&self) {
        [self.owner, self.thread_owner].into_iter().for_each(executor::pause);
    }

    pub fn resume(&self) {
        [self.owner, self.thread_owner].into_iter().for_each(executor::resume);
    }

    /// For a future of the node's own, which may start threads.
    pub fn spawn(&self, mut future: Pin<Box<dyn Future<Output = ()>>>) {
        let nursery = self.nursery.clone();
        executor::spawn(
            self.owner,
            std::future::poll_fn(move |context| nursery.enter(|| future.as_mut().poll(context))),
        );
    }

    /// Returns once its jobs have stopped.
    pub async fn stop_jobs(&self) {
        if let Some(processor) = self.processor.take() {
            self.nursery.run(move || processor.stop()).await.expect("jobs stop without a panic");
        }
    }
}

impl World {
    pub fn run_of(&self, node: usize) -> Option<Run> {
        self.machines[node].run.borrow().clone()
    }

    /// Does nothing if the node runs already.
    pub fn start(self: &Rc<Self>, node: usize) {
        let machine = &self.machines[node];
        if machine.run.borrow().is_some() {
            return;
        }
        let clock = SkewedClock {
            now_us: executor::clock(),
            skew_ms: draw(-300..300),
            started_ms: executor::now_ms(),
        };
        let (started_ms, seeds) = (clock.started_ms, (0..self.plan.nodes.min(3)).map(network::address));
        let setup = Setup {
            host: network::host(node),
            node_id: node as i32,
            disk: machine.disk.borrow().clone(),
            clock: Arc::new(clock),
            seed: draw(0..u64::MAX),
            settings: self.plan.settings(),
            network: (self.plan.nodes > 1)
                .then(|| (Box::new(Port(node)) as Box<dyn Network>, seeds.collect())),
        };
        tracing::info!("node {node} starts");
        let process = match Process::start(setup) {
            Ok(process) => process,
            Err(cause) => return self.note_failure(node, &cause),
        };
        let [owner, thread_owner] = [(); 2].map(|()| Owner(self.serial()));
        let (nursery, (is_ready, processor)) =
            (Nursery::new(thread_owner, self.threads.clone()), Default::default());
        let run = Run { owner, thread_owner, door: process.door(), nursery, is_ready, processor };
        wires(|wires| wires.listen(node, run.door.clone()));
        machine.run.replace(Some(run.clone()));
        let world = self.clone();
        executor::spawn(owner, async move {
            if let Err(cause) = world.drive(node, process, &run, started_ms).await {
                world.note_failure(node, &cause);
            }
            world.end(node, true);
        });
    }

    fn note_failure(&self, node: usize, cause: &str) {
        tracing::info!("node {node} has failed: {cause}");
        if self.machines[node].may_fail.get() && cause.contains("the simulated disk has failed") {
            self.count("a node stopped for its disk");
        } else if cause.contains("this data folder has left the cluster") {
            self.count("a node left and joined again");
            self.machines[node].disk.replace(SimulatedDisk::default());
        } else {
            self.complain(format!("node {node} has failed: {cause}"));
        }
    }

    /// Ends the node's process, if it has one. `closes` says whether other nodes are told.
    pub fn end(&self, node: usize, closes: bool) {
        let Some(run) = self.machines[node].run.take() else { return };
        tracing::info!("node {node} ends");
        run.resume();
        executor::kill(run.owner);
        wires(|wires| wires.unplug(node, closes));
        executor::spawn(Owner::default(), async move { run.stop_jobs().await });
    }

    async fn drive(
        self: &Rc<Self>,
        node: usize,
        mut process: Process,
        run: &Run,
        started_ms: u64,
    ) -> Result<(), String> {
        while !process.has_stopped() {
            let round = || run.nursery.enter(|| process.round(draw_scale(1, 64) as usize));
            let round = tracing::info_span!("at", node).in_scope(round)?;
            self.check_votes(node, &process);
            for chore in round.chores {
                executor::spawn(run.owner, self.clone().do_chore(node, chore, run.nursery.clone()));
            }
            round.errands.into_iter().for_each(|errand| run.spawn(errand));
            if process.is_ready() && !run.is_ready.replace(true) && self.plan.has_job() {
                self.start_jobs(run);
            }
            if !process.has_stopped() {
                let due_us = process.deadline_ms().saturating_add(started_ms).saturating_mul(1000);
                executor::before(sleep_until_us(due_us), process.next_command()).await;
                sleep_us(draw_scale(1, 200)).await;
            }
        }
        Ok(())
    }

    /// A vote that is forgotten does harm too seldom for clients to be sure to see it.
    fn check_votes(&self, node: usize, process: &Process) {
        for (replica, now @ (term, vote)) in process.votes() {
            let before = self.machines[node].votes.borrow_mut().insert(replica, now).unwrap_or_default();
            if term < before.0 || (term == before.0 && before.1 != 0 && vote != before.1) {
                self.complain(format!(
                    "node {node} has gone from the term and vote {before:?} to {now:?} in {replica:?}"
                ));
            }
        }
    }

    async fn do_chore(self: Rc<Self>, node: usize, chore: Chore, nursery: Nursery) {
        let delay_us_max = match chore.lane() {
            Lane::Journal | Lane::Read => self.plan.sync_us_max,
            Lane::Rest => 600,
            Lane::Background | Lane::Compaction => 20 * self.plan.sync_us_max,
        };
        sleep_us(draw_scale(10, delay_us_max)).await;
        while self.machines[node].is_stalled.get() {
            sleep_ms(100).await;
        }
        let tell = nursery.enter(|| chore.run());
        sleep_us(draw_scale(10, delay_us_max)).await;
        tell();
    }

    fn start_jobs(&self, run: &Run) {
        // A job of this size never touches them.
        let folder = |name| self.folder.path().join(run.owner.0.to_string()).join(name);
        let folders = Folders {
            spill: folder("spill"),
            files: folder("files"),
            secrets: folder("secrets"),
            modules: folder("modules"),
        };
        let start = || Processor::with_limits(run.door.client(), Limits::default(), folders);
        run.processor.replace(Some(run.nursery.enter(start).expect("the processor starts")));
    }
}
