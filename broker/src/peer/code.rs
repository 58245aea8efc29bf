//! Kafka's error codes in messages, as their numbers. Use it as `#[serde(with)]`, or through [`Code`].

use logmill_protocol::ErrorCode;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Code(#[serde(with = "self")] pub ErrorCode);

pub(crate) fn serialize<S: Serializer>(code: &ErrorCode, serializer: S) -> Result<S::Ok, S::Error> {
    code.code().serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ErrorCode, D::Error> {
    Ok(ErrorCode::try_from_code(i16::deserialize(deserializer)?).unwrap_or(ErrorCode::UnknownServerError))
}
