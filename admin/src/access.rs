//! Finds a request's user, by password or certificate, and holds them to the ACLs that Kafka clients obey.

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{ConnectInfo, RawPathParams, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use logmill_broker::Client;
use logmill_broker::security::{Denied, Operation, Resource, User};
use logmill_processor::job_id;
use logmill_processor::registry::guard_of;

use crate::listener::Peer;
use crate::refusal::Reply;
use crate::{Node, registry};

const CHALLENGE: &str = r#"Basic realm="Logmill", charset="UTF-8""#;

/// What a route asks of its user. A resource is the one that the path's first parameter names.
#[derive(Clone, Copy)]
pub(crate) enum Right {
    /// Not even a login.
    None,
    /// The handler shows and does only what the user may.
    Login,
    Cluster(Operation),
    Topic(Operation),
    Group(Operation),
    Job(Operation),
    Subject(Operation),
}

#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub right: Right,
    /// It is also served while the node waits for its cluster.
    pub is_early: bool,
    pub is_registry: bool,
}

pub(crate) async fn admit(
    State((node, terms)): State<(Node, Terms)>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    parameters: Result<RawPathParams, RawPathParamsRejection>,
    mut request: Request,
    next: Next,
) -> Response {
    let admitted = async {
        if !terms.is_early && node.processor.get().is_none() {
            let waiting = "the node is waiting for the rest of its cluster; `logmill cluster nodes` shows which it reaches";
            return Err(Reply::new(StatusCode::SERVICE_UNAVAILABLE, waiting));
        }
        if !matches!(terms.right, Right::None) {
            let user = identify(&node.client, &peer, request.headers()).await?;
            // Handlers rely on this to refuse a name that is not UTF-8.
            let parameters = parameters.map_err(|fault| Reply::new(fault.status(), fault.body_text()))?;
            check(&node.client, &user, terms.right, parameters.iter().next().map_or("", |(_, name)| name))?;
            request.extensions_mut().insert(user);
        }
        Ok(())
    };
    let Err(reply) = admitted.await else { return next.run(request).await };
    let challenge =
        (reply.status() == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, CHALLENGE)]);
    (challenge, if terms.is_registry { registry::refuse(&reply) } else { reply.into_response() })
        .into_response()
}

async fn identify(client: &Client, peer: &Peer, headers: &HeaderMap) -> Result<User, Reply> {
    let (host, refusal) = (peer.address.ip(), |cause| Reply::new(StatusCode::UNAUTHORIZED, cause));
    let requires_user = client.settings().http(client.listeners()).requires_user;
    match headers.get(header::AUTHORIZATION).and_then(|value| basic(value.to_str().ok()?)) {
        // Where nobody needs a login, a password may be meant for a proxy, or be left from another registry.
        Some((name, password)) if requires_user || client.settings().enforces_acls() => client
            .log_in(&name, password.as_bytes(), host)
            .await
            .ok_or_else(|| refusal("the user's name or password is wrong")),
        _ if requires_user && peer.certified.is_none() => {
            Err(refusal("this node needs a user's name and password"))
        }
        _ => Ok(User::new(peer.certified.as_deref(), host)),
    }
}

fn basic(header: &str) -> Option<(String, String)> {
    let (_, encoded) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    pair.split_once(':').map(|(name, password)| (name.to_owned(), password.to_owned()))
}

pub(crate) fn check(client: &Client, user: &User, right: Right, name: &str) -> Result<(), Denied> {
    match right {
        Right::None | Right::Login => Ok(()),
        Right::Cluster(operation) => client.check(user, operation, Resource::CLUSTER),
        Right::Topic(operation) => client.check(user, operation, Resource::topic(name)),
        Right::Group(operation) => client.check(user, operation, Resource::group(name)),
        Right::Job(operation) => client.check(user, operation, Resource::transactional_id(&job_id(name))),
        Right::Subject(operation) => client.check(user, operation, guard_of(name)),
    }
}
