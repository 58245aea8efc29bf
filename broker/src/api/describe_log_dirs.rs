//! DescribeLogDirs, versions 1 to 4. There is one folder. Sizes count segments, not the journal.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use logmill_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::{Api, Call};
use crate::catalog::Topic;
use crate::security::Operation;
use crate::shard::Shard;

impl Api for DescribeLogDirsRequest {
    const SERVED: RangeInclusive<i16> = 1..=4;

    async fn serve(self, call: &Call) -> DescribeLogDirsResponse {
        if let Err(denied) = call.check_cluster(Operation::Describe) {
            // Before version 3 there is no place for an error, and the answer is empty.
            let code = if call.version >= 3 { ErrorCode::from(denied).code() } else { 0 };
            return DescribeLogDirsResponse::default().with_error_code(code);
        }
        let catalog = &call.node.catalog;
        let asked: Vec<(Arc<Topic>, Vec<i32>)> = match self.topics {
            None => catalog
                .topics()
                .into_iter()
                .map(|topic| (topic.clone(), (0..topic.partitions).collect()))
                .collect(),
            Some(topics) => topics
                .into_iter()
                .filter_map(|each| Some((catalog.topic(&each.topic)?, each.partitions)))
                .collect(),
        };
        let sizes = call.node.inspect(move |shard| {
            asked.iter().filter_map(|(topic, indexes)| sizes(shard, topic, indexes)).collect()
        });
        let folder = std::path::absolute(&call.node.data_dir).unwrap_or_else(|_| call.node.data_dir.clone());
        let mut result = DescribeLogDirsResult::default().with_log_dir(wire_text(&folder.to_string_lossy()));
        match sizes.await {
            Ok(topics) => result.topics = topics,
            Err(code) => result.error_code = code.code(),
        }
        if let Ok(space) = call.node.disk.space(&folder) {
            (result.total_bytes, result.usable_bytes) = (space.total_bytes as i64, space.free_bytes as i64);
        }
        DescribeLogDirsResponse::default().with_results(vec![result])
    }
}

fn sizes(shard: &Shard, topic: &Topic, indexes: &[i32]) -> Option<DescribeLogDirsTopic> {
    let bytes = |index: &i32| {
        let id = topic.partition(*index).filter(|id| shard.holds(*id))?;
        Some((*index, shard.storage().log(id).map_or(0, |log| log.bytes())))
    };
    let sizes: BTreeMap<_, _> = indexes.iter().filter_map(bytes).collect();
    let partitions: Vec<_> = (sizes.into_iter())
        .map(|(index, bytes)| {
            DescribeLogDirsPartition::default().with_partition_index(index).with_partition_size(bytes as i64)
        })
        .collect();
    (!partitions.is_empty()).then(|| {
        DescribeLogDirsTopic::default().with_name(wire_text(&topic.name)).with_partitions(partitions)
    })
}
