//! A bound query: its columns, what is known of its rows, and the step that makes them.
//!
//! Relations are immutable and shared. One that two queries read is computed once.

use std::any::Any;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::rc::Rc;

use arrow::datatypes::SchemaRef;

use crate::Expression;
use crate::limits::{MAX_COLUMNS, MAX_QUERY_DEPTH};
use crate::plan::{Aggregate, Key, Operator, Window};
use crate::scalar::Scalar;
use crate::types::Type;

/// Positions of columns.
pub(super) type Columns = BTreeSet<usize>;

#[derive(Debug, Clone)]
pub(super) struct Column {
    pub name: String,
    pub ty: Type,
    pub role: Role,
    /// How the column is computed from source columns, with no trace of aliases or views. Saved state is
    /// matched by it, so it must not change from one release to the next.
    pub signature: String,
}

/// What a column means to time-based operators. Only a plain copy of a column keeps its role.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Plain,
    /// A millisecond timestamp, never NULL, that the watermark follows.
    EventTime,
    ProcessingTime,
    WindowStart(Window),
    WindowEnd(Window),
    /// Also an event time.
    WindowTime(Window),
}

impl Role {
    pub fn is_event_time(self) -> bool {
        matches!(self, Self::EventTime | Self::WindowTime(_))
    }

    /// Whether it is an event time or a processing time.
    pub fn is_time(self) -> bool {
        self.is_event_time() || self == Self::ProcessingTime
    }

    pub fn window(self) -> Option<Window> {
        match self {
            Self::WindowStart(window) | Self::WindowEnd(window) | Self::WindowTime(window) => Some(window),
            _ => None,
        }
    }
}

impl Column {
    pub fn new(name: &str, ty: Type, signature: impl Into<String>) -> Self {
        Self { name: name.to_owned(), ty, role: Role::Plain, signature: signature.into() }
    }

    /// The column that holds an expression over `input`.
    pub fn of(name: &str, value: &Scalar, input: &[Column]) -> Self {
        let role = match value.as_column() {
            Some(index) => input[index].role,
            None if value.is_call_of("PROCTIME") => Role::ProcessingTime,
            None => Role::Plain,
        };
        Self { role, ..Self::new(name, value.ty.clone(), Self::signature_of(value, input)) }
    }

    /// The signature of an expression over `input`.
    pub fn signature_of(value: &Scalar, input: &[Column]) -> String {
        value.signature(&|index| &input[index].signature)
    }

    /// This column as a key, at a position in an operator's input.
    pub fn key(&self, column: usize) -> Key {
        Key { column, signature: format!("{} {}", self.signature, self.ty) }
    }
}

/// What is known of a relation's rows.
#[derive(Debug, Clone, Default)]
pub(super) struct Shape {
    pub columns: Vec<Column>,
    /// Whether a row may later be retracted.
    pub is_updating: bool,
    /// Sets of columns in which no two current rows agree. The empty set means one row at most.
    pub unique_keys: Vec<Columns>,
}

impl Shape {
    pub fn append_only(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }
}

/// One relational construct. Its columns are positions in the relation and its inputs as they were bound.
pub(super) trait Step: Any {
    /// The start of the operator's id. Saved state is matched by it, so it never changes.
    fn kind(&self) -> &'static str;

    /// The rest of the id, if it does not come from the sink that the operator feeds.
    fn subject(&self) -> Option<&str> {
        None
    }

    /// `kept` holds the columns that something reads. Adds to it any others that the operator puts out
    /// regardless, and gives the columns that it reads from each input.
    fn prune(&self, kept: &mut Columns, inputs: &[Relation]) -> Vec<Columns>;

    /// The operator that puts out the columns of `output`. Each input holds exactly the columns that
    /// [`Step::prune`] asked for.
    fn lower(&self, output: &Layout, inputs: &[Layout]) -> Operator;
}

/// The columns of a relation that are left after pruning, in their order.
#[derive(Clone)]
pub(super) struct Layout {
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
}

impl Layout {
    pub fn new(all: &[Column], kept: &Columns) -> Self {
        let fields = kept.iter().map(|index| (all[*index].name.as_str(), &all[*index].ty));
        Self { columns: kept.iter().copied().collect(), schema: crate::types::schema(fields) }
    }

    /// Where a column is in a batch.
    pub fn position(&self, column: usize) -> usize {
        self.columns.binary_search(&column).expect("the column was asked for")
    }

    pub fn compile(&self, value: &Scalar) -> Expression {
        value.compile(&self.schema, &|column| self.position(column))
    }

    /// Calls whose arguments are bound columns, as they are in a batch.
    pub fn aggregates(&self, calls: &[Aggregate]) -> Vec<Aggregate> {
        let moved = |call: &Aggregate| Aggregate {
            argument: call.argument.map(|at| self.position(at)),
            ..call.clone()
        };
        calls.iter().map(moved).collect()
    }
}

#[derive(Clone)]
pub(super) struct Relation(Rc<Bound>);

pub(super) struct Bound {
    shape: Shape,
    pub inputs: Vec<Relation>,
    pub step: Box<dyn Step>,
    depth: usize,
}

impl Deref for Relation {
    type Target = Bound;

    fn deref(&self) -> &Bound {
        &self.0
    }
}

impl Deref for Bound {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        &self.shape
    }
}

impl Relation {
    pub fn new(step: impl Step, inputs: impl Into<Vec<Relation>>, shape: Shape) -> Result<Self, String> {
        let inputs = inputs.into();
        let depth = inputs.iter().map(|input| input.depth + 1).max().unwrap_or(0);
        if depth > MAX_QUERY_DEPTH {
            return Err(format!("this query is more than {MAX_QUERY_DEPTH} steps deep"));
        }
        check_width(shape.columns.len())?;
        Ok(Self(Rc::new(Bound { shape, inputs, step: Box::new(step), depth })))
    }

    /// The step, if it is of this type.
    pub fn step_as<T: Step>(&self) -> Option<&T> {
        (&*self.step as &dyn Any).downcast_ref()
    }

    /// The same for every handle on one relation.
    pub fn identity(&self) -> *const Bound {
        Rc::as_ptr(&self.0)
    }

    pub fn column(&self, index: usize) -> Scalar {
        Scalar::column(index, self.columns[index].ty.clone())
    }

    /// Every column under its name, as [`super::calc::project`] takes them.
    pub fn named_columns(&self) -> Vec<(String, Scalar)> {
        self.columns
            .iter()
            .enumerate()
            .map(|(index, column)| (column.name.clone(), self.column(index)))
            .collect()
    }
}

pub(super) fn check_width(columns: usize) -> Result<(), String> {
    if columns > MAX_COLUMNS {
        return Err(format!("a table or query may have {MAX_COLUMNS} columns at most"));
    }
    Ok(())
}

/// The columns that expressions read.
pub(super) fn columns_of<'a>(values: impl IntoIterator<Item = &'a Scalar>) -> Columns {
    let mut columns = Columns::new();
    values.into_iter().for_each(|value| value.collect_columns(&mut columns));
    columns
}
