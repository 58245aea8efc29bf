//! Metadata, versions 0 to 13. It is answered from the catalog, without a visit to the shard.
//!
//! Departures, each of which saves a client its pause before it asks again: a topic that this request creates is
//! in this answer, so is one that another node has just created, and the answer waits for an election under way.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use logmill_protocol::ids::TopicId;
use logmill_protocol::messages::metadata_request::MetadataRequestTopic;
use logmill_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use logmill_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use logmill_protocol::{ErrorCode, wire_text};

use super::topology::{STILL_LISTED_MS, Whereabouts, brokers, controller};
use super::{Api, Call, SYNC_WAIT_MS};
use crate::catalog::{Catalog, OFFSETS_TOPIC, Place, TRANSACTIONS_TOPIC, Topic};
use crate::controller::{Layout, create_topic, rules};
use crate::coordinator::Coordinator;
use crate::node::Node;
use crate::security::{Operation, Resource};
use crate::settings::Overrides;

/// The schema has topic ids from version 10, but they may be asked for only from this one.
const FIRST_WITH_IDS: i16 = 12;

impl Api for MetadataRequest {
    const SERVED: RangeInclusive<i16> = 0..=13;

    async fn serve(self, call: &Call) -> MetadataResponse {
        let node = &call.node;
        let may_create = self.allow_auto_topic_creation && node.settings.auto_create_topics_enable;
        // Version 0 has no null, so it spells "all" as "none".
        let asked = self.topics.filter(|asked| call.version > 0 || !asked.is_empty());
        catch_up(node, asked.as_deref()).await;
        let mut topics = match asked {
            None => node
                .catalog
                .topics()
                .iter()
                .filter(|topic| call.may_see_topic(&topic.name))
                .map(|topic| described(node, topic))
                .collect(),
            Some(asked) if asked.iter().all(|each| each.name.is_some() && each.topic_id.is_nil()) => {
                by_name(call, asked, may_create).await
            }
            Some(asked)
                if call.version >= FIRST_WITH_IDS && asked.iter().any(|each| !each.topic_id.is_nil()) =>
            {
                by_id(call, &asked)
            }
            Some(asked) => return refused(asked),
        };
        if self.include_topic_authorized_operations {
            for topic in &mut topics {
                if let Some(name) = topic.name.as_ref().filter(|name| call.may_see_topic(name)) {
                    topic.topic_authorized_operations = call.operations(Resource::topic(name));
                }
            }
        }
        let cluster = node.catalog.cluster();
        let since_ms = call.node.clock.now().steady_ms.saturating_sub(STILL_LISTED_MS);
        let brokers = brokers(&cluster, since_ms)
            .into_iter()
            .filter_map(|member| Some((member, call.address_of(member)?)))
            .map(|(member, (host, port))| {
                MetadataResponseBroker::default()
                    .with_node_id(BrokerId(member.node_id.0))
                    .with_host(host)
                    .with_port(port)
                    .with_rack(member.rack.as_deref().map(wire_text))
            });
        let mut response = MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(node.catalog.cluster_id().into()))
            .with_controller_id(controller(node, &cluster))
            .with_topics(topics);
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations = call.cluster_operations();
        }
        response
    }
}

/// Waits for what other nodes may know already: the topics that are asked for, and their leaders.
async fn catch_up(node: &Node, asked: Option<&[MetadataRequestTopic]>) {
    let catalog = &node.catalog;
    if catalog.cluster().is_one_node() {
        return;
    }
    let _ = node.sync_within(if catalog.cluster().controller.is_some() { SYNC_WAIT_MS } else { 0 }).await;
    let find = |each: &MetadataRequestTopic| {
        catalog.topic_by_id(TopicId(each.topic_id)).or_else(|| catalog.topic(each.name.as_ref()?))
    };
    let topics = asked.map_or_else(|| catalog.topics(), |asked| asked.iter().filter_map(find).collect());
    let now_ms = node.clock.now().steady_ms;
    let until_ms = topics.iter().filter_map(|topic| catalog.leaders_awaited_until_ms(topic)).max();
    let Some(until_ms) = until_ms.filter(|until_ms| *until_ms > now_ms) else { return };
    let is_awaited = move |place: &Place| place.leader.is_none() && place.awaited_until_ms > now_ms;
    let has_leaders =
        move |catalog: &Catalog| !topics.iter().any(|topic| catalog.any_place(topic, is_awaited));
    let _ = node.until(until_ms - now_ms, has_leaders).await;
}

async fn by_name(
    call: &Call,
    asked: Vec<MetadataRequestTopic>,
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let mut seen = BTreeSet::new();
    let mut topics = Vec::with_capacity(asked.len());
    for name in asked.into_iter().filter_map(|each| each.name) {
        if seen.insert(name.clone()) {
            topics.push(match find(call, &name, may_create).await {
                Ok(topic) => described(&call.node, &topic),
                Err(code) => {
                    MetadataResponseTopic::default().with_name(Some(name)).with_error_code(code.code())
                }
            });
        }
    }
    topics
}

async fn find(call: &Call, name: &str, may_create: bool) -> Result<Arc<Topic>, ErrorCode> {
    let node = &call.node;
    call.check(Operation::Describe, Resource::topic(name))?;
    if let Some(topic) = node.catalog.topic(name) {
        return Ok(topic);
    }
    rules::check_name(name).map_err(|refusal| refusal.code)?;
    if may_create {
        call.check_creation(name)?;
    }
    let failure = match name {
        _ if !may_create => None,
        OFFSETS_TOPIC => node.coordinator_partition(Coordinator::Group, "").await.err(),
        TRANSACTIONS_TOPIC => node.coordinator_partition(Coordinator::Transaction, "").await.err(),
        _ => create_topic(node, name, Layout::usual(node, None), Overrides::new())
            .await
            .err()
            .map(|refusal| refusal.code),
    };
    // Another request may have created it first. Clients give up on a lasting refusal and retry the rest.
    node.catalog.topic(name).ok_or(match failure {
        Some(lasting @ (ErrorCode::InvalidTopicException | ErrorCode::PolicyViolation)) => lasting,
        _ => ErrorCode::UnknownTopicOrPartition,
    })
}

/// As in Kafka, one id among the topics makes names count for nothing.
fn by_id(call: &Call, asked: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
    let ids: BTreeSet<_> = asked.iter().map(|each| each.topic_id).filter(|id| !id.is_nil()).collect();
    let topics = ids.into_iter().map(|id| match call.topic_by_id(Operation::Describe, TopicId(id)) {
        Ok(topic) => described(&call.node, &topic),
        Err(code) => {
            MetadataResponseTopic::default().with_name(None).with_topic_id(id).with_error_code(code.code())
        }
    });
    topics.collect()
}

fn refused(asked: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let code = ErrorCode::InvalidRequest.code();
    let topics = asked.into_iter().map(|each| {
        MetadataResponseTopic::default()
            .with_name(Some(each.name.unwrap_or_default()))
            .with_topic_id(each.topic_id)
            .with_error_code(code)
    });
    MetadataResponse::default().with_topics(topics.collect()).with_error_code(code)
}

fn described(node: &Node, topic: &Topic) -> MetadataResponseTopic {
    let cluster = node.catalog.cluster();
    let partitions = node.catalog.places(topic).into_iter().zip(0..).map(|(place, index)| {
        let Whereabouts { leader, replicas, in_sync, offline } = Whereabouts::of(&place, &cluster);
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(leader.map_or(ErrorCode::LeaderNotAvailable.code(), |_| 0))
            .with_leader_id(leader.unwrap_or(BrokerId(-1)))
            .with_leader_epoch(place.epoch.0)
            .with_replica_nodes(replicas)
            .with_isr_nodes(in_sync)
            .with_offline_replicas(offline)
    });
    MetadataResponseTopic::default()
        .with_name(Some(wire_text(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
}
