//! One simulation, from the first start to the last.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::executor::{self, Owner, draw, sleep_ms, within_ms};
use super::kafka::{Kafka, Place};
use super::network::{Wires, wires};
use super::node::Machine;
use super::{Fault, Plan, Report};
use crate::history::Event;

/// How long anything may take once the faults have stopped.
const PATIENCE_MS: u64 = 90_000;
type Pairs = &'static [(&'static str, &'static str)];

const TOPICS: [(&str, i32, Pairs); 3] = [
    ("kept", 2, &[]),
    ("table", 1, &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.1")]),
    ("brief", 1, &[("retention.ms", "1500")]),
];

pub struct World {
    pub plan: Plan,
    pub machines: Vec<Machine>,
    pub report: RefCell<Report>,
    /// The partitions that are there throughout.
    pub places: RefCell<Vec<Place>>,
    pub is_working: Cell<bool>,
    pub has_faults: Cell<bool>,
    /// One node may lose or damage its data, which leaves two good copies.
    pub victim: Cell<Option<usize>>,
    pub threads: Arc<AtomicU64>,
    pub folder: tempfile::TempDir,
    serial: Cell<u64>,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        Self {
            machines: (0..plan.nodes).map(|_| Machine::default()).collect(),
            plan,
            report: Default::default(),
            places: Default::default(),
            is_working: true.into(),
            has_faults: true.into(),
            victim: None.into(),
            threads: Arc::default(),
            folder: tempfile::tempdir().unwrap(),
            serial: 0.into(),
        }
    }

    pub fn serial(&self) -> u64 {
        self.serial.update(|serial| serial + 1);
        self.serial.get()
    }

    pub fn note(&self, event: Event) {
        tracing::debug!("{event:?}");
        self.report.borrow_mut().history.push(event);
    }

    pub fn count(&self, what: &str) {
        *self.report.borrow_mut().counts.entry(what.to_owned()).or_default() += 1;
    }

    pub fn complain(&self, complaint: String) {
        tracing::error!("{complaint}");
        self.report.borrow_mut().complaints.push(complaint);
    }

    /// Complains if it does not get done.
    pub async fn in_time<T>(&self, what: &str, work: impl Future<Output = T>) -> Option<T> {
        tracing::info!("waiting for {what}");
        let outcome = within_ms(PATIENCE_MS, work).await;
        if outcome.is_none() {
            self.complain(format!("no progress: {what}"));
            let runs = (0..self.plan.nodes).filter_map(|node| self.run_of(node));
            runs.for_each(|run| tracing::info!("{:?}", run.door.client().cluster_status()));
        }
        outcome
    }

    pub async fn live(self: Rc<Self>) {
        wires(|wires| *wires = Wires::new(self.plan.delay_us_max));
        let keepers = Owner(self.serial());
        (0..self.plan.nodes).for_each(|node| executor::spawn(keepers, self.clone().keep_running(node)));
        self.clone().go_through_all().await;
        executor::kill(keepers);
        (0..self.plan.nodes).for_each(|node| self.end(node, true));
        let threads_end = async {
            while self.threads.load(Ordering::Relaxed) > 0 {
                sleep_ms(100).await;
            }
        };
        self.in_time("the end of all threads", threads_end).await;
        self.report.borrow_mut().peer_frames = wires(std::mem::take).samples;
    }

    async fn go_through_all(self: Rc<Self>) -> Option<()> {
        let strikers = Owner(self.serial());
        executor::spawn(strikers, self.clone().strike_often(strikers));
        let set_up = executor::start(Owner::default(), self.clone().set_up());
        let set_up = within_ms(PATIENCE_MS, set_up).await.is_some();
        let act =
            |actor: super::Actor| (actor, executor::start(Owner::default(), actor.act(Kafka::new(&self))));
        let actors = Vec::from_iter(self.plan.actors.iter().copied().filter(|_| set_up).map(act));
        sleep_ms(self.plan.duration_ms).await;
        executor::kill(strikers);
        self.heal();
        if !set_up {
            // Faults may have left no time for it.
            self.in_time("the first topics", self.until(|world| !world.places.borrow().is_empty())).await?;
        }
        if self.plan.faults.contains(&Fault::LastingHarm) {
            self.in_time("a healthy cluster", self.until(Self::is_healthy)).await?;
            self.harm_for_good();
            self.in_time("writes to a healthy majority", Kafka::new(&self).use_everything()).await?;
            self.heal();
        }
        self.is_working.set(false);
        for (actor, done) in actors {
            self.in_time(&format!("{actor:?}"), done).await?.ok()?;
        }
        self.judge(set_up).await
    }

    async fn set_up(self: Rc<Self>) {
        self.until(|world| world.is_healthy()).await;
        let (mut kafka, mut places) = (Kafka::new(&self), Vec::new());
        for (name, partitions, settings) in TOPICS {
            places.extend(kafka.create(name, partitions, settings).await);
        }
        self.places.replace(places);
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            sleep_ms(50).await;
        }
    }

    /// As every node sees it.
    pub fn is_healthy(&self) -> bool {
        (0..self.plan.nodes).all(|node| {
            self.run_of(node).is_some_and(|run| {
                let status = run.door.client().cluster_status();
                let is_whole = status.nodes.len() == self.plan.nodes
                    && status.nodes.iter().all(|each| !each.decommissioning);
                status.healthy && status.moving == 0 && is_whole
            })
        })
    }

    /// As a service manager does.
    async fn keep_running(self: Rc<Self>, node: usize) {
        let machine = &self.machines[node];
        loop {
            self.until(|_| {
                machine.run.borrow().is_none() && machine.down_until_ms.get() <= executor::now_ms()
            })
            .await;
            if machine.may_fail.take() {
                self.crash_disk(node, executor::chance(0.5));
            }
            if self.has_faults.get() && self.plan.faults.contains(&Fault::DiskFails) && executor::chance(0.3)
            {
                self.doom_disk(node, draw(0..40));
            }
            self.start(node);
            sleep_ms(draw(1..200)).await;
        }
    }
}
