//! One transactional id at work: its stored state, and what waits on it.
//!
//! The record that says "complete" only saves a replay from sending the markers again, which does
//! no harm: the producer can write nothing more until a later record is committed. So nobody waits
//! for it, and it is put off briefly, since a busy producer's next record takes its place.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{Marker, Outcome};
use logmill_protocol::ids::{PartitionId, Producer};

use super::record;
use super::request::{Answer, Request, verdict};
use super::state::{Phase, Succession, Transaction};
use crate::coordinator::machine::{Effect, Step};

/// Requests that may wait for one transaction's markers. Further ones get `ConcurrentTransactions`.
pub(super) const PARKED_MAX: usize = 1024;

/// How long the record of a completion is put off.
pub(super) const COMPLETION_DELAY_MS: u64 = 100;

pub(super) struct Entry {
    pub id: Arc<str>,
    pub state: Transaction,
    /// When the open transaction began, or else when the state last changed, on the steady clock.
    /// It is negative if that was before this run.
    since_ms: i64,
    completion_is_unwritten: bool,
    /// The request that decided, while the markers are written.
    ender: Option<Answer<Producer>>,
    parked: Vec<Request>,
    /// This entry's place among the coordinator's timers.
    pub timer_ms: Option<u64>,
}

impl Entry {
    pub fn new(id: Arc<str>, state: Transaction) -> Self {
        let (ender, parked) = (None, Vec::new());
        Self { id, state, since_ms: 0, completion_is_unwritten: false, ender, parked, timer_ms: None }
    }

    /// Carries on from stored state. Time spent stopped counts, but a clock set back adds none.
    pub fn resume(&mut self, step: &mut Step<'_>) {
        let is_open = self.state.phase == Phase::Ongoing;
        let since_wall_ms = if is_open { self.state.started_ms } else { self.state.updated_ms };
        self.since_ms = step.now.steady_ms as i64 - step.now.wall_ms.saturating_sub(since_wall_ms).max(0);
        self.send_markers(true, step);
    }

    /// Returns the requests that were parked and can now go on.
    pub fn handle(&mut self, request: Request, step: &mut Step<'_>) -> Vec<Request> {
        if self.is_prepared() && request.waits_for_markers() {
            self.park(request, step);
            return Vec::new();
        }
        match request {
            Request::Init { transactional_id, timeout_ms, expected, spare, reply } => {
                match self.state.succession(expected, spare) {
                    Ok(Succession::Granted(producer)) => {
                        self.state = Transaction::new(producer, expected, timeout_ms, step.now.wall_ms);
                        self.store(step);
                        step.reply(reply, Ok(producer));
                    }
                    Ok(Succession::Blocked) => {
                        self.abort_and_fence(step);
                        let again = Request::Init { transactional_id, timeout_ms, expected, spare, reply };
                        return self.handle(again, step);
                    }
                    Err(code) => step.reply(reply, Err(code)),
                }
            }
            Request::AddPartitions { producer, partitions, reply, .. } => {
                let added = self.add(producer, &partitions, step);
                step.reply(reply, added);
            }
            Request::Admit { claim, partition, asker } => {
                let admitted = match claim.adds_partition {
                    true => self.add(claim.producer, &[partition], step),
                    false => self.state.verify(claim.producer, partition),
                };
                step.after_commit(verdict(asker, admitted));
            }
            Request::End { producer, outcome, next_epoch, reply, .. } => {
                let ended = self.state.end(producer, outcome, next_epoch, step.now.wall_ms);
                if ended == Ok(true) {
                    self.store_decision(step);
                }
                self.answer_ender(reply, ended.map(drop), step);
            }
            Request::Abort { producer, reply, .. } => {
                if self.state.phase == Phase::Ongoing && self.state.producer == producer {
                    tracing::info!(transactional_id = &*self.id, "aborting a transaction on request");
                    self.abort_and_fence(step);
                }
                let is_aborted = self.is_prepared() || self.state.phase == Phase::Complete(Outcome::Abort);
                self.answer_ender(reply, is_aborted.then_some(()).ok_or(ErrorCode::InvalidTxnState), step);
            }
            Request::MarkersWritten { .. } => return self.complete(step),
            Request::Describe { reply, .. } => step.reply(reply, Ok(self.state.clone())),
            Request::List { .. } => unreachable!("a listing names no transactional id"),
        }
        Vec::new()
    }

    /// When [`expire`](Self::expire) has something to do.
    pub fn due_ms(&self, id_expiration_ms: i64) -> Option<u64> {
        let wait_ms = match self.state.phase {
            Phase::Prepared { .. } => return None,
            Phase::Ongoing => self.state.timeout_ms.into(),
            _ if self.completion_is_unwritten => COMPLETION_DELAY_MS as i64,
            _ => id_expiration_ms,
        };
        Some(self.since_ms.saturating_add(wait_ms).max(0) as u64)
    }

    /// Does what is due. Returns whether the transactional id lives on.
    pub fn expire(&mut self, step: &mut Step<'_>) -> bool {
        if self.state.phase == Phase::Ongoing {
            let (transactional_id, timeout_ms) = (&*self.id, self.state.timeout_ms);
            tracing::info!(transactional_id, timeout_ms, "aborting a transaction that has timed out");
            self.abort_and_fence(step);
        } else if self.completion_is_unwritten {
            self.write(step);
        } else {
            step.write(&record::key(&self.id), None);
            return false;
        }
        true
    }

    pub fn store(&mut self, step: &mut Step<'_>) {
        self.touch(step);
        self.write(step);
    }

    fn add(
        &mut self,
        producer: Producer,
        partitions: &[PartitionId],
        step: &mut Step<'_>,
    ) -> Result<(), ErrorCode> {
        let was_open = self.state.phase == Phase::Ongoing;
        if self.state.add(producer, partitions, step.now.wall_ms)? {
            // The timeout runs from the first partition on.
            if !was_open {
                self.touch(step);
            }
            self.write(step);
        }
        Ok(())
    }

    /// If markers are on their way, the answer waits for them.
    fn answer_ender(&mut self, reply: Answer<Producer>, ended: Result<(), ErrorCode>, step: &mut Step<'_>) {
        if self.is_prepared() {
            self.ender = Some(reply);
        } else {
            step.reply(reply, ended.map(|()| self.state.producer));
        }
    }

    fn abort_and_fence(&mut self, step: &mut Step<'_>) {
        self.state.decide_and_fence(Outcome::Abort);
        self.store_decision(step);
    }

    fn store_decision(&mut self, step: &mut Step<'_>) {
        if let Phase::Prepared { outcome, .. } = self.state.phase
            && self.state.partitions.is_empty()
        {
            self.state.complete(outcome);
        }
        self.store(step);
        self.send_markers(false, step);
    }

    fn send_markers(&self, is_resumed: bool, step: &mut Step<'_>) {
        if let Phase::Prepared { outcome, marked } = self.state.phase {
            step.after_commit(Effect::WriteMarkers {
                transactional_id: self.id.clone(),
                marker: Marker { producer: marked, outcome, coordinator_epoch: step.epoch.0 },
                partitions: self.state.partitions.iter().collect(),
                is_resumed,
            });
        }
    }

    fn complete(&mut self, step: &mut Step<'_>) -> Vec<Request> {
        let Phase::Prepared { outcome, .. } = self.state.phase else { return Vec::new() };
        self.state.complete(outcome);
        self.touch(step);
        self.completion_is_unwritten = true;
        if let Some(ender) = self.ender.take() {
            // All that this tells is committed, so it need not queue behind other ids' records.
            let _ = ender.send(Ok(self.state.producer));
        }
        std::mem::take(&mut self.parked)
    }

    fn park(&mut self, request: Request, step: &mut Step<'_>) {
        if self.parked.len() < PARKED_MAX {
            self.parked.push(request);
        } else {
            request.refuse(ErrorCode::ConcurrentTransactions, step);
        }
    }

    fn is_prepared(&self) -> bool {
        matches!(self.state.phase, Phase::Prepared { .. })
    }

    fn touch(&mut self, step: &Step<'_>) {
        (self.state.updated_ms, self.since_ms) = (step.now.wall_ms, step.now.steady_ms as i64);
    }

    fn write(&mut self, step: &mut Step<'_>) {
        self.completion_is_unwritten = false;
        step.write(&record::key(&self.id), Some(&record::value(&self.state)));
    }
}
