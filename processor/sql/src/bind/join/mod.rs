//! Joins.
//!
//! How a join runs depends on conditions that may stand in the `WHERE`. So `FROM` gives [`Unplanned`] joins,
//! which have the right columns but no operator, and [`Binder::settle`] replaces them once the `WHERE` is
//! bound. It moves each condition as far towards the sources as it can go.

mod clause;
mod condition;
mod method;
mod remote;
mod step;
mod versioned;

use sqlparser::tokenizer::Location;

use super::relation::{Column, Columns, Layout, Relation, Shape, Step};
use super::{Binder, calc, unnest};
use crate::error::{At, Result};
use crate::functions::logic;
use crate::plan::{JoinKind, Operator};
use crate::scalar::Scalar;
use crate::types::Type;
use condition::Sides;
pub(super) use remote::Remote;
use versioned::AsOf;

const LEFT: usize = 0;
const RIGHT: usize = 1;

#[derive(Clone)]
pub(super) struct Unplanned {
    kind: JoinKind,
    /// Over the left's columns, then the right's.
    conditions: Vec<Scalar>,
    as_of: Option<AsOf>,
    at: Location,
}

impl Step for Unplanned {
    fn kind(&self) -> &'static str {
        unreachable!("every join is settled")
    }

    fn prune(&self, _: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        unreachable!("every join is settled")
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        unreachable!("every join is settled")
    }
}

impl Unplanned {
    pub fn new(kind: JoinKind, conditions: Vec<Scalar>, at: Location) -> Self {
        Self { kind, conditions, as_of: None, at }
    }

    pub fn of(self, left: &Relation, right: &Relation) -> Result<Relation> {
        let (shape, at) = (Shape::append_only(columns(self.kind, left, right)), self.at);
        Relation::new(self, [left.clone(), right.clone()], shape).at(at)
    }
}

/// The left's columns, then whatever the kind of join adds.
fn columns(kind: JoinKind, left: &Relation, right: &Relation) -> Vec<Column> {
    // The right's signatures are marked with a number that the left's do not end in.
    let is_free = |mark: &String| left.columns.iter().all(|column| !column.signature.ends_with(mark));
    let mark = (1..).map(|number| format!("@{number}")).find(is_free).expect("the columns are finite");
    let marked =
        |column: &Column| Column { signature: format!("{}{mark}", column.signature), ..column.clone() };
    let mut columns = left.columns.clone();
    match kind {
        JoinKind::Semi | JoinKind::Anti => {}
        JoinKind::Mark => columns.push(marked(&Column::new("matched", Type::Boolean, "EXISTS"))),
        _ => columns.extend(right.columns.iter().map(marked)),
    }
    columns
}

fn filter(input: &Relation, mut conditions: Vec<Scalar>) -> Result<Relation, String> {
    match conditions.len() {
        0 => Ok(input.clone()),
        1 => calc::filter(input, conditions.remove(0)),
        _ => calc::filter(input, logic::and(conditions)?),
    }
}

/// Whether it has a join that [`Binder::settle`] has yet to plan.
pub(super) fn is_unsettled(relation: &Relation) -> bool {
    relation.step_as::<Unplanned>().is_some()
        || (unnest::is_one(relation) && is_unsettled(&relation.inputs[0]))
}

impl Binder {
    /// The rows of `relation` that meet `conditions`, with the same columns and with every join planned.
    pub(super) fn settle(
        &mut self,
        relation: &Relation,
        conditions: Vec<Scalar>,
        at: Location,
    ) -> Result<Relation> {
        if !is_unsettled(relation) {
            return filter(relation, conditions).at(at);
        }
        let (conditions, sides) = (condition::conjuncts(&conditions), Sides::after(&relation.inputs[LEFT]));
        let Some(join) = relation.step_as::<Unplanned>() else {
            let (below, above) = conditions.into_iter().partition(|part| sides.of(part) == Some(LEFT));
            let input = self.settle(&relation.inputs[0], below, at)?;
            return unnest::over(relation, &input).and_then(|rows| filter(&rows, above)).at(at);
        };
        let (mut join, mut below, mut above) = (join.clone(), [Vec::new(), Vec::new()], Vec::new());
        join.kind = sides.simplified(join.kind, &conditions);
        let (kind, is_plain) = (join.kind, join.as_of.is_none());
        // Filtering a table's versions would bring back older ones.
        let can_filter = |side: usize| side == LEFT || is_plain;
        let mut own = condition::conjuncts(&std::mem::take(&mut join.conditions));
        for part in conditions {
            match sides.of(&part) {
                _ if kind == JoinKind::Inner => own.push(part),
                Some(LEFT) if !kind.preserves(RIGHT) => below[LEFT].push(part),
                Some(RIGHT) if kind == JoinKind::Right => {
                    below[RIGHT].push(sides.alone(&part, RIGHT).at(at)?)
                }
                _ => above.push(part),
            }
        }
        for part in own {
            match sides.of(&part).filter(|side| !kind.preserves(*side) && can_filter(*side)) {
                Some(side) => below[side].push(sides.alone(&part, side).at(at)?),
                None => join.conditions.push(part),
            }
        }
        let [on_left, on_right] = below;
        let left = self.settle(&relation.inputs[LEFT], on_left, at)?;
        let right = self.settle(&relation.inputs[RIGHT], on_right, at)?;
        let mut planned = method::choose(&join, [left, right]).at(join.at)?;
        if kind == JoinKind::Inner {
            above.append(&mut planned.rest);
        }
        step::relation(planned).and_then(|rows| filter(&rows, above)).at(join.at)
    }
}
