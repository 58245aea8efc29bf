//! Any aggregate in `TUMBLE`, `HOP` and `CUMULATE` windows, by slices. It also takes retractions.
//!
//! A row updates one slice of its key, and a window is merged from its slices when it closes. An entry's
//! subkey is the ends of the slice's last and first windows, as ordered bytes. Its value is the number of its
//! rows, as a signed varint, then its totals. Each key has a timer for its next window, whose end is the detail.

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Slice, WindowAggregate, WindowKind};

use super::results::{Results, aggregator};
use super::{admit, first_due, reach_ms, reject_late, slice_of};
use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::operator::aggregate::{Aggregator, Totals};
use crate::operator::{Change, Context, Operator, Rows, Verdict};
use crate::state::wire::{Malformed, Reader, put_signed};
use crate::state::{Maps, Span, Store, Timer, Timers};
use crate::status::WindowDue;

const SLICES: u8 = 1;
const TIMERS: u8 = 2;
const COLLECTIONS: u8 = 3;

pub(super) struct Sliced {
    plan: WindowAggregate,
    aggregator: Aggregator,
    slices: Maps,
    timers: Timers,
    results: Results,
    /// Rows often come in runs of one key and slice, so the last one's group stays loaded.
    held: Group,
    other: Group,
    fired: Timer,
    scratch: Vec<u8>,
}

/// One key's rows in one slice.
#[derive(Default)]
struct Group {
    /// The key, then the subkey. It is also the group's name to the aggregator.
    name: Vec<u8>,
    key_bytes: usize,
    rows: i64,
    totals: Totals,
    is_changed: bool,
}

pub(super) fn subkey(slice: Slice) -> [u8; 16] {
    let mut subkey = [0; 16];
    subkey[..8].copy_from_slice(&ordered(slice.last_end));
    subkey[8..].copy_from_slice(&ordered(slice.first_end));
    subkey
}

pub(super) fn read_subkey(subkey: &mut Reader) -> Result<Slice, Malformed> {
    Ok(Slice { last_end: unordered(subkey.array()?), first_end: unordered(subkey.array()?) })
}

impl Group {
    fn is_of(&self, key: &[u8], slice: Slice) -> bool {
        self.is_changed && self.name.split_at(self.key_bytes) == (key, &subkey(slice)[..])
    }

    /// With no slice, it is an empty group that is never stored.
    fn load(
        &mut self,
        key: &[u8],
        slice: Option<Slice>,
        slices: &mut Maps,
        aggregator: &mut Aggregator,
    ) -> Result<(), Fault> {
        key.clone_into(&mut self.name);
        self.name.extend(slice.map(subkey).into_iter().flatten());
        self.key_bytes = key.len();
        let mut stored = Reader(slices.get(key, &self.name[key.len()..])?.unwrap_or(&[0]));
        self.rows = stored.signed()?;
        aggregator.load(&self.name, stored.0, &mut self.totals)
    }

    fn save(
        &mut self,
        slices: &mut Maps,
        aggregator: &mut Aggregator,
        value: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if !std::mem::take(&mut self.is_changed) {
            return Ok(());
        }
        if self.rows == 0 {
            return self.remove(slices, aggregator);
        }
        value.clear();
        put_signed(value, self.rows);
        aggregator.save(&self.totals, value);
        let (key, subkey) = self.name.split_at(self.key_bytes);
        slices.put(key, subkey, value)
    }

    fn remove(&self, slices: &mut Maps, aggregator: &mut Aggregator) -> Result<(), Fault> {
        let (key, subkey) = self.name.split_at(self.key_bytes);
        slices.remove(key, subkey)?;
        aggregator.clear(&self.name)
    }
}

impl Sliced {
    pub(super) fn new(plan: WindowAggregate, schema: SchemaRef) -> Result<Self, Fault> {
        Ok(Self {
            aggregator: aggregator(&plan, &schema, COLLECTIONS)?,
            slices: Maps::new(SLICES, None),
            timers: Timers::new(TIMERS),
            results: Results::new(schema, false),
            plan,
            held: Group::default(),
            other: Group::default(),
            fired: Timer::default(),
            scratch: Vec::new(),
        })
    }

    fn release(&mut self) -> Result<(), Fault> {
        self.held.save(&mut self.slices, &mut self.aggregator, &mut self.scratch)
    }

    fn set_timer(&mut self, key: &[u8], end_ms: i64) -> Result<(), Fault> {
        self.timers.set(self.plan.window.last_instant(end_ms), key, &ordered(end_ms))
    }

    fn close_up_to(&mut self, watermark: i64, context: &mut Context) -> Result<(), Fault> {
        let mut fired = std::mem::take(&mut self.fired);
        while self.timers.pop(watermark, &mut fired)? {
            self.release()?;
            self.close(&fired.key, unordered(Reader(&fired.detail).array()?), context)?;
        }
        self.fired = fired;
        Ok(())
    }

    /// Emits one key's window, and forgets the slices that no later window needs.
    fn close(&mut self, key: &[u8], end_ms: i64, context: &mut Context) -> Result<(), Fault> {
        let (window, mut parts) = (self.plan.window, Vec::new());
        let beyond = ordered(end_ms.saturating_add(reach_ms(&self.plan) + 1));
        self.slices.scan(key, Span::ALL.from(&ordered(end_ms)).before(&beyond), |subkey, _| {
            parts.extend(Some(read_subkey(&mut Reader(subkey))?).filter(|slice| slice.first_end <= end_ms));
            Ok(true)
        })?;
        let Some(&last) = parts.last() else { return Ok(()) };
        // Every later window of a `CUMULATE` holds all of this one, so its slices can become one. A retraction
        // has to find the slice that its row went to, though.
        let folds = matches!(window.kind, WindowKind::Cumulate { .. }) && !self.plan.takes_updates;
        let base = (folds || parts.len() == 1).then_some(parts[0]);
        let Self { held, other, slices, aggregator, .. } = self;
        held.load(key, base, slices, aggregator)?;
        for &part in &parts[usize::from(base.is_some())..] {
            other.load(key, Some(part), slices, aggregator)?;
            aggregator.merge(&held.name, &mut held.totals, &other.name, &other.totals)?;
            held.rows += other.rows;
            held.is_changed = folds;
            if folds || part.last_end == end_ms {
                other.remove(slices, aggregator)?;
            }
        }
        let bounds = [window.start_of(end_ms), end_ms, window.time_of(end_ms)];
        self.results.begin(bounds, aggregator, &held.name, &held.totals)?;
        self.results.push(key, context)?;
        if base.is_none_or(|base| base.last_end == end_ms) {
            held.is_changed = false;
            held.remove(slices, aggregator)?;
        }
        self.release()?;
        if last.last_end > end_ms { self.set_timer(key, end_ms + window.step_ms()) } else { Ok(()) }
    }
}

impl Operator for Sliced {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let (rows, keys, arguments) = admit(&self.plan, &self.aggregator, rows, context)?;
        let (window, mut key, mut values) = (self.plan.window, Vec::new(), Vec::new());
        for (row, &time) in rows.times(self.plan.time_column).values().iter().enumerate() {
            let whole = slice_of(&self.plan, time);
            if whole.is_empty() {
                continue;
            }
            let Some(open) = window.open_part(whole, context.lateness_watermark(&rows, row)) else {
                reject_late(&window, whole.last_end, &rows, row, context);
                continue;
            };
            // A retraction goes to the slice of its row, so the windows that it has missed must close first.
            let slice = if self.plan.takes_updates { whole } else { open };
            if slice != open {
                self.close_up_to(context.progress_watermark(&rows, row), context)?;
            }
            let (key, values) = (keys.row(row, &mut key), arguments.row(row, &mut values));
            if !self.held.is_of(key, slice) {
                self.release()?;
                self.held.load(key, Some(slice), &mut self.slices, &mut self.aggregator)?;
                self.held.is_changed = true;
            }
            let change = rows.change(row);
            if !self.plan.takes_updates
                && let Some(cause) = self.aggregator.refusal(&self.held.totals, values)
            {
                context.rejects.push(&rows, row, Verdict::DeadLetter, cause);
                continue;
            }
            match (self.held.rows, change) {
                // Its row came before the job's start.
                (0, Change::Retract) => continue,
                (0, Change::Insert) => self.set_timer(key, open.first_end)?,
                _ => {}
            }
            self.held.rows += if change == Change::Insert { 1 } else { -1 };
            self.aggregator.apply(&self.held.name, &mut self.held.totals, values, change)?;
        }
        self.release()?;
        self.results.emitter.finish(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        vec![self.slices.store(), self.timers.store(), self.aggregator.store()]
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.close_up_to(context.watermark(), context)?;
        self.results.emitter.finish(context)
    }

    fn next_window(&self) -> Option<WindowDue> {
        first_due(&self.plan.window, &self.timers, 0)
    }
}
