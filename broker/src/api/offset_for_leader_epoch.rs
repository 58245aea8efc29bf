//! OffsetForLeaderEpoch, versions 2 to 4. A consumer asks where an epoch ended, to see whether the log
//! was cut back under it. Here it never is: only committed records are served.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::LeaderEpoch;
use logmill_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use logmill_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use logmill_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::denials::Denials;
use super::{Api, Call, believed_epoch};
use crate::security::Operation;
use crate::shard::Shard;

impl Api for OffsetForLeaderEpochRequest {
    const SERVED: RangeInclusive<i16> = 2..=4;

    async fn serve(self, call: &Call) -> OffsetForLeaderEpochResponse {
        let denials = Denials::of(call, Operation::Describe, self.topics.iter().map(|each| &each.topic));
        let asked = (self.topics.clone(), denials.clone());
        let found = call.node.inspect(move |shard| answer(&asked, Ok(shard))).await;
        found.unwrap_or_else(|code| answer(&(self.topics, denials), Err(code)))
    }
}

fn answer(
    (topics, denials): &(Vec<OffsetForLeaderTopic>, Denials),
    shard: Result<&Shard, ErrorCode>,
) -> OffsetForLeaderEpochResponse {
    let topics = topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|each| {
            let answer = EpochEndOffset::default().with_partition(each.partition);
            match denials
                .check(&topic.topic)
                .and(shard)
                .and_then(|shard| epoch_end(shard, &topic.topic, each))
            {
                Ok(Some((epoch, end))) => answer.with_leader_epoch(epoch).with_end_offset(end),
                Ok(None) => answer,
                Err(code) => answer.with_error_code(code.code()),
            }
        });
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

fn epoch_end(
    shard: &Shard,
    topic: &str,
    asked: &OffsetForLeaderPartition,
) -> Result<Option<(i32, i64)>, ErrorCode> {
    let partition = shard.named_partition(topic, asked.partition)?;
    partition.leader_epoch(believed_epoch(asked.current_leader_epoch))?;
    Ok(partition.state.epoch_end(LeaderEpoch(asked.leader_epoch)).map(|(epoch, end)| (epoch.0, end.0)))
}
