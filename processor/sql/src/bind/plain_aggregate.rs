//! Aggregation with no window, whose results are updated as rows come.

use super::aggregate::Aggregates;
use super::calc::{self, place};
use super::relation::{Column, Columns, Layout, Relation, Shape, Step};
use crate::plan::{self, Operator};
use crate::scalar::Scalar;

/// It reads every column of its input, which is a projection made for it.
struct GroupAggregate(plan::GroupAggregate);

impl Step for GroupAggregate {
    fn kind(&self) -> &'static str {
        "group"
    }

    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns> {
        kept.extend(0..self.0.keys.len() + self.0.aggregates.len());
        vec![(0..inputs[0].columns.len()).collect()]
    }

    fn lower(&self, _: &Layout, _: &[Layout]) -> Operator {
        Operator::GroupAggregate(self.0.clone())
    }
}

/// A relation of `keys`, in this order, then the result of each of `aggregates`.
pub(super) fn groups(input: &Relation, keys: &[Scalar], aggregates: &Aggregates) -> Result<Relation, String> {
    let mut sorted: Vec<(Column, &Scalar)> = Vec::new();
    for key in keys {
        if sorted.iter().all(|(_, known)| *known != key) {
            sorted.push((Column::of("", key, &input.columns), key));
        }
    }
    sorted.sort_by(|a, b| a.0.signature.cmp(&b.0.signature));
    let (mut prepared, mut columns, mut planned_keys) = (Vec::new(), Vec::new(), Vec::new());
    for (described @ Column { signature, ty, .. }, key) in &sorted {
        planned_keys.push(described.key(place(&mut prepared, signature, key)));
        columns.push(Column::new(signature, ty.clone(), signature));
    }
    let (calls, results): (Vec<_>, Vec<_>) =
        aggregates.plan(&input.columns, &mut prepared).into_iter().unzip();
    columns.extend(results);

    let step = plan::GroupAggregate { keys: planned_keys, aggregates: calls, retracts: input.is_updating };
    let shape =
        Shape { columns, is_updating: step.is_updating(), unique_keys: vec![(0..sorted.len()).collect()] };
    let groups = Relation::new(GroupAggregate(step), [calc::project(input, prepared)?], shape)?;
    let named = groups.named_columns();
    let key_columns = keys.iter().filter_map(|key| sorted.iter().position(|(_, known)| *known == key));
    calc::project(&groups, key_columns.chain(sorted.len()..named.len()).map(|at| named[at].clone()).collect())
}
