//! Checks a producer's batch, record by record, before anything is written.

use std::ops::RangeInclusive;

use super::{Batch, BatchError, TimeStamp, varint};

/// A record with this timestamp has none.
const NO_TIMESTAMP: i64 = -1;

/// What a topic demands of its batches.
#[derive(Clone, Debug)]
pub struct Rules {
    pub bytes_max: usize,
    /// No more than [`DECOMPRESSED_BYTES_MAX`](super::DECOMPRESSED_BYTES_MAX).
    pub decompressed_bytes_max: usize,
    pub requires_keys: bool,
    pub timestamps_ms: RangeInclusive<i64>,
}

/// Checks that `bytes` is exactly one batch that a client may write, and says what its header's
/// timestamp needs.
pub fn validate(bytes: &[u8], rules: &Rules, scratch: &mut Vec<u8>) -> Result<TimeStamp, BatchError> {
    let batch = Batch::first(bytes)?;
    if batch.size() != bytes.len() {
        return Err(BatchError::Invalid("a partition takes exactly one batch a request"));
    }
    if batch.size() > rules.bytes_max {
        return Err(BatchError::TooLarge { bytes: batch.size(), limit: rules.bytes_max });
    }
    batch.verify_checksum()?;
    check_header(&batch)?;

    let (mut index, mut max_timestamp_ms) = (0, NO_TIMESTAMP);
    for record in batch.records_within(scratch, rules.decompressed_bytes_max)?.into_created() {
        let record = record?;
        if record.offset.0 != i64::from(index) {
            return Err(BatchError::Invalid("the records' offsets do not count up from 0"));
        }
        if rules.requires_keys && record.key.is_none() {
            return Err(BatchError::NoKey { index });
        }
        if !rules.timestamps_ms.contains(&record.timestamp_ms) && record.timestamp_ms != NO_TIMESTAMP {
            return Err(BatchError::BadTimestamp { index, timestamp_ms: record.timestamp_ms });
        }
        if record.headers.into_iter().any(|(name, _)| str::from_utf8(name).is_err()) {
            return Err(BatchError::Invalid("a header's name is not UTF-8"));
        }
        max_timestamp_ms = max_timestamp_ms.max(record.timestamp_ms);
        index += 1;
    }
    if index != batch.record_count() {
        return Err(BatchError::Invalid("the batch does not hold as many records as it states"));
    }
    let stated = batch.max_timestamp_ms() == max_timestamp_ms && !batch.has_log_append_time();
    Ok(if stated { TimeStamp::AsSent } else { TimeStamp::MaxCreateTime(max_timestamp_ms) })
}

/// Checks the size of each of the `records` that [`validate`] has decompressed into its scratch.
pub fn check_record_sizes(mut records: &[u8], limit: usize) -> Result<(), BatchError> {
    while records.len() > limit
        && let Some(Some(record)) = varint::take_nullable(&mut records)
    {
        if record.len() > limit {
            return Err(BatchError::RecordTooLarge { bytes: record.len(), limit });
        }
    }
    Ok(())
}

fn check_header(batch: &Batch<'_>) -> Result<(), BatchError> {
    let fault = if batch.record_count() < 1 {
        "the batch holds no records"
    } else if batch.last_offset_delta() != batch.record_count() - 1 {
        "the batch's last offset does not agree with its record count"
    } else if batch.is_control() {
        "only the broker writes transaction markers"
    } else if batch.base_offset().0 != 0 {
        "a producer's batch has base offset 0"
    } else if batch.producer().is_some_and(|producer| batch.base_sequence() < 0 || producer.epoch.0 < 0) {
        "a batch with a producer id needs an epoch and a sequence"
    } else if batch.is_transactional() && batch.producer().is_none() {
        "a transactional batch needs a producer id"
    } else {
        return Ok(());
    };
    Err(BatchError::Invalid(fault))
}
