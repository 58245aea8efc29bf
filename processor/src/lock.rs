//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A job's panic fails that job alone, so what it shares with others must stay usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
