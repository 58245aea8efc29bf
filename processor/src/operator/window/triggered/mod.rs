//! Aggregates with an entry for each key and whole window: sessions, and every window under `EMIT`.
//!
//! Without `EMIT` the rules are Flink's, and with it Beam's. They differ at the edges:
//!
//! | | Flink | Beam |
//! |---|---|---|
//! | a window is due when the watermark reaches | its last instant | its end |
//! | two sessions that only touch | merge | stay apart |
//! | a row is late by | the session that it would join | the session that it would make alone |
//!
//! Timers fire before the first row that comes after their time, so no result depends on batching.

mod entry;
mod panes;

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use entry::{Entry, Form};
use logmill_sql::plan::{Emit, Every, WindowAggregate, WindowKind};

use super::results::{Results, aggregator};
use super::sessions::{self, Bounds};
use super::{admit, first_due, reach_ms, reject_late, slice_of};
use crate::encoding::ordered;
use crate::fault::Fault;
use crate::operator::aggregate::Aggregator;
use crate::operator::{Change, Context, Operator, Rows, Verdict};
use crate::state::{Maps, Store, Timer, Timers};
use crate::status::WindowDue;

const ENTRIES: u8 = 4;
const EVENT_TIMERS: u8 = 5;
const CLOCK_TIMERS: u8 = 6;
const COLLECTIONS: u8 = 7;

/// What a query without `EMIT` asks for.
const ONCE: Emit =
    Emit { early: None, late: Every::Rows(1), lateness_ms: 0, is_discarding: false, retracts: false };

pub(super) struct Triggered {
    plan: WindowAggregate,
    emit: Emit,
    /// How long a key of the global window outlives its last row.
    ttl: Option<Duration>,
    form: Form,
    aggregator: Aggregator,
    entries: Maps,
    /// An entry has one at or before the time that it is next due or expires. The detail is its subkey.
    event_timers: Timers,
    /// One at each entry's deadline, with its subkey as the detail; and with no detail, for a time to live.
    clock_timers: Timers,
    results: Results,
    /// The entry at hand.
    entry: Entry,
    other: Entry,
    found: Vec<Bounds>,
    fired: Timer,
    scratch: Vec<u8>,
}

/// One input row.
struct Arrival<'a> {
    rows: &'a Rows,
    row: usize,
    key: &'a [u8],
    arguments: &'a [u8],
    /// Timers have fired up to here.
    progress: i64,
}

impl Triggered {
    pub(super) fn new(
        plan: WindowAggregate,
        schema: SchemaRef,
        ttl: Option<Duration>,
    ) -> Result<Self, Fault> {
        let emit = plan.emit.unwrap_or(ONCE);
        Ok(Self {
            ttl: ttl.filter(|_| plan.window.kind == WindowKind::Global),
            form: Form { is_session: plan.merges_sessions(), has_trigger: plan.emit.is_some() },
            aggregator: aggregator(&plan, &schema, COLLECTIONS)?,
            entries: Maps::new(ENTRIES, None),
            event_timers: Timers::new(EVENT_TIMERS),
            clock_timers: Timers::new(CLOCK_TIMERS),
            results: Results::new(schema, emit.retracts),
            plan,
            emit,
            entry: Entry::default(),
            other: Entry::default(),
            found: Vec::new(),
            fired: Timer::default(),
            scratch: Vec::new(),
        })
    }

    /// How long after its last instant a window is due.
    fn delay_ms(&self) -> i64 {
        self.form.has_trigger.into()
    }

    fn due_ms(&self, bounds: Bounds) -> i64 {
        self.plan.window.last_instant(bounds.end_ms).saturating_add(self.delay_ms())
    }

    fn expiry_ms(&self, bounds: Bounds) -> i64 {
        self.due_ms(bounds).saturating_add(self.emit.lateness_ms)
    }

    /// The subkey of the entry at hand.
    fn subkey(&self) -> [u8; 8] {
        ordered(self.form.id(self.entry.bounds))
    }

    /// False if there is no such entry.
    fn load(&mut self, key: &[u8], id: i64) -> Result<bool, Fault> {
        let Some(stored) = self.entries.get(key, &ordered(id))? else { return Ok(false) };
        self.entry.read(self.form, (key, id), stored, &mut self.aggregator).map(|()| true)
    }

    fn save(&mut self, key: &[u8]) -> Result<(), Fault> {
        let subkey = self.subkey();
        self.entries.put(key, &subkey, self.entry.write(self.form, &self.aggregator, &mut self.scratch))
    }

    /// Sets the event timer of the entry at hand.
    fn watch(&mut self, key: &[u8], watermark: i64) -> Result<(), Fault> {
        let bounds = self.entry.bounds;
        let time_ms = Some(self.due_ms(bounds)).filter(|&due_ms| due_ms > watermark);
        self.event_timers.set(time_ms.unwrap_or_else(|| self.expiry_ms(bounds)), key, &self.subkey())
    }

    /// True if the row would make the entry at hand overflow, and so is a dead letter.
    fn refuses(&self, arrival: &Arrival, context: &mut Context) -> bool {
        let Some(cause) = self.aggregator.refusal(&self.entry.totals, arrival.arguments) else {
            return false;
        };
        context.rejects.push(arrival.rows, arrival.row, Verdict::DeadLetter, cause);
        true
    }

    fn add_to_windows(
        &mut self,
        arrival: &Arrival,
        time_ms: i64,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let (window, whole) = (self.plan.window, slice_of(&self.plan, time_ms));
        if whole.is_empty() {
            return Ok(());
        }
        let watermark = context.lateness_watermark(arrival.rows, arrival.row);
        let horizon = watermark.saturating_sub(self.emit.lateness_ms + self.delay_ms());
        let Some(open) = window.open_part(whole, horizon) else {
            reject_late(&window, whole.last_end, arrival.rows, arrival.row, context);
            return Ok(());
        };
        for end_ms in window.ends(open) {
            if !self.load(arrival.key, end_ms)? {
                let bounds = Bounds { start_ms: window.start_of(end_ms), end_ms };
                self.entry.create(self.form, arrival.key, bounds, &mut self.aggregator)?;
                self.watch(arrival.key, arrival.progress)?;
            // Where windows overlap, the row may be in others already; then the pane is the dead letter.
            } else if reach_ms(&self.plan) == 0 && self.refuses(arrival, context) {
                return Ok(());
            }
            self.add(arrival, context)?;
        }
        Ok(())
    }

    fn add_to_session(
        &mut self,
        arrival: &Arrival,
        time_ms: i64,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let (window, key, is_flinks) = (self.plan.window, arrival.key, !self.form.has_trigger);
        let end_ms = window.slice(time_ms).last_end;
        let own = Bounds { start_ms: window.start_of(end_ms), end_ms };
        let session = sessions::join(&self.entries, key, own, is_flinks, &mut self.found)?;
        let watermark = context.lateness_watermark(arrival.rows, arrival.row);
        if self.expiry_ms(if is_flinks { session } else { own }) <= watermark {
            reject_late(&window, end_ms, arrival.rows, arrival.row, context);
            return Ok(());
        }
        let Some(&first) = self.found.first() else {
            self.entry.create(self.form, key, session, &mut self.aggregator)?;
            self.watch(key, arrival.progress)?;
            return self.add(arrival, context);
        };
        self.load(key, first.start_ms)?;
        if self.refuses(arrival, context) {
            return Ok(());
        }
        let is_open = self.due_ms(session) > arrival.progress;
        // A session that only grows at its end keeps its subkey and its timers.
        if self.found.len() > 1 || first.start_ms != session.start_ms || is_open && self.entry.trigger.is_late
        {
            self.merge(key, session, is_open)?;
            self.watch(key, arrival.progress)?;
        }
        if first != session {
            (self.entry.bounds, self.entry.trigger.index) = (session, 0);
        }
        self.add(arrival, context)
    }

    /// Makes one session of those that were found. The first of them is the entry at hand.
    fn merge(&mut self, key: &[u8], session: Bounds, is_open: bool) -> Result<(), Fault> {
        for place in 0..self.found.len() {
            let (id, subkey) = (self.found[place].start_ms, ordered(self.found[place].start_ms));
            if place > 0 {
                let stored = self.entries.get(key, &subkey)?.expect("the session was just found");
                self.other.read(self.form, (key, id), stored, &mut self.aggregator)?;
            }
            let trigger = if place > 0 { &mut self.other.trigger } else { &mut self.entry.trigger };
            if let Some(deadline_ms) = trigger.deadline_ms {
                self.clock_timers.cancel(deadline_ms, key, &subkey)?;
            }
            if is_open && trigger.is_late {
                trigger.reopen();
            }
            if place > 0 {
                let Self { entry, other, aggregator, .. } = self;
                entry.trigger.merge(&other.trigger);
                aggregator.merge(&entry.group, &mut entry.totals, &other.group, &other.totals)?;
                aggregator.clear(&other.group)?;
            }
            self.entries.remove(key, &subkey)?;
        }
        self.entry.bounds = session;
        let (deadline_ms, subkey) = (self.entry.trigger.deadline_ms, self.subkey());
        deadline_ms.map_or(Ok(()), |deadline_ms| self.clock_timers.set(deadline_ms, key, &subkey))
    }

    /// Adds a row to the entry at hand, and saves that.
    fn add(&mut self, arrival: &Arrival, context: &mut Context) -> Result<(), Fault> {
        let Entry { group, totals, .. } = &mut self.entry;
        self.aggregator.apply(group, totals, arrival.arguments, Change::Insert)?;
        if self.form.has_trigger {
            self.count_row(arrival.key, arrival.progress, context)?;
        }
        self.save(arrival.key)
    }
}

impl Operator for Triggered {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let (rows, keys, arguments) = admit(&self.plan, &self.aggregator, rows, context)?;
        let (mut key, mut values) = (Vec::new(), Vec::new());
        for (row, &time_ms) in rows.times(self.plan.time_column).values().iter().enumerate() {
            let progress = context.progress_watermark(&rows, row);
            if self.event_timers.next_ms().is_some_and(|next_ms| next_ms <= progress) {
                self.follow_watermark(progress, context)?;
            }
            let (key, arguments) = (keys.row(row, &mut key), arguments.row(row, &mut values));
            let arrival = Arrival { rows: &rows, row, key, arguments, progress };
            if self.form.is_session {
                self.add_to_session(&arrival, time_ms, context)?;
            } else {
                self.add_to_windows(&arrival, time_ms, context)?;
            }
        }
        self.results.emitter.finish(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![
            self.entries.store(),
            self.event_timers.store(),
            self.clock_timers.store(),
            self.aggregator.store(),
        ]
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.follow_watermark(context.watermark(), context)?;
        self.results.emitter.finish(context)
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.follow_clock(context)?;
        self.results.emitter.finish(context)
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.clock_timers.next_ms()
    }

    fn next_window(&self) -> Option<WindowDue> {
        first_due(&self.plan.window, &self.event_timers, self.delay_ms())
    }
}
