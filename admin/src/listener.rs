//! Takes the connections of the HTTP port, with or without TLS, and bounds their number.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use logmill_broker::{Client, Eviction, Place, Places};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const CONNECTIONS_MAX: usize = 512;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    /// The user that its certificate names.
    pub certified: Option<String>,
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(incoming: IncomingStream<Listener>) -> Self {
        incoming.remote_addr().clone()
    }
}

/// Shares its places out as the Kafka listener does.
pub(crate) struct Listener {
    socket: TcpListener,
    places: Arc<Places>,
    client: Client,
    handshakes: JoinSet<Option<(Box<dyn Stream>, Peer)>>,
}

impl Listener {
    pub(crate) fn new(socket: TcpListener, client: Client) -> Self {
        Self { socket, places: Places::new(CONNECTIONS_MAX), client, handshakes: JoinSet::new() }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Box<dyn Stream>;
    type Addr = Peer;

    async fn accept(&mut self) -> (Self::Io, Peer) {
        loop {
            // One that has lost its place closes before the next is taken.
            tokio::task::yield_now().await;
            let (stream, address) = tokio::select! {
                accepted = axum::serve::Listener::accept(&mut self.socket) => accepted,
                Some(shaken) = self.handshakes.join_next() => match shaken {
                    Ok(Some(connection)) => return connection,
                    _ => continue,
                },
            };
            let Some((place, eviction)) = self.places.admit(address.ip()) else { continue };
            // A query's rows are to go out as they come.
            drop(stream.set_nodelay(true));
            let (connection, client) =
                (Connection { stream, place, eviction: Some(eviction) }, self.client.clone());
            let Some((auth, tls)) = client.settings().http(client.listeners()).tls.zip(client.tls().cloned())
            else {
                return (Box::new(connection), Peer { address, certified: None });
            };
            self.handshakes.spawn(async move {
                let shaken = tls.accept(connection, auth).await;
                let (stream, certified) =
                    shaken.inspect_err(|cause| client.note_failed_login(address.ip(), cause)).ok()?;
                Some((Box::new(stream) as Self::Io, Peer { address, certified }))
            });
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        self.socket.local_addr().map(|address| Peer { address, certified: None })
    }
}

struct Connection {
    stream: TcpStream,
    place: Place,
    /// `None` once it has come.
    eviction: Option<Eviction>,
}

impl Connection {
    fn stream(&mut self, context: &mut Context) -> io::Result<Pin<&mut TcpStream>> {
        self.eviction.take_if(|eviction| Pin::new(eviction).poll(context).is_ready());
        self.eviction
            .as_ref()
            .map(|_| Pin::new(&mut self.stream))
            .ok_or(io::ErrorKind::ConnectionAborted.into())
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.place.note_request();
        self.stream(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_shutdown(context)
    }
}
