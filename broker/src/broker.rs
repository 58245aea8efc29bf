//! Starting and stopping a node, on real parts or simulated ones.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use logmill_protocol::ids::NodeId;
use logmill_storage::disk::{Disk, RealDisk, SimulatedDisk};
use logmill_storage::{Options, Storage};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::{mpsc, watch};

use crate::catalog::Catalog;
use crate::clock::{Clock, SystemClock};
use crate::cluster::Member;
use crate::driver::{self, Runner, Seeded, Threads};
use crate::metrics::Meters;
use crate::node::Node;
use crate::peer::Network;
use crate::peer::socket::Sockets;
use crate::read::ReadAhead;
use crate::security::Tls;
use crate::shard::{self, Command, Shard};
use crate::{Client, Listener, Settings, net};

/// Batches from this size on go to the journal from the buffer that the socket filled.
const LEND_BYTES_MIN: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    /// At least one.
    pub listeners: Vec<Listener>,
    pub node_id: i32,
    pub settings: Settings,
    /// Without it the node is a cluster of one.
    pub peering: Option<Peering>,
}

/// How a node and the others find each other.
#[derive(Clone, Debug)]
pub struct Peering {
    pub listen: Vec<SocketAddr>,
    /// The host that other nodes are told to use, and its port if that is not the one listened on.
    pub advertise: (String, Option<u16>),
    /// The peer addresses of the founders, as `HOST:PORT`. With none, a new node founds a cluster by itself.
    pub seeds: Vec<String>,
}

/// Why a node has stopped without being told to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Failed(String),
    Decommissioned,
}

/// A node with no sockets, on a simulated disk. It is reached through its [`Client`].
#[derive(Clone)]
pub struct Simulation {
    pub disk: SimulatedDisk,
    pub clock: Arc<dyn Clock>,
    /// Chooses ids, and the order of disk work. Use another for each start on one disk.
    pub seed: u64,
    pub settings: Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: std::io::Error },
    #[error(transparent)]
    Storage(#[from] logmill_storage::Error),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, PartialEq, Eq)]
enum Life {
    Starting,
    Serving,
    Ended(Ending),
    Stopped,
}

/// A running node. Dropping it stops it cleanly.
pub struct Broker {
    node: Arc<Node>,
    life: watch::Receiver<Life>,
    thread: Option<JoinHandle<()>>,
}

/// All that a node is handed.
pub(crate) struct Parts {
    pub config: Config,
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub random: SmallRng,
    pub lend_bytes_min: usize,
    pub read_ahead: Option<Arc<ReadAhead>>,
    pub tls: Option<Arc<Tls>>,
}

impl Parts {
    /// Without what would make one run differ from the next.
    pub fn simulated(config: Config, disk: SimulatedDisk, clock: Arc<dyn Clock>, random: SmallRng) -> Self {
        let disk = Arc::new(disk);
        Self { config, disk, clock, random, lend_bytes_min: usize::MAX, read_ahead: None, tls: None }
    }
}

impl Broker {
    /// Returns once the node has recovered its data and serves. With [`Config::peering`] it may have to wait for
    /// other nodes, so it returns at once; await [`ready`](Self::ready).
    pub fn start(config: Config) -> Result<Self, StartError> {
        let (disk, clock) = (Arc::new(RealDisk), Arc::new(SystemClock::default()));
        let has_tls = config.listeners.iter().any(|listener| listener.protocol.has_tls);
        let tls = Tls::start(&config.settings, has_tls).map_err(StartError::Failed)?;
        let (random, read_ahead) = (rand::make_rng(), Some(ReadAhead::start(clock.clone())?));
        let parts = Parts { config, disk, clock, random, lend_bytes_min: LEND_BYTES_MIN, read_ahead, tls };
        Self::launch(parts, Threads::spawn)
    }

    pub fn start_simulated(simulation: Simulation) -> Result<Self, StartError> {
        let Simulation { disk, clock, seed, settings } = simulation;
        let listeners = vec![Listener::usual(Vec::new(), ("simulated".to_owned(), Some(9092)))];
        let config = Config { data_dir: "/data".into(), listeners, node_id: 1, settings, peering: None };
        let mut random = SmallRng::seed_from_u64(seed);
        let runner = Seeded { random: SmallRng::from_rng(&mut random), held: Vec::new() };
        Self::launch(Parts::simulated(config, disk, clock, random), |_, _| Ok(runner))
    }

    fn launch<R: Runner + Send + 'static>(
        mut parts: Parts,
        runner: impl FnOnce(mpsc::UnboundedSender<Command>, &Node) -> std::io::Result<R>,
    ) -> Result<Self, StartError> {
        let Config { listeners, peering, settings, .. } = &mut parts.config;
        let listeners =
            Result::<Vec<_>, _>::from_iter(listeners.iter_mut().map(|each| net::bind(&mut each.listen)))?;
        let peer_listeners =
            peering.as_mut().map_or(Ok(Vec::new()), |peering| net::bind(&mut peering.listen))?;
        let is_alone = peering.is_none();

        let (commands, inbox) = mpsc::unbounded_channel();
        let sockets = Sockets::new(commands.clone(), parts.tls.clone().filter(|_| settings.peer_tls));
        let network = (!is_alone).then(|| Box::new(sockets.clone()) as Box<dyn Network>);
        let (shard, node) = assemble(parts, commands.clone(), network)?;
        let runner = runner(commands, &node)?;

        let (announce, life) = watch::channel(Life::Starting);
        let runtime = driver::runtime()?;
        let edge = node.clone();
        let thread = std::thread::Builder::new().name("shard".to_owned()).spawn(move || {
            for listener in peer_listeners {
                runtime.spawn(sockets.clone().accept(listener));
            }
            let ready = || {
                tokio::spawn(net::serve(listeners, edge.clone()));
                announce.send_replace(Life::Serving);
            };
            let outcome = runtime.block_on(driver::drive(shard, inbox, runner, &edge, ready));
            drop(runtime);
            edge.services.clear();
            announce.send_replace(match outcome {
                Ok(false) => Life::Stopped,
                Ok(true) => Life::Ended(Ending::Decommissioned),
                Err(cause) => Life::Ended(Ending::Failed(cause)),
            });
        })?;

        let broker = Self { node, life, thread: Some(thread) };
        match is_alone.then(|| crate::threads::block_on(broker.ready())) {
            Some(Err(Ending::Failed(cause))) => Err(StartError::Failed(cause)),
            _ => Ok(broker),
        }
    }

    /// Resolves once the node serves.
    pub async fn ready(&self) -> Result<(), Ending> {
        match self.life_after(&[Life::Starting]).await {
            Life::Ended(ending) => Err(ending),
            _ => Ok(()),
        }
    }

    pub fn client(&self) -> Client {
        Client::new(self.node.clone())
    }

    /// The first address listened on. A simulated node has none.
    pub fn address(&self) -> Option<SocketAddr> {
        self.node.listeners[0].listen.first().copied()
    }

    /// Resolves if the node stops by itself, as it does when the disk fails.
    pub async fn ending(&self) -> Ending {
        match self.life_after(&[Life::Starting, Life::Serving, Life::Stopped]).await {
            Life::Ended(ending) => ending,
            _ => unreachable!("no other state ends the wait"),
        }
    }

    /// Hands leaderships over, finishes the writes under way and takes a checkpoint. An error is the cause of
    /// an earlier failure.
    pub fn stop(mut self) -> Result<(), String> {
        self.join();
        match crate::threads::block_on(self.life_after(&[Life::Starting, Life::Serving])) {
            Life::Ended(Ending::Failed(cause)) => Err(cause),
            _ => Ok(()),
        }
    }

    async fn life_after(&self, passing: &[Life]) -> Life {
        let mut life = self.life.clone();
        let next = life.wait_for(|life| !passing.contains(life)).await.map(|life| life.clone());
        next.unwrap_or_else(|_| Life::Ended(Ending::Failed("the broker broke an invariant".to_owned())))
    }

    fn join(&mut self) {
        drop(self.node.commands.send(Command::Stop));
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.join();
    }
}

/// Opens the data folder. The ports are bound already.
pub(crate) fn assemble(
    Parts { config, disk, clock, mut random, lend_bytes_min, read_ahead, tls }: Parts,
    commands: mpsc::UnboundedSender<Command>,
    network: Option<Box<dyn Network>>,
) -> Result<(Shard, Arc<Node>), StartError> {
    let Config { data_dir, listeners, node_id, settings, peering } = config;
    let shares = settings.shares();
    let options = Options {
        data_dir: data_dir.clone(),
        journal_dir: settings.journal_dir.clone().unwrap_or_else(|| data_dir.join("journal")),
        journal_file_bytes: settings.journal_file_bytes,
        checkpoint_bytes: settings.checkpoint_bytes,
        cache_bytes: shares.cache as usize,
        unwritten_bytes_max: shares.queue as usize,
        reserve_bytes: settings.disk_reserve_bytes,
        lend_bytes_min,
        journal_salt: random.random(),
    };
    let opened = Storage::open(disk.clone(), &options)?;
    let (id, (host, port)) = (NodeId(node_id), listeners[0].advertised());
    let (settings, catalog) = (Arc::new(settings), Arc::new(Catalog::new(id)));
    let peer_address = peering.as_ref().map(|Peering { advertise: (host, port), listen, .. }| {
        net::address(host, port.or(listen.first().map(SocketAddr::port)).unwrap_or_default())
    });
    let (rack, edge_random) = (settings.broker_rack.clone(), SmallRng::from_rng(&mut random));
    let shard = Shard::open(shard::Parts {
        member: Member { node_id: id, host, port, peer_address, rack, ..Member::default() },
        settings: settings.clone(),
        catalog: catalog.clone(),
        random,
        opened,
        network: network.zip(peering.map(|peering| peering.seeds)),
        now: clock.now(),
    });
    let shard = shard.map_err(StartError::Failed)?;
    let node = Node {
        id,
        member: shard.member(),
        listeners,
        tls,
        settings,
        catalog,
        clock,
        disk,
        data_dir,
        commands,
        random: Mutex::new(edge_random),
        producer_ids: Default::default(),
        services: Default::default(),
        requests: net::Pool::new(shares.requests),
        answers: net::Pool::new(shares.answers),
        read_ahead,
        unpacking: Arc::new(tokio::sync::Semaphore::new(1)),
        passwords: Default::default(),
        accounts: Default::default(),
        meters: Meters::new().expect("the names are valid"),
    };
    Ok((shard, Arc::new(node)))
}
