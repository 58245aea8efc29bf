//! Functions that build JSON, and that quote and unquote its strings. A constructor's last argument says what
//! to do on NULL; `syntax::call` adds it.

use std::collections::BTreeMap;
use std::fmt::Write;

use arrow::array::{Array, AsArray};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::json_path::Json;
use super::{Function, constant_text, spelling};
use crate::scalar::Param::{Any, Text};
use crate::scalar::{Bound, Call, Outcome, Row, Scalar, put, wall_clock};
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    ("JSON_OBJECT", |call| construct(call, true)),
    ("JSON_ARRAY", |call| construct(call, false)),
    ("JSON_STRING", |call| call.takes(&[Any])?.text(|row, out| write(out, row, 0).map(Some))),
    ("JSON_QUOTE", |call| call.takes(&[Text])?.text(quote)),
    ("JSON_UNQUOTE", |call| {
        call.takes(&[Text])?.text(|row, out| {
            put(out, serde_json::from_str::<String>(row.text(0)).as_deref().unwrap_or(row.text(0)))
        })
    }),
    ("JSON", |call| {
        call.takes(&[Text])?.text(|row, out| match row.text(0).trim() {
            "" => Ok(None),
            text => Json::parse(text).map(|json| json.write(out)).map(Some),
        })
    }),
];

/// Unlike the other functions, it escapes `/` and all that is not ASCII.
fn quote(row: Row, out: &mut String) -> Outcome<()> {
    for c in Value::from(row.text(0)).to_string().chars() {
        match c {
            '/' => out.push_str("\\/"),
            _ if c.is_ascii() => out.push(c),
            _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| out.push_str(&format!("\\u{unit:04x}"))),
        }
    }
    Ok(Some(()))
}

/// `JSON_OBJECT`, whose keys come out in order, or `JSON_ARRAY`.
fn construct(call: Call, is_object: bool) -> Bound {
    let count = call.arguments.len() - 1;
    let keeps_nulls = constant_text(&call, count)? == "NULL ON NULL";
    let mut members = BTreeMap::new();
    if is_object {
        for position in (0..count).step_by(2) {
            let key =
                call.arguments[position].as_text().ok_or("a key of JSON_OBJECT must be a string literal")?;
            members.insert(key.to_owned(), position + 1);
        }
    }
    let labelled = members.into_iter().map(|(key, position)| (format!("{}:", Value::from(key)), position));
    let items: Vec<_> =
        if is_object { labelled.collect() } else { (0..count).map(|at| (String::new(), at)).collect() };
    let nested: Vec<bool> = call.arguments.iter().map(Scalar::builds_json).collect();
    call.seeing_nulls().text(move |row, out| {
        out.push(if is_object { '{' } else { '[' });
        for (index, (label, position)) in
            items.iter().filter(|(_, at)| keeps_nulls || !row.is_null(*at)).enumerate()
        {
            out.extend([if index == 0 { "" } else { "," }, label]);
            if nested[*position] && !row.is_null(*position) {
                out.push_str(row.text(*position));
            } else {
                write(out, row, *position)?;
            }
        }
        put(out, if is_object { "}" } else { "]" })
    })
}

fn write_element(out: &mut String, array: &dyn Array, ty: &Type, index: usize) -> Result<(), String> {
    Row::of(array, ty, index, |row| write(out, row, 0))
}

fn write(out: &mut String, row: Row, position: usize) -> Result<(), String> {
    let (array, index) = row.cell(position);
    match row.ty(position) {
        _ if row.is_null(position) => out.push_str("null"),
        Type::Boolean => out.push_str(if row.boolean(position) { "true" } else { "false" }),
        Type::String => drop(write!(out, "{}", Value::from(row.text(position)))),
        Type::Bytes => drop(write!(out, "\"{}\"", STANDARD.encode(row.bytes(position)))),
        Type::Array(element) => {
            let elements = array.as_list::<i32>().value(index);
            out.push('[');
            for item in 0..elements.len() {
                out.push_str(if item == 0 { "" } else { "," });
                write_element(out, &elements, element, item)?;
            }
            out.push(']');
        }
        Type::Map(key, value) => {
            let entries = array.as_map().value(index);
            let mut members = BTreeMap::new();
            for item in 0..entries.len() {
                let mut name = String::new();
                spelling::write_value(&mut name, entries.column(0), key, item)?;
                members.insert(name, (entries.column(1).as_ref(), &**value, item));
            }
            write_object(out, members)?;
        }
        Type::Row(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            write_object(
                out,
                columns.map(|((name, ty), column)| (name.clone(), (column.as_ref(), ty, index))).collect(),
            )?;
        }
        ty if ty.is_timestamp() => {
            let is_instant = matches!(ty, Type::TimestampLtz(..));
            let time = wall_clock(row.integer(position), &Type::Timestamp(ty.precision()))?;
            let _ = write!(out, "\"{time:?}{}\"", if is_instant { "Z" } else { "" });
        }
        ty if ty.digits().is_some() || (ty.is_approximate() && row.double(position).is_finite()) => {
            spelling::write(out, row, position)?;
        }
        _ => {
            out.push('"');
            spelling::write(out, row, position)?;
            out.push('"');
        }
    }
    Ok(())
}

fn write_object(
    out: &mut String,
    members: BTreeMap<String, (&dyn Array, &Type, usize)>,
) -> Result<(), String> {
    out.push('{');
    for (count, (name, (array, ty, index))) in members.into_iter().enumerate() {
        let _ = write!(out, "{}{}:", if count == 0 { "" } else { "," }, Value::from(name));
        write_element(out, array, ty, index)?;
    }
    out.push('}');
    Ok(())
}
