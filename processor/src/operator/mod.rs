//! What a job does to its rows, between the records that it reads and the ones that it writes.
//!
//! Operators do no I/O and read no clock: rows, watermarks and the time go in, and rows and rejects come out
//! through a [`Context`]. A row that an operator rejects leaves no trace in that operator's state.

mod aggregate;
mod calc;
mod changes;
mod combiner;
mod context;
mod emitter;
mod exchanged;
mod graph;
mod group;
mod idle;
mod join;
mod node;
mod one_row;
mod over;
mod pattern;
mod rank;
mod rejects;
mod rows;
mod sequence;
mod sink;
mod stages;
mod transform;
mod unnest;
mod watermarked;
mod watermarks;
mod window;

use calc::evaluate_condition;
use context::Context;
use emitter::Emitter;
use logmill_sql::plan;
use rejects::Cause;

pub(crate) use calc::evaluate_all;
pub(crate) use context::{Pace, Surroundings};
pub(crate) use graph::Graph;
pub(crate) use over::PROGRESS_TAG;
pub(crate) use rejects::{Rejection, Rejects, Verdict};
pub(crate) use rows::{BATCH_BYTES, BATCH_ROWS, Change, Rows, batch_of};
pub(crate) use sequence::SEQUENCE_TAG;
pub(crate) use transform::PROOF_TAG;
pub(crate) use watermarks::Mark;

use crate::fault::Fault;
use crate::parallel::Cargo;
use crate::state::Store;
use crate::status::WindowDue;

/// The watermark before any row has proposed one.
pub(crate) const NO_WATERMARK: i64 = i64::MIN;
/// The watermark at the end of a bounded input, which closes every window.
pub(crate) const FINAL_WATERMARK: i64 = i64::MAX;

/// The operator for the node at a place in a plan.
fn build(job: &plan::JobPlan, place: usize) -> Result<Box<dyn Operator>, Fault> {
    let (nodes, ttl) = (&job.nodes, job.state_ttl);
    let schema = nodes[place].schema.clone();
    Ok(match nodes[place].operator.clone() {
        plan::Operator::Source(_) => Box::new(Entrance),
        plan::Operator::OneRow(_) => Box::new(one_row::OneRow::new(schema)),
        plan::Operator::Calc(plan) => Box::new(calc::Calc { plan, schema }),
        plan::Operator::Unnest(plan) => Box::new(unnest::Unnest { plan, schema }),
        plan::Operator::WindowAggregate(plan) => window::aggregate(plan, schema, ttl)?,
        plan::Operator::SessionRows(plan) => Box::new(window::SessionRows::new(plan, schema)),
        plan::Operator::Stamp(plan) => Box::new(window::Stamp::new(plan, schema)),
        plan::Operator::GroupAggregate(plan) => {
            Box::new(group::GroupAggregate::new(plan, schema, ttl, job.is_mini_batch)?)
        }
        plan::Operator::Deduplicate(plan) => Box::new(rank::Deduplicate::new(plan, schema, ttl)),
        plan::Operator::Earliest(plan) => Box::new(rank::Earliest::new(plan, schema, ttl)),
        plan::Operator::TopN(plan) => Box::new(rank::TopN::new(plan, schema, ttl)?),
        plan::Operator::WindowTopN(plan) => Box::new(rank::WindowTopN::new(plan, schema)),
        plan::Operator::Over(plan) => Box::new(over::Over::new(plan, schema, ttl)?),
        plan::Operator::Transform(plan) => Box::new(transform::Transform::new(plan, place)),
        plan::Operator::Watermarked => Box::new(watermarked::Watermarked(schema)),
        plan::Operator::FromFlags => Box::new(changes::FromFlags(schema)),
        plan::Operator::ToFlags => Box::new(changes::ToFlags(schema)),
        plan::Operator::Join(plan) => join::build(plan, schema, ttl),
        plan::Operator::RemoteJoin(plan) => Box::new(join::Remote::new(plan, place, schema, ttl)?),
        plan::Operator::Pattern(plan) => Box::new(pattern::Pattern::new(plan, schema)?),
        plan::Operator::Sink(plan) => Box::new(sink::Sink::new(plan, place)?),
    })
}

/// Whether an operator remembers rows, so that it may find one late, and a changed query may lose them.
pub(crate) fn keeps_rows(operator: &plan::Operator) -> bool {
    use plan::Operator::{Calc, FromFlags, Sink, Source, Stamp, ToFlags, Transform, Unnest, Watermarked};
    if let plan::Operator::RemoteJoin(remote) = operator {
        return remote.join.is_updating;
    }
    !matches!(
        operator,
        Source(_)
            | Calc(_)
            | Unnest(_)
            | FromFlags
            | ToFlags
            | Stamp(_)
            | Watermarked
            | Transform(_)
            | Sink(_)
    )
}

trait Operator: Send {
    /// Takes rows from the input [`Context::input`]. There is at least one.
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault>;

    /// Takes what came through an exchange.
    fn receive(&mut self, cargo: Cargo, context: &mut Context) -> Result<(), Fault> {
        let Cargo::Rows(consignment) = cargo else { unreachable!("nothing is combined for it") };
        self.process(consignment.rows, context)
    }

    /// Whether each result comes out at once, in the order of its record, and so can still be judged by the
    /// watermark of that record's partition.
    fn keeps_pace(&self) -> bool {
        false
    }

    /// All of the operator's state, always in the same order.
    fn stores(&mut self) -> Vec<&mut dyn Store> {
        Vec::new()
    }

    /// The watermark of an input has moved. Operators downstream learn of it after what this emits. It is
    /// also called after a restore, with watermarks that the state has already seen.
    fn advance(&mut self, _context: &mut Context) -> Result<(), Fault> {
        Ok(())
    }

    /// The watermark for downstream, which is less than the operator's own if it may still emit older rows.
    fn output_watermark(&self, watermark: i64) -> i64 {
        watermark
    }

    /// Whether the watermark for downstream follows processing time, whatever the input's does.
    fn is_clock(&self) -> bool {
        false
    }

    /// Processing time has reached [`Context::now_ms`]. This comes before the rows that are read at that time.
    fn tick(&mut self, _context: &mut Context) -> Result<(), Fault> {
        Ok(())
    }

    /// When `tick` next has something to do.
    fn next_tick_ms(&self) -> Option<i64> {
        None
    }

    /// This worker has had all its rows of a round. A retraction that waits for its insert must now take effect, as
    /// that may have gone to another worker.
    fn complete_changes(&mut self, _context: &mut Context) -> Result<(), Fault> {
        Ok(())
    }

    /// Sends what it has held back from an exchange, if that is due once its input is at `watermark`.
    fn send_held(&mut self, _watermark: i64, _context: &mut Context) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether one of its sums may be near the end of its range.
    fn has_large_sums(&self) -> bool {
        false
    }

    /// The job has caught up, or is about to commit. Whatever the operator holds outside its stores must
    /// now be emitted or put in them.
    fn flush(&mut self, _context: &mut Context) -> Result<(), Fault> {
        Ok(())
    }

    /// The input that is a table to look rows up in. Each time the job starts, its sources are read to their
    /// end before those of the other inputs, and its watermark holds nothing back.
    fn table_input(&self) -> Option<usize> {
        None
    }

    /// The open window that closes first.
    fn next_window(&self) -> Option<WindowDue> {
        None
    }

    /// The least watermark at which `advance` has something to do.
    fn next_due_ms(&self) -> Option<i64> {
        self.next_window().map(|window| window.due_ms)
    }
}

/// Stands for a source, whose rows are made outside the graph.
struct Entrance;

impl Operator for Entrance {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        context.emit(rows)
    }
}
