//! What a producer may write, and what becomes of its retries.

use bytes::Bytes;
use logmill_protocol::ErrorCode::*;
use logmill_protocol::batch::{BatchBuilder, BatchProducer, Codec, DECOMPRESSED_BYTES_MAX, HEADER_BYTES};
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::*;
use uuid::Uuid;

use crate::log::*;
use crate::node::{DAY_MS, START_MS};
use crate::{Node, error};

/// Two records from the idempotent producer 7.
fn sequenced(epoch: i16, base_sequence: i32) -> Bytes {
    let producer = Producer::new(7, epoch);
    batch_of(&["a", "b"], Some(BatchProducer { producer, base_sequence, transactional: false }))
}

#[test]
fn a_batch_is_stored_as_it_was_sent_under_every_codec() {
    let node = Node::with_topic(&[]);
    for codec in Codec::ALL {
        let sent = timed(&[1, 2], codec);
        let stored = node.read(node.write(sent.clone()).unwrap()).records.unwrap();
        assert_eq!(stored[16..], sent[16..], "{codec:?}");
    }
}

#[test]
fn a_topic_with_a_codec_stores_every_batch_in_it() {
    let node = Node::with_topic(&[("compression.type", "lz4")]);
    node.write(batch(&["plain"])).unwrap();
    node.write(timed(&[1], Codec::Gzip)).unwrap();
    assert_eq!(
        Vec::from_iter(batches_in(&node.read(0)).map(|batch| batch.codec().unwrap())),
        [Codec::Lz4; 2]
    );
    assert_eq!(node.values(0), ["plain", "v"]);
}

#[test]
fn zstd_is_kept_from_versions_that_predate_it() {
    let node = Node::with_topic(&[("compression.type", "zstd")]);
    let write = |version| error(node.produced(production(0, timed(&[1], Codec::Zstd)), version).error_code);
    assert_eq!([write(6), write(7)], [Some(UnsupportedCompressionType), None]);
    let read = |version| error(node.call(fetching(&[(0, 0)]), version).responses[0].partitions[0].error_code);
    assert_eq!([read(9), read(10)], [Some(UnsupportedCompressionType), None]);
}

#[test]
fn snappy_is_taken_raw_and_in_xerial_blocks() {
    let node = Node::with_topic(&[]);
    let raw = timed(&[5], Codec::Snappy);
    let block = &raw[HEADER_BYTES..];
    let framed =
        [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &(block.len() as u32).to_be_bytes(), block].concat();
    assert_eq!(
        [node.write(raw.clone()), node.write(with_body(&raw, Codec::Snappy, &framed))],
        [Ok(0), Ok(1)]
    );
    assert_eq!(node.values(0), ["v", "v"]);
}

#[test]
fn a_max_timestamp_that_the_producer_left_out_is_worked_out() {
    let node = Node::with_topic(&[]);
    node.write(edited(&timed(&[10, 30, 20], Codec::Gzip), |batch| batch[35..43].fill(0xff))).unwrap();
    let data = node.read(0);
    let stored = batches_in(&data).next().unwrap();
    assert_eq!((stored.max_timestamp_ms(), stored.verify_checksum(), node.offset(25)), (30, Ok(()), 1));
}

#[test]
fn a_producer_cannot_pass_its_own_time_off_as_the_brokers() {
    let stamped = edited(&timed(&[10, 30], Codec::None), |batch| (batch[22], batch[42]) = (0x08, 99));
    let node = Node::with_topic(&[]);
    node.write(stamped.clone()).unwrap();
    assert_eq!(node.read(0).records.unwrap()[16..], timed(&[10, 30], Codec::None)[16..]);
    assert_eq!(
        Node::with_topic(&[("message.timestamp.type", "LogAppendTime")]).write(stamped),
        Err(InvalidTimestamp)
    );
}

#[test]
fn log_append_time_reaches_the_producer_its_retry_and_the_reader() {
    let node = Node::with_topic(&[("message.timestamp.type", "LogAppendTime")]);
    let stamp = || node.produced(production(0, sequenced(0, 0)), 9).log_append_time_ms;
    node.wait(40);
    assert_eq!(stamp(), START_MS + 40);
    node.wait(40);
    assert_eq!(stamp(), START_MS + 40);
    let data = node.read(0);
    let stored = batches_in(&data).next().unwrap();
    assert_eq!((stored.has_log_append_time(), stored.max_timestamp_ms()), (true, START_MS + 40));
    assert_eq!([node.offset(START_MS + 40), node.offset(START_MS + 41)], [0, -1]);
}

#[test]
fn the_last_five_batches_can_be_retried_after_a_crash_and_after_a_restart() {
    let mut node = Node::with_topic(&[]);
    (0..7).for_each(|number| assert_eq!(node.write(sequenced(0, 2 * number)), Ok(2 * i64::from(number))));
    for next in [Node::crash, |node: Node| node.restart(&[]), |node| node] {
        assert_eq!([12, 4, 8, 6, 10].map(|first| node.write(sequenced(0, first))), [12, 4, 8, 6, 10].map(Ok));
        assert_eq!([2, 15].map(|first| node.write(sequenced(0, first))), [Err(OutOfOrderSequenceNumber); 2]);
        assert_eq!(node.offset(LATEST), 14);
        node = next(node);
    }
}

#[test]
fn a_retry_is_not_acknowledged_if_its_original_was_never_synced() {
    let node = Node::with_topic(&[]);
    node.disk.fail_at(node.disk.operations());
    let answers = [(); 2].map(|()| node.client.begin_call(&production(0, sequenced(0, 0)), 9));
    let codes = answers.map(|answer| error(answer().unwrap().responses[0].partition_responses[0].error_code));
    assert_eq!(codes, [Some(NotEnoughReplicasAfterAppend); 2]);
    assert_eq!(node.crash().offset(LATEST), 0);
}

#[test]
fn sequences_wrap_between_batches_and_inside_one() {
    for sequences in [[i32::MAX - 1, 0], [i32::MAX, 1]] {
        let node = Node::with_topic(&[]);
        node.write(batch(&["first"])).unwrap();
        let write_both = || sequences.map(|first| node.write(sequenced(0, first)));
        assert_eq!([write_both(), write_both()], [[Ok(1), Ok(3)]; 2]);
    }
}

#[test]
fn a_new_epoch_starts_at_sequence_zero_and_fences_the_old_one() {
    let node = Node::with_topic(&[]);
    let outcomes = [(0, 0), (1, 2), (1, 0), (0, 2)].map(|(epoch, first)| node.write(sequenced(epoch, first)));
    assert_eq!(outcomes, [Ok(0), Err(OutOfOrderSequenceNumber), Ok(2), Err(InvalidProducerEpoch)]);
}

#[test]
fn an_unknown_producer_starts_anywhere_once_the_partition_has_held_a_record() {
    let node = Node::with_topic(&[]);
    assert_eq!(node.write(sequenced(0, 40)), Err(OutOfOrderSequenceNumber));
    node.write(batch(&["other"])).unwrap();
    node.trim(1).unwrap();
    assert_eq!(node.write(sequenced(0, 40)), Ok(1));
}

#[test]
fn a_producer_is_forgotten_a_day_after_its_last_write() {
    let node = Node::with_topic(&[]);
    node.write(sequenced(0, 0)).unwrap();
    node.wait(DAY_MS - 1);
    assert_eq!(node.write(sequenced(0, 40)), Err(OutOfOrderSequenceNumber));
    node.wait(DAY_MS / 24);
    assert_eq!(node.write(sequenced(0, 40)), Ok(2));
}

#[test]
fn no_producer_id_is_given_out_twice() {
    let next = |node: &Node| node.call(new!(InitProducerIdRequest, transactional_id: None), 4).producer_id;
    let node = Node::start(&[]);
    let (first, second) = (next(&node), next(&node));
    assert!(first < second && second < next(&node.crash()));
}

#[test]
fn a_bad_batch_gets_kafkas_code_and_leaves_no_trace() {
    let node = Node::with_topic(&[("max.message.bytes", "500"), ("cleanup.policy", "compact")]);
    let good = sequenced(0, 0);
    let mut keyless = BatchBuilder::default();
    keyless.push(0, None, None, &[]);
    let cases = [
        ("too large", batch(&[&"x".repeat(500)]), MessageTooLarge),
        ("checksum", [&good[..good.len() - 2], b"?\0"].concat().into(), CorruptMessage),
        ("count", edited(&good, |batch| (batch[26], batch[60]) = (2, 3)), InvalidRecord),
        ("no key", keyless.finish(Codec::Gzip, None), InvalidRecord),
        ("marker", edited(&good, |batch| batch[22] = 0x20), InvalidRecord),
        ("base offset", edited(&good, |batch| batch[7] = 1), InvalidRecord),
        ("two batches", good.repeat(2).into(), InvalidRecord),
        ("nothing", Bytes::new(), InvalidRecord),
        ("old format", edited(&good, |batch| batch[16] = 1), InvalidRecord),
        ("not gzip", with_body(&good, Codec::Gzip, b"plain"), InvalidRecord),
        ("far ahead", timed(&[START_MS + DAY_MS as i64], Codec::None), InvalidTimestamp),
    ];
    let operations = node.disk.operations();
    for (case, records, code) in cases {
        assert_eq!(node.write(records), Err(code), "{case}");
    }
    let acks = node.produced(production(0, good.clone()).with_acks(2), 9);
    assert_eq!(error(acks.error_code), Some(InvalidRequiredAcks));
    assert_eq!(node.disk.operations(), operations);
    assert_eq!(node.write(good), Ok(0));
}

#[test]
fn decompression_is_limited_for_a_batch_and_for_a_request() {
    let node = Node::with_topic(&[]);
    // A zstd frame of blocks that each repeat one byte 128 KiB times.
    let blocks = [0x02, 0x00, 0x10, 0].repeat((DECOMPRESSED_BYTES_MAX >> 17) + 1);
    let bomb = with_body(&batch(&["v"]), Codec::Zstd, &[&b"\x28\xb5\x2f\xfd\x00\x38"[..], &blocks].concat());
    let mut request = production(0, bomb);
    let partitions = &mut request.topic_data[0].partition_data;
    partitions.resize(1000, partitions[0].clone());

    let answers = node.call(request, 9).responses.remove(0).partition_responses;
    assert!(answers.iter().all(|answer| error(answer.error_code) == Some(MessageTooLarge)));
    let unpacked =
        answers.iter().filter(|each| each.error_message.as_ref().unwrap().starts_with("the records"));
    assert_eq!((unpacked.count(), node.offset(LATEST)), (8, 0));
}

#[test]
fn a_topic_may_limit_the_records_of_a_compressed_batch() {
    let node = Node::with_topic(&[("max.decompressed.message.bytes", "100")]);
    let write = |codec, sizes: [usize; 3]| {
        let mut builder = BatchBuilder::default();
        sizes.into_iter().for_each(|size| builder.push(0, None, Some(&vec![0; size]), &[]));
        node.write(builder.finish(codec, None))
    };
    // A record takes 7 bytes besides a value of this size.
    assert_eq!(write(Codec::Lz4, [93, 93, 94]), Err(InvalidRecord));
    assert_eq!([write(Codec::Lz4, [93; 3]), write(Codec::None, [200; 3])], [Ok(0), Ok(3)]);
}

#[test]
fn each_partition_of_a_request_has_its_own_outcome() {
    let node = Node::with_topic(&[]);
    node.topic("__consumer_offsets", true);
    let places = [("t", 9), ("t", 1), ("missing", 0), ("__consumer_offsets", 0)];
    let topics = places.map(|(name, index)| {
        production(index, batch(&["v"])).topic_data.remove(0).with_name(TopicName(name.into()))
    });
    let answers = node.call(new!(ProduceRequest, acks: 1, topic_data: topics.into()), 9).responses;
    let answers = answers.iter().flat_map(|topic| &topic.partition_responses);
    let unknown = (Some(UnknownTopicOrPartition), -1);
    assert_eq!(
        Vec::from_iter(answers.map(|each| (error(each.error_code), each.base_offset))),
        [unknown, (None, 0), unknown, (Some(InvalidTopicException), -1)]
    );
}

#[test]
fn from_version_13_a_topic_is_named_by_its_id() {
    let node = Node::with_topic(&[]);
    let codes = [node.topic("t", false).topic_id, Uuid::max()].map(|id| {
        let mut request = production(0, batch(&["v"]));
        request.topic_data[0].topic_id = id;
        error(node.produced(request, 13).error_code)
    });
    assert_eq!(codes, [None, Some(UnknownTopicId)]);
}
