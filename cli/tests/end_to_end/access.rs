//! Users and ACLs through the CLI and the HTTP API. Every route needs the right of its row, and one without a row fails.

use std::collections::BTreeSet;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Node, Run, column, logmill, wait_for};
use crate::http::{JSON, call_for_text};

const COPY: &str =
    "CREATE TABLE i (n INT) WITH ('connector' = 'kafka', 'topic' = 'secret', 'format' = 'json');
    CREATE TABLE o (n INT) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
    INSERT INTO o SELECT n FROM i;";
const SCHEMA: &str = r#"{"schema": "\"int\""}"#;

/// Each user's password is their name, twice.
fn secured(users: &[&str]) -> Node {
    let node = Node::start_with(&mut logmill(
        "start --http 127.0.0.1:0 --set listeners=SASL_PLAINTEXT://127.0.0.1:0 --set super.users=User:root --bootstrap-user root:rootroot",
    ));
    users.iter().for_each(|name| drop(by(&node, "root", &format!("user create {name}")).fed(name.repeat(2))));
    by(&node, "root", "topic produce secret").fed("{\"n\": 1}\n");
    node
}

fn by(node: &Node, user: &str, words: &str) -> Command {
    let mut command = node.cli(words);
    command.env("LOGMILL_USER", user).env("LOGMILL_PASSWORD", user.repeat(2));
    command
}

fn call(node: &Node, user: Option<&str>, route: &str, body: &str) -> (u16, String) {
    let (method, path) = route.split_once(' ').unwrap();
    let login =
        user.map(|user| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", user.repeat(2)))));
    let headers = Vec::from_iter(login.iter().map(|login| ("authorization", &**login)).chain([JSON]));
    call_for_text(node, method, path, &headers, body)
}

fn job(name: &str, sql: &str) -> String {
    json!({"name": name, "sql": sql}).to_string()
}

#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Login,
    /// The flags of `logmill acl create` for the operation, and for the resource.
    Right(&'static str, &'static str),
    /// As `Right`, for a list that only leaves `secret` out.
    ToShow(&'static str, &'static str),
}

#[rustfmt::skip]
fn rows() -> Vec<(&'static str, Needs, String)> {
    use Needs::*;
    let (cluster, topic, job_flag, group) = ("--cluster", "--topic secret", "--job secret", "--group logmill.job.secret");
    let query = json!({"sql": COPY.replace("INSERT INTO o SELECT n FROM i", "SELECT n FROM i LIMIT 1")}).to_string();
    let transform = json!({"name": "secret", "module": "", "transform": {"input": "a", "outputs": ["b"]}}).to_string();
    let level = r#"{"compatibility": "NONE"}"#;
    [
        ("GET /readyz", Nothing, ""),
        ("GET /console/{file}", Nothing, ""),
        ("GET /", Login, ""),
        ("GET /internal/session", Login, ""),
        ("GET /v1/openapi.json", Login, ""),
        ("GET /schemas/types", Login, ""),
        ("GET /config", Login, ""),
        ("GET /metrics", Right("describe", cluster), ""),
        ("GET /v1/cluster", Right("describe", cluster), ""),
        ("POST /v1/cluster/rebalance", Right("alter", cluster), "{}"),
        ("POST /v1/cluster/nodes/{id}/decommission", Right("alter", cluster), ""),
        ("DELETE /v1/cluster/nodes/{id}/decommission", Right("alter", cluster), ""),
        ("POST /internal/backup", Right("alter", cluster), ""),
        ("POST /internal/backup/hold", Right("alter", cluster), ""),
        ("POST /internal/backup/records", Right("alter", cluster), ""),
        ("POST /internal/restore", Right("alter", cluster), ""),
        ("PUT /internal/restore", Right("alter", cluster), ""),
        ("PUT /internal/restore/{topic}/{index}/{producer}/{from}/{until}", Right("alter", cluster), ""),
        ("GET /internal/topics", ToShow("describe", topic), ""),
        ("GET /internal/topics/{name}", Right("describe", topic), ""),
        ("POST /internal/topics/{name}/records", Right("read", topic), r#"{"from": {}, "count": 1}"#),
        ("GET /v1/topics/{name}/table", Right("read", topic), ""),
        ("POST /v1/queries", Right("read", topic), &query),
        ("GET /internal/groups", ToShow("describe", group), ""),
        ("GET /internal/groups/{name}", Right("describe", "--group secret"), ""),
        ("GET /v1/jobs", ToShow("describe", job_flag), ""),
        ("GET /v1/jobs/{name}", Right("describe", job_flag), ""),
        ("GET /v1/jobs/{name}/plan", Right("describe", job_flag), ""),
        ("POST /v1/jobs/{name}/{action}", Right("write", job_flag), ""),
        ("POST /v1/jobs", Right("write", job_flag), &job("secret", "")),
        ("POST /v1/transforms", Right("write", job_flag), &transform),
        ("DELETE /v1/jobs/{name}", Right("write", job_flag), ""),
        ("GET /subjects", ToShow("describe", topic), ""),
        ("POST /subjects/{subject}", Right("describe", topic), SCHEMA),
        ("GET /subjects/{subject}/versions", Right("describe", topic), ""),
        ("POST /subjects/{subject}/versions", Right("write", topic), SCHEMA),
        ("GET /subjects/{subject}/versions/{version}", Right("describe", topic), ""),
        ("GET /subjects/{subject}/versions/{version}/schema", Right("describe", topic), ""),
        ("GET /schemas/ids/{id}", Right("describe", topic), ""),
        ("GET /schemas/ids/{id}/schema", Right("describe", topic), ""),
        ("GET /schemas/ids/{id}/subjects", Right("describe", topic), ""),
        ("GET /schemas/ids/{id}/versions", Right("describe", topic), ""),
        ("POST /compatibility/subjects/{subject}/versions", Right("describe", topic), SCHEMA),
        ("POST /compatibility/subjects/{subject}/versions/{version}", Right("describe", topic), SCHEMA),
        ("PUT /config", Right("alter-configs", cluster), level),
        ("DELETE /config", Right("alter-configs", cluster), ""),
        ("PUT /config/{subject}", Right("alter-configs", topic), level),
        ("GET /config/{subject}", Right("describe", topic), ""),
        ("DELETE /config/{subject}", Right("alter-configs", topic), ""),
        ("DELETE /subjects/{subject}/versions/{version}", Right("delete", topic), ""),
        ("DELETE /subjects/{subject}", Right("delete", topic), ""),
    ]
    .map(|(route, needs, body)| (route, needs, body.to_owned()))
    .into()
}

fn filled(route: &str) -> String {
    let part = |part| match part {
        "{name}" => "secret",
        "{subject}" => "secret-value",
        "{file}" => "main.js",
        "{action}" => "pause",
        _ if part.starts_with('{') => "1",
        _ => part,
    };
    Vec::from_iter(route.split('/').map(part)).join("/")
}

#[test]
fn each_route_needs_exactly_the_right_of_its_row() {
    let listed = BTreeSet::from_iter(rows().iter().map(|(route, ..)| route.to_string()));
    assert_eq!(listed, BTreeSet::from_iter(logmill_admin::methods_and_paths()));
    let node = &secured(&["nobody", "only", "others"]);
    let acl = |words: String| by(node, "root", &format!("acl {words}")).text();
    acl("create --allow-principal others --operation all --cluster --topic * --group * --transactional-id *"
        .into());
    assert_eq!(call(node, Some("root"), "POST /v1/jobs", &job("secret", COPY)).0, 200);
    assert_eq!(call(node, Some("root"), "POST /subjects/secret-value/versions", SCHEMA).0, 200);

    for (route, needs, body) in rows() {
        let ask = |user| call(node, user, &filled(route), &body);
        let unknown = if needs == Needs::Nothing { 200 } else { 401 };
        assert_eq!((ask(None).0, ask(Some("stranger")).0), (unknown, unknown), "{route}");
        let (Needs::Right(operation, resource) | Needs::ToShow(operation, resource)) = needs else {
            assert_eq!(ask(Some("nobody")).0, 200, "{route}");
            continue;
        };
        let flags =
            format!("--allow-principal only --deny-principal others --operation {operation} {resource}");
        acl(format!("create {flags}"));
        for (user, may) in [("nobody", false), ("others", false), ("only", true)] {
            let (status, text) = ask(Some(user));
            let is_served = if let Needs::ToShow(..) = needs {
                text.contains("secret\"") || text.contains("secret-")
            } else {
                status != 403
            };
            assert!(is_served == may && status != 401, "{route} by {user}: {status} {text}");
        }
        acl(format!("delete {flags}"));
    }
}

#[test]
fn a_job_has_only_the_rights_of_its_owner() {
    let node = &secured(&["ann", "bob"]);
    let acl = |words: &str| by(node, "root", &format!("acl {words}")).text();
    let deploy = |user, sql: &str| call(node, Some(user), "POST /v1/jobs", &job("j", sql));
    acl("create --allow-principal ann --allow-principal bob --operation write --job j");
    let (status, refusal) = deploy("ann", COPY);
    let lacking =
        [r#"read on topic \"secret"#, r#"write on topic \"out"#, r#"create on topic \"out"#, "j.dead-letter"];
    assert!(status == 403 && lacking.iter().all(|right| refusal.contains(right)), "{refusal}");

    acl(
        "create --allow-principal ann --allow-principal bob --operation all --topic out,j.dead-letter,j.late",
    );
    acl("create --allow-principal ann --operation read --topic secret");
    let to_files = COPY.replace("'kafka', 'topic' = 'out'", "'filesystem', 'path' = 'out'");
    assert!(deploy("ann", &to_files).1.contains("cluster-action on the cluster"));
    assert_eq!(deploy("ann", COPY).0, 200);
    let status = || by(node, "ann", "job status j").json();
    wait_for("the first record", || (status()["records_out"] == 1).then_some(()));
    assert_eq!(status()["owner"], "ann");
    let (code, refusal) = deploy("bob", &COPY.replace("SELECT n FROM i", "VALUES (1)"));
    assert!(code == 403 && refusal.contains("the state comes from another query"), "{refusal}");

    acl("delete --allow-principal ann --topic secret");
    by(node, "root", "topic produce secret").fed("{\"n\": 2}\n");
    wait_for("the job to wait", || status()["error"].as_str()?.contains("User:ann lacks read").then_some(()));
    assert_eq!(status()["records_out"], 1);
    acl("create --allow-principal ann --operation read --topic secret");
    wait_for("the job to go on", || (status()["records_out"] == 2).then_some(()));
}

#[test]
fn users_acls_and_quotas_are_managed_and_their_errors_say_what_to_do() {
    let node = &secured(&["ann"]);
    let root = |words| by(node, "root", words);
    assert_eq!(column(&root("user list").json(), "user"), json!(["ann", "root"]));
    root("user create ann").refuses_input("x", &["exists", "user update"]);
    root("user create bob").refuses(&["password is empty"]);
    node.cli("topic list").refuses(&["--user"]);
    node.cli("job list").refuses(&["--user"]);
    by(node, "ann", "topic consume secret").refuses(&["acl create"]);
    by(node, "ann", "user list").refuses(&["User:ann lacks describe on the cluster"]);
    for mechanism in ["plain", "SCRAM-SHA-256", "scram-sha-512"] {
        let words = format!("topic list --sasl-mechanism {mechanism}");
        assert_eq!(by(node, "ann", &words).json(), json!([]));
        by(node, "ann", &words).env("LOGMILL_PASSWORD", "wrong").refuses(&["password is wrong"]);
    }

    let made =
        root("acl create --allow-principal ann --operation READ,DescribeConfigs --topic secret --job j")
            .run(b"");
    assert!(String::from_utf8_lossy(&made.stderr).contains("are write, describe"));
    root("acl create --allow-principal ann --operation read --topic sec*").refuses(&["prefixed"]);
    root(
        "acl create --allow-principal User:ann --operation read --topic sec --resource-pattern-type prefixed",
    )
    .text();
    assert_eq!(column(&root("acl list --topic sec").json(), "pattern_type"), json!(["prefixed"]));
    assert_eq!(column(&by(node, "ann", "topic list").json(), "topic"), json!(["secret"]));
    by(node, "ann", "topic produce secret").refuses_input("{}\n", &["acl create"]);
    root("acl create --allow-principal ann --operation write --topic secret").text();
    by(node, "ann", "topic produce secret").fed("{}\n");
    root("acl delete").refuses(&["every ACL"]);
    root("acl delete --allow-principal ann").text();
    assert_eq!(root("acl list").json(), json!([]));

    let limited = json!([{"user": "ann", "client_id": null, "write_bytes_per_second": 2048, "read_bytes_per_second": null}]);
    assert_eq!(root("user quota ann --write 2KiB").json(), limited);
    assert_eq!(root("user quota ann --write none").json(), json!([]));
    root("user update ann").fed("another\n");
    assert_eq!(call(node, Some("ann"), "GET /v1/jobs", "").0, 401);
    root("user delete ann").text();
    assert_eq!(column(&root("user list").json(), "user"), json!(["root"]));
}

#[test]
fn a_backup_brings_users_and_acls_along_and_keeps_those_that_are_there() {
    let (old, new, folder) = (secured(&["ann"]), secured(&[]), tempfile::TempDir::new().unwrap());
    by(&old, "root", "acl create --allow-principal ann --operation read --topic secret").text();
    by(&old, "root", "backup").arg(folder.path()).text();
    by(&new, "root", "topic delete secret").text();
    by(&new, "root", "user update root").fed("other");
    by(&new, "root", "restore").env("LOGMILL_PASSWORD", "other").arg(folder.path()).text();
    let record: Value = by(&new, "ann", "topic consume secret -n 1").json();
    assert_eq!(record["value"], "{\"n\": 1}");
    assert_eq!(call(&new, Some("root"), "GET /v1/jobs", "").0, 401);
}
