//! What a seed chooses before anything runs.

use logmill_broker::Settings;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Actor, Fault};

/// Each with its choices. They are small, so that seconds of work roll, checkpoint, recycle, expire and compact.
const SETTINGS: &[(&str, &[u64])] = &[
    ("journal.file.bytes", &[16 << 10, 64 << 10, 256 << 10]),
    ("checkpoint.bytes", &[64 << 10, 512 << 10, 4 << 20]),
    ("checkpoint.interval.ms", &[300, 2000, 30_000]),
    ("cache.bytes", &[64 << 10, 1 << 20]),
    ("disk.reserve.bytes", &[1 << 20]),
    ("log.roll.ms", &[500, 2000]),
    ("log.retention.check.interval.ms", &[300, 1500]),
    ("log.cleaner.backoff.ms", &[200, 1000]),
    ("log.cleaner.delete.retention.ms", &[500, 1500]),
    ("log.cleaner.dedupe.buffer.size", &[4096, 1 << 20]),
    ("offsets.topic.num.partitions", &[1, 2]),
    ("transaction.state.log.num.partitions", &[1, 2]),
    ("peer.timeout.ms", &[400, 1500]),
    ("leader.imbalance.check.interval.seconds", &[1, 5]),
];

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    /// Those of the `simulate` program that give this plan.
    pub arguments: String,
    /// A fourth is no founder.
    pub nodes: usize,
    pub actors: Vec<Actor>,
    pub faults: Vec<Fault>,
    pub(super) duration_ms: u64,
    pub(super) fault_gap_ms_max: u64,
    pub(super) rest_ms_max: u64,
    pub(super) sync_us_max: u64,
    pub(super) delay_us_max: u64,
    settings: Vec<(&'static str, u64)>,
}

impl Plan {
    /// With `focus`, its faults are the only ones, they come often, and all actors work.
    pub fn of(seed: u64, nodes: Option<usize>, focus: &[Fault]) -> Self {
        let random = &mut SmallRng::seed_from_u64(!seed);
        let mut choose = |choices: &[u64]| *choices.choose(random).unwrap();
        let mut plan = Self {
            seed,
            arguments: seed.to_string(),
            nodes: nodes.unwrap_or(choose(&[1, 3, 3, 3, 4]) as usize),
            actors: Actor::ALL.into(),
            faults: focus.into(),
            duration_ms: choose(&[4000, 8000, 16_000]),
            fault_gap_ms_max: choose(&[500, 2000, 5000]),
            rest_ms_max: choose(&[100, 400]),
            sync_us_max: choose(&[200, 2000, 20_000]),
            delay_us_max: choose(&[200, 2000, 30_000]),
            settings: SETTINGS.iter().map(|(name, choices)| (*name, choose(choices))).collect(),
        };
        plan.arguments.extend(nodes.map(|nodes| format!(" --nodes {nodes}")));
        plan.arguments.extend(focus.iter().map(|fault| format!(" --fault {fault:?}")));
        if focus.is_empty() {
            plan.actors.retain(|_| random.random_bool(0.6));
            plan.faults.extend(Fault::ALL.into_iter().filter(|_| random.random_bool(0.4)));
        } else {
            (plan.duration_ms, plan.fault_gap_ms_max) = (8000, 1500);
        }
        plan.faults.retain(|fault| fault.nodes_min() <= plan.nodes);
        plan
    }

    pub(super) fn has_job(&self) -> bool {
        self.actors.contains(&Actor::Job)
    }

    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        self.settings.iter().for_each(|(name, value)| settings.set(name, &value.to_string()).unwrap());
        settings
    }
}
