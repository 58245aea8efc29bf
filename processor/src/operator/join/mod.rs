//! Joins. Each method keeps rows in its own way; all of them find matches through [`probe`].
//!
//! | method | keeps | until |
//! |---|---|---|
//! | [`regular`] | both inputs | they are retracted, or their time to live ends |
//! | [`timed`] | both inputs | no partner can still come |
//! | [`temporal`] | left rows; the right's versions | the watermark passes them; a newer version holds |
//! | [`lookup`] | the right input | its rows are replaced or deleted |
//! | [`remote`] | a cache of rows from Postgres | they expire, or it is full |
//!
//! Which of two rows completes a pair depends on the order of reading, so a result has no origin, and one
//! that fails later is reported by itself. Only a lookup's results belong to the left row's record.

mod arrivals;
mod enriched;
mod held;
mod lookup;
mod probe;
mod regular;
mod remote;
mod results;
mod temporal;
mod timed;

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Join, JoinMethod};

use super::Operator;
pub(super) use arrivals::on_time;
pub(super) use remote::Remote;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The tags of stores. The rows of an input have its number, and the sequence has 2.
const TIMERS_TAG: u8 = 3;
const GIVEN_TAG: u8 = 4;
const KEYS_TAG: u8 = 5;

pub(super) fn build(plan: Join, schema: SchemaRef, ttl: Option<Duration>) -> Box<dyn Operator> {
    match plan.method.clone() {
        JoinMethod::Regular => Box::new(regular::Regular::new(plan, schema, ttl)),
        JoinMethod::Interval { lower_ms, upper_ms } => {
            Box::new(timed::Timed::new(plan, schema, lower_ms, upper_ms))
        }
        JoinMethod::Window => Box::new(timed::Timed::new(plan, schema, 0, 0)),
        JoinMethod::Temporal { deleted } => Box::new(temporal::Temporal::new(plan, schema, ttl, deleted)),
        JoinMethod::Lookup { upserts } => Box::new(lookup::Lookup::new(plan, schema, ttl, upserts)),
    }
}
