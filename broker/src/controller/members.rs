//! Members come, are replaced and leave.

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::NodeId;

use super::{Change, Controller, Refusal};
use crate::cluster::{Holders, Member, MemberId, Standing};

/// Every node has a connection to every other.
const NODES_MAX: usize = 256;

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

impl Controller {
    /// Nodes tell each other this text, and the one that hears it stops.
    pub const HAS_LEFT: &str = "this data folder has left the cluster; to join again, use an empty one";

    pub fn check_registration(&self, member: &Member) -> Result<(), Refusal> {
        let cluster = self.catalog.cluster();
        if cluster.standing(member.id) == Some(Standing::Retired) {
            return Err(invalid(Self::HAS_LEFT));
        }
        if cluster.present().filter(|other| other.node_id != member.node_id).count() >= NODES_MAX {
            return Err(invalid(format!("a cluster has at most {NODES_MAX} nodes")));
        }
        // Taking another's node id says that its disk is lost, which only an empty folder may claim.
        let renamed = cluster.member(member.id).filter(|old| old.node_id != member.node_id);
        if let Some(old) = renamed.filter(|_| cluster.named(member.node_id).is_some()) {
            let (own, taken) = (old.node_id, member.node_id);
            return Err(invalid(format!(
                "this data folder is that of node {own}, and another is node {taken}"
            )));
        }
        Ok(())
    }

    pub(super) fn register(&self, member: Member) -> Result<Change, Refusal> {
        self.check_registration(&member)?;
        self.catalog.change_cluster(|cluster| {
            let namesake = cluster.named(member.node_id).map(|old| old.id).filter(|old| *old != member.id);
            for (old, standing) in &mut cluster.members {
                if Some(old.id) == namesake {
                    *standing = Standing::Replaced;
                } else if old.id == member.id {
                    *old = member.clone();
                    *standing =
                        if *standing == Standing::Leaving { Standing::Leaving } else { Standing::Active };
                }
            }
            if cluster.member(member.id).is_none() {
                cluster.members.push((member, Standing::Active));
            }
        });
        Ok(Change::Members)
    }

    pub(super) fn decommission(&self, node_id: NodeId, is_wanted: bool) -> Result<Change, Refusal> {
        let cluster = self.catalog.cluster();
        let unknown =
            || Refusal::new(ErrorCode::BrokerIdNotRegistered, format!("there is no node {node_id}"));
        let member = cluster.named(node_id).ok_or_else(unknown)?.id;
        if !is_wanted {
            return Ok(self.set_standing(member, Standing::Active));
        }
        let left = cluster.active().filter(|other| other.id != member).count();
        if left == 0 {
            return Err(invalid(format!("node {node_id} is the last that is not being decommissioned")));
        }
        for topic in self.catalog.topics().iter().filter(|topic| topic.replicas.is_some()) {
            let places = self.catalog.places(topic).into_iter();
            if let Some(needed) =
                places.map(|place| place.placement.replicas.len()).find(|count| *count > left)
            {
                return Err(invalid(format!(
                    "the topic '{}' has {needed} replicas, and only {left} nodes would be left; add a node first, \
                     or reassign the topic to fewer",
                    topic.name
                )));
            }
        }
        Ok(self.set_standing(member, Standing::Leaving))
    }

    pub fn may_retire(&self, member: MemberId) -> bool {
        let standing = self.catalog.cluster().standing(member);
        let mut may = matches!(standing, Some(Standing::Leaving | Standing::Replaced));
        if may {
            self.catalog.each_partition(|_, place| may &= place.placement.replica_of(member).is_none());
        }
        may
    }

    pub(super) fn retire(&self, member: MemberId) -> Result<Change, Refusal> {
        if !self.may_retire(member) {
            return Err(invalid("the member is still in use"));
        }
        Ok(self.set_standing(member, Standing::Retired))
    }

    /// The edge has chosen active members, but one may have left since.
    pub(super) fn check_holders<'a>(
        &self,
        all: impl IntoIterator<Item = &'a Holders>,
    ) -> Result<(), Refusal> {
        let cluster = self.catalog.cluster();
        let may_hold =
            |member: &MemberId| cluster.standing(*member).is_some_and(|each| each != Standing::Retired);
        match all.into_iter().all(|holders| !holders.is_empty() && holders.iter().all(may_hold)) {
            true => Ok(()),
            false => {
                Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, "a chosen node has left the cluster"))
            }
        }
    }

    fn set_standing(&self, member: MemberId, new: Standing) -> Change {
        self.catalog.change_cluster(|cluster| {
            cluster.members.iter_mut().filter(|(each, _)| each.id == member).for_each(|(_, old)| *old = new);
        });
        Change::Members
    }
}
