//! What goes into the shard, and the blocking work that comes out.

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};
use logmill_storage::{Done, Job};

use super::append::Writer;
use super::{AppendOutcome, Connection, Fetch, Found, Shard, Wait, Write};
use crate::cluster::MemberId;
use crate::controller;
use crate::coordinator::machine::{Claim, Reply};
use crate::coordinator::{group, transaction};
use crate::peer::{LinkId, Message, News};

pub(crate) enum Command {
    /// One outcome for each write, once all are committed or refused.
    Append {
        writes: Vec<Write>,
        writer: Writer,
        reply: Reply<Vec<AppendOutcome>>,
    },
    /// One outcome for each partition, in the order asked.
    Fetch(Fetch, Reply<Vec<Result<Found, ErrorCode>>>),
    /// Moves the log's start, with `None` to its end. The answer is the new start.
    Trim {
        partition: PartitionId,
        start: Option<Offset>,
        reply: Reply<Result<Offset, ErrorCode>>,
    },
    /// Answers once this node is known to have led the partition at some moment after the command.
    Confirm(PartitionId, Reply<Result<(), ErrorCode>>),
    /// Hands those that this node leads to their preferred replicas.
    Prefer(Vec<PartitionId>),
    /// Looks at committed state.
    Inspect(Box<dyn FnOnce(&Shard) + Send>),
    /// Refused unless this node leads the controller.
    Control(controller::Command, Reply<super::control::Outcome>),
    Wait(Wait),
    Hold(super::Hold, Reply<bool>),
    /// `NotLeaderOrFollower` if it was not run, and [`IN_DOUBT`](super::IN_DOUBT) if that is not known.
    Errand {
        to: MemberId,
        fence: Option<(PartitionId, LeaderEpoch)>,
        body: Bytes,
        reply: Reply<Result<Bytes, ErrorCode>>,
    },
    /// The answer to what came over that connection.
    Tell(MemberId, Connection, Message),
    Peer(LinkId, News),
    Coordinate(PartitionId, Coordination),
    /// A storage job has ended.
    Stored(logmill_storage::Result<Done>),
    /// The journal may take its next frame.
    Rested,
    /// A read for a coordinator that is loading in this epoch has ended.
    Loaded(PartitionId, LeaderEpoch, logmill_storage::Result<Bytes>),
    /// A piece of a compaction pass has been worked through.
    Sifted(Box<super::compact::Sifted>),
    /// A task has panicked.
    Fail,
    Stop,
}

/// A request for the coordinator of one partition.
pub(crate) enum Coordination {
    Group(group::Request),
    /// Reaches the machine only if the claim is admitted. If not, the reason goes to `refused`.
    GroupInTransaction {
        request: group::Request,
        claim: Claim,
        refused: Reply<ErrorCode>,
    },
    Transaction(transaction::Request),
}

/// Work in one lane never waits for work in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Journal,
    /// Runs once enough time has passed since the last frame began.
    Rest,
    Background,
    Compaction,
    Read,
}

pub(crate) struct Task {
    pub lane: Lane,
    pub run: Box<dyn FnOnce() -> Command + Send>,
}

impl Task {
    pub(super) fn store(lane: Lane, job: Job) -> Self {
        Self { lane, run: Box::new(|| Command::Stored(job.run())) }
    }
}
