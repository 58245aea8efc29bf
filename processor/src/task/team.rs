//! A task's workers on all nodes, as its lead sees them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use logmill_broker::{Client, Interrupt};
use logmill_protocol::ids::NodeId;
use tokio::sync::mpsc::{
    UnboundedReceiver as Receiver, UnboundedSender as Sender, unbounded_channel as channel,
};

use super::crew::{Crew, Posting, Replies};
use super::runs::{Hire, Message, RunId, Runs};
use super::{open, watchdog};
use crate::fault::Fault;
use crate::output::{Destination, Output};
use crate::parallel::{Assignment, Order, Reply, Team};
use crate::source::Source;
use crate::state::{Snapshot, Watchdog};
use crate::supervisor::Host;
use crate::threads;

/// While the lead waits, it looks this often whether it should give up.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Crews {
    client: Client,
    runs: Arc<Runs>,
    run: RunId,
    /// How many workers each node has.
    sizes: BTreeMap<NodeId, usize>,
    /// `None` only while it is being started.
    own: Option<Arc<Crew>>,
    /// Each other node is called from a thread of its own, since one that is paused keeps its caller waiting.
    others: BTreeMap<NodeId, Sender<(Message, Replies)>>,
    interrupt: Interrupt,
}

impl Crews {
    /// Returns once every node has read its workers' state. Also gives the lead's own.
    pub(super) fn hire(
        host: &Host,
        posting: Posting,
        interrupt: &Interrupt,
    ) -> Result<(Self, Snapshot), Fault> {
        let (client, run, Hire { job, seats, .. }) = (&host.client, posting.run, posting.hire);
        let mut crews = Self {
            client: client.clone(),
            runs: host.runs.clone(),
            run,
            sizes: BTreeMap::new(),
            own: None,
            others: BTreeMap::new(),
            interrupt: interrupt.clone(),
        };
        seats.iter().for_each(|&node| *crews.sizes.entry(node).or_default() += 1);
        let (replies, mut answers) = channel();
        for &node in crews.sizes.keys().filter(|&&node| node != run.lead) {
            let ((errands, mut waiting), client) = (channel::<(Message, Replies)>(), client.clone());
            drop(errands.send((Message::Hire(posting.hire.clone()), replies.clone())));
            threads::spawn_for_job(format!("job {job} to {node}"), move || {
                while let Some((message, replies)) = threads::block_on(waiting.recv()) {
                    drop(replies.send(message.send(&client, node, run)));
                }
                // If this fails, that node ends its workers by itself.
                drop(Message::Dismiss.send(&client, node, run));
            })?;
            crews.others.insert(node, errands);
        }
        let shares =
            open::read_state(host, posting.plan, seats, &posting.topics[&Destination::State], interrupt)?;
        crews.own = Some(Crew::start(host, posting, shares.workers)?);
        crews.gather(&mut answers, crews.others.len(), &watchdog::until(interrupt))?;
        Ok((crews, shares.lead))
    }

    fn gather(
        &self,
        answers: &mut Receiver<Result<Vec<Reply>, Fault>>,
        mut awaited: usize,
        watchdog: &Watchdog,
    ) -> Result<Vec<Reply>, Fault> {
        let mut all = Vec::new();
        while awaited > 0 {
            match threads::block_for(answers.recv(), Some(CHECK_INTERVAL)) {
                Some(Some(replies)) => {
                    all.extend(replies?);
                    awaited -= 1;
                }
                Some(None) => return Err(watchdog::stopped()),
                None => {
                    watchdog()?;
                    let nodes = self.client.nodes();
                    if let Some(lost) = self.others.keys().find(|node| !nodes.contains(node)) {
                        return Err(Fault::Transient(format!(
                            "node {lost}, which had some of the workers, is gone"
                        )));
                    }
                }
            }
        }
        Ok(all)
    }

    /// A partition is read on the node that leads it, or else on the one whose workers have least to read.
    fn share_out(&self, assignments: &[Assignment]) -> BTreeMap<NodeId, Vec<Assignment>> {
        let mut shares = BTreeMap::from_iter(self.sizes.keys().map(|&node| (node, Vec::new())));
        for assignment in assignments {
            let home = match self.others.is_empty() || assignment.given.is_some() {
                true => Some(self.run.lead),
                false => {
                    self.client.leader(assignment.partition).filter(|leader| shares.contains_key(leader))
                }
            };
            let least_busy = || shares.iter().min_by_key(|(node, share)| share.len() / self.sizes[node]);
            let node = home.or_else(|| least_busy().map(|(node, _)| *node)).expect("the lead has workers");
            shares.entry(node).or_default().push(assignment.clone());
        }
        shares
    }
}

impl Team for Crews {
    fn run(&mut self, order: Order, _: &mut dyn Output) -> Result<Vec<Reply>, Fault> {
        let watchdog = match order {
            Order::Restore => watchdog::until(&self.interrupt),
            _ => watchdog::start(&self.client, &self.interrupt),
        };
        let mut shares = match &order {
            Order::Read { assignments, .. } => self.share_out(assignments),
            _ => BTreeMap::new(),
        };
        let mut order_for = |node| match (&order, shares.remove(&node)) {
            (&Order::Read { now_ms, bytes_max, may_combine, .. }, Some(assignments)) => {
                Order::Read { now_ms, assignments, bytes_max, may_combine }
            }
            _ => order.clone(),
        };
        let ((replies, mut answers), own) = (channel(), self.own.as_ref().expect("it has been started"));
        for (&node, errands) in &self.others {
            drop(errands.send((Message::Order(order_for(node)), replies.clone())));
        }
        own.begin(order_for(self.run.lead), replies);
        self.gather(&mut answers, own.size() + self.others.len(), &watchdog)
    }

    fn explain(&self, source: &mut Source, index: usize, error: &str) -> Fault {
        source.explain(&self.client, index, error)
    }
}

impl Drop for Crews {
    fn drop(&mut self) {
        self.runs.end(self.run);
    }
}
