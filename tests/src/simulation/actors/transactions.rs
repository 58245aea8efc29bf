//! Transactions over several partitions and a group's offset. After any doubt a producer starts afresh.

use std::collections::BTreeMap;

use logmill_protocol::batch::BatchProducer;
use logmill_protocol::ids::Producer;
use logmill_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use logmill_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use logmill_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, TxnOffsetCommitRequest,
};
use logmill_protocol::{ErrorCode, wire_text};

use super::groups::{LATE_GROUP, NEW_GROUP, OFFSET_TOPIC, OLD_GROUP};
use crate::history::{Commit, Event, Outcome};
use crate::simulation::executor::{chance, draw, now_us, pick, sleep_ms};
use crate::simulation::kafka::{Kafka, NO_ANSWER, Place, Target, outcome};

const TRIES_MAX: usize = 20;

struct Session {
    /// Also the name of its group.
    id: &'static str,
    is_version_2: bool,
    timeout_ms: u64,
    producer: Producer,
    sequences: BTreeMap<Place, i32>,
}

impl Session {
    /// Under version 1 a request that got no answer could act on a later transaction of the same epoch.
    async fn retrying<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let may_retry = |code: ErrorCode| match code {
            NO_ANSWER => self.is_version_2,
            code => code.is_retriable() || code == ErrorCode::ConcurrentTransactions,
        };
        for _ in 1..TRIES_MAX {
            match attempt().await {
                Err(code) if may_retry(code) => {}
                outcome => return outcome,
            }
        }
        attempt().await
    }

    fn coordinator(&self) -> Target {
        Target::Transaction(self.id.to_owned())
    }
}

impl Kafka {
    /// A rival comes only now and then, and leaves its last transaction open.
    pub(super) async fn transact(&mut self, is_version_2: bool, is_rival: bool) {
        while self.goes_on().await {
            if is_rival {
                sleep_ms(draw(0..5000)).await;
            }
            let id = if is_version_2 { NEW_GROUP } else { OLD_GROUP };
            let mut session = self.session(id, is_version_2, pick(&[700, 4000])).await;
            while self.transaction(&mut session, is_rival && chance(0.5)).await.is_ok()
                && self.goes_on().await
            {}
        }
    }

    pub(super) async fn commit_one_transaction(&mut self) {
        loop {
            let mut session = self.session(LATE_GROUP, true, 10_000).await;
            if self.transaction(&mut session, false).await.is_ok() {
                return;
            }
        }
    }

    async fn session(&mut self, id: &'static str, is_version_2: bool, timeout_ms: u64) -> Session {
        let producer = self.producer(Some(id), timeout_ms as i32).await;
        Session { id, is_version_2, timeout_ms, producer, sequences: BTreeMap::new() }
    }

    async fn transaction(&mut self, session: &mut Session, is_abandoned: bool) -> Result<(), ErrorCode> {
        let (world, id) = (self.world.clone(), self.world.serial());
        let tell = |outcome| world.note(Event::Transaction { id, outcome });
        tell(Outcome::Failed);
        for _ in 0..draw(1..4) {
            self.write_in(session, id).await?;
        }
        let (name, transaction) = (session.id.to_owned(), Some(id));
        let commit = Commit { name, offset: id as i64, outcome: Outcome::Unknown, transaction, ended: 0 };
        let commit = chance(0.7).then_some(commit);
        if let Some(commit) = &commit {
            world.note(Event::Commit(commit.clone()));
            self.commit_in(session, commit.offset).await?;
        }
        if is_abandoned {
            return Err(NO_ANSWER);
        }
        if chance(0.1) {
            sleep_ms(session.timeout_ms.min(1000) - draw(0..100)).await;
        }
        let commits = chance(0.75);
        tell(if commits { Outcome::Unknown } else { Outcome::Failed });
        let (request, mut tries) = (
            EndTxnRequest::default()
                .with_transactional_id(wire_text(session.id))
                .with_producer_id(session.producer.id.0.into())
                .with_producer_epoch(session.producer.epoch.0)
                .with_committed(commits),
            0,
        );
        let ended = session.retrying(async || {
            tries += 1;
            let request = (request.clone(), if session.is_version_2 { 5 } else { 3 });
            self.call(&session.coordinator(), request, |answer| outcome(answer.error_code).map(|()| answer))
                .await
        });
        let answer = ended.await.inspect_err(|code| {
            use ErrorCode::{InvalidProducerEpoch, InvalidTxnState, ProducerFenced};
            if tries == 1 && matches!(code, ProducerFenced | InvalidProducerEpoch | InvalidTxnState) {
                world.count("an end was fenced");
                tell(Outcome::Failed);
            }
        })?;
        world.count(if commits { "a transaction was committed" } else { "a transaction was aborted" });
        if commits {
            tell(Outcome::Ok);
            let acknowledged =
                commit.map(|commit| Commit { outcome: Outcome::Ok, ended: now_us(), ..commit });
            acknowledged.into_iter().for_each(|commit| world.note(Event::Commit(commit)));
        }
        if session.is_version_2 {
            session.producer = Producer::new(answer.producer_id.0, answer.producer_epoch);
            session.sequences.clear();
        }
        Ok(())
    }

    async fn write_in(&mut self, session: &mut Session, transaction: u64) -> Result<(), ErrorCode> {
        let (place, producer) = (self.any_place(), session.producer);
        if !session.is_version_2 {
            let topic = AddPartitionsToTxnTopic::default()
                .with_name(wire_text(place.topic))
                .with_partitions(vec![place.index]);
            let request = AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(wire_text(session.id))
                .with_v3_and_below_producer_id(producer.id.0.into())
                .with_v3_and_below_producer_epoch(producer.epoch.0)
                .with_v3_and_below_topics(vec![topic]);
            let add = async || {
                let (target, request) = (session.coordinator(), (request.clone(), 3));
                let added = self.call(&target, request, |answer| {
                    outcome(
                        answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code,
                    )
                });
                added.await
            };
            session.retrying(add).await?;
        }
        let next = session.sequences.entry(place.clone()).or_default();
        let writer = BatchProducer { producer, base_sequence: *next, transactional: true };
        let batch = [self.batch(&place, Some(writer), Some(transaction))];
        *next += batch[0].len();
        let sender = (Some(session.id), if session.is_version_2 { 13 } else { 11 });
        session.retrying(async || self.produce(&place, &batch, sender).await[0].map(drop)).await
    }

    async fn commit_in(&mut self, session: &Session, offset: i64) -> Result<(), ErrorCode> {
        let Producer { id, epoch } = session.producer;
        if !session.is_version_2 {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(wire_text(session.id))
                .with_producer_id(id.0.into())
                .with_producer_epoch(epoch.0)
                .with_group_id(wire_text(session.id));
            let add = async || {
                self.call(&session.coordinator(), (request.clone(), 3), |answer| outcome(answer.error_code))
                    .await
            };
            session.retrying(add).await?;
        }
        let position = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(wire_text(OFFSET_TOPIC))
            .with_partitions(vec![position]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(wire_text(session.id))
            .with_group_id(wire_text(session.id))
            .with_producer_id(id.0.into())
            .with_producer_epoch(epoch.0)
            .with_topics(vec![topic]);
        let (target, version) =
            (Target::Group(session.id.to_owned()), if session.is_version_2 { 5 } else { 3 });
        let commit = async || {
            self.call(&target, (request.clone(), version), |answer| {
                outcome(answer.topics[0].partitions[0].error_code)
            })
            .await
        };
        session.retrying(commit).await
    }
}
