//! Who belongs to the cluster and which replicas each holds, as plain data, and the plans that change it.

mod member;
mod placement;
pub(crate) mod plan;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use member::{Charter, Identity, Member, MemberId, ReplicaId, Standing};
pub(crate) use placement::{Holders, Placement, Replicas};
pub(crate) use status::status;
pub use status::{ClusterStatus, Move, NodeState, NodeStatus, PartitionHealth};
