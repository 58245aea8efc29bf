//! The members at one moment, and which of them this node can reach.

use std::collections::BTreeMap;

use logmill_protocol::ids::NodeId;

use crate::cluster::{Member, MemberId, Standing};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cluster {
    /// In the order in which they joined.
    pub members: Vec<(Member, Standing)>,
    /// The members that serve and that this node hears from, itself too, each with whether it is fit to lead.
    pub up: BTreeMap<MemberId, bool>,
    /// When each member last ceased to be up, on the steady clock.
    pub lost_ms: BTreeMap<MemberId, u64>,
    /// The leader of the controller.
    pub controller: Option<MemberId>,
}

impl Cluster {
    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.iter().map(|(member, _)| member).find(|member| member.id == id)
    }

    pub fn standing(&self, id: MemberId) -> Option<Standing> {
        self.members.iter().find(|(member, _)| member.id == id).map(|(_, standing)| *standing)
    }

    /// Those that are meant to hold replicas.
    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|(_, standing)| *standing == Standing::Active).map(|(member, _)| member)
    }

    /// Those that go by their node id, active or leaving.
    pub fn present(&self) -> impl Iterator<Item = &Member> {
        let is_present = |standing| matches!(standing, Standing::Active | Standing::Leaving);
        self.members.iter().filter(move |(_, standing)| is_present(*standing)).map(|(member, _)| member)
    }

    pub fn named(&self, node_id: NodeId) -> Option<&Member> {
        self.present().find(|member| member.node_id == node_id)
    }

    /// Whether no other node can know better than this one.
    pub fn is_one_node(&self) -> bool {
        self.members.iter().filter(|(_, standing)| *standing != Standing::Retired).count() <= 1
    }

    pub fn is_up(&self, id: MemberId) -> bool {
        self.up.contains_key(&id)
    }

    pub fn members_up(&self) -> Vec<MemberId> {
        self.up.keys().copied().collect()
    }

    pub fn is_fit(&self, id: MemberId) -> bool {
        self.up.get(&id) == Some(&true)
    }

    /// -1 for a member that has not been registered.
    pub fn node_id(&self, id: MemberId) -> NodeId {
        self.member(id).map_or(NodeId(-1), |member| member.node_id)
    }

    /// In order. A member and the one that replaces it count once.
    pub fn node_ids<T: From<i32> + PartialEq>(&self, members: impl IntoIterator<Item = MemberId>) -> Vec<T> {
        let mut ids = Vec::new();
        for id in members.into_iter().map(|member| T::from(self.node_id(member).0)) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids
    }
}
