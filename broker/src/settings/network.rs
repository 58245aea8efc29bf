//! The settings of ports and of who is let in, for the parts of a node that are outside the broker.

use super::Settings;
use crate::security::ClientAuth;
use crate::{Listener, Protocol};

/// Each item as it was typed.
pub struct ListenerSettings<'a> {
    pub listeners: &'a [String],
    pub advertised: &'a [String],
    pub protocols: &'a [String],
}

pub struct HttpSettings<'a> {
    /// `None` without TLS.
    pub tls: Option<ClientAuth>,
    pub requires_user: bool,
    pub hosts: &'a [String],
}

impl Settings {
    pub fn enforces_acls(&self) -> bool {
        !self.super_users.0.is_empty()
    }

    pub fn listeners(&self) -> ListenerSettings<'_> {
        ListenerSettings {
            listeners: &self.listeners,
            advertised: &self.advertised_listeners,
            protocols: &self.listener_security_protocol_map,
        }
    }

    /// As in Kafka, a listener with SASL asks for no certificate.
    pub(crate) fn client_auth(&self, protocol: Protocol) -> ClientAuth {
        if protocol.has_tls && !protocol.has_sasl { self.ssl_client_auth } else { ClientAuth::None }
    }

    /// Whether a listener takes nobody as the anonymous user.
    pub fn requires_user(&self, protocol: Protocol) -> bool {
        protocol.has_sasl || self.client_auth(protocol) == ClientAuth::Required
    }

    pub fn http(&self, listeners: &[Listener]) -> HttpSettings<'_> {
        let is_guarded =
            self.enforces_acls() || listeners.iter().any(|each| self.requires_user(each.protocol));
        HttpSettings {
            tls: self.http_tls.then_some(self.http_ssl_client_auth),
            requires_user: self.http_ssl_client_auth == ClientAuth::Required
                || self.http_authentication_required.unwrap_or(is_guarded),
            hosts: &self.http_hosts,
        }
    }

    pub fn has_peer_tls(&self) -> bool {
        self.peer_tls
    }
}
