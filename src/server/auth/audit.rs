//! Records sign-in attempts in the audit trail.

use seedsort_store::HistorySender;
use seedsort_supervisor::HistoryEvent;

use super::authenticator::{AuthenticationError, SignInResult};

/// Records `outcome`. `origin` follows the account name in the actor, as in `at 192.0.2.1`.
///
/// A failed attempt is recorded without its name, which may be a password typed into the wrong
/// field. A rate-limited attempt is not recorded, so that a client cannot flood the database.
pub(crate) fn record_sign_in(history_sender: &HistorySender, origin: &str, outcome: &SignInResult) {
    let (name, error) = match outcome {
        Ok(identity) => (identity.name.as_str(), None),
        Err(AuthenticationError::InvalidCredentials(error)) => ("someone", Some(error.clone())),
        Err(AuthenticationError::RateLimited(_)) => return,
    };
    history_sender.send_event(HistoryEvent::Change {
        actor: format!("{name} {origin}"),
        description: "sign in".to_owned(),
        error,
    });
}
