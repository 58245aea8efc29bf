//! Who a client is, and what it may do.
//!
//! A client proves its name with a certificate ([`tls`]) or a password ([`sasl`]). Users, [`acl`]s and [`quota`]s are
//! documents of the controller ([`stored`]), so every node has them, and a backup does too.

pub(crate) mod acl;
mod certificate;
mod gate;
pub(crate) mod password;
pub(crate) mod quota;
pub(crate) mod sasl;
#[doc(hidden)]
pub mod scram;
pub(crate) mod stored;
#[cfg(test)]
mod tests;
pub(crate) mod tls;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

pub use acl::{Kind, Operation, Pattern, Permission, Resource};
pub use gate::Denied;
pub(crate) use gate::may;
use serde::{Deserialize, Serialize};
pub use tls::{ClientAuth, Tls};

/// Starts a principal, which is how ACLs and settings name a user.
pub const PRINCIPAL_PREFIX: &str = "User:";
const ANONYMOUS: &str = "ANONYMOUS";

/// Somebody who asks for something, and from where. A job's definition stores it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: Arc<str>,
    pub host: IpAddr,
}

impl User {
    /// With no name it is the anonymous user.
    pub fn new(name: Option<&str>, host: IpAddr) -> Self {
        Self { name: name.unwrap_or(ANONYMOUS).into(), host: host.to_canonical() }
    }

    pub fn is_anonymous(&self) -> bool {
        &*self.name == ANONYMOUS
    }
}

impl Default for User {
    fn default() -> Self {
        Self::new(None, Ipv4Addr::LOCALHOST.into())
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PRINCIPAL_PREFIX}{}", self.name)
    }
}

/// The node's other random numbers are seeded for the simulator, and so can be foretold.
fn secret<const BYTES: usize>() -> [u8; BYTES] {
    let drawn = ring::rand::generate(&ring::rand::SystemRandom::new());
    drawn.expect("the system has random numbers").expose()
}
