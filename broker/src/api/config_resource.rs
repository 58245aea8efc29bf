//! The things that have settings, as the requests that describe and alter them name them.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_protocol::StrBytes;
use logmill_protocol::ids::NodeId;

use super::Call;
use super::admin::invalid_request;
use crate::controller::{Command, Refusal, rules};
use crate::coordinator::group::check_group_id;
use crate::node::Node;
use crate::security::{Operation, Resource};
use crate::settings::topic::{self, Edit};
use crate::settings::{GroupTimes, Scope};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

/// One resource of an AlterConfigs or IncrementalAlterConfigs request.
pub(super) struct Alteration {
    pub kind: i8,
    pub name: StrBytes,
    pub edits: Vec<(StrBytes, Result<Edit, Refusal>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// Settings that are not named go back to their defaults.
    pub from_scratch: bool,
    pub validate_only: bool,
}

pub(super) fn required(value: Option<&StrBytes>) -> Result<String, Refusal> {
    value.map(ToString::to_string).ok_or_else(|| invalid_request("a setting's value cannot be null"))
}

/// What an ACL must be about, to give rights on a resource's settings.
pub(super) fn guarded_by(kind: i8, name: &str) -> Resource<'_> {
    match kind {
        TOPIC => Resource::topic(name),
        GROUP => Resource::group(name),
        _ => Resource::CLUSTER,
    }
}

/// The resource, which is not a topic.
pub(super) fn scope(node: &Node, kind: i8, name: &str) -> Result<Scope, Refusal> {
    let fault = match kind {
        BROKER if name.is_empty() => return Ok(Scope::Cluster),
        BROKER => {
            match name.parse().ok().and_then(|id| Some(node.catalog.cluster().named(NodeId(id))?.node_id)) {
                Some(id) => return Ok(Scope::Node(id)),
                None => "there is no node with this id".to_owned(),
            }
        }
        GROUP if check_group_id(name).is_ok() => return Ok(Scope::Group(name.to_owned())),
        GROUP => "a group's name is empty or too long".to_owned(),
        BROKER_LOGGER => "loggers have no settings".to_owned(),
        CLIENT_METRICS => "client metrics are not collected".to_owned(),
        _ => format!("there is no resource type {kind}"),
    };
    Err(invalid_request(fault))
}

/// The outcome of each alteration, in order. Each is applied whole or not at all.
pub(super) async fn alter_all(call: &Call, all: Vec<Alteration>, manner: Manner) -> Vec<Result<(), Refusal>> {
    let mut mentions = BTreeMap::<_, usize>::new();
    for each in &all {
        *mentions.entry((each.kind, each.name.clone())).or_default() += 1;
    }
    let mut outcomes = Vec::with_capacity(all.len());
    for each in all {
        outcomes.push(match mentions[&(each.kind, each.name.clone())] {
            1 => alter(call, each, manner).await,
            _ => Err(invalid_request("the request names this resource twice")),
        });
    }
    outcomes
}

async fn alter(call: &Call, alteration: Alteration, manner: Manner) -> Result<(), Refusal> {
    call.check(Operation::AlterConfigs, guarded_by(alteration.kind, &alteration.name))?;
    let (node, mut edits) = (&call.node, BTreeMap::new());
    for (name, edit) in alteration.edits {
        if edits.insert(name.to_string(), edit?).is_some() {
            return Err(invalid_request("the request names a setting twice"));
        }
    }
    match alteration.kind {
        TOPIC => alter_topic(node, &alteration.name, edits, manner).await,
        kind => alter_scope(node, scope(node, kind, &alteration.name)?, edits, manner).await,
    }
}

async fn alter_scope(
    node: &Arc<Node>,
    scope: Scope,
    edits: BTreeMap<String, Edit>,
    Manner { from_scratch, validate_only }: Manner,
) -> Result<(), Refusal> {
    let overrides = rules::check_scope_edits(&node.catalog, &scope, from_scratch, &edits)?;
    if let Scope::Group(_) = scope {
        GroupTimes::check(&overrides, &node.settings)?;
    }
    if !validate_only {
        node.control(Command::Configure { scope, from_scratch, edits }).await?;
    }
    Ok(())
}

async fn alter_topic(
    node: &Arc<Node>,
    name: &str,
    edits: BTreeMap<String, Edit>,
    Manner { from_scratch, validate_only }: Manner,
) -> Result<(), Refusal> {
    if name.is_empty() {
        return Err(invalid_request("name a topic; the defaults of all topics are settings of the broker"));
    }
    rules::check_name(name)?;
    // Kafka reports a bad setting before a missing topic.
    let topic = rules::existing(&node.catalog, name)
        .map_err(|missing| topic::edit(&BTreeMap::new(), &edits).map_or_else(Refusal::from, |_| missing))?;
    rules::check_edits(&topic, from_scratch, &edits)?;
    if !validate_only {
        node.control(Command::ConfigureTopic { id: topic.id, from_scratch, edits }).await?;
    }
    Ok(())
}
