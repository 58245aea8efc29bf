//! Operators, casts and built-in functions, with Flink's meaning.
//!
//! A function exists only if it is in one of the `FUNCTIONS` lists, or the job declares it in `wasm`. Its entry
//! checks the arguments and says how to compute the result.

mod address;
pub(crate) mod arithmetic;
pub(crate) mod array;
mod cast;
mod decimal;
mod encoding;
mod interval;
mod json;
mod json_build;
mod json_path;
pub(crate) mod logic;
mod math;
pub(crate) mod nested;
pub(crate) mod pattern;
mod printf;
mod spelling;
mod string;
mod time;
mod time_pattern;
pub(crate) mod wasm;

use chrono_tz::Tz;

use crate::error::suggestion;
use crate::scalar::{Bound, Call, Scalar};
pub(crate) use cast::cast;
pub(crate) use decimal::number;
pub(crate) use encoding::unhex;
pub(crate) use json::is_json;
pub(crate) use spelling::write_value;
pub(crate) use string::concatenate;

/// The functions that `bind::aggregate` handles.
pub(crate) const AGGREGATES: &[&str] = &[
    "APPROX_COUNT_DISTINCT",
    "ARRAY_AGG",
    "AVG",
    "COLLECT",
    "COUNT",
    "FIRST_VALUE",
    "JSON_ARRAYAGG",
    "JSON_OBJECTAGG",
    "LAST_VALUE",
    "LISTAGG",
    "MAX",
    "MIN",
    "PERCENTILE",
    "SINGLE_VALUE",
    "STDDEV",
    "STDDEV_POP",
    "STDDEV_SAMP",
    "SUM",
    "VARIANCE",
    "VAR_POP",
    "VAR_SAMP",
];

/// Space-separated names, and what they stand for.
type Function = (&'static str, fn(Call) -> Bound);

const LISTS: &[&[Function]] = &[
    address::FUNCTIONS,
    array::FUNCTIONS,
    cast::FUNCTIONS,
    encoding::FUNCTIONS,
    interval::FUNCTIONS,
    json::FUNCTIONS,
    json_build::FUNCTIONS,
    logic::FUNCTIONS,
    math::FUNCTIONS,
    nested::FUNCTIONS,
    pattern::FUNCTIONS,
    string::FUNCTIONS,
    time::FUNCTIONS,
];

/// Functions that people know from other dialects, and what to write for them.
const FOREIGN: &[(&str, &str)] = &[
    ("LENGTH LEN", "CHAR_LENGTH"),
    ("NVL ISNULL", "COALESCE"),
    ("DATE_TRUNC", "FLOOR(time TO unit)"),
    ("DATEDIFF DATE_DIFF", "TIMESTAMPDIFF"),
    ("DATEADD DATE_ADD DATE_SUB", "TIMESTAMPADD"),
    ("TO_CHAR STRFTIME", "DATE_FORMAT"),
    ("SPLIT_PART", "SPLIT_INDEX, which counts from 0"),
    ("SIZE ARRAY_LENGTH", "CARDINALITY"),
    ("GET_JSON_OBJECT JSON_EXTRACT", "JSON_VALUE or JSON_QUERY"),
    ("EXPLODE", "CROSS JOIN UNNEST(array)"),
];

fn functions() -> impl Iterator<Item = &'static Function> {
    LISTS.iter().copied().flatten()
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    functions().flat_map(|(names, _)| names.split(' '))
}

/// `name` is in upper case.
pub(crate) fn call(name: &str, arguments: Vec<Scalar>, zone: Tz) -> Bound {
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    let Some((_, bind)) = functions().find(|(names, _)| is_among(names)) else {
        if let Some(declared) = wasm::find(name) {
            return declared.bind(Call::new(name, arguments));
        }
        if let Some((_, ours)) = FOREIGN.iter().find(|(names, _)| is_among(names)) {
            return Err(format!("there is no function `{name}`; use {ours}"));
        }
        let known = names().chain(AGGREGATES.iter().copied());
        return Err(format!("there is no function `{name}`{}", suggestion(name, known)));
    };
    let mut call = Call::new(name, arguments);
    call.zone = zone;
    bind(call)
}

/// An argument that the parser made from a keyword, or that must otherwise be a constant string.
fn constant_text(call: &Call, position: usize) -> Result<String, String> {
    let text = call.arguments.get(position).and_then(Scalar::as_text).map(str::to_owned);
    text.ok_or_else(|| format!("argument {} of {} must be a string literal", position + 1, call.name))
}

fn arrow_error(error: arrow::error::ArrowError) -> String {
    error.to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_function() {
        let manual = include_str!("../../../../docs/sql-functions.md");
        let words: Vec<_> = manual.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        assert_eq!(Vec::from_iter(super::names().filter(|name| !words.contains(name))), [""; 0]);
    }
}
