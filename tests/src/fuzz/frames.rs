//! Kafka's frames, served by a whole node, and samples of what nodes send each other.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use logmill_broker::Settings;
use logmill_broker::clock::ManualClock;
use logmill_broker::simulation::{Process, Setup};
use logmill_protocol::batch::Codec;
use logmill_protocol::messages::create_topics_request::CreatableTopic;
use logmill_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use logmill_protocol::messages::{ApiKey, ApiVersionsRequest, CreateTopicsRequest, ProduceRequest};
use logmill_protocol::{Request, frame, wire_text};
use logmill_storage::disk::SimulatedDisk;

use crate::simulation::{Fault, Plan, simulate};

const ROUNDS_MAX: usize = 40;
/// Parts an input into frames, so that one request can build on another.
const SEPARATOR: &[u8] = b"\xfe\xed";

/// A node whose disk answers at once.
pub(super) struct Node(pub Process, Arc<ManualClock>);

impl Node {
    pub fn start(disk: SimulatedDisk) -> Self {
        static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
            let mut settings = Settings::default();
            for name in ["offsets.topic.num.partitions", "transaction.state.log.num.partitions"] {
                settings.set(name, "1").unwrap();
            }
            settings
        });
        let (host, settings, clock) =
            ("host".to_owned(), SETTINGS.clone(), Arc::new(ManualClock::starting_at(1000)));
        let setup = Setup { host, node_id: 1, disk, clock: clock.clone(), seed: 0, settings, network: None };
        let mut node = Self(Process::start(setup).unwrap(), clock);
        while !node.0.is_ready() {
            node.round();
        }
        node
    }

    pub fn round(&mut self) {
        self.1.advance(500);
        self.0.round(usize::MAX).unwrap().chores.into_iter().for_each(|chore| chore.run()());
    }

    /// `None` if it waits for long.
    fn finish<T>(&mut self, answer: impl Future<Output = T>) -> Option<T> {
        let mut answer = pin!(answer);
        (0..ROUNDS_MAX).find_map(|_| {
            self.round();
            match answer.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(answer) => Some(answer),
                Poll::Pending => None,
            }
        })
    }

    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.finish(self.0.door().call(request, version)).unwrap().unwrap()
    }

    /// Creates the topic `t`, with a batch in it.
    pub fn fill(&mut self) {
        let topic = CreatableTopic::default()
            .with_name(wire_text("t"))
            .with_num_partitions(1)
            .with_replication_factor(1);
        self.call(&CreateTopicsRequest::default().with_topics(vec![topic]), 7);
        assert_eq!(self.call(&production(Codec::None), 9).responses[0].partition_responses[0].error_code, 0);
    }
}

fn production(codec: Codec) -> ProduceRequest {
    let data = PartitionProduceData::default().with_records(Some(super::sample_batch(codec).into()));
    let topic = TopicProduceData::default().with_name(wire_text("t")).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
}

pub(super) fn serve(input: &[u8]) {
    let (mut node, mut rest) = (Node::start(SimulatedDisk::default()), input);
    node.fill();
    while !rest.is_empty() {
        let end = rest.windows(SEPARATOR.len()).position(|pair| pair == SEPARATOR).unwrap_or(rest.len());
        let answer = node.0.door().serve(Bytes::copy_from_slice(&rest[..end]));
        // An error closes the connection. It must never be that the node cannot encode its own answer.
        if let Some(Err(cause)) = node.finish(answer) {
            assert!(!cause.contains("does not fit its version"), "{cause}");
        }
        rest = rest.get(end + SEPARATOR.len()..).unwrap_or_default();
    }
}

/// For each version of each request, bodies whose every count and length is 0, and 1.
pub(super) fn requests() -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for api in Node::start(SimulatedDisk::default()).call(&ApiVersionsRequest::default(), 0).api_keys {
        for version in [api.min_version, (api.min_version + api.max_version) / 2, api.max_version] {
            let is_flexible = ApiKey::try_from(api.api_key).unwrap().request_header_version(version) > 1;
            let header =
                [&api.api_key.to_be_bytes()[..], &version.to_be_bytes(), &[0; 6], &[0][..is_flexible.into()]]
                    .concat();
            let one: &[u8] = if is_flexible { b"\x02\x02t" } else { b"\0\0\0\x01\0\x01t" };
            all.extend([
                [&header[..], &[0; 60]].concat(),
                [&header[..], one, &[u8::from(is_flexible); 8], &[0; 40]].concat(),
            ]);
        }
    }
    let produce =
        |codec| frame::encode_request(&production(codec), 9, 0, "").unwrap()[frame::LENGTH_BYTES..].to_vec();
    all.extend(Codec::ALL.map(produce));
    all.extend(tapped().0.iter().cloned());
    all
}

pub(super) fn peer_messages() -> Vec<Vec<u8>> {
    tapped().1.clone()
}

type Tapped = (Vec<Vec<u8>>, Vec<Vec<u8>>);

/// Requests and peer frames from a simulation.
fn tapped() -> &'static Tapped {
    static TAPPED: LazyLock<Tapped> = LazyLock::new(|| {
        let report = simulate(&Plan::of(1, Some(3), &[Fault::Kill, Fault::BitFlips, Fault::Reassign]));
        (report.requests.into_values().collect(), report.peer_frames.into_values().collect())
    });
    &TAPPED
}
