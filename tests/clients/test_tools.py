"""Kafka's command-line tools."""

import json
import re
import signal

import pytest

from brokers import Broker
from tools import Tools
from witness import Record, Witness


@pytest.fixture
def kafka(broker: Broker) -> Tools:
    return Tools(broker)


def test_topics_and_their_settings_are_managed(kafka: Tools, witness: Witness) -> None:
    kafka("topics @ --create --topic t --partitions 2 --config retention.ms=60000")
    kafka("topics @ --alter --topic t --partitions 3")
    changes = "--add-config cleanup.policy=[compact,delete] --delete-config retention.ms"
    kafka(f"configs @ --alter --topic t {changes}")
    described = kafka("topics @ --describe --topic t")
    assert "PartitionCount: 3 ReplicationFactor: 1" in described
    assert "Partition: 2 Leader: 1 Replicas: 1 Isr: 1" in described
    settings = kafka("configs @ --describe --topic t")
    assert "cleanup.policy=compact,delete" in settings
    assert "retention.ms" not in settings
    kafka("topics @ --delete --topic t")
    witness.create("other", 1)
    assert kafka("topics @ --list --exclude-internal").split() == ["other"]


def test_records_are_written_read_and_deleted(kafka: Tools, broker: Broker) -> None:
    kafka("console-producer @ --topic t --reader-property parse.key=true", "a\t1\nb\t2\nc\t3\n")
    cut = {"partitions": [{"topic": "t", "partition": 0, "offset": 1}], "version": 1}
    (broker.processes.folder / "cut.json").write_text(json.dumps(cut))
    assert "low_watermark: 1" in kafka("delete-records @ --offset-json-file cut.json")
    assert kafka("get-offsets @ --topic t --time earliest") == "t:0:1\n"
    read = "console-consumer @ --topic t --from-beginning --max-messages 2"
    assert kafka(f"{read} --formatter-property print.key=true").endswith("b 2\nc 3\n")


def test_groups_are_inspected_moved_and_deleted(kafka: Tools, witness: Witness) -> None:
    witness.create("t", 1)
    witness.write("t", [Record(value=str(i)) for i in range(10)])
    kafka("console-consumer @ --topic t --group g --from-beginning --max-messages 4")
    assert "g t 0 4 10 6" in kafka("consumer-groups @ --describe --group g")
    assert "\ng " in kafka("groups @ --list")
    kafka("consumer-groups @ --reset-offsets --group g --topic t --shift-by 3 --execute")
    assert witness.committed("g", "t") == {0: 7}
    assert "was successful" in kafka("consumer-groups @ --delete --group g")
    assert witness.committed("g", "t") == {}


@pytest.mark.parametrize(
    "how",
    ["forceTerminateTransaction --transactionalId stuck", "abort --topic t --partition 0 --start-offset 0"],
    ids=["by-id", "by-offset"],
)
def test_an_open_transaction_is_ended(how: str, kafka: Tools, witness: Witness) -> None:
    witness.create("t", 1)
    witness.leave_a_transaction_open("t", "stuck")
    witness.write("t", [Record(value="after")])
    assert witness.read("t") == []
    kafka(f"transactions @ {how}")
    released = witness.broker.processes.wait_for("the abort", lambda: witness.read("t"))
    assert [each.record.value for each in released] == ["after"]


def test_an_open_transaction_is_described(kafka: Tools, witness: Witness) -> None:
    witness.create("t", 1)
    witness.leave_a_transaction_open("t", "stuck")
    witness.write("t", [Record(value="after")])
    assert re.search(r"stuck 1 \d+ Ongoing", kafka("transactions @ list"))
    assert re.search(r"Ongoing 600000 .* t-0", kafka("transactions @ describe --transactional-id stuck"))
    producers = kafka("transactions @ describe-producers --topic t --partition 0").splitlines()[1:]
    assert sorted(row.split()[-1] for row in producers) == ["0", "None"]


def test_the_cluster_is_described(kafka: Tools, witness: Witness) -> None:
    witness.create("t", 1)
    assert re.search(r"Produce\(0\): 0 to \d+ \[usable", kafka("broker-api-versions @"))
    assert kafka("cluster cluster-id @") == f"Cluster ID: {witness.admin.list_topics().cluster_id}\n"
    assert re.search(r"transaction.version .* FinalizedVersionLevel: 2", kafka("features @ describe"))
    assert "num.partitions=1" in kafka("configs @ --describe --broker 1 --all")
    (node,) = json.loads(kafka("log-dirs @ --describe --topic-list t").splitlines()[-1])["brokers"]
    assert [each["partition"] for each in node["logDirs"][0]["partitions"]] == ["t-0"]


def test_the_load_generators_move_every_record(kafka: Tools, witness: Witness) -> None:
    witness.create("t", 3)
    written = kafka("producer-perf-test @ --topic t --num-records 20000 --record-size 500 --throughput -1")
    assert "20000 records sent" in written
    names, figures = kafka("consumer-perf-test @ --topic t --num-records 20000").splitlines()[-2:]
    assert dict(zip(names.split(", "), figures.split(", "), strict=True))["data.consumed.in.nMsg"] == "20000"


def test_segment_files_are_read_by_the_dump_tool(kafka: Tools, broker: Broker, witness: Witness) -> None:
    witness.create("t", 1)
    witness.write("t", [Record(key="k", value="a value on disk")])
    folder = broker.processes.folder
    broker.processes.stop(broker.process, signal.SIGTERM)
    (segment,) = (each for each in folder.rglob("0*.log") if b"a value on disk" in each.read_bytes())
    dumped = kafka(f"dump-log --print-data-log --files {segment.relative_to(folder)}")
    assert "isvalid: true" in dumped
    assert "key: k payload: a value on disk" in dumped
