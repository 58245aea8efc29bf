//! Fetch, versions 4 to 18, for consumers. Version 13 names topics by id.
//!
//! Unlike Kafka: a response holds whole batches only, a fetch session ends with its connection, and polls are short
//! just after a failover.

use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::Codec;
use logmill_protocol::fetch_response::{FIRST_TOPIC_ID_VERSION, FetchResponse, PartitionData, TopicData};
use logmill_protocol::ids::PartitionId;
use logmill_protocol::messages::FetchRequest;

use super::fetch_session::{FetchSession, Key, Wanted};
use super::{Answer, Call};
use crate::catalog::{Cluster, Topic};
use crate::read;
use crate::security::Operation;
use crate::security::quota::Rate;
use crate::shard::{Fetch, FetchFrom};

pub(super) const SERVED: RangeInclusive<i16> = 4..=18;
const STORAGE_ERROR_FROM: i16 = 6;
const ZSTD_FROM: i16 = 10;
const READ_COMMITTED: i8 = 1;
/// Of an answer while the node's memory for answers is used up.
const SHORT_BYTES_MAX: usize = 256 << 10;
/// For this long after a node is lost, polls are short.
const UNSETTLED_MS: u64 = 10_000;
const UNSETTLED_WAIT_MS_MAX: u64 = 100;

pub(super) fn start(request: FetchRequest, call: Call, correlation_id: i32) -> Answer {
    Box::pin(async move {
        let stored = || call.session.fetch.lock().expect("no thread panics while it holds a session");
        let new_id = || (call.node.random_uuid().as_u128() as i32 & i32::MAX).max(1);
        let resumed = FetchSession::resume(&mut stored(), &request, new_id);
        let allowance = call.allowance(Rate::Fetch);
        let mut response = match resumed {
            Err(code) => FetchResponse { error: Some(code), ..FetchResponse::default() },
            Ok(mut fetching) => {
                // One second's worth keeps a reader's pauses short.
                let bytes_max = allowance.map_or(usize::MAX, |allowance| allowance.bytes_per_second as usize);
                let outcomes = fetch(&request, fetching.wanted(), bytes_max, &call).await;
                let response = FetchResponse {
                    error: None,
                    throttle_time_ms: 0,
                    session_id: fetching.id(),
                    topics: by_topic(fetching.report(outcomes)),
                };
                if fetching.id() != 0 {
                    *stored() = Some(fetching);
                }
                response
            }
        };
        if let Some(allowance) = allowance {
            let found = response.topics.iter().flat_map(|topic| &topic.partitions).flat_map(|(_, data)| data);
            response.throttle_time_ms =
                call.charge(allowance, found.flat_map(|data| &data.records).map(|piece| piece.len()).sum());
        }
        Ok(response.encode(call.version, correlation_id))
    })
}

/// One outcome for each wanted partition.
async fn fetch(
    request: &FetchRequest,
    wanted: &[Wanted],
    bytes_max: usize,
    call: &Call,
) -> Vec<Result<PartitionData, ErrorCode>> {
    let mut places = Vec::with_capacity(wanted.len());
    for run in wanted.chunk_by(|a, b| a.key.has_topic_of(&b.key)) {
        let topic = find_topic(&run[0].key, call);
        let place = |each: &Wanted| {
            topic
                .as_ref()
                .map_err(|code| *code)?
                .partition(each.key.index)
                .ok_or(ErrorCode::UnknownTopicOrPartition)
        };
        places.extend(run.iter().map(place));
    }
    let from = |(place, each): (&Result<PartitionId, _>, &Wanted)| {
        Some((
            FetchFrom { partition: (*place).ok()?, offset: each.offset, bytes_max: each.bytes_max },
            each.leader_epoch,
        ))
    };
    let amount = |number: i32| number.max(0) as usize;
    // A poll outlives a connection that is closed under it, so it must not be for ever.
    let wait_ms = (amount(request.max_wait_ms) as u64).min(call.node.settings.connections_max_idle_ms);
    let wait_ms = patience_ms(wait_ms, &call.node.catalog.cluster(), call.node.clock.now().steady_ms);
    let is_short = call.node.answers.is_exhausted();
    let bytes_max = bytes_max.min(call.node.settings.fetch_max_bytes as usize).min(if is_short {
        SHORT_BYTES_MAX
    } else {
        usize::MAX
    });
    let fetch = Fetch {
        partitions: places.iter().zip(wanted).filter_map(from).collect(),
        committed_only: request.isolation_level == READ_COMMITTED,
        bytes_min: amount(request.min_bytes),
        bytes_max: amount(request.max_bytes).min(bytes_max),
        wait_ms: if places.iter().any(Result::is_err) { 0 } else { wait_ms },
    };
    let mut found = read::fetch(&call.node, fetch).await.map(Vec::into_iter);
    let mut next = |_| found.as_mut().map_err(|code| *code)?.next().expect("there is one for each partition");
    let expected = |code| match code {
        ErrorCode::KafkaStorageError if call.version < STORAGE_ERROR_FROM => ErrorCode::NotLeaderOrFollower,
        other => other,
    };
    places.into_iter().map(|place| place.and_then(&mut next).map_err(expected)).collect()
}

/// A consumer asks for the partitions that have moved here only with its next poll, so they wait as long as this one.
fn patience_ms(asked_ms: u64, cluster: &Cluster, now_ms: u64) -> u64 {
    let is_unsettled = cluster.lost_ms.values().any(|lost_ms| now_ms < lost_ms + UNSETTLED_MS);
    if is_unsettled { asked_ms.min(UNSETTLED_WAIT_MS_MAX) } else { asked_ms }
}

fn find_topic(key: &Key, call: &Call) -> Result<Arc<Topic>, ErrorCode> {
    let topic = match call.version {
        FIRST_TOPIC_ID_VERSION.. => call.topic_by_id(Operation::Read, key.topic_id)?,
        _ => call.topic(Operation::Read, &key.topic_name)?,
    };
    if topic.config.compression == Some(Codec::Zstd) && call.version < ZSTD_FROM {
        return Err(ErrorCode::UnsupportedCompressionType);
    }
    Ok(topic)
}

fn by_topic(reported: Vec<(Key, Result<PartitionData, ErrorCode>)>) -> Vec<TopicData> {
    let mut topics: Vec<TopicData> = Vec::new();
    for (Key { topic_name: name, topic_id: id, index }, outcome) in reported {
        match topics.last_mut() {
            Some(topic) if (&topic.name, topic.id) == (&name, id) => topic.partitions.push((index, outcome)),
            _ => topics.push(TopicData { name, id, partitions: vec![(index, outcome)] }),
        }
    }
    topics
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::MemberId;

    #[test]
    fn polls_are_short_for_ten_seconds_after_a_node_is_lost() {
        let lost = Cluster { lost_ms: [(MemberId(2), 1000)].into(), ..Cluster::default() };
        let waits = [(5000, 1000), (20, 1000), (5000, 10_999), (5000, 11_000)];
        assert_eq!(
            waits.map(|(asked_ms, now_ms)| patience_ms(asked_ms, &lost, now_ms)),
            [100, 20, 100, 5000]
        );
        assert_eq!(patience_ms(5000, &Cluster::default(), 0), 5000);
    }
}
