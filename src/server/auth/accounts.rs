//! `accounts.toml` in the state directory: account names, password hashes and roles.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use seedsort_core::error::{
    Error, ErrorKind, PathContext, Result, bail, check_format_version, check_range,
};
use seedsort_core::limits;
use seedsort_io::atomic_write::replace_private_file;
use seedsort_io::read_text;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "accounts.toml";
/// An empty file that records that the line has had accounts, so that their loss is detected after
/// a restart.
const MARKER_FILE: &str = "accounts.required";
const FORMAT_VERSION: u32 = 1;

/// Access level. Each role includes the permissions of the roles before it.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::VariantArray,
    strum::IntoStaticStr,
    strum::EnumMessage,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    /// May read the status and the history.
    Viewer,
    /// May also issue production commands.
    Operator,
    /// May also run maintenance commands and tests, and train recipes.
    Engineer,
}

/// The role and password hash of one user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The account's access level.
    pub role: Role,
    /// Argon2id hash in PHC format, which includes the salt and the cost parameters.
    hash: String,
}

/// The contents of `accounts.toml`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Accounts {
    format: u32,
    /// Set when the last account is removed deliberately. It has no effect while accounts exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    allow_anonymous: bool,
    /// Keyed by normalised account name.
    #[serde(default)]
    pub accounts: BTreeMap<String, Account>,
}

impl Account {
    /// Hashes `password`. Fails if its length is out of range.
    pub fn new(role: Role, password: &str) -> Result<Self> {
        let min_length = limits::MIN_PASSWORD_LENGTH;
        let max_length = limits::MAX_PASSWORD_LENGTH;
        check_range("the password's length", password.chars().count(), min_length, max_length)?;
        let hash = Argon2::default().hash_password(password.as_bytes());
        Ok(Self {
            role,
            hash: hash
                .map_err(|cause| {
                    Error::from_source(
                        ErrorKind::Io,
                        "the password cannot be hashed",
                        cause,
                        "try again",
                    )
                })?
                .to_string(),
        })
    }

    /// Returns whether `password` matches the hash. Argon2 is deliberately slow.
    pub(crate) fn verify_password(&self, password: &str) -> bool {
        PasswordHash::new(&self.hash)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    }
}

impl Accounts {
    /// Creates a set with no accounts.
    pub(crate) fn empty() -> Self {
        Self { format: FORMAT_VERSION, allow_anonymous: false, accounts: BTreeMap::new() }
    }

    /// Loads the accounts. Fails if the line has had accounts, and the file is missing or has none.
    pub fn load(state_directory: &Path) -> Result<Self> {
        let accounts = Self::read_file(state_directory)?;
        let marker_path = state_directory.join(MARKER_FILE);
        if accounts.is_unconfigured() && marker_path.try_exists().with_read_context(&marker_path)? {
            return Err(Self::build_loss_error(state_directory));
        }
        Ok(accounts)
    }

    /// Returns whether there is no account and no record that the last was removed deliberately.
    pub(super) fn is_unconfigured(&self) -> bool {
        self.accounts.is_empty() && !self.allow_anonymous
    }

    pub(super) fn build_loss_error(state_directory: &Path) -> Error {
        Error::new(
            ErrorKind::Storage,
            "this line had accounts, and the file is now missing or has none",
            "restore it, or add an account with `seedsort account add NAME --role engineer`",
        )
        .at(state_directory.join(FILE_NAME))
    }

    /// Creates the marker file if there are accounts.
    pub(super) fn write_marker(&self, state_directory: &Path) -> Result<()> {
        let path = state_directory.join(MARKER_FILE);
        if self.accounts.is_empty() || path.exists() {
            return Ok(());
        }
        fs::write(&path, "").with_write_context(&path)
    }

    /// Reads the file, treating a missing file as no accounts. Use `load` for access decisions.
    pub fn read_file(state_directory: &Path) -> Result<Self> {
        let path = state_directory.join(FILE_NAME);
        if !path.try_exists().with_read_context(&path)? {
            return Ok(Self::empty());
        }
        // The parser's full message would quote the file, including the password hashes.
        let to_error = |cause: toml::de::Error| {
            Error::new(
                ErrorKind::Storage,
                format!("it is damaged: {}", cause.message()),
                "restore it; or delete it, and add the accounts again",
            )
            .at(&path)
        };
        let accounts: Self =
            toml::from_str(&read_text(&path, limits::MAX_CONFIG_BYTES)?).map_err(to_error)?;
        check_format_version(accounts.format, FORMAT_VERSION).map_err(|error| error.at(&path))?;
        Ok(accounts)
    }

    /// Trims `name` and converts it to lower case, because phone keyboards capitalise input.
    pub fn normalize_name(name: &str) -> String {
        name.trim().to_lowercase()
    }

    /// Fails if `name` is empty, too long, or has characters other than alphanumerics and `._-@`.
    pub fn validate_name(name: &str) -> Result<()> {
        check_range("the length of the name in bytes", name.len(), 1, limits::MAX_NAME_BYTES)?;
        if !name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c)) {
            bail!(
                InvalidArgument,
                "`{name}` cannot be an account's name",
                "use letters, digits and . _ - @"
            );
        }
        Ok(())
    }

    /// Writes the file atomically, with mode 0600 and the owner of `state_directory`, even when run
    /// as root. Saving an empty set enables anonymous access.
    pub fn save(&self, state_directory: &Path) -> Result<()> {
        let path = state_directory.join(FILE_NAME);
        let text =
            toml::to_string(&Self { allow_anonymous: self.accounts.is_empty(), ..self.clone() })
                .with_write_context(&path)?;
        fs::create_dir_all(state_directory).with_write_context(&path)?;
        replace_private_file(&path, text.as_bytes())?;
        self.write_marker(state_directory)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
