//! Bounds the connections of the HTTP API, and the memory of their bodies.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use logmill_broker::{Eviction, Place, Places};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::refusal::Reply;

const CONNECTIONS_MAX: usize = 512;
/// Requests with larger bodies take turns, so many at once and each for so long.
const SMALL_BODY_BYTES: u64 = 256 << 10;
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);
const TURN_MAX: Duration = Duration::from_secs(120);

/// Shares its places out as the Kafka listener does.
pub(crate) struct Listener(TcpListener, Arc<Places>);

impl From<TcpListener> for Listener {
    fn from(listener: TcpListener) -> Self {
        Self(listener, Places::new(CONNECTIONS_MAX))
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        loop {
            // One that has lost its place closes before the next is taken.
            tokio::task::yield_now().await;
            let (stream, peer) = axum::serve::Listener::accept(&mut self.0).await;
            if let Some((place, eviction)) = self.1.admit(peer.ip()) {
                return (Connection { stream, place, eviction: Some(eviction) }, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

pub(crate) struct Connection {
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

pub(crate) async fn take_turns(request: Request, next: Next) -> Result<Response, Reply> {
    if request.body().size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES) {
        return Ok(next.run(request).await);
    }
    let _turn = LARGE_BODIES.acquire().await;
    let late = |_| Reply::new(StatusCode::REQUEST_TIMEOUT, format!("a large request may take {TURN_MAX:?}"));
    tokio::time::timeout(TURN_MAX, next.run(request)).await.map_err(late)
}
