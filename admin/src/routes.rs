//! Every route, with the right that it needs. None can be served without a row here.

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, header};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, on};
use logmill_broker::security::Operation::{Alter, Describe, Read, Write};

use crate::access::Right::{self, Cluster, Group, Job, Login, Topic};
use crate::access::{self, Terms};
use crate::{Node, backup, browse, cluster, console, jobs, metrics, queries, records, registry, transforms};

const OPENAPI: &str = include_str!("../openapi.json");

pub(crate) struct Route {
    method: Method,
    path: &'static str,
    pub terms: Terms,
    pub serve: MethodRouter<Node>,
}

pub(crate) fn route<T: 'static>(
    method: Method,
    path: &'static str,
    right: Right,
    handler: impl Handler<T, Node>,
) -> Route {
    let serve = on(method.clone().try_into().expect("it is one of HTTP's own"), handler);
    Route { method, path, terms: Terms { right, is_early: false, is_registry: false }, serve }
}

fn early(route: Route) -> Route {
    Route { terms: Terms { is_early: true, ..route.terms }, ..route }
}

fn all() -> impl Iterator<Item = Route> {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    const DELETE: Method = Method::DELETE;
    let own = [
        route(GET, "/readyz", Right::None, async || "ready\n"),
        early(route(GET, "/metrics", Cluster(Describe), metrics::scrape)),
        early(route(GET, "/v1/openapi.json", Login, async || {
            ([(header::CONTENT_TYPE, "application/json")], OPENAPI)
        })),
        early(route(GET, "/v1/cluster", Cluster(Describe), cluster::status)),
        early(route(POST, "/v1/cluster/rebalance", Cluster(Alter), cluster::rebalance)),
        early(route(POST, "/v1/cluster/nodes/{id}/decommission", Cluster(Alter), cluster::decommission)),
        early(route(DELETE, "/v1/cluster/nodes/{id}/decommission", Cluster(Alter), cluster::decommission)),
        route(GET, "/v1/jobs", Login, jobs::list),
        route(POST, "/v1/jobs", Login, jobs::deploy),
        route(GET, "/v1/jobs/{name}", Job(Describe), jobs::status),
        route(DELETE, "/v1/jobs/{name}", Job(Write), jobs::delete),
        route(GET, "/v1/jobs/{name}/plan", Job(Describe), jobs::explain),
        route(POST, "/v1/jobs/{name}/{action}", Job(Write), jobs::act),
        route(POST, "/v1/transforms", Login, transforms::deploy),
        route(POST, "/v1/queries", Login, queries::run),
        route(GET, "/v1/topics/{name}/table", Topic(Read), queries::propose),
        early(route(GET, "/", Login, console::page)),
        early(route(GET, "/console/{file}", Right::None, console::file)),
        early(route(GET, "/internal/session", Login, console::session)),
        route(GET, "/internal/topics", Login, browse::topics),
        route(GET, "/internal/topics/{name}", Topic(Describe), browse::topic),
        route(POST, "/internal/topics/{name}/records", Topic(Read), records::read),
        route(GET, "/internal/groups", Login, browse::groups),
        route(GET, "/internal/groups/{name}", Group(Describe), browse::group),
    ];
    own.into_iter().chain(backup::routes()).chain(registry::routes())
}

pub(crate) fn router(node: &Node) -> Router<Node> {
    all().fold(Router::new(), |router, Route { path, terms, serve, .. }| {
        router.route(path, serve.route_layer(from_fn_with_state((node.clone(), terms), access::admit)))
    })
}

/// For the test that every route refuses a user without its right.
pub fn methods_and_paths() -> Vec<String> {
    all().map(|route| format!("{} {}", route.method, route.path)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_openapi_description_has_exactly_the_public_routes() {
        let description: serde_json::Value = serde_json::from_str(super::OPENAPI).unwrap();
        let described = description["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
            let methods = methods.as_object().unwrap().keys().filter(|key| *key != "parameters");
            methods.map(move |method| format!("{} {path}", method.to_uppercase()))
        });
        let is_public = |route: &String| {
            !route.contains(" /internal/") && !route.contains(" /console/") && route != "GET /"
        };
        assert_eq!(
            BTreeSet::from_iter(described),
            super::methods_and_paths().into_iter().filter(is_public).collect()
        );
    }
}
