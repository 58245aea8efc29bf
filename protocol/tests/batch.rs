use logmill_protocol::ErrorCode;
use logmill_protocol::batch::*;
use logmill_protocol::ids::{LeaderEpoch, Offset, Producer, ProducerId};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const ANYTHING: Rules = Rules {
    bytes_max: 1 << 20,
    decompressed_bytes_max: 128 << 20,
    requires_keys: false,
    timestamps_ms: i64::MIN..=i64::MAX,
};
const HEADERS: [Header<'static>; 3] = [(b"h", Some(b"1")), (b"none", None), (b"h", Some(b""))];

fn sample(codec: Codec) -> Vec<u8> {
    let mut builder = BatchBuilder::default();
    builder.push(1_000, Some(b"k"), Some(&[7; 300]), &HEADERS);
    builder.push(5, None, Some(b""), &[]);
    builder.push(2_000, Some(b""), None, &[]);
    builder.finish(codec, None).into()
}

/// Edits a batch as a faulty producer would, leaving its length and checksum right.
fn edited(mut batch: Vec<u8>, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    edit(&mut batch);
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let checksum = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch
}

fn check(batch: &[u8]) -> Result<TimeStamp, BatchError> {
    validate(batch, &ANYTHING, &mut Vec::new())
}

#[test]
fn records_come_back_under_every_codec() {
    for codec in Codec::ALL {
        let (bytes, mut scratch) = (sample(codec), Vec::new());
        assert_eq!(check(&bytes), Ok(TimeStamp::AsSent));
        let records: Vec<_> =
            Batch::first(&bytes).unwrap().records(&mut scratch).unwrap().flatten().collect();
        let found: Vec<_> = records.iter().map(|r| (r.offset.0, r.timestamp_ms, r.key, r.value)).collect();
        let (key, long, empty) = (Some(&b"k"[..]), Some(&[7; 300][..]), Some(&b""[..]));
        assert_eq!(found, [(0, 1_000, key, long), (1, 5, None, empty), (2, 2_000, empty, None)]);
        assert_eq!(records[0].headers.collect::<Vec<_>>(), HEADERS);
    }
}

#[test]
fn snappy_in_xerial_blocks_is_read() {
    let batch = edited(sample(Codec::None), |batch| {
        let records = batch.split_off(HEADER_BYTES);
        batch[22] = Codec::Snappy as u8;
        batch.extend(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01");
        for piece in records.chunks(100) {
            let block = snap::raw::Encoder::new().compress_vec(piece).unwrap();
            batch.extend((block.len() as u32).to_be_bytes().into_iter().chain(block));
        }
    });
    assert_eq!(check(&batch), Ok(TimeStamp::AsSent));
}

#[test]
fn a_missing_max_timestamp_is_worked_out_and_stamped() {
    let mut bytes = edited(sample(Codec::Gzip), |batch| batch[35..43].fill(0xff));
    let time = check(&bytes).unwrap();
    assert_eq!(time, TimeStamp::MaxCreateTime(2_000));
    Stamp { base_offset: Offset(40), leader_epoch: LeaderEpoch(3), time }.apply(&mut bytes);
    let batch = Batch::first(&bytes).unwrap();
    assert_eq!(batch.verify_checksum(), Ok(()));
    assert_eq!((batch.end_offset().0, batch.leader_epoch().0, batch.max_timestamp_ms()), (43, 3, 2_000));
}

#[test]
fn log_append_time_stands_for_every_timestamp() {
    let mut bytes = sample(Codec::None);
    Stamp { base_offset: Offset(0), leader_epoch: LeaderEpoch(0), time: TimeStamp::LogAppendTime(77) }
        .apply(&mut bytes);
    let mut scratch = Vec::new();
    let records = Batch::first(&bytes).unwrap().records(&mut scratch).unwrap();
    assert_eq!(records.flatten().map(|record| record.timestamp_ms).collect::<Vec<_>>(), [77; 3]);
}

#[test]
fn faulty_batches_get_kafkas_error_codes() {
    let good = sample(Codec::None);
    let mut flipped = good.clone();
    flipped[100] ^= 1;
    let miscounted = edited(good.clone(), |batch| (batch[26], batch[60]) = (3, 4));
    let marker = Marker { producer: Producer::new(1, 0), outcome: Outcome::Commit, coordinator_epoch: 0 };
    let cases = [
        (flipped, ANYTHING, ErrorCode::CorruptMessage),
        (miscounted, ANYTHING, ErrorCode::InvalidRecord),
        (good.repeat(2), ANYTHING, ErrorCode::InvalidRecord),
        (marker.to_batch(0).into(), ANYTHING, ErrorCode::InvalidRecord),
        (good.clone(), Rules { bytes_max: 99, ..ANYTHING }, ErrorCode::MessageTooLarge),
        (good.clone(), Rules { requires_keys: true, ..ANYTHING }, ErrorCode::InvalidRecord),
        (good, Rules { timestamps_ms: 0..=1_999, ..ANYTHING }, ErrorCode::InvalidTimestamp),
    ];
    for (case, (batch, rules, code)) in cases.into_iter().enumerate() {
        assert_eq!(validate(&batch, &rules, &mut Vec::new()).map_err(|e| e.code()), Err(code), "case {case}");
    }
}

#[test]
fn a_compression_bomb_is_refused() {
    let frame = zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap();
    let zstd = (Codec::Zstd, frame.repeat((DECOMPRESSED_BYTES_MAX >> 20) + 1));
    let snappy = (Codec::Snappy, vec![0xff, 0xff, 0xff, 0xff, 0x07]);
    for (codec, body) in [zstd, snappy] {
        let bomb = edited(sample(codec), |batch| drop(batch.splice(HEADER_BYTES.., body)));
        assert_eq!(check(&bomb), Err(BatchError::DecompressesTooLarge));
    }
}

#[test]
fn a_mutated_batch_is_refused_or_readable() {
    let mut random = SmallRng::seed_from_u64(1);
    for round in 0..5_000 {
        let batch = edited(sample(Codec::ALL[round % 5]), |batch| {
            let position = random.random_range(0..batch.len());
            batch[position] = random.random();
            batch.truncate(batch.len() - round % 2 * random.random_range(0..9));
        });
        if check(&batch).is_ok() {
            let mut scratch = Vec::new();
            assert_eq!(Batch::first(&batch).unwrap().records(&mut scratch).unwrap().flatten().count(), 3);
        }
    }
}

#[test]
fn a_marker_has_kafkas_bytes() {
    let marker = Marker { producer: Producer::new(9, 2), outcome: Outcome::Commit, coordinator_epoch: 5 };
    let bytes = marker.to_batch(1);
    assert_eq!(bytes[21..23], [0, 0x30]);
    assert_eq!(bytes[HEADER_BYTES..], [0x20, 0, 0, 0, 8, 0, 0, 0, 1, 12, 0, 0, 0, 0, 0, 5, 0]);
    assert_eq!(Marker::from_batch(&Batch::first(&bytes).unwrap()), Some(marker));
}

#[test]
fn a_committed_reader_drops_aborted_batches_until_their_marker() {
    let producer = Producer::new(9, 0);
    let data = |transactional| {
        let mut builder = BatchBuilder::default();
        builder.push(0, None, None, &[]);
        builder.finish(Codec::None, Some(BatchProducer { producer, base_sequence: 0, transactional }))
    };
    let marker = |outcome| Marker { producer, outcome, coordinator_epoch: 0 }.to_batch(0);
    let log =
        [data(true), marker(Outcome::Commit), data(true), data(false), marker(Outcome::Abort), data(true)];
    let mut filter = CommittedFilter::new(vec![AbortedTransaction {
        producer_id: ProducerId(9),
        first_offset: Offset(2),
    }]);
    let admitted = (0..).zip(log).map(|(offset, batch)| {
        let mut batch = batch.to_vec();
        Stamp { base_offset: Offset(offset), leader_epoch: LeaderEpoch(0), time: TimeStamp::AsSent }
            .apply(&mut batch);
        filter.admits(&Batch::first(&batch).unwrap())
    });
    assert_eq!(admitted.collect::<Vec<_>>(), [true, false, false, true, false, true]);
}
