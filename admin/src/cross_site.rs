//! Keeps the pages of other sites from using the API through a visitor's browser.
//!
//! A browser says where a request comes from, and no page can stop it. But a site can point its own name at this
//! node, and is then the same origin. TLS and logins defeat that; without them, a browser must use a known name.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use crate::Node;
use crate::refusal::Reply;

/// The console loads nothing from elsewhere, is shown in no frame, and cannot turn text into markup.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";
const PROTECTIONS: [(HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(crate) async fn guard(State(node): State<Node>, request: Request, next: Next) -> Result<Response, Reply> {
    check(&node, &request).map_err(|cause| Reply::new(StatusCode::FORBIDDEN, cause))?;
    let mut response = next.run(request).await;
    response.headers_mut().extend(PROTECTIONS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}

fn check(node: &Node, request: &Request) -> Result<(), &'static str> {
    let text = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let (host, origin, site) = (text("host").unwrap_or_default(), text("origin"), text("sec-fetch-site"));
    let is_own =
        |origin: &str| origin.split_once("://").is_some_and(|(_, own)| own.eq_ignore_ascii_case(host));
    let follows_link = request.method() == Method::GET && request.uri().path() == "/";
    if !origin.is_none_or(is_own) || !(follows_link || matches!(site, None | Some("same-origin" | "none"))) {
        return Err("the pages of other sites may not use this API");
    }
    // Over plain HTTP a browser's GET shows only by its languages. Node's `fetch` sends those too, but with a mode.
    let is_browser =
        origin.or(site).is_some() || (text("accept-language").is_some() && text("sec-fetch-mode").is_none());
    let settings = node.client.settings().http(node.client.listeners());
    let is_known = |authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        let mut known = node.hosts.iter().chain(settings.hosts).map(String::as_str).chain(["localhost"]);
        name.parse::<IpAddr>().is_ok() || known.any(|known| known.eq_ignore_ascii_case(name))
    };
    match !is_browser || settings.requires_user || settings.tls.is_some() || host.parse().is_ok_and(is_known)
    {
        true => Ok(()),
        false => Err("a browser may not use the node under this name; add the name to http.hosts"),
    }
}
