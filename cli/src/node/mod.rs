//! `logmill start`: wires a broker, a processor and the HTTP API into a node.
//!
//! Flags, settings and ports are checked before the data folder is touched. The main thread serves
//! HTTP and waits for signals, so the wiring adds no thread of its own.

mod companions;
pub(crate) mod demo;
mod settings;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use logmill_broker::{Broker, Client, Config, Ending, Peering, StartError};
use logmill_processor::Processor;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::address::Address;
use crate::target::{HTTP_DEFAULT, KAFKA_DEFAULT, key_value};

pub(crate) const DATA_DIR_DEFAULT: &str = "logmill-data";
/// HTTP calls into the processor that run at once. The rest wait their turn.
const CALLS_AT_ONCE_MAX: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder for everything that the node stores [default: ./logmill-data]
    #[arg(long, env = "LOGMILL_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to serve Kafka clients
    #[arg(long, env = "LOGMILL_LISTEN", value_name = "HOST:PORT", default_value = KAFKA_DEFAULT)]
    listen: Address,
    /// The address that clients are told to use [default: as --listen, with the host name for a wildcard]
    #[arg(long, env = "LOGMILL_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Where to serve the HTTP API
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
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    log.with_target(false).log_internal_errors(false).init();
    let config = configure(flags, data_dir)?;
    let (host, port) = config.advertise.clone();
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
    let peer_listen = config.peering.as_ref().map(|peering| peering.listen.clone()).unwrap_or_default();
    let broker = Broker::start(config).map_err(|error| start_error(error, &peer_listen))?;

    let (kafka, http) = (broker.address().context("no port is open")?, listener.local_addr()?);
    let advertised = Address { host, port: port.unwrap_or(kafka.port()) };
    let mut started = None;
    let serve = async {
        let waiting =
            logmill_admin::serve_waiting(TcpListener::from_std(listener.try_clone()?)?, broker.client());
        tokio::select! {
            biased;
            Ok(()) = broker.ready() => {}
            outcome = waiting => return outcome.context("cannot serve HTTP"),
        }
        let processor = Processor::start(broker.client(), flags.files_dir.clone());
        let processor = started.insert(processor.context("cannot start the jobs")?).clone();
        tracing::info!(%kafka, %advertised, %http, data = %data_dir.display(), "ready");
        let serving =
            logmill_admin::serve(TcpListener::from_std(listener)?, broker.client(), processor.clone());
        tokio::select! {
            outcome = serving => outcome.context("cannot serve HTTP"),
            outcome = alongside(Running { kafka, http, client: broker.client(), processor }) => outcome,
        }
    };
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            ending = broker.ending() => match ending {
                Ending::Failed(cause) => Err(anyhow!("the broker failed: {cause}")),
                Ending::Decommissioned => {
                    tracing::info!("this node has been decommissioned, and its data folder can be deleted");
                    Ok(())
                }
            },
            () = signals.next() => Ok(()),
            error = trouble => Err(error),
            outcome = serve => outcome,
        }
    });

    tracing::info!("stopping");
    let stopping = runtime.spawn_blocking(move || {
        started.iter().for_each(Processor::stop);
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
    let listen = resolve(&flags.listen, "--listen")?;
    let peering = flags.peer_listen.as_ref().map(|address| {
        let listen = resolve(address, "--peer-listen")?;
        let advertise =
            advertised((flags.peer_advertise.as_ref(), "--peer-advertise"), &address.host, &listen)?;
        anyhow::Ok(Peering { listen, advertise, seeds: flags.seeds.iter().map(Address::to_string).collect() })
    });
    Ok(Config {
        data_dir: data_dir.to_owned(),
        advertise: advertised((flags.advertise.as_ref(), "--advertise"), &flags.listen.host, &listen)?,
        listen,
        node_id: flags.node_id,
        peering: peering.transpose()?,
        settings: settings::gather(flags.config.as_deref(), &flags.set)?,
    })
}

fn resolve(address: &Address, flag: &str) -> Result<Vec<SocketAddr>> {
    let found = (address.host.as_str(), address.port).to_socket_addrs();
    let unique: BTreeSet<_> = found.map_err(|cause| listen_error(address, flag, &cause))?.collect();
    Ok(unique.into_iter().collect())
}

/// Never a wildcard or port 0, to which no client could connect. No port means the one listened on.
fn advertised(
    (given, flag): (Option<&Address>, &str),
    host: &str,
    listen: &[SocketAddr],
) -> Result<(String, Option<u16>)> {
    Ok(match given {
        Some(given) if given.host.parse().is_ok_and(is_wildcard) => {
            bail!("{flag} {given} is a wildcard; give an address that others can reach")
        }
        Some(given) => (given.host.clone(), Some(given.port).filter(|port| *port != 0)),
        None if listen.iter().any(|address| is_wildcard(address.ip())) => {
            (rustix::system::uname().nodename().to_string_lossy().into_owned(), None)
        }
        None => (host.to_owned(), None),
    })
}

fn is_wildcard(ip: IpAddr) -> bool {
    ip.to_canonical().is_unspecified()
}

fn listen_error(address: &dyn Display, flag: &str, cause: &io::Error) -> anyhow::Error {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            anyhow!(
                "{address} is in use; choose another port with {flag} HOST:PORT (port 0 takes a free one)"
            )
        }
        _ => anyhow!("cannot listen on {address} ({cause}); give {flag} another address of this machine"),
    }
}

fn start_error(error: StartError, peer_listen: &[SocketAddr]) -> anyhow::Error {
    match error {
        StartError::Listen { address, cause } if peer_listen.contains(&address) => {
            listen_error(&address, "--peer-listen", &cause)
        }
        StartError::Listen { address, cause } => listen_error(&address, "--listen", &cause),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn advertise(given: Option<&str>, listen: &str) -> Result<(String, Option<u16>)> {
        let (given, listen) = (given.map(|text| text.parse().unwrap()), listen.parse::<Address>().unwrap());
        advertised((given.as_ref(), "--advertise"), &listen.host, &resolve(&listen, "--listen")?)
    }

    #[test]
    fn neither_a_wildcard_nor_port_0_is_advertised() {
        let by_name = (rustix::system::uname().nodename().to_string_lossy().into_owned(), None);
        assert_eq!(advertise(None, "0.0.0.0:0").unwrap(), by_name);
        assert_eq!(advertise(None, "[::]:5").unwrap(), by_name);
        assert_eq!(advertise(None, "localhost:0").unwrap(), ("localhost".to_owned(), None));
        assert_eq!(advertise(Some("outside:0"), "0.0.0.0:0").unwrap(), ("outside".to_owned(), None));
        assert!(advertise(Some("[::]:5"), "0.0.0.0:5").is_err());
    }
}
