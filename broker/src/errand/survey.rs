//! Errands that only look, for the console and the metrics. What they tell may be a moment old.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::PartitionId;
use logmill_protocol::messages::list_groups_response::ListedGroup;
use serde::{Deserialize, Serialize};

use super::Errand;
use crate::coordinator::group::Request;
use crate::node::Node;
use crate::partition::Bounds;

/// A partition as its leader has it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub bounds: Bounds,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Extents(pub Vec<PartitionId>);

impl Errand for Extents {
    /// `None` for a partition that the node does not lead.
    type Answer = Vec<Option<Extent>>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        node.inspect(move |shard| {
            let extent = |id| {
                let bytes = shard.storage().log(id).map_or(0, |log| log.bytes());
                Some(Extent { bounds: shard.partition(id).ok()?.state.bounds(), bytes })
            };
            self.0.into_iter().map(extent).collect()
        })
        .await
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupView {
    pub name: String,
    pub state: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    pub coordinator: i32,
    pub offsets: Vec<OffsetView>,
    /// Only for a group that was asked for by name.
    pub members: Vec<MemberView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OffsetView {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
    /// `None` while the partition has no leader that answers.
    pub lag: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberView {
    pub id: String,
    pub client_id: String,
    pub host: String,
}

/// Those that the node coordinates, or only the one with this name. Their lag is left to the caller.
#[derive(Serialize, Deserialize)]
pub(crate) struct Groups(pub Option<String>);

impl Errand for Groups {
    type Answer = Vec<GroupView>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let mut groups: Vec<ListedGroup> = Vec::new();
        for listed in node.ask_all_groups(Request::List).await? {
            groups.extend(
                listed
                    .into_iter()
                    .filter(|group| self.0.as_ref().is_none_or(|only| *only == **group.group_id)),
            );
        }
        let (all_fetched, mut views) = (node.offsets_of(&groups).await, Vec::new());
        for (group, fetched) in groups.into_iter().zip(all_fetched) {
            let offsets = fetched.into_iter().flatten().filter_map(|each| {
                let offset = each.position.ok()?.offset.0;
                Some(OffsetView { topic: each.topic, partition: each.partition, offset, lag: None })
            });
            views.push(GroupView {
                name: group.group_id.to_string(),
                state: group.group_state.to_string(),
                protocol: group.group_type.to_lowercase(),
                coordinator: node.id.0,
                offsets: offsets.collect(),
                members: if self.0.is_some() { members(&node, &group).await? } else { Vec::new() },
            });
        }
        Ok(views)
    }
}

async fn members(
    node: &Arc<Node>,
    ListedGroup { group_id: id, .. }: &ListedGroup,
) -> Result<Vec<MemberView>, ErrorCode> {
    let view = |texts: [&str; 3]| {
        let [id, client_id, host] = texts.map(|text| text.to_owned());
        MemberView { id, client_id, host: host.trim_start_matches('/').to_owned() }
    };
    let classic = node.ask_group(id, |reply| Request::Describe(id.0.clone(), reply)).await?;
    let consumer = node.ask_group(id, |reply| Request::DescribeConsumer(id.0.clone(), reply)).await?;
    let classic = classic
        .iter()
        .flat_map(|it| &it.members)
        .map(|it| view([&it.member_id, &it.client_id, &it.client_host]));
    let consumer = consumer
        .iter()
        .flat_map(|it| &it.members)
        .map(|it| view([&it.member_id, &it.client_id, &it.client_host]));
    Ok(classic.chain(consumer).collect())
}
