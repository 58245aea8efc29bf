//! The expressions of `DEFINE` and `MEASURES`.
//!
//! They are bound over a list of readings in place of columns. It starts with each column of each variable's
//! last row; `FIRST`, `LAST`, `PREV` and aggregates add to it. Only those that are used reach the plan.

use sqlparser::ast::Expr;

use crate::bind::aggregate::{self, Aggregates};
use crate::bind::calc::place;
use crate::bind::expression::{self, Expressions};
use crate::bind::relation::{Column, Layout, Role, columns_of};
use crate::bind::scope::{Name, Scope};
use crate::error::{At, Result, refuse};
use crate::functions;
use crate::limits::{MAX_PATTERN_OFFSET, MAX_PATTERN_VARIABLES};
use crate::plan::{Definition, Position, Reading};
use crate::scalar::{Bound, Scalar};
use crate::syntax::pattern::Term;
use crate::syntax::position;
use crate::syntax::tree::Invocation;
use crate::types::Type;

const LAST: Position = Position::Last(0);

pub(super) struct Readings<'a> {
    scope: &'a Scope,
    time: usize,
    names: std::rc::Rc<[Name]>,
    /// What a row has, over the input. The column of a reading here is a place in this.
    values: Vec<(String, Scalar)>,
    readings: Vec<Reading>,
    /// One for each reading.
    columns: Vec<Column>,
    /// The values that the operator keeps of each row. An aggregate's argument is a place in this.
    kept: Vec<(String, Scalar)>,
}

impl<'a> Readings<'a> {
    pub fn new(scope: &'a Scope, terms: &[Term], time: usize) -> Self {
        let own = scope.names.iter().map(|name| (name.name.clone(), name.value.clone()));
        let values = Vec::from_iter(own.chain([("*".to_owned(), Scalar::literal(Type::Boolean, true))]));
        let (mut names, mut readings, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for variable in [None].into_iter().chain((0..terms.len().min(MAX_PATTERN_VARIABLES)).map(Some)) {
            for (column, (name, value)) in values.iter().enumerate() {
                let table = || scope.names.get(column)?.qualifier.clone();
                let qualifier =
                    variable.map_or_else(table, |variable| Some(terms[variable].name.value.clone()));
                let is_shadowed = variable.is_none()
                    && terms.iter().any(|term| Some(&term.name.value) == qualifier.as_ref());
                names.push(Name {
                    qualifier: qualifier.filter(|_| !is_shadowed),
                    name: name.clone(),
                    value: Scalar::column(readings.len(), value.ty.clone()),
                    is_merged: variable.is_some()
                        || scope.names.get(column).is_none_or(|name| name.is_merged),
                });
                readings.push(Reading::Value { variable, position: LAST, back: 0, column });
                columns
                    .push(Column { role: Role::Plain, ..Column::of(name, value, &scope.relation.columns) });
            }
        }
        Self { scope, time, names: names.into(), values, readings, columns, kept: Vec::new() }
    }

    fn add(&mut self, reading: Reading, column: Column) -> Scalar {
        let index = self.readings.iter().position(|known| *known == reading).unwrap_or_else(|| {
            self.readings.push(reading);
            self.columns.push(column);
            self.readings.len() - 1
        });
        Scalar::column(index, self.columns[index].ty.clone())
    }

    pub fn bind(&mut self, expr: &Expr, is_measure: bool) -> Result<Scalar> {
        let (names, zone) = (self.names.clone(), self.scope.zone);
        Expressions::new(&names, zone, &mut |part| self.call(part, is_measure)).bind(expr)
    }

    fn call(&mut self, expr: &Expr, is_measure: bool) -> Result<Option<Scalar>> {
        let Some(call) = Invocation::in_expr(expr) else { return Ok(None) };
        Ok(Some(match call.name.as_str() {
            "FIRST" | "LAST" | "PREV" => self.navigation(&call)?,
            "NEXT" => {
                return refuse(call.at, "NEXT is not supported; give the next row a variable of its own");
            }
            "CLASSIFIER" | "MATCH_NUMBER" => {
                return refuse(call.at, format!("{} is not supported", call.name));
            }
            "MATCH_ROWTIME" | "MATCH_PROCTIME" if !is_measure => {
                return refuse(call.at, format!("{} belongs in MEASURES", call.name));
            }
            "MATCH_PROCTIME" => functions::call("PROCTIME", Vec::new(), self.scope.zone).at(call.at)?,
            "MATCH_ROWTIME" => self.row_time(&call)?,
            _ if aggregate::is_call(expr) => self.aggregate(&call)?,
            _ => return Ok(None),
        }))
    }

    fn row_time(&mut self, call: &Invocation) -> Result<Scalar> {
        let time = &self.scope.relation.columns[self.time];
        if !time.role.is_event_time() {
            return refuse(call.at, "these rows are ordered by processing time; use MATCH_PROCTIME()");
        }
        for argument in call.positional()? {
            if self.over_row(argument)?.1.as_column() != Some(self.time) {
                return refuse(
                    position(argument),
                    format!("MATCH_ROWTIME takes nothing, or `{}`", time.name),
                );
            }
        }
        let column = Column::new("time", time.ty.clone(), format!("MATCH_ROWTIME({})", time.signature));
        Ok(self.add(Reading::Time, Column { role: Role::EventTime, ..column }))
    }

    fn navigation(&mut self, call: &Invocation) -> Result<Scalar> {
        let (name, arguments) = (call.name.as_str(), call.positional()?);
        let (value, offset) = match arguments[..] {
            [value] => (value, Some((name == "PREV").into())),
            [value, offset] => (value, expression::plain(offset, &[], self.scope.zone)?.as_integer()),
            _ => return refuse(call.at, format!("write {name}(A.column) or {name}(A.column, offset)")),
        };
        let Some(offset) = offset
            .and_then(|offset| u64::try_from(offset).ok())
            .filter(|offset| *offset <= MAX_PATTERN_OFFSET)
        else {
            return refuse(
                call.at,
                format!("the offset of {name} is a whole number from 0 to {MAX_PATTERN_OFFSET}"),
            );
        };
        let (value, mut is_nested) = (self.bind(value, false)?, false);
        let moved = value.replace(&mut |part| {
            let index = part.as_column()?;
            let mut reading = self.readings[index].clone();
            match (name, &mut reading) {
                ("PREV", Reading::Value { back: back @ 0, .. }) => *back = offset,
                ("FIRST", Reading::Value { position: position @ LAST, back: 0, .. }) => {
                    *position = Position::First(offset)
                }
                ("LAST", Reading::Value { position: position @ LAST, back: 0, .. }) => {
                    *position = Position::Last(offset)
                }
                _ => is_nested = true,
            }
            Some(self.add(reading, self.columns[index].clone()))
        });
        if is_nested {
            return refuse(
                call.at,
                format!("{name} takes a value of one row; only PREV can hold FIRST or LAST"),
            );
        }
        moved.at(call.at)
    }

    /// An expression of one variable's columns, over the input; and that variable, if it has any column.
    fn over_row(&self, expr: &Expr) -> Result<(Option<Option<usize>>, Scalar)> {
        let value = expression::plain(expr, &self.names, self.scope.zone)?;
        let mut variables =
            columns_of([&value]).into_iter().map(|index| (index / self.values.len()).checked_sub(1));
        let variable = variables.next();
        if variables.any(|other| Some(other) != variable) {
            return refuse(position(expr), "an aggregate is over the rows of one variable");
        }
        Ok((variable, self.over_input(&value).at(position(expr))?))
    }

    /// An expression of the readings that the list starts with, as if they were all of one row.
    fn over_input(&self, value: &Scalar) -> Bound {
        value.replace(&mut |part| Some(self.values[part.as_column()? % self.values.len()].1.clone()))
    }

    fn aggregate(&mut self, call: &Invocation) -> Result<Scalar> {
        let (mut aggregates, mut variable) = (Aggregates::default(), None);
        let result = aggregates.bind(call, &mut |argument| {
            let (own, value) = self.over_row(argument)?;
            if own.is_some_and(|own| *variable.get_or_insert(own) != own) {
                return refuse(position(argument), "an aggregate is over the rows of one variable");
            }
            Ok(value)
        })?;
        let variable = variable.flatten();
        let planned = aggregates.plan(&self.scope.relation.columns, &mut self.kept).into_iter();
        let results = Vec::from_iter(
            planned.map(|(call, column)| self.add(Reading::Aggregate { variable, call }, column)),
        );
        result.inline(&results).at(call.at)
    }

    /// The readings that expressions use, their columns, and where each is among those.
    pub fn plan(&mut self, values: &[Scalar]) -> (Vec<Reading>, Vec<Column>, Layout) {
        let used = columns_of(values);
        let mut readings = Vec::from_iter(used.iter().map(|index| self.readings[*index].clone()));
        for reading in &mut readings {
            if let Reading::Value { column, .. } = reading {
                let (name, value) = &self.values[*column];
                *column = place(&mut self.kept, name, value);
            }
        }
        // A signature must tell the rows of one column apart.
        let column = |index: &usize| {
            let (column, rows) = (&self.columns[*index], rows_of(&self.readings[*index]));
            Column { signature: format!("{}{rows}", column.signature), ..column.clone() }
        };
        (readings, used.iter().map(column).collect(), Layout::new(&self.columns, &used))
    }

    /// A condition on the row alone is computed for all rows beforehand, unless it could fail.
    pub fn definition(&mut self, own: usize, condition: &Scalar) -> Result<Definition, String> {
        let is_current = |index: &usize| match self.readings[*index] {
            Reading::Value { variable, position: LAST, back: 0, .. } => {
                variable.is_none_or(|variable| variable == own)
            }
            _ => false,
        };
        if !condition.can_fail() && columns_of([condition]).iter().all(is_current) {
            let value = self.over_input(condition)?;
            return Ok(Definition::Column(place(&mut self.kept, "fits", &value)));
        }
        let (readings, _, layout) = self.plan(std::slice::from_ref(condition));
        Ok(Definition::Condition { readings, condition: layout.compile(condition), schema: layout.schema })
    }

    pub fn into_kept(self) -> Vec<(String, Scalar)> {
        self.kept
    }
}

/// Which rows a reading is of, for a signature.
fn rows_of(reading: &Reading) -> String {
    let name = |variable: &Option<usize>| variable.map_or("*".to_owned(), |variable| variable.to_string());
    match reading {
        Reading::Value { variable, position: Position::First(offset), back, .. } => {
            format!("[{} +{offset} -{back}]", name(variable))
        }
        Reading::Value { variable, position: Position::Last(offset), back, .. } => {
            format!("[{} -{offset} -{back}]", name(variable))
        }
        Reading::Aggregate { variable, .. } => format!("[{}]", name(variable)),
        Reading::Time => String::new(),
    }
}
