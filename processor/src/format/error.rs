//! Why a record or a schema was refused. Messages quote only a short piece of the record.

use std::fmt;

use arrow::datatypes::DataType;

use crate::fault::Fault;

/// The most characters of a record that a message quotes in one place.
const MAX_EXCERPT_CHARS: usize = 60;

/// A record that cannot be read. Displays as the field's path and the cause.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DecodeError(Box<Detail>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Detail {
    path: String,
    cause: String,
    malformed: bool,
}

impl DecodeError {
    /// The record breaks the format's own rules.
    #[cold]
    pub(super) fn malformed(cause: impl Into<String>) -> Self {
        Self(Box::new(Detail { path: String::new(), cause: cause.into(), malformed: true }))
    }

    /// A well-formed value does not suit its column.
    #[cold]
    pub(super) fn unsuitable(cause: impl Into<String>) -> Self {
        Self(Box::new(Detail { path: String::new(), cause: cause.into(), malformed: false }))
    }

    pub(super) fn is_malformed(&self) -> bool {
        self.0.malformed
    }

    /// Causes name JSON's options; this makes them name another format's.
    #[cold]
    pub(super) fn in_format(mut self, format: &str) -> Self {
        self.0.cause = self.0.cause.replace("'json.timestamp-unit'", &format!("'{format}.timestamp-unit'"));
        self
    }

    #[cold]
    pub(super) fn in_field(self, name: &str) -> Self {
        self.within(&excerpt(name))
    }

    #[cold]
    pub(super) fn in_element(self, index: usize) -> Self {
        // SQL counts elements from 1.
        self.within(&format!("[{}]", index + 1))
    }

    fn within(mut self, outer: &str) -> Self {
        let inner = &self.0.path;
        let dot = if inner.is_empty() || inner.starts_with('[') { "" } else { "." };
        self.0.path = format!("{outer}{dot}{inner}");
        self
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.is_empty() {
            write!(f, "field `{}`: ", self.0.path)?;
        }
        f.write_str(&self.0.cause)
    }
}

impl std::error::Error for DecodeError {}

/// A column that the format cannot carry, or that differs from its declaration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("column `{column}`: {cause}")]
pub struct TypeError {
    column: String,
    cause: String,
}

impl TypeError {
    pub(super) fn new(column: &str, cause: impl Into<String>) -> Self {
        Self { column: column.to_owned(), cause: cause.into() }
    }

    pub(super) fn unsupported(column: &str, data_type: &DataType) -> Self {
        Self::new(column, format!("the type {data_type} is not supported"))
    }
}

impl From<TypeError> for Fault {
    fn from(error: TypeError) -> Self {
        Self::Fatal(error.to_string())
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, DecodeError> {
    simdutf8::compat::from_utf8(bytes)
        .map_err(|error| DecodeError::malformed(format!("invalid UTF-8 at byte {}", error.valid_up_to())))
}

/// The start of `text`, on one line.
pub(super) fn excerpt(text: &str) -> String {
    let mut short = String::new();
    for (count, character) in text.chars().enumerate() {
        if count == MAX_EXCERPT_CHARS {
            short.push_str("...");
            break;
        } else if character.is_control() {
            short.extend(character.escape_debug());
        } else {
            short.push(character);
        }
    }
    short
}

/// The name that the user declared the type by.
pub(crate) fn sql_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INT",
        DataType::Int64 => "BIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Decimal128(precision, scale) => return format!("DECIMAL({precision}, {scale})"),
        DataType::Utf8 => "STRING",
        DataType::Binary => "BYTES",
        DataType::Date32 => "DATE",
        DataType::Time32(_) => "TIME",
        DataType::Timestamp(_, None) => "TIMESTAMP",
        DataType::Timestamp(_, Some(_)) => "TIMESTAMP_LTZ",
        DataType::List(_) => "ARRAY",
        DataType::Map(..) => "MAP",
        DataType::Struct(_) => "ROW",
        other => return other.to_string(),
    }
    .to_owned()
}
