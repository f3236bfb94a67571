//! The systemd service: unit file, notifications, thread priorities and Debian package.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::daemon::{Process, wait_until};
use crate::support::{TestWorkspace, external_tools, parse_json_output, to_number};

const BINARY: &str = env!("CARGO_BIN_EXE_seedsort");

fn run_successfully(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let output_text =
        String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{output_text}");
    output_text.into_owned()
}

#[test]
fn systemd_analyze_accepts_the_unit_file() {
    let Some(analyze) = external_tools::get_tool_path("PEER_SYSTEMD_ANALYZE") else { return };
    let workspace = TestWorkspace::new();
    let unit = include_str!("../../deploy/seedsort@.service");
    workspace.write("seedsort@.service", unit.replace("/usr/bin/seedsort", BINARY));
    let mut verify = Command::new(analyze);
    verify.args(["verify", "--man=no", "--recursive-errors=no"]);
    assert_eq!(run_successfully(verify.arg(workspace.path("seedsort@line.service"))), "");
}

#[test]
fn the_udev_rule_sorts_after_the_rule_that_sets_the_serial_number() {
    let deploy_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy");
    let mut names: Vec<_> = fs::read_dir(deploy_directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.retain(|name| name.ends_with(".rules"));
    let [name] = names.as_slice() else { panic!("{names:?}") };
    // udev applies the files of all its directories in the lexical order of their names.
    assert!(name.as_str() > "60-serial.rules", "{name}");
    assert!(include_str!("../../deploy/package").contains(name));
    assert!(include_str!("../../docs/deploy.md").contains(name));
}

#[test]
fn an_upgrade_renames_the_installed_udev_rule_without_overwriting() {
    let workspace = TestWorkspace::new();
    // Stubs for the commands that would modify the host.
    for command in ["systemd-sysusers", "systemd-tmpfiles"] {
        workspace.write(&format!("bin/{command}"), "#!/bin/sh\n");
        let permissions = fs::Permissions::from_mode(0o755);
        fs::set_permissions(workspace.path(&format!("bin/{command}")), permissions).unwrap();
    }
    let run_postinst = || {
        run_successfully(
            Command::new("/bin/sh")
                .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/debian/postinst"))
                .args(["configure", "0.7.0"])
                .env("DPKG_ROOT", workspace.path("root"))
                .env("PATH", format!("{}:/usr/bin:/bin", workspace.path("bin").display())),
        )
    };
    assert_eq!(run_postinst(), "");
    let rules_directory = "root/etc/udev/rules.d";
    workspace.write(&format!("{rules_directory}/60-seedsort.rules"), "first adapter");
    run_postinst();
    assert_eq!(workspace.list_directory(rules_directory), ["99-seedsort.rules"]);
    workspace.write(&format!("{rules_directory}/60-seedsort.rules"), "second adapter");
    run_postinst();
    assert_eq!(workspace.read(&format!("{rules_directory}/99-seedsort.rules")), "first adapter");
}

#[test]
fn the_daemon_notifies_systemd_of_readiness_state_and_watchdog() {
    let workspace = TestWorkspace::with_simulator("");
    let manager = UnixDatagram::bind(workspace.path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let mut run = workspace.build_command("WATCHDOG_USEC=400000 run --config line.toml");
    run.env("NOTIFY_SOCKET", workspace.path("notify")).stdout(Stdio::null()).stderr(Stdio::null());
    let _process = Process(run.spawn().unwrap());
    let receive_notification = || {
        let mut bytes = [0; 1024];
        let length = manager.recv(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    };
    assert_eq!(receive_notification(), "WATCHDOG=1\nREADY=1\nSTATUS=Stopped\n");
    assert_eq!(receive_notification(), "WATCHDOG=1\n");
    workspace.run_json("control abort");
    wait_until("the new state", || {
        receive_notification().contains("STATUS=Aborted: the line was aborted")
    });
}

#[test]
fn the_systemd_watchdog_is_notified_only_while_the_control_clock_advances() {
    let (status, receiver) = tokio::sync::watch::channel(seedsort_supervisor::Status::default());
    let mut notifier = seedsort_server::integration::systemd::SystemdNotifier::new(receiver);
    assert_eq!(notifier.poll_notification(), None, "the control loop has not started");
    status.send_modify(|status| status.seconds = 1.0);
    assert!(notifier.poll_notification().unwrap().contains("READY=1"));
    status.send_modify(|status| status.reject_rate = 0.5);
    assert_eq!(
        notifier.poll_notification(),
        None,
        "the status changed, but `seconds` did not advance"
    );
    status.send_modify(|status| status.seconds = 2.0);
    assert_eq!(notifier.poll_notification().unwrap(), "WATCHDOG=1");
}

#[test]
fn only_latency_critical_threads_are_pinned_with_realtime_priority() {
    let core =
        (0..).find(|&core| rustix::thread::sched_getaffinity(None).unwrap().is_set(core)).unwrap();
    let workspace = TestWorkspace::with_simulator(&format!(
        "start = 'auto'\nrealtime = {{priority = 2, cores = [{core}]}}"
    ));
    let daemon = workspace.start_daemon();
    daemon.wait_for_status("lines", |status| to_number(&status["total"]["lines"]) > 0.0);
    let pid = daemon.process.0.id();
    // For each thread: its name, whether it is pinned to `core`, and its real-time priority.
    let mut threads: Vec<_> = fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .filter_map(|task| {
            let path = task.ok()?.path();
            let read = |name| fs::read_to_string(path.join(name)).ok();
            let is_pinned = read("status")?.contains(&format!("Cpus_allowed_list:\t{core}\n"));
            let priority =
                read("stat")?.rsplit_once(") ")?.1.split(' ').nth(37)?.parse::<u8>().ok()?;
            let name = if path.ends_with(pid.to_string()) { "core".into() } else { read("comm")? };
            Some((name.trim().to_owned(), is_pinned, priority))
        })
        .collect();
    threads.sort();
    daemon.terminate();
    let is_permitted = !workspace.read("log").contains("not permitted");
    if !is_permitted {
        external_tools::report_skipped::<()>(
            "the priority check, since real-time priority is not permitted",
        );
    }
    let has_other_cores = std::thread::available_parallelism().unwrap().get() > 1;
    threads.retain(|&(_, is_pinned, priority)| priority > 0 || is_pinned && has_other_cores);
    let expected = [("camera", 2), ("core", 2), ("model", 1)]
        .map(|(name, priority)| (name.to_owned(), true, priority * u8::from(is_permitted)));
    assert!(threads == expected || !has_other_cores && !is_permitted, "{threads:?}");
}

#[test]
#[ignore = "builds the Debian package: .ci/full runs it"]
fn the_packaged_binary_runs_demo_init_and_check() {
    if external_tools::get_tool_path("PEER_SYSTEMD_ANALYZE").is_none() {
        return;
    }
    let workspace = TestWorkspace::new();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/package");
    run_successfully(Command::new(script).arg(BINARY).arg(workspace.path("")));
    let package = workspace.path(&workspace.list_directory("")[0]);
    run_successfully(
        Command::new("dpkg-deb").arg("--extract").arg(package).arg(workspace.path("root")),
    );
    for file in [
        "man/man1/seedsort-commission.1.gz",
        "bash-completion/completions/seedsort",
        "doc/seedsort/examples/99-seedsort.rules",
    ] {
        assert!(workspace.path(&format!("root/usr/share/{file}")).metadata().unwrap().len() > 100);
    }
    let run_installed = |arguments: &str| {
        let mut command = Command::new(workspace.path("root/usr/bin/seedsort"));
        parse_json_output(
            &command
                .args(arguments.split(' '))
                .arg("--json")
                .current_dir(workspace.path(""))
                .output()
                .unwrap(),
        )
    };
    assert!(to_number(&run_installed("demo --fast --seconds 2")["kernels"]) > 100.0);
    run_installed("init");
    assert_eq!(run_installed("check --config line.toml")["ok"], true);
}
