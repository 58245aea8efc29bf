"""Three nodes that pass for one `Node`, and the faults that tests of jobs inflict on them."""

import json
import signal
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

from examples.scratch import Node
from jobs import wait_until
from processes import PATIENCE_S, free_port

# Records between two waits for the brokers, so that a part takes long enough to be interrupted.
BURST = 250


class JobCluster(Node):
    """Each command goes to the next node that is up."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.files = folder, folder / "files"
        peers = [f"127.0.0.1:{free_port()}" for _ in range(3)]
        self.nodes: dict[int, Node] = {}
        for number, peer in enumerate(peers, 1):
            (folder / str(number)).mkdir()
            flags = [f"--node-id={number}", f"--peer-listen={peer}", f"--seeds={','.join(peers)}"]
            flags.append(f"--files-dir={self.files}")
            self.nodes[number] = Node(folder / str(number), free_port(), free_port(), *flags)
        self.up, self.calls = dict(self.nodes), count()
        # Goes before the SQL of every job.
        self.settings = ""
        for node in self.nodes.values():
            node.launch()

    def wait_until_ready(self) -> None:
        for node in self.nodes.values():
            node.wait_until_ready()

    def kill(self) -> None:
        for node in self.nodes.values():
            node.kill()

    def run(self, *words: str, text: str = "") -> str:
        return list(self.up.values())[next(self.calls) % len(self.up)].run(*words, text=text)

    def deploy(self, name: str, sql: str, *flags: str, **params: object) -> Any:
        return super().deploy(name, self.settings + sql, *flags, **params)

    def strike(self, number: int, how: signal.Signals) -> None:
        process = self.up.pop(number).process
        process.send_signal(how)
        if how != signal.SIGSTOP:
            process.wait(PATIENCE_S)

    def revive(self, number: int) -> None:
        node = self.nodes[number]
        if node.process.poll() is None:
            node.process.send_signal(signal.SIGCONT)
        else:
            node.launch()
        node.wait_until_ready()
        self.up[number] = node
        wait_until(self.is_whole)

    def is_whole(self) -> bool:
        """Whether every partition has all its replicas in step, so that another node may be lost."""
        topics = self.producer().list_topics(timeout=PATIENCE_S).topics.values()
        return all(len(each.isrs) == len(each.replicas) for one in topics for each in one.partitions.values())

    def producer(self) -> Any:
        settings = {
            "bootstrap.servers": ",".join(node.brokers for node in self.up.values()),
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            # A paused node keeps its connections, so only these reveal it.
            "request.timeout.ms": 2000,
            "socket.timeout.ms": 2000,
            "topic.metadata.refresh.interval.ms": 500,
            "log_level": 0,
        }
        return Producer(settings)

    def produce_through(self, topic: str, part: list[Mapping[str, Any]], fault: Callable[[], object]) -> None:
        """As `produce`, with a fault half way."""
        producer, errors = self.producer(), []
        for done, record in enumerate(part):
            value = record["value"]
            producer.produce(
                topic,
                value if isinstance(value, str) else json.dumps(value),
                headers=[(each["key"], each["value"]) for each in record.get("headers", [])],
                on_delivery=lambda error, _: errors.append(error),
                **{name: record[name] for name in ("key", "partition", "timestamp") if name in record},
            )
            if done == len(part) // 2:
                fault()
            elif done < len(part) // 2 and done % BURST == 0:
                producer.flush(PATIENCE_S)
        assert producer.flush(PATIENCE_S) == 0
        assert errors == [None] * len(part)

    def laggards(self) -> list[Any]:
        """The jobs that have not read everything on nodes that are up."""

        def is_done(job: Any) -> bool:
            nodes = {job["node"], *(worker["node"] for worker in job["workers"])}
            return bool(job["workers"] and job["backlog"] == 0 and nodes <= set(self.up))

        return [job for job in self.ask("job", "list") if not is_done(job)]

    def feed(self, topic: str, turns: Iterable[list[Any]]) -> None:
        """Kills each node and then pauses each, one for each turn. Jobs must catch up while it is away."""
        faults = [(number, how) for how in (signal.SIGKILL, signal.SIGSTOP) for number in self.nodes]
        for part in turns:
            if not faults:
                self.produce(topic, part)
                continue
            # The node that owns a job goes first, lest the job always be elsewhere.
            owners = {job["node"] for job in self.ask("job", "list")}
            fault = max((each for each in faults if each[1] == faults[0][1]), key=lambda f: f[0] in owners)
            faults.remove(fault)
            self.produce_through(topic, part, partial(self.strike, *fault))
            wait_until(self.laggards, [])
            self.revive(fault[0])
        assert not faults
