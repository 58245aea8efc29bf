//! Puts the rows that several workers sent to one input in an order that an operator may take them in.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use hashbrown::HashMap;
use logmill_sql::plan::OperatorId;

use super::inbox::Sealed;
use super::{Cargo, Consignment};
use crate::encoding::{Columns, RowDecoder};
use crate::fault::Fault;
use crate::operator::{BATCH_BYTES, BATCH_ROWS, Change, NO_WATERMARK, Rows, batch_of};

/// What a row takes in a [`Net`], beside its values.
const NET_ENTRY_BYTES: usize = 128;
/// A [`Net`] may take a worker's budget for state once more, or else this much.
const NET_BYTES_MIN: usize = 256 << 20;

pub(super) type Take<'a> = dyn FnMut(Cargo) -> Result<(), Fault> + 'a;

/// Merges what each sender gave in one moment by the records that the rows came from. It keeps each sender's
/// order, and holds one parcel of each at a time.
pub(super) fn by_origin(mut senders: Vec<VecDeque<Sealed>>, take: &mut Take) -> Result<(), Fault> {
    let mut heads: Vec<Option<Consignment>> = vec![None; senders.len()];
    loop {
        for (head, rest) in heads.iter_mut().zip(&mut senders) {
            while head.is_none()
                && let Some(sealed) = rest.pop_front()
            {
                match sealed.open()? {
                    Cargo::Rows(next) if next.rows.origins.is_some() => *head = Some(next),
                    other => take(other)?,
                }
            }
        }
        let Some(cut) = heads.iter().flatten().filter_map(|head| origins(head).last().copied()).min() else {
            return Ok(());
        };
        let mut parts = Vec::new();
        for head in &mut heads {
            let Some(whole) = head.take() else { continue };
            let (count, len) = (origins(&whole).partition_point(|&origin| origin <= cut), whole.rows.len());
            *head = (count < len).then(|| whole.slice(count, len - count));
            parts.extend((count > 0).then(|| whole.slice(0, count)));
        }
        // The inputs of a union may differ in what their rows carry.
        let kind = |part: &Consignment| (part.watermarks.is_some(), part.rows.retractions.is_some());
        parts.chunk_by(|a, b| kind(a) == kind(b)).try_for_each(|parts| take(Cargo::Rows(merged(parts)?)))?;
    }
}

fn origins(consignment: &Consignment) -> &[u32] {
    consignment.rows.origins.as_ref().map_or(&[], |origins| origins.values())
}

fn merged(parts: &[Consignment]) -> Result<Consignment, Fault> {
    let [first, _, ..] = parts else { return Ok(parts[0].clone()) };
    let places =
        parts.iter().enumerate().flat_map(|(part, each)| (0..each.rows.len()).map(move |row| (part, row)));
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|&(part, row)| origins(&parts[part])[row]);
    let gather = |column: &dyn Fn(&Consignment) -> Option<ArrayRef>| {
        let arrays: Option<Vec<ArrayRef>> = parts.iter().map(column).collect();
        arrays
            .map(|arrays| interleave(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)), &places))
            .transpose()
    };
    let whole = |array: &dyn Array| array.slice(0, array.len());
    let columns = (0..first.rows.batch.num_columns())
        .filter_map(|at| gather(&|part| Some(part.rows.batch.column(at).clone())).transpose());
    let origins = gather(&|part| part.rows.origins.as_ref().map(|origins| whole(origins)))?;
    let retractions =
        gather(&|part| part.rows.retractions.clone().map(|bits| whole(&BooleanArray::from(bits))))?;
    let watermarks = gather(&|part| part.watermarks.as_ref().map(|watermarks| whole(watermarks)))?;
    Ok(Consignment {
        rows: Rows {
            batch: batch_of(first.rows.batch.schema(), columns.collect::<Result<_, _>>()?, places.len())?,
            origins: origins.map(|origins| origins.as_primitive().clone()),
            retractions: retractions.map(|bits| bits.as_boolean().values().clone()),
        },
        watermarks: watermarks.map(|watermarks| watermarks.as_primitive().clone()),
        others: parts.iter().map(|part| part.others).fold(first.others, i64::min),
    })
}

/// What a round's changes add up to.
///
/// When an update moves a row from one key of a join to another, one worker retracts the old result and another
/// inserts the new one, and nothing says which was first. But a round has both, so its sum is a true change: the
/// rows that are gone, and then those that are new.
pub(super) struct Net {
    schema: SchemaRef,
    key_columns: Vec<usize>,
    /// The order in which keys first came.
    keys: HashMap<Vec<u8>, usize, crate::hash::RandomState>,
    /// For each row: its key's place in that order, its own, and its inserts less its retractions.
    rows: HashMap<Vec<u8>, (usize, usize, i64), crate::hash::RandomState>,
    memory_bytes: usize,
}

impl Net {
    pub(super) fn new(schema: SchemaRef, key_columns: Vec<usize>) -> Self {
        Self { schema, key_columns, keys: HashMap::default(), rows: HashMap::default(), memory_bytes: 0 }
    }

    pub(super) fn add(&mut self, rows: &Rows) {
        let (keys, values) =
            (Columns::of(&rows.batch, self.key_columns.iter().copied()), Columns::all(&rows.batch));
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            let (key_count, row_count) = (self.keys.len(), self.rows.len());
            let key_place = *self.keys.entry_ref(keys.row(row, &mut key)).or_insert(key_count);
            let entry = self.rows.entry_ref(values.row(row, &mut value)).or_insert((key_place, row_count, 0));
            entry.2 += if rows.change(row) == Change::Insert { 1 } else { -1 };
            if entry.1 == row_count {
                self.memory_bytes += NET_ENTRY_BYTES + key.len() + value.len();
            }
        }
    }

    pub(super) fn check_size(&self, room_bytes: usize, operator: &OperatorId) -> Result<(), Fault> {
        let limit = room_bytes.max(NET_BYTES_MIN);
        if self.memory_bytes <= limit {
            return Ok(());
        }
        Err(Fault::Fatal(format!(
            "one fetch of records gave {operator} more than {limit} bytes of changes on one worker; raise \
             job.state.memory.bytes, or run the job on one worker"
        )))
    }

    /// Gives each key's retractions, and then its inserts.
    pub(super) fn drain(self, take: &mut Take) -> Result<(), Fault> {
        let mut all = Vec::from_iter(self.rows);
        all.sort_unstable_by_key(|(_, (key_place, place, count))| (*key_place, *count > 0, *place));
        let changes =
            all.iter().flat_map(|(row, (.., count))| (0..count.abs()).map(move |_| (row, *count < 0)));
        let (mut rows, mut bits) = (RowDecoder::new(self.schema), BooleanBufferBuilder::new(0));
        let mut changes = changes.peekable();
        while let Some((row, is_retraction)) = changes.next() {
            rows.push(&[row])?;
            bits.append(is_retraction);
            if rows.len() >= BATCH_ROWS || rows.bytes() >= BATCH_BYTES || changes.peek().is_none() {
                let rows = Rows { batch: rows.finish()?, origins: None, retractions: Some(bits.finish()) };
                take(Cargo::Rows(Consignment { rows, watermarks: None, others: NO_WATERMARK }))?;
            }
        }
        Ok(())
    }
}
