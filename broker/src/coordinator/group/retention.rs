//! How offsets and groups end: on request, with their topic, or of old age.

use logmill_protocol::ErrorCode;

use super::Group;
use super::limits::check_group_id;
use super::membership::Membership;
use super::offsets::{Committed, Place};
use super::record::Key;
use super::request::Outcome;
use super::turn::Turn;
use crate::catalog::Topic;

/// A job that lost the offsets of a quiet input would read it again, so these groups never expire.
const JOB_GROUP_PREFIX: &str = "logmill.job.";

impl Group {
    fn erase_offsets(&mut self, places: impl IntoIterator<Item = Place>, turn: &mut Turn) {
        for place in places {
            self.offsets.remove(&place);
            turn.erase(Key::Offset(place));
        }
    }

    pub(super) fn delete(&mut self, turn: &mut Turn) -> Outcome {
        if matches!(self.membership, Membership::Absent) {
            return Err(ErrorCode::GroupIdNotFound);
        }
        if !self.membership.is_empty() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        self.erase_offsets(self.offsets.places(), turn);
        self.membership.dissolve(turn);
        Ok(())
    }

    pub(super) fn delete_offsets(&mut self, places: &[Place], turn: &mut Turn) -> Outcome<Vec<Outcome>> {
        check_group_id(turn.group_id)?;
        let subscribed = self.membership.subscribed()?;
        let delete = |place: &Place| {
            if subscribed.contains(&place.0) {
                return Err(ErrorCode::GroupSubscribedToTopic);
            }
            if self.offsets.get(place).is_some() || self.offsets.is_pending(place) {
                self.erase_offsets([place.clone()], turn);
            }
            Ok(())
        };
        Ok(places.iter().map(delete).collect())
    }

    pub(super) fn forget_topic(&mut self, topic: &Topic, turn: &mut Turn) {
        self.erase_offsets(self.offsets.places_of(topic), turn);
    }

    /// Removes the offsets that nobody needs any more, and the group itself if nothing is left.
    pub(super) fn sweep(&mut self, turn: &mut Turn) {
        let mut doomed = self.expired(turn);
        let orphans = self.offsets.settled().filter(|(_, committed)| !committed.has_topic(turn.step.catalog));
        doomed.extend(orphans.map(|(place, _)| place.clone()));
        doomed.retain(|place| !self.offsets.is_pending(place));
        self.erase_offsets(doomed, turn);
        // A client that was just handed a member id is about to come back with it.
        if self.offsets.is_empty() && self.membership.is_empty() && self.membership.deadline_ms().is_none() {
            self.membership.dissolve(turn);
        }
    }

    fn expired(&self, turn: &Turn) -> Vec<Place> {
        let unused_since_ms = match &self.membership {
            _ if turn.group_id.starts_with(JOB_GROUP_PREFIX) => return Vec::new(),
            Membership::Classic(group) if group.is_rebalancing() => return Vec::new(),
            Membership::Classic(group) => group.emptied_ms(),
            Membership::Consumer(_) | Membership::Absent => None,
        };
        let Ok(subscribed) = self.membership.subscribed() else { return Vec::new() };
        let retention_ms = turn.settings.offsets_retention_minutes as i64 * 60_000;
        let is_old = |committed: &Committed| {
            let since_ms = committed.committed_ms.max(unused_since_ms.unwrap_or(i64::MIN));
            committed.expires_ms.unwrap_or(since_ms + retention_ms) <= turn.step.now.wall_ms
        };
        let old =
            self.offsets.settled().filter(|(place, each)| is_old(each) && !subscribed.contains(&place.0));
        old.map(|(place, _)| place.clone()).collect()
    }
}
