//! Handlers for live data: status, metrics, trend, belt image and kernel events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use seedsort_core::units::KernelId;
use seedsort_io::mutex::lock;
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;

use crate::integration::metrics;
use crate::web::app_state::AppStateExtractor;
use crate::web::error::{ApiError, ApiResult};
use crate::web::live_state::StatusResponse;
use crate::web::peer::Peer;
use crate::web::user::User;

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

/// Handles `GET /api/status`.
pub(crate) async fn get_status(
    State(app_state): AppStateExtractor,
    _: User,
) -> Json<StatusResponse> {
    Json(app_state.live_state.build_status_response())
}

/// Handles `GET /metrics`.
pub(crate) async fn get_metrics(
    State(app_state): AppStateExtractor,
    _: User,
    headers: HeaderMap,
) -> impl IntoResponse {
    let StatusResponse { status, age_s } = app_state.live_state.build_status_response();
    let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let (content_type, text) = metrics::render_metrics(status, age_s, accept.unwrap_or_default());
    ([(CONTENT_TYPE, content_type)], text)
}

/// Handles `GET /api/trend`.
pub(crate) async fn get_trend(State(app_state): AppStateExtractor, _: User) -> Response {
    let build_value = async {
        let points = lock(&app_state.live_state.trend).clone();
        json!(points)
    };
    app_state.caches.trend.get_or_build(build_value).await
}

/// Handles `GET /api/belt`.
pub(crate) async fn get_belt(State(app_state): AppStateExtractor, _: User) -> Response {
    let build_value = async {
        let snapshot = lock(&app_state.live_state.belt).build_snapshot();
        snapshot.map_or(Value::Null, |snapshot| snapshot.into_json())
    };
    app_state.caches.belt.get_or_build(build_value).await
}

/// Handles `GET /api/sensitivity`.
pub(crate) async fn get_sensitivity(State(app_state): AppStateExtractor, _: User) -> Response {
    let build_value = async {
        let estimate = lock(&app_state.live_state.belt).prepare_sensitivity_estimate();
        estimate.map_or(Value::Null, |compute| compute())
    };
    app_state.caches.sensitivity.get_or_build(build_value).await
}

/// Handles `GET /api/kernels/{id}`.
pub(crate) async fn get_kernel(
    State(app_state): AppStateExtractor,
    _: User,
    Path(id): Path<u64>,
) -> ApiResult<Json<Value>> {
    let kernel = lock(&app_state.live_state.belt).describe_kernel(KernelId(id));
    kernel
        .map(Json)
        .ok_or_else(|| ApiError::not_found(format!("kernel {id} in the recent belt history")))
}

/// Handles `GET /api/events` with server-sent events. A lagging client loses events, and receives
/// a `gap` event.
pub(crate) async fn stream_events(
    State(app_state): AppStateExtractor,
    Extension(peer): Extension<Peer>,
    user: User,
) -> impl IntoResponse {
    let subscriber = app_state.subscribers.register(user.format_actor(), peer.connection);
    let initial_state = (app_state.live_state.events.subscribe(), app_state, user, subscriber);
    let stream = futures_util::stream::unfold(
        initial_state,
        |(mut events, app_state, user, subscriber)| async move {
            let text = match tokio::time::timeout(KEEP_ALIVE_INTERVAL, events.recv()).await {
                Ok(Ok(text)) => text,
                Ok(Err(RecvError::Lagged(_))) => Bytes::from_static(b"event: gap\ndata: {}\n\n"),
                Ok(Err(RecvError::Closed)) => return None,
                Err(_) => Bytes::from_static(b":\n\n"),
            };
            user.is_authenticated(&app_state)
                .then_some((Ok::<_, Infallible>(text), (events, app_state, user, subscriber)))
        },
    );
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(stream))
}
