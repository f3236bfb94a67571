//! `seedsort init`: writes a commented `line.toml` template.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use seedsort_core::error::{Error, ErrorKind, PathContext, Result};
use seedsort_core::paths::get_parent_directory;
use seedsort_io::atomic_write::AtomicFile;
use serde::Serialize;

use super::{GlobalOptions, demo};

const TEMPLATE: &str = include_str!("../../deploy/line.toml.in");
const DEMO_RECIPE_PATH: &str = "recipes/demo";

/// Arguments of `seedsort init`.
#[derive(clap::Args)]
pub struct InitArgs {
    /// The file to write
    #[arg(long, value_name = "line.toml", default_value = "line.toml")]
    config: PathBuf,
    /// Camera type. With simulator, the file runs unmodified on the demo recipe
    #[arg(long, default_value = "simulator")]
    camera: CameraPreset,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum CameraPreset {
    Simulator,
    Fx17,
    Fx10,
    Generic,
}

#[derive(Serialize)]
struct InitReport {
    config: PathBuf,
    camera: CameraPreset,
}

impl InitArgs {
    pub(super) fn execute(self, options: &GlobalOptions) -> Result<()> {
        let Self { config: config_path, camera } = self;
        if config_path.symlink_metadata().is_ok() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                "it is there already",
                "give --config another name",
            )
            .at(config_path));
        }
        let directory = get_parent_directory(&config_path);
        std::fs::create_dir_all(directory).with_write_context(directory)?;
        let (mut file, mut atomic_file) = AtomicFile::create(&config_path, "--config", &[])?;
        file.write_all(render_template(camera, &config_path).as_bytes())
            .with_write_context(&config_path)?;
        if camera == CameraPreset::Simulator && !directory.join(DEMO_RECIPE_PATH).exists() {
            demo::save_recipe(&directory.join(DEMO_RECIPE_PATH))?;
        }
        atomic_file.publish()?;
        options.print_result(&InitReport { config: config_path, camera })
    }
}

/// Renders `TEMPLATE`. A line prefixed with `simulator:` or `real:` is included only for that kind
/// of camera.
fn render_template(camera: CameraPreset, config_path: &Path) -> String {
    let [included_prefix, excluded_prefix] = if camera == CameraPreset::Simulator {
        ["simulator:", "real:"]
    } else {
        ["real:", "simulator:"]
    };
    let lines = TEMPLATE.split_inclusive('\n').filter(|line| !line.starts_with(excluded_prefix));
    let text: String =
        lines.map(|line| line.strip_prefix(included_prefix).unwrap_or(line)).collect();
    // The systemd service cannot write under `/etc`.
    let is_for_service =
        std::path::absolute(config_path).is_ok_and(|path| path.starts_with("/etc"));
    let base_directory = Path::new(if is_for_service { "/var/lib/seedsort" } else { "" });
    let state =
        base_directory.join(config_path.with_extension("state").file_name().unwrap_or_default());
    let state = toml::Value::from(state.to_string_lossy().as_ref());
    let text = text.replace("PROFILE", &serde_json::json!(camera).to_string());
    text.replace("STATE", &format!("state = {state}"))
}

impl fmt::Display for InitReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config_path = self.config.display();
        match self.camera {
            CameraPreset::Simulator => writeln!(
                f,
                "Wrote {config_path}. Run it, and start it from another terminal:\n  \
                 seedsort run --config {config_path}\n  seedsort control start --config {config_path}"
            ),
            _ => {
                writeln!(f, "Wrote {config_path}. Its comments give the steps, numbered in order.")
            }
        }
    }
}
