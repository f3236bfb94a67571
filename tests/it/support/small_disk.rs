//! A small tmpfs in a private mount namespace, which outlives each daemon that uses it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::daemon::{Process, wait_until};
use super::{TestWorkspace, external_tools};

pub struct SmallDisk {
    namespace_holder: Process,
    /// The mount point, as processes outside the namespace reach it.
    pub path: PathBuf,
}

impl SmallDisk {
    /// Mounts 8 MB on `disk` in `workspace`. Returns `None` if user namespaces are unavailable.
    pub fn mount(workspace: &TestWorkspace) -> Option<Self> {
        let script =
            "mkdir disk && mount -t tmpfs -o size=8m none disk && echo mounted && exec cat";
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", script]).current_dir(workspace.path(""));
        let Ok(child) = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn() else {
            return external_tools::report_skipped("unshare is not installed");
        };
        let mut namespace_holder = Process(child);
        if BufReader::new(namespace_holder.0.stdout.take().unwrap()).lines().next().is_none() {
            return external_tools::report_skipped("no tmpfs can be mounted in a user namespace");
        }
        let path = format!("/proc/{}/cwd/disk", namespace_holder.0.id()).into();
        Some(Self { namespace_holder, path })
    }

    /// Allocates every free block, including any that was released since the last call.
    pub fn fill(&self) {
        let mut filler =
            fs::File::options().create(true).append(true).open(self.path.join("filler")).unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path.join("filler")).unwrap();
    }

    /// Runs seedsort in the namespace, because SQLite resolves `/proc/PID/cwd` to the wrong mount.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.namespace_holder.0.id()));
        command.args(["--user", "--mount", "--preserve-credentials", "--wd"]);
        command.arg(env!("CARGO_BIN_EXE_seedsort")).args(arguments.split(' '));
        command
    }

    pub fn spawn_daemon(&self, workspace: &TestWorkspace) -> Process {
        let mut command = self.build_command("run --config line.toml");
        command.stdout(Stdio::null()).stderr(fs::File::create(workspace.path("log")).unwrap());
        Process(command.spawn().unwrap())
    }

    pub fn wait_until_contains(&self, name: &str, text: &str) {
        wait_until(text, || {
            fs::read_to_string(self.path.join(name)).is_ok_and(|json| json.contains(text))
        });
    }
}
