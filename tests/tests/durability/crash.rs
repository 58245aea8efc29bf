//! Stops the disk at every write, sync and change of name, and demands all that was acknowledged.
//!
//! `LOGMILL_CRASH_SEEDS=5..25` runs other workloads than the usual one.

use std::ops::Range;

use logmill_storage::disk::{Disk, SimulatedDisk};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::node::{Node, Pairs, START_MS};
use crate::workload::Workload;

const STEPS: usize = 32;
const NEVER: u64 = u64::MAX;
/// Small enough for a short workload to roll, checkpoint, recycle, expire and compact several times.
const SETTINGS: Pairs = &[
    ("journal.file.bytes", "16384"),
    ("checkpoint.bytes", "65536"),
    ("cache.bytes", "65536"),
    ("log.roll.ms", "400"),
    ("log.retention.check.interval.ms", "300"),
    ("log.cleaner.backoff.ms", "300"),
    ("log.cleaner.delete.retention.ms", "300"),
    ("log.cleaner.dedupe.buffer.size", "4096"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
];

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LOGMILL_CRASH_SEEDS") else { return 1..2 };
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.expect("LOGMILL_CRASH_SEEDS is a range such as 5..25")
}

/// A node's disk while it is down, and what its clients were promised.
#[derive(Clone)]
struct World {
    disk: SimulatedDisk,
    workload: Workload,
    now_ms: i64,
    seed: u64,
    /// What has happened so far, which a failing test prints.
    story: String,
}

impl World {
    fn new(seed: u64) -> Self {
        let story = format!("seed {seed}");
        Self { disk: SimulatedDisk::default(), workload: Workload::new(seed), now_ms: START_MS, seed, story }
    }

    /// Starts a node, lets `act` use it, and stops it. Returns whether the disk held out.
    fn live(&mut self, fail_at: u64, act: impl FnOnce(&mut Workload, &Node) -> bool) -> bool {
        self.story += &if fail_at == NEVER {
            ", a run".to_owned()
        } else {
            format!(", a run until operation {fail_at}")
        };
        self.seed += 1 << 32;
        self.disk.fail_at(fail_at);
        let outcome = Node::start(self.disk.clone(), SETTINGS, self.seed, self.now_ms).and_then(|node| {
            let is_served = act(&mut self.workload, &node);
            self.now_ms = node.now_ms();
            node.broker.stop().map(|()| assert!(is_served, "a healthy node refused a request"))
        });
        outcome.map_err(|cause| assert!(cause.contains("the simulated disk has failed"), "{cause}")).is_ok()
    }

    fn work(&mut self, fail_at: u64, steps: usize) -> bool {
        self.live(fail_at, |workload, node| {
            workload.recover(node).and_then(|()| workload.run(node, steps)).is_ok()
        })
    }

    fn check(mut self) -> (usize, usize) {
        let mut dropped = (0, 0);
        assert!(self.live(NEVER, |workload, node| {
            workload.recover(node).unwrap();
            dropped = workload.check(node);
            true
        }));
        dropped
    }

    fn after(&self, disk: SimulatedDisk, event: &str) -> Self {
        let mut world = self.clone();
        world.disk = disk;
        world.story += event;
        world
    }

    fn after_kill(&self) -> Self {
        self.after(self.disk.after_kill(), ", a kill")
    }

    fn after_power_cut(&self, seed: u64) -> Self {
        self.after(self.disk.after_power_cut(seed), &format!(", power cut {seed}"))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story);
        }
    }
}

/// One power cut in three loses all that was not synced.
fn cut(random: &mut SmallRng) -> u64 {
    if random.random_ratio(1, 3) { 0 } else { random.random() }
}

/// The worlds that a workload leaves when its disk fails at every `stride`th operation.
fn crashes(seed: u64, stride: usize) -> impl Iterator<Item = World> {
    (0..).step_by(stride).map_while(move |operation| {
        let mut world = World::new(seed);
        (!world.work(operation, STEPS)).then_some(world)
    })
}

#[test]
fn the_workload_reaches_every_mechanism_and_one_seed_gives_one_history() {
    let [first, second] = [1, 1].map(|seed| {
        let mut world = World::new(seed);
        assert!(world.work(NEVER, STEPS));
        world
    });
    let manifest = |world: &World| world.disk.map("/data/manifest".as_ref()).unwrap();
    assert_eq!((first.disk.operations(), manifest(&first)), (second.disk.operations(), manifest(&second)));
    let journal_files = first.disk.list("/data/journal".as_ref()).unwrap().len();
    assert!(
        journal_files * 4 < STEPS,
        "each step writes a frame, and a file holds four, so files were reused"
    );
    let (compacted, expired) = first.after_kill().check();
    assert!(compacted > 0 && expired > 0, "{compacted} compacted, {expired} expired");
}

#[test]
fn fault_02_a_crash_at_any_operation_loses_nothing_acknowledged() {
    for seed in seeds() {
        let mut random = SmallRng::seed_from_u64(seed);
        for crashed in crashes(seed, 1) {
            crashed.after_power_cut(cut(&mut random)).check();
            // What a killed process left unsynced is trusted by the next, which then loses power.
            let mut world = crashed.after_kill();
            world.work(random.random_range(0..60), 2);
            world.after_power_cut(cut(&mut random)).check();
        }
    }
}

#[test]
fn fault_02_a_second_crash_at_any_operation_of_the_recovery_loses_nothing_either() {
    for seed in seeds() {
        let mut random = SmallRng::seed_from_u64(seed);
        for crashed in crashes(seed, 149).skip(1) {
            let first_cut = random.random();
            for operation in 0.. {
                let mut world = crashed.after_power_cut(first_cut);
                if world.work(operation, 0) {
                    break;
                }
                if random.random() { world.after_kill() } else { world.after_power_cut(cut(&mut random)) }
                    .check();
            }
        }
    }
}
