//! Runs a job's dead letters through it again. They reach this job alone, and no topic that it reads.
//!
//! How far that has got is committed with the results, so each dead letter is replayed once.

use logmill_broker::Interrupt;
use logmill_broker::security::{Operation, Resource};
use logmill_protocol::batch::{BatchBuilder, Header, Record};
use logmill_protocol::ids::{Offset, PartitionId};

use super::{Task, watchdog};
use crate::divert;
use crate::fault::Fault;
use crate::log::{self, for_each_record};
use crate::status::Replay;

impl Task {
    /// Those that fail again are new dead letters, which wait for the next replay.
    pub(crate) fn replay(&mut self) -> Result<Replay, Fault> {
        let mut permit = self.permit.clone();
        permit.add(Operation::Read, Resource::topic(&self.name.dead_letter_topic()));
        permit.check(&self.client).map_err(Fault::Fatal)?;
        let (client, mut outcome) = (self.client.clone(), Replay::default());
        let Some(topic) = client.topic(&self.name.dead_letter_topic()) else { return Ok(outcome) };
        let letters = PartitionId { topic: topic.id, index: 0 };
        // A topic that has come from a backup keeps the note of its original.
        let known = self.engine.notes.key_that_starts_with(&[b"replay", topic.id.lineage()].concat());
        let key = known.unwrap_or_else(|| [b"replay", &topic.id.0.as_bytes()[..]].concat());
        let log = log::bounds(&client, letters)?;
        let noted =
            self.engine.notes.get(&key).and_then(|note| note.try_into().ok()).map_or(0, i64::from_be_bytes);
        let mut next = log.log_start.max(Offset(noted));
        while next < log.last_stable {
            let fetched = log::fetch_one(&client, letters, next, &Interrupt::default())?;
            self.engine.core.budget.watchdog = watchdog::start(&client, &self.interrupt);
            for_each_record(&fetched.batches, |letter| {
                if (next..log.last_stable).contains(&letter.offset) {
                    match self.replay_one(letter)? {
                        true => outcome.replayed += 1,
                        false => outcome.passed_over += 1,
                    }
                }
                Ok(())
            })?;
            next = fetched.next.min(log.last_stable);
            self.engine.notes.put(&key, next.0.to_be_bytes().into(), &mut self.transaction)?;
            self.engine.flush(&mut self.transaction)?;
            self.commit()?;
        }
        Ok(outcome)
    }

    /// False if no source of the job gave it.
    fn replay_one(&mut self, letter: &Record) -> Result<bool, Fault> {
        let headers: Vec<Header> = letter.headers.collect();
        let Some((own, topic, index, offset)) = divert::origin(&headers) else { return Ok(false) };
        let mut is_read = false;
        for source in self.engine.sources.iter_mut().filter(|source| source.plan().topic == topic) {
            // The dead letter lacks the record's timestamp, so it stands in only for a record that is gone.
            let mut batch = BatchBuilder::default();
            let partition = source.partition_id(index as usize);
            let original = log::fetch_one(&self.client, partition, offset, &Interrupt::default());
            for_each_record(&original.map(|fetched| fetched.batches).unwrap_or_default(), |record| {
                if record.offset == offset && is_copy(letter, record) {
                    batch.push(
                        record.timestamp_ms,
                        record.key,
                        record.value,
                        &Vec::from_iter(record.headers),
                    );
                }
                Ok(())
            })?;
            if batch.is_empty() {
                batch.push(letter.timestamp_ms, letter.key, letter.value, own);
            }
            source.read_again(
                index,
                offset,
                &log::as_fetched(batch, offset),
                &mut self.engine.core,
                &mut self.transaction,
            )?;
            is_read = true;
        }
        Ok(is_read)
    }
}

/// A topic that was created again has other records at the same offsets. A dead letter with no key and no value may
/// have left out a record that was too large.
fn is_copy(letter: &Record, record: &Record) -> bool {
    (letter.key.is_none() && letter.value.is_none())
        || (letter.key == record.key && letter.value == record.value)
}
