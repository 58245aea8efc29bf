//! Work that the edge has done on another node: by the leader of a partition or of the controller.
//!
//! An errand runs the same code wherever it ends up. On this node it is a plain call, and for another it is its
//! number and itself in `postcard`. A number's meaning never changes.

mod cluster;
mod coordinators;
mod partitions;
mod service;
mod survey;

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use cluster::{Control, Prefer};
pub(crate) use coordinators::{
    AbortTransaction, CommitOffsets, DeleteGroup, EndTransaction, FetchOffsets, FindProducer, InitProducer,
};
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{LeaderEpoch, PartitionId};
pub(crate) use partitions::{Append, Bounds, Read, Seek, Trim, Watch};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use service::{Service, Services};
pub use survey::{Extent, GroupView};
pub(crate) use survey::{Extents, Groups, OffsetView};

use crate::backup::errands::{Cuts, GroupOffsets, Import, IsCommitting, PutOffsets, ReadCut};
use crate::catalog::Leader;
use crate::cluster::MemberId;
use crate::node::{Node, STOPPING};
use crate::peer::Code;
use crate::shard::{Command, Hold, IN_DOUBT};

/// How long an errand looks for a leader that will do it.
pub(crate) const PATIENCE_MS: u64 = 10_000;
/// A leader that has refused is asked again after this long, unless another is heard of first.
const RETRY_MS: u64 = 50;

pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = Result<T, ErrorCode>> + Send>>;

pub(crate) trait Errand: Serialize + DeserializeOwned + Send + 'static {
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    fn run(self, node: Arc<Node>) -> impl Future<Output = Result<Self::Answer, ErrorCode>> + Send + 'static;
}

pub(crate) trait Numbered: Errand {
    const NUMBER: u8;
}

macro_rules! errands {
    ($($number:literal: $errand:ident,)*) => {
        $(impl Numbered for $errand {
            const NUMBER: u8 = $number;
        })*

        pub(crate) fn is_readable(body: &[u8]) -> bool {
            match body.split_first() {
                $(Some(($number, rest)) => postcard::from_bytes::<$errand>(rest).is_ok(),)*
                _ => false,
            }
        }

        /// Runs another node's errand. Whatever it does before its first wait is done when this returns.
        pub(crate) fn serve(node: &Arc<Node>, body: &[u8]) -> Pin<Box<dyn Future<Output = Bytes> + Send>> {
            match body.split_first() {
                $(Some(($number, rest)) => answer::<$errand>(node, rest),)*
                _ => Box::pin(std::future::ready(encoded::<()>(Err(ErrorCode::UnsupportedVersion)))),
            }
        }
    };
}

errands! {
    0: Control,
    1: Service,
    2: Prefer,
    3: Append,
    4: Read,
    5: Watch,
    6: Bounds,
    7: Trim,
    8: Seek,
    9: InitProducer,
    10: EndTransaction,
    11: AbortTransaction,
    12: FindProducer,
    13: CommitOffsets,
    14: FetchOffsets,
    15: DeleteGroup,
    16: Hold,
    17: IsCommitting,
    18: GroupOffsets,
    19: Cuts,
    20: ReadCut,
    21: Import,
    22: PutOffsets,
    23: Extents,
    24: Groups,
}

fn answer<E: Errand>(node: &Arc<Node>, body: &[u8]) -> Pin<Box<dyn Future<Output = Bytes> + Send>> {
    let running = postcard::from_bytes::<E>(body).map(|errand| errand.run(node.clone()));
    Box::pin(async move {
        let outcome = match running {
            Ok(running) => running.await,
            Err(_) => Err(ErrorCode::InvalidRequest),
        };
        encoded(outcome)
    })
}

fn encoded<T: Serialize>(answer: Result<T, ErrorCode>) -> Bytes {
    postcard::to_stdvec(&answer.map_err(Code)).expect("an answer can be encoded").into()
}

/// Whether an errand that failed so may succeed with another leader, or later.
pub(crate) fn may_pass(code: ErrorCode) -> bool {
    use ErrorCode::*;
    code == IN_DOUBT
        || matches!(
            code,
            NotLeaderOrFollower
                | FencedLeaderEpoch
                | UnknownLeaderEpoch
                | NotEnoughReplicas
                | NotCoordinator
                | CoordinatorNotAvailable
                | CoordinatorLoadInProgress
        )
}

impl Node {
    /// It is under way when this returns, so errands for one member start in the order of the calls.
    pub fn errand<E: Numbered>(
        self: &Arc<Self>,
        to: MemberId,
        fence: Option<(PartitionId, LeaderEpoch)>,
        errand: E,
    ) -> Pending<E::Answer> {
        if to == self.member {
            return Box::pin(errand.run(self.clone()));
        }
        let body = postcard::to_extend(&errand, vec![E::NUMBER]).expect("an errand can be encoded").into();
        let answer = self.send(|reply| Command::Errand { to, fence, body, reply });
        Box::pin(async {
            let answer = postcard::from_bytes::<Result<_, Code>>(&answer.await.map_err(|_| STOPPING)??);
            answer.map_err(|_| ErrorCode::UnknownServerError)?.map_err(|code| code.0)
        })
    }

    /// Has a partition's leader do it, and the next leader if that one fails. So it may be done twice.
    pub async fn at_leader<E: Numbered + Clone>(
        self: &Arc<Self>,
        partition: PartitionId,
        errand: E,
    ) -> Result<E::Answer, ErrorCode> {
        let deadline_ms = self.clock.now().steady_ms + PATIENCE_MS;
        loop {
            let Leader { member, epoch } = self.await_leader(partition, deadline_ms).await?;
            match self.errand(member, Some((partition, epoch)), errand.clone()).await {
                Err(code) if may_pass(code) && self.may_retry(deadline_ms) => self.pause().await?,
                outcome => return outcome,
            }
        }
    }

    pub async fn await_leader(&self, partition: PartitionId, deadline_ms: u64) -> Result<Leader, ErrorCode> {
        let is_settled = move |catalog: &crate::catalog::Catalog| {
            catalog.place(partition, |place| place.leader.is_some()).unwrap_or(true)
        };
        if !is_settled(&self.catalog) {
            self.until(deadline_ms.saturating_sub(self.clock.now().steady_ms), is_settled).await?;
        }
        if self.catalog.place(partition, |_| ()).is_none() {
            self.sync().await?;
        }
        let place = self.catalog.place(partition, |place| (place.leader, place.epoch));
        let (leader, epoch) = place.ok_or(ErrorCode::UnknownTopicOrPartition)?;
        Ok(Leader { member: leader.ok_or(ErrorCode::NotLeaderOrFollower)?, epoch })
    }

    /// With one node there is nobody else to wait for.
    pub fn may_retry(&self, deadline_ms: u64) -> bool {
        self.clock.now().steady_ms < deadline_ms && !self.catalog.cluster().is_one_node()
    }

    /// Waits a moment, or until the catalog changes.
    pub async fn pause(&self) -> Result<(), ErrorCode> {
        let seen = self.catalog.changes();
        self.until(RETRY_MS, move |catalog| catalog.changes() != seen).await.map(drop)
    }
}
