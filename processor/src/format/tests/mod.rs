//! What the tests of formats share: schemas, and ways to read and write one value.

mod csv;
mod decode;
mod differential;
mod encode;
mod layouts;
mod time;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use logmill_sql::plan::{Format, JsonOptions};

use super::{Decoder, Encoder};

fn fields(columns: &[(&str, DataType)]) -> Fields {
    columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect()
}

fn schema(columns: &[(&str, DataType)]) -> SchemaRef {
    Arc::new(Schema::new(fields(columns)))
}

fn row(columns: &[(&str, DataType)]) -> DataType {
    DataType::Struct(fields(columns))
}

fn list(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

fn map(value: DataType) -> DataType {
    let (key, value) = (Field::new("key", DataType::Utf8, false), Field::new("value", value, true));
    Field::new_map("", "entries", key, value, false, true).data_type().clone()
}

fn instant(unit: TimeUnit) -> DataType {
    DataType::Timestamp(unit, Some("UTC".into()))
}

fn decoder(schema: &SchemaRef, options: &JsonOptions) -> Decoder {
    Decoder::new(schema.clone(), &Format::Json(options.clone())).unwrap()
}

fn encode(batch: &RecordBatch, options: &JsonOptions) -> Vec<String> {
    let encoder = Encoder::new(batch.schema(), &Format::Json(options.clone())).unwrap();
    let writer = encoder.bind(batch.columns()).unwrap();
    let record = |row| {
        let mut out = b"kept".to_vec();
        writer.write_row(row, &mut out);
        String::from_utf8(out).unwrap().strip_prefix("kept").unwrap().to_owned()
    };
    (0..batch.num_rows()).map(record).collect()
}

/// How each value of the array is written.
fn spell(array: ArrayRef, options: &JsonOptions) -> Vec<String> {
    let records = encode(&RecordBatch::try_from_iter([("v", array)]).unwrap(), options);
    records.iter().map(|record| record["{\"v\":".len()..record.len() - 1].to_owned()).collect()
}

/// Reads `{"v":VALUE}` with a new decoder and with one that knows the layout, which must agree.
/// Gives the value as it is written again, or the error.
fn read_with(options: &JsonOptions, data_type: &DataType, value: &str) -> String {
    let [new, practised] = [&[][..], &["{\"v\":null}"]].map(|earlier| {
        let mut decoder = decoder(&schema(&[("v", data_type.clone())]), options);
        earlier.iter().for_each(|record| decoder.push(record.as_bytes()).unwrap());
        decoder.finish();
        match decoder.push(format!("{{\"v\":{value}}}").as_bytes()) {
            Ok(()) => spell(decoder.finish().column(0).clone(), options).remove(0),
            Err(error) => error.to_string(),
        }
    });
    assert_eq!(new, practised, "{value}");
    new
}

#[track_caller]
fn assert_reads(data_type: DataType, cases: &[(&str, &str)]) {
    for (value, expected) in cases {
        assert_eq!(read_with(&JsonOptions::default(), &data_type, value), *expected, "{value}");
    }
}

/// Each value is refused with a message that names the field and holds `cause`.
#[track_caller]
fn assert_refuses(data_type: DataType, values: &[&str], cause: &str) {
    for value in values {
        let message = read_with(&JsonOptions::default(), &data_type, value);
        assert!(message.starts_with("field `v") && message.contains(cause), "{value}: {message}");
    }
}
