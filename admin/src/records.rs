//! A page of a topic's committed records, for the console.

use std::collections::BTreeMap;
use std::ops::Range;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use logmill_broker::{Client, FetchFrom, Interrupt};
use logmill_protocol::batch::{Record, batches};
use logmill_protocol::ids::{Offset, PartitionId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::browse::find;
use crate::refusal::{Reply, blocking};

const PARTITIONS_MAX: usize = 100;
/// Over all partitions, which get equal shares. A tail may give twice as many.
const RECORDS_MAX: usize = 1000;
/// Of each key, value and header. The rest is cut off.
const SHOWN_BYTES_MAX: usize = 16 << 10;
const HEADERS_MAX: usize = 32;
/// A page ends once it shows this much.
const PAGE_BYTES: usize = 8 << 20;
const FETCH_BYTES: usize = 128 << 10;
/// For each partition, most of whose offsets may be markers or aborted.
const FETCHES_MAX: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wanted {
    /// By partition.
    from: BTreeMap<i32, Start>,
    /// Of each partition.
    count: usize,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Start {
    Offset(i64),
    TimeMs(i64),
    /// From this offset, or from later if more than the count would follow.
    Tail(i64),
}

#[derive(Default, Serialize)]
pub(crate) struct Page {
    records: Vec<Value>,
    /// Where to go on, for each partition that has a leader.
    next: BTreeMap<i32, Offset>,
    #[serde(skip)]
    bytes: usize,
}

pub(crate) async fn read(
    State(client): State<Client>,
    Path(name): Path<String>,
    body: Result<Json<Wanted>, JsonRejection>,
) -> Result<Json<Page>, Reply> {
    let Json(Wanted { from, count }) = body?;
    if from.len() > PARTITIONS_MAX {
        return Err(Reply::new(
            StatusCode::BAD_REQUEST,
            format!("a page is of up to {PARTITIONS_MAX} partitions"),
        ));
    }
    blocking(move || {
        let (topic, mut page) = (find(&client, &name)?, Page::default());
        let count = count.min(RECORDS_MAX / from.len().max(1));
        for (id, extent) in client.extents(from.keys().filter_map(|index| topic.partition(*index))) {
            let (start, end) = (extent.bounds.log_start, extent.bounds.last_stable);
            let first = match from[&id.index] {
                Start::Offset(offset) => Offset(offset),
                // A transaction's marker takes an offset too.
                Start::Tail(offset) => Offset(offset.max(end.0 - 2 * count as i64)),
                Start::TimeMs(time_ms) => {
                    client.offset_at_time(id, time_ms.max(0)).map_err(unavailable)?.unwrap_or(end)
                }
            };
            let count = if matches!(from[&id.index], Start::Tail(_)) { 2 * count } else { count };
            let next = page.fill(&client, id, first.max(start).min(end)..end, count)?;
            page.next.insert(id.index, next);
        }
        Ok::<_, Reply>(Json(page))
    })
    .await
}

fn unavailable(cause: impl std::fmt::Display) -> Reply {
    Reply::new(StatusCode::SERVICE_UNAVAILABLE, format!("the records cannot be read: {cause}"))
}

impl Page {
    /// Gives the offset to go on from.
    fn fill(
        &mut self,
        client: &Client,
        partition: PartitionId,
        range: Range<Offset>,
        count: usize,
    ) -> Result<Offset, Reply> {
        let (mut offset, full, mut scratch) = (range.start, self.records.len() + count, Vec::new());
        for _ in 0..FETCHES_MAX {
            if offset >= range.end || self.records.len() == full || self.bytes > PAGE_BYTES {
                break;
            }
            let from = [FetchFrom { partition, offset, bytes_max: FETCH_BYTES }];
            let fetched = client.fetch(&from, 0, &Interrupt::default()).and_then(|mut all| all.remove(0));
            let fetched = fetched.map_err(unavailable)?;
            for batch in fetched.batches.iter().flat_map(|bytes| batches(bytes)) {
                for record in batch.map_err(unavailable)?.records(&mut scratch).map_err(unavailable)? {
                    match record.map_err(unavailable)? {
                        record if record.offset < offset => {}
                        record if self.records.len() == full || self.bytes > PAGE_BYTES => {
                            return Ok(record.offset);
                        }
                        record => self.push(partition.index, &record),
                    }
                }
            }
            offset = fetched.next;
        }
        Ok(offset)
    }

    fn push(&mut self, partition: i32, record: &Record) {
        let headers =
            record.headers.take(HEADERS_MAX).map(|(name, value)| [self.shown(Some(name)), self.shown(value)]);
        let headers = Vec::from_iter(headers);
        let shown = json!({
            "partition": partition,
            "offset": record.offset,
            "timestamp_ms": record.timestamp_ms,
            "key": self.shown(record.key),
            "value": self.shown(record.value),
            "headers": headers,
        });
        self.records.push(shown);
    }

    /// Bytes that are not UTF-8 are spelled as `\xNN`.
    fn shown(&mut self, bytes: Option<&[u8]>) -> Value {
        let Some(bytes) = bytes else { return Value::Null };
        let text = match str::from_utf8(bytes) {
            Ok(text) => text[..text.floor_char_boundary(SHOWN_BYTES_MAX)].to_owned(),
            Err(_) => bytes[..bytes.len().min(SHOWN_BYTES_MAX)].escape_ascii().to_string(),
        };
        self.bytes += text.len();
        json!({"text": text, "bytes": bytes.len(), "is_cut": bytes.len() > SHOWN_BYTES_MAX})
    }
}
