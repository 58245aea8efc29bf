//! Lets one thread end the waits of others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;

use crate::threads;

/// Once raised it stays raised, and ends every later wait too.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    is_raised: AtomicBool,
    waiters: Notify,
}

impl Interrupt {
    pub fn raise(&self) {
        self.0.is_raised.store(true, Ordering::SeqCst);
        self.0.waiters.notify_waiters();
    }

    pub fn is_raised(&self) -> bool {
        self.0.is_raised.load(Ordering::SeqCst)
    }

    pub fn sleep(&self, duration: Duration) {
        threads::block_for(self.raised(), Some(duration));
    }

    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        threads::block_on(async {
            tokio::select! {
                biased;
                outcome = future => Some(outcome),
                () = self.raised() => None,
            }
        })
    }

    async fn raised(&self) {
        let raised = self.0.waiters.notified();
        if !self.is_raised() {
            raised.await;
        }
    }
}
