//! A planned job: plain data that the processor executes.
//!
//! Nodes are in topological order, and a node may feed several others. Columns are addressed by position;
//! names in a schema are for people, except where a format reads or writes them. Every Arrow field is
//! nullable, because `NOT NULL` is a [`Check`]. Event times and watermarks are epoch milliseconds.

mod aggregate;
pub(crate) mod explain;
mod external;
mod format;
mod join;
mod parallelism;
mod pattern;
mod query;
mod table;
mod transform;
mod updating;
mod window;
mod window_bounds;

use std::fmt;
use std::time::Duration;

use arrow::datatypes::SchemaRef;

pub use crate::expression::Expression;
pub use aggregate::{Aggregate, AggregateFunction};
pub use explain::Explanation;
pub use external::{Cache, Database, External, Folder, Password, RemoteJoin, Tls};
pub use format::{
    AvroOptions, CsvOptions, Format, JsonOptions, ProtobufOptions, RawOptions, TimestampStandard,
};
pub use join::{Join, JoinInput, JoinKind, JoinMethod, Upserts};
pub use parallelism::Parallelism;
pub use pattern::{Definition, Pattern, Position, Reading, Skip, Variable};
pub use query::{QueryColumn, QueryPlan};
pub use table::{Bound, Changes, Check, Debezium, Metadata, RecordKey, Sink, Source, Startup, Watermark};
pub use transform::Transform;
pub use updating::{Deduplicate, Frame, GroupAggregate, Numbering, Over, Ranking, SortKey, TopN, WindowTopN};
pub use window::{Emit, Every, Key, SessionRows, Stamp, WindowAggregate, WindowMethod};
pub use window_bounds::{Slice, Window, WindowKind};

#[derive(Debug, Clone)]
pub struct JobPlan {
    pub nodes: Vec<Node>,
    /// One for each node.
    pub explanation: Vec<Explanation>,
    /// `table.exec.state.ttl`: how much processing time a key's state outlives its last change.
    pub state_ttl: Option<Duration>,
    /// `table.exec.mini-batch.enabled`: a group's updates between two commits may be merged into one.
    pub is_mini_batch: bool,
    pub parallelism: Parallelism,
    /// Sentences for whoever deploys the job, about options that change nothing and state that has no bound.
    pub notices: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub id: OperatorId,
    /// Positions in [`JobPlan::nodes`], all before this node's. A source has none.
    pub inputs: Vec<usize>,
    /// The rows that this node puts out; for a sink, the rows that it takes. It may have no columns.
    pub schema: SchemaRef,
    pub operator: Operator,
}

/// Names an operator's state. It is unique in a plan, and comes from the topics that the operator reads
/// or feeds, so it survives edits to filters, projections, aliases and views.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OperatorId(pub String);

impl fmt::Display for OperatorId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, Clone)]
pub enum Operator {
    Source(Source),
    OneRow(OneRow),
    Calc(Calc),
    Unnest(Unnest),
    Join(Join),
    RemoteJoin(RemoteJoin),
    Pattern(Pattern),
    WindowAggregate(WindowAggregate),
    SessionRows(SessionRows),
    Stamp(Stamp),
    GroupAggregate(GroupAggregate),
    Deduplicate(Deduplicate),
    /// The first row of each partition by its one sort key, an event time, once the watermark has reached it.
    Earliest(Ranking),
    TopN(TopN),
    WindowTopN(WindowTopN),
    Over(Over),
    Transform(Transform),
    /// Adds a last column: the watermark of each row's own partition just before it, or NULL if there is none.
    Watermarked,
    /// Drops a last `Boolean` column, and makes a retraction of each row for which that is true.
    FromFlags,
    /// Makes every row an insert, with a last `Boolean` column that says whether it was a retraction.
    ToFlags,
    Sink(Sink),
}

/// Puts out one row with no columns, once in a job's life. Its watermark is final.
#[derive(Debug, Clone)]
pub struct OneRow {
    /// Of the `VALUES` that are made from the row.
    pub signature: String,
}

/// Keeps the rows for which `filter` is true, then evaluates `projections` on those rows alone.
///
/// With several inputs, which then have the same column types, it is a `UNION ALL`.
#[derive(Debug, Clone)]
pub struct Calc {
    pub filter: Option<Expression>,
    pub projections: Vec<Expression>,
}

/// Repeats each row once for each element of an array. A null or empty array gives no row.
///
/// The output is the input's `kept` columns, then one column that holds the element.
#[derive(Debug, Clone)]
pub struct Unnest {
    pub kept: Vec<usize>,
    /// Gives an Arrow `List`.
    pub array: Expression,
}
