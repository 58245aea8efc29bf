//! What the controller's leader does of its own accord, one command at a time: it registers the nodes that
//! connect, heals placements, retires members that hold nothing, and keeps its own group's roster.

use logmill_protocol::ids::PartitionId;

use super::{Shard, context};
use crate::catalog::Cluster;
use crate::cluster::plan::Planner;
use crate::cluster::{Member, Standing};
use crate::controller::Command;
use crate::node::random_uuid;
use crate::replication::Roster;

#[derive(Default)]
pub(super) struct Steward {
    /// Whether nothing has happened since it last found nothing to do.
    is_content: bool,
    arrivals: Vec<(PartitionId, u32)>,
}

impl Steward {
    pub fn note_change(&mut self) {
        self.is_content = false;
    }
}

impl Shard {
    pub(super) fn note_arrivals(&mut self, arrivals: Vec<(PartitionId, u32)>) {
        // Leaders say it again until it is recorded, so one that is dropped here does no harm.
        if self.control.replica.as_ref().is_some_and(|replica| replica.serving_epoch().is_some()) {
            self.steward.arrivals.extend(arrivals);
            self.steward.note_change();
            self.control.is_stirred = true;
        }
    }

    pub(super) fn steer(&mut self) {
        let Some(replica) = self.control.replica.as_ref().filter(|_| !self.steward.is_content) else {
            return;
        };
        if replica.serving_epoch().is_none() || replica.applied_index() < replica.last_index() {
            return;
        }
        let cluster = self.catalog.cluster();
        let commands = self.duties(&cluster);
        if !commands.is_empty() {
            return commands.iter().for_each(|command| self.propose_control(command, None));
        }
        let replica = self.control.replica.as_mut().expect("it was just there");
        let (aim, before) = (roster_for(&cluster, replica.roster()), replica.last_index());
        let has_arrived = replica.approach(&aim, context!(self));
        self.control.is_stirred |= replica.last_index() > before || replica.serving_epoch().is_none();
        let mut members = cluster.members.iter().map(|(member, _)| member.id);
        match members.find(|id| has_arrived && self.control.controller.may_retire(*id)) {
            Some(idle) => self.propose_control(&Command::Retire(idle), None),
            None => self.steward.is_content = has_arrived,
        }
    }

    fn duties(&mut self, cluster: &Cluster) -> Vec<Command> {
        let mut commands = Vec::new();
        if !self.control.controller.is_founded() {
            let chartered = self.joining.identity.charter.as_ref().map(|charter| charter.cluster_id);
            let cluster_id =
                chartered.filter(|id| !id.is_nil()).unwrap_or_else(|| random_uuid(&mut self.random));
            commands.push(Command::Found { cluster_id });
        }
        commands.extend(self.unregistered(cluster).into_iter().map(Command::Register));

        let mut arrivals = std::mem::take(&mut self.steward.arrivals);
        arrivals.retain(|(id, _)| self.catalog.place(*id, |place| place.placement.is_moving()) == Some(true));
        commands.extend((!arrivals.is_empty()).then_some(Command::Arrive(arrivals)));

        // Founders that have not registered yet would be passed over.
        if commands.is_empty() && !cluster.is_one_node() {
            let moves = Planner::new(&self.catalog).heal();
            commands.extend((!moves.is_empty()).then_some(Command::Reassign(moves)));
        }
        commands
    }

    /// This node and those that are connected, unless the catalog has them as they are.
    fn unregistered(&self, cluster: &Cluster) -> Vec<Member> {
        let connected =
            Vec::from_iter(self.peers.up().map(|(hello, _)| &hello.member).chain([&self.joining.member]));
        let has_namesake =
            |new: &Member| connected.iter().any(|old| old.id != new.id && old.node_id == new.node_id);
        let is_known = |new: &Member| cluster.named(new.node_id).is_some_and(|known| known.id == new.id);
        let may_register = |new: &&Member| {
            let is_allowed = self.control.controller.check_registration(new).is_ok();
            cluster.member(new.id) != Some(new) && is_allowed && (is_known(new) || !has_namesake(new))
        };
        connected.iter().copied().filter(may_register).cloned().collect()
    }
}

/// Up to five active members vote, those that do already first. The other members learn, also while they leave.
fn roster_for(cluster: &Cluster, present: &Roster) -> Roster {
    // A founder keeps its vote until it has registered.
    let unregistered = present.voters.iter().copied().filter(|id| cluster.member(id.member()).is_none());
    let mut all = Vec::from_iter(unregistered.chain(cluster.active().map(|member| member.id.replica(0))));
    all.sort_by_key(|id| present.voters.iter().position(|voter| voter == id).unwrap_or(usize::MAX));
    let votes = match all.len() {
        5.. => 5,
        few => few.min(3),
    };
    let leaving = cluster.members.iter().filter(|(_, standing)| *standing == Standing::Leaving);
    let learners =
        all[votes..].iter().copied().chain(leaving.map(|(member, _)| member.id.replica(0))).collect();
    Roster { voters: all[..votes].into(), learners, version: 0 }
}
