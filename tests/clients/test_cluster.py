"""What an operator does to a cluster, while clients work."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import NewTopic

from cluster import Cluster, Node
from processes import PATIENCE_S, Processes
from tools import Tools
from witness import Record, Witness

PARTITIONS = 6


class Load:
    """Counts upwards in each partition, and notes what becomes of each record."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.cluster, self.topic = cluster, topic
        self.sent, self.acknowledged, self.errors = 0, 0, list[KafkaError]()
        self.stop = threading.Event()
        settings = {"enable.idempotence": True, "linger.ms": 0, "reconnect.backoff.max.ms": 200}
        self.producer = Producer({"bootstrap.servers": cluster.address, "log_level": 2, **settings})

    def run(self) -> None:
        def note(error: KafkaError | None, _: object) -> None:
            self.errors += [error] if error else []
            self.acknowledged += 1

        while not self.stop.wait(0.02):
            for partition in range(PARTITIONS):
                self.producer.produce(self.topic, b"%d" % self.sent, partition=partition, on_delivery=note)
            self.sent += 1
            self.producer.poll(0)
        assert self.producer.flush(PATIENCE_S) == 0

    def await_progress(self) -> None:
        goal = (self.sent + 10) * PARTITIONS
        self.cluster.processes.wait_for("acknowledgements", lambda: self.acknowledged >= goal)


@contextmanager
def under_load(cluster: Cluster) -> Iterator[Load]:
    """Afterwards each record must have been acknowledged, and be stored once and in order."""
    Witness(cluster).create("load", PARTITIONS)
    load = Load(cluster, "load")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load.run)
        try:
            load.await_progress()
            yield load
            load.await_progress()
        finally:
            load.stop.set()
        running.result()
    assert load.errors == []
    stored = [(each.partition, each.offset, each.record.value) for each in Witness(cluster).read("load")]
    assert stored == [(each, at, str(at)) for each in range(PARTITIONS) for at in range(load.sent)]


@pytest.fixture
def cluster(processes: Processes) -> Cluster:
    return Cluster(processes, settings={"leader.imbalance.check.interval.seconds": 1})


def places(cluster: Cluster, topic: str) -> list[Any]:
    found = Witness(cluster).admin.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions
    return [found[index] for index in sorted(found)]


def column(node: Node, name: str) -> dict[int, Any]:
    return {each["id"]: each[name] for each in json.loads(node.cli("cluster", "nodes", "--format", "json"))}


def values(cluster: Cluster, topic: str) -> list[str]:
    return [each.record.value for each in Witness(cluster).read(topic)]


def test_a_rolling_restart_fails_no_write_and_leaders_return(cluster: Cluster) -> None:
    with under_load(cluster) as load:
        for node in cluster.nodes:
            node.stop()
            load.await_progress()
            node.restart()
            cluster.await_health(node)
    cluster.processes.wait_for(
        "the preferred leaders",
        lambda: all(each.leader == each.replicas[0] for each in places(cluster, "load")),
    )
    assert Counter(each.leader for each in places(cluster, "load")) == {1: 2, 2: 2, 3: 2}


def test_writes_go_on_while_each_node_is_paused(cluster: Cluster) -> None:
    with under_load(cluster) as load:
        for node in cluster.nodes:
            node.pause()
            other = cluster.nodes[node.id % 3]
            cluster.processes.wait_for(
                "the others to take over",
                lambda: (status := other.status())["behind"] == status["partitions"],  # noqa: B023
            )
            node.resume()
            load.await_progress()
            cluster.await_health(node)


def test_a_node_joins_takes_its_share_and_another_leaves(cluster: Cluster) -> None:
    first = cluster.nodes[0]
    with under_load(cluster):
        fourth = cluster.add()
        assert column(first, "replicas")[4] == 0
        planned = json.loads(first.cli("cluster", "rebalance", "--dry-run", "--format", "json"))
        assert len([move for move in planned if 4 in move["to"]]) == 4
        fourth.cli("cluster", "rebalance")
        assert sorted(column(first, "replicas").values()) == [4, 4, 5, 5]
        assert json.loads(first.cli("cluster", "rebalance", "--format", "json")) == []

        first.cli("cluster", "decommission", "1")
        first.process.result()
        assert column(fourth, "replicas") == {2: 6, 3: 6, 4: 6}
        cluster.await_health(fourth)

    first.start()
    assert first.process.child.wait(PATIENCE_S) == 1
    assert "has left the cluster" in first.process.errors.read_text()


def test_a_node_that_is_down_for_good_is_decommissioned(cluster: Cluster) -> None:
    with under_load(cluster):
        cluster.nodes[2].kill()
        fourth = cluster.add()
        fourth.cli("cluster", "decommission", "3")
        assert column(fourth, "state") == {1: "up", 2: "up", 4: "up"}
        cluster.await_health()


def test_a_decommission_that_does_not_end_is_no_success(cluster: Cluster) -> None:
    first, second = cluster.nodes[:2]
    first.cli("topic", "create", "t", "-r", "3")
    cluster.add().kill()
    for is_cancelled, cause in [(True, "has been cancelled"), (False, "the node at")]:
        waiting = first.begin("cluster", "decommission", "1")
        cluster.processes.wait_for("the start", lambda: column(second, "decommissioning")[1])
        if is_cancelled:
            second.cli("cluster", "decommission", "1", "--cancel")
        else:
            first.kill()
        assert waiting.child.wait(PATIENCE_S) == 1
        assert cause in waiting.errors.read_text()
        cluster.processes.stop(waiting)


def test_a_decommission_that_would_lose_replicas_is_refused(cluster: Cluster) -> None:
    cluster.nodes[0].cli("topic", "create", "t", "-r", "3")
    for node_id, cause in [("2", "only 2 nodes would be left"), ("9", "there is no node 9")]:
        refused = cluster.nodes[0].begin("cluster", "decommission", node_id)
        assert refused.child.wait(PATIENCE_S) == 1
        assert cause in refused.errors.read_text()


def test_each_disk_is_lost_in_turn_and_nothing_else(cluster: Cluster) -> None:
    with under_load(cluster) as load:
        Witness(cluster).commit("group", "load", {0: 7})
        for node in cluster.nodes:
            node.kill()
            node.wipe()
            load.await_progress()
            node.restart()
            cluster.await_health(node)
    assert Witness(cluster).committed("group", "load") == {0: 7}
    assert column(cluster.nodes[0], "state") == {1: "up", 2: "up", 3: "up"}


def test_one_node_with_data_grows_to_three(processes: Processes) -> None:
    cluster = Cluster(processes, size=1)
    (first,) = cluster.nodes
    with under_load(cluster) as load:
        Witness(cluster).commit("group", "load", {0: 7})
        first.stop()
        first.seeds = cluster.seeds
        first.restart()
        cluster.add()
        cluster.add()
        processes.wait_for(
            "three replicas", lambda: all(len(each.isrs) == 3 for each in places(cluster, "load"))
        )
        cluster.await_health()
        # Until it asks, the producer knows no other node.
        assert len(load.producer.list_topics(timeout=PATIENCE_S).brokers) == 3
        first.stop()
    assert Witness(cluster).committed("group", "load") == {0: 7}


def test_health_names_what_is_down_behind_and_leaderless(cluster: Cluster) -> None:
    first, _, third = cluster.nodes
    topics = [
        NewTopic("lone", 1, replica_assignment=[[3]]),
        NewTopic("safe", 1, replica_assignment=[[1, 2, 3]]),
    ]
    admin = Witness(cluster).admin
    for created in admin.create_topics(topics).values():
        created.result()
    cluster.await_health()
    assert json.loads(first.cli("cluster", "health", "--format", "json"))["healthy"]

    third.kill()
    cluster.processes.wait_for("the loss to show", lambda: first.status()["behind"])
    asked = first.begin("cluster", "health", "--format", "json")
    assert asked.child.wait(PATIENCE_S) == 1
    health = json.loads(asked.output.read_text())
    assert (health["nodes_not_up"], health["leaderless"], health["behind"]) == ([3], 1, 1)
    troubled = {each["topic"]: sorted(each["in_sync"]) for each in health["troubled"]}
    assert troubled == {"lone": [], "safe": [1, 2]}


def test_replicas_are_spread_over_racks(processes: Processes) -> None:
    cluster = Cluster(processes, size=1, settings={"broker.rack": "a"})
    (first,) = cluster.nodes
    first.stop()
    first.seeds = cluster.seeds
    first.restart()
    for rack in "abb":
        cluster.add({"broker.rack": rack})
    assert column(first, "rack") == {1: "a", 2: "a", 3: "b", 4: "b"}
    first.cli("topic", "create", "t", "-p", "8", "-r", "2")
    assert {tuple(sorted(node > 2 for node in each.replicas)) for each in places(cluster, "t")} == {
        (False, True)
    }
    assert column(first, "replicas") == {1: 4, 2: 4, 3: 4, 4: 4}


def test_kafkas_tools_reassign_replicas_and_elect_leaders(processes: Processes) -> None:
    cluster = Cluster(processes, settings={"auto.leader.rebalance.enable": "false"})
    kafka, witness = Tools(cluster), Witness(cluster)
    witness.admin.create_topics([NewTopic("t", 1, replica_assignment=[[1, 2]])])["t"].result()
    written = [f"{number}{'x' * 5000}" for number in range(2000)]
    witness.write("t", [Record(1, value=each) for each in written])

    plan = {"version": 1, "partitions": [{"topic": "t", "partition": 0, "replicas": [3, 2]}]}
    (processes.folder / "plan.json").write_text(json.dumps(plan))
    reassign = "reassign-partitions @ --reassignment-json-file plan.json"
    kafka(f"{reassign} --execute --throttle 1000")
    assert "t-0: replicas: 3,2,1. adding: 3. removing: 1." in kafka("reassign-partitions @ --list")
    kafka(f"{reassign} --cancel")
    cluster.await_health()
    assert places(cluster, "t")[0].replicas == [1, 2]

    kafka(f"{reassign} --execute")
    cluster.await_health()
    assert "Reassignment of partition t-0 is completed" in kafka(f"{reassign} --verify")
    assert places(cluster, "t")[0].replicas == [3, 2]

    plan["partitions"] = [{"topic": "t", "partition": 0, "replicas": [2, 3]}]
    (processes.folder / "plan.json").write_text(json.dumps(plan))
    kafka(f"{reassign} --execute")
    assert places(cluster, "t")[0].leader == 3
    assert "Successfully completed" in kafka(
        "leader-election @ --election-type preferred --all-topic-partitions"
    )
    assert places(cluster, "t")[0].leader == 2
    assert values(cluster, "t") == written


def test_a_deleted_key_stays_deleted_on_a_replica_that_missed_its_tombstone(processes: Processes) -> None:
    settings = {"log.cleaner.backoff.ms": 50, "auto.leader.rebalance.enable": "false"}
    cluster = Cluster(processes, settings=settings)
    witness, away = Witness(cluster), cluster.nodes[2]
    config = {"cleanup.policy": "compact", "segment.ms": "50", "delete.retention.ms": "0"}
    topic = NewTopic(
        "t", 1, replica_assignment=[[1, 3, 2]], config=config | {"min.cleanable.dirty.ratio": "0"}
    )
    witness.admin.create_topics([topic])["t"].result()
    witness.write("t", [Record(key="gone", value="1"), Record(key="kept", value="1")])
    cluster.await_health()
    away.stop()
    witness.producer.produce("t", None, b"gone")

    def keys() -> set[str]:
        witness.write("t", [Record(key="filler", value="1")])
        return {each.record.key for each in witness.read("t")}

    processes.wait_for("the tombstone to go", lambda: "gone" not in keys())
    away.restart()
    cluster.await_health()
    cluster.nodes[0].stop()
    assert places(cluster, "t")[0].leader == 3
    assert {each.record.key for each in witness.read("t")} == {"kept", "filler"}


def test_a_topic_that_was_made_anew_has_no_old_records_on_a_node_that_was_away(cluster: Cluster) -> None:
    witness, away = Witness(cluster), cluster.nodes[2]

    def create_with(value: str) -> None:
        witness.admin.create_topics([NewTopic("t", 1, replica_assignment=[[3, 1, 2]])])["t"].result()
        Witness(cluster).write("t", [Record(value=value)])

    create_with("old")
    away.kill()
    cluster.nodes[0].cli("topic", "delete", "t")
    create_with("new")
    away.restart()
    cluster.processes.wait_for("its return to lead", lambda: places(cluster, "t")[0].leader == 3)
    assert values(cluster, "t") == ["new"]


def test_a_node_of_another_cluster_is_kept_out(cluster: Cluster) -> None:
    stranger = Node(cluster.processes, 4, {})
    stranger.restart()
    stranger.stop()
    stranger.seeds = cluster.seeds
    stranger.restart()
    cluster.processes.wait_for(
        "its complaint", lambda: "belongs to another cluster" in stranger.process.errors.read_text()
    )
    assert list(column(cluster.nodes[0], "state")) == [1, 2, 3]
