//! Flink's types, how Arrow holds them, and which of them meet in a common type.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use chrono_tz::Tz;

pub(crate) const MAX_DECIMAL_DIGITS: u8 = 38;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Type {
    /// Of a bare `NULL`, which takes the type that its place asks for.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Bytes,
    Date,
    Time(u8),
    Timestamp(u8),
    /// An instant. The zone is the job's, and decides how the instant reads on a wall clock.
    TimestampLtz(u8, Tz),
    /// Held as months.
    YearMonthInterval,
    /// Held as milliseconds.
    DayTimeInterval,
    Array(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Row(Arc<[(String, Type)]>),
}

impl Type {
    pub fn array(element: Type) -> Self {
        Self::Array(Arc::new(element))
    }

    pub fn map(key: Type, value: Type) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    pub fn is_approximate(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_approximate() || self.digits().is_some()
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::TimestampLtz(..))
    }

    pub fn is_temporal(&self) -> bool {
        self.is_timestamp() || matches!(self, Self::Date | Self::Time(_))
    }

    pub fn is_interval(&self) -> bool {
        matches!(self, Self::YearMonthInterval | Self::DayTimeInterval)
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    /// The precision and scale that hold every value of an exact numeric type.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::TinyInt => Some((3, 0)),
            Self::SmallInt => Some((5, 0)),
            Self::Int => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => None,
        }
    }

    /// The digits after the second.
    pub fn precision(&self) -> u8 {
        match self {
            Self::Time(digits) | Self::Timestamp(digits) | Self::TimestampLtz(digits, _) => *digits,
            _ => 0,
        }
    }

    /// How many of a timestamp's stored units make a millisecond.
    pub fn units_per_ms(&self) -> i64 {
        match time_unit(self.precision()) {
            TimeUnit::Nanosecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            _ => 1,
        }
    }

    /// The zone in which a value of this type reads differently from UTC.
    pub fn zone(&self) -> Option<Tz> {
        match self {
            Self::TimestampLtz(_, zone) if *zone != Tz::UTC => Some(*zone),
            _ => None,
        }
    }

    /// Whether this type, or one inside it, passes a test.
    pub fn contains(&self, test: &dyn Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(element) => element.contains(test),
                Self::Map(key, value) => key.contains(test) || value.contains(test),
                Self::Row(fields) => fields.iter().any(|(_, field)| field.contains(test)),
                _ => false,
            }
    }

    /// How many types are in it, with itself.
    pub fn parts(&self) -> usize {
        1 + match self {
            Self::Array(element) => element.parts(),
            Self::Map(key, value) => key.parts() + value.parts(),
            Self::Row(fields) => fields.iter().map(|(_, field)| field.parts()).sum(),
            _ => 0,
        }
    }

    /// This type with every `TIMESTAMP_LTZ` in it set to a zone.
    pub fn in_zone(&self, zone: Tz) -> Self {
        match self {
            Self::TimestampLtz(digits, _) => Self::TimestampLtz(*digits, zone),
            Self::Array(element) => Self::array(element.in_zone(zone)),
            Self::Map(key, value) => Self::map(key.in_zone(zone), value.in_zone(zone)),
            Self::Row(fields) => {
                Self::Row(fields.iter().map(|(name, field)| (name.clone(), field.in_zone(zone))).collect())
            }
            other => other.clone(),
        }
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int | Self::YearMonthInterval => DataType::Int32,
            Self::BigInt | Self::DayTimeInterval => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::String => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time(_) => DataType::Time32(TimeUnit::Millisecond),
            Self::Timestamp(digits) => DataType::Timestamp(time_unit(*digits), None),
            Self::TimestampLtz(digits, zone) => {
                DataType::Timestamp(time_unit(*digits), Some(zone.name().into()))
            }
            Self::Array(element) => DataType::List(item_field(element.arrow())),
            Self::Map(key, value) => DataType::Map(entries_field(key.arrow(), value.arrow()), false),
            Self::Row(fields) => DataType::Struct(fields.iter().map(|(name, ty)| ty.field(name)).collect()),
        }
    }

    pub fn field(&self, name: &str) -> Field {
        Field::new(name, self.arrow(), true)
    }

    /// The narrowest type that holds the values of both, if there is one.
    pub fn common(&self, other: &Self) -> Option<Self> {
        use Type::*;
        let precision = self.precision().max(other.precision());
        Some(match (self, other) {
            (a, b) if a == b => a.clone(),
            (Null, known) | (known, Null) => known.clone(),
            (a, b) if a.is_integer() && b.is_integer() => if a.digits() > b.digits() { a } else { b }.clone(),
            (Float, integer) | (integer, Float) if integer.is_integer() => Float,
            (a, b) if a.is_numeric() && b.is_numeric() => match (a.digits(), b.digits()) {
                (Some((p1, s1)), Some((p2, s2))) => {
                    let whole = (p1 - s1).max(p2 - s2);
                    let scale = s1.max(s2).min(MAX_DECIMAL_DIGITS - whole);
                    Decimal(whole + scale, scale)
                }
                _ => Double,
            },
            (Time(_), Time(_)) => Time(precision),
            (TimestampLtz(_, zone), Date | Timestamp(_) | TimestampLtz(..))
            | (Date | Timestamp(_), TimestampLtz(_, zone)) => TimestampLtz(precision, *zone),
            (Date | Timestamp(_), Date | Timestamp(_)) => Timestamp(precision),
            (Array(a), Array(b)) => Self::array(a.common(b)?),
            (Map(k1, v1), Map(k2, v2)) => Self::map(k1.common(k2)?, v1.common(v2)?),
            (Row(a), Row(b)) if a.len() == b.len() => {
                let fields =
                    a.iter().zip(b.iter()).map(|((name, a), (_, b))| Some((name.clone(), a.common(b)?)));
                Row(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Whether `INSERT` puts a value of this type in a column of another without a `CAST`.
    pub fn fits(&self, column: &Self) -> bool {
        use Type::*;
        match (self, column) {
            (Null, _) => true,
            (a, b) if a.is_integer() && b.is_integer() => a.digits() <= b.digits(),
            (Double, Float) => false,
            (number, Decimal(..) | Float | Double) => number.is_numeric(),
            (Timestamp(_), Date) | (Timestamp(_) | Time(_), Time(_)) => true,
            (a, b) if a.is_timestamp() => b.is_timestamp(),
            (Array(a), Array(b)) => a.fits(b),
            (Map(k1, v1), Map(k2, v2)) => k1.fits(k2) && v1.fits(v2),
            (Row(a), Row(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.1.fits(&b.1)),
            (a, b) => a == b,
        }
    }
}

fn time_unit(precision: u8) -> TimeUnit {
    match precision {
        0..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

pub(crate) fn item_field(element: DataType) -> FieldRef {
    Arc::new(Field::new("item", element, true))
}

pub(crate) fn entry_fields(key: DataType, value: DataType) -> Fields {
    vec![Field::new("key", key, false), Field::new("value", value, true)].into()
}

pub(crate) fn entries_field(key: DataType, value: DataType) -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(entry_fields(key, value)), false))
}

pub(crate) fn schema<'a>(columns: impl IntoIterator<Item = (&'a str, &'a Type)>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(|(name, ty)| ty.field(name)).collect::<Fields>()))
}

/// As SQL spells it.
impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("NULL"),
            Self::Boolean => out.write_str("BOOLEAN"),
            Self::TinyInt => out.write_str("TINYINT"),
            Self::SmallInt => out.write_str("SMALLINT"),
            Self::Int => out.write_str("INT"),
            Self::BigInt => out.write_str("BIGINT"),
            Self::Float => out.write_str("FLOAT"),
            Self::Double => out.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(out, "DECIMAL({precision}, {scale})"),
            Self::String => out.write_str("STRING"),
            Self::Bytes => out.write_str("BYTES"),
            Self::Date => out.write_str("DATE"),
            Self::Time(digits) => write!(out, "TIME({digits})"),
            Self::Timestamp(digits) => write!(out, "TIMESTAMP({digits})"),
            Self::TimestampLtz(digits, _) => write!(out, "TIMESTAMP_LTZ({digits})"),
            Self::YearMonthInterval => out.write_str("INTERVAL YEAR TO MONTH"),
            Self::DayTimeInterval => out.write_str("INTERVAL DAY TO SECOND"),
            Self::Array(element) => write!(out, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(out, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                out.write_str("ROW<")?;
                for (index, (name, field)) in fields.iter().enumerate() {
                    let comma = if index == 0 { "" } else { ", " };
                    write!(out, "{comma}`{}` {field}", name.replace('`', "``"))?;
                }
                out.write_str(">")
            }
        }
    }
}
