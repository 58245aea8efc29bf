"""Real nodes and real clients under faults. Each history goes through the simulator's checker."""

import json
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer

from cluster import Cluster, Node
from history import checked_load
from processes import PATIENCE_S, Processes
from proxy import Proxy
from volumes import Volume
from witness import Record, Witness

QUICK = {
    "log.cleaner.backoff.ms": 500,
    "checkpoint.interval.ms": 2000,
    "leader.imbalance.check.interval.seconds": 1,
}
Mount = Callable[[Node], None]


@pytest.fixture
def volumes(processes: Processes) -> Iterator[list[Volume]]:
    mounted: list[Volume] = []
    yield mounted
    for process in processes.started:
        processes.stop(process)
    for volume in mounted:
        volume.unmount()


def on_volume(volumes: list[Volume], size_mib: int) -> Mount:
    def prepare(node: Node) -> None:
        volumes.append(Volume(node.folder, size_mib))
        node.folder /= "data"

    return prepare


def test_nodes_are_killed_and_paused(processes: Processes) -> None:
    cluster = Cluster(processes, settings=QUICK)
    with checked_load(cluster) as load:
        for node, other in zip(cluster.nodes, cluster.nodes[1:] + cluster.nodes, strict=False):
            node.kill()
            load.await_progress()
            node.restart()
            other.pause()
            time.sleep(2)
            other.resume()
            load.await_progress()


def test_the_power_cut_rig_loses_what_was_not_synced(volumes: list[Volume], tmp_path: Path) -> None:
    volumes.append(Volume(tmp_path / "volume", 16))
    (tmp_path / "volume/synced").write_text("kept")
    os.sync()
    (tmp_path / "volume/unsynced").write_text("lost")
    volumes[0].cut_power()
    assert [path.read_text() for path in (tmp_path / "volume").glob("*synced")] == ["kept"]


@pytest.mark.parametrize("size", [1, 3])
def test_fault_01_all_nodes_lose_power(processes: Processes, volumes: list[Volume], size: int) -> None:
    cluster = Cluster(processes, size, {**QUICK, "disk.reserve.bytes": 1 << 20}, on_volume(volumes, 256))
    with checked_load(cluster) as load:
        for _ in range(3):
            time.sleep(random.uniform(0, 2))
            for node in cluster.nodes:
                node.pause()
            for node, volume in zip(cluster.nodes, volumes, strict=True):
                node.kill()
                volume.cut_power()
            cluster.restart()
            load.await_progress()


def test_fault_13_frames_are_held_and_dropped(processes: Processes) -> None:
    clients: list[Proxy] = []
    peers: list[Proxy] = []

    def prepare(node: Node) -> None:
        clients.append(Proxy(node.address, "big"))
        peers.append(Proxy(node.peer, "little"))
        node.flags = ["--advertise", clients[-1].address, "--peer-advertise", peers[-1].address]

    cluster = Cluster(processes, settings=QUICK, prepare=prepare)
    with checked_load(cluster) as load:
        for node, client in zip(cluster.nodes, clients, strict=True):
            client.drops_answers = True
            processes.wait_for("answers to be lost", lambda: client.dropped >= 5)  # noqa: B023
            node.kill()
            client.release()
            node.restart()
            load.await_progress()
        # Requests come after their senders have given up, and nodes hear each other in one direction only.
        for way in [0, 1]:
            for proxy in [clients[way], *peers[way : way + 2]]:
                proxy.open[way].clear()
            time.sleep(5)
            for proxy in clients + peers:
                proxy.release()
            load.await_progress()
    for proxy in clients + peers:
        proxy.close()


@pytest.mark.parametrize("size", [1, 3])
def test_fault_07_producers_fill_the_disk(processes: Processes, volumes: list[Volume], size: int) -> None:
    cluster = Cluster(processes, size, prepare=on_volume(volumes, 64))
    witness, refusals, acknowledged = Witness(cluster), list[int](), list[int]()
    witness.create("big", 3)
    witness.create("small", 1)
    producer = Producer({**witness.settings, "retries": 0})

    def note(error: KafkaError | None, _: object) -> None:
        refusals.append(error.code()) if error else acknowledged.append(1)

    while KafkaError.KAFKA_STORAGE_ERROR not in refusals:
        assert len(acknowledged) < 1000
        producer.produce("big", os.urandom(100_000).hex(), on_delivery=note)
        producer.flush(PATIENCE_S)
    for node in cluster.nodes:
        node.kill()
    cluster.restart()
    assert len(witness.read("big")) >= len(acknowledged) > 50

    def is_deleted() -> bool:
        """The answer may be REQUEST_TIMED_OUT, which librdkafka does not retry."""
        error = witness.admin.delete_topics(["big"])["big"].exception()
        return error is None or error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART

    processes.wait_for("the deletion", is_deleted)
    witness.write("small", [Record(1, value="x" * 100_000)] * 20)
    assert len(witness.read("small")) == 20
    cluster.await_health()


def test_another_program_fills_one_disk_and_then_all(processes: Processes, volumes: list[Volume]) -> None:
    cluster = Cluster(processes, settings=QUICK, prepare=on_volume(volumes, 128))
    with checked_load(cluster) as load:
        for node, volume in zip(cluster.nodes, volumes, strict=True):
            with suppress(OSError), (volume.folder / "ballast").open("wb", buffering=0) as ballast:
                while ballast.write(bytes(65536)):
                    pass
            processes.wait_for("the node to notice", lambda: "is full" in node.process.errors.read_text())  # noqa: B023
            if node.id == 1:
                load.await_progress()
        processes.wait_for("refusals", lambda: load.counts["KAFKA_STORAGE_ERROR"])
        for volume in volumes:
            (volume.folder / "ballast").unlink()


@pytest.mark.parametrize("policy", ["delete", "compact"])
def test_fault_04_damage_is_named_and_repaired(processes: Processes, policy: str) -> None:
    cluster = Cluster(processes, settings=QUICK)
    witness = Witness(cluster)
    witness.create("t", 1, {"cleanup.policy": policy, "max.compaction.lag.ms": "1"})
    for batch in range(20):
        witness.write("t", [Record(1, f"{batch % 15}-{number}", value="v" * 1000) for number in range(10)])
    processes.wait_for(
        "compaction", lambda: len(witness.read("t")) == {"delete": 200, "compact": 150}[policy]
    )
    written, leader = witness.read("t"), witness.admin.list_topics("t").topics["t"].partitions[0].leader
    # Replicas of a compacted log differ, so one must be whole.
    victims = cluster.nodes if policy == "delete" else [cluster.nodes[leader - 1]]
    for node in cluster.nodes:
        node.stop()

    for node in victims:
        dump = node.offline("dump", "--topic", "t").result()
        segment = Path(json.loads(dump.splitlines()[0])["file"])
        contents = bytearray(segment.read_bytes())
        contents[node.id * 40_000] ^= 4
        segment.write_bytes(contents)
        verify = node.offline("verify")
        assert verify.child.wait(PATIENCE_S) == 1
        assert f"partition 0 of t: {segment} is damaged at byte" in verify.errors.read_text()
        processes.stop(verify)
    cluster.restart()
    places = witness.admin.list_topics
    processes.wait_for(
        "the old leader", lambda: places("t", PATIENCE_S).topics["t"].partitions[0].leader == leader
    )
    assert witness.read("t") == written
    log, cure = (
        cluster.nodes[leader - 1].process.errors,
        {"delete": "are repaired", "compact": "copied anew"}[policy],
    )
    processes.wait_for("the repair", lambda: cure in log.read_text())
    witness.write("t", [Record(1, "last")])
    processes.wait_for(
        "the old leader", lambda: places("t", PATIENCE_S).topics["t"].partitions[0].leader == leader
    )
    cluster.nodes[leader - 1].stop()
    assert "sound" in cluster.nodes[leader - 1].offline("verify").result().lower()


JOB = """
CREATE TABLE kept (id BIGINT, t AS PROCTIME())
WITH ('connector' = 'kafka', 'topic' = 'kept', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE sums (k BIGINT, n BIGINT, PRIMARY KEY (k) NOT ENFORCED)
WITH ('connector' = 'upsert-kafka', 'topic' = 'sums', 'key.format' = 'json', 'value.format' = 'json');
INSERT INTO sums SELECT MOD(id, 100), COUNT(*) FROM kept GROUP BY MOD(id, 100);
"""


@pytest.mark.skipif("SOAK_MINUTES" not in os.environ, reason="it runs for as long as SOAK_MINUTES says")
def test_soak(processes: Processes) -> None:
    """The first node is never killed, so that a leak has time to show."""
    small = {"log.retention.check.interval.ms": 5000, "log.roll.ms": 30_000, "memory.bytes": 256 << 20}
    cluster = Cluster(
        processes, settings={**small, "checkpoint.bytes": 32 << 20, "journal.file.bytes": 8 << 20}
    )
    samples, end = [], time.monotonic() + 60 * float(os.environ["SOAK_MINUTES"])
    with checked_load(cluster, value_bytes=1000, kept={"retention.ms": "120000"}) as load:
        (processes.folder / "sums.sql").write_text(JOB)
        cluster.nodes[0].cli("job", "deploy", "sums.sql")
        while (began := time.monotonic()) < end:
            node = random.choice(cluster.nodes[1:])
            node.kill()
            load.await_progress()
            node.restart()
            time.sleep(max(0, began + 20 - time.monotonic()))
            samples.append([node.usage() for node in cluster.nodes])
            print("MiB of memory, MiB of disk, files:", samples[-1], flush=True)
    assert json.loads(cluster.nodes[0].cli("job", "status", "sums", "--format", "json"))["state"] == "running"
    third = len(samples) // 3
    for figure in range(3):
        middle, last = (
            max(usage[figure] for sample in part for usage in sample)
            for part in [samples[third:-third], samples[-third:]]
        )
        assert last <= 1.15 * middle + 10
