//! The way from a worker into the job's one transaction.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use logmill_broker::{Client, TransactionalProducer};
use logmill_protocol::batch::{BatchBuilder, Codec};
use logmill_protocol::ids::{Offset, PartitionId};

use super::runs::{Message, RunId};
use crate::fault::Fault;
use crate::log::for_each_record;
use crate::threads::lock;

/// Batches go to another node once there are this many bytes of them, and at the end of each order.
const UNSENT_BYTES_MAX: usize = 1 << 20;

/// The producer of a task, which its workers share. It is gone once the task is.
#[derive(Clone)]
pub(super) struct Producer(Arc<Mutex<Option<TransactionalProducer>>>);

impl Producer {
    pub(super) fn new(producer: TransactionalProducer) -> Self {
        Self(Arc::new(Mutex::new(Some(producer))))
    }

    fn send(&self, partition: PartitionId, batch: BatchBuilder) -> Result<(), String> {
        lock(&self.0).as_mut().ok_or(ENDED)?.send(partition, batch).map_err(|error| error.to_string())
    }

    /// For a batch that a worker on another node has written.
    pub(super) fn pass_on(&self, partition: PartitionId, written: Bytes) -> Result<(), Fault> {
        let (mut batch, written) = (BatchBuilder::with_capacity(written.len()), [written]);
        for_each_record(&written, |record| {
            batch.push(record.timestamp_ms, record.key, record.value, &Vec::from_iter(record.headers));
            Ok(())
        })?;
        self.send(partition, batch)
            .map_err(|error| Fault::Transient(format!("a topic cannot be written: {error}")))
    }

    pub(super) fn commit(&self, group: &str, offsets: &[(PartitionId, Offset)]) -> Result<(), String> {
        lock(&self.0).as_mut().ok_or(ENDED)?.commit(group, offsets).map_err(|error| error.to_string())
    }

    /// Aborts what is open. A worker that is still busy can write no more.
    pub(super) fn end(&self) {
        lock(&self.0).take();
    }
}

const ENDED: &str = "the task has ended";

pub(super) enum Conduit {
    Here(Producer),
    /// The lead is on another node.
    ToLead {
        client: Client,
        run: RunId,
        unsent: Vec<(PartitionId, Bytes)>,
        unsent_bytes: usize,
    },
}

impl Conduit {
    pub(super) fn send(&mut self, partition: PartitionId, batch: BatchBuilder) -> Result<(), String> {
        match self {
            Self::Here(producer) => producer.send(partition, batch),
            Self::ToLead { unsent, unsent_bytes, .. } => {
                *unsent_bytes += batch.size();
                unsent.push((partition, batch.finish(Codec::None, None)));
                if *unsent_bytes < UNSENT_BYTES_MAX {
                    Ok(())
                } else {
                    self.flush().map_err(|fault| fault.to_string())
                }
            }
        }
    }

    /// Returns once all that was sent is in the transaction, and so before whatever any worker sends next.
    pub(super) fn flush(&mut self) -> Result<(), Fault> {
        match self {
            Self::ToLead { client, run, unsent, unsent_bytes } if !unsent.is_empty() => {
                *unsent_bytes = 0;
                Message::Write(std::mem::take(unsent)).send(client, run.lead, *run).map(drop)
            }
            _ => Ok(()),
        }
    }
}
