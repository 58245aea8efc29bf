use bytes::Bytes;
use logmill_protocol::batch::AbortedTransaction;
use logmill_protocol::fetch_response::{FetchResponse, PartitionData, TopicData};
use logmill_protocol::frame::{self, FrameError, LENGTH_BYTES, RequestStart};
use logmill_protocol::ids::{Offset, ProducerId, TopicId};
use logmill_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use logmill_protocol::messages::{FetchRequest, MetadataRequest};
use logmill_protocol::{ErrorCode, wire_text};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn fetch_request() -> FetchRequest {
    let partition = FetchPartition::default().with_partition(3).with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(wire_text("t")).with_partitions(vec![partition; 2]);
    FetchRequest::default().with_max_wait_ms(500).with_topics(vec![topic])
}

fn read_fetch(mut frame: Bytes) -> Result<FetchRequest, FrameError> {
    let start = RequestStart::peek(&frame)?;
    start.take_header(&mut frame)?;
    frame::decode(&mut frame, start.version)
}

#[test]
fn large_numbers_that_are_not_lengths_survive_the_guard() {
    for version in [4, 12] {
        let frame = frame::encode_request(&fetch_request(), version, i32::MAX, "test").unwrap();
        assert_eq!(read_fetch(frame.slice(LENGTH_BYTES..)), Ok(fetch_request()));
    }
}

#[test]
fn a_count_larger_than_the_frame_is_refused() {
    let bodies: [(i16, &[u8]); 3] =
        [(1, b"\x7f\xff\xff\xff"), (12, b"\xff\xff\xff\xff\x07"), (12, b"\x80\x80\x80\x80\x87")];
    for (version, body) in bodies {
        let outcome = frame::decode::<MetadataRequest>(&mut Bytes::from_static(body), version);
        assert!(matches!(outcome, Err(FrameError::Malformed(_))), "{outcome:?}");
    }
}

#[test]
fn mutated_frames_never_claim_more_than_they_hold() {
    let mut random = SmallRng::seed_from_u64(2);
    for round in 0..20_000 {
        let whole = frame::encode_request(&fetch_request(), [4, 11, 12][round % 3], 1, "test").unwrap();
        let mut frame = whole[LENGTH_BYTES..].to_vec();
        for _ in 0..3 {
            let position = random.random_range(0..frame.len());
            frame[position] = [0x7f, 0xff, random.random()][random.random_range(0..3)];
        }
        frame.truncate(random.random_range(0..frame.len() * 4));
        if let Ok(request) = read_fetch(frame.into()) {
            assert!(request.topics.capacity() < whole.len());
        }
    }
}

#[test]
fn a_fetch_response_in_pieces_decodes_in_every_version() {
    for version in 4..=18 {
        let data = PartitionData {
            log_start: Offset(1),
            last_stable: Offset(2),
            high_watermark: Offset(3),
            aborted: Some(vec![AbortedTransaction { producer_id: ProducerId(8), first_offset: Offset(1) }]),
            records: vec![Bytes::from(vec![1; 200]), Bytes::from(vec![2; 3])],
        };
        let partitions = vec![(4, Ok(data)), (5, Err(ErrorCode::OffsetOutOfRange))];
        let topics = vec![TopicData { name: wire_text("t"), id: TopicId::default(), partitions }];
        let frame = FetchResponse { topics, ..Default::default() }.encode(version, 77).concat();
        assert_eq!(frame[..LENGTH_BYTES], ((frame.len() - LENGTH_BYTES) as u32).to_be_bytes());

        let body = Bytes::from(frame).slice(LENGTH_BYTES..);
        let (correlation_id, response) = frame::decode_response::<FetchRequest>(body, version).unwrap();
        let [found, refused] = &response.responses[0].partitions[..] else { panic!("{response:?}") };
        assert_eq!((correlation_id, found.last_stable_offset, found.high_watermark), (77, 2, 3));
        assert_eq!(found.aborted_transactions.as_ref().unwrap()[0].producer_id.0, 8);
        assert_eq!(found.records.as_deref(), Some(&[vec![1; 200], vec![2; 3]].concat()[..]));
        assert_eq!((refused.error_code, refused.high_watermark), (1, -1));
        assert_eq!(refused.records.as_deref(), Some(&[][..]));
    }
}

#[test]
fn a_request_of_millions_of_empty_items_is_refused() {
    // Metadata 1: a count, and that many empty names.
    let decode = |count: usize| {
        let body = [&(count as u32).to_be_bytes()[..], &vec![0; 2 * count]].concat();
        frame::decode::<MetadataRequest>(&mut body.into(), 1).map(|request| request.topics.unwrap().len())
    };
    assert_eq!(decode(100_000), Ok(100_000));
    assert_eq!(
        decode(2_000_000).unwrap_err().to_string(),
        "the frame is malformed: it has more than 2000000 fields"
    );
}
