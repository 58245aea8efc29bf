//! Arrow columns, ready to have their values encoded row by row.

use arrow::array::{Array, ArrayData, RecordBatch, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::{NULL, put_decimal, put_float, put_integer, put_value};
use crate::state::wire::put_unsigned;

pub(super) struct Column {
    nulls: Option<NullBuffer>,
    pub(super) values: Values,
}

pub(super) enum Values {
    Boolean(BooleanBuffer),
    Int8(ScalarBuffer<i8>),
    Int16(ScalarBuffer<i16>),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Decimal(ScalarBuffer<i128>),
    Float32(ScalarBuffer<f32>),
    Float64(ScalarBuffer<f64>),
    Bytes { offsets: ScalarBuffer<i32>, bytes: Buffer },
    List { offsets: ScalarBuffer<i32>, elements: Box<Column> },
    Row(Vec<Column>),
}

impl Column {
    /// The column must have one of SQL's types.
    pub(super) fn new(array: &dyn Array) -> Self {
        fn numbers<T: ArrowNativeType>(data: &ArrayData, extra: usize) -> ScalarBuffer<T> {
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len() + extra)
        }
        let data = array.to_data();
        let mut children = data.child_data().iter().map(|child| Self::new(&make_array(child.clone())));
        let values = match (data.data_type(), data.data_type().primitive_width()) {
            (DataType::Float32, _) => Values::Float32(numbers(&data, 0)),
            (DataType::Float64, _) => Values::Float64(numbers(&data, 0)),
            (_, Some(1)) => Values::Int8(numbers(&data, 0)),
            (_, Some(2)) => Values::Int16(numbers(&data, 0)),
            (_, Some(4)) => Values::Int32(numbers(&data, 0)),
            (_, Some(8)) => Values::Int64(numbers(&data, 0)),
            (DataType::Decimal128(..), _) => Values::Decimal(numbers(&data, 0)),
            (DataType::Boolean, _) => {
                Values::Boolean(BooleanBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()))
            }
            (DataType::Utf8 | DataType::Binary, _) => {
                Values::Bytes { offsets: numbers(&data, 1), bytes: data.buffers()[1].clone() }
            }
            (DataType::List(_) | DataType::Map(..), _) => Values::List {
                offsets: numbers(&data, 1),
                elements: Box::new(children.next().expect("a list has elements")),
            },
            (DataType::Struct(_) | DataType::Null, _) => Values::Row(children.collect()),
            (other, _) => unreachable!("no SQL type is held as {other}"),
        };
        Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), values }
    }

    #[inline]
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a row's value.
    #[inline]
    pub(super) fn encode(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.push(NULL);
        }
        match &self.values {
            Values::Boolean(bits) => put_integer(out, bits.value(row).into()),
            Values::Int8(numbers) => put_integer(out, numbers[row].into()),
            Values::Int16(numbers) => put_integer(out, numbers[row].into()),
            Values::Int32(numbers) => put_integer(out, numbers[row].into()),
            Values::Int64(numbers) => put_integer(out, numbers[row]),
            Values::Decimal(numbers) => put_decimal(out, numbers[row]),
            Values::Float32(numbers) => put_float(out, numbers[row].into()),
            Values::Float64(numbers) => put_float(out, numbers[row]),
            Values::Bytes { offsets, bytes } => {
                put_value(out, &bytes[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Values::List { offsets, elements } => put_nested(out, &|out| {
                (offsets[row]..offsets[row + 1]).for_each(|element| elements.encode(element as usize, out));
            }),
            Values::Row(fields) => {
                put_nested(out, &|out| fields.iter().for_each(|field| field.encode(row, out)))
            }
        }
    }
}

/// The length is known only afterwards, so it is written last and turned to the front.
fn put_nested(out: &mut Vec<u8>, put_content: &dyn Fn(&mut Vec<u8>)) {
    let start = out.len();
    put_content(out);
    let length = out.len() - start;
    put_unsigned(out, length as u64 + 1);
    out[start..].rotate_left(length);
}

/// Some columns of a batch, which make a key or a stored row.
pub(crate) struct Columns(Vec<Column>);

impl Columns {
    pub(crate) fn all(batch: &RecordBatch) -> Self {
        Self::of(batch, 0..batch.num_columns())
    }

    pub(crate) fn of_arrays(arrays: &[arrow::array::ArrayRef]) -> Self {
        Self(arrays.iter().map(|array| Column::new(array)).collect())
    }

    pub(crate) fn of(batch: &RecordBatch, columns: impl IntoIterator<Item = usize>) -> Self {
        Self(columns.into_iter().map(|column| Column::new(batch.column(column))).collect())
    }

    /// Appends a row's values.
    #[inline]
    pub(crate) fn encode(&self, row: usize, out: &mut Vec<u8>) {
        self.0.iter().for_each(|column| column.encode(row, out));
    }

    /// A row's values, in place of what `scratch` held.
    #[inline]
    pub(crate) fn row<'a>(&self, row: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        self.encode(row, scratch);
        scratch
    }

    #[inline]
    pub(crate) fn has_null(&self, row: usize) -> bool {
        self.0.iter().any(|column| column.is_null(row))
    }
}
