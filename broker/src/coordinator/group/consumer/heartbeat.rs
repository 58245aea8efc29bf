//! ConsumerGroupHeartbeat: the one request by which a member joins, follows its target and leaves.
//!
//! After its first heartbeat a member sends only what has changed, and is told only what has.

use logmill_protocol::ids::{PartitionId, TopicId};
use logmill_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use logmill_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use logmill_protocol::{ErrorCode, StrBytes, wire_text};

use super::assignor::Assignor;
use super::member::{Held, Phase};
use super::{ConsumerGroup, Pattern, Profile, Progress};
use crate::controller::Refusal;
use crate::coordinator::group::limits::{NAME_BYTES_MAX, PATTERNS_MAX};
use crate::coordinator::group::request::Caller;
use crate::coordinator::group::turn::Turn;

/// The member epochs that say something else.
const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member that stops, and means to come back to its partitions.
const AWAY: i32 = -2;

/// A member that waits for partitions asks this often, so that they do not lie unread for long.
const AWAITING_INTERVAL_MS: i32 = 500;

fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::new(code, message))
}

/// A heartbeat that is well formed.
pub struct Beat<'a> {
    request: &'a ConsumerGroupHeartbeatRequest,
    caller: &'a Caller,
    assignor: Option<Assignor>,
    /// Its pattern, if the group does not know it yet.
    new_pattern: Option<(StrBytes, Pattern)>,
    owned: Option<Vec<PartitionId>>,
}

impl<'a> Beat<'a> {
    pub(in crate::coordinator::group) fn check(
        request: &'a ConsumerGroupHeartbeatRequest,
        caller: &'a Caller,
        group: Option<&ConsumerGroup>,
    ) -> Result<Self, Refusal> {
        if let Some(fault) = fault_of(request) {
            return refuse(ErrorCode::InvalidRequest, fault);
        }
        let assignor = request.server_assignor.as_deref().map(Assignor::named);
        if assignor == Some(None) {
            return refuse(
                ErrorCode::UnsupportedAssignor,
                "The assignors of this server are uniform and range.",
            );
        }
        let is_new =
            |text: &&StrBytes| !text.is_empty() && group.is_none_or(|it| !it.patterns.contains_key(*text));
        let new_pattern = match request.subscribed_topic_regex.as_ref().filter(is_new) {
            Some(_) if group.is_some_and(|group| group.patterns.len() >= PATTERNS_MAX) => {
                let message =
                    format!("A group may subscribe with at most {PATTERNS_MAX} different patterns.");
                return refuse(ErrorCode::InvalidRegularExpression, message);
            }
            Some(text) => match Pattern::compile(text) {
                Ok(pattern) => Some((wire_text(text), pattern)),
                Err(fault) => return refuse(ErrorCode::InvalidRegularExpression, fault),
            },
            None => None,
        };
        let owned = request.topic_partitions.as_ref().map(|topics| {
            let partitions = topics.iter().flat_map(|each| {
                each.partitions
                    .iter()
                    .map(|index| PartitionId { topic: TopicId(each.topic_id), index: *index })
            });
            partitions.collect()
        });
        Ok(Self { request, caller, assignor: assignor.flatten(), new_pattern, owned })
    }

    pub fn is_joining(&self) -> bool {
        self.request.member_epoch == JOINING
    }

    /// The profile with this heartbeat's news, if it has any.
    fn revise(&self, old: &Profile) -> Option<Profile> {
        let request = self.request;
        let repeats = |sent: &Option<StrBytes>, known: &Option<StrBytes>| sent.is_none() || sent == known;
        if !self.is_joining()
            && (request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none())
            && (request.rebalance_timeout_ms == -1 && self.assignor.is_none())
            && (repeats(&request.rack_id, &old.rack_id) && *self.caller == old.caller)
        {
            return None;
        }
        // A member that joins says everything, so nothing of a predecessor's subscription remains.
        let mut profile = match self.is_joining() {
            true => Profile { instance_id: old.instance_id.clone(), ..Profile::default() },
            false => old.clone(),
        };
        profile.caller = self.caller.clone();
        profile.instance_id = request.instance_id.as_deref().map(wire_text).or(profile.instance_id);
        profile.rack_id = request.rack_id.as_deref().map(wire_text).or(profile.rack_id);
        profile.pattern = request.subscribed_topic_regex.as_deref().map_or(profile.pattern, wire_text);
        profile.assignor = self.assignor.or(profile.assignor);
        if let Some(names) = &request.subscribed_topic_names {
            profile.topics = names.iter().map(|name| wire_text(name)).collect();
        }
        if request.rebalance_timeout_ms != -1 {
            profile.rebalance_timeout_ms = request.rebalance_timeout_ms;
        }
        Some(profile)
    }

    /// A client that is unsure of the coordinator's state sends everything, and expects the same.
    fn is_full(&self) -> bool {
        let request = self.request;
        let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
        request.rebalance_timeout_ms != -1 && subscribes && self.owned.is_some()
    }
}

fn fault_of(request: &ConsumerGroupHeartbeatRequest) -> Option<String> {
    let epoch = request.member_epoch;
    let ids = [
        ("group", Some(&request.group_id.0)),
        ("member", Some(&request.member_id).filter(|id| !id.is_empty() || ![JOINING, AWAY].contains(&epoch))),
        ("instance", request.instance_id.as_ref()),
        ("rack", request.rack_id.as_ref()),
    ];
    let is_bad = |id: &StrBytes| id.trim().is_empty() || id.len() > NAME_BYTES_MAX;
    if let Some((kind, _)) = ids.iter().find(|(_, id)| id.is_some_and(is_bad)) {
        return Some(format!("The {kind} id must not be blank or longer than {NAME_BYTES_MAX} bytes."));
    }
    let fault = match epoch {
        JOINING if request.rebalance_timeout_ms == -1 => {
            "A member that joins must give its rebalance timeout."
        }
        JOINING if request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()) => {
            "A member that joins must send an empty list of owned partitions."
        }
        JOINING if request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none() => {
            "A member that joins must give topic names or a pattern."
        }
        AWAY if request.instance_id.is_none() => "Only a member with an instance id can leave for a while.",
        ..AWAY => "The member epoch must be -2 or more.",
        _ => return None,
    };
    Some(fault.into())
}

impl ConsumerGroup {
    pub fn heartbeat(
        &mut self,
        mut beat: Beat<'_>,
        turn: &mut Turn,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let request = beat.request;
        let id = match request.member_epoch {
            JOINING => self.admit(&beat, turn)?,
            LEAVING | AWAY => return self.leave(request, turn),
            _ => self.recognise(&beat)?,
        };
        let before = &self.members[&id];
        let epoch_before = before.progress.epoch;
        let revised = beat.revise(&before.profile);
        self.patterns.extend(beat.new_pattern.take());
        if let Some(user) = beat.caller.user.as_ref().filter(|_| !self.patterns.is_empty()) {
            let has_pattern = request.subscribed_topic_regex.as_ref().is_some_and(|text| !text.is_empty());
            self.follow_viewer(user, has_pattern, turn);
        }
        self.update_target(&id, revised, turn);

        let member = &self.members[&id];
        let next = member.next_progress(self.target_epoch, beat.owned.as_deref(), &self.holdings);
        let is_reassigned =
            next.as_ref().is_some_and(|next| !next.assigned.keys().eq(member.progress.assigned.keys()));
        if let Some(progress) = next {
            self.set_progress(&id, progress, turn);
            // Whatever it had to revoke, it has.
            self.member_mut(&id).act_by_ms = None;
        }
        let member = self.member_mut(&id);
        member.renew_session(turn);
        member.time_revocation(turn);

        let mut interval_ms = turn.times().heartbeat_ms;
        if member.progress.phase == Phase::Awaiting {
            interval_ms = interval_ms.min(AWAITING_INTERVAL_MS);
        }
        let tells_assignment = is_reassigned || beat.is_full() || request.member_epoch != epoch_before;
        Ok(ConsumerGroupHeartbeatResponse::default()
            .with_member_epoch(member.progress.epoch)
            .with_heartbeat_interval_ms(interval_ms)
            .with_assignment(tells_assignment.then(|| assignment(&member.progress.assigned)))
            .with_member_id(Some(id)))
    }

    fn admit(&mut self, beat: &Beat<'_>, turn: &mut Turn) -> Result<StrBytes, Refusal> {
        let request = beat.request;
        let id = if request.member_id.is_empty() {
            turn.new_member_id(None)
        } else {
            wire_text(&request.member_id)
        };
        let predecessor = request.instance_id.as_ref().and_then(|instance| self.holder_of(instance)).cloned();
        if let Some(old_id) = predecessor.as_ref().filter(|old_id| **old_id != id) {
            let old = &self.members[old_id];
            if old.progress.epoch != AWAY && old.profile.classic.is_none() {
                let message = format!("Member {old_id} has this instance id, and has not left.");
                return refuse(ErrorCode::UnreleasedInstanceId, message);
            }
        }
        self.seat(&id, predecessor.as_ref(), turn)?;
        Ok(id)
    }

    fn recognise(&self, beat: &Beat<'_>) -> Result<StrBytes, Refusal> {
        let (request, epoch) = (beat.request, beat.request.member_epoch);
        let member = self.member(&request.member_id, request.instance_id.as_ref())?;
        if member.profile.classic.is_some() {
            return refuse(ErrorCode::UnknownMemberId, "That member uses the classic protocol.");
        }
        let progress = &member.progress;
        let missed_an_answer = epoch == progress.previous_epoch
            && epoch < progress.epoch
            && beat
                .owned
                .as_ref()
                .is_some_and(|owned| owned.iter().all(|each| progress.held_since(*each).is_some()));
        if epoch != progress.epoch && !missed_an_answer {
            let message = format!(
                "The member is at epoch {}, not {epoch}. It must give up its partitions and join again.",
                progress.epoch
            );
            return refuse(ErrorCode::FencedMemberEpoch, message);
        }
        Ok(request.member_id.clone())
    }

    fn leave(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        turn: &mut Turn,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let id = &request.member_id;
        let progress = &self.member(id, request.instance_id.as_ref())?.progress;
        if request.member_epoch == AWAY {
            // Its successor starts from epoch 0, and may commit for these partitions from then on.
            let assigned = progress.assigned.keys().map(|partition| (*partition, 0)).collect();
            self.set_progress(
                id,
                Progress { epoch: AWAY, assigned, revoking: Held::new(), ..*progress },
                turn,
            );
            self.member_mut(id).act_by_ms = None;
        } else {
            self.remove(std::slice::from_ref(id), "it left", turn);
        }
        let response = ConsumerGroupHeartbeatResponse::default().with_member_id(Some(id.clone()));
        Ok(response.with_member_epoch(request.member_epoch))
    }
}

fn assignment(assigned: &Held) -> Assignment {
    let topics = super::by_topic(assigned.keys().copied()).into_iter();
    let topics =
        topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes));
    Assignment::default().with_topic_partitions(topics.collect())
}
