//! One client's connection. Requests take effect in order and are answered in order.
//!
//! A Produce goes to the shard as soon as it is read, so the batches that a client has in flight share
//! syncs. Any other request starts only when all before it are answered, and holds back those after it.

use std::io::IoSlice;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use logmill_protocol::frame::{FrameError, RequestStart};
use logmill_protocol::messages::ApiKey;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::frames::{Frame, Frames};
use super::memory::Share;
use super::places::{Eviction, Place};
use crate::api::{self, Answer, Expected, Session, Started};
use crate::node::Node;

/// With this many requests unanswered, the connection is not read.
const IN_FLIGHT_MAX: usize = 32;
/// While others wait for memory, a client must take this much of its answer in this time.
const PROGRESS: (usize, Duration) = (256 << 10, Duration::from_secs(1));

/// After about this much of a long answer, the thread's other work has its turn.
const STEP_BYTES: usize = 256 << 10;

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
    share: Share,
    /// Which request it is, and when it came. A bare token has neither.
    timing: Option<(ApiKey, Instant)>,
    /// Dropped once the request is answered, which lets the next be read.
    _turn: Option<oneshot::Sender<()>>,
}

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite,
    peer: SocketAddr,
    (node, session): (&Arc<Node>, Session),
    (place, eviction): (Place, Eviction),
) {
    node.meters.connections.inc();
    let (reader, writer) = tokio::io::split(stream);
    let frames = Frames::new(reader, node.settings.socket_request_max_bytes as usize, node.requests.clone());
    let (queue, in_flight) = mpsc::channel(IN_FLIGHT_MAX);
    let answered = AtomicU64::new(0);
    let mut writing = std::pin::pin!(write_answers(writer, in_flight, &answered, node));
    let closed = tokio::select! {
        biased;
        // What was read before a fault is still answered.
        Err(closed) = read_requests(frames, queue, (session, &place), node) => tokio::select! {
            _ = &mut writing => closed,
            () = idle(&answered, node) => closed,
        },
        Err(closed) = &mut writing => closed,
        () = idle(&answered, node) => Closed::Gone,
        _ = eviction => Closed::Refused("max.connections is reached, and another client has its place".to_owned()),
    };
    node.meters.connections.dec();
    if let Closed::Refused(cause) = closed {
        tracing::warn!("closed the connection of {peer}: {cause}");
    }
}

async fn read_requests(
    mut frames: Frames<impl AsyncRead + Unpin>,
    queue: mpsc::Sender<InFlight>,
    (session, own_place): (Session, &Place),
    node: &Arc<Node>,
) -> Result<(), Closed> {
    let (session, mut silent) = (Arc::new(session), Some(own_place));
    loop {
        let place = queue.reserve().await.map_err(|_| Closed::Gone)?;
        let expected = session.expected();
        let Frame { bytes, share } = match expected {
            Expected::Request => frames.next().await?,
            Expected::Login | Expected::BareToken => frames.next_of_stranger().await?,
            Expected::Nothing => return Err(Closed::Gone),
        };
        let (timing, Started { answer, is_under_way }) = match expected {
            Expected::BareToken => (None, api::answer_bare(bytes, node.clone(), session.clone()).into()),
            _ => (
                Some((RequestStart::peek(&bytes)?.api, Instant::now())),
                api::dispatch(bytes, node, &session).map_err(Closed::Refused)?,
            ),
        };
        // Until it has logged in, a connection gives its place up as easily as one that says nothing.
        silent.take_if(|_| expected == Expected::Request).into_iter().for_each(Place::note_request);
        let overlaps = is_under_way && !node.requests.is_exhausted();
        let (turn, finished) = (!overlaps).then(oneshot::channel).unzip();
        place.send(InFlight { answer, share, timing, _turn: turn });
        if let Some(finished) = finished {
            drop(finished.await);
        }
        if let Some(until_ms) = session.take_pause() {
            tokio::time::sleep(Duration::from_millis(until_ms.saturating_sub(node.clock.now().steady_ms)))
                .await;
        }
    }
}

async fn write_answers(
    mut writer: impl AsyncWrite + Unpin,
    mut in_flight: mpsc::Receiver<InFlight>,
    answered: &AtomicU64,
    node: &Node,
) -> Result<(), Closed> {
    while let Some(mut request) = in_flight.recv().await {
        let pieces = (&mut request.answer).await.map_err(Closed::Refused)?;
        request.timing.into_iter().for_each(|(api, since)| node.meters.note_request(api, since.elapsed()));
        let (_share, written) = (node.answers.take(pieces.iter().map(Bytes::len).sum()), AtomicUsize::new(0));
        // An answer that waits for its reader keeps no other request from arriving.
        drop(request.share);
        tokio::select! {
            biased;
            outcome = write_pieces(&mut writer, &pieces, &written) => outcome?,
            () = stall(&written, node) => return Err(Closed::Refused("it does not read its answer, and memory is short".to_owned())),
        }
        answered.fetch_add(1, Ordering::Relaxed);
    }
    Ok(())
}

async fn stall(written: &AtomicUsize, node: &Node) {
    loop {
        let before = written.load(Ordering::Relaxed);
        tokio::time::sleep(PROGRESS.1).await;
        if node.answers.is_exhausted() && written.load(Ordering::Relaxed) < before + PROGRESS.0 {
            return;
        }
    }
}

/// Adds to `total` as it goes.
pub(crate) async fn write_pieces(
    writer: &mut (impl AsyncWrite + Unpin),
    pieces: &[Bytes],
    total: &AtomicUsize,
) -> std::io::Result<()> {
    let parts = pieces.iter().flat_map(|piece| piece.chunks(STEP_BYTES));
    let mut slices: smallvec::SmallVec<[_; 8]> = parts.map(IoSlice::new).collect();
    let mut unwritten = &mut slices[..];
    while !unwritten.is_empty() {
        let mut step_bytes = 0;
        let is_full = |slice: &IoSlice| {
            step_bytes += slice.len();
            step_bytes >= STEP_BYTES
        };
        let count = unwritten.iter().position(is_full).map_or(unwritten.len(), |last| last + 1);
        let written = writer.write_vectored(&unwritten[..count]).await?;
        if written == 0 {
            return Err(std::io::ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut unwritten, written);
        total.fetch_add(written, Ordering::Relaxed);
        if !unwritten.is_empty() {
            tokio::task::yield_now().await;
        }
    }
    // TLS may hold some back.
    writer.flush().await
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
