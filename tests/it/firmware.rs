//! The firmware under QEMU, connected to the daemon by a serial link.

use std::thread::sleep;
use std::time::Duration;

use crate::support::belt::{BAD_SPECTRUM, SyntheticBelt};
use crate::support::daemon::{Qemu, wait_until};
use crate::support::{TestWorkspace, to_number};

/// QEMU's UART takes about 20 ms for a full poll, which can be too slow for the default of 80 ms.
const WATCHDOG: &str = "ejector.watchdog_ms = 99";

/// The belt runs at 100 mm/s, with a 16 mm bad kernel under valve 2 every 20 mm.
fn start_firmware_line(keys: &str) -> Option<(TestWorkspace, Qemu)> {
    let workspace =
        SyntheticBelt::new(20, 40).with_rectangle(2..18, 22..28, BAD_SPECTRUM).to_workspace();
    let qemu = Qemu::start(&workspace)?;
    workspace.write(
        "line.toml",
        format!(
            "recipe = 'recipe'\ncamera = {{kind = 'capture', path = 'lot', lines_per_second = 100, repeat = 100000}}\n\
             interlocks = {{air_pressure = true, belt_running = true, lamp = true, bin_full = true}}\n\
             belt.speed_mm_s = 100\nbelt.pixel_mm = 1\nbelt.kernel_mm = 20\nbelt.camera_to_nozzles_mm = 80\n\
             ejector.kind = 'serial'\nejector.address = {:?}\nejector.valves = 4\nejector.device_valves = 32\n{keys}",
            qemu.port
        ),
    );
    Some((workspace, qemu))
}

#[test]
fn the_firmware_responds_and_opens_the_tested_valve() {
    let Some((workspace, qemu)) = start_firmware_line("ejector.watchdog_ms = 20000") else {
        return;
    };
    // This distance and speed meet the latency budget even on a loaded machine.
    workspace.edit("line.toml", "nozzles_mm = 80", "nozzles_mm = 80000");
    workspace.edit("line.toml", "speed_mm_s = 100", "speed_mm_s = 1");
    workspace
        .write("whole.toml", workspace.read("line.toml").replace("ejector.device_valves = 32", ""));
    for valve_count in [16, 33] {
        let command = format!("SEEDSORT_EJECTOR__VALVES={valve_count} check --config whole.toml");
        workspace.assert_fails(&command, &["has 32 valves"]);
    }
    let daemon = workspace.start_daemon();
    daemon.wait_for_status("the inputs", |status| status["inputs"] == 31);
    workspace.run_json("control maintenance on");
    workspace.run_json("control valve 3 --ms 1000");
    wait_until("the valve", || qemu.read_pin_changes().len() == 2);
    assert!(
        qemu.read_pin_changes()
            .iter()
            .map(|pins| (pins.valves, pins.feed))
            .eq([(8, false), (0, false)])
    );
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn outputs_turn_off_within_100_ms_of_sigkill_and_stay_off_after_a_restart() {
    // The emulated encoder produces 20,000 counts per second.
    for tracking in ["", "belt.encoder.counts_per_mm = 200"] {
        let Some((workspace, qemu)) = start_firmware_line(&format!("{WATCHDOG}\n{tracking}"))
        else {
            return;
        };
        let daemon = workspace.start_daemon();
        workspace.run_json("control start");
        let status = daemon
            .wait_for_status("blasts", |status| to_number(&status["total"]["rejected"]) >= 8.0);
        assert!(status["total"]["missed"] == 0 && status["product_ok"] == true, "{status}");
        let sample_count = qemu.read_pin_changes().len();
        wait_until("a valve to open", || {
            qemu.read_pin_changes()[sample_count..].last().is_some_and(|pins| pins.valves != 0)
        });
        drop(daemon);
        sleep(Duration::from_millis(300));

        let pins = qemu.read_pin_changes();
        let [.., before, last] = pins[..] else { panic!("{pins:?}") };
        let after_us = last.time_us.wrapping_sub(last.request_us);
        println!("all off {after_us} us after the last request");
        assert!(before.valves == 4 && before.feed && before.product_ok, "{before:?}");
        assert!(
            last.valves == 0 && !last.feed && !last.product_ok && after_us < 100_000,
            "{last:?}"
        );
        let mut blast_durations_us: Vec<_> = pins
            .windows(2)
            .filter(|pair| pair[0].valves == 4 && pair[1].valves == 0)
            .map(|pair| pair[1].time_us - pair[0].time_us)
            .collect();
        blast_durations_us.sort();
        assert!(
            blast_durations_us[blast_durations_us.len() / 2].abs_diff(160_000) < 2_000,
            "{blast_durations_us:?}"
        );

        let daemon = workspace.start_daemon();
        sleep(Duration::from_millis(1500));
        assert_eq!(
            (
                workspace.run_json("control status")["notice"]["code"].as_str(),
                qemu.read_pin_changes().len()
            ),
            (Some("unclean_exit"), pins.len())
        );
        assert_eq!(daemon.terminate()["kernels"], 0);
    }
}

#[test]
#[ignore = "real clock: .ci/full runs it"]
fn a_board_reconnects_after_its_serial_port_changes() {
    let Some((workspace, qemu)) = start_firmware_line(&format!("{WATCHDOG}\nstart = 'auto'"))
    else {
        return;
    };
    workspace.create_symlink("port", &qemu.port);
    workspace.edit("line.toml", qemu.port.to_str().unwrap(), "./port");
    let daemon = workspace.start_daemon();
    daemon.wait_for_status("blasts", |status| status["total"]["rejected"] != 0);
    std::fs::remove_file(workspace.path("port")).unwrap();
    drop(qemu);
    let status = daemon.wait_for_status("a fault", |status| status["notice"]["code"] == "link");
    assert!(status["total"]["missed"] != 0 && status["total"]["unsorted_mm"] != 0.0, "{status}");
    let qemu = Qemu::start(&workspace).unwrap();
    workspace.create_symlink("port", &qemu.port);
    daemon.wait_for_status("the link", |status| status["trouble"].is_null());
    sleep(Duration::from_millis(500));
    assert!(qemu.read_pin_changes().is_empty());
    workspace.run_json("control clear");
    workspace.run_json("control start");
    wait_until("a blast", || qemu.read_pin_changes().iter().any(|pins| pins.valves == 4));
}
