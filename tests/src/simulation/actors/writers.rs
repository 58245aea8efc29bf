//! Records, and the producers that write them outside transactions.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::batch::{BatchBuilder, BatchProducer, Codec};
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use logmill_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use logmill_protocol::{ErrorCode, wire_text};

use crate::history::{Event, Outcome, Write};
use crate::simulation::executor::{chance, draw, now_ms, now_us, pick};
use crate::simulation::kafka::{Kafka, Place, Target, outcome};
use crate::simulation::node::START_MS;

/// The errors that promise that a write will never appear.
const DEFINITE: [ErrorCode; 4] = [
    ErrorCode::NotLeaderOrFollower,
    ErrorCode::NotEnoughReplicas,
    ErrorCode::KafkaStorageError,
    ErrorCode::UnknownTopicId,
];

pub(super) struct Batch {
    bytes: Bytes,
    writes: Vec<Write>,
}

impl Batch {
    pub fn len(&self) -> i32 {
        self.writes.len() as i32
    }
}

impl Kafka {
    /// Its writes are noted as unknown. A record's value is also in a header, for the sake of tombstones.
    pub(super) fn batch(
        &self,
        place: &Place,
        producer: Option<BatchProducer>,
        transaction: Option<u64>,
    ) -> Batch {
        let (mut builder, mut writes) = (BatchBuilder::default(), Vec::new());
        for _ in 0..draw(1..4) {
            let (value, key) = (self.world.serial(), (place.topic == "table").then(|| draw(0..12)));
            let is_tombstone = key.is_some() && chance(0.4);
            let padding = "-".repeat(pick(&[0, 0, 0, 0, 0, 0, 600, 5000]));
            let json = format!(r#"{{"id":{value},"padding":"{padding}"}}"#);
            builder.push(
                START_MS + now_ms() as i64,
                key.map(u64::to_be_bytes).as_ref().map(|key| &key[..]),
                (!is_tombstone).then_some(json.as_bytes()),
                &[(b"id", Some(&value.to_be_bytes()))],
            );
            let (partition, outcome) = (place.to_string(), Outcome::Unknown);
            writes.push(Write {
                value,
                partition,
                outcome,
                offset: None,
                transaction,
                key,
                is_tombstone,
                ended: 0,
            });
        }
        writes.iter().cloned().for_each(|write| self.world.note(Event::Write(write)));
        Batch { bytes: builder.finish(if chance(0.1) { Codec::Lz4 } else { Codec::None }, producer), writes }
    }

    /// One try, which notes what is acknowledged. Versions before 12 are those of old transactions.
    pub(super) async fn produce(
        &mut self,
        place: &Place,
        batches: &[Batch],
        (transactional_id, version): (Option<&str>, i16),
    ) -> Vec<Result<i64, ErrorCode>> {
        let request = |batch: &Batch| {
            let data = PartitionProduceData::default()
                .with_index(place.index)
                .with_records(Some(batch.bytes.clone()));
            let topic = match version {
                13.. => TopicProduceData::default().with_topic_id(place.id),
                _ => TopicProduceData::default().with_name(wire_text(place.topic)),
            };
            let request = ProduceRequest::default()
                .with_acks(-1)
                .with_transactional_id(transactional_id.map(wire_text));
            request.with_topic_data(vec![topic.with_partition_data(vec![data])])
        };
        let (target, requests) =
            (Target::Leader(place.clone()), (batches.iter().map(request).collect(), version));
        let offsets = self.call_all(&target, requests, |answer| {
            let answer = &answer.responses[0].partition_responses[0];
            outcome(answer.error_code).map(|()| answer.base_offset)
        });
        let offsets = offsets.await;
        for (batch, offset) in batches.iter().zip(&offsets) {
            match offset {
                Ok(offset) => self.settle(batch, Outcome::Ok, Some(*offset)),
                Err(code) => self.world.count(&format!("{code:?}")),
            }
        }
        offsets
    }

    fn settle(&self, batch: &Batch, outcome: Outcome, base_offset: Option<i64>) {
        self.world.count(&format!("a write was {outcome:?}"));
        for (write, delta) in batch.writes.iter().cloned().zip(0..) {
            let offset = base_offset.map(|base| base + delta);
            self.world.note(Event::Write(Write { outcome, offset, ended: now_us(), ..write }));
        }
    }

    pub(super) async fn write_once(&mut self, place: &Place) -> bool {
        let batch = [self.batch(place, None, None)];
        let outcome = self.produce(place, &batch, (None, 13)).await[0];
        if outcome.is_err_and(|code| DEFINITE.contains(&code)) {
            self.settle(&batch[0], Outcome::Failed, None);
        }
        outcome.is_ok()
    }

    pub(super) async fn write_plainly(&mut self) {
        while self.goes_on().await {
            self.write_once(&self.any_place()).await;
        }
    }

    /// Tries until it has one.
    pub(super) async fn producer(&mut self, transactional_id: Option<&str>, timeout_ms: i32) -> Producer {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(transactional_id.map(wire_text))
            .with_transaction_timeout_ms(timeout_ms);
        let target = transactional_id.map_or(Target::Any, |id| Target::Transaction(id.to_owned()));
        loop {
            let given = self.call(&target, (request.clone(), 5), |answer| {
                outcome(answer.error_code)
                    .map(|()| Producer::new(answer.producer_id.0, answer.producer_epoch))
            });
            if let Ok(producer) = given.await {
                return producer;
            }
        }
    }

    pub(super) async fn write_idempotently(&mut self) {
        let (producer, mut sequences) = (self.producer(None, 0).await, BTreeMap::new());
        while self.goes_on().await {
            let (place, mut batches) = (self.any_place(), Vec::new());
            let next = sequences.entry(place.clone()).or_insert(0);
            // A partition takes whatever sequence a producer starts with, so the first batch goes alone.
            for _ in 0..if *next == 0 { 1 } else { draw(1..=5) } {
                let writer = BatchProducer { producer, base_sequence: *next, transactional: false };
                *next += batches.push_mut(self.batch(&place, Some(writer), None)).len();
            }
            while !batches.is_empty() {
                let outcomes = self.produce(&place, &batches, (None, 13)).await;
                if outcomes[0].is_err_and(|code| !code.is_retriable()) {
                    return self
                        .world
                        .complain(format!("{place} refuses the next batch of a producer: {outcomes:?}"));
                }
                let mut outcomes = outcomes.iter();
                batches.retain(|_| outcomes.next().unwrap().is_err());
            }
        }
    }
}
