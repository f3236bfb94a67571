//! `seedsort control`: sends a command to the daemon that runs a line on this computer.

use std::path::PathBuf;

use seedsort_core::error::{ErrorKind, PathContext, Result};
use seedsort_runtime::StateDirectoryLookup;
use seedsort_server::integration::control_socket;
use seedsort_supervisor::{Command, parse_recipe_number};

use super::GlobalOptions;
use super::control_action::ControlAction;

/// Arguments of `seedsort control`.
#[derive(clap::Args)]
pub struct ControlArgs {
    #[command(subcommand)]
    action: ControlAction,
    /// Configuration file that the daemon was started with
    #[arg(long, global = true, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
}

impl ControlArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let mut command = Command::from(self.action);
        // Send an absolute path, because the daemon has a different working directory.
        if let Command::Recipe { recipe } = &mut command
            && parse_recipe_number(recipe).is_none()
        {
            *recipe = recipe.canonicalize().with_read_context(recipe)?;
        }
        let StateDirectoryLookup { path, config_error } = StateDirectoryLookup::read(&self.config)?;
        match control_socket::send_command(&path, &command) {
            Ok(status) => options.print_result(&status),
            // The daemon may be running in a directory that `config_error` conceals.
            Err(error) if error.kind() == ErrorKind::Network => Err(config_error.unwrap_or(error)),
            Err(error) => Err(error),
        }
    }
}
