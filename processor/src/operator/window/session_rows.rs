//! `SESSION` as a table of rows: each waits until its session has closed, and comes out with its bounds.
//!
//! A row is an entry under its key, whose subkey is its wall-clock time and its place among the rows of that
//! time, both as ordered bytes. A session has a timer at or before its last instant, with its start as the
//! detail; one that goes off early is set again.

use arrow::datatypes::SchemaRef;
use logmill_sql::plan;

use super::sessions::{self, Bounds};
use super::{first_due, reject_late};
use crate::encoding::{Columns, ordered, put_integer, unordered};
use crate::fault::Fault;
use crate::operator::{Change, Context, Emitter, Operator, Rows};
use crate::state::wire::{Reader, put_unsigned};
use crate::state::{Maps, Span, Store, Timer, Timers};
use crate::status::WindowDue;

pub(in crate::operator) struct SessionRows {
    plan: plan::SessionRows,
    sessions: Maps,
    rows: Maps,
    timers: Timers,
    emitter: Emitter,
    fired: Timer,
    scratch: Vec<u8>,
}

impl SessionRows {
    pub(in crate::operator) fn new(plan: plan::SessionRows, schema: SchemaRef) -> Self {
        Self {
            plan,
            sessions: Maps::new(0, None),
            rows: Maps::new(1, None),
            timers: Timers::new(2),
            emitter: Emitter::new(schema, false),
            fired: Timer::default(),
            scratch: Vec::new(),
        }
    }

    fn close_up_to(&mut self, watermark: i64, context: &mut Context) -> Result<(), Fault> {
        while self.timers.pop(watermark, &mut self.fired)? {
            let Timer { time_ms, key, detail } = &self.fired;
            let Some(session) = self.sessions.get(key, detail)? else { continue };
            let start_ms = unordered(Reader(detail).array()?);
            let end_ms = start_ms + Reader(session).unsigned()? as i64;
            let due_ms = self.plan.window.last_instant(end_ms);
            if due_ms > *time_ms {
                self.timers.set(due_ms, key, detail)?;
                continue;
            }
            self.scratch.clear();
            [start_ms, end_ms].into_iter().for_each(|bound| put_integer(&mut self.scratch, bound));
            let end = ordered(end_ms);
            let span = Span::ALL.from(detail).before(&end);
            self.rows.scan(key, span, |_, row| {
                self.emitter.push(&[row, &self.scratch], Change::Insert, None, context).map(|()| true)
            })?;
            self.rows.clear(key, span)?;
            self.sessions.remove(key, detail)?;
        }
        Ok(())
    }

    fn keep(&mut self, key: &[u8], wall_ms: i64, row: &[u8]) -> Result<(), Fault> {
        let (time, later, mut place) = (ordered(wall_ms), ordered(wall_ms.saturating_add(1)), 0);
        self.rows.scan(key, Span::ALL.from(&time).before(&later).reversed(), |subkey, _| {
            place = unordered(Reader(&subkey[time.len()..]).array()?) + 1;
            Ok(false)
        })?;
        self.rows.put(key, [time, ordered(place)].as_flattened(), row)
    }
}

impl Operator for SessionRows {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let width = rows.batch.num_columns();
        let rows = context.admit(rows, 0..width)?;
        let (keys, columns) =
            (Columns::of(&rows.batch, self.plan.partition.clone()), Columns::all(&rows.batch));
        let (window, mut key, mut values, mut found) = (self.plan.window, Vec::new(), Vec::new(), Vec::new());
        for (row, &time) in rows.times(self.plan.time_column).values().iter().enumerate() {
            self.close_up_to(context.progress_watermark(&rows, row), context)?;
            let (key, end_ms) = (keys.row(row, &mut key), window.slice(time).last_end);
            let own = Bounds { start_ms: window.start_of(end_ms), end_ms };
            let session = sessions::join(&self.sessions, key, own, true, &mut found)?;
            let (start, due_ms) = (ordered(session.start_ms), window.last_instant(session.end_ms));
            if due_ms <= context.lateness_watermark(&rows, row) {
                reject_late(&window, end_ms, &rows, row, context);
                continue;
            }
            for merged in found.iter().filter(|merged| merged.start_ms != session.start_ms) {
                self.sessions.remove(key, &ordered(merged.start_ms))?;
            }
            if found.first().is_none_or(|first| first.start_ms != session.start_ms) {
                self.timers.set(due_ms, key, &start)?;
            }
            self.scratch.clear();
            put_unsigned(&mut self.scratch, session.end_ms.abs_diff(session.start_ms));
            self.sessions.put(key, &start, &self.scratch)?;
            self.keep(key, own.start_ms, columns.row(row, &mut values))?;
        }
        self.emitter.finish(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![self.sessions.store(), self.rows.store(), self.timers.store()]
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.close_up_to(context.watermark(), context)?;
        self.emitter.finish(context)
    }

    fn next_window(&self) -> Option<WindowDue> {
        first_due(&self.plan.window, &self.timers, 0)
    }
}
