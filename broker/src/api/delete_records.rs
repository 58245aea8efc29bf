//! DeleteRecords, versions 0 to 2. The start moves at once; disk space goes a whole segment at a time.

use std::ops::RangeInclusive;

use logmill_protocol::ids::Offset;
use logmill_protocol::messages::delete_records_request::DeleteRecordsPartition;
use logmill_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use logmill_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use logmill_protocol::{ErrorCode, error_code};
use tokio::sync::oneshot::Receiver;

use super::{Api, Call};
use crate::node::STOPPING;
use crate::security::Operation;
use crate::shard::Command;

const HIGH_WATERMARK: i64 = -1;

impl Api for DeleteRecordsRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;

    async fn serve(self, call: &Call) -> DeleteRecordsResponse {
        // All are proposed before any is awaited, so that they share a sync.
        let started: Vec<Vec<_>> = (self.topics.iter())
            .map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|each| (each.partition_index, trim(&topic.name, each, call)))
                    .collect()
            })
            .collect();
        let mut response = DeleteRecordsResponse::default();
        for (topic, partitions) in self.topics.into_iter().zip(started) {
            let mut result = DeleteRecordsTopicResult::default().with_name(topic.name);
            for (index, started) in partitions {
                let outcome = async { started?.await.map_err(|_| STOPPING)? }.await;
                let answer = DeleteRecordsPartitionResult::default().with_partition_index(index);
                result.partitions.push(
                    answer
                        .with_error_code(error_code(&outcome))
                        .with_low_watermark(outcome.map_or(-1, |start| start.0)),
                );
            }
            response.topics.push(result);
        }
        response
    }
}

fn trim(
    topic: &str,
    asked: &DeleteRecordsPartition,
    call: &Call,
) -> Result<Receiver<Result<Offset, ErrorCode>>, ErrorCode> {
    let topic = call.topic(Operation::Delete, topic)?;
    let partition = topic.partition(asked.partition_index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    if topic.is_internal() {
        return Err(ErrorCode::InvalidTopicException);
    }
    if !topic.config.delete {
        return Err(ErrorCode::PolicyViolation);
    }
    let start = (asked.offset != HIGH_WATERMARK).then_some(Offset(asked.offset));
    Ok(call.node.send(|reply| Command::Trim { partition, start, reply }))
}
