//! `logmill demo`.

use rustix::process::Signal;

use crate::harness::{ANY_PORTS, Lines, Node, Run, logmill};

fn start_demo() -> Node {
    let folder = tempfile::tempdir().unwrap();
    let mut command = logmill(&format!("demo {ANY_PORTS}"));
    command.env("TMPDIR", folder.path()).env("LOGMILL_DATA_DIR", "real-data");
    Node::start_in(folder, &mut command)
}

fn entries(node: &Node) -> usize {
    node.folder.path().read_dir().unwrap().count()
}

#[test]
fn the_demo_shows_windows_and_hints_that_work_then_leaves_nothing() {
    let mut node = start_demo();
    let lines = Lines::of(node.process.0.stdout.take());
    let hint = lines.find("job status");
    assert!(logmill(&hint[hint.find("job status").unwrap()..]).text().contains("running"));
    lines.find("WINDOW-START");
    let row = lines.find("boiler");
    let figures: Vec<f64> = row.split_whitespace().skip(3).map(|figure| figure.parse().unwrap()).collect();
    let [readings, lowest, mean, highest] = figures[..] else { panic!("{row}") };
    assert!(readings >= 1.0 && lowest <= mean && mean <= highest, "{row}");
    assert_eq!(entries(&node), 1);
    node.process.signal(Signal::INT);
    assert!(node.process.exit().success());
    assert_eq!(entries(&node), 0);
}

#[test]
fn the_demo_cleans_up_when_its_reader_leaves() {
    let mut node = start_demo();
    drop(node.process.0.stdout.take());
    assert!(node.process.exit().success());
    assert_eq!(entries(&node), 0);
}

#[test]
fn three_nodes_come_up_together_and_go_together() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = logmill(&format!("demo --nodes 3 {ANY_PORTS}"));
    command.env("TMPDIR", folder.path());
    let mut node = Node::start_in(folder, &mut command);
    let lines = Lines::of(node.process.0.stdout.take());
    lines.find("boiler");
    assert_eq!(node.cli("cluster nodes").text().matches(" up ").count(), 3);
    node.process.signal(Signal::INT);
    assert!(node.process.exit().success());
    assert_eq!(entries(&node), 0);
}
