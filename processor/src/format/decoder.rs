//! Gathers records into a batch, with the parser of a table's format.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{SchemaRef, TimeUnit};
use logmill_sql::plan::{Format, JsonOptions, RawOptions};

use super::columns::RowColumns;
use super::{DecodeError, TypeError, avro, csv, json, protobuf, raw, unusable};
use crate::fault::Fault;
use crate::registry::Registry;

/// The input after which a decoder asks to be finished.
pub(super) const FULL_BATCH_BYTES: usize = 64 << 20;
/// The most input in one batch. Text can grow threefold as it is read, and Arrow's offsets have 31 bits.
pub(super) const MAX_BATCH_BYTES: usize = 384 << 20;

/// Keep one for many batches: it learns how the records are laid out.
pub struct Decoder {
    schema: SchemaRef,
    pub(super) columns: RowColumns,
    pub(super) parser: Parser,
    pub(super) input_bytes: usize,
}

pub(super) enum Parser {
    Json(json::Parser),
    Csv(Box<csv::Parser>),
    Raw(RawOptions),
    /// A record is spelled as JSON in the buffer, and that is parsed.
    Spelled(Box<Speller>, json::Parser, Vec<u8>),
}

pub(super) enum Speller {
    Avro(avro::Parser),
    Protobuf(protobuf::Codec),
}

impl Speller {
    /// Writes a record as JSON, in place of what `json` held.
    fn spell(&mut self, record: &[u8], json: &mut Vec<u8>) -> Result<(), DecodeError> {
        json.clear();
        let (name, spelled) = match self {
            Self::Avro(parser) => ("Avro", parser.spell(record, json)),
            Self::Protobuf(codec) => ("Protobuf", codec.spell(record, json)),
        };
        spelled.map_err(|cause| DecodeError::unsuitable(format!("not valid {name}: {cause}")))
    }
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
        let mut parsed_bytes = record.len();
        if let Parser::Spelled(speller, _, json) = &mut self.parser {
            speller.spell(record, json)?;
            parsed_bytes = json.len();
        }
        let input_bytes = self.input_bytes + parsed_bytes;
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
    pub(super) fn push_absent(&mut self) -> Result<(), DecodeError> {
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
    #[inline]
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
