"""Several Logmill nodes as a test's processes. Each keeps its ports for its whole life."""

import json
import os
import shutil
import signal
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from brokers import SETTINGS
from processes import Process, Processes, free_port

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Node:
    def __init__(self, processes: Processes, node_id: int, settings: Mapping[str, object]) -> None:
        self.processes, self.id, self.settings = processes, node_id, {**SETTINGS, **settings}
        self.address, self.http, self.peer = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.flags: list[str] = []
        self.folder = processes.folder / f"data-{node_id}"
        self.seeds: list[str] = []
        self.process: Process

    def start(self) -> None:
        """Does not wait: a node may need others in order to serve."""
        command = [
            os.environ["LOGMILL_BIN"],
            "start",
            "--node-id",
            str(self.id),
            "--data-dir",
            str(self.folder),
        ]
        command += ["--listen", self.address, "--http", self.http, "--files-dir", "files"]
        if self.seeds:
            command += ["--peer-listen", self.peer, "--seeds", ",".join(self.seeds)]
        command += [f"--set={key}={value}" for key, value in self.settings.items()]
        self.process = self.processes.start(f"node-{self.id}", command + self.flags)

    def flag(self, name: str) -> str | None:
        return self.flags[self.flags.index(name) + 1] if name in self.flags else None

    def usage(self) -> tuple[int, int, int]:
        """Its resident memory and its disk in MiB, and its open files."""
        own = Path(f"/proc/{self.process.child.pid}")
        blocks = 0
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                blocks += path.stat().st_blocks
        pages = int((own / "statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") >> 20, blocks >> 11, len(os.listdir(own / "fd"))

    def await_ready(self) -> None:
        self.processes.wait_for(f"node {self.id} to serve", lambda: self.get("/readyz"))

    def restart(self) -> None:
        self.start()
        self.await_ready()

    def kill(self) -> None:
        self.processes.stop(self.process)

    def stop(self) -> None:
        self.processes.stop(self.process, signal.SIGTERM)
        self.process.result()

    def pause(self) -> None:
        self.process.child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.child.send_signal(signal.SIGCONT)

    def wipe(self) -> None:
        shutil.rmtree(self.folder)

    def get(self, path: str) -> bytes | None:
        try:
            with DIRECT.open(f"http://{self.http}{path}", timeout=5) as answer:
                return bytes(answer.read())
        except OSError:
            return None

    def status(self) -> Any:
        """The cluster as this node sees it."""
        return json.loads(self.get("/v1/cluster") or "{}")

    def begin(self, *words: str, text: str = "") -> Process:
        """Starts an admin command against this node."""
        command = [os.environ["LOGMILL_BIN"], *words, "--brokers", self.address, "--admin", self.http]
        return self.processes.start("cli", command, text)

    def offline(self, *words: str) -> Process:
        """Starts `logmill storage` on this node's folder."""
        return self.processes.start(
            "storage", [os.environ["LOGMILL_BIN"], "storage", *words, "--data-dir", self.folder]
        )

    def cli(self, *words: str, text: str = "") -> str:
        return self.begin(*words, text=text).result()


class Cluster:
    """Node i has the id i + 1. With `size` 1 it is a node that has no peer port."""

    def __init__(
        self,
        processes: Processes,
        size: int = 3,
        settings: Mapping[str, object] | None = None,
        prepare: Callable[[Node], None] = lambda _: None,
    ) -> None:
        """`prepare` may change each node's folder, addresses and flags."""
        self.processes, self.settings = processes, settings or {}
        self.nodes = [Node(processes, index + 1, self.settings) for index in range(size)]
        for node in self.nodes:
            prepare(node)
        self.seeds = [node.flag("--peer-advertise") or node.peer for node in self.nodes]
        for node in self.nodes:
            node.seeds = self.seeds if size > 1 else []
        self.restart()

    def restart(self) -> None:
        for node in self.nodes:
            node.start()
        for node in self.nodes:
            node.await_ready()

    @property
    def address(self) -> str:
        return ",".join(node.flag("--advertise") or node.address for node in self.nodes)

    def add(self, settings: Mapping[str, object] | None = None) -> Node:
        node = Node(self.processes, len(self.nodes) + 1, {**self.settings, **(settings or {})})
        node.seeds = self.seeds
        self.nodes.append(node)
        node.restart()
        return node

    def await_health(self, node: Node | None = None) -> Any:
        """Waits until nothing is down, behind or moving, and gives the status."""

        def settled() -> Any:
            status = (node or self.nodes[0]).status()
            return status if status.get("healthy") and not status["moving"] else None

        return self.processes.wait_for("a healthy cluster", settled)
