"""`logmill demo` as one of a test's processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cluster import Node
from processes import Processes


@contextmanager
def demo(folder: Path) -> Iterator[Node]:
    """It has given its first results."""
    processes = Processes(folder)
    node = Node(processes, 1, {})
    flags = [f"--listen={node.address}", f"--http={node.http}", "--data-dir=data", "--set=num.partitions=3"]
    node.process = processes.start("demo", [os.environ["LOGMILL_BIN"], "demo", *flags])
    try:
        processes.wait_for("the demo's results", lambda: "freezer" in node.process.output.read_text())
        yield node
    finally:
        for process in reversed(processes.started):
            processes.stop(process)
        print(processes.logs())
