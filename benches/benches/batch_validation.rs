//! What the broker does to each produced batch before it is written: the checksum, and a walk over its records.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use logmill_protocol::batch::{BatchBuilder, Codec, Rules, validate};

fn batch_validation(criterion: &mut Criterion) {
    let rules = Rules {
        bytes_max: 1 << 20,
        decompressed_bytes_max: 128 << 20,
        requires_keys: true,
        timestamps_ms: 0..=i64::MAX,
    };
    let mut group = criterion.benchmark_group("batch_validation");
    for (records, value_bytes, codec) in [
        (1, 200, Codec::None),
        (5000, 100, Codec::None),
        (500, 1000, Codec::None),
        (5000, 100, Codec::Lz4),
        (5000, 100, Codec::Zstd),
    ] {
        let mut builder = BatchBuilder::default();
        for index in 0..records {
            let value: Vec<u8> = format!("{} ", index * 7919).bytes().cycle().take(value_bytes).collect();
            builder.push(1_000 + index, Some(&index.to_be_bytes()), Some(&value), &[]);
        }
        group.throughput(Throughput::Bytes(builder.size() as u64));
        let (batch, mut scratch) = (builder.finish(codec, None), Vec::new());
        group.bench_function(format!("{records} x {value_bytes} B, {codec:?}"), |bencher| {
            bencher.iter(|| validate(black_box(&batch), &rules, &mut scratch).expect("the batch is valid"));
        });
    }
}

criterion_group!(benches, batch_validation);
criterion_main!(benches);
