//! A disk that fills, by the node's own doing or another's.

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::Offset;

use crate::node::{Node, Pairs};
use crate::writer::Writer;

const SETTINGS: Pairs =
    &[("journal.file.bytes", "65536"), ("checkpoint.bytes", "131072"), ("disk.reserve.bytes", "262144")];

fn write(node: &Node, topic: &'static str) -> Result<i64, ErrorCode> {
    let (mut writer, value) = (Writer::default(), "v".repeat(20_000));
    let batch = writer.batch((topic, 0), &[("k", Some(value.as_str()))], node.now_ms());
    writer.send(node, (topic, 0), batch).inspect(|_| node.poke(4))
}

/// The topic `big` fills it, and `small` has one record.
fn full_node(settings: Pairs) -> (Node, usize) {
    let node = Node::new(SETTINGS);
    node.disk.set_capacity(5 << 20);
    node.create("big", 1, settings)
        .and_then(|_| node.create("small", 1, &[]))
        .and_then(|_| write(&node, "small"))
        .unwrap();
    let acknowledged = (0..1000).take_while(|_| write(&node, "big").is_ok()).count();
    assert_eq!(write(&node, "small"), Err(ErrorCode::KafkaStorageError));
    (node, acknowledged)
}

fn writes_again(node: &Node) {
    (0..4).for_each(|_| node.idle(300));
    assert_eq!(write(node, "small"), Ok(1));
}

#[test]
fn fault_07_a_full_disk_serves_reads_restarts_and_takes_writes_once_a_topic_is_deleted() {
    let (mut node, acknowledged) = full_node(&[]);
    for _ in 0..3 {
        assert_eq!(node.rows(node.partition("big", 0)).len(), acknowledged);
        node = node.restart();
        node.idle(300);
        assert_eq!(write(&node, "big"), Err(ErrorCode::KafkaStorageError));
    }
    node.client.delete_topic(node.partition("big", 0).topic).unwrap();
    writes_again(&node);
    let node = node.restart();
    assert_eq!(node.rows(node.partition("small", 0)).len(), 2);
}

#[test]
fn trimming_frees_a_full_disk_and_a_power_cut_meanwhile_harms_nothing() {
    for pokes in 0..12 {
        let (node, acknowledged) = full_node(&[("segment.bytes", "1048576")]);
        let big = node.partition("big", 0);
        node.client.trim(big, Offset(acknowledged as i64 - 1)).unwrap();
        node.advance(300);
        node.poke(pokes);
        let node = node.restart();
        writes_again(&node);
        assert_eq!(node.rows(big).len(), 1);
    }
}

#[test]
fn writes_resume_when_another_program_gives_room_back_and_a_stop_does_not_wait_for_that() {
    let (node, acknowledged) = full_node(&[]);
    let disk = node.disk.clone();
    node.broker.stop().unwrap();
    let node = Node::start(disk, SETTINGS, 1, crate::node::START_MS).unwrap();
    node.disk.set_capacity(10 << 20);
    writes_again(&node);
    assert_eq!(node.rows(node.partition("big", 0)).len(), acknowledged);
}
