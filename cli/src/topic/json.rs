//! A record as a line of JSON. What `consume` prints, `produce --json` reads back without loss:
//! bytes that are not UTF-8 go under a name that ends in `_base64`.

use std::borrow::Cow;

use anyhow::{Result, anyhow, bail};
use logmill_protocol::batch::Record;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::input::Entry;
use super::template::Encoding;
use crate::kafka::Cursor;
use crate::output;

#[derive(Serialize)]
struct Printed<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    timestamp: i64,
    #[serde(flatten)]
    pair: PrintedPair<'a>,
    headers: Vec<PrintedPair<'a>>,
}

struct PrintedPair<'a>(Option<&'a [u8]>, Option<&'a [u8]>);

impl Serialize for PrintedPair<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let members = [("key", "key_base64", self.0), ("value", "value_base64", self.1)];
        serializer.collect_map(members.map(|(as_text, as_base64, bytes)| match bytes {
            None => (as_text, None),
            Some(bytes) => match str::from_utf8(bytes) {
                Ok(text) => (as_text, Some(Cow::Borrowed(text))),
                Err(_) => {
                    let encoded = String::from_utf8_lossy(&Encoding::Base64.encode(bytes)).into_owned();
                    (as_base64, Some(Cow::Owned(encoded)))
                }
            },
        }))
    }
}

pub(super) fn print(cursor: &Cursor, record: &Record<'_>) -> String {
    output::json_text(&printed(&cursor.topic, cursor.partition, record))
}

pub(crate) fn printed<'a>(topic: &'a str, partition: i32, record: &Record<'a>) -> impl Serialize + use<'a> {
    Printed {
        topic,
        partition,
        offset: record.offset.0,
        timestamp: record.timestamp_ms,
        pair: PrintedPair(record.key, record.value),
        headers: record.headers.map(|(name, value)| PrintedPair(Some(name), value)).collect(),
    }
}

/// Keys and values stay raw, so that an object's numbers and spacing are written as they were typed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a key, a value or both")]
struct Typed<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    #[serde(borrow, default)]
    headers: Vec<TypedHeader<'a>>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    #[serde(rename = "topic")]
    _topic: Option<IgnoredAny>,
    #[serde(rename = "offset")]
    _offset: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a header's key and value")]
struct TypedHeader<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
}

pub(super) fn parse(line: &[u8]) -> Result<Entry<'_>> {
    let typed: Typed<'_> = serde_json::from_slice(line).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 ", " at ");
        anyhow!("{cause}; without --json each line is written whole, as a value")
    })?;
    let mut headers = Vec::new();
    for header in typed.headers {
        let name =
            bytes("key", header.key, header.key_base64)?.ok_or_else(|| anyhow!("a header has no key"))?;
        headers.push((name, bytes("value", header.value, header.value_base64)?));
    }
    Ok(Entry {
        key: bytes("key", typed.key, typed.key_base64)?,
        value: bytes("value", typed.value, typed.value_base64)?,
        headers,
        partition: typed.partition,
        timestamp_ms: typed.timestamp,
    })
}

fn bytes<'a>(
    name: &str,
    json: Option<&'a RawValue>,
    base64: Option<String>,
) -> Result<Option<Cow<'a, [u8]>>> {
    Ok(Some(match (json.map(RawValue::get), base64) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => bail!("give {name} or {name}_base64, not both"),
        (Some(text), None) if text.starts_with('"') => {
            serde_json::from_str::<String>(text)?.into_bytes().into()
        }
        (Some(other), None) => other.as_bytes().into(),
        (None, Some(encoded)) => {
            let decoded = Encoding::Base64.decode(encoded.as_bytes());
            decoded.map_err(|cause| anyhow!("{name}_base64: {cause}"))?.into_owned().into()
        }
    }))
}
