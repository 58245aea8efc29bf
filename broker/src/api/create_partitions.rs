//! CreatePartitions, versions 0 to 3. The answer waits until the new partitions can be written to.
//!
//! Departure: the internal topics cannot grow, since that would move keys between coordinators.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use logmill_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use logmill_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::admin::{all_holders, once_each, verdict};
use super::{Api, Call};
use crate::controller::{Refusal, grow_topic, rules};
use crate::security::{Operation, Resource};

impl Api for CreatePartitionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=3;
    const SYNCS: bool = true;

    async fn serve(self, call: &Call) -> CreatePartitionsResponse {
        let mut results = Vec::new();
        for (asked, unique) in once_each(self.topics, |topic| topic.name.clone()) {
            let (code, message) = verdict(&match unique {
                Ok(()) => grow(call, &asked, self.validate_only).await,
                twice => twice,
            });
            let result = CreatePartitionsTopicResult::default().with_name(asked.name);
            results.push(result.with_error_code(code).with_error_message(message));
        }
        CreatePartitionsResponse::default().with_results(results)
    }
}

async fn grow(call: &Call, asked: &CreatePartitionsTopic, validate_only: bool) -> Result<(), Refusal> {
    call.check(Operation::Alter, Resource::topic(&asked.name))?;
    let node = &call.node;
    let topic = rules::existing(&node.catalog, &asked.name)?;
    rules::check_growth(&node.catalog, &topic, asked.count)?;
    let mut assigned = None;
    if let Some(assignments) = &asked.assignments {
        let added = (asked.count - topic.partitions) as usize;
        if assignments.len() != added {
            let fault =
                format!("{added} partitions are added, but {} are assigned replicas", assignments.len());
            return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, fault));
        }
        let count = node.catalog.replica_count(&topic);
        assigned = Some(all_holders(node, assignments.iter().map(|each| &each.broker_ids), count)?);
    }
    if !validate_only {
        grow_topic(node, &topic, asked.count, assigned).await?;
    }
    Ok(())
}
