//! A node with no threads, sockets or timers, for a simulator to drive.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use logmill_protocol::Request;
use logmill_protocol::ids::PartitionId;
use logmill_storage::disk::SimulatedDisk;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::mpsc;

use crate::broker::{Parts, assemble};
use crate::clock::Clock;
use crate::node::Node;
pub use crate::peer::{LinkId, Network, News};
use crate::replication::GroupId;
pub use crate::shard::Lane;
use crate::shard::{Command, Shard, Task};
use crate::{Client, Config, Peering, Settings, errand};

/// Its partition, or `None` for the controller, and its id.
pub type ReplicaName = (Option<PartitionId>, u64);

pub struct Setup {
    /// Also its peer address, with the port 0.
    pub host: String,
    pub node_id: i32,
    pub disk: SimulatedDisk,
    pub clock: Arc<dyn Clock>,
    /// Use another for each start.
    pub seed: u64,
    pub settings: Settings,
    /// With the seeds.
    pub network: Option<(Box<dyn Network>, Vec<String>)>,
}

pub struct Process {
    shard: Shard,
    node: Arc<Node>,
    inbox: mpsc::UnboundedReceiver<Command>,
    next: Option<Command>,
}

/// What a round leaves to be done.
#[derive(Default)]
pub struct Round {
    pub chores: Vec<Chore>,
    /// For other nodes.
    pub errands: Vec<Pin<Box<dyn Future<Output = ()>>>>,
}

/// Work on the disk.
pub struct Chore(Task, Arc<Node>);

impl Chore {
    pub fn lane(&self) -> Lane {
        self.0.lane
    }

    /// Does the work, and gives the way to tell the node.
    pub fn run(self) -> impl FnOnce() {
        let done = (self.0.run)();
        move || drop(self.1.commands.send(done))
    }
}

impl Process {
    pub fn start(
        Setup { host, node_id, disk, clock, seed, settings, network }: Setup,
    ) -> Result<Self, String> {
        let (network, seeds) = network.unzip();
        let advertise = (host, None);
        let peering = seeds.map(|seeds| Peering { listen: Vec::new(), advertise: advertise.clone(), seeds });
        let listeners = vec![crate::Listener::usual(Vec::new(), advertise)];
        let config = Config { data_dir: "/data".into(), listeners, node_id, settings, peering };
        let random = SmallRng::seed_from_u64(seed);
        let parts = Parts::simulated(config, disk, clock, random);
        let (commands, inbox) = mpsc::unbounded_channel();
        let (shard, node) = assemble(parts, commands, network).map_err(|error| error.to_string())?;
        Ok(Self { shard, node, inbox, next: None })
    }

    pub fn door(&self) -> Door {
        Door(self.node.clone())
    }

    /// Resolves once a command waits.
    pub async fn next_command(&mut self) {
        if self.next.is_none() {
            self.next = self.inbox.recv().await;
        }
    }

    /// Does what is due, and takes up to so many commands. An error ends the node.
    pub fn round(&mut self, commands_max: usize) -> Result<Round, String> {
        self.shard.tick(self.node.clock.now());
        for _ in 0..commands_max {
            let Some(command) = self.next.take().or_else(|| self.inbox.try_recv().ok()) else { break };
            self.shard.handle(command)?;
        }
        let chores = self.shard.settle()?.map(|task| Chore(task, self.node.clone())).collect();
        let mut round = Round { chores, ..Round::default() };
        for incoming in self.shard.take_incoming() {
            let (answer, commands) = (errand::serve(&self.node, &incoming.body), self.node.commands.clone());
            round.errands.push(Box::pin(async move { drop(commands.send(incoming.answer(answer.await))) }));
        }
        Ok(round)
    }

    /// When the next round is due, on the steady clock.
    pub fn deadline_ms(&self) -> u64 {
        self.shard.deadline_ms()
    }

    /// Each replica's term and vote, as synced.
    pub fn votes(&self) -> impl Iterator<Item = (ReplicaName, (u64, u64))> {
        self.shard.replicas().filter_map(|(group, replica)| {
            let partition = if let GroupId::Partition(id) = group { Some(id) } else { None };
            Some(((partition, replica.id().0), replica.durable_vote()?))
        })
    }

    pub fn is_ready(&self) -> bool {
        self.shard.is_ready()
    }

    pub fn has_stopped(&self) -> bool {
        self.shard.has_stopped()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.node.services.clear();
    }
}

/// The ways into a process. Once that is gone, they lead nowhere.
#[derive(Clone)]
pub struct Door(Arc<Node>);

impl Door {
    /// Its calls block, so they are for threads that take [turns](crate::threads::Turns).
    pub fn client(&self) -> Client {
        Client::new(self.0.clone())
    }

    /// A Produce is under way when this returns.
    pub fn call<R: Request>(
        &self,
        request: &R,
        version: i16,
    ) -> impl Future<Output = Result<R::Response, String>> + use<R> {
        self.client().start_call(request, version)
    }

    /// Takes a frame without its length. An error is why the connection would close.
    pub fn serve(&self, frame: Bytes) -> impl Future<Output = Result<Vec<Bytes>, String>> + use<> {
        let started = crate::api::dispatch(frame, &self.0, &Arc::new(crate::api::Session::in_process(None)));
        async { started?.answer.await }
    }

    pub fn hear(&self, link: LinkId, news: News) {
        drop(self.0.commands.send(Command::Peer(link, news)));
    }

    /// As SIGTERM does.
    pub fn stop(&self) {
        drop(self.0.commands.send(Command::Stop));
    }
}

/// Decodes what follows a peer frame's checksum, and any errands in it.
pub fn read_peer_messages(bytes: &[u8]) {
    let frame = [&crc32fast::hash(bytes).to_le_bytes(), bytes].concat();
    for message in crate::peer::decode(frame.into()).into_iter().flat_map(|(_, messages)| messages) {
        if let crate::peer::Message::Errand { body, .. } = message {
            errand::is_readable(&body);
        }
    }
}
