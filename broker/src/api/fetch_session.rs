//! Fetch sessions (KIP-227): after the first fetch, each side sends only the partitions that changed.
//!
//! A connection has at most one session, so their number needs no limit of its own. A client that
//! reconnects is told that its session is gone, and starts another with its next fetch.

use logmill_protocol::fetch_response::PartitionData;
use logmill_protocol::ids::{LeaderEpoch, Offset, TopicId};
use logmill_protocol::messages::FetchRequest;
use logmill_protocol::{ErrorCode, StrBytes, wire_text};
use logmill_storage::StableMap;

use super::believed_epoch;

const NEW_SESSION: i32 = 0;
const NO_SESSION: i32 = -1;
/// A session that grows past this is dropped. A fetch of this many is served without one.
const PARTITIONS_MAX: usize = 100_000;

/// Of the name and the id, the one that the request's version lacks is empty.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub topic_name: StrBytes,
    pub topic_id: TopicId,
    pub index: i32,
}

impl Key {
    pub fn has_topic_of(&self, other: &Key) -> bool {
        (self.topic_id, &self.topic_name) == (other.topic_id, &other.topic_name)
    }
}

pub(super) struct Wanted {
    pub key: Key,
    pub offset: Offset,
    pub bytes_max: usize,
    pub leader_epoch: Option<LeaderEpoch>,
    /// The log's start, stable offset and end, as the client last heard them.
    reported: Option<[Offset; 3]>,
}

#[derive(Default)]
pub(super) struct FetchSession {
    /// 0 for a fetch outside any session.
    id: i32,
    next_epoch: i32,
    /// In the order in which they are served.
    wanted: Vec<Wanted>,
}

impl FetchSession {
    /// Takes the session that the request continues out of `stored`, or makes one, and applies the request.
    pub fn resume(
        stored: &mut Option<Self>,
        request: &FetchRequest,
        new_id: impl FnOnce() -> i32,
    ) -> Result<Self, ErrorCode> {
        let named = stored.take_if(|session| session.id == request.session_id);
        let mut session = match (request.session_epoch, named) {
            (NO_SESSION, _) => Self::default(),
            (NEW_SESSION, _) => Self { id: new_id(), ..Self::default() },
            (_, None) => return Err(ErrorCode::FetchSessionIdNotFound),
            (epoch, Some(session)) if epoch == session.next_epoch => session,
            (_, unchanged) => {
                *stored = unchanged;
                return Err(ErrorCode::InvalidFetchSessionEpoch);
            }
        };
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.apply(request);
        match session.wanted.len() {
            // A session ends when its last partition is forgotten.
            0 if request.session_epoch > NEW_SESSION => Ok(Self::default()),
            ..=PARTITIONS_MAX => Ok(session),
            _ if request.session_epoch > NEW_SESSION => Err(ErrorCode::FetchSessionIdNotFound),
            _ => Ok(Self { id: 0, ..session }),
        }
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn wanted(&self) -> &[Wanted] {
        &self.wanted
    }

    /// The outcomes that are news to the client. Partitions that gave records go to the back, so that
    /// none starves when responses are full.
    pub fn report(
        &mut self,
        outcomes: Vec<Result<PartitionData, ErrorCode>>,
    ) -> Vec<(Key, Result<PartitionData, ErrorCode>)> {
        let (mut news, mut has_records) = (Vec::new(), Vec::with_capacity(outcomes.len()));
        for (wanted, outcome) in self.wanted.iter_mut().zip(outcomes) {
            let data = outcome.as_ref().ok();
            let bounds = data.map(|data| [data.log_start, data.last_stable, data.high_watermark]);
            let gave_records = data.is_some_and(|data| !data.records.is_empty());
            let has_moved = std::mem::replace(&mut wanted.reported, bounds) != bounds;
            has_records.push(gave_records);
            if gave_records || has_moved || outcome.is_err() {
                news.push((wanted.key.clone(), outcome));
            }
        }
        let mut has_records = has_records.into_iter();
        let served: Vec<_> = self.wanted.extract_if(.., |_| has_records.next() == Some(true)).collect();
        self.wanted.extend(served);
        news
    }

    fn apply(&mut self, request: &FetchRequest) {
        // A partition that is named twice keeps its first place and its last values.
        let (mut named, mut changes) = (StableMap::default(), Vec::new());
        for topic in &request.topics {
            // A copy, so that a session does not keep whole frames alive.
            let topic_name: StrBytes = wire_text(&topic.topic);
            for each in &topic.partitions {
                let key = Key {
                    topic_name: topic_name.clone(),
                    topic_id: TopicId(topic.topic_id),
                    index: each.partition,
                };
                let place = *named.entry(key.clone()).or_insert(changes.len());
                changes.resize_with(changes.len().max(place + 1), || None);
                changes[place] = Some(Wanted {
                    key,
                    offset: Offset(each.fetch_offset),
                    bytes_max: each.partition_max_bytes.max(0) as usize,
                    leader_epoch: believed_epoch(each.current_leader_epoch),
                    reported: None,
                });
            }
        }
        for known in &mut self.wanted {
            if let Some(change) = named.get(&known.key).and_then(|place| changes[*place].take()) {
                *known = Wanted { reported: known.reported, ..change };
            }
        }
        self.wanted.extend(changes.into_iter().flatten());

        let forgotten: StableMap<Key, ()> = (request.forgotten_topics_data.iter())
            .flat_map(|topic| {
                let key = |index| Key {
                    topic_name: topic.topic.0.clone(),
                    topic_id: TopicId(topic.topic_id),
                    index,
                };
                topic.partitions.iter().map(move |index| (key(*index), ()))
            })
            .collect();
        if !forgotten.is_empty() {
            self.wanted.retain(|wanted| !forgotten.contains_key(&wanted.key));
        }
    }
}
