//! Storing and deleting documents, within the limits on their size.

use bytes::Bytes;
use logmill_protocol::ErrorCode;

use super::{Controller, Refusal};

pub(super) const DOCUMENT_KEY_BYTES_MAX: usize = 1 << 10;
pub(super) const DOCUMENT_BYTES_MAX: usize = 4 << 20;
/// Keys and values together. Every checkpoint rewrites them.
pub(super) const ALL_DOCUMENTS_BYTES_MAX: usize = 64 << 20;

impl Controller {
    pub(super) fn remove_document(&mut self, key: &str) {
        self.document_bytes -= self.bytes_under(key);
        self.catalog.remove_document(key);
    }

    fn bytes_under(&self, key: &str) -> usize {
        self.catalog.document(key).map_or(0, |value| key.len() + value.len())
    }

    pub(super) fn put_document(&mut self, key: String, value: Bytes) -> Result<(), Refusal> {
        let total = self.document_bytes - self.bytes_under(&key) + key.len() + value.len();
        for (what, bytes, limit) in [
            ("a document's key", key.len(), DOCUMENT_KEY_BYTES_MAX),
            ("a document", value.len(), DOCUMENT_BYTES_MAX),
            ("all documents together", total, ALL_DOCUMENTS_BYTES_MAX),
        ] {
            if bytes > limit {
                let fault = format!("{what} may take {limit} bytes, not {bytes}");
                return Err(Refusal::new(ErrorCode::PolicyViolation, fault));
            }
        }
        self.document_bytes = total;
        self.catalog.put_document(key, value);
        Ok(())
    }
}
