//! Reads and seeks give the same batches from memory, from the disk, and across the two.

use bytes::Bytes;
use logmill_protocol::ids::Offset;
use logmill_storage::disk::{Disk, SimulatedDisk};
use logmill_storage::{Lane, Read, ReadLimits};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::store::{Store, limits, partition, segment_path};

/// A read may stop early, but not before a batch that fits.
fn check_random_reads(store: &Store, written: &[Bytes], random: &mut SmallRng) {
    for _ in 0..40 {
        let from = random.random_range(0..=store.end().0);
        let (below, bytes_max) = (from + random.random_range(1..40), 1 << random.random_range(0..20));
        let limits =
            ReadLimits { below: Offset(below), at_least_one: random.random(), ..limits(from, bytes_max) };
        let mut bytes = 0;
        let fits = |(index, batch): &(usize, &Bytes)| {
            let is_first = bytes == 0;
            bytes += batch.len();
            2 * (*index as i64) < below && (bytes <= bytes_max || (is_first && limits.at_least_one))
        };
        let allowed = written.iter().enumerate().skip(from as usize / 2).take_while(fits);
        let allowed: Vec<_> = allowed.map(|(_, batch)| batch.clone()).collect();
        let found = store.read(limits).unwrap();
        assert!(allowed.starts_with(&found) && found.is_empty() == allowed.is_empty(), "{limits:?}");
    }
}

#[test]
fn reads_keep_their_limits_through_evictions_checkpoints_and_restarts() {
    for seed in 0..4 {
        let (mut random, mut disk) = (SmallRng::seed_from_u64(seed), SimulatedDisk::default());
        let (mut store, mut written) = (Store::simulated(&disk).unwrap(), Vec::new());
        for _ in 0..25 {
            let size =
                |_| [0, 50, 50, 3000, 3000, 40_000][random.random_range(0..6)] + random.random_range(0..99);
            written.extend(store.write(&(0..6).map(size).collect::<Vec<_>>()).unwrap());
            match random.random_range(0..6) {
                0 => {
                    disk = disk.after_power_cut(random.random());
                    store = Store::simulated(&disk).unwrap();
                }
                1 | 2 => store.checkpoint().unwrap(),
                3 | 4 => store.run(Lane::Background).unwrap(),
                _ => {}
            }
            check_random_reads(&store, &written, &mut random);
        }
        assert!(store.read_all() == written && store.segments().len() > 3);
        assert!(matches!(store.storage.read(partition(), limits(0, 1)), Read::Cold(_)));
    }
}

#[test]
fn the_read_that_follows_one_gives_the_next_batches_and_ends_where_the_disk_does() {
    let disk = SimulatedDisk::default();
    let mut store = Store::simulated(&disk).unwrap();
    let mut written = store.write(&[3000; 10]).unwrap();
    store.checkpoint().unwrap();
    // These go on in the same segment, and are only in memory.
    store = Store::simulated(&disk.after_kill()).unwrap();
    written.extend(store.write(&[3000; 2]).unwrap());
    assert_eq!(store.segments().len(), 1);

    let cold = |limits| match store.storage.read(partition(), limits) {
        Read::Cold(read) => *read,
        Read::Cached { .. } => panic!("{limits:?} is in memory"),
    };
    let (mut next, mut all) = (Some(cold(limits(0, 7000))), Vec::new());
    while let Some(read) = next {
        let (bytes, (_, asked)) = (read.run().unwrap(), read.asked());
        assert!(read.stands_for(&cold(asked)));
        for other in [
            ReadLimits { bytes_max: 6999, ..asked },
            ReadLimits { from: asked.from + 2, ..asked },
            ReadLimits { below: asked.from + 2, ..asked },
            ReadLimits { at_least_one: false, ..asked },
        ] {
            assert!(!read.stands_for(&cold(other)), "{other:?}");
        }
        next = read.following(&bytes);
        all.extend(bytes);
    }
    assert!(all == written[..10].concat());
}

#[test]
fn a_seek_by_time_starts_shortly_before_its_record() {
    let disk = SimulatedDisk::default();
    let mut store = Store::simulated(&disk).unwrap();
    store.write(&[4000; 120]).unwrap();
    let seeks_well = |store: &Store| {
        let seek =
            |time_ms| store.storage.time_lookup(partition(), time_ms, Offset(0)).map(|lookup| lookup.run());
        // An index entry follows every ninth batch.
        (0..240).all(|offset| (offset - 18..=offset).contains(&seek(10 * offset).unwrap().0))
            && seek(2391).is_none()
    };
    assert!(seeks_well(&store));
    store.checkpoint().unwrap();
    assert!(seeks_well(&Store::simulated(&disk.after_power_cut(0)).unwrap()));
}

#[test]
fn trimmed_segments_and_deleted_topics_leave_the_disk_at_the_next_checkpoint() {
    let disk = SimulatedDisk::default();
    let mut store = Store::simulated(&disk).unwrap();
    let written = store.write(&[150_000; 3]).unwrap();
    store.checkpoint().unwrap();
    store.storage.trim(partition(), Offset(3));
    assert!(store.read_all() == written[1..] && disk.map(&segment_path(0, "0.log")).is_ok());
    store.checkpoint().unwrap();
    assert_eq!(disk.list(segment_path(0, "0.log").parent().unwrap()).unwrap().len(), 2);
    store.storage.delete_topic(partition().topic, 1);
    store.checkpoint().unwrap();
    assert_eq!(disk.list("/data/logs".as_ref()).unwrap(), [""; 0]);
}
