//! A second seedsort cannot use the valves or the camera of a running one.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::support::TestWorkspace;
use crate::support::belt::{LINE_TOML, create_two_kernel_belt};
use crate::support::camera::{self, FakeCamera, enter_network_namespace};
use crate::support::daemon::Qemu;

/// Acknowledges each Write Multiple Coils request, for any unit identifier.
fn serve_coil_writes(mut stream: TcpStream) -> std::io::Result<()> {
    loop {
        let mut header = [0; 6];
        stream.read_exact(&mut header)?;
        let mut body = vec![0; header[5].into()];
        stream.read_exact(&mut body)?;
        stream.write_all(&[&header[..5], &[6], &body[..6]].concat())?;
    }
}

/// Returns the server's port and its count of accepted connections.
fn start_coil_server() -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let connection_count = Arc::new(AtomicUsize::new(0));
    let counter = connection_count.clone();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            counter.fetch_add(1, Ordering::SeqCst);
            thread::spawn(move || serve_coil_writes(stream));
        }
    });
    (port, connection_count)
}

/// The belt speed of 1 mm/s meets the latency budget with any link, even on a loaded machine.
fn write_line(workspace: &TestWorkspace, file_name: &str, ejector_keys: &str) {
    let text = LINE_TOML
        .replace("start = \"auto\"", "")
        .replace("speed_mm_s = 500", "speed_mm_s = 1")
        .replace("kind = \"simulator\"", &format!("{ejector_keys}\nwatchdog_ms = 20000"));
    workspace.write(file_name, text);
}

#[test]
fn coils_are_claimed_under_any_tmpdir_address_and_overlap() {
    let workspace = create_two_kernel_belt().to_workspace();
    let (port, connection_count) = start_coil_server();
    let write_coil_line = |file_name, host: &str, keys: &str| {
        let keys = format!("kind = 'modbus-coils'\naddress = '{host}:{port}'\n{keys}");
        write_line(&workspace, file_name, &keys);
    };
    write_coil_line("line.toml", "127.0.0.1", "first_signal_coil = 16");
    let daemon = workspace.start_daemon();
    let initial_count = connection_count.load(Ordering::SeqCst);
    workspace.write("private-tmp/empty", "");
    for (host, keys) in [
        ("127.0.0.1", ""),
        ("localhost", ""),
        ("[::ffff:127.0.0.1]", ""),
        ("127.0.0.1", "first_coil = 3"),
        ("127.0.0.1", "first_coil = 18"),
        ("127.0.0.1", "first_coil = 4\nfirst_signal_coil = 14"),
        ("127.0.0.1", "unit = 255"),
    ] {
        write_coil_line("other.toml", host, keys);
        for command in ["check", "run"] {
            workspace.assert_fails(
                &format!("TMPDIR=private-tmp {command} --config other.toml"),
                &["another seedsort is using these valves"],
            );
        }
    }
    workspace.assert_fails(
        "TMPDIR=private-tmp SEEDSORT_CAMERA__KIND=simulator commission valves --config other.toml",
        &["another seedsort is using these valves"],
    );
    assert_eq!(connection_count.load(Ordering::SeqCst), initial_count);

    for keys in ["first_coil = 4\nfirst_signal_coil = 19", "unit = 2"] {
        write_coil_line("other.toml", "127.0.0.1", keys);
        assert_eq!(workspace.run_json("check --config other.toml")["ok"], true, "{keys}");
    }
    // SIGKILL leaves no stale claim.
    drop(daemon);
    assert_eq!(workspace.run_json("check --config line.toml")["ok"], true);
}

#[test]
fn a_serial_port_is_claimed_through_any_path_and_protocol() {
    let workspace = create_two_kernel_belt().to_workspace();
    let Some(qemu) = Qemu::start(&workspace) else { return };
    let keys = format!("kind = 'serial'\ndevice_valves = 32\naddress = {:?}", qemu.port);
    write_line(&workspace, "line.toml", &keys);
    let _daemon = workspace.start_daemon();
    workspace.create_symlink("port", &qemu.port);
    workspace.write("private-tmp/empty", "");
    for kind in ["serial", "modbus-queue", "modbus-coils"] {
        write_line(&workspace, "other.toml", &format!("kind = '{kind}'\naddress = './port'"));
        workspace.assert_fails(
            "TMPDIR=private-tmp check --config other.toml",
            &["another seedsort is using these valves"],
        );
    }
}

#[test]
fn a_camera_claimed_by_address_is_also_claimed_by_serial_number() {
    let Some(program) = enter_network_namespace() else { return };
    let workspace = create_two_kernel_belt().to_workspace();
    let line = camera::build_line_config("recipe", 100, 4);
    workspace.write("line.toml", &line);
    workspace.write("other.toml", line.replace("address = '127.0.0.1'", "serial = 'S1'"));
    let _camera = FakeCamera::start(&program, &workspace, "S1");
    let _daemon = workspace.start_daemon();
    for command in ["check", "run", "calibrate", "commission view"] {
        workspace.assert_fails(
            &format!("{command} --config other.toml"),
            &["another seedsort is using this camera"],
        );
    }
}
