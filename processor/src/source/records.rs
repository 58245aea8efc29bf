//! Gathers records into a read batch: the columns of their values, keys and envelopes, side by side.
//!
//! A record gives one row; a Debezium update may give two. A record that cannot be read gives none.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use logmill_protocol::batch::Record;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::{self, Changes, Format, JsonOptions};

use super::metadata::Envelopes;
use crate::fault::Fault;
use crate::format::{Decoder, Message, TypeError};
use crate::operator::{BATCH_BYTES, BATCH_ROWS, batch_of};

pub(super) struct Records {
    value: Decoder,
    key: Option<Decoder>,
    /// Of a Debezium message's own fields.
    message: Option<Decoder>,
    envelopes: Envelopes,
    bytes: usize,
}

/// Why a record gives no row.
pub(super) enum Unread {
    /// It is a tombstone or a comment, or the table ignores what it cannot parse.
    Skipped,
    Bad(String),
}

impl Records {
    pub(super) fn new(plan: &plan::Source) -> Result<Self, TypeError> {
        let json = |schema: &SchemaRef| Decoder::new(schema.clone(), &Format::Json(JsonOptions::default()));
        let message = match &plan.changes {
            Changes::Debezium(debezium) => {
                Some(&debezium.message_schema).filter(|schema| !schema.fields().is_empty())
            }
            _ => None,
        };
        Ok(Self {
            value: Decoder::new(plan.value_schema.clone(), &plan.format)?,
            key: plan.key.as_ref().map(|key| Decoder::new(key.schema.clone(), &key.format)).transpose()?,
            message: message.map(json).transpose()?,
            envelopes: Envelopes::new(&plan.metadata),
            bytes: 0,
        })
    }

    /// The record that each row came from.
    pub(super) fn offsets(&self) -> &[Offset] {
        &self.envelopes.offsets
    }

    /// Whether another record might not fit.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        // Avro and Protobuf can take far more when they are decoded than on the wire.
        let has_grown = self.value.is_full() || self.key.as_ref().is_some_and(Decoder::is_full);
        has_grown
            || self.offsets().len() + 2 > BATCH_ROWS
            || self.bytes + self.envelopes.bytes() >= BATCH_BYTES
    }

    #[inline]
    pub(super) fn push(&mut self, plan: &plan::Source, record: &Record) -> Result<(), Unread> {
        let rows = self.offsets().len();
        let flags = |is_deleted: bool| [is_deleted, !is_deleted];
        let decoded = match (&plan.changes, record.value) {
            (Changes::Upserts, value) => self.decode(plan, record, value).map(|()| flags(value.is_none())),
            (_, None) => return Err(Unread::Skipped),
            (Changes::None, Some(value)) if self.value.is_comment(value) => return Err(Unread::Skipped),
            (Changes::None, value) => self.decode(plan, record, value).map(|()| flags(false)),
            (Changes::Debezium(debezium), Some(value)) => self.decode_message(plan, debezium, record, value),
        };
        let [deletes, adds] =
            decoded.inspect_err(|_| self.decoders().for_each(|decoder| decoder.truncate(rows)))?;
        if deletes {
            self.envelopes.push(record, true);
        }
        if adds {
            self.envelopes.push(record, false);
        }
        Ok(())
    }

    #[inline(always)]
    fn decode(&mut self, plan: &plan::Source, record: &Record, value: Option<&[u8]>) -> Result<(), Unread> {
        self.value.push_optional(value).map_err(|error| unread(&plan.format, error))?;
        if let Some((decoder, key)) = self.key.as_mut().zip(plan.key.as_ref()) {
            decoder
                .push_optional(record.key)
                .map_err(|error| unread(&key.format, format_args!("in the key: {error}")))?;
            self.bytes += record.key.map_or(0, <[u8]>::len);
        }
        self.bytes += value.map_or(0, <[u8]>::len);
        Ok(())
    }

    /// Says whether there was a row to delete, and whether there was one to add.
    fn decode_message(
        &mut self,
        plan: &plan::Source,
        options: &plan::Debezium,
        record: &Record,
        value: &[u8],
    ) -> Result<[bool; 2], Unread> {
        let message = Message::parse(value, options).map_err(|error| unread(&plan.format, error))?;
        let rows = [message.deleted, message.added];
        for row in rows.into_iter().flatten() {
            self.decode(plan, record, Some(row))?;
            if let Some(decoder) = &mut self.message {
                decoder.push(message.payload).map_err(|error| unread(&plan.format, error))?;
                self.bytes += message.payload.len();
            }
        }
        Ok(rows.map(|row| row.is_some()))
    }

    pub(super) fn decoders(&mut self) -> impl Iterator<Item = &mut Decoder> {
        std::iter::once(&mut self.value).chain(&mut self.key).chain(&mut self.message)
    }

    /// Takes the rows. Their [`Self::offsets`] stay until [`Self::clear`].
    pub(super) fn finish(&mut self, plan: &plan::Source, partition: i32) -> Result<RecordBatch, Fault> {
        let mut columns: Vec<_> =
            self.decoders().flat_map(|decoder| decoder.finish().columns().to_vec()).collect();
        for (&metadata, field) in plan.metadata.iter().zip(&plan.read_schema.fields()[columns.len()..]) {
            columns.push(self.envelopes.column(metadata, field.data_type(), &plan.topic, partition)?);
        }
        Ok(batch_of(plan.read_schema.clone(), columns, self.offsets().len())?)
    }

    pub(super) fn clear(&mut self) {
        self.envelopes.clear();
        self.bytes = 0;
    }
}

#[cold]
fn unread(format: &Format, cause: impl ToString) -> Unread {
    if format.ignores_parse_errors() { Unread::Skipped } else { Unread::Bad(cause.to_string()) }
}
