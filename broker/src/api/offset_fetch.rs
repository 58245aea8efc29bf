//! OffsetFetch, versions 1 to 9. Kafka also has version 10, with topic ids.
//!
//! Version 8 asks for several groups, in structures of its own. Unlike Kafka, a partition of a
//! group is answered once, however often it is named, so an answer is no larger than what is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use logmill_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};
use logmill_protocol::{ErrorCode, error_code, wire_text};

use super::{Api, Call};
use crate::coordinator::group::{Fetch, Fetched, Identity, Position, Request};
use crate::security::{Operation, Resource};

/// The two families of structures have the same fields.
macro_rules! topics {
    ($fetched:expr, $topic:ty, $partition:ty) => {{
        let partition = |fetched: &Fetched| {
            let position = fetched.position.clone().unwrap_or(Position::NONE);
            <$partition>::default()
                .with_partition_index(fetched.partition)
                .with_committed_offset(position.offset.0)
                .with_committed_leader_epoch(position.leader_epoch)
                .with_metadata(Some(position.metadata))
                .with_error_code(error_code(&fetched.position))
        };
        let topics = $fetched.chunk_by(|a, b| a.topic == b.topic).map(|run| {
            let topic = <$topic>::default().with_name(wire_text(&run[0].topic));
            topic.with_partitions(run.iter().map(partition).collect())
        });
        topics.collect()
    }};
}

impl Api for OffsetFetchRequest {
    const SERVED: RangeInclusive<i16> = 1..=9;
    const BYTES_MAX: usize = 2 << 20;

    async fn serve(self, call: &Call) -> OffsetFetchResponse {
        if call.version >= 8 { several_groups(self, call).await } else { one_group(self, call).await }
    }
}

async fn one_group(request: OffsetFetchRequest, call: &Call) -> OffsetFetchResponse {
    let asked =
        request.topics.map(|topics| distinct(topics.iter().map(|it| (&it.name, &it.partition_indexes))));
    let fetch = Fetch {
        group_id: request.group_id.0,
        who: Identity::OUTSIDER,
        partitions: asked.clone(),
        stable: request.require_stable,
    };
    let fetched = match ask(fetch, call).await {
        Ok(fetched) => fetched,
        Err(code) if call.version >= 2 => return OffsetFetchResponse::default().with_error_code(code.code()),
        // Version 1 has errors only for partitions.
        Err(code) => {
            let refuse = |(topic, partition)| Fetched { topic, partition, position: Err(code) };
            asked.into_iter().flatten().map(refuse).collect()
        }
    };
    OffsetFetchResponse::default().with_topics(topics!(
        fetched,
        OffsetFetchResponseTopic,
        OffsetFetchResponsePartition
    ))
}

async fn several_groups(request: OffsetFetchRequest, call: &Call) -> OffsetFetchResponse {
    let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
    for group in request.groups {
        if !seen.insert(group.group_id.clone()) {
            continue;
        }
        let member_id = group.member_id.unwrap_or_default();
        let fetch = Fetch {
            group_id: group.group_id.0.clone(),
            who: Identity { member_id, instance_id: None, generation: group.member_epoch },
            partitions: group
                .topics
                .map(|topics| distinct(topics.iter().map(|it| (&it.name, &it.partition_indexes)))),
            stable: request.require_stable,
        };
        let answer = OffsetFetchResponseGroup::default().with_group_id(group.group_id);
        groups.push(match ask(fetch, call).await {
            Ok(fetched) => {
                answer.with_topics(topics!(fetched, OffsetFetchResponseTopics, OffsetFetchResponsePartitions))
            }
            Err(code) => answer.with_error_code(code.code()),
        });
    }
    OffsetFetchResponse::default().with_groups(groups)
}

async fn ask(fetch: Fetch, call: &Call) -> Result<Vec<Fetched>, ErrorCode> {
    call.check(Operation::Describe, Resource::group(&fetch.group_id))?;
    // Or a node that has not heard of a topic's deletion would give the old topic's offsets for the new one.
    call.node.sync_within(super::SYNC_WAIT_MS).await.map_err(|_| ErrorCode::CoordinatorLoadInProgress)?;
    let (group_id, is_all) = (fetch.group_id.clone(), fetch.partitions.is_none());
    let mut fetched = call.node.ask_group(&group_id, |reply| Request::Fetch(fetch, reply)).await??;
    fetched.retain(|each| !is_all || call.may_see_topic(&each.topic));
    for run in fetched.chunk_by_mut(|a, b| a.topic == b.topic) {
        if call.check(Operation::Describe, Resource::topic(&run[0].topic)).is_err() {
            run.iter_mut().for_each(|each| each.position = Err(ErrorCode::TopicAuthorizationFailed));
        }
    }
    Ok(fetched)
}

fn distinct<'a>(topics: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>) -> Vec<(Arc<str>, i32)> {
    let mut by_name = BTreeMap::<_, BTreeSet<i32>>::new();
    let mut partitions = Vec::new();
    for (name, indexes) in topics {
        let (seen, name) = (by_name.entry(name).or_default(), Arc::<str>::from(name.as_str()));
        partitions
            .extend(indexes.iter().filter(|index| seen.insert(**index)).map(|index| (name.clone(), *index)));
    }
    partitions
}
