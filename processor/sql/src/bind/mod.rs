//! Turns a job's statements into a plan.
//!
//! Each statement is bound to a graph of [`Relation`]s, checking names and types on the way. Every error
//! is found here, with its position; [`lower`] then prunes columns and cannot fail.

mod ad_hoc;
mod aggregate;
mod calc;
mod current_watermark;
mod emit;
mod expression;
mod from;
mod group;
mod grouping_sets;
mod join;
mod lower;
mod order_by;
mod over;
mod pattern;
mod plain_aggregate;
mod query;
mod rank;
mod relation;
mod row_number;
mod scope;
mod select;
mod set_difference;
mod settings;
mod subquery;
mod table;
mod union;
mod unnest;
mod values;
mod window;
mod window_aggregate;
mod window_assign;
mod window_group;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use sqlparser::ast::{Ident, Query, SetExpr};
use sqlparser::tokenizer::Location;

use crate::JobPlan;
use crate::error::{Result, START, excerpt, refuse, suggestion};
use crate::limits::MAX_INSERTS;
use crate::syntax::pattern::Clause;
use crate::syntax::statement::{ColumnDefinition, ColumnKind, CreateTable, CreateView, Insert, Statement};
use crate::types::Type;
pub(crate) use ad_hoc::query;
use relation::Relation;
use settings::Settings;
use table::Table;
pub(crate) use table::event_time::{DEFAULT_IDLE_TIMEOUT, DEFAULT_MAX_AHEAD};

/// What a job has declared so far.
struct Binder {
    settings: Settings,
    /// Tables, views, then the `WITH` names in force. A later entry hides an earlier one.
    catalog: Vec<(String, Entry)>,
    /// The `MATCH_RECOGNIZE` clauses, which queries refer to by position.
    patterns: Vec<Rc<Clause>>,
    /// Tables with the options of a hint, each under the name that the hint follows.
    hinted: BTreeMap<Location, Rc<Table>>,
    notices: Vec<String>,
    emit: Option<emit::Clause>,
    /// The query of the `INSERT` that is being bound. The rows of any other have no order.
    outermost: *const Query,
    /// How many subqueries with a limit are around the one that is being bound.
    limited_depth: usize,
}

#[derive(Clone)]
enum Entry {
    Table(Rc<Table>),
    View(Relation),
    /// A table with no options, which is there for `LIKE`.
    Template,
}

/// Starts a notice about state that grows without end.
const UNBOUNDED: &str = "warning: the state of";

pub(crate) fn job(
    statements: &[Statement],
    modules: crate::Modules,
    notices: Vec<String>,
) -> Result<JobPlan> {
    let (mut binder, mut sinks) = (Binder::new(statements, notices)?, Vec::new());
    for statement in statements {
        match statement {
            Statement::Select(select) => {
                return refuse(
                    select.table.span.start,
                    "a query needs a sink: write INSERT INTO table SELECT ...",
                );
            }
            Statement::Insert(insert) | Statement::CreateTableAs(_, insert) if sinks.len() == MAX_INSERTS => {
                return refuse(
                    insert.table.span.start,
                    format!("a job may have {MAX_INSERTS} INSERTs at most"),
                );
            }
            Statement::Insert(insert) => sinks.push(binder.insert(insert)?),
            Statement::CreateTableAs(create, insert) => sinks.push(binder.create_table_as(create, insert)?),
            other => binder.declare(other, modules)?,
        }
    }
    if sinks.is_empty() {
        return refuse(START, "a job needs an INSERT INTO");
    }
    Ok(binder.finish(sinks))
}

impl Binder {
    fn new(statements: &[Statement], mut notices: Vec<String>) -> Result<Self> {
        Ok(Self {
            settings: Settings::read(statements, &mut notices)?,
            catalog: Vec::new(),
            patterns: Vec::new(),
            hinted: BTreeMap::new(),
            notices,
            emit: None,
            outermost: std::ptr::null(),
            limited_depth: 0,
        })
    }

    /// Takes a statement that gives no rows.
    fn declare(&mut self, statement: &Statement, modules: crate::Modules) -> Result<()> {
        match statement {
            Statement::Set(_) => {}
            Statement::CreateFunction(create) => crate::functions::wasm::declare(create, modules)?,
            Statement::Pattern(clause) => self.patterns.push(clause.clone()),
            Statement::CreateTable(create) => self.create_table(create)?,
            Statement::Hint(create) => {
                let table = Table::new(create, &self.settings, &mut self.notices)?;
                self.hinted.insert(create.name.span.start, Rc::new(table));
            }
            Statement::CreateView(create) => self.create_view(create)?,
            Statement::Insert(_) | Statement::CreateTableAs(..) | Statement::Select(_) => {
                unreachable!("it gives rows")
            }
        }
        Ok(())
    }

    fn finish(mut self, sinks: Vec<(String, Relation)>) -> JobPlan {
        let mut seen = BTreeSet::new();
        self.notices.retain(|notice| seen.insert(notice.clone()));
        let Settings { state_ttl, is_mini_batch, parallelism, .. } = self.settings;
        let (nodes, explanation) = lower::nodes(sinks);
        self.notices.extend(nodes.iter().filter(|_| state_ttl.is_none()).filter_map(|node| {
            let (id, kept) = (&node.id, node.operator.growth()?);
            Some(format!(
                "{UNBOUNDED} {id} is unbounded, as it keeps {kept} for ever; \
                 SET 'table.exec.state.ttl' to let idle keys expire"
            ))
        }));
        JobPlan { nodes, explanation, state_ttl, is_mini_batch, parallelism, notices: self.notices }
    }

    fn is_new(&self, name: &Ident, may_exist: bool) -> Result<bool> {
        let exists = self.catalog.iter().any(|(known, _)| *known == name.value);
        if exists && !may_exist {
            return refuse(name.span.start, format!("there is already a table or view `{}`", name.value));
        }
        Ok(!exists)
    }

    fn entry(&self, name: &Ident) -> Result<Entry> {
        let Some((_, entry)) = self.catalog.iter().rfind(|(known, _)| *known == name.value) else {
            let hint = suggestion(&name.value, self.catalog.iter().map(|(known, _)| known.as_str()));
            return refuse(name.span.start, format!("there is no table `{}`{hint}", excerpt(&name.value)));
        };
        match (entry, self.hinted.get(&name.span.start)) {
            (Entry::View(_), Some(_)) => refuse(name.span.start, "only a table takes an OPTIONS hint"),
            (_, Some(table)) => Ok(Entry::Table(table.clone())),
            (_, None) => Ok(entry.clone()),
        }
    }

    /// The rows of a table, a view or a `WITH` name. All its readers share them.
    fn read(&self, name: &Ident) -> Result<Relation> {
        match self.entry(name)? {
            Entry::Table(table) => table.read(name.span.start),
            Entry::View(relation) => Ok(relation),
            Entry::Template => refuse(name.span.start, format!("`{}` has no 'connector'", name.value)),
        }
    }

    fn create_table(&mut self, create: &CreateTable) -> Result<()> {
        if self.is_new(&create.name, create.if_not_exists)? {
            let entry = match create.options[..] {
                [] => Entry::Template,
                _ => Entry::Table(Rc::new(Table::new(create, &self.settings, &mut self.notices)?)),
            };
            self.catalog.push((create.name.value.clone(), entry));
        }
        Ok(())
    }

    /// The table has the columns that it lists, then the rest of the query's.
    fn create_table_as(&mut self, create: &CreateTable, insert: &Insert) -> Result<(String, Relation)> {
        self.is_new(&create.name, false)?;
        let (rows, mut create, mut insert) = (self.inserted(insert, false)?, create.clone(), insert.clone());
        for column in &rows.columns {
            let name = Ident::with_span(create.name.span, &column.name);
            if column.ty.contains(&|part| *part == Type::Null || part.is_interval()) {
                return refuse(
                    name.span.start,
                    format!("a table cannot hold `{name}`, which is {}; use CAST", column.ty),
                );
            }
            if create.columns.iter().all(|listed| listed.name.value != name.value) {
                let kind = ColumnKind::Physical(column.ty.clone());
                create.columns.push(ColumnDefinition { name: name.clone(), kind, not_null: false });
            }
            insert.columns.push(name);
        }
        self.create_table(&create)?;
        self.insert(&insert)
    }

    fn create_view(&mut self, create: &CreateView) -> Result<()> {
        if self.is_new(&create.name, create.if_not_exists)? {
            let relation = self.query(&create.query)?;
            let relation = calc::rename(&relation, &create.name, &create.columns.iter().collect::<Vec<_>>())?;
            self.catalog.push((create.name.value.clone(), Entry::View(relation)));
        }
        Ok(())
    }

    /// Gives the name of what is written, and the relation that writes it.
    fn insert(&mut self, insert: &Insert) -> Result<(String, Relation)> {
        let Entry::Table(table) = self.entry(&insert.table)? else {
            return refuse(
                insert.table.span.start,
                format!("`{}` is not a table with a 'connector'", insert.table.value),
            );
        };
        let rows = self.inserted(insert, !table.primary_key().is_empty())?;
        Ok((table.target().to_owned(), table.write(&rows, insert)?))
    }

    /// An `INSERT`'s query, under its `EMIT`.
    fn inserted(&mut self, insert: &Insert, is_keyed: bool) -> Result<Relation> {
        self.emit = self.emit_clause(insert, is_keyed)?;
        let mut outermost = &*insert.query;
        while let (SetExpr::Query(inner), None) = (&*outermost.body, &outermost.order_by) {
            outermost = inner;
        }
        self.outermost = outermost;
        let rows = self.query(&insert.query);
        (self.emit, self.outermost) = (None, std::ptr::null());
        rows
    }
}
