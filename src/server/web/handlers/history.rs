//! Handlers for stored data: lots, alarms, changes, lane tests and recordings.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use seedsort_core::error;
use seedsort_core::error::{Error, ErrorKind, bail};
use seedsort_store::history::{HistoryReader, LotRecord, MAX_EVENTS, Pagination};
use seedsort_store::recordings::RecordingMetadata;
use seedsort_store::report;
use seedsort_supervisor::{HistoryEvent, RecordingTrigger, TestRunKind};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::accounts::Role;
use crate::blocking::spawn_blocking;
use crate::web::app_state::{AppState, AppStateExtractor};
use crate::web::error::{ApiError, ApiResult};
use crate::web::user::User;

async fn query_history<T: Send + 'static>(
    app_state: Arc<AppState>,
    query: impl FnOnce(&HistoryReader) -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    spawn_blocking(move || query(&HistoryReader::open(&app_state.dependencies.database_path)?))
        .await
}

fn find_lot_record(history: &HistoryReader, id: i64) -> ApiResult<LotRecord> {
    history.get_lot_record(id)?.ok_or_else(|| ApiError::not_found(format!("lot {id}")))
}

/// Builds a CSV attachment. `name` is not escaped, so it must not contain user input.
fn build_csv_response(name: &str, bytes: Vec<u8>) -> Response {
    let disposition = format!("attachment; filename=\"{name}.csv\"");
    ([(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, &disposition)], bytes)
        .into_response()
}

/// Handles `GET /api/history/{table}`.
pub(crate) async fn list_rows(
    State(app_state): AppStateExtractor,
    _: User,
    Path(table): Path<String>,
    Query(pagination): Query<Pagination>,
) -> ApiResult<Response> {
    query_history(app_state, move |history| {
        Ok(match table.as_str() {
            "lots" => {
                Json(history.list_lots(Pagination {
                    limit: pagination.limit.min(MAX_EVENTS),
                    ..pagination
                })?)
                .into_response()
            }
            "lots.csv" => build_csv_response(
                "lots",
                report::render_csv(
                    history,
                    &history.list_lots(Pagination { limit: u32::MAX, ..pagination })?,
                )?,
            ),
            "alarms" => Json(history.list_alarms(pagination)?).into_response(),
            "changes" => Json(history.list_changes(pagination)?).into_response(),
            "lane_tests" => Json(history.list_lane_tests(pagination)?).into_response(),
            _ => return Err(ApiError::not_found(format!("history of `{table}`"))),
        })
    })
    .await
}

/// Handles `GET /api/lots/{id}`.
pub(crate) async fn get_lot(
    State(app_state): AppStateExtractor,
    _: User,
    Path(id): Path<i64>,
) -> ApiResult<Json<LotRecord>> {
    query_history(app_state, move |history| find_lot_record(history, id)).await.map(Json)
}

/// Handles `GET /api/lots/{id}/report.html`.
pub(crate) async fn get_lot_html(
    State(app_state): AppStateExtractor,
    _: User,
    Path(id): Path<i64>,
) -> ApiResult<Html<String>> {
    query_history(app_state, move |history| {
        Ok(Html(report::render_html(&find_lot_record(history, id)?)))
    })
    .await
}

/// Handles `GET /api/lots/{id}/report.csv`.
pub(crate) async fn get_lot_csv(
    State(app_state): AppStateExtractor,
    _: User,
    Path(id): Path<i64>,
) -> ApiResult<Response> {
    query_history(app_state, move |history| {
        Ok(build_csv_response(
            &format!("lot-{id}"),
            report::render_csv(history, [&find_lot_record(history, id)?.row])?,
        ))
    })
    .await
}

/// Request body that confirms a lane test.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LaneTestResult {
    #[serde(rename = "found")]
    bad_kernel_count: u32,
}

/// Handles `POST /api/lane_tests/{id}`. Fails if the test is incomplete.
pub(crate) async fn confirm_lane_test(
    State(app_state): AppStateExtractor,
    user: User,
    Path(test_id): Path<i64>,
    Json(LaneTestResult { bad_kernel_count }): Json<LaneTestResult>,
) -> ApiResult<Json<Value>> {
    user.require_role(Role::Engineer)?;
    let pagination = Pagination { before: test_id.saturating_add(1), limit: 1, lot: None };
    let mut newest =
        query_history(app_state.clone(), move |history| Ok(history.list_lane_tests(pagination)?))
            .await?;
    let lane_test = newest
        .pop_if(|row| row.id == test_id)
        .ok_or_else(|| ApiError::not_found(format!("lane test {test_id}")))?;
    if !lane_test.is_complete {
        let cause =
            format!("lane test {test_id} ended early, so it is incomplete and accepts no count");
        return Err(Error::new(ErrorKind::InvalidState, cause, "run the test again").into());
    }
    app_state
        .dependencies
        .history_sender
        .send_event(HistoryEvent::LaneTestResidue { test_id, kernel_count: bad_kernel_count });
    user.record_change(
        &app_state,
        format!("lane test {test_id} left {bad_kernel_count} bad kernels among the good"),
    );
    Ok(Json(json!({})))
}

/// Handles `GET /api/recordings`.
pub(crate) async fn list_recordings(State(app_state): AppStateExtractor, _: User) -> Json<Value> {
    spawn_blocking(move || {
        let store = &app_state.dependencies.recordings;
        Json(json!({ "folder": store.directory, "recordings": store.list() }))
    })
    .await
}

/// Query parameters of `delete_recording`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeleteOptions {
    /// Delete a sample only if it is the last of its product and class.
    #[serde(default)]
    if_last: bool,
}

/// Fails while a recording is in progress. A sample is listed only once it is saved, so until then
/// "the last sample" would refer to the previous one.
fn check_no_sample_in_progress(app_state: &AppState) -> error::Result<()> {
    if app_state.dependencies.controller.get_status().test_run == Some(TestRunKind::Sample)
        || app_state.dependencies.recordings.is_writing()
    {
        bail!(
            InvalidState,
            "a sample cannot be deleted while a recording is in progress",
            "wait until the new recording is listed"
        );
    }
    Ok(())
}

fn check_is_last(
    recording: &RecordingMetadata,
    recordings: &[RecordingMetadata],
) -> error::Result<()> {
    if recordings
        .iter()
        .any(|other| other.trigger == recording.trigger && other.time > recording.time)
    {
        let name = &recording.name;
        bail!(
            InvalidState,
            "`{name}` is no longer the last sample of its class",
            "check the list of samples, and try again"
        );
    }
    Ok(())
}

/// Handles `DELETE /api/recordings/{name}`.
pub(crate) async fn delete_recording(
    State(app_state): AppStateExtractor,
    user: User,
    Path(name): Path<String>,
    Query(options): Query<DeleteOptions>,
) -> ApiResult<Json<Value>> {
    user.require_role(Role::Engineer)?;
    spawn_blocking(move || {
        // Checked before listing, so that a sample saved in between appears in one of the two.
        let progress_check = check_no_sample_in_progress(&app_state);
        let recordings = app_state.dependencies.recordings.list();
        let recording = recordings.iter().find(|recording| recording.name == name);
        let recording =
            recording.ok_or_else(|| ApiError::not_found(format!("recording `{name}`")))?;
        if matches!(recording.trigger, RecordingTrigger::Sample { .. }) {
            progress_check?;
        }
        if options.if_last {
            check_is_last(recording, &recordings)?;
        }
        app_state.dependencies.recordings.delete(recording)?;
        user.record_change(&app_state, format!("delete the recording {name}"));
        Ok(Json(json!({})))
    })
    .await
}
