//! Avro: schemas, single records, and files of them.
//!
//! A record is read by spelling it as JSON, under the schema that it was written with. So fields are matched to
//! columns by name, with every conversion that JSON has.

mod columns;
mod compatible;
pub(crate) mod container;
mod read;
mod schema;
mod write;

pub(super) use read::Parser;
pub(crate) use schema::Schema;
pub(super) use write::Writer;

// Avro's varint is the one that state uses.
use crate::state::wire::{Reader, put_signed};

/// Starts a record whose next four bytes are the id of its schema in the registry.
pub(super) const REGISTRY_MAGIC: u8 = 0;

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_signed(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

const CUT_SHORT: &str = "it ends too early, or has another schema";

fn long(input: &mut Reader) -> Result<i64, String> {
    input.signed().map_err(|_| CUT_SHORT.to_owned())
}

fn take<'a>(input: &mut Reader<'a>, count: usize) -> Result<&'a [u8], String> {
    input.take(count).map_err(|_| CUT_SHORT.to_owned())
}

fn bytes<'a>(input: &mut Reader<'a>) -> Result<&'a [u8], String> {
    let count = long(input)?;
    take(input, usize::try_from(count).unwrap_or(usize::MAX))
}
