//! Handlers that create, describe and delete a session.

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::{Value, json};

use crate::auth::authenticator::{Identity, generate_secret};
use crate::web::app_state::AppStateExtractor;
use crate::web::error::ApiResult;
use crate::web::peer::Peer;
use crate::web::user::{Credentials, User, sign_in};

/// Handles `POST /api/login`. Responds with a bearer token.
pub(crate) async fn login(
    State(app_state): AppStateExtractor,
    Extension(peer): Extension<Peer>,
    Json(credentials): Json<Credentials>,
) -> ApiResult<Json<Value>> {
    let token = generate_secret()?;
    let Identity { name, role } = sign_in(
        &app_state,
        peer.address,
        &credentials.name,
        credentials.password,
        &format!("Bearer {token}"),
    )
    .await?;
    Ok(Json(json!({ "token": token, "name": name, "role": role })))
}

/// Handles `POST /api/logout`.
pub(crate) async fn logout(State(app_state): AppStateExtractor, user: User) -> Json<Value> {
    user.sign_out(&app_state);
    Json(json!({}))
}

/// Handles `GET /api/session`.
pub(crate) async fn get_session(State(app_state): AppStateExtractor, user: User) -> Json<Value> {
    Json(json!({
        "name": user.name,
        "role": user.role,
        "valves": app_state.dependencies.valve_count,
        "simulated": app_state.dependencies.is_simulated,
    }))
}
