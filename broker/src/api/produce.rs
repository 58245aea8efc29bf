//! Produce, versions 3 to 13. Version 12 is transaction version 2; version 13 names topics by id.
//!
//! Unlike Kafka: `acks=1` waits for the sync as `acks=all` does, and the timeout is not used, because
//! a leader that cannot commit resigns. A write that goes to a former leader is answered once the next is known.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::batch::{self, Batch, BatchError, Codec, Rules};
use logmill_protocol::ids::{PartitionId, TopicId};
use logmill_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use logmill_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use logmill_protocol::messages::{BrokerId, ProduceRequest, ProduceResponse};
use logmill_protocol::{ErrorCode, frame, wire_text};

use super::{Answer, Call, Started, encoded};
use crate::catalog::Topic;
use crate::partition::Sequencing;
use crate::read::off_thread;
use crate::security::Operation;
use crate::security::quota::Rate;
use crate::shard::{AppendOutcome, Command, IN_DOUBT, Write, Writer};

pub(super) const SERVED: RangeInclusive<i16> = 3..=13;
const STORAGE_ERROR_FROM: i16 = 4;
const ZSTD_FROM: i16 = 7;
const NAMES_LEADER_FROM: i16 = 10;
const ABORTABLE_FROM: i16 = 11;
const ADDS_PARTITIONS_FROM: i16 = 12;
const TOPIC_IDS_FROM: i16 = 13;
/// Once a request's batches have decompressed to this much, the rest are refused unread. Without it a
/// small request could keep a thread busy for hours.
const REQUEST_DECOMPRESSED_BYTES_MAX: usize = 1 << 30;

/// A request that decompresses to more than so many times its size, within these bounds, is checked on another
/// thread, in turn with others like it. So it holds up only its own connection.
const IN_PLACE_RATIO_MAX: usize = 16;
const IN_PLACE_BYTES: RangeInclusive<usize> = 2 << 20..=32 << 20;

/// The answer as far as it is known, and the writes for the rest.
struct Checked {
    response: ProduceResponse,
    writes: Vec<Write>,
    /// Whether a batch was refused for what it decompresses to.
    has_run_out: bool,
}

pub(super) fn start(request: ProduceRequest, call: Call, correlation_id: i32, bytes: usize) -> Started {
    let allowance = (IN_PLACE_RATIO_MAX * bytes).clamp(*IN_PLACE_BYTES.start(), *IN_PLACE_BYTES.end());
    let checked = check_all(&request, &call, allowance);
    let throttle_time_ms = call.allowance(Rate::Produce).map_or(0, |allowance| call.charge(allowance, bytes));
    if !checked.has_run_out {
        return Started {
            answer: append(request, checked, call, (correlation_id, throttle_time_ms)),
            is_under_way: true,
        };
    }
    let answer = async move {
        let turn = call.node.unpacking.clone().acquire_owned().await;
        let checking = off_thread(move || {
            let (_turn, checked) = (turn, check_all(&request, &call, REQUEST_DECOMPRESSED_BYTES_MAX));
            (request, checked, call)
        });
        let (request, checked, call) = checking.await.map_err(|code| code.to_string())?;
        append(request, checked, call, (correlation_id, throttle_time_ms)).await
    };
    Started { answer: Box::pin(answer), is_under_way: false }
}

/// `allowance` is what all batches together may decompress to. The batch that passes the final limit is still taken.
fn check_all(request: &ProduceRequest, call: &Call, mut allowance: usize) -> Checked {
    let (mut scratch, now_ms) = (Vec::new(), call.node.clock.now().wall_ms);
    let is_final = allowance == REQUEST_DECOMPRESSED_BYTES_MAX;
    let mut all = Checked { response: ProduceResponse::default(), writes: Vec::new(), has_run_out: false };
    let allowed = request.transactional_id.as_ref().map_or(Ok(()), |id| call.check_transaction(id));
    for data in &request.topic_data {
        let topic = allowed.clone().map_err(Into::into).and_then(|()| find_topic(data, request.acks, call));
        let partitions = data.partition_data.iter().map(|data| {
            let answer = PartitionProduceResponse::default().with_index(data.index).with_base_offset(-1);
            let checked = match &topic {
                Err(code) => Err(Fault::Code(*code)),
                Ok(_) if allowance == 0 => Err(Fault::Exhausted),
                Ok(topic) => check(
                    data,
                    topic,
                    (call.version, now_ms),
                    &mut scratch,
                    if is_final { usize::MAX } else { allowance },
                ),
            };
            allowance = allowance.saturating_sub(scratch.drain(..).len());
            all.has_run_out |= matches!(checked, Err(Fault::Exhausted));
            match checked {
                Ok(write) => {
                    all.writes.push(write);
                    answer
                }
                Err(fault) => fault.fill(answer),
            }
        });
        let answer = TopicProduceResponse::default().with_partition_responses(partitions.collect());
        all.response.responses.push(answer.with_name(data.name.clone()).with_topic_id(data.topic_id));
    }
    all
}

/// The writes are with the shard when this returns.
fn append(
    request: ProduceRequest,
    Checked { mut response, writes, .. }: Checked,
    call: Call,
    (correlation_id, throttle_time_ms): (i32, i32),
) -> Answer {
    response.throttle_time_ms = throttle_time_ms;
    let (version, acks) = (call.version, request.acks);
    let writer = Writer {
        transactional_id: request.transactional_id.map(|id| id.as_str().into()),
        adds_partitions: version >= ADDS_PARTITIONS_FROM,
    };
    let partitions = Vec::from_iter(writes.iter().map(|write| write.partition));
    let appended = call.node.send(|reply| Command::Append { writes, writer, reply });
    Box::pin(async move {
        let (mut outcomes, mut partitions) =
            (appended.await.unwrap_or_default().into_iter(), partitions.into_iter());
        let mut failure = None;
        for answer in response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses) {
            if let Some(partition) = (answer.error_code == 0).then(|| partitions.next()).flatten() {
                fill(answer, outcomes.next().unwrap_or(Err(IN_DOUBT)), version);
                if answer.error_code == ErrorCode::NotLeaderOrFollower.code()
                    && let Some((leader, endpoint)) = successor(&call, partition).await
                    && version >= NAMES_LEADER_FROM
                {
                    answer.current_leader = leader;
                    let is_new = !response.node_endpoints.contains(&endpoint);
                    response.node_endpoints.extend(is_new.then_some(endpoint));
                }
            }
            if let Some(code) = ErrorCode::try_from_code(answer.error_code) {
                call.node.meters.refused_batches.with_label_values(&[code.to_string()]).inc();
                failure.get_or_insert(code);
            }
        }
        match (acks, failure) {
            // Closing is the only way to tell a producer that waits for no answer.
            (0, Some(code)) => Err(format!("a Produce with acks=0 failed: {code}")),
            (0, None) => Ok(Vec::new()),
            _ => encoded(frame::encode_response(&response, version, correlation_id)),
        }
    })
}

/// The leader that a producer is to turn to. Knowing it saves the producer a pause and a round of metadata.
async fn successor(call: &Call, partition: PartitionId) -> Option<(LeaderIdAndEpoch, NodeEndpoint)> {
    let node = &call.node;
    let until_ms = node.catalog.place(partition, |place| place.awaited_until_ms)?;
    let leader = node.await_leader(partition, until_ms).await.ok()?;
    let member = node.catalog.cluster().member(leader.member)?.clone();
    let (id, (host, port)) = (BrokerId(member.node_id.0), call.address_of(&member)?);
    let endpoint = NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port);
    let leader = LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(leader.epoch.0);
    Some((leader, endpoint.with_rack(member.rack.as_deref().map(wire_text))))
}

fn find_topic(data: &TopicProduceData, acks: i16, call: &Call) -> Result<Arc<Topic>, ErrorCode> {
    let topic = match call.version {
        TOPIC_IDS_FROM.. => call.topic_by_id(Operation::Write, TopicId(data.topic_id))?,
        _ => call.topic(Operation::Write, &data.name)?,
    };
    match acks {
        -1..=1 if topic.is_internal() => Err(ErrorCode::InvalidTopicException),
        -1..=1 => Ok(topic),
        _ => Err(ErrorCode::InvalidRequiredAcks),
    }
}

fn check(
    data: &PartitionProduceData,
    topic: &Topic,
    (version, now_ms): (i16, i64),
    scratch: &mut Vec<u8>,
    allowance: usize,
) -> Result<Write, Fault> {
    let partition = topic.partition(data.index).ok_or(Fault::Code(ErrorCode::UnknownTopicOrPartition))?;
    let (config, mut bytes) = (&topic.config, data.records.clone().unwrap_or_default());
    let timestamps_ms = if config.log_append_time {
        i64::MIN..=i64::MAX
    } else {
        now_ms.saturating_sub(config.timestamp_before_max_ms)
            ..=now_ms.saturating_add(config.timestamp_after_max_ms)
    };
    let rules = Rules {
        bytes_max: config.max_message_bytes,
        decompressed_bytes_max: allowance.min(batch::DECOMPRESSED_BYTES_MAX),
        requires_keys: config.compact,
        timestamps_ms,
    };
    let time = batch::validate(&bytes, &rules, scratch).map_err(|error| match error {
        BatchError::DecompressesTooLarge if allowance < batch::DECOMPRESSED_BYTES_MAX => Fault::Exhausted,
        error => error.into(),
    })?;
    batch::check_record_sizes(scratch, config.max_decompressed_record_bytes)?;

    let batch = Batch::first(&bytes)?;
    if batch.codec()? == Codec::Zstd && version < ZSTD_FROM {
        return Err(Fault::Code(ErrorCode::UnsupportedCompressionType));
    }
    if config.log_append_time && batch.has_log_append_time() {
        return Err(BatchError::StampedByProducer.into());
    }
    let starts_afresh = batch.is_transactional() && version >= ADDS_PARTITIONS_FROM;
    let sequencing = if starts_afresh { Sequencing::FromZero } else { Sequencing::Checked };
    // The one case in which a batch is encoded again: the topic insists on another codec.
    if let Some(codec) = config.compression.filter(|codec| batch.codec() != Ok(*codec)) {
        bytes = Bytes::from(batch.rewritten(codec, scratch, |_| true)?);
        if bytes.len() > rules.bytes_max {
            return Err(BatchError::TooLarge { bytes: bytes.len(), limit: rules.bytes_max }.into());
        }
    }
    Ok(Write { partition, epoch: None, batch: bytes, time, sequencing })
}

fn fill(answer: &mut PartitionProduceResponse, outcome: AppendOutcome, version: i16) {
    match outcome {
        Ok(appended) => {
            answer.base_offset = appended.base_offset.0;
            answer.log_append_time_ms = appended.log_append_time_ms.unwrap_or(-1);
            answer.log_start_offset = appended.log_start.0;
        }
        Err(code) => answer.error_code = expected_code(code, version).code(),
    }
}

/// Turns the transaction coordinator's verdicts into codes that producers of this version handle.
fn expected_code(code: ErrorCode, version: i16) -> ErrorCode {
    match code {
        ErrorCode::TransactionAbortable if version < ABORTABLE_FROM => ErrorCode::InvalidTxnState,
        ErrorCode::ConcurrentTransactions if version < ADDS_PARTITIONS_FROM => ErrorCode::NotEnoughReplicas,
        ErrorCode::KafkaStorageError if version < STORAGE_ERROR_FROM => ErrorCode::NotLeaderOrFollower,
        ErrorCode::CoordinatorNotAvailable => ErrorCode::NotEnoughReplicas,
        other => other,
    }
}

enum Fault {
    Code(ErrorCode),
    Batch(BatchError),
    /// See [`REQUEST_DECOMPRESSED_BYTES_MAX`].
    Exhausted,
}

impl From<BatchError> for Fault {
    fn from(error: BatchError) -> Self {
        Self::Batch(error)
    }
}

impl Fault {
    fn fill(self, answer: PartitionProduceResponse) -> PartitionProduceResponse {
        let error = match self {
            Self::Code(code) => return answer.with_error_code(code.code()),
            Self::Exhausted => {
                let limit = REQUEST_DECOMPRESSED_BYTES_MAX;
                let message = format!("the request's batches decompress to more than {limit} bytes");
                let answer = answer.with_error_code(ErrorCode::MessageTooLarge.code());
                return answer.with_error_message(Some(message.into()));
            }
            Self::Batch(error) => error,
        };
        let message = Some(error.to_string().into());
        let culprit = match error {
            BatchError::NoKey { index } | BatchError::BadTimestamp { index, .. } => Some(index),
            BatchError::StampedByProducer => Some(0),
            _ => None,
        };
        let culprit = culprit.map(|index| {
            BatchIndexAndErrorMessage::default()
                .with_batch_index(index)
                .with_batch_index_error_message(message.clone())
        });
        answer
            .with_error_code(error.code().code())
            .with_record_errors(Vec::from_iter(culprit))
            .with_error_message(message)
    }
}
