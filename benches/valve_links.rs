//! Verifies the blast rate and lead time that `check` predicts for each link type, by sending
//! blasts through the production drivers.
//!
//! The devices are local: pymodbus, and the firmware under QEMU. `.ci/full` installs them.

#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "only the tests use the remaining items")]
mod support;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use seedsort_core::limits::WAKE_MARGIN;
use seedsort_core::sorting::{Blast, BlastId, Motion};
use seedsort_core::units::{HostTime, Position, to_f64, to_millis};
use seedsort_devices::ejector::OutputCommand;
use seedsort_inference::Model;
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::{LineConfig, Sorter};
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};
use support::daemon::Qemu;
use support::external_tools::{self, ValveServer};
use support::{TestWorkspace, belt};

const VALVE_COUNT: usize = 32;
const DURATION_S: f64 = 3.0;
const MIN_CONFIRMED_FRACTION: f64 = 0.99;
/// At this speed, 1 mm corresponds to 1 ms.
const MOTION: Motion = Motion { time: HostTime::ZERO, position: Position(0.0), speed_mm_s: 1000.0 };

/// Sends `rate` blasts per second, each `lead` before it opens. Returns the fraction confirmed.
fn measure_confirmed_fraction(workspace: &TestWorkspace, rate: f64, lead: Duration) -> f64 {
    let Sorter { mut ejector, clock, .. } = create_sorter(workspace);
    let timing = ejector.timing();
    // Matches the scheduler's blast for the smallest kernel.
    let slack_mm = to_millis(timing.jitter.max(Duration::from_millis(1)));
    let start = clock.now() + 3 * timing.lead_time + Duration::from_millis(100);
    let end = start
        + Duration::from_secs_f64(DURATION_S)
        + lead
        + 4 * timing.lead_time
        + Duration::from_millis(100);
    let mut sent_count = 0;
    let mut fired_count = 0;
    while clock.now() < end {
        let now = clock.now();
        ejector.update_setpoint(EjectorSetpoint {
            output_command: OutputCommand { air: true, ..OutputCommand::default() },
            motion: MOTION,
            issued_at: now,
        });
        while to_f64(sent_count) < rate * now.duration_since(start).as_secs_f64().min(DURATION_S) {
            let open = MOTION.position_at(now + lead);
            let valve = sent_count % VALVE_COUNT;
            let latest_open = open + slack_mm;
            let close = open + 2.0 * slack_mm;
            ejector.send(Blast {
                id: BlastId(sent_count as u64),
                valves: valve..valve + 1,
                open,
                latest_open,
                close,
                offset_s: 0.0,
            });
            sent_count += 1;
        }
        while let Some(event) = ejector.poll(now) {
            fired_count += u32::from(matches!(event, EjectorEvent::Report(report) if report.fired));
        }
        sleep(Duration::from_micros(500));
    }
    to_f64(fired_count) / to_f64(sent_count)
}

fn create_sorter(workspace: &TestWorkspace) -> Sorter {
    let line_config = LineConfig::load(&workspace.path("line.toml")).unwrap();
    let recipe = load_recipe(&workspace.path("recipe")).unwrap();
    Sorter::new(&line_config, &recipe, Model::load(&recipe, None).unwrap(), None).unwrap()
}

/// Prints a table row, and returns whether the link achieves the figures that `check` predicts.
fn measure_link(name: &str, workspace: &TestWorkspace, ejector_config: &str) -> bool {
    let line_config = belt::LINE_TOML.replace(
        "kind = \"simulator\"\nvalves = 4",
        &format!("{ejector_config}\nvalves = {VALVE_COUNT}\nduty_limit = 1"),
    );
    workspace.write("line.toml", line_config.replace("speed_mm_s = 500", "speed_mm_s = 250"));
    let Sorter { budget, ejector, .. } = create_sorter(workspace);
    let rate = budget.blasts_per_second;
    let lead = ejector.timing().lead_time + WAKE_MARGIN;
    drop(ejector);
    let confirmed_fraction = measure_confirmed_fraction(workspace, rate, lead);
    let meets_target = |rate: f64, lead: Duration| {
        measure_confirmed_fraction(workspace, rate, lead) >= MIN_CONFIRMED_FRACTION
    };
    let max_rate_factor = [1.5, 2.0, 3.0, 4.0]
        .into_iter()
        .take_while(|factor| meets_target(factor * rate, 2 * lead))
        .last()
        .unwrap_or(1.0);
    let min_lead_factor = [0.75, 0.5, 0.25]
        .into_iter()
        .take_while(|factor| meets_target(rate / 2.0, lead.mul_f64(*factor)))
        .last()
        .unwrap_or(1.0);
    println!(
        "| {name} | {rate} | {:.1} ms | {} mm | {:.1}% | {max_rate_factor} | {min_lead_factor} |",
        to_millis(lead),
        budget.shortest_distance_mm,
        100.0 * confirmed_fraction
    );
    confirmed_fraction >= MIN_CONFIRMED_FRACTION
}

fn main() -> ExitCode {
    let mut all_met = true;
    println!(
        "| Link | Blasts a second | Lead | Shortest distance at 250 mm/s | Confirmed at both | Maximum rate, x | Minimum lead, x |"
    );
    let workspace = belt::create_two_kernel_belt().to_workspace();
    if let Some(qemu) = Qemu::start(&workspace) {
        // QEMU's UART can be too slow for the default watchdog.
        let ejector_config =
            format!("kind = 'serial'\naddress = {:?}\nwatchdog_ms = 200", qemu.port);
        all_met &= measure_link("serial", &workspace, &ejector_config);
    }
    for (name, link) in [
        ("modbus-queue, TCP", "queue tcp 0"),
        ("modbus-queue, RTU 115200", "queue rtu 115200"),
        ("modbus-queue, RTU 19200", "queue rtu 19200"),
        ("modbus-coils, TCP", "tcp 0"),
        ("modbus-coils, RTU 19200", "rtu 19200"),
    ] {
        if let Some(python) = external_tools::find_python() {
            let server = ValveServer::start(&python, &workspace, link);
            let baud = link.split_once("rtu ").map_or("", |(_, baud)| baud);
            let ejector_config = if baud.is_empty() {
                server.build_ejector_config()
            } else {
                format!("{}\nbaud = {baud}", server.build_ejector_config())
            };
            all_met &= measure_link(name, &workspace, &ejector_config);
        }
    }
    println!(
        "{}: every link confirms 99% of its blasts at the figures that `check` gives",
        if all_met { "met" } else { "MISSED" }
    );
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
