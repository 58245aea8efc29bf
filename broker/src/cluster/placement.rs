//! Where a partition's replicas are meant to be.
//!
//! The controller only sets the aim. The partition's leader changes its Raft group step by step, and reports
//! when it has arrived. Until then every replica that the group may still count on stays.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{MemberId, ReplicaId};

pub(crate) type Replicas = SmallVec<[ReplicaId; 3]>;
/// The members that are to hold a partition. The first is to lead it.
pub(crate) type Holders = SmallVec<[MemberId; 3]>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Placement {
    /// The first is the preferred leader.
    pub replicas: Replicas,
    /// Rises whenever the set of `replicas` changes.
    version: u32,
    moving: Option<Box<Moving>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Moving {
    /// The replicas when the partition was last at rest, and the version of that time.
    from: (Replicas, u32),
    leaving: Replicas,
}

impl Placement {
    pub fn on(holders: &[MemberId]) -> Self {
        Self { replicas: holders.iter().map(|member| member.replica(0)).collect(), version: 0, moving: None }
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    pub fn is_moving(&self) -> bool {
        self.moving.is_some()
    }

    pub fn holders(&self) -> Holders {
        self.replicas.iter().map(|replica| replica.member()).collect()
    }

    pub fn leaving(&self) -> &[ReplicaId] {
        self.moving.as_ref().map_or(&[], |moving| &moving.leaving)
    }

    /// The replicas as they were before the present move, if there is one.
    pub fn at_rest(&self) -> &[ReplicaId] {
        self.moving.as_ref().map_or(&self.replicas, |moving| &moving.from.0)
    }

    /// Those that stay, come and leave.
    pub fn all(&self) -> impl Iterator<Item = ReplicaId> {
        self.replicas.iter().chain(self.leaving()).copied()
    }

    pub fn replica_of(&self, member: MemberId) -> Option<ReplicaId> {
        self.all().find(|replica| replica.member() == member)
    }

    /// The group's first voters, unless a move has ended since. After one, the group surely exists.
    pub fn founders(&self) -> Option<&[ReplicaId]> {
        let version = self.moving.as_ref().map_or(self.version, |moving| moving.from.1);
        (version == 0).then(|| self.at_rest())
    }

    pub fn aim_at(&mut self, holders: &[MemberId]) {
        let version = self.version + 1;
        let replicas: Replicas = holders
            .iter()
            .map(|member| self.replica_of(*member).unwrap_or(member.replica(version)))
            .collect();
        if replicas.len() != self.replicas.len() || replicas.iter().any(|each| !self.replicas.contains(each))
        {
            let leaving = self.all().filter(|each| !replicas.contains(each)).collect();
            let from = self.moving.take().map_or((self.replicas.clone(), self.version), |moving| moving.from);
            (self.version, self.moving) = (version, Some(Box::new(Moving { from, leaving })));
        }
        self.replicas = replicas;
    }

    /// The group has become what `version` asked for.
    pub fn arrive(&mut self, version: u32) {
        self.moving.take_if(|_| version == self.version);
    }
}
