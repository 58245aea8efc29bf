//! EndTxn, versions 0 to 5. Version 5 is transaction version 2: it moves the producer to a new epoch.
//!
//! Unlike Kafka: the answer comes after the markers are committed, not before they are sent, and a
//! retry in the meantime waits with it.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::batch::Outcome;
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::{Api, Call};
use crate::coordinator::transaction::{LAST_EPOCH, NextEpoch, Request, fenced_code};

const BUMPS_EPOCH_FROM: i16 = 5;

impl Api for EndTxnRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn serve(self, call: &Call) -> EndTxnResponse {
        let response = EndTxnResponse::default();
        match end(self, call).await {
            Ok(next) if call.version >= BUMPS_EPOCH_FROM => {
                response.with_producer_id(next.id.0.into()).with_producer_epoch(next.epoch.0)
            }
            Ok(_) => response,
            Err(code) => response.with_error_code(fenced_code(code, call.version >= 2).code()),
        }
    }
}

async fn end(request: EndTxnRequest, call: &Call) -> Result<Producer, ErrorCode> {
    call.check_transaction(&request.transactional_id)?;
    let producer = Producer::new(request.producer_id.0, request.producer_epoch);
    let next_epoch = if call.version < BUMPS_EPOCH_FROM {
        NextEpoch::Same
    } else if producer.epoch < LAST_EPOCH {
        NextEpoch::Bumped { spare: None }
    } else {
        NextEpoch::Bumped { spare: Some(call.node.next_producer_id().await?) }
    };
    let outcome = if request.committed { Outcome::Commit } else { Outcome::Abort };
    let id = request.transactional_id.as_str();
    let end = |reply| Request::End { transactional_id: id.into(), producer, outcome, next_epoch, reply };
    call.node.ask_transaction(id, end).await?
}
