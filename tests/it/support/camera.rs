//! Aravis's fake camera, in a network namespace whose only interface is `lo`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use seedsort_io::envi::{EnviReader, ReferenceKind, find_reference};

use super::daemon::Process;
use super::{TestWorkspace, external_tools};

const IN_NAMESPACE_VARIABLE: &str = "IN_OWN_NETWORK";

/// Reruns the calling test or benchmark in a new network namespace, because discovery broadcasts.
/// Returns the fake camera's executable inside the namespace, and `None` outside it.
pub fn enter_network_namespace() -> Option<PathBuf> {
    let program = external_tools::get_tool_path("PEER_CAMERA")?;
    if env::var_os(IN_NAMESPACE_VARIABLE).is_some() {
        return Some(program);
    }
    let unshare = |script: &str| {
        let mut command = Command::new("unshare");
        let script = format!("PATH=$PATH:/usr/sbin ip link set lo up mtu 9000 && {script}");
        command.args(["--map-root-user", "--net", "sh", "-c", &script]);
        command
    };
    if !unshare("true").output().is_ok_and(|output| output.status.success()) {
        return external_tools::report_skipped("a network namespace cannot be made");
    }
    let mut rerun_command = unshare("exec \"$0\" \"$@\"");
    rerun_command.arg(env::current_exe().unwrap()).env(IN_NAMESPACE_VARIABLE, "1");
    let test_name = thread::current().name().unwrap().to_owned();
    let output = rerun_command
        .args([&test_name, "--exact", "--include-ignored", "--nocapture"])
        .output()
        .unwrap();
    let output_text =
        String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !output_text.contains("running 0 tests"), "{output_text}");
    println!("{output_text}");
    output_text.lines().filter_map(|line| line.split_once("SKIPPED ")).for_each(|(_, reason)| {
        external_tools::report_skipped::<()>(reason);
    });
    None
}

/// The process built from `fake_camera.c`. It is killed on drop.
pub struct FakeCamera {
    process: Process,
    responses: BufReader<ChildStdout>,
}

impl FakeCamera {
    /// Starts a camera that replays the workspace's `lot`, and logs each frame and each dropped
    /// packet to `camera.log`.
    pub fn start(program: &Path, workspace: &TestWorkspace, serial: &str) -> Self {
        if !workspace.path("epoch").exists() {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
            workspace.write("epoch", now.as_micros().to_string());
        }
        let lot = EnviReader::open(&workspace.path("lot")).unwrap();
        let wavelengths: Vec<_> =
            lot.require_wavelengths().unwrap().iter().map(|nm| nm.0.to_string()).collect();
        workspace.write("wavelengths.txt", wavelengths.join("\t3.5\r\n"));
        let references = [ReferenceKind::White, ReferenceKind::Dark].map(|reference| {
            let mut reader =
                EnviReader::from_files(find_reference(lot.files(), reference).unwrap()).unwrap();
            let counts = reader
                .compute_mean_line(|| ())
                .unwrap()
                .mapv(|mean| az::cast::<f64, u16>(mean.round()));
            workspace.write(reference.name(), bytemuck::cast_slice(counts.as_slice().unwrap()));
            workspace.path(reference.name())
        });
        let mut command = Command::new(program);
        command
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers/fake_camera.xml"))
            .args([serial, &lot.header().sample_count.to_string(), &wavelengths.len().to_string()])
            .arg(&lot.files().data)
            .args(references)
            .arg(workspace.read("epoch"))
            .env("ARV_DEBUG", "stream-thread:2")
            .stderr(fs::File::create(workspace.path("camera.log")).unwrap());
        let mut process =
            Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut camera =
            Self { responses: BufReader::new(process.0.stdout.take().unwrap()), process };
        camera.send_command("empty");
        camera
    }

    /// Sends `command`, and returns the number of frames generated so far.
    pub fn send_command(&mut self, command: &str) -> u64 {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{command}").unwrap();
        let mut response = String::new();
        self.responses.read_line(&mut response).unwrap();
        response.trim().parse().expect("the fake camera has exited")
    }

    /// Acquires the dark and white references with `seedsort calibrate`.
    pub fn calibrate(&mut self, workspace: &TestWorkspace) {
        self.send_command("white");
        assert!(workspace.run_json("calibrate")["lacking"].is_null());
        self.send_command("empty");
    }
}

/// Builds a `line.toml` for the fake camera, with 1 mm per line and 1 s from camera to nozzles.
/// The ejector is simulated, which requires `dry_run`.
pub fn build_line_config(recipe: &str, lines_per_second: u32, valve_count: u32) -> String {
    format!(
        "recipe = '{recipe}'\ndry_run = true\n\
         [camera]\nkind = 'gige'\nprofile = 'fx17'\naddress = '127.0.0.1'\n\
         wavelengths = 'wavelengths.txt'\nexposure_ms = 0.2\nlines_per_second = {lines_per_second}\n\
         [belt]\nspeed_mm_s = {lines_per_second}\npixel_mm = 1\nfeeder_to_camera_mm = 0\n\
         camera_to_nozzles_mm = {lines_per_second}\n\
         [ejector]\nkind = 'simulator'\nvalves = {valve_count}\n\
         [interlocks]\nbelt_running = true\n"
    )
}
