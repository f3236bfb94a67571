//! Accounts, sessions, and the rate limit and audit trail of sign-ins.

pub mod accounts;
pub(crate) mod audit;
pub(crate) mod authenticator;
mod rate_limiter;
