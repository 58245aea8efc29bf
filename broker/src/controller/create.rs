//! Creating and growing a topic from the edge, which also chooses the nodes for its replicas.

use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::TopicId;

use super::{Command, Refusal, rules};
use crate::catalog::Topic;
use crate::cluster::Holders;
use crate::cluster::plan::{Planner, USUAL_REPLICAS};
use crate::node::Node;
use crate::settings::Overrides;

/// An answer waits this long for the new partitions' leaders. They exist, whether or not they have any by then.
const LEADERS_WAIT_MS: u64 = 10_000;

/// The partitions that are asked for.
#[derive(Clone, Debug)]
pub(crate) enum Layout {
    /// Without `replicas`, their number follows the size of the cluster.
    Counted {
        partitions: i32,
        replicas: Option<u16>,
    },
    Assigned(Vec<Holders>),
}

impl Layout {
    /// With the node's default for replicas, and with `None` its default for partitions too.
    pub fn usual(node: &Node, partitions: Option<i32>) -> Self {
        let partitions = partitions.unwrap_or(node.settings.num_partitions);
        Self::Counted { partitions, replicas: node.settings.replicas("default.replication.factor") }
    }

    pub fn partitions(&self) -> i32 {
        match self {
            Self::Counted { partitions, .. } => *partitions,
            Self::Assigned(partitions) => partitions.len() as i32,
        }
    }

    /// The replicas that each partition gets now.
    pub fn replicas(&self, node: &Node) -> Result<usize, Refusal> {
        let nodes = node.catalog.cluster().active().count();
        match self {
            Self::Assigned(partitions) => Ok(partitions.first().map_or(0, Holders::len)),
            Self::Counted { replicas: None, .. } => Ok(USUAL_REPLICAS.min(nodes)),
            Self::Counted { replicas: Some(replicas), .. } if usize::from(*replicas) <= nodes => {
                Ok((*replicas).into())
            }
            Self::Counted { replicas: Some(replicas), .. } => Err(Refusal::new(
                ErrorCode::InvalidReplicationFactor,
                format!("the replication factor can be at most the number of nodes, {nodes}, not {replicas}"),
            )),
        }
    }
}

/// Returns once the topic is durable and its partitions have leaders.
pub(crate) async fn create_topic(
    node: &Arc<Node>,
    name: &str,
    layout: Layout,
    overrides: Overrides,
) -> Result<Arc<Topic>, Refusal> {
    create_topic_as(node, (name, TopicId(node.random_uuid())), layout, overrides).await
}

pub(crate) async fn create_topic_as(
    node: &Arc<Node>,
    (name, id): (&str, TopicId),
    layout: Layout,
    overrides: Overrides,
) -> Result<Arc<Topic>, Refusal> {
    let overrides = rules::check_creation(&node.catalog, name, layout.partitions(), &overrides)?;
    let count = layout.replicas(node)?;
    let (partitions, replicas) = match layout {
        Layout::Assigned(partitions) => (partitions, Some(count as u16)),
        Layout::Counted { partitions, replicas } => {
            (Planner::new(&node.catalog).place(None, partitions as usize, count), replicas)
        }
    };
    node.control(Command::CreatePlacedTopic { name: name.to_owned(), id, overrides, replicas, partitions })
        .await?;
    with_leaders(node, id).await
}

/// `total` has been checked. Unless they are assigned, new partitions get as many replicas as the first has.
pub(crate) async fn grow_topic(
    node: &Arc<Node>,
    topic: &Topic,
    total: i32,
    assigned: Option<Vec<Holders>>,
) -> Result<(), Refusal> {
    let partitions = assigned.unwrap_or_else(|| {
        let (count, replicas) = (total - topic.partitions, node.catalog.replica_count(topic).unwrap_or(1));
        Planner::new(&node.catalog).place(Some(topic), count as usize, replicas)
    });
    node.control(Command::AddPartitions { id: topic.id, first: topic.partitions, partitions }).await?;
    with_leaders(node, topic.id).await.map(drop)
}

async fn with_leaders(node: &Node, id: TopicId) -> Result<Arc<Topic>, Refusal> {
    let topic = rules::not_deleted(&node.catalog, id)?;
    let awaited = topic.clone();
    node.until(LEADERS_WAIT_MS, move |catalog| !catalog.any_place(&awaited, |place| place.leader.is_none()))
        .await?;
    Ok(topic)
}
