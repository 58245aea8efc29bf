"""What the tests of jobs share."""

import json
import time
from collections.abc import Callable, Iterable
from typing import Any

from examples.scratch import USER, Node, Postgres
from processes import PATIENCE_S

# Writes records to a topic, a part at a time, and makes trouble meanwhile.
Feed = Callable[[str, Iterable[list[Any]]], None]
BOUNDED = ", 'scan.bounded.mode' = 'latest-offset'"
# A column of every type, and a row of them as JSON.
EVERY_TYPE = """yes BOOLEAN, small SMALLINT, big BIGINT, fraction DOUBLE, price DECIMAL(12, 2), words STRING,
    data BYTES, born DATE, clock TIME(3), wall TIMESTAMP(6), instant TIMESTAMP_LTZ(3), tags ARRAY<STRING>,
    sizes MAP<STRING, INT>, place ROW<x INT, label STRING>"""
EVERY_VALUE = {
    "yes": True,
    "small": -7,
    "big": 2**62,
    "fraction": 0.1,
    "price": -1234.56,
    "words": "ç\t\\N\n\"'); --",
    "data": "AP8K",
    "born": "1969-07-20",
    "clock": "23:59:58.125",
    "wall": "2026-01-31 12:00:00.123456",
    "instant": "2026-01-31 12:00:00.25Z",
    "tags": ["a,b", None, 'q"\\'],
    "sizes": {"k": 1},
    "place": {"x": 1, "label": None},
}


def topic(name: str, columns: str, options: str = "", format_name: str = "json") -> str:
    return f"""CREATE TABLE {name} ({columns}) WITH ('connector' = 'kafka', 'topic' = '{name}',
        'format' = '{format_name}', 'scan.startup.mode' = 'earliest-offset'{options});"""


def jdbc(database: Postgres, name: str, columns: str, options: str = "") -> str:
    return f"""CREATE TABLE {name} ({columns}) WITH ('connector' = 'jdbc', 'url' = '{database.jdbc_url}',
        'table-name' = '{name}', 'username' = '{USER}',
        'password-env' = 'LOGMILL_SECRET_POSTGRES'{options});"""


def write(node: Node, name: str, values: Iterable[object]) -> None:
    node.produce(name, ({"value": value} for value in values))


def records(node: Node, name: str) -> list[Any]:
    lines = node.run("topic", "consume", name, "-o", ":end", "--read-committed")
    return [json.loads(line) for line in lines.splitlines()]


def values(node: Node, name: str) -> list[Any]:
    return [json.loads(record["value"]) for record in records(node, name)]


def causes(node: Node, job: str) -> list[str]:
    headers = (header for record in records(node, f"{job}.dead-letter") for header in record["headers"])
    return [header["value"] for header in headers if header["key"] == "logmill.error"]


def wait_until(probe: Callable[[], object], expected: object = True) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while (found := probe()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == expected


def error_of(node: Node, job: str) -> str:
    return str(node.ask("job", "status", job)["error"] or "")


def crash(node: Node) -> None:
    node.kill()
    node.start()
