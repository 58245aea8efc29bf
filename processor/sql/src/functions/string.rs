//! Functions of strings. Positions and lengths count characters, from 1.

use std::sync::Arc;

use datafusion_expr::ScalarUDF;
use datafusion_functions::{string, unicode};

use super::{Function, cast, decimal, printf};
use crate::limits::MAX_STRING_BYTES;
use crate::scalar::Param::{Any, Integer, Text};
use crate::scalar::{Bound, Call, Method, Outcome, Param, Row, Scalar, put};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    ("UPPER", |call| stock(call, &[Text], Type::String, string::upper())),
    ("LOWER", |call| stock(call, &[Text], Type::String, string::lower())),
    ("REVERSE", |call| stock(call, &[Text], Type::String, unicode::reverse())),
    ("CHAR_LENGTH CHARACTER_LENGTH", |call| stock(call, &[Text], Type::Int, unicode::character_length())),
    ("STARTSWITH", |call| stock(call, &[Text, Text], Type::Boolean, string::starts_with())),
    ("ENDSWITH", |call| stock(call, &[Text, Text], Type::Boolean, string::ends_with())),
    ("UUID", |call| stock(call, &[], Type::String, string::uuid())),
    ("CONCAT", concat),
    ("CONCAT_WS", |call| call.takes_many(&[Text])?.seeing_nulls().text(join)),
    ("TRIM BTRIM", |call| trim(call, true, true)),
    ("LTRIM", |call| trim(call, true, false)),
    ("RTRIM", |call| trim(call, false, true)),
    ("SUBSTRING SUBSTR", |call| call.takes_some(2, &[Text, Integer, Integer])?.text(substring)),
    ("LEFT", |call| {
        call.takes(&[Text, Integer])?.text(|row, out| put(out, split(row.text(0), row.integer(1)).0))
    }),
    ("RIGHT", |call| {
        call.takes(&[Text, Integer])?.text(|row, out| {
            put(out, split(row.text(0), length(row.text(0)).saturating_sub(row.integer(1))).1)
        })
    }),
    ("OVERLAY", |call| call.takes_some(3, &[Text, Text, Integer, Integer])?.text(overlay)),
    ("POSITION LOCATE", |call| {
        let call = call.takes_some(2, &[Text, Text, Integer])?;
        call.integer(Type::Int, |row| Ok(Some(find(row.text(1), row.text(0), row.integer_or(2, 1)))))
    }),
    ("INSTR", |call| call.takes_some(2, &[Text, Text, Integer, Integer])?.integer(Type::Int, find_nth)),
    ("PRINTF", |call| {
        let params: &[Param] = if call.arguments.len() > 1 { &[Text, Any] } else { &[Text] };
        call.takes_many(params)?.seeing_nulls().text(printf::printf)
    }),
    ("REPLACE", |call| {
        call.takes(&[Text, Text, Text])?.text(|row, out| {
            let found =
                row.text(0).match_indices(row.text(1)).map(|(start, found)| start..start + found.len());
            replace(out, row.text(0), found, row.text(2))
        })
    }),
    ("TRANSLATE", |call| call.takes(&[Text, Text, Text])?.seeing_nulls().text(translate)),
    ("REPEAT", |call| {
        call.takes(&[Text, Integer])?.text(|row, out| {
            let count = if row.text(0).is_empty() { 0 } else { row.integer(1).max(0) as usize };
            bounded(row.text(0).len().saturating_mul(count))?;
            out.extend(std::iter::repeat_n(row.text(0), count));
            Ok(Some(()))
        })
    }),
    ("LPAD", |call| call.takes(&[Text, Integer, Text])?.text(|row, out| pad(row, out, true))),
    ("RPAD", |call| call.takes(&[Text, Integer, Text])?.text(|row, out| pad(row, out, false))),
    ("INITCAP", |call| call.takes(&[Text])?.text(capitalise)),
    ("ASCII", |call| {
        call.takes(&[Text])?
            .integer(Type::Int, |row| Ok(Some(row.text(0).chars().next().map_or(0, |c| c as i64))))
    }),
    ("CHR", |call| {
        call.takes(&[Integer])?.text(|row, out| {
            out.extend((row.integer(0) >= 0).then(|| char::from(row.integer(0) as u8)));
            Ok(Some(()))
        })
    }),
    ("SPLIT", |call| {
        call.takes(&[Text, Text])?.texts(|row, out| {
            pieces(row.text(0), row.text(1)).for_each(|piece| out.append_value(piece));
            Ok(Some(()))
        })
    }),
    ("SPLIT_INDEX", split_index),
    ("ELT", |call| {
        call.takes_many(&[Integer, Text])?.seeing_nulls().text(|row, out| {
            let position = if row.is_null(0) { 0 } else { row.integer(0).max(0) as usize };
            let is_there = (1..row.count()).contains(&position) && !row.is_null(position);
            Ok(is_there.then(|| out.push_str(row.text(position))))
        })
    }),
    ("IS_ALPHA", |call| classify(call, |_| false, |text| text.chars().all(char::is_alphabetic))),
    ("IS_DIGIT", |call| classify(call, Type::is_integer, |text| text.chars().all(|c| c.is_ascii_digit()))),
    ("IS_DECIMAL", |call| {
        classify(call, Type::is_numeric, |text| {
            decimal::parse(text.trim(), 0).is_some() || text.trim().parse::<f64>().is_ok_and(f64::is_finite)
        })
    }),
];

fn concat(call: Call) -> Bound {
    call.takes_many(&[Text])?.text(|row, out| {
        bounded((0..row.count()).map(|position| row.text(position).len()).sum())?;
        out.extend((0..row.count()).map(|position| row.text(position)));
        Ok(Some(()))
    })
}

/// `a || b || c`, which also spells out numbers and times.
pub(crate) fn concatenate(operands: Vec<Scalar>) -> Bound {
    let spell =
        |value: &Scalar| if value.ty.is_nested() { Ok(value.clone()) } else { cast(value, &Type::String) };
    concat(Call::new("CONCAT", operands.iter().map(spell).collect::<Result<Vec<_>, _>>()?))
}

/// A function for which DataFusion and Flink agree.
fn stock(call: Call, params: &[Param], ty: Type, function: Arc<ScalarUDF>) -> Bound {
    call.takes(params)?.total().method(ty, Method::Function(function))
}

/// Refuses a result before memory is taken for it.
pub(super) fn bounded(bytes: usize) -> Result<(), String> {
    if bytes > MAX_STRING_BYTES {
        return Err(format!("a string would be over {MAX_STRING_BYTES} bytes"));
    }
    Ok(())
}

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The first `count` characters, and the rest.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(end, _)| end))
}

/// An empty text has no pieces, and an empty separator cuts between characters.
fn pieces<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let keeps_empty = !text.is_empty() && !separator.is_empty();
    text.split(separator).filter(move |piece| keeps_empty || !piece.is_empty())
}

fn find(text: &str, wanted: &str, from: i64) -> i64 {
    let (skipped, rest) = split(text, from.saturating_sub(1));
    rest.find(wanted).map_or(0, |start| length(&text[..skipped.len() + start]) + 1)
}

/// From a position, which if negative counts from the end and searches backwards.
fn find_nth(row: Row) -> Outcome<i64> {
    let (text, wanted, from, nth) = (row.text(0), row.text(1), row.integer_or(2, 1), row.integer_or(3, 1));
    if nth < 1 {
        return Err("the occurrence that INSTR looks for counts from 1".to_owned());
    }
    let is_match = |start: &usize| text[*start..].starts_with(wanted);
    let starts = |end: usize| {
        text.char_indices().map(|(start, _)| start).filter(move |start| start + wanted.len() <= end)
    };
    let found = match from {
        0 => None,
        1.. => starts(text.len()).skip(from as usize - 1).filter(is_match).nth(nth as usize - 1),
        _ => {
            starts(split(text, length(text) + from + 1).0.len()).rev().filter(is_match).nth(nth as usize - 1)
        }
    };
    Ok(Some(found.map_or(0, |start| length(&text[..start]) + 1)))
}

/// The separator may be a character's code. An empty one stands for any white space.
fn split_index(mut call: Call) -> Bound {
    if let Some(code) = call.arguments.get_mut(1).filter(|separator| separator.ty.is_integer()) {
        *code = super::call("CHR", vec![code.clone()], call.zone)?;
    }
    call.takes(&[Text, Text, Integer])?.total().text(|row, out| {
        let (text, Ok(index)) = (row.text(0), usize::try_from(row.integer(2))) else { return Ok(None) };
        let piece = match row.text(1).as_bytes() {
            _ if text.is_empty() => None,
            [] => text.split(char::is_whitespace).nth(index),
            [byte] => text.split(char::from(*byte)).nth(index),
            _ => text.split(row.text(1)).nth(index),
        };
        Ok(piece.map(|piece| out.push_str(piece)))
    })
}

fn join(row: Row, out: &mut String) -> Outcome<()> {
    if row.is_null(0) {
        return Ok(None);
    }
    let start = out.len();
    for (count, position) in (1..row.count()).filter(|position| !row.is_null(*position)).enumerate() {
        out.extend([if count == 0 { "" } else { row.text(0) }, row.text(position)]);
        bounded(out.len() - start)?;
    }
    Ok(Some(()))
}

fn trim(call: Call, start: bool, end: bool) -> Bound {
    call.takes_some(1, &[Text, Text])?.total().text(move |row, out| {
        let unwanted = |c: char| row.text_or(1, " ").contains(c);
        let text = if start { row.text(0).trim_start_matches(unwanted) } else { row.text(0) };
        put(out, if end { text.trim_end_matches(unwanted) } else { text })
    })
}

/// Position 0 is position 1, and a negative one counts from the end.
fn substring(row: Row, out: &mut String) -> Outcome<()> {
    let (text, position, count) = (row.text(0), row.integer(1), row.integer_or(2, i64::MAX));
    let skipped = if position < 0 { length(text) + position } else { (position - 1).max(0) };
    match (count, skipped) {
        (..0, _) => Ok(None),
        (_, ..0) => put(out, ""),
        _ => put(out, split(split(text, skipped).1, count).0),
    }
}

fn overlay(row: Row, out: &mut String) -> Outcome<()> {
    let (text, position) = (row.text(0), row.integer(2));
    if !(1..=length(text)).contains(&position) {
        return put(out, text);
    }
    let (before, rest) = split(text, position - 1);
    out.extend([before, row.text(1)]);
    put(out, split(rest, row.integer_or(3, length(row.text(1)))).1)
}

pub(super) fn replace(
    out: &mut String,
    text: &str,
    found: impl Iterator<Item = std::ops::Range<usize>>,
    replacement: &str,
) -> Outcome<()> {
    let (start, mut copied) = (out.len(), 0);
    for range in found {
        out.extend([&text[copied..range.start], replacement]);
        bounded(out.len() - start)?;
        copied = range.end;
    }
    put(out, &text[copied..])
}

/// A NULL list of characters is an empty one.
fn translate(row: Row, out: &mut String) -> Outcome<()> {
    let [from, to] = [1, 2].map(|position| if row.is_null(position) { "" } else { row.text(position) });
    let change =
        |c: char| from.chars().position(|other| other == c).map_or(Some(c), |index| to.chars().nth(index));
    Ok((!row.is_null(0)).then(|| out.extend(row.text(0).chars().filter_map(change))))
}

fn pad(row: Row, out: &mut String, at_start: bool) -> Outcome<()> {
    let (wanted, filler) = (row.integer(1), row.text(2));
    if wanted < 0 || filler.is_empty() {
        return Ok(None);
    }
    bounded(wanted as usize)?;
    let text = split(row.text(0), wanted).0;
    let (before, after) = if at_start { ("", text) } else { (text, "") };
    out.push_str(before);
    out.extend(filler.chars().cycle().take((wanted - length(text)) as usize));
    put(out, after)
}

/// A word is a run of ASCII letters and digits.
fn capitalise(row: Row, out: &mut String) -> Outcome<()> {
    let mut in_word = false;
    for c in row.text(0).chars() {
        out.push(if in_word { c.to_ascii_lowercase() } else { c.to_ascii_uppercase() });
        in_word = c.is_ascii_alphanumeric();
    }
    Ok(Some(()))
}

/// False for NULL and for an empty string.
fn classify(call: Call, by_type: fn(&Type) -> bool, by_text: fn(&str) -> bool) -> Bound {
    call.takes(&[Any])?.seeing_nulls().total().boolean(move |row| {
        Ok(Some(match row.ty(0) {
            _ if row.is_null(0) => false,
            Type::String => !row.text(0).is_empty() && by_text(row.text(0)),
            other => by_type(other),
        }))
    })
}
