"""A test's own view of a broker, apart from the client under test. It uses librdkafka."""

import struct
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

from brokers import Broker
from cluster import Cluster
from processes import PATIENCE_S

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


class Record(NamedTuple):
    timestamp_ms: int = 0
    key: str = ""
    origin: str = ""
    value: str = ""


class Stored(NamedTuple):
    partition: int
    offset: int
    record: Record


class Witness:
    def __init__(self, broker: Broker | Cluster) -> None:
        self.broker = broker
        self.settings: dict[str, Any] = {
            "bootstrap.servers": broker.address,
            "reconnect.backoff.max.ms": 200,
            "log_level": 2,
        }
        self.admin = AdminClient(self.settings)
        self.producer = Producer({**self.settings, "enable.idempotence": True})

    def create(self, topic: str, partitions: int, settings: dict[str, str] | None = None) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, config=settings or {})])[topic].result()
        self.broker.processes.wait_for(f"the topic {topic}", lambda: self.partitions(topic))

    def partitions(self, topic: str) -> list[int]:
        """Empty if there is no such topic."""
        found = self.admin.list_topics(timeout=PATIENCE_S).topics.get(topic)
        return sorted(found.partitions) if found else []

    def setting(self, topic: str, name: str) -> str:
        (described,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return str(described.result()[name].value)

    def write(self, topic: str, records: Iterable[Record], partition: int = -1) -> None:
        outcomes: list[KafkaError | None] = []
        for time, key, origin, value in records:
            self.producer.produce(
                topic,
                value.encode(),
                key.encode(),
                partition,
                timestamp=time,
                headers=[("origin", origin.encode())],
                on_delivery=lambda error, _: outcomes.append(error),
            )
        assert self.producer.flush(PATIENCE_S) == 0
        assert set(outcomes) == {None}

    def read(self, topic: str, isolation: str = "read_committed") -> list[Stored]:
        """All that the topic holds now, by partition and offset."""
        unread, found = set(self.partitions(topic)), []
        settings = {"isolation.level": isolation, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        unused_group = {"group.id": "witness", "enable.auto.commit": False}
        with closing(Consumer({**self.settings, **settings, **unused_group})) as consumer:
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
            while unread:
                message: Any = consumer.poll(PATIENCE_S)
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF, error
                    unread.discard(message.partition())
                    continue
                fields = message.key(), dict(message.headers() or []).get("origin"), message.value()
                record = Record(message.timestamp()[1], *((each or b"").decode() for each in fields))
                found.append(Stored(message.partition(), message.offset(), record))
        return sorted(found)

    def leave_a_transaction_open(self, topic: str, transactional_id: str) -> None:
        settings = {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000}
        producer = Producer({**self.settings, **settings})
        producer.init_transactions(PATIENCE_S)
        producer.begin_transaction()
        producer.produce(topic, b"undecided")
        assert producer.flush(PATIENCE_S) == 0

    def has_open_transaction(self, topic: str) -> bool:
        def end(isolation: IsolationLevel) -> int:
            asked = {TopicPartition(topic, each): OffsetSpec.latest() for each in self.partitions(topic)}
            answers = self.admin.list_offsets(asked, isolation_level=isolation)
            return sum(answer.result().offset for answer in answers.values())

        # In this order, a transaction that comes and goes between the two questions is not taken for open.
        return end(IsolationLevel.READ_UNCOMMITTED) > end(IsolationLevel.READ_COMMITTED)

    def codecs(self, topic: str) -> set[str]:
        """Of the batches in partition 0. No client tells this, so it is read from Fetch v10."""

        def fetch(offset: int) -> bytes:
            name = struct.pack(">h", len(topic)) + topic.encode()
            limits = struct.pack(">iiiibii", -1, 0, 0, 1 << 24, 0, 0, -1)
            partition = struct.pack(">iiqqi", 0, -1, offset, -1, 1 << 24)
            one, none = struct.pack(">i", 1), struct.pack(">i", 0)
            assert isinstance(self.broker, Broker)
            response = self.broker.call(1, 10, limits + one + name + one + partition + none)
            return response[struct.calcsize(f">ihii{len(name)}siihqqqii") :]

        offset, found = 0, set()
        while batch := fetch(offset):
            first, attributes, last_delta = struct.unpack_from(">q13xhi", batch)
            found.add(CODECS[attributes & 7])
            offset = first + last_delta + 1
        return found

    def committed(self, group: str, topic: str) -> dict[int, int]:
        asked = self.admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group)], require_stable=True
        )
        offsets = asked[group].result().topic_partitions
        return {each.partition: each.offset for each in offsets if each.topic == topic}

    def commit(self, group: str, topic: str, offsets: dict[int, int]) -> None:
        """As a member of the group, which then leaves."""
        positions = [TopicPartition(topic, partition, offset) for partition, offset in offsets.items()]
        with closing(Consumer({**self.settings, "group.id": group, "enable.auto.commit": False})) as member:
            member.subscribe([topic])
            self.broker.processes.wait_for("an assignment", lambda: member.poll(0) or member.assignment())
            member.commit(offsets=positions, asynchronous=False)

    def group(self, name: str) -> Any:
        return self.admin.describe_consumer_groups([name])[name].result()
