//! What the replicas of a group say to each other. `raft`'s own encoding never reaches the wire.

use bytes::Bytes;
use raft::eraftpb::{Message, MessageType};
use serde::{Deserialize, Serialize};

use super::GroupId;
use super::journaled::LooseEntry;
use crate::cluster::ReplicaId;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub group: GroupId,
    pub(super) from: ReplicaId,
    pub(super) to: ReplicaId,
    pub(super) term: u64,
    pub(super) said: Said,
}

/// Variants are only ever added at the end.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Said {
    /// No live replica needs the entries up to `floor` any more.
    Append {
        after: (u64, u64),
        commit: u64,
        floor: u64,
        entries: Vec<LooseEntry>,
    },
    /// `refusal` is the index and term of the last entry that may match.
    Appended {
        index: u64,
        commit: u64,
        refusal: Option<(u64, u64)>,
    },
    /// `round` numbers the leader's confirmations, and is 0 if none is open.
    Heartbeat {
        commit: u64,
        floor: u64,
        round: u64,
    },
    Heard {
        commit: u64,
        round: u64,
    },
    /// `commit` is an index and its term. Without it, a learner with the longest log might never hear that it has
    /// become a voter, and would neither stand nor let another win.
    Ask {
        is_trial: bool,
        last: (u64, u64),
        commit: (u64, u64),
    },
    Vote {
        is_trial: bool,
        is_granted: bool,
        commit: (u64, u64),
    },
    TakeOver,
    /// The leader's log starts after this index and term, and the receiver seems to end before.
    Behind {
        base: (u64, u64),
    },
    /// The sender has ceased to lead this term. Nothing else would tell an idle follower.
    Resigned,
}

impl Envelope {
    pub fn payloads(&mut self) -> impl Iterator<Item = &mut Bytes> {
        let entries =
            if let Said::Append { entries, .. } = &mut self.said { &mut entries[..] } else { &mut [] };
        entries.iter_mut().map(|entry| &mut entry.payload)
    }

    pub fn has_entries(&self) -> bool {
        matches!(&self.said, Said::Append { entries, .. } if !entries.is_empty())
    }

    pub(super) fn from_raft(group: GroupId, mut message: Message, floor: u64) -> Self {
        let Message { index, log_term, commit, commit_term, reject, reject_hint, .. } = message;
        let ask = |is_trial| Said::Ask { is_trial, last: (index, log_term), commit: (commit, commit_term) };
        let vote = |is_trial| Said::Vote { is_trial, is_granted: !reject, commit: (commit, commit_term) };
        let round = message.context[..].try_into().map_or(0, u64::from_le_bytes);
        let said = match message.msg_type {
            MessageType::MsgAppend => {
                let entries = message.take_entries().into_iter().map(LooseEntry::of).collect();
                Said::Append { after: (index, log_term), commit, floor, entries }
            }
            MessageType::MsgAppendResponse => {
                Said::Appended { index, commit, refusal: reject.then_some((reject_hint, log_term)) }
            }
            MessageType::MsgHeartbeat => Said::Heartbeat { commit, floor, round },
            MessageType::MsgHeartbeatResponse => Said::Heard { commit, round },
            MessageType::MsgRequestPreVote => ask(true),
            MessageType::MsgRequestVote => ask(false),
            MessageType::MsgRequestPreVoteResponse => vote(true),
            MessageType::MsgRequestVoteResponse => vote(false),
            MessageType::MsgTimeoutNow => Said::TakeOver,
            other => unreachable!("no replica makes `raft` send {other:?}"),
        };
        Self { group, from: ReplicaId(message.from), to: ReplicaId(message.to), term: message.term, said }
    }

    /// `None` for what `raft` has no message for.
    pub(super) fn into_raft(self) -> Option<Message> {
        let mut message = Message { from: self.from.0, to: self.to.0, term: self.term, ..Message::default() };
        let context =
            |round: u64| if round == 0 { Bytes::new() } else { Bytes::copy_from_slice(&round.to_le_bytes()) };
        message.msg_type = match self.said {
            Said::Append { after, commit, entries, .. } => {
                (message.index, message.log_term, message.commit) = (after.0, after.1, commit);
                message.entries =
                    entries.into_iter().zip(after.0 + 1..).map(|(entry, at)| entry.at(at)).collect();
                MessageType::MsgAppend
            }
            Said::Appended { index, commit, refusal } => {
                (message.index, message.commit, message.reject) = (index, commit, refusal.is_some());
                (message.reject_hint, message.log_term) = refusal.unwrap_or_default();
                MessageType::MsgAppendResponse
            }
            Said::Heartbeat { commit, round, .. } => {
                (message.commit, message.context) = (commit, context(round));
                MessageType::MsgHeartbeat
            }
            Said::Heard { commit, round } => {
                (message.commit, message.context) = (commit, context(round));
                MessageType::MsgHeartbeatResponse
            }
            Said::Ask { is_trial, last, commit } => {
                (message.commit, message.commit_term) = commit;
                (message.index, message.log_term) = last;
                if is_trial { MessageType::MsgRequestPreVote } else { MessageType::MsgRequestVote }
            }
            Said::Vote { is_trial, is_granted, commit } => {
                (message.commit, message.commit_term) = commit;
                message.reject = !is_granted;
                if is_trial {
                    MessageType::MsgRequestPreVoteResponse
                } else {
                    MessageType::MsgRequestVoteResponse
                }
            }
            Said::TakeOver => MessageType::MsgTimeoutNow,
            Said::Behind { .. } | Said::Resigned => return None,
        };
        Some(message)
    }
}

#[cfg(test)]
mod tests {
    use raft::eraftpb::Entry;

    use super::*;

    #[test]
    fn what_is_said_keeps_its_bytes_and_its_meaning_to_raft() {
        let entry =
            LooseEntry::of(Entry { term: 3, context: "h".into(), data: "d".into(), ..Entry::default() });
        for (said, golden) in [
            (
                Said::Append { after: (4, 3), commit: 2, floor: 1, entries: vec![entry] },
                &[0, 4, 3, 2, 1, 1, 3, 0, 1, b'h', 1, b'd'][..],
            ),
            (Said::Appended { index: 4, commit: 2, refusal: Some((3, 1)) }, &[1, 4, 2, 1, 3, 1]),
            (Said::Heartbeat { commit: 2, floor: 1, round: 5 }, &[2, 2, 1, 5]),
            (Said::Heard { commit: 2, round: 5 }, &[3, 2, 5]),
            (Said::Ask { is_trial: true, last: (4, 3), commit: (2, 1) }, &[4, 1, 4, 3, 2, 1]),
            (Said::Vote { is_trial: false, is_granted: false, commit: (2, 1) }, &[5, 0, 0, 2, 1]),
            (Said::TakeOver, &[6]),
            (Said::Behind { base: (4, 3) }, &[7, 4, 3]),
            (Said::Resigned, &[8]),
        ] {
            let (group, golden) = (GroupId::Controller, [&[0, 7, 8, 3], golden].concat());
            let envelope = Envelope { group, from: ReplicaId(7), to: ReplicaId(8), term: 3, said };
            assert_eq!(postcard::to_stdvec(&envelope).unwrap(), golden);
            if let Some(message) = envelope.into_raft() {
                assert_eq!(postcard::to_stdvec(&Envelope::from_raft(group, message, 1)).unwrap(), golden);
            }
        }
    }
}
