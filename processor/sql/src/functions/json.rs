//! Functions that query JSON held in a string. Their keywords arrive as string arguments, in the order that
//! `syntax::call` gives.

use super::cast::convert;
use super::json_path::{Found, Json, Path, write_array};
use super::{Function, cast, constant_text, logic, spelling};
use crate::error::excerpt;
use crate::scalar::Param::Text;
use crate::scalar::{Bound, Call, Outcome, Row, Scalar};
use crate::syntax::data_type::Declared;
use crate::types::Type;

pub(super) const FUNCTIONS: &[Function] =
    &[("JSON_VALUE", value), ("JSON_QUERY", query), ("JSON_EXISTS", exists)];

/// `IS JSON`, with a test of the kind of value. It is false for NULL.
pub(crate) fn is_json(text: Scalar, kind: &str) -> Bound {
    let test: fn(Json) -> bool = match kind {
        "OBJECT" => |json| json.is_object(),
        "ARRAY" => |json| json.is_array(),
        "SCALAR" => |json| json.is_scalar(),
        _ => |_| true,
    };
    let call = Call::new(format!("IS JSON {kind}"), [text]).takes(&[Text])?.seeing_nulls().total();
    call.boolean(move |row| Ok(Some(!row.is_null(0) && Json::parse(row.text(0)).is_ok_and(test))))
}

/// What a path leads to, if it is of the kind wanted. `Ok(None)` is SQL/JSON's "empty", which in lax mode is
/// also what text that is not JSON gives.
fn look_up<'a, T>(row: Row<'a>, path: &Path, wanted: impl FnOnce(Found<'a>) -> Option<T>) -> Outcome<T> {
    match Json::parse(row.text(0)).map(|document| path.find(document).and_then(wanted)) {
        Err(_) if path.is_lax => Ok(None),
        Ok(None) if !path.is_lax => {
            Err(format!("'{}' finds no value of the kind wanted", excerpt(row.text(1))))
        }
        found => found,
    }
}

fn scalar(found: Found) -> Option<Json> {
    match found {
        Found::One(value) => value.is_scalar().then_some(value),
        Found::Many(_) => None,
    }
}

fn searching(call: &Call) -> Result<Call, String> {
    let mut search = Call::new(call.name.clone(), &call.arguments[..2]).takes(&[Text, Text])?;
    // The keywords are arguments too, so that calls which differ in them are not taken for equal.
    search.arguments.extend([2, 3, 4, 6].map(|position| call.arguments[position].clone()));
    Ok(search)
}

fn value(call: Call) -> Bound {
    let ty = Declared::from_text(&constant_text(&call, 2)?)?.ty.in_zone(call.zone);
    let (on_empty, on_error) = (constant_text(&call, 4)?, constant_text(&call, 6)?);
    let mut search = searching(&call)?.seeing_nulls();
    for position in [5, 7] {
        search.arguments.push(cast(&cast(&call.arguments[position], &ty)?, &Type::String)?);
    }
    let (path, fails_on_error) = (search.prepare(1, Path::parse)?, on_error == "ERROR");
    let text = search.text(move |row, out| {
        if row.is_null(0) || row.is_null(1) {
            return Ok(None);
        }
        let default = match path.with(row, |path| look_up(row, path, scalar)) {
            Ok(Some(value)) => {
                value.write_unquoted(out);
                return Ok(Some(()));
            }
            Ok(None) if on_empty == "ERROR" => {
                return Err(format!("'{}' finds nothing", excerpt(row.text(1))));
            }
            Err(cause) if fails_on_error => return Err(cause),
            Ok(None) => 6,
            Err(_) => 7,
        };
        Ok((!row.is_null(default)).then(|| out.push_str(row.text(default))))
    })?;
    if on_error != "DEFAULT" || ty == Type::String {
        return convert(&text, &ty, !fails_on_error);
    }
    let converted = convert(&text, &ty, true)?;
    let is_wrong = logic::and(vec![logic::is_null(&converted)?, logic::not(&logic::is_null(&text)?)?])?;
    logic::case(vec![is_wrong, cast(&call.arguments[7], &ty)?, converted])
}

fn query(call: Call) -> Bound {
    let ty = Declared::from_text(&constant_text(&call, 2)?)?.ty;
    let (wrapper, on_empty, on_error) =
        (constant_text(&call, 3)?, constant_text(&call, 4)?, constant_text(&call, 6)?);
    let search = searching(&call)?;
    let path = search.prepare(1, Path::parse)?;
    let find = move |row: Row| {
        let wrap = |found: Found| {
            let (mut text, is_array) =
                (String::new(), !matches!(found, Found::One(value) if !value.is_array()));
            let is_wrapped = wrapper != "WITHOUT" && !(wrapper == "WITH CONDITIONAL" && is_array);
            text.extend(is_wrapped.then_some('['));
            match found {
                Found::One(value) if value.is_scalar() && !is_wrapped => return None,
                Found::One(value) => value.write(&mut text),
                Found::Many(values) => write_array(&values, &mut text),
            }
            text.extend(is_wrapped.then_some(']'));
            Some(text)
        };
        let (behaviour, cause) = match path.with(row, |path| look_up(row, path, wrap)) {
            Ok(None) => (&on_empty, None),
            Err(cause) => (&on_error, Some(cause)),
            found => return found,
        };
        match behaviour.as_str() {
            "EMPTY ARRAY" => Ok(Some("[]".to_owned())),
            "EMPTY OBJECT" => Ok(Some("{}".to_owned())),
            "ERROR" => Err(cause.unwrap_or_else(|| format!("'{}' finds nothing", excerpt(row.text(1))))),
            _ => Ok(None),
        }
    };
    match ty {
        Type::String => search.text(move |row, out| Ok(find(row)?.map(|text| out.push_str(&text)))),
        Type::Array(element) if *element == Type::String => search.texts(move |row, out| {
            let Some(text) = find(row)?.filter(|text| text.starts_with('[')) else { return Ok(None) };
            out.extend(Json::parse(&text)?.items().into_iter().map(|item| {
                let mut text = String::new();
                item.write_unquoted(&mut text);
                (!item.is_null()).then_some(text)
            }));
            Ok(Some(()))
        }),
        _ => Err("JSON_QUERY returns STRING or ARRAY<STRING>".to_owned()),
    }
}

fn exists(call: Call) -> Bound {
    let on_error = constant_text(&call, 6)?;
    let search = searching(&call)?;
    let path = search.prepare(1, Path::parse)?;
    search.boolean(move |row| match path.with(row, |path| look_up(row, path, Some)) {
        Ok(found) => Ok(Some(found.is_some())),
        Err(cause) if on_error == "ERROR" => Err(cause),
        Err(_) => Ok(spelling::parse_boolean(&on_error)),
    })
}
