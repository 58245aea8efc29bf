//! Calls of the window table functions: `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`.

use chrono_tz::Tz;
use sqlparser::ast::Expr;

use super::relation::Relation;
use super::scope::{Scope, resolve};
use super::window_assign::{NAMES, assign};
use super::{Binder, expression};
use crate::clock::DAY_MS;
use crate::error::{At, Result, refuse};
use crate::limits::{MAX_WINDOW_DAYS, MAX_WINDOWS_OF_A_ROW};
use crate::plan::{Window, WindowKind};
use crate::syntax::position;
use crate::syntax::tree::Invocation;
use crate::types::Type;

impl Binder {
    pub(super) fn window_function(&mut self, call: &Invocation) -> Result<Relation> {
        let lengths = lengths_of(&call.name);
        let offset = (call.name != "SESSION").then_some("OFFSET");
        let params = Vec::from_iter(["DATA", "TIMECOL"].into_iter().chain(lengths.to_vec()).chain(offset));
        let mut given = call.by_name(&params)?;
        let offset = given.split_off(2 + lengths.len()).pop().flatten();
        let given: Vec<&Expr> = given.into_iter().collect::<Option<_>>().unwrap_or_default();
        let [data, time, amounts @ ..] = &given[..] else {
            let (name, lengths) = (&call.name, lengths.join(", ").to_lowercase());
            return refuse(call.at, format!("write {name}(TABLE name, DESCRIPTOR(time_column), {lengths})"));
        };
        let (data, partition) = match arguments_of(data, "PARTITION BY").as_deref() {
            None => (*data, Vec::new()),
            Some([data, partition @ ..]) if call.name == "SESSION" => (*data, partition.to_vec()),
            Some(_) => return refuse(position(data), "only SESSION takes PARTITION BY"),
        };
        let input = self.table_argument(data)?;
        if let Some(taken) = input.columns.iter().find(|column| NAMES.contains(&column.name.as_str())) {
            let message = format!("the input already has a column `{}`; rename it in a view", taken.name);
            return refuse(call.at, message);
        }
        let column = |expr: &Expr, wanted: &str| {
            let Expr::Identifier(name) = expr else { return refuse(position(expr), wanted) };
            Ok(resolve(&Scope::names_of(input.named_columns(), None), &[name])?.0)
        };
        let partition = partition.into_iter().map(|key| column(key, "PARTITION BY takes names of columns"));
        let partition = partition.collect::<Result<Vec<_>>>()?;
        let Some(&[time]) = arguments_of(time, "DESCRIPTOR").as_deref() else {
            return refuse(position(time), "expected DESCRIPTOR(time_column)");
        };
        let time_column = column(time, "expected the name of a column")?.as_column().expect("it is a column");
        check_time(&input, time_column).at(position(time))?;
        let kind = kind(&call.name, amounts, offset, self.settings.zone)?;
        assign(&input, time_column, kind, &partition).at(call.at)
    }

    /// `TABLE name`, or a subquery.
    fn table_argument(&mut self, expr: &Expr) -> Result<Relation> {
        match arguments_of(expr, "TABLE").and_then(|mut all| all.pop()).unwrap_or(expr) {
            Expr::Identifier(name) => self.read(name),
            Expr::Subquery(query) => self.query(query),
            _ => refuse(position(expr), "expected TABLE and a name, or a subquery"),
        }
    }
}

fn arguments_of<'a>(expr: &'a Expr, function: &str) -> Option<Vec<&'a Expr>> {
    Invocation::in_expr(expr).filter(|call| call.name == function)?.positional().ok()
}

/// The intervals that a window function needs.
pub(super) fn lengths_of(function: &str) -> &'static [&'static str] {
    match function {
        "HOP" => &["SLIDE", "SIZE"],
        "CUMULATE" => &["STEP", "SIZE"],
        "SESSION" => &["GAP"],
        _ => &["SIZE"],
    }
}

pub(super) fn check_time(input: &Relation, column: usize) -> Result<(), String> {
    let column = &input.columns[column];
    if column.role.is_time() {
        return Ok(());
    }
    Err(format!(
        "`{}` is not an event time; declare a WATERMARK for it, and select it unchanged",
        column.name
    ))
}

/// `amounts` has one interval for each of the function's [`lengths_of`].
pub(super) fn kind(function: &str, amounts: &[&Expr], offset: Option<&Expr>, zone: Tz) -> Result<WindowKind> {
    let last = amounts[amounts.len() - 1];
    let (first_ms, size_ms) = (length_ms(amounts[0], zone)?, length_ms(last, zone)?);
    let offset_ms = offset.map_or(Ok(0), |offset| interval_ms(offset, zone))?;
    let kind = match function {
        "SESSION" => WindowKind::Session { gap_ms: size_ms },
        _ if first_ms == size_ms => WindowKind::Tumble { size_ms, offset_ms: offset_ms.rem_euclid(size_ms) },
        "HOP" => WindowKind::Hop { size_ms, slide_ms: first_ms, offset_ms: offset_ms.rem_euclid(first_ms) },
        _ if size_ms % first_ms != 0 => {
            return refuse(position(last), "the size of CUMULATE must be a whole number of its steps");
        }
        _ => WindowKind::Cumulate { size_ms, step_ms: first_ms, offset_ms: offset_ms.rem_euclid(size_ms) },
    };
    match (Window { kind, zone: None }).overlap() {
        ..=MAX_WINDOWS_OF_A_ROW => Ok(kind),
        count => refuse(
            position(amounts[0]),
            format!(
                "a row would be in {count} windows, and the limit is {MAX_WINDOWS_OF_A_ROW}; lengthen this"
            ),
        ),
    }
}

pub(super) fn length_ms(expr: &Expr, zone: Tz) -> Result<i64> {
    match interval_ms(expr, zone)? {
        ..=0 => refuse(position(expr), "this interval must be positive"),
        length_ms => Ok(length_ms),
    }
}

pub(super) fn interval_ms(expr: &Expr, zone: Tz) -> Result<i64> {
    let value = expression::plain(expr, &[], zone)?;
    match value.as_integer().filter(|_| value.ty == Type::DayTimeInterval) {
        Some(ms) if ms.saturating_abs() <= MAX_WINDOW_DAYS * DAY_MS => Ok(ms),
        Some(_) => refuse(position(expr), format!("this interval may be {MAX_WINDOW_DAYS} days at most")),
        None => refuse(position(expr), "expected a constant interval of days, hours, minutes or seconds"),
    }
}
