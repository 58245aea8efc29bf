"""librdkafka, through whichever confluent-kafka the interpreter has."""

import os
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from driver import ARGUMENTS, BROKERS, COMMAND, HEARTBEAT_MS, TOPIC, inputs, show

GIVEN = dict(line.split("=", 1) for line in os.environ.get("CLIENT_SETTINGS", "").splitlines())
REACH = {"bootstrap.servers": BROKERS, **GIVEN}


def produce(codec: str) -> None:
    def delivered(error: KafkaError | None, _: object) -> None:
        if error:
            raise KafkaException(error)

    producer = Producer({**REACH, "enable.idempotence": True, "compression.type": codec})
    for time, key, headers, value in inputs():
        producer.produce(TOPIC, value, key, timestamp=time, headers=headers, on_delivery=delivered)
    producer.flush()


def join(group: str) -> Consumer:
    protocol = os.environ.get("GROUP_PROTOCOL")
    consumer = Consumer(
        {
            **REACH,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            **({"group.protocol": protocol} if protocol else {"heartbeat.interval.ms": HEARTBEAT_MS}),
        }
    )
    consumer.subscribe([TOPIC])
    return consumer


def take(consumer: Consumer, count: int) -> tuple[list[Any], list[TopicPartition]]:
    """The next records, and the offsets after them."""
    records: list[Any] = []
    while len(records) < count:
        records += consumer.consume(count - len(records), 0.1)
    for record in records:
        if record.error():
            raise KafkaException(record.error())
    ends = {record.partition(): record.offset() + 1 for record in records}
    return records, [TopicPartition(TOPIC, partition, end) for partition, end in ends.items()]


def consume(group: str, count: int) -> None:
    consumer = join(group)
    records, offsets = take(consumer, count)
    for each in records:
        show([each.partition(), each.offset(), each.timestamp()[1]], each.key(), each.headers(), each.value())
    consumer.commit(offsets=offsets, asynchronous=False)
    consumer.close()


def copy(group: str, count: int) -> None:
    producer = Producer({**REACH, "transactional.id": group})
    producer.init_transactions()
    consumer = join(group)
    for end in (producer.commit_transaction, producer.abort_transaction):
        records, offsets = take(consumer, count)
        producer.begin_transaction()
        for each in records:
            time, headers = each.timestamp()[1], each.headers()
            producer.produce(f"{TOPIC}.copy", each.value(), each.key(), timestamp=time, headers=headers)
        producer.flush()
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        end()
    consumer.close()


if COMMAND == "produce":
    produce(*ARGUMENTS)
else:
    {"consume": consume, "copy": copy}[COMMAND](ARGUMENTS[0], int(ARGUMENTS[1]))
