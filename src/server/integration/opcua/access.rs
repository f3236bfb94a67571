//! OPC UA access control. Anonymous clients may read; passwords require an encrypted channel.

use async_trait::async_trait;
use opcua::server::ServerEndpoint;
use opcua::server::authenticator::{
    AuthManager, Password, UserToken, user_pass_security_policy_id,
};
use opcua::types::{
    Error, MessageSecurityMode, NodeId, StatusCode, UserTokenPolicy, UserTokenType,
};
use seedsort_store::HistorySender;

use crate::auth::accounts::{Accounts, Role};
use crate::auth::audit::record_sign_in;
use crate::auth::authenticator::{AuthenticationError, Authenticator, generate_secret};
use crate::command_table;

/// Follows the account name in the audit trail.
pub(crate) const ACTOR_ORIGIN: &str = "over OPC UA";

/// Authenticates OPC UA users, and audits their sign-ins.
pub(crate) struct AccessControl {
    /// Verifies passwords and sessions.
    pub authenticator: Authenticator,
    /// Records sign-in attempts.
    pub history_sender: HistorySender,
}

fn is_encrypted(endpoint: &ServerEndpoint) -> bool {
    endpoint.message_security_mode() == MessageSecurityMode::SignAndEncrypt
}

/// Returns the reason to deny a sign-in before its password is verified. The reason omits `name`,
/// which may be a password typed into the wrong field.
fn validate_sign_in(is_encrypted: bool, name: &str) -> Result<(), &'static str> {
    if !is_encrypted {
        return Err("an account needs an encrypted channel");
    }
    Accounts::validate_name(name.trim()).map_err(|_| "the account name is invalid")
}

#[async_trait]
impl AuthManager for AccessControl {
    async fn authenticate_anonymous_token(&self, _: &ServerEndpoint) -> Result<(), Error> {
        Ok(())
    }

    /// The library does not expose the client's address, so the rate limit is keyed by `name`.
    async fn authenticate_username_identity_token(
        &self,
        endpoint: &ServerEndpoint,
        name: &str,
        password: &Password,
    ) -> Result<UserToken, Error> {
        let access_denied_error =
            |reason: &str| Error::new(StatusCode::BadUserAccessDenied, reason.to_owned());
        validate_sign_in(is_encrypted(endpoint), name).map_err(access_denied_error)?;
        let secret = generate_secret().map_err(|error| access_denied_error(error.cause()))?;
        let rate_limit_key = Accounts::normalize_name(name);
        let outcome = self
            .authenticator
            .sign_in(&rate_limit_key, name, password.get().to_owned(), &secret)
            .await;
        record_sign_in(&self.history_sender, ACTOR_ORIGIN, &outcome);
        match outcome {
            Ok(_) => Ok(UserToken(secret)),
            Err(
                AuthenticationError::InvalidCredentials(error)
                | AuthenticationError::RateLimited(error),
            ) => Err(access_denied_error(error.cause())),
        }
    }

    fn is_user_executable(&self, token: &UserToken, method: &NodeId) -> bool {
        if method.namespace == 0 {
            return true;
        }
        let required_role = command_table::list_methods()
            .find(|(name, _)| NodeId::new(method.namespace, *name) == *method)
            // `SorterNodeManager` reports an unknown method to any user who may call some method.
            .map_or(Role::Operator, |(_, definition)| definition.required_role);
        self.authenticator
            .validate_session(&token.0)
            .is_some_and(|identity| identity.role >= required_role)
    }

    fn user_token_policies(&self, endpoint: &ServerEndpoint) -> Vec<UserTokenPolicy> {
        let build_policy =
            |token_type, policy_id| UserTokenPolicy { policy_id, token_type, ..Default::default() };
        let account_policy = is_encrypted(endpoint)
            .then(|| build_policy(UserTokenType::UserName, user_pass_security_policy_id(endpoint)));
        [build_policy(UserTokenType::Anonymous, "anonymous".into())]
            .into_iter()
            .chain(account_policy)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_name_and_unencrypted_channel_have_different_reasons() {
        assert_eq!(validate_sign_in(true, " ada "), Ok(()));
        assert_eq!(validate_sign_in(true, "a:b"), Err("the account name is invalid"));
        assert_eq!(validate_sign_in(false, "ada"), Err("an account needs an encrypted channel"));
    }
}
