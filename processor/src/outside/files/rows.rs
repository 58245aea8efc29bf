//! Cuts a file into rows. Those of Avro and Parquet are spelled as JSON.

use std::io::{self, BufRead, BufReader, Read};

use arrow::array::new_null_array;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Format, JsonOptions};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::file::{File, GONE};
use crate::format::Encoder;
use crate::format::avro::container;

const READ_BYTES: usize = 4 << 20;
const LINE_BYTES_MAX: u64 = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Appends the next row, or gives false at the file's end.
pub(super) type Rows = Box<dyn FnMut(&mut Vec<u8>) -> io::Result<bool> + Send>;

pub(super) fn open(file: File, format: &Format, schema: &SchemaRef) -> io::Result<Rows> {
    if *format == Format::Parquet {
        return parquet(file, schema.clone());
    }
    let mut file = BufReader::with_capacity(READ_BYTES, file);
    if let Format::Avro(_) = format {
        let mut records = container::Records::new(file)?;
        return Ok(Box::new(move |out| records.next(out)));
    }
    if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    let quoting = match format {
        Format::Csv(csv) => csv.quote.map(|quote| (quote, csv.delimiter, csv.escape)),
        _ => None,
    };
    Ok(Box::new(move |out| line(&mut file, quoting, out)))
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// CSV's quote, delimiter and escape.
type Quoting = (u8, u8, Option<u8>);

/// The next line that is not empty, with any line ends that it has inside quotes.
fn line(file: &mut impl BufRead, quoting: Option<Quoting>, out: &mut Vec<u8>) -> io::Result<bool> {
    let (mut is_quoted, mut can_open, mut is_escaped) = (false, true, false);
    loop {
        let start = out.len();
        let count = file.take(LINE_BYTES_MAX - start as u64).read_until(b'\n', out)?;
        if out.len() as u64 == LINE_BYTES_MAX {
            return Err(invalid(format!("a row is longer than {LINE_BYTES_MAX} bytes")));
        }
        if let Some((quote, delimiter, escape)) = quoting {
            for &byte in &out[start..] {
                // A quote opens only at the start of a field, or just after one that closed.
                let turns = !is_escaped && byte == quote && (is_quoted || can_open);
                is_quoted ^= turns;
                can_open = turns || !is_escaped && (byte == delimiter || byte == b'\n');
                is_escaped = !is_escaped && Some(byte) == escape;
            }
        }
        if is_quoted && count > 0 {
            continue;
        }
        out.pop_if(|last| *last == b'\n');
        out.pop_if(|last| *last == b'\r');
        if !out.is_empty() || count == 0 {
            return Ok(!out.is_empty());
        }
    }
}

/// Columns are matched by name, and one that the file lacks is NULL.
fn parquet(file: File, schema: SchemaRef) -> io::Result<Rows> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(from_parquet)?;
    let wanted = schema.fields().iter().filter_map(|field| builder.schema().index_of(field.name()).ok());
    let mask = ProjectionMask::roots(builder.parquet_schema(), wanted);
    let mut batches = builder.with_projection(mask).build().map_err(from_parquet)?;
    let mut spelled = Vec::new().into_iter();
    Ok(Box::new(move |out| {
        if spelled.len() == 0 {
            spelled = next_rows(&mut batches, &schema)?.into_iter();
        }
        Ok(spelled.next().map(|row| out.extend(row)).is_some())
    }))
}

fn next_rows(batches: &mut ParquetRecordBatchReader, schema: &SchemaRef) -> io::Result<Vec<Vec<u8>>> {
    let Some(batch) = batches.next().transpose().map_err(from_parquet)? else { return Ok(Vec::new()) };
    let column = |field: &arrow::datatypes::FieldRef| match batch.column_by_name(field.name()) {
        Some(column) => cast_with_options(
            column,
            field.data_type(),
            &CastOptions { safe: false, ..CastOptions::default() },
        )
        .map_err(|error| invalid(format!("column `{}`: {error}", field.name()))),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    };
    let columns = schema.fields().iter().map(column).collect::<io::Result<Vec<_>>>()?;
    let encoder = Encoder::new(schema.clone(), &Format::Json(JsonOptions::default())).map_err(invalid)?;
    let (writer, mut rows) = (encoder.bind(&columns).map_err(invalid)?, vec![Vec::new(); batch.num_rows()]);
    rows.iter_mut().enumerate().for_each(|(row, out)| _ = writer.write_row(row, out));
    Ok(rows)
}

/// The library keeps only the text of an error of the store, which it calls external.
fn from_parquet(error: impl ToString) -> io::Error {
    let text = error.to_string();
    match text {
        _ if text.contains(GONE) => invalid(GONE),
        _ if text.contains("External: ") => io::Error::other(text),
        _ => invalid(text),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::datatypes::Schema;
    use object_store::local::LocalFileSystem;

    use super::*;
    use crate::outside::Io;

    #[test]
    fn a_file_that_was_removed_or_cut_short_is_not_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(LocalFileSystem::new_with_prefix(folder.path()).unwrap());
        std::fs::write(folder.path().join("short"), "{}").unwrap();
        std::fs::write(folder.path().join("empty"), "").unwrap();
        for name in ["removed", "short", "empty"] {
            for format in [Format::Parquet, Format::Json(JsonOptions::default())] {
                let file = File::new(store.clone(), name.into(), 100, Io::new(Default::default()));
                let error = open(file, &format, &Arc::new(Schema::empty())).err().unwrap();
                assert_eq!(error.to_string(), GONE, "{name} as {format:?}");
                assert_ne!(error.kind(), io::ErrorKind::Other);
            }
        }
    }
}
