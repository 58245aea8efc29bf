use std::collections::BTreeMap;

use logmill_protocol::ids::{LeaderEpoch, NodeId};
use uuid::Uuid;

use super::documents::{ALL_DOCUMENTS_BYTES_MAX, DOCUMENT_BYTES_MAX, DOCUMENT_KEY_BYTES_MAX};
use super::rules::{CLUSTER_PARTITIONS_MAX, SCOPES_MAX};
use super::*;
use crate::catalog::{Leader, OFFSETS_TOPIC};
use crate::cluster::Member;
use crate::settings::topic::Edit;

fn open(snapshot: Option<&[u8]>) -> Controller {
    let mut controller = Controller::new(Arc::default(), Arc::default());
    snapshot.iter().for_each(|snapshot| assert_eq!(controller.restore(snapshot), Ok(Vec::new())));
    controller
}

fn id(number: u128) -> TopicId {
    TopicId(Uuid::from_u128(number))
}

fn create(name: &str, number: u128, partitions: i32) -> Command {
    let overrides = Overrides::from([("cleanup.policy".into(), "compact".into())]);
    Command::CreateTopic { name: name.into(), id: id(number), partitions, overrides }
}

fn configure<const N: usize>(number: u128, edits: [(&str, Edit); N]) -> Command {
    let edits = BTreeMap::from(edits.map(|(name, edit)| (name.to_owned(), edit)));
    Command::ConfigureTopic { id: id(number), from_scratch: false, edits }
}

fn set(scope: Scope, name: &str, value: &str) -> Command {
    Command::Configure { scope, from_scratch: false, edits: [(name.into(), Edit::Set(value.into()))].into() }
}

fn put(key: &str, bytes: usize) -> Command {
    Command::PutDocument { key: key.into(), value: vec![7; bytes].into() }
}

/// Also checks that the refusal left no trace.
fn refusal(controller: &mut Controller, command: Command) -> ErrorCode {
    let before = controller.snapshot();
    let code = controller.apply(command).unwrap_err().code;
    assert!(controller.snapshot() == before);
    code
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn commands_keep_their_bytes() {
    let uuid = "10 00000000000000000000000000000009";
    let edits = [
        ("a", Edit::Set("x".into())),
        ("b", Edit::Delete),
        ("c", Edit::Append("x".into())),
        ("d", Edit::Subtract("x".into())),
    ];
    let (partition, holders) = (PartitionId { topic: id(9), index: 1 }, Holders::from_slice(&[MemberId(7)]));
    let member = Member {
        id: MemberId(7),
        node_id: NodeId(2),
        boot: 3,
        host: "h".into(),
        port: 5,
        peer_address: Some("p".into()),
        rack: Some("r".into()),
        version: 1,
    };
    for (command, golden) in [
        (Command::Found { cluster_id: id(9).0 }, format!("01 00 {uuid}")),
        (
            create("t", 9, 3),
            format!("01 01 0174 {uuid} 06 01 0e636c65616e75702e706f6c696379 07636f6d70616374"),
        ),
        (Command::DeleteTopic { id: id(9) }, format!("01 02 {uuid}")),
        (Command::GrowTopic { id: id(9), partitions: 4 }, format!("01 03 {uuid} 08")),
        (configure(9, edits), format!("01 04 {uuid} 00 04 0161000178 016201 0163020178 0164030178")),
        (Command::AllocateProducerIds, "01 05".into()),
        (put("k", 2), "01 06 016b 020707".into()),
        (Command::DeleteDocument { key: "k".into() }, "01 07 016b".into()),
        (set(Scope::Cluster, "a", "x"), "01 08 00 00 01 0161000178".into()),
        (set(Scope::Node(NodeId(2)), "a", "x"), "01 08 0104 00 01 0161000178".into()),
        (set(Scope::Group("g".into()), "a", "x"), "01 08 020167 00 01 0161000178".into()),
        (
            Command::CreatePlacedTopic {
                name: "t".into(),
                id: id(9),
                overrides: Overrides::new(),
                replicas: Some(1),
                partitions: vec![holders.clone()],
            },
            format!("01 09 0174 {uuid} 00 0101 01 0107"),
        ),
        (
            Command::AddPartitions { id: id(9), first: 1, partitions: vec![holders.clone()] },
            format!("01 0a {uuid} 02 01 0107"),
        ),
        (Command::Register(member), "01 0b 07 04 03 0168 05 010170 010172 01".into()),
        (Command::Decommission { node_id: NodeId(2), is_wanted: true }, "01 0c 04 01".into()),
        (Command::Retire(MemberId(7)), "01 0d 07".into()),
        (Command::Reassign(vec![(partition, holders)]), format!("01 0e 01 {uuid} 02 0107")),
        (Command::Arrive(vec![(partition, 3)]), format!("01 0f 01 {uuid} 02 03")),
        (
            Command::SwapDocument { key: "k".into(), expected: None, new: Some("v".into()) },
            "01 10 016b 00 010176".into(),
        ),
    ] {
        assert_eq!(hex(&command.encode()), golden.replace(' ', ""));
        assert_eq!(Command::decode(&command.encode()), Ok(command));
    }
}

#[test]
fn a_snapshot_keeps_its_bytes_and_restores_everything() {
    let mut before = open(None);
    for command in
        [Command::Found { cluster_id: id(1).0 }, Command::AllocateProducerIds, create("t", 9, 3), put("k", 2)]
    {
        before.apply(command).unwrap();
    }
    let unplaced = "01 04  00 10 00000000000000000000000000000001  01 d00f  \
        02 0174 10 00000000000000000000000000000009 06 01 0e636c65616e75702e706f6c696379 07636f6d70616374  \
        03 016b 020707";
    let golden = "01 04  00 10 00000000000000000000000000000001  01 d00f  \
        06 0174 10 00000000000000000000000000000009 01 0e636c65616e75702e706f6c696379 07636f6d70616374 00 \
        03 01010000 01010000 01010000  03 016b 020707";
    assert_eq!(hex(&before.snapshot()), golden.replace(' ', ""));

    let digits = unplaced.replace(' ', "");
    let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
    assert_eq!(open(Some(&Vec::from_iter(bytes))).snapshot(), before.snapshot());

    let mut after = open(Some(&before.snapshot()));
    assert_eq!(after.catalog.topics(), before.catalog.topics());
    assert_eq!((after.snapshot(), after.document_bytes), (before.snapshot(), 3));
    assert_eq!(after.apply(Command::AllocateProducerIds).unwrap().0, Applied::ProducerIds(1000..2000));
}

#[test]
fn altered_defaults_keep_their_bytes_and_reach_the_topics_of_a_snapshot() {
    let mut before = open(None);
    before.apply(set(Scope::Cluster, "log.roll.ms", "5")).unwrap();
    assert_eq!(
        hex(&before.snapshot()),
        "01 02  01 00  04 00 01 0b6c6f672e726f6c6c2e6d73 0135".replace(' ', "")
    );
    before.apply(create("t", 9, 1)).unwrap();
    assert_eq!(open(Some(&before.snapshot())).catalog.topics()[0].config.segment_ms, 5);
}

#[test]
fn only_so_many_groups_have_settings_of_their_own() {
    let mut controller = open(None);
    let give = |group: usize| set(Scope::Group(group.to_string()), "consumer.session.timeout.ms", "1");
    (0..SCOPES_MAX).chain([0]).for_each(|group| assert!(controller.apply(give(group)).is_ok()));
    assert_eq!(refusal(&mut controller, give(SCOPES_MAX)), ErrorCode::PolicyViolation);
}

#[test]
fn bytes_of_another_version_or_length_are_refused() {
    for bytes in [&[][..], &[2, 5], &[1, 99], &[1, 5, 0], &[1, 7, 9]] {
        assert!(Command::decode(bytes).is_err(), "{bytes:?}");
    }
    assert!(open(None).restore(&[2, 0]).is_err());
}

#[test]
fn a_cluster_is_founded_once() {
    let mut controller = open(None);
    assert!(!controller.is_founded());
    for cluster_id in [Uuid::from_bytes(*b"sixteen bytes\xfb\xff\xfe"), id(2).0] {
        controller.apply(Command::Found { cluster_id }).unwrap();
        assert_eq!(controller.catalog.cluster_id(), "c2l4dGVlbiBieXRlc_v__g");
    }
}

#[test]
fn the_catalog_follows_a_topic_through_its_life() {
    let mut controller = open(None);
    let catalog = controller.catalog.clone();
    controller.apply(create("t", 1, 1)).unwrap();
    let first = catalog.topic("t").unwrap().partition(0).unwrap();
    let leader = Leader { member: MemberId(1), epoch: LeaderEpoch(4) };
    catalog.hear_of_leader(first, leader, [leader.member][..].into(), 0);

    controller.apply(Command::GrowTopic { id: id(1), partitions: 2 }).unwrap();
    let (_, change) = controller.apply(configure(1, [("retention.ms", Edit::Set("5".into()))])).unwrap();
    let topic = catalog.topic_by_id(id(1)).unwrap();
    assert_eq!(change, Some(Change::Topic(topic.clone())));
    assert_eq!((topic.config.retention_ms, topic.config.compact), (5, true));
    let leaders = [0, 1].map(|index| catalog.leader(topic.partition(index).unwrap()));
    assert_eq!((leaders, catalog.partition_count()), ([Some(leader), None], 2));

    let (_, change) = controller.apply(Command::DeleteTopic { id: id(1) }).unwrap();
    assert_eq!(change, Some(Change::TopicDeleted(topic)));
    catalog.hear_of_leader(first, leader, [leader.member][..].into(), 0);
    assert_eq!((catalog.topic("t"), catalog.leader(first), catalog.partition_count()), (None, None, 0));
}

#[test]
fn a_command_that_lost_a_race_is_refused() {
    let mut controller = open(None);
    controller.apply(create("a.b", 1, 3)).unwrap();
    assert_eq!(refusal(&mut controller, create("a.b", 2, 1)), ErrorCode::TopicAlreadyExists);
    assert_eq!(refusal(&mut controller, create("a_b", 2, 1)), ErrorCode::InvalidTopicException);
    assert_eq!(refusal(&mut controller, create("c", 1, 1)), ErrorCode::InvalidRequest);
    let shrink = Command::GrowTopic { id: id(1), partitions: 2 };
    assert_eq!(refusal(&mut controller, shrink), ErrorCode::InvalidPartitions);

    controller.apply(Command::DeleteTopic { id: id(1) }).unwrap();
    controller.apply(create("a_b", 2, 1)).unwrap();
    assert_eq!(
        refusal(&mut controller, Command::DeleteTopic { id: id(1) }),
        ErrorCode::UnknownTopicOrPartition
    );
}

#[test]
fn an_internal_topic_keeps_its_name_partitions_and_policy() {
    let mut controller = open(None);
    assert_eq!(
        refusal(&mut controller, create("__consumer.offsets", 1, 1)),
        ErrorCode::InvalidTopicException
    );
    controller.apply(create(OFFSETS_TOPIC, 1, 8)).unwrap();
    assert_eq!(refusal(&mut controller, Command::DeleteTopic { id: id(1) }), ErrorCode::InvalidRequest);
    let grow = Command::GrowTopic { id: id(1), partitions: 9 };
    assert_eq!(refusal(&mut controller, grow), ErrorCode::InvalidRequest);
    for edit in [Edit::Delete, Edit::Append("delete".into())] {
        assert_eq!(
            refusal(&mut controller, configure(1, [("cleanup.policy", edit)])),
            ErrorCode::InvalidConfig
        );
    }
    controller.apply(configure(1, [("segment.ms", Edit::Set("5".into()))])).unwrap();
}

#[test]
fn partitions_are_limited_for_a_topic_and_for_the_cluster() {
    let mut controller = open(None);
    assert_eq!(
        refusal(&mut controller, create("t", 1, TOPIC_PARTITIONS_MAX + 1)),
        ErrorCode::PolicyViolation
    );
    for number in 0..CLUSTER_PARTITIONS_MAX as u128 / TOPIC_PARTITIONS_MAX as u128 {
        controller.apply(create(&format!("t{number}"), number + 10, TOPIC_PARTITIONS_MAX)).unwrap();
    }
    assert_eq!(refusal(&mut controller, create("t", 1, 1)), ErrorCode::PolicyViolation);
    controller.apply(create(OFFSETS_TOPIC, 1, 8)).unwrap();
}

#[test]
fn documents_are_listed_by_prefix_and_limited_in_size() {
    let mut controller = open(None);
    for key in ["job/b", "job/a", "other", "job/c"] {
        controller.apply(put(key, 1)).unwrap();
    }
    controller.apply(Command::DeleteDocument { key: "job/c".into() }).unwrap();
    let keys = Vec::from_iter(controller.catalog.documents("job/").into_iter().map(|(key, _)| key));
    assert_eq!(keys, ["job/a", "job/b"]);

    let long_key = "k".repeat(DOCUMENT_KEY_BYTES_MAX + 1);
    assert_eq!(refusal(&mut controller, put(&long_key, 1)), ErrorCode::PolicyViolation);
    assert_eq!(refusal(&mut controller, put("k", DOCUMENT_BYTES_MAX + 1)), ErrorCode::PolicyViolation);
    let fitting =
        (0..).take_while(|n| controller.apply(put(&n.to_string(), DOCUMENT_BYTES_MAX)).is_ok()).count();
    assert_eq!(fitting, ALL_DOCUMENTS_BYTES_MAX / DOCUMENT_BYTES_MAX - 1);
    controller.apply(put("0", DOCUMENT_BYTES_MAX)).expect("replacing a document frees its bytes");
}
