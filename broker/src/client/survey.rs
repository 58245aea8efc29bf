//! Looks over many partitions and groups at once. It waits for no election, and leaves out what no node answers for.

use std::collections::{BTreeMap, BTreeSet};

use logmill_protocol::ids::PartitionId;

use super::{Client, block_on};
use crate::Topic;
use crate::cluster::PartitionHealth;
use crate::errand::{Extent, Extents, GroupView, Groups, OffsetView};

/// Which groups.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    ThisNode,
    Cluster,
    Named(&'a str),
}

impl Client {
    pub fn extents(
        &self,
        partitions: impl IntoIterator<Item = PartitionId>,
    ) -> BTreeMap<PartitionId, Extent> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for (id, leader) in partitions.into_iter().filter_map(|id| Some((id, self.node.catalog.leader(id)?)))
        {
            shares.entry(leader.member).or_default().push(id);
        }
        let answers =
            Vec::from_iter(shares.iter().map(|(to, ids)| self.node.errand(*to, None, Extents(ids.clone()))));
        let found = shares
            .into_values()
            .zip(answers)
            .flat_map(|(ids, answer)| ids.into_iter().zip(block_on(answer).unwrap_or_default()));
        found.filter_map(|(id, extent)| Some((id, extent?))).collect()
    }

    /// Where each partition of a topic is.
    pub fn places(&self, topic: &Topic) -> Vec<PartitionHealth> {
        let (places, cluster) = (self.node.catalog.places(topic), self.node.catalog.cluster());
        places
            .iter()
            .zip(0..)
            .map(|(place, index)| PartitionHealth::of(topic, index, place, &cluster))
            .collect()
    }

    /// By name.
    pub fn groups(&self, reach: Reach) -> Vec<GroupView> {
        let members = match reach {
            Reach::ThisNode => vec![self.node.member],
            Reach::Cluster | Reach::Named(_) => self.node.catalog.cluster().members_up(),
        };
        let only = if let Reach::Named(name) = reach { Some(name.to_owned()) } else { None };
        let answers =
            Vec::from_iter(members.into_iter().map(|to| self.node.errand(to, None, Groups(only.clone()))));
        let mut groups =
            Vec::from_iter(answers.into_iter().flat_map(|answer| block_on(answer).unwrap_or_default()));
        groups.sort_by(|a, b| a.name.cmp(&b.name));

        let id = |each: &OffsetView| self.topic(&each.topic)?.partition(each.partition);
        let read = BTreeSet::from_iter(groups.iter().flat_map(|it| &it.offsets).filter_map(id));
        let extents = self.extents(read);
        for each in groups.iter_mut().flat_map(|group| &mut group.offsets) {
            let end = id(each).and_then(|id| extents.get(&id)).map(|extent| extent.bounds.high_watermark);
            each.lag = end.map(|end| end.0.saturating_sub(each.offset).max(0) as u64);
        }
        groups
    }
}
