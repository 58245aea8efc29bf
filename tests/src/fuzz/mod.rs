//! A fuzz target for each parser. No input may make one panic, hang or take memory without bound.
//!
//! `tests/fuzz` runs them under libFuzzer, and a test runs each on seeded mutations of its samples.

mod folder;
mod frames;
mod text;
mod wasm;

use logmill_protocol::batch::{self, Batch, BatchBuilder, BatchProducer, Codec, Marker, Outcome, Rules};
use logmill_protocol::ids::Producer;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 8] = [
    Target { name: "frames", run: frames::serve, samples: frames::requests },
    Target { name: "batches", run: read_batch, samples: sample_batches },
    Target { name: "journal", run: folder::open_journal, samples: folder::journals },
    Target { name: "manifest", run: folder::open_manifest, samples: folder::manifests },
    Target {
        name: "peers",
        run: logmill_broker::simulation::read_peer_messages,
        samples: frames::peer_messages,
    },
    Target { name: "sql", run: text::plan, samples: text::jobs },
    Target { name: "rows", run: text::decode, samples: text::rows },
    Target { name: "wasm", run: wasm::call, samples: wasm::calls },
];

fn sample_batch(codec: Codec) -> Vec<u8> {
    let mut builder = BatchBuilder::default();
    builder.push(5, Some(b"key"), Some(b"value value value"), &[(b"name", Some(b"text")), (b"none", None)]);
    builder.push(3, Some(b""), None, &[]);
    let producer = BatchProducer { producer: Producer::new(0, 0), base_sequence: 0, transactional: false };
    builder.finish(codec, Some(producer)).into()
}

fn sample_batches() -> Vec<Vec<u8>> {
    let marker = Marker { producer: Producer::new(1, 2), outcome: Outcome::Commit, coordinator_epoch: 3 };
    Codec::ALL.map(sample_batch).into_iter().chain([marker.to_batch(4).into()]).collect()
}

/// With its length and checksum put right, or few inputs would get past them.
fn read_batch(input: &[u8]) {
    let mut bytes = input.to_vec();
    if bytes.len() >= batch::HEADER_BYTES {
        bytes[8..12].copy_from_slice(&(input.len() as i32 - 12).to_be_bytes());
        bytes[17..21].copy_from_slice(&crc_fast::crc32_iscsi(&input[21..]).to_be_bytes());
    }
    let (timestamps_ms, mut scratch) = (i64::MIN..=i64::MAX, Vec::new());
    let rules =
        Rules { bytes_max: 1 << 20, decompressed_bytes_max: 1 << 20, requires_keys: false, timestamps_ms };
    batch::batches(input).for_each(drop);
    let is_valid = batch::validate(&bytes, &rules, &mut scratch).is_ok();
    let _ = batch::check_record_sizes(&scratch, 10);
    let Ok(batch) = Batch::first(&bytes) else { return };
    Marker::from_batch(&batch);
    if is_valid {
        let kept = batch.compacted(Some(7), &mut scratch, |record| record.offset.0 % 2 == 0).unwrap();
        let count = Batch::first(&kept).unwrap().records(&mut scratch).unwrap().map(Result::unwrap).count();
        assert_eq!(count, (batch.record_count() as usize).div_ceil(2));
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const MUTATIONS: usize = 200;

    #[test]
    fn no_mutation_of_a_sample_makes_a_parser_panic() {
        for Target { name, run, samples } in TARGETS {
            let (random, samples) = (&mut SmallRng::seed_from_u64(1), samples());
            for _ in 0..MUTATIONS {
                let mut input = samples.choose(random).unwrap().clone();
                let at = random.random_range(0..input.len());
                match random.random_range(0..4) {
                    0 => input.truncate(at),
                    1 => input.insert(at, random.random()),
                    _ => input[at] = *[0, 1, 0x7f, 0xff, random.random()].choose(random).unwrap(),
                }
                assert!(std::panic::catch_unwind(|| run(&input)).is_ok(), "{name} panics on {input:?}");
            }
        }
    }
}
