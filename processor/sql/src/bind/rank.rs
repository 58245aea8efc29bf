//! The first rows of each partition, and the choice of the operator that keeps them.

use super::calc;
use super::relation::{Column, Columns, Layout, Relation, Role, Shape, Step};
use crate::plan::{self, Aggregate, Numbering, Operator, Ranking, SortKey, Window};
use crate::scalar::Scalar;
use crate::types::Type;

/// A limit that no partition reaches.
pub(super) const UNLIMITED: u64 = u64::MAX;

/// A column to sort by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Sort {
    pub column: usize,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

impl Sort {
    pub fn plan(&self, columns: &[Column], input: &Layout) -> SortKey {
        let key = columns[self.column].key(input.position(self.column));
        SortKey { key, is_descending: self.is_descending, has_nulls_first: self.has_nulls_first }
    }
}

/// An order among the rows of each partition. See [`Ranking`].
#[derive(Clone, Default)]
pub(super) struct Order {
    pub partition: Vec<usize>,
    pub sorts: Vec<Sort>,
    pub prefers_later: bool,
}

impl Order {
    /// Processing time is the order of arrival, so it needs no column, and nothing after it matters. Of rows with
    /// one event time, the last to come is the latest.
    pub fn new(input: &Relation, partition: Vec<usize>, mut sorts: Vec<Sort>) -> Self {
        let role = |sort: &Sort| input.columns[sort.column].role;
        let prefers_later = match sorts.iter().position(|sort| role(sort) == Role::ProcessingTime) {
            Some(place) => sorts.split_off(place)[0].is_descending,
            None => matches!(&sorts[..], [only] if only.is_descending && role(only).is_event_time()),
        };
        Self { partition, sorts, prefers_later }
    }

    /// The window whose start and end are both in the partition, and its end's column.
    pub fn window(&self, input: &Relation) -> Option<(Window, usize)> {
        let has = |wanted: Role| self.partition.iter().any(|column| input.columns[*column].role == wanted);
        self.partition.iter().filter(|_| !input.is_updating).find_map(|&column| {
            match input.columns[column].role {
                Role::WindowEnd(window) if has(Role::WindowStart(window)) => Some((window, column)),
                _ => None,
            }
        })
    }

    fn is_by_arrival(&self) -> bool {
        self.sorts.is_empty() && !self.prefers_later
    }
}

enum Method {
    Deduplicate { deleted: Option<usize> },
    Earliest,
    Top { limit: u64, conflict: Option<String> },
    Running { aggregates: Vec<Aggregate>, includes_peers: bool },
    Window { limit: u64, window: Window, end: usize },
}

/// Its columns are its input's, and then any that the method adds.
struct Rank {
    kind: &'static str,
    input: Relation,
    order: Order,
    method: Method,
}

impl Rank {
    /// The fewest columns that tell a retracted row from the others, even if it was computed anew.
    fn identity(&self) -> Columns {
        let keys = self.input.unique_keys.iter().filter(|_| self.input.is_updating);
        keys.min_by_key(|key| key.len()).cloned().unwrap_or_default()
    }

    fn relation(self, added: Vec<Column>, is_single: bool) -> Result<Relation, String> {
        let (input, Order { partition, sorts, .. }) = (self.input.clone(), &self.order);
        let is_updating = match self.method {
            Method::Earliest | Method::Window { .. } => false,
            _ => input.is_updating || !self.order.is_by_arrival(),
        };
        // Only then does a row come out no later than its time allows.
        let keeps_times = !is_updating
            || is_single && sorts.iter().all(|sort| input.columns[sort.column].role.is_event_time());
        let carried = |column: &Column| match column.role {
            _ if !is_updating => column.clone(),
            Role::EventTime | Role::WindowTime(_) if keeps_times => {
                Column { role: Role::EventTime, ..column.clone() }
            }
            Role::ProcessingTime => column.clone(),
            _ => Column { role: Role::Plain, ..column.clone() },
        };
        let mut unique_keys = input.unique_keys.clone();
        if !matches!(self.method, Method::Running { .. }) {
            unique_keys
                .push(partition.iter().copied().chain((!is_single).then_some(input.columns.len())).collect());
        }
        let columns = input.columns.iter().map(carried).chain(added).collect();
        Relation::new(self, [input], Shape { columns, is_updating, unique_keys })
    }
}

impl Step for Rank {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn prune(&self, kept: &mut Columns, _: &[Relation]) -> Vec<Columns> {
        let width = self.input.columns.len();
        let mut read: Columns = kept.range(..width).chain(&self.order.partition).copied().collect();
        read.extend(self.order.sorts.iter().map(|sort| sort.column).chain(self.identity()));
        match &self.method {
            Method::Deduplicate { deleted } => read.extend(deleted),
            Method::Running { aggregates, .. } => {
                kept.extend(width..width + aggregates.len());
                read.extend(aggregates.iter().filter_map(|call| call.argument));
            }
            _ => {}
        }
        vec![read]
    }

    fn lower(&self, output: &Layout, inputs: &[Layout]) -> Operator {
        let (columns, input) = (&self.input.columns, &inputs[0]);
        let kept = output.columns.iter().filter(|column| **column < columns.len());
        let ranking = Ranking {
            keys: self.order.partition.iter().map(|at| columns[*at].key(input.position(*at))).collect(),
            order: self.order.sorts.iter().map(|sort| sort.plan(columns, input)).collect(),
            prefers_later: self.order.prefers_later,
            kept: kept.map(|column| input.position(*column)).collect(),
        };
        let has_rank = ranking.kept.len() < output.columns.len();
        let (limit, numbering, conflict) = match &self.method {
            Method::Deduplicate { deleted } => {
                let deleted_column = deleted.map(|column| input.position(column));
                return Operator::Deduplicate(plan::Deduplicate { ranking, deleted_column });
            }
            Method::Earliest => return Operator::Earliest(ranking),
            &Method::Window { limit, window, end } => {
                let end_column = input.position(end);
                return Operator::WindowTopN(plan::WindowTopN {
                    ranking,
                    limit,
                    has_rank,
                    window,
                    end_column,
                });
            }
            Method::Top { limit, conflict } => {
                (*limit, if has_rank { Numbering::Rank } else { Numbering::None }, conflict.clone())
            }
            Method::Running { aggregates, includes_peers } => {
                let aggregates = input.aggregates(aggregates);
                (UNLIMITED, Numbering::Running { aggregates, includes_peers: *includes_peers }, None)
            }
        };
        let identity = self.identity().into_iter().map(|column| input.position(column)).collect();
        Operator::TopN(plan::TopN {
            ranking,
            limit,
            numbering,
            retracts: self.input.is_updating,
            identity,
            conflict,
        })
    }
}

/// The first rows of each partition: the columns of `input`, and then the rank.
pub(super) fn top(input: &Relation, order: Order, limit: u64) -> Result<Relation, String> {
    let is_earliest = matches!(&order.sorts[..], [only] if !only.is_descending && input.columns[only.column].role.is_event_time());
    let (kind, method) = match order.window(input) {
        Some((window, end)) => ("window-top", Method::Window { limit, window, end }),
        None if limit != 1 || input.is_updating => ("top", Method::Top { limit, conflict: None }),
        None if is_earliest && !order.prefers_later => ("earliest", Method::Earliest),
        None => ("deduplicate", Method::Deduplicate { deleted: None }),
    };
    let (step, name) = (Rank { kind, input: input.clone(), order, method }, "ROW_NUMBER()");
    if limit != 1 {
        return step.relation(vec![Column::new(name, Type::BigInt, name)], false);
    }
    let first = step.relation(Vec::new(), true)?;
    let rank = (name.to_owned(), Scalar::literal(Type::BigInt, 1i64));
    calc::project(&first, first.named_columns().into_iter().chain([rank]).collect())
}

/// The columns of `input`, then aggregates of the rows up to each.
pub(super) fn running(
    input: &Relation,
    order: Order,
    calls: Vec<(Aggregate, Column)>,
    includes_peers: bool,
) -> Result<Relation, String> {
    let (aggregates, added) = calls.into_iter().unzip();
    let method = Method::Running { aggregates, includes_peers };
    Rank { kind: "running", input: input.clone(), order, method }.relation(added, false)
}

/// The latest of `records` for each key, unless its last column says that it is a deletion.
pub(super) fn upserted(records: &Relation, key: &[usize]) -> Result<Relation, String> {
    let order = Order { partition: key.to_vec(), sorts: Vec::new(), prefers_later: true };
    let method = Method::Deduplicate { deleted: Some(records.columns.len() - 1) };
    let rows = Rank { kind: "upserts", input: records.clone(), order, method }.relation(Vec::new(), true)?;
    calc::project(&rows, rows.named_columns()[..records.columns.len() - 1].to_vec())
}

/// One row for each key of a sink: the latest or the earliest. With a `conflict`, a second is a failure.
pub(super) fn one_for_each(
    input: &Relation,
    key: &[usize],
    prefers_later: bool,
    conflict: Option<String>,
) -> Result<Relation, String> {
    let order = Order { partition: key.to_vec(), sorts: Vec::new(), prefers_later };
    let method = match input.is_updating || conflict.is_some() {
        true => Method::Top { limit: 1, conflict },
        false => Method::Deduplicate { deleted: None },
    };
    Rank { kind: "conflicts", input: input.clone(), order, method }.relation(Vec::new(), true)
}
