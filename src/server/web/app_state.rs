//! The state that all handlers share.

use std::sync::Arc;

use super::dependencies::WebDependencies;
use super::live_state::LiveState;
use super::response_cache::ResponseCache;
use super::subscribers::Subscribers;
use super::training_job::TrainingJobManager;
use crate::auth::authenticator::Authenticator;

/// Extracts the `AppState` in a handler.
pub(crate) type AppStateExtractor = axum::extract::State<Arc<AppState>>;

/// State shared by all handlers.
pub(crate) struct AppState {
    /// The running line's handles and parameters.
    pub dependencies: WebDependencies,
    /// The latest telemetry.
    pub live_state: Arc<LiveState>,
    /// Verifies passwords and sessions.
    pub authenticator: Authenticator,
    /// The running or last training job.
    pub training_jobs: TrainingJobManager,
    /// The responses that are expensive to build.
    pub caches: ResponseCaches,
    /// The open event streams.
    pub subscribers: Subscribers,
    is_loopback: bool,
}

/// One cache for each expensive route.
#[derive(Default)]
pub(crate) struct ResponseCaches {
    /// For `/api/trend`.
    pub trend: ResponseCache,
    /// For `/api/belt`.
    pub belt: ResponseCache,
    /// For `/api/sensitivity`.
    pub sensitivity: ResponseCache,
    /// For `/api/camera`.
    pub camera: ResponseCache,
}

impl AppState {
    /// Creates the state. `is_loopback` is whether the server listens on a loopback address.
    pub(crate) fn new(
        dependencies: WebDependencies,
        authenticator: Authenticator,
        is_loopback: bool,
    ) -> Self {
        Self {
            live_state: Arc::new(LiveState::new(&dependencies)),
            dependencies,
            authenticator,
            training_jobs: TrainingJobManager::default(),
            caches: ResponseCaches::default(),
            subscribers: Subscribers::default(),
            is_loopback,
        }
    }

    /// Returns whether local clients have full access: the listener is loopback, with no accounts.
    pub(crate) fn allows_anonymous_access(&self) -> bool {
        self.is_loopback && self.authenticator.has_no_accounts()
    }
}
