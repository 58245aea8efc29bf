//! Exact decimal numbers, as digits and a scale. Halves round away from zero.

use std::cmp::Ordering;
use std::fmt::Write as _;
use std::io::Write as _;

use arrow::datatypes::i256;
use datafusion_common::ScalarValue;

use crate::error::excerpt;
use crate::scalar::{Bound, Row, Scalar};
use crate::types::{MAX_DECIMAL_DIGITS, Type};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    HalfUp,
    TowardZero,
    Floor,
    Ceiling,
}

/// A numeric literal: `INT` or `BIGINT` if it is whole, `DOUBLE` if it has an exponent, else `DECIMAL`.
pub(crate) fn number(text: &str) -> Bound {
    let out_of_range = || format!("the number {} is out of range", excerpt(text));
    if let Ok(value) = text.parse::<i32>() {
        return Ok(Scalar::literal(Type::Int, value));
    }
    if let Ok(value) = text.parse::<i64>() {
        return Ok(Scalar::literal(Type::BigInt, value));
    }
    if text.contains(['e', 'E']) {
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or_else(out_of_range)?;
        return Ok(Scalar::literal(Type::Double, value));
    }
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let precision = text.bytes().filter(u8::is_ascii_digit).count();
    if precision > usize::from(MAX_DECIMAL_DIGITS) {
        return Err(out_of_range());
    }
    let (precision, scale) = (precision as u8, scale as u8);
    let digits = parse(text, scale).ok_or_else(out_of_range)?;
    Ok(Scalar::literal(
        Type::Decimal(precision, scale),
        ScalarValue::Decimal128(Some(digits), precision, scale as i8),
    ))
}

/// Flink's type for a result that needs these digits. Past 38, the scale gives way, but not below 6.
pub(super) fn result_type(whole: u8, scale: u8) -> Type {
    if whole + scale <= MAX_DECIMAL_DIGITS {
        return Type::Decimal((whole + scale).max(1), scale);
    }
    Type::Decimal(MAX_DECIMAL_DIGITS, MAX_DECIMAL_DIGITS.saturating_sub(whole).max(scale.min(6)))
}

fn power_of_ten(exponent: u32) -> Option<i256> {
    10_i128.checked_pow(exponent).map(i256::from_i128).or_else(|| i256::from_i128(10).checked_pow(exponent))
}

/// `None` if `divisor` is zero.
pub(super) fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let quotient = dividend.checked_div(divisor)?;
    let rest = dividend.wrapping_sub(quotient.wrapping_mul(divisor)).wrapping_abs();
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let away = rest != i256::ZERO
        && match rounding {
            Rounding::HalfUp => rest >= divisor.wrapping_abs().wrapping_sub(rest),
            Rounding::TowardZero => false,
            Rounding::Floor => is_negative,
            Rounding::Ceiling => !is_negative,
        };
    match (away, is_negative) {
        (false, _) => Some(quotient),
        (true, true) => quotient.checked_sub(i256::ONE),
        (true, false) => quotient.checked_add(i256::ONE),
    }
}

/// The digits of the same number at another scale, or `None` on overflow.
pub(super) fn rescale(digits: i256, from: i32, to: i32, rounding: Rounding) -> Option<i256> {
    match (to.cmp(&from), power_of_ten(to.abs_diff(from))) {
        _ if digits == i256::ZERO => Some(digits),
        (Ordering::Equal, _) => Some(digits),
        (Ordering::Greater, factor) => digits.checked_mul(factor?),
        (Ordering::Less, Some(factor)) => divide(digits, factor, rounding),
        (Ordering::Less, None) => Some(i256::ZERO),
    }
}

/// Two numbers at the larger of their scales, which cannot overflow.
pub(super) fn align(a: (i128, u8), b: (i128, u8)) -> (i256, i256, u8) {
    let scale = a.1.max(b.1);
    let widen = |(digits, from): (i128, u8)| {
        i256::from_i128(digits).wrapping_mul(i256::from_i128(10_i128.pow((scale - from).into())))
    };
    (widen(a), widen(b), scale)
}

/// Reads `-12.5` or `1.25E+3`, rounding it to a scale.
pub(super) fn parse(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else { return Some(0) };
    let mut padded = digits().map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let value =
        padded.by_ref().take(kept).try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    let value = value.checked_add((padded.next()? >= 5).into())?;
    Some(if mantissa.starts_with('-') { -value } else { value })
}

pub(super) fn write(out: &mut String, digits: i128, scale: u8) {
    let (sign, unit) = (if digits < 0 { "-" } else { "" }, 10_u128.pow(scale.into()));
    let _ = write!(out, "{sign}{}", digits.unsigned_abs() / unit);
    if scale > 0 {
        let _ = write!(out, ".{:01$}", digits.unsigned_abs() % unit, usize::from(scale));
    }
}

/// Runs `read` on a short text that is formatted without allocating.
pub(super) fn formatted<T>(text: std::fmt::Arguments, read: impl FnOnce(&str) -> T) -> T {
    let mut buffer = [0_u8; 64];
    let mut rest = &mut buffer[..];
    rest.write_fmt(text).expect("a number's text is short");
    let length = 64 - rest.len();
    read(str::from_utf8(&buffer[..length]).expect("a number's text is ASCII"))
}

/// The nearest double.
pub(super) fn to_double(digits: i128, scale: i32) -> f64 {
    // Both operands are exact here, so the quotient is rounded only once.
    if digits.unsigned_abs() < 1 << 53 && (0..=18).contains(&scale) {
        return digits as i64 as f64 / 10_i64.pow(scale as u32) as f64;
    }
    formatted(format_args!("{digits}e{}", -scale), |text| text.parse().unwrap_or(f64::NAN))
}

/// The digits and scale of a double's shortest text, so that 0.15 is a half. `None` unless it is finite.
pub(super) fn from_double(value: f64) -> Option<(i128, i32)> {
    formatted(format_args!("{value:e}"), |text| {
        let (mantissa, exponent) = text.split_once('e')?;
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        Some((parse(mantissa, places as u8)?, places as i32 - exponent.parse::<i32>().ok()?))
    })
}

/// The digits and scale of an argument of any numeric type. `None` unless it is finite.
#[inline]
pub(super) fn from_argument(row: Row, position: usize) -> Option<(i128, i32)> {
    if row.ty(position).is_approximate() {
        return from_double(row.double(position));
    }
    let (digits, scale) = row.exact(position);
    Some((digits, scale.into()))
}
