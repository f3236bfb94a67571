//! Handlers that submit commands and list the selectable recipes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Html;
use seedsort_core::limits;
use seedsort_core::paths::get_parent_directory;
use seedsort_io::read_text;
use seedsort_io::recipe_file::canonicalize_recipe_path;
use seedsort_supervisor::Command;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::blocking::spawn_blocking;
use crate::command_table::get_required_role;
use crate::web::app_state::AppStateExtractor;
use crate::web::dependencies::WebDependencies;
use crate::web::error::{ApiError, ApiResult};
use crate::web::live_state::StatusResponse;
use crate::web::training_job;
use crate::web::user::User;

const STATUS_UPDATE_TIMEOUT: Duration = Duration::from_secs(1);
const REPORT_FILE_NAME: &str = "report.html";

/// A selectable recipe. Requests refer to it by `id`, never by path.
#[derive(Serialize)]
pub(crate) struct RecipeListing {
    /// The recipe's number in `line.toml`, or the directory name of a recipe trained here.
    id: String,
    name: String,
    path: PathBuf,
    has_report: bool,
}

/// Handles `POST /api/commands/{name}`. Responds with a status that reflects the command's effect.
pub(crate) async fn submit_command(
    State(app_state): AppStateExtractor,
    user: User,
    Path(name): Path<String>,
    Json(arguments): Json<Map<String, Value>>,
) -> ApiResult<Json<StatusResponse>> {
    let unit_command = serde_json::from_value(json!(name)).ok().filter(|_| arguments.is_empty());
    let mut command = unit_command
        .map_or_else(|| serde_json::from_value(json!({ name: arguments })), Ok)
        .map_err(ApiError::bad_request)?;
    user.require_role(get_required_role(&command))?;
    if let Command::Recipe { recipe } = &mut command {
        let app_state = app_state.clone();
        let id = recipe.display().to_string();
        *recipe = spawn_blocking(move || find_recipe(&app_state.dependencies, &id)).await?.path;
    }
    if command != Command::Status {
        app_state.dependencies.controller.submit_command(command, user.format_actor()).await?;
    }
    let completed_s = app_state.dependencies.controller.status.borrow().seconds;
    let mut status_receiver = app_state.live_state.status.subscribe();
    let _ = tokio::time::timeout(STATUS_UPDATE_TIMEOUT, async {
        status_receiver.wait_for(|latest| latest.status.seconds > completed_s).await.is_ok()
    })
    .await;
    Ok(Json(app_state.live_state.build_status_response()))
}

fn scan_recipes(dependencies: &WebDependencies) -> Vec<RecipeListing> {
    let configured = dependencies
        .recipe_paths
        .iter()
        .enumerate()
        .map(|(recipe_number, path)| (recipe_number.to_string(), path.clone()));
    let trained = fs::read_dir(dependencies.state_directory.join(training_job::RECIPES_DIRECTORY))
        .into_iter()
        .flatten()
        .flatten();
    let mut trained: Vec<_> = trained
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .collect();
    trained.retain(|(name, _)| !name.starts_with('.'));
    trained.sort();
    let listing = |(id, path): (String, PathBuf)| {
        let path = canonicalize_recipe_path(&path);
        let name =
            get_parent_directory(&path).file_name().unwrap_or_default().display().to_string();
        RecipeListing {
            id,
            name,
            has_report: path.with_file_name(REPORT_FILE_NAME).is_file(),
            path,
        }
    };
    configured.chain(trained).map(listing).collect()
}

fn find_recipe(dependencies: &WebDependencies, id: &str) -> ApiResult<RecipeListing> {
    scan_recipes(dependencies)
        .into_iter()
        .find(|listing| listing.id == id)
        .ok_or_else(|| ApiError::not_found(format!("recipe `{id}`")))
}

/// Handles `GET /api/recipes`.
pub(crate) async fn list_recipes(
    State(app_state): AppStateExtractor,
    _: User,
) -> Json<Vec<RecipeListing>> {
    Json(spawn_blocking(move || scan_recipes(&app_state.dependencies)).await)
}

/// Handles `GET /api/recipes/{id}/report.html`.
pub(crate) async fn get_recipe_report(
    State(app_state): AppStateExtractor,
    _: User,
    Path(id): Path<String>,
) -> ApiResult<Html<String>> {
    spawn_blocking(move || {
        Ok(Html(read_text(
            &find_recipe(&app_state.dependencies, &id)?.path.with_file_name(REPORT_FILE_NAME),
            limits::MAX_CONFIG_BYTES,
        )?))
    })
    .await
}
