//! One read over partitions that different nodes lead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use logmill_protocol::ErrorCode;

use super::Fetched;
use crate::cluster::MemberId;
use crate::errand::{PATIENCE_MS, Read, Watch, may_pass};
use crate::node::Node;
use crate::shard::FetchFrom;

type Outcomes = Vec<Result<Fetched, ErrorCode>>;
/// The places in the request of the partitions that each member leads.
type Shares = BTreeMap<MemberId, Vec<usize>>;

pub(super) async fn fetch(
    node: &Arc<Node>,
    from: &[FetchFrom],
    mut wait_ms: u64,
) -> Result<Outcomes, ErrorCode> {
    let deadline_ms = node.clock.now().steady_ms + wait_ms + PATIENCE_MS;
    loop {
        let mut outcomes: Outcomes = vec![Err(ErrorCode::NotLeaderOrFollower); from.len()];
        let mut shares = Shares::new();
        for (place, each) in from.iter().enumerate() {
            match node.await_leader(each.partition, deadline_ms).await {
                Ok(leader) => shares.entry(leader.member).or_default().push(place),
                Err(code) => (outcomes[place], wait_ms) = (Err(code), 0),
            }
        }
        if from.is_empty() {
            shares.insert(node.member, Vec::new());
        }
        let share = |places: &Vec<usize>| Vec::from_iter(places.iter().map(|place| from[*place]));
        // One leader can do the waiting. Of several, each would keep the others' records back.
        let own_wait_ms = if shares.len() == 1 { std::mem::take(&mut wait_ms) } else { 0 };
        let reads = Vec::from_iter(
            shares.iter().map(|(to, places)| node.errand(*to, None, Read(share(places), own_wait_ms))),
        );
        for (places, read) in shares.values().zip(reads) {
            match read.await {
                Ok(read) => places
                    .iter()
                    .zip(read)
                    .for_each(|(place, each)| outcomes[*place] = each.map_err(|code| code.0)),
                Err(code) => places.iter().for_each(|place| outcomes[*place] = Err(code)),
            }
        }

        let is_quiet = |(outcome, from): (&Result<Fetched, _>, &FetchFrom)| {
            outcome.as_ref().is_ok_and(|each| each.next == from.offset)
        };
        if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(|code| may_pass(*code)))
            && node.may_retry(deadline_ms)
        {
            node.pause().await?;
        } else if wait_ms > 0 && outcomes.iter().zip(from).all(is_quiet) {
            let wait_ms = std::mem::take(&mut wait_ms);
            let mut watches = Vec::from_iter(
                shares.iter().map(|(to, places)| node.errand(*to, None, Watch(share(places), wait_ms))),
            );
            let any_has_ended = |context: &mut std::task::Context| {
                if watches.iter_mut().any(|watch| watch.as_mut().poll(context).is_ready()) {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            };
            std::future::poll_fn(any_has_ended).await;
        } else {
            return Ok(outcomes);
        }
    }
}
