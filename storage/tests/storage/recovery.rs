//! What a start finds after a crash or a full disk.

use logmill_protocol::ids::Offset;
use logmill_storage::disk::{Disk, SimulatedDisk};
use logmill_storage::{Lane, Read};

use crate::store::{Store, limits, partition, segment_path};

#[test]
fn a_torn_frame_is_dropped_whole_and_the_journal_goes_on_after_it() {
    // Four frames fill a file, so the torn one lies inside a file, first in a new one, or over old frames.
    for (frames, checkpoints) in [(2, false), (4, false), (8, true)] {
        let disk = SimulatedDisk::default();
        let mut store = Store::simulated(&disk).unwrap();
        let written = store.write_frames(frames);
        if checkpoints {
            store.checkpoint().unwrap();
        }
        let creates_file = frames == 4;
        disk.fail_at(disk.operations() + if creates_file { 3 } else { 1 });
        assert!(store.write(&[3000, 3000]).unwrap_err().to_string().starts_with("cannot sync /journal/0"));

        for seed in 0..30 {
            let disk = disk.after_power_cut(seed);
            let mut store = Store::simulated(&disk).unwrap();
            let mut found = store.read_all();
            assert!(found.starts_with(&written) && [frames, frames + 2].contains(&found.len()));
            found.extend(store.write_frames(5));
            assert_eq!(Store::simulated(&disk.after_power_cut(0)).unwrap().read_all(), found);
        }
    }
}

#[test]
fn a_first_start_may_lose_power_at_any_operation() {
    for operation in 0.. {
        let disk = SimulatedDisk::default();
        disk.fail_at(operation);
        let has_started = Store::simulated(&disk).is_ok();
        (0..30).for_each(|seed| drop(Store::simulated(&disk.after_power_cut(seed)).unwrap()));
        if has_started {
            break;
        }
    }
}

#[test]
fn checkpoints_let_journal_files_be_used_again() {
    let disk = SimulatedDisk::default();
    let (mut store, mut written) = (Store::simulated(&disk).unwrap(), Vec::new());
    for _ in 0..20 {
        store.checkpoint().unwrap();
        written.extend(store.write_frames(4));
    }
    assert_eq!(disk.list("/journal".as_ref()).unwrap(), ["000000.journal", "000001.journal", "reserve"]);
    assert_eq!(Store::simulated(&disk.after_power_cut(0)).unwrap().read_all(), written);
}

#[test]
fn a_full_disk_loses_nothing_wherever_it_strikes_and_held_work_goes_on() {
    for capacity_bytes in (1..120).map(|step| step * 997) {
        let disk = SimulatedDisk::default();
        disk.set_capacity(capacity_bytes);
        let (mut store, mut written) = (Store::simulated(&disk).unwrap(), Vec::new());
        let mut durable = Vec::new();
        while !store.storage.is_full() {
            let before = store.storage.durable_end();
            written.extend(store.write(&[9000]).unwrap());
            if store.storage.durable_end() > before {
                durable.clone_from(&written);
                store.checkpoint().unwrap();
            }
        }
        for disk in [disk.after_kill(), disk.after_power_cut(capacity_bytes)] {
            disk.set_capacity(1 << 30);
            assert_eq!(Store::simulated(&disk).unwrap().read_all(), durable);
        }
        disk.set_capacity(1 << 30);
        store.storage.retry();
        store.run(Lane::Journal).and_then(|()| store.run(Lane::Background)).unwrap();
        assert!(!store.storage.is_full());
        assert_eq!(Store::simulated(&disk.after_power_cut(0)).unwrap().read_all(), written);
    }
}

#[test]
fn readers_get_a_draft_only_once_no_crash_can_undo_it() {
    let disk = SimulatedDisk::default();
    let mut store = Store::simulated(&disk).unwrap();
    let written = store.write(&[150_000, 150_000, 100]).unwrap();
    store.checkpoint().unwrap();
    let disk = disk.after_kill();
    let mut store = Store::simulated(&disk).unwrap();
    let Read::Cold(early_read) = store.storage.read(partition(), limits(0, 1)) else {
        panic!("it is cached")
    };

    let (first, mut draft) = (store.segments()[0], store.storage.begin_draft(partition(), Offset(6)));
    let later = store.write_frames(1);
    store.storage.extend_draft(&mut draft, &first, written[2].clone());
    assert!(!store.storage.is_written(&draft));
    store.run(Lane::Background).unwrap();
    store.storage.offer_draft(draft, Offset(6));
    assert_eq!(store.storage.install_draft(), None);
    let (old, new) = ([&written[..], &later].concat(), [&written[2..], &later].concat());
    assert!(store.read_all() == old);

    let killed = disk.after_kill();
    assert!(Store::simulated(&killed).unwrap().read_all() == old);
    assert!(killed.map(&segment_path(0, "1.log")).unwrap_err().is_not_found());

    store.checkpoint().unwrap();
    assert_eq!(Store::simulated(&disk.after_power_cut(0)).unwrap().read_all(), new);
    assert!(store.read_all() == old);
    assert_eq!(store.storage.install_draft(), Some(partition()));
    assert_eq!(store.read_all(), new);
    assert_eq!(early_read.run().unwrap(), written[0]);

    store.checkpoint().unwrap();
    assert!(early_read.run().unwrap_err().is_not_found());
}
