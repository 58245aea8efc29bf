"""Every page of the console in Chromium, on a demo whose names and records hold markup.

With `CONSOLE_SCREENSHOTS` naming a folder, each page is saved there, light and dark.
"""

import http.server
import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import Consumer
from playwright.sync_api import Browser, Page, expect, sync_playwright

from cluster import Cluster, Node
from demo import demo
from processes import PATIENCE_S, Processes
from test_security import PASSWORD, Secured

MARKUP = "<img id=evil src=x onerror=alert(1)><script>alert(2)</script>&amp;"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
]
# Another site's name that points at this machine. No other name resolves.
RESOLVER = "--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, RESOLVER])


@pytest.fixture(scope="module")
def busy(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    with demo(tmp_path_factory.mktemp("console")) as node:
        node.cli("topic", "produce", "readings", "--key", MARKUP, text=MARKUP)
        node.cli("topic", "create", "notes", "--partitions", "1")
        notes = [{"key": f"k{n}", "value": {"n": n, MARKUP: MARKUP}} for n in range(120)]
        odd = [{"key": MARKUP, "value_base64": "/wA8Yj4=", "headers": [{"key": MARKUP, "value": MARKUP}]}]
        node.cli("topic", "produce", "notes", "--json", text="\n".join(map(json.dumps, [*notes, *odd])))
        yield node


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A test fails if the page throws, breaks its content policy, runs a record or asks another host."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, color_scheme="light")
    page, faults = context.new_page(), list[object]()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda told: faults.append(told) if "Content Security" in told.text else None)
    page.on("request", lambda asked: None if "//127.0.0.1:" in asked.url else faults.append(asked))
    yield page
    assert (faults, page.locator("#evil").count()) == ([], 0)
    context.close()


def photograph(page: Page, name: str) -> None:
    if folder := os.environ.get("CONSOLE_SCREENSHOTS"):
        page.wait_for_timeout(12_000 if page.locator(".chart").count() else 0)
        for theme, other in [("light", "Dark"), ("dark", "Light")]:
            page.screenshot(path=Path(folder) / f"{name}-{theme}.png", full_page=True)
            page.get_by_role("button", name=other).click()


def test_the_cluster_page_shows_health_and_follows_a_node_that_fails(
    page: Page, processes: Processes
) -> None:
    cluster = Cluster(processes, settings={"broker.rack": MARKUP})
    first, _, last = cluster.nodes
    first.cli("topic", "create", "orders", "--partitions", "3")
    page.goto(f"http://{first.http}/")
    expect(page.locator(".tiles")).to_contain_text("HealthyNodes up3 of 3")
    expect(page.locator("tbody").first).to_contain_text(MARKUP)
    last.kill()
    expect(page.locator(".tiles")).to_contain_text("DegradedNodes up2 of 3")
    expect(page.locator(".card", has_text="Partitions in trouble")).to_contain_text("orders")
    photograph(page, "cluster")
    first.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_topics_are_listed_and_their_records_browsed_and_followed(page: Page, busy: Node) -> None:
    page.goto(f"http://{busy.http}/#/topics")
    expect(page.locator("tr", has_text="readings")).to_contain_text(re.compile(r"[1-9][\d.]*/s"))
    expect(page.locator("table")).not_to_contain_text("__consumer_offsets")
    photograph(page, "topics")
    page.get_by_label("Filter by name").fill("NOT")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="notes").click()

    rows = page.locator(".records tbody tr")
    expect(rows.first).to_contain_text(r"\xff\x00<b>")
    rows.first.locator("summary").click()
    expect(rows.first.locator("pre").last).to_have_text(f"{MARKUP}: {MARKUP}")
    expect(rows.nth(1)).to_contain_text(MARKUP)
    photograph(page, "topic")
    for name, key in [("Oldest", "k0"), ("Next", "k50")]:
        page.get_by_role("button", name=name).click()
        expect(rows.first.locator("td").nth(3)).to_have_text(key)
    for place, key in [("77", "k77"), ("2020-01-31 12:00", "k0")]:
        page.get_by_label("Offset or UTC time").fill(place)
        page.keyboard.press("Enter")
        expect(rows.first.locator("td").nth(3)).to_have_text(key)
    page.get_by_role("button", name="Live tail").click()
    expect(rows.first).to_contain_text(r"\xff")
    busy.cli("topic", "produce", "notes", text=f"fresh {MARKUP}")
    expect(rows.first).to_contain_text(f"fresh {MARKUP}")
    expect(page.locator(".records tr", has_text="fresh")).to_have_count(1)


def test_a_group_shows_its_lag_and_members(page: Page, busy: Node) -> None:
    name = f"g/1+ %{MARKUP}"
    busy.cli("topic", "produce", "lagging", "--partition", "0", text="1\n2\n3\n4\n5\n")
    busy.cli("group", "seek", name, "--to", "+2", "--topics", "lagging", "--partitions", "0")
    settings = {
        "group.id": name,
        "client.id": MARKUP,
        "enable.auto.commit": False,
        "group.protocol": "consumer",
    }
    consumer = Consumer({**settings, "bootstrap.servers": busy.address})
    consumer.subscribe(["lagging"])
    page.goto(f"http://{busy.http}/#/groups")
    expect(page.locator("tr", has_text="lagging").locator("td").last).to_have_text("3")
    photograph(page, "groups")
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    expect(page.locator(".chart b").first).to_have_text("3")
    expect(page.locator(".card", has_text="Members")).to_contain_text(MARKUP)
    photograph(page, "group")
    consumer.close()


def test_a_job_shows_its_graph_its_charts_what_holds_it_back_and_its_dead_letters(
    page: Page, busy: Node
) -> None:
    page.goto(f"http://{busy.http}/#/jobs")
    expect(page.locator("tr", has_text="demo")).to_contain_text("running")
    photograph(page, "jobs")
    page.get_by_role("link", name="demo").click()
    expect(page.locator(".graph .kind")).to_contain_text(["source", "window", "sink"])
    expect(page.locator("main")).to_contain_text(
        re.compile(r"Partition \d of readings holds the watermark back")
    )
    for caption in ["Throughput", "Watermark lag", "Backlog", "Processing lag"]:
        expect(page.locator(".chart", has_text=caption).locator("path").last).to_have_attribute(
            "d", re.compile("L")
        )
    expect(page.locator(".records tbody")).to_contain_text(MARKUP)
    expect(page.locator(".records tbody .bad")).to_contain_text("JSON")
    photograph(page, "job")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("main")).to_contain_text("The job is paused")
    expect(page.locator(".chart", has_text="Backlog").locator("b")).to_have_text(re.compile(r"\d\d"))
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".badge").first).to_have_text("running")
    page.goto(f"http://{busy.http}/#/jobs/nope")
    expect(page.get_by_role("alert")).to_contain_text('no job named "nope"')


def test_the_editor_proposes_a_table_and_shows_rows_as_they_come(page: Page, busy: Node) -> None:
    page.goto(f"http://{busy.http}/#/topics/notes")
    page.get_by_role("link", name="Query with SQL").click()
    editor, results = page.get_by_label("SQL", exact=True), page.locator("#results")
    expect(editor).to_have_value(re.compile("CREATE TABLE `notes`"))
    page.get_by_role("button", name="Run").click()
    expect(results).to_contain_text("finished100 rows")
    expect(results.locator("th").nth(1)).to_contain_text(MARKUP)
    expect(results.locator("td").nth(1)).to_have_text(MARKUP)

    page.get_by_label("Topic").select_option("readings")
    expect(editor).to_have_value(re.compile("CREATE TABLE `readings`"))
    table = editor.input_value().split("SELECT")[0]
    columns = "deviceId, COUNT(*) AS readings, 9007199254740993 AS exact"
    editor.fill(f"{table}SELECT {columns} FROM readings GROUP BY deviceId")
    editor.press("Control+Enter")
    expect(results.locator("tbody tr")).to_have_count(3)
    expect(results).to_contain_text("is left out")
    expect(results.locator("td").nth(2)).to_have_text("9007199254740993")
    count = results.locator("td").nth(1)
    expect(count).not_to_have_text(count.inner_text())
    photograph(page, "sql")
    page.get_by_role("button", name="Stop").click()
    expect(results).to_contain_text("stopped3 rows")

    editor.fill(f"SELECT\n  `{MARKUP}`, 1")
    page.get_by_role("button", name="Run").click()
    expect(results).to_contain_text("Line 2, column 3")
    assert editor.evaluate("own => own.selectionStart") == len("SELECT\n  ")


def test_the_theme_follows_the_system_until_one_is_chosen(page: Page, busy: Node) -> None:
    page.emulate_media(color_scheme="dark")
    page.goto(f"http://{busy.http}/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 24)")
    page.get_by_role("button", name="Light").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 247)")
    expect(page.locator("tbody").last).to_contain_text("demo")
    photograph(page, "overview")


def test_a_user_logs_in_and_sees_only_what_is_theirs(browser: Browser, processes: Processes) -> None:
    alone = Secured(processes, 1, http_ssl_client_auth="none")
    alone.cli("topic create mine theirs")
    alone.cli("user create ann", PASSWORD)
    alone.cli("acl create --allow-principal ann --operation describe --topic mine")
    page = browser.new_page(
        ignore_https_errors=True, http_credentials={"username": "ann", "password": PASSWORD}
    )
    page.goto(f"https://{alone.nodes[0].address('http')}/#/topics")
    expect(page.locator("#session")).to_contain_text("ann")
    expect(page.locator("tbody a")).to_have_text(["mine"])
    page.get_by_role("link", name="mine").click()
    expect(page.locator(".records")).to_contain_text('User:ann lacks read on topic "mine"')
    page.close()


def test_another_sites_page_cannot_use_the_api(browser: Browser, busy: Node, tmp_path: Path) -> None:
    (tmp_path / "index.html").write_text("<p>Another site")
    site = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), lambda *given: http.server.SimpleHTTPRequestHandler(*given, directory=str(tmp_path))
    )
    threading.Thread(target=site.serve_forever, daemon=True).start()
    page = browser.new_page()
    for host in ("127.0.0.1", "other.test"):
        page.goto(f"http://{host}:{site.server_port}/")
        with page.expect_response("**/pause") as answer:
            page.evaluate(
                "url => fetch(url, {method: 'POST', mode: 'no-cors'})",
                f"http://{busy.http}/v1/jobs/demo/pause",
            )
        assert answer.value.status == 403
    site.shutdown()
    assert json.loads(busy.get("/v1/jobs/demo") or "")["state"] == "running"

    rebound = page.goto(f"http://other.test:{busy.http.split(':')[1]}/v1/jobs")
    assert rebound
    assert (rebound.status, "http.hosts" in rebound.text()) == (403, True)
    page.close()
