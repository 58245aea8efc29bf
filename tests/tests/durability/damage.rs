//! Damage on a node that has no other to repair it from.

use std::path::PathBuf;
use std::sync::Arc;

use logmill_broker::folder::Folder;
use logmill_broker::{FetchFrom, Interrupt};
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::batches;
use logmill_protocol::ids::{Offset, PartitionId};
use logmill_storage::disk::{Disk, SimulatedDisk};

use crate::node::{Node, START_MS};
use crate::writer::Writer;

fn segment(node: &Node, partition: PartitionId) -> PathBuf {
    format!("/data/logs/{partition}/{}", node.segment_files(partition)[0]).into()
}

fn next_after(node: &Node, partition: PartitionId, offset: i64) -> Result<i64, ErrorCode> {
    let from = FetchFrom { partition, offset: Offset(offset), bytes_max: 1 };
    Ok(node.client.fetch(&[from], 0, &Interrupt::default())?.remove(0)?.next.0)
}

fn faults(disk: &SimulatedDisk) -> Vec<String> {
    Folder::open(Arc::new(disk.clone()), "/data".as_ref(), "/data/journal".as_ref())
        .unwrap()
        .scan(|_, _| true, |_, _| true)
}

fn stopped(node: Node) -> SimulatedDisk {
    node.broker.stop().unwrap();
    node.disk
}

#[test]
fn fault_04_a_damaged_or_missing_segment_is_an_error_for_its_readers_alone() {
    let node = Node::new(&[]);
    let partitions = ["epoch", "missing", "intact"].map(|topic| {
        let partition = node.create(topic, 1, &[]).unwrap();
        Writer::default().put(&node, topic, "k=v");
        partition
    });
    let node = Node::start(stopped(node), &[], 1, START_MS).unwrap();
    let ([flipped, missing, _], disk) =
        (partitions.map(|partition| segment(&node, partition)), stopped(node));
    // Kafka's checksum does not cover the leader epoch.
    disk.flip_bit(&flipped, 15).and_then(|()| disk.remove(&missing)).unwrap();
    let [first, second] = &faults(&disk)[..] else { panic!("{:?}", faults(&disk)) };
    assert!(first.contains(&format!("of epoch: {} is damaged at byte 0", flipped.display())), "{first}");
    assert!(second.contains(&missing.display().to_string()), "{second}");

    let (node, failed) = (Node::start(disk, &[], 2, START_MS).unwrap(), Err(ErrorCode::KafkaStorageError));
    assert_eq!(partitions.map(|partition| next_after(&node, partition, 0)), [failed, failed, Ok(1)]);
    Writer::default().put(&node, "missing", "k=later");
    let node = Node::start(stopped(node), &[], 3, START_MS).unwrap();
    assert_eq!([0, 1].map(|offset| next_after(&node, partitions[1], offset)), [failed, Ok(2)]);
}

#[test]
fn a_damaged_offset_is_found_even_where_compaction_has_left_room_for_it() {
    let node = Node::new(&[]);
    let partition =
        node.create("t", 1, &[("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1")]).unwrap();
    for words in ["a=1", "b=1", "b=2", "c=1", "b=3", "b=4", "b=5"] {
        Writer::default().put(&node, "t", words);
    }
    (0..3).for_each(|_| node.idle(60_000));
    assert_eq!(Vec::from_iter(node.rows(partition).iter().map(|row| row.offset)), [0, 3, 6]);
    let (path, disk) = (segment(&node, partition), stopped(node));
    let first_bytes = batches(&disk.map(&path).unwrap()).next().unwrap().unwrap().size();
    disk.flip_bit(&path, first_bytes + 7).unwrap();
    let node = Node::start(disk, &[], 1, START_MS).unwrap();
    assert_eq!(
        [0, 3, 6].map(|offset| next_after(&node, partition, offset)),
        [Ok(1), Err(ErrorCode::KafkaStorageError), Ok(7)]
    );
}

#[test]
fn fault_05_no_damage_to_metadata_deletes_data() {
    let node = Node::new(&[]);
    let partition = node.create("t", 1, &[]).unwrap();
    Writer::default().put(&node, "t", "k=v");
    let node = Node::start(stopped(node), &[], 1, START_MS).unwrap();
    let (path, sound, manifest) = (segment(&node, partition), stopped(node), PathBuf::from("/data/manifest"));
    let flips = (0..sound.map(&manifest).unwrap().len()).step_by(7).map(|at| (manifest.clone(), Some(at)));
    for (damaged, position) in flips.chain([(manifest.clone(), None), ("/data/journal".into(), None)]) {
        let disk = sound.after_kill();
        position.map_or_else(|| disk.remove(&damaged), |at| disk.flip_bit(&damaged, at)).unwrap();
        let refusal = Node::start(disk.clone(), &[], 2, START_MS).err().unwrap();
        assert!(refusal.contains(damaged.to_str().unwrap()), "{refusal}");
        assert_eq!(disk.map(&path).unwrap(), sound.map(&path).unwrap());
    }
}
