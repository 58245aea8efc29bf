//! What a replica writes to the journal, and how a start reads it back.
//!
//! A head is `postcard`, whose variants are only ever added. The journal may hold more than the last checkpoint
//! lacks, so replaying an event twice must change nothing.

use bytes::Bytes;
use logmill_protocol::ids::PartitionId;
use logmill_storage::{FrameSequence, JournalEntry, StableMap, Storage};
use raft::eraftpb::{Entry, EntryType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::copy::Step;
use super::{Committed, ReplicaState, Roster, StoredReplica};
use crate::cluster::{Identity, MemberId, ReplicaId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum GroupId {
    Controller,
    Partition(PartitionId),
}

/// An entry's or a step's own header follows its head.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Head {
    /// This and the next are of a folder that has no identity. They are only read.
    UnnamedEntry {
        group: GroupId,
        term: u64,
        index: u64,
    },
    UnnamedVote {
        group: GroupId,
        term: u64,
        vote: u64,
    },
    Event {
        group: GroupId,
        replica: ReplicaId,
        event: Event,
    },
    Identity(Identity),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Event {
    /// A replica's first. With no voters it has to copy the group before it takes part.
    Open(Roster),
    Entry {
        term: u64,
        index: u64,
        is_roster: bool,
    },
    Vote {
        term: u64,
        vote: u64,
    },
    /// Only written when it passes a new roster, which a start must not forget.
    Commit(u64),
    Copied(Step),
}

/// What the journal holds of one replica, in order.
#[derive(Default)]
pub(crate) struct Tail(Vec<(FrameSequence, Event, Bytes, Bytes)>);

#[derive(Default)]
pub(crate) struct Journaled {
    pub tails: StableMap<(GroupId, ReplicaId), Tail>,
    pub identity: Option<Identity>,
}

impl Journaled {
    /// The header and the payload of each proposal, in order within its replica.
    pub fn entries(&self) -> impl Iterator<Item = (GroupId, &Bytes, &Bytes)> {
        self.tails.iter().flat_map(|((group, _), tail)| {
            let proposals =
                tail.0.iter().filter(|(_, event, ..)| matches!(event, Event::Entry { is_roster: false, .. }));
            proposals.map(|(_, _, header, payload)| (*group, header, payload))
        })
    }
}

/// A replica as the checkpoint and the journal leave it.
pub(crate) struct Replayed {
    pub(super) state: ReplicaState,
    /// Those that the checkpoint held have no frame.
    pub(super) entries: Vec<(Option<FrameSequence>, Entry)>,
}

/// A Raft entry outside `raft`, in a checkpoint or a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LooseEntry {
    pub(super) term: u64,
    pub(super) is_roster: bool,
    pub(super) header: Bytes,
    pub payload: Bytes,
}

impl LooseEntry {
    pub(super) fn of(entry: Entry) -> Self {
        let is_roster = entry.entry_type == EntryType::EntryConfChange;
        Self { term: entry.term, is_roster, header: entry.context, payload: entry.data }
    }

    pub(super) fn at(self, index: u64) -> Entry {
        let entry_type = if self.is_roster { EntryType::EntryConfChange } else { EntryType::EntryNormal };
        Entry {
            entry_type,
            term: self.term,
            index,
            context: self.header,
            data: self.payload,
            ..Entry::default()
        }
    }
}

pub(super) fn write(
    (group, replica): (GroupId, ReplicaId),
    event: Event,
    (header, payload): (&[u8], Bytes),
    storage: &mut Storage,
) -> FrameSequence {
    let head = postcard::to_extend(&Head::Event { group, replica, event }, SmallVec::<[u8; 128]>::new());
    let mut head = head.expect("a head can be encoded");
    head.extend_from_slice(header);
    storage.journal(&head, payload)
}

pub(super) fn write_entry(
    owner: (GroupId, ReplicaId),
    entry: &Entry,
    storage: &mut Storage,
) -> FrameSequence {
    let is_roster = entry.entry_type == EntryType::EntryConfChange;
    let event = Event::Entry { term: entry.term, index: entry.index, is_roster };
    write(owner, event, (&entry.context, entry.data.clone()), storage)
}

pub(crate) fn write_identity(identity: &Identity, storage: &mut Storage) -> FrameSequence {
    let head = postcard::to_stdvec(&Head::Identity(identity.clone())).expect("an identity can be encoded");
    storage.journal(&head, Bytes::new())
}

pub(crate) fn decode<T: DeserializeOwned>(what: impl std::fmt::Display, bytes: &[u8]) -> Result<T, String> {
    postcard::from_bytes(bytes).map_err(|error| format!("{what} has an entry of a newer release: {error}"))
}

pub(crate) fn read_journal(journal: Vec<JournalEntry>) -> Result<Journaled, String> {
    let (mut journaled, unnamed) = (Journaled::default(), MemberId::UNNAMED.replica(0));
    for JournalEntry { frame, head, payload } in journal {
        let (fields, header) = postcard::take_from_bytes(&head).map_err(|error| {
            format!("journal frame {} holds an entry of a newer release: {error}", frame.0)
        })?;
        let (owner, event) = match fields {
            Head::UnnamedEntry { group, term, index } => {
                ((group, unnamed), Event::Entry { term, index, is_roster: false })
            }
            Head::UnnamedVote { group, term, vote } => ((group, unnamed), Event::Vote { term, vote }),
            Head::Event { group, replica, event } => ((group, replica), event),
            Head::Identity(identity) => {
                journaled.identity = Some(identity);
                continue;
            }
        };
        journaled.tails.entry(owner).or_default().0.push((frame, event, head.slice_ref(header), payload));
    }
    Ok(journaled)
}

impl Tail {
    /// A replica that has never been opened founds its group if it is among `founders`, and else copies it.
    /// What the journal shows to be committed goes to `committed`.
    pub fn recover(
        self,
        owner @ (group, id): (GroupId, ReplicaId),
        stored: Option<StoredReplica>,
        founders: &[ReplicaId],
        storage: &mut Storage,
        committed: &mut Vec<Committed>,
    ) -> Result<Replayed, String> {
        let replayed = self.replay(stored, committed).map_err(|cause| format!("{cause} of {group:?}"))?;
        Ok(replayed.unwrap_or_else(|| {
            let roster = Roster::of(if founders.contains(&id) { founders } else { &[] });
            write(owner, Event::Open(roster.clone()), (&[], Bytes::new()), storage);
            Replayed { state: StoredReplica::new(roster).state, entries: Vec::new() }
        }))
    }

    /// `None` if the replica has never been opened.
    fn replay(
        self,
        stored: Option<StoredReplica>,
        committed: &mut Vec<Committed>,
    ) -> Result<Option<Replayed>, String> {
        let StoredReplica { state, unapplied, .. } = match (stored, self.0.first()) {
            (Some(stored), _) => stored,
            (None, Some((_, Event::Open(roster), ..))) => StoredReplica::new(roster.clone()),
            (None, Some(_)) => StoredReplica::new(Roster::of(&[MemberId::UNNAMED.replica(0)])),
            (None, None) => return Ok(None),
        };
        let entries =
            unapplied.into_iter().zip(state.applied_index + 1..).map(|(entry, at)| (None, entry.at(at)));
        let mut replayed = Replayed { entries: entries.collect(), state };
        for (frame, event, header, payload) in self.0 {
            let Replayed { state, entries } = &mut replayed;
            match event {
                Event::Vote { term, vote } if term >= state.term => (state.term, state.vote) = (term, vote),
                Event::Open(_) | Event::Vote { .. } => {}
                Event::Entry { term, index, is_roster } => {
                    // A later leader's entry replaces those at and after its index.
                    while entries.pop_if(|(_, last)| last.index >= index).is_some() {}
                    let entry = LooseEntry { term, is_roster, header, payload }.at(index);
                    entries.extend((index > state.applied_index).then_some((Some(frame), entry)));
                }
                Event::Commit(index) => replayed.settle(index, committed)?,
                Event::Copied(step) => {
                    let is_last = step.cutover.is_some();
                    if step.number > state.copy_steps {
                        replayed.settle(step.applied_index, committed)?;
                        committed.push(step.apply(&mut replayed.state, header, payload));
                    }
                    if is_last {
                        replayed.entries.clear();
                    }
                }
            }
        }
        replayed.check_through(replayed.entries.last().map_or(0, |(_, last)| last.index))?;
        Ok(Some(replayed))
    }
}

impl Replayed {
    fn settle(&mut self, index: u64, committed: &mut Vec<Committed>) -> Result<(), String> {
        let count = self.check_through(index)?;
        for (_, entry) in self.entries.drain(..count) {
            (self.state.applied_index, self.state.applied_term) = (entry.index, entry.term);
            match Roster::in_entry(&entry) {
                Some(roster) => self.state.roster = roster,
                None => committed.push(Committed::of(entry)),
            }
        }
        Ok(())
    }

    /// How many entries lead up to `index`, all of which must be there.
    fn check_through(&self, index: u64) -> Result<usize, String> {
        let mut held = self.entries.iter().map(|(_, entry)| entry.index);
        match (self.state.applied_index + 1..=index).find(|due| held.next() != Some(*due)) {
            Some(missing) => Err(format!("the journal lacks entry {missing}")),
            None => Ok(index.saturating_sub(self.state.applied_index) as usize),
        }
    }
}

#[cfg(test)]
mod tests {
    use logmill_protocol::ids::TopicId;

    use super::*;
    use crate::cluster::Charter;
    use crate::replication::copy::Cutover;

    #[test]
    fn heads_keep_their_bytes() {
        let bytes = |head| postcard::to_stdvec(&head).unwrap();
        let group = GroupId::Partition(PartitionId { topic: TopicId(uuid::Uuid::max()), index: 2 });
        let entry = bytes(Head::UnnamedEntry { group, term: 3, index: 300 });
        assert_eq!(entry, [&[0, 1, 16][..], &[0xff; 16], &[4, 3, 172, 2]].concat());
        assert_eq!(bytes(Head::UnnamedVote { group: GroupId::Controller, term: 3, vote: 1 }), [1, 0, 3, 1]);

        let roster =
            Roster { voters: [ReplicaId(7)][..].into(), learners: [ReplicaId(8)][..].into(), version: 9 };
        let cutover = Some(Cutover { index: 5, term: 4, roster: roster.clone() });
        for (event, golden) in [
            (Event::Open(roster), &[0, 1, 7, 1, 8, 9][..]),
            (Event::Entry { term: 3, index: 4, is_roster: true }, &[1, 3, 4, 1]),
            (Event::Vote { term: 3, vote: 7 }, &[2, 3, 7]),
            (Event::Commit(6), &[3, 6]),
            (
                Event::Copied(Step { number: 1, applied_index: 2, cutover }),
                &[4, 1, 2, 1, 5, 4, 1, 7, 1, 8, 9],
            ),
        ] {
            let head = Head::Event { group: GroupId::Controller, replica: ReplicaId(7), event };
            assert_eq!(bytes(head), [&[2, 0, 7], golden].concat());
        }
        let charter = Some(Charter { cluster_id: uuid::Uuid::max(), founders: vec![MemberId(7)] });
        let identity = bytes(Head::Identity(Identity { member: MemberId(7), charter }));
        assert_eq!(identity, [&[3, 7, 1, 16][..], &[0xff; 16], &[1, 7]].concat());
    }
}
