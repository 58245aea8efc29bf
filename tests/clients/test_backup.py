"""A backup of a cluster under load, restored into another."""

import json
from collections import Counter
from pathlib import Path

from confluent_kafka import Producer

from cluster import Cluster, Node
from history import GROUP, checked_load
from processes import PATIENCE_S, Processes
from witness import Record, Witness

JOB = """
CREATE TABLE kept (id BIGINT)
WITH ('connector' = 'kafka', 'topic' = 'kept', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE copied (id BIGINT) WITH ('connector' = 'kafka', 'topic' = 'copied', 'format' = 'json');
CREATE TABLE total (k INT, n BIGINT, PRIMARY KEY (k) NOT ENFORCED)
WITH ('connector' = 'upsert-kafka', 'topic' = 'total', 'key.format' = 'json', 'value.format' = 'json');
EXECUTE STATEMENT SET BEGIN
INSERT INTO copied SELECT id FROM kept;
INSERT INTO total SELECT 0, COUNT(*) FROM kept;
END;
"""
ARCHIVING_JOB = """
CREATE TABLE kept (id BIGINT)
WITH ('connector' = 'kafka', 'topic' = 'kept', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE archive (id BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'archive', 'format' = 'json',
  'sink.rolling-policy.rollover-interval' = '1 s');
INSERT INTO archive SELECT id FROM kept;
"""


def elsewhere(node: Node) -> None:
    node.folder = node.folder.with_name(f"restored-{node.id}")


def refusal(node: Node, *words: str) -> str:
    process = node.begin(*words)
    assert process.child.wait(PATIENCE_S) == 1
    node.processes.stop(process)
    return process.errors.read_text()


def ids(witness: Witness, topic: str) -> list[int]:
    return sorted(json.loads(each.record.value)["id"] for each in witness.read(topic) if each.record.value)


def test_a_restored_job_goes_on_exactly_once_and_transactions_are_whole(processes: Processes) -> None:
    cluster = Cluster(processes)
    with checked_load(cluster, pause_s=0.005) as load:
        (processes.folder / "job.sql").write_text(JOB)
        cluster.nodes[0].cli("job", "deploy", "job.sql")
        processes.wait_for("output", lambda: Witness(cluster).read("copied"))
        cluster.nodes[2].kill()
        load.await_progress()
        assert json.loads(cluster.nodes[1].cli("backup", "backup", "--format", "json"))["jobs"] == 1
        cluster.nodes[2].restart()

    restored = Cluster(processes, 1, prepare=elsewhere)
    restored.nodes[0].cli("restore", "backup")
    old, new = Witness(cluster), Witness(restored)
    assert set() < set(new.read("kept")) < set(old.read("kept"))
    writes = [json.loads(line) for line in load.path.read_text().splitlines() if '"write"' in line]
    found, transactions = set(ids(new, "kept")), {each["value"]: each["transaction"] for each in writes}
    in_kept = {
        each["value"] for each in writes if each["partition"].startswith("kept") and each["transaction"]
    }
    sizes = Counter(transactions[value] for value in in_kept)
    counts = Counter(transactions[value] for value in in_kept & found)
    assert counts == {number: sizes[number] for number in counts} != {}
    assert new.committed(GROUP, "kept")[0] >= max(counts)

    new.write("kept", [Record(1, value='{"id": 0}')])
    processes.wait_for(
        "the job", lambda: ids(new, "copied")[:1] == [0] and len(ids(new, "copied")) > len(found)
    )
    assert ids(new, "copied") == ids(new, "kept")
    assert json.loads(new.read("total")[-1].record.value)["n"] == len(found) + 1


def test_offsets_and_settings_stay_and_open_transactions_are_left_out(
    processes: Processes, tmp_path: Path
) -> None:
    cluster = Cluster(processes, 1)
    (node,), old = cluster.nodes, Witness(cluster)
    old.create("t", 1, {"message.timestamp.type": "LogAppendTime"})
    old.create("empty", 2)
    old.write("t", [Record(1, value=str(number)) for number in range(5)])
    node.cli("topic", "trim", "t", "--offset", "2")
    producer = Producer({**old.settings, "transactional.id": "open"})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("t", b"undecided")
    producer.flush(PATIENCE_S)
    old.write("t", [Record(1, value="after")])
    old.commit("group", "t", {0: 4})
    node.cli("backup", "backup")
    producer.abort_transaction(PATIENCE_S)
    assert "is not empty" in refusal(node, "backup", "backup")
    assert "is there already" in refusal(node, "restore", "backup")
    assert "no such folder" in refusal(node, "restore", "nowhere")

    restored = Cluster(processes, prepare=elsewhere)
    new, (segment,) = Witness(restored), (tmp_path / "backup/topics/t/0").iterdir()
    sound = segment.read_bytes()
    segment.write_bytes(b"\1" + sound[1:])
    assert "does not match its checksum" in refusal(restored.nodes[0], "restore", "backup")
    segment.write_bytes(sound)
    restored.nodes[0].cli("topic", "delete", "t", "empty")
    restored.nodes[0].cli("restore", "backup")
    assert new.read("t") == old.read("t")
    assert [each.offset for each in new.read("t")] == [2, 3, 4, 6]
    assert (new.committed("group", "t"), new.partitions("empty")) == ({0: 4}, [0, 1])
    assert new.setting("t", "message.timestamp.type") == "LogAppendTime"
    # A stop takes a checkpoint, which removes the files of the topic that was deleted.
    for each in restored.nodes:
        each.stop()
        each.restart()
    for each in restored.nodes:
        each.kill()
    restored.restart()
    new.write("t", [Record(1, value="new")])
    assert new.read("t")[-1].offset == 7


def test_a_job_that_has_read_past_the_backup_of_its_source_starts_again(processes: Processes) -> None:
    cluster = Cluster(processes, 1)
    (node,), witness = cluster.nodes, Witness(cluster)
    witness.create("kept", 1)
    witness.write("kept", [Record(1, value='{"id": 1}')])
    node.cli("backup", "backup")
    witness.write("kept", [Record(1, value='{"id": 2}')])
    (processes.folder / "job.sql").write_text(JOB)
    node.cli("job", "deploy", "job.sql")
    processes.wait_for("output", lambda: ids(witness, "copied") == [1, 2])
    node.cli("job", "pause", "job")
    node.cli("topic", "delete", "kept")
    node.cli("restore", "backup")
    deploy = node.begin("job", "deploy", "job.sql")
    assert "was created again" in deploy.result() + deploy.errors.read_text()


def test_a_restored_job_goes_on_writing_files_where_it_was(processes: Processes) -> None:
    def archived() -> list[int]:
        files = (processes.folder / "files" / "archive").glob("[!._]*")
        return sorted(json.loads(line)["id"] for file in files for line in file.read_text().splitlines())

    cluster = Cluster(processes, 1)
    (node,), witness = cluster.nodes, Witness(cluster)
    witness.create("kept", 1)
    witness.write("kept", [Record(1, value='{"id": 1}')])
    (processes.folder / "job.sql").write_text(ARCHIVING_JOB)
    node.cli("job", "deploy", "job.sql")
    processes.wait_for("a file", lambda: archived() == [1])
    node.cli("job", "pause", "job")
    node.cli("backup", "backup")

    restored = Cluster(processes, 1, prepare=elsewhere)
    restored.nodes[0].cli("restore", "backup")
    Witness(restored).write("kept", [Record(1, value='{"id": 2}')])
    restored.nodes[0].cli("job", "resume", "job")
    processes.wait_for("another file", lambda: 2 in archived())
    assert archived() == [1, 2]
