//! OffsetDelete, version 0.

use std::ops::RangeInclusive;

use logmill_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use logmill_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use logmill_protocol::{ErrorCode, error_code};

use super::{Api, Call};
use crate::coordinator::group::Request;
use crate::security::Operation;

impl Api for OffsetDeleteRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> OffsetDeleteResponse {
        // One entry for each partition of the request: its topic's name and its index, if it exists.
        let mut known = Vec::new();
        for asked in &self.topics {
            let topic = call.topic(Operation::Read, &asked.name);
            known.extend(asked.partitions.iter().map(|each| {
                let topic = topic.as_ref().map_err(|code| *code)?;
                let partition =
                    topic.partition(each.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
                Ok((topic.name.clone(), partition.index))
            }));
        }
        let places = known.iter().flatten().cloned().collect();
        let request = |reply| Request::DeleteOffsets(self.group_id.0.clone(), places, reply);
        let mut outcomes = match call.ask_group((Operation::Delete, &self.group_id), request).await.flatten()
        {
            Ok(outcomes) => outcomes.into_iter(),
            Err(code) => return OffsetDeleteResponse::default().with_error_code(code.code()),
        };

        let mut codes = known.iter().map(|place| {
            error_code(&place.clone().and_then(|_| outcomes.next().expect("there is one for each place")))
        });
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(each, code)| {
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(each.partition_index)
                    .with_error_code(code)
            });
            OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        OffsetDeleteResponse::default().with_topics(topics.collect())
    }
}
