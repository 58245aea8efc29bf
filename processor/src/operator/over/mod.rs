//! `OVER` windows in the order of time: each row comes out once, with the aggregates of its frame.
//!
//! By event time, rows wait until the watermark moves to their time or beyond. As in Flink, a row that the
//! watermark has reached is late for an unbounded frame, but a bounded one takes any row that is later than
//! its partition's latest. With no aggregates and no partitions, this sorts by time.

mod frames;
mod queue;

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{self, Frame};

use super::idle::Idle;
use super::rank::sort_keys;
use super::{Change, Context, Emitter, FINAL_WATERMARK, Operator, Rows, Verdict};
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::state::wire::Reader;
use crate::state::{Store, Timer};
use frames::Frames;
use queue::Queue;

pub(crate) const PROGRESS_TAG: u8 = 4;

pub(super) struct Over {
    plan: plan::Over,
    frames: Frames,
    queue: Queue,
    /// By the window's own time for a bounded range, and otherwise by processing time.
    idle: Idle,
    /// The rows that share the next results, with room for one more.
    peers: Vec<Timer>,
    results: Vec<u8>,
    emitter: Emitter,
}

impl Over {
    pub(super) fn new(plan: plan::Over, schema: SchemaRef, ttl: Option<Duration>) -> Result<Self, Fault> {
        let patience = match plan.frame {
            // The half is for rows that come behind the watermark.
            Frame::Range(Some(range_ms)) => {
                Some(Duration::from_millis(range_ms as u64 + range_ms as u64 / 2 + 1))
            }
            _ => ttl,
        };
        Ok(Self {
            frames: Frames::new(&plan, &schema)?,
            queue: Queue::new(PROGRESS_TAG - 1),
            idle: Idle::new(5, patience),
            peers: vec![Timer::default()],
            results: Vec::new(),
            emitter: Emitter::new(schema, false),
            plan,
        })
    }

    fn expires_by_watermark(&self) -> bool {
        self.plan.time_column.is_some() && matches!(self.plan.frame, Frame::Range(Some(_)))
    }

    fn expire(&mut self, now_ms: i64) -> Result<(), Fault> {
        while let Some(key) = self.idle.pop(now_ms)? {
            self.frames.clear(key)?;
        }
        Ok(())
    }

    /// Emits rows of one partition that share their results. Each is its kept columns and then its arguments.
    fn emit(
        &mut self,
        (key, time_ms): (&[u8], i64),
        peers: &[&[u8]],
        origin: Option<u32>,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let mut refusals = Vec::new();
        self.frames.open(key)?;
        for (place, row) in peers.iter().enumerate() {
            let mut arguments = Reader(row);
            arguments.encoded(self.plan.kept.len())?;
            refusals.extend(self.frames.add(key, time_ms, arguments.0)?.map(|cause| (place, cause)));
        }
        let shared_cause = self.frames.close(key, time_ms, &mut self.results)?;
        self.idle.touch(key, if self.expires_by_watermark() { time_ms } else { context.now_ms })?;
        let mut refusals = refusals.into_iter().peekable();
        for (place, row) in peers.iter().enumerate() {
            let parts = [Reader(row).encoded(self.plan.kept.len())?, &self.results];
            match refusals.next_if(|(at, _)| *at == place).map(|(_, cause)| cause).or(shared_cause.clone()) {
                Some(cause) => self.emitter.reject(&parts, cause, context)?,
                None => self.emitter.push(&parts, Change::Insert, origin, context)?,
            }
        }
        Ok(())
    }

    /// Emits the waiting rows up to a watermark, if it has moved.
    fn release(&mut self, watermark: i64, context: &mut Context) -> Result<(), Fault> {
        if watermark <= self.queue.released_ms {
            return Ok(());
        }
        self.queue.released_ms = watermark;
        let mut peers = std::mem::take(&mut self.peers);
        let mut has_more = self.queue.pop(&mut peers[0])?;
        while has_more {
            let mut count = 0;
            while count == 0 || has_more && self.are_peers(&peers[0], &peers[count])? {
                count += 1;
                peers.resize_with(peers.len().max(count + 1), Timer::default);
                has_more = self.queue.pop(&mut peers[count])?;
            }
            let place = (&peers[0].key[..], peers[0].time_ms);
            if count == 1 {
                self.emit(place, &[queue::parts(&peers[0])?.1], None, context)?;
            } else {
                let rows = peers[..count].iter().map(|peer| Ok(queue::parts(peer)?.1));
                self.emit(place, &rows.collect::<Result<Vec<_>, Fault>>()?, None, context)?;
            }
            peers.swap(0, count);
        }
        peers.truncate(2);
        self.peers = peers;
        if self.expires_by_watermark() { self.expire(watermark) } else { Ok(()) }
    }

    fn are_peers(&self, a: &Timer, b: &Timer) -> Result<bool, Fault> {
        let is_range = matches!(self.plan.frame, Frame::Range(_));
        Ok(is_range && (a.time_ms, &a.key, queue::parts(a)?.0) == (b.time_ms, &b.key, queue::parts(b)?.0))
    }

    fn is_late(&mut self, key: &[u8], time_ms: i64, watermark: i64) -> Result<bool, Fault> {
        let is_sort = self.plan.aggregates.is_empty();
        Ok(if time_ms > watermark {
            false
        } else if watermark == FINAL_WATERMARK || !self.plan.frame.is_bounded() && !is_sort {
            true
        } else {
            self.frames.latest_ms(key)?.is_some_and(|latest_ms| time_ms <= latest_ms)
        })
    }
}

impl Operator for Over {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        let key_columns = self.plan.keys.iter().map(|key| key.column);
        let columns = self.plan.kept.iter().copied().chain(self.frames.aggregator.argument_columns());
        let sorted = self.plan.then_by.iter().map(|sort| sort.key.column);
        let rows = context.admit(rows, key_columns.clone().chain(columns.clone()).chain(sorted))?;
        let (keys, values) = (Columns::of(&rows.batch, key_columns), Columns::of(&rows.batch, columns));
        let (mut key, mut scratch, mut sort_key) = (Vec::new(), Vec::new(), Vec::new());
        let Some(time_column) = self.plan.time_column else {
            for row in 0..rows.len() {
                let place = (keys.row(row, &mut key), context.now_ms);
                self.emit(place, &[values.row(row, &mut scratch)], rows.origin(row), context)?;
            }
            return self.emitter.finish(context);
        };
        let times = rows.times(time_column);
        let order = sort_keys(&rows.batch, &self.plan.then_by);
        self.queue.begin()?;
        for (row, &time_ms) in times.values().iter().enumerate() {
            self.release(context.progress_watermark(&rows, row), context)?;
            let watermark = context.lateness_watermark(&rows, row).max(self.queue.released_ms);
            if self.is_late(keys.row(row, &mut key), time_ms, watermark)? {
                let cause = "the rows up to its time had already been put in order";
                context.rejects.push(&rows, row, Verdict::Late, cause.into());
                continue;
            }
            sort_key.clear();
            order.encode(row, &mut sort_key);
            self.queue.push(time_ms, &key, &sort_key, values.row(row, &mut scratch))?;
        }
        self.queue.end()?;
        self.emitter.finish(context)
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), Fault> {
        self.queue.begin()?;
        if self.plan.time_column.is_some() && context.watermark() > self.queue.released_ms {
            self.release(context.watermark(), context)?;
            self.queue.end()?;
        }
        self.emitter.finish(context)
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        self.frames.stores().into_iter().chain(self.queue.stores()).chain(self.idle.stores()).collect()
    }

    fn tick(&mut self, context: &mut Context) -> Result<(), Fault> {
        if self.expires_by_watermark() { Ok(()) } else { self.expire(context.now_ms) }
    }

    fn next_tick_ms(&self) -> Option<i64> {
        self.idle.next_ms().filter(|_| !self.expires_by_watermark())
    }
}
