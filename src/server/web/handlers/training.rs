//! Handlers that start, poll and cancel the training job.

use axum::Json;
use axum::extract::State;
use serde_json::Value;

use crate::auth::accounts::Role;
use crate::blocking::spawn_blocking;
use crate::web::app_state::AppStateExtractor;
use crate::web::error::ApiResult;
use crate::web::training_job::TrainingRequest;
use crate::web::user::User;

/// Handles `GET /api/teaching`.
pub(crate) async fn get_progress(State(app_state): AppStateExtractor, _: User) -> Json<Value> {
    Json(spawn_blocking(move || app_state.training_jobs.poll_progress()).await)
}

/// Handles `POST /api/teaching`.
pub(crate) async fn start_training(
    State(app_state): AppStateExtractor,
    user: User,
    Json(request): Json<TrainingRequest>,
) -> ApiResult<Json<Value>> {
    user.require_role(Role::Engineer)?;
    spawn_blocking(move || {
        app_state.training_jobs.start_job(&app_state.dependencies, &request)?;
        user.record_change(
            &app_state,
            format!("train {}, to reject {}", request.product, request.reject.join(", ")),
        );
        Ok(Json(app_state.training_jobs.poll_progress()))
    })
    .await
}

/// Handles `DELETE /api/teaching`.
pub(crate) async fn cancel_training(
    State(app_state): AppStateExtractor,
    user: User,
) -> ApiResult<Json<Value>> {
    user.require_role(Role::Engineer)?;
    user.record_change(&app_state, "cancel training".to_owned());
    spawn_blocking(move || {
        app_state.training_jobs.cancel_job();
        Ok(Json(app_state.training_jobs.poll_progress()))
    })
    .await
}
