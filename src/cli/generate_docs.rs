//! `seedsort completions` and `seedsort man`, both generated from the clap definitions.

use std::fs;
use std::path::PathBuf;

use seedsort_core::error::{PathContext, Result};

use super::output::write_stdout;

/// Arguments of `seedsort completions`.
#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// Shell to generate the script for
    shell: clap_complete::Shell,
}

/// Arguments of `seedsort man`.
#[derive(clap::Args)]
pub struct ManArgs {
    /// Output directory, such as ~/.local/share/man/man1
    out: PathBuf,
}

impl CompletionsArgs {
    pub(super) fn execute(self, mut syntax: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut syntax, "seedsort", &mut script);
        write_stdout(&script)
    }
}

impl ManArgs {
    pub(super) fn execute(self, syntax: clap::Command) -> Result<()> {
        fs::create_dir_all(&self.out)
            .and_then(|()| clap_mangen::generate_to(syntax, &self.out))
            .with_write_context(&self.out)
    }
}
