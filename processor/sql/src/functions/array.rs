//! Functions of arrays. Each one chooses elements by position, so one body serves every element type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, Int32Array, ListArray, NullBufferBuilder, UInt32Array,
    make_comparator,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, concat, take};
use datafusion_expr::Operator;

use super::cast::Converter;
use super::{Function, arrow_error, cast, logic, string};
use crate::limits::{MAX_BATCH_ELEMENTS, MAX_BATCH_STRING_BYTES};
use crate::scalar::Param::{self, Any, Boolean, Integer, Text};
use crate::scalar::{Arguments, Bound, Call, Outcome, Scalar};
use crate::types::{self, Type};

pub(super) const FUNCTIONS: &[Function] = &[
    ("ARRAY", |call| of(call.takes_many(&[Any])?.arguments)),
    ("ELEMENT", |call| {
        pick(call.takes(&[Param::Array])?, |pool, row| match pool.elements(0, row) {
            Some(elements) if elements.len() > 1 => {
                Err("ELEMENT is given an array of several elements".to_owned())
            }
            elements => Ok(elements.and_then(|mut elements| elements.next())),
        })
    }),
    ("ARRAY_MIN", |call| {
        pick(call.takes(&[Param::Array])?, |pool, row| Ok(pool.known(row).min_by(|a, b| pool.order(*a, *b))))
    }),
    ("ARRAY_MAX", |call| {
        pick(call.takes(&[Param::Array])?, |pool, row| Ok(pool.known(row).max_by(|a, b| pool.order(*a, *b))))
    }),
    ("ARRAY_CONTAINS", |call| {
        let position = position(with_element(call)?, true)?;
        logic::compare(Operator::Gt, &position, &Scalar::literal(Type::Int, 0))
    }),
    ("ARRAY_POSITION", |call| position(with_element(call)?, false)),
    ("ARRAY_APPEND", |call| {
        rearrange(with_element(call)?, |pool, row| {
            Some(pool.elements(0, row)?.chain(pool.elements(1, row)?).collect())
        })
    }),
    ("ARRAY_PREPEND", |call| {
        rearrange(with_element(call)?, |pool, row| {
            Some(pool.elements(1, row)?.chain(pool.elements(0, row)?).collect())
        })
    }),
    ("ARRAY_REMOVE", |call| {
        rearrange(with_element(call)?, |pool, row| {
            let unwanted = pool.elements(1, row)?.start;
            Some(pool.elements(0, row)?.filter(|element| pool.order(*element, unwanted).is_ne()).collect())
        })
    }),
    ("ARRAY_REVERSE", |call| {
        rearrange(call.takes(&[Param::Array])?, |pool, row| Some(pool.elements(0, row)?.rev().collect()))
    }),
    ("ARRAY_DISTINCT", |call| {
        rearrange(call.takes(&[Param::Array])?, |pool, row| {
            Some(pool.distinct(pool.elements(0, row)?.collect()))
        })
    }),
    ("ARRAY_CONCAT", |call| joined(call.takes_many(&[Param::Array])?)),
    ("ARRAY_UNION", |call| rearrange(two_arrays(call)?, |pool, row| Some(pool.distinct(pool.all(row)?)))),
    ("ARRAY_INTERSECT", |call| rearrange(two_arrays(call)?, |pool, row| pool.shared(row, true))),
    ("ARRAY_EXCEPT", |call| rearrange(two_arrays(call)?, |pool, row| pool.shared(row, false))),
    ("ARRAY_SLICE", slice),
    ("ARRAY_SORT", sort),
    ("ARRAY_JOIN", join),
];

/// The elements of a call's arrays, and its arguments that are single elements, in one Arrow array.
pub(super) struct Pool<'a> {
    values: ArrayRef,
    arguments: &'a Arguments,
    /// For each argument that is in `values`: where it starts, and its lists unless it is an element.
    parts: Vec<(usize, Option<&'a ListArray>)>,
    compare: DynComparator,
}

impl<'a> Pool<'a> {
    /// Of the first arguments, one for each of `is_array`.
    pub fn new(arguments: &'a Arguments, is_array: &[bool]) -> Result<Self, String> {
        let (mut arrays, mut parts, mut start) = (Vec::new(), Vec::new(), 0);
        let mut bytes = 0;
        for (argument, is_array) in arguments.values.iter().zip(is_array) {
            let lists = is_array.then(|| argument.array.as_list::<i32>());
            // A slice of a batch still holds the elements of the whole.
            let array = lists.map_or(argument.array.clone(), |lists| {
                let offsets = lists.value_offsets();
                lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize)
            });
            parts.push((start, lists));
            start += array.len();
            bytes += array.to_data().get_slice_memory_size().map_err(arrow_error)?;
            check_size(start, bytes)?;
            arrays.push(array);
        }
        let values = concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(arrow_error)?;
        let compare = make_comparator(&values, &values, SortOptions::default()).map_err(arrow_error)?;
        Ok(Self { values, arguments, parts, compare })
    }

    /// `None` for a NULL array. An argument that is an element has one, even if that is NULL.
    pub fn elements(&self, position: usize, row: usize) -> Option<Range<usize>> {
        let (index, (start, lists)) = (self.arguments.values[position].index(row), self.parts[position]);
        let Some(lists) = lists else { return Some(start + index..start + index + 1) };
        let place = |index: usize| start + (lists.value_offsets()[index] - lists.value_offsets()[0]) as usize;
        lists.is_valid(index).then(|| place(index)..place(index + 1))
    }

    /// NULL is first, and equal to itself.
    fn order(&self, a: usize, b: usize) -> std::cmp::Ordering {
        (self.compare)(a, b)
    }

    pub fn gather(&self, chosen: impl IntoIterator<Item = Option<usize>>) -> Result<ArrayRef, String> {
        let indices: UInt32Array = chosen.into_iter().map(|index| index.map(|index| index as u32)).collect();
        take(&self.values, &indices, None).map_err(arrow_error)
    }

    /// The first array's elements that are not NULL.
    fn known(&self, row: usize) -> impl Iterator<Item = usize> {
        self.elements(0, row).into_iter().flatten().filter(|element| self.values.is_valid(*element))
    }

    fn all(&self, row: usize) -> Option<Vec<usize>> {
        let ranges = (0..self.parts.len()).map(|position| self.elements(position, row));
        Some(ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// The first of each run of equal elements, in their order in the pool.
    pub fn distinct(&self, mut elements: Vec<usize>) -> Vec<usize> {
        elements.sort_by(|a, b| self.order(*a, *b));
        elements.dedup_by(|a, b| self.order(*a, *b).is_eq());
        elements.sort_unstable();
        elements
    }

    /// The first array's distinct elements that are in the second, or else those that are not.
    fn shared(&self, row: usize, wanted: bool) -> Option<Vec<usize>> {
        let mut others: Vec<usize> = self.elements(1, row)?.collect();
        others.sort_by(|a, b| self.order(*a, *b));
        let is_shared = |element: usize| others.binary_search_by(|other| self.order(*other, element)).is_ok();
        Some(self.distinct(self.elements(0, row)?.filter(|element| is_shared(*element) == wanted).collect()))
    }

    /// Another argument, which is an integer or a boolean, as a number.
    pub fn setting(&self, position: usize, row: usize) -> Option<i64> {
        let argument = &self.arguments.values[position];
        let index = argument.index(row);
        argument.array.is_valid(index).then(|| match argument.array.as_boolean_opt() {
            Some(booleans) => booleans.value(index).into(),
            None => argument.array.as_primitive::<arrow::datatypes::Int64Type>().value(index),
        })
    }
}

/// Joining an array to itself in each of a chain of views would otherwise take all memory.
fn check_size(elements: usize, bytes: usize) -> Result<(), String> {
    if elements > MAX_BATCH_ELEMENTS || bytes > MAX_BATCH_STRING_BYTES {
        return Err(format!(
            "an array would be over {MAX_BATCH_ELEMENTS} elements or {MAX_BATCH_STRING_BYTES} bytes"
        ));
    }
    Ok(())
}

pub(crate) fn element_type(array: &Type) -> Type {
    match array {
        Type::Array(element) => (**element).clone(),
        _ => unreachable!("not an array"),
    }
}

/// For each leading argument that is an array of `element`, or an `element`: which of the two.
fn pooled(call: &Call, element: &Type, count: usize) -> Vec<bool> {
    call.arguments.iter().take(count).map(|argument| argument.ty != *element).collect()
}

/// An array and a value, cast so that the value has the type of the elements.
fn with_element(call: Call) -> Result<Call, String> {
    let mut call = call.takes(&[Param::Array, Any])?;
    let (array, value) = (call.ty(0), call.ty(1));
    let element = element_type(&array)
        .common(&value)
        .ok_or_else(|| format!("{} mixes {array} and {value}", call.name))?;
    call.arguments =
        vec![cast(&call.arguments[0], &Type::array(element.clone()))?, cast(&call.arguments[1], &element)?];
    Ok(call)
}

fn two_arrays(call: Call) -> Result<Call, String> {
    let mut call = call.takes(&[Param::Array, Param::Array])?;
    call.arguments = logic::unify(&call.name, &call.arguments)?;
    Ok(call)
}

pub(crate) fn of(values: Vec<Scalar>) -> Bound {
    let call = Call::new("ARRAY", logic::unify("this array", &values)?);
    let element = call.ty(0);
    build(call, element, usize::MAX, |pool, row| pool.all(row))
}

pub(super) fn joined(mut call: Call) -> Bound {
    call.arguments = logic::unify(&call.name, &call.arguments)?;
    rearrange(call, |pool, row| pool.all(row))
}

type Chooser = fn(&Pool, usize) -> Option<Vec<usize>>;

/// An array like the first argument, from the elements of all of them.
fn rearrange(call: Call, choose: Chooser) -> Bound {
    let element = element_type(&call.ty(0));
    build(call, element, usize::MAX, choose)
}

/// An array from the elements of the first `count` arguments.
fn build(call: Call, element: Type, count: usize, choose: Chooser) -> Bound {
    let is_array = pooled(&call, &element, count);
    call.total().kernel(Type::array(element), move |arguments| {
        let pool = Pool::new(arguments, &is_array)?;
        lists(&pool, arguments.rows, |row| choose(&pool, row)).map(|lists| Arc::new(lists) as ArrayRef)
    })
}

pub(super) fn lists(
    pool: &Pool,
    rows: usize,
    mut choose: impl FnMut(usize) -> Option<Vec<usize>>,
) -> Result<ListArray, String> {
    let (mut chosen, mut lengths, mut nulls) =
        (Vec::new(), Vec::with_capacity(rows), NullBufferBuilder::new(rows));
    for row in 0..rows {
        let elements = choose(row);
        nulls.append(elements.is_some());
        lengths.push(elements.as_ref().map_or(0, Vec::len));
        chosen.extend(elements.into_iter().flatten());
        check_size(chosen.len(), 0)?;
    }
    let values = pool.gather(chosen.into_iter().map(Some))?;
    let field = types::item_field(values.data_type().clone());
    ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), values, nulls.finish())
        .map_err(arrow_error)
}

/// One element of the first argument.
pub(super) fn pick(call: Call, choose: fn(&Pool, usize) -> Outcome<usize>) -> Bound {
    let element = element_type(&call.ty(0));
    call.kernel(element, move |arguments| {
        let pool = Pool::new(arguments, &[true])?;
        pool.gather((0..arguments.rows).map(|row| choose(&pool, row)).collect::<Result<Vec<_>, _>>()?)
    })
}

/// Where the second argument first is in the first, from 1, or else 0.
fn position(call: Call, finds_null: bool) -> Bound {
    call.total().kernel(Type::Int, move |arguments| {
        let pool = Pool::new(arguments, &[true, false])?;
        let find = |row| {
            let wanted =
                pool.elements(1, row)?.next().filter(|wanted| finds_null || pool.values.is_valid(*wanted))?;
            let found = pool.elements(0, row)?.position(|element| pool.order(element, wanted).is_eq());
            Some(found.map_or(0, |index| index as i32 + 1))
        };
        Ok(Arc::new((0..arguments.rows).map(find).collect::<Int32Array>()))
    })
}

/// Converts only the elements that rows hold, so that no other row's can fail.
pub(super) fn map_elements(arrays: &ListArray, convert: &Converter) -> Result<ArrayRef, String> {
    let argument = crate::scalar::Argument { array: Arc::new(arrays.clone()), is_constant: false };
    let arguments = Arguments { values: vec![argument], rows: arrays.len() };
    let pool = Pool::new(&arguments, &[true])?;
    let (_, offsets, values, nulls) = lists(&pool, arrays.len(), |row| pool.all(row))?.into_parts();
    let values = convert(&values)?;
    Ok(Arc::new(ListArray::new(types::item_field(values.data_type().clone()), offsets, values, nulls)))
}

/// Both ends are included, and a negative one counts from the end.
fn slice(call: Call) -> Bound {
    let mut call = call.takes_some(2, &[Param::Array, Integer, Integer])?;
    call.arguments.resize(3, Scalar::literal(Type::Int, i32::MAX));
    for position in [1, 2] {
        call.arguments[position] = cast(&call.arguments[position], &Type::BigInt)?;
    }
    let element = element_type(&call.ty(0));
    build(call, element, 1, |pool, row| {
        let elements = pool.elements(0, row)?;
        let place = |at: i64| (if at < 0 { at + elements.len() as i64 + 1 } else { at }).max(1) as usize;
        let (first, last) = (place(pool.setting(1, row)?), place(pool.setting(2, row)?));
        Some(elements.take(last).skip(first - 1).collect())
    })
}

/// Takes whether to ascend, and whether NULLs come first, which by default they do when ascending.
fn sort(call: Call) -> Bound {
    let mut call = call.takes_some(1, &[Param::Array, Boolean, Boolean])?;
    let ascends = call.arguments.get(1).cloned().unwrap_or(Scalar::literal(Type::Boolean, true));
    call.arguments.resize(3, ascends);
    let element = element_type(&call.ty(0));
    build(call, element, 1, |pool, row| {
        let (ascends, nulls_first) = (pool.setting(1, row)? == 1, pool.setting(2, row)? == 1);
        let mut elements: Vec<usize> = pool.elements(0, row)?.collect();
        elements.sort_by(|a, b| if ascends { pool.order(*a, *b) } else { pool.order(*b, *a) });
        elements.sort_by_key(|element| pool.values.is_valid(*element) == nulls_first);
        Some(elements)
    })
}

/// A NULL element is left out, unless a third argument stands in for it.
fn join(call: Call) -> Bound {
    let call = call.takes_some(2, &[Param::Array, Text, Text])?;
    if call.ty(0) != Type::array(Type::String) {
        return Err(format!("argument 1 of ARRAY_JOIN must be ARRAY<STRING>, not {}", call.ty(0)));
    }
    call.text(|row, out| {
        let (arrays, index) = row.cell(0);
        let (elements, start) = (arrays.as_list::<i32>().value(index), out.len());
        let stand_in = (row.count() == 3).then(|| row.text(2));
        for (count, text) in
            elements.as_string::<i32>().iter().filter_map(|text| text.or(stand_in)).enumerate()
        {
            out.extend([if count == 0 { "" } else { row.text(1) }, text]);
            string::bounded(out.len() - start)?;
        }
        Ok(Some(()))
    })
}
