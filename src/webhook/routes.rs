//! The admission routes, and what they do with a body that is no review.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use hyper::body::Body;
use tokio::time::Instant;

use super::answer::Answer;
use super::{Admission, Entry, Review, review};

/// Above two objects of the 3 MiB that the API server accepts.
const LARGEST_BODY: usize = 8 << 20;

pub fn router(admission: Arc<Admission>) -> Router {
    let route = |entry| {
        let admission = admission.clone();
        post(move |request| async move { respond(&admission, entry, request).await })
    };
    Router::new()
        .route("/validate", route(Entry::Lenient))
        .route("/validate/strict", route(Entry::Strict))
        .route("/mutate", route(Entry::Mutating))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

async fn respond(admission: &Admission, entry: Entry, request: Request) -> Response {
    let arrived = Instant::now();
    if request.body().size_hint().lower() > LARGEST_BODY as u64 {
        return (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than the limit of 8 MiB\n")
            .into_response();
    }
    let review = match Bytes::from_request(request, &()).await {
        Ok(body) => Review::read(&body),
        Err(rejection) => return rejection.into_response(),
    };
    let answer = match review {
        Ok(review) => admission.answer(entry, &review, arrived).await,
        // The API server checks the schema next, and says what is wrong better than we could.
        Err(review::Error::UnreadableRelease { uid, .. }) if entry == Entry::Mutating => {
            Answer::admit(&uid)
        }
        Err(error) => return (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
    };
    Json(answer.enveloped()).into_response()
}
