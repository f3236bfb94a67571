//! Password authentication and sessions.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use seedsort_core::error::{Error, ErrorKind, Result};
use seedsort_core::limits;
use seedsort_io::compute_sha256;
use seedsort_io::mutex::lock;

use super::accounts::{Account, Accounts, Role};
use super::rate_limiter::RateLimiter;
use crate::blocking::spawn_blocking;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const SESSION_IDLE_TIMEOUT: Duration = Duration::from_secs(12 * 3600);
/// Delay after an incorrect password. It blocks the sign-ins of all clients.
const FAILURE_DELAY: Duration = Duration::from_millis(100);

/// The reason that a sign-in failed.
#[derive(Debug)]
pub(crate) enum AuthenticationError {
    /// The name or password is incorrect, or the accounts file cannot be loaded.
    InvalidCredentials(Error),
    /// The client has reached the limit on failed attempts.
    RateLimited(Error),
}

/// An authenticated account.
#[derive(Debug, PartialEq)]
pub(crate) struct Identity {
    /// The normalised account name.
    pub name: String,
    /// The account's access level.
    pub role: Role,
}

/// The outcome of a sign-in attempt.
pub(crate) type SignInResult = std::result::Result<Identity, AuthenticationError>;

struct Session {
    name: String,
    /// The account at sign-in. Any later change to the account invalidates the session.
    account: Account,
    last_used: Instant,
}

/// Verifies passwords against `accounts.toml`, and tracks sessions.
pub(crate) struct Authenticator {
    state_directory: PathBuf,
    /// `None` while the accounts file is lost or unreadable, which denies all access.
    accounts: Mutex<Option<Accounts>>,
    /// Keyed by the SHA-256 of the session secret.
    sessions: Mutex<HashMap<String, Session>>,
    /// The lock is held during password verification, which serialises sign-ins.
    rate_limiter: tokio::sync::Mutex<RateLimiter>,
}

impl Authenticator {
    /// Loads the accounts in `state_directory`. Fails if they are lost or unreadable.
    pub(crate) fn new(state_directory: &Path) -> Result<Self> {
        let accounts = Accounts::load(state_directory)?;
        if let Err(error) = accounts.write_marker(state_directory) {
            tracing::warn!("{error}");
        }
        Ok(Self {
            state_directory: state_directory.to_owned(),
            accounts: Mutex::new(Some(accounts)),
            sessions: Mutex::default(),
            rate_limiter: RateLimiter::new(
                limits::MAX_LOGIN_FAILURES,
                limits::LOGIN_FAILURE_WINDOW,
            )
            .into(),
        })
    }

    /// Reloads the accounts every `RELOAD_INTERVAL`. Never returns.
    pub(crate) async fn run_reload_loop(&self) {
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let state_directory = self.state_directory.clone();
            let was_unconfigured =
                lock(&self.accounts).as_ref().is_some_and(Accounts::is_unconfigured);
            let result = spawn_blocking(move || {
                let accounts = Accounts::load(&state_directory)?;
                // The marker file may have been deleted too.
                if accounts.is_unconfigured() && !was_unconfigured {
                    return Err(Accounts::build_loss_error(&state_directory));
                }
                // A failure is retried at the next reload.
                let _ = accounts.write_marker(&state_directory);
                Ok(accounts)
            })
            .await;
            let previous = std::mem::replace(&mut *lock(&self.accounts), result.clone().ok());
            if let Err(error) = result
                && previous.is_some()
            {
                tracing::error!("sign-in is disabled: {error}");
            }
        }
    }

    /// Returns whether the accounts loaded successfully and are empty.
    pub(crate) fn has_no_accounts(&self) -> bool {
        lock(&self.accounts).as_ref().is_some_and(|accounts| accounts.accounts.is_empty())
    }

    /// Returns the identity for `secret`, and resets the session's idle timer.
    /// Returns `None` if the session is unknown or expired, or its account has changed.
    pub(crate) fn validate_session(&self, secret: &str) -> Option<Identity> {
        let mut sessions = lock(&self.sessions);
        let session = sessions.get_mut(&compute_sha256(secret))?;
        if session.last_used.elapsed() > SESSION_IDLE_TIMEOUT
            || self.get_account(&session.name)? != session.account
        {
            return None;
        }
        session.last_used = Instant::now();
        Some(Identity { name: session.name.clone(), role: session.account.role })
    }

    /// Verifies `password`, and creates a session for `secret`. Failures are counted against
    /// `rate_limit_key`.
    pub(crate) async fn sign_in(
        &self,
        rate_limit_key: &str,
        name: &str,
        password: String,
        secret: &str,
    ) -> SignInResult {
        if lock(&self.accounts).is_none() {
            return Err(AuthenticationError::InvalidCredentials(Error::new(
                ErrorKind::Authentication,
                "sign-in is disabled, because accounts.toml is missing, damaged or unreadable",
                "restore it; the daemon's log has the details",
            )));
        }
        let mut rate_limiter = self.rate_limiter.lock().await;
        // Counted before verification, because a disconnect can cancel this future during it.
        if let Err(remaining_time) = rate_limiter.begin_attempt(rate_limit_key, Instant::now()) {
            return Err(AuthenticationError::RateLimited(Error::new(
                ErrorKind::Authentication,
                "too many failed sign-in attempts",
                format!("wait {} s", remaining_time.as_secs() + 1),
            )));
        }
        let name = Accounts::normalize_name(name);
        let Some(account) = self.verify_credentials(&name, password).await else {
            tokio::time::sleep(FAILURE_DELAY).await;
            return Err(AuthenticationError::InvalidCredentials(Error::new(
                ErrorKind::Authentication,
                "the name or the password is wrong",
                "try again",
            )));
        };
        rate_limiter.record_success(rate_limit_key);
        let identity = Identity { name: name.clone(), role: account.role };
        self.insert_session(secret, Session { name, account, last_used: Instant::now() });
        Ok(identity)
    }

    /// Returns the account called `name`, if it exists and `password` matches.
    async fn verify_credentials(&self, name: &str, password: String) -> Option<Account> {
        let account = self.get_account(name);
        // For an unknown name, verify against a dummy account, so that timing reveals nothing.
        let dummy_account = lock(&self.accounts)
            .as_ref()
            .and_then(|accounts| accounts.accounts.values().next().cloned());
        let account_to_verify = account.clone().or(dummy_account);
        let is_password_valid = spawn_blocking(move || {
            account_to_verify.is_some_and(|account| account.verify_password(&password))
        })
        .await;
        account.filter(|_| is_password_valid)
    }

    /// Stores `session`. At the session limit, first evicts the least recently used one.
    fn insert_session(&self, secret: &str, session: Session) {
        let mut sessions = lock(&self.sessions);
        if sessions.len() >= limits::MAX_WEB_SESSIONS {
            let oldest = sessions.values().map(|session| session.last_used).min();
            sessions.retain(|_, session| Some(session.last_used) != oldest);
        }
        sessions.insert(compute_sha256(secret), session);
    }

    /// Deletes the session of `secret`, if any.
    pub(crate) fn sign_out(&self, secret: &str) {
        lock(&self.sessions).remove(&compute_sha256(secret));
    }

    fn get_account(&self, name: &str) -> Option<Account> {
        lock(&self.accounts).as_ref()?.accounts.get(name).cloned()
    }
}

/// Generates a random 256-bit session secret, encoded as URL-safe base64.
pub(crate) fn generate_secret() -> Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|cause| {
        Error::from_source(
            ErrorKind::Io,
            "a session secret cannot be generated",
            cause,
            "try again",
        )
    })?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWORD: &str = "correct password";

    #[tokio::test]
    async fn failures_are_limited_by_key_and_only_a_success_creates_a_session() {
        let state_directory = tempfile::tempdir().unwrap();
        let mut accounts = Accounts::empty();
        accounts.accounts.insert("ada".to_owned(), Account::new(Role::Operator, PASSWORD).unwrap());
        accounts.save(state_directory.path()).unwrap();
        let authenticator = Authenticator {
            rate_limiter: RateLimiter::new(1, Duration::from_secs(3_600)).into(),
            ..Authenticator::new(state_directory.path()).unwrap()
        };
        let sign_in = |key, name| authenticator.sign_in(key, name, PASSWORD.to_owned(), "secret");

        // The dummy account's password must not sign in an unknown name.
        assert!(matches!(
            sign_in("a", "unknown").await,
            Err(AuthenticationError::InvalidCredentials(_))
        ));
        assert!(matches!(sign_in("a", "ada").await, Err(AuthenticationError::RateLimited(_))));
        assert_eq!(authenticator.validate_session("secret"), None);

        sign_in("b", "ada").await.unwrap();
        let identity = sign_in("b", " Ada ").await.unwrap();
        assert_eq!(identity, Identity { name: "ada".to_owned(), role: Role::Operator });
        assert_eq!(authenticator.validate_session("secret"), Some(identity));
        authenticator.sign_out("secret");
        assert_eq!(authenticator.validate_session("secret"), None);
    }
}
