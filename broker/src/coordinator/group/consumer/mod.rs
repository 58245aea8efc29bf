//! The consumer protocol (KIP-848): the coordinator assigns, and members follow at their own pace.
//!
//! Any change of members, subscriptions or topics raises the group's epoch. The next heartbeat
//! computes a *target* for that epoch, and each member then moves towards its share through its own
//! heartbeats. A partition is given to a member only when no other holds it.

mod assignor;
mod classic_members;
mod describe;
mod heartbeat;
mod member;
mod pattern;
mod stored;
mod target;

use std::collections::BTreeMap;

use logmill_protocol::ids::{PartitionId, TopicId};
use logmill_protocol::{ErrorCode, StrBytes};

pub(super) use self::heartbeat::Beat;
use self::member::{Holdings, Member, Profile, Progress};
pub(super) use self::pattern::Pattern;
use super::membership::Subscribed;
use super::record::Key;
use super::request::{Commit, Identity, Outcome};
use super::turn::Turn;

pub(super) struct ConsumerGroup {
    epoch: i32,
    /// A digest of `topics` as they were at this epoch, which shows a change also across a restart.
    topics_digest: i64,
    /// The epoch that the members' targets were computed for.
    target_epoch: i32,
    members: BTreeMap<StrBytes, Member>,

    // The rest follows from the members and the catalog, and is not stored.
    holdings: Holdings,
    /// The patterns that members subscribe with, compiled.
    patterns: BTreeMap<StrBytes, Pattern>,
    /// Patterns match only what this user may see, as of so many changes of the catalog. As in Kafka, it is the
    /// last member that sent one.
    viewer: Option<(crate::security::User, u64)>,
    /// The id and partition count of each subscribed topic that exists. `None` if that may have changed.
    topics: Option<BTreeMap<StrBytes, (TopicId, i32)>>,
}

impl Default for ConsumerGroup {
    fn default() -> Self {
        // Epoch 0 is how a member says that it is joining.
        let (members, holdings, patterns) = Default::default();
        Self {
            epoch: 1,
            topics_digest: 0,
            target_epoch: 1,
            members,
            holdings,
            patterns,
            viewer: None,
            topics: None,
        }
    }
}

impl ConsumerGroup {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn topics_changed(&mut self) {
        self.topics = None;
    }

    pub fn subscribed(&self) -> Subscribed {
        let names = self.members.values().flat_map(|member| &member.profile.topics);
        Subscribed::Known(names.cloned().collect(), self.patterns.values().cloned().collect())
    }

    /// The id under which a static member is in the group now.
    fn holder_of(&self, instance_id: &StrBytes) -> Option<&StrBytes> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.profile.instance_id.as_ref() == Some(instance_id)).map(|(id, _)| id)
    }

    fn member(&self, id: &StrBytes, instance_id: Option<&StrBytes>) -> Outcome<&Member> {
        match (self.members.get(id), instance_id) {
            (Some(member), _)
                if instance_id.is_none() || member.profile.instance_id.as_ref() == instance_id =>
            {
                Ok(member)
            }
            (_, Some(instance_id)) if self.holder_of(instance_id).is_some() => {
                Err(ErrorCode::FencedInstanceId)
            }
            _ => Err(ErrorCode::UnknownMemberId),
        }
    }

    fn member_mut(&mut self, id: &StrBytes) -> &mut Member {
        self.members.get_mut(id).expect("the member was found or added in this turn")
    }

    /// Makes `id` a member: in the place of `predecessor`, if a static member has restarted.
    fn seat(&mut self, id: &StrBytes, predecessor: Option<&StrBytes>, turn: &mut Turn) -> Outcome {
        let is_member = self.members.contains_key(id);
        match predecessor {
            Some(old_id) if old_id != id && is_member => return Err(ErrorCode::FencedInstanceId),
            Some(old_id) if old_id != id => {
                let mut member = self.members.remove(old_id).expect("the predecessor was found");
                (member.progress.epoch, member.progress.previous_epoch, member.act_by_ms) = (0, 0, None);
                stored::erase_member(old_id, turn);
                member.store_all(id, turn);
                self.members.insert(id.clone(), member);
            }
            _ if is_member => {}
            _ if self.members.len() >= turn.settings.group_consumer_max_size as usize => {
                return Err(ErrorCode::GroupMaxSizeReached);
            }
            _ => drop(self.members.insert(id.clone(), Member::default())),
        }
        Ok(())
    }

    fn set_progress(&mut self, id: &StrBytes, progress: Progress, turn: &mut Turn) {
        let member = self.members.get_mut(id).expect("the member was found or added in this turn");
        if member.progress != progress {
            self.holdings.release(&member.progress);
            self.holdings.take(&progress);
            member.progress = progress;
            turn.store(Key::MemberProgress(id.clone()), &member.progress.encode());
        }
    }

    /// Moves a member as far towards its target as it can go, given what it says that it owns.
    fn reconcile(&mut self, id: &StrBytes, owned: Option<&[PartitionId]>, turn: &mut Turn) {
        if let Some(progress) = self.members[id].next_progress(self.target_epoch, owned, &self.holdings) {
            self.set_progress(id, progress, turn);
        }
    }

    fn remove(&mut self, ids: &[StrBytes], reason: &str, turn: &mut Turn) {
        for id in ids {
            if let Some(member) = self.members.remove(id) {
                tracing::info!(group = ?turn.group_id, member = ?id, "member removed: {reason}");
                self.holdings.release(&member.progress);
                stored::erase_member(id, turn);
            }
        }
        if !ids.is_empty() {
            self.advance_epoch(true, turn);
        }
    }

    pub fn admit_commit(&self, commit: &Commit) -> Outcome {
        let (who, transactional) = (&commit.who, commit.transaction.is_some());
        if (who.generation < 0 && self.is_empty()) || (who.is_outsider() && transactional) {
            return Ok(());
        }
        let member = self.member(&who.member_id, None)?;
        if !transactional && !commit.knows_epochs && member.profile.classic.is_none() {
            return Err(ErrorCode::UnsupportedVersion);
        }
        // A commit may cross the heartbeat that raised the epoch. It stands if the member has held
        // each of its partitions since the epoch that it names (KIP-1251).
        let progress = &member.progress;
        let held_then =
            |partition| progress.held_since(partition).is_some_and(|since| since <= who.generation);
        let mut partitions =
            commit.positions.iter().map(|(topic, index, _)| PartitionId { topic: topic.id, index: *index });
        if who.generation == progress.epoch || (who.generation < progress.epoch && partitions.all(held_then))
        {
            return Ok(());
        }
        Err(if transactional { ErrorCode::IllegalGeneration } else { member.wrong_epoch() })
    }

    pub fn admit_fetch(&self, who: &Identity) -> Outcome {
        if who.is_outsider() {
            return Ok(());
        }
        let member = self.member(&who.member_id, None)?;
        if who.generation == member.progress.epoch { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    pub fn resume(&mut self, turn: &mut Turn) {
        for member in self.members.values_mut() {
            self.holdings.take(&member.progress);
            member.renew_session(turn);
            member.time_revocation(turn);
        }
    }

    pub fn deadline_ms(&self) -> Option<u64> {
        self.members
            .values()
            .flat_map(|member| [Some(member.session_ends_ms), member.act_by_ms])
            .flatten()
            .min()
    }

    pub fn expire(&mut self, turn: &mut Turn) {
        let due = |group: &Self, turn: &Turn, deadline: fn(&Member) -> Option<u64>| -> Vec<StrBytes> {
            let late = group.members.iter().filter(|(_, member)| turn.is_due(deadline(member)));
            late.map(|(id, _)| id.clone()).collect()
        };
        self.remove(&due(self, turn, |member| Some(member.session_ends_ms)), "its session timed out", turn);
        self.remove(
            &due(self, turn, |member| member.act_by_ms),
            "it did not follow a rebalance in time",
            turn,
        );
    }
}

fn by_topic(partitions: impl IntoIterator<Item = PartitionId>) -> BTreeMap<TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions
        .into_iter()
        .for_each(|partition| topics.entry(partition.topic).or_default().push(partition.index));
    topics
}
