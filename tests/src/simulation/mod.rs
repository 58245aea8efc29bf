//! A deterministic simulator: the real storage, replication, coordinators and processor, on a seeded scheduler,
//! network and disk.
//!
//! A seed chooses a [`Plan`]. Clients work while faults strike, and note all in a [history](crate::history). Then
//! the faults stop, the clients must get done, and every replica is read.

mod actors;
mod executor;
mod faults;
mod kafka;
mod network;
mod node;
mod plan;
mod turns;
mod verdict;
mod world;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

pub use actors::Actor;
pub use executor::now_ms;
pub use faults::Fault;
pub use plan::Plan;
use world::World;

use crate::history::{self, Event};

#[derive(Default)]
pub struct Report {
    /// Empty if all is well.
    pub complaints: Vec<String>,
    pub history: Vec<Event>,
    /// How often each thing of note has happened.
    pub counts: BTreeMap<String, u64>,
    /// Samples for fuzzing: a request of each kind and version, and a peer frame for each first message and size.
    pub requests: BTreeMap<(i16, i16), Vec<u8>>,
    pub peer_frames: BTreeMap<(u8, u32), Vec<u8>>,
    /// Of the history, and of the order in which everything ran.
    pub digest: u64,
}

pub fn simulate(plan: &Plan) -> Report {
    let world = Rc::new(World::new(plan.clone()));
    let outcome = catch_unwind(AssertUnwindSafe(|| executor::run(plan.seed, world.clone().live())));
    let mut report = world.report.take();
    report.complaints.extend(history::check(&report.history).iter().map(ToString::to_string));
    let mut digest = DefaultHasher::new();
    match outcome {
        Ok(((), order)) => (order, &report.history).hash(&mut digest),
        Err(panic) => {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            report.complaints.insert(0, format!("a panic: {}", text.unwrap_or_default()));
            // Dropping a processor waits for threads that will never get another turn.
            executor::abandon();
            std::mem::forget(world);
        }
    }
    Report { digest: digest.finish(), ..report }
}

/// What a failure prints.
pub fn describe(plan: &Plan, report: &Report) -> String {
    let complaints =
        Vec::from_iter(report.complaints.iter().take(5).map(|each| format!("  {each}\n"))).concat();
    let replay = format!("cargo run -p logmill-tests --bin simulate -- {} --trace", plan.arguments);
    format!("seed {} has failed:\n{complaints}  to replay it: {replay}", plan.seed)
}
