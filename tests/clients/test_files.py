"""Jobs write files that other programs read, and read theirs."""

import json
import os
import time
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import duckdb
import fastavro
import pytest

import installs
from examples.scratch import Node, RefusedError
from jobs import BOUNDED, EVERY_TYPE, EVERY_VALUE, causes, crash, topic, values, wait_until, write
from processes import Processes, free_port

FORMATS = ["json", "csv", "avro", "parquet"]
TYPED = {
    **EVERY_VALUE,
    "price": Decimal("-1234.56"),
    "data": b"\x00\xff\n",
    "born": date(1969, 7, 20),
    "clock": time_of_day(23, 59, 58, 125_000),
    "wall": datetime(2026, 1, 31, 12, 0, 0, 123_456),
    "instant": datetime(2026, 1, 31, 12, 0, 0, 250_000, UTC),
}


def folder(
    columns: str, format_name: str, path: object = "out", partition: str = "", options: str = ""
) -> str:
    return f"""CREATE TABLE files ({columns}) {partition and f"PARTITIONED BY ({partition})"}
        WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format_name}'{options});"""


def store(node: Node, columns: str, table: str, rows: list[Any]) -> None:
    write(node, "source", rows)
    node.deploy(
        "store",
        topic("source", columns, BOUNDED) + table + "INSERT INTO files SELECT * FROM source",
        "--wait",
    )


def load(node: Node, columns: str, table: str) -> list[Any]:
    node.deploy("load", topic("loaded", columns) + table + "INSERT INTO loaded SELECT * FROM files", "--wait")
    return values(node, "loaded")


def visible(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("[!._]*") if path.is_file())


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_job_reads_back_what_one_wrote(node: Node, format_name: str) -> None:
    simple = {name: value for name, value in EVERY_VALUE.items() if not isinstance(value, list | dict)}
    row, types = (
        (simple, EVERY_TYPE.split(", tags")[0]) if format_name == "csv" else (EVERY_VALUE, EVERY_TYPE)
    )
    rows = [{"k": key, **row} for key in ("../a=b%", None, "ü x")]
    table = folder(f"k STRING, {types}", format_name, partition="k")
    store(node, f"k STRING, {types}", table, rows)
    names = [path.parent.name for path in visible(node.files)]
    assert names == ["k=..%2Fa%3Db%25", "k=__DEFAULT_PARTITION__", "k=ü x"]
    assert load(node, f"k STRING, {types}", table) == rows


def test_fastavro_reads_the_logical_types(node: Node) -> None:
    store(node, EVERY_TYPE, folder(EVERY_TYPE, "avro"), [EVERY_VALUE, {}])
    (file,) = visible(node.files)
    with file.open("rb") as opened:
        assert list(fastavro.reader(opened)) == [TYPED, dict.fromkeys(TYPED)]


def test_duckdb_reads_the_logical_types(node: Node) -> None:
    store(node, EVERY_TYPE, folder(EVERY_TYPE, "parquet"), [EVERY_VALUE])
    rows = duckdb.read_parquet(f"{node.files}/out/*.parquet")
    assert str(rows.types[rows.columns.index("instant")]) == "TIMESTAMP WITH TIME ZONE"
    expected = {**TYPED, "instant": 1_769_860_800_250}
    assert rows.project("* REPLACE (epoch_ms(instant) AS instant)").fetchall() == [tuple(expected.values())]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_a_job_reads_avro_that_fastavro_wrote(node: Node, codec: str) -> None:
    fields = [
        {"name": "unused", "type": {"type": "fixed", "name": "pair", "size": 2}},
        {"name": "n", "type": "int"},
        {"name": "suit", "type": {"type": "enum", "name": "suit", "symbols": ["hearts", "spades"]}},
    ]
    (node.files / "out").mkdir(parents=True)
    with (node.files / "out/a.avro").open("wb") as file:
        rows = ({"unused": b"ab", "n": n, "suit": "spades"} for n in range(20_000))
        fastavro.writer(file, {"type": "record", "name": "card", "fields": fields}, rows, codec)
    columns = "suit STRING, n BIGINT, absent INT"
    expected = [{"suit": "spades", "n": n, "absent": None} for n in range(20_000)]
    assert load(node, columns, folder(columns, "avro")) == expected


@pytest.mark.parametrize("codec", ["snappy", "zstd", "gzip"])
def test_a_job_reads_parquet_that_duckdb_wrote(node: Node, codec: str) -> None:
    node.files.mkdir(exist_ok=True)
    rows = "SELECT range::int AS n, range % 2 AS half, [range] AS list FROM range(5000)"
    duckdb.execute(f"COPY ({rows}) TO '{node.files}/out' (FORMAT parquet, CODEC {codec}, PARTITION_BY half)")
    columns = "n BIGINT, half INT, list ARRAY<INT>"
    loaded = load(node, columns, folder(columns, "parquet", partition="half"))
    assert sorted(loaded, key=lambda row: row["n"]) == [
        {"n": n, "half": n % 2, "list": [n]} for n in range(5000)
    ]


def test_lines_are_read_as_people_save_them(node: Node) -> None:
    (node.files / "out").mkdir(parents=True)
    (node.files / "out/a.csv").write_bytes('\ufeff1,"two\r\nlines"\r\n\r\noops,x\r\n3,last'.encode())
    (node.files / "out/_SUCCESS").write_text("4,hidden")
    columns = "n INT, t STRING"
    assert load(node, columns, folder(columns, "csv")) == [
        {"n": 1, "t": "two\r\nlines"},
        {"n": 3, "t": "last"},
    ]
    assert len(causes(node, "load")) == 1


@pytest.mark.parametrize("format_name", ["avro", "parquet"])
def test_a_file_of_another_format_fails_the_job_and_is_named(node: Node, format_name: str) -> None:
    (node.files / "out").mkdir(parents=True)
    (node.files / "out/notes.txt").write_text("these are notes, and no rows")
    with pytest.raises(RefusedError, match=r"job load failed: file notes\.txt"):
        load(node, "n INT", folder("n INT", format_name))


def test_files_roll_by_size_and_hold_each_row_once_through_kills(node: Node) -> None:
    node.run("topic", "create", "source")
    table = folder(
        "n INT, k INT", "parquet", partition="k", options=", 'sink.rolling-policy.file-size' = '16 kb'"
    )
    node.deploy("store", topic("source", "n INT") + table + "INSERT INTO files SELECT n, n % 3 FROM source")
    for turn in range(8):
        write(node, "source", ({"n": n} for n in range(turn * 20_000, (turn + 1) * 20_000)))
        time.sleep(turn / 50)
        crash(node)
    node.run("job", "drain", "store")
    rows = duckdb.read_parquet(f"{node.files}/out/*/*", hive_partitioning=True)
    assert rows.aggregate("count(*), count(DISTINCT n), bool_and(n % 3 = k)").fetchall() == [
        (160_000, 160_000, True)
    ]
    assert len(visible(node.files)) > 30
    assert list(node.files.rglob(".*")) == []

    node.deploy("load", topic("loaded", "n INT") + table + "INSERT INTO loaded SELECT n FROM files")
    for turn in range(4):
        time.sleep(turn / 20)
        crash(node)
    node.run("job", "drain", "load")
    assert sorted(row["n"] for row in values(node, "loaded")) == list(range(160_000))


def test_files_roll_by_time_and_a_folder_that_cannot_be_named_is_a_dead_letter(node: Node) -> None:
    write(node, "source", [{"n": 1, "k": "x" * 300}, {"n": 2, "k": "a"}])
    options = ", 'sink.rolling-policy.rollover-interval' = '200 ms'"
    tables = topic("source", "n INT, k STRING") + folder(
        "n INT, k STRING", "json", partition="k", options=options
    )
    node.deploy("store", tables + "INSERT INTO files SELECT * FROM source")
    wait_until(lambda: [file.read_text() for file in visible(node.files)], ['{"n":2}\n'])
    assert "255 bytes" in causes(node, "store")[0]


def test_no_path_leads_out_of_the_folder_for_files(node: Node, tmp_path: Path) -> None:
    (tmp_path / "rows.json").write_text('{"n": 1}')
    node.files.mkdir(exist_ok=True)
    (node.files / "link").symlink_to(tmp_path)
    for path in (
        tmp_path,
        tmp_path.as_uri(),
        "..",
        "new/../../x",
        "link",
        "link/new",
        f"{node.files}-beside",
    ):
        for job in (
            lambda table: load(node, "n INT", table),
            lambda table: store(node, "n INT", table, [{}]),
        ):
            with pytest.raises(RefusedError, match="--files-dir"):
                job(folder("n INT", "json", path))
    assert [path.name for path in tmp_path.iterdir()] == ["rows.json"]


def test_s3_takes_small_and_large_files_and_gives_them_back(node: Node, processes: Processes) -> None:
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{name}.port={port}" for name, port in ports.items()]
    flags += [f"-{name}.port.grpc={free_port()}" for name in ports]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}
    processes.start(
        "weed", [installs.seaweedfs(), "server", "-dir=.", "-s3", "-master.telemetry=false", *flags], **keys
    )

    def filer(path: str, method: str = "GET") -> bytes | None:
        request = Request(f"http://127.0.0.1:{ports['filer']}/buckets/lake/{path}", method=method)
        request.add_header("Accept", "application/json")
        try:
            with urlopen(request, timeout=10) as response:
                return bytes(response.read())
        except OSError:
            return None

    processes.wait_for("the bucket", lambda: filer("", "POST") or filer(""))
    node.environment |= {**keys, "AWS_ENDPOINT": f"http://127.0.0.1:{ports['s3']}", "AWS_ALLOW_HTTP": "true"}
    crash(node)
    columns = "t STRING, k STRING"
    table = folder(columns, "json", "s3://lake/out", "k")
    rows = [{"t": os.urandom(50_000).hex(), "k": "large"} for _ in range(100)] + [{"t": "x", "k": "small/ü"}]

    def is_served() -> bool:
        try:
            job = topic("numbers", columns) + table + "INSERT INTO files SELECT * FROM numbers"
            return bool(node.deploy("probe", job, "--dry-run"))
        except RefusedError:
            return False

    node.run("topic", "create", "numbers")
    processes.wait_for("the S3 port", is_served)
    store(node, columns, table, rows)
    (entry,) = json.loads(filer("out/k=large/") or "")["Entries"]
    lines = (filer(f"out/k=large/{Path(entry['FullPath']).name}") or b"").splitlines()
    assert [json.loads(line)["t"] for line in lines] == [row["t"] for row in rows[:-1]]
    assert load(node, columns, table) == rows

    def archive(action: str) -> None:
        command = [os.environ["LOGMILL_BIN"], action, "s3://lake/backup", "--admin", node.http]
        processes.start(action, command, **node.environment).result()

    archive("backup")
    node.run("job", "delete", "store", "load")
    node.run("topic", "delete", *(each["topic"] for each in node.ask("topic", "list")))
    archive("restore")
    assert values(node, "loaded") == rows
