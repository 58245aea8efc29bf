//! The edge's half of reading: the shard says what is where, and the disk is read here.

mod ahead;
mod by_time;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(crate) use ahead::ReadAhead;
pub(crate) use by_time::{TimedOffset, find_by_time};
use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::batches;
use logmill_protocol::fetch_response::PartitionData;
use logmill_storage::{ColdRead, ReadLimits};

use crate::node::{Node, STOPPING};
use crate::shard::{Command, Fetch, FetchFrom, Found};

/// Starts blocking work: on the I/O pool for a connection, and on the calling thread for the in-process client.
pub(crate) fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, ErrorCode>> {
    let started = match tokio::runtime::Handle::try_current() {
        Ok(runtime) => Ok(runtime.spawn_blocking(work)),
        Err(_) => Err(work()),
    };
    async move {
        match started {
            Ok(running) => running.await.map_err(|_| STOPPING),
            Err(done) => Ok(done),
        }
    }
}

/// One for each partition, in the order asked.
type Outcomes = Vec<Result<PartitionData, ErrorCode>>;

pub(crate) async fn fetch(node: &Node, fetch: Fetch) -> Result<Outcomes, ErrorCode> {
    fetch_with(node, fetch, None).await
}

/// For a reader that will go on where this ends.
pub(crate) async fn fetch_in_order(node: &Node, fetch: Fetch) -> Result<Outcomes, ErrorCode> {
    fetch_with(node, fetch, node.read_ahead.as_ref()).await
}

async fn fetch_with(
    node: &Node,
    fetch: Fetch,
    ahead: Option<&Arc<ReadAhead>>,
) -> Result<Outcomes, ErrorCode> {
    let committed_only = fetch.committed_only;
    let ids =
        smallvec::SmallVec::<[_; 8]>::from_iter(fetch.partitions.iter().map(|(from, _)| from.partition));
    let found = node.send(|reply| Command::Fetch(fetch, reply)).await.map_err(|_| STOPPING)?;
    let (mut outcomes, mut reading) = (Vec::with_capacity(found.len()), Vec::new());
    let mut share = node.answers.take(0);
    for outcome in found {
        let (place, mut cold) = (outcomes.len(), None);
        outcomes.push(outcome.map(|found| {
            cold = found.cold;
            found.data
        }));
        // While memory is short, a fetch reads one partition, and the others have nothing for now.
        if let Some(cold) = cold.filter(|_| reading.is_empty() || !node.answers.is_exhausted()) {
            if reading.is_empty() {
                share.await_room().await;
            }
            share.grow(cold.bytes_max());
            let ahead = ahead.cloned();
            let run = move || (ahead.map_or_else(|| cold.run(), |ahead| ahead.run(&cold)), cold);
            reading.push((place, off_thread(run)));
        }
    }
    for (place, read) in reading {
        match (read.await?, &mut outcomes[place]) {
            ((Ok(bytes), _), Ok(data)) => take_records(data, bytes),
            ((Err(error), cold), outcome) if error.is_not_found() => {
                *outcome = read_again(node, &cold, committed_only).await;
            }
            ((read, _), outcome) => *outcome = read.map_err(storage_error).and(outcome.clone()),
        }
    }
    for (id, outcome) in ids.into_iter().zip(&mut outcomes) {
        match outcome {
            // Only a deposed leader lacks an offset that a later one has served, and its reader must not start afresh.
            Err(ErrorCode::OffsetOutOfRange) => {
                *outcome = node.confirm(id).await.and(Err(ErrorCode::OffsetOutOfRange))
            }
            Ok(data) if !data.records.is_empty() => {
                let bytes = data.records.iter().map(Bytes::len).sum::<usize>() as u64;
                node.catalog
                    .traffic(id.topic, |traffic| traffic.read_bytes.fetch_add(bytes, Ordering::Relaxed));
            }
            _ => {}
        }
    }
    Ok(outcomes)
}

/// Compaction or retention has removed the segment since the shard named it, so the shard is asked anew.
async fn read_again(node: &Node, gone: &ColdRead, committed_only: bool) -> Result<PartitionData, ErrorCode> {
    let (partition, ReadLimits { from: offset, bytes_max, at_least_one, .. }) = gone.asked();
    let partitions = vec![(FetchFrom { partition, offset, bytes_max }, None)];
    let fetch = Fetch { partitions, committed_only, bytes_min: 0, bytes_max, wait_ms: 0 };
    let Found { mut data, cold } =
        node.send(|reply| Command::Fetch(fetch, reply)).await.map_err(|_| STOPPING)?.remove(0)?;
    if let Some(cold) = cold {
        take_records(&mut data, off_thread(move || cold.run()).await?.map_err(storage_error)?);
    }
    if !at_least_one && data.records.iter().map(Bytes::len).sum::<usize>() > bytes_max {
        data.records.clear();
    }
    Ok(data)
}

fn storage_error(error: logmill_storage::Error) -> ErrorCode {
    tracing::error!("{error}");
    ErrorCode::KafkaStorageError
}

/// The shard listed the aborts of the whole segment, not knowing where the read would end.
fn take_records(data: &mut PartitionData, bytes: Bytes) {
    if let Some(aborted) = data.aborted.as_mut().filter(|aborted| !aborted.is_empty()) {
        let end = batches(&bytes).flatten().last().map(|batch| batch.end_offset());
        aborted.retain(|transaction| Some(transaction.first_offset) < end);
    }
    data.records.extend((!bytes.is_empty()).then_some(bytes));
}
