//! Rows as plain text with separators: a line of Postgres's `COPY`, or the folder names of a partition.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Field, Fields};
use logmill_sql::plan::JsonOptions;

use super::TypeError;
use super::json::ValueWriter;

/// Flink's folder for NULL and for the empty string.
pub(crate) const DEFAULT_PARTITION: &str = "__DEFAULT_PARTITION__";
/// What Hive escapes in a folder's name, beside control characters.
const ESCAPED_IN_PATHS: &[u8] = b"\"#%'*/:=?\\{}[]^";

pub(super) struct Writer<'a> {
    cells: Vec<(&'a Field, Cell<'a>)>,
}

struct Cell<'a> {
    array: &'a ArrayRef,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Text,
    Bytes,
    Array(&'a ListArray, Box<Cell<'a>>),
    /// As in JSON, less the quotes around a time.
    Json(ValueWriter<'a>),
}

impl<'a> Cell<'a> {
    fn bind(field: &Field, array: &'a ArrayRef, is_element: bool) -> Result<Self, TypeError> {
        let kind = match array.data_type() {
            DataType::Utf8 => Kind::Text,
            DataType::Binary => Kind::Bytes,
            DataType::List(item) if !is_element => Kind::Array(
                array.as_list(),
                Box::new(Self::bind(item, array.as_list::<i32>().values(), true)?),
            ),
            _ => Kind::Json(ValueWriter::bind(
                field,
                array,
                &JsonOptions { decimal_as_plain_number: true, ..JsonOptions::default() },
            )?),
        };
        Ok(Self { array, kind })
    }

    /// The text that Postgres reads as the value, which is not NULL.
    fn write(&self, row: usize, out: &mut Vec<u8>) {
        match &self.kind {
            Kind::Text => out.extend_from_slice(self.array.as_string::<i32>().value(row).as_bytes()),
            Kind::Bytes => {
                out.extend(b"\\x");
                self.array
                    .as_binary::<i32>()
                    .value(row)
                    .iter()
                    .for_each(|byte| drop(write!(out, "{byte:02x}")));
            }
            Kind::Json(writer) => {
                writer.write_unquoted(row, out);
            }
            Kind::Array(list, items) => {
                out.push(b'{');
                for item in list.value_offsets()[row] as usize..list.value_offsets()[row + 1] as usize {
                    if items.array.is_null(item) {
                        out.extend(b"NULL,");
                        continue;
                    }
                    out.push(b'"');
                    items.write_escaped(
                        item,
                        out,
                        |byte| b"\"\\".contains(&byte),
                        |byte, out| out.extend([b'\\', byte]),
                    );
                    out.extend(b"\",");
                }
                out.pop_if(|last| *last == b',');
                out.push(b'}');
            }
        }
    }

    #[inline]
    fn write_escaped(
        &self,
        row: usize,
        out: &mut Vec<u8>,
        is_special: impl Fn(u8) -> bool,
        escape: impl Fn(u8, &mut Vec<u8>),
    ) {
        let start = out.len();
        self.write(row, out);
        escape_from(start, out, is_special, escape);
    }
}

#[inline]
fn escape_from(
    start: usize,
    out: &mut Vec<u8>,
    is_special: impl Fn(u8) -> bool,
    escape: impl Fn(u8, &mut Vec<u8>),
) {
    let Some(first) = out[start..].iter().position(|byte| is_special(*byte)) else { return };
    for byte in out.split_off(start + first) {
        if is_special(byte) { escape(byte, out) } else { out.push(byte) }
    }
}

impl<'a> Writer<'a> {
    pub(super) fn bind(fields: &'a Fields, columns: &'a [ArrayRef]) -> Result<Self, TypeError> {
        let cells =
            fields.iter().zip(columns).map(|(field, array)| Ok((&**field, Cell::bind(field, array, false)?)));
        Ok(Self { cells: cells.collect::<Result<_, TypeError>>()? })
    }

    pub(super) fn write_line(&self, row: usize, out: &mut Vec<u8>) {
        let escape = |byte, out: &mut Vec<u8>| drop(write!(out, "\\{byte:03o}"));
        for (_, cell) in &self.cells {
            match cell.array.is_null(row) {
                true => out.extend(b"\\N"),
                false => cell.write_escaped(row, out, |byte| byte < b' ' || byte == b'\\', escape),
            }
            out.push(b'\t');
        }
        out.pop();
    }

    pub(super) fn write_path(&self, row: usize, out: &mut Vec<u8>) {
        let is_special = |byte: u8| byte.is_ascii_control() || ESCAPED_IN_PATHS.contains(&byte);
        let escape = |byte, out: &mut Vec<u8>| drop(write!(out, "%{byte:02X}"));
        for (field, cell) in &self.cells {
            let name = out.len();
            out.extend(field.name().as_bytes());
            escape_from(name, out, is_special, escape);
            out.push(b'=');
            if cell.array.is_valid(row) {
                cell.write_escaped(row, out, is_special, escape);
            }
            if out.ends_with(b"=") {
                out.extend(DEFAULT_PARTITION.as_bytes());
            }
            out.push(b'/');
        }
        out.pop();
    }
}
