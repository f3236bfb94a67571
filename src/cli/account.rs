//! `seedsort account`: manages web interface accounts. A running daemon applies changes within 1 s.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use seedsort_core::error::{PathContext, Result, bail};
use seedsort_runtime::StateDirectoryLookup;
use seedsort_server::auth::accounts;
use seedsort_server::auth::accounts::{Accounts, Role};
use seedsort_server::integration::control_socket;
use seedsort_supervisor::Command;
use serde::Serialize;

use super::GlobalOptions;
use super::enum_parser::create_enum_parser;

/// Arguments of `seedsort account`.
#[derive(clap::Args)]
pub struct AccountArgs {
    #[command(subcommand)]
    action: AccountAction,
    /// Line configuration file
    #[arg(long, global = true, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
}

#[derive(clap::Subcommand)]
enum AccountAction {
    /// Show the accounts and their roles
    List,
    /// Add an account, or replace its password and role. The password is read from a prompt or from
    /// standard input
    Add {
        /// Account name
        name: String,
        /// Access level
        #[arg(long, value_parser = create_enum_parser::<Role>())]
        role: Role,
    },
    /// Remove an account, and end its sessions. Removing the last one opens the web interface to
    /// anyone on this computer
    Remove {
        /// Account name
        name: String,
    },
}

#[derive(Serialize)]
struct AccountList {
    accounts: BTreeMap<String, Role>,
}

impl AccountArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let state_directory = find_state_directory(&self.config)?;
        let account_store = match self.action {
            AccountAction::List => Accounts::load(&state_directory)?,
            AccountAction::Add { name, role } => add_account(&state_directory, &name, role)?,
            AccountAction::Remove { name } => remove_account(&state_directory, &name)?,
        };
        options.print_result(&AccountList {
            accounts: account_store
                .accounts
                .into_iter()
                .map(|(name, account)| (name, account.role))
                .collect(),
        })
    }
}

fn add_account(state_directory: &Path, name: &str, role: Role) -> Result<Accounts> {
    let name = Accounts::normalize_name(name);
    Accounts::validate_name(&name)?;
    let account = accounts::Account::new(role, &read_password()?)?;
    // Not `load`: adding an account is the way to recover from the loss of the file.
    let mut account_store = Accounts::read_file(state_directory)?;
    account_store.accounts.insert(name, account);
    account_store.save(state_directory)?;
    Ok(account_store)
}

fn remove_account(state_directory: &Path, name: &str) -> Result<Accounts> {
    let name = Accounts::normalize_name(name);
    let mut account_store = Accounts::load(state_directory)?;
    if account_store.accounts.remove(&name).is_none() {
        bail!(NotFound, "there is no account `{name}`", "see `seedsort account list`");
    }
    account_store.save(state_directory)?;
    Ok(account_store)
}

/// Returns the line's state directory. If an error in the file makes it uncertain, a running daemon
/// must confirm it, so that accounts are not saved where no daemon reads them.
fn find_state_directory(config_path: &Path) -> Result<PathBuf> {
    let StateDirectoryLookup { path, config_error } = StateDirectoryLookup::read(config_path)?;
    match config_error {
        Some(error) if control_socket::send_command(&path, &Command::Status).is_err() => Err(error),
        _ => Ok(path),
    }
}

fn read_password() -> Result<String> {
    let input_name = Path::new("standard input");
    if !io::stdin().is_terminal() {
        return io::stdin()
            .lines()
            .next()
            .unwrap_or(Ok(String::new()))
            .with_read_context(input_name);
    }
    let password = rpassword::prompt_password("Password: ").with_read_context(input_name)?;
    if rpassword::prompt_password("Again: ").with_read_context(input_name)? != password {
        bail!(InvalidArgument, "the two passwords differ", "try again");
    }
    Ok(password)
}

impl fmt::Display for AccountList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.accounts.is_empty() {
            writeln!(
                f,
                "There are no accounts, so the page is served only on loopback, and to anyone there."
            )?;
        }
        self.accounts.iter().try_for_each(|(name, role)| writeln!(f, "{name:<24} {role}"))
    }
}
