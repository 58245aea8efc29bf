"""The examples equal a batch computation of their input, after kills of the node and of Postgres."""

import os
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import duckdb
import fastavro
import pytest

from examples import sensors, word_count
from examples.scratch import Node, Postgres
from jobs import Feed, crash, records, wait_until
from processes import Processes

START_MS = (int(time.time()) // 3600 - 1) * 3_600_000


def with_kills(node: Node, database: Postgres) -> Feed:
    def feed(topic: str, turns: Iterable[list[Any]]) -> None:
        for turn, part in enumerate(turns):
            node.produce(topic, part)
            time.sleep(turn % 4 / 10)
            if turn % 2:
                crash(node)
            else:
                database.kill()
                database.start()

    return feed


def window_of(seconds: float, size: int) -> str:
    return datetime.fromtimestamp(seconds // size * size, UTC).replace(tzinfo=None).isoformat()


def test_word_count(node: Node, database: Postgres) -> None:
    check_word_count(node, database, with_kills(node, database))


def check_word_count(node: Node, database: Postgres, feed: Feed) -> None:
    chance = Random(1)
    turns = [[word_count.order(chance, START_MS + 5000 * turn + n) for n in range(5000)] for turn in range(8)]
    word_count.deploy(node, database)
    feed("orders", turns)
    expected = Counter(
        (window_of(datetime.fromisoformat(order["value"]["placed"]).timestamp(), 5), word)
        for turn in turns
        for order in turn
        for word in order["value"].get("note", "").replace("İ", "i").lower().split()
    )

    def stored() -> dict[tuple[str, str], int]:
        return {(start, word): count for start, word, count in database.rows("TABLE word_counts")}

    # The empty partition holds nothing back once it is idle.
    wait_until(stored, {key: n for key, n in expected.items() if key[0] < window_of(START_MS / 1000 + 25, 5)})
    node.run("job", "drain", "word-count")
    assert stored() == expected


def test_sensors_live_and_from_the_archive(node: Node, database: Postgres) -> None:
    check_sensors(node, database, with_kills(node, database))


def check_sensors(node: Node, database: Postgres, feed: Feed) -> None:
    chance = Random(1)
    turns = [list(sensors.readings(chance, START_MS + 20_000 * turn, 12_000)) for turn in range(8)]
    sensors.prepare(node)
    sensors.deploy(node, database, "live")
    feed("readings", turns)
    node.run("job", "drain", "live")
    sensors.deploy(node, database, "backfill", "--wait")

    sent = [record for turn in turns for record in turn]
    valid = [record for record in sent if record["value"]["temperature"] <= 150]
    minutes, highest = defaultdict(list), defaultdict[str, dict[str, float]](dict)
    for record in {record["value"]["id"]: record for record in valid}.values():
        device, temperature, taken = (
            record["value"].get(name) for name in ("deviceId", "temperature", "eventTs")
        )
        seconds = datetime.fromisoformat(taken).timestamp() if taken else record["timestamp"] / 1000
        region = sensors.region_of(int(device[1:]))
        minutes[window_of(seconds, 60), device, region].append(temperature)
        highest[region][device] = max(temperature, highest[region].get(device, temperature))
    expected = sorted((*key, len(each), min(each), max(each), fmean(each)) for key, each in minutes.items())
    hottest = sorted(
        (region, place, *entry)
        for region, devices in highest.items()
        for place, entry in enumerate(sorted(devices.items(), key=lambda each: (-each[1], each[0]))[:3], 1)
    )

    columns = "device, region, readings, lowest, highest, mean"
    for run in ("live", "backfill"):
        in_parquet = f"""SELECT strftime(window_start, '%Y-%m-%dT%H:%M:%S'), {columns}
                         FROM '{node.files}/{run}/*/*.parquet'
                         QUALIFY rank() OVER (PARTITION BY window_start, device ORDER BY pane DESC) = 1"""
        in_postgres = f"SELECT window_start, {columns} FROM {run}.per_minute"
        for rows in (sorted(database.rows(in_postgres)), sorted(duckdb.execute(in_parquet).fetchall())):
            assert [row[:-1] for row in rows] == [row[:-1] for row in expected]
            assert [row[-1] for row in rows] == pytest.approx([row[-1] for row in expected])
        assert sorted(database.rows(f"TABLE {run}.hottest")) == hottest
    assert ("LATE",) in database.rows("SELECT DISTINCT timing FROM live.per_minute")
    assert len(records(node, "live.dead-letter")) == len(sent) - len(valid) > 0

    archived: list[Any] = []
    for path in (node.files / "archive").glob("day=*/*"):
        with path.open("rb") as file:
            archived.extend(fastavro.reader(file))
    assert sorted(row["id"] for row in archived) == sorted(record["value"]["id"] for record in valid)


def start(processes: Processes, *arguments: str) -> Any:
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "LOGMILL_BIN": os.environ["LOGMILL_BIN"]}
    return processes.start("example", [sys.executable, "-m", *arguments], **environment)


def test_word_count_starts_with_one_command(processes: Processes) -> None:
    example = start(processes, "examples.word_count")
    try:
        processes.wait_for("a window", lambda: "çilek" in example.output.read_text())
    finally:
        processes.stop(example, signal.SIGINT)
    assert example.child.returncode == 0


def test_sensors_starts_with_one_command(processes: Processes) -> None:
    live, backfill = start(processes, "examples.sensors", "--seconds=1").result().split("The backfill")
    hottest = backfill[backfill.index(" region | place") :]
    assert "north" in hottest
    assert hottest.strip() in live
