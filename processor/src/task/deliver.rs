//! Takes what a task has committed to its outboxes on to Postgres and files.

use logmill_protocol::ids::{Offset, TopicId};

use super::Task;
use crate::fault::Fault;
use crate::operator::Rejection;
use crate::outside::{Carrier, Ledger, Outbox, Stall};
use crate::state::Notes;
use crate::{divert, log};

/// Dropping what has arrived costs a checkpoint, so it is done only this often.
const TRIM_INTERVAL_MS: u64 = 10_000;

pub(super) struct Delivery {
    table: String,
    outbox: Outbox,
    carrier: Box<dyn Carrier>,
    trimmed: Offset,
    trimmed_ms: u64,
}

impl Delivery {
    pub(super) fn new(table: &str, outbox: Outbox, carrier: Box<dyn Carrier>) -> Self {
        let trimmed_ms = outbox.client.now().steady_ms;
        Self { table: table.to_owned(), outbox, carrier, trimmed: Offset(0), trimmed_ms }
    }

    fn run(&mut self, task: &mut Task, is_last: bool) -> Result<(), Stall> {
        let Outbox { client, partition } = &self.outbox;
        let key = note_key(&task.engine.notes, partition.topic);
        let arrived = self.carrier.carry(&self.outbox, &mut Page { task, key }, is_last)?;
        if is_last && arrived < log::bounds(client, *partition)?.last_stable {
            return Err(Fault::Transient("a node that is behind answered for an outbox".into()).into());
        }
        let now_ms = client.now().steady_ms;
        if arrived > self.trimmed && (is_last || now_ms - self.trimmed_ms >= TRIM_INTERVAL_MS) {
            client
                .trim(*partition, arrived)
                .map_err(|error| Fault::Transient(format!("an outbox cannot be trimmed: {error}")))?;
            (self.trimmed, self.trimmed_ms) = (arrived, now_ms);
        }
        Ok(())
    }
}

/// An outbox that has come from a backup has a new id, and keeps the offsets and the note of its original.
fn note_key(notes: &Notes, outbox: TopicId) -> Vec<u8> {
    let own = [b"outbox", &outbox.0.as_bytes()[..]].concat();
    if notes.get(&own).is_some() {
        return own;
    }
    notes.key_that_starts_with(&[b"outbox", outbox.lineage()].concat()).unwrap_or(own)
}

/// One of the job's notes.
struct Page<'a> {
    task: &'a mut Task,
    key: Vec<u8>,
}

impl Ledger for Page<'_> {
    fn note(&self) -> &[u8] {
        self.task.engine.notes.get(&self.key).unwrap_or_default()
    }

    fn keep(&mut self, note: Vec<u8>, refused: Vec<Rejection<Vec<u8>>>) -> Result<(), Fault> {
        divert::results(refused, &mut self.task.transaction)?;
        self.task.engine.notes.put(&self.key, note, &mut self.task.transaction)?;
        self.task.commit()
    }
}

impl Task {
    /// Says why a target takes nothing, if one does not. The task must have no work since its last commit.
    pub(super) fn deliver(&mut self, is_last: bool) -> Result<Option<String>, Fault> {
        let (mut deliveries, mut blocked) = (std::mem::take(&mut self.deliveries), None);
        for delivery in &mut deliveries {
            match delivery.run(self, is_last) {
                Ok(()) => {}
                Err(Stall::Target(cause)) => {
                    blocked = Some(format!("table {} cannot be written: {cause}", delivery.table))
                }
                Err(Stall::Job(fault)) => return Err(fault),
            }
        }
        self.deliveries = deliveries;
        Ok(blocked)
    }
}
