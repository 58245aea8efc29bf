//! Which changes to topics and settings are allowed.
//!
//! The edge asks before it proposes, which also serves dry runs. The controller asks again as it applies,
//! since another command may have come between. Checks run in Kafka's order, so the same fault wins.

use std::collections::BTreeMap;
use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::TopicId;

use super::Refusal;
use crate::catalog::{self, Catalog, Topic};
use crate::settings::topic::{self, Edit};
use crate::settings::{Overrides, Scope};

const TOPIC_NAME_BYTES_MAX: usize = 249;
pub(crate) const TOPIC_PARTITIONS_MAX: i32 = 20_000;
/// Internal topics are created even beyond this, so that groups and transactions work in a full cluster.
pub(super) const CLUSTER_PARTITIONS_MAX: usize = 100_000;
/// Groups that have settings of their own. Every checkpoint rewrites them.
pub(super) const SCOPES_MAX: usize = 10_000;

pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let fault = if name.is_empty() {
        "a topic's name cannot be empty".to_owned()
    } else if name.len() > TOPIC_NAME_BYTES_MAX {
        format!("a topic's name has at most {TOPIC_NAME_BYTES_MAX} characters")
    } else if matches!(name, "." | "..") {
        format!("a topic cannot be named '{name}'")
    } else if let Some(illegal) = name.chars().find(|c| !is_legal(c)) {
        format!("the topic name '{name}' contains {illegal:?}; use ASCII letters, digits, '.', '_' and '-'")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidTopicException, fault))
}

/// The topic that a request names.
pub(crate) fn existing(catalog: &Catalog, name: &str) -> Result<Arc<Topic>, Refusal> {
    catalog.topic(name).ok_or_else(|| {
        let shown: String = name.chars().take(TOPIC_NAME_BYTES_MAX).collect();
        Refusal::new(ErrorCode::UnknownTopicOrPartition, format!("there is no topic '{shown}'"))
    })
}

/// A topic that was there a moment ago.
pub(super) fn not_deleted(catalog: &Catalog, id: TopicId) -> Result<Arc<Topic>, Refusal> {
    let gone = || Refusal::new(ErrorCode::UnknownTopicOrPartition, "the topic has been deleted");
    catalog.topic_by_id(id).ok_or_else(gone)
}

pub(crate) fn check_new_name(catalog: &Catalog, name: &str) -> Result<(), Refusal> {
    check_name(name)?;
    let collision = |other: &str| {
        let fault = format!("the topic name '{name}' collides with '{other}': '.' and '_' count as the same");
        Err(Refusal::new(ErrorCode::InvalidTopicException, fault))
    };
    // The internal names are taken even before their topics exist.
    let internal = name.replace('.', "_");
    match catalog.lookalike(name) {
        Some(other) if *other == *name => {
            Err(Refusal::new(ErrorCode::TopicAlreadyExists, format!("the topic '{name}' already exists")))
        }
        Some(other) => collision(&other),
        None if internal != name && catalog::is_internal(&internal) => collision(&internal),
        None => Ok(()),
    }
}

/// The overrides as the new topic will store them.
pub(crate) fn check_creation(
    catalog: &Catalog,
    name: &str,
    partitions: i32,
    overrides: &Overrides,
) -> Result<Overrides, Refusal> {
    check_new_name(catalog, name)?;
    let overrides = topic::check(overrides)?;
    if partitions < 1 {
        let fault = format!("a topic needs at least 1 partition, not {partitions}");
        return Err(Refusal::new(ErrorCode::InvalidPartitions, fault));
    }
    check_room(catalog, partitions, if catalog::is_internal(name) { 0 } else { partitions })?;
    check_keeps_state(name, &overrides)?;
    Ok(overrides)
}

pub(crate) fn check_growth(catalog: &Catalog, topic: &Topic, partitions: i32) -> Result<(), Refusal> {
    // Keys are spread over a coordinator's partitions by their count.
    check_not_internal(topic, "given more partitions")?;
    if partitions <= topic.partitions {
        let Topic { name, partitions: present, .. } = topic;
        let fault = format!("the topic '{name}' has {present} partitions, and {partitions} is not more");
        return Err(Refusal::new(ErrorCode::InvalidPartitions, fault));
    }
    check_room(catalog, partitions, partitions - topic.partitions)
}

pub(crate) fn check_deletion(topic: &Topic) -> Result<(), Refusal> {
    check_not_internal(topic, "deleted")
}

/// The overrides as the topic will store them.
pub(crate) fn check_edits(
    topic: &Topic,
    from_scratch: bool,
    edits: &BTreeMap<String, Edit>,
) -> Result<Overrides, Refusal> {
    let none = Overrides::new();
    let overrides = topic::edit(if from_scratch { &none } else { &topic.overrides }, edits)?;
    check_keeps_state(&topic.name, &overrides)?;
    Ok(overrides)
}

/// The overrides as they will be stored.
pub(crate) fn check_scope_edits(
    catalog: &Catalog,
    scope: &Scope,
    from_scratch: bool,
    edits: &BTreeMap<String, Edit>,
) -> Result<Overrides, Refusal> {
    let (before, none) = (catalog.overrides(scope), Overrides::new());
    let edited = scope.edit(if from_scratch { &none } else { &before }, edits);
    let Scope::Group(_) = scope else {
        return edited.map_err(|fault| Refusal::new(ErrorCode::InvalidRequest, fault.to_string()));
    };
    let overrides = edited?;
    if before.is_empty() && !overrides.is_empty() && catalog.scope_count() >= SCOPES_MAX {
        let fault = format!("at most {SCOPES_MAX} groups have settings of their own");
        return Err(Refusal::new(ErrorCode::PolicyViolation, fault));
    }
    Ok(overrides)
}

fn check_room(catalog: &Catalog, total: i32, added: i32) -> Result<(), Refusal> {
    let present = catalog.partition_count();
    let fault = if total > TOPIC_PARTITIONS_MAX {
        format!("a topic has at most {TOPIC_PARTITIONS_MAX} partitions, not {total}")
    } else if added > 0 && present + added as usize > CLUSTER_PARTITIONS_MAX {
        format!("a cluster holds at most {CLUSTER_PARTITIONS_MAX} partitions, and this one has {present}")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::PolicyViolation, fault))
}

fn check_not_internal(topic: &Topic, action: &str) -> Result<(), Refusal> {
    if topic.is_internal() {
        let fault = format!("the internal topic '{}' cannot be {action}", topic.name);
        return Err(Refusal::new(ErrorCode::InvalidRequest, fault));
    }
    Ok(())
}

/// Under any other policy an internal topic would lose a coordinator's state, or grow for ever.
fn check_keeps_state(name: &str, overrides: &Overrides) -> Result<(), Refusal> {
    if catalog::is_internal(name) && overrides.get("cleanup.policy").is_none_or(|policy| policy != "compact")
    {
        let fault = format!("the internal topic '{name}' needs cleanup.policy=compact");
        return Err(Refusal::new(ErrorCode::InvalidConfig, fault));
    }
    Ok(())
}
