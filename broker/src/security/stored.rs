//! Users, ACLs and quotas as documents of the controller, one for each, in JSON.
//!
//! So no change depends on another, and none needs to compare and swap.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::acl::{Acl, Acls};
use super::quota::{Entity, Quota, Rate};
use super::scram::{Credential, Hash};
use crate::catalog::Catalog;
use crate::controller::{Command, Refusal};
use crate::node::Node;

/// Of all the keys here.
pub(crate) const PREFIX: &str = "access/";
const ACLS: Shelf = Shelf { prefix: "access/acl/", what: "ACLs", count_max: 50_000 };
const QUOTAS: Shelf = Shelf { prefix: "access/quota/", what: "quotas", count_max: 20_000 };
const CREDENTIALS: Shelf = Shelf { prefix: "access/user/", what: "credentials", count_max: 20_000 };

struct Shelf {
    prefix: &'static str,
    what: &'static str,
    /// Every checkpoint rewrites them.
    count_max: usize,
}

impl Shelf {
    fn key_by_digest(&self, identity: &impl Serialize) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, &json(identity));
        let start = u128::from_be_bytes(*digest.as_ref().first_chunk().expect("a digest has 32 bytes"));
        format!("{}{start:032x}", self.prefix)
    }

    fn read<T: DeserializeOwned>(&self, key: &str, value: &[u8]) -> Option<T> {
        let read = key.starts_with(self.prefix).then(|| serde_json::from_slice(value))?;
        read.inspect_err(|cause| tracing::error!("one of the {} cannot be read: {cause}", self.what)).ok()
    }

    /// With no value it deletes.
    async fn write(&self, node: &Arc<Node>, key: String, value: Option<Bytes>) -> Result<(), Refusal> {
        let command = match (value, node.catalog.document(&key)) {
            (None, _) => Command::DeleteDocument { key },
            (Some(_), None) if node.catalog.document_count(self.prefix) >= self.count_max => {
                let fault = format!("a cluster has at most {} {}", self.count_max, self.what);
                return Err(Refusal::new(ErrorCode::PolicyViolation, fault));
            }
            (Some(value), _) => Command::PutDocument { key, value },
        };
        node.control(command).await.map(drop)
    }
}

fn json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("every key is a string").into()
}

/// What every request may need, read once from the documents.
#[derive(Debug, Default)]
pub(crate) struct Access {
    pub acls: Acls,
    pub quotas: BTreeMap<(Entity, Rate), f64>,
}

impl Access {
    pub fn follow(&mut self, key: &str, old: Option<&Bytes>, new: Option<&Bytes>) {
        if let Some(acl) = old.and_then(|old| ACLS.read(key, old)) {
            self.acls.remove(&acl);
        }
        if let Some(acl) = new.and_then(|new| ACLS.read(key, new)) {
            self.acls.insert(acl);
        }
        if let Some(Quota { entity, rate, .. }) = old.and_then(|old| QUOTAS.read(key, old)) {
            self.quotas.remove(&(entity, rate));
        }
        if let Some(Quota { entity, rate, value }) = new.and_then(|new| QUOTAS.read(key, new)) {
            self.quotas.insert((entity, rate), value);
        }
    }
}

pub(crate) async fn put_acl(node: &Arc<Node>, acl: &Acl, is_wanted: bool) -> Result<(), Refusal> {
    ACLS.write(node, ACLS.key_by_digest(acl), is_wanted.then(|| json(acl))).await
}

pub(crate) async fn put_quota(
    node: &Arc<Node>,
    (entity, rate): (Entity, Rate),
    value: Option<f64>,
) -> Result<(), Refusal> {
    let key = QUOTAS.key_by_digest(&(&entity, rate));
    QUOTAS.write(node, key, value.map(|value| json(&Quota { entity, rate, value }))).await
}

fn credential_key(user: &str, hash: Hash) -> String {
    format!("{}{}/{user}", CREDENTIALS.prefix, hash.mechanism())
}

pub(crate) async fn put_credential(
    node: &Arc<Node>,
    (user, hash): (&str, Hash),
    credential: Option<&Credential>,
) -> Result<(), Refusal> {
    CREDENTIALS.write(node, credential_key(user, hash), credential.map(json)).await
}

pub(crate) fn credential(catalog: &Catalog, user: &str, hash: Hash) -> Option<Credential> {
    let key = credential_key(user, hash);
    CREDENTIALS.read(&key, &catalog.document(&key)?)
}

/// Sorted.
pub(crate) fn users(catalog: &Catalog) -> Vec<String> {
    let name = |(key, _): (String, _)| Some(key[CREDENTIALS.prefix.len()..].split_once('/')?.1.to_owned());
    let mut names = Vec::from_iter(catalog.documents(CREDENTIALS.prefix).into_iter().filter_map(name));
    names.sort_unstable();
    names.dedup();
    names
}
