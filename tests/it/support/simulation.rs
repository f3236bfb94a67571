//! Runs the demo line with overrides in virtual time, and collects the simulator's ground truth.

use std::collections::VecDeque;
use std::path::Path;

use seedsort_core::error::Result;
use seedsort_core::recipe::{BeltRule, Recipe};
use seedsort_core::sorting::KernelRecord;
use seedsort_core::units::to_f64;
use seedsort_devices::simulator::{Belt, GroundTruth, Seed, SimulationTrace};
use seedsort_inference::Model;
use seedsort_io::recipe_file::load_recipe;
use seedsort_runtime::{LineConfig, RunSummary, Sorter};
use seedsort_supervisor::{Command, Controller, HistoryEvent, Status, StatusMonitor, StopCode};

const SERIAL_BOARD_OVERRIDES: &str = "ejector.watchdog_ms = 80";

pub const DEMO_RECIPE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/demo/recipe");

/// Returns the demo's `line.toml` without its `[simulator]` section, so that no kernels touch.
pub fn get_demo_line_config() -> &'static str {
    include_str!("../../../demo/line.toml").rsplit_once("[simulator]").unwrap().0
}

/// Treats pixels that differ from the simulator's belt as foreground, as a trained recipe does.
pub fn add_belt_rule(recipe: &mut Recipe) {
    let wavelengths_nm = recipe.segment.wavelength_nm.into_iter().collect();
    recipe.segment.belt =
        Some(BeltRule { wavelengths_nm, reflectance: vec![0.05], distance: 0.02 });
}

pub struct Simulation {
    pub line_config: LineConfig,
    pub sorter: Sorter,
}

/// Sends commands to the controller and to the status monitor, as the daemon does.
pub struct Operator<'a> {
    pub controller: &'a mut Controller,
    monitor: &'a mut StatusMonitor,
    seconds: f64,
    start_times: &'a mut Vec<f64>,
}

impl Operator<'_> {
    pub fn send_command(&mut self, command: Command) -> Result<()> {
        self.controller.handle_command(command.clone())?;
        self.start_times.extend((command == Command::Start).then_some(self.seconds));
        self.monitor.handle_command(&command)
    }

    pub fn take_history_events(&mut self) -> impl Iterator<Item = HistoryEvent> {
        self.controller.take_history_events()
    }
}

/// The board's feed permit and `product_ok` outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signals {
    pub feed: bool,
    pub product_ok: bool,
}

impl Signals {
    pub const BOTH_OFF: Self = Self { feed: false, product_ok: false };
    pub const FEED_ONLY: Self = Self { feed: true, product_ok: false };
    pub const PRODUCT_OK_ONLY: Self = Self { feed: false, product_ok: true };
    pub const BOTH_ON: Self = Self { feed: true, product_ok: true };
}

/// Items that become due at given times of a run.
pub struct Schedule<T>(VecDeque<(f64, T)>);

impl<T> Schedule<T> {
    /// `items` are pairs of a time in seconds and an item, in order of time.
    pub fn new(items: impl IntoIterator<Item = (f64, T)>) -> Self {
        Self(items.into_iter().collect())
    }

    /// Removes and returns the next item, if it is due at `seconds`.
    pub fn pop_due(&mut self, seconds: f64) -> Option<T> {
        self.0.pop_front_if(|(time_s, _)| *time_s <= seconds).map(|(_, item)| item)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub fn get_stop_code(status: &Status) -> Option<StopCode> {
    status.stop_reason.as_ref().map(|stop_reason| stop_reason.code)
}

pub struct SimulationResult {
    pub line_config: LineConfig,
    pub belt: Belt,
    pub summary: RunSummary,
    pub ground_truth: GroundTruth,
    pub trace: SimulationTrace,
    pub records: Vec<KernelRecord>,
    /// One status per 10 ms.
    pub statuses: Vec<Status>,
    /// Times of the operator's `start` commands, in seconds.
    pub start_times: Vec<f64>,
}

impl Simulation {
    pub fn new(seconds: f64, overrides: &str) -> Self {
        Self::with_recipe(seconds, overrides, |_| {})
    }

    pub fn with_recipe(
        seconds: f64,
        overrides: &str,
        modify_recipe: impl FnOnce(&mut Recipe),
    ) -> Self {
        Self::with_layers(seconds, &[overrides], modify_recipe)
    }

    /// Each of `layers` overrides those before it.
    pub fn with_layers(
        seconds: f64,
        layers: &[&str],
        modify_recipe: impl FnOnce(&mut Recipe),
    ) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("demo/line.toml");
        let layers = [&[get_demo_line_config(), SERIAL_BOARD_OVERRIDES], layers].concat();
        let line_config = LineConfig::from_layers(&layers, &path).unwrap();
        // A logistic regression: warming up the demo's network would take longer than most runs do.
        let mut recipe = load_recipe(&path.with_file_name("../tests/formats/recipe-1")).unwrap();
        modify_recipe(&mut recipe);
        let sorter =
            Sorter::new(&line_config, &recipe, Model::load(&recipe, None).unwrap(), Some(seconds))
                .unwrap();
        sorter.process_model.as_ref().unwrap().lock().trace = Some(SimulationTrace::default());
        Self { line_config, sorter }
    }

    /// Uses the trained recipe in `recipe_directory`.
    pub fn with_trained_recipe(seconds: f64, overrides: &str, recipe_directory: &Path) -> Self {
        Self::with_recipe(seconds, overrides, |recipe| {
            *recipe = load_recipe(recipe_directory).unwrap()
        })
    }

    pub fn run(self) -> SimulationResult {
        self.run_with_operator(|_, _| {})
    }

    /// `operator` is called every 10 ms, with the status.
    pub fn run_with_operator(
        self,
        mut operator: impl FnMut(&mut Operator<'_>, &Status),
    ) -> SimulationResult {
        let process_model = self.sorter.process_model.clone().unwrap();
        let mut records = Vec::new();
        let mut statuses = Vec::new();
        let mut collect_record = |record| {
            records.push(record);
            Ok(())
        };
        let mut start_times = Vec::new();
        let mut monitor = StatusMonitor::new(self.line_config.belt.slots.is_some(), None);
        let summary = self.sorter.run_in_virtual_time(&mut collect_record, &mut |controller| {
            let mut telemetry = controller.create_telemetry_batch();
            controller.write_telemetry_batch(&mut telemetry);
            monitor.complete_status(&mut telemetry, Default::default);
            let status = telemetry.status;
            assert!(status.seconds < 120.0, "the run exceeded 120 simulated seconds: {status}");
            let monitor = &mut monitor;
            let start_times = &mut start_times;
            operator(
                &mut Operator { controller, monitor, seconds: status.seconds, start_times },
                &status,
            );
            statuses.push(status);
        });
        let mut process_model = process_model.lock();
        let belt = process_model.belt.clone();
        let ground_truth = process_model.ground_truth;
        let trace = process_model.trace.take().unwrap();
        SimulationResult {
            line_config: self.line_config,
            belt,
            summary: summary.unwrap(),
            ground_truth,
            trace,
            records,
            statuses,
            start_times,
        }
    }
}

impl SimulationResult {
    /// Asserts that every kernel is counted once, all bad ones are removed and at most 1% of the
    /// good ones are lost.
    #[track_caller]
    pub fn assert_sorted(&self) {
        let GroundTruth { bad, bad_removed, good, good_lost, .. } = self.ground_truth;
        let counters = self.summary.counters;
        let counts = format!("{:?} {counters:?}", self.ground_truth);
        assert!(bad > 10 && bad_removed == bad && good_lost * 100 <= good, "{counts}");
        assert!(counters.kernels == bad + good && counters.missed == 0, "{counts}");
    }

    pub fn get_status_at(&self, seconds: f64) -> &Status {
        &self.statuses[self
            .statuses
            .partition_point(|status| status.seconds < seconds)
            .min(self.statuses.len() - 1)]
    }

    pub fn get_stop_code_at(&self, seconds: f64) -> Option<StopCode> {
        get_stop_code(self.get_status_at(seconds))
    }

    pub fn get_signals_at(&self, seconds: f64) -> Signals {
        let last = self.trace.signals.iter().rfind(|(time, _)| *time <= seconds);
        last.map_or(Signals::BOTH_OFF, |(_, outputs)| Signals {
            feed: outputs.feed,
            product_ok: outputs.product_ok,
        })
    }

    /// Returns the time, in seconds, at which belt position `along_mm` reaches the reject nozzles.
    pub fn get_nozzle_time(&self, along_mm: f64) -> f64 {
        let simulator = &self.line_config.simulator;
        self.get_belt_time(along_mm + simulator.camera_to_nozzles_mm) + simulator.flight_ms / 1e3
    }

    /// Returns the time, in seconds, at which the belt has travelled `travel_mm`.
    pub fn get_belt_time(&self, travel_mm: f64) -> f64 {
        let mut bounds = 0.0..1e3;
        for _ in 0..30 {
            let middle = f64::midpoint(bounds.start, bounds.end);
            if self.belt.position_mm_at(middle) < travel_mm {
                bounds.start = middle;
            } else {
                bounds.end = middle;
            }
        }
        bounds.end
    }

    /// Returns the records whose bounding box contains the centre of `seed`, even merged blobs.
    pub fn get_enclosing_records<'a>(
        &'a self,
        seed: &'a Seed,
    ) -> impl Iterator<Item = &'a KernelRecord> {
        let get_line_mm = |line_number: u64| {
            self.belt.position_mm_at(to_f64(line_number) / self.line_config.camera.lines_per_second)
        };
        let line_mm = self.line_config.get_scale().line_mm;
        let pixel = seed.across_mm / self.line_config.simulator.pixel_mm;
        self.records.iter().filter(move |KernelRecord { geometry, .. }| {
            (to_f64(geometry.columns.start)..=to_f64(geometry.columns.end)).contains(&pixel)
                && (get_line_mm(geometry.first_line.0) - line_mm
                    ..=get_line_mm(geometry.last_line.0) + line_mm)
                    .contains(&seed.along_mm)
        })
    }

    /// Returns the records whose box contains part of `seed`. Line 0 must be exposed at time 0.
    pub fn get_seed_records<'a>(
        &'a self,
        seed: &'a Seed,
    ) -> impl Iterator<Item = &'a KernelRecord> {
        let lines_per_second = self.line_config.camera.lines_per_second;
        let pixel_mm = self.line_config.simulator.pixel_mm;
        self.records.iter().filter(move |record| {
            let geometry = &record.geometry;
            let first_line_s = to_f64(geometry.first_line.0) / lines_per_second;
            let first_mm = self.belt.position_mm_at(first_line_s);
            (first_mm - seed.along_mm).abs() < seed.major_radius_mm + 0.5
                && (geometry.centroid_column() * pixel_mm - seed.across_mm).abs()
                    < seed.major_radius_mm
                && {
                    let last_mm =
                        self.belt.position_mm_at(to_f64(geometry.last_line.0) / lines_per_second);
                    seed.compute_normalized_radius_squared(
                        geometry.centroid_column() * pixel_mm,
                        first_mm.midpoint(last_mm),
                    ) < 1.1
                }
        })
    }
}
