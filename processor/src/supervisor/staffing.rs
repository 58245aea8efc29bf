//! A running job's workers: how many, where, and when to start again with others.

use logmill_broker::Client;
use logmill_protocol::ids::NodeId;
use logmill_sql::plan::JobPlan;

use super::definition::{Definition, source_topics};
use super::placement::Leaders;
use super::scaling::{Scaled, Scaler};
use crate::task::{Message, RELEASE, RunId, Task};

/// A job or its workers move only once another place has been better for this long, and for so many restores.
const SETTLE_MS_MIN: u64 = 3_000;
const SETTLE_RESTORES: u64 = 10;
const LOOK_INTERVAL_MS: u64 = 250;

/// How long another place must have been better, for a job whose last restore took so long.
pub(super) fn settle_ms(restore_ms: u64) -> u64 {
    SETTLE_MS_MIN.max(SETTLE_RESTORES * restore_ms)
}

/// The node of each worker for a task that starts now, on this node.
pub(super) fn seats(client: &Client, plan: &JobPlan, definition: &Definition) -> Vec<NodeId> {
    let (own, workers) = (client.node_id(), definition.workers(plan));
    if workers == 1 {
        return vec![own];
    }
    let mut leaders = Leaders::of(client, &source_topics(plan));
    leaders.retain(|node| {
        node == own || Message::Hello(RELEASE.into()).send(client, node, RunId::new(client)).is_ok()
    });
    leaders.seats(own, workers)
}

pub(super) enum Change {
    Reseat,
    Rescale(Scaled),
}

/// Watches one task.
pub(super) struct Staffing<'a> {
    client: &'a Client,
    plan: &'a JobPlan,
    definition: &'a Definition,
    topics: Vec<String>,
    scaler: &'a mut Scaler,
    next_look_ms: u64,
    /// When the workers were last where they should be.
    content_ms: u64,
}

impl<'a> Staffing<'a> {
    pub(super) fn new(
        client: &'a Client,
        plan: &'a JobPlan,
        definition: &'a Definition,
        task: &Task,
        scaler: &'a mut Scaler,
    ) -> Self {
        let now_ms = client.now().steady_ms;
        scaler.restart(now_ms, Some(task.restore_ms));
        let topics = source_topics(plan);
        Self { client, plan, definition, topics, scaler, next_look_ms: 0, content_ms: now_ms }
    }

    pub(super) fn note_blocked(&mut self) {
        self.scaler.restart(self.client.now().steady_ms, None);
    }

    /// Called between rounds.
    pub(super) fn review(&mut self, task: &Task) -> Option<Change> {
        let (asked, seated) = (&self.plan.parallelism, task.seats());
        if asked.most == 1 {
            return None;
        }
        let (now_ms, own) = (self.client.now().steady_ms, self.client.node_id());
        if seated.len() != self.definition.workers(self.plan) {
            return Some(Change::Reseat);
        }
        if let Some(scaled) =
            self.scaler.observe(now_ms, task.backlog(), seated.len(), asked.least..=asked.most)
        {
            return Some(Change::Rescale(scaled));
        }
        if now_ms < self.next_look_ms {
            return None;
        }
        self.next_look_ms = now_ms + LOOK_INTERVAL_MS;
        let nodes = self.client.nodes();
        if seated.iter().any(|node| *node != own && !nodes.contains(node)) {
            return Some(Change::Reseat);
        }
        if Leaders::of(self.client, &self.topics).seats(own, seated.len()) != seated {
            if now_ms - self.content_ms < settle_ms(task.restore_ms) {
                return None;
            }
            if seats(self.client, self.plan, self.definition) != seated {
                return Some(Change::Reseat);
            }
        }
        self.content_ms = now_ms;
        None
    }
}
