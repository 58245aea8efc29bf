//! The cluster's own state: its id, members, topics and their placement, altered settings, producer ids and small documents.
//!
//! A state machine over one Raft group. What a command does depends only on the commands before it, never
//! on a node's settings, a clock or chance, so every replica and every replay agree. A refused command
//! changes nothing. Topics and documents live in the [`Catalog`], where every thread can read them.

mod create;
mod documents;
mod members;
mod refusal;
pub(crate) mod rules;
mod snapshot;
mod stored;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{PartitionId, TopicId};
use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Topic};
use crate::cluster::{Holders, MemberId, Placement};
use crate::settings::{Overrides, Scope, Settings};
pub(crate) use create::{Layout, create_topic, create_topic_as, grow_topic};
pub use refusal::Refusal;
pub(crate) use rules::TOPIC_PARTITIONS_MAX;
pub(crate) use stored::Command;

const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

/// The answer to whoever proposed a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Applied {
    Done,
    ProducerIds(Range<i64>),
    /// The document was not the one expected.
    NotSwapped,
}

/// What the node's partitions must follow.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    /// New, grown or reconfigured.
    Topic(Arc<Topic>),
    TopicDeleted(Arc<Topic>),
    /// Any topic may have new settings or placements.
    Everything,
    Placements(Vec<PartitionId>),
    Members,
}

pub(crate) struct Controller {
    settings: Arc<Settings>,
    catalog: Arc<Catalog>,
    next_producer_id: i64,
    document_bytes: usize,
}

impl Controller {
    /// `catalog` must be empty.
    pub fn new(settings: Arc<Settings>, catalog: Arc<Catalog>) -> Self {
        Self { settings, catalog, next_producer_id: 0, document_bytes: 0 }
    }

    pub fn is_founded(&self) -> bool {
        !self.catalog.cluster_uuid().is_nil()
    }

    pub fn apply(&mut self, command: Command) -> Result<(Applied, Option<Change>), Refusal> {
        let changed = |topic: Arc<Topic>| (Applied::Done, Some(Change::Topic(topic)));
        let unnamed = |count: i32| vec![Holders::from_slice(&[MemberId::UNNAMED]); count as usize];
        Ok(match command {
            Command::Found { cluster_id } => {
                self.catalog.found(cluster_id);
                (Applied::Done, None)
            }
            Command::CreateTopic { name, id, partitions, overrides } => {
                let overrides = self.check_creation(&name, id, partitions, &overrides)?;
                changed(self.put_topic(&name, id, overrides, None, placed(&unnamed(partitions))))
            }
            Command::CreatePlacedTopic { name, id, overrides, replicas, partitions } => {
                let overrides = self.check_creation(&name, id, partitions.len() as i32, &overrides)?;
                self.check_holders(&partitions)?;
                changed(self.put_topic(&name, id, overrides, replicas, placed(&partitions)))
            }
            Command::DeleteTopic { id } => {
                let topic = rules::not_deleted(&self.catalog, id)?;
                rules::check_deletion(&topic)?;
                self.catalog.remove_topic(&topic);
                (Applied::Done, Some(Change::TopicDeleted(topic)))
            }
            Command::GrowTopic { id, partitions } => {
                let topic = rules::not_deleted(&self.catalog, id)?;
                rules::check_growth(&self.catalog, &topic, partitions)?;
                changed(self.revise(&topic, topic.overrides.clone(), &unnamed(partitions - topic.partitions)))
            }
            Command::AddPartitions { id, first, partitions } => {
                let topic = rules::not_deleted(&self.catalog, id)?;
                rules::check_growth(&self.catalog, &topic, first + partitions.len() as i32)?;
                if first != topic.partitions {
                    return Err(Refusal::new(ErrorCode::InvalidPartitions, "the topic has grown meanwhile"));
                }
                self.check_holders(&partitions)?;
                changed(self.revise(&topic, topic.overrides.clone(), &partitions))
            }
            Command::ConfigureTopic { id, from_scratch, edits } => {
                let topic = rules::not_deleted(&self.catalog, id)?;
                let overrides = rules::check_edits(&topic, from_scratch, &edits)?;
                changed(self.revise(&topic, overrides, &[]))
            }
            Command::Configure { scope, from_scratch, edits } => {
                let overrides = rules::check_scope_edits(&self.catalog, &scope, from_scratch, &edits)?;
                let moves_defaults = !matches!(scope, Scope::Group(_));
                self.catalog.put_overrides(scope, overrides);
                for topic in if moves_defaults { self.catalog.topics() } else { Vec::new() } {
                    self.revise(&topic, topic.overrides.clone(), &[]);
                }
                (Applied::Done, moves_defaults.then_some(Change::Everything))
            }
            Command::AllocateProducerIds => {
                let first = self.next_producer_id;
                self.next_producer_id += PRODUCER_IDS_PER_BLOCK;
                (Applied::ProducerIds(first..self.next_producer_id), None)
            }
            Command::PutDocument { key, value } => {
                self.put_document(key, value)?;
                (Applied::Done, None)
            }
            Command::DeleteDocument { key } => {
                self.remove_document(&key);
                (Applied::Done, None)
            }
            Command::SwapDocument { key, expected, .. } if self.catalog.document(&key) != expected => {
                (Applied::NotSwapped, None)
            }
            Command::SwapDocument { key, new, .. } => {
                match new {
                    Some(value) => self.put_document(key, value)?,
                    None => self.remove_document(&key),
                }
                (Applied::Done, None)
            }
            Command::Register(member) => (Applied::Done, Some(self.register(member)?)),
            Command::Decommission { node_id, is_wanted } => {
                (Applied::Done, Some(self.decommission(node_id, is_wanted)?))
            }
            Command::Retire(member) => (Applied::Done, Some(self.retire(member)?)),
            Command::Reassign(moves) => {
                self.check_holders(moves.iter().map(|(_, holders)| holders))?;
                for (id, holders) in &moves {
                    self.catalog.change_place(*id, |place| place.placement.aim_at(holders));
                }
                (Applied::Done, Some(Change::Placements(moves.iter().map(|(id, _)| *id).collect())))
            }
            Command::Arrive(arrivals) => {
                for (id, version) in &arrivals {
                    self.catalog.change_place(*id, |place| place.placement.arrive(*version));
                }
                (Applied::Done, Some(Change::Placements(arrivals.iter().map(|(id, _)| *id).collect())))
            }
        })
    }

    fn check_creation(
        &self,
        name: &str,
        id: TopicId,
        partitions: i32,
        overrides: &Overrides,
    ) -> Result<Overrides, Refusal> {
        let overrides = rules::check_creation(&self.catalog, name, partitions, overrides)?;
        match self.catalog.topic_by_id(id) {
            Some(_) => Err(Refusal::new(ErrorCode::InvalidRequest, format!("the topic id {id} is taken"))),
            None => Ok(overrides),
        }
    }

    /// `added` places the partitions after those that the topic has.
    fn put_topic(
        &self,
        name: &str,
        id: TopicId,
        overrides: Overrides,
        replicas: Option<u16>,
        added: Vec<Placement>,
    ) -> Arc<Topic> {
        let partitions = self.catalog.topic_by_id(id).map_or(0, |old| old.partitions) + added.len() as i32;
        let topic = Topic::new(name, id, partitions, overrides, &self.catalog.settings(&self.settings));
        let topic = Arc::new(Topic { replicas, ..topic });
        self.catalog.put_topic(topic.clone(), added);
        topic
    }

    fn revise(&self, topic: &Topic, overrides: Overrides, added: &[Holders]) -> Arc<Topic> {
        self.put_topic(&topic.name, topic.id, overrides, topic.replicas, placed(added))
    }
}

fn placed(partitions: &[Holders]) -> Vec<Placement> {
    partitions.iter().map(|holders| Placement::on(holders)).collect()
}
