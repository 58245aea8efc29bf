//! A port for Kafka clients, and the address under which each node advertises its own of that name.
//!
//! A member's record has room for one address. So a node with other listeners than the usual one keeps them all in
//! a document of the controller: JSON from each name to a host and a port.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use crate::cluster::Member;
use crate::controller::Command;
use crate::node::Node;

/// Of the documents. They belong to the nodes, so a backup leaves them out.
pub(crate) const DOCUMENT_PREFIX: &str = "listeners/";
const RETRY_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl Protocol {
    pub const PLAINTEXT: Self = Self { has_tls: false, has_sasl: false };
    pub const ALL: [(&str, Self); 4] = [
        ("PLAINTEXT", Self::PLAINTEXT),
        ("SSL", Self { has_tls: true, has_sasl: false }),
        ("SASL_PLAINTEXT", Self { has_tls: false, has_sasl: true }),
        ("SASL_SSL", Self { has_tls: true, has_sasl: true }),
    ];
}

#[derive(Clone, Debug)]
pub struct Listener {
    /// A client is told of the other nodes' listeners that have the name of the one that it uses.
    pub name: String,
    pub protocol: Protocol,
    /// Port 0 takes a free one.
    pub listen: Vec<SocketAddr>,
    /// The host that clients are told to use, and its port if that is not the one listened on.
    pub advertise: (String, Option<u16>),
}

impl Listener {
    const USUAL_NAME: &str = Protocol::ALL[0].0;

    /// With no TLS and no SASL.
    pub fn usual(listen: Vec<SocketAddr>, advertise: (String, Option<u16>)) -> Self {
        Self { name: Self::USUAL_NAME.to_owned(), protocol: Protocol::PLAINTEXT, listen, advertise }
    }

    /// Once it is bound.
    pub fn advertised(&self) -> (String, u16) {
        let own = self.listen.first().map(SocketAddr::port);
        (self.advertise.0.clone(), self.advertise.1.or(own).unwrap_or_default())
    }
}

type Addresses = BTreeMap<String, (String, u16)>;

fn key(node_id: impl std::fmt::Display) -> String {
    format!("{DOCUMENT_PREFIX}{node_id}")
}

impl Node {
    /// Where a member serves the clients of one of this node's listeners, if it does.
    pub fn address_of(&self, member: &Member, listener: &Listener) -> Option<(String, u16)> {
        if member.id == self.member {
            return Some(listener.advertised());
        }
        match self.catalog.document(&key(member.node_id)) {
            Some(document) => serde_json::from_slice::<Addresses>(&document).ok()?.remove(&listener.name),
            None => (listener.name == Listener::USUAL_NAME).then(|| (member.host.clone(), member.port)),
        }
    }
}

pub(super) async fn publish(node: Arc<Node>) {
    let all = Addresses::from_iter(node.listeners.iter().map(|each| (each.name.clone(), each.advertised())));
    let is_usual = all.keys().eq([Listener::USUAL_NAME]);
    let wanted = (!is_usual).then(|| Bytes::from(serde_json::to_vec(&all).expect("every key is a string")));
    while node.catalog.document(&key(node.id)) != wanted {
        let swap = Command::SwapDocument {
            key: key(node.id),
            expected: node.catalog.document(&key(node.id)),
            new: wanted.clone(),
        };
        if let Err(refusal) = node.control(swap).await {
            tracing::warn!("the other nodes do not know this one's listeners yet: {refusal}");
            tokio::time::sleep(std::time::Duration::from_millis(RETRY_MS)).await;
        }
    }
}
