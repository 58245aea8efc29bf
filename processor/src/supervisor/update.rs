//! Whether a job's state still means the same under a changed query.

use logmill_sql::plan::{GroupAggregate, JobPlan, Key, Node, Operator, WindowAggregate};

use crate::operator::keeps_rows;
use crate::status::Deployment;

/// Notes in `deployment` what carries over, or says why the state cannot.
pub(super) fn check(old: &JobPlan, new: &JobPlan, deployment: &mut Deployment) -> Result<(), String> {
    let is_transform =
        |plan: &JobPlan| plan.nodes.iter().any(|node| matches!(node.operator, Operator::Transform(_)));
    if is_transform(old) != is_transform(new) {
        return Err("a transform and a job of SQL cannot take each other's place".to_owned());
    }
    for node @ Node { id, operator, .. } in &old.nodes {
        let successor = new.nodes.iter().find(|node| node.id == *id);
        match (operator, successor.map(|node| &node.operator)) {
            (Operator::Source(old), Some(Operator::Source(new)))
                if old.bound.is_some() && new.bound.is_none() =>
            {
                return Err(format!("table {} was bounded, and is now endless", new.table));
            }
            (Operator::WindowAggregate(old), Some(Operator::WindowAggregate(new))) => {
                same_groups(old, new).map_err(|change| format!("{change} in {id}"))?;
                deployment.kept_state.push(id.to_string());
                let added = new
                    .aggregates
                    .iter()
                    .filter(|call| old.aggregates.iter().all(|old| old.signature != call.signature));
                deployment.notices.extend(added.map(|call| {
                    format!(
                        "{} is new: in the windows that are open, it covers only rows from now on",
                        call.signature
                    )
                }));
            }
            (Operator::WindowAggregate(_), _) => {
                return Err(format!("the open windows of {id} would be lost"));
            }
            (Operator::GroupAggregate(old), Some(Operator::GroupAggregate(new))) => {
                deployment
                    .notices
                    .extend(added_calls(old, new).map_err(|change| format!("{change} in {id}"))?);
                deployment.kept_state.push(id.to_string());
            }
            (Operator::Transform(old), Some(Operator::Transform(new))) => {
                deployment.kept_state.push(id.to_string());
                deployment.notices.extend(
                    (old.input != new.input)
                        .then(|| format!("the input changes from topic {} to {}", old.input, new.input)),
                );
            }
            _ if keeps_rows(operator) => match successor {
                None => return Err(format!("the state of {id} would be lost")),
                Some(successor) if shape(node, old) == shape(successor, new) => {
                    deployment.kept_state.push(id.to_string())
                }
                Some(_) => return Err(format!("{id} or the columns that it keeps changed")),
            },
            _ => {}
        }
    }
    Ok(())
}

/// A notice for each aggregate that the groups have not kept so far.
fn added_calls(old: &GroupAggregate, new: &GroupAggregate) -> Result<Vec<String>, String> {
    same_keys(&old.keys, &new.keys)?;
    if old.retracts != new.retracts {
        return Err("the input changed between updating and append-only".into());
    }
    let signatures = new.aggregates.iter().map(|call| &call.signature);
    let added = signatures.filter(|signature| old.aggregates.iter().all(|old| old.signature != **signature));
    added
        .map(|signature| match new.retracts {
            true => Err(format!("{signature} is new, and would see retractions of rows that it never saw")),
            false => Ok(format!("{signature} is new: it covers only rows from now on")),
        })
        .collect()
}

/// All that could give an operator's state its meaning: the operator, and the columns that it is given.
fn shape(node: &Node, plan: &JobPlan) -> String {
    let inputs = Vec::from_iter(node.inputs.iter().map(|&input| plan.nodes[input].schema.fields()));
    format!("{:?} of {inputs:?}", node.operator)
}

fn same_groups(old: &WindowAggregate, new: &WindowAggregate) -> Result<(), String> {
    let mode = |plan: &WindowAggregate| plan.emit.map(|emit| (emit.is_discarding, emit.retracts));
    let calls =
        |plan: &WindowAggregate| Vec::from_iter(plan.aggregates.iter().map(|call| call.signature.clone()));
    if old.window != new.window {
        Err("the window's kind, size, offset or time zone changed".into())
    } else if mode(old) != mode(new) {
        Err("EMIT was added or removed, or its mode or its kind of sink changed".into())
    } else if (old.takes_updates, old.is_attached) != (new.takes_updates, new.is_attached) {
        Err("the way in which rows reach the window changed".into())
    } else if old.method() != new.method() {
        Err("the first aggregate other than a plain COUNT, SUM, AVG, MIN or MAX was added, or the last removed,".into())
    } else if new.emit.is_some_and(|emit| emit.retracts) && calls(old) != calls(new) {
        Err("the aggregates of sessions that were already written changed".into())
    } else if old.time_signature != new.time_signature {
        Err(format!("the event time changed from {} to {}", old.time_signature, new.time_signature))
    } else {
        same_keys(&old.keys, &new.keys)
    }
}

fn same_keys(old: &[Key], new: &[Key]) -> Result<(), String> {
    let spell = |keys: &[Key]| Vec::from_iter(keys.iter().map(|key| key.signature.as_str())).join(", ");
    let (old, new) = (spell(old), spell(new));
    if old == new { Ok(()) } else { Err(format!("the key changed from ({old}) to ({new})")) }
}
