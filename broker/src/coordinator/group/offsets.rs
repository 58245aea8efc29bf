//! One group's offsets: those that count, and those that wait for a transaction's marker.
//!
//! Of two commits for a partition the later *record* wins, whenever their markers come. Compaction
//! keeps the later record too, so a compacted log replays to the same offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logmill_protocol::batch::{Marker, Outcome};
use logmill_protocol::ids::{Offset, Producer, ProducerId, TopicId};

use super::record::{Reader, Writer};
use super::request::Position;
use crate::catalog::{Catalog, Topic};

/// A topic's name and a partition.
pub(super) type Place = (Arc<str>, i32);

const VERSION: i16 = 4;
const TOPIC_ID_TAG: usize = 0;
/// Kafka stores an expiry only in version 1, which has no topic id. Its readers skip this tag.
const EXPIRY_TAG: usize = 10_000;

#[derive(Debug, PartialEq)]
pub(super) struct Committed {
    pub position: Position,
    pub topic_id: TopicId,
    pub committed_ms: i64,
    /// Set if the client asked for a retention of its own.
    pub expires_ms: Option<i64>,
}

impl Committed {
    /// False once the topic is deleted, even if another has taken its name.
    pub fn has_topic(&self, catalog: &Catalog) -> bool {
        catalog.topic_by_id(self.topic_id).is_some()
    }

    pub fn encode(&self) -> Vec<u8> {
        let Position { offset, leader_epoch, metadata } = &self.position;
        let expiry = self.expires_ms.map(i64::to_be_bytes);
        let expiry = expiry.as_ref().map(|bytes| &bytes[..]);
        Writer::flexible(VERSION)
            .i64(offset.0)
            .i32(*leader_epoch)
            .text(metadata)
            .i64(self.committed_ms)
            .tags(&[(TOPIC_ID_TAG, Some(self.topic_id.0.as_bytes())), (EXPIRY_TAG, expiry)])
            .finish()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::flexible(bytes).version(VERSION)?;
        let position =
            Position { offset: Offset(reader.i64()?), leader_epoch: reader.i32()?, metadata: reader.text()? };
        let committed_ms = reader.i64()?;
        let [topic_id, expiry] = reader.tags([TOPIC_ID_TAG, EXPIRY_TAG])?;
        let expires_ms = expiry.and_then(|mut field| field.i64());
        Some(Self { position, topic_id: topic_id?.topic_id()?, committed_ms, expires_ms })
    }
}

/// Each commit with its rank in the order of the log.
type Ranked = BTreeMap<Place, (u64, Committed)>;

#[derive(Default)]
pub(super) struct Offsets {
    settled: Ranked,
    /// No producer's entry is empty.
    pending: BTreeMap<ProducerId, Ranked>,
    next_rank: u64,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.settled.is_empty() && self.pending.is_empty()
    }

    pub fn get(&self, place: &Place) -> Option<&Committed> {
        self.settled.get(place).map(|(_, committed)| committed)
    }

    pub fn is_pending(&self, place: &Place) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(place))
    }

    pub fn settled(&self) -> impl Iterator<Item = (&Place, &Committed)> {
        self.settled.iter().map(|(place, (_, committed))| (place, committed))
    }

    /// The places that have a commit, settled or pending.
    pub fn places(&self) -> BTreeSet<Place> {
        self.pending.values().flatten().chain(&self.settled).map(|(place, _)| place.clone()).collect()
    }

    /// Those of this topic, and not of another that has taken its name.
    pub fn places_of(&self, topic: &Topic) -> BTreeSet<Place> {
        let named = (topic.name.clone(), i32::MIN)..=(topic.name.clone(), i32::MAX);
        let all =
            self.pending.values().chain([&self.settled]).flat_map(|offsets| offsets.range(named.clone()));
        let own = all.filter(|(_, (_, committed))| committed.topic_id == topic.id);
        own.map(|(place, _)| place.clone()).collect()
    }

    pub fn put(&mut self, place: Place, committed: Committed, transaction: Option<Producer>) {
        let offsets = match transaction {
            Some(producer) => self.pending.entry(producer.id).or_default(),
            None => &mut self.settled,
        };
        offsets.insert(place, (self.next_rank, committed));
        self.next_rank += 1;
    }

    /// A tombstone follows the pending commits in the log, so it removes them too.
    pub fn remove(&mut self, place: &Place) {
        self.settled.remove(place);
        self.pending.retain(|_, offsets| {
            offsets.remove(place);
            !offsets.is_empty()
        });
    }

    pub fn resolve(&mut self, marker: &Marker) {
        let pending = self.pending.remove(&marker.producer.id).filter(|_| marker.outcome == Outcome::Commit);
        for (place, (rank, committed)) in pending.into_iter().flatten() {
            if self.settled.get(&place).is_none_or(|(settled_rank, _)| *settled_rank < rank) {
                self.settled.insert(place, (rank, committed));
            }
        }
    }
}
