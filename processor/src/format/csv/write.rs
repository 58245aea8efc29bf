//! Writes rows as CSV, quoting where Flink does. A value is spelled as in JSON, less JSON's quotes.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, Fields};
use logmill_sql::plan::{CsvOptions, JsonOptions};

use crate::format::error::TypeError;
use crate::format::json::ValueWriter;

/// Flink quotes any text that is longer than this.
const MAX_UNQUOTED_CHARS: usize = 24;

pub struct Writer<'a> {
    cells: Vec<Cell<'a>>,
    options: &'a CsvOptions,
    /// Text with a character below this one is quoted.
    least_safe: u8,
}

struct Cell<'a> {
    array: &'a ArrayRef,
    kind: Kind<'a>,
}

enum Kind<'a> {
    String(&'a StringArray),
    Scalar(ValueWriter<'a>),
    List(&'a [i32], Box<Cell<'a>>),
    Row(Vec<Cell<'a>>),
}

impl<'a> Cell<'a> {
    fn all(fields: &Fields, columns: &'a [ArrayRef], json: &JsonOptions) -> Result<Vec<Self>, TypeError> {
        fields.iter().zip(columns).map(|(field, column)| Self::bind(field, column, json)).collect()
    }

    fn bind(field: &Field, array: &'a ArrayRef, json: &JsonOptions) -> Result<Self, TypeError> {
        let kind = match array.data_type() {
            DataType::Utf8 => Kind::String(array.as_string()),
            DataType::List(item) => {
                let lists = array.as_list::<i32>();
                Kind::List(lists.value_offsets(), Box::new(Self::bind(item, lists.values(), json)?))
            }
            DataType::Struct(fields) => Kind::Row(Self::all(fields, array.as_struct().columns(), json)?),
            _ => Kind::Scalar(ValueWriter::bind(field, array, json)?),
        };
        Ok(Self { array, kind })
    }

    /// Appends the value without quotes, and says whether it is text, which may need them.
    fn write(&self, row: usize, options: &CsvOptions, out: &mut Vec<u8>) -> bool {
        let mut join = |parts: &mut dyn Iterator<Item = (&Cell, usize)>| {
            for (count, (cell, row)) in parts.enumerate() {
                out.extend((count > 0).then_some(options.element_delimiter));
                cell.write(row, options, out);
            }
        };
        match &self.kind {
            _ if self.array.is_null(row) => {
                out.extend_from_slice(options.null_literal.as_deref().unwrap_or_default().as_bytes());
                return false;
            }
            Kind::List(offsets, items) => {
                join(&mut (offsets[row]..offsets[row + 1]).map(|item| (&**items, item as usize)))
            }
            Kind::Row(fields) => join(&mut fields.iter().map(|field| (field, row))),
            Kind::String(strings) => out.extend_from_slice(strings.value(row).as_bytes()),
            Kind::Scalar(value) => return value.write_unquoted(row, out),
        }
        true
    }
}

impl<'a> Writer<'a> {
    pub fn bind(
        fields: &Fields,
        columns: &'a [ArrayRef],
        options: &'a CsvOptions,
    ) -> Result<Self, TypeError> {
        let json =
            JsonOptions { decimal_as_plain_number: !options.scientific_decimals, ..JsonOptions::default() };
        let least_safe = options.delimiter.max(options.quote.unwrap_or(0)).max(b'\r') + 1;
        Ok(Self { cells: Cell::all(fields, columns, &json)?, options, least_safe })
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (count, cell) in self.cells.iter().enumerate() {
            out.extend((count > 0).then_some(self.options.delimiter));
            let start = out.len();
            let is_text = cell.write(row, self.options, out);
            if let Some(quote) = self.options.quote
                && (is_text && self.needs_quotes(&out[start..])
                    || out[start..].contains(&self.options.delimiter))
            {
                self.quote(quote, start, out);
            }
        }
    }

    fn needs_quotes(&self, text: &[u8]) -> bool {
        // Flink counts UTF-16 units: a character's first byte is one, or two if it starts four bytes.
        let units = |byte: &u8| usize::from(!(0x80..0xc0).contains(byte)) + usize::from(*byte >= 0xf0);
        text.iter().any(|byte| *byte < self.least_safe || Some(*byte) == self.options.escape)
            || text.len() > MAX_UNQUOTED_CHARS && text.iter().map(units).sum::<usize>() > MAX_UNQUOTED_CHARS
    }

    /// Quotes what has been written since `start`. A quote or an escape character in it is doubled.
    fn quote(&self, quote: u8, start: usize, out: &mut Vec<u8>) {
        let end = out.len();
        out.push(quote);
        for index in start..end {
            let byte = out[index];
            out.extend(std::iter::repeat_n(
                byte,
                if byte == quote || Some(byte) == self.options.escape { 2 } else { 1 },
            ));
        }
        out.push(quote);
        out.drain(start..end);
    }
}
