//! The gate that keeps a transactional write out of a partition unless its coordinator knows of it.
//!
//! Such a write would never get a marker, and would hold `read_committed` readers back for good. The
//! first write of a transaction waits for the coordinator's verdict, and later ones queue behind it. A marker
//! that comes meanwhile may be of the transaction that the verdict speaks of, so the question is then put anew.

use std::collections::BTreeMap;

use logmill_protocol::ErrorCode;
use logmill_protocol::ids::{PartitionId, ProducerId};

use super::append::{Ticket, Write};
use super::{Command, Coordination, Shard};
use crate::catalog::Leader;
use crate::coordinator::machine::{Asker, Claim, Reply};
use crate::coordinator::{self, Coordinator, group, transaction};
use crate::peer::Message;

pub(super) enum Gated {
    Write(Write, Ticket),
    Group(group::Request, Reply<ErrorCode>),
}

struct Gate {
    partition: PartitionId,
    /// Who has the question.
    coordinator: (PartitionId, Leader),
    /// The question is about the first.
    waiting: Vec<(Claim, Gated)>,
}

/// The producers that await a verdict.
#[derive(Default)]
pub(super) struct Gates {
    numbers: BTreeMap<(PartitionId, ProducerId), u64>,
    closed: BTreeMap<u64, Gate>,
    last_number: u64,
}

impl Gates {
    fn take(&mut self, number: u64) -> Option<Gate> {
        let gate = self.closed.remove(&number)?;
        self.numbers.remove(&(gate.partition, gate.waiting[0].0.producer.id));
        Some(gate)
    }
}

impl Shard {
    pub(super) fn pass_gate(&mut self, id: PartitionId, claim: Claim, work: Gated) {
        if let Some(number) = self.gates.numbers.get(&(id, claim.producer.id)) {
            return self
                .gates
                .closed
                .get_mut(number)
                .expect("a number has its gate")
                .waiting
                .push((claim, work));
        }
        match self.partition(id) {
            Ok(partition) if partition.is_in_transaction(claim.producer) => return self.let_in(id, work),
            Ok(_) => {}
            Err(code) => return self.refuse(work, code),
        }
        let topic = self.catalog.topic(Coordinator::Transaction.topic_name());
        let coordinator = topic.map(|topic| coordinator::partition_for(&topic, &claim.transactional_id));
        let Some((coordinator, leader)) = coordinator.and_then(|id| Some((id, self.catalog.leader(id)?)))
        else {
            let was_never_used = coordinator.is_none() && self.catalog.cluster().is_one_node();
            let code = if was_never_used {
                ErrorCode::InvalidProducerIdMapping
            } else {
                ErrorCode::CoordinatorNotAvailable
            };
            return self.refuse(work, code);
        };
        self.gates.last_number += 1;
        let gate = self.gates.last_number;
        self.peers
            .send(leader.member, Message::Admit { coordinator, claim: claim.clone(), partition: id, gate });
        self.gates.numbers.insert((id, claim.producer.id), gate);
        self.gates.closed.insert(
            gate,
            Gate { partition: id, coordinator: (coordinator, leader), waiting: vec![(claim, work)] },
        );
    }

    /// The coordinator's side.
    pub(super) fn admit(
        &mut self,
        coordinator: PartitionId,
        claim: Claim,
        partition: PartitionId,
        asker: Asker,
    ) {
        let admit = transaction::Request::Admit { claim, partition, asker };
        self.inbox.push_back(Command::Coordinate(coordinator, Coordination::Transaction(admit)));
    }

    pub(super) fn open_gate(&mut self, number: u64, verdict: Result<(), ErrorCode>) {
        let Some(Gate { partition: id, waiting, .. }) = self.gates.take(number) else { return };
        let producer = waiting[0].0.producer;
        for (claim, work) in waiting {
            match verdict {
                _ if claim.producer != producer => self.pass_gate(id, claim, work),
                Ok(()) => self.let_in(id, work),
                Err(code) => self.refuse(work, code),
            }
        }
    }

    /// A marker of this producer has been proposed.
    pub(super) fn ask_again(&mut self, id: PartitionId, producer: ProducerId) {
        let gate =
            self.gates.numbers.get(&(id, producer)).copied().and_then(|number| self.gates.take(number));
        gate.into_iter()
            .flat_map(|gate| gate.waiting)
            .for_each(|(claim, work)| self.pass_gate(id, claim, work));
    }

    /// Refuses what waits for a coordinator that has lost its partition, since it will never answer.
    pub(super) fn check_gates(&mut self) {
        let catalog = self.catalog.clone();
        let is_orphaned = |gate: &Gate| catalog.leader(gate.coordinator.0) != Some(gate.coordinator.1);
        self.refuse_gates(is_orphaned, ErrorCode::CoordinatorNotAvailable);
    }

    pub(super) fn close_gates(&mut self, id: PartitionId, code: ErrorCode) {
        self.refuse_gates(|gate| gate.partition == id, code);
    }

    fn refuse_gates(&mut self, chosen: impl Fn(&Gate) -> bool, code: ErrorCode) {
        let numbers = self.gates.closed.iter().filter(|(_, gate)| chosen(gate)).map(|(number, _)| *number);
        for number in Vec::from_iter(numbers) {
            let waiting = self.gates.take(number).into_iter().flat_map(|gate| gate.waiting);
            waiting.for_each(|(_, work)| self.refuse(work, code));
        }
    }

    fn refuse(&mut self, work: Gated, code: ErrorCode) {
        match work {
            Gated::Write(_, ticket) => self.finish_append(ticket, Some(Err(code))),
            Gated::Group(_, refused) => drop(refused.send(code)),
        }
    }

    fn let_in(&mut self, id: PartitionId, work: Gated) {
        match work {
            Gated::Write(write, ticket) => self.propose_write(write, ticket),
            Gated::Group(request, _) => self.coordinate(id, Coordination::Group(request)),
        }
    }
}
