//! `logmill start`: wires a broker, a processor and the HTTP API into a node.
//!
//! Flags, settings and ports are checked before the data folder is touched. The main thread serves
//! HTTP and waits for signals, so the wiring adds no thread of its own.

mod companions;
pub(crate) mod demo;
mod listeners;
mod log;
mod settings;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use logmill_broker::{Broker, Client, Config, Ending, Peering, StartError};
use logmill_processor::Processor;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::address::Address;
use crate::target::{HTTP_DEFAULT, key_value};
use listeners::{advertised, listen_error, resolve};

pub(crate) const DATA_DIR_DEFAULT: &str = "logmill-data";
/// HTTP calls into the processor that run at once. The rest wait their turn.
const CALLS_AT_ONCE_MAX: usize = 8;
/// A node that has left its cluster still answers HTTP for so long, so that `cluster decommission` sees the end.
const FAREWELL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder for everything that the node stores [default: ./logmill-data]
    #[arg(long, env = "LOGMILL_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to serve Kafka clients, without TLS or SASL; for those, set `listeners` [default: 127.0.0.1:9092]
    #[arg(long, env = "LOGMILL_LISTEN", value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// The address that clients are told to use [default: as --listen, with the host name for a wildcard]
    #[arg(long, env = "LOGMILL_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Where to serve the console, the metrics and the HTTP API
    #[arg(long, env = "LOGMILL_HTTP", value_name = "HOST:PORT", default_value = HTTP_DEFAULT)]
    http: Address,
    /// The broker id that clients see
    #[arg(long, env = "LOGMILL_NODE_ID", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    node_id: i32,
    /// Settings under Kafka's names, in TOML
    #[arg(long, env = "LOGMILL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting, such as num.partitions=3 (or LOGMILL_NUM_PARTITIONS=3); may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,
    /// The only local folder that jobs may read and write [default: files, in the data folder]
    #[arg(long, env = "LOGMILL_FILES_DIR", value_name = "DIR")]
    files_dir: Option<PathBuf>,
    /// The peer addresses of the nodes that found the cluster, separated by commas [default: a cluster of one]
    #[arg(
        long,
        env = "LOGMILL_SEEDS",
        value_name = "HOST:PORT",
        value_delimiter = ',',
        requires = "peer_listen"
    )]
    seeds: Vec<Address>,
    /// Where to serve the other nodes
    #[arg(long, env = "LOGMILL_PEER_LISTEN", value_name = "HOST:PORT", requires = "seeds")]
    peer_listen: Option<Address>,
    /// The address that other nodes are told to use [default: as --peer-listen, with the host name for a wildcard]
    #[arg(long, env = "LOGMILL_PEER_ADVERTISE", value_name = "HOST:PORT", requires = "peer_listen")]
    peer_advertise: Option<Address>,
    /// Make this user at the start, unless they exist; other processes can see a flag, so prefer the variable
    #[arg(long, env = "LOGMILL_BOOTSTRAP_USER", hide_env_values = true, value_name = "NAME:PASSWORD")]
    bootstrap_user: Option<String>,
    #[command(flatten)]
    log: log::Flags,
}

/// A node that is serving.
struct Running {
    kafka: SocketAddr,
    http: SocketAddr,
    client: Client,
    processor: Processor,
}

pub(crate) fn start(flags: &Flags) -> Result<()> {
    let data_dir = flags.data_dir.as_deref().unwrap_or(DATA_DIR_DEFAULT.as_ref());
    run(flags, data_dir, std::future::pending(), async |_| std::future::pending().await)
}

/// Runs a node until a signal or `trouble` comes, or the broker or `alongside` ends.
fn run(
    flags: &Flags,
    data_dir: &Path,
    trouble: impl Future<Output = anyhow::Error>,
    alongside: impl AsyncFnOnce(Running) -> Result<()>,
) -> Result<()> {
    flags.log.start();
    let (config, first_user) =
        (configure(flags, data_dir)?, flags.bootstrap_user.as_deref().map(name_and_password).transpose()?);
    raise_open_file_limit();

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(CALLS_AT_ONCE_MAX)
        .thread_name("http-call")
        .build()?;
    let listener = std::net::TcpListener::bind(&resolve(&flags.http, "--http")?[..])
        .map_err(|cause| listen_error(&flags.http, "--http", &cause))?;
    listener.set_nonblocking(true)?;
    let mut signals = runtime.block_on(async { StopSignals::listen() })?;
    let (http, mut hosts) = (listener.local_addr()?, vec![listeners::host_name(), flags.http.host.clone()]);
    hosts.extend(config.listeners.iter().map(|each| each.advertise.0.clone()));
    let warnings = listeners::warnings(&config, http);
    let broker = Broker::start(config.clone()).map_err(|error| start_error(error, &config))?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let (kafka, started) =
        (broker.address().context("no port is open")?, Arc::<OnceLock<Processor>>::default());
    let node = logmill_admin::Node {
        client: broker.client(),
        processor: started.clone(),
        hosts: hosts.into(),
        warnings: warnings.into(),
    };
    let begin = async {
        // A failure is told below, as the broker's ending.
        if broker.ready().await.is_err() {
            return std::future::pending().await;
        }
        let client = broker.client();
        if let Some((name, password)) = first_user
            && client.bootstrap_user(name, password).context("cannot make the bootstrap user")?
        {
            tracing::info!(user = name, "made the bootstrap user");
        }
        let processor =
            Processor::start(broker.client(), flags.files_dir.clone()).context("cannot start the jobs")?;
        let processor = started.get_or_init(|| processor).clone();
        let advertised = Vec::from_iter(client.listeners().iter().map(|each| each.advertised()));
        let advertised =
            Vec::from_iter(advertised.iter().map(|(host, port)| Address::join(host, port))).join(",");
        tracing::info!(%kafka, %advertised, %http, data = %data_dir.display(), "ready");
        alongside(Running { kafka, http, client, processor }).await
    };
    let serve = async {
        tokio::select! {
            biased;
            outcome = begin => outcome,
            outcome = logmill_admin::serve(TcpListener::from_std(listener)?, node) => outcome.context("cannot serve HTTP"),
        }
    };
    let end = async {
        match broker.ending().await {
            Ending::Failed(cause) => Err(anyhow!("the broker failed: {cause}")),
            Ending::Decommissioned => {
                tracing::info!("this node has been decommissioned, and its data folder can be deleted");
                tokio::time::sleep(FAREWELL).await;
                Ok(())
            }
        }
    };
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            outcome = end => outcome,
            () = signals.next() => Ok(()),
            error = trouble => Err(error),
            outcome = serve => outcome,
        }
    });

    tracing::info!("stopping");
    let stopping = runtime.spawn_blocking(move || {
        started.get().into_iter().for_each(Processor::stop);
        broker.stop().map_err(|cause| anyhow!("the broker failed: {cause}"))
    });
    let stopped = runtime.block_on(async {
        tokio::select! {
            stopped = stopping => stopped?,
            () = signals.next() => bail!("stopped at once on a second signal; the next start recovers"),
        }
    });
    runtime.shutdown_background();
    outcome.and(stopped)
}

fn configure(flags: &Flags, data_dir: &Path) -> Result<Config> {
    let settings = settings::gather(flags.config.as_deref(), &flags.set)?;
    let peering = flags.peer_listen.as_ref().map(|address| {
        let listen = resolve(address, "--peer-listen")?;
        let advertise =
            advertised((flags.peer_advertise.as_ref(), "--peer-advertise"), &address.host, &listen)?;
        anyhow::Ok(Peering { listen, advertise, seeds: flags.seeds.iter().map(Address::to_string).collect() })
    });
    Ok(Config {
        data_dir: data_dir.to_owned(),
        listeners: listeners::of(&settings, flags.listen.as_ref(), flags.advertise.as_ref())?,
        node_id: flags.node_id,
        peering: peering.transpose()?,
        settings,
    })
}

/// Not for clap, whose error would repeat the password.
fn name_and_password(text: &str) -> Result<(&str, &str)> {
    let pair = text.split_once(':').filter(|(name, password)| !name.is_empty() && !password.is_empty());
    pair.context("write the bootstrap user as NAME:PASSWORD")
}

fn start_error(error: StartError, Config { peering, settings, .. }: &Config) -> anyhow::Error {
    match error {
        StartError::Listen { address, cause } => {
            let is_peer = peering.as_ref().is_some_and(|peering| peering.listen.contains(&address));
            let own = if settings.listeners().listeners.is_empty() { "--listen" } else { "`listeners`" };
            listen_error(&address, if is_peer { "--peer-listen" } else { own }, &cause)
        }
        StartError::Storage(locked @ logmill_storage::Error::Locked(_)) => {
            anyhow!("{locked}; stop that node, or choose another folder with --data-dir")
        }
        other => other.into(),
    }
}

/// SIGTERM and Ctrl-C. One that comes while the node starts is kept until it has.
struct StopSignals([Signal; 2]);

impl StopSignals {
    fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// The usual soft limit, 1,024, is fewer than the connections that a node takes.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files ({cause}); use `ulimit -n`");
    }
}
