//! Topics and groups, as the console shows them. A list has only what its user may describe.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use logmill_broker::security::{Operation, Resource, User};
use logmill_broker::{Client, GroupView, Reach, Topic};
use logmill_protocol::ids::PartitionId;
use serde_json::{Value, json};

use crate::refusal::{Reply, blocking};

fn partitions(topic: &Topic) -> impl Iterator<Item = PartitionId> {
    (0..topic.partitions).filter_map(|index| topic.partition(index))
}

pub(crate) fn find(client: &Client, name: &str) -> Result<Arc<Topic>, Reply> {
    let topic = client.topic(name).or_else(|| client.sync().ok().and_then(|()| client.topic(name)));
    topic.ok_or_else(|| Reply::new(StatusCode::NOT_FOUND, format!("there is no topic named {name:?}")))
}

pub(crate) async fn topics(
    State(client): State<Client>,
    Extension(user): Extension<User>,
) -> Result<Json<Value>, Reply> {
    blocking(move || {
        let mut topics = client.topics();
        topics.retain(|topic| client.may(&user, Operation::Describe, Resource::topic(&topic.name)));
        let extents = client.extents(topics.iter().flat_map(|topic| partitions(topic)));
        let summary = |topic: &Arc<Topic>| {
            let own = Vec::from_iter(partitions(topic).filter_map(|id| extents.get(&id)));
            json!({
                "name": topic.name,
                "partitions": topic.partitions,
                "unavailable": topic.partitions as usize - own.len(),
                "is_compacted": topic.config.compact,
                "start": own.iter().map(|each| i128::from(each.bounds.log_start.0)).sum::<i128>() as f64,
                "end": own.iter().map(|each| i128::from(each.bounds.high_watermark.0)).sum::<i128>() as f64,
                "bytes": own.iter().map(|each| each.bytes).sum::<u64>(),
            })
        };
        Ok::<_, Reply>(Json(topics.iter().map(summary).collect()))
    })
    .await
}

pub(crate) async fn topic(
    State(client): State<Client>,
    Extension(user): Extension<User>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Reply> {
    blocking(move || {
        let topic = find(&client, &name)?;
        let extents = client.extents(partitions(&topic));
        let described = client.places(&topic).into_iter().zip(partitions(&topic)).map(|(place, id)| {
            let extent = extents.get(&id);
            json!({
                "partition": place.partition,
                "leader": place.leader,
                "replicas": place.replicas,
                "in_sync": place.in_sync,
                "start": extent.map(|it| it.bounds.log_start),
                "end": extent.map(|it| it.bounds.last_stable),
                "bytes": extent.map(|it| it.bytes),
            })
        });
        let settings =
            client.may(&user, Operation::DescribeConfigs, Resource::topic(&name)).then_some(&topic.overrides);
        Ok::<_, Reply>(Json(json!({"partitions": Vec::from_iter(described), "settings": settings})))
    })
    .await
}

fn seen(client: &Client, user: &User, reach: Reach) -> Vec<GroupView> {
    let (mut groups, may) =
        (client.groups(reach), |resource: Resource| client.may(user, Operation::Describe, resource));
    groups.retain(|group| may(Resource::group(&group.name)));
    groups.iter_mut().for_each(|group| group.offsets.retain(|each| may(Resource::topic(&each.topic))));
    groups
}

pub(crate) async fn groups(
    State(client): State<Client>,
    Extension(user): Extension<User>,
) -> Result<Json<Value>, Reply> {
    let summary = |group: GroupView| {
        let topics = std::collections::BTreeSet::from_iter(group.offsets.iter().map(|each| &each.topic));
        let lag = group.offsets.iter().map(|each| each.lag.map(|lag| lag as f64)).sum::<Option<f64>>();
        json!({"name": group.name, "state": group.state, "protocol": group.protocol, "topics": topics, "lag": lag})
    };
    blocking(move || {
        Ok::<_, Reply>(Json(seen(&client, &user, Reach::Cluster).into_iter().map(summary).collect()))
    })
    .await
}

pub(crate) async fn group(
    State(client): State<Client>,
    Extension(user): Extension<User>,
    Path(name): Path<String>,
) -> Result<Json<GroupView>, Reply> {
    blocking(move || {
        let found = seen(&client, &user, Reach::Named(&name)).pop().map(Json);
        found.ok_or_else(|| Reply::new(StatusCode::NOT_FOUND, format!("there is no group named {name:?}")))
    })
    .await
}
