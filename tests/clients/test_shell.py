"""`logmill sql` on a terminal."""

import os
import pty
import select
import subprocess

from confluent_kafka import Producer
from confluent_kafka.schema_registry.avro import AvroSerializer

from examples.scratch import Node
from jobs import write
from processes import INHERITED, PATIENCE_S
from test_registry import registry, value_of


def test_the_shell_proposes_a_table_and_outlasts_a_stopped_query_and_a_fault(node: Node) -> None:
    write(node, "orders", [{"id": 41}, {"id": 42}])
    terminal, own = pty.openpty()
    command = ["setsid", "--ctty", "--wait", os.environ["LOGMILL_BIN"], "sql", "--admin", node.http]
    shell = subprocess.Popen(command, stdin=own, stdout=own, stderr=own, env={**INHERITED, "TERM": "xterm"})

    def enter(keys: str, *expected: str) -> None:
        os.write(terminal, keys.encode())
        seen = ""
        for text in expected:
            while text not in seen:
                assert select.select([terminal], [], [], PATIENCE_S)[0], f"{seen!r} lacks {text}"
                seen += os.read(terminal, 1 << 16).decode()
            seen = seen.split(text, 1)[1]

    try:
        enter("", "sql> ")
        enter("\\propose orders\r", "BIGINT", ");")
        enter("\r", "\n", "sql> ")
        enter("SELECT id + 100\r", "...> ")
        enter("FROM orders;\r", "141", "142")
        enter("\x03", "sql> ")
        enter("SELECT nope FROM orders;\r", "error: SQL:1:8", "sql> ")
        enter("\\reset\r", "\n", "sql> ")
        enter("SELECT id FROM orders;\r", "no table", "sql> ")
        enter("\x04")
        assert shell.wait(PATIENCE_S) == 0
    finally:
        shell.kill()


def test_a_table_is_proposed_from_a_registered_avro_schema(node: Node) -> None:
    fields = """[{"name": "id", "type": "long"},
        {"name": "tags", "type": {"type": "array", "items": "string"}},
        {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]}]"""
    serializer = AvroSerializer(registry(node), f'{{"type": "record", "name": "Order", "fields": {fields}}}')
    producer = Producer({"bootstrap.servers": node.brokers})
    producer.produce("orders", serializer({"id": 7, "tags": ["a"], "at": 1000}, value_of("orders")))
    producer.flush()
    row = node.ask("sql", "--topic=orders", "SELECT id, tags, `at` FROM orders LIMIT 1")
    assert row == {"id": 7, "tags": ["a"], "at": "1970-01-01 00:00:01Z"}
