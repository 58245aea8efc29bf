"""A test's processes. Each logs to the test's folder and ends with the test. No wait is endless."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

# Only a hang comes near this.
PATIENCE_S = int(os.environ.get("CLIENTS_PATIENCE_S", "300"))
# A node would take these variables for its settings.
INHERITED = {name: value for name, value in os.environ.items() if not name.startswith("LOGMILL_")}
# Below the ports that outgoing connections take, so that none takes a broker's while it restarts.
# Each process starts at another place, since several run at once.
PORTS = iter(range(10_000 + os.getpid() % 200 * 100, 32_000))
T = TypeVar("T")
Command = Sequence[str | int | Path]

# A shell starts background commands with SIGINT ignored, which children would inherit. A handler they do not.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Process:
    def __init__(self, command: Command, files: Path, text: str, environment: Mapping[str, str]) -> None:
        given, self.output, self.errors = (files.with_suffix(each) for each in (".in", ".out", ".err"))
        given.write_text(text)
        with given.open() as stdin, self.output.open("w") as stdout, self.errors.open("w") as stderr:
            self.child = subprocess.Popen(
                [str(word) for word in command],
                cwd=files.parent,
                env={**INHERITED, **environment},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )

    def ended(self) -> bool:
        return self.child.poll() is not None

    def result(self) -> str:
        """The output of a process that must end well."""
        status = self.child.wait(PATIENCE_S)
        assert status == 0, f"{self.errors.stem} exited with {status}"
        return self.output.read_text()


class Processes:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.started: list[Process] = []
        self.stopped: list[Process] = []

    def start(self, name: str, command: Command, text: str = "", **environment: str) -> Process:
        """`text` is the standard input."""
        files = self.folder / f"{len(self.started)}-{name}"
        self.started.append(Process(command, files, text, environment))
        return self.started[-1]

    def stop(self, process: Process, how: signal.Signals = signal.SIGKILL) -> None:
        self.stopped.append(process)
        process.child.send_signal(how)
        process.child.wait(PATIENCE_S)

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        """Repeats `probe` until it gives something true. Gives up at once if a process has failed."""
        deadline = time.monotonic() + PATIENCE_S
        while not (found := probe()):
            for process in self.started:
                if process.ended() and process not in self.stopped:
                    process.result()
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(0.1)
        return found

    def logs(self) -> str:
        """The end of what each process wrote to standard error."""
        tails = {each.errors: each.errors.read_text(errors="replace")[-3000:] for each in self.started}
        return "".join(f"\n==> {path}\n{tail}" for path, tail in tails.items() if tail)


def free_port() -> int:
    for port in PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path
