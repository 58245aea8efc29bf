//! InitProducerId, versions 0 to 5.
//!
//! Unlike Kafka: a request that aborts its predecessor's transaction waits for that, and is not told
//! to retry; a fenced producer's request is refused without aborting its successor's transaction.

use std::ops::RangeInclusive;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{Api, Call};
use crate::coordinator::transaction::{Request, fenced_code};
use crate::security::{Operation, Resource};

impl Api for InitProducerIdRequest {
    const SERVED: RangeInclusive<i16> = 0..=5;

    async fn serve(self, call: &Call) -> InitProducerIdResponse {
        let (code, producer) = match init(self, call).await {
            Ok(producer) => (0, producer),
            Err(code) => (fenced_code(code, call.version >= 4).code(), Producer::new(-1, -1)),
        };
        InitProducerIdResponse::default()
            .with_error_code(code)
            .with_producer_id(producer.id.0.into())
            .with_producer_epoch(producer.epoch.0)
    }
}

async fn init(request: InitProducerIdRequest, call: &Call) -> Result<Producer, ErrorCode> {
    match (&request.transactional_id, &call.user) {
        (Some(id), _) => call.check_transaction(id)?,
        (None, Some(user)) if !call.node.may_write_some_topic(user) => {
            call.check(Operation::IdempotentWrite, Resource::CLUSTER)?
        }
        (None, _) => {}
    }
    let expected = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        (id, epoch) => Some(Producer::new(id, epoch)),
    };
    let spare = call.node.next_producer_id().await?;
    let Some(id) = &request.transactional_id else { return Ok(Producer::new(spare.0, 0)) };
    let init = |reply| Request::Init {
        transactional_id: id.as_str().into(),
        timeout_ms: request.transaction_timeout_ms,
        expected,
        spare,
        reply,
    };
    call.node.ask_transaction(id, init).await?
}
