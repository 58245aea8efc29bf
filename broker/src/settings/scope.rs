//! Settings that clients alter while the node runs, other than a topic's own.
//!
//! A node or the whole cluster can have new defaults for topics and rates for moves, and a group its own timeouts.
//! The controller stores them, so they outlast a restart and beat what the node was started with.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use logmill_protocol::ids::NodeId;
use serde::{Deserialize, Serialize};

use super::definition::{Definition, Described, SettingError, Source, Synonym, Values};
use super::topic::{self, Edit};
use super::{Overrides, Settings, node};

const SESSION: &str = "consumer.session.timeout.ms";
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";

/// Whose settings. It is stored, so variants are only ever added at the end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Scope {
    Cluster,
    Node(NodeId),
    Group(String),
}

/// Each with the node setting that is its default.
static GROUP_ROWS: LazyLock<[(Definition, &str); 2]> = LazyLock::new(|| {
    [(HEARTBEAT, "group.consumer.heartbeat.interval.ms"), (SESSION, "group.consumer.session.timeout.ms")].map(
        |(name, on_node)| {
            let doc = node::definition(on_node).expect("the node has this setting").doc;
            (Definition { name, values: Values::int_from(1), default: None, doc }, on_node)
        },
    )
});

impl Scope {
    /// `overrides` after `edits`, checked.
    pub fn edit(
        &self,
        overrides: &Overrides,
        edits: &BTreeMap<String, Edit>,
    ) -> Result<Overrides, SettingError> {
        topic::edit_with(overrides, edits, |name| self.definition(name))
    }

    fn definition(&self, name: &str) -> Result<&'static Definition, SettingError> {
        if let Self::Group(_) = self {
            let known = || GROUP_ROWS.iter().map(|(definition, _)| definition);
            let unknown = || SettingError::unknown("group", name, known().map(|each| each.name));
            return known().find(|each| each.name == name).ok_or_else(unknown);
        }
        let definition = node::definition(name)?;
        match topic::strongest_alternative(name) {
            _ if node::MOVE_RATES.contains(&name) => Ok(definition),
            Some(strongest) if strongest == name => Ok(definition),
            Some(strongest) => Err(SettingError(format!("{name} is fixed at the start; alter {strongest}"))),
            None => Err(SettingError(format!("{name} is fixed at the start; restart the node with --set"))),
        }
    }
}

/// How a group of the consumer protocol keeps time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GroupTimes {
    pub session_ms: i32,
    pub heartbeat_ms: i32,
}

impl GroupTimes {
    pub fn resolve(overrides: &Overrides, node: &Settings) -> Self {
        let value = |name, default: u64| own(overrides, name).unwrap_or(default) as i32;
        Self {
            session_ms: value(SESSION, node.group_consumer_session_timeout_ms),
            heartbeat_ms: value(HEARTBEAT, node.group_consumer_heartbeat_interval_ms),
        }
    }

    /// Whether the node lets a group have these overrides.
    pub fn check(overrides: &Overrides, node: &Settings) -> Result<(), SettingError> {
        let sessions =
            (node.group_consumer_min_session_timeout_ms, node.group_consumer_max_session_timeout_ms);
        let beats =
            (node.group_consumer_min_heartbeat_interval_ms, node.group_consumer_max_heartbeat_interval_ms);
        for (name, (min, max)) in [(SESSION, sessions), (HEARTBEAT, beats)] {
            if let Some(value) = own(overrides, name).filter(|value| !(min..=max).contains(value)) {
                return Err(SettingError(format!(
                    "this node allows {name} from {min} to {max}, not {value}"
                )));
            }
        }
        let Self { session_ms, heartbeat_ms } = Self::resolve(overrides, node);
        if !overrides.is_empty() && heartbeat_ms >= session_ms {
            return Err(SettingError(format!(
                "{HEARTBEAT} ({heartbeat_ms}) must be below {SESSION} ({session_ms})"
            )));
        }
        Ok(())
    }
}

fn own(overrides: &Overrides, name: &str) -> Option<u64> {
    overrides.get(name).map(|text| text.parse().expect("an override has been checked"))
}

/// Every setting of a group, sorted by name.
pub(crate) fn describe_group(overrides: &Overrides, node: &Settings) -> impl Iterator<Item = Described> {
    GROUP_ROWS.iter().map(|(definition, on_node)| {
        let name = definition.name;
        let own =
            overrides.get(name).map(|value| Synonym { name, value: value.clone(), source: Source::Group });
        let synonyms = Vec::from_iter(own.into_iter().chain(node.synonyms(vec![on_node])));
        Described { definition, value: Some(synonyms[0].value.clone()), source: synonyms[0].source, synonyms }
    })
}

/// Only what has been altered for the whole cluster.
pub(crate) fn describe_cluster(overrides: &Overrides) -> impl Iterator<Item = Described> {
    overrides.iter().map(|(name, value)| {
        let definition = node::definition(name).expect("an override has been checked");
        let own = Synonym { name: definition.name, value: value.clone(), source: Source::Cluster };
        Described { definition, value: Some(value.clone()), source: own.source, synonyms: vec![own] }
    })
}
