//! Accepts Kafka clients and hands each connection to a thread.
//!
//! On a small machine connections share the shard's thread, so a request wakes no other thread until it
//! needs the disk. With more cores, network threads take over the sockets and the checking of batches.

mod connection;
mod frames;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use connection::write_pieces;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::StartError;
use crate::node::Node;

pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const AUTOMATIC_THREADS_MAX: usize = 8;

struct Accepted {
    stream: TcpStream,
    peer: SocketAddr,
    place: OwnedSemaphorePermit,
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
    let budget = frames::Budget::new(node.settings.queued_max_request_bytes);
    let threads = match node.settings.num_network_threads as usize {
        0 => std::thread::available_parallelism()
            .map_or(0, |cores| (cores.get() - 1) / 2)
            .min(AUTOMATIC_THREADS_MAX),
        chosen => chosen,
    };
    let workers: Arc<[_]> = (0..threads.max(1)).map(|_| start_worker(threads > 0, &node, &budget)).collect();
    let places = Arc::new(Semaphore::new(node.settings.max_connections as usize));
    for listener in listeners {
        let listener = tokio::net::TcpListener::from_std(listener).expect("a bound socket can be registered");
        tokio::spawn(accept(listener, workers.clone(), places.clone()));
    }
}

/// A worker ends, and its connections with it, when its sender is dropped.
fn start_worker(
    own_thread: bool,
    node: &Arc<Node>,
    budget: &frames::Budget,
) -> mpsc::UnboundedSender<Accepted> {
    let ((sender, mut accepted), node, budget) = (mpsc::unbounded_channel(), node.clone(), budget.clone());
    let work = async move {
        while let Some(Accepted { stream, peer, place }) = accepted.recv().await {
            let (node, budget) = (node.clone(), budget.clone());
            tokio::spawn(async move {
                if let Ok(stream) =
                    stream.set_nodelay(true).and_then(|()| tokio::net::TcpStream::from_std(stream))
                {
                    connection::serve(stream, peer, node, budget).await;
                }
                drop(place);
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
    places: Arc<Semaphore>,
) {
    for worker in workers.iter().cycle() {
        match listener.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => match places.clone().try_acquire_owned() {
                Ok(place) => drop(worker.send(Accepted { stream, peer, place })),
                Err(_) => tracing::warn!("refused {peer}: max.connections is reached"),
            },
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
