"""Kafka's command-line tools. Each is started by its class, as the scripts in Kafka's bin folder do."""

import re

import installs
from brokers import Broker
from cluster import Cluster

CLASSES = {
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "ConsumerPerformance",
    "delete-records": "DeleteRecordsCommand",
    "dump-log": "DumpLogSegments",
    "features": "FeatureCommand",
    "get-offsets": "GetOffsetShell",
    "groups": "GroupsCommand",
    "leader-election": "LeaderElectionCommand",
    "log-dirs": "LogDirsCommand",
    "producer-perf-test": "ProducerPerformance",
    "reassign-partitions": "reassign.ReassignPartitionsCommand",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
}


class Tools:
    def __init__(self, broker: Broker | Cluster) -> None:
        self.broker = broker

    def __call__(self, line: str, text: str = "") -> str:
        """Runs `kafka-LINE`, with `@` for the broker's flag. Columns in its output are one space apart."""
        tool, *arguments = line.replace("@", f"--bootstrap-server {self.broker.address}").split()
        command = [*installs.java("kafka"), f"org.apache.kafka.tools.{CLASSES[tool]}", *arguments]
        return re.sub(r"[ \t]+", " ", self.broker.processes.start(tool, command, text).result())
