//! Rows and maps, and taking any nested value apart. A NULL anywhere along a path gives NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, ListArray, MapArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::Fields;

use super::array::{self, Pool, element_type};
use super::{Function, arrow_error, cast};
use crate::error::suggestion;
use crate::limits::MAX_TYPE_PARTS;
use crate::scalar::Param::{self, Any, Map};
use crate::scalar::{Argument, Arguments, Bound, Call, Scalar};
use crate::types::{self, Type};

pub(super) const FUNCTIONS: &[Function] = &[
    ("ROW", |call| row(call.takes_many(&[Any])?.arguments)),
    ("MAP", |call| {
        if call.arguments.is_empty() || call.arguments.len() % 2 != 0 {
            return Err("MAP takes keys and values in turn".to_owned());
        }
        let side = |first: usize| array::of(call.arguments.iter().skip(first).step_by(2).cloned().collect());
        map_of(side(0)?, side(1)?)
    }),
    ("MAP_FROM_ARRAYS", |call| {
        let mut arrays = call.takes(&[Param::Array, Param::Array])?.arguments;
        map_of(arrays.remove(0), arrays.remove(0))
    }),
    ("MAP_KEYS MAP_VALUES MAP_ENTRIES", map_part),
    ("MAP_UNION", |call| {
        let maps = call.takes_many(&[Map])?.arguments;
        let side = |name: &str| {
            let parts = maps.iter().map(|map| map_part(Call::new(name, [map.clone()])));
            array::joined(Call::new("MAP_UNION", parts.collect::<Result<Vec<_>, _>>()?))
        };
        map_of(side("MAP_KEYS")?, side("MAP_VALUES")?)
    }),
    ("CARDINALITY", cardinality),
];

pub(crate) fn cardinality(call: Call) -> Bound {
    let is_map = call.arguments.first().is_some_and(|value| matches!(value.ty, Type::Map(..)));
    call.takes(&[if is_map { Map } else { Param::Array }])?.total().integer(Type::Int, move |row| {
        let (values, index) = row.cell(0);
        let count = if is_map {
            values.as_map().value_length(index)
        } else {
            values.as_list::<i32>().value_length(index)
        };
        Ok(Some(count.into()))
    })
}

fn check_parts<'a>(values: impl IntoIterator<Item = &'a Scalar>) -> Result<(), String> {
    let within =
        |sum: usize, value: &Scalar| Some(sum + value.ty.parts()).filter(|sum| *sum <= MAX_TYPE_PARTS);
    let parts = values.into_iter().try_fold(0, within);
    parts.map(drop).ok_or_else(|| format!("this value's type would have more than {MAX_TYPE_PARTS} parts"))
}

pub(crate) fn row(values: Vec<Scalar>) -> Bound {
    check_parts(&values)?;
    let named = values.iter().enumerate().map(|(index, value)| (format!("EXPR${index}"), value.ty.clone()));
    let types: Arc<[(String, Type)]> = named.collect();
    let fields: Fields = types.iter().map(|(name, ty)| ty.field(name)).collect();
    Call::new("ROW", values).total().kernel(Type::Row(types), move |arguments| {
        let columns =
            (0..fields.len()).map(|position| arguments.column(position)).collect::<Result<_, _>>()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None).map_err(arrow_error)?))
    })
}

/// Pairs each element of an array with its position, from 1.
pub(crate) fn numbered(list: Scalar) -> Bound {
    let parts = [("value".to_owned(), element_type(&list.ty)), ("position".to_owned(), Type::Int)];
    let fields: Fields = parts.iter().map(|(name, ty)| ty.field(name)).collect();
    Call::new("NUMBERED", [list]).total().kernel(Type::array(Type::Row(parts.into())), move |arguments| {
        let pool = Pool::new(arguments, &[true])?;
        let lists = array::lists(&pool, arguments.rows, |row| Some(pool.elements(0, row)?.collect()))?;
        let (_, offsets, values, nulls) = lists.into_parts();
        let positions = Int32Array::from_iter_values(
            offsets.lengths().flat_map(|length| 1..length as i32 + 1).collect::<Vec<_>>(),
        );
        let pairs = StructArray::new(fields.clone(), vec![values, Arc::new(positions)], None);
        Ok(Arc::new(ListArray::new(
            types::item_field(pairs.data_type().clone()),
            offsets,
            Arc::new(pairs),
            nulls,
        )))
    })
}

pub(crate) fn field(value: &Scalar, name: &str) -> Bound {
    let Type::Row(fields) = &value.ty else {
        return Err(format!("a value of type {} has no field `{name}`", value.ty));
    };
    let Some(index) = fields.iter().position(|(known, _)| known == name) else {
        let hint = suggestion(name, fields.iter().map(|(known, _)| known.as_str()));
        return Err(format!("this row has no field `{name}`{hint}"));
    };
    field_at(value, index)
}

pub(crate) fn field_at(row: &Scalar, index: usize) -> Bound {
    let Type::Row(fields) = &row.ty else { unreachable!("not a row") };
    let (name, ty) = &fields[index];
    if let Some(("ROW", values)) = row.as_call() {
        return Ok(values[index].clone());
    }
    if *ty == Type::Null {
        return Ok(Scalar::null(Type::Null));
    }
    Call::new("FIELD", [row.clone(), Scalar::text(name)]).total().kernel(ty.clone(), move |arguments| {
        let rows = arguments.values[0].array.as_struct();
        if rows.null_count() == 0 {
            return Ok(rows.column(index).clone());
        }
        is_null(rows).and_then(|is_null| nullif(rows.column(index), &is_null)).map_err(arrow_error)
    })
}

/// `value[key]`. An array counts from 1, and what is not there is NULL.
pub(crate) fn item(value: &Scalar, key: &Scalar) -> Bound {
    match (&value.ty, key.as_text()) {
        (Type::Array(_), _) => {
            if key.as_integer().is_some_and(|index| index < 1) {
                return Err("an array's elements count from 1".to_owned());
            }
            let mut call = Call::new("ITEM", [value.clone(), key.clone()]).takes(&[Any, Param::Integer])?;
            call.arguments[1] = cast(&call.arguments[1], &Type::BigInt)?;
            array::pick(call.total(), |pool, row| {
                let skipped =
                    pool.setting(1, row).and_then(|index| usize::try_from(index.checked_sub(1)?).ok());
                Ok(skipped.and_then(|skipped| pool.elements(0, row)?.nth(skipped)))
            })
        }
        (Type::Map(known, entry), _) => {
            let common = known
                .common(&key.ty)
                .ok_or_else(|| format!("a key of this map is {known}, not {}", key.ty))?;
            let map = cast(value, &Type::Map(Arc::new(common.clone()), entry.clone()))?;
            Call::new("ITEM", [map, cast(key, &common)?]).total().kernel((**entry).clone(), look_up)
        }
        (Type::Row(_), Some(name)) => field(value, name),
        (other, _) => Err(format!("a value of type {other} has no elements")),
    }
}

/// If a key is there twice, the last one counts.
fn look_up(arguments: &Arguments) -> Result<ArrayRef, String> {
    let [maps, wanted] = &arguments.values[..] else { unreachable!("a map and a key") };
    let entries = maps.array.as_map();
    let compare = arrow::array::make_comparator(entries.keys(), &wanted.array, Default::default())
        .map_err(arrow_error)?;
    let find = |row: usize| {
        let index = maps.index(row);
        let mut places = entries.value_offsets()[index] as u32..entries.value_offsets()[index + 1] as u32;
        places.rfind(|place| entries.is_valid(index) && compare(*place as usize, wanted.index(row)).is_eq())
    };
    let found: arrow::array::UInt32Array = (0..arguments.rows).map(find).collect();
    arrow::compute::take(entries.values(), &found, None).map_err(arrow_error)
}

/// `MAP_KEYS`, `MAP_VALUES` or `MAP_ENTRIES`, by the call's name.
pub(crate) fn map_part(call: Call) -> Bound {
    let call = call.takes(&[Map])?;
    let Type::Map(key, value) = call.ty(0) else { unreachable!("not a map") };
    let (key, value) = ((*key).clone(), (*value).clone());
    let fields: Fields = vec![key.field("key"), value.field("value")].into();
    let (column, element) = match call.name.as_str() {
        "MAP_KEYS" => (Some(0), key),
        "MAP_VALUES" => (Some(1), value),
        _ => (None, Type::Row([("key".to_owned(), key), ("value".to_owned(), value)].into())),
    };
    let field = types::item_field(element.arrow());
    call.total().kernel(Type::array(element), move |arguments| {
        let maps = arguments.values[0].array.as_map();
        let values: ArrayRef = match column {
            Some(column) => maps.entries().column(column).clone(),
            None => Arc::new(StructArray::new(fields.clone(), maps.entries().columns().to_vec(), None)),
        };
        Ok(Arc::new(ListArray::new(field.clone(), maps.offsets().clone(), values, maps.nulls().cloned())))
    })
}

/// Pairs an array of keys with one of values. If a key is there twice, the last one counts.
pub(super) fn map_of(keys: Scalar, values: Scalar) -> Bound {
    check_parts([&keys, &values])?;
    let (key, value) = (element_type(&keys.ty), element_type(&values.ty));
    if key == Type::Null {
        return Err("a map's key cannot be NULL".to_owned());
    }
    let (field, fields) =
        (types::entries_field(key.arrow(), value.arrow()), types::entry_fields(key.arrow(), value.arrow()));
    Call::new("MAP", [keys, values]).kernel(Type::map(key, value), move |arguments| {
        let rows = arguments.rows;
        let [keys, values] = [0, 1].map(|position| {
            let Argument { array, is_constant } = &arguments.values[position];
            Arguments { values: vec![Argument { array: array.clone(), is_constant: *is_constant }], rows }
        });
        let (keys, values) = (Pool::new(&keys, &[true])?, Pool::new(&values, &[true])?);
        let mut kept_values = Vec::new();
        let mut is_uneven = false;
        let lists = array::lists(&keys, rows, |row| {
            let (keys_at, values_at) = (keys.elements(0, row)?, values.elements(0, row)?);
            is_uneven |= keys_at.len() != values_at.len();
            let kept = keys.distinct(keys_at.clone().rev().collect());
            kept_values.extend(kept.iter().map(|key| Some(key - keys_at.start + values_at.start)));
            Some(kept)
        })?;
        let (_, offsets, keys, nulls) = lists.into_parts();
        if is_uneven || keys.null_count() > 0 {
            return Err("a map needs as many keys as values, and no key that is NULL".to_owned());
        }
        let entries = StructArray::new(fields.clone(), vec![keys, values.gather(kept_values)?], None);
        Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false).map_err(arrow_error)?))
    })
}
