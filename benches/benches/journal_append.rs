//! One group commit on the real disk: entries are laid out, checksummed, written and synced.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use logmill_storage::disk::RealDisk;
use logmill_storage::{Job, Lane, Options, Storage};

fn open(folder: &Path) -> Storage {
    let options = Options {
        data_dir: folder.to_owned(),
        journal_dir: folder.join("journal"),
        journal_file_bytes: 32 << 20,
        checkpoint_bytes: 64 << 20,
        cache_bytes: 64 << 20,
        lend_bytes_min: 64 << 10,
        unwritten_bytes_max: 128 << 20,
        reserve_bytes: 1 << 20,
        journal_salt: 1,
    };
    Storage::open(Arc::new(RealDisk), &options).expect("the folder is new").0
}

fn run(storage: &mut Storage, job: Job) {
    storage.finish(job.run().expect("the disk works"));
}

/// Checkpoints, which let journal files be reused, run on another thread in a node and are not timed.
fn timed_commit(storage: &mut Storage, entries: usize, payload: &Bytes) -> Duration {
    if storage.needs_checkpoint() {
        let checkpoint = storage.checkpoint(Bytes::new(), None);
        run(storage, checkpoint);
    }
    let start = Instant::now();
    for _ in 0..entries {
        storage.journal(&[1; 24], payload.clone());
    }
    let frame = storage.take_job(Lane::Journal).expect("there are entries");
    run(storage, frame);
    start.elapsed()
}

fn journal_append(criterion: &mut Criterion) {
    // The system's temporary folder may be in memory, where a sync costs nothing.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder can be made");
    let mut storage = open(folder.path());
    let mut group = criterion.benchmark_group("journal_append");
    for (entries, bytes) in [(4, 1 << 20), (1000, 200), (1, 200)] {
        let payload = Bytes::from(vec![7; bytes]);
        group.throughput(Throughput::Bytes((entries * bytes) as u64));
        group.bench_function(format!("{entries} x {bytes} B"), |bencher| {
            bencher
                .iter_custom(|count| (0..count).map(|_| timed_commit(&mut storage, entries, &payload)).sum());
        });
    }
}

criterion_group!(benches, journal_append);
criterion_main!(benches);
