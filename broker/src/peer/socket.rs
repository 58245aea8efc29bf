//! The peer network on TCP, with or without TLS. Its tasks run on the shard's thread.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use super::frame::{FRAME_BYTES_MAX, LENGTH_BYTES};
use super::{LinkId, Network, News};
use crate::metrics::Seldom;
use crate::net::{ACCEPT_RETRY, write_pieces};
use crate::security::Tls;
use crate::shard::Command;

/// A connection's first frame is its hello, so a stranger cannot ask for more memory than this.
const FIRST_FRAME_BYTES_MAX: usize = 256 << 10;
const READ_BYTES: usize = 64 << 10;
/// A long frame shows that its sender lives each time that this much of it has come.
const PROGRESS_BYTES: usize = 4 << 20;
/// How long a connection that is closed may take to send what it still has.
const LINGER: Duration = Duration::from_secs(1);

struct Outgoing {
    frames: UnboundedSender<Vec<Bytes>>,
    unsent_bytes: Arc<AtomicUsize>,
    /// Dropping it closes the connection.
    _open: oneshot::Sender<()>,
}

/// Clones share the connections.
#[derive(Clone)]
pub(crate) struct Sockets {
    links: Arc<Mutex<BTreeMap<LinkId, Outgoing>>>,
    last_link: Arc<AtomicU64>,
    shard: UnboundedSender<Command>,
    tls: Option<Arc<Tls>>,
    /// Of failed handshakes.
    log: Arc<Seldom>,
}

impl Sockets {
    pub fn new(shard: UnboundedSender<Command>, tls: Option<Arc<Tls>>) -> Self {
        Self { links: Arc::default(), last_link: Arc::default(), shard, tls, log: Arc::default() }
    }

    pub async fn accept(self, listener: std::net::TcpListener) {
        let listener = TcpListener::from_std(listener).expect("a bound socket can be registered");
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let link = self.start(async { Ok(stream) }, None);
                    drop(self.shard.send(Command::Peer(link, News::Accepted)));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a peer's connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn start(
        &self,
        connect: impl Future<Output = std::io::Result<TcpStream>> + Send + 'static,
        dialled: Option<String>,
    ) -> LinkId {
        let (tls, log) = (self.tls.clone(), self.log.clone());
        let (link, shard) = (LinkId(self.last_link.fetch_add(1, Ordering::Relaxed)), self.shard.clone());
        let ((frames, queue), (_open, closed)) = (mpsc::unbounded_channel(), oneshot::channel::<()>());
        let unsent_bytes = Arc::<AtomicUsize>::default();
        self.links().insert(link, Outgoing { frames, unsent_bytes: unsent_bytes.clone(), _open });
        tokio::spawn(async move {
            let tell = |news| drop(shard.send(Command::Peer(link, news)));
            let talk = async {
                let stream = connect.await?;
                stream.set_nodelay(true)?;
                let Some(tls) = tls else { return converse(stream, (queue, &unsent_bytes), &tell).await };
                let other = stream.peer_addr()?;
                let stream = tls.meet_peer(stream, dialled.as_deref()).await.map_err(|cause| {
                    if log.is_due() {
                        tracing::warn!("no link with the peer at {other}: {cause}");
                    }
                    ErrorKind::PermissionDenied
                })?;
                converse(stream, (queue, &unsent_bytes), &tell).await
            };
            tokio::select! {
                _ = talk => {}
                () = async { drop(closed.await); tokio::time::sleep(LINGER).await } => {}
            }
            tell(News::Closed);
        });
        link
    }

    fn links(&self) -> MutexGuard<'_, BTreeMap<LinkId, Outgoing>> {
        self.links.lock().expect("no thread panics while it holds the links")
    }
}

impl Network for Sockets {
    fn dial(&mut self, address: &str) -> LinkId {
        self.start(TcpStream::connect(address.to_owned()), Some(address.to_owned()))
    }

    fn send(&mut self, link: LinkId, frame: Vec<Bytes>) {
        if let Some(outgoing) = self.links().get(&link) {
            outgoing.unsent_bytes.fetch_add(frame.iter().map(Bytes::len).sum(), Ordering::Relaxed);
            drop(outgoing.frames.send(frame));
        }
    }

    fn unsent_bytes(&self, link: LinkId) -> usize {
        self.links().get(&link).map_or(0, |outgoing| outgoing.unsent_bytes.load(Ordering::Relaxed))
    }

    fn close(&mut self, link: LinkId) {
        self.links().remove(&link);
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite,
    (queue, unsent_bytes): (UnboundedReceiver<Vec<Bytes>>, &AtomicUsize),
    tell: &impl Fn(News),
) -> std::io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    tokio::select! {
        ended = read_frames(reader, tell) => ended,
        ended = write_frames(writer, queue, unsent_bytes) => ended,
    }
}

async fn write_frames(
    mut writer: impl AsyncWrite + Unpin,
    mut queue: UnboundedReceiver<Vec<Bytes>>,
    unsent_bytes: &AtomicUsize,
) -> std::io::Result<()> {
    while let Some(frame) = queue.recv().await {
        let written = AtomicUsize::new(0);
        write_pieces(&mut writer, &frame, &written).await?;
        unsent_bytes.fetch_sub(written.into_inner(), Ordering::Relaxed);
    }
    Ok(())
}

async fn read_frames(mut reader: impl AsyncRead + Unpin, tell: &impl Fn(News)) -> std::io::Result<()> {
    let (mut buffer, mut bytes_max) = (BytesMut::new(), FIRST_FRAME_BYTES_MAX);
    loop {
        while buffer.len() < LENGTH_BYTES {
            buffer.reserve(READ_BYTES);
            if reader.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
        }
        let size = buffer.get_u32_le() as usize;
        if size > std::mem::replace(&mut bytes_max, FRAME_BYTES_MAX) {
            return Err(ErrorKind::InvalidData.into());
        }
        // Each frame has memory of its own, since an entry may keep it alive.
        let mut frame = Vec::with_capacity(size);
        frame.extend_from_slice(&buffer[..size.min(buffer.len())]);
        buffer.advance(frame.len());
        while frame.len() < size {
            let before = frame.len();
            if (&mut reader).take((size - before) as u64).read_buf(&mut frame).await? == 0 {
                return Ok(());
            }
            if frame.len() / PROGRESS_BYTES > before / PROGRESS_BYTES {
                tell(News::Progress);
            }
        }
        tell(News::Frame(frame.into()));
        // The shard shares this thread, and takes the frame before the next is read.
        if size >= READ_BYTES {
            tokio::task::yield_now().await;
        }
    }
}
