//! CreateTopics, versions 2 to 7. The answer waits until the topics can be written to.
//!
//! Departures: the internal topics are the broker's to create, and partitions are limited for each topic
//! and for the cluster, where Kafka limits them for each request.

use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::TopicId;
use logmill_protocol::messages::create_topics_request::CreatableTopic;
use logmill_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use logmill_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::admin::{all_holders, invalid_request, once_each, verdict};
use super::{Api, Call};
use crate::catalog::{self, Topic};
use crate::controller::{Layout, Refusal, create_topic, rules};
use crate::node::Node;
use crate::security::{Operation, Resource};
use crate::settings::{Overrides, topic};

/// Stands for the node's default, as a partition count and as a replication factor.
const DEFAULT: i16 = -1;
const FIRST_WITH_SETTINGS: i16 = 5;

impl Api for CreateTopicsRequest {
    const SERVED: RangeInclusive<i16> = 2..=7;
    const SYNCS: bool = true;
    /// The answer lists every setting of every topic, so it is a few hundred times the request.
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> CreateTopicsResponse {
        let node = &call.node;
        let mut results = Vec::new();
        for (asked, unique) in once_each(self.topics, |topic| topic.name.clone()) {
            let outcome = match unique.and_then(|()| Ok(call.check_creation(&asked.name)?)) {
                Ok(()) => create(node, &asked, self.validate_only).await,
                Err(refusal) => Err(refusal),
            };
            let (code, message) = verdict(&outcome);
            let result = CreatableTopicResult::default()
                .with_name(asked.name)
                .with_error_code(code)
                .with_error_message(message);
            results.push(match outcome {
                Ok((topic, _))
                    if call.version >= FIRST_WITH_SETTINGS
                        && !call.may(Operation::DescribeConfigs, Resource::topic(&topic.name)) =>
                {
                    result
                        .with_topic_id(topic.id.0)
                        .with_topic_config_error_code(ErrorCode::TopicAuthorizationFailed.code())
                }
                Ok((topic, replicas)) if call.version >= FIRST_WITH_SETTINGS => result
                    .with_topic_id(topic.id.0)
                    .with_num_partitions(topic.partitions)
                    .with_replication_factor(replicas as i16)
                    .with_configs(Some(settings(node, &topic))),
                _ => result,
            });
        }
        CreateTopicsResponse::default().with_topics(results)
    }
}

/// With the number of its replicas.
async fn create(
    node: &Arc<Node>,
    asked: &CreatableTopic,
    validate_only: bool,
) -> Result<(Arc<Topic>, usize), Refusal> {
    let name = asked.name.as_str();
    rules::check_new_name(&node.catalog, name)?;
    if catalog::is_internal(name) {
        return Err(invalid_request(format!("the internal topic '{name}' is created on its first use")));
    }
    let overrides = topic::check(&overrides(asked)?)?;
    let layout = if asked.assignments.is_empty() { counted(node, asked)? } else { assigned(node, asked)? };
    // Kafka finds that there are too few nodes only after it has accepted the count.
    let overrides = rules::check_creation(&node.catalog, name, layout.partitions(), &overrides)?;
    let replicas = layout.replicas(node)?;
    let topic = if validate_only {
        let (id, settings) = (TopicId(node.random_uuid()), node.catalog.settings(&node.settings));
        Arc::new(Topic::new(name, id, layout.partitions(), overrides, &settings))
    } else {
        create_topic(node, name, layout, overrides).await?
    };
    Ok((topic, replicas))
}

fn overrides(asked: &CreatableTopic) -> Result<Overrides, Refusal> {
    let pairs = asked.configs.iter().map(|config| match &config.value {
        Some(value) => Ok((config.name.to_string(), value.to_string())),
        None => Err(Refusal::new(ErrorCode::InvalidConfig, "a setting's value cannot be null")),
    });
    pairs.collect()
}

/// The partitions of a topic that leaves placement to the broker.
fn counted(node: &Node, asked: &CreatableTopic) -> Result<Layout, Refusal> {
    let usual = Layout::usual(node, Some(asked.num_partitions).filter(|count| *count != i32::from(DEFAULT)));
    match asked.replication_factor {
        DEFAULT => Ok(usual),
        factor @ 1.. => Ok(Layout::Counted { partitions: usual.partitions(), replicas: Some(factor as u16) }),
        factor => Err(Refusal::new(
            ErrorCode::InvalidReplicationFactor,
            format!("the replication factor must be at least 1, or -1, not {factor}"),
        )),
    }
}

/// The partitions of a topic that names the replicas of each.
fn assigned(node: &Node, asked: &CreatableTopic) -> Result<Layout, Refusal> {
    if asked.replication_factor != DEFAULT || asked.num_partitions != i32::from(DEFAULT) {
        return Err(invalid_request(
            "with assigned replicas, partition count and replication factor must be -1",
        ));
    }
    let mut sorted = Vec::from_iter(&asked.assignments);
    sorted.sort_by_key(|each| each.partition_index);
    let partitions = all_holders(node, sorted.iter().map(|each| &each.broker_ids), None)?;
    if !sorted.iter().map(|each| each.partition_index).eq(0..sorted.len() as i32) {
        let fault = "assigned partitions must be numbered from 0, without gaps or repeats";
        return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, fault));
    }
    Ok(Layout::Assigned(partitions))
}

fn settings(node: &Node, topic: &Topic) -> Vec<CreatableTopicConfigs> {
    let of_node = node.catalog.settings(&node.settings);
    let settings = topic::describe(&topic.overrides, &of_node).map(|setting| {
        CreatableTopicConfigs::default()
            .with_name(setting.definition.name.into())
            .with_value(setting.value.map(Into::into))
            .with_config_source(setting.source as i8)
    });
    settings.collect()
}
