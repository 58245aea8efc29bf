"""Jobs, transforms and the registry on three nodes, which are killed and paused under load."""

import json
import signal
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import pytest

from examples.scratch import Node, Postgres, RefusedError
from job_cluster import JobCluster
from jobs import jdbc, topic, values, wait_until, write
from test_examples import check_sensors, check_word_count
from test_registry import avro, registry
from test_transforms import check_transforms

START_MS = 1_750_000_000_000
EVENTS = topic(
    "events",
    "k INT, v INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts",
    ", 'scan.watermark.idle-timeout' = '1 h'",
)
SUMS = f"""{EVENTS} {topic("sums", "k INT, ms BIGINT, total BIGINT, kinds BIGINT")}
    CREATE TABLE counts (k INT PRIMARY KEY NOT ENFORCED, n BIGINT)
      WITH ('connector' = 'upsert-kafka', 'topic' = 'counts', 'key.format' = 'json', 'value.format' = 'json');
    {topic("peaks", "k INT, ms BIGINT, peak INT")}
    INSERT INTO sums SELECT k, MIN(ms), SUM(CAST(60 / v AS BIGINT)), COUNT(DISTINCT v)
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    GROUP BY k, window_start, window_end;
    INSERT INTO peaks SELECT k, MIN(ms), MAX(v)
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    GROUP BY k, window_start, window_end;
    INSERT INTO counts SELECT k, COUNT(*) FROM events GROUP BY k"""


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[JobCluster]:
    started = JobCluster(tmp_path)
    try:
        started.wait_until_ready()
        yield started
    finally:
        started.kill()
        for number, node in started.nodes.items():
            print(f"==> node {number}\n{node.log.read_text()[-4000:]}")


def on(workers: int) -> str:
    return f"SET 'parallelism.default' = '{workers}';"


def status(node: Node, name: str) -> Any:
    return node.ask("job", "status", name)


def test_word_count_outlives_each_node(cluster: JobCluster, database: Postgres) -> None:
    check_word_count(cluster, database, cluster.feed)


def test_sensors_on_four_workers_outlive_each_node(cluster: JobCluster, database: Postgres) -> None:
    cluster.settings = on(4)
    check_sensors(cluster, database, cluster.feed)


def test_transforms_outlive_each_node(cluster: JobCluster) -> None:
    check_transforms(cluster, cluster.feed)


def test_a_job_is_rescaled_from_1_to_4_to_2_under_load(cluster: JobCluster) -> None:
    cluster.run("topic", "create", "events", "-p", "6")
    cluster.deploy("sums", SUMS)
    chance, sent = Random(3), list[Any]()

    def part() -> list[Any]:
        """Half the records have one key, and a few are late or fail."""
        for _ in range(4000):
            ms = START_MS + 5 * len(sent) - (15_000 if chance.random() < 0.02 else 0)
            value = {"k": chance.choice([0, chance.randrange(300)]), "v": chance.randrange(40), "ms": ms}
            sent.append({"partition": chance.randrange(6), "value": value})
        return sent[-4000:]

    def turns() -> Iterator[list[Any]]:
        for workers in (4, 4, 2):
            cluster.produce_through("events", part(), partial(cluster.deploy, "sums", on(workers) + SUMS))
            assert status(cluster, "sums")["parallelism"] == workers
            yield from (part() for _ in range(2))

    cluster.feed("events", turns())
    cluster.run("job", "drain", "sums")

    windows, watermarks, late = dict[Any, list[Any]](), dict[int, int](), []
    for record in sent:
        value, watermark = record["value"], watermarks.get(record["partition"], 0)
        if value["ms"] // 10_000 * 10_000 + 9_999 <= watermark:
            late.append(value)
        else:
            windows.setdefault((value["k"], value["ms"] // 10_000), []).append(value)
        watermarks[record["partition"]] = max(watermark, value["ms"])

    def rows(name: str) -> Counter[Any]:
        return Counter(tuple(row.values()) for row in values(cluster, name))

    def column(name: str, window: list[Any]) -> list[int]:
        return [value[name] for value in window]

    sound = [kept for window in windows.values() if (kept := [value for value in window if value["v"]])]
    assert rows("sums") == Counter(
        (w[0]["k"], min(column("ms", w)), sum(60 // v for v in column("v", w)), len(set(column("v", w))))
        for w in sound
    )
    peaks = ((w[0]["k"], min(column("ms", w)), max(column("v", w))) for w in windows.values())
    assert rows("peaks") == Counter(peaks)
    assert rows("sums.late") == Counter(tuple(value.values()) for value in late)
    failing = (record["value"] for record in sent if record["value"]["v"] == 0)
    assert rows("sums.dead-letter") == Counter(tuple(value.values()) for value in failing)
    updates = dict[int, list[int]]()
    for row in values(cluster, "counts"):
        updates.setdefault(row["k"], []).append(row["n"])
    totals = Counter(record["value"]["k"] for record in sent)
    assert updates == {key: list(range(1, total + 1)) for key, total in totals.items()}


def test_a_job_follows_the_leaders_of_its_input(cluster: JobCluster) -> None:
    copy = f"{topic('events', 'v INT')} {topic('copies', 'v INT')} INSERT INTO copies SELECT * FROM events"
    cluster.run("topic", "create", "events", "-p", "1")
    cluster.run("topic", "create", "wide", "-p", "6")

    def leaders(name: str) -> list[int]:
        return [each.leader for each in cluster.producer().list_topics(name).topics[name].partitions.values()]

    elsewhere = next(node for number, node in cluster.nodes.items() if number not in leaders("events"))
    elsewhere.deploy("narrow", copy)
    cluster.deploy("wide", on(3) + copy.replace("events", "wide"))
    wait_until(lambda: [status(cluster, "narrow")["node"]] == leaders("events"))
    wait_until(lambda: {each["node"] for each in status(cluster, "wide")["workers"]} == set(leaders("wide")))
    cluster.produce("wide", ({"partition": n % 6, "value": {"v": n, "pad": " " * 500}} for n in range(6000)))
    wait_until(lambda: status(cluster, "wide")["records_in"], 6000)
    assert all(each["records_read"] > 0 for each in status(cluster, "wide")["workers"])

    cluster.strike(leaders("events")[0], signal.SIGTERM)
    write(cluster, "events", [{"v": -1}])
    wait_until(cluster.laggards, [])
    wait_until(lambda: [status(cluster, "narrow")["node"]] == leaders("events"))
    assert sorted(row["v"] for row in values(cluster, "copies")) == list(range(-1, 6000))


def test_every_node_answers_alike(cluster: JobCluster) -> None:
    nodes = list(cluster.nodes.values())
    cluster.run("topic", "create", "events", "-p", "3")
    with ThreadPoolExecutor() as pool:
        deployments = list(pool.map(lambda node: node.deploy("sums", on(2) + SUMS), nodes))
    assert sorted(each["updated"] for each in deployments) == [False, True, True]
    write(cluster, "events", ({"k": 1, "v": v, "ms": START_MS} for v in range(3)))
    wait_until(lambda: status(cluster, "sums")["records_in"], 3)

    for node in nodes:
        node.run("job", "pause", "sums")
        assert [[job["state"] for job in each.ask("job", "list")] for each in nodes] == [["paused"]] * 3
        assert node.ask("job", "replay", "sums")["replayed"] == 1
        node.run("job", "resume", "sums")
        assert [status(each, "sums")["state"] for each in nodes] == ["running"] * 3
        assert "behind an exchange" in node.run("job", "explain", "sums")
        with pytest.raises(RefusedError, match=r"sums\.sql:1:1"):
            node.deploy("sums", "WRONG")
    snapshot = nodes[0].ask("job", "snapshot", "sums")["snapshot"]
    nodes[1].run("job", "delete", "sums")
    for node in nodes:
        with pytest.raises(RefusedError, match="there is no job"):
            status(node, "sums")
    nodes[2].deploy("again", on(3) + SUMS, f"--from-snapshot={snapshot}")
    nodes[0].run("job", "drain", "again")
    assert values(cluster, "sums") == [{"k": 1, "ms": START_MS, "total": 90, "kinds": 2}]


def test_schemas_that_are_registered_on_all_nodes_at_once_get_one_id_each(cluster: JobCluster) -> None:
    nodes = list(cluster.nodes.values())

    def register(number: int) -> int:
        schema = avro({"name": f"f{number}", "type": "int", "default": 0})
        return int(registry(nodes[number % 3]).register_schema("items", schema))

    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(register, range(18)))
    assert sorted(ids) == list(range(1, 19))
    cluster.strike(1, signal.SIGKILL)
    for node in nodes[1:]:
        assert registry(node).get_versions("items") == list(range(1, 19))
        names = [json.loads(registry(node).get_schema(each).schema_str)["fields"][0]["name"] for each in ids]
        assert names == [f"f{number}" for number in range(18)]


def test_a_paused_owner_keeps_no_lock_in_postgres(cluster: JobCluster, database: Postgres) -> None:
    database.run("""CREATE TABLE copies (v int);
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE INSERT ON copies FOR EACH ROW EXECUTE FUNCTION slow()""")
    cluster.run("topic", "create", "events", "-p", "3")
    copy = f"{topic('events', 'v INT')} {jdbc(database, 'copies', 'v INT')}"
    cluster.deploy("copy", copy + "INSERT INTO copies SELECT * FROM events")
    owner = status(cluster, "copy")["node"]
    write(cluster, "events", [{"v": 1}])
    wait_until(lambda: database.rows("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), [(1,)])
    cluster.strike(owner, signal.SIGSTOP)
    wait_until(lambda: database.rows("TABLE copies"), [(1,)])
    cluster.revive(owner)
    write(cluster, "events", [{"v": 2}])
    cluster.run("job", "drain", "copy")
    assert sorted(database.rows("TABLE copies")) == [(1,), (2,)]
