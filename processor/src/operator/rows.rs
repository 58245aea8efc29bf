//! Rows on their way through a job, a batch at a time.

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, TimestampMillisecondArray,
    UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;

use crate::encoding::RowDecoder;
use crate::fault::Fault;

/// The most rows in a batch: few enough that the batch stays in a core's cache between operators.
pub(crate) const BATCH_ROWS: usize = 4096;
/// A batch ends early once its rows take about this much.
pub(crate) const BATCH_BYTES: usize = 8 << 20;

#[derive(Debug, Clone)]
pub(crate) struct Rows {
    pub(crate) batch: RecordBatch,
    /// Each row's record, by its place among the records being processed; never descending. A window's
    /// results have none.
    pub(crate) origins: Option<UInt32Array>,
    /// Which rows take back an earlier, equal row. An update is a retraction and then an insert. Rows of an
    /// updating table always have this, and append-only rows never do.
    pub(crate) retractions: Option<BooleanBuffer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Insert,
    Retract,
}

impl Rows {
    /// Append-only rows that no single record gave.
    pub(super) fn results(batch: RecordBatch) -> Self {
        Self { batch, origins: None, retractions: None }
    }

    /// The one result that the encoded `parts` make end to end.
    pub(super) fn single(schema: &SchemaRef, parts: &[&[u8]]) -> Result<Self, Fault> {
        let mut row = RowDecoder::new(schema.clone());
        row.push(parts)?;
        Ok(Self::results(row.finish()?))
    }

    pub(crate) fn len(&self) -> usize {
        self.batch.num_rows()
    }

    #[inline]
    pub(crate) fn origin(&self, row: usize) -> Option<u32> {
        self.origins.as_ref().map(|origins| origins.value(row))
    }

    #[inline]
    pub(crate) fn change(&self, row: usize) -> Change {
        if self.retractions.as_ref().is_some_and(|bits| bits.value(row)) {
            Change::Retract
        } else {
            Change::Insert
        }
    }

    /// A column that the plan says is a time attribute, or a window's bound.
    pub(super) fn times(&self, column: usize) -> &TimestampMillisecondArray {
        self.batch.column(column).as_primitive()
    }

    /// About how much memory a copy takes.
    pub(crate) fn value_bytes(&self) -> usize {
        self.batch.columns().iter().map(|column| value_bytes(column, 0, self.len())).sum()
    }

    pub(crate) fn slice(&self, start: usize, len: usize) -> Self {
        let origins = self.origins.as_ref().map(|origins| origins.slice(start, len));
        let retractions = self.retractions.as_ref().map(|bits| bits.slice(start, len));
        Self { batch: self.batch.slice(start, len), origins, retractions }
    }

    /// The rows for which `keep` is true.
    pub(crate) fn filter(&self, keep: &BooleanArray) -> Result<Self, ArrowError> {
        let predicate = FilterBuilder::new(keep).optimize().build();
        let columns = self.batch.columns().iter().map(|column| predicate.filter(column));
        let batch = batch_of(self.batch.schema(), columns.collect::<Result<_, _>>()?, predicate.count())?;
        self.picked(batch, |marks| predicate.filter(marks))
    }

    /// The rows of `batch`, with the origins and changes that `pick` takes for them from these rows'.
    pub(crate) fn picked(
        &self,
        batch: RecordBatch,
        pick: impl Fn(&dyn Array) -> Result<ArrayRef, ArrowError>,
    ) -> Result<Self, ArrowError> {
        let origins = self.origins.as_ref().map(|origins| pick(origins)).transpose()?;
        let retractions = self.retractions.clone().map(|bits| pick(&BooleanArray::from(bits))).transpose()?;
        Ok(Self {
            batch,
            origins: origins.map(|origins| origins.as_primitive().clone()),
            retractions: retractions.map(|bits| bits.as_boolean().values().clone()),
        })
    }

    /// The same rows with other columns.
    pub(crate) fn with_columns(
        &self,
        schema: &SchemaRef,
        columns: Vec<ArrayRef>,
    ) -> Result<Self, ArrowError> {
        let batch = batch_of(schema.clone(), columns, self.len())?;
        Ok(Self { batch, origins: self.origins.clone(), retractions: self.retractions.clone() })
    }
}

/// A batch, which may have no columns.
pub(crate) fn batch_of(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

/// About how much memory a copy of the rows `start..end` takes.
pub(super) fn value_bytes(array: &dyn Array, start: usize, end: usize) -> usize {
    let length = |offsets: &[i32]| (offsets[end] - offsets[start]) as usize;
    let within = |offsets: &[i32], child| value_bytes(child, offsets[start] as usize, offsets[end] as usize);
    let content = match array.data_type() {
        DataType::Utf8 => length(array.as_string::<i32>().value_offsets()),
        DataType::Binary => length(array.as_binary::<i32>().value_offsets()),
        DataType::List(_) => within(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
        DataType::Map(..) => within(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| value_bytes(field, start, end)).sum()
        }
        _ => 0,
    };
    content + (end - start) * size_of::<u64>()
}
