//! The job as a module sees it during one call of the operator: which event is next, and what becomes of each.

use arrow::array::{AsArray, BinaryArray};
use arrow::datatypes::{Int32Type, Int64Type, TimestampMillisecondType};
use logmill_protocol::batch::Payload;
use logmill_wasm::{Clock, Event, Failure, Host, Request};

use super::{Effects, keyed};
use crate::fault::Fault;
use crate::operator::{Context, FINAL_WATERMARK, Rejection, Rows, Verdict};
use crate::output::Appended;
use crate::state::Timer;

/// The rows of a batch that have not been given to the module.
pub(super) struct Cursor<'a> {
    batch: Option<Batch<'a>>,
    next: usize,
}

#[derive(Clone, Copy)]
struct Batch<'a> {
    rows: &'a Rows,
    payloads: &'a BinaryArray,
    timestamps: &'a [i64],
    partitions: &'a [i32],
    offsets: &'a [i64],
}

#[derive(Clone, Copy)]
enum Due<'a> {
    Record(Batch<'a>, usize),
    Timer(Clock),
}

pub(super) struct Turn<'a, 'b> {
    effects: &'a mut Effects,
    context: &'a mut Context<'b>,
    cursor: Cursor<'a>,
    current: Option<Due<'a>>,
    /// An event that a new instance is to try once more.
    again: Option<Due<'a>>,
    timer: Timer,
    timer_payload: Vec<u8>,
    /// What went wrong in the job, and so is no fault of the module's.
    fault: Option<Fault>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(rows: Option<&'a Rows>) -> Self {
        let batch = rows.map(|rows| Batch {
            rows,
            payloads: rows.batch.column(0).as_binary(),
            timestamps: rows.batch.column(1).as_primitive::<TimestampMillisecondType>().values(),
            partitions: rows.batch.column(2).as_primitive::<Int32Type>().values(),
            offsets: rows.batch.column(3).as_primitive::<Int64Type>().values(),
        });
        Self { batch, next: 0 }
    }
}

impl<'a, 'b> Turn<'a, 'b> {
    pub(super) fn new(effects: &'a mut Effects, cursor: Cursor<'a>, context: &'a mut Context<'b>) -> Self {
        Self {
            effects,
            context,
            cursor,
            current: None,
            again: None,
            timer: Timer::default(),
            timer_payload: Vec::new(),
            fault: None,
        }
    }

    pub(super) fn has_more(&self) -> bool {
        self.again.or_else(|| self.due()).is_some()
    }

    /// As it would be before a row, had every record come in a batch of its own.
    #[inline]
    fn watermark_before(&self, row: usize) -> i64 {
        match self.cursor.batch {
            Some(Batch { rows, .. }) => self.context.progress_watermark(rows, row.min(rows.len() - 1)),
            None => self.context.watermark(),
        }
    }

    #[inline]
    fn due(&self) -> Option<Due<'a>> {
        let (keyed, row) = (&self.effects.keyed, self.cursor.next);
        if keyed.next_ms(Clock::Processing).is_some_and(|time_ms| time_ms <= self.context.now_ms) {
            Some(Due::Timer(Clock::Processing))
        } else if keyed.next_ms(Clock::Event).is_some_and(|time_ms| time_ms <= self.watermark_before(row)) {
            Some(Due::Timer(Clock::Event))
        } else {
            self.cursor.batch.filter(|batch| row < batch.rows.len()).map(|batch| Due::Record(batch, row))
        }
    }

    #[inline]
    fn step(&mut self) -> Result<bool, Fault> {
        if let Some(done) = self.current.take() {
            self.finish(done)?;
        }
        self.current = self.again.take();
        if self.current.is_some() {
            return Ok(true);
        }
        self.current = self.due();
        match self.current {
            Some(Due::Record(..)) => self.cursor.next += 1,
            Some(Due::Timer(clock)) => {
                self.effects.keyed.pop(clock, &mut self.timer)?;
                self.timer_payload.clear();
                Payload { key: Some(&self.timer.key), value: Some(&self.timer.detail), ..Payload::default() }
                    .put(&mut self.timer_payload);
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    fn finish(&mut self, done: Due) -> Result<(), Fault> {
        let (partition, timestamp_ms) = match done {
            Due::Record(batch, row) => (Some(batch.partitions[row]), batch.timestamps[row]),
            // A drain fires timers early, and a topic refuses records from the future.
            Due::Timer(_) => (None, self.timer.time_ms.min(self.context.now_ms)),
        };
        let Effects { keyed, staged, health, .. } = self.effects;
        match staged.append(
            partition,
            Some(timestamp_ms).filter(|time_ms| *time_ms >= 0),
            self.context.output,
        )? {
            Appended::Yes => {
                staged.clear();
                keyed.keep();
                health.note_success()
            }
            Appended::Refused(reason) => self.discard().and_then(|()| self.reject(done, reason)),
        }
    }

    /// The instance has ended.
    pub(super) fn recover(&mut self, failure: Failure) -> Result<(), Fault> {
        self.fault.take().map_or(Ok(()), Err)?;
        self.context.check_watchdog()?;
        self.effects.logs.end_line();
        self.discard()?;
        match self.current.take() {
            None => {
                Err(Fault::Fatal(format!("the module fails before it reads a record: {}", failure.cause)))
            }
            Some(due) if failure.may_be_a_leak => {
                self.again = Some(due);
                Ok(())
            }
            Some(due) => self.reject(due, failure.cause),
        }
    }

    fn discard(&mut self) -> Result<(), Fault> {
        self.effects.staged.clear();
        self.effects.keyed.undo()
    }

    #[cold]
    fn reject(&mut self, failed: Due, cause: String) -> Result<(), Fault> {
        self.effects.health.note_failure(&cause)?;
        match failed {
            Due::Record(batch, row) => self.context.rejects.push(batch.rows, row, Verdict::DeadLetter, cause),
            Due::Timer(_) => {
                let [key, name] =
                    [&self.timer.key, &self.timer.detail].map(|bytes| String::from_utf8_lossy(bytes));
                let subject = serde_json::json!({"key": key, "timer": name, "time_ms": self.timer.time_ms})
                    .to_string()
                    .into_bytes();
                self.context.rejects.results.push(Rejection { subject, verdict: Verdict::DeadLetter, cause });
            }
        }
        Ok(())
    }
}

/// Ends the instance, and keeps the fault for [`Turn::recover`].
fn shelve(fault: Fault, place: &mut Option<Fault>) -> String {
    place.insert(fault).to_string()
}

impl Host for Turn<'_, '_> {
    fn advance(&mut self) -> Result<bool, String> {
        self.step().map_err(|fault| shelve(fault, &mut self.fault))
    }

    fn event(&self) -> Option<Event<'_>> {
        Some(match self.current? {
            Due::Record(batch, row) => Event {
                payload: batch.payloads.value(row),
                timestamp_ms: batch.timestamps[row],
                offset: batch.offsets[row],
                timer: None,
            },
            Due::Timer(clock) => Event {
                payload: &self.timer_payload,
                timestamp_ms: self.timer.time_ms,
                offset: -1,
                timer: Some(clock),
            },
        })
    }

    fn write(&mut self, record: Payload, topic: Option<&[u8]>, is_by_key: bool) -> Result<(), String> {
        self.current.ok_or("it writes a record")?;
        self.effects.staged.push(record, topic, is_by_key)
    }

    fn ask(&mut self, request: Request) -> Result<Option<&[u8]>, String> {
        let current = self.current.ok_or("it uses state or timers")?;
        keyed::refusal(request).or_else(|| self.effects.keyed.excess()).map_or(Ok(()), Err)?;
        if self.effects.is_keyed {
            let own = self.event().and_then(|event| Payload::parse(event.payload)?.key);
            let (Request::Get { key, .. }
            | Request::Seek { key, .. }
            | Request::Put { key, .. }
            | Request::Timer { key, .. }) = request;
            if own != Some(key) {
                return Err(
                    "the transform is keyed, and used the state or a timer of a key that is not the record's"
                        .into(),
                );
            }
        }
        // Either would have timers fire without end.
        if let (Due::Timer(firing), Request::Timer { clock, time_ms: Some(time_ms), .. }) = (current, request)
        {
            if clock == Clock::Event && self.context.watermark() == FINAL_WATERMARK {
                return Ok(None);
            }
            let floor_ms = match clock {
                _ if clock == firing => self.timer.time_ms,
                Clock::Processing => self.context.now_ms,
                Clock::Event => i64::MIN,
            };
            if time_ms <= floor_ms {
                return Err(format!("a timer set one for {time_ms} ms, which is not after {floor_ms} ms"));
            }
        }
        self.effects.keyed.serve(request, self.context.now_ms).map_err(|fault| shelve(fault, &mut self.fault))
    }

    fn watermark(&self) -> i64 {
        self.watermark_before(if let Some(Due::Record(_, row)) = self.current {
            row
        } else {
            self.cursor.next
        })
    }

    fn now_ms(&self) -> i64 {
        self.context.now_ms
    }

    fn log(&mut self, text: &[u8]) {
        self.effects.logs.take(text, self.context.now_ms);
    }
}
