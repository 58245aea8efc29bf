//! Keeps a consumer group's epoch and target up with its members and their topics.

use std::collections::{BTreeMap, BTreeSet};

use logmill_protocol::ids::TopicId;
use logmill_protocol::{StrBytes, wire_text};

use super::assignor::{Assignor, Demand};
use super::{ConsumerGroup, Profile, stored};
use crate::catalog::Topic;
use crate::coordinator::group::record::Key;
use crate::coordinator::group::turn::Turn;
use crate::security::{self, Operation, Resource, User};

impl ConsumerGroup {
    /// Takes in a member's new profile, if it has one, and makes every member's target current.
    pub(super) fn update_target(&mut self, id: &StrBytes, profile: Option<Profile>, turn: &mut Turn) {
        let mut is_changed = false;
        if let Some(profile) = profile.filter(|profile| *profile != self.members[id].profile) {
            turn.store(Key::MemberProfile(id.clone()), &profile.encode());
            let assignor_before = self.assignor();
            let old = &mut self.member_mut(id).profile;
            is_changed = old.topics != profile.topics || old.pattern != profile.pattern;
            *old = profile;
            is_changed |= self.assignor() != assignor_before;
        }
        self.advance_epoch(is_changed, turn);
        if self.target_epoch != self.epoch {
            self.assign(turn);
        }
    }

    /// Raises the epoch if what the members ask for has changed, or the topics that they get have.
    pub(super) fn advance_epoch(&mut self, members_changed: bool, turn: &mut Turn) {
        if self.topics.is_some() && !members_changed {
            return;
        }
        let used: BTreeSet<_> = self.members.values().map(|member| &member.profile.pattern).collect();
        self.patterns.retain(|text, _| used.contains(text));
        let topics = self.find_topics(turn);
        let digest = digest(&topics);
        self.topics = Some(topics);
        if members_changed || digest != self.topics_digest {
            (self.epoch, self.topics_digest) = (self.epoch.checked_add(1).unwrap_or(1), digest);
            self.store_epoch(turn);
        }
    }

    pub(super) fn follow_viewer(&mut self, user: &User, has_pattern: bool, turn: &Turn) {
        let user = self.viewer.as_ref().filter(|_| !has_pattern).map_or(user, |(known, _)| known);
        let viewer = Some((user.clone(), turn.step.catalog.changes()));
        if self.viewer != viewer {
            (self.viewer, self.topics) = (viewer, None);
        }
    }

    fn find_topics(&self, turn: &Turn) -> BTreeMap<StrBytes, (TopicId, i32)> {
        let catalog = turn.step.catalog;
        let is_seen = |topic: &Topic| {
            let may = |user| {
                security::may(
                    (turn.settings, catalog),
                    user,
                    Operation::Describe,
                    Resource::topic(&topic.name),
                )
            };
            self.viewer.as_ref().is_none_or(|(user, _)| may(user))
        };
        let names: BTreeSet<_> = self.members.values().flat_map(|member| &member.profile.topics).collect();
        let mut found: Vec<_> = names.into_iter().filter_map(|name| catalog.topic(name)).collect();
        if !self.patterns.is_empty() {
            let matches = |topic: &Topic| self.patterns.values().any(|pattern| pattern.matches(&topic.name));
            found.extend(catalog.topics().into_iter().filter(|topic| matches(topic) && is_seen(topic)));
        }
        found.iter().map(|topic| (wire_text(&topic.name), (topic.id, topic.partitions))).collect()
    }

    /// The one that most members ask for.
    pub(super) fn assignor(&self) -> Assignor {
        let votes =
            |assignor| self.members.values().filter(|it| it.profile.assignor == Some(assignor)).count();
        if votes(Assignor::Range) > votes(Assignor::Uniform) { Assignor::Range } else { Assignor::Uniform }
    }

    fn assign(&mut self, turn: &mut Turn) {
        let topics = self.topics.as_ref().expect("the epoch was advanced first");
        // Static members go by instance id, so that a restart does not move them in the order.
        let mut members: Vec<_> = self.members.iter().collect();
        members
            .sort_by_key(|(_, member)| (member.profile.instance_id.is_none(), &member.profile.instance_id));

        let mut demands: BTreeMap<&StrBytes, Demand> = BTreeMap::new();
        for (name, &(topic, partitions)) in topics {
            demands.insert(name, Demand { topic, partitions, subscribers: Vec::new() });
        }
        let matched: BTreeMap<&StrBytes, Vec<&StrBytes>> = (self.patterns.iter())
            .map(|(text, pattern)| (text, topics.keys().filter(|name| pattern.matches(name)).collect()))
            .collect();
        for (place, (_, member)) in members.iter().enumerate() {
            let by_pattern = matched.get(&member.profile.pattern).into_iter().flatten().copied();
            for name in member.profile.topics.iter().chain(by_pattern) {
                if let Some(demand) = demands.get_mut(name).filter(|it| it.subscribers.last() != Some(&place))
                {
                    demand.subscribers.push(place);
                }
            }
        }

        let demands: Vec<_> = demands.into_values().collect();
        let previous: Vec<_> = members.iter().map(|(_, member)| &member.target).collect();
        let targets = self.assignor().assign(&demands, &previous);
        let ids: Vec<_> = members.into_iter().map(|(id, _)| id.clone()).collect();
        for (id, target) in ids.into_iter().zip(targets) {
            let member = self.member_mut(&id);
            if member.target != target {
                turn.store(Key::MemberTarget(id), &stored::encode_target(&target));
                member.target = target;
            }
        }
        self.target_epoch = self.epoch;
        self.store_target_epoch(turn);
        tracing::info!(group = ?turn.group_id, epoch = self.epoch, members = self.members.len(), "group assigned");
    }
}

/// FNV-1a, since the digest is stored and must not change with a library. No topics give 0.
fn digest(topics: &BTreeMap<StrBytes, (TopicId, i32)>) -> i64 {
    let bytes = topics
        .values()
        .flat_map(|(id, partitions)| id.0.into_bytes().into_iter().chain(partitions.to_be_bytes()));
    let hash = bytes
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    if topics.is_empty() { 0 } else { hash as i64 }
}
