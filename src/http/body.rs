//! Reads request bodies within limits on size, time and total memory, copying each at most once.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::time::timeout;

use super::limiter::{Limiter, Permit};
use super::rejections::Rejection;

/// Above two objects of the 3 MiB that the API server accepts.
pub(super) const LARGEST_BODY: usize = 8 << 20;
/// The chart's `timeoutSeconds`, after which the API server has stopped waiting.
pub(super) const BODY_TIME: Duration = Duration::from_secs(10);
const MOST_BUFFERED: usize = 32 << 20;
/// What a request counts for besides its body. It bounds how many there can be.
pub const OVERHEAD: usize = 16 << 10;
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// The memory that all requests share.
#[derive(Clone)]
pub struct Bodies(Limiter);

impl Default for Bodies {
    fn default() -> Self {
        Self(Limiter::new(MOST_BUFFERED))
    }
}

impl Bodies {
    /// The body, and its share of the memory.
    pub async fn read(&self, request: Request) -> Result<(Bytes, Permit), Rejection> {
        let awaits_leave = request.headers().contains_key(http::header::EXPECT);
        let mut body = request.into_body();
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > LARGEST_BODY {
            if !awaits_leave {
                discard(body);
            }
            return Err(Rejection::TooLarge);
        }
        let permit = self.0.enter(OVERHEAD + declared);
        let read = timeout(BODY_TIME, permit.keep_for(collect(&mut body, declared, &permit))).await;
        match read.map_err(|_| Rejection::TooSlow)?.unwrap_or(Err(Rejection::Displaced)) {
            Ok(bytes) => Ok((bytes, permit)),
            Err(rejection) => {
                discard(body);
                Err(rejection)
            }
        }
    }
}

async fn collect(body: &mut Body, declared: usize, permit: &Permit) -> Result<Bytes, Rejection> {
    let mut buffer = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|error| Rejection::Malformed(format!("the body cannot be read: {error}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if buffer.is_empty() && declared > 0 && data.len() == declared {
            return Ok(data);
        }
        let needed = buffer.len() + data.len();
        if needed > LARGEST_BODY {
            return Err(Rejection::TooLarge);
        }
        if needed > buffer.capacity() {
            let capacity = if needed <= declared { declared } else { needed.next_power_of_two() };
            permit.resize(OVERHEAD + capacity);
            buffer.reserve_exact(capacity - buffer.len());
        }
        buffer.extend_from_slice(&data);
    }
    Ok(buffer.into())
}

/// Closing on a client that is still sending resets the connection, and it would lose the answer.
fn discard(mut body: Body) {
    tokio::spawn(timeout(
        DISCARD_TIME,
        async move { while let Some(Ok(_)) = body.frame().await {} },
    ));
}
