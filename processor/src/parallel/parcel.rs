//! What one worker sends another. Within a node it is passed as it is; between nodes and on disk it is bytes,
//! with its rows in Arrow's stream format. None of it outlives a round.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::datatypes::{Field, Schema};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::operator::{Rejection, Rows, batch_of};

/// Where in a round something happened. One worker would meet rows in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Moment {
    /// When processing time moved.
    Before,
    /// During a source's batch: the how-manieth of which assignment, and the worker that read it.
    Piece { rank: usize, number: usize, reader: usize },
    /// When the watermarks moved, or at a flush.
    After,
}

/// The fields are in the order in which parcels are taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(super) stage: usize,
    pub(super) moment: Moment,
    pub(super) place: usize,
    pub(super) input: usize,
    pub(super) sender: usize,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(crate) enum Cargo {
    Rows(Consignment),
    /// Groups of an aggregate, to be merged into the receiver's.
    Partials(Bytes),
    /// Rows that were rejected, on their way back to the worker that has their records.
    Rejected(Vec<Rejection<u32>>),
}

/// Rows, with their [`Pace`](crate::operator::Pace).
#[derive(Clone)]
pub(crate) struct Consignment {
    pub(crate) rows: Rows,
    /// For each row, the watermark of its partition just before it.
    pub(crate) watermarks: Option<Int64Array>,
    pub(crate) others: i64,
}

#[derive(Serialize, Deserialize)]
enum Packed {
    /// `has` says which of origins, retractions and watermarks follow the rows' own columns.
    Rows {
        stream: Bytes,
        has: [bool; 3],
        others: i64,
    },
    Partials(Bytes),
    Rejected(Vec<Rejection<u32>>),
}

fn damaged(error: impl std::fmt::Display) -> Fault {
    Fault::Transient(format!("rows were damaged on their way between workers: {error}"))
}

impl Cargo {
    pub(super) fn memory_bytes(&self) -> usize {
        match self {
            Self::Rows(Consignment { rows, .. }) => rows.value_bytes() + rows.len() * 2 * size_of::<i64>(),
            Self::Partials(groups) => groups.len(),
            Self::Rejected(all) => all.iter().map(|each| size_of_val(each) + each.cause.len()).sum(),
        }
    }

    pub(crate) fn pack(self) -> Result<Bytes, Fault> {
        let packed = match self {
            Self::Rows(consignment) => consignment.pack()?,
            Self::Partials(groups) => Packed::Partials(groups),
            Self::Rejected(all) => Packed::Rejected(all),
        };
        postcard::to_stdvec(&packed).map(Bytes::from).map_err(damaged)
    }

    pub(super) fn unpack(bytes: &[u8]) -> Result<Self, Fault> {
        Ok(match postcard::from_bytes(bytes).map_err(damaged)? {
            Packed::Rows { stream, has, others } => Self::Rows(Consignment::unpack(&stream, has, others)?),
            Packed::Partials(groups) => Self::Partials(groups),
            Packed::Rejected(all) => Self::Rejected(all),
        })
    }
}

impl Consignment {
    pub(super) fn slice(&self, start: usize, len: usize) -> Self {
        let watermarks = self.watermarks.as_ref().map(|watermarks| watermarks.slice(start, len));
        Self { rows: self.rows.slice(start, len), watermarks, others: self.others }
    }

    fn pack(self) -> Result<Packed, Fault> {
        let Self { rows: Rows { batch, origins, retractions }, watermarks, others } = self;
        let extras = [
            origins.map(|origins| Arc::new(origins) as ArrayRef),
            retractions.map(|bits| Arc::new(BooleanArray::from(bits)) as ArrayRef),
            watermarks.map(|watermarks| Arc::new(watermarks) as ArrayRef),
        ];
        let has = extras.each_ref().map(Option::is_some);
        let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
        for extra in extras.into_iter().flatten() {
            fields.push(Arc::new(Field::new("", extra.data_type().clone(), false)));
            columns.push(extra);
        }
        let whole = batch_of(Arc::new(Schema::new(fields)), columns, batch.num_rows())?;
        let mut writer = StreamWriter::try_new(Vec::new(), whole.schema_ref())?;
        writer.write(&whole)?;
        Ok(Packed::Rows { stream: writer.into_inner()?.into(), has, others })
    }

    fn unpack(stream: &[u8], has: [bool; 3], others: i64) -> Result<Self, Fault> {
        let read = StreamReader::try_new(stream, None).map_err(damaged)?.next();
        let whole = read.ok_or_else(|| damaged("they are missing"))?.map_err(damaged)?;
        let mut columns = whole.columns().to_vec();
        let [watermarks, retractions, origins] =
            [2, 1, 0].map(|extra| has[extra].then(|| columns.pop()).flatten());
        let schema = Arc::new(Schema::new(&whole.schema().fields()[..columns.len()]));
        let rows = Rows {
            batch: batch_of(schema, columns, whole.num_rows())?,
            origins: origins.map(|origins| origins.as_primitive().clone()),
            retractions: retractions.map(|bits| bits.as_boolean().values().clone()),
        };
        Ok(Self { rows, watermarks: watermarks.map(|watermarks| watermarks.as_primitive().clone()), others })
    }
}
