//! Errands for the leader of a partition.

use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::{CommittedFilter, batches};
use logmill_protocol::fetch_response::PartitionData;
use logmill_protocol::ids::{Offset, PartitionId};
use serde::{Deserialize, Serialize};

use super::Errand;
use crate::client::Fetched;
use crate::node::{Node, STOPPING};
use crate::peer::Code;
use crate::shard::{Command, Fetch, FetchFrom, IN_DOUBT, Write, Writer};
use crate::{partition, read};

#[derive(Serialize, Deserialize)]
pub(crate) struct Append(pub Vec<Write>, pub Writer);

impl Errand for Append {
    /// For each write, why it was refused.
    type Answer = Vec<Option<Code>>;

    /// The writes are with the shard when this returns, so that they keep their order.
    fn run(self, node: Arc<Node>) -> impl Future<Output = Result<Self::Answer, ErrorCode>> + 'static {
        let outcomes = node.send(|reply| Command::Append { writes: self.0, writer: self.1, reply });
        async {
            Ok(outcomes.await.map_err(|_| IN_DOUBT)?.into_iter().map(|each| each.err().map(Code)).collect())
        }
    }
}

/// Committed records, for which it waits this long.
#[derive(Serialize, Deserialize)]
pub(crate) struct Read(pub Vec<FetchFrom>, pub u64);

fn fetch_of(from: &[FetchFrom], wait_ms: u64) -> Fetch {
    let partitions = from.iter().map(|from| (*from, None)).collect();
    Fetch { partitions, committed_only: true, bytes_min: 1, bytes_max: usize::MAX, wait_ms }
}

impl Errand for Read {
    type Answer = Vec<Result<Fetched, Code>>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        let outcomes = read::fetch_in_order(&node, fetch_of(&self.0, self.1)).await?.into_iter().zip(self.0);
        Ok(outcomes.map(|(outcome, from)| Ok(committed(outcome.map_err(Code)?, from.offset))).collect())
    }
}

/// Waits as [`Read`] does, and reads nothing.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch(pub Vec<FetchFrom>, pub u64);

impl Errand for Watch {
    type Answer = ();

    async fn run(self, node: Arc<Node>) -> Result<(), ErrorCode> {
        node.send(|reply| Command::Fetch(fetch_of(&self.0, self.1), reply))
            .await
            .map(drop)
            .map_err(|_| STOPPING)
    }
}

/// No earlier answer of any leader is further on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bounds(pub PartitionId);

impl Errand for Bounds {
    type Answer = partition::Bounds;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        node.confirm(self.0).await?;
        node.inspect(move |shard| Ok(shard.partition(self.0)?.state.bounds())).await?
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trim(pub PartitionId, pub Offset);

impl Errand for Trim {
    type Answer = Offset;

    async fn run(self, node: Arc<Node>) -> Result<Offset, ErrorCode> {
        let trim = |reply| Command::Trim { partition: self.0, start: Some(self.1), reply };
        node.send(trim).await.map_err(|_| STOPPING)?
    }
}

/// The first stable record whose timestamp is at least this.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Seek(pub PartitionId, pub i64);

impl Errand for Seek {
    type Answer = Option<Offset>;

    async fn run(self, node: Arc<Node>) -> Result<Self::Answer, ErrorCode> {
        node.confirm(self.0).await?;
        Ok(read::find_by_time(&node, self.0, self.1, true).await?.map(|found| found.offset))
    }
}

fn committed(data: PartitionData, from: Offset) -> Fetched {
    let PartitionData { log_start, last_stable, high_watermark, aborted, records } = data;
    let bounds = partition::Bounds { log_start, last_stable, high_watermark };
    let mut fetched = Fetched { batches: Vec::<Bytes>::new(), next: from, bounds };
    let mut filter = CommittedFilter::new(aborted.unwrap_or_default());
    for piece in records {
        let mut run = 0..0;
        for batch in batches(&piece).flatten() {
            let end = run.end + batch.size();
            if filter.admits(&batch) {
                run.end = end;
            } else {
                fetched.batches.push(piece.slice(std::mem::replace(&mut run, end..end)));
            }
            fetched.next = batch.end_offset();
        }
        fetched.batches.push(piece.slice(run));
    }
    fetched.batches.retain(|run| !run.is_empty());
    fetched
}
