//! Prints a query's rows as they come: a table that grows, or a JSON object a line.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use logmill_processor::QueryEvent;
use serde_json::value::RawValue;
use unicode_width::UnicodeWidthStr;

use crate::output::{self, Format};

/// The table waits for so many rows, or for a pause, and takes its widths from those.
const FIRST_ROWS: usize = 500;
const REJECTIONS_SHOWN: u64 = 5;

/// Set by Ctrl-C in the shell. It ends the query at the node's next word.
pub(super) static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Grid {
    names: Vec<String>,
    is_updating: bool,
    /// The heading and the first rows.
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl Grid {
    fn hold_heading(&mut self) {
        let over_signs = self.is_updating.then(String::new);
        let names = self.names.iter().map(|name| output::escape(name).into_owned());
        self.held.push(over_signs.into_iter().chain(names).collect());
    }

    fn push(&mut self, sign: &str, row: &RawValue) -> Result<()> {
        let values: HashMap<String, &RawValue> = serde_json::from_str(row.get())?;
        let cell = |name: &String| match values.get(name).map_or("null", |value| value.get()) {
            "null" => "NULL".to_owned(),
            json => {
                output::escape(&serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())).into_owned()
            }
        };
        let sign = self.is_updating.then(|| sign.to_owned());
        self.held.push(sign.into_iter().chain(self.names.iter().map(cell)).collect());
        if self.widths.is_empty() && self.held.len() < FIRST_ROWS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.widths.resize(self.names.len() + usize::from(self.is_updating), 0);
        for (column, width) in self.widths.iter_mut().enumerate() {
            *width = self.held.iter().map(|row| row[column].width()).fold(*width, usize::max);
        }
        self.held.drain(..).try_for_each(|row| {
            let cells = row
                .iter()
                .zip(&self.widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
            output::line(String::from_iter(cells).trim_end())
        })
    }
}

pub(super) fn print(events: impl Iterator<Item = Result<QueryEvent>>, format: Format) -> Result<()> {
    let (mut grid, mut rejected) = (Grid::default(), 0);
    for event in events {
        match event? {
            _ if IS_INTERRUPTED.load(Ordering::Relaxed) => return grid.flush(),
            QueryEvent::Start { columns, updating, notices } => {
                notices.iter().for_each(|notice| output::notice(notice));
                grid.names = columns.into_iter().map(|column| column.name).collect();
                grid.is_updating = updating;
                if format == Format::Table {
                    grid.hold_heading();
                }
            }
            QueryEvent::Insert(row) if format == Format::Json && !grid.is_updating => output::json(&row)?,
            change @ (QueryEvent::Insert(_) | QueryEvent::Retract(_)) if format == Format::Json => {
                output::json(&change)?
            }
            QueryEvent::Insert(row) => grid.push("+", &row)?,
            QueryEvent::Retract(row) => grid.push("-", &row)?,
            QueryEvent::Rejected { cause, topic, partition, offset } => {
                rejected += 1;
                let place = topic
                    .zip(partition.zip(offset))
                    .map(|(topic, (index, at))| format!("offset {at} of {topic}/{index}"));
                match rejected {
                    ..REJECTIONS_SHOWN => output::notice(&format!(
                        "{} is left out: {cause}",
                        place.as_deref().unwrap_or("a row")
                    )),
                    REJECTIONS_SHOWN => output::notice("more are left out, and not listed"),
                    _ => {}
                }
            }
            QueryEvent::Progress { .. } if grid.held.len() > 1 => grid.flush()?,
            QueryEvent::Progress { .. } => output::ensure_open()?,
            QueryEvent::End {} => return grid.flush(),
            QueryEvent::Error(cause) => {
                grid.flush()?;
                bail!("the query has failed: {cause}");
            }
        }
    }
    grid.flush()?;
    bail!("the node ended the query before its end")
}
