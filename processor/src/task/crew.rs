//! A task's workers on one node, each on a thread of its own. They take partitions from one list, so one that is
//! done early takes more.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use logmill_broker::{Client, Fetched, Interrupt, Topic};
use logmill_protocol::ids::NodeId;
use logmill_sql::plan::JobPlan;
use tokio::sync::mpsc::{
    UnboundedReceiver as Receiver, UnboundedSender as Sender, unbounded_channel as channel,
};

use super::conduit::{Conduit, Producer};
use super::runs::{Hire, Message, RunId};
use super::transaction::Transaction;
use super::{open, topics, watchdog};
use crate::fault::Fault;
use crate::names::JobName;
use crate::output::Destination;
use crate::outside::Io;
use crate::parallel::{Address, Assignment, Cargo, Inbox, Order, Reply, Site, Worker};
use crate::state::{Budget, Pool, Snapshot};
use crate::supervisor::Host;
use crate::threads::lock;
use crate::{log, threads};

/// Parcels go to another node once there are this many bytes of them, and at the end of each order.
const UNSENT_BYTES_MAX: usize = 1 << 20;

pub(super) type Replies = Sender<Result<Vec<Reply>, Fault>>;

pub(crate) struct Crew {
    shared: Arc<Shared>,
    threads: Mutex<Vec<(Sender<Arc<Shift>>, threads::Thread)>>,
}

struct Shared {
    client: Client,
    run: RunId,
    seats: Vec<NodeId>,
    /// By worker.
    inboxes: BTreeMap<usize, Inbox>,
    /// Raised when the crew ends.
    interrupt: Interrupt,
    busy: AtomicUsize,
}

/// One order, for all workers here.
struct Shift {
    order: Order,
    next_assignment: AtomicUsize,
    replies: Replies,
}

/// What a node needs to start its workers.
pub(super) struct Posting<'a> {
    pub(super) run: RunId,
    pub(super) hire: &'a Hire,
    pub(super) plan: &'a JobPlan,
    pub(super) topics: &'a BTreeMap<Destination, Arc<Topic>>,
    /// On the lead's node.
    pub(super) producer: Option<&'a Producer>,
}

impl Crew {
    /// For a lead on another node, which has fenced the job's earlier tasks.
    pub(crate) fn host(
        host: &Host,
        run: RunId,
        hire: &Hire,
        name: &JobName,
        plan: &JobPlan,
    ) -> Result<(), Fault> {
        let plan = &host.registry.resolve(plan, true)?;
        let topics = &topics::open(&host.client, name, plan, |_| false)?;
        let shares =
            open::read_state(host, plan, &hire.seats, &topics[&Destination::State], &Interrupt::default())?;
        Self::start(host, Posting { run, hire, plan, topics, producer: None }, shares.workers).map(drop)
    }

    pub(super) fn start(
        host: &Host,
        posting: Posting,
        shares: BTreeMap<usize, Snapshot>,
    ) -> Result<Arc<Self>, Fault> {
        let Posting { run, hire: hire @ Hire { job, seats, now_ms, .. }, plan, topics, producer } = posting;
        let (client, pool, spill) =
            (&host.client, Pool::among(&host.memory, host.limits, shares.len()), &host.folders.spill);
        let shared = Arc::new(Shared {
            client: client.clone(),
            run,
            seats: seats.clone(),
            inboxes: shares.keys().map(|&index| (index, Inbox::new(&pool, spill))).collect(),
            interrupt: Interrupt::default(),
            busy: AtomicUsize::new(0),
        });
        let start = |(index, share)| {
            let mut worker = Worker::new(
                &host.own_plan(hire, plan)?,
                (index, seats.len()),
                share,
                Budget::new(pool.clone(), spill),
                *now_ms,
            )?;
            worker.engine.sources.iter_mut().for_each(|source| source.use_registry(&host.registry));
            let conduit = producer.cloned().map_or_else(
                || Conduit::ToLead { client: client.clone(), run, unsent: Vec::new(), unsent_bytes: 0 },
                Conduit::Here,
            );
            let mut transaction = Transaction::new(conduit, topics.clone(), *now_ms);
            transaction.equip(plan, &Io::new(shared.interrupt.clone()), &host.folders);
            let ((orders, shifts), shared) = (channel(), shared.clone());
            let work = move || shared.work(index, worker, transaction, shifts);
            Ok((orders, threads::spawn_for_job(format!("job {job} {index}"), work)?))
        };
        let threads = Mutex::new(shares.into_iter().map(start).collect::<Result<_, Fault>>()?);
        let crew = Arc::new(Self { shared, threads });
        host.runs.add(client, run, job, crew.clone(), producer.cloned());
        Ok(crew)
    }

    pub(super) fn size(&self) -> usize {
        self.shared.inboxes.len()
    }

    pub(super) fn inbox(&self, worker: usize) -> &Inbox {
        &self.shared.inboxes[&worker]
    }

    pub(super) fn is_idle(&self) -> bool {
        self.shared.busy.load(Ordering::Relaxed) == 0
    }

    /// Each worker answers once, unless the crew has ended.
    pub(super) fn begin(&self, order: Order, replies: Replies) {
        let shift = Arc::new(Shift { order, next_assignment: AtomicUsize::new(0), replies });
        for (orders, _) in &*lock(&self.threads) {
            self.shared.busy.fetch_add(1, Ordering::Relaxed);
            drop(orders.send(shift.clone()));
        }
    }

    pub(super) fn obey(&self, order: Order) -> Result<Vec<Reply>, Fault> {
        let ((replies, mut answers), mut all) = (channel(), Vec::new());
        self.begin(order, replies);
        for _ in 0..self.size() {
            all.extend(threads::block_on(answers.recv()).ok_or_else(watchdog::stopped)??);
        }
        Ok(all)
    }

    /// A worker that is busy may be waiting for a node that is gone, so it is left to end by itself.
    pub(super) fn end(&self) {
        self.shared.interrupt.raise();
        let (threads, is_idle) = (std::mem::take(&mut *lock(&self.threads)), self.is_idle());
        // A worker ends when the sender of its orders is dropped, which this does for all.
        let threads = Vec::from_iter(threads.into_iter().map(|(_, thread)| thread));
        if is_idle {
            threads.into_iter().for_each(|thread| drop(thread.join()));
        }
    }
}

impl Shared {
    fn work(
        &self,
        index: usize,
        mut worker: Worker,
        mut transaction: Transaction,
        mut shifts: Receiver<Arc<Shift>>,
    ) {
        worker.engine.core.budget.watchdog = watchdog::until(&self.interrupt);
        while let Some(shift) = threads::block_on(shifts.recv()) {
            let outcome = threads::catch_panic(|| {
                transaction.refresh(&self.client, self.client.now().wall_ms);
                let mut desk = Desk { shared: self, shift: &shift, unsent: BTreeMap::new() };
                let reply = worker.obey(&shift.order, &self.inboxes[&index], &mut transaction, &mut desk)?;
                desk.unsent.into_iter().try_for_each(|(node, (parcels, _))| self.post(node, parcels))?;
                transaction.send_all().map(|()| vec![reply])
            });
            self.busy.fetch_sub(1, Ordering::Relaxed);
            // The lead may have given up waiting.
            drop(shift.replies.send(outcome));
        }
    }

    fn post(&self, node: NodeId, parcels: Parcels) -> Result<(), Fault> {
        if parcels.is_empty() {
            Ok(())
        } else {
            Message::Parcels(parcels).send(&self.client, node, self.run).map(drop)
        }
    }
}

type Parcels = Vec<(usize, Address, Bytes)>;

/// Where one worker gets its assignments and leaves its parcels, during one order.
struct Desk<'a> {
    shared: &'a Shared,
    shift: &'a Shift,
    /// The parcels for each other node, with their bytes.
    unsent: BTreeMap<NodeId, (Parcels, usize)>,
}

impl Site for Desk<'_> {
    fn next_assignment(&mut self) -> Result<Option<(Assignment, Result<Fetched, String>)>, Fault> {
        let Order::Read { assignments, bytes_max, .. } = &self.shift.order else { return Ok(None) };
        let Some(next) = assignments.get(self.shift.next_assignment.fetch_add(1, Ordering::Relaxed)) else {
            return Ok(None);
        };
        if let Some(given) = &next.given {
            return Ok(Some((next.clone(), Ok(given.clone()))));
        }
        let from = [(next.partition, next.position.next)];
        let mut outcomes =
            log::fetch_up_to(&self.shared.client, &from, *bytes_max, 0, &Interrupt::default())?;
        let outcome = outcomes.pop().ok_or_else(watchdog::stopped)?;
        Ok(Some((next.clone(), outcome.map_err(|error| error.to_string()))))
    }

    fn deliver(&mut self, worker: usize, address: Address, cargo: Cargo) -> Result<(), Fault> {
        if let Some(inbox) = self.shared.inboxes.get(&worker) {
            return inbox.put(address, cargo);
        }
        let (node, packed) = (self.shared.seats[worker], cargo.pack()?);
        let (parcels, bytes) = self.unsent.entry(node).or_default();
        *bytes += packed.len();
        parcels.push((worker, address, packed));
        if *bytes < UNSENT_BYTES_MAX {
            return Ok(());
        }
        *bytes = 0;
        self.shared.post(node, std::mem::take(parcels))
    }
}
