//! Interval joins and window joins: a row is held only while a partner can still come.
//!
//! A pair is put out when its second row arrives, and a row that stands alone when it expires, so nothing is
//! ever retracted. A row that is not late finds all its partners, whichever input is read first.
//!
//! A subkey is the row's time and its number. For each input and key, a timer is set no later than the
//! expiry of the first row; its detail is the input.

use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Join, JoinMethod};

use super::arrivals::{self, Arrival, Arrivals};
use super::held::{Entry, Held};
use super::probe::{self, Candidates, Probe};
use super::results::Results;
use super::{LEFT, RIGHT, TIMERS_TAG};
use crate::encoding::{ordered, unordered};
use crate::fault::Fault;
use crate::operator::sequence::{Numbers, Sequence};
use crate::operator::{Change, Context, FINAL_WATERMARK, Operator, Rows};
use crate::state::wire::{Malformed, Reader};
use crate::state::{Span, Store, Timer, Timers};

pub(super) struct Timed {
    plan: Arc<Join>,
    /// For each input, the least and the greatest that a partner's time is after its row's.
    reach_ms: [(i64, i64); 2],
    /// A watermark closes the window whose last instant it is, but other rows may still have its very time.
    grace_ms: i64,
    held: [Held; 2],
    sequence: Sequence,
    timers: Timers,
    results: Results,
}

fn time_of(entry: Entry) -> Result<i64, Malformed> {
    Reader(entry.subkey).array().map(unordered)
}

impl Timed {
    pub(super) fn new(plan: Join, schema: SchemaRef, lower_ms: i64, upper_ms: i64) -> Self {
        Self {
            reach_ms: [(lower_ms, upper_ms), (upper_ms.saturating_neg(), lower_ms.saturating_neg())],
            grace_ms: (plan.method != JoinMethod::Window).into(),
            held: [LEFT, RIGHT].map(|side| Held::new(side, false, None)),
            sequence: Sequence::new(),
            timers: Timers::new(TIMERS_TAG),
            results: Results::new(&plan, schema),
            plan: Arc::new(plan),
        }
    }

    fn has_event_time(&self) -> bool {
        self.plan.inputs[LEFT].time.is_some()
    }

    /// How long after its time a row expires.
    fn life_ms(&self, side: usize) -> i64 {
        self.reach_ms[side].1.saturating_add(self.grace_ms)
    }

    fn expire(&mut self, now_ms: i64, context: &mut Context) -> Result<(), Fault> {
        let mut fired = Timer::default();
        while self.timers.pop(now_ms, &mut fired)? {
            let side = usize::from(Reader(&fired.detail).byte()? != 0);
            let (life_ms, key, mut next) = (self.life_ms(side), &fired.key[..], None);
            self.held[side].scan(key, Span::ALL, |entry| {
                let time_ms = time_of(entry)?;
                if time_ms.saturating_add(life_ms) > now_ms {
                    next = Some(time_ms);
                    return Ok(false);
                }
                self.results.alone(side, entry.row, entry.matches > 0, Change::Insert, context).map(|()| true)
            })?;
            match next {
                Some(time_ms) => {
                    self.held[side].clear(key, Span::ALL.before(&ordered(time_ms)))?;
                    self.timers.set(time_ms.saturating_add(life_ms), key, &fired.detail)?;
                }
                None => self.held[side].clear(key, Span::ALL)?,
            }
        }
        self.results.finish(context)
    }
}

impl Operator for Timed {
    fn process(&mut self, mut rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let (plan, side) = (self.plan.clone(), context.input);
        if let Some(time) = plan.inputs[side].time {
            rows = arrivals::on_time(rows, time, self.grace_ms, context)?;
        }
        let (arrivals, rows) = Arrivals::admit(&plan, rows, context)?;
        let times = match plan.inputs[side].time {
            Some(time) => rows.times(time).values().clone(),
            None => vec![context.now_ms; rows.len()].into(),
        };
        let numbers = self.sequence.take(rows.len())?;
        let mut round = Round { join: self, side, times, numbers };
        if side == RIGHT && round.needs_one_witness() {
            // The next row of the batch must see this one.
            for arrival in arrivals.iter() {
                let Some(key) = arrival.key else { continue };
                if round.join.held[RIGHT].first(key, Span::ALL, time_of)?.is_none() {
                    round.witness(arrival, key)?;
                }
            }
        } else {
            probe::run(&plan, side, &arrivals, &mut round, context)?;
        }
        let now_ms = if self.has_event_time() { context.watermark() } else { context.now_ms };
        self.expire(now_ms, context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        let [left, right] = &mut self.held;
        vec![left.store(), right.store(), self.sequence.store(), self.timers.store()]
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        let watermark = context.watermark();
        if self.has_event_time() || watermark == FINAL_WATERMARK {
            self.expire(watermark, context)
        } else {
            Ok(())
        }
    }

    fn output_watermark(&self, watermark: i64) -> i64 {
        if !self.has_event_time() {
            return watermark;
        }
        watermark.saturating_sub(self.life_ms(LEFT).max(self.life_ms(RIGHT)).max(self.grace_ms))
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        if self.has_event_time() { Ok(()) } else { self.expire(context.now_ms, context) }
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.timers.next_ms().filter(|_| !self.has_event_time())
    }

    fn next_due_ms(&self) -> Option<i64> {
        self.timers.next_ms().filter(|_| self.has_event_time())
    }
}

/// One batch of one input.
struct Round<'a> {
    join: &'a mut Timed,
    side: usize,
    times: ScalarBuffer<i64>,
    numbers: Numbers,
}

impl Round<'_> {
    /// Whether all right rows of a key are as good as the first.
    fn needs_one_witness(&self) -> bool {
        let Join { kind, method, condition, .. } = &*self.join.plan;
        !kind.gives_pairs() && *method == JoinMethod::Window && condition.is_none()
    }

    /// Holds a right row, and marks every left row of its key as matched.
    fn witness(&mut self, arrival: Arrival, key: &[u8]) -> Result<(), Fault> {
        let mut subkeys = Vec::new();
        self.join.held[LEFT].scan(key, Span::ALL, |entry| {
            subkeys.push(Reader(entry.subkey).array::<16>()?);
            Ok(true)
        })?;
        subkeys.iter().try_for_each(|subkey| self.join.held[LEFT].rematch(key, subkey, |_| 1).map(drop))?;
        self.hold(arrival, key, false)
    }

    fn hold(&mut self, arrival: Arrival, key: &[u8], is_matched: bool) -> Result<(), Fault> {
        let (side, time_ms) = (self.side, self.times[arrival.index]);
        if self.join.held[side].first(key, Span::ALL, time_of)?.is_none_or(|first_ms| time_ms < first_ms) {
            let expiry_ms = time_ms.saturating_add(self.join.life_ms(side));
            self.join.timers.set(expiry_ms, key, &[side as u8])?;
        }
        let subkey = self.numbers.timed_subkey(arrival.index, time_ms);
        self.join.held[side]
            .put(key, Entry { matches: is_matched.into(), ..Entry::new(&subkey, arrival.row) })
    }
}

impl Probe for Round<'_> {
    fn candidates(
        &self,
        arrival: Arrival,
        key: &[u8],
        from: &[u8],
        to: &mut Candidates,
    ) -> Result<(), Fault> {
        let (time_ms, (least_ms, greatest_ms)) = (self.times[arrival.index], self.join.reach_ms[self.side]);
        let start = ordered(time_ms.saturating_add(least_ms));
        let end = ordered(time_ms.saturating_add(greatest_ms).saturating_add(1));
        let span = Span::ALL.from(from.max(&start)).before(&end);
        self.join.held[1 - self.side].scan(key, span, |entry| Ok(to.offer(entry)))
    }

    fn matched(
        &mut self,
        arrival: Arrival,
        key: &[u8],
        partner: Entry,
        context: &mut Context,
    ) -> Result<(), Fault> {
        if partner.matches == 0 && self.join.results.tracks(1 - self.side) {
            self.join.held[1 - self.side].rematch(key, partner.subkey, |_| 1)?;
        }
        self.join.results.pair(self.side, [arrival.row, partner.row], Change::Insert, context)
    }

    fn finished(&mut self, arrival: Arrival, matches: u64, context: &mut Context) -> Result<(), Fault> {
        match arrival.key {
            Some(key) => self.hold(arrival, key, matches > 0),
            None => self.join.results.alone(self.side, arrival.row, false, Change::Insert, context),
        }
    }
}
