//! The admission routes, with one span for each review.

use std::sync::Arc;

use axum::extract::Request;
use axum::routing::post;
use axum::{Json, Router};
use helmfence_core::review;
use helmfence_core::review::Review;
use tokio::time::Instant;
use tracing::Instrument;

use super::answer::Answer;
use super::{Admission, Entry};
use crate::prelude::*;
use crate::server::http::Rejection;
use crate::server::http::body::Bodies;

/// Above any uid, user or release name of a real cluster.
const LONGEST_FIELD: usize = 320;

pub fn router(admission: Arc<Admission>) -> Router {
    let shared = Arc::new((admission, Bodies::default()));
    let route = |entry| {
        let shared = shared.clone();
        post(move |request| async move {
            let (admission, bodies) = &*shared;
            respond(admission, bodies, entry, request)
                .await
                .map(|answer| Json(answer.enveloped()))
                .inspect_err(|rejection| admission.metrics.rejections.request(rejection))
        })
    };
    Router::new()
        .route("/validate", route(Entry::Lenient))
        .route("/validate/strict", route(Entry::Strict))
        .route("/mutate", route(Entry::Mutating))
        // Builds each route's service once, and not for every request.
        .with_state(())
}

async fn respond(
    admission: &Admission,
    bodies: &Bodies,
    entry: Entry,
    request: Request,
) -> Result<Answer, Rejection> {
    let arrived = Instant::now();
    let body = bodies.read(request).await?;
    let review = match Review::read(&body) {
        Ok(review) => review,
        // The API server checks the schema next, and says what is wrong better than we could.
        Err(review::Error::UnreadableRelease { uid, .. }) if entry == Entry::Mutating => {
            return Ok(Answer::admit(&uid));
        }
        Err(error) => return Err(Rejection::Malformed(error.to_string())),
    };
    // A look-up may take seconds, and needs only the narrow view.
    drop(body);

    let span = tracing::info_span!(
        "review",
        webhook = entry.name(),
        uid = &*shorten(&review.uid, LONGEST_FIELD)
    );
    let answer = admission.answer(entry, &review, arrived).instrument(span.clone()).await;
    span.in_scope(|| log(&review, &answer, arrived));
    Ok(answer)
}

fn log(review: &Review, answer: &Answer, arrived: Instant) {
    let subject = || review.write().map(|write| write.object().id.to_string()).unwrap_or_default();
    tracing::debug!(
        operation = &*shorten(&review.operation, LONGEST_FIELD),
        release = &*shorten(&subject(), LONGEST_FIELD),
        user = &*shorten(review.writer().user, LONGEST_FIELD),
        verdict = answer.audit_annotations.get("verdict").map_or("admitted", String::as_str),
        seconds = arrived.elapsed().as_secs_f64(),
        "answered"
    );
}
