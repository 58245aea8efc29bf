//! Small facts of a job that belong to no operator: how far a delivery or a replay has got, or a list of files.

use std::collections::BTreeMap;

use super::{Changelog, KeyGroup, OWN_TAG, Owner};
use crate::fault::Fault;
use crate::output::Output;

/// They are the job's own entries, under keys that are not empty.
#[derive(Default)]
pub(crate) struct Notes(BTreeMap<Vec<u8>, Vec<u8>>);

impl Notes {
    pub(crate) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice)
    }

    pub(crate) fn key_that_starts_with(&self, prefix: &[u8]) -> Option<Vec<u8>> {
        self.0.keys().find(|key| key.starts_with(prefix)).cloned()
    }

    pub(crate) fn put(&mut self, key: &[u8], note: Vec<u8>, output: &mut dyn Output) -> Result<(), Fault> {
        Changelog::new(output, Owner::JOB, OWN_TAG).write(KeyGroup::NONE, &[key], Some(&note))?;
        self.0.insert(key.to_vec(), note);
        Ok(())
    }

    pub(crate) fn restore(&mut self, key: &[u8], note: &[u8]) {
        self.0.insert(key.to_vec(), note.to_vec());
    }
}
