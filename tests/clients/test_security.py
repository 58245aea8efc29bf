"""Real clients over each kind of TLS and SASL, on a cluster whose every port is secured."""

import json
import os
import socket
import ssl
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer

import installs
from brokers import SETTINGS
from certificates import Authority
from processes import PATIENCE_S, Process, Processes, free_port, write_properties
from test_clients import CONSUMERS, Client, consumed, records

PASSWORD = "pass=wörd, 1"
LISTENERS = ["SASL_SSL", "SASL_PLAINTEXT", "SSL", "PLAINTEXT"]
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# A protocol, a mechanism, and whether the client shows a certificate.
KINDS = [("SSL", "", False), ("SSL", "", True), *((p, m, False) for p in LISTENERS[:2] for m in MECHANISMS)]
CLIENTS = [
    each for each in CONSUMERS if each.name in ("java-4", "librdkafka", "librdkafka-debian", "franz-go")
]


class Node:
    def __init__(self, node_id: int, certificate: Path) -> None:
        self.id, self.certificate = node_id, certificate
        self.ports = {name: free_port() for name in [*LISTENERS, "http", "peer"]}
        self.process: Process

    def address(self, port: str) -> str:
        return f"127.0.0.1:{self.ports[port]}"


class Secured:
    """The user `admin` may do anything."""

    def __init__(self, processes: Processes, size: int, **settings: object) -> None:
        self.processes, self.authority, self.settings = processes, Authority(processes.folder), settings
        self.nodes = [Node(n, self.authority.issue(f"node-{n}", "/CN=logmill")) for n in range(1, size + 1)]
        for node in self.nodes:
            self.start(node)
        for node in self.nodes:
            self.await_log(node, "ready")

    def start(self, node: Node) -> None:
        settings = {
            **SETTINGS,
            "listeners": ",".join(f"{name}://{node.address(name)}" for name in LISTENERS),
            "ssl.certificate.location": node.certificate,
            "ssl.key.location": node.certificate,
            "ssl.ca.location": self.authority.file,
            "ssl.client.auth": "requested",
            "super.users": "User:admin",
            "peer.tls": True,
            "http.tls": True,
            "http.ssl.client.auth": "requested",
            **{name.replace("_", "."): value for name, value in self.settings.items()},
        }
        command = [os.environ["LOGMILL_BIN"], "start", f"--node-id={node.id}", f"--data-dir=data-{node.id}"]
        command += [
            f"--http={node.address('http')}",
            f"--peer-listen={node.address('peer')}",
            "--log-format=json",
        ]
        command += ["--seeds", ",".join(each.address("peer") for each in self.nodes)]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        node.process = self.processes.start("node", command, LOGMILL_BOOTSTRAP_USER=f"admin:{PASSWORD}")

    def await_log(self, node: Node, text: str) -> None:
        def is_logged() -> bool:
            lines = node.process.errors.read_text().split("\n")[:-1]
            return any(text in json.loads(line)["message"] for line in lines)

        self.processes.wait_for(f"node {node.id} to log {text}", is_logged)

    def begin(self, *words: str | Path, text: str = "", **environment: str) -> Process:
        """A command of the administrator's, unless the environment says otherwise."""
        first = self.nodes[0]
        own = {
            "LOGMILL_USER": "admin",
            "LOGMILL_PASSWORD": PASSWORD,
            "LOGMILL_BROKERS": first.address("SASL_SSL"),
        }
        own |= {
            "LOGMILL_ADMIN": first.address("http"),
            "LOGMILL_TLS_CA": str(self.authority.file),
            **environment,
        }
        given = {name: value for name, value in own.items() if value}
        return self.processes.start("cli", [os.environ["LOGMILL_BIN"], *words], text, **given)

    def cli(self, line: str, text: str = "") -> str:
        return self.begin(*line.split(), text=text).result()

    def refusal(self, process: Process) -> str:
        self.processes.stopped.append(process)
        assert process.child.wait(PATIENCE_S) != 0
        return process.errors.read_text()

    def client_settings(
        self, protocol: str, mechanism: str, user: str, shown: Path | None = None
    ) -> dict[str, str]:
        """Under librdkafka's names."""
        own: dict[str, str] = {"security.protocol": protocol}
        if "SSL" in protocol:
            own["ssl.ca.location"] = str(self.authority.file)
        if shown:
            own |= {"ssl.certificate.location": str(shown), "ssl.key.location": str(shown)}
        if mechanism:
            own |= {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": PASSWORD}
        return own


def for_java(given: dict[str, str]) -> dict[str, str]:
    own: dict[str, str] = {
        name: given[name] for name in ("security.protocol", "sasl.mechanism") if name in given
    }
    for store, name in [("truststore", "ssl.ca.location"), ("keystore", "ssl.key.location")]:
        if name in given:
            own |= {f"ssl.{store}.type": "PEM", f"ssl.{store}.location": given[name]}
    if "sasl.mechanism" in given:
        module = "plain.Plain" if given["sasl.mechanism"] == "PLAIN" else "scram.Scram"
        login = f'username="{given["sasl.username"]}" password="{given["sasl.password"]}"'
        own["sasl.jaas.config"] = f"org.apache.kafka.common.security.{module}LoginModule required {login};"
    return own


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Secured]:
    """Its logins last a second, so clients renew them."""
    processes = Processes(tmp_path_factory.mktemp("secured"))
    try:
        yield Secured(processes, 3, connections_max_reauth_ms=1000)
    finally:
        for process in processes.started:
            processes.stop(process)
        print(processes.logs())


@pytest.mark.parametrize("client", CLIENTS, ids=[each.name for each in CLIENTS])
@pytest.mark.parametrize(("protocol", "mechanism", "is_mutual"), KINDS)
def test_a_client_logs_in_and_has_the_rights_of_its_user(
    cluster: Secured, processes: Processes, client: Client, protocol: str, mechanism: str, is_mutual: bool
) -> None:
    name = f"{client.name}-{protocol}-{mechanism}-{is_mutual}".lower()
    user = name if mechanism else f"CN=c{abs(hash(name))},O=Example" if is_mutual else "ANONYMOUS"
    shown = cluster.authority.issue(name, f"/O=Example/{user.split(',')[0]}") if is_mutual else None
    if mechanism:
        cluster.cli(f"user create {user}", PASSWORD)
    cluster.cli(f"topic create {name} --partitions 3")
    cluster.cli(f"acl create --allow-principal {user} --operation read,write --topic {name} --group {name}")
    settings = cluster.client_settings(protocol, mechanism, user, shown)
    lines = "\n".join(map("=".join, (for_java(settings) if "java" in client.name else settings).items()))

    def drive(*arguments: str | int, text: str = "") -> Process:
        command = [*client.command(), cluster.nodes[1].address(protocol), *arguments]
        return processes.start(client.name, command, text, CLIENT_SETTINGS=lines)

    sent = records(name, 200)
    drive("produce", name, "none", text="".join("\t".join(map(str, each)) + "\n" for each in sent)).result()
    assert sorted(each.record for each in consumed(drive("consume", name, name, len(sent)))) == sent


def test_a_wrong_password_and_a_missing_right_are_told_to_the_client(cluster: Secured) -> None:
    cluster.cli("user create mallory", PASSWORD)
    settings = cluster.client_settings("SASL_SSL", "SCRAM-SHA-256", "mallory")
    for password, expected in [("wrong", "password is wrong"), (PASSWORD, "authorization failed")]:
        told: list[object] = []
        own = {"bootstrap.servers": cluster.nodes[2].address("SASL_SSL"), "sasl.password": password}
        producer = Producer({**settings, **own, "error_cb": told.append, "log_level": 0})
        producer.produce("theirs", b"", on_delivery=lambda error, _, told=told: told.append(error))  # type: ignore[misc]
        deadline = time.monotonic() + PATIENCE_S
        while expected not in str(told):
            assert time.monotonic() < deadline, told
            producer.poll(0.1)
        producer.purge()


def test_a_client_from_before_sasl_authenticate_sends_bare_tokens(processes: Processes) -> None:
    alone = Secured(processes, 1)
    producer = KafkaProducer(
        bootstrap_servers=alone.nodes[0].address("SASL_PLAINTEXT"),
        api_version=(0, 11),
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username="admin",
        sasl_plain_password=PASSWORD,
    )
    assert producer.send("t", b"old").get(PATIENCE_S).offset == 0
    producer.close()


def test_kafkas_tools_manage_users_acls_and_quotas_and_a_quota_holds(processes: Processes) -> None:
    alone = Secured(processes, 1)
    settings = for_java(alone.client_settings("SASL_SSL", "SCRAM-SHA-512", "admin"))
    escaped = {
        name: value.encode("ascii", "backslashreplace").decode().replace("\\x", "\\u00")
        for name, value in settings.items()
    }
    file = write_properties(processes.folder / "admin.properties", escaped)

    def tool(name: str, line: str) -> str:
        flags = ["--bootstrap-server", alone.nodes[0].address("SASL_SSL"), "--command-config", str(file)]
        command = [*installs.java("kafka"), f"org.apache.kafka.tools.{name}Command", *flags, *line.split()]
        return processes.start("tool", command).result()

    tool("Config", "--alter --user ann --add-config SCRAM-SHA-256=[iterations=8192,password=secret]")
    tool("Config", "--alter --user ann --add-config producer_byte_rate=100000")
    described = tool("Config", "--describe --user ann")
    assert "producer_byte_rate=100000" in described
    assert "SCRAM-SHA-256=iterations=8192" in described
    tool("Acl", "--add --allow-principal User:ann --producer --topic t --resource-pattern-type prefixed")
    assert "operation=WRITE" in tool("Acl", "--list --topic t1 --resource-pattern-type match")

    own = {
        **alone.client_settings("SASL_SSL", "PLAIN", "ann"),
        "sasl.password": "secret",
        "batch.size": 50_000,
    }
    producer, started = (
        Producer({**own, "bootstrap.servers": alone.nodes[0].address("SASL_SSL")}),
        time.monotonic(),
    )
    for _ in range(400):
        producer.produce("t1", bytes(1000))
    assert producer.flush(PATIENCE_S) == 0
    # 400 kB, less the first second's worth and the last batch. No machine can be quicker.
    assert time.monotonic() - started > 2
    assert len(alone.cli("topic consume t1 -o :end").splitlines()) == 400

    tool("Acl", "--remove --force --topic t --resource-pattern-type prefixed")
    assert json.loads(alone.cli("acl list --format json")) == []


def subject_at(address: str, authority: Authority) -> str:
    host, port = address.split(":")
    context = ssl.create_default_context(cafile=authority.file)
    with context.wrap_socket(socket.create_connection((host, int(port))), server_hostname=host) as connection:
        return str((connection.getpeercert() or {})["subject"])


def test_a_certificate_is_replaced_in_place_and_a_faulty_one_changes_nothing(processes: Processes) -> None:
    alone = Secured(processes, 1)
    (node,), authority = alone.nodes, alone.authority
    alone.cli("topic create t")
    reader = alone.begin("topic", "consume", "t", "-n", "1")
    node.certificate.write_text("not PEM")
    alone.await_log(node, "old certificates stay")
    assert "logmill" in subject_at(node.address("SSL"), authority)

    authority.issue("node-1", "/CN=renewed")
    alone.await_log(node, "certificates are reloaded")
    assert all("renewed" in subject_at(node.address(port), authority) for port in ("SSL", "SASL_SSL", "http"))
    alone.cli("topic produce t", "after")
    assert "after" in reader.result()


def test_where_certificates_are_required_they_name_the_user_on_both_ports(processes: Processes) -> None:
    rules = "RULE:^CN=(.*),O=Example$/$1/L,DEFAULT"
    required = {"ssl_client_auth": "required", "http_ssl_client_auth": "required"}
    alone = Secured(processes, 1, ssl_principal_mapping_rules=rules, **required)
    no_login = {"LOGMILL_USER": "", "LOGMILL_PASSWORD": "", "LOGMILL_BROKERS": alone.nodes[0].address("SSL")}
    admin, other = alone.authority.issue("a", "/O=Example/CN=Admin"), alone.authority.issue("b", "/CN=admin")
    forged = Authority(processes.folder, "stranger").issue("c", "/O=Example/CN=Admin")
    for command in (["cluster", "health"], ["topic", "create", "t"]):
        assert "--tls" in alone.refusal(alone.begin(*command, **no_login))
        assert "--tls" in alone.refusal(alone.begin(*command, "--tls-cert", forged, **no_login))
        assert "User:CN=admin lacks" in alone.refusal(alone.begin(*command, "--tls-cert", other, **no_login))
        alone.begin(*command, "--tls-cert", admin, **no_login).result()
    assert "--tls-ca" in alone.refusal(alone.begin("topic", "list", LOGMILL_TLS_CA=str(forged)))
    assert "--tls" in alone.refusal(alone.begin("topic", "list", LOGMILL_TLS_CA=""))


def test_a_client_certificate_does_not_make_a_node(processes: Processes) -> None:
    alone = Secured(processes, 1)
    joiner = Node(2, alone.authority.issue("joiner", "/CN=ann"))
    alone.settings = {"peer_principals": "User:CN=logmill"}
    alone.start(joiner)
    alone.await_log(alone.nodes[0], '"CN=ann", who is no node')
    assert len(json.loads(alone.cli("cluster nodes --format json"))) == 1

    alone.authority.issue("joiner", "/CN=logmill")
    alone.await_log(joiner, "ready")
