//! The edge's half of reading: the shard says what is where, and the disk is read here.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::batches;
use logmill_protocol::fetch_response::PartitionData;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_storage::{ColdRead, ReadLimits};

use crate::node::{Node, STOPPING};
use crate::shard::{Command, Fetch, FetchFrom, Found};

/// How much a search by time reads at once.
const SEARCH_BYTES: usize = 256 << 10;

/// A record that a search by time has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TimedOffset {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub leader_epoch: LeaderEpoch,
}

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

/// One outcome for each partition, in the order asked.
pub(crate) async fn fetch(
    node: &Node,
    fetch: Fetch,
) -> Result<Vec<Result<PartitionData, ErrorCode>>, ErrorCode> {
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
            reading.push((place, off_thread(move || (cold.run(), cold))));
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

/// The first record whose timestamp is at least `timestamp_ms`.
pub(crate) async fn find_by_time(
    node: &Node,
    partition: PartitionId,
    timestamp_ms: i64,
    committed_only: bool,
) -> Result<Option<TimedOffset>, ErrorCode> {
    let mut from = Offset(0);
    loop {
        let (start, lookup) = node
            .inspect(move |shard| {
                let start = shard.partition(partition)?.state.start.max(from);
                Ok::<_, ErrorCode>((start, shard.storage().time_lookup(partition, timestamp_ms, start)))
            })
            .await??;
        let Some(lookup) = lookup else { return Ok(None) };
        let offset = off_thread(|| lookup.run()).await?.max(start);
        let partitions = vec![(FetchFrom { partition, offset, bytes_max: SEARCH_BYTES }, None)];
        let read = Fetch { partitions, committed_only, bytes_min: 0, bytes_max: SEARCH_BYTES, wait_ms: 0 };
        let records = match fetch(node, read).await?.remove(0) {
            // Retention has moved the start since it was looked up.
            Err(ErrorCode::OffsetOutOfRange) => continue,
            outcome => outcome?.records,
        };
        match off_thread(move || search(&records, offset, timestamp_ms)).await?? {
            Searched::Found(found) => return Ok(Some(found)),
            Searched::Through(end) if end > offset => from = end,
            Searched::Through(_) => return Ok(None),
        }
    }
}

enum Searched {
    Found(TimedOffset),
    Through(Offset),
}

fn search(pieces: &[Bytes], from: Offset, timestamp_ms: i64) -> Result<Searched, ErrorCode> {
    let (mut scratch, mut end) = (Vec::new(), from);
    for batch in pieces.iter().flat_map(|piece| batches(piece).flatten()) {
        if batch.max_timestamp_ms() >= timestamp_ms {
            let mut records = batch.records(&mut scratch).map_err(|error| error.code())?.flatten();
            if let Some(record) =
                records.find(|record| record.offset >= from && record.timestamp_ms >= timestamp_ms)
            {
                let (offset, timestamp_ms) = (record.offset, record.timestamp_ms);
                return Ok(Searched::Found(TimedOffset {
                    offset,
                    timestamp_ms,
                    leader_epoch: batch.leader_epoch(),
                }));
            }
        }
        end = batch.end_offset();
    }
    Ok(Searched::Through(end))
}
