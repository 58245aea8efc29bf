//! Writes rows as Flink's JSON, byte for byte.
//!
//! Binding does once a batch whatever does not depend on the row: it downcasts the arrays, spells the keys,
//! and finds the string columns that need no escaping. Writing a row cannot fail, and only grows `out`.

use std::fmt::UpperExp;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use logmill_sql::plan::{JsonOptions, TimestampStandard};

use super::escape::{Supplementary, is_plain, write_string};
use crate::format::columns::map_value_field;
use crate::format::error::TypeError;
use crate::format::text::{self, SHORT_BYTES, TimestampWriter, append_prefix};

pub struct ObjectWriter<'a> {
    members: Vec<Member<'a>>,
    omit_nulls: bool,
}

struct Member<'a> {
    /// `,"name":`, padded so that it can be copied as a block.
    key: Vec<u8>,
    key_len: usize,
    value: ValueWriter<'a>,
}

impl<'a> ObjectWriter<'a> {
    pub fn bind(fields: &Fields, columns: &'a [ArrayRef], options: &JsonOptions) -> Result<Self, TypeError> {
        if fields.len() != columns.len() {
            let cause = format!("{} columns are declared, but {} were given", fields.len(), columns.len());
            return Err(TypeError::new(fields.last().map_or("", |field| field.name()), cause));
        }
        let members = fields.iter().zip(columns).map(|(field, column)| {
            let mut key = vec![b','];
            write_string(field.name().as_bytes(), Supplementary::Escaped, &mut key);
            key.push(b':');
            let key_len = key.len();
            key.resize(key_len.max(SHORT_BYTES), 0);
            Ok(Member { key, key_len, value: ValueWriter::bind(field, column, options)? })
        });
        Ok(Self { members: members.collect::<Result<_, _>>()?, omit_nulls: options.ignore_null_fields })
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        for member in &self.members {
            if !(self.omit_nulls && member.value.is_null(row)) {
                append_prefix(out, &member.key, member.key_len);
                member.value.write(row, out);
            }
        }
        enclose(start, *b"{}", out);
    }
}

/// Brackets the items written since `start`. Each came after a comma, and the first comma becomes the bracket.
#[inline]
fn enclose(start: usize, [open, close]: [u8; 2], out: &mut Vec<u8>) {
    match out.get_mut(start) {
        Some(comma) => *comma = open,
        None => out.push(open),
    }
    out.push(close);
}

pub struct ValueWriter<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

#[repr(u8)]
enum Values<'a> {
    Boolean(&'a BooleanBuffer),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal { values: &'a [i128], scale: i8, plain: bool },
    PlainString { offsets: &'a [i32], bytes: &'a [u8] },
    String(&'a StringArray),
    Bytes(&'a BinaryArray),
    Date(&'a [i32]),
    Time(&'a [i32]),
    Timestamp { values: &'a [i64], writer: TimestampWriter, zoned: bool },
    List { offsets: &'a [i32], items: Box<ValueWriter<'a>> },
    Map { offsets: &'a [i32], keys: &'a StringArray, values: Box<ValueWriter<'a>> },
    Row(ObjectWriter<'a>),
}

impl<'a> ValueWriter<'a> {
    pub fn bind(field: &Field, array: &'a ArrayRef, options: &JsonOptions) -> Result<Self, TypeError> {
        let values = Values::bind(field.data_type(), array, options).ok_or_else(|| {
            let cause = format!("declared as {}, but given {}", field.data_type(), array.data_type());
            TypeError::new(field.name(), cause)
        })?;
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), values })
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.extend_from_slice(b"null");
        }
        match &self.values {
            Values::Boolean(values) => {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" })
            }
            Values::Int8(values) => text::write_integer(values[row].into(), out),
            Values::Int16(values) => text::write_integer(values[row].into(), out),
            Values::Int32(values) => text::write_integer(values[row].into(), out),
            Values::Int64(values) => text::write_integer(values[row], out),
            Values::Float(values) => write_float(values[row], out),
            Values::Double(values) => write_float(values[row], out),
            Values::Decimal { values, scale, plain } => text::write_decimal(values[row], *scale, *plain, out),
            Values::PlainString { offsets, bytes } => {
                let span = span(offsets, row);
                quoted(out, |out| append_prefix(out, &bytes[span.start..], span.len()));
            }
            Values::String(strings) => {
                write_string(strings.value(row).as_bytes(), Supplementary::Escaped, out)
            }
            Values::Bytes(values) => quoted(out, |out| write_base64(values.value(row), out)),
            Values::Date(values) => quoted(out, |out| text::write_date(values[row].into(), out)),
            Values::Time(values) => quoted(out, |out| text::write_time(values[row], out)),
            Values::Timestamp { values, writer, zoned } => quoted(out, |out| {
                writer.write(values[row], out);
                if *zoned {
                    out.push(b'Z');
                }
            }),
            Values::List { offsets, items } => items.write_array(span(offsets, row), out),
            Values::Map { offsets, keys, values } => values.write_map(keys, span(offsets, row), out),
            Values::Row(object) => object.write(row, out),
        }
    }

    /// Writes the value less any quotes around it, and says whether it had them. Escapes stay.
    #[inline]
    pub fn write_unquoted(&self, row: usize, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        self.write(row, out);
        let is_quoted = out[start] == b'"';
        if is_quoted {
            out.pop();
            out.remove(start);
        }
        is_quoted
    }

    #[inline(never)]
    fn write_array(&self, items: Range<usize>, out: &mut Vec<u8>) {
        let start = out.len();
        for item in items {
            out.push(b',');
            self.write(item, out);
        }
        enclose(start, *b"[]", out);
    }

    #[inline(never)]
    fn write_map(&self, keys: &StringArray, entries: Range<usize>, out: &mut Vec<u8>) {
        let start = out.len();
        for entry in entries {
            out.push(b',');
            write_string(keys.value(entry).as_bytes(), Supplementary::Escaped, out);
            out.push(b':');
            self.write(entry, out);
        }
        enclose(start, *b"{}", out);
    }
}

impl<'a> Values<'a> {
    /// `None` if the array is not of the declared type. Nested names and nullability may differ.
    fn bind(declared: &DataType, array: &'a ArrayRef, options: &JsonOptions) -> Option<Self> {
        let child = |field: &Field, array| ValueWriter::bind(field, array, options).ok().map(Box::new);
        Some(match declared {
            DataType::Boolean => Self::Boolean(array.as_boolean_opt()?.values()),
            DataType::Int8 => Self::Int8(primitives::<Int8Type>(array)?),
            DataType::Int16 => Self::Int16(primitives::<Int16Type>(array)?),
            DataType::Int32 => Self::Int32(primitives::<Int32Type>(array)?),
            DataType::Int64 => Self::Int64(primitives::<Int64Type>(array)?),
            DataType::Float32 => Self::Float(primitives::<Float32Type>(array)?),
            DataType::Float64 => Self::Double(primitives::<Float64Type>(array)?),
            DataType::Decimal128(..) => {
                let array = array.as_primitive_opt::<Decimal128Type>()?;
                let plain = options.decimal_as_plain_number;
                Self::Decimal { values: array.values(), scale: array.scale(), plain }
            }
            DataType::Utf8 => {
                let strings = array.as_string_opt::<i32>()?;
                let (offsets, bytes) = (strings.value_offsets(), strings.value_data());
                if is_plain(&bytes[offsets[0] as usize..offsets[strings.len()] as usize]) {
                    Self::PlainString { offsets, bytes }
                } else {
                    Self::String(strings)
                }
            }
            DataType::Binary => Self::Bytes(array.as_binary_opt()?),
            DataType::Date32 => Self::Date(primitives::<Date32Type>(array)?),
            DataType::Time32(_) => Self::Time(primitives::<Time32MillisecondType>(array)?),
            DataType::Timestamp(unit, zone) => {
                let values = match unit {
                    TimeUnit::Second => primitives::<TimestampSecondType>(array)?,
                    TimeUnit::Millisecond => primitives::<TimestampMillisecondType>(array)?,
                    TimeUnit::Microsecond => primitives::<TimestampMicrosecondType>(array)?,
                    TimeUnit::Nanosecond => primitives::<TimestampNanosecondType>(array)?,
                };
                let separator = match options.timestamp_standard {
                    TimestampStandard::Sql => b' ',
                    TimestampStandard::Iso8601 => b'T',
                };
                Self::Timestamp {
                    values,
                    writer: TimestampWriter::new(*unit, separator),
                    zoned: zone.is_some(),
                }
            }
            DataType::List(item) => {
                let list = array.as_list_opt::<i32>()?;
                Self::List { offsets: list.value_offsets(), items: child(item, list.values())? }
            }
            DataType::Map(entry, _) => {
                let map = array.as_map_opt()?;
                let values = child(map_value_field(entry)?, map.values())?;
                Self::Map { offsets: map.value_offsets(), keys: map.keys().as_string_opt()?, values }
            }
            DataType::Struct(fields) => {
                Self::Row(ObjectWriter::bind(fields, array.as_struct_opt()?.columns(), options).ok()?)
            }
            _ => return None,
        })
    }
}

fn primitives<T: ArrowPrimitiveType>(array: &ArrayRef) -> Option<&[T::Native]> {
    Some(array.as_primitive_opt::<T>()?.values())
}

#[inline]
fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

/// JSON has no NaN or infinity, so they go in quotes.
#[inline]
fn write_float<T: zmij::Float + UpperExp + Into<f64>>(value: T, out: &mut Vec<u8>) {
    match value.into() {
        wide if wide.is_finite() => text::write_float(value, out),
        f64::INFINITY => out.extend_from_slice(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend_from_slice(b"\"-Infinity\""),
        _ => out.extend_from_slice(b"\"NaN\""),
    }
}

fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("four characters for three bytes");
}
