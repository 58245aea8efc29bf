//! Accepts Kafka clients and hands each connection to a thread.
//!
//! On a small machine connections share the shard's thread, so a request wakes no other thread until it
//! needs the disk. With more cores, network threads take over the sockets and the checking of batches.

mod connection;
mod frames;
mod memory;
mod places;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use connection::write_pieces;
pub(crate) use memory::Pool;
pub use places::{Eviction, Place, Places};
use rustix::process::{Resource, getrlimit};
use tokio::sync::mpsc;

use crate::StartError;
use crate::node::Node;

pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const AUTOMATIC_THREADS_MAX: usize = 8;
/// Clients leave this many of the process's files, or half, to storage, peers, HTTP and jobs.
const SPARE_FILES: u64 = 4096;

struct Accepted {
    stream: TcpStream,
    peer: SocketAddr,
    place: (Place, Eviction),
}

/// As `HOST:PORT`.
pub(crate) fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Where the first address asks for any port, the others take the one that it got.
pub(crate) fn bind(addresses: &[SocketAddr]) -> Result<Vec<TcpListener>, StartError> {
    let mut listeners: Vec<TcpListener> = Vec::new();
    for mut address in addresses.iter().copied() {
        if let (0, Some(first)) = (address.port(), listeners.first()) {
            address.set_port(first.local_addr()?.port());
        }
        let bound =
            TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
        listeners.push(bound.map_err(|cause| StartError::Listen { address, cause })?);
    }
    Ok(listeners)
}

pub(crate) async fn serve(listeners: Vec<TcpListener>, node: Arc<Node>) {
    if listeners.is_empty() {
        return;
    }
    let threads = match node.settings.num_network_threads as usize {
        0 => std::thread::available_parallelism()
            .map_or(0, |cores| (cores.get() - 1) / 2)
            .min(AUTOMATIC_THREADS_MAX),
        chosen => chosen,
    };
    let workers: Arc<[_]> = (0..threads.max(1)).map(|_| start_worker(threads > 0, &node)).collect();
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let places = Places::new(node.settings.max_connections.min(files - SPARE_FILES.min(files / 2)) as usize);
    for listener in listeners {
        let listener = tokio::net::TcpListener::from_std(listener).expect("a bound socket can be registered");
        tokio::spawn(accept(listener, workers.clone(), places.clone()));
    }
}

/// A worker ends, and its connections with it, when its sender is dropped.
fn start_worker(own_thread: bool, node: &Arc<Node>) -> mpsc::UnboundedSender<Accepted> {
    let ((sender, mut accepted), node) = (mpsc::unbounded_channel(), node.clone());
    let work = async move {
        while let Some(Accepted { stream, peer, place }) = accepted.recv().await {
            let node = node.clone();
            tokio::spawn(async move {
                if let Ok(stream) =
                    stream.set_nodelay(true).and_then(|()| tokio::net::TcpStream::from_std(stream))
                {
                    connection::serve(stream, peer, node, place).await;
                }
            });
        }
    };
    if own_thread {
        let runtime = move || crate::driver::runtime().expect("a network thread can start").block_on(work);
        std::thread::Builder::new()
            .name("network".to_owned())
            .spawn(runtime)
            .expect("a network thread can start");
    } else {
        tokio::spawn(work);
    }
    sender
}

async fn accept(
    listener: tokio::net::TcpListener,
    workers: Arc<[mpsc::UnboundedSender<Accepted>]>,
    places: Arc<Places>,
) {
    for worker in workers.iter().cycle() {
        match listener.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => match places.admit(peer.ip()) {
                Some(place) => drop(worker.send(Accepted { stream, peer, place })),
                None => tracing::warn!("refused {peer}: max.connections is reached"),
            },
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
        // One that has lost its place closes before the next is taken.
        tokio::task::yield_now().await;
    }
}
