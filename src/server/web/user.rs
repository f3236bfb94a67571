//! Authenticates a request, and checks its role.
//!
//! Sessions use no cookie, because a browser would send it to every other port of this host.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use seedsort_supervisor::HistoryEvent;
use serde::Deserialize;

use super::app_state::AppState;
use super::error::{ApiError, ApiResult};
use super::peer::Peer;
use crate::auth::accounts::Role;
use crate::auth::audit::record_sign_in;
use crate::auth::authenticator::{AuthenticationError, Identity};

/// The authenticated client. Extracting it in a handler requires at least the viewer role.
pub(crate) struct User {
    /// Account name. `None` under anonymous access.
    pub name: Option<String>,
    /// The account's role; `Engineer` under anonymous access.
    pub role: Role,
    address: IpAddr,
    authorization: String,
}

/// An account name and its password.
#[derive(Deserialize)]
pub(crate) struct Credentials {
    /// The account name, before normalisation.
    pub name: String,
    /// The password in clear text.
    pub password: String,
}

impl FromRequestParts<Arc<AppState>> for User {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app_state: &Arc<AppState>) -> ApiResult<Self> {
        let Peer { address, connection } = parts
            .extensions
            .get::<Peer>()
            .expect("the acceptor adds a `Peer` to every request")
            .clone();
        let authorization = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        if app_state.allows_anonymous_access() {
            connection.mark_established();
            return Ok(Self { name: None, role: Role::Engineer, address, authorization });
        }
        let Identity { name, role } = match app_state.authenticator.validate_session(&authorization)
        {
            Some(identity) => identity,
            None => {
                let Credentials { name, password } = parse_basic_credentials(&authorization)
                    .ok_or_else(|| {
                        ApiError::new(
                            StatusCode::UNAUTHORIZED,
                            "the request has no valid session",
                            "sign in",
                        )
                    })?;
                sign_in(app_state, address, &name, password, &authorization).await?
            }
        };
        connection.mark_established();
        Ok(Self { name: Some(name), role, address, authorization })
    }
}

impl User {
    /// Formats the account name and address for the audit trail.
    pub(crate) fn format_actor(&self) -> String {
        format!("{} at {}", self.name.as_deref().unwrap_or("page or API"), self.address)
    }

    /// Fails with 403 if the user's role is below `role`.
    pub(crate) fn require_role(&self, role: Role) -> ApiResult<()> {
        if self.role >= role {
            return Ok(());
        }
        Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("the role `{}` may not do this", self.role),
            format!("sign in with the role `{role}`"),
        ))
    }

    /// Returns whether the session is still valid, or anonymous access is allowed.
    pub(crate) fn is_authenticated(&self, app_state: &AppState) -> bool {
        app_state.allows_anonymous_access()
            || app_state.authenticator.validate_session(&self.authorization).is_some()
    }

    /// Deletes the session of this request.
    pub(crate) fn sign_out(&self, app_state: &AppState) {
        app_state.authenticator.sign_out(&self.authorization);
    }

    /// Records a successful action by this user in the audit trail.
    pub(crate) fn record_change(&self, app_state: &AppState, description: String) {
        app_state.dependencies.history_sender.send_event(HistoryEvent::Change {
            actor: self.format_actor(),
            description,
            error: None,
        });
    }
}

/// Parses an `Authorization` header of the Basic scheme.
fn parse_basic_credentials(authorization: &str) -> Option<Credentials> {
    let bytes = BASE64_STANDARD.decode(authorization.strip_prefix("Basic ")?).ok()?;
    let (name, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
    Some(Credentials { name: name.to_owned(), password: password.to_owned() })
}

/// One IPv6 host or subscriber typically controls a whole /64, so its key is that prefix.
fn build_rate_limit_key(address: IpAddr) -> String {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).to_string(),
        IpAddr::V4(address) => address.to_string(),
    }
}

/// Creates a session for the header value `authorization`, and audits the attempt.
pub(crate) async fn sign_in(
    app_state: &AppState,
    address: IpAddr,
    name: &str,
    password: String,
    authorization: &str,
) -> ApiResult<Identity> {
    let rate_limit_key = build_rate_limit_key(address);
    let outcome =
        app_state.authenticator.sign_in(&rate_limit_key, name, password, authorization).await;
    record_sign_in(&app_state.dependencies.history_sender, &format!("at {address}"), &outcome);
    outcome.map_err(|authentication_error| match authentication_error {
        AuthenticationError::InvalidCredentials(error) => {
            ApiError { status_code: StatusCode::UNAUTHORIZED, error }
        }
        AuthenticationError::RateLimited(error) => {
            ApiError { status_code: StatusCode::TOO_MANY_REQUESTS, error }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv6_addresses_share_a_rate_limit_key_only_within_one_prefix() {
        let build_key = |address: &str| build_rate_limit_key(address.parse().unwrap());
        assert_eq!(build_key("2001:db8:0:1::1"), build_key("2001:db8:0:1:ffff::2"));
        assert_ne!(build_key("2001:db8:0:0::1"), build_key("2001:db8:0:1::1"));
        assert_ne!(build_key("192.0.2.1"), build_key("192.0.2.2"));
    }

    #[test]
    fn basic_credentials_split_at_the_first_colon() {
        let encode =
            |scheme: &str, text: &str| format!("{scheme} {}", BASE64_STANDARD.encode(text));
        let credentials = parse_basic_credentials(&encode("Basic", "ada:a:b")).unwrap();
        assert_eq!(credentials.name, "ada");
        assert_eq!(credentials.password, "a:b");
        for invalid in [encode("Basic", "ada"), encode("Bearer", "ada:a"), "Basic !".to_owned()] {
            assert!(parse_basic_credentials(&invalid).is_none(), "{invalid}");
        }
    }
}
