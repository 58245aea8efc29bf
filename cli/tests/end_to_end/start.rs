//! `logmill start`: flags, settings, signals and bad neighbours.

use std::io::{Read, Write};
use std::net::TcpListener;

use logmill_protocol::messages::MetadataRequest;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{ANY_PORTS, Node, Run, column, logmill};
use crate::topic::setting;

#[test]
fn records_outlive_every_way_of_stopping() {
    let mut node = Node::start();
    for (signal, word) in [(Signal::TERM, "a"), (Signal::INT, "b"), (Signal::KILL, "c")] {
        node.cli("topic produce t").fed(word);
        node = node.restart(signal);
    }
    assert_eq!(node.values("t -o :end"), "a b c");
}

#[test]
fn fault_20_a_second_node_on_the_same_folder_is_refused() {
    let node = Node::start();
    node.cli("topic produce t").fed("a");
    node.cli(&format!("start {ANY_PORTS}")).refuses(&["logmill-data", "--data-dir"]);
    node.cli("topic produce t").fed("b");
    assert_eq!(node.restart(Signal::KILL).values("t -o :end"), "a b");
}

#[test]
fn fault_20_a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = [&b"LMILLMAN\x09\0"[..], &crc32fast::hash(b"LMILLMAN\x09\0").to_le_bytes()].concat();
    std::fs::write(folder.path().join("manifest"), &manifest).unwrap();
    for words in [&format!("start {ANY_PORTS}"), "storage verify"] {
        logmill(words)
            .arg("--data-dir")
            .arg(folder.path())
            .refuses(&["format version 9", "use a newer release"]);
    }
    assert_eq!(std::fs::read(folder.path().join("manifest")).unwrap(), manifest);
}

#[test]
fn a_port_in_use_names_its_flag() {
    let (taken, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let taken = taken.local_addr().unwrap().to_string();
    for command in ["start", "demo"] {
        for (flag, other) in [("--listen", "--http"), ("--http", "--listen")] {
            let mut command = logmill(&format!("{command} {flag} {taken} {other} 127.0.0.1:0"));
            command.current_dir(&folder).refuses(&[&taken, flag]);
        }
    }
}

#[test]
fn a_malformed_frame_closes_only_its_own_connection() {
    let node = Node::start();
    let mut bystander = node.connect();
    let metadata_of_two_billion_topics = b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x01\xff\xff\x7f\xff\xff\xff";
    let frames: [&[u8]; 4] = [
        b"\xff\xff\xff\xff\0\0\0\0\0\0\0\0",
        b"GET / HTTP/1.1\r\n\r\n",
        b"\0\0\0\x08\x7f\x7f\0\0\0\0\0\x01",
        metadata_of_two_billion_topics,
    ];
    for frame in frames {
        let mut offender = node.connect().0;
        offender.write_all(frame).unwrap();
        let outcome = offender.read(&mut [0]).map_err(|error| error.kind());
        assert!(
            matches!(outcome, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)),
            "{frame:?}: {outcome:?}"
        );
        assert_eq!(bystander.call(&MetadataRequest::default(), 4).brokers.len(), 1);
    }
}

#[test]
fn clients_are_given_the_node_id_and_advertised_address() {
    let flags = format!("start {ANY_PORTS} --node-id 7 --advertise kafka.invalid:19092 --files-dir files");
    let node = Node::start_with(&mut logmill(&flags));
    let broker = &node.connect().call(&MetadataRequest::default(), 4).brokers[0];
    assert_eq!((broker.node_id.0, broker.host.as_str(), broker.port), (7, "kafka.invalid", 19092));
}

#[test]
fn flags_beat_variables_and_variables_beat_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = "\u{feff}num.partitions = 2\r\n\"message.max.bytes\" = 1000\r\n[log]\r\nretention.ms = 1000\r\n\
                cleanup.policy = [\"compact\", \"delete\"]\r\n";
    std::fs::write(folder.path().join("node.toml"), file).unwrap();
    let mut command = logmill(&format!("start {ANY_PORTS} --config node.toml --set log.retention.ms=3000"));
    command.env("LOGMILL_MESSAGE_MAX_BYTES", "2000").env("LOGMILL_LOG_RETENTION_MS", "2000");
    let node = Node::start_in(folder, command.env("LOGMILL_DATA_DIR", "elsewhere"));
    node.cli("topic create t").text();
    assert_eq!(column(&node.cli("topic list").json(), "partitions"), json!([2]));
    let values = ["cleanup.policy", "max.message.bytes", "retention.ms"]
        .map(|name| setting(&node, "t", name)[0].take());
    assert_eq!(values, ["compact,delete", "2000", "3000"]);
    assert!(node.folder.path().join("elsewhere").is_dir());
}

#[test]
fn the_example_settings_are_accepted() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/logmill.toml");
    let node = Node::start_with(logmill(&format!("start {ANY_PORTS} --config")).arg(example));
    node.cli("topic create t").text();
    assert_eq!(setting(&node, "t", "retention.ms")[0], "86400000");
}

#[test]
fn what_cannot_work_is_refused_by_name_before_any_data_is_written() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bad.toml"), "\nlog.cleanup.policy = compact\n").unwrap();
    let start = |flags: &str| {
        let mut command = logmill(&format!("start {ANY_PORTS} {flags}"));
        command.current_dir(&folder);
        command
    };
    start("--seeds 127.0.0.1:1").refuses(&["--peer-listen"]);
    start("--peer-listen 127.0.0.1:0").refuses(&["--seeds"]);
    start("--advertise 0.0.0.0:9092").refuses(&["--advertise"]);
    start("--set num.partition=2").refuses(&["--set", "num.partitions"]);
    start("--config bad.toml").refuses(&["bad.toml:2"]);
    start("--config missing.toml").refuses(&["missing.toml"]);
    start("").env("LOGMILL_NUM_PARTITIONS", "many").refuses(&["LOGMILL_NUM_PARTITIONS", "many"]);
    assert!(!folder.path().join("logmill-data").exists());
}

#[test]
fn a_node_that_loses_its_disk_ends_with_the_cause() {
    let mut node =
        Node::start_with(&mut logmill(&format!("start {ANY_PORTS} --set checkpoint.interval.ms=50")));
    node.cli("topic create t").text();
    std::fs::rename(node.folder.path().join("logmill-data"), node.folder.path().join("gone")).unwrap();
    node.write("logmill-data", "no longer a folder");
    let mut producer = crate::harness::Process::spawn(&mut node.cli("topic produce t"));
    writeln!(producer.0.stdin.as_mut().unwrap(), "a").unwrap();
    assert_eq!(node.process.exit().code(), Some(1));
    assert!(node.log.find("error: ").contains("logmill-data"));
}
