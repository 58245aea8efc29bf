//! Groups' offsets, all for the first partition of one topic.

use logmill_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use logmill_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use logmill_protocol::messages::{OffsetCommitRequest, OffsetFetchRequest};
use logmill_protocol::{ErrorCode, wire_text};

use crate::history::{Commit, Event, Outcome};
use crate::simulation::executor::now_us;
use crate::simulation::kafka::{Kafka, Target, outcome};

/// Those of transactions, each also their transactional id: of version 1, of version 2, and after a lasting harm.
pub(super) const OLD_GROUP: &str = "old";
pub(super) const NEW_GROUP: &str = "new";
pub(super) const LATE_GROUP: &str = "late";
const PLAIN_GROUP: &str = "plain";
pub(super) const GROUPS: [&str; 4] = [OLD_GROUP, NEW_GROUP, LATE_GROUP, PLAIN_GROUP];
pub(super) const OFFSET_TOPIC: &str = "kept";

impl Kafka {
    pub(super) async fn commit(&mut self, group: &str, topic: &str, offset: i64) -> Result<(), ErrorCode> {
        let position = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic =
            OffsetCommitRequestTopic::default().with_name(wire_text(topic)).with_partitions(vec![position]);
        let request = OffsetCommitRequest::default().with_group_id(wire_text(group)).with_topics(vec![topic]);
        self.call(&Target::Group(group.to_owned()), (request, 8), |answer| {
            outcome(answer.topics[0].partitions[0].error_code)
        })
        .await
    }

    pub(super) async fn position(&mut self, group: &str, topic: &str) -> Result<i64, ErrorCode> {
        let topic =
            OffsetFetchRequestTopic::default().with_name(wire_text(topic)).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(wire_text(group))
            .with_topics(Some(vec![topic]))
            .with_require_stable(true);
        let target = Target::Group(group.to_owned());
        let fetched = self.call(&target, (request, 7), |answer| {
            outcome(answer.error_code)?;
            let found = &answer.topics[0].partitions[0];
            outcome(found.error_code).map(|()| found.committed_offset)
        });
        fetched.await
    }

    pub(super) async fn commit_along(&mut self) {
        while self.goes_on().await {
            let (name, offset) = (PLAIN_GROUP.to_owned(), self.world.serial() as i64);
            let commit = Commit { name, offset, outcome: Outcome::Unknown, transaction: None, ended: 0 };
            self.world.note(Event::Commit(commit.clone()));
            if self.commit(&commit.name, OFFSET_TOPIC, offset).await.is_ok() {
                self.world.count("an offset was committed");
                self.world.note(Event::Commit(Commit { outcome: Outcome::Ok, ended: now_us(), ..commit }));
            }
        }
    }

    /// Says whether there was an answer.
    pub(super) async fn note_position(&mut self, group: &str) -> bool {
        let began = now_us();
        let Ok(offset) = self.position(group, OFFSET_TOPIC).await else { return false };
        self.world.note(Event::Position { name: group.to_owned(), offset, began, ended: now_us() });
        true
    }

    pub async fn read_positions(&mut self) {
        for group in GROUPS {
            while !self.note_position(group).await {}
        }
    }
}
