//! Creates topics, and reads partitions: their bounds, their committed batches, and the records in those.

use std::sync::Arc;

use bytes::Bytes;
use logmill_broker::{Bounds, Client, FetchFrom, Fetched, Interrupt, Topic};
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{BatchBuilder, Codec, Record, batches};
use logmill_protocol::ids::{Offset, PartitionId};

use crate::fault::Fault;
use crate::retry::{may_pass, patiently};

/// What one fetch asks for over all its partitions, and the least and most that it asks of each.
const FETCH_BYTES: usize = 8 << 20;
const PARTITION_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=2 << 20;

pub(crate) const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact")];

/// What a worker asks of each of so many partitions.
pub(crate) fn partition_bytes(partitions: usize) -> usize {
    (FETCH_BYTES / partitions.max(1)).clamp(*PARTITION_BYTES.start(), *PARTITION_BYTES.end())
}

/// Has an outcome for each position, or none at all if the wait was interrupted.
pub(crate) fn fetch(
    client: &Client,
    positions: &[(PartitionId, Offset)],
    wait_ms: u64,
    interrupt: &Interrupt,
) -> Result<Vec<Result<Fetched, ErrorCode>>, Fault> {
    fetch_up_to(client, positions, partition_bytes(positions.len()), wait_ms, interrupt)
}

/// As [`fetch`], with a limit for each partition. One below the least that a worker asks makes it a mere glance.
pub(crate) fn fetch_up_to(
    client: &Client,
    positions: &[(PartitionId, Offset)],
    bytes_max: usize,
    wait_ms: u64,
    interrupt: &Interrupt,
) -> Result<Vec<Result<Fetched, ErrorCode>>, Fault> {
    let mut outcomes = fetch_together(client, positions, bytes_max, wait_ms, interrupt)?;
    if bytes_max < *PARTITION_BYTES.start() {
        return Ok(outcomes);
    }
    // Only the first partition of a fetch gives a batch that is over the limit, so the others are asked one by one.
    let size = |outcome: &Result<Fetched, _>| {
        outcome.iter().flat_map(|each| &each.batches).map(Bytes::len).sum::<usize>()
    };
    let mut bytes: usize = outcomes.iter().map(size).sum();
    for (outcome, &position @ (_, from)) in outcomes.iter_mut().zip(positions) {
        let is_passed_over =
            outcome.as_ref().is_ok_and(|each| each.next == from && from < each.bounds.last_stable);
        if is_passed_over
            && bytes < FETCH_BYTES
            && let Some(alone) = fetch_together(client, &[position], bytes_max, 0, interrupt)?.pop()
        {
            bytes += size(&alone);
            *outcome = alone;
        }
    }
    Ok(outcomes)
}

fn fetch_together(
    client: &Client,
    positions: &[(PartitionId, Offset)],
    bytes_max: usize,
    wait_ms: u64,
    interrupt: &Interrupt,
) -> Result<Vec<Result<Fetched, ErrorCode>>, Fault> {
    let from = Vec::from_iter(positions.iter().map(|&(partition, offset)| FetchFrom {
        partition,
        offset,
        bytes_max,
    }));
    let outcomes = patiently(|| {
        let outcomes = client.fetch(&from, wait_ms, interrupt)?;
        let passing = outcomes
            .iter()
            .filter_map(|outcome| outcome.as_ref().err().copied())
            .find(|&code| may_pass(code));
        passing.map_or(Ok(outcomes), Err)
    });
    outcomes.map_err(|error| Fault::Transient(format!("a fetch failed: {error}")))
}

/// It does not wait for records.
pub(crate) fn fetch_one(
    client: &Client,
    partition: PartitionId,
    from: Offset,
    interrupt: &Interrupt,
) -> Result<Fetched, Fault> {
    let fetched = fetch(client, &[(partition, from)], 0, interrupt)?.pop();
    let fetched = fetched.ok_or_else(|| Fault::Transient("the job was stopped".into()))?;
    fetched.map_err(|error| Fault::Transient(format!("a topic cannot be read at offset {from}: {error}")))
}

/// Visits the committed records from an offset on, or from the first there is, until it has caught up. That
/// includes all that were committed before the call. Gives the offset after them.
pub(crate) fn read_to_end(
    client: &Client,
    partition: PartitionId,
    from: Offset,
    mut visit: impl FnMut(&Record) -> Result<(), Fault>,
) -> Result<Offset, Fault> {
    let log = bounds(client, partition)?;
    let (mut from, mut end) = (from.max(log.log_start), log.last_stable);
    while from < end {
        let Fetched { batches, next, bounds } = fetch_one(client, partition, from, &Interrupt::default())?;
        if next <= from {
            return Err(Fault::Transient("a node that is behind answered a fetch".into()));
        }
        for_each_record(&batches, |record| if record.offset < from { Ok(()) } else { visit(record) })?;
        (from, end) = (next, end.max(bounds.last_stable));
    }
    Ok(from)
}

/// Records from elsewhere, as a fetch from `base` would give them.
pub(crate) fn as_fetched(batch: BatchBuilder, base: Offset) -> Vec<Bytes> {
    Vec::from_iter((!batch.is_empty()).then(|| {
        let mut bytes = Vec::from(batch.finish(Codec::None, None));
        bytes[..size_of::<Offset>()].copy_from_slice(&base.0.to_be_bytes());
        bytes.into()
    }))
}

/// A topic of one partition whose records may have 16 MiB, well above what sources usually allow.
pub(crate) fn create_own(
    client: &Client,
    name: &str,
    settings: &[(&str, &str)],
) -> Result<Arc<Topic>, Fault> {
    create(client, name, Some(1), &[settings, &[("max.message.bytes", "16777216")]].concat())
}

/// One that is there already will do.
pub(crate) fn create(
    client: &Client,
    name: &str,
    partitions: Option<i32>,
    settings: &[(&str, &str)],
) -> Result<Arc<Topic>, Fault> {
    let overrides = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    client.create_topic(name, partitions, overrides).or_else(|refusal| {
        let exists = refusal.code == ErrorCode::TopicAlreadyExists && client.sync().is_ok();
        let found = exists.then(|| client.topic(name)).flatten();
        found.ok_or_else(|| Fault::refused(format_args!("topic {name} cannot be created"), &refusal))
    })
}

pub(crate) fn bounds(client: &Client, partition: PartitionId) -> Result<Bounds, Fault> {
    let unknown = |error| {
        Fault::Transient(format!("the offsets of partition {} are not known: {error}", partition.index))
    };
    patiently(|| client.bounds(partition)).map_err(unknown)
}

/// Visits every record, in order. The broker checked each batch when it was written.
#[inline]
pub(crate) fn for_each_record(
    fetched: &[Bytes],
    mut visit: impl FnMut(&Record) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut unpacked = Vec::new();
    for batch in fetched.iter().flat_map(|bytes| batches(bytes)) {
        let batch = batch.map_err(|error| Fault::Fatal(format!("a batch cannot be read: {error}")))?;
        let unreadable = |error| {
            Fault::Fatal(format!("the batch at offset {} cannot be read: {error}", batch.base_offset()))
        };
        for record in batch.records(&mut unpacked).map_err(unreadable)? {
            visit(&record.map_err(unreadable)?)?;
        }
    }
    Ok(())
}
