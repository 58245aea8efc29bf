//! Finds the matches of arriving rows, and evaluates the join's condition a batch of pairs at a time.
//!
//! Rows of one input do not add or remove rows of the other, so the candidates of many can be gathered before
//! any is acted on. A row with more candidates than a batch holds takes several rounds. A pair for which the
//! condition fails is no match, and is a dead letter.

use std::ops::Range;

use logmill_sql::plan::Join;

use super::LEFT;
use super::arrivals::{Arrival, Arrivals};
use super::held::Entry;
use crate::encoding::RowDecoder;
use crate::fault::Fault;
use crate::operator::{BATCH_BYTES, BATCH_ROWS, Change, Context, Rows, Verdict, evaluate_condition};

/// What a method does with the arriving rows. It is told of them, and of their matches, in order.
pub(super) trait Probe {
    /// Offers the entries that may match a row, in the order of their subkeys and starting at `from`, for as
    /// long as they are taken.
    fn candidates(&self, arrival: Arrival, key: &[u8], from: &[u8], to: &mut Candidates)
    -> Result<(), Fault>;

    /// `partner.matches` may be out of date.
    fn matched(
        &mut self,
        arrival: Arrival,
        key: &[u8],
        partner: Entry,
        context: &mut Context,
    ) -> Result<(), Fault>;

    /// Comes for every row, after its matches.
    fn finished(&mut self, arrival: Arrival, matches: u64, context: &mut Context) -> Result<(), Fault>;
}

#[derive(Default)]
pub(super) struct Candidates {
    bytes: Vec<u8>,
    items: Vec<Candidate>,
    /// The arrival that entries are being offered for.
    arrival: usize,
    /// The subkey of the entry that found no room.
    refused: Option<Vec<u8>>,
}

struct Candidate {
    arrival: usize,
    subkey: Range<usize>,
    row: Range<usize>,
    copies: u64,
    matches: u64,
    passes: bool,
}

impl Candidates {
    /// False if there is no room. The entry is then asked for again.
    #[inline]
    pub(super) fn offer(&mut self, Entry { subkey, row, copies, matches }: Entry) -> bool {
        if self.items.len() >= BATCH_ROWS || self.bytes.len() >= BATCH_BYTES {
            self.refused = Some(subkey.to_vec());
            return false;
        }
        let mut append = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let (subkey, row) = (append(subkey), append(row));
        self.items.push(Candidate { arrival: self.arrival, subkey, row, copies, matches, passes: true });
        true
    }

    fn entry(&self, Candidate { subkey, row, copies, matches, .. }: &Candidate) -> Entry<'_> {
        let (subkey, row) = (&self.bytes[subkey.clone()], &self.bytes[row.clone()]);
        Entry { subkey, row, copies: *copies, matches: *matches }
    }

    fn judge(
        &mut self,
        plan: &Join,
        side: usize,
        arrivals: &Arrivals,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let Some(condition) = &plan.condition else { return Ok(()) };
        let (mut pairs, mut start) = (RowDecoder::new(plan.pair_schema.clone()), 0);
        for end in 1..=self.items.len() {
            let item = &self.items[end - 1];
            let (own, other) = (arrivals.get(item.arrival).row, self.entry(item).row);
            pairs.push(&if side == LEFT { [own, other] } else { [other, own] })?;
            if end == self.items.len() || pairs.bytes() >= BATCH_BYTES {
                let batch = pairs.finish()?;
                evaluate_condition(condition, &batch, &mut |pair, answer| {
                    let item = &mut self.items[start + pair];
                    item.passes = answer == Ok(true);
                    if let (Err(cause), Change::Insert) = (answer, arrivals.get(item.arrival).change) {
                        let pair = Rows::results(batch.slice(pair, 1));
                        context.rejects.push(&pair, 0, Verdict::DeadLetter, cause);
                    }
                });
                start = end;
            }
        }
        Ok(())
    }
}

pub(super) fn run(
    plan: &Join,
    side: usize,
    arrivals: &Arrivals,
    probe: &mut impl Probe,
    context: &mut Context,
) -> Result<(), Fault> {
    let (mut candidates, mut finished, mut matches) = (Candidates::default(), 0, 0);
    while finished < arrivals.len() {
        let mut from = candidates.refused.take().unwrap_or_default();
        candidates.bytes.clear();
        candidates.items.clear();
        while candidates.arrival < arrivals.len() && candidates.refused.is_none() {
            let arrival = arrivals.get(candidates.arrival);
            if let Some(key) = arrival.key {
                probe.candidates(arrival, key, &from, &mut candidates)?;
            }
            candidates.arrival += usize::from(candidates.refused.is_none());
            from.clear();
        }
        candidates.judge(plan, side, arrivals, context)?;

        let mut passed = candidates.items.iter().filter(|item| item.passes).peekable();
        while finished < arrivals.len() {
            let arrival = arrivals.get(finished);
            while let Some(item) = passed.next_if(|item| item.arrival == finished) {
                probe.matched(arrival, arrival.key.unwrap_or_default(), candidates.entry(item), context)?;
                matches += 1;
            }
            if finished == candidates.arrival {
                break;
            }
            probe.finished(arrival, std::mem::take(&mut matches), context)?;
            finished += 1;
        }
    }
    Ok(())
}
