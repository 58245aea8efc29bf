"""Prometheus takes the metrics and rules, the dashboard finds data, and answers fit their schemas."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

import jsonschema

from cluster import DIRECT, Cluster, Node
from demo import demo
from installs import HERE
from processes import Processes, free_port
from test_security import PASSWORD, Secured
from witness import Record, Witness

ROOT = HERE / "../.."
RULES, DASHBOARD = (ROOT / "packaging/monitoring" / name for name in ("alerts.yml", "dashboard.json"))
METRIC = r"\b(?:logmill|process)_[a-z_]+"


def samples(node: Node) -> dict[str, float]:
    lines = (node.get("/metrics") or b"").decode().splitlines()
    return {
        line.rsplit(" ", 1)[0]: float(line.rsplit(" ", 1)[1]) for line in lines if not line.startswith("#")
    }


def test_every_query_of_the_dashboard_finds_data_in_a_demo(tmp_path: Path) -> None:
    with demo(tmp_path) as node:
        subprocess.run(["promtool", "check", "metrics"], input=node.get("/metrics"), check=True)
        subprocess.run(["promtool", "check", "rules", RULES], check=True)
        scraping = {"job_name": "logmill", "static_configs": [{"targets": [node.http]}]}
        every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings = {"global": every_second, "scrape_configs": [scraping], "rule_files": [str(RULES)]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        address = f"127.0.0.1:{free_port()}"
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=series",
            f"--web.listen-address={address}",
        ]
        node.processes.start("prometheus", ["prometheus", *flags])

        def has_data(query: str) -> bool:
            query = query.replace("$job", "logmill").replace("$__rate_interval", "1m")
            try:
                with DIRECT.open(
                    f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}"
                ) as answer:
                    return any(each["value"][1] != "NaN" for each in json.load(answer)["data"]["result"])
            except OSError:
                return False

        panels = json.loads(DASHBOARD.read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
        assert len(queries) > 25
        for query in queries:
            node.processes.wait_for(query, lambda query=query: has_data(query))  # type: ignore[misc]
        node.cli("topic", "produce", "readings", text="not JSON")
        node.processes.wait_for("an alert", lambda: has_data('ALERTS{alertname="LogmillDeadLetters"}'))


def test_the_manual_lists_every_metric_and_the_rules_use_no_other(processes: Processes) -> None:
    alone = Secured(processes, 1, http_tls=False, http_ssl_client_auth="none")
    admin = {"LOGMILL_ADMIN": f"http://{alone.nodes[0].address('http')}"}
    reading = json.dumps({"deviceId": "a", "eventTs": "2026-01-31T12:00:00Z"})
    alone.cli("topic produce readings", reading)
    alone.begin("job", "deploy", ROOT / "examples/demo.sql", "--wait", **admin).result()
    alone.cli("topic create small --set max.message.bytes=100")
    alone.refusal(alone.begin("topic", "produce", "small", text="x" * 200))

    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, admin["LOGMILL_ADMIN"], "admin", PASSWORD)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPBasicAuthHandler(passwords)
    )
    with opener.open(f"{admin['LOGMILL_ADMIN']}/metrics") as answer:
        text = answer.read()
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    exported = set(re.findall(r"# TYPE (\S+)", text.decode()))
    rows = "".join(
        line for line in (ROOT / "docs/monitoring.md").read_text().splitlines() if line.startswith("| `")
    )
    assert set(re.findall(METRIC, rows)) == exported
    assert {name.removesuffix("_bucket") for name in re.findall(METRIC, RULES.read_text())} <= exported


def test_the_nodes_metrics_add_up_to_the_clusters(processes: Processes) -> None:
    cluster = Cluster(processes)
    witness, (first, _, last) = Witness(cluster), cluster.nodes
    witness.create("readings", 6)
    first.cli("job", "deploy", str(ROOT / "examples/demo.sql"))
    first.cli("job", "pause", "demo")
    first.cli("group", "seek", "g", "--to", "start", "--topics", "readings")
    witness.write("readings", [Record(1000, f"key-{n}", "", "{}") for n in range(60)])

    def total(name: str) -> float:
        return sum(samples(node).get(name, 0) for node in cluster.nodes)

    assert total('logmill_topic_written_records_total{topic="readings"}') == 60
    assert total('logmill_group_lag_records{group="g",topic="readings"}') == 60
    assert total('logmill_job_backlog_records{name="demo"}') == 60
    assert total('logmill_job_state{name="demo",state="paused"}') == 1
    assert total('logmill_job_processing_lag_seconds{name="demo"}') > 1e9
    last.kill()
    processes.wait_for("a node that is down", lambda: samples(first)['logmill_nodes{state="down"}'] == 1)
    processes.wait_for("partitions that are behind", lambda: samples(first)["logmill_partitions_behind"] > 0)


def test_answers_fit_the_openapi_description(tmp_path: Path) -> None:
    with demo(tmp_path) as node:
        description = json.loads(node.get("/v1/openapi.json") or "")

        def check(route: str, body: Any = None) -> None:
            method, path = route.split()
            operation = description["paths"][path][method.lower()]
            own = path.format(
                name="readings" if "topics" in path else "demo", action="pause", subject="s", id=1
            )
            headers = {"content-type": "application/json"}
            request = urllib.request.Request(
                f"http://{node.http}{own}", json.dumps(body).encode(), headers, method=method
            )
            with DIRECT.open(request) as answer:
                found = [(operation["responses"]["200"], json.loads(line)) for line in answer]
            for part, value in found + ([(operation["requestBody"], body)] if body else []):
                (content,) = part["content"].values()
                schema = {**content["schema"], "components": description["components"]}
                jsonschema.validate(value, schema, jsonschema.Draft202012Validator)
                named = description["components"]["schemas"].get(schema.get("$ref", "").split("/")[-1], {})
                assert "properties" not in named or set(value) <= set(named["properties"])

        sql = (ROOT / "examples/demo.sql").read_text()
        check("POST /v1/jobs", {"name": "other", "sql": sql, "dry_run": True})
        check("POST /v1/queries", {"sql": sql.split("INSERT")[0] + "SELECT * FROM readings LIMIT 2"})
        check("POST /v1/cluster/rebalance", {"dry_run": True})
        check("POST /subjects/{subject}/versions", {"schema": '"int"'})
        for path in [
            "/v1/cluster",
            "/v1/jobs",
            "/v1/jobs/{name}",
            "/v1/jobs/{name}/plan",
            "/v1/topics/{name}/table",
        ]:
            check(f"GET {path}")
        for path in ["/subjects", "/schemas/ids/{id}", "/schemas/ids/{id}/versions", "/config"]:
            check(f"GET {path}")
        check("POST /v1/jobs/{name}/{action}")
