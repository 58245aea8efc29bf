//! What a Kafka client sees, request by request.
//!
//! Most tests run a node on a simulated disk and a clock that they move. Those of connections use sockets.

/// Builds a message from its defaults.
macro_rules! new {
    ($kind:path $(, $field:ident: $value:expr)*) => {{
        let mut message = <$kind>::default();
        $(message.$field = $value;)*
        message
    }};
}

mod connections;
mod fetch;
mod groups;
mod log;
mod logins;
mod metadata;
mod node;
mod offsets;
mod produce;
mod producer;
mod quotas;
mod real_disk;
mod retention;
mod rights;
mod seek;
mod settings;
mod topics;
mod transaction_ends;
mod transactions;
mod versions;

use node::{Node, creatable, error};
