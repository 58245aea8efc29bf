"""A mixed load from librdkafka, noted as a history for the checker in `tests/src/history`."""

import itertools
import json
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from cluster import Cluster
from processes import PATIENCE_S
from witness import Witness

PLACES = [("kept", 0), ("kept", 1), ("kept", 2), ("table", 0)]
# The errors that promise that a write will never appear.
DEFINITE = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.KAFKA_STORAGE_ERROR,
}
GROUP = "tally"


class Load:
    def __init__(self, cluster: Cluster, pause_s: float, value_bytes: int) -> None:
        self.cluster, self.pause_s, self.padding = cluster, pause_s, "-" * value_bytes
        self.settings = {**Witness(cluster).settings, "log_level": 0, "socket.timeout.ms": 4000}
        # When it starts afresh from these addresses, librdkafka can lose a transaction's request for good.
        self.settings["metadata.recovery.strategy"] = "none"
        self.path = cluster.processes.folder / "history.jsonl"
        self.file, self.lock = self.path.open("w"), threading.Lock()
        self.serials, self.counts = itertools.count(1), Counter[str]()
        self.stop_writing, self.stop_reading = threading.Event(), threading.Event()

    def note(self, event: str, **fields: Any) -> None:
        with self.lock:
            self.file.write(json.dumps({"event": event, **fields}) + "\n")

    def write(self, producer: Producer, role: str, transaction: int | None = None) -> None:
        (topic, partition), value = random.choice(PLACES), next(self.serials)
        key = random.randrange(50) if topic == "table" else None
        is_tombstone = key is not None and random.random() < 0.3
        write = {"value": value, "partition": f"{topic}/{partition}", "transaction": transaction, "key": key}
        write["is_tombstone"] = is_tombstone

        def settle(error: KafkaError | None, message: Any) -> None:
            if error is None:
                self.counts[role] += 1
                self.note("write", **write, outcome="ok", offset=message.offset(), ended=time.monotonic_ns())
            elif role == "plain" and error.code() in DEFINITE:
                self.counts[error.name()] += 1
                self.note("write", **write, outcome="failed", ended=0)

        self.note("write", **write, outcome="unknown", ended=0)
        text = None if is_tombstone else json.dumps({"id": value, "padding": self.padding})
        headers: Any = [("id", str(value))]
        producer.produce(topic, text, None if key is None else str(key), partition, settle, headers=headers)

    def produce(self, role: str, settings: dict[str, Any]) -> None:
        producer = Producer({**self.settings, "linger.ms": 0, **settings})
        while not self.stop_writing.wait(self.pause_s):
            for _ in range(3 if len(producer) < 1000 else 0):
                self.write(producer, role)
            producer.poll(0)
        assert producer.flush(PATIENCE_S) == 0

    def transact(self) -> None:
        """After any error a new producer takes over, which also ends what the last left open."""
        settings = {
            **self.settings,
            "transactional.id": GROUP,
            "transaction.timeout.ms": 5000,
            "linger.ms": 0,
        }
        with closing(Consumer({**self.settings, "group.id": GROUP})) as consumer:
            while not self.stop_writing.is_set():
                producer = Producer(settings)
                with suppress(KafkaException):
                    producer.init_transactions(10)
                    while not self.stop_writing.wait(5 * self.pause_s):
                        self.transaction(producer, consumer)

    def transaction(self, producer: Producer, consumer: Consumer) -> None:
        number = next(self.serials)
        commit = {"name": GROUP, "offset": number, "transaction": number}
        self.note("transaction", id=number, outcome="failed")
        producer.begin_transaction()
        for _ in range(5):
            self.write(producer, "transactional", number)
        self.note("commit", **commit, outcome="unknown", ended=0)
        position = TopicPartition("kept", 0, number)
        producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata(), 10)
        if random.random() < 0.2:
            producer.flush(1)
            producer.abort_transaction(10)
            return
        self.note("transaction", id=number, outcome="unknown")
        producer.commit_transaction(10)
        self.note("transaction", id=number, outcome="ok")
        self.note("commit", **commit, outcome="ok", ended=time.monotonic_ns())
        self.counts["transactions"] += 1

    def watch(self) -> None:
        with closing(Consumer({**self.settings, "group.id": GROUP})) as consumer:
            while not self.stop_writing.wait(0.1):
                with suppress(KafkaException):
                    self.ask(consumer)

    def ask(self, consumer: Consumer) -> None:
        (topic, partition), began = random.choice(PLACES), time.monotonic_ns()
        end = consumer.get_watermark_offsets(TopicPartition(topic, partition), 2)[1]
        (position,) = consumer.committed([TopicPartition("kept", 0)], 2)
        times = {"began": began, "ended": time.monotonic_ns()}
        self.note("end", partition=f"{topic}/{partition}", is_stable=True, offset=end, **times)
        if position.error is None:
            self.note("position", name=GROUP, offset=max(position.offset, -1), **times)

    def read(self, starts: dict[tuple[str, int], int]) -> None:
        """From these offsets on, until it is told to stop and has come to the ends."""
        settings = {"group.id": "reader", "enable.auto.commit": False, "auto.offset.reset": "error"}
        unnoted: dict[tuple[str, int], list[tuple[int, int]]] = {place: [] for place in starts}
        positions, ends = dict(starts), dict[tuple[str, int], int]()

        def note(place: tuple[str, int], is_final: bool) -> None:
            name, span = f"{place[0]}/{place[1]}", {"from": starts[place], "next": positions[place]}
            self.note(
                "read", partition=name, is_committed=True, records=unnoted[place], is_final=is_final, **span
            )
            starts[place], unnoted[place] = positions[place], []

        with closing(Consumer({**self.settings, **settings, "enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(*place, offset) for place, offset in starts.items()])
            while not ends or any(positions[place] < end for place, end in ends.items()):
                if self.stop_reading.is_set() and not ends:
                    with suppress(KafkaException):
                        ends = {
                            each: consumer.get_watermark_offsets(TopicPartition(*each), 5)[1]
                            for each in starts
                        }
                message: Any
                for message in consumer.consume(1000, 0.05):
                    place, error = (message.topic(), message.partition()), message.error()
                    if error is None:
                        unnoted[place].append((message.offset(), int(message.headers()[0][1])))
                        positions[place] = message.offset() + 1
                    elif error.code() == KafkaError._PARTITION_EOF:
                        positions[place] = max(positions[place], message.offset())
                    else:
                        assert error.code() != KafkaError._AUTO_OFFSET_RESET, error
                for place in [place for place, records in unnoted.items() if len(records) > 100]:
                    note(place, is_final=False)
        for place in starts:
            note(place, is_final=True)

    def await_progress(self) -> None:
        """Until each kind of producer has got on."""
        goals = {role: self.counts[role] + 3 for role in ["plain", "idempotent", "transactions"]}
        self.cluster.processes.wait_for(
            "every kind of write", lambda: all(self.counts[role] >= goal for role, goal in goals.items())
        )

    def check(self) -> str:
        self.file.close()
        checker = Path(os.environ["LOGMILL_BIN"]).with_name("check-history")
        return self.cluster.processes.start("check", [checker], self.path.read_text()).result()


@contextmanager
def checked_load(
    cluster: Cluster, pause_s: float = 0.02, value_bytes: int = 100, kept: dict[str, str] | None = None
) -> Iterator[Load]:
    """Afterwards the cluster must be whole. All is read once more, and the checker must find nothing."""
    witness, load = Witness(cluster), Load(cluster, pause_s, value_bytes)
    witness.create("kept", 3, kept)
    witness.create(
        "table", 1, {"cleanup.policy": "compact", "segment.ms": "2000", "delete.retention.ms": "60000"}
    )
    writers: list[Callable[[], None]] = [
        lambda: load.produce("plain", {"retries": 0, "message.timeout.ms": 5000}),
        lambda: load.produce("idempotent", {"enable.idempotence": True}),
        load.transact,
        load.watch,
    ]
    with ThreadPoolExecutor(5) as pool:
        reading, writing = (
            pool.submit(load.read, dict.fromkeys(PLACES, 0)),
            [pool.submit(each) for each in writers],
        )
        try:
            load.await_progress()
            yield load
            load.await_progress()
            load.stop_writing.set()
            for each in writing:
                each.result()
            for topic in ["kept", "table"]:
                cluster.processes.wait_for(
                    "all transactions to end",
                    lambda: not Witness(cluster).has_open_transaction(topic),  # noqa: B023
                )
        finally:
            load.stop_writing.set()
            load.stop_reading.set()
        reading.result()
    load.read({place: 0 for place in PLACES if not (kept and place[0] == "kept")})
    print(load.check(), dict(load.counts))
