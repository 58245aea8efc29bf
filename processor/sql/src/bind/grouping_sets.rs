//! `GROUPING SETS`, `ROLLUP` and `CUBE`.
//!
//! Each row is repeated for each set, with the set's number, and with NULL for the keys that the set lacks. One
//! `GROUP BY` of all the keys and that number then does the rest.

use std::collections::BTreeSet;

use sqlparser::ast::Expr;

use super::calc;
use super::relation::{Column, Relation, Shape};
use super::scope::Scope;
use super::union::Union;
use crate::error::{Result, refuse};
use crate::limits::MAX_GROUPING_SETS;
use crate::scalar::{Call, Scalar};
use crate::syntax::position;
use crate::syntax::tree::Invocation;
use crate::types::Type;

/// Positions among the keys.
pub(super) type Set = BTreeSet<usize>;

/// Binds an expression of a `GROUP BY`, and gives the keys that it stands for.
pub(super) type AddKey<'a> = &'a mut dyn FnMut(&Expr) -> Result<Set>;

/// The sets that the items of a `GROUP BY` mean together.
pub(super) fn sets_of(items: &[Expr], add_key: AddKey) -> Result<Vec<Set>> {
    items.iter().try_fold(vec![Set::new()], |sets, item| product(&sets, &item_sets(item, add_key)?, item))
}

fn check_count(count: usize, item: &Expr) -> Result<()> {
    if count > MAX_GROUPING_SETS {
        return refuse(
            position(item),
            format!("a GROUP BY may have {MAX_GROUPING_SETS} grouping sets at most"),
        );
    }
    Ok(())
}

fn product(left: &[Set], right: &[Set], item: &Expr) -> Result<Vec<Set>> {
    check_count(left.len() * right.len(), item)?;
    Ok(left.iter().flat_map(|a| right.iter().map(move |b| a | b)).collect())
}

fn item_sets(item: &Expr, add_key: AddKey) -> Result<Vec<Set>> {
    let (is_cube, parts): (_, Vec<&[Expr]>) = match (item, Invocation::in_expr(item)) {
        (Expr::Tuple(items), _) => return sets_of(items, add_key),
        (Expr::GroupingSets(listed), _) => {
            let mut sets = Vec::new();
            for items in listed {
                sets.extend(sets_of(items, add_key)?);
                check_count(sets.len(), item)?;
            }
            return Ok(sets);
        }
        (Expr::Cube(parts) | Expr::Rollup(parts), _) => {
            (matches!(item, Expr::Cube(_)), parts.iter().map(Vec::as_slice).collect())
        }
        // Inside GROUPING SETS, these two are read as calls.
        (_, Some(call)) if matches!(call.name.as_str(), "CUBE" | "ROLLUP") => {
            (call.name == "CUBE", call.positional()?.into_iter().map(std::slice::from_ref).collect())
        }
        _ => return Ok(vec![add_key(item)?]),
    };
    let mut sets = vec![Set::new()];
    for part in parts {
        let keys: Set = sets_of(part, add_key)?.into_iter().flatten().collect();
        if is_cube {
            sets = product(&sets, &[keys, Set::new()], item)?;
        } else {
            sets.insert(0, &sets[0] | &keys);
            check_count(sets.len(), item)?;
        }
    }
    Ok(sets)
}

/// The repeated rows, which start with the columns of `input`, and the keys to group them by: one for each of
/// `keys`, then the set's number.
pub(super) fn expand(
    input: &Relation,
    keys: &[Scalar],
    sets: &[Set],
) -> Result<(Relation, Vec<Scalar>), String> {
    let signatures = Vec::from_iter(keys.iter().map(|key| Column::signature_of(key, &input.columns)));
    let (mut columns, mut grouped, mut masked) = (input.columns.clone(), Vec::new(), Vec::new());
    for (index, key) in keys.iter().enumerate() {
        if sets.iter().all(|set| set.contains(&index)) {
            grouped.push(key.clone());
        } else {
            grouped.push(Scalar::column(columns.len(), key.ty.clone()));
            columns.push(Column::new(&signatures[index], key.ty.clone(), &signatures[index]));
            masked.push(index);
        }
    }
    let spelled =
        Vec::from_iter(sets.iter().map(|set| Vec::from_iter(set.iter().map(|key| &signatures[*key]))));
    grouped.push(Scalar::column(columns.len(), Type::Int));
    columns.push(Column::new("$set", Type::Int, format!("SET#{:x}", md5::compute(format!("{spelled:?}")))));

    let branch = |(number, set): (usize, &Set)| {
        let key = |index: &usize| match set.contains(index) {
            true => keys[*index].clone(),
            false => Scalar::null(keys[*index].ty.clone()),
        };
        let copies = (0..input.columns.len()).map(|index| input.column(index));
        let values = copies.chain(masked.iter().map(key)).chain([Scalar::literal(Type::Int, number as i32)]);
        calc::project(input, columns.iter().map(|column| column.name.clone()).zip(values).collect())
    };
    let branches = sets.iter().enumerate().map(branch).collect::<Result<Vec<_>, _>>()?;
    let shape = Shape { columns: columns.clone(), is_updating: input.is_updating, unique_keys: Vec::new() };
    Ok((Relation::new(Union(columns), branches, shape)?, grouped))
}

pub(super) fn is_call(expr: &Expr) -> bool {
    Invocation::in_expr(expr)
        .is_some_and(|call| matches!(call.name.as_str(), "GROUPING" | "GROUPING_ID" | "GROUP_ID"))
}

/// The value of a call of `GROUPING` or its like, over groups whose set's number follows their keys.
pub(super) fn bind(scope: &Scope, call: &Invocation, keys: &[Scalar], sets: &[Set]) -> Result<Scalar> {
    let (name, arguments) = (&call.name, call.positional()?);
    let mut values = vec![0; sets.len()];
    if name == "GROUP_ID" && arguments.is_empty() {
        let earlier =
            |number: usize| sets[..number].iter().filter(|set| **set == sets[number]).count() as i64;
        values = (0..sets.len()).map(earlier).collect();
    } else if name == "GROUP_ID" || !(1..i64::BITS as usize).contains(&arguments.len()) {
        return refuse(call.at, "GROUPING and GROUPING_ID take 1 to 63 keys, and GROUP_ID takes none");
    }
    for argument in arguments {
        let value = scope.bind(argument)?;
        let Some(key) = keys.iter().position(|key| *key == value) else {
            return refuse(
                position(argument),
                format!("an argument of {name} must be a key of the GROUP BY"),
            );
        };
        values
            .iter_mut()
            .zip(sets)
            .for_each(|(bits, set)| *bits = *bits << 1 | i64::from(!set.contains(&key)));
    }
    if let [only] = values[..] {
        return Ok(Scalar::literal(Type::BigInt, only));
    }
    let lookup = Call::new(format!("GROUPING{values:?}"), [Scalar::column(keys.len(), Type::Int)]).total();
    let result = lookup.integer(Type::BigInt, move |row| Ok(values.get(row.integer(0) as usize).copied()));
    result.or_else(|message| refuse(call.at, message))
}
