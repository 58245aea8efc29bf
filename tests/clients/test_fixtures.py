"""Data folders that releases have written. Every later one must open them and carry on.

`WRITE_FIXTURE=NAME:NODES run -k write_a_fixture` adds one from $LOGMILL_BIN. None is ever changed or removed.
"""

import json
import os
import tarfile
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka import Producer

import installs
from cluster import Cluster, Node
from processes import PATIENCE_S, Processes
from witness import Record, Witness

FIXTURES = Path(__file__).parent.parent / "fixtures"
# However old a fixture is, nothing in it has expired.
SETTINGS = {
    "log.retention.ms": -1,
    "offsets.retention.minutes": 2**31 - 1,
    "journal.file.bytes": 65536,
    "log.cleaner.backoff.ms": 100,
}
HALF = 50


def feed(witness: Witness, numbers: range) -> None:
    events = [{"id": n, "k": n % 3, "v": n * 7 % 11, "t": 1_700_000_000 + 2 * n} for n in numbers]
    witness.write("events", [Record(1, str(each["k"]), str(each["id"]), json.dumps(each)) for each in events])


def await_read(cluster: Cluster, job: str, count: int) -> None:
    def has_read() -> bool:
        status = json.loads(cluster.nodes[0].cli("job", "status", job, "--format", "json"))
        assert status["state"] == "running", status
        return bool(status["records_in"] == count)

    cluster.processes.wait_for(f"{job} to read {count} records", has_read)


def deploy(node: Node, name: str) -> None:
    node.cli("job", "deploy", str(FIXTURES / "job.sql"), "--name", name, "--param", f"out={name}")


def results(witness: Witness, job: str) -> tuple[list[Any], dict[str, str]]:
    appended = sorted(
        tuple(json.loads(each.record.value).values()) for each in witness.read(f"{job}-appended")
    )
    latest = {each.record.key: each.record.value for each in witness.read(f"{job}-updated")}
    return appended, {key: value for key, value in latest.items() if value}


def apart(node: Node) -> None:
    """A folder remembers its peers' addresses and dials them, so they must be no other test's."""
    node.peer = node.peer.replace("127.0.0.1", "127.0.0.77")


def pack(nodes: list[Node], name: str) -> None:
    for each in nodes:
        each.pause()
    with tarfile.open(FIXTURES / f"{name}.tar.xz", "x:xz") as archive:
        for each in nodes:
            (each.folder / "journal/reserve").unlink(missing_ok=True)
            for part in ["manifest", "journal", "logs"]:
                archive.add(each.folder / part, f"{each.folder.name}/{part}")


def unpack(fixture: Path, processes: Processes) -> None:
    with tarfile.open(fixture) as archive:
        archive.extractall(processes.folder, filter="data")


@pytest.mark.skipif(
    "WRITE_FIXTURE" not in os.environ, reason="it adds a fixture when WRITE_FIXTURE names one"
)
def test_write_a_fixture(processes: Processes) -> None:
    name, size = os.environ["WRITE_FIXTURE"].split(":")
    cluster = Cluster(processes, int(size), SETTINGS, apart)
    witness, node = Witness(cluster), cluster.nodes[0]
    witness.create("events", 1)
    witness.create("table", 1, {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})
    witness.create("pending", 2)
    for key, value in zip("abbcb", "11213", strict=True):
        witness.write("table", [Record(1, key, value=value)])
    processes.wait_for("compaction", lambda: len(witness.read("table")) == 3)
    deploy(node, "old")
    tally = str(installs.rust_module("tally"))
    node.cli(
        "transform",
        "deploy",
        "--file",
        tally,
        "--name",
        "tally",
        "-i",
        "events",
        "-o",
        "tallies",
        "-o",
        "fired",
        "--from-offset",
        "+0",
    )
    feed(witness, range(HALF - 10))
    await_read(cluster, "old", HALF - 10)
    # All so far is in a checkpoint, and what follows is in the journal.
    for each in cluster.nodes:
        each.stop()
    cluster.restart()
    feed(witness, range(HALF - 10, HALF))
    witness.write("pending", [Record(1, value="before")], 0)
    witness.commit("group", "events", {0: 7})
    witness.leave_a_transaction_open("pending", "open")
    await_read(cluster, "old", HALF)
    await_read(cluster, "tally", HALF)
    pack(cluster.nodes, name)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("manifest-*.tar.xz")), ids=lambda path: path.name)
def test_a_fixture_opens_and_carries_on(processes: Processes, fixture: Path) -> None:
    unpack(fixture, processes)
    size = len(list(processes.folder.glob("data-*")))
    cluster = Cluster(processes, size, SETTINGS)
    if size == 1:
        cluster.nodes[0].stop()
        cluster.nodes[0].seeds = cluster.seeds
        cluster.restart()
        for _ in range(2):
            cluster.add()
    cluster.await_health()
    witness, node = Witness(cluster), cluster.nodes[0]
    assert [(each.offset, each.record.value) for each in witness.read("table")] == [
        (0, "1"),
        (3, "1"),
        (4, "3"),
    ]
    assert witness.committed("group", "events") == {0: 7}
    assert "undecided" in [each.record.value for each in witness.read("pending", "read_uncommitted")]
    Producer({**witness.settings, "transactional.id": "open"}).init_transactions(PATIENCE_S)
    witness.write("pending", [Record(1, value="after")], 1)
    assert [each.record.value for each in witness.read("pending")] == ["before", "after"]

    feed(witness, range(HALF, 2 * HALF))
    deploy(node, "new")
    for job in ["old", "new"]:
        node.cli("job", "drain", job)
    appended, updated = results(witness, "old")
    assert (appended, updated) == results(witness, "new")
    assert (len({row[0] for row in appended}), len({json.loads(key)["kind"] for key in updated})) == (12, 3)
    await_read(cluster, "tally", 2 * HALF)
    tallies = [each.record.value for each in witness.read("tallies")]
    assert len(tallies) == 2 * HALF
    assert tallies[-1].count("}1") == len(range(0, 2 * HALF, 3))
