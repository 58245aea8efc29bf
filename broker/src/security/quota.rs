//! Limits on the bytes that a user or a client writes and reads, on each node.
//!
//! Nothing is refused. An answer says how long the client is to wait, and its connection is not read for that long.

use std::hash::BuildHasher;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::User;
use crate::catalog::Catalog;

/// A client that has been quiet may use this much time's worth at once.
const BURST_MS: f64 = 1000.0;
const SWEEP_INTERVAL_MS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Rate {
    Produce,
    Fetch,
}

impl Rate {
    pub const ALL: [Self; 2] = [Self::Produce, Self::Fetch];

    pub fn key(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Who {
    /// Each that has no quota of its own.
    Default,
    Named(String),
}

/// Whose quota it is. All that differ only in a part that is `None` share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entity {
    pub user: Option<Who>,
    pub client_id: Option<Who>,
}

/// It is stored as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Quota {
    pub entity: Entity,
    pub rate: Rate,
    /// In bytes a second.
    pub value: f64,
}

/// A quota as it applies to one client.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub bytes_per_second: f64,
    account: u64,
}

#[derive(Default)]
pub(crate) struct Accounts {
    hasher: foldhash::quality::RandomState,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// For each account, when all that it has used is paid for.
    paid_ms: foldhash::HashMap<u64, f64>,
    /// When those that owe nothing were last dropped.
    swept_ms: u64,
}

impl Accounts {
    /// The most specific quota, in Kafka's order.
    pub fn allowance(
        &self,
        catalog: &Catalog,
        (user, client_id): (&User, &str),
        rate: Rate,
    ) -> Option<Allowance> {
        let quotas = &catalog.access().quotas;
        if quotas.is_empty() {
            return None;
        }
        let ranks = |name: &str| [Some(Who::Named(name.to_owned())), Some(Who::Default), None];
        let mut entities = ranks(&user.name)
            .into_iter()
            .flat_map(|user| ranks(client_id).map(|client_id| Entity { user: user.clone(), client_id }));
        entities.find_map(|entity| {
            let sharers = (
                entity.user.is_some().then_some(&user.name),
                entity.client_id.is_some().then_some(client_id),
            );
            let bytes_per_second = *quotas.get(&(entity, rate))?;
            Some(Allowance { bytes_per_second, account: self.hasher.hash_one((sharers, rate)) })
        })
    }

    /// Gives the milliseconds for which the client is now to wait.
    pub fn charge(&self, allowance: Allowance, bytes: usize, now_ms: u64) -> u64 {
        let Ledger { paid_ms, swept_ms } =
            &mut *self.ledger.lock().expect("no thread panics while it holds the accounts");
        let earliest_ms = now_ms as f64 - BURST_MS;
        if *swept_ms + SWEEP_INTERVAL_MS <= now_ms {
            paid_ms.retain(|_, paid_ms| *paid_ms > earliest_ms);
            *swept_ms = now_ms;
        }
        // A quota that is changed opens a new account, so that a mistake leaves no debt.
        let own =
            paid_ms.entry(allowance.account ^ allowance.bytes_per_second.to_bits()).or_insert(earliest_ms);
        *own = own.max(earliest_ms) + 1000.0 * bytes as f64 / allowance.bytes_per_second;
        (*own - now_ms as f64) as u64
    }
}
