//! `CAST` and `TRY_CAST`. A value that does not fit the new type is an error, never wrapped or dropped.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::i256;
use chrono::{NaiveDate, NaiveDateTime};

use super::decimal::{self, Rounding};
use super::{Function, array, arrow_error, constant_text, nested, spelling};
use crate::error::excerpt;
use crate::scalar::{Bound, Call, Outcome, Row, Scalar, stored};
use crate::syntax::data_type::{Declared, Length};
use crate::types::{self, Type};

pub(super) const FUNCTIONS: &[Function] =
    &[("CAST TRY_CAST", explicit), ("DATE TIME TIMESTAMP", typed_literal)];

pub(crate) fn cast(value: &Scalar, to: &Type) -> Bound {
    convert(value, to, false)
}

fn explicit(call: Call) -> Bound {
    let declared = Declared::from_text(&constant_text(&call, 1)?)?;
    let value = convert(&call.arguments[0], &declared.ty.in_zone(call.zone), call.name == "TRY_CAST")?;
    declared.length.map_or(Ok(value.clone()), |length| fit(value, length))
}

/// `DATE '...'` and its like. The digits after the second give the precision.
fn typed_literal(call: Call) -> Bound {
    let name = &call.name;
    let [Some(text)] = call.arguments.iter().map(Scalar::as_text).collect::<Vec<_>>()[..] else {
        return Err(format!("{name} is not a function; use CAST(... AS {name})"));
    };
    let digits =
        text.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    let ty = match name.as_str() {
        "DATE" => Type::Date,
        "TIME" => Type::Time(digits.min(3) as u8),
        _ => Type::Timestamp(digits.min(9) as u8),
    };
    let value = cast(&call.arguments[0], &ty)?;
    value.value().is_some().then_some(value).ok_or_else(|| format!("'{}' is not a {name}", excerpt(text)))
}

/// Cuts to a length, and pads to a fixed one.
fn fit(value: Scalar, Length { limit, fixed }: Length) -> Bound {
    let is_text = value.ty == Type::String;
    let call =
        Call::new(if fixed { "PAD" } else { "CUT" }, [value, Scalar::literal(Type::BigInt, limit as i64)]);
    if is_text {
        return call.text(move |row, out| {
            let padding = std::iter::repeat_n(' ', if fixed { limit } else { 0 });
            out.extend(row.text(0).chars().chain(padding).take(limit));
            Ok(Some(()))
        });
    }
    call.bytes(move |row| {
        let mut bytes = row.bytes(0).to_vec();
        bytes.resize(if fixed { limit } else { limit.min(bytes.len()) }, 0);
        Ok(Some(bytes))
    })
}

/// With `or_null`, a value that does not convert gives NULL.
pub(super) fn convert(value: &Scalar, to: &Type, or_null: bool) -> Bound {
    use Type::*;
    let (from, ty) = (&value.ty, to.clone());
    if from == to {
        return Ok(value.clone());
    }
    let call = Call::new(if or_null { "TRY_CAST" } else { "CAST" }, [value.clone()]).lenient(or_null);
    match (from, to) {
        (Null, _) => Ok(Scalar::null(ty)),
        (_, String) => call.text(|row, out| spelling::write(out, row, 0).map(Some)),
        (String, Bytes) => call.bytes(|row| Ok(Some(row.bytes(0).to_vec()))),
        (String, _) if !to.is_nested() && !to.is_interval() => from_text(call, ty),
        (Boolean, _) if to.is_numeric() => {
            convert(&call.total().integer(TinyInt, |row| Ok(Some(row.boolean(0).into())))?, to, or_null)
        }
        (_, Boolean) if from.is_integer() => call.total().boolean(|row| Ok(Some(row.integer(0) != 0))),
        _ if from.is_numeric() && to.is_numeric() => between_numbers(call, ty),
        (DayTimeInterval, BigInt) | (YearMonthInterval, Int | BigInt) => {
            call.integer(ty, |row| Ok(Some(row.integer(0))))
        }
        (Timestamp(_), Timestamp(_)) | (TimestampLtz(..), TimestampLtz(..)) => to_precision(call, ty),
        (Date, Time(_)) | (Time(_), Date) => Err(format!("cannot cast {from} to {to}")),
        _ if from.is_temporal() && to.is_temporal() => call.moment(ty, |row| row.moment(0).map(Some)),
        (Array(_), Array(_)) | (Map(..), Map(..)) => of_nested(call, ty, or_null),
        (Row(a), Row(b)) if a.len() == b.len() => of_nested(call, ty, or_null),
        _ if from.is_numeric() && to.is_timestamp() => {
            Err(format!("cannot cast {from} to {to}; use TO_TIMESTAMP_LTZ"))
        }
        _ if from.is_timestamp() && to.is_numeric() => {
            Err(format!("cannot cast {from} to {to}; use EXTRACT(EPOCH FROM ...)"))
        }
        _ => Err(format!("cannot cast {from} to {to}")),
    }
}

/// Turns "no result" into an error that shows the value.
fn or_fail<T>(to: Type, convert: impl Fn(Row) -> Option<T>) -> impl Fn(Row) -> Outcome<T> {
    move |row| {
        convert(row).map(Some).ok_or_else(|| {
            let mut text = String::new();
            let _ = spelling::write(&mut text, row, 0);
            format!("cannot cast '{}' to {to}", excerpt(&text))
        })
    }
}

fn from_text(call: Call, ty: Type) -> Bound {
    let to = ty.clone();
    match ty {
        Type::Boolean => call.boolean(or_fail(to, |row| spelling::parse_boolean(row.text(0).trim()))),
        Type::Float => {
            call.float(ty, or_fail(to, |row| row.text(0).trim().parse::<f32>().ok().map(f64::from)))
        }
        Type::Double => call.float(ty, or_fail(to, |row| row.text(0).trim().parse().ok())),
        Type::Decimal(_, scale) => {
            call.decimal(ty, or_fail(to, move |row| decimal::parse(row.text(0).trim(), scale)))
        }
        Type::Time(_) => {
            let day = NaiveDate::default();
            call.moment(
                ty,
                or_fail(to, move |row| {
                    spelling::parse_time(row.text(0).trim()).map(|time| day.and_time(time))
                }),
            )
        }
        _ if ty.is_temporal() => {
            let target = ty.clone();
            call.integer(
                ty,
                or_fail(to, move |row| {
                    stored_reading(spelling::parse_timestamp(row.text(0).trim())?, &target)
                }),
            )
        }
        _ => call.integer(ty, or_fail(to, |row| spelling::parse_integer(row.text(0).trim()))),
    }
}

/// What is stored for a parsed time. One with an offset is an instant, which a `TIMESTAMP` reads in UTC.
pub(super) fn stored_reading(reading: (NaiveDateTime, Option<i64>), ty: &Type) -> Option<i64> {
    if reading.1.is_none() || *ty == Type::Date {
        return stored(reading.0, ty).ok();
    }
    stored(spelling::in_utc(reading)?, &Type::Timestamp(ty.precision())).ok()
}

fn between_numbers(call: Call, ty: Type) -> Bound {
    let (from, to) = (call.ty(0), ty.clone());
    let is_widening = from.is_integer() && ty.is_integer() && from.fits(&ty);
    let is_decimal = matches!(from, Type::Decimal(..));
    match ty {
        _ if is_widening || (ty.is_approximate() && !is_decimal) => {
            let data_type = ty.arrow();
            let kernel = move |array: &ArrayRef| arrow::compute::cast(array, &data_type).map_err(arrow_error);
            call.total().kernel(ty, move |arguments| kernel(&arguments.values[0].array))
        }
        Type::Float | Type::Double => call.total().float(ty, |row| {
            let (digits, scale) = row.exact(0);
            Ok(Some(decimal::to_double(digits, scale.into())))
        }),
        Type::Decimal(_, scale) => call.decimal(
            ty,
            or_fail(to, move |row| {
                let (digits, from_scale) = decimal::from_argument(row, 0)?;
                decimal::rescale(i256::from_i128(digits), from_scale, scale.into(), Rounding::HalfUp)?
                    .to_i128()
            }),
        ),
        _ if from.is_approximate() => call.integer(
            ty,
            or_fail(to, |row| {
                let value = row.double(0);
                (i64::MIN as f64..i64::MAX as f64).contains(&value).then_some(value as i64)
            }),
        ),
        _ if is_decimal => call.integer(
            ty,
            or_fail(to, |row| {
                let (digits, scale) = row.exact(0);
                i64::try_from(digits / 10_i128.pow(scale.into())).ok()
            }),
        ),
        _ => call.integer(ty, |row| Ok(Some(row.integer(0)))),
    }
}

/// Digits are cut off, not rounded.
fn to_precision(call: Call, ty: Type) -> Bound {
    let from = call.ty(0);
    let (from_per_ms, per_ms) = (from.units_per_ms(), ty.units_per_ms());
    let step = per_ms * 1000 / 10_i64.pow(ty.precision().into());
    call.integer(
        ty.clone(),
        or_fail(ty, move |row| {
            let value = if per_ms >= from_per_ms {
                row.integer(0).checked_mul(per_ms / from_per_ms)?
            } else {
                row.integer(0).div_euclid(from_per_ms / per_ms)
            };
            value.checked_sub(value.rem_euclid(step))
        }),
    )
}

/// Casts the parts of an array, map or row with expressions of their own.
fn of_nested(call: Call, ty: Type, or_null: bool) -> Bound {
    let from = call.ty(0);
    let whole = Scalar::column(0, from.clone());
    let convert: Converter = match (&from, &ty) {
        (Type::Array(element), Type::Array(to)) => {
            let elements = converter(element, &cast(&Scalar::column(0, (**element).clone()), to)?);
            Box::new(move |lists| array::map_elements(lists.as_list(), &elements))
        }
        (_, Type::Map(key, value)) => {
            let keys =
                cast(&nested::map_part(Call::new("MAP_KEYS", [whole.clone()]))?, &Type::Array(key.clone()))?;
            let values =
                cast(&nested::map_part(Call::new("MAP_VALUES", [whole]))?, &Type::Array(value.clone()))?;
            converter(&from, &nested::map_of(keys, values)?)
        }
        (_, Type::Row(fields)) => {
            let field = |(index, (_, to)): (usize, &(String, Type))| {
                Ok(converter(&from, &cast(&nested::field_at(&whole, index)?, to)?))
            };
            let converters = fields.iter().enumerate().map(field).collect::<Result<Vec<_>, String>>()?;
            let fields: arrow::datatypes::Fields = fields.iter().map(|(name, ty)| ty.field(name)).collect();
            Box::new(move |rows| {
                let columns = converters.iter().map(|convert| convert(rows)).collect::<Result<_, _>>()?;
                Ok(Arc::new(
                    StructArray::try_new(fields.clone(), columns, rows.nulls().cloned())
                        .map_err(arrow_error)?,
                ))
            })
        }
        _ => unreachable!("only nested types get here"),
    };
    let null = new_null_array(&ty.arrow(), 1);
    call.kernel(ty, move |arguments| {
        let values = &arguments.values[0].array;
        match convert(values) {
            Err(_) if or_null => {
                let one = |row| convert(&values.slice(row, 1)).unwrap_or_else(|_| null.clone());
                let rows: Vec<ArrayRef> = (0..values.len()).map(one).collect();
                concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(arrow_error)
            }
            result => result,
        }
    })
}

pub(super) type Converter = Box<dyn Fn(&ArrayRef) -> Result<ArrayRef, String> + Send + Sync>;

/// Evaluates an expression whose only column is the array given.
fn converter(input: &Type, expression: &Scalar) -> Converter {
    let schema = types::schema([("value", input)]);
    let expression = expression.compile(&schema, &|index| index);
    Box::new(move |values| {
        let batch = RecordBatch::try_new(schema.clone(), vec![values.clone()]).map_err(arrow_error)?;
        expression.evaluate(&batch).map_err(|error| error.0)
    })
}
