//! `INTERSECT` and `EXCEPT`, in which NULL equals NULL.
//!
//! Without `ALL` they are a semi or an anti join of the first query's distinct rows. With it, each row is
//! counted in both queries and then repeated.

use datafusion_expr::Operator as Comparison;
use sqlparser::tokenizer::Location;

use super::aggregate::Aggregates;
use super::join::Unplanned;
use super::relation::Relation;
use super::union::union_all;
use super::{Binder, calc, group, unnest};
use crate::error::{At, Result};
use crate::functions::arithmetic::Arithmetic;
use crate::functions::{self, logic};
use crate::plan::{AggregateFunction, JoinKind};
use crate::scalar::{Call, Scalar};
use crate::types::Type;

impl Binder {
    /// `kind` is `Semi` for `INTERSECT`, and `Anti` for `EXCEPT`.
    pub(super) fn set_difference(
        &mut self,
        kind: JoinKind,
        keeps_copies: bool,
        branches: [(Location, Relation); 2],
    ) -> Result<Relation> {
        // Its inputs have the common types.
        let (union, at) = (union_all(&branches)?, branches[1].0);
        let (left, right) = (&union.inputs[0], &union.inputs[1]);
        if keeps_copies {
            let both = [(at, flagged(left, 0).at(at)?), (at, flagged(right, 1).at(at)?)];
            return self.repeated(kind, &union_all(&both)?).at(at);
        }
        let width = left.columns.len();
        let same = |index: usize| {
            let other = Scalar::column(width + index, right.columns[index].ty.clone());
            logic::not(&logic::compare(Comparison::IsDistinctFrom, &left.column(index), &other)?)
        };
        let conditions = (0..width).map(same).collect::<Result<_, _>>().at(at)?;
        let joined = Unplanned::new(kind, conditions, at).of(&group::distinct(left).at(at)?, right)?;
        self.settle(&joined, Vec::new(), at)
    }

    /// The last two columns of `both` are NULL in the rows of the second query and of the first.
    fn repeated(&self, kind: JoinKind, both: &Relation) -> Result<Relation, String> {
        let (width, mut aggregates) = (both.columns.len() - 2, Aggregates::default());
        for flag in [width, width + 1] {
            aggregates.add(AggregateFunction::Count, Some(both.column(flag)), false, Type::BigInt);
        }
        let groups =
            group::groups(both, &Vec::from_iter((0..width).map(|index| both.column(index))), &aggregates)?;
        let (left, right) = (groups.column(width), groups.column(width + 1));
        let count = match kind {
            JoinKind::Semi => functions::call("LEAST", vec![left, right], self.settings.zone)?,
            _ => Arithmetic::Subtract.apply(&left, &right)?,
        };
        let copies = Call::new("COPIES", [count]).total().texts(|row, out| {
            out.append_nulls(row.integer(0).max(0) as usize);
            Ok(Some(()))
        })?;
        let rows = unnest::relation(&groups, copies)?;
        calc::project(
            &rows,
            (0..width).map(|index| (both.columns[index].name.clone(), rows.column(index))).collect(),
        )
    }
}

/// The columns of `rows`, then one for each of the two queries: true for query `own`, and NULL for the other.
fn flagged(rows: &Relation, own: usize) -> Result<Relation, String> {
    let flags = [0, 1].map(|side| {
        let value =
            if side == own { Scalar::literal(Type::Boolean, true) } else { Scalar::null(Type::Boolean) };
        ("flag".to_owned(), value)
    });
    calc::project(rows, rows.named_columns().into_iter().chain(flags).collect())
}
