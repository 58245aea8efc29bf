//! A consumer group's records: two for the group, and three for each member.
//!
//! | key | Kafka's name for the value |
//! |---|---|
//! | `GroupEpoch` | `ConsumerGroupMetadataValue` |
//! | `TargetEpoch` | `ConsumerGroupTargetAssignmentMetadataValue` |
//! | `MemberProfile` | `ConsumerGroupMemberMetadataValue` |
//! | `MemberTarget` | `ConsumerGroupTargetAssignmentMemberValue` |
//! | `MemberProgress` | `ConsumerGroupCurrentMemberAssignmentValue` |

use std::collections::BTreeSet;

use logmill_protocol::StrBytes;
use logmill_protocol::ids::PartitionId;

use super::assignor::Assignor;
use super::member::{Held, Phase};
use super::{ConsumerGroup, Member, Pattern, Profile, Progress, by_topic};
use crate::coordinator::group::classic::{Protocol, Terms};
use crate::coordinator::group::record::{Key, Reader, Writer};
use crate::coordinator::group::request::Caller;
use crate::coordinator::group::turn::Turn;

const VERSION: i16 = 0;
/// No structure here has more than one tagged field.
const TAG: usize = 0;

impl ConsumerGroup {
    pub fn store_all(&self, turn: &mut Turn) {
        self.store_epoch(turn);
        self.store_target_epoch(turn);
        self.members.iter().for_each(|(id, member)| member.store_all(id, turn));
    }

    pub(super) fn store_epoch(&self, turn: &mut Turn) {
        let digest = self.topics_digest.to_be_bytes();
        turn.store(
            Key::GroupEpoch,
            &Writer::flexible(VERSION).i32(self.epoch).tags(&[(TAG, Some(&digest))]).finish(),
        );
    }

    pub(super) fn store_target_epoch(&self, turn: &mut Turn) {
        turn.store(Key::TargetEpoch, &Writer::flexible(VERSION).i32(self.target_epoch).tags(&[]).finish());
    }

    pub fn dissolve(self, turn: &mut Turn) {
        self.members.keys().for_each(|id| erase_member(id, turn));
        turn.erase(Key::TargetEpoch);
        turn.erase(Key::GroupEpoch);
    }

    pub fn replay(&mut self, key: Key, value: Option<&[u8]>) -> Option<()> {
        let Some(value) = value else {
            match key {
                Key::MemberProfile(id) => drop(self.members.remove(&id)),
                Key::MemberTarget(id) => drop(self.members.entry(id).and_modify(|it| it.target.clear())),
                Key::MemberProgress(id) => {
                    drop(self.members.entry(id).and_modify(|it| it.progress = Progress::default()))
                }
                _ => {}
            }
            return Some(());
        };
        let mut reader = Reader::flexible(value).version(VERSION)?;
        match key {
            Key::GroupEpoch => {
                self.epoch = reader.i32()?;
                let [digest] = reader.tags([TAG])?;
                self.topics_digest = digest?.i64()?;
            }
            Key::TargetEpoch => self.target_epoch = reader.i32()?,
            Key::MemberProfile(id) => {
                let profile = Profile::decode(&mut reader)?;
                if !profile.pattern.is_empty() && !self.patterns.contains_key(&profile.pattern) {
                    self.patterns.insert(profile.pattern.clone(), Pattern::compile(&profile.pattern).ok()?);
                }
                self.members.entry(id).or_default().profile = profile;
            }
            Key::MemberTarget(id) => {
                self.members.entry(id).or_default().target = read_held(&mut reader)?.into_keys().collect();
            }
            Key::MemberProgress(id) => {
                self.members.entry(id).or_default().progress = Progress::decode(&mut reader)?
            }
            Key::Offset(_) | Key::ClassicGroup => return None,
        }
        Some(())
    }
}

impl Member {
    pub(super) fn store_all(&self, id: &StrBytes, turn: &mut Turn) {
        turn.store(Key::MemberProfile(id.clone()), &self.profile.encode());
        turn.store(Key::MemberTarget(id.clone()), &encode_target(&self.target));
        turn.store(Key::MemberProgress(id.clone()), &self.progress.encode());
    }
}

pub(super) fn erase_member(id: &StrBytes, turn: &mut Turn) {
    for key in [Key::MemberProgress, Key::MemberTarget, Key::MemberProfile] {
        turn.erase(key(id.clone()));
    }
}

impl Profile {
    pub(super) fn encode(&self) -> Vec<u8> {
        // Kafka writes this field even when it is null, as its first byte then says.
        let classic = self.classic.as_ref().map_or(vec![0], |terms| {
            Writer::nested()
                .i8(1)
                .i32(terms.session_timeout_ms)
                .array(&terms.protocols, |out, protocol| {
                    out.text(&protocol.name).bytes(&protocol.metadata).tags(&[])
                })
                .tags(&[])
                .finish()
        });
        Writer::flexible(VERSION)
            .nullable_text(self.instance_id.as_deref())
            .nullable_text(self.rack_id.as_deref())
            .text(&self.caller.id)
            .text(&self.caller.host)
            .array(&self.topics, |out, name| out.text(name))
            .text(&self.pattern)
            .i32(self.rebalance_timeout_ms)
            .nullable_text(self.assignor.map(Assignor::name))
            .tags(&[(TAG, Some(&classic))])
            .finish()
    }

    fn decode(reader: &mut Reader<'_>) -> Option<Self> {
        let mut profile = Self {
            instance_id: reader.nullable_text()?,
            rack_id: reader.nullable_text()?,
            caller: Caller { id: reader.text()?, host: reader.text()?, user: None },
            topics: reader.array(Reader::text)?,
            pattern: reader.text()?,
            rebalance_timeout_ms: reader.i32()?,
            assignor: reader.nullable_text()?.and_then(|name| Assignor::named(&name)),
            classic: None,
        };
        let [field] = reader.tags([TAG])?;
        let mut field = field?;
        if field.i8()? > 0 {
            let session_timeout_ms = field.i32()?;
            let protocols: Vec<_> = field.array(|each| {
                let protocol = Protocol { name: each.text()?, metadata: each.bytes()? };
                each.tags([]).map(|_| protocol)
            })?;
            protocols.first()?;
            profile.classic = Some(Terms { session_timeout_ms, protocols });
        }
        Some(profile)
    }
}

impl Progress {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Writer::flexible(VERSION);
        out.i32(self.epoch).i32(self.previous_epoch).i8(self.phase as i8);
        for held in [&self.assigned, &self.revoking] {
            out.array(by_topic(held.keys().copied()), |out, (topic, indexes)| {
                let epochs = indexes.iter().map(|index| held[&PartitionId { topic, index: *index }]);
                let epochs = Writer::nested().array(epochs, Writer::i32).finish();
                out.topic_id(topic).array(indexes, Writer::i32).tags(&[(TAG, Some(&epochs))])
            });
        }
        out.tags(&[]).finish()
    }

    fn decode(reader: &mut Reader<'_>) -> Option<Self> {
        let (epoch, previous_epoch, number) = (reader.i32()?, reader.i32()?, reader.i8()?);
        let phase =
            [Phase::Stable, Phase::Revoking, Phase::Awaiting].into_iter().find(|it| *it as i8 == number)?;
        Some(Self {
            epoch,
            previous_epoch,
            phase,
            assigned: read_held(reader)?,
            revoking: read_held(reader)?,
        })
    }
}

pub(super) fn encode_target(target: &BTreeSet<PartitionId>) -> Vec<u8> {
    Writer::flexible(VERSION)
        .array(by_topic(target.iter().copied()), |out, (topic, indexes)| {
            out.topic_id(topic).array(indexes, Writer::i32).tags(&[])
        })
        .tags(&[])
        .finish()
}

/// A target has the same layout, without the epochs.
fn read_held(reader: &mut Reader<'_>) -> Option<Held> {
    let topics: Vec<_> = reader.array(|each| {
        let (topic, indexes): (_, Vec<i32>) = (each.topic_id()?, each.array(Reader::i32)?);
        let epochs: Vec<i32> = match each.tags([TAG])? {
            [Some(mut field)] => field.array(Reader::i32)?,
            [None] => Vec::new(),
        };
        let partitions = indexes.into_iter().map(move |index| PartitionId { topic, index });
        Some(partitions.zip(epochs.into_iter().chain(std::iter::repeat(0))))
    })?;
    Some(topics.into_iter().flatten().collect())
}
