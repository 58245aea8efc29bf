//! Cuts a byte stream into frames, within limits on their size and on the memory that all of them take.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use logmill_protocol::frame::{LENGTH_BYTES, RequestStart};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::connection::Closed;
use super::memory::{Pool, Share};
use crate::api;

/// Frames up to this size never wait for memory, so large ones cannot hold up heartbeats and commits.
const SMALL_FRAME_BYTES: usize = 64 << 10;
const READ_BYTES_MIN: usize = 1 << 10;
/// A large frame holds memory, so it must keep arriving: a step in 10 s, and in 1 s while others wait for memory.
const STEP_BYTES: usize = 64 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const LOOKS_MAX: u32 = 10;
/// The first two bytes of one.
const TLS_HANDSHAKE: i32 = 0x1603;

pub(super) struct Frame {
    pub bytes: Bytes,
    /// To be kept until the request is answered.
    pub share: Share,
}

pub(super) struct Frames<R> {
    stream: R,
    buffer: BytesMut,
    /// Follows the size of the frames, so that most take one read and idle connections take little memory.
    read_bytes: usize,
    bytes_max: usize,
    memory: Arc<Pool>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(stream: R, bytes_max: usize, memory: Arc<Pool>) -> Self {
        Self { stream, buffer: BytesMut::new(), read_bytes: READ_BYTES_MIN, bytes_max, memory }
    }

    async fn length(&mut self) -> Result<i32, Closed> {
        self.fill(LENGTH_BYTES).await?;
        match self.buffer.get_i32() {
            stated if stated >> 16 == TLS_HANDSHAKE && stated as usize > self.bytes_max => {
                Err(Closed::Refused("it speaks TLS, and this listener does not".to_owned()))
            }
            stated => Ok(stated),
        }
    }

    async fn small(&mut self, size: usize) -> Result<Frame, Closed> {
        self.read_bytes = (2 * size).clamp(READ_BYTES_MIN, SMALL_FRAME_BYTES);
        self.fill(size).await?;
        Ok(Frame { bytes: self.buffer.split_to(size).freeze(), share: self.memory.take(size) })
    }

    /// From a client that has not logged in. It need not be a request.
    pub async fn next_of_stranger(&mut self) -> Result<Frame, Closed> {
        match self.length().await? as usize {
            size @ ..=SMALL_FRAME_BYTES => self.small(size).await,
            _ => {
                Err(Closed::Refused(format!("before its login, a frame has up to {SMALL_FRAME_BYTES} bytes")))
            }
        }
    }

    pub async fn next(&mut self) -> Result<Frame, Closed> {
        let stated = self.length().await?;
        let size =
            usize::try_from(stated).ok().filter(|size| (RequestStart::BYTES..=self.bytes_max).contains(size));
        let size = size.ok_or_else(|| {
            Closed::Refused(format!(
                "a frame of {stated} bytes; socket.request.max.bytes is {}",
                self.bytes_max
            ))
        })?;
        self.fill(RequestStart::BYTES).await?;
        let api = RequestStart::peek(&self.buffer)?.api;
        if size > api::bytes_max(api) {
            return Err(Closed::Refused(format!(
                "{api:?} takes up to {} bytes, not {size}",
                api::bytes_max(api)
            )));
        }
        if size <= SMALL_FRAME_BYTES {
            return self.small(size).await;
        }

        let (mut frame, mut share) = (Vec::with_capacity(STEP_BYTES), self.memory.take(0));
        frame.extend_from_slice(&self.buffer.split_to(size.min(self.buffer.len())));
        self.read_bytes = READ_BYTES_MIN;
        while frame.len() < size {
            share.await_room().await;
            let before = frame.len();
            // Only pages that something arrives in take memory, but they may be huge ones.
            let counted = if before < STEP_BYTES {
                STEP_BYTES
            } else {
                size.min((before + 1).next_multiple_of(HUGE_PAGE_BYTES))
            };
            frame.reserve_exact(if before < STEP_BYTES { 0 } else { size - before });
            share.grow(counted.saturating_sub(share.bytes()));
            let arrive = async {
                while frame.len() < counted.min(before + STEP_BYTES) {
                    if (&mut self.stream).take((size - frame.len()) as u64).read_buf(&mut frame).await? == 0 {
                        return Err(Closed::Gone);
                    }
                }
                Ok(())
            };
            let stall = async {
                for _ in 0..LOOKS_MAX {
                    tokio::time::sleep(LOOK_INTERVAL).await;
                    if self.memory.is_exhausted() {
                        break;
                    }
                }
            };
            tokio::select! {
                biased;
                arrived = arrive => arrived?,
                () = stall => return Err(Closed::Refused(format!("a frame of {size} bytes stopped arriving"))),
            }
        }
        share.grow(size.saturating_sub(share.bytes()));
        Ok(Frame { bytes: frame.into(), share })
    }

    async fn fill(&mut self, bytes: usize) -> Result<(), Closed> {
        while self.buffer.len() < bytes {
            self.buffer.reserve(self.read_bytes.max(bytes - self.buffer.len()));
            if self.stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(Closed::Gone);
            }
        }
        Ok(())
    }
}
