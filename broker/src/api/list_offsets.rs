//! ListOffsets, versions 1 to 10. There is no remote storage, so the local start is the log's start.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::batches;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use logmill_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use logmill_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse, TopicName};
use logmill_storage::SegmentMeta;

use super::{Api, Call, believed_epoch};
use crate::node::Node;
use crate::read::{self, TimedOffset};
use crate::security::Operation;
use crate::shard::{Fetch, FetchFrom, Shard};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const LEADER_EPOCH_FROM: i16 = 4;
const READ_COMMITTED: i8 = 1;
const SCAN_BYTES: usize = 1 << 20;

/// What the shard can say at once.
enum Lookup {
    Found(Option<TimedOffset>),
    Search(PartitionId, i64),
    /// The log's segments, in order.
    Newest(PartitionId, Vec<SegmentMeta>),
}

impl Api for ListOffsetsRequest {
    const SERVED: RangeInclusive<i16> = 1..=10;

    async fn serve(mut self, call: &Call) -> ListOffsetsResponse {
        let (committed_only, version) = (self.isolation_level == READ_COMMITTED, call.version);
        let (repeated, mut asked) = (remove_repeats(&mut self.topics), Vec::new());
        for topic in &self.topics {
            let found = call.topic(Operation::Describe, &topic.name);
            asked.extend(topic.partitions.iter().map(|each| {
                if repeated.contains(&(topic.name.clone(), each.partition_index)) {
                    return Err(ErrorCode::InvalidRequest);
                }
                if each.timestamp < last_query(version) {
                    return Err(ErrorCode::UnsupportedVersion);
                }
                let partition = found.as_ref().map_err(|code| *code)?.partition(each.partition_index);
                Ok((partition.ok_or(ErrorCode::UnknownTopicOrPartition)?, each.clone()))
            }));
        }
        // A partition whose leadership is not confirmed is refused below, unless this node has won it anew.
        for confirmed in Vec::from_iter(asked.iter().flatten().map(|(id, _)| call.node.confirm(*id))) {
            let _ = confirmed.await;
        }
        let look = move |shard: &Shard| -> Vec<_> {
            asked
                .into_iter()
                .map(|asked| asked.and_then(|(id, each)| look_up(shard, id, &each, committed_only)))
                .collect()
        };
        let mut lookups = call.node.inspect(look).await.unwrap_or_default().into_iter();

        let mut response = ListOffsetsResponse::default();
        for topic in &self.topics {
            let mut partitions = Vec::with_capacity(topic.partitions.len());
            for each in &topic.partitions {
                let outcome = match lookups.next().unwrap_or(Err(crate::node::STOPPING)) {
                    Ok(Lookup::Search(id, time_ms)) => {
                        read::find_by_time(&call.node, id, time_ms, committed_only).await
                    }
                    Ok(Lookup::Newest(id, segments)) => {
                        find_newest(&call.node, id, &segments, committed_only).await
                    }
                    Ok(Lookup::Found(found)) => Ok(found),
                    Err(code) => Err(code),
                };
                partitions.push(answer(outcome, version).with_partition_index(each.partition_index));
            }
            response.topics.push(
                ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions),
            );
        }
        response
    }
}

/// Keeps the first mention of each partition, and gives those that had more. They are refused, once.
fn remove_repeats(topics: &mut [ListOffsetsTopic]) -> HashSet<(TopicName, i32)> {
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    for ListOffsetsTopic { name, partitions, .. } in topics {
        partitions.retain(|each| {
            let is_first = seen.insert((name.clone(), each.partition_index));
            if !is_first {
                repeated.insert((name.clone(), each.partition_index));
            }
            is_first
        });
    }
    repeated
}

/// The lowest of the negative timestamps that this version gives a meaning.
fn last_query(version: i16) -> i64 {
    match version {
        ..7 => EARLIEST,
        7 => MAX_TIMESTAMP,
        8 => EARLIEST_LOCAL,
        9.. => LATEST_TIERED,
    }
}

fn look_up(
    shard: &Shard,
    id: PartitionId,
    asked: &ListOffsetsPartition,
    committed_only: bool,
) -> Result<Lookup, ErrorCode> {
    let partition = shard.partition(id)?;
    let epoch = partition.leader_epoch(believed_epoch(asked.current_leader_epoch))?;
    let bounds = partition.state.bounds();
    let at = |offset: Offset, leader_epoch: LeaderEpoch| {
        Lookup::Found(Some(TimedOffset { offset, timestamp_ms: -1, leader_epoch }))
    };
    Ok(match asked.timestamp {
        0.. => Lookup::Search(id, asked.timestamp),
        LATEST => at(if committed_only { bounds.last_stable } else { bounds.high_watermark }, epoch),
        EARLIEST | EARLIEST_LOCAL => {
            at(bounds.log_start, partition.state.epoch_at(bounds.log_start).unwrap_or(epoch))
        }
        MAX_TIMESTAMP => {
            let segments = shard.storage().log(id).into_iter().flat_map(|log| log.segments());
            Lookup::Newest(id, segments.copied().collect())
        }
        ..=LATEST_TIERED => Lookup::Found(None),
    })
}

/// The first record with the largest timestamp.
async fn find_newest(
    node: &Node,
    id: PartitionId,
    segments: &[SegmentMeta],
    committed_only: bool,
) -> Result<Option<TimedOffset>, ErrorCode> {
    let Some((first, later)) = segments.split_first() else { return Ok(None) };
    let search = async |time_ms: i64| match time_ms {
        ..0 => Ok(None),
        _ => read::find_by_time(node, id, time_ms, committed_only).await,
    };
    let later_ms = later.iter().map(|segment| segment.max_timestamp_ms).fold(-1, i64::max);
    match search(first.max_timestamp_ms.max(later_ms)).await? {
        // The first segment's timestamp also counts its records that lie before the log's start.
        None if first.max_timestamp_ms > later_ms => {
            search(largest_timestamp_ms(node, id, first.end_offset).await?.max(later_ms)).await
        }
        found => Ok(found),
    }
}

/// Of the records from the log's start to at least `end`, or -1.
async fn largest_timestamp_ms(node: &Node, partition: PartitionId, end: Offset) -> Result<i64, ErrorCode> {
    let (mut offset, mut largest_ms) = (Offset(0), -1);
    loop {
        offset = node
            .inspect(move |shard| shard.partition(partition).map(|own| own.state.start))
            .await??
            .max(offset);
        if offset >= end {
            return Ok(largest_ms);
        }
        let partitions = vec![(FetchFrom { partition, offset, bytes_max: SCAN_BYTES }, None)];
        let fetch =
            Fetch { partitions, committed_only: false, bytes_min: 0, bytes_max: SCAN_BYTES, wait_ms: 0 };
        let pieces = match read::fetch(node, fetch).await?.remove(0) {
            // Retention has moved the start since it was looked up.
            Err(ErrorCode::OffsetOutOfRange) => continue,
            outcome => outcome?.records,
        };
        let mut next = end;
        for batch in pieces.iter().flat_map(|piece| batches(piece).flatten()) {
            let newest_ms = if batch.base_offset() < offset {
                let mut scratch = Vec::new();
                let records = batch.records(&mut scratch).map_err(|error| error.code())?.flatten();
                records.filter(|each| each.offset >= offset).map(|each| each.timestamp_ms).fold(-1, i64::max)
            } else {
                batch.max_timestamp_ms()
            };
            (largest_ms, next) = (largest_ms.max(newest_ms), batch.end_offset());
        }
        offset = next;
    }
}

fn answer(outcome: Result<Option<TimedOffset>, ErrorCode>, version: i16) -> ListOffsetsPartitionResponse {
    let nothing = ListOffsetsPartitionResponse::default().with_offset(-1).with_timestamp(-1);
    match outcome {
        Ok(Some(found)) => nothing
            .with_offset(found.offset.0)
            .with_timestamp(found.timestamp_ms)
            .with_leader_epoch(if version >= LEADER_EPOCH_FROM { found.leader_epoch.0 } else { -1 }),
        Ok(None) => nothing,
        Err(code) => nothing.with_error_code(code.code()),
    }
}
