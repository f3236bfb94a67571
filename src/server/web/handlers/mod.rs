//! The handlers of the routes in `routes`, one module for each group of resources.

pub(crate) mod camera;
pub(crate) mod commands;
pub(crate) mod history;
pub(crate) mod live;
pub(crate) mod session;
pub(crate) mod training;
