//! Accepts Kafka clients and hands each connection to a thread.
//!
//! On a small machine connections share the shard's thread, so a request wakes no other thread until it
//! needs the disk. With more cores, network threads take over the sockets and the checking of batches.

mod connection;
mod frames;
mod listener;
mod memory;
mod places;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use connection::write_pieces;
pub(crate) use listener::DOCUMENT_PREFIX;
pub use listener::{Listener, Protocol};
pub(crate) use memory::Pool;
pub use places::{Eviction, Place, Places};
use rustix::process::{Resource, getrlimit};
use tokio::sync::mpsc;

use crate::StartError;
use crate::api::Session;
use crate::node::Node;
use crate::security::User;

pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const AUTOMATIC_THREADS_MAX: usize = 8;
/// Clients leave this many of the process's files, or half, to storage, peers, HTTP and jobs.
const SPARE_FILES: u64 = 4096;

struct Accepted {
    stream: TcpStream,
    /// Its place among the node's.
    listener: usize,
    peer: SocketAddr,
    place: (Place, Eviction),
}

/// As `HOST:PORT`.
pub(crate) fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// With as long a queue as the system allows. A client that finds it full waits a second, and the default is 128.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // SAFETY: the socket is open, and the call touches no memory.
    if unsafe { libc::listen(listener.as_raw_fd(), i32::MAX) } != 0 {
        return Err(std::io::Error::last_os_error());
    }
    listener.set_nonblocking(true).map(|()| listener)
}

/// Fills in the ports that were asked to be any. Where the first address asks so, the others take the one that it got.
pub(crate) fn bind(addresses: &mut [SocketAddr]) -> Result<Vec<TcpListener>, StartError> {
    let mut listeners: Vec<TcpListener> = Vec::new();
    for address in addresses {
        if let (0, Some(first)) = (address.port(), listeners.first()) {
            address.set_port(first.local_addr()?.port());
        }
        let listener = listen(*address).map_err(|cause| StartError::Listen { address: *address, cause })?;
        *address = listener.local_addr()?;
        listeners.push(listener);
    }
    Ok(listeners)
}

/// `sockets` has those of each of the node's listeners.
pub(crate) async fn serve(sockets: Vec<Vec<TcpListener>>, node: Arc<Node>) {
    if sockets.iter().all(Vec::is_empty) {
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
    for (listener, sockets) in sockets.into_iter().enumerate() {
        for socket in sockets {
            let socket = tokio::net::TcpListener::from_std(socket).expect("a bound socket can be registered");
            tokio::spawn(accept((socket, listener), workers.clone(), places.clone()));
        }
    }
    listener::publish(node).await;
}

/// A worker ends, and its connections with it, when its sender is dropped.
fn start_worker(own_thread: bool, node: &Arc<Node>) -> mpsc::UnboundedSender<Accepted> {
    let ((sender, mut accepted), node) = (mpsc::unbounded_channel(), node.clone());
    let work = async move {
        while let Some(accepted) = accepted.recv().await {
            tokio::spawn(welcome(accepted, node.clone()));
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

async fn welcome(Accepted { stream, listener, peer, mut place }: Accepted, node: Arc<Node>) {
    let Ok(stream) = stream.set_nodelay(true).and_then(|()| tokio::net::TcpStream::from_std(stream)) else {
        return;
    };
    let session = |name: Option<&str>| Session::connected(&node, listener, User::new(name, peer.ip()));
    let protocol = node.listeners[listener].protocol;
    let Some(tls) = node.tls.as_ref().filter(|_| protocol.has_tls) else {
        return connection::serve(stream, peer, (&node, session(None)), place).await;
    };
    // Boxed, or a connection without TLS would take as much memory as one with.
    Box::pin(async {
        let shaken = tokio::select! {
            shaken = tls.accept(stream, node.settings.client_auth(protocol)) => shaken,
            _ = &mut place.1 => return,
        };
        match shaken {
            Ok((stream, name)) => {
                connection::serve(stream, peer, (&node, session(name.as_deref())), place).await
            }
            Err(cause) => node.meters.note_failed_login(peer.ip(), &cause),
        }
    })
    .await;
}

async fn accept(
    (socket, listener): (tokio::net::TcpListener, usize),
    workers: Arc<[mpsc::UnboundedSender<Accepted>]>,
    places: Arc<Places>,
) {
    for worker in workers.iter().cycle() {
        match socket.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => match places.admit(peer.ip()) {
                Some(place) => drop(worker.send(Accepted { stream, listener, peer, place })),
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
