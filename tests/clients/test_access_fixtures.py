"""Users, ACLs, quotas and a job's owner, as releases have stored them.

`WRITE_FIXTURE=NAME run -k write_an_access_fixture` adds one from $LOGMILL_BIN. None is ever changed.
"""

import json
import os
from pathlib import Path

import pytest

from cluster import Node
from processes import Processes
from test_fixtures import FIXTURES, SETTINGS, pack, unpack

JOB = Path(__file__).parents[2] / "examples/demo.sql"
ACLS = [
    "--allow-principal ann --operation all --topic * --job demo --host 127.0.0.1",
    "--deny-principal ann --operation all --topic secret --resource-pattern-type prefixed",
]


def secured(processes: Processes, *flags: str) -> Node:
    settings = {"super.users": "User:root", "offsets.topic.num.partitions": 1, **SETTINGS}
    node = Node(processes, 1, settings)
    command = [
        os.environ["LOGMILL_BIN"],
        "start",
        "--data-dir",
        str(node.folder),
        "--http",
        node.http,
        *flags,
    ]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    node.process = processes.start("node", [*command, f"--set=listeners=SASL_PLAINTEXT://{node.address}"])
    node.await_ready()
    return node


def by(node: Node, user: str, words: str, text: str = "") -> str:
    return node.cli(*words.split(), "--user", user, "--password", 2 * user, "--format", "json", text=text)


@pytest.mark.skipif(
    "WRITE_FIXTURE" not in os.environ, reason="it adds a fixture when WRITE_FIXTURE names one"
)
def test_write_an_access_fixture(processes: Processes) -> None:
    node = secured(processes, "--bootstrap-user", "root:rootroot")
    by(node, "root", "user create ann", "annann")
    for acl in ACLS:
        by(node, "root", f"acl create {acl}")
    by(node, "root", "user quota ann --write 2MB")
    for topic in ["readings", "secrets"]:
        by(node, "root", f"topic create {topic}")
    by(node, "ann", f"job deploy {JOB}")
    pack([node], os.environ["WRITE_FIXTURE"])


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("access-*.tar.xz")), ids=lambda path: path.name)
def test_users_keep_their_passwords_rights_quotas_and_jobs(processes: Processes, fixture: Path) -> None:
    unpack(fixture, processes)
    node = secured(processes)
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"]:
        seen = by(node, "ann", f"topic list --sasl-mechanism {mechanism}")
        assert ("readings" in seen, "secrets" in seen) == (True, False)
    assert json.loads(by(node, "root", "user quota ann"))[0]["write_bytes_per_second"] == 2_000_000
    by(node, "ann", "topic produce readings", '{"deviceId": "a", "eventTs": "2026-01-31T12:00:00Z"}')
    processes.wait_for(
        "the job to read", lambda: json.loads(by(node, "ann", "job status demo"))["records_in"]
    )
    assert json.loads(by(node, "ann", "job status demo"))["owner"] == "ann"
    for acl in ACLS:
        by(node, "root", f"acl delete {acl}")
    assert json.loads(by(node, "root", "acl list")) == []
