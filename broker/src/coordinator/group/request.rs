//! What can be asked of the group coordinator.
//!
//! Text and bytes in a request may be slices of its frame. The machine copies what it keeps.

use std::net::IpAddr;
use std::sync::Arc;

use logmill_protocol::ids::{Offset, Producer};
use logmill_protocol::messages::leave_group_request::MemberIdentity;
use logmill_protocol::messages::list_groups_response::ListedGroup;
use logmill_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JoinGroupRequest, JoinGroupResponse,
    SyncGroupRequest, SyncGroupResponse, consumer_group_describe_response, describe_groups_response,
};
use logmill_protocol::{ErrorCode, StrBytes, wire_text};

use crate::catalog::Topic;
use crate::controller::Refusal;
use crate::coordinator::machine::Reply;
use crate::security::User;

pub(super) type Outcome<T = ()> = Result<T, ErrorCode>;

/// A bare `StrBytes` is the group's id.
pub(crate) enum Request {
    Join(Box<Join>, Reply<JoinGroupResponse>),
    Sync(Box<SyncGroupRequest>, Reply<Outcome<SyncGroupResponse>>),
    Heartbeat(StrBytes, Identity, Reply<Outcome>),
    /// Answers for each member, in order.
    Leave(StrBytes, Vec<MemberIdentity>, Reply<Outcome<Vec<Outcome>>>),
    ConsumerHeartbeat(
        Box<ConsumerGroupHeartbeatRequest>,
        Caller,
        Reply<Result<ConsumerGroupHeartbeatResponse, Refusal>>,
    ),
    Commit(Commit, Reply<Outcome>),
    Fetch(Fetch, Reply<Outcome<Vec<Fetched>>>),
    /// Answers for each partition, in order.
    DeleteOffsets(StrBytes, Vec<(Arc<str>, i32)>, Reply<Outcome<Vec<Outcome>>>),
    Delete(StrBytes, Reply<Outcome>),
    Describe(StrBytes, Reply<Result<describe_groups_response::DescribedGroup, Refusal>>),
    DescribeConsumer(StrBytes, Reply<Result<consumer_group_describe_response::DescribedGroup, Refusal>>),
    List(Reply<Vec<ListedGroup>>),
    /// A topic was created or has grown.
    TopicChanged,
    TopicDeleted(Arc<Topic>),
}

/// The client behind a member, as tools show it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Caller {
    pub(super) id: StrBytes,
    pub(super) host: StrBytes,
    /// Where ACLs are in force. It is not stored.
    pub(super) user: Option<User>,
}

impl Caller {
    pub fn new(client_id: &str, host: IpAddr) -> Self {
        Self { id: wire_text(client_id), host: format!("/{host}").into(), user: None }
    }

    pub fn of(self, user: Option<User>) -> Self {
        Self { user, ..self }
    }
}

pub(crate) struct Join {
    pub request: JoinGroupRequest,
    pub version: i16,
    pub caller: Caller,
}

/// Who a request says that it is from.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub member_id: StrBytes,
    pub instance_id: Option<StrBytes>,
    /// The generation of a classic group, or the member's epoch.
    pub generation: i32,
}

impl Identity {
    /// A tool, or a consumer that picks its own partitions.
    pub const OUTSIDER: Self = Self { member_id: StrBytes::new(), instance_id: None, generation: -1 };

    pub(super) fn is_outsider(&self) -> bool {
        self.generation < 0 && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

/// How far a group has read a partition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Position {
    pub offset: Offset,
    pub leader_epoch: i32,
    pub metadata: StrBytes,
}

impl Position {
    /// What clients are told where nothing is committed.
    pub const NONE: Self = Self { offset: Offset(-1), leader_epoch: -1, metadata: StrBytes::new() };
}

/// Offsets that are stored together or not at all.
pub(crate) struct Commit {
    pub group_id: StrBytes,
    pub who: Identity,
    /// The producer whose marker decides whether the offsets count.
    pub transaction: Option<Producer>,
    /// Whether the request is new enough to carry a member epoch, and to be told `GroupIdNotFound`.
    pub knows_epochs: bool,
    /// Takes the place of the node's retention for these offsets.
    pub retention_ms: Option<i64>,
    /// Of partitions that exist. If one comes twice, the last counts.
    pub positions: Vec<(Arc<Topic>, i32, Position)>,
}

pub(crate) struct Fetch {
    pub group_id: StrBytes,
    pub who: Identity,
    /// Topic names and partitions, answered in this order. `None` asks for all that have an offset.
    pub partitions: Option<Vec<(Arc<str>, i32)>>,
    /// Refuses the partitions whose offsets an open transaction may still move.
    pub stable: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Fetched {
    pub topic: Arc<str>,
    pub partition: i32,
    pub position: Outcome<Position>,
}
