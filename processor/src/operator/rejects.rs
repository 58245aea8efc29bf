//! The rows that drop out of a job, as dead letters or as late.
//!
//! A row remembers the record that it came from, so that a failure anywhere downstream can send that
//! record, as it was written, to the dead-letter topic.

use arrow::array::RecordBatch;
use logmill_sql::plan::{Format, JsonOptions};
use serde::{Deserialize, Serialize};

use super::{Change, Rows};
use crate::format::Encoder;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Verdict {
    DeadLetter,
    Late,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Rejection<T> {
    pub(crate) subject: T,
    pub(crate) verdict: Verdict,
    pub(crate) cause: String,
}

#[derive(Debug, Default)]
pub(crate) struct Rejects {
    /// By origin. A record is listed once for each of its rows that was rejected.
    pub(crate) records: Vec<Rejection<u32>>,
    /// Rows that no single record gave, as JSON.
    pub(crate) results: Vec<Rejection<Vec<u8>>>,
}

impl Rejects {
    /// A retraction is dropped unreported, since the row that it takes back was reported.
    #[cold]
    pub(crate) fn push(&mut self, rows: &Rows, row: usize, verdict: Verdict, cause: String) {
        if rows.change(row) == Change::Retract && verdict == Verdict::DeadLetter {
            return;
        }
        match &rows.origins {
            Some(origins) => self.records.push(Rejection { subject: origins.value(row), verdict, cause }),
            None => self.results.push(Rejection { subject: as_json(&rows.batch, row), verdict, cause }),
        }
    }

    /// Applies `attempt`, which must change nothing, to as many rows as it can take. One bad row fails a
    /// whole batch, so a batch that fails is halved until a single record is left, and that is a dead
    /// letter with all its rows. The results are in the order of the rows.
    pub(crate) fn bisect<T>(&mut self, rows: Rows, attempt: impl Fn(&Rows) -> Result<T, Cause>) -> Vec<T> {
        let (mut results, mut pending) = (Vec::new(), vec![rows]);
        while let Some(rows) = pending.pop() {
            if rows.len() == 0 {
                continue;
            }
            match (attempt(&rows), middle(&rows)) {
                (Ok(result), _) => results.push(result),
                (Err(_), Some(middle)) => {
                    pending.extend([rows.slice(middle, rows.len() - middle), rows.slice(0, middle)]);
                }
                (Err(cause), None) => self.push(&rows, 0, Verdict::DeadLetter, cause.to_string()),
            }
        }
        results
    }
}

/// Why some row of a batch has no result.
pub(crate) type Cause = Box<dyn std::error::Error>;

/// A place near the middle that does not part the rows of one record. Changes are parted all the same: a
/// row must fail by itself, for its retraction to fail exactly when it did.
fn middle(rows: &Rows) -> Option<usize> {
    let half = rows.len() / 2;
    let (Some(origins), None) = (&rows.origins, &rows.retractions) else {
        return (half > 0).then_some(half);
    };
    let (origins, record) = (origins.values(), origins.value(half));
    let bounds = [origins.partition_point(|&o| o < record), origins.partition_point(|&o| o <= record)];
    bounds.into_iter().find(|bound| (1..rows.len()).contains(bound))
}

/// Empty if the row has a type that JSON cannot spell.
fn as_json(batch: &RecordBatch, row: usize) -> Vec<u8> {
    let mut json = Vec::new();
    if let Ok(encoder) = Encoder::new(batch.schema(), &Format::Json(JsonOptions::default()))
        && let Ok(writer) = encoder.bind(batch.columns())
    {
        writer.write_row(row, &mut json);
    }
    json
}
