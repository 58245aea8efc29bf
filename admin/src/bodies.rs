//! Bounds the memory that the bodies of requests take.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::Semaphore;

use crate::refusal::Reply;

/// The largest request body, which has room for the largest module.
pub const BODY_BYTES_MAX: usize = 48 << 20;
/// Requests with larger bodies take turns, so many at once and each for so long.
const SMALL_BODY_BYTES: u64 = 256 << 10;
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);
const TURN_MAX: Duration = Duration::from_secs(120);

pub(crate) async fn take_turns(request: Request, next: Next) -> Result<Response, Reply> {
    if request.body().size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES) {
        return Ok(next.run(request).await);
    }
    let _turn = LARGE_BODIES.acquire().await;
    let late = |_| Reply::new(StatusCode::REQUEST_TIMEOUT, format!("a large request may take {TURN_MAX:?}"));
    tokio::time::timeout(TURN_MAX, next.run(request)).await.map_err(late)
}
