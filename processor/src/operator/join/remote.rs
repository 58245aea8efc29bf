//! The lookup join with a table in Postgres: each batch of rows asks for the keys that the cache lacks.
//!
//! The cache is not state. It is empty after a restart, and the keys that were read first leave it first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use hashbrown::HashMap;
use logmill_sql::plan::{Cache, Format, Join, JsonOptions, RemoteJoin};

use super::LEFT;
use super::arrivals::{Arrival, Arrivals};
use super::enriched::Enriched;
use super::held::Entry;
use super::probe::Candidates;
use crate::encoding::Columns;
use crate::fault::Fault;
use crate::format::{Decoder, Encoder};
use crate::operator::sequence::Sequence;
use crate::operator::{Change, Context, Operator, Rows, Verdict};
use crate::state::Store;

/// Whatever the cache's limit in keys.
const CACHE_BYTES_MAX: usize = 256 << 20;

/// A key's rows, or why one of them does not fit the columns.
type Found = Result<Vec<Vec<u8>>, String>;

pub(in crate::operator) struct Remote {
    plan: Join,
    place: usize,
    cache: Option<Cache>,
    found: HashMap<Vec<u8>, Found, crate::hash::RandomState>,
    /// Each key of `found`, with when it was read and about what it takes.
    by_age: VecDeque<(i64, usize, Vec<u8>)>,
    bytes: usize,
    decoder: Decoder,
    sequence: Sequence,
    enriched: Enriched,
}

fn by_position<'a>(types: impl Iterator<Item = &'a DataType>) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        types.enumerate().map(|(place, ty)| Field::new(place.to_string(), ty.clone(), true)),
    )))
}

fn json() -> Format {
    Format::Json(JsonOptions { decimal_as_plain_number: true, ..JsonOptions::default() })
}

impl Remote {
    pub(in crate::operator) fn new(
        plan: RemoteJoin,
        place: usize,
        schema: SchemaRef,
        ttl: Option<Duration>,
    ) -> Result<Self, Fault> {
        let RemoteJoin { join, cache, .. } = plan;
        let right = join.pair_schema.fields()[join.inputs[LEFT].carried.len()..]
            .iter()
            .map(|field| field.data_type());
        Ok(Self {
            place,
            cache,
            found: HashMap::default(),
            by_age: VecDeque::new(),
            bytes: 0,
            decoder: Decoder::new(by_position(right), &json())?,
            sequence: Sequence::new(),
            enriched: Enriched::new(&join, schema, ttl),
            plan: join,
        })
    }

    fn evict(&mut self, now_ms: i64) {
        let Cache { keys_max, expiry, .. } =
            self.cache.unwrap_or(Cache { keys_max: 0, expiry: None, keeps_misses: false });
        while let Some((read_ms, ..)) = self.by_age.front()
            && (self.by_age.len() > keys_max
                || self.bytes > CACHE_BYTES_MAX
                || expiry.is_some_and(|expiry| u128::from(now_ms.abs_diff(*read_ms)) >= expiry.as_millis()))
        {
            let (_, bytes, key) = self.by_age.pop_front().expect("it has a first");
            self.found.remove(&key);
            self.bytes -= bytes;
        }
    }

    /// Reads the keys that the cache lacks. Gives those that are known for this batch alone.
    fn ask(&mut self, rows: &Rows, context: &mut Context) -> Result<Vec<Vec<u8>>, Fault> {
        let columns: Vec<ArrayRef> =
            self.plan.inputs[LEFT].keys.iter().map(|key| rows.batch.column(*key).clone()).collect();
        let encoder = Encoder::new(by_position(columns.iter().map(|column| column.data_type())), &json())?;
        let writer = encoder.bind(&columns)?;
        let (mut keys, mut questions) = (Vec::new(), Vec::new());
        for Arrival { index, key, change, .. } in Arrivals::of(&self.plan, LEFT, rows).iter() {
            let Some(key) = key.filter(|key| change == Change::Insert && !self.found.contains_key(*key))
            else {
                continue;
            };
            let mut question = Vec::new();
            writer.write_row(index, &mut question);
            // So a key that comes twice is asked for once.
            self.found.insert(key.to_vec(), Ok(Vec::new()));
            keys.push(key.to_vec());
            questions.push(String::from_utf8_lossy(&question).into_owned());
        }
        let (answers, mut passing) = (context.output.look_up(self.place, &questions)?, Vec::new());
        for (key, answer) in keys.into_iter().zip(answers) {
            let found = self.read(&answer);
            self.found.insert(key.clone(), found);
            if self.cache.is_some_and(|cache| cache.keeps_misses || !answer.is_empty()) {
                let bytes = 128 + 2 * key.len() + answer.iter().map(String::len).sum::<usize>();
                self.bytes += bytes;
                self.by_age.push_back((context.now_ms, bytes, key));
            } else {
                passing.push(key);
            }
        }
        Ok(passing)
    }

    /// Encodes a key's rows, which Postgres gives as JSON.
    fn read(&mut self, answer: &[String]) -> Found {
        let decoded = answer.iter().try_for_each(|row| self.decoder.push(row.as_bytes()));
        // Also after an error, which must leave no row to the next key.
        let batch = self.decoder.finish();
        decoded.map_err(|error| format!("its row in Postgres cannot be read: {error}"))?;
        let (values, mut scratch) = (Columns::all(&batch), Vec::new());
        Ok((0..batch.num_rows()).map(|row| values.row(row, &mut scratch).to_vec()).collect())
    }

    fn reject_unreadable(&self, rows: Rows, context: &mut Context) -> Result<Rows, Fault> {
        let mut keep = vec![true; rows.len()];
        for Arrival { index, key, change, .. } in Arrivals::of(&self.plan, LEFT, &rows).iter() {
            if let (Some(Err(cause)), Change::Insert) = (key.and_then(|key| self.found.get(key)), change) {
                context.rejects.push(&rows, index, Verdict::DeadLetter, cause.clone());
                keep[index] = false;
            }
        }
        Ok(rows.filter(&BooleanArray::from(keep))?)
    }
}

impl Operator for Remote {
    fn process(&mut self, rows: Rows, context: &mut Context) -> Result<(), Fault> {
        self.evict(context.now_ms);
        let passing = self.ask(&rows, context)?;
        let rows = self.reject_unreadable(rows, context)?;
        let (arrivals, rows) = Arrivals::admit(&self.plan, rows, context)?;
        if self.plan.is_updating {
            self.enriched.numbers = self.sequence.take(rows.len())?;
        }
        let found = &self.found;
        // A row's subkey is its place among those of its key.
        let offer = |key: &[u8], from: &[u8], to: &mut Candidates| -> Result<(), Fault> {
            let Some(Ok(partners)) = found.get(key) else { return Ok(()) };
            let first = from.try_into().map_or(0, usize::from_be_bytes);
            for (place, partner) in partners.iter().enumerate().skip(first) {
                if !to.offer(Entry::new(&place.to_be_bytes(), partner)) {
                    break;
                }
            }
            Ok(())
        };
        self.enriched.look_up(&self.plan, &arrivals, &rows, offer, context)?;
        for key in &passing {
            self.found.remove(key);
        }
        Ok(())
    }

    fn stores(&mut self) -> Vec<&mut dyn Store> {
        self.enriched.store().map_or_else(Vec::new, |given| vec![given, self.sequence.store()])
    }
}
