//! All that the controller holds, as facts: for a checkpoint, and for a replica that is behind.

use std::collections::BTreeSet;
use std::sync::Arc;

use logmill_protocol::ids::{PartitionId, TopicId};

use super::Controller;
use super::stored::{self, Fact};
use crate::catalog::Topic;
use crate::cluster::{MemberId, Placement};
use crate::settings::{self, Overrides};

impl Controller {
    pub fn snapshot(&self) -> Vec<u8> {
        let catalog = &self.catalog;
        let mut facts = Vec::from_iter(self.is_founded().then(|| Fact::ClusterId(catalog.cluster_uuid())));
        facts.push(Fact::NextProducerId(self.next_producer_id));
        let members = catalog.cluster().members.clone();
        facts.extend(members.into_iter().map(|(member, standing)| Fact::Member(member, standing)));
        let scopes = catalog.scopes().into_iter();
        facts.extend(scopes.map(|scope| Fact::Overrides { overrides: catalog.overrides(&scope), scope }));
        facts.extend(catalog.topics().iter().map(|topic| Fact::PlacedTopic {
            name: topic.name.to_string(),
            id: topic.id,
            overrides: topic.overrides.clone(),
            replicas: topic.replicas,
            partitions: catalog.places(topic).into_iter().map(|place| place.placement).collect(),
        }));
        facts.extend(catalog.documents("").into_iter().map(|(key, value)| Fact::Document { key, value }));
        stored::encode(&facts)
    }

    /// Moves on to a later snapshot, and returns the topics that it lacks. What both hold never goes missing
    /// from the catalog meanwhile.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<Vec<Arc<Topic>>, String> {
        let facts: Vec<Fact> = stored::decode("snapshot", snapshot)?;
        let deleted = self.keep_only(&facts);
        let mut members = Vec::new();
        self.document_bytes = 0;
        for fact in facts {
            match fact {
                Fact::ClusterId(id) => self.catalog.found(id),
                Fact::NextProducerId(id) => self.next_producer_id = id,
                Fact::Member(member, standing) => members.push((member, standing)),
                Fact::Topic { name, id, partitions, overrides } => {
                    let partitions = vec![Placement::on(&[MemberId::UNNAMED]); partitions as usize];
                    self.restore_topic(&name, id, &overrides, None, partitions)?;
                }
                Fact::PlacedTopic { name, id, overrides, replicas, partitions } => {
                    self.restore_topic(&name, id, &overrides, replicas, partitions)?;
                }
                Fact::Overrides { scope, overrides } => {
                    let overrides = (scope.edit(&overrides, &Default::default())).map_err(|cause| {
                        format!("the stored settings of {scope:?} cannot be used: {cause}")
                    })?;
                    self.catalog.put_overrides(scope, overrides);
                }
                Fact::Document { key, value } => {
                    self.document_bytes += key.len() + value.len();
                    self.catalog.put_document(key, value);
                }
            }
        }
        self.catalog.change_cluster(|cluster| cluster.members = members);
        Ok(deleted)
    }

    /// Removes what the facts do not name, and returns the topics among that.
    fn keep_only(&self, facts: &[Fact]) -> Vec<Arc<Topic>> {
        let (mut topics, mut keys, mut scopes) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for fact in facts {
            match fact {
                Fact::Topic { id, .. } | Fact::PlacedTopic { id, .. } => drop(topics.insert(id)),
                Fact::Document { key, .. } => drop(keys.insert(key)),
                Fact::Overrides { scope, .. } => drop(scopes.insert(scope)),
                Fact::ClusterId(_) | Fact::NextProducerId(_) | Fact::Member(..) => {}
            }
        }
        for (key, _) in self.catalog.documents("").iter().filter(|(key, _)| !keys.contains(key)) {
            self.catalog.remove_document(key);
        }
        for scope in self.catalog.scopes().into_iter().filter(|scope| !scopes.contains(scope)) {
            self.catalog.put_overrides(scope, Overrides::new());
        }
        let mut deleted = self.catalog.topics();
        deleted.retain(|topic| !topics.contains(&topic.id));
        deleted.iter().for_each(|topic| self.catalog.remove_topic(topic));
        deleted
    }

    fn restore_topic(
        &self,
        name: &str,
        id: TopicId,
        overrides: &Overrides,
        replicas: Option<u16>,
        mut partitions: Vec<Placement>,
    ) -> Result<(), String> {
        let overrides = settings::topic::check(overrides)
            .map_err(|cause| format!("the stored topic '{name}' cannot be opened: {cause}"))?;
        let known = self.catalog.topic_by_id(id).map_or(0, |topic| topic.partitions);
        for (placement, index) in partitions.drain(..known as usize).zip(0..) {
            self.catalog.change_place(PartitionId { topic: id, index }, |place| place.placement = placement);
        }
        self.put_topic(name, id, overrides, replicas, partitions);
        Ok(())
    }
}
