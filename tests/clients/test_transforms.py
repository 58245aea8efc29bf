"""Transforms and SQL functions, in modules that real compilers and SDKs build."""

import json
import os
import random
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

import installs
from examples.scratch import LOGMILL, Node, RefusedError, output_of
from jobs import BOUNDED, Feed, causes, crash, records, topic, values, wait_until, write

START_MS = 1_750_000_000_000


def deploy(node: Node, name: str, module: Path, *flags: str) -> None:
    node.run("transform", "deploy", f"--file={module}", f"--name={name}", "--from-offset=+0", *flags)


def wait_until_read(node: Node, name: str, count: int) -> None:
    wait_until(lambda: node.ask("job", "status", name)["records_in"], count)


def contents(node: Node, name: str) -> list[Any]:
    parts = ["partition", "key", "value", "headers", "timestamp"]
    found = [[record.get(part) for part in parts] for record in records(node, name)]
    return sorted(found, key=lambda record: record[0])


@pytest.mark.parametrize("language", ["rust", "go"])
def test_modules_for_redpanda_run_unchanged(node: Node, language: str) -> None:
    node.run("topic", "create", "in", "-p", "2")
    module = installs.rust_module("redpanda") if language == "rust" else installs.go_module()
    deploy(node, "copy", module, "-i", "in", "-o", "out", "-o", "notes", "--var", "GREETING=grüß dich")
    headers = [{"key": "h", "value": "1"}, {"key": "h", "value": None}]
    sent: list[dict[str, Any]] = [
        {"key": "a", "value": "x" * 500_000, "headers": headers},
        {"value": "poison"},
        {"key": "gone", "value": None},
        {"value": "ç"},
    ]
    node.produce(
        "in", ({**each, "partition": n % 2, "timestamp": START_MS + n} for n, each in enumerate(sent))
    )
    wait_until_read(node, "copy", 4)
    assert contents(node, "out") == [record for record in contents(node, "in") if record[2] != "poison"]
    notes = [f"grüß dich in {START_MS + n}" for n in (0, 2, 3)]
    assert [record[1:3] for record in contents(node, "notes")] == [
        ["a", notes[0]],
        ["gone", notes[1]],
        [None, notes[2]],
    ]
    assert ["it is poison" in cause for cause in causes(node, "copy")] == [True]
    assert all(note in node.run("transform", "logs", "copy", "--since=1h") for note in notes)


def test_transforms_equal_a_batch_computation_through_kills_and_new_deploys(node: Node) -> None:
    def feed(topic: str, turns: Iterable[list[Any]]) -> None:
        for part in turns:
            node.produce(topic, part)
            crash(node)

    check_transforms(node, feed)


def check_transforms(node: Node, feed: Feed) -> None:
    node.run("topic", "create", "in", "-p", "3")
    modules = {name: installs.rust_module(name) for name in ["upper", "tally", "silent-sensor"]}
    chance, rounds, size = random.Random(7), 6, 1500
    sent = [
        (n, chance.randrange(40), chance.choices(["a", "b", "c", "poison"], [30, 30, 30, 1])[0])
        for n in range(rounds * size)
    ]

    def turns() -> Iterator[list[Any]]:
        for done in range(rounds):
            workers = f"--parallelism={[1, 4, 2][done // 2]}"
            flags = {
                "upper": ["-o", "upper", workers],
                "tally": ["-o", "tally,fired"],
                "silent-sensor": ["-o", "alerts", "--var=SILENCE_MS=150", "--keyed", workers],
            }
            if done % 2 == 0:
                for name, module in modules.items():
                    deploy(node, name, module, "-i", "in", "--watermark-delay=1m", *flags[name])
            yield [
                {
                    "key": str(key),
                    "partition": key % 3,
                    "value": word,
                    "timestamp": START_MS + n,
                    "headers": [{"key": "id", "value": str(n)}],
                }
                for n, key, word in sent[done * size :][:size]
            ]

    feed("in", turns())
    sound = [each for each in sent if each[2] != "poison"]
    wait_until(lambda: len(records(node, "fired")) >= len(sound))
    for name in modules:
        node.run("job", "drain", name)

    assert contents(node, "upper") == [
        [*record[:2], record[2].upper(), *record[3:]] for record in contents(node, "in")
    ]
    assert sorted((int(each["key"]), each["value"]) for each in records(node, "fired")) == [
        (n, "soon") for n, _, _ in sound
    ]
    assert causes(node, "tally") == ["it is poison"] * (len(sent) - len(sound))
    words, expected = defaultdict(list), []
    for n, key, word in sound:
        words[key].append(word)
        counts = "".join(f"{word}{count}" for word, count in sorted(Counter(words[key]).items()))
        expected.append((START_MS + n, f"{counts} {''.join(words[key][(len(words[key]) - 1) // 3 * 3 :])}"))
    assert sorted((each["timestamp"], each["value"]) for each in records(node, "tally")) == expected
    # The watermark stays behind every reading until the drain, so each sensor falls silent once.
    latest = {str(key): START_MS + n for n, key, _ in sent}
    assert sorted((each["sensor"], each["silent_since_ms"]) for each in values(node, "alerts")) == sorted(
        latest.items()
    )


def test_the_examples_work_as_a_chain(node: Node) -> None:
    node.run("topic", "create", "lines")
    deploy(node, "once", installs.rust_module("drop-repeats"), "-i", "lines", "-o", "new")
    deploy(node, "redact", installs.rust_module("redact"), "-i", "new", "-o", "safe", "--var", "FIELD=who")
    deploy(node, "route", installs.rust_module("route"), "-i", "safe", "-o", "rest", "errors")
    assert node.ask("transform", "pause", "route")["state"] == "paused"
    levels = ["info", "debug", "error", "error"]
    node.produce("lines", ({"key": level, "value": {"level": level, "who": "me"}} for level in levels))
    wait_until_read(node, "redact", 3)
    listed = [(each["name"], each["state"], each["records_in"]) for each in node.ask("transform", "list")]
    assert listed == [("once", "running", 4), ("redact", "running", 3), ("route", "paused", 0)]
    node.run("transform", "resume", "route")
    wait_until_read(node, "route", 3)
    assert values(node, "rest") == [{"level": "info", "who": "[redacted]"}]
    assert values(node, "errors") == [{"level": "error", "who": "[redacted]"}]
    node.run("transform", "delete", "once", "redact", "route")
    assert node.ask("transform", "list") == []


def function(name: str, file: str = "types.wasm") -> str:
    return f"CREATE FUNCTION my_{name} AS '{name}' LANGUAGE WASM USING '{file}';"


def test_sql_calls_functions_of_every_type(node: Node) -> None:
    shutil.copy(installs.rust_module("types"), node.folder)
    node.run("topic", "create", "given")
    write(node, "given", [{"n": 16, "s": "ç"}, {"n": 9}, {"s": "x"}])
    start = "".join(map(function, ["describe", "half", "root", "reversed", "answer"])) + topic(
        "given", "n INT, s STRING", BOUNDED
    )
    start += topic("results", "a STRING, b BIGINT, c DOUBLE, d BYTES, e INT") + "INSERT INTO results SELECT "
    calls = (
        "my_describe(n > 9, n, n, 0.5, s, x'01'), MY_HALF(n), my_root(n), my_reversed(x'0001'), my_answer()"
    )
    node.deploy("typed", f"{start} {calls} FROM given", "--wait")
    expected = [
        {"a": 'true 16 16 0.5 Some("ç") [1]', "b": 8, "c": 4, "d": "AQA=", "e": 42},
        {"a": "false 9 9 0.5 None [1]", "b": None, "c": 3, "d": "AQA=", "e": 42},
        {"a": None, "b": None, "c": None, "d": "AQA=", "e": 42},
    ]
    assert values(node, "results") == expected
    (node.folder / "given").write_text('{"n": 9}')
    assert (
        json.loads(
            node.run("job", "run", str(node.folder / "typed.sql"), f"--input=given={node.folder / 'given'}")
        )
        == expected[1]
    )

    for sql, cause in [
        (f"{start} my_half(s) FROM given", "argument 1 of MY_HALF must be BIGINT, not STRING"),
        (f"{start} my_half() FROM given", "takes 1 argument, not 0"),
        (function("nothing"), "it has no function `nothing`"),
        (function("half", "absent.wasm"), "1:55: 'absent.wasm' cannot be used: cannot read"),
        (function("half") * 2, "already a function"),
        (function("half").replace("my_half", "lower"), "LOWER is a built-in function"),
        ("CREATE FUNCTION f AS 'com.example.F' LANGUAGE JAVA", "must be WebAssembly"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            node.deploy("wrong", sql)


def test_a_row_that_a_function_fails_on_is_a_dead_letter(node: Node) -> None:
    node.run("topic", "create", "cards")
    sql = (
        function("luhn", str(installs.rust_module("functions")))
        + topic("cards", "card STRING")
        + topic("sound", "card STRING")
    )
    node.deploy("check", sql + "INSERT INTO sound SELECT card FROM cards WHERE my_luhn(card)")
    crash(node)
    write(node, "cards", ({"card": "x" if n % 5000 == 19 else str(n)} for n in range(10_000, 30_000)))
    wait_until_read(node, "check", 20_000)
    # One number in ten has the right check digit, and the four that were replaced do not.
    assert len(values(node, "sound")) == 2000
    assert causes(node, "check") == ["MY_LUHN failed: 'x' is not a digit"] * 4


def shell(node: Node, folder: Path, script: str) -> str:
    (folder / "bin").mkdir()
    (folder / "bin/logmill").symlink_to(LOGMILL[0])
    own = {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        "LOGMILL_BROKERS": node.brokers,
        "LOGMILL_ADMIN": node.http,
    }
    own["CARGO_TARGET_DIR"] = str(installs.CACHE / "projects")
    return output_of(["bash", "-euc", script], cwd=folder, env={**os.environ, **own}, timeout=600)


def test_the_manual_leads_from_init_to_a_stateful_transform(node: Node, tmp_path: Path) -> None:
    page = (installs.HERE / "../../docs/transforms.md").read_text().split("\n## ")[1]
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    steps = [
        f"cat > src/main.rs <<'END'\n{text}END" if kind == "rust" else text for kind, text in blocks[:-1]
    ]
    # Whoever runs the tests has installed the target, perhaps in another way.
    script = "\n".join(steps).replace("rustup target add", ":")
    assert shell(node, tmp_path, script).endswith(blocks[-1][1])


@pytest.mark.parametrize(("language", "check"), [("rust", "cargo test -q"), ("go", "go vet")])
def test_a_new_project_builds_and_runs_as_it_is(
    node: Node, tmp_path: Path, language: str, check: str
) -> None:
    script = f"""logmill transform init my-copy --language {language} && cd my-copy && {check}
        logmill transform build; logmill topic create in
        logmill transform deploy --file my-copy.wasm -i in -o out
        echo hello | logmill topic produce in; logmill topic consume out -n 1 --read-committed -f '%v'"""
    assert shell(node, tmp_path, script).endswith("hello")
