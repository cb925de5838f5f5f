//! Reads request bodies within limits on size, time and total memory.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use tower::load_shed::error::Overloaded;
use tower::timeout::error::Elapsed;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::Rejection;

/// Above two objects of the 3 MiB that the API server accepts.
pub(super) const LARGEST_BODY: usize = 8 << 20;
/// The chart's `timeoutSeconds`, after which the API server has stopped waiting.
pub(super) const BODY_TIME: Duration = Duration::from_secs(10);
/// Each class of size has memory of its own, so that huge slow bodies shut out no ordinary review.
const SIZE_CLASSES: [usize; 3] = [64 << 10, 1 << 20, LARGEST_BODY];
const MEMORY_PER_CLASS: usize = 32 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(2);

pub struct Bodies([(usize, BoxCloneSyncService<Body, Bytes, BoxError>); 3]);

impl Default for Bodies {
    fn default() -> Self {
        Self(SIZE_CLASSES.map(|largest| {
            let limits =
                ServiceBuilder::new().load_shed().concurrency_limit(MEMORY_PER_CLASS / largest);
            (largest, BoxCloneSyncService::new(limits.timeout(BODY_TIME).service_fn(collect)))
        }))
    }
}

impl Bodies {
    pub async fn read(&self, request: Request) -> Result<Bytes, Rejection> {
        let size = request.body().size_hint().exact().map_or(LARGEST_BODY, |it| it as usize);
        let Some((_, reader)) = self.0.iter().find(|(largest, _)| size <= *largest) else {
            if !request.headers().contains_key(http::header::EXPECT) {
                discard(request.into_body());
            }
            return Err(Rejection::TooLarge);
        };
        reader.clone().oneshot(request.into_body()).await.map_err(|error| match error {
            _ if error.is::<LengthLimitError>() => Rejection::TooLarge,
            _ if error.is::<Elapsed>() => Rejection::TooSlow,
            _ if error.is::<Overloaded>() => Rejection::Displaced,
            _ => Rejection::Malformed(format!("the body cannot be read: {error}")),
        })
    }
}

async fn collect(mut body: Body) -> Result<Bytes, BoxError> {
    let read = Limited::new(&mut body, LARGEST_BODY).collect().await;
    Ok(read.inspect_err(|_| discard(body))?.to_bytes())
}

/// Closing on a client that is still sending resets the connection, and it would lose the answer.
fn discard(mut body: Body) {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(DISCARD_TIME, drain));
}
