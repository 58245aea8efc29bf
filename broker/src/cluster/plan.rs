//! Chooses members for replicas: of new partitions, of those that lack some, and to even the load out.
//!
//! A partition's replicas go to as many racks as there are. After that each topic is spread evenly, and then
//! all topics together. Load is counted in replicas and in preferred leaders, not in bytes.

use std::sync::Arc;

use logmill_protocol::ids::{NodeId, PartitionId, TopicId};

use super::{Holders, MemberId, Standing};
use crate::catalog::{Catalog, Topic};

/// The replicas of a topic that leaves their number to the cluster, if it has so many nodes.
pub(crate) const USUAL_REPLICAS: usize = 3;

const PASSES_MAX: usize = 16;

pub(crate) type Moves = Vec<(PartitionId, Holders)>;

/// Of the topic at hand, and of all topics.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Load {
    topic: usize,
    total: usize,
}

impl Load {
    fn add(&mut self, change: isize) {
        self.topic = self.topic.saturating_add_signed(change);
        self.total = self.total.saturating_add_signed(change);
    }

    /// Whether handing one to `other` would make the two more even.
    fn exceeds(self, other: Self) -> bool {
        self.topic > other.topic + 1 || (self.topic > other.topic && self.total > other.total + 1)
    }
}

struct Candidate {
    id: MemberId,
    node_id: NodeId,
    rack: Option<String>,
    is_down: bool,
    replicas: Load,
    leads: Load,
}

pub(crate) struct Planner<'a> {
    catalog: &'a Catalog,
    /// The active members, by node id.
    candidates: Vec<Candidate>,
}

impl<'a> Planner<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let cluster = catalog.cluster();
        let candidates = cluster.active().map(|member| Candidate {
            id: member.id,
            node_id: member.node_id,
            rack: member.rack.clone(),
            is_down: !cluster.is_up(member.id),
            replicas: Load::default(),
            leads: Load::default(),
        });
        let mut planner = Self { catalog, candidates: candidates.collect() };
        planner.candidates.sort_by_key(|candidate| candidate.node_id);
        if planner.candidates.len() > 1 {
            catalog.each_partition(|_, place| planner.count(&place.placement.holders(), 1));
        }
        planner
    }

    /// The holders of `count` more partitions of `topic`, or of a new topic.
    pub fn place(&mut self, topic: Option<&Topic>, count: usize, replicas: usize) -> Vec<Holders> {
        self.turn_to(&topic.map(|topic| self.holders_of(topic)).unwrap_or_default());
        let place = |index| {
            let mut holders = Holders::new();
            self.fill(&mut holders, replicas);
            self.choose_leader(&mut holders);
            // So that the partitions of a node that fails do not all pass to the same other one.
            if let Some(followers @ [_, ..]) = holders.get_mut(1..) {
                followers.sort_unstable();
                followers.rotate_left(index / self.candidates.len() % followers.len());
            }
            self.count(&holders, 1);
            holders
        };
        (0..count).map(place).collect()
    }

    /// Takes replicas off members that are not active, and adds those that a grown cluster has room for.
    pub fn heal(&mut self) -> Moves {
        if self.is_whole() {
            return Moves::new();
        }
        let cluster = self.catalog.cluster();
        self.revise(|planner, topic, holders| {
            let before = holders.clone();
            let wanted = match topic.replicas {
                Some(_) => before.len(),
                None => before.len().max(USUAL_REPLICAS),
            };
            for member in
                holders.iter_mut().filter(|member| cluster.standing(**member) == Some(Standing::Replaced))
            {
                let node_id = cluster.member(*member).map(|old| old.node_id);
                let heir = planner.candidates.iter().find(|each| Some(each.node_id) == node_id);
                *member = heir.map(|heir| heir.id).filter(|heir| !before.contains(heir)).unwrap_or(*member);
            }
            let swapped = holders.clone();
            holders.retain(|member| planner.candidate(*member).is_some());
            planner.fill(holders, wanted);
            if *holders != swapped {
                planner.choose_leader(holders);
            }
        })
    }

    /// Evens replicas and preferred leaders out, and spreads replicas over more racks.
    pub fn rebalance(&mut self) -> Moves {
        self.revise(|planner, _, holders| {
            for place in (0..holders.len()).rev() {
                let member = holders.remove(place);
                let better = planner.best_beside(holders).filter(|best| {
                    planner.candidate(member).is_some_and(|present| {
                        let (now, then) =
                            (planner.rackmates(present, holders), planner.rackmates(best, holders));
                        // The partition at hand is not counted, so its own replica is added.
                        let mut load = present.replicas;
                        load.add(1);
                        !best.is_down && (then < now || (then == now && load.exceeds(best.replicas)))
                    })
                });
                holders.insert(place, better.map_or(member, |best| best.id));
            }
            let leads = |member| planner.candidate(member).map(|each| each.leads).unwrap_or_default();
            let (mut evened, mut load) = (holders.clone(), leads(holders[0]));
            planner.choose_leader(&mut evened);
            load.add(1);
            if load.exceeds(leads(evened[0])) {
                *holders = evened;
            }
        })
    }

    /// Whether there is nothing to heal. That is asked after every change of a topic, so this copies no placement.
    fn is_whole(&self) -> bool {
        let usual = USUAL_REPLICAS.min(self.candidates.len());
        let (mut are_active, mut with_fewer) = (true, Vec::<TopicId>::new());
        self.catalog.each_partition(|id, place| {
            let replicas = &place.placement.replicas;
            are_active &= replicas.iter().all(|replica| self.candidate(replica.member()).is_some());
            if replicas.len() < usual && with_fewer.last() != Some(&id.topic) {
                with_fewer.push(id.topic);
            }
        });
        let has_chosen = |id| self.catalog.topic_by_id(id).is_none_or(|topic| topic.replicas.is_some());
        are_active && with_fewer.into_iter().all(has_chosen)
    }

    /// Lets `change` choose anew for each partition, whose own load is not counted meanwhile, until it is content.
    fn revise(&mut self, change: impl Fn(&Self, &Topic, &mut Holders)) -> Moves {
        let with_holders = |topic: Arc<Topic>| (self.holders_of(&topic), topic);
        let before = Vec::from_iter(self.catalog.topics().into_iter().map(with_holders));
        let mut after = before.clone();
        for _ in 0..PASSES_MAX {
            let mut is_content = true;
            for (all, topic) in &mut after {
                self.turn_to(all);
                for holders in all {
                    let mut changed = holders.clone();
                    self.count(holders, -1);
                    change(self, topic, &mut changed);
                    if changed != *holders && !changed.is_empty() {
                        (*holders, is_content) = (changed, false);
                    }
                    self.count(holders, 1);
                }
            }
            if is_content {
                break;
            }
        }
        let mut moves = Moves::new();
        for ((before, topic), (after, _)) in before.into_iter().zip(after) {
            let changed =
                after.into_iter().zip(0..).filter(|(holders, index)| *holders != before[*index as usize]);
            moves.extend(changed.map(|(holders, index)| (PartitionId { topic: topic.id, index }, holders)));
        }
        moves
    }

    fn holders_of(&self, topic: &Topic) -> Vec<Holders> {
        self.catalog.places(topic).iter().map(|place| place.placement.holders()).collect()
    }

    /// Makes the topic that has these partitions the one at hand.
    fn turn_to(&mut self, all: &[Holders]) {
        for candidate in &mut self.candidates {
            candidate.replicas.topic = all.iter().filter(|holders| holders.contains(&candidate.id)).count();
            candidate.leads.topic = all.iter().filter(|holders| holders[0] == candidate.id).count();
        }
    }

    fn count(&mut self, holders: &[MemberId], change: isize) {
        for candidate in self.candidates.iter_mut().filter(|each| holders.contains(&each.id)) {
            candidate.replicas.add(change);
            candidate.leads.add(if holders[0] == candidate.id { change } else { 0 });
        }
    }

    fn candidate(&self, member: MemberId) -> Option<&Candidate> {
        self.candidates.iter().find(|each| each.id == member)
    }

    fn rackmates(&self, candidate: &Candidate, holders: &[MemberId]) -> usize {
        let others = holders.iter().filter_map(|member| self.candidate(*member));
        others.filter(|other| other.rack.is_some() && other.rack == candidate.rack).count()
    }

    fn best_beside(&self, holders: &[MemberId]) -> Option<&Candidate> {
        let free = self.candidates.iter().filter(|each| !holders.contains(&each.id));
        free.min_by_key(|each| (self.rackmates(each, holders), each.is_down, each.replicas, each.leads))
    }

    fn fill(&self, holders: &mut Holders, wanted: usize) {
        while holders.len() < wanted
            && let Some(best) = self.best_beside(holders)
        {
            holders.push(best.id);
        }
    }

    fn choose_leader(&self, holders: &mut Holders) {
        let burden = |place: &usize| self.candidate(holders[*place]).map(|each| (each.is_down, each.leads));
        if let Some(best) = (0..holders.len()).filter(|place| burden(place).is_some()).min_by_key(burden) {
            holders[..=best].rotate_right(1);
        }
    }
}
