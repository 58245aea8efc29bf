//! Rows and keys as bytes, and back to Arrow columns.
//!
//! A row is its values end to end, so rows can be joined by concatenation. A value is a varint, which is 0
//! for NULL and otherwise its length plus 1, and then:
//!
//! | type | content |
//! |---|---|
//! | boolean, integer, decimal, date, time, timestamp | the number that Arrow holds, zigzagged, little-endian, less high zero bytes |
//! | float, double | a little-endian double; there is one NaN |
//! | string, bytes | the bytes |
//! | array, row | each element or field, as a value |
//! | map | each entry, as a row of key and value |
//!
//! Equal values have equal bytes, even between integers of different widths. The bytes are stored, under
//! the state's version, so they can never change. Sort keys have an encoding of their own, in `order`.

mod builder;
mod column;
mod order;
#[cfg(test)]
mod tests;

pub(crate) use builder::{ColumnBuilder, RowDecoder};
pub(crate) use column::Columns;
pub(crate) use order::{Order, SortKeys, ordered, unordered};

use crate::state::wire::{Malformed, Reader, put_unsigned};

/// The encoding of NULL.
pub(crate) const NULL: u8 = 0;

/// Appends a boolean, an integer, a date, a time or a timestamp, from the number that Arrow holds for it.
#[inline]
pub(crate) fn put_integer(out: &mut Vec<u8>, value: i64) {
    let zigzag = ((value << 1) ^ (value >> 63)) as u64;
    let (start, length) = (out.len(), 8 - zigzag.leading_zeros() as usize / 8);
    out.push(length as u8 + 1);
    // A copy of fixed size is one instruction.
    out.extend_from_slice(&zigzag.to_le_bytes());
    out.truncate(start + 1 + length);
}

pub(crate) fn put_decimal(out: &mut Vec<u8>, unscaled: i128) {
    let zigzag = ((unscaled << 1) ^ (unscaled >> 127)) as u128;
    put_value(out, &zigzag.to_le_bytes()[..16 - zigzag.leading_zeros() as usize / 8]);
}

#[inline]
pub(crate) fn put_float(out: &mut Vec<u8>, value: f64) {
    put_value(out, &one_nan(value).to_le_bytes());
}

/// Appends a string or bytes, or an array or row whose content is already encoded.
#[inline]
pub(crate) fn put_value(out: &mut Vec<u8>, content: &[u8]) {
    put_unsigned(out, content.len() as u64 + 1);
    out.extend_from_slice(content);
}

#[inline]
fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value }
}

/// Each of these reads one value; `None` is NULL.
impl<'a> Reader<'a> {
    /// The content of a value of any type.
    #[inline]
    pub(crate) fn value(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        self.unsigned()?.checked_sub(1).map(|length| self.take(length as usize)).transpose()
    }

    /// The next `count` values, still encoded.
    pub(crate) fn encoded(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        let all = self.0;
        (0..count).try_for_each(|_| self.value().map(drop))?;
        Ok(&all[..all.len() - self.0.len()])
    }

    #[inline]
    pub(crate) fn integer(&mut self) -> Result<Option<i64>, Malformed> {
        Ok(self.value()?.map(integer_of))
    }

    pub(crate) fn decimal(&mut self) -> Result<Option<i128>, Malformed> {
        Ok(self.value()?.map(decimal_of))
    }

    #[inline]
    pub(crate) fn float(&mut self) -> Result<Option<f64>, Malformed> {
        self.value()?.map(float_of).transpose()
    }
}

#[inline]
fn integer_of(content: &[u8]) -> i64 {
    let zigzag = content.iter().rev().fold(0, |high: u64, &byte| high << 8 | u64::from(byte));
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn decimal_of(content: &[u8]) -> i128 {
    let zigzag = content.iter().rev().fold(0, |high: u128, &byte| high << 8 | u128::from(byte));
    (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128)
}

#[inline]
fn float_of(content: &[u8]) -> Result<f64, Malformed> {
    content.try_into().map(f64::from_le_bytes).map_err(|_| Malformed)
}
