//! The controller's Raft group on this node. Every node has a replica, as a voter or a learner.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::LeaderEpoch;
use logmill_storage::Recovered;

use super::checkpoint::Snapshot;
use super::hosting::Stored;
use super::{Failure, Shard, context};
use crate::catalog::Catalog;
use crate::cluster::{Charter, Identity, MemberId};
use crate::controller::{self, Applied, Controller, Refusal};
use crate::coordinator::machine::Reply;
use crate::replication::{self, Committed, GroupId, RaftIndex, Replica, StoredReplica};
use crate::settings::Settings;

/// The header of each of the controller's entries. Its commands carry their own version.
const HEADER: Bytes = Bytes::from_static(&[0]);

/// With the index that a catalog must have reached to show it.
pub(crate) type Outcome = Result<(Result<Applied, Refusal>, u64), ErrorCode>;

pub(super) struct Control {
    /// `None` until this node knows its cluster.
    pub replica: Option<Replica>,
    pub controller: Controller,
    pub is_stirred: bool,
    stored_replica: Option<StoredReplica>,
    /// What the disk held, until the partitions are opened.
    pub stored: Option<Stored>,
    /// In order, all of the epoch `leading_in`.
    proposers: VecDeque<(RaftIndex, Reply<Outcome>)>,
    leading_in: Option<LeaderEpoch>,
}

impl Control {
    pub fn open(
        recovered: Recovered,
        settings: &Arc<Settings>,
        catalog: &Arc<Catalog>,
    ) -> Result<(Self, Option<Identity>), Failure> {
        let is_used = !recovered.state.is_empty() || !recovered.entries.is_empty();
        let snapshot = Snapshot::decode(&recovered.state)?;
        let mut journaled = replication::read_journal(recovered.entries)?;
        let mut controller = Controller::new(settings.clone(), catalog.clone());
        if !snapshot.controller.is_empty() {
            controller.restore(&snapshot.controller)?;
        }
        // Its cluster's id is the controller's to know.
        let charter = Some(Charter { cluster_id: uuid::Uuid::nil(), founders: vec![MemberId::UNNAMED] });
        let unnamed = is_used.then_some(Identity { member: MemberId::UNNAMED, charter });
        let identity = journaled.identity.take().or(snapshot.identity).or(unnamed);
        let states = snapshot.partitions.into_iter().map(|(id, replica, state)| (id, (replica, state)));
        let stored = Stored { states: states.collect(), journaled, compaction: snapshot.compaction };
        let control = Self {
            replica: None,
            controller,
            is_stirred: false,
            stored_replica: snapshot.controller_replica,
            stored: Some(stored),
            proposers: VecDeque::new(),
            leading_in: None,
        };
        Ok((control, identity))
    }
}

impl Shard {
    /// Whether every partition has been opened, so that a checkpoint would hold them all.
    pub(super) fn is_recovered(&self) -> bool {
        self.control.stored.is_none()
    }

    pub(super) fn open_control(&mut self, charter: &Charter) -> Result<(), Failure> {
        let owner = (GroupId::Controller, self.member().replica(0));
        let tail = self.control.stored.as_mut().and_then(|stored| stored.journaled.tails.remove(&owner));
        let (stored, tail) = (self.control.stored_replica.take(), tail.unwrap_or_default());
        let (founders, mut committed) =
            (Vec::from_iter(charter.founders.iter().map(|id| id.replica(0))), Vec::new());
        let replayed = tail.recover(owner, stored, &founders, &mut self.storage, &mut committed)?;
        self.control.replica = Some(Replica::open(owner, replayed));
        self.control.is_stirred = true;
        self.apply_control(committed)
    }

    pub(super) fn propose_control(&mut self, command: &controller::Command, reply: Option<Reply<Outcome>>) {
        let Some(replica) = self.control.replica.as_mut().filter(|replica| replica.serving_epoch().is_some())
        else {
            return drop(reply.map(|reply| reply.send(Err(ErrorCode::NotController))));
        };
        let index = replica.propose(HEADER, command.encode());
        self.control.proposers.extend(reply.map(|reply| (index, reply)));
        self.control.is_stirred = true;
    }

    pub(super) fn advance_control(&mut self) -> Result<(), Failure> {
        let is_stirred = std::mem::take(&mut self.control.is_stirred);
        let Some(replica) = self.control.replica.as_mut().filter(|_| is_stirred) else { return Ok(()) };
        let mut committed = Vec::new();
        replica.advance(context!(self), &mut committed);
        let (leader, epoch, is_behind) =
            (replica.leader(), replica.leading_epoch(), replica.copy_source().is_some());
        if std::mem::replace(&mut self.control.leading_in, epoch) != epoch {
            // Another leader may yet commit their entries.
            self.control
                .proposers
                .drain(..)
                .for_each(|(_, reply)| drop(reply.send(Err(ErrorCode::RequestTimedOut))));
            self.steward.note_change();
        }
        self.apply_control(committed)?;
        if self.catalog.cluster().controller != leader {
            self.catalog.change_cluster(|cluster| cluster.controller = leader);
        }
        if is_behind {
            self.want_copy(GroupId::Controller);
        }
        self.answer_index_askers();
        self.steer();
        Ok(())
    }

    fn apply_control(&mut self, committed: Vec<Committed>) -> Result<(), Failure> {
        let (mut answers, has_news) = (Vec::new(), !committed.is_empty());
        for entry in committed {
            match entry {
                Committed::NewLeader(_) => {}
                Committed::Copied { payload, .. } => {
                    for topic in self.control.controller.restore(&payload)? {
                        self.follow(&controller::Change::TopicDeleted(topic))?;
                    }
                    self.follow(&controller::Change::Members)?;
                    self.follow(&controller::Change::Everything)?;
                }
                Committed::Proposal { index, payload, .. } => {
                    let outcome = self.control.controller.apply(controller::Command::decode(&payload)?);
                    if let Ok((_, Some(change))) = &outcome {
                        self.follow(change)?;
                    }
                    let proposer = self.control.proposers.pop_front_if(|(proposed, _)| *proposed == index);
                    answers.extend(
                        proposer.map(|(_, reply)| (reply, outcome.map(|(applied, _)| applied), index)),
                    );
                }
            }
        }
        let applied = self.control.replica.as_ref().map_or(0, |replica| replica.applied_index().0);
        self.catalog.set_applied(applied);
        self.peers.set_catalog_index(applied);
        answers.into_iter().for_each(|(reply, outcome, index)| drop(reply.send(Ok((outcome, index.0)))));
        if has_news {
            self.recover_if_registered()?;
            self.hear_early()?;
        }
        Ok(())
    }
}
