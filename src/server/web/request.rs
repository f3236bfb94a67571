//! Runs each handler with a complete request body, and isolates its panics.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use super::error::ApiError;
use super::peer::Peer;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Middleware that reads the body within `BODY_TIMEOUT`, then runs the handler. A panic gives 500.
pub(crate) async fn run_handler(
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let (parts, body) = request.into_parts();
    let read_body = Bytes::from_request(Request::from_parts(parts.clone(), body), &());
    let body = match tokio::time::timeout(BODY_TIMEOUT, read_body).await {
        Ok(Ok(body)) => body,
        Ok(Err(rejection)) => return rejection.into_response(),
        Err(_) => {
            let cause = format!("the request body was incomplete after {BODY_TIMEOUT:?}");
            let remedy = "send the whole body with the request";
            return ApiError::new(StatusCode::REQUEST_TIMEOUT, cause, remedy).into_response();
        }
    };
    let _pending_request = peer.connection.begin_request();
    convert_panic_to_error(next.run(Request::from_parts(parts, body.into()))).await
}

async fn convert_panic_to_error(handler: impl Future<Output = Response>) -> Response {
    AssertUnwindSafe(handler).catch_unwind().await.unwrap_or_else(|_| {
        ApiError::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the request failed with an internal error",
            "check the status before you try again; the daemon's log has the details",
        )
        .into_response()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::blocking::spawn_blocking;

    #[tokio::test]
    async fn panic_in_blocking_task_returns_status_500() {
        let handler = spawn_blocking(|| -> Response { panic!("injected panic") });
        let response = convert_panic_to_error(handler).await;
        assert_eq!(response.status(), StatusCode::INTERNAL_SERVER_ERROR);
    }
}
