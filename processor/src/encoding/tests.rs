//! Values of every type, as stored rows and as sort keys.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int8Array, Int16Array, Int32Array, Int32Builder, Int64Array, ListArray, MapBuilder, NullArray,
    RecordBatch, StringArray, StringBuilder, StructArray, TimestampNanosecondArray,
};
use arrow::datatypes::{DataType, Field, Int32Type};

use super::*;

/// Each column has NULL first, and then its values in ascending order.
fn columns() -> Vec<ArrayRef> {
    fn some<T>(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = Option<T>> {
        [None].into_iter().chain(values.into_iter().map(Some))
    }
    let numbers: ArrayRef = Arc::new(Int32Array::from(vec![None, None, Some(-2), Some(7)]));
    let fields = vec![Field::new("n", DataType::Int32, true)].into();
    let lists = [vec![], vec![None], vec![Some(1)], vec![Some(1), None], vec![Some(2); 200]];
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    maps.append(false).unwrap();
    maps.keys().append_value("k");
    maps.values().append_value(1);
    maps.append(true).unwrap();
    vec![
        Arc::new(StringArray::from_iter(some(["", "\0", "a", "a\0", "a\0b", "ab", "çay"]))),
        Arc::new(BooleanArray::from_iter(some([false, true]))),
        Arc::new(Int64Array::from_iter(some([i64::MIN, -257, -256, -2, -1, 0, 1, 255, 256, i64::MAX]))),
        Arc::new(Float64Array::from_iter(some([
            f64::NEG_INFINITY,
            -1.5,
            -0.0,
            0.0,
            2.0,
            f64::INFINITY,
            f64::NAN,
        ]))),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(some(lists))),
        Arc::new(StructArray::new(fields, vec![numbers], Some(vec![false, true, true, true].into()))),
        Arc::new(maps.finish()),
        Arc::new(Decimal128Array::from_iter(some([1 - 10i128.pow(38), -1, 0, 10i128.pow(38) - 1]))),
        Arc::new(BinaryArray::from_iter(some([&[0, 0][..], &[0, 0xff], &[0xff]]))),
        Arc::new(Int8Array::from_iter(some([i8::MIN, i8::MAX]))),
        Arc::new(Int16Array::from_iter(some([i16::MIN, i16::MAX]))),
        Arc::new(Date32Array::from_iter(some([i32::MIN, i32::MAX]))),
        Arc::new(Float32Array::from_iter(some([-0.1, 0.1]))),
        Arc::new(TimestampNanosecondArray::from_iter(some([-1, 1 << 60])).with_timezone("UTC")),
        Arc::new(NullArray::new(1)),
    ]
}

/// The second value of each of the first eight columns.
fn sample() -> RecordBatch {
    RecordBatch::try_from_iter(
        columns()[..8].iter().map(|column| ("", column.slice(2.min(column.len() - 1), 1))),
    )
    .unwrap()
}

#[test]
fn rows_and_sort_keys_keep_their_bytes() {
    let expected =
        b"\x02\0\x02\x02\x03\x01\x02\x09\0\0\0\0\0\0\xf8\xbf\x02\0\x03\x02\x03\x06\x05\x02k\x02\x02\x02\x01";
    assert_eq!(Columns::all(&sample()).row(0, &mut Vec::new()), expected);

    let mut key = Vec::new();
    SortKeys::of(&sample(), [0, 2, 3, 4].map(|column| (column, Order::ASCENDING))).encode(0, &mut key);
    SortKeys::of(&sample(), [(1, Order { descending: true, nulls_first: false })]).encode(0, &mut key);
    assert_eq!(key, b"\x80\0\xff\0\0\x7d\xfe\xff\x80\x40\x07\xff\xff\xff\xff\xff\xff\x80\x01\0\x7e\xfe");
    assert_eq!((ordered(-2), unordered(ordered(-2))), (*b"\x7f\xff\xff\xff\xff\xff\xff\xfe", -2));
}

#[test]
fn rows_come_back_from_any_slice_of_a_column() {
    for column in columns().iter().flat_map(|whole| [whole.clone(), whole.slice(1, whole.len() - 1)]) {
        let batch =
            RecordBatch::try_from_iter_with_nullable([("a", column.clone(), true), ("b", column, true)])
                .unwrap();
        let (half, mut decoder, mut scratch) =
            (Columns::of(&batch, [0]), RowDecoder::new(batch.schema()), Vec::new());
        for row in 0..batch.num_rows() {
            decoder.push(&[half.row(row, &mut scratch); 2]).unwrap();
            assert_eq!(half.has_null(row), scratch == [NULL]);
        }
        assert_eq!(decoder.finish().unwrap(), batch);
    }
}

#[test]
fn single_values_are_read_without_their_columns() {
    let mut row = Vec::new();
    Columns::all(&sample()).encode(0, &mut row);
    let mut row = Reader(&row);
    assert_eq!(row.value(), Ok(Some(&b"\0"[..])));
    assert_eq!((row.integer(), row.integer(), row.float()), (Ok(Some(1)), Ok(Some(-257)), Ok(Some(-1.5))));
    assert_eq!(
        (row.encoded(3).unwrap().len(), row.decimal(), row.value()),
        (11, Ok(Some(-1)), Err(Malformed))
    );
}

#[test]
fn sort_keys_sort_as_their_values_do_whatever_follows_them() {
    for column in columns() {
        for (descending, nulls_first) in [(false, true), (false, false), (true, true), (true, false)] {
            let mut rows = Vec::from_iter(1..column.len());
            if descending {
                rows.reverse();
            }
            rows.insert(if nulls_first { 0 } else { rows.len() }, 0);
            let key = |row, tail| {
                let mut key = Vec::new();
                column::Column::new(&column).encode_ordered(row, Order { descending, nulls_first }, &mut key);
                [key, vec![tail; 4]].concat()
            };
            assert!(rows.windows(2).all(|pair| key(pair[0], 0xff) < key(pair[1], 0)), "{column:?}");
        }
    }
}
