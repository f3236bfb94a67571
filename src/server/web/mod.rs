//! The operator interface and the JSON API, served on a dedicated low-priority thread.
//!
//! The modules form layers, and each imports only from those below it:
//!
//! 1. `server`, then `routes`
//! 2. `handlers`, and the middleware in `origin` and `request`
//! 3. `user`, which authenticates a request
//! 4. `app_state`
//! 5. the components of that state, and the types that all layers share

mod app_state;
mod belt;
mod config;
mod dependencies;
mod error;
mod handlers;
mod kernel_summary;
mod live_state;
mod origin;
mod peer;
mod request;
mod response_cache;
mod routes;
mod sensitivity;
mod server;
mod subscribers;
mod training_job;
mod user;

pub use config::WebConfig;
pub(crate) use dependencies::WebDependencies;
pub(crate) use live_state::LiveState;
pub(crate) use server::{Listener, Server};
