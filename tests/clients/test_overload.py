"""Fault 19: clients that misbehave hurt only themselves, and the node's memory stays bounded."""

import gzip
import os
import resource
import socket
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from cluster import Cluster
from processes import PATIENCE_S, Processes
from witness import Record, Witness

BUDGET_MIB = 256
TOPIC = struct.pack(">ih", 1, 1) + b"t" + struct.pack(">i", 1)
API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)


class Siege:
    def __init__(self, processes: Processes, stack: ExitStack) -> None:
        self.cluster = Cluster(processes, 1, {"memory.bytes": BUDGET_MIB << 20, "max.connections": 200})
        self.node, self.witness, self.stack = self.cluster.nodes[0], Witness(self.cluster), stack
        self.witness.create("t", 1)
        self.witness.create("honest", 1)
        self.written = 0

    def connect(self, address: str = "", source: str = "127.0.0.1") -> socket.socket:
        port = int((address or self.node.address).split(":")[1])
        return self.stack.enter_context(
            socket.create_connection(("127.0.0.1", port), PATIENCE_S, (source, 0))
        )

    def check(self) -> None:
        """New clients can write and read large records, and the node has never outgrown its budget."""
        Witness(self.cluster).write("honest", [Record(1, value="x" * 500_000)] * 4)
        self.written += 4
        assert len(self.witness.read("honest")) == self.written
        with open(f"/proc/{self.node.process.child.pid}/status") as status:
            peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert peak_kib >> 10 < 2 * BUDGET_MIB


@pytest.fixture
def siege(processes: Processes) -> Iterator[Siege]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        yield Siege(processes, stack)


def frame(api_key: int, version: int, body: bytes) -> bytes:
    return struct.pack(">ihhih", 10 + len(body), api_key, version, 0, -1) + body


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def test_fault_19_lying_lengths(siege: Siege) -> None:
    def lie(sent_mib: int) -> None:
        with suppress(OSError):
            siege.connect().sendall(struct.pack(">ihhih", 100 << 20, 0, 7, 0, -1) + bytes(sent_mib << 20))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lie, [0] * 100))
        siege.check()
        lies = pool.map(lie, [90] * 8)
        siege.check()
        list(lies)
    siege.check()


def test_fault_19_clients_that_never_read(siege: Siege) -> None:
    siege.witness.write("t", [Record(1, value=os.urandom(250_000).hex())] * 200)
    for number in range(150):
        body = struct.pack(">iiiib", -1, 0, 0, 50 << 20, 0) + TOPIC + struct.pack(">iqi", 0, number, 50 << 20)
        siege.connect().sendall(frame(1, 4, body) * 20)
    siege.check()
    siege.cluster.processes.wait_for(
        "some to be closed", lambda: "does not read" in siege.node.process.errors.read_text()
    )
    siege.check()


def test_fault_19_compression_bombs(siege: Siege) -> None:
    checked = struct.pack(">hiqqqhii", 1, 0, 1, 1, -1, -1, -1, 1) + gzip.compress(bytes(10 << 20)) * 30
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    request = frame(0, 7, struct.pack(">hhi", -1, -1, 0) + TOPIC + struct.pack(">ii", 0, len(batch)) + batch)
    bombers = [siege.connect() for _ in range(6)]
    for bomber in bombers:
        bomber.sendall(request)
    siege.check()
    message_too_large = 10
    assert {struct.unpack_from(">h", each.recv(1000), 8 + len(TOPIC) + 4) for each in bombers} == {
        (message_too_large,)
    }
    siege.check()


def test_fault_19_too_many_connections(siege: Siege) -> None:
    for _ in range(700):
        siege.connect()
        siege.connect(siege.node.http)
    siege.check()
    for _ in range(300):
        with suppress(OSError):
            talker = siege.connect(source="127.0.0.2")
            talker.sendall(API_VERSIONS)
            talker.recv(1)
    siege.check()
    assert siege.node.status()["healthy"]
    assert siege.node.usage()[2] < 800
