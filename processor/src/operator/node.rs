//! An operator in its place in a graph, and the keeping of its state.

use std::cmp::Reverse;

use logmill_sql::plan::{self, OperatorId};

use super::context::Wiring;
use super::watermarks::{Mark, Watermarks};
use super::{Context, FINAL_WATERMARK, NO_WATERMARK, Operator, Pace, Surroundings, build};
use crate::fault::Fault;
use crate::output::Output;
use crate::state::wire::{Reader, put_signed};
use crate::state::{Budget, Changelog, KeyGroup, OWN_TAG, Owner, Size};

pub(super) struct Node {
    pub(super) id: OperatorId,
    pub(super) owner: Owner,
    pub(super) operator: Box<dyn Operator>,
    pub(super) is_stateful: bool,
    keeps_pace: bool,
    /// 0 unless the graph is split among workers.
    pub(super) stage: usize,
    /// It runs whole on another worker, and here only passes watermarks on.
    pub(super) is_elsewhere: bool,
    pub(super) inputs: Vec<usize>,
    /// The nodes that take this one's rows, counted from the node after it, and as which of their inputs.
    pub(super) consumers: Vec<(usize, usize)>,
    pub(super) watermarks: Watermarks,
    pub(super) output: Mark,
    pub(super) size: Size,
    saved_watermark: i64,
}

pub(super) type Action<'a> = dyn FnMut(&mut dyn Operator, &mut Context) -> Result<(), Fault> + 'a;

/// Calls the operator of the first of `nodes`, and then spills its state if that has outgrown the budget.
pub(super) fn call(
    nodes: &mut [Node],
    input: usize,
    mut pace: Pace,
    around: Surroundings,
    action: &mut Action,
) -> Result<(), Fault> {
    let Surroundings { output, rejects, budget, now_ms } = around;
    (budget.watchdog)()?;
    let (node, later) = nodes.split_first_mut().expect("the node is in the plan");
    let Node { operator, owner, keeps_pace, consumers, watermarks, .. } = &mut *node;
    pace.others = match watermarks.table_input == Some(input) {
        true => NO_WATERMARK,
        false => pace.others.min(watermarks.least_but(Some(input)).unwrap_or(FINAL_WATERMARK)),
    };
    let wiring =
        Wiring { budget, owner: *owner, watermarks, pace, keeps_pace: *keeps_pace, consumers, later };
    action(operator.as_mut(), &mut Context { input, now_ms, output, rejects, wiring })?;
    node.measure(budget);
    if budget.is_burdened_by(node.size) { node.spill(output, budget) } else { Ok(()) }
}

impl Node {
    pub(super) fn new(job: &plan::JobPlan, place: usize) -> Result<Self, Fault> {
        let plan::Node { id, inputs, .. } = &job.nodes[place];
        let mut operator = build(job, place)?;
        Ok(Self {
            id: id.clone(),
            owner: Owner::operator(id),
            is_stateful: !operator.stores().is_empty(),
            keeps_pace: operator.stores().is_empty() || operator.keeps_pace(),
            stage: 0,
            is_elsewhere: false,
            inputs: inputs.clone(),
            consumers: Vec::new(),
            watermarks: Watermarks {
                inputs: vec![Mark::NONE; inputs.len()],
                table_input: operator.table_input(),
                own: Mark::NONE,
            },
            output: Mark::NONE,
            size: Size::default(),
            saved_watermark: NO_WATERMARK,
            operator,
        })
    }

    pub(super) fn measure(&mut self, budget: &mut Budget) {
        if self.is_stateful {
            budget.resize(&mut self.size, self.operator.stores().iter().map(|store| store.size()).sum());
        }
    }

    /// Spills stores, the largest first, until the job is within its budget.
    pub(super) fn spill(&mut self, output: &mut dyn Output, budget: &mut Budget) -> Result<(), Fault> {
        let mut stores = self.operator.stores();
        stores.sort_by_key(|store| Reverse(store.size().memory_bytes));
        for next in 0..stores.len() {
            if !budget.is_exceeded() {
                break;
            }
            let store = &mut stores[next];
            let mut changelog = Changelog::new(output, self.owner, store.tag());
            store.save(&mut changelog)?;
            store.spill(&budget.disk)?;
            budget.resize(&mut self.size, stores.iter().map(|store| store.size()).sum());
            budget.check_after_spill(stores[next].size())?;
        }
        Ok(())
    }

    /// With several inputs the watermark depends on which were idle when, so it is saved too.
    pub(super) fn save(&mut self, output: &mut dyn Output) -> Result<(), Fault> {
        let watermark = self.watermarks.own.watermark;
        if self.inputs.len() > 1 && std::mem::replace(&mut self.saved_watermark, watermark) != watermark {
            let mut value = Vec::new();
            put_signed(&mut value, watermark);
            Changelog::new(output, self.owner, OWN_TAG).write(KeyGroup::NONE, &[], Some(&value))?;
        }
        for store in self.operator.stores() {
            let mut changelog = Changelog::new(output, self.owner, store.tag());
            store.save(&mut changelog)?;
        }
        Ok(())
    }

    pub(super) fn restore(&mut self, tag: u8, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        if tag == OWN_TAG && self.inputs.len() > 1 {
            self.saved_watermark = Reader(value).signed()?;
            self.watermarks.own.watermark = self.saved_watermark;
        }
        let mut stores = self.operator.stores();
        stores.iter_mut().find(|store| store.tag() == tag).map_or(Ok(()), |store| store.restore(key, value))
    }
}
