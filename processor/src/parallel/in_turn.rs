//! Workers that take turns on the caller's thread, so that tests of the exchange have one outcome.

use std::collections::BTreeMap;
use std::path::Path;

use logmill_broker::Fetched;
use logmill_sql::plan::JobPlan;

use super::{Address, Assignment, Cargo, Inbox, Order, Reply, Site, Team, Worker};
use crate::Limits;
use crate::fault::Fault;
use crate::output::Output;
use crate::state::{Budget, Pool, Snapshot};

pub(crate) struct InTurn {
    workers: Vec<Worker>,
    inboxes: Vec<Inbox>,
    /// It rises with each order, so that neither who goes first nor who reads a partition stays the same.
    turn: usize,
}

struct Desk<'a> {
    assignments: std::vec::IntoIter<&'a Assignment>,
    inboxes: &'a [Inbox],
}

impl InTurn {
    pub(crate) fn new(
        plan: &JobPlan,
        shares: BTreeMap<usize, Snapshot>,
        limits: Limits,
        spill_dir: &Path,
        now_ms: i64,
    ) -> Result<Self, Fault> {
        let (count, pool) = (shares.len(), Pool::new(limits, shares.len()));
        let hire = |(index, share)| {
            Worker::new(plan, (index, count), share, Budget::new(pool.clone(), spill_dir), now_ms)
        };
        let inboxes = Vec::from_iter((0..count).map(|_| Inbox::new(&pool, spill_dir)));
        Ok(Self { workers: shares.into_iter().map(hire).collect::<Result<_, _>>()?, inboxes, turn: 0 })
    }
}

impl Team for InTurn {
    fn run(&mut self, order: Order, output: &mut dyn Output) -> Result<Vec<Reply>, Fault> {
        self.turn += 1;
        let all = if let Order::Read { assignments, .. } = &order { &assignments[..] } else { &[] };
        let count = self.workers.len();
        let obey = |place| {
            let (index, own) =
                ((place + self.turn) % count, Vec::from_iter(all.iter().skip(place).step_by(count)));
            let mut desk = Desk { assignments: own.into_iter(), inboxes: &self.inboxes };
            self.workers[index].obey(&order, &self.inboxes[index], output, &mut desk)
        };
        (0..count).rev().map(obey).collect()
    }
}

impl Site for Desk<'_> {
    fn next_assignment(&mut self) -> Result<Option<(Assignment, Result<Fetched, String>)>, Fault> {
        let given =
            |next: &Assignment| next.given.clone().ok_or_else(|| "there is no node to fetch from".to_owned());
        Ok(self.assignments.next().map(|next| (next.clone(), given(next))))
    }

    fn deliver(&mut self, worker: usize, address: Address, cargo: Cargo) -> Result<(), Fault> {
        self.inboxes[worker].put(address, cargo)
    }
}
