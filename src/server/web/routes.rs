//! The route table. `docs/api.md` documents each route.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{delete, get, post};
use axum::{Router, middleware};
use seedsort_core::limits;

use super::app_state::AppState;
use super::error::ApiError;
use super::handlers::{camera, commands, history, live, session, training};
use super::{origin, request};

/// A file of the page. It contains no line data, so it needs no authentication.
struct StaticAsset {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

macro_rules! scripts {
    ($($name:literal)*) => {
        [$(StaticAsset {
            path: concat!("/", $name, ".js"),
            content_type: "text/javascript",
            text: include_str!(concat!("ui/", $name, ".js")),
        }),*]
    };
}

fn list_static_assets() -> impl Iterator<Item = StaticAsset> {
    let scripts = scripts!(
        "alarms" "api" "app" "belt" "camera" "charts" "confirmation" "control" "dom" "history"
        "maintenance" "overview" "reports" "training"
    );
    let documents = [
        StaticAsset { path: "/", content_type: "text/html", text: include_str!("ui/index.html") },
        StaticAsset {
            path: "/page.css",
            content_type: "text/css",
            text: include_str!("ui/page.css"),
        },
    ];
    documents.into_iter().chain(scripts)
}

/// Builds the router with all routes and middleware.
pub(crate) fn build_router(app_state: Arc<AppState>) -> Router {
    let mut router = Router::new();
    for StaticAsset { path, content_type, text } in list_static_assets() {
        let headers = [(CONTENT_TYPE, format!("{content_type}; charset=utf-8"))];
        router = router.route(path, get((headers, text)));
    }
    router
        .route("/metrics", get(live::get_metrics))
        .route("/api/login", post(session::login))
        .route("/api/logout", post(session::logout))
        .route("/api/session", get(session::get_session))
        .route("/api/status", get(live::get_status))
        .route("/api/trend", get(live::get_trend))
        .route("/api/belt", get(live::get_belt))
        .route("/api/camera", get(camera::get_preview))
        .route("/api/kernels/{id}", get(live::get_kernel))
        .route("/api/events", get(live::stream_events))
        .route("/api/sensitivity", get(live::get_sensitivity))
        .route("/api/commands/{name}", post(commands::submit_command))
        .route("/api/recipes", get(commands::list_recipes))
        .route("/api/recipes/{id}/report.html", get(commands::get_recipe_report))
        .route("/api/history/{table}", get(history::list_rows))
        .route("/api/lots/{id}", get(history::get_lot))
        .route("/api/lots/{id}/report.html", get(history::get_lot_html))
        .route("/api/lots/{id}/report.csv", get(history::get_lot_csv))
        .route("/api/lane_tests/{id}", post(history::confirm_lane_test))
        .route("/api/recordings", get(history::list_recordings))
        .route("/api/recordings/{name}", delete(history::delete_recording))
        .route(
            "/api/teaching",
            get(training::get_progress)
                .post(training::start_training)
                .delete(training::cancel_training),
        )
        .fallback(async || ApiError::not_found("such route"))
        .layer(middleware::from_fn(request::run_handler))
        .layer(DefaultBodyLimit::max(limits::MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(app_state.clone(), origin::check_request_origin))
        .with_state(app_state)
}
