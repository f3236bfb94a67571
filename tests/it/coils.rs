//! Modbus coils: the scheduler in virtual time, and the link against working and faulty devices.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use firmware_interface::DutyLimit;
use seedsort_core::sorting::{Blast, BlastId, Motion};
use seedsort_core::units::{HostTime, Position};
use seedsort_devices::ejector::OutputCommand;
use seedsort_devices::ejector::coils::CoilScheduler;
use seedsort_supervisor::EjectorSetpoint;

use crate::support::belt::create_two_kernel_belt;
use crate::support::external_tools::{self, ValveServer};

const MOTION: Motion = Motion { time: HostTime::ZERO, position: Position(0.0), speed_mm_s: 1000.0 };

fn time_from_ms(ms: f64) -> HostTime {
    HostTime::from_seconds(ms / 1e3)
}

/// The belt moves 1 mm per ms, and a write takes 5 ms. Each blast is
/// `(valve, [open, last_chance, close])`.
fn create_scheduler(blasts: &[(usize, [f64; 3])]) -> CoilScheduler {
    let mut scheduler =
        CoilScheduler::new(2, Duration::from_millis(5), DutyLimit { permille: 500, burst_ms: 200 });
    for (id, &(valve, positions_mm)) in (0..).zip(blasts) {
        let [open, last_chance, close] = positions_mm.map(Position);
        scheduler.enqueue_blast(Blast {
            id: BlastId(id),
            valves: valve..valve + 1,
            open,
            latest_open: last_chance,
            close,
            offset_s: 0.0,
        });
    }
    scheduler
}

/// Returns the coil values of one write, and `fired` for each blast that the write reports.
fn simulate_write(
    scheduler: &mut CoilScheduler,
    start_ms: f64,
    end_ms: f64,
) -> (Vec<bool>, Vec<bool>) {
    let setpoint = EjectorSetpoint {
        output_command: OutputCommand { air: true, ..OutputCommand::default() },
        motion: MOTION,
        issued_at: time_from_ms(start_ms),
    };
    let (coils, mut fired) =
        (scheduler.begin_write(&setpoint, time_from_ms(start_ms)).to_vec(), Vec::new());
    scheduler.end_write(time_from_ms(end_ms), |report| fired.push(report.fired));
    (coils, fired)
}

#[test]
fn overlapping_blasts_keep_their_valve_open() {
    let mut scheduler = create_scheduler(&[(0, [100.0, 120.0, 140.0]), (0, [130.0, 150.0, 170.0])]);
    for (ms, open, fired) in [
        (95.0, true, vec![]),
        (125.0, true, vec![]),
        (135.0, true, vec![true]),
        (165.0, false, vec![true]),
    ] {
        assert_eq!(scheduler.get_next_write_time(MOTION), time_from_ms(ms));
        assert_eq!(simulate_write(&mut scheduler, ms, ms + 5.0), (vec![open, false], fired));
    }
    assert_eq!(scheduler.get_next_write_time(MOTION), HostTime::NEVER);
}

#[test]
fn an_expired_blast_is_dropped_and_does_not_block_a_valid_one() {
    let mut scheduler = create_scheduler(&[(0, [100.0, 120.0, 140.0]), (1, [110.0, 130.0, 150.0])]);
    assert_eq!(simulate_write(&mut scheduler, 116.0, 121.0), (vec![false, true], vec![false]));
    assert_eq!(simulate_write(&mut scheduler, 145.0, 150.0), (vec![false, false], vec![true]));
}

#[test]
fn a_late_acknowledgement_does_not_confirm_a_blast() {
    let mut scheduler = create_scheduler(&[(0, [100.0, 120.0, 140.0])]);
    simulate_write(&mut scheduler, 95.0, 121.0);
    assert_eq!(simulate_write(&mut scheduler, 135.0, 140.0).1, [false]);
}

#[test]
fn a_link_failure_reports_every_pending_blast_as_not_fired() {
    let mut scheduler = create_scheduler(&[(0, [100.0, 120.0, 140.0]), (1, [300.0, 320.0, 340.0])]);
    simulate_write(&mut scheduler, 95.0, 100.0);
    let mut reports = Vec::new();
    scheduler.interrupt(time_from_ms(110.0), |report| reports.push((report.blast, report.fired)));
    assert_eq!(reports, [(BlastId(0), false), (BlastId(1), false)]);
    assert_eq!(simulate_write(&mut scheduler, 295.0, 300.0).0, [false, false]);
}

#[test]
fn a_valve_at_its_duty_limit_closes_and_its_blast_is_not_confirmed() {
    let mut scheduler = create_scheduler(&[(0, [100.0, 120.0, 900.0])]);
    assert_eq!(simulate_write(&mut scheduler, 95.0, 100.0).0, [true, false]);
    assert_eq!(simulate_write(&mut scheduler, 290.0, 295.0).0, [true, false]);
    assert_eq!(simulate_write(&mut scheduler, 300.0, 305.0), (vec![false, false], vec![false]));
}

#[test]
fn check_writes_zeros_to_its_configured_coils_only() {
    let Some(python) = external_tools::find_python() else { return };
    for link in ["tcp 0", "rtu 115200"] {
        let workspace = create_two_kernel_belt().to_workspace();
        let server = ValveServer::start(&python, &workspace, link);
        workspace.edit(
            "line.toml",
            "kind = \"simulator\"",
            &format!("{}\nfirst_coil = 16", server.build_ejector_config()),
        );
        let budget = workspace.run_json("SEEDSORT_BELT__SPEED_MM_S=20 check --config line.toml");
        assert!(
            budget["terms"][5]["name"] == "link" && budget["terms"][5]["ms"].as_f64() > Some(2.0)
        );
        workspace.assert_fails(
            "SEEDSORT_EJECTOR__FIRST_COIL=900 check --config line.toml",
            &["refused", "first_coil"],
        );
        let writes = server.finish();
        assert!(
            writes.len() > 20
                && writes.iter().all(|write| write.address == 16 && write.coils == [false; 4])
        );
    }
}

#[test]
fn a_wrong_echoed_address_or_a_closed_connection_is_an_error() {
    for (echoes, cause) in [(true, "does not fit the request"), (false, "link failed")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let device = thread::spawn(move || {
            let (mut stream, mut request) = (listener.accept().unwrap().0, [0; 14]);
            stream.read_exact(&mut request).unwrap();
            (request[5], request[9]) = (6, request[9] + 1);
            stream.write_all(&request[..if echoes { 12 } else { 0 }]).unwrap();
        });
        let workspace = create_two_kernel_belt().to_workspace();
        workspace.edit(
            "line.toml",
            "\"simulator\"",
            &format!("'modbus-coils'\naddress = '{address}'\nwatchdog_ms = 500"),
        );
        workspace.assert_fails("run --config line.toml", &[&address, cause]);
        device.join().unwrap();
    }
}
