use std::collections::BTreeSet;
use std::sync::Arc;

use logmill_protocol::ids::{NodeId, PartitionId, TopicId};

use super::plan::{Moves, Planner};
use super::*;
use crate::catalog::Catalog;
use crate::controller::{Command, Controller};

/// A controller whose node n is member 100 + n. Every move ends at once.
struct Rig(Controller, Arc<Catalog>);

fn member(node: i32) -> MemberId {
    MemberId(100 + node as u64)
}

impl Rig {
    /// Each letter is a node's rack, and a dash is none.
    fn new(racks: &str) -> Self {
        let catalog = Arc::<Catalog>::default();
        let mut rig = Self(Controller::new(Arc::default(), catalog.clone()), catalog);
        racks.chars().zip(1..).for_each(|(rack, node)| rig.join(member(node), node, rack));
        rig
    }

    fn join(&mut self, id: MemberId, node: i32, rack: char) {
        let rack = (rack != '-').then(|| rack.to_string());
        self.0
            .apply(Command::Register(Member { id, node_id: NodeId(node), rack, ..Member::default() }))
            .unwrap();
        self.1.change_cluster(|cluster| _ = cluster.up.insert(id, true));
    }

    fn create(&mut self, number: u128, count: usize, replicas: Option<u16>) {
        let partitions = Planner::new(&self.1).place(None, count, replicas.unwrap_or(3).into());
        let (name, id) = (format!("t{number}"), TopicId(uuid::Uuid::from_u128(number)));
        let overrides = Default::default();
        self.0.apply(Command::CreatePlacedTopic { name, id, overrides, replicas, partitions }).unwrap();
    }

    fn carry_out(&mut self, plan: impl FnOnce(&mut Planner) -> Moves) -> usize {
        let moves = plan(&mut Planner::new(&self.1));
        self.0.apply(Command::Reassign(moves.clone())).unwrap();
        let version = |id: PartitionId| (id, self.1.place(id, |place| place.placement.version()).unwrap());
        self.0.apply(Command::Arrive(moves.iter().map(|(id, _)| version(*id)).collect())).unwrap();
        moves.len()
    }

    fn holders(&self) -> Vec<Holders> {
        let places = self.1.topics().into_iter().flat_map(|topic| self.1.places(&topic));
        places.map(|place| place.placement.holders()).collect()
    }

    /// Replicas and preferred leaders of each active member.
    fn loads(&self) -> (Vec<usize>, Vec<usize>) {
        let all = self.holders();
        let load = |member: &Member| {
            let held = all.iter().filter(|holders| holders.contains(&member.id));
            (held.count(), all.iter().filter(|holders| holders[0] == member.id).count())
        };
        self.1.cluster().active().map(load).unzip()
    }

    fn racks_of_each(&self) -> BTreeSet<usize> {
        let cluster = self.1.cluster();
        let racks = |holders: &Holders| {
            BTreeSet::from_iter(holders.iter().map(|id| &cluster.member(*id).unwrap().rack)).len()
        };
        self.holders().iter().map(racks).collect()
    }
}

fn spread(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

#[test]
fn many_topics_of_any_size_load_the_nodes_evenly() {
    for nodes in 3..=7 {
        for count in [1, 2, 5, 12] {
            let mut rig = Rig::new(&"-".repeat(nodes));
            (1..=10).for_each(|number| rig.create(number, count, None));
            let (replicas, leaders) = rig.loads();
            assert!(spread(&replicas) <= 1 && spread(&leaders) <= 3, "{count}: {replicas:?} {leaders:?}");
        }
    }
}

#[test]
fn the_partitions_of_one_leader_pass_to_different_nodes() {
    let mut rig = Rig::new("---");
    rig.create(1, 12, None);
    let seconds =
        rig.holders().into_iter().filter(|holders| holders[0] == member(1)).map(|holders| holders[1]);
    assert_eq!(Vec::from_iter(seconds), [2, 3, 2, 3].map(member));
}

#[test]
fn replicas_go_to_as_many_racks_as_there_are() {
    for (racks, used) in [("aabbcc", 3), ("aaaabc", 3), ("aaab", 2)] {
        let mut rig = Rig::new(racks);
        rig.create(1, 20, None);
        assert_eq!(rig.racks_of_each(), [used].into(), "{racks}");
    }
}

#[test]
fn a_rebalance_fills_new_nodes_and_racks_and_then_has_nothing_to_do() {
    for (rack, racks) in [('-', 1), ('c', 3)] {
        let mut rig = Rig::new(if rack == '-' { "---" } else { "aab" });
        (1..=4).for_each(|number| rig.create(number, 9, None));
        rig.join(member(4), 4, rack);
        assert_eq!(rig.carry_out(|planner| planner.heal()), 0);
        assert!(rig.carry_out(|planner| planner.rebalance()) >= 27);
        let (replicas, leaders) = rig.loads();
        assert_eq!(replicas, if rack == '-' { [27; 4] } else { [18, 18, 36, 36] });
        assert!(spread(&leaders) <= 2 && rig.racks_of_each() == [racks].into(), "{leaders:?}");
        assert_eq!(rig.carry_out(|planner| planner.rebalance()), 0);
    }
}

#[test]
fn only_topics_that_left_the_choice_to_the_cluster_gain_replicas_as_it_grows() {
    let mut rig = Rig::new("-");
    rig.create(1, 1, None);
    rig.create(2, 1, Some(1));
    (2..=4).for_each(|node| rig.join(member(node), node, '-'));
    rig.carry_out(|planner| planner.heal());
    assert_eq!(Vec::from_iter(rig.holders().iter().map(Holders::len)), [3, 1]);
}

#[test]
fn a_new_folder_takes_the_places_of_the_one_whose_node_id_it_has() {
    let mut rig = Rig::new("----");
    rig.create(1, 8, None);
    let (mut expected, heir) = (rig.holders(), MemberId(7));
    expected.iter_mut().flatten().filter(|each| **each == member(2)).for_each(|each| *each = heir);
    rig.join(heir, 2, '-');
    assert!(!rig.0.may_retire(member(2)));
    rig.carry_out(|planner| planner.heal());
    assert_eq!(rig.holders(), expected);
    rig.0.apply(Command::Retire(member(2))).unwrap();
    let old = Member { id: member(2), node_id: NodeId(2), ..Member::default() };
    assert!(rig.0.apply(Command::Register(old)).unwrap_err().message.contains("has left"));
}

#[test]
fn a_decommission_spreads_the_replicas_over_the_others() {
    let mut rig = Rig::new("-----");
    rig.create(1, 20, Some(3));
    rig.0.apply(Command::Decommission { node_id: NodeId(5), is_wanted: true }).unwrap();
    assert_eq!(rig.carry_out(|planner| planner.heal()), 12);
    assert!(spread(&rig.loads().0) <= 2 && rig.0.may_retire(member(5)), "{:?}", rig.loads());
}

#[test]
fn a_placement_keeps_every_replica_until_its_last_move_has_ended() {
    let mut placement = Placement::on(&[1, 2].map(member));
    let first = placement.replica_of(member(1));
    placement.aim_at(&[2, 1].map(member));
    assert!(!placement.is_moving());

    placement.aim_at(&[2, 3].map(member));
    placement.aim_at(&[2, 4].map(member));
    placement.arrive(1);
    assert_eq!((placement.all().count(), placement.founders().map(<[_]>::len)), (4, Some(2)));
    placement.arrive(2);
    assert_eq!((placement.all().count(), placement.founders()), (2, None));

    // Its votes of before are forgotten, so it must not be taken for the same.
    placement.aim_at(&[2, 1].map(member));
    assert_ne!(placement.replica_of(member(1)), first);
}
