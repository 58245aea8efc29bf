//! Finds a record by its timestamp: the index says where to begin, and the records from there are read.

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::batch::batches;
use logmill_protocol::ids::{LeaderEpoch, Offset, PartitionId};

use super::{fetch, off_thread};
use crate::node::Node;
use crate::shard::{Fetch, FetchFrom};

/// How much a search by time reads at once.
const SEARCH_BYTES: usize = 256 << 10;

/// A record that a search by time has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TimedOffset {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub leader_epoch: LeaderEpoch,
}

/// The first record whose timestamp is at least `timestamp_ms`.
pub(crate) async fn find_by_time(
    node: &Node,
    partition: PartitionId,
    timestamp_ms: i64,
    committed_only: bool,
) -> Result<Option<TimedOffset>, ErrorCode> {
    let mut from = Offset(0);
    loop {
        let (start, lookup) = node
            .inspect(move |shard| {
                let start = shard.partition(partition)?.state.start.max(from);
                Ok::<_, ErrorCode>((start, shard.storage().time_lookup(partition, timestamp_ms, start)))
            })
            .await??;
        let Some(lookup) = lookup else { return Ok(None) };
        let offset = off_thread(|| lookup.run()).await?.max(start);
        let partitions = vec![(FetchFrom { partition, offset, bytes_max: SEARCH_BYTES }, None)];
        let read = Fetch { partitions, committed_only, bytes_min: 0, bytes_max: SEARCH_BYTES, wait_ms: 0 };
        let records = match fetch(node, read).await?.remove(0) {
            // Retention has moved the start since it was looked up.
            Err(ErrorCode::OffsetOutOfRange) => continue,
            outcome => outcome?.records,
        };
        match off_thread(move || search(&records, offset, timestamp_ms)).await?? {
            Searched::Found(found) => return Ok(Some(found)),
            Searched::Through(end) if end > offset => from = end,
            Searched::Through(_) => return Ok(None),
        }
    }
}

enum Searched {
    Found(TimedOffset),
    Through(Offset),
}

fn search(pieces: &[Bytes], from: Offset, timestamp_ms: i64) -> Result<Searched, ErrorCode> {
    let (mut scratch, mut end) = (Vec::new(), from);
    for batch in pieces.iter().flat_map(|piece| batches(piece).flatten()) {
        if batch.max_timestamp_ms() >= timestamp_ms {
            let mut records = batch.records(&mut scratch).map_err(|error| error.code())?.flatten();
            if let Some(record) =
                records.find(|record| record.offset >= from && record.timestamp_ms >= timestamp_ms)
            {
                let (offset, timestamp_ms) = (record.offset, record.timestamp_ms);
                return Ok(Searched::Found(TimedOffset {
                    offset,
                    timestamp_ms,
                    leader_epoch: batch.leader_epoch(),
                }));
            }
        }
        end = batch.end_offset();
    }
    Ok(Searched::Through(end))
}
