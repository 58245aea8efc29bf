//! Turns one partition's records into rows and runs them through the job.
//!
//! Each record is given the watermark that its partition had just before it. Only rows that pass the
//! source's own checks move that watermark, so a record with a wrong clock makes no other late.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::compute::max;
use arrow::datatypes::{SchemaRef, TimestampMillisecondType};
use bytes::Bytes;
use logmill_protocol::batch::Record;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{self, Watermark};

use super::partitions::Position;
use super::records::{Records, Unread};
use crate::engine::Core;
use crate::fault::Fault;
use crate::log::for_each_record;
use crate::operator::{BATCH_ROWS, Graph, Pace, Rejection, Rejects, Rows, Verdict, batch_of, evaluate_all};
use crate::output::Output;
use crate::status::Counts;

/// The rest of the job, as a source sees it.
pub(super) struct Downstream<'a> {
    pub(super) core: &'a mut Core,
    pub(super) output: &'a mut dyn Output,
    /// The least watermark of the source's other partitions.
    pub(super) others: i64,
}

pub(super) struct Reader {
    pub(super) plan: plan::Source,
    /// The source's place in the job's plan.
    pub(super) place: usize,
    schema: SchemaRef,
    pub(super) records: Records,
    /// 0, 1, 2 and so on: the origins of a batch as it is read.
    in_order: UInt32Array,
    record_watermarks: Vec<i64>,
    rejected: Vec<Rejection<Offset>>,
}

impl Reader {
    pub(super) fn new(plan: plan::Source, place: usize, schema: SchemaRef) -> Result<Self, Fault> {
        let records = Records::new(&plan)
            .map_err(|error| Fault::Fatal(format!("table {} cannot be read: {error}", plan.table)))?;
        Ok(Self {
            plan,
            place,
            schema,
            records,
            in_order: UInt32Array::from_iter_values(0..BATCH_ROWS as u32),
            record_watermarks: Vec::new(),
            rejected: Vec::new(),
        })
    }

    /// Reads the records of `batches` that lie between the position and its end. It moves the position's
    /// watermark; moving its offset is for the caller, who knows what else the fetch passed over. So is
    /// diverting the records that were rejected.
    pub(super) fn read(
        &mut self,
        partition: i32,
        batches: &[Bytes],
        position: &mut Position,
        job: &mut Downstream,
    ) -> Result<Vec<Rejection<Offset>>, Fault> {
        let wanted = position.next..position.end.unwrap_or(Offset(i64::MAX));
        for_each_record(batches, |record| {
            if !wanted.contains(&record.offset) {
                return Ok(());
            }
            self.decode(record, &mut job.core.counts);
            if self.records.is_full() {
                self.flush(partition, &mut position.watermark, job)?;
            }
            Ok(())
        })?;
        self.flush(partition, &mut position.watermark, job)?;
        self.records.decoders().try_for_each(|decoder| decoder.check_registry())?;
        Ok(std::mem::take(&mut self.rejected))
    }

    #[inline]
    fn decode(&mut self, record: &Record, counts: &mut Counts) {
        counts.records_in += 1;
        match self.records.push(&self.plan, record) {
            Ok(()) => {}
            Err(Unread::Skipped) => counts.skipped_records += 1,
            Err(Unread::Bad(cause)) => {
                self.rejected.push(Rejection { subject: record.offset, verdict: Verdict::DeadLetter, cause });
            }
        }
    }

    fn flush(&mut self, partition: i32, watermark: &mut i64, job: &mut Downstream) -> Result<(), Fault> {
        let count = self.records.offsets().len();
        if count == 0 {
            return Ok(());
        }
        let batch = self.records.finish(&self.plan, partition)?;
        let mut rejects = Rejects::default();
        self.record_watermarks.resize(count, *watermark);
        let exchange = job.output.exchange();
        let is_alone = exchange.is_none();
        if let Some(exchange) = exchange {
            exchange.begin_piece(self.records.offsets());
        }
        let read = Rows { batch, origins: Some(self.in_order.slice(0, count)), retractions: None };
        for rows in self.table_rows(read, job.core.now_ms, &mut rejects)? {
            for rows in self.stamp(rows, watermark, &mut rejects) {
                let pace = Pace { record_watermarks: &self.record_watermarks, others: job.others };
                job.core.run(job.output, &mut rejects, |graph, around| {
                    graph.push(self.place, rows, pace, around)
                })?;
            }
        }
        // Among several workers, watermarks move once all have read.
        if is_alone {
            job.core.graph.mark(self.place, job.others.min(*watermark), false);
            job.core.run(job.output, &mut rejects, Graph::advance)?;
        }
        self.rejected.extend(rejects.records.into_iter().map(|Rejection { subject, verdict, cause }| {
            Rejection { subject: self.records.offsets()[subject as usize], verdict, cause }
        }));
        self.records.clear();
        Ok(())
    }

    /// The table's rows, less those that fail a constraint, a computed column or the clock.
    fn table_rows(&self, read: Rows, wall_ms: i64, rejects: &mut Rejects) -> Result<Vec<Rows>, Fault> {
        let mut pieces = vec![read];
        for check in &self.plan.checks {
            for piece in std::mem::take(&mut pieces) {
                for (rows, holds) in
                    rejects.bisect(piece, |rows| Ok((rows.clone(), check.condition.evaluate(&rows.batch)?)))
                {
                    pieces.push(require(rows, holds.as_boolean(), &check.message, rejects)?);
                }
            }
        }
        let columns =
            |rows: &Rows| Ok(rows.with_columns(&self.schema, evaluate_all(&self.plan.columns, rows)?)?);
        let pieces: Vec<Rows> = pieces.into_iter().flat_map(|piece| rejects.bisect(piece, columns)).collect();
        match &self.plan.watermark {
            Some(watermark) => {
                pieces.into_iter().map(|rows| on_time(rows, watermark, wall_ms, rejects)).collect()
            }
            None => Ok(pieces),
        }
    }

    /// Notes the watermark before each row, and moves it past them.
    fn stamp(&mut self, rows: Rows, watermark: &mut i64, rejects: &mut Rejects) -> Vec<Rows> {
        // Files come in no order of time, so their watermark waits for the end of the last.
        let (Some(plan), None) = (&self.plan.watermark, &self.plan.folder) else { return vec![rows] };
        let pieces = rejects.bisect(rows, |rows| Ok((rows.clone(), plan.expression.evaluate(&rows.batch)?)));
        for (rows, proposals) in &pieces {
            let origins = rows.origins.as_ref().expect("a source's rows have origins").values();
            for (&origin, proposal) in
                origins.iter().zip(proposals.as_primitive::<TimestampMillisecondType>())
            {
                self.record_watermarks[origin as usize] = *watermark;
                *watermark = proposal.map_or(*watermark, |proposal| proposal.max(*watermark));
            }
        }
        pieces.into_iter().map(|(rows, _)| rows).collect()
    }

    /// The watermark that a row stamped with the node's clock would propose, if the source follows it.
    pub(super) fn clock_watermark(&self, wall_ms: i64) -> Option<i64> {
        let plan = self.plan.watermark.as_ref().filter(|plan| plan.idle_advance)?;
        let mut columns: Vec<ArrayRef> =
            self.schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
        let now = arrow::array::TimestampMillisecondArray::from_value(plan.clock(wall_ms), 1);
        columns[plan.time_column] =
            std::sync::Arc::new(now.with_data_type(columns[plan.time_column].data_type().clone()));
        let proposal = plan.expression.evaluate(&batch_of(self.schema.clone(), columns, 1).ok()?).ok()?;
        max(proposal.as_primitive::<TimestampMillisecondType>())
    }
}

/// Makes dead letters of the rows for which `holds` is false; true and NULL pass.
fn require(rows: Rows, holds: &BooleanArray, cause: &str, rejects: &mut Rejects) -> Result<Rows, Fault> {
    if holds.false_count() == 0 {
        return Ok(rows);
    }
    let keep: BooleanArray = holds.iter().map(|holds| Some(holds != Some(false))).collect();
    for row in (0..keep.len()).filter(|&row| !keep.value(row)) {
        rejects.push(&rows, row, Verdict::DeadLetter, cause.to_owned());
    }
    Ok(rows.filter(&keep)?)
}

fn on_time(rows: Rows, plan: &Watermark, wall_ms: i64, rejects: &mut Rejects) -> Result<Rows, Fault> {
    let times = rows.batch.column(plan.time_column).as_primitive::<TimestampMillisecondType>();
    let limit = plan.clock(wall_ms).saturating_add(plan.max_ahead.as_millis().try_into().unwrap_or(i64::MAX));
    if max(times).is_none_or(|latest| latest <= limit) {
        return Ok(rows);
    }
    let cause = format!(
        "the event time is more than {} s ahead of the node's clock ('scan.watermark.max-ahead')",
        plan.max_ahead.as_secs_f64()
    );
    let holds = BooleanArray::from_unary(times, |time| time <= limit);
    require(rows, &holds, &cause, rejects)
}
