//! Kafka's record batch, version 2, read in place.
//!
//! A batch is a 61-byte header and its records, which may be compressed as one block. The checksum
//! covers everything from the attributes on, so the base offset and leader epoch can be stamped
//! without touching it.

mod builder;
mod codec;
mod committed;
mod control;
mod copy;
mod record;
mod rewrite;
mod stamp;
mod validate;
pub(crate) mod varint;

pub use builder::{BatchBuilder, BatchProducer};
pub use codec::{Codec, DECOMPRESSED_BYTES_MAX};
pub use committed::{AbortedTransaction, CommittedFilter};
pub use control::{Marker, Outcome};
pub use copy::stand_ins;
pub use record::{Header, Headers, Payload, Record, Records};
pub use stamp::{Stamp, TimeStamp};
pub use validate::{Rules, check_record_sizes, validate};

use crate::ErrorCode;
use crate::ids::{LeaderEpoch, Offset, Producer};

pub const HEADER_BYTES: usize = 61;
/// The base offset and the length, which the length itself leaves out.
const PREFIX_BYTES: usize = 12;
const MAGIC: u8 = 2;

/// Where each header field starts.
mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CHECKSUM: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const RECORD_COUNT: usize = 57;
}

mod flag {
    pub const CODEC: i16 = 0x07;
    pub const LOG_APPEND_TIME: i16 = 0x08;
    pub const TRANSACTIONAL: i16 = 0x10;
    pub const CONTROL: i16 = 0x20;
    pub const DELETE_HORIZON: i16 = 0x40;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch ends before its stated length")]
    Truncated,
    #[error("the batch's length is less than a header")]
    BadLength,
    #[error("the batch has format version {0}; only version 2 is served")]
    BadMagic(u8),
    #[error("the batch does not match its checksum")]
    BadChecksum,
    #[error("the batch has {bytes} bytes, and max.message.bytes is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("there is no compression codec {0}")]
    UnknownCodec(i16),
    #[error("the records cannot be decompressed: {0}")]
    BadCompression(String),
    #[error("the records decompress to more than {DECOMPRESSED_BYTES_MAX} bytes")]
    DecompressesTooLarge,
    #[error("a record decompresses to {bytes} bytes, and max.decompressed.message.bytes is {limit}")]
    RecordTooLarge { bytes: usize, limit: usize },
    #[error("{0}")]
    Invalid(&'static str),
    #[error("record {index} has no key, which a compacted topic requires")]
    NoKey { index: i32 },
    #[error("record {index} has timestamp {timestamp_ms}, outside the range that the topic allows")]
    BadTimestamp { index: i32, timestamp_ms: i64 },
    #[error("only the broker sets LogAppendTime")]
    StampedByProducer,
}

impl BatchError {
    /// What Kafka answers a producer for this fault.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::BadLength | Self::BadChecksum => ErrorCode::CorruptMessage,
            Self::TooLarge { .. } | Self::DecompressesTooLarge => ErrorCode::MessageTooLarge,
            Self::BadTimestamp { .. } | Self::StampedByProducer => ErrorCode::InvalidTimestamp,
            Self::Truncated
            | Self::BadMagic(_)
            | Self::UnknownCodec(_)
            | Self::BadCompression(_)
            | Self::RecordTooLarge { .. }
            | Self::Invalid(_)
            | Self::NoKey { .. } => ErrorCode::InvalidRecord,
        }
    }
}

/// One whole batch. Only its length and format version have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    header: &'a [u8; HEADER_BYTES],
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the front of `bytes`.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let size = Self::stated_size(bytes)?;
        let bytes = bytes.get(..size).ok_or(BatchError::Truncated)?;
        Ok(Self { header: bytes.first_chunk().ok_or(BatchError::BadLength)?, bytes })
    }

    /// The size of the batch that `bytes` begins, which need not be there whole.
    #[inline]
    pub fn stated_size(bytes: &[u8]) -> Result<usize, BatchError> {
        let start: &[u8; at::CHECKSUM] = bytes.first_chunk().ok_or(BatchError::Truncated)?;
        let length = usize::try_from(i32::from_be_bytes(field(start, at::LENGTH)));
        match (length, start[at::MAGIC]) {
            (Ok(length), MAGIC) if PREFIX_BYTES + length >= HEADER_BYTES => Ok(PREFIX_BYTES + length),
            (_, MAGIC) => Err(BatchError::BadLength),
            (_, other) => Err(BatchError::BadMagic(other)),
        }
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(field(self.header, at::BASE_OFFSET)))
    }

    /// The offset after the batch's last. Compaction leaves it as it is.
    #[inline]
    pub fn end_offset(&self) -> Offset {
        self.base_offset() + (i64::from(self.last_offset_delta()) + 1)
    }

    #[inline]
    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(field(self.header, at::LAST_OFFSET_DELTA))
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(field(self.header, at::LEADER_EPOCH)))
    }

    #[inline]
    pub fn max_timestamp_ms(&self) -> i64 {
        i64::from_be_bytes(field(self.header, at::MAX_TIMESTAMP))
    }

    #[inline]
    pub fn producer(&self) -> Option<Producer> {
        let id = i64::from_be_bytes(field(self.header, at::PRODUCER_ID));
        (id >= 0).then(|| Producer::new(id, i16::from_be_bytes(field(self.header, at::PRODUCER_EPOCH))))
    }

    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(field(self.header, at::BASE_SEQUENCE))
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(field(self.header, at::RECORD_COUNT))
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes() & flag::TRANSACTIONAL != 0
    }

    /// Whether this is a transaction marker, which applications never see.
    pub fn is_control(&self) -> bool {
        self.attributes() & flag::CONTROL != 0
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes() & flag::LOG_APPEND_TIME != 0
    }

    pub fn codec(&self) -> Result<Codec, BatchError> {
        Codec::from_number(self.attributes() & flag::CODEC)
    }

    pub fn verify_checksum(&self) -> Result<(), BatchError> {
        let stated = u32::from_be_bytes(field(self.header, at::CHECKSUM));
        if stated == checksum(self.bytes) { Ok(()) } else { Err(BatchError::BadChecksum) }
    }

    /// The records. Compressed ones are unpacked into `scratch`; others are read where they lie.
    pub fn records<'b>(&self, scratch: &'b mut Vec<u8>) -> Result<Records<'b>, BatchError>
    where
        'a: 'b,
    {
        self.records_within(scratch, DECOMPRESSED_BYTES_MAX)
    }

    fn records_within<'b>(
        &self,
        scratch: &'b mut Vec<u8>,
        bytes_max: usize,
    ) -> Result<Records<'b>, BatchError>
    where
        'a: 'b,
    {
        let body = self.codec()?.decompress(&self.bytes[HEADER_BYTES..], scratch, bytes_max)?;
        Ok(Records::new(self, body))
    }

    #[inline]
    fn attributes(&self) -> i16 {
        i16::from_be_bytes(field(self.header, at::ATTRIBUTES))
    }

    fn base_timestamp_ms(&self) -> i64 {
        i64::from_be_bytes(field(self.header, at::BASE_TIMESTAMP))
    }
}

/// The batches that lie end to end in `bytes`. Stops after the first error.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<Batch<'_>, BatchError>> {
    std::iter::from_fn(move || {
        let next = (!bytes.is_empty()).then(|| Batch::first(bytes))?;
        bytes = next.as_ref().map_or(&[], |batch| &bytes[batch.size()..]);
        Some(next)
    })
}

#[inline]
fn field<const N: usize>(header: &[u8], position: usize) -> [u8; N] {
    header[position..position + N].try_into().expect("the range has N bytes")
}

fn put<const N: usize>(batch: &mut [u8], position: usize, value: [u8; N]) {
    batch[position..position + N].copy_from_slice(&value);
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[at::ATTRIBUTES..])
}

/// Writes the length and the checksum of a batch whose other bytes are final.
fn seal(batch: &mut [u8]) {
    put(batch, at::LENGTH, ((batch.len() - PREFIX_BYTES) as i32).to_be_bytes());
    put(batch, at::CHECKSUM, checksum(batch).to_be_bytes());
}
