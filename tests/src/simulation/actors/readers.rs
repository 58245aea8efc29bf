//! Reading records, and the ends of partitions.

use std::collections::BTreeMap;

use logmill_protocol::batch::{AbortedTransaction, CommittedFilter, Record, batches};
use logmill_protocol::ids::{Offset, ProducerId};
use logmill_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use logmill_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use logmill_protocol::messages::{FetchRequest, ListOffsetsRequest};
use logmill_protocol::{ErrorCode, wire_text};

use super::groups::GROUPS;
use crate::history::{Event, Read};
use crate::simulation::executor::{self, Owner, chance, draw, now_us, pick, sleep_ms};
use crate::simulation::kafka::{Kafka, Place, Target, outcome};

const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

fn numbered(record: &Record) -> (i64, u64) {
    let id = record.headers.into_iter().next().and_then(|(_, id)| id?.try_into().ok());
    (record.offset.0, id.map_or(0, u64::from_be_bytes))
}

impl Kafka {
    /// Gives what `look` makes of each record, and where to go on.
    async fn fetch<T>(
        &mut self,
        place: &Place,
        (from, bytes_max, is_committed): (i64, i32, bool),
        look: impl Fn(&Record) -> T,
    ) -> Result<(Vec<T>, i64), ErrorCode> {
        let wanted = FetchPartition::default().with_partition(place.index).with_fetch_offset(from);
        let topic = FetchTopic::default()
            .with_topic_id(place.id)
            .with_partitions(vec![wanted.with_partition_max_bytes(bytes_max)]);
        let request =
            FetchRequest::default().with_topics(vec![topic]).with_isolation_level(is_committed.into());
        let (target, request) =
            (Target::Leader(place.clone()), request.with_min_bytes(1).with_max_wait_ms(draw(0..100)));
        let fetched = self.call(&target, (request, 13), |mut answer| {
            let data = answer.responses.remove(0).partitions.remove(0);
            outcome(data.error_code).map(|()| data)
        });
        let data = fetched.await.inspect_err(|code| self.world.count(&format!("a fetch got {code:?}")))?;
        let aborted = data.aborted_transactions.into_iter().flatten().map(|each| AbortedTransaction {
            producer_id: ProducerId(each.producer_id.0),
            first_offset: Offset(each.first_offset),
        });
        let (mut filter, mut found, mut next) = (CommittedFilter::new(aborted.collect()), Vec::new(), from);
        for batch in batches(&data.records.unwrap_or_default()).map(Result::unwrap) {
            batch.verify_checksum().expect("a damaged batch is never served");
            if filter.admits(&batch) {
                let mut scratch = Vec::new();
                let records = batch.records(&mut scratch).unwrap().map(Result::unwrap);
                found.extend(records.filter(|record| record.offset.0 >= from).map(|record| look(&record)));
            }
            next = batch.end_offset().0;
        }
        Ok((found, next))
    }

    async fn offset(&mut self, place: &Place, which: i64, is_stable: bool) -> Result<i64, ErrorCode> {
        let wanted = ListOffsetsPartition::default().with_partition_index(place.index).with_timestamp(which);
        let topic =
            ListOffsetsTopic::default().with_name(wire_text(place.topic)).with_partitions(vec![wanted]);
        let request =
            ListOffsetsRequest::default().with_replica_id((-1).into()).with_isolation_level(is_stable.into());
        let target = Target::Leader(place.clone());
        let listed = self.call(&target, (request.with_topics(vec![topic]), 7), |answer| {
            let found = &answer.topics[0].partitions[0];
            outcome(found.error_code).map(|()| found.offset)
        });
        listed.await
    }

    async fn note_end(&mut self, place: &Place, is_stable: bool) -> Result<i64, ErrorCode> {
        let began = now_us();
        let offset = self.offset(place, LATEST, is_stable).await?;
        self.world.note(Event::End {
            partition: place.to_string(),
            is_stable,
            offset,
            began,
            ended: now_us(),
        });
        Ok(offset)
    }

    pub(super) async fn watch(&mut self) {
        while self.goes_on().await {
            let _ = self.note_end(&self.any_place(), chance(0.5)).await;
            self.note_position(pick(&GROUPS)).await;
        }
    }

    /// A write that hangs at an old leader holds up no later one, so some reach the new leader before the old knows.
    pub(super) async fn doubt(&mut self) {
        let mut rounds = Vec::new();
        while self.goes_on().await {
            let (mut kafka, place) = (Self::new(&self.world), self.any_place());
            rounds.push(executor::start(Owner::default(), async move {
                if kafka.write_once(&place).await {
                    for node in 0..kafka.world.plan.nodes {
                        kafka.aim(Target::Leader(place.clone()), node);
                        let _ = kafka.note_end(&place, false).await;
                    }
                }
            }));
            sleep_ms(40).await;
        }
        for round in rounds {
            drop(round.await);
        }
    }

    /// Gives the offset to go on from.
    pub(super) async fn read_once(
        &mut self,
        place: &Place,
        from: i64,
        is_committed: bool,
    ) -> Result<i64, ErrorCode> {
        let (records, next) =
            self.fetch(place, (from, pick(&[1, 5000, 1 << 20]), is_committed), numbered).await?;
        if next > from {
            self.world.note(Event::Read(Read {
                partition: place.to_string(),
                is_committed,
                from,
                next,
                records,
                is_final: false,
            }));
        }
        Ok(next)
    }

    pub(super) async fn read_along(&mut self) {
        let mut positions = BTreeMap::new();
        while self.goes_on().await {
            let (place, is_committed) = (self.any_place(), chance(0.7));
            let position = positions.entry((place.clone(), is_committed)).or_insert(0);
            let from = if chance(0.2) { draw(0..=*position) } else { *position };
            match self.read_once(&place, from, is_committed).await {
                Ok(next) => *position = next.max(*position),
                Err(ErrorCode::OffsetOutOfRange) if place.topic == "brief" => {
                    self.world.count("retention passed a reader");
                    *position = self.offset(&place, EARLIEST, false).await.unwrap_or(0).max(*position);
                }
                Err(ErrorCode::OffsetOutOfRange) => {
                    return self.world.complain(format!("{place} has lost offset {from}"));
                }
                Err(_) => {}
            }
        }
    }

    /// Returns once no transaction is open in any of them.
    pub async fn await_stability(&mut self, places: &[Place]) {
        for place in places {
            while !matches!((self.note_end(place, false).await, self.note_end(place, true).await), (Ok(a), Ok(b)) if a == b)
            {
                sleep_ms(200).await;
            }
        }
    }

    /// All that is committed, with the offset that it starts from.
    pub(super) async fn read_all<T>(&mut self, place: &Place, look: impl Fn(&Record) -> T) -> (i64, Vec<T>) {
        loop {
            let read = async {
                let start =
                    if place.topic == "brief" { self.offset(place, EARLIEST, false).await? } else { 0 };
                let (end, mut from, mut all) = (self.offset(place, LATEST, true).await?, start, Vec::new());
                while from < end {
                    let (records, next) = self.fetch(place, (from, 1 << 20, true), &look).await?;
                    all.extend(records);
                    from = next;
                }
                Ok::<_, ErrorCode>((start, all))
            };
            if let Ok(all) = read.await {
                return all;
            }
        }
    }

    async fn leader_epoch(&self, place: &Place) -> Option<i32> {
        Some(self.metadata(place.topic).await?.partitions.get(place.index as usize)?.leader_epoch)
    }

    /// From one leader. Each replica compacts by itself, so the next may lack the tombstone of a key that was read.
    pub async fn read_finally(&mut self, place: &Place) {
        while self.note_end(place, false).await.is_err() {}
        let (from, records) = loop {
            let (epoch, all) = (self.leader_epoch(place).await, self.read_all(place, numbered).await);
            if epoch.is_some() && epoch == self.leader_epoch(place).await {
                break all;
            }
        };
        self.world.note(Event::Read(Read {
            partition: place.to_string(),
            is_committed: true,
            from,
            next: from,
            records,
            is_final: true,
        }));
    }
}
