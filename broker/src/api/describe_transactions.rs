//! DescribeTransactions, version 0.
//!
//! Unlike Kafka: partitions of topics that have since been deleted are left out, and an id that is named
//! twice is described once.

use std::ops::RangeInclusive;

use logmill_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use logmill_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};
use logmill_protocol::{StrBytes, wire_text};

use super::admin::distinct;
use super::{Api, Call};
use crate::coordinator::transaction::{Request, Transaction};
use crate::security::{Operation, Resource};

impl Api for DescribeTransactionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=0;
    const BYTES_MAX: usize = 1 << 20;

    async fn serve(self, call: &Call) -> DescribeTransactionsResponse {
        let mut states = Vec::new();
        for id in distinct(self.transactional_ids) {
            let describe = |reply| Request::Describe { transactional_id: id.as_str().into(), reply };
            let found = async {
                call.check(Operation::Describe, Resource::transactional_id(&id))?;
                call.node.ask_transaction(&id, describe).await?
            };
            let state = match found.await {
                Ok(transaction) => described(&transaction, call),
                Err(code) => TransactionState::default().with_error_code(code.code()),
            };
            states.push(state.with_transactional_id(id));
        }
        DescribeTransactionsResponse::default().with_transaction_states(states)
    }
}

fn described(transaction: &Transaction, call: &Call) -> TransactionState {
    let partitions: Vec<_> = transaction.partitions.iter().collect();
    let topics = partitions.chunk_by(|left, right| left.topic == right.topic).filter_map(|partitions| {
        let topic = call
            .node
            .catalog
            .topic_by_id(partitions[0].topic)
            .filter(|topic| call.may_see_topic(&topic.name))?;
        let indexes = partitions.iter().map(|partition| partition.index).collect();
        Some(TopicData::default().with_topic(wire_text(&topic.name)).with_partitions(indexes))
    });
    TransactionState::default()
        .with_transaction_state(StrBytes::from_static_str(transaction.phase.name()))
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_ms)
        .with_producer_id(transaction.producer.id.0.into())
        .with_producer_epoch(transaction.producer.epoch.0)
        .with_topics(topics.collect())
}
