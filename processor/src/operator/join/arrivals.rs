//! The rows that reach a join, encoded as it stores and compares them.

use std::ops::Range;

use arrow::array::{AsArray, BooleanArray};
use logmill_sql::plan::Join;

use crate::encoding::Columns;
use crate::fault::Fault;
use crate::operator::{Change, Context, Rows, Verdict};

#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    /// Its place among the [`Arrivals`].
    pub(super) index: usize,
    /// `None` if a NULL in it keeps the row from matching anything.
    pub(super) key: Option<&'a [u8]>,
    /// The carried columns.
    pub(super) row: &'a [u8],
    pub(super) change: Change,
}

#[derive(Default)]
pub(super) struct Arrivals {
    bytes: Vec<u8>,
    items: Vec<Item>,
}

struct Item {
    key: Option<Range<usize>>,
    row: Range<usize>,
    change: Change,
}

impl Arrivals {
    /// Rows that are too large to keep become dead letters. Gives the rest, also as they came.
    pub(super) fn admit(plan: &Join, rows: Rows, context: &mut Context) -> Result<(Self, Rows), Fault> {
        let input = &plan.inputs[context.input];
        let rows = context.admit(rows, input.keys.iter().chain(&input.carried).copied())?;
        Ok((Self::of(plan, context.input, &rows), rows))
    }

    pub(super) fn of(plan: &Join, side: usize, rows: &Rows) -> Self {
        let input = &plan.inputs[side];
        let strict = input.keys.iter().zip(&plan.nulls_match).filter(|(_, nulls_match)| !**nulls_match);
        let strict = Columns::of(&rows.batch, strict.map(|(column, _)| *column));
        let keys = Columns::of(&rows.batch, input.keys.iter().copied());
        let carried = Columns::of(&rows.batch, input.carried.iter().copied());
        let mut bytes = Vec::new();
        let item = |row| {
            let start = bytes.len();
            keys.encode(row, &mut bytes);
            let middle = bytes.len();
            carried.encode(row, &mut bytes);
            let key = (!strict.has_null(row)).then_some(start..middle);
            Item { key, row: middle..bytes.len(), change: rows.change(row) }
        };
        let items = (0..rows.len()).map(item).collect();
        Self { bytes, items }
    }

    pub(super) fn push(&mut self, key: Option<&[u8]>, row: &[u8], change: Change) {
        let mut append = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        self.items.push(Item { key: key.map(&mut append), row: append(row), change });
    }

    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Arrival<'_> {
        let Item { key, row, change } = &self.items[index];
        let key = key.clone().map(|key| &self.bytes[key]);
        Arrival { index, key, row: &self.bytes[row.clone()], change: *change }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Arrival<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

pub(super) fn is_deleted(rows: &Rows, deleted: Option<usize>, row: usize) -> bool {
    deleted.is_some_and(|column| rows.batch.column(column).as_boolean().value(row))
}

/// Sets aside as late each new row whose time, plus `grace_ms`, its watermark has reached.
pub(in crate::operator) fn on_time(
    rows: Rows,
    time: usize,
    grace_ms: i64,
    context: &mut Context,
) -> Result<Rows, Fault> {
    let times = rows.times(time).values();
    let is_late = |row: &usize| {
        times[*row].saturating_add(grace_ms) <= context.lateness_watermark(&rows, *row)
            && rows.change(*row) == Change::Insert
    };
    let late = Vec::from_iter((0..rows.len()).filter(is_late));
    if late.is_empty() {
        return Ok(rows);
    }
    let mut keep = vec![true; rows.len()];
    for row in late {
        keep[row] = false;
        let cause = "the watermark has passed the row, so the rows that it could match may be gone";
        context.rejects.push(&rows, row, Verdict::Late, cause.to_owned());
    }
    Ok(rows.filter(&BooleanArray::from(keep))?)
}
