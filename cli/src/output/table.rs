//! A command's result: the same rows as aligned text or as JSON.

use anyhow::{Result, bail};
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use super::{Format, escape, json, json_text, write};
use crate::time;

/// Rows under column names, which are the keys of its JSON.
///
/// A column named `*_at_ms` or `watermark_ms` holds times, which the table spells out.
pub(crate) struct Table {
    columns: &'static [&'static str],
    rows: Vec<Vec<Value>>,
}

/// Makes a [`Table`]'s row of anything that JSON can hold.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$(serde_json::json!($cell)),*] };
}
pub(crate) use row;

impl Table {
    pub(crate) fn new(columns: &'static [&'static str], rows: impl IntoIterator<Item = Vec<Value>>) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        assert!(rows.iter().all(|row| row.len() == columns.len()), "a row does not fit {columns:?}");
        Self { columns, rows }
    }

    pub(crate) fn print(&self, format: Format) -> Result<()> {
        match format {
            Format::Table => write(self.text().as_bytes()),
            Format::Json => json(&self.value()),
        }
    }

    fn value(&self) -> Value {
        let object =
            |row: &Vec<Value>| self.columns.iter().copied().zip(row.iter().cloned()).collect::<Value>();
        self.rows.iter().map(object).collect()
    }

    fn text(&self) -> String {
        let cells = |row: &Vec<Value>| self.columns.iter().zip(row).map(|(name, v)| cell(name, v)).collect();
        let mut lines = vec![self.columns.iter().map(|name| heading(name)).collect()];
        lines.extend(self.rows.iter().map(cells));
        align(&lines)
    }
}

/// A description of one thing: its fields, then named tables.
pub(crate) struct Report {
    pub fields: Vec<(&'static str, Value)>,
    pub tables: Vec<(&'static str, Table)>,
}

impl Report {
    pub(crate) fn print(&self, format: Format) -> Result<()> {
        if format == Format::Json {
            let tables = self.tables.iter().map(|(name, table)| (*name, table.value()));
            let members = self.fields.iter().cloned().chain(tables);
            return json(&members.map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>());
        }
        let fields: Vec<_> = self.fields.iter().map(|(name, v)| vec![heading(name), cell(name, v)]).collect();
        let tables = self.tables.iter().filter(|(_, table)| !table.rows.is_empty());
        let parts: Vec<_> =
            [align(&fields)].into_iter().chain(tables.map(|(_, table)| table.text())).collect();
        write(parts.join("\n").as_bytes())
    }
}

/// Does something to each name, prints those for which it worked, and fails if any did not.
pub(crate) fn for_each_name(
    names: &[String],
    columns: &'static [&'static str],
    format: Format,
    mut act: impl FnMut(&str) -> Result<Vec<Value>>,
) -> Result<()> {
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for name in names {
        match act(name) {
            Ok(row) => rows.push(row),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let printed = if rows.is_empty() { Ok(()) } else { Table::new(columns, rows).print(format) };
    if failures.is_empty() { printed } else { bail!(failures.join(". ")) }
}

fn is_time(column: &str) -> bool {
    column.ends_with("_at_ms") || column == "watermark_ms"
}

fn heading(column: &str) -> String {
    column.trim_end_matches(if is_time(column) { "_ms" } else { "" }).replace('_', "-").to_uppercase()
}

fn cell(column: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) if text.is_empty() => "-".to_owned(),
        Value::String(text) => escape(text).into_owned(),
        Value::Array(items) => items.iter().map(|item| cell(column, item)).collect::<Vec<_>>().join(","),
        other => other.as_i64().filter(|_| is_time(column)).map_or_else(|| json_text(other), time::show),
    }
}

fn align(lines: &[Vec<String>]) -> String {
    const GAP: usize = 2;
    let width = |column: usize| lines.iter().map(|line| line[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines.first().map_or(0, Vec::len)).map(width).collect();
    let mut text = String::new();
    for line in lines {
        for (cell, width) in line.iter().zip(&widths) {
            text += cell;
            text += &" ".repeat(width + GAP - cell.width());
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::tests::HOSTILE;

    #[test]
    fn a_table_aligns_its_columns_and_escapes_controls() {
        let table = Table::new(&["name", "watermark_ms"], [row![HOSTILE, 1500], row!["b", None::<i64>]]);
        let expected = "NAME                               WATERMARK\n\
                        a\\u{1b}[2J\\u{9b}\\u{202e}\\u{7f}\\né  1970-01-01T00:00:01.500Z\n\
                        b                                  -\n";
        assert_eq!(table.text(), expected);
    }
}
