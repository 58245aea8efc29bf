//! A plan's operators, wired together.
//!
//! Rows are pushed depth first, so a batch passes through the whole job while it is in the cache, and no
//! queue forms between operators. Nodes are in topological order: a node only ever reaches later ones.

use std::cmp::Reverse;

use logmill_sql::plan::{JobPlan, OperatorId};

use super::node::{self, Action, Node};
use super::watermarks::Mark;
use super::{FINAL_WATERMARK, NO_WATERMARK, Pace, Rows, Surroundings};
use crate::fault::Fault;
use crate::output::Output;
use crate::state::{Budget, Owner, Size};
use crate::status::WindowDue;

pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    now_ms: i64,
    /// Watermarks, ticks and flushes reach only the nodes of this stage.
    pub(crate) stage: usize,
    /// By origin, for the rows that are being received.
    pub(super) record_watermarks: Vec<i64>,
}

impl Graph {
    pub(crate) fn new(plan: &JobPlan) -> Result<Self, Fault> {
        let mut nodes: Vec<Node> = Vec::new();
        for (place, node) in plan.nodes.iter().enumerate() {
            for (input, &from) in node.inputs.iter().enumerate() {
                nodes[from].consumers.push((place - from - 1, input));
            }
            nodes.push(Node::new(plan, place)?);
        }
        Ok(Self { nodes, now_ms: 0, stage: 0, record_watermarks: Vec::new() })
    }

    /// Runs the rows of the source at a place in the plan through the job.
    pub(crate) fn push(
        &mut self,
        source: usize,
        rows: Rows,
        pace: Pace,
        mut around: Surroundings,
    ) -> Result<(), Fault> {
        node::call(&mut self.nodes[source..], 0, pace, around.borrow(), &mut |entrance, context| {
            entrance.process(rows.clone(), context)
        })?;
        self.keep_to_budget(around.output, around.budget)
    }

    /// Notes where a source stands. Operators learn of it at the next `advance`.
    pub(crate) fn mark(&mut self, source: usize, watermark: i64, is_idle: bool) {
        let output = &mut self.nodes[source].output;
        *output = Mark { watermark: watermark.max(output.watermark), is_idle };
    }

    /// Passes the sources' watermarks on through the job.
    pub(crate) fn advance(&mut self, mut around: Surroundings) -> Result<(), Fault> {
        for place in 0..self.nodes.len() {
            let (earlier, rest) = self.nodes.split_at_mut(place);
            let (Node { inputs, watermarks, stage, is_elsewhere, .. }, mut has_moved) = (&mut rest[0], false);
            if inputs.is_empty() || *stage != self.stage {
                continue;
            }
            for (mark, &from) in watermarks.inputs.iter_mut().zip(&*inputs) {
                has_moved |= std::mem::replace(mark, earlier[from].output) != *mark;
            }
            if has_moved {
                watermarks.combine();
            }
            if has_moved && !*is_elsewhere {
                node::call(rest, 0, Pace::NONE, around.borrow(), &mut |operator, context| {
                    operator.advance(context)
                })?;
            }
            let Node { operator, watermarks, output, .. } = &mut rest[0];
            let watermark = match watermarks.own.watermark {
                FINAL_WATERMARK => FINAL_WATERMARK,
                NO_WATERMARK if !operator.is_clock() => NO_WATERMARK,
                own => operator.output_watermark(own),
            };
            *output = Mark { watermark: watermark.max(output.watermark), ..watermarks.own };
        }
        self.keep_to_budget(around.output, around.budget)
    }

    /// Tells the stores the time. The first call comes before the restore.
    pub(crate) fn set_clock(&mut self, now_ms: i64) -> Result<(), Fault> {
        self.now_ms = now_ms;
        self.nodes.iter_mut().flat_map(|node| node.operator.stores()).try_for_each(|store| store.tick(now_ms))
    }

    pub(crate) fn tick(&mut self, around: Surroundings) -> Result<(), Fault> {
        self.set_clock(around.now_ms)?;
        self.call_each(around, &mut |operator, context| operator.tick(context))
    }

    pub(crate) fn flush(&mut self, around: Surroundings) -> Result<(), Fault> {
        self.call_each(around, &mut |operator, context| operator.flush(context))
    }

    pub(super) fn call_each(&mut self, mut around: Surroundings, action: &mut Action) -> Result<(), Fault> {
        for place in 0..self.nodes.len() {
            if self.nodes[place].stage == self.stage && !self.nodes[place].is_elsewhere {
                node::call(&mut self.nodes[place..], 0, Pace::NONE, around.borrow(), action)?;
            }
        }
        self.keep_to_budget(around.output, around.budget)
    }

    pub(super) fn keep_to_budget(
        &mut self,
        output: &mut dyn Output,
        budget: &mut Budget,
    ) -> Result<(), Fault> {
        if !budget.is_exceeded() {
            return Ok(());
        }
        let mut nodes = Vec::from_iter(&mut self.nodes);
        nodes.sort_by_key(|node| Reverse(node.size.memory_bytes));
        nodes.into_iter().try_for_each(|node| node.spill(output, budget))
    }

    /// Measures state that has changed outside the operators' calls, and spills it if need be.
    pub(crate) fn measure(&mut self, output: &mut dyn Output, budget: &mut Budget) -> Result<(), Fault> {
        self.nodes.iter_mut().for_each(|node| node.measure(budget));
        self.keep_to_budget(output, budget)
    }

    pub(crate) fn has_changes(&mut self) -> bool {
        self.nodes.iter_mut().flat_map(|node| node.operator.stores()).any(|store| store.has_changes())
    }

    pub(crate) fn save(&mut self, output: &mut dyn Output, budget: &mut Budget) -> Result<(), Fault> {
        self.nodes.iter_mut().try_for_each(|node| node.save(output))?;
        self.measure(output, budget)
    }

    /// An entry whose operator is no longer in the query is passed over.
    pub(crate) fn restore(&mut self, owner: Owner, tag: u8, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        self.nodes
            .iter_mut()
            .find(|node| node.owner == owner)
            .map_or(Ok(()), |node| node.restore(tag, key, value))
    }

    /// Of the operators that have state.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (&OperatorId, Size)> {
        self.nodes.iter().filter(|node| node.is_stateful).map(|node| (&node.id, node.size))
    }

    pub(crate) fn next_window(&self) -> Option<WindowDue> {
        self.nodes.iter().filter_map(|node| node.operator.next_window()).min_by_key(|window| window.due_ms)
    }

    pub(crate) fn next_due_ms(&self) -> Option<i64> {
        self.nodes.iter().filter_map(|node| node.operator.next_due_ms()).min()
    }

    pub(crate) fn next_tick_ms(&self) -> Option<i64> {
        let (mut follows_clock, mut ticks) = (Vec::new(), Vec::new());
        for Node { operator, inputs, .. } in &self.nodes {
            let follows = operator.is_clock() || inputs.iter().any(|&input| follows_clock[input]);
            follows_clock.push(follows);
            // A window of processing time closes just after its last instant. One that is overdue is held back.
            if follows
                && let Some(window) = operator.next_window()
                && window.due_ms >= self.now_ms
            {
                ticks.push(window.due_ms.saturating_add(1));
            }
            ticks.extend(operator.next_tick_ms());
        }
        ticks.into_iter().min()
    }

    /// How many lookups lie, as tables, between a node and a sink. Deeper sources are loaded first.
    pub(crate) fn table_depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.nodes.len()];
        for (place, node) in self.nodes.iter().enumerate().rev() {
            for (input, &from) in node.inputs.iter().enumerate() {
                let depth = depths[place] + usize::from(node.watermarks.table_input == Some(input));
                depths[from] = depths[from].max(depth);
            }
        }
        depths
    }

    /// For each node, whether its rows are only ever looked up.
    pub(crate) fn only_tables(&self) -> Vec<bool> {
        let mut only = Vec::from_iter(self.nodes.iter().map(|node| !node.consumers.is_empty()));
        for (place, node) in self.nodes.iter().enumerate().rev() {
            for (input, &from) in node.inputs.iter().enumerate() {
                only[from] &= only[place] || node.watermarks.table_input == Some(input);
            }
        }
        only
    }

    /// For each node, a number that it shares with those whose event times meet its own somewhere.
    pub(crate) fn streams(&self) -> Vec<usize> {
        let mut streams = Vec::from_iter(0..self.nodes.len());
        for (place, node) in self.nodes.iter().enumerate() {
            for (input, &from) in node.inputs.iter().enumerate() {
                if node.watermarks.table_input == Some(input) {
                    continue;
                }
                let (old, new) = (streams[from], streams[place]);
                streams.iter_mut().filter(|stream| **stream == old).for_each(|stream| *stream = new);
            }
        }
        streams
    }
}
