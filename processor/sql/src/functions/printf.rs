//! `PRINTF`, with Java's `%[n$][flags][width][.precision]conversion`. A format that does not suit its
//! arguments gives NULL.

use std::fmt::Write;

use arrow::datatypes::i256;

use super::decimal::{self, Rounding};
use super::{spelling, string};
use crate::scalar::{Outcome, Row};
use crate::types::Type;

struct Specifier<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

pub(super) fn printf(row: Row, out: &mut String) -> Outcome<()> {
    if row.is_null(0) {
        return Ok(None);
    }
    let (mut rest, mut next, start) = (row.text(0), 1.., out.len());
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        let Some((position, specifier, after)) = parse(after) else { return Ok(None) };
        string::bounded((out.len() - start).saturating_add(specifier.width))?;
        match specifier.conversion {
            '%' => out.push('%'),
            'n' => out.push('\n'),
            _ => {
                let position =
                    position.or_else(|| next.next()).filter(|position| (1..row.count()).contains(position));
                let Some(text) = position.and_then(|position| specifier.spell(row, position)) else {
                    return Ok(None);
                };
                specifier.pad(&text, position.is_some_and(|position| row.is_null(position)), out);
            }
        }
        rest = after;
    }
    out.push_str(rest);
    Ok(Some(()))
}

/// Reads what follows a `%`: the argument's position if it is given, the rest of it, and the text after it.
fn parse(text: &str) -> Option<(Option<usize>, Specifier<'_>, &str)> {
    let (inside, after) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic() || c == '%')?);
    let (position, inside) = match inside.split_once('$') {
        Some((position, rest)) => (Some(position.parse().ok()?), rest),
        None => (None, inside),
    };
    let (flags, sizes) = inside.split_at(inside.find(|c| !"-+0,".contains(c)).unwrap_or(inside.len()));
    let (width, precision) = match sizes.split_once('.') {
        Some((width, precision)) => (width, Some(precision.parse().ok()?)),
        None => (sizes, None),
    };
    let width = if width.is_empty() { 0 } else { width.parse().ok()? };
    Some((position, Specifier { flags, width, precision, conversion: after.chars().next()? }, &after[1..]))
}

impl Specifier<'_> {
    fn spell(&self, row: Row, position: usize) -> Option<String> {
        let (ty, mut text) = (row.ty(position), String::new());
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let text = match self.conversion.to_ascii_lowercase() {
            'b' => {
                cut(&(!row.is_null(position) && (*ty != Type::Boolean || row.boolean(position))).to_string())
            }
            's' | 'd' | 'x' | 'f' if row.is_null(position) => cut("null"),
            's' if *ty == Type::Boolean => cut(&row.boolean(position).to_string()),
            's' => spelling::write(&mut text, row, position).ok().map(|()| cut(&text))?,
            'd' if ty.is_integer() => self.decorated(&row.integer(position).to_string()),
            'x' if ty.is_integer() => {
                let unused_bits = 64 - 8 * ty.arrow().primitive_width()?;
                format!("{:x}", (row.integer(position) as u64) << unused_bits >> unused_bits)
            }
            'f' if ty.is_numeric() && !ty.is_integer() => {
                let (digits, scale) = decimal::from_argument(row, position)?;
                let places = u8::try_from(self.precision.unwrap_or(6)).ok().filter(|places| *places <= 38)?;
                let rounded =
                    decimal::rescale(i256::from_i128(digits), scale, places.into(), Rounding::HalfUp)?;
                decimal::write(&mut text, rounded.to_i128()?, places);
                self.decorated(&text)
            }
            _ => return None,
        };
        Some(if self.conversion.is_ascii_uppercase() { text.to_uppercase() } else { text })
    }

    /// A number with the sign and the commas that the flags ask for.
    fn decorated(&self, number: &str) -> String {
        let digits = number.trim_start_matches('-');
        let mut text = number[..number.len() - digits.len()].to_owned();
        text.extend((text.is_empty() && self.flags.contains('+')).then_some('+'));
        let whole = digits.find('.').unwrap_or(digits.len());
        for (index, digit) in digits.char_indices() {
            let starts_group = (1..whole).contains(&index) && (whole - index).is_multiple_of(3);
            text.extend((starts_group && self.flags.contains(',')).then_some(',').into_iter().chain([digit]));
        }
        text
    }

    fn pad(&self, text: &str, is_null: bool, out: &mut String) {
        let missing = self.width.saturating_sub(text.chars().count());
        let _ = if self.flags.contains('-') {
            write!(out, "{text}{}", " ".repeat(missing))
        } else if self.flags.contains('0') && !is_null {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
            write!(out, "{sign}{}{digits}", "0".repeat(missing))
        } else {
            write!(out, "{}{text}", " ".repeat(missing))
        };
    }
}
