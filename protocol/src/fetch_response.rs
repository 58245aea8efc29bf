//! Writes a Fetch response around its records, so that they go to the socket from where they lie.
//!
//! `kafka-protocol` would copy them. Covers versions 4 to 18.

use bytes::{BufMut, Bytes, BytesMut};

use crate::batch::{AbortedTransaction, varint};
use crate::ids::{Offset, TopicId};
use crate::{ErrorCode, StrBytes};

const FIRST_FLEXIBLE_VERSION: i16 = 12;
/// From this version on topics go by id, not by name.
pub const FIRST_TOPIC_ID_VERSION: i16 = 13;

/// What a fetch found in one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionData {
    pub log_start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
    /// `None` for a reader that does not ask for committed records only.
    pub aborted: Option<Vec<AbortedTransaction>>,
    /// Each piece holds whole batches.
    pub records: Vec<Bytes>,
}

#[derive(Debug)]
pub struct TopicData {
    pub name: StrBytes,
    pub id: TopicId,
    pub partitions: Vec<(i32, Result<PartitionData, ErrorCode>)>,
}

#[derive(Debug, Default)]
pub struct FetchResponse {
    pub error: Option<ErrorCode>,
    pub throttle_time_ms: i32,
    pub session_id: i32,
    pub topics: Vec<TopicData>,
}

impl FetchResponse {
    /// The frame, with its length, in pieces.
    pub fn encode(self, version: i16, correlation_id: i32) -> Vec<Bytes> {
        // The first piece is the frame's length, which is known last.
        let mut out = Pieces { version, done: vec![Bytes::new()], open: BytesMut::with_capacity(1024) };
        out.open.put_i32(correlation_id);
        out.end_struct();
        out.open.put_i32(self.throttle_time_ms);
        if version >= 7 {
            out.open.put_i16(self.error.map_or(0, |error| error.code()));
            out.open.put_i32(self.session_id);
        }
        out.length(Some(self.topics.len()));
        for topic in self.topics {
            out.topic(topic);
        }
        out.end_struct();
        out.done.push(out.open.freeze());
        let length: usize = out.done.iter().map(Bytes::len).sum();
        out.done[0] = Bytes::copy_from_slice(&(length as u32).to_be_bytes());
        out.done
    }
}

struct Pieces {
    version: i16,
    done: Vec<Bytes>,
    open: BytesMut,
}

impl Pieces {
    fn flexible(&self) -> bool {
        self.version >= FIRST_FLEXIBLE_VERSION
    }

    fn length(&mut self, length: Option<usize>) {
        if self.flexible() {
            varint::put_unsigned(&mut self.open, length.map_or(0, |length| length as u64 + 1));
        } else {
            self.open.put_i32(length.map_or(-1, |length| length as i32));
        }
    }

    fn end_struct(&mut self) {
        if self.flexible() {
            self.open.put_u8(0);
        }
    }

    fn topic(&mut self, topic: TopicData) {
        if self.version >= FIRST_TOPIC_ID_VERSION {
            self.open.put_slice(topic.id.0.as_bytes());
        } else {
            if self.flexible() {
                self.length(Some(topic.name.len()));
            } else {
                self.open.put_i16(topic.name.len() as i16);
            }
            self.open.put_slice(topic.name.as_bytes());
        }
        self.length(Some(topic.partitions.len()));
        for (index, outcome) in topic.partitions {
            self.open.put_i32(index);
            self.open.put_i16(crate::error_code(&outcome));
            let unknown = Offset(-1);
            self.partition(outcome.unwrap_or_else(|code| {
                PartitionData {
                    log_start: unknown,
                    last_stable: unknown,
                    high_watermark: unknown,
                    // As Kafka spells it.
                    aborted: matches!(code, ErrorCode::UnknownTopicOrPartition | ErrorCode::UnknownTopicId)
                        .then(Vec::new),
                    records: Vec::new(),
                }
            }));
        }
        self.end_struct();
    }

    fn partition(&mut self, data: PartitionData) {
        self.open.put_i64(data.high_watermark.0);
        self.open.put_i64(data.last_stable.0);
        if self.version >= 5 {
            self.open.put_i64(data.log_start.0);
        }
        self.length(data.aborted.as_ref().map(Vec::len));
        for aborted in data.aborted.iter().flatten() {
            self.open.put_i64(aborted.producer_id.0);
            self.open.put_i64(aborted.first_offset.0);
            self.end_struct();
        }
        if self.version >= 11 {
            self.open.put_i32(-1); // no preferred replica
        }
        self.length(Some(data.records.iter().map(Bytes::len).sum()));
        if !data.records.is_empty() {
            self.done.push(self.open.split().freeze());
            self.done.extend(data.records);
        }
        self.end_struct();
    }
}
