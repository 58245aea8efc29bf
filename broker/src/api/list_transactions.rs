//! ListTransactions, versions 0 to 2. Filters are applied here, away from the shard's thread.
//!
//! Unlike Kafka: a pattern has a size limit.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use logmill_protocol::messages::list_transactions_response::TransactionState;
use logmill_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use logmill_protocol::{ErrorCode, StrBytes, wire_text};
use regex::{Regex, RegexBuilder};

use super::{Api, Call};
use crate::coordinator::transaction::{Listing, Phase, Request};
use crate::security::{Operation, Resource};

const PATTERN_BYTES_MAX: usize = 32 << 10;
const COMPILED_PATTERN_BYTES_MAX: usize = 4 << 20;

impl Api for ListTransactionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=2;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> ListTransactionsResponse {
        let response = ListTransactionsResponse::default();
        list(self, call).await.unwrap_or_else(|code| response.with_error_code(code.code()))
    }
}

async fn list(request: ListTransactionsRequest, call: &Call) -> Result<ListTransactionsResponse, ErrorCode> {
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let pattern = pattern.map(whole_match).transpose()?;
    let states: BTreeSet<&str> = request.state_filters.iter().map(StrBytes::as_str).collect();
    let producer_ids: BTreeSet<i64> = request.producer_id_filters.iter().map(|id| id.0).collect();

    let listings = call.node.ask_all_transactions(|reply| Request::List { reply }).await?;
    let now_ms = call.node.clock.now().wall_ms;
    let is_wanted = |listing: &Listing| {
        (states.is_empty() || states.contains(listing.phase.name()))
            && (producer_ids.is_empty() || producer_ids.contains(&listing.producer_id.0))
            && (request.duration_filter < 0 || now_ms - listing.started_ms > request.duration_filter)
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(&listing.transactional_id))
            && call.may(Operation::Describe, Resource::transactional_id(&listing.transactional_id))
    };
    let listed = listings.into_iter().flatten().filter(is_wanted).map(|listing| {
        TransactionState::default()
            .with_transactional_id(wire_text(&listing.transactional_id))
            .with_producer_id(listing.producer_id.0.into())
            .with_transaction_state(StrBytes::from_static_str(listing.phase.name()))
    });
    let unknown = states.iter().filter(|state| !Phase::NAMES.contains(state)).map(|state| wire_text(state));
    Ok(ListTransactionsResponse::default()
        .with_unknown_state_filters(unknown.collect())
        .with_transaction_states(listed.collect()))
}

fn whole_match(pattern: &str) -> Result<Regex, ErrorCode> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(ErrorCode::InvalidRegularExpression);
    }
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(COMPILED_PATTERN_BYTES_MAX).build();
    // Alone first, or `a)|(b` would be balanced by the group around it.
    compile(pattern)
        .and_then(|_| compile(&format!("^(?:{pattern})$")))
        .map_err(|_| ErrorCode::InvalidRegularExpression)
}
