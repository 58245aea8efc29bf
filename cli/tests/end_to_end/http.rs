//! The HTTP API, as programs other than the CLI see it.

use logmill_admin::BODY_BYTES_MAX;
use serde_json::{Value, json};
use ureq::http::Request;

use crate::harness::{ANY_PORTS, Node, PATIENCE, Run, logmill};
use crate::job::{COUNTS, node_with_topic};

pub const JSON: (&str, &str) = ("content-type", "application/json");

fn call(node: &Node, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let (status, text) = call_for_text(node, method, path, headers, body);
    (status, serde_json::from_str(&text).unwrap_or_default())
}

pub fn call_for_text(
    node: &Node,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let request = Request::builder().method(method).uri(format!("http://{}{path}", node.http));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
    let mut response = agent.run(request.body(body).unwrap()).unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap_or_default())
}

fn job(name: &str) -> String {
    json!({"name": name, "sql": COUNTS, "params": {"input": "in"}}).to_string()
}

#[test]
fn a_job_is_deployed_read_and_deleted() {
    let node = node_with_topic();
    assert_eq!(call(&node, "GET", "/readyz", &[], "").0, 200);
    let (status, deployment) = call(&node, "POST", "/v1/jobs", &[JSON], &job("j"));
    assert_eq!((status, &deployment["created_topics"]), (200, &json!(["out"])));
    assert_eq!(call(&node, "GET", "/v1/jobs", &[], "").1[0]["name"], "j");
    assert_eq!(call(&node, "GET", "/v1/jobs/j", &[], "").1["state"], "running");
    assert_eq!(call(&node, "DELETE", "/v1/jobs/j", &[], "").0, 204);
    assert_eq!(call(&node, "GET", "/v1/jobs", &[], ""), (200, json!([])));
}

#[test]
fn every_refusal_is_json_with_its_cause() {
    let node = node_with_topic();
    let too_large = " ".repeat(BODY_BYTES_MAX + 1);
    for (method, path, body, status, cause) in [
        ("GET", "/v2", "", 404, "/v2"),
        ("GET", "/v1/jobs/nope", "", 404, "nope"),
        ("GET", "/v1/jobs/%ff", "", 400, "UTF-8"),
        ("PUT", "/v1/jobs", "", 405, "PUT"),
        ("POST", "/v1/jobs", "{", 400, "JSON"),
        ("POST", "/v1/jobs", r#"{"name": "j", "sql": "", "dryrun": true}"#, 400, "dryrun"),
        ("POST", "/v1/jobs?dry_run=true", &job("j"), 400, "query"),
        ("POST", "/v1/jobs", &job("a/b"), 400, "name"),
        ("POST", "/v1/jobs", &too_large, 413, "48 MiB"),
    ] {
        let (actual, refusal) = call(&node, method, path, &[JSON], body);
        assert_eq!(actual, status, "{method} {path}: {refusal}");
        assert!(refusal["error"].as_str().unwrap().contains(cause), "{method} {path}: {refusal}");
    }
    let (status, refusal) = call(&node, "POST", "/v1/jobs", &[JSON], r#"{"name": "j", "sql": "\n  SELEKT"}"#);
    assert_eq!((status, &refusal["line"], &refusal["column"]), (400, &json!(2), &json!(3)));
    assert_eq!(node.cli("job list").json(), json!([]));
}

#[test]
fn a_page_of_another_site_can_neither_deploy_nor_delete() {
    let node = node_with_topic();
    assert_eq!(call(&node, "POST", "/v1/jobs", &[JSON], &job("mine")).0, 200);
    for origin in ["https://other.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(call(&node, "POST", "/v1/jobs", &[JSON, ("origin", origin)], &job("theirs")).0, 403);
        assert_eq!(call(&node, "DELETE", "/v1/jobs/mine", &[("origin", origin)], "").0, 403);
        assert_eq!(call(&node, "OPTIONS", "/v1/jobs", &[("origin", origin)], "").0, 403);
    }
    assert_eq!(call(&node, "POST", "/v1/jobs", &[("content-type", "text/plain")], &job("theirs")).0, 415);
    assert_eq!(crate::harness::column(&node.cli("job list").json(), "name"), json!(["mine"]));
}

#[test]
fn a_browser_must_use_a_known_name_and_other_programs_need_not() {
    let node = Node::start_with(&mut logmill(&format!("start {ANY_PORTS} --set http.hosts=logmill.example")));
    let status = |host, more: &[_]| call(&node, "GET", "/v1/jobs", &[&[("host", host)], more].concat(), "").0;
    let (browser, of_node) =
        ([("accept-language", "en")], [("accept-language", "*"), ("sec-fetch-mode", "cors")]);
    assert_eq!([status("other.example", &[]), status("other.example", &of_node)], [200, 200]);
    assert_eq!(["Logmill.example:9644", "localhost", "[::1]:1"].map(|host| status(host, &browser)), [200; 3]);
    assert_eq!(status("other.example", &browser), 403);
    assert_eq!(status("other.example", &[("origin", "http://other.example")]), 403);
    assert_eq!(
        status("localhost", &[("origin", "http://localhost"), ("sec-fetch-site", "same-origin")]),
        200
    );
    assert_eq!(status("localhost", &[("sec-fetch-site", "same-site")]), 403);
}
