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
mod error;
mod json;
mod protobuf;
mod raw;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{SchemaRef, TimeUnit};
use logmill_sql::plan::{Format, JsonOptions, RawOptions, TimestampStandard};

use crate::encoding::Columns;
use crate::fault::Fault;
use crate::registry::Registry;
pub(crate) use cells::DEFAULT_PARTITION;
use columns::RowColumns;
pub(crate) use debezium::Message;
pub(crate) use error::sql_name;
pub use error::{DecodeError, TypeError};

/// How deep arrays and objects may nest, counting the record itself.
const MAX_NESTING: usize = 128;
/// The input after which a decoder asks to be finished.
const FULL_BATCH_BYTES: usize = 64 << 20;
/// The most input in one batch. Text can grow threefold as it is read, and Arrow's offsets have 31 bits.
const MAX_BATCH_BYTES: usize = 384 << 20;

/// Gathers records into a batch. Keep one for many batches: it learns how the records are laid out.
pub struct Decoder {
    schema: SchemaRef,
    columns: RowColumns,
    parser: Parser,
    input_bytes: usize,
}

enum Parser {
    Json(json::Parser),
    Csv(Box<csv::Parser>),
    Raw(RawOptions),
    /// A record is spelled as JSON in the buffer, and that is parsed.
    Spelled(Box<Speller>, json::Parser, Vec<u8>),
}

enum Speller {
    Avro(avro::Parser),
    Protobuf(protobuf::Codec),
}

fn unusable(format: &Format, cause: impl Into<String>) -> TypeError {
    TypeError::new(format.name(), cause)
}

impl Decoder {
    pub fn new(schema: SchemaRef, format: &Format) -> Result<Self, TypeError> {
        json::check_fields(schema.fields())?;
        let timestamp_unit = match format {
            Format::Json(options) => options.timestamp_unit,
            Format::Csv(options) => options.timestamp_unit,
            _ => Some(TimeUnit::Millisecond),
        };
        let columns = RowColumns::new(schema.fields(), timestamp_unit)?;
        let spelled = |speller: Result<Speller, String>| {
            let speller = speller.map_err(|cause| unusable(format, cause))?;
            Ok(Parser::Spelled(
                speller.into(),
                json::Parser::new(&columns, &JsonOptions::default()),
                Vec::new(),
            ))
        };
        let parser = match format {
            Format::Json(options) => Parser::Json(json::Parser::new(&columns, options)),
            Format::Csv(options) => Parser::Csv(Box::new(csv::Parser::new(&columns, options))),
            Format::Raw(options) => Parser::Raw(*options),
            Format::Avro(options) => spelled(avro::Parser::new(options).map(Speller::Avro))?,
            Format::Protobuf(options) => {
                spelled(protobuf::Codec::new(options, schema.fields()).map(Speller::Protobuf))?
            }
            Format::Parquet | Format::Copy | Format::Path => {
                return Err(unusable(format, "it is not read as a record"));
            }
        };
        Ok(Self { schema, columns, parser, input_bytes: 0 })
    }

    /// For records that name their schema.
    pub(crate) fn use_registry(&mut self, registry: &Arc<Registry>) {
        if let Parser::Spelled(speller, ..) = &mut self.parser
            && let Speller::Avro(parser) = &mut **speller
        {
            parser.registry = Some(registry.clone());
        }
    }

    /// Fails if a record was found bad only because the registry could not be read.
    pub(crate) fn check_registry(&mut self) -> Result<(), Fault> {
        if let Parser::Spelled(speller, ..) = &mut self.parser
            && let Speller::Avro(parser) = &mut **speller
        {
            return parser.outage.take().map_or(Ok(()), Err);
        }
        Ok(())
    }

    /// Appends one row. After an error the decoder holds exactly what it held before.
    pub fn push(&mut self, record: &[u8]) -> Result<(), DecodeError> {
        if let Parser::Spelled(speller, _, json) = &mut self.parser {
            json.clear();
            match &mut **speller {
                Speller::Avro(parser) => parser
                    .spell(record, json)
                    .map_err(|cause| DecodeError::unsuitable(format!("not valid Avro: {cause}"))),
                Speller::Protobuf(codec) => codec
                    .spell(record, json)
                    .map_err(|cause| DecodeError::unsuitable(format!("not valid Protobuf: {cause}"))),
            }?;
        }
        let input_bytes = self.input_bytes
            + if let Parser::Spelled(_, _, json) = &self.parser { json.len() } else { record.len() };
        if input_bytes > MAX_BATCH_BYTES {
            return Err(DecodeError::malformed(format!(
                "a record of {} bytes takes its batch past {MAX_BATCH_BYTES} bytes",
                record.len()
            )));
        }
        let rows = self.len();
        match &mut self.parser {
            Parser::Json(parser) => parser.parse(record, &mut self.columns),
            Parser::Csv(parser) => parser.parse(record, &mut self.columns),
            Parser::Raw(options) => raw::parse(record, &mut self.columns, *options),
            Parser::Spelled(_, parser, json) => parser.parse(json, &mut self.columns),
        }
        .inspect_err(|_| self.columns.truncate(rows))?;
        self.input_bytes = input_bytes;
        Ok(())
    }

    /// Appends a row of NULLs, as for a record without a key. Fails if a column is NOT NULL.
    pub fn push_absent(&mut self) -> Result<(), DecodeError> {
        let rows = self.len();
        self.columns.close_row(false).inspect_err(|_| self.columns.truncate(rows))
    }

    #[inline]
    pub(crate) fn push_optional(&mut self, record: Option<&[u8]>) -> Result<(), DecodeError> {
        match record {
            Some(record) => self.push(record),
            None => self.push_absent(),
        }
    }

    /// Whether a record is there for people, and holds no row.
    #[inline]
    pub(crate) fn is_comment(&self, record: &[u8]) -> bool {
        matches!(&self.parser, Parser::Csv(parser) if parser.is_comment(record))
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the batch should be finished before more is pushed.
    pub fn is_full(&self) -> bool {
        self.input_bytes >= FULL_BATCH_BYTES
    }

    /// Keeps only the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        self.columns.truncate(rows);
    }

    /// Takes the rows pushed so far.
    pub fn finish(&mut self) -> RecordBatch {
        let options = RecordBatchOptions::new().with_row_count(Some(self.len()));
        self.input_bytes = 0;
        RecordBatch::try_new_with_options(self.schema.clone(), self.columns.finish(), &options)
            .expect("the columns were built from this schema")
    }
}

/// Spells rows as records.
pub struct Encoder {
    schema: SchemaRef,
    format: Format,
    protobuf: Option<protobuf::Codec>,
}

impl Encoder {
    pub fn new(schema: SchemaRef, format: &Format) -> Result<Self, TypeError> {
        json::check_fields(schema.fields())?;
        let protobuf = match format {
            Format::Protobuf(options) => Some(
                protobuf::Codec::new(options, schema.fields()).map_err(|cause| unusable(format, cause))?,
            ),
            _ => None,
        };
        Ok(Self { schema, format: format.clone(), protobuf })
    }

    /// Prepares to write rows of `columns`, which match the schema by position; names come from the schema.
    pub fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Result<RowWriter<'a>, TypeError> {
        let fields = self.schema.fields();
        Ok(RowWriter(match &self.format {
            Format::Json(options) => Writer::Json(json::ObjectWriter::bind(fields, columns, options)?),
            Format::Csv(options) => Writer::Csv(csv::Writer::bind(fields, columns, options)?),
            Format::Raw(options) => Writer::Raw(raw::Writer::bind(&columns[0], *options)),
            Format::Avro(options) => Writer::Avro(avro::Writer::bind(columns, options)),
            Format::Protobuf(_) => {
                let (timestamp_standard, default) = (TimestampStandard::Iso8601, JsonOptions::default());
                let options = JsonOptions {
                    timestamp_standard,
                    decimal_as_plain_number: true,
                    ignore_null_fields: true,
                    ..default
                };
                Writer::Protobuf(
                    json::ObjectWriter::bind(fields, columns, &options)?,
                    self.protobuf.as_ref().expect("it was made with the encoder"),
                )
            }
            Format::Parquet => Writer::Encoded(Columns::of_arrays(columns)),
            Format::Copy => Writer::Copy(cells::Writer::bind(fields, columns)?),
            Format::Path => Writer::Path(cells::Writer::bind(fields, columns)?),
        }))
    }
}

/// An [`Encoder`] bound to one batch.
pub struct RowWriter<'a>(Writer<'a>);

enum Writer<'a> {
    Json(json::ObjectWriter<'a>),
    Csv(csv::Writer<'a>),
    Raw(raw::Writer<'a>),
    Avro(avro::Writer<'a>),
    Protobuf(json::ObjectWriter<'a>, &'a protobuf::Codec),
    Encoded(Columns),
    Copy(cells::Writer<'a>),
    Path(cells::Writer<'a>),
}

impl RowWriter<'_> {
    /// Appends the record for `row` to `out`. False if there is none.
    pub fn write_row(&self, row: usize, out: &mut Vec<u8>) -> bool {
        self.try_write(row, out) == Ok(true)
    }

    /// False if the record is null, as a NULL in `raw` is. Only Protobuf can refuse a row.
    #[inline]
    fn try_write(&self, row: usize, out: &mut Vec<u8>) -> Result<bool, String> {
        match &self.0 {
            Writer::Json(writer) => writer.write(row, out),
            Writer::Csv(writer) => writer.write(row, out),
            Writer::Raw(writer) => return Ok(writer.write(row, out)),
            Writer::Avro(writer) => writer.write(row, out),
            Writer::Protobuf(writer, codec) => {
                let mut json = Vec::new();
                writer.write(row, &mut json);
                codec.write(&json, out)?;
            }
            Writer::Encoded(columns) => columns.encode(row, out),
            Writer::Copy(writer) => writer.write_line(row, out),
            Writer::Path(writer) => writer.write_path(row, out),
        }
        Ok(true)
    }

    /// The record for `row`, written over what `buffer` held.
    #[inline]
    pub(crate) fn record<'b>(&self, row: usize, buffer: &'b mut Vec<u8>) -> Result<Option<&'b [u8]>, String> {
        buffer.clear();
        Ok(self.try_write(row, buffer)?.then_some(buffer))
    }
}
