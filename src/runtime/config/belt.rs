//! The `[belt]` section: the geometry, and how the belt is tracked.

use std::ops::Range;
use std::time::Duration;

use seedsort_core::error::{Result, check_range};
use seedsort_core::limits;
use seedsort_core::pipeline::SecondCameraGeometry;
use seedsort_core::sorting::TrackingMode;
use seedsort_core::vision::Slots;
use serde::Deserialize;

use super::camera::CameraSource;
use super::values::{check_optional_range, ms_to_duration};

/// The maximum kernel length in free flow, which suits maize.
const DEFAULT_KERNEL_MM: f64 = 15.0;
/// Too large a value only slows a stop, whereas too small a value leaves seed unsorted.
const DEFAULT_FEEDER_TO_CAMERA_MM: f64 = 1_000.0;
const MAX_DISTANCE_MM: f64 = 100_000.0;

/// The validated geometry of the belt.
#[derive(Debug, Clone)]
pub struct BeltConfig {
    /// The belt speed. With an encoder or a slot pulse, the maximum speed.
    pub(crate) speed_mm_s: f64,
    /// The width of one pixel on the belt.
    pub(crate) pixel_mm: f64,
    /// The distance from the camera's scan line to the reject nozzles.
    pub(crate) camera_to_nozzles_mm: f64,
    /// The distance to each grade's nozzles, in ascending order.
    pub(crate) camera_to_grade_nozzles_mm: Vec<f64>,
    /// The distance from the feeder to the camera's scan line.
    pub(crate) feeder_to_camera_mm: f64,
    /// The flight time of a kernel from the end of the belt to the air jet.
    pub(crate) flight_time: Duration,
    /// The pixels that show the belt, if the image also shows something else. Never empty.
    pub(crate) pixels: Option<Range<usize>>,
    /// The lanes and slots. `None` in free flow.
    pub slots: Option<Slots>,
    /// How the belt's position is measured.
    pub(crate) tracking: BeltTracking,
    kernel_mm: f64,
}

/// The source of the belt's position.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum BeltTracking {
    /// Time x `speed_mm_s`.
    Timed,
    /// An encoder, which takes precedence over a slot pulse.
    Encoder {
        /// Encoder counts per millimetre of belt travel.
        counts_per_mm: f64,
    },
    /// One pulse per slot.
    SlotPulse {
        /// The belt travel between two pulses.
        pitch_mm: f64,
    },
}

impl BeltConfig {
    /// Creates a timed belt in free flow, without a feeder. The arguments are not range-checked.
    pub(super) fn new_free_flow(speed_mm_s: f64, pixel_mm: f64, camera_to_nozzles_mm: f64) -> Self {
        Self {
            speed_mm_s,
            pixel_mm,
            camera_to_nozzles_mm,
            camera_to_grade_nozzles_mm: Vec::new(),
            feeder_to_camera_mm: 0.0,
            flight_time: Duration::ZERO,
            pixels: None,
            slots: None,
            tracking: BeltTracking::Timed,
            kernel_mm: DEFAULT_KERNEL_MM,
        }
    }

    /// Returns the belt as a second camera sees it: at its own `pixel_mm`, and without slots,
    /// whose lanes are in the first camera's pixels.
    pub(super) fn to_second_camera_view(&self, pixel_mm: f64) -> Self {
        let tracking = match self.tracking {
            BeltTracking::SlotPulse { .. } => BeltTracking::Timed,
            tracking => tracking,
        };
        Self { pixel_mm, slots: None, tracking, ..self.clone() }
    }

    /// Returns the maximum kernel length along the belt.
    pub fn kernel_mm(&self) -> f64 {
        self.kernel_mm
    }

    /// Returns the number of nozzle bars: one for rejects, and one for each grade.
    pub(crate) fn get_outlet_count(&self) -> usize {
        1 + self.camera_to_grade_nozzles_mm.len()
    }

    /// Returns the distance from the camera to each outlet, with the reject outlet first.
    pub fn list_outlet_distances_mm(&self) -> Vec<f64> {
        [&[self.camera_to_nozzles_mm][..], &self.camera_to_grade_nozzles_mm].concat()
    }

    /// Returns whether a sensor sends one pulse per slot, with or without an encoder.
    pub(crate) fn has_pulse(&self) -> bool {
        self.slots.is_some_and(|slots| slots.pulse)
    }

    /// Returns `tracking` as the pipeline takes it. The ejector converts encoder counts to mm.
    pub(crate) fn get_tracking_mode(&self) -> TrackingMode {
        match self.tracking {
            BeltTracking::Timed => TrackingMode::Timed,
            BeltTracking::Encoder { .. } => TrackingMode::Encoder,
            BeltTracking::SlotPulse { pitch_mm } => TrackingMode::Pulse { pitch_mm },
        }
    }
}

/// `[belt]` as written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RawBelt {
    speed_mm_s: f64,
    pixel_mm: f64,
    camera_to_nozzles_mm: f64,
    #[serde(default)]
    camera_to_grade_nozzles_mm: Vec<f64>,
    feeder_to_camera_mm: Option<f64>,
    #[serde(default)]
    flight_ms: f64,
    kernel_mm: Option<f64>,
    /// The first and the last pixel.
    pixels: Option<[usize; 2]>,
    encoder: Option<RawEncoder>,
    slots: Option<Slots>,
    /// Validated with `[second_camera]`.
    pub second_camera: Option<SecondCameraGeometry>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct RawEncoder {
    counts_per_mm: f64,
}

impl RawBelt {
    /// Validates the section. `camera_source` selects the default of `feeder_to_camera_mm`.
    pub(crate) fn validate(self, camera_source: &CameraSource) -> Result<BeltConfig> {
        check_range("belt.speed_mm_s", self.speed_mm_s, 0.1, 100_000.0)?;
        check_range("belt.pixel_mm", self.pixel_mm, 0.001, 100.0)?;
        self.check_distances()?;
        check_range("belt.flight_ms", self.flight_ms, 0.0, 600.0)?;
        if let Some([first, last]) = self.pixels {
            check_range("the last of belt.pixels", last, first, limits::MAX_SAMPLES)?;
        }
        if let Some(encoder) = self.encoder {
            check_range("belt.encoder.counts_per_mm", encoder.counts_per_mm, 0.5, 10_000.0)?;
        }
        if let Some(slots) = self.slots {
            check_slots(slots)?;
        }
        let slot_pitch_mm = self.slots.map(|slots| slots.pitch_mm);
        let kernel_mm = self.kernel_mm.or(slot_pitch_mm).unwrap_or(DEFAULT_KERNEL_MM);
        check_range("belt.kernel_mm", kernel_mm, 0.1, 1_000.0)?;

        let default_feeder_mm = match camera_source {
            // A capture has no feeder.
            CameraSource::Capture { .. } => 0.0,
            CameraSource::Simulator | CameraSource::Gige(_) => DEFAULT_FEEDER_TO_CAMERA_MM,
        };
        let tracking = match (self.encoder, self.slots) {
            (Some(RawEncoder { counts_per_mm }), _) => BeltTracking::Encoder { counts_per_mm },
            (None, Some(Slots { pulse: true, pitch_mm, .. })) => {
                BeltTracking::SlotPulse { pitch_mm }
            }
            (None, _) => BeltTracking::Timed,
        };
        Ok(BeltConfig {
            speed_mm_s: self.speed_mm_s,
            pixel_mm: self.pixel_mm,
            camera_to_nozzles_mm: self.camera_to_nozzles_mm,
            camera_to_grade_nozzles_mm: self.camera_to_grade_nozzles_mm,
            feeder_to_camera_mm: self.feeder_to_camera_mm.unwrap_or(default_feeder_mm),
            flight_time: ms_to_duration(self.flight_ms),
            pixels: self.pixels.map(|[first, last]| first..last + 1),
            slots: self.slots,
            tracking,
            kernel_mm,
        })
    }

    fn check_distances(&self) -> Result<()> {
        check_range("belt.camera_to_nozzles_mm", self.camera_to_nozzles_mm, 0.1, MAX_DISTANCE_MM)?;
        check_range(
            "the length of belt.camera_to_grade_nozzles_mm",
            self.camera_to_grade_nozzles_mm.len(),
            0,
            limits::MAX_OUTLETS - 1,
        )?;
        let mut previous_mm = self.camera_to_nozzles_mm;
        for &distance_mm in &self.camera_to_grade_nozzles_mm {
            let key = "a value of belt.camera_to_grade_nozzles_mm";
            check_range(key, distance_mm, previous_mm, MAX_DISTANCE_MM)?;
            previous_mm = distance_mm;
        }
        check_optional_range(
            "belt.feeder_to_camera_mm",
            self.feeder_to_camera_mm,
            0.0,
            MAX_DISTANCE_MM,
        )
    }
}

fn check_slots(slots: Slots) -> Result<()> {
    check_range("belt.slots.lanes", slots.lanes, 1, limits::MAX_VALVES)?;
    check_range("belt.slots.first_pixel", slots.first_pixel, 0, limits::MAX_SAMPLES)?;
    check_range("belt.slots.lane_pixels", slots.lane_pixels, 1, limits::MAX_SAMPLES)?;
    check_range("belt.slots.pitch_mm", slots.pitch_mm, 0.1, 1_000.0)?;
    check_range("belt.slots.offset_mm", slots.offset_mm, -slots.pitch_mm, slots.pitch_mm)
}
