//! Record formats: bytes to Arrow columns and back.
//!
//! A [`Decoder`] takes one record at a time, so that a bad one is rejected alone. `columns` and `text` know
//! nothing of any one format; a format adds a parser that fills the columns and a writer that spells them.

pub(crate) mod avro;
mod buffers;
mod cells;
mod columns;
mod csv;
mod debezium;
mod decoder;
mod encoder;
mod error;
mod json;
mod protobuf;
mod raw;
#[cfg(test)]
mod tests;
mod text;

use logmill_sql::plan::Format;

pub(crate) use cells::DEFAULT_PARTITION;
pub(crate) use debezium::Message;
pub use decoder::Decoder;
pub use encoder::{Encoder, RowWriter};
pub(crate) use error::sql_name;
pub use error::{DecodeError, TypeError};

/// How deep arrays and objects may nest, counting the record itself.
const MAX_NESTING: usize = 128;

fn unusable(format: &Format, cause: impl Into<String>) -> TypeError {
    TypeError::new(format.name(), cause)
}
