//! Sort keys: bytes that compare as their values do. They are not read back.
//!
//! No value's bytes start another's, so keys can be concatenated. A value starts with a byte between the
//! two that NULL may take. A number's first byte gives its sign and length; text ends in `00 00`, with a
//! zero inside it as `00 ff`; an array ends in `00`. Descending order inverts every byte.

use arrow::array::RecordBatch;

use super::column::{Column, Values};
use super::one_nan;

const NULL_FIRST: u8 = 0x01;
const PRESENT: u8 = 0x80;
const NULL_LAST: u8 = 0xfe;
const SIGN: u64 = 1 << 63;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Order {
    pub(crate) descending: bool,
    pub(crate) nulls_first: bool,
}

impl Order {
    /// SQL's `ASC`, where NULL is the least value, as in Flink.
    pub(super) const ASCENDING: Self = Self { descending: false, nulls_first: true };
}

/// A time or a count, as eight bytes that sort as it does.
#[inline]
pub(crate) fn ordered(number: i64) -> [u8; 8] {
    (number as u64 ^ SIGN).to_be_bytes()
}

#[inline]
pub(crate) fn unordered(bytes: [u8; 8]) -> i64 {
    (u64::from_be_bytes(bytes) ^ SIGN) as i64
}

/// The columns of an `ORDER BY`.
pub(crate) struct SortKeys(Vec<(Column, Order)>);

impl SortKeys {
    pub(crate) fn of(batch: &RecordBatch, columns: impl IntoIterator<Item = (usize, Order)>) -> Self {
        Self(columns.into_iter().map(|(column, order)| (Column::new(batch.column(column)), order)).collect())
    }

    /// Appends a row's sort key.
    pub(crate) fn encode(&self, row: usize, out: &mut Vec<u8>) {
        self.0.iter().for_each(|(column, order)| column.encode_ordered(row, *order, out));
    }
}

impl Column {
    /// Appends the sort key of a row's value. NaN is above every number.
    pub(super) fn encode_ordered(&self, row: usize, order: Order, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.push(if order.nulls_first { NULL_FIRST } else { NULL_LAST });
        }
        let start = out.len();
        match &self.values {
            Values::Boolean(bits) => put_number(out, bits.value(row).into()),
            Values::Int8(numbers) => put_number(out, numbers[row].into()),
            Values::Int16(numbers) => put_number(out, numbers[row].into()),
            Values::Int32(numbers) => put_number(out, numbers[row].into()),
            Values::Int64(numbers) => put_number(out, numbers[row].into()),
            Values::Decimal(numbers) => put_number(out, numbers[row]),
            Values::Float32(numbers) => put_float(out, numbers[row].into()),
            Values::Float64(numbers) => put_float(out, numbers[row]),
            Values::Bytes { offsets, bytes } => {
                out.push(PRESENT);
                for piece in bytes[offsets[row] as usize..offsets[row + 1] as usize].split(|&byte| byte == 0)
                {
                    out.extend_from_slice(piece);
                    out.extend([0, 0xff]);
                }
                out.pop();
                out.push(0);
            }
            Values::List { offsets, elements } => {
                out.push(PRESENT);
                for element in offsets[row]..offsets[row + 1] {
                    elements.encode_ordered(element as usize, Order::ASCENDING, out);
                }
                out.push(0);
            }
            Values::Row(fields) => {
                out.push(PRESENT);
                fields.iter().for_each(|field| field.encode_ordered(row, Order::ASCENDING, out));
            }
        }
        if order.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

#[inline]
fn put_number(out: &mut Vec<u8>, number: i128) {
    let length = 16 - (number ^ (number >> 127)).leading_zeros() as u8 / 8;
    out.push(if number < 0 { PRESENT - 1 - length } else { PRESENT + length });
    out.extend_from_slice(&number.to_be_bytes()[usize::from(16 - length)..]);
}

fn put_float(out: &mut Vec<u8>, number: f64) {
    let bits = one_nan(number).to_bits();
    out.push(PRESENT);
    out.extend((bits ^ ((bits as i64 >> 63) as u64 | SIGN)).to_be_bytes());
}
