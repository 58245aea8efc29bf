//! Carries errands to other nodes and their answers back. What an errand says is the edge's business.
//!
//! There is no timeout: every errand is answered, unless the connection ends, which both ends notice.

use std::collections::BTreeMap;

use bytes::Bytes;
use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{LeaderEpoch, PartitionId};

use super::append::IN_DOUBT;
use super::{Command, Shard};
use crate::cluster::MemberId;
use crate::coordinator::machine::Reply;
use crate::peer::Message;

/// Counts the connections that a member has lost, so that an answer never goes down a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Connection(u64);

/// An errand from another node, for the driver to run.
pub(crate) struct Incoming {
    pub body: Bytes,
    from: (MemberId, Connection),
    ticket: u64,
}

impl Incoming {
    pub fn answer(&self, body: Bytes) -> Command {
        Command::Tell(self.from.0, self.from.1, Message::Answer { ticket: self.ticket, body: Some(body) })
    }
}

#[derive(Default)]
pub(super) struct Errands {
    /// Whoever sends one waits for it, which bounds them.
    out: BTreeMap<u64, (MemberId, Reply<Result<Bytes, ErrorCode>>)>,
    last_ticket: u64,
    incoming: Vec<Incoming>,
    connections: BTreeMap<MemberId, Connection>,
}

impl Errands {
    pub fn connection(&self, member: MemberId) -> Connection {
        self.connections.get(&member).copied().unwrap_or_default()
    }

    pub fn answer(&mut self, ticket: u64, body: Option<Bytes>) {
        if let Some((_, reply)) = self.out.remove(&ticket) {
            drop(reply.send(body.ok_or(ErrorCode::NotLeaderOrFollower)));
        }
    }

    pub fn lose(&mut self, member: MemberId) {
        self.connections.entry(member).or_default().0 += 1;
        for (_, (_, reply)) in self.out.extract_if(.., |_, (to, _)| *to == member) {
            drop(reply.send(Err(IN_DOUBT)));
        }
    }
}

impl Shard {
    /// In the order in which they came, which is the order to start them in.
    pub fn take_incoming(&mut self) -> std::vec::Drain<'_, Incoming> {
        self.errands.incoming.drain(..)
    }

    pub(super) fn send_errand(
        &mut self,
        to: MemberId,
        fence: Option<(PartitionId, LeaderEpoch)>,
        body: Bytes,
        reply: Reply<Result<Bytes, ErrorCode>>,
    ) {
        if self.peers.beat_of(to).is_none() {
            return drop(reply.send(Err(ErrorCode::NotLeaderOrFollower)));
        }
        self.errands.last_ticket += 1;
        self.errands.out.insert(self.errands.last_ticket, (to, reply));
        self.peers.send(to, Message::Errand { ticket: self.errands.last_ticket, fence, body });
    }

    pub(super) fn take_errand(
        &mut self,
        from: MemberId,
        ticket: u64,
        fence: Option<(PartitionId, LeaderEpoch)>,
        body: Bytes,
    ) {
        let leads = |(id, epoch)| self.partition(id).and_then(|each| each.leader_epoch(Some(epoch))).is_ok();
        if self.is_recovered() && fence.is_none_or(leads) {
            self.errands.incoming.push(Incoming {
                body,
                from: (from, self.errands.connection(from)),
                ticket,
            });
        } else {
            self.peers.send(from, Message::Answer { ticket, body: None });
        }
    }

    /// Sends an answer that took time to make, unless the connection that asked has ended.
    pub(super) fn tell(&mut self, to: MemberId, connection: Connection, message: Message) {
        if self.errands.connection(to) == connection {
            self.peers.send(to, message);
        }
    }
}
