//! Spells rows as records, with the writer of a table's format.

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Format, JsonOptions, TimestampStandard};

use super::{TypeError, avro, cells, csv, json, protobuf, raw, unusable};
use crate::encoding::Columns;

/// What a format needs for any batch of one schema.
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
                let options = JsonOptions {
                    timestamp_standard: TimestampStandard::Iso8601,
                    decimal_as_plain_number: true,
                    ignore_null_fields: true,
                    ..JsonOptions::default()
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
