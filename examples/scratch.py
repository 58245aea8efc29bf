"""A Logmill node and a Postgres server on loopback, each in a scratch folder that is removed afterwards."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MANIFEST = Path(__file__).parent.parent / "Cargo.toml"
CARGO_RUN = ["cargo", "run", "--release", "--quiet", f"--manifest-path={MANIFEST}", "--"]
LOGMILL = [os.environ["LOGMILL_BIN"]] if "LOGMILL_BIN" in os.environ else CARGO_RUN
USER, PASSWORD = "logmill", "only-for-examples"


class RefusedError(Exception):
    """A command failed, with this on its standard error."""


def output_of(command: list[str], text: str = "", **options: Any) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, **options)
    if done.returncode != 0:
        raise RefusedError(done.stderr)
    return str(done.stdout)


def any_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Postgres:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        self.programs = Path(output_of(["pg_config", "--bindir"]).strip())
        self.address = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        self.jdbc_url = f"jdbc:postgresql://127.0.0.1:{port}/postgres"
        # Postgres refuses to run as root.
        self.owner = "nobody" if os.geteuid() == 0 else None
        self.is_running = False

    def program(self, name: str, *arguments: str) -> None:
        output_of([str(self.programs / name), "-D", "data", *arguments], cwd=self.folder, user=self.owner)

    def start(self, *settings: str) -> None:
        own = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC"]
        options = " ".join(f"-c {setting}" for setting in [*own, *settings])
        self.program("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        self.is_running = True

    def kill(self) -> None:
        if self.is_running:
            self.program("pg_ctl", "stop", "--mode=immediate")
            self.is_running = False

    def run(self, sql: str, *flags: str) -> str:
        return output_of([str(self.programs / "psql"), "-Xq", "-vON_ERROR_STOP=1", *flags, self.address], sql)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """With the values that they have in JSON."""
        found = json.loads(self.run(f"WITH q AS ({query}) SELECT coalesce(json_agg(q), '[]') FROM q", "-At"))
        return [tuple(row.values()) for row in found]


@contextmanager
def postgres(port: int) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="logmill-postgres-") as folder:
        server = Postgres(Path(folder), port)
        (server.folder / "password").write_text(PASSWORD)
        if server.owner:
            shutil.chown(folder, server.owner)
        flags = ["--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        server.program("initdb", f"--username={USER}", *flags)
        server.start()
        try:
            yield server
        finally:
            server.kill()


class Node:
    def __init__(self, folder: Path, kafka_port: int, http_port: int, *flags: str) -> None:
        self.folder, self.files, self.log = folder, folder / "data" / "files", folder / "node.log"
        self.brokers, self.http = f"127.0.0.1:{kafka_port}", f"127.0.0.1:{http_port}"
        # For the next start.
        self.environment = {"LOGMILL_SECRET_POSTGRES": PASSWORD}
        self.flags = flags

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        flags = [f"--data-dir={self.folder / 'data'}", f"--listen={self.brokers}", f"--http={self.http}"]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOGMILL_")}
        with self.log.open("a") as log:
            command = [*LOGMILL, "start", *flags, *self.flags]
            self.process = subprocess.Popen(command, stderr=log, env={**inherited, **self.environment})

    def wait_until_ready(self) -> None:
        while True:
            try:
                self.ask("job", "list")
                return
            except RefusedError:
                if self.process.poll() is not None:
                    raise RefusedError(self.log.read_text()) from None
                time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def run(self, *words: str, text: str = "") -> str:
        return output_of([*LOGMILL, *words, f"--brokers={self.brokers}", f"--admin={self.http}"], text)

    def ask(self, *words: str) -> Any:
        return json.loads(self.run(*words, "--format=json"))

    def produce(self, topic: str, records: Iterable[Mapping[str, object]]) -> None:
        """A record has a `value`, and may have a `key`, a `partition` and a `timestamp`."""
        self.run(
            "topic", "produce", topic, "--json", text="".join(json.dumps(each) + "\n" for each in records)
        )

    def deploy(self, name: str, sql: str, *flags: str, **params: object) -> Any:
        file = self.folder / f"{name}.sql"
        file.write_text(sql)
        return self.ask("job", "deploy", str(file), *flags, *(f"--param={k}={v}" for k, v in params.items()))


@contextmanager
def node(kafka_port: int, http_port: int) -> Iterator[Node]:
    with tempfile.TemporaryDirectory(prefix="logmill-node-") as folder:
        started = Node(Path(folder), kafka_port, http_port)
        started.start()
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def both() -> Iterator[tuple[Node, Postgres]]:
    """For an example, which says where they are."""
    subprocess.run([*LOGMILL, "--version"], check=True)
    with postgres(any_port()) as database, node(any_port(), any_port()) as started:
        print(f"export LOGMILL_BROKERS={started.brokers} LOGMILL_ADMIN={started.http}")
        print(
            f"psql {database.address}\nJobs' files are in {started.files}. Ctrl-C removes all.\n", flush=True
        )
        yield started, database
