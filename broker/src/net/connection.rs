//! One client's connection. Requests take effect in order and are answered in order.
//!
//! A Produce goes to the shard as soon as it is read, so the batches that a client has in flight share
//! syncs. Any other request starts only when all before it are answered, and holds back those after it.

use std::io::IoSlice;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use logmill_protocol::frame::{FrameError, RequestStart};
use logmill_protocol::messages::ApiKey;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::frames::{Budget, Frame, Frames};
use crate::api::{self, Answer};
use crate::node::Node;

/// With this many requests unanswered, the connection is not read.
const IN_FLIGHT_MAX: usize = 32;

/// Why a connection ends.
pub(crate) enum Closed {
    Gone,
    Refused(String),
}

impl From<std::io::Error> for Closed {
    fn from(_: std::io::Error) -> Self {
        Self::Gone
    }
}

impl From<FrameError> for Closed {
    fn from(error: FrameError) -> Self {
        Self::Refused(error.to_string())
    }
}

struct InFlight {
    answer: Answer,
    _share: Option<OwnedSemaphorePermit>,
    /// Dropped once the request is answered, which lets the next be read.
    _turn: Option<oneshot::Sender<()>>,
}

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite,
    peer: SocketAddr,
    node: Arc<Node>,
    budget: Budget,
) {
    let (reader, writer) = tokio::io::split(stream);
    let frames = Frames::new(reader, node.settings.socket_request_max_bytes as usize, budget);
    let (queue, in_flight) = mpsc::channel(IN_FLIGHT_MAX);
    let answered = AtomicU64::new(0);
    let mut writing = std::pin::pin!(write_answers(writer, in_flight, &answered));
    let closed = tokio::select! {
        biased;
        // What was read before a fault is still answered.
        Err(closed) = read_requests(frames, queue, peer, &node) => tokio::select! {
            _ = &mut writing => closed,
            () = idle(&answered, &node) => closed,
        },
        Err(closed) = &mut writing => closed,
        () = idle(&answered, &node) => Closed::Gone,
    };
    if let Closed::Refused(cause) = closed {
        tracing::warn!("closed the connection of {peer}: {cause}");
    }
}

async fn read_requests(
    mut frames: Frames<impl AsyncRead + Unpin>,
    queue: mpsc::Sender<InFlight>,
    peer: SocketAddr,
    node: &Arc<Node>,
) -> Result<(), Closed> {
    let session = Arc::new(api::Session::default());
    loop {
        let place = queue.reserve().await.map_err(|_| Closed::Gone)?;
        let Frame { bytes, share } = frames.next().await?;
        let overlaps = RequestStart::peek(&bytes)?.api == ApiKey::Produce;
        let answer = api::dispatch(bytes, node, &session, peer.ip()).map_err(Closed::Refused)?;
        let (turn, finished) = (!overlaps).then(oneshot::channel).unzip();
        place.send(InFlight { answer, _share: share, _turn: turn });
        if let Some(finished) = finished {
            drop(finished.await);
        }
    }
}

async fn write_answers(
    mut writer: impl AsyncWrite + Unpin,
    mut in_flight: mpsc::Receiver<InFlight>,
    answered: &AtomicU64,
) -> Result<(), Closed> {
    while let Some(mut request) = in_flight.recv().await {
        let pieces = (&mut request.answer).await.map_err(Closed::Refused)?;
        write_pieces(&mut writer, &pieces).await?;
        answered.fetch_add(1, Ordering::Relaxed);
    }
    Ok(())
}

pub(crate) async fn write_pieces(
    writer: &mut (impl AsyncWrite + Unpin),
    pieces: &[Bytes],
) -> std::io::Result<()> {
    let mut slices: smallvec::SmallVec<[_; 8]> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
    let mut unwritten = &mut slices[..];
    IoSlice::advance_slices(&mut unwritten, 0);
    while !unwritten.is_empty() {
        match writer.write_vectored(unwritten).await? {
            0 => return Err(std::io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut unwritten, written),
        }
    }
    Ok(())
}

/// Resolves once nothing has been answered for one to two times `connections.max.idle.ms`.
async fn idle(answered: &AtomicU64, node: &Node) {
    loop {
        let before = answered.load(Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(node.settings.connections_max_idle_ms)).await;
        if answered.load(Ordering::Relaxed) == before {
            return;
        }
    }
}
