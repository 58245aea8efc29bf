//! A planned join as a relation: which roles and unique keys its rows have, and which columns it stores.

use std::sync::Arc;

use arrow::datatypes::Schema;

use super::condition::column_behind;
use super::method::Planned;
use super::remote::{Remote, RemoteJoin};
use super::{LEFT, RIGHT};
use crate::bind::calc::{self, place};
use crate::bind::relation::{Column, Columns, Layout, Relation, Role, Shape, Step, columns_of};
use crate::functions::logic;
use crate::plan::{self, JoinInput, JoinKind, JoinMethod, Operator, Upserts};
use crate::scalar::Scalar;

/// Each join can multiply the keys of its inputs. The shortest are kept.
const UNIQUE_KEYS_MAX: usize = 16;

pub(super) struct Join {
    kind: JoinKind,
    method: JoinMethod,
    /// Their `carried` is found by pruning, and every column has a signature. An input has its own columns,
    /// then any computed keys.
    inputs: [JoinInput; 2],
    widths: [usize; 2],
    nulls_match: Vec<bool>,
    /// Over the left's own columns, then the right's.
    condition: Option<Scalar>,
    is_updating: bool,
}

impl Join {
    /// For each input, the columns that the output or the condition has.
    fn carried(&self, kept: impl Iterator<Item = usize>) -> [Vec<usize>; 2] {
        let (left_width, mut paired) = (self.widths[LEFT], columns_of(&self.condition));
        paired.extend(kept.filter(|column| *column < left_width || self.kind.gives_pairs()));
        [
            paired.range(..left_width).copied().collect(),
            paired.range(left_width..).map(|at| at - left_width).collect(),
        ]
    }

    /// The method, with `change` applied to each column in it.
    fn method(&self, change: &mut dyn FnMut(usize) -> usize) -> JoinMethod {
        match self.method.clone() {
            JoinMethod::Temporal { deleted } => JoinMethod::Temporal { deleted: deleted.map(change) },
            JoinMethod::Lookup { upserts: Some(Upserts { primary_key, deleted }) } => {
                let primary_key = primary_key.into_iter().map(&mut *change).collect();
                JoinMethod::Lookup { upserts: Some(Upserts { primary_key, deleted: deleted.map(change) }) }
            }
            other => other,
        }
    }

    pub fn planned(&self, output: &Layout, layouts: &[Layout]) -> plan::Join {
        let carried = self.carried(output.columns.iter().copied());
        let inputs = [LEFT, RIGHT].map(|side| {
            let (input, position) = (&self.inputs[side], |column: &usize| layouts[side].position(*column));
            JoinInput {
                keys: input.keys.iter().map(position).collect(),
                carried: carried[side].iter().map(position).collect(),
                time: input.time.as_ref().map(position),
                signatures: (input.keys.iter().chain(&carried[side]).chain(&input.time))
                    .map(|column| input.signatures[*column].clone())
                    .collect(),
                is_updating: input.is_updating,
            }
        });
        let fields = inputs.iter().zip(layouts).flat_map(|(input, layout)| {
            input.carried.iter().map(|column| layout.schema.field(*column).clone())
        });
        let [left, right] = carried;
        let pairs = Layout {
            columns: left.into_iter().chain(right.into_iter().map(|at| at + self.widths[LEFT])).collect(),
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        };
        plan::Join {
            kind: self.kind,
            method: self.method(&mut |column| layouts[RIGHT].position(column)),
            inputs,
            nulls_match: self.nulls_match.clone(),
            condition: self.condition.as_ref().map(|condition| pairs.compile(condition)),
            pair_schema: pairs.schema,
            is_updating: self.is_updating,
        }
    }
}

impl Step for Join {
    /// The kinds have state of different shapes.
    fn kind(&self) -> &'static str {
        match self.method {
            JoinMethod::Regular => "join",
            JoinMethod::Interval { .. } => "interval-join",
            JoinMethod::Window => "window-join",
            JoinMethod::Temporal { .. } => "temporal-join",
            JoinMethod::Lookup { .. } => "lookup-join",
        }
    }

    fn prune(&self, kept: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        let tested = columns_of(&self.condition);
        kept.extend(
            tested.into_iter().filter(|column| *column < self.widths[LEFT] || self.kind.gives_pairs()),
        );
        kept.extend((self.kind == JoinKind::Mark).then_some(self.widths[LEFT]));
        let mut read = self.carried(kept.iter().copied()).map(Columns::from_iter);
        for (read, input) in read.iter_mut().zip(&self.inputs) {
            read.extend(input.keys.iter().chain(&input.time));
        }
        self.method(&mut |column| {
            read[RIGHT].insert(column);
            column
        });
        read.into()
    }

    fn lower(&self, output: &Layout, layouts: &[Layout]) -> Operator {
        Operator::Join(self.planned(output, layouts))
    }
}

pub(super) fn relation(planned: Planned) -> Result<Relation, String> {
    let shape = Shape {
        columns: columns(&planned),
        is_updating: is_updating(&planned),
        unique_keys: unique_keys(&planned),
    };
    let prepare = |side: usize| {
        let rows = &planned.inputs[side];
        let mut columns = rows.named_columns();
        let keys = planned.keys.iter().map(|key| place(&mut columns, "key", &key.values[side])).collect();
        let time = planned.times.as_ref().map(|times| place(&mut columns, "time", &times[side]));
        let input = JoinInput {
            keys,
            carried: Vec::new(),
            time,
            signatures: Vec::new(),
            is_updating: rows.is_updating,
        };
        let rows = calc::project(rows, columns)?;
        let signatures = rows.columns.iter().map(|column| column.signature.clone()).collect();
        Ok::<_, String>((JoinInput { signatures, ..input }, rows))
    };
    let ((left, left_rows), (right, right_rows)) = (prepare(LEFT)?, prepare(RIGHT)?);
    let table = planned.inputs[RIGHT].clone();
    let join = Join {
        kind: planned.kind,
        method: planned.method,
        inputs: [left, right],
        widths: planned.inputs.map(|input| input.columns.len()),
        nulls_match: planned.keys.iter().map(|key| key.nulls_match).collect(),
        condition: (!planned.rest.is_empty()).then(|| logic::and(planned.rest)).transpose()?,
        is_updating: shape.is_updating,
    };
    let Some(remote) = table.step_as::<Remote>().cloned() else {
        return Relation::new(join, [left_rows, right_rows], shape);
    };
    let keys = planned.keys.iter().filter_map(|key| column_behind(&key.values[RIGHT]));
    let key_columns = keys.map(|column| table.columns[column].name.clone()).collect();
    Relation::new(
        RemoteJoin { join, remote, key_columns, right: right_rows.columns.clone() },
        [left_rows],
        shape,
    )
}

fn is_updating(Planned { kind, method, inputs: [left, right], .. }: &Planned) -> bool {
    match method {
        JoinMethod::Regular => {
            left.is_updating || right.is_updating || kind.preserves(LEFT) || kind.preserves(RIGHT)
        }
        _ => left.is_updating,
    }
}

/// A time keeps its role only if the join's watermark stays behind it, and it is never padded with NULL.
fn columns(Planned { kind, method, inputs: [left, right], times, .. }: &Planned) -> Vec<Column> {
    let mut columns = super::columns(*kind, left, right);
    for (index, column) in columns.iter_mut().enumerate() {
        let side = usize::from(index >= left.columns.len());
        let is_bounded =
            |times: &[Scalar; 2]| times[side].as_column() == Some(index - side * left.columns.len());
        column.role = match (method, column.role) {
            (_, Role::ProcessingTime) => Role::ProcessingTime,
            _ if kind.preserves(1 - side) => Role::Plain,
            (JoinMethod::Window, role) if role.window().is_some() => role,
            (JoinMethod::Interval { .. }, _) if times.as_ref().is_some_and(is_bounded) => Role::EventTime,
            (JoinMethod::Temporal { .. }, _) if side == LEFT && times.as_ref().is_some_and(is_bounded) => {
                column.role
            }
            (JoinMethod::Temporal { .. }, role) if side == LEFT && role.window().is_some() => role,
            (JoinMethod::Lookup { .. }, role) if side == LEFT => role,
            _ => Role::Plain,
        };
    }
    columns
}

fn unique_keys(Planned { kind, inputs: [left, _], keys, right_keys, .. }: &Planned) -> Vec<Columns> {
    if !kind.gives_pairs() {
        return left.unique_keys.clone();
    }
    let own = [&left.unique_keys, right_keys];
    let placed = |side: usize, key: &Columns| -> Columns {
        key.iter().map(|at| at + side * left.columns.len()).collect()
    };
    let mut unique = Vec::new();
    for side in [LEFT, RIGHT].into_iter().filter(|side| !kind.preserves(1 - side)) {
        let other = 1 - side;
        // Each row of this input is in one result at most, if the other's key is among the join's.
        let joined: Columns = keys.iter().filter_map(|key| column_behind(&key.values[other])).collect();
        if own[other].iter().any(|key| key.is_subset(&joined)) {
            unique.extend(own[side].iter().map(|key| placed(side, key)));
        }
        for key in own[side] {
            unique.extend(own[other].iter().map(|more| &placed(side, key) | &placed(other, more)));
        }
    }
    unique.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    unique.dedup();
    unique.truncate(UNIQUE_KEYS_MAX);
    unique
}
