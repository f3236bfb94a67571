//! The camera preview, for adjusting focus and exposure.

use axum::extract::State;
use axum::response::Response;
use seedsort_devices::camera::ReferenceSource;
use serde_json::{Value, json};

use crate::blocking::spawn_blocking;
use crate::web::app_state::AppStateExtractor;
use crate::web::user::User;

fn build_preview(reference_source: &ReferenceSource) -> Value {
    let statistics = reference_source.measure_frame();
    let reference_store =
        reference_source.require_camera().ok().map(|(reference_store, _)| reference_store);
    let has_shutter =
        reference_store.is_some_and(|store| store.capabilities.shutter_settle_time.is_some());
    json!({
        "frame": statistics.as_ref().ok(),
        "trouble": statistics.as_ref().err(),
        "has_shutter": has_shutter,
        "references_taken": reference_store.and_then(|store| store.get_oldest_timestamp()),
    })
}

/// Handles `GET /api/camera`.
pub(crate) async fn get_preview(State(app_state): AppStateExtractor, _: User) -> Response {
    let task_state = app_state.clone();
    let preview = spawn_blocking(move || build_preview(&task_state.dependencies.reference_source));
    app_state.caches.camera.get_or_build(preview).await
}
