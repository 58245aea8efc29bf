//! The exchange of tokens by which a Kafka client proves its name.

use super::password::{self, SYNC_WAIT_MS, credential_or_decoy};
use super::scram::{Challenge, Hash, WRONG};
use crate::node::Node;

pub(crate) const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

pub(crate) enum Exchange {
    Plain,
    Scram(Hash),
    Challenged(Box<Challenge>),
}

pub(crate) enum Next {
    Token(Exchange),
    LoggedIn(String),
}

impl Exchange {
    /// For one of [`MECHANISMS`].
    pub fn new(mechanism: &str) -> Self {
        Hash::ALL.into_iter().find(|hash| hash.mechanism() == mechanism).map_or(Self::Plain, Self::Scram)
    }

    /// Gives the answer to a token, or else why the login has failed.
    pub async fn take(self, token: &[u8], node: &Node) -> Result<(String, Next), &'static str> {
        let token = str::from_utf8(token).or(Err("the token is not UTF-8"))?;
        match self {
            Self::Plain => match Vec::from_iter(token.split('\0'))[..] {
                [acts_as, user, _] if !acts_as.is_empty() && acts_as != user => {
                    Err("a user cannot act as another")
                }
                [_, user, password] => match password::verify(node, user, password.as_bytes()).await {
                    true => Ok((String::new(), Next::LoggedIn(user.to_owned()))),
                    false => Err(WRONG),
                },
                _ => Err("the PLAIN message is malformed"),
            },
            Self::Scram(hash) => {
                let _ = node.sync_within(SYNC_WAIT_MS).await;
                let (challenge, answer) =
                    Challenge::new(hash, token, |user| credential_or_decoy(&node.catalog, user, hash))?;
                Ok((answer, Next::Token(Self::Challenged(challenge.into()))))
            }
            Self::Challenged(challenge) => Ok((challenge.verify(token)?, Next::LoggedIn(challenge.user))),
        }
    }
}
