//! What a connection remembers between requests: who its client is, its fetch session, and a quota's pause.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use logmill_protocol::messages::ApiKey;

use super::fetch_session::FetchSession;
use crate::node::Node;
use crate::security::User;
use crate::security::sasl::{Exchange, Next};

pub(crate) struct Session {
    /// Its place among the node's listeners.
    pub(super) listener: usize,
    pub(super) host: IpAddr,
    pub(super) fetch: Mutex<Option<FetchSession>>,
    login: Mutex<Login>,
    /// On the steady clock. 0 if there is no pause.
    paused_until_ms: AtomicU64,
}

struct Login {
    /// `None` for the node itself.
    user: Option<User>,
    /// Set once a login has succeeded. Another must be of the same user, with this mechanism.
    mechanism: Option<String>,
    stage: Stage,
}

enum Stage {
    /// The listener has no SASL.
    Exempt,
    Due,
    /// After a handshake of version 0 the tokens are bare, with no request around them.
    Talking {
        exchange: Exchange,
        mechanism: String,
        is_bare: bool,
    },
    Done {
        expires_ms: Option<u64>,
    },
    Failed,
}

/// What the connection is to do next.
#[derive(PartialEq, Eq)]
pub(crate) enum Expected {
    Request,
    /// A request that belongs to a login.
    Login,
    BareToken,
    Nothing,
}

impl Session {
    pub fn in_process(user: Option<User>) -> Self {
        let host = user.as_ref().map_or(Ipv4Addr::LOCALHOST.into(), |user| user.host);
        Self::new(0, host, Login { user, mechanism: None, stage: Stage::Exempt })
    }

    /// Until a login with SASL, the user is the one that the certificate names, or the anonymous one.
    pub fn connected(node: &Node, listener: usize, user: User) -> Self {
        let stage = if node.listeners[listener].protocol.has_sasl { Stage::Due } else { Stage::Exempt };
        Self::new(listener, user.host, Login { user: Some(user), mechanism: None, stage })
    }

    fn new(listener: usize, host: IpAddr, login: Login) -> Self {
        Self { listener, host, fetch: Mutex::default(), login: login.into(), paused_until_ms: 0.into() }
    }

    fn login(&self) -> MutexGuard<'_, Login> {
        self.login.lock().expect("no thread panics while it holds a login")
    }

    pub fn expected(&self) -> Expected {
        match self.login().stage {
            Stage::Exempt | Stage::Done { .. } => Expected::Request,
            Stage::Talking { is_bare: true, .. } => Expected::BareToken,
            Stage::Due | Stage::Talking { .. } => Expected::Login,
            Stage::Failed => Expected::Nothing,
        }
    }

    /// Gives the user of a request that may be served now.
    pub(super) fn admit(&self, api: ApiKey, node: &Node) -> Result<Option<User>, &'static str> {
        let login = self.login();
        match login.stage {
            _ if matches!(api, ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate) => {}
            Stage::Done { expires_ms: Some(at_ms) } if at_ms <= node.clock.now().steady_ms => {
                return Err("its login is older than connections.max.reauth.ms");
            }
            Stage::Exempt | Stage::Done { .. } => {}
            _ => return Err("this listener takes it only after a login with SASL"),
        }
        Ok(login.user.clone())
    }

    pub(super) fn has_sasl(&self) -> bool {
        !matches!(self.login().stage, Stage::Exempt)
    }

    /// Says whether a login may begin so now.
    pub(super) fn begin_login(&self, mechanism: &str, is_bare: bool) -> bool {
        let mut login = self.login();
        let may_begin = match login.stage {
            Stage::Due => true,
            Stage::Done { .. } => !is_bare && login.mechanism.as_deref() == Some(mechanism),
            _ => false,
        };
        if may_begin {
            login.stage = Stage::Talking {
                exchange: Exchange::new(mechanism),
                mechanism: mechanism.to_owned(),
                is_bare,
            };
        }
        may_begin
    }

    pub(super) fn is_logging_in(&self) -> bool {
        matches!(self.login().stage, Stage::Talking { .. })
    }

    /// The connection ends once the answer is sent.
    pub(super) fn fail(&self, node: &Node, cause: &str) {
        node.meters.note_failed_login(self.host, cause);
        self.login().stage = Stage::Failed;
    }

    /// Gives the answer to a token. After an error the login has failed.
    pub(super) async fn take_token(&self, token: &[u8], node: &Node) -> Result<String, &'static str> {
        self.advance(token, node).await.inspect_err(|cause| self.fail(node, cause))
    }

    async fn advance(&self, token: &[u8], node: &Node) -> Result<String, &'static str> {
        let stage = std::mem::replace(&mut self.login().stage, Stage::Failed);
        let Stage::Talking { exchange, mechanism, is_bare } = stage else { return Err("no login has begun") };
        let (answer, next) = exchange.take(token, node).await?;
        let mut login = self.login();
        match next {
            Next::Token(exchange) => login.stage = Stage::Talking { exchange, mechanism, is_bare },
            Next::LoggedIn(name) => {
                let user = Some(User::new(Some(&name), self.host));
                if login.mechanism.is_some() && login.user != user {
                    return Err("a connection cannot change its user");
                }
                let lifetime_ms = Some(node.settings.connections_max_reauth_ms).filter(|ms| *ms > 0);
                let stage = Stage::Done { expires_ms: lifetime_ms.map(|ms| node.clock.now().steady_ms + ms) };
                *login = Login { user, mechanism: Some(mechanism), stage };
            }
        }
        Ok(answer)
    }

    pub(super) fn pause_until(&self, at_ms: u64) {
        self.paused_until_ms.fetch_max(at_ms, Ordering::Relaxed);
    }

    /// When the next request may be read, if not at once.
    pub fn take_pause(&self) -> Option<u64> {
        Some(self.paused_until_ms.swap(0, Ordering::Relaxed)).filter(|at_ms| *at_ms > 0)
    }
}
