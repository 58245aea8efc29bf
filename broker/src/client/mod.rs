//! A client inside the broker's process, for jobs and tests. Its calls block, so they belong on plain
//! threads. It goes through the same shard and coordinators as a Kafka client, with no socket or encoding.
//!
//! It reaches the whole cluster. A call goes to the node that leads its partition, and waits out a failover.

mod access;
mod cluster;
mod fetch;
mod interrupt;
mod producer;
mod survey;

use std::sync::Arc;

use bytes::Bytes;
pub use interrupt::Interrupt;
use logmill_protocol::frame::{self, LENGTH_BYTES};
use logmill_protocol::ids::{Offset, PartitionId, TopicId};
use logmill_protocol::{ErrorCode, Request};
pub use producer::TransactionalProducer;
use serde::{Deserialize, Serialize};
pub use survey::Reach;

use crate::catalog::Topic;
use crate::clock::Now;
use crate::controller::{self, Applied, Command, Layout, Refusal};
use crate::coordinator::Coordinator;
use crate::node::Node;
use crate::partition::Bounds;
use crate::shard::FetchFrom;
use crate::threads::block_on;
use crate::{Overrides, api, errand};

/// What a fetch found in one partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetched {
    /// Each piece holds whole, committed batches: no markers and nothing aborted. The first batch may
    /// begin before the offset that was asked for.
    pub batches: Vec<Bytes>,
    /// Where to go on. It may have moved even if there are no batches.
    pub next: Offset,
    pub bounds: Bounds,
}

#[derive(Clone)]
pub struct Client {
    pub(crate) node: Arc<Node>,
    session: Arc<api::Session>,
}

impl Client {
    pub(crate) fn new(node: Arc<Node>) -> Self {
        Self { node, session: Arc::new(api::Session::in_process(None)) }
    }

    pub fn now(&self) -> Now {
        self.node.clock.now()
    }

    pub fn settings(&self) -> &crate::Settings {
        &self.node.settings
    }

    pub fn data_dir(&self) -> &std::path::Path {
        &self.node.data_dir
    }

    /// Whether the broker has stopped or failed. Every call is refused from then on.
    pub fn is_stopped(&self) -> bool {
        self.node.commands.is_closed()
    }

    /// Serves a Kafka request as if it came from a socket. An error is why the socket would have closed.
    pub fn call<R: Request>(&self, request: &R, version: i16) -> Result<R::Response, String> {
        self.begin_call(request, version)()
    }

    /// Like [`call`](Self::call), in two halves. A Produce is under way once the first returns.
    pub fn begin_call<R: Request>(
        &self,
        request: &R,
        version: i16,
    ) -> impl FnOnce() -> Result<R::Response, String> + use<R> {
        let answer = self.start_call(request, version);
        || block_on(answer)
    }

    pub(crate) fn start_call<R: Request>(
        &self,
        request: &R,
        version: i16,
    ) -> impl Future<Output = Result<R::Response, String>> + use<R> {
        let frame =
            frame::encode_request(request, version, 0, "in-process").map_err(|error| error.to_string());
        let answer =
            frame.and_then(|frame| api::dispatch(frame.slice(LENGTH_BYTES..), &self.node, &self.session));
        async move {
            let frame = Bytes::from(answer?.answer.await?.concat());
            let response = frame::decode_response::<R>(frame.slice(LENGTH_BYTES.min(frame.len())..), version);
            response.map(|(_, response)| response).map_err(|error| error.to_string())
        }
    }

    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.node.catalog.topic(name)
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.node.catalog.topics()
    }

    /// `None` takes `num.partitions`.
    pub fn create_topic(
        &self,
        name: &str,
        partitions: Option<i32>,
        overrides: Overrides,
    ) -> Result<Arc<Topic>, Refusal> {
        block_on(controller::create_topic(&self.node, name, Layout::usual(&self.node, partitions), overrides))
    }

    pub fn delete_topic(&self, id: TopicId) -> Result<(), Refusal> {
        self.control(Command::DeleteTopic { id })
    }

    /// No earlier answer, on any node, is further on.
    pub fn bounds(&self, partition: PartitionId) -> Result<Bounds, ErrorCode> {
        block_on(self.node.at_leader(partition, errand::Bounds(partition)))
    }

    /// Deletes the records before `start`.
    pub fn trim(&self, partition: PartitionId, start: Offset) -> Result<(), ErrorCode> {
        block_on(self.node.at_leader(partition, errand::Trim(partition, start))).map(drop)
    }

    /// The first stable record whose timestamp is at least `timestamp_ms`.
    pub fn offset_at_time(
        &self,
        partition: PartitionId,
        timestamp_ms: i64,
    ) -> Result<Option<Offset>, ErrorCode> {
        block_on(self.node.at_leader(partition, errand::Seek(partition, timestamp_ms)))
    }

    /// Reads committed records, and waits up to `wait_ms` for the first. There is one outcome for each
    /// partition, in order, or none at all if the wait was interrupted. Only the first partition that has
    /// records is sure to return a batch which is larger than its `bytes_max`.
    pub fn fetch(
        &self,
        from: &[FetchFrom],
        wait_ms: u64,
        interrupt: &Interrupt,
    ) -> Result<Vec<Result<Fetched, ErrorCode>>, ErrorCode> {
        interrupt.block_on(fetch::fetch(&self.node, from, wait_ms)).unwrap_or(Ok(Vec::new()))
    }

    /// Fences any earlier producer with this id, and returns once its transaction has ended.
    pub fn transactional_producer(&self, transactional_id: &str) -> Result<TransactionalProducer, ErrorCode> {
        TransactionalProducer::start(self.node.clone(), transactional_id)
    }

    /// The group's offset for each partition of the topic. Refused while a transaction may still move one.
    pub fn committed_offsets(&self, group_id: &str, topic: &Topic) -> Result<Vec<Option<Offset>>, ErrorCode> {
        let fetch = errand::FetchOffsets {
            group_id: group_id.to_owned(),
            topic: topic.name.clone(),
            partitions: topic.partitions,
        };
        block_on(self.node.at_coordinator(Coordinator::Group, group_id, fetch))
    }

    /// A group that is not there is no error.
    pub fn delete_group(&self, group_id: &str) -> Result<(), ErrorCode> {
        block_on(self.node.at_coordinator(
            Coordinator::Group,
            group_id,
            errand::DeleteGroup(group_id.to_owned()),
        ))
    }

    /// Stores a small document in the controller, durably.
    pub fn put_document(&self, key: &str, value: Bytes) -> Result<(), Refusal> {
        self.control(Command::PutDocument { key: key.to_owned(), value })
    }

    pub fn delete_document(&self, key: &str) -> Result<(), Refusal> {
        self.control(Command::DeleteDocument { key: key.to_owned() })
    }

    /// Stores or deletes a document if it is as `expected`, and says whether it was.
    pub fn swap_document(
        &self,
        key: &str,
        expected: Option<Bytes>,
        new: Option<Bytes>,
    ) -> Result<bool, Refusal> {
        let swap = Command::SwapDocument { key: key.to_owned(), expected, new };
        block_on(self.node.control(swap)).map(|applied| applied != Applied::NotSwapped)
    }

    pub fn document(&self, key: &str) -> Option<Bytes> {
        self.node.catalog.document(key)
    }

    /// The documents whose keys start with `prefix`, by key.
    pub fn documents(&self, prefix: &str) -> Vec<(String, Bytes)> {
        self.node.catalog.documents(prefix)
    }

    pub(crate) fn control(&self, command: Command) -> Result<(), Refusal> {
        block_on(self.node.control(command)).map(drop)
    }
}
