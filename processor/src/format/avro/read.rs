//! Spells an Avro record as JSON.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use base64::Engine;
use logmill_sql::plan::AvroOptions;

use super::schema::{Logical, Node, Schema};
use super::{REGISTRY_MAGIC, Reader, bytes, long, take};
use crate::fault::Fault;
use crate::format::MAX_NESTING;
use crate::format::text::{TimestampWriter, write_date, write_decimal, write_integer, write_time};
use crate::registry::Registry;

/// A few bytes can stand for any number of nulls.
const JSON_BYTES_MAX: usize = 64 << 20;
const DAY_MS: i64 = 86_400_000;

pub(in crate::format) struct Parser {
    /// `None` if each record names its schema.
    own: Option<Schema>,
    pub(in crate::format) registry: Option<Arc<Registry>>,
    /// Why the registry could not be asked.
    pub(in crate::format) outage: Option<Fault>,
    by_id: HashMap<u32, Schema, crate::hash::RandomState>,
}

impl Parser {
    pub(in crate::format) fn new(options: &AvroOptions) -> Result<Self, String> {
        let own = options.subject.is_none().then(|| Schema::parse([&*options.schema])).transpose()?;
        Ok(Self { own, registry: None, outage: None, by_id: HashMap::default() })
    }

    pub(in crate::format) fn spell(&mut self, record: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let (schema, datum) = match (&self.own, record) {
            (Some(schema), _) => (schema, record),
            (None, &[REGISTRY_MAGIC, a, b, c, d, ref datum @ ..]) => {
                match self.by_id.entry(u32::from_be_bytes([a, b, c, d])) {
                    Entry::Occupied(known) => (&*known.into_mut(), datum),
                    Entry::Vacant(new) => {
                        let registry = self.registry.as_ref().ok_or("there is no registry without a node")?;
                        let asked = self.outage.take().map_or_else(|| registry.avro(*new.key()), Err);
                        let schema = asked.map_err(|fault| self.outage.insert(fault).to_string())??;
                        (&*new.insert(schema), datum)
                    }
                }
            }
            (None, _) => {
                return Err(
                    "it does not start with a schema's id; plain Avro is the format 'avro'".to_owned()
                );
            }
        };
        let mut input = Reader(datum);
        schema.spell(&mut input, out)?;
        if input.0.is_empty() {
            Ok(())
        } else {
            Err("bytes are left over, so it has another schema".to_owned())
        }
    }
}

impl Schema {
    /// Takes one record from the input.
    pub(super) fn spell(&self, input: &mut Reader, out: &mut Vec<u8>) -> Result<(), String> {
        self.value(self.root, input, out, 0)
    }

    fn value(&self, node: usize, input: &mut Reader, out: &mut Vec<u8>, depth: usize) -> Result<(), String> {
        if depth > MAX_NESTING || out.len() > JSON_BYTES_MAX {
            return Err(format!(
                "it is nested more than {MAX_NESTING} deep, or takes over {JSON_BYTES_MAX} bytes"
            ));
        }
        let (node, logical) = &self.nodes[node];
        let choice =
            |input: &mut Reader| Ok::<_, String>(usize::try_from(long(input)?).unwrap_or(usize::MAX));
        match node {
            Node::Null => out.extend(b"null"),
            Node::Boolean => out.extend(if take(input, 1)? == [0] { "false" } else { "true" }.as_bytes()),
            Node::Int | Node::Long => integer(long(input)?, *logical, out)?,
            Node::Float => {
                float(f32::from_le_bytes(take(input, 4)?.try_into().expect("it has 4 bytes")), out)
            }
            Node::Double => {
                float(f64::from_le_bytes(take(input, 8)?.try_into().expect("it has 8 bytes")), out)
            }
            Node::Bytes => binary(bytes(input)?, *logical, out)?,
            Node::Fixed(_, size) => binary(take(input, *size)?, *logical, out)?,
            Node::String => string(bytes(input)?, out)?,
            Node::Enum { symbols, .. } => {
                string(symbols.get(choice(input)?).ok_or("an enum has no such symbol")?.as_bytes(), out)?
            }
            Node::Union(branches) => {
                let branch = branches
                    .get(choice(input)?)
                    .ok_or("a union has no such type, so it has another schema")?;
                self.value(*branch, input, out, depth)?;
            }
            Node::Record(_, fields) => {
                out.push(b'{');
                for field in fields {
                    out.push(b'"');
                    out.extend(field.names[0].as_bytes());
                    out.extend(b"\":");
                    self.value(field.node, input, out, depth + 1)?;
                    out.push(b',');
                }
                close(out, b'}');
            }
            Node::Array(item) | Node::Map(item) => {
                let is_map = matches!(node, Node::Map(_));
                out.push(if is_map { b'{' } else { b'[' });
                while let count @ (..=-1 | 1..) = long(input)? {
                    // A negative count is followed by the block's size.
                    if count < 0 {
                        long(input)?;
                    }
                    for _ in 0..count.unsigned_abs() {
                        if is_map {
                            string(bytes(input)?, out)?;
                            out.push(b':');
                        }
                        self.value(*item, input, out, depth + 1)?;
                        out.push(b',');
                    }
                }
                close(out, if is_map { b'}' } else { b']' });
            }
        }
        Ok(())
    }
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn string(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| "a string is not UTF-8")?;
    serde_json::to_writer(out, text).map_err(|error| error.to_string())
}

fn float<T: zmij::Float + Into<f64> + Copy>(value: T, out: &mut Vec<u8>) {
    match value.into() {
        finite if finite.is_finite() => out.extend(zmij::Buffer::new().format_finite(value).as_bytes()),
        f64::INFINITY => out.extend(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend(b"\"-Infinity\""),
        _ => out.extend(b"\"NaN\""),
    }
}

fn integer(value: i64, logical: Option<Logical>, out: &mut Vec<u8>) -> Result<(), String> {
    let Some(logical) = logical else {
        write_integer(value, out);
        return Ok(());
    };
    out.push(b'"');
    match logical {
        Logical::Date if i32::try_from(value).is_ok() => write_date(value, out),
        Logical::Time { ticks_a_ms } if (0..DAY_MS).contains(&(value / ticks_a_ms)) => {
            write_time((value / ticks_a_ms) as i32, out)
        }
        Logical::Timestamp { unit, is_instant } => {
            TimestampWriter::new(unit, b' ').write(value, out);
            out.extend(is_instant.then_some(b'Z'));
        }
        _ => return Err(format!("{value} is no date or time of day")),
    }
    out.push(b'"');
    Ok(())
}

fn binary(bytes: &[u8], logical: Option<Logical>, out: &mut Vec<u8>) -> Result<(), String> {
    let Some(Logical::Decimal { scale }) = logical else {
        return string(base64::prelude::BASE64_STANDARD.encode(bytes).as_bytes(), out);
    };
    let sign = -i128::from(bytes.first().is_some_and(|first| *first >= 0x80));
    let unscaled = bytes.iter().try_fold(sign, |high, byte| Some(high.checked_mul(256)? | i128::from(*byte)));
    write_decimal(unscaled.ok_or("a decimal has more than 38 digits")?, scale, true, out);
    Ok(())
}
