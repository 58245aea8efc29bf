//! The least Kafka client that can load one broker: it writes and reads batches, and never looks for a leader.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use logmill_protocol::batch::{BatchBuilder, Codec};
use logmill_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use logmill_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use logmill_protocol::messages::{FetchRequest, ProduceRequest};
use logmill_protocol::{Request, frame, wire_text};

use crate::Result;

/// The last that name topics by name.
const VERSION: i16 = 12;
const SILENCE_MAX: Duration = Duration::from_secs(300);
/// The defaults of Kafka's consumer.
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const FETCH_BYTES: i32 = 50 << 20;
const FETCH_WAIT_MS: i32 = 500;

pub fn batch<V: AsRef<[u8]>>(values: impl IntoIterator<Item = V>) -> Bytes {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    let mut batch = BatchBuilder::default();
    values.into_iter().for_each(|value| batch.push(now_ms, None, Some(value.as_ref()), &[]));
    batch.finish(Codec::None, None)
}

/// Asking and hearing are apart, so that several requests can be in flight.
pub struct Connection(TcpStream);

impl Connection {
    pub fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SILENCE_MAX))?;
        Ok(Self(stream))
    }

    /// For another thread to hear what this one asks.
    pub fn twin(&self) -> Result<Self> {
        Ok(Self(self.0.try_clone()?))
    }

    /// A batch for each of some partitions, with `acks=all`.
    pub fn write(&mut self, topic: &str, batches: impl IntoIterator<Item = (i32, Bytes)>) -> Result<()> {
        let part =
            |(index, batch)| PartitionProduceData::default().with_index(index).with_records(Some(batch));
        let topic = TopicProduceData::default()
            .with_name(wire_text(topic))
            .with_partition_data(batches.into_iter().map(part).collect());
        let timeout_ms = SILENCE_MAX.as_millis() as i32;
        self.ask(
            &ProduceRequest::default().with_acks(-1).with_timeout_ms(timeout_ms).with_topic_data(vec![topic]),
        )
    }

    /// Waits for the oldest write's acknowledgement.
    pub fn written(&mut self) -> Result<()> {
        let answer = self.hear::<ProduceRequest>()?;
        answer
            .responses
            .iter()
            .flat_map(|topic| &topic.partition_responses)
            .try_for_each(|each| check(each.error_code))
    }

    /// Each partition from its offset on.
    pub fn read(&mut self, topic: &str, offsets: impl IntoIterator<Item = (i32, i64)>) -> Result<()> {
        let part = |(index, offset)| {
            FetchPartition::default()
                .with_partition(index)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(PARTITION_FETCH_BYTES)
        };
        let topic = FetchTopic::default()
            .with_topic(wire_text(topic))
            .with_partitions(offsets.into_iter().map(part).collect());
        let request = FetchRequest::default().with_min_bytes(1).with_max_bytes(FETCH_BYTES);
        self.ask(&request.with_max_wait_ms(FETCH_WAIT_MS).with_topics(vec![topic]))
    }

    /// The batches of each partition that the oldest read named.
    pub fn records(&mut self) -> Result<Vec<(i32, Bytes)>> {
        let answer = self.hear::<FetchRequest>()?;
        check(answer.error_code)?;
        let partitions = answer.responses.into_iter().flat_map(|topic| topic.partitions);
        partitions
            .map(|each| {
                check(each.error_code).map(|()| (each.partition_index, each.records.unwrap_or_default()))
            })
            .collect()
    }

    fn ask(&mut self, request: &impl Request) -> Result<()> {
        Ok(self.0.write_all(&frame::encode_request(request, VERSION, 0, "bench")?)?)
    }

    fn hear<R: Request>(&mut self) -> Result<R::Response> {
        let mut length = [0; frame::LENGTH_BYTES];
        self.0.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        let mut body = Vec::with_capacity(length as usize);
        (&mut self.0).take(length.into()).read_to_end(&mut body)?;
        Ok(frame::decode_response::<R>(body.into(), VERSION)?.1)
    }
}

fn check(code: i16) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(format!("the broker answered with error {code}").into()) }
}
