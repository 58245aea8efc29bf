//! The controller's small documents, and the ACLs and quotas that are read from them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::RwLockReadGuard;

use bytes::Bytes;

use super::Catalog;
use crate::security::stored::Access;

const UNPOISONED: &str = "no thread panics while it holds the documents";

fn under<'a>(
    all: &'a BTreeMap<String, Bytes>,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Bytes)> {
    all.range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
        .take_while(move |(key, _)| key.starts_with(prefix))
}

impl Catalog {
    pub fn document(&self, key: &str) -> Option<Bytes> {
        self.documents.read().expect(UNPOISONED).get(key).cloned()
    }

    /// The documents whose keys start with `prefix`.
    pub fn documents(&self, prefix: &str) -> Vec<(String, Bytes)> {
        let all = self.documents.read().expect(UNPOISONED);
        under(&all, prefix).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn document_count(&self, prefix: &str) -> usize {
        under(&self.documents.read().expect(UNPOISONED), prefix).count()
    }

    pub fn access(&self) -> RwLockReadGuard<'_, Access> {
        self.access.read().expect(UNPOISONED)
    }

    /// For the shard alone.
    pub fn put_document(&self, key: String, value: Bytes) {
        let old = self.documents.write().expect(UNPOISONED).insert(key.clone(), value.clone());
        self.access.write().expect(UNPOISONED).follow(&key, old.as_ref(), Some(&value));
    }

    /// For the shard alone.
    pub fn remove_document(&self, key: &str) {
        let old = self.documents.write().expect(UNPOISONED).remove(key);
        self.access.write().expect(UNPOISONED).follow(key, old.as_ref(), None);
    }
}
