//! Keeps a node's jobs the same as the stored definitions that name it, takes over those of lost nodes, and hands
//! a job to the node that leads most of its input.
//!
//! A definition names its owner, and changes only by compare-and-set. A node may still run a job that is no longer
//! its own, but cannot commit once the new owner has fenced it, and checks the definition before it fences in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use logmill_protocol::ids::NodeId;

use super::Jobs;
use super::definition::{Definition, sync};
use super::job::Job;
use super::placement::Leaders;
use super::staffing::settle_ms;
use super::turn::Turn;
use crate::fault::Fault;
use crate::names::JobName;
use crate::status::JobState;
use crate::threads;
use crate::threads::lock;

/// The steward looks again after this long even if nothing has changed: soon while it waits for something.
const WAIT_MS_MAX: u64 = 5_000;
const SHORT_WAIT_MS: u64 = 250;
/// A job with no owner is left to the node that suits it best for this long. Then any node takes it.
const ORPHAN_MS_MAX: u64 = 2_000;
/// Whoever waits for a [`Hold`] looks again after this long, and never gives up.
const HOLD_WAIT: Duration = Duration::from_secs(60);

/// The sole right, on this node, to start and stop one job.
pub(super) struct Hold<'a> {
    jobs: &'a Jobs,
    name: String,
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        lock(&self.jobs.held).remove(&self.name);
        self.jobs.released.notify_all();
    }
}

/// When each job was first seen without an owner, or with a poor one.
type Since = BTreeMap<String, u64>;

impl Jobs {
    pub(super) fn hold(&self, name: &JobName) -> Hold<'_> {
        let name = name.to_string();
        let is_held = |held: &mut BTreeSet<String>| held.contains(&name);
        loop {
            // The wait may end by its time limit, with the job still held.
            let mut held = threads::wait_while((&self.held, &self.released), HOLD_WAIT, is_held);
            if held.insert(name.clone()) {
                break;
            }
        }
        Hold { jobs: self, name }
    }

    fn try_hold(&self, name: &JobName) -> Option<Hold<'_>> {
        let is_free = lock(&self.held).insert(name.to_string());
        is_free.then(|| Hold { jobs: self, name: name.to_string() })
    }

    /// Makes this node do as a job's definition says now, and with `claims` take a job whose owner is gone.
    /// Gives the job, if it is this node's.
    pub(super) fn attend(&self, name: &JobName, _: &Hold, claims: bool) -> Result<Option<Arc<Job>>, Fault> {
        let (client, own) = (&self.host.client, Some(self.host.client.node_id()));
        let local = self.local(name);
        // The job's thread may change its definition, so both are read while it cannot.
        let (running, mut stored) = {
            let running = local.as_ref().map(|job| lock(&job.definition));
            sync(client)?;
            (running.as_deref().cloned(), Definition::read(client, name)?)
        };
        if running == stored {
            return Ok(local);
        }
        if let Some(outdated) = local {
            outdated.stop();
            self.forget(name);
            sync(client)?;
            stored = Definition::read(client, name)?;
        }
        let Some(mut definition) = stored else { return Ok(None) };
        if claims && definition.node != own && !self.is_owned(&definition) {
            let mut claimed = definition.clone();
            claimed.node = own;
            Definition::replace(client, name, Some(&definition), Some(&claimed))?;
            tracing::info!(job = %name, "this node takes over the job");
            definition = claimed;
        }
        if definition.node == own { self.start(name.clone(), definition, None).map(Some) } else { Ok(None) }
    }

    pub(super) fn is_owned(&self, definition: &Definition) -> bool {
        definition.node.is_some_and(|node| self.host.client.nodes().contains(&node))
    }

    /// Until the processor stops.
    pub(super) fn steward(&self) {
        let (client, mut since) = (&self.host.client, Since::new());
        while !self.host.is_stopping() && !client.is_stopped() {
            let seen = client.changes();
            let is_waiting = self.look_after_all(&mut since);
            client.wait_for_change(
                seen,
                if is_waiting { SHORT_WAIT_MS } else { WAIT_MS_MAX },
                &self.host.stopping,
            );
        }
    }

    /// Says whether something is left to do.
    fn look_after_all(&self, since: &mut Since) -> bool {
        let (client, earlier) = (&self.host.client, std::mem::take(since));
        let now_ms = client.now().steady_ms;
        self.host.runs.end_orphans(&client.nodes(), now_ms);
        if let Ok(_changing) = self.changing.try_lock() {
            Turn::give_back_stray(client);
        }
        let mut names = Definition::names(client);
        names.extend(lock(&self.by_name).keys().cloned());
        for name in names.into_iter().filter(|_| !self.host.is_stopping()) {
            let since_ms = earlier.get(&name).copied().unwrap_or(now_ms);
            let outcome = JobName::parse(&name).map_or(Ok(true), |name| {
                threads::catch_panic(|| self.look_after(&name, now_ms.saturating_sub(since_ms)))
            });
            if !outcome.inspect_err(|error| tracing::debug!(job = name, %error)).unwrap_or(false) {
                since.insert(name, since_ms);
            }
        }
        !since.is_empty()
    }

    /// Says whether the job is where it should be. It has not been for `waited_ms`.
    fn look_after(&self, name: &JobName, waited_ms: u64) -> Result<bool, Fault> {
        let (client, own) = (&self.host.client, self.host.client.node_id());
        let (stored, local) = (Definition::read(client, name)?, self.local(name));
        let claims = match (&stored, &local) {
            (Some(stored), Some(job)) if *stored == job.definition() => {
                return self.hand_over(job, waited_ms);
            }
            (Some(stored), None) if stored.node != Some(own) => {
                if self.is_owned(stored) || !client.nodes().contains(&own) {
                    return Ok(true);
                }
                let leaders = Leaders::of(client, &stored.reads(&self.host.modules));
                if waited_ms < ORPHAN_MS_MAX && leaders.owner(name, None) != Some(own) {
                    return Ok(false);
                }
                true
            }
            _ => false,
        };
        self.try_hold(name).map_or(Ok(false), |hold| self.attend(name, &hold, claims).map(|_| true))
    }

    fn hand_over(&self, job: &Job, waited_ms: u64) -> Result<bool, Fault> {
        let (client, own) = (&self.host.client, self.host.client.node_id());
        if job.state() != JobState::Running || client.nodes() == [own] {
            return Ok(true);
        }
        let better: Option<NodeId> = Leaders::of(client, job.reads()).owner(&job.name, Some(own));
        if better.is_none_or(|node| node == own) {
            return Ok(true);
        }
        let is_due = waited_ms >= settle_ms(job.restore_ms());
        let Some(hold) = is_due.then(|| self.try_hold(&job.name)).flatten() else {
            return Ok(false);
        };
        let Some(job) = self.attend(&job.name, &hold, false)? else { return Ok(true) };
        job.stop();
        self.forget(&job.name);
        tracing::info!(job = %job.name, to = ?better, "the job follows the leaders of its input");
        job.revise(|definition| definition.node = better).map(|()| true)
    }
}
