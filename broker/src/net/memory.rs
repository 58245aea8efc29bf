//! Counts the bytes that connections hold, so that all together stay near a limit.
//!
//! Only bytes that are really there count, never those that a frame announces. When the limit is passed, those who
//! want more wait, and a connection that holds some without getting on is closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

pub(crate) struct Pool {
    limit_bytes: usize,
    held_bytes: AtomicUsize,
    freed: Notify,
    /// One holder may go on past the limit, or halves of frames could wait for each other for ever.
    overdraft: Arc<Semaphore>,
}

/// It is given back when it is dropped.
pub(crate) struct Share {
    pool: Arc<Pool>,
    bytes: usize,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub fn new(limit_bytes: u64) -> Arc<Self> {
        let (held_bytes, freed) = Default::default();
        Arc::new(Self {
            limit_bytes: limit_bytes as usize,
            held_bytes,
            freed,
            overdraft: Arc::new(Semaphore::new(1)),
        })
    }

    pub fn is_exhausted(&self) -> bool {
        self.held_bytes.load(Ordering::SeqCst) >= self.limit_bytes
    }

    /// It does not wait.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Share {
        let mut share = Share { pool: self.clone(), bytes: 0, overdraft: None };
        share.grow(bytes);
        share
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.pool.held_bytes.fetch_add(bytes, Ordering::SeqCst);
    }

    /// Returns once this share may grow.
    pub async fn await_room(&mut self) {
        let pool = &self.pool;
        if self.overdraft.is_some() || !pool.is_exhausted() {
            return;
        }
        let room = async {
            while let Some(freed) = Some(pool.freed.notified()).filter(|_| pool.is_exhausted()) {
                freed.await;
            }
        };
        tokio::select! {
            biased;
            () = room => {}
            turn = pool.overdraft.clone().acquire_owned() => self.overdraft = turn.ok(),
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.pool.held_bytes.fetch_sub(self.bytes, Ordering::SeqCst) >= self.pool.limit_bytes {
            self.pool.freed.notify_waiters();
        }
    }
}
