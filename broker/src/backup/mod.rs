//! Reading a running cluster as of one moment, and writing that into another.
//!
//! For the moment of a [`Cut`] every node holds commits back, and those that were decided get their markers. So each
//! transaction is wholly before the cut or left out, on all partitions and in all groups' offsets. A job's state,
//! output and position therefore agree.

mod cut;
pub(crate) mod errands;
mod restore;

use std::collections::BTreeMap;

use logmill_protocol::batch::AbortedTransaction;
use logmill_protocol::ids::{Offset, TopicId};
use serde::{Deserialize, Serialize};

use crate::Overrides;

/// A backup stores it as JSON, so fields are only ever added, with defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// What has been altered for every node.
    pub settings: Overrides,
    pub topics: Vec<TopicCut>,
    pub offsets: Vec<GroupOffset>,
    /// The definitions of jobs and snapshots, and the users, ACLs and quotas.
    pub documents: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicCut {
    pub name: String,
    /// Its lineage is kept, since jobs know their topics by it.
    pub id: TopicId,
    pub replicas: Option<u16>,
    pub settings: Overrides,
    pub is_compacted: bool,
    pub partitions: Vec<PartitionCut>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionCut {
    pub start: Offset,
    pub end: Offset,
    /// The transactions that are left out.
    pub open: Vec<AbortedTransaction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupOffset {
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    pub metadata: String,
}
