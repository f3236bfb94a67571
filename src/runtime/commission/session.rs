//! Drives a line's camera, belt tracker and ejector without a recipe. The feed permit stays off.

use std::time::Duration;

use firmware_interface::message::input;
use ndarray::Array1;
use seedsort_core::error::Result;
use seedsort_core::sorting::{BeltTracker, BlastReport};
use seedsort_core::units::{HostTime, to_f64};
use seedsort_core::vision::{ReflectanceConverter, ScanLine};
use seedsort_devices::camera::{ClockMode, ReferenceStore};
use seedsort_devices::ejector::{Ejector, OutputCommand};
use seedsort_io::clock::Clock;
use seedsort_supervisor::{EjectorEvent, EjectorSetpoint};

use super::operator::SimulatedOperator;
use super::{CameraSession, Operator, OperatorInstruction};
use crate::devices::connect_ejector;

/// The number of scan lines that `acquire_mean_profile` averages.
const AVERAGED_LINE_COUNT: usize = 32;
/// Time for the operator's hand to leave the field of view.
const SETTLING_TIME: Duration = Duration::from_millis(200);
const TEST_PULSE_DUTY_CYCLE: f64 = 0.1;

/// The devices and operator that the guided steps use.
pub struct CommissioningSession {
    pub(super) camera_session: CameraSession,
    pub(super) ejector: Box<dyn Ejector>,
    pub(super) tracker: BeltTracker,
    pub(super) operator: Box<dyn Operator>,
    pub(super) line: ScanLine,
    reflectance: ReflectanceConverter,
    pub(super) is_air_enabled: bool,
    pub(super) test_valve: Option<u16>,
    /// The report of the last blast, once it has been received.
    pub(super) blast_report: Option<BlastReport>,
}

impl CommissioningSession {
    /// Connects to the ejector and starts the camera. A simulated line uses `SimulatedOperator`
    /// instead of `create_operator`, and runs in virtual time.
    pub fn new(
        mut camera_session: CameraSession,
        create_operator: impl FnOnce() -> Box<dyn Operator>,
    ) -> Result<Self> {
        let config = &camera_session.config;
        let sensor = camera_session.camera.sensor();
        let clock = Clock::start();
        let references = camera_session.reference_source.get_references(&camera_session.bands)?;
        let band = ReferenceStore::find_brightest_band(&references, &camera_session.bands);
        let reflectance = ReflectanceConverter::new(sensor, &references, &[band])?;
        let line = ScanLine::new(sensor, &camera_session.bands);
        // The mapping of pixels to valves may be what this step is about to measure.
        let device = config.ejector.device.clone().allow_unused_valves();
        let ejector = connect_ejector(device, config, &camera_session.process_model, clock)
            .map_err(|error| error.at(&config.path))?;
        let operator = if config.is_simulated() {
            Box::new(SimulatedOperator::new(camera_session.process_model.clone()))
        } else {
            create_operator()
        };
        let (start_time, clock_mode) = if config.is_simulated() {
            (HostTime::ZERO, ClockMode::Virtual)
        } else {
            (clock.now(), ClockMode::RealTime(clock))
        };
        let tracker = BeltTracker::new(config.belt.get_tracking_mode(), config.belt.speed_mm_s);
        camera_session.camera.start(start_time, clock_mode)?;
        Ok(Self {
            camera_session,
            ejector,
            tracker,
            operator,
            line,
            reflectance,
            is_air_enabled: false,
            test_valve: None,
            blast_report: None,
        })
    }

    /// Closes the valves.
    pub fn stop(mut self) -> Result<()> {
        self.ejector.stop(self.now())
    }

    pub(super) fn now(&self) -> HostTime {
        self.line.arrived_at
    }

    /// Waits for a scan line, services the ejector, and returns the reflectance across the belt.
    pub(super) fn read_next_line(&mut self) -> Result<Array1<f32>> {
        self.camera_session.camera.read(&mut self.line)?;
        let now = self.now();
        let test_valve = self.test_valve.filter(|_| now.seconds().fract() < TEST_PULSE_DUTY_CYCLE);
        let output_command =
            OutputCommand { air: self.is_air_enabled, test_valve, ..OutputCommand::default() };
        self.ejector.update_setpoint(EjectorSetpoint {
            output_command,
            motion: self.tracker.motion(),
            issued_at: now,
        });
        while let Some(event) = self.ejector.poll(now) {
            match event {
                EjectorEvent::Report(report) => self.blast_report = Some(report),
                EjectorEvent::LinkDown(error) => return Err(error),
                EjectorEvent::Reading(reading) => {
                    let wired_mask = self.camera_session.config.interlocks.to_input_mask();
                    self.tracker.handle_reading(
                        &reading,
                        wired_mask & !reading.inputs & input::BELT_RUNNING == 0,
                    );
                }
            }
        }
        self.camera_session.camera.reread(&mut self.reflectance.line)?;
        Ok(self.reflectance.calibrate_line().row(0).to_owned())
    }

    pub(super) fn prompt_operator(&mut self, instruction: OperatorInstruction) -> Result<bool> {
        self.operator.show_instruction(instruction, self.now().seconds());
        loop {
            self.read_next_line()?;
            if let Some(response) = self.operator.poll_response()? {
                return Ok(response);
            }
        }
    }

    /// Waits until `instruction` is complete, and returns the mean reflectance across the belt.
    pub(super) fn acquire_mean_profile(
        &mut self,
        instruction: OperatorInstruction,
    ) -> Result<Array1<f32>> {
        self.prompt_operator(instruction)?;
        self.test_valve = None;
        let settling_end_time = self.now() + SETTLING_TIME;
        while self.now() < settling_end_time {
            self.read_next_line()?;
        }
        let mut sum = self.read_next_line()?;
        for _ in 1..AVERAGED_LINE_COUNT {
            sum += &self.read_next_line()?;
        }
        Ok(sum / az::cast::<f64, f32>(to_f64(AVERAGED_LINE_COUNT)))
    }
}
