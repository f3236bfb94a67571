//! The `[simulator]` section: the simulated machine's true geometry and its feed.

use std::ops::Range;

use seedsort_core::error::{Result, bail, check_range};
use seedsort_core::limits;
use seedsort_core::units::to_f64;
use serde::Deserialize;

use super::faults::{DimZone, Faults, LampRamp};

/// The `[simulator]` section of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SimulatorConfig {
    /// The seed of the random number generators.
    pub seed: u64,
    /// The belt speed before the first ramp.
    pub speed_mm_s: f64,
    /// Speed changes, in chronological order and without overlap.
    pub(crate) ramps: Vec<SpeedRamp>,
    /// The resolution of the belt encoder.
    pub(crate) encoder_counts_per_mm: f64,
    /// The slot layout, or `None` for a flat belt with random placement.
    #[serde(rename = "pockets")]
    pub(crate) slots: Option<SlotConfig>,
    /// The width of a pixel on the belt.
    pub pixel_mm: f64,
    /// The number of pixels across the belt.
    #[serde(rename = "pixels")]
    pub pixel_count: usize,
    /// The number of pixels, starting at pixel 0, that image a white strip instead of the belt.
    pub white_strip_pixels: usize,
    /// The distance from the feeder to the scan line.
    pub feeder_to_camera_mm: f64,
    /// The distance from the scan line to the reject nozzle bar.
    pub camera_to_nozzles_mm: f64,
    /// The distance from the scan line to each grade's nozzle bar.
    pub(crate) camera_to_grade_nozzles_mm: Vec<f64>,
    /// A kernel's time of flight from the end of the belt to the air jets.
    pub flight_ms: f64,
    /// The standard deviation of a kernel's position at the nozzles, on each axis.
    pub(crate) scatter_mm: f64,
    /// The number of valves on each bar.
    #[serde(rename = "valves")]
    pub(crate) valve_count: usize,
    /// The outer edges of the first and last jets, from the image edge. `None` spans the image.
    pub(crate) valves_mm: Option<[f64; 2]>,
    /// The delay from a valve's signal to its air jet.
    pub(crate) valve_delay_ms: f64,
    /// Individual delays of the first valves, which override `valve_delay_ms`.
    pub(crate) valve_delays_ms: Vec<f64>,
    /// The mean feed rate at `speed_mm_s`.
    pub(crate) kernels_per_second: f64,
    /// The fraction of kernels that have `defect`, excluding stones, soybeans and black kernels.
    #[serde(rename = "bad_share")]
    pub bad_fraction: f64,
    /// The fraction of all objects that are stones, which count as bad.
    #[serde(rename = "stone_share")]
    pub(crate) stone_fraction: f64,
    /// The fraction of all objects that are soybeans, which count as bad.
    #[serde(rename = "soybean_share")]
    pub(crate) soybean_fraction: f64,
    /// The fraction of all objects that are black kernels, which count as bad.
    #[serde(rename = "black_share")]
    pub(crate) black_fraction: f64,
    /// The defect of the kernels in `bad_fraction`.
    pub defect: Defect,
    /// The probability that a kernel is placed in contact with another, if one is within reach.
    #[serde(rename = "touching_share")]
    pub(crate) touching_fraction: f64,
    /// The geometry of the second camera, if there is one.
    pub second_camera: Option<SecondCamera>,
    /// The inference time per kernel of a cascade's slow model, in virtual time.
    pub slow_model_ms: f64,
    /// The minimum gap between kernels. A negative value lets them touch.
    pub(crate) gap_mm: f64,
    /// The fraction of the belt that is covered by grains of dust.
    pub dust_fraction: f64,
    /// The belt's seam, if it has one.
    pub seam: Option<Seam>,
    /// The faults to inject.
    pub faults: Faults,
}

/// The defect of a simulated bad kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Defect {
    /// Mould on the entire kernel.
    Mould,
    /// Mould on 5% of the visible area.
    Spot,
    /// Light and dark patches, with the mean spectrum of a sound kernel.
    Mottle,
    /// A piece is missing.
    Break,
    /// There are two varieties, which differ in colour and in oil. A cross has the colour of one
    /// and the oil of the other.
    Cross,
}

/// The geometry of a simulated second camera, which images visible light.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SecondCamera {
    /// The distance upstream of the first camera.
    pub(crate) upstream_mm: f64,
    /// The width of a pixel on the belt.
    pub pixel_mm: f64,
    /// The number of pixels across the belt.
    pub(crate) pixels: usize,
    /// The position of the outer edge of pixel 0, from the first camera's image edge.
    pub(crate) offset_mm: f64,
    /// Whether pixel indices increase in the opposite direction to the first camera's.
    pub(crate) mirrored: bool,
}

impl Default for SecondCamera {
    fn default() -> Self {
        Self { upstream_mm: 50.0, pixel_mm: 0.4, pixels: 420, offset_mm: -4.0, mirrored: false }
    }
}

/// A linear change of belt speed.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpeedRamp {
    /// The start time.
    #[serde(rename = "at_s")]
    pub start_s: f64,
    /// The duration of the change.
    #[serde(rename = "over_s")]
    pub duration_s: f64,
    /// The final speed.
    #[serde(rename = "to_mm_s")]
    pub target_speed_mm_s: f64,
}

/// A joint across the whole belt, which passes once in each revolution.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seam {
    /// The length of the belt loop.
    pub period_mm: f64,
    /// The length of the seam along the belt.
    pub length_mm: f64,
    /// The reflectance of the seam in all bands, from 0 to 1.
    pub(crate) reflectance: f64,
}

/// The slot layout. Lanes divide the image evenly, and a pulse marks the front of each slot.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SlotConfig {
    /// The number of lanes across the belt.
    #[serde(rename = "lanes")]
    pub lane_count: usize,
    /// The distance between consecutive slots.
    pub pitch_mm: f64,
}

impl Default for SimulatorConfig {
    fn default() -> Self {
        Self {
            seed: 0,
            speed_mm_s: 500.0,
            ramps: Vec::new(),
            encoder_counts_per_mm: 20.0,
            slots: None,
            pixel_mm: 0.5,
            pixel_count: 320,
            white_strip_pixels: 0,
            feeder_to_camera_mm: 100.0,
            camera_to_nozzles_mm: 150.0,
            camera_to_grade_nozzles_mm: Vec::new(),
            flight_ms: 0.0,
            scatter_mm: 0.0,
            valve_count: 32,
            valves_mm: None,
            valve_delay_ms: 1.0,
            valve_delays_ms: Vec::new(),
            kernels_per_second: 160.0,
            bad_fraction: 0.15,
            stone_fraction: 0.0,
            soybean_fraction: 0.0,
            black_fraction: 0.0,
            defect: Defect::Mould,
            touching_fraction: 0.0,
            second_camera: None,
            slow_model_ms: 20.0,
            gap_mm: 3.0,
            dust_fraction: 0.0,
            seam: None,
            faults: Faults::default(),
        }
    }
}

impl SimulatorConfig {
    /// Returns the width of the image on the belt.
    pub fn width_mm(&self) -> f64 {
        to_f64(self.pixel_count) * self.pixel_mm
    }

    /// Returns the cross-belt range of the air jet of `valve`, from the image edge.
    pub fn get_jet_range_mm(&self, valve: usize) -> Range<f64> {
        let [first, last] = self.valves_mm.unwrap_or([0.0, self.width_mm()]);
        let pitch_mm = (last - first) / to_f64(self.valve_count);
        let index_on_bar = to_f64(valve % self.valve_count);
        let start_mm = first + index_on_bar * pitch_mm;
        let end_mm = first + (index_on_bar + 1.0) * pitch_mm;
        start_mm.min(end_mm)..start_mm.max(end_mm)
    }

    /// Returns the distance from the camera to each nozzle bar, starting with the reject bar.
    pub(crate) fn bar_distances_mm(&self) -> impl Iterator<Item = f64> {
        std::iter::once(self.camera_to_nozzles_mm)
            .chain(self.camera_to_grade_nozzles_mm.iter().copied())
    }

    /// Returns the number of valves on all bars.
    pub fn total_valve_count(&self) -> usize {
        self.valve_count.saturating_mul(self.bar_distances_mm().count())
    }

    /// Fails if a value is out of range or two ramps overlap.
    pub fn validate(&self) -> Result<()> {
        let faults = &self.faults;
        check_key("speed_mm_s", self.speed_mm_s, 1.0, 20_000.0)?;
        check_key("encoder_counts_per_mm", self.encoder_counts_per_mm, 0.1, 10_000.0)?;
        check_key("pixel_mm", self.pixel_mm, 0.01, 10.0)?;
        check_key("pixels", to_f64(self.pixel_count), 1.0, 8_192.0)?;
        check_key("pixels x pixel_mm", self.width_mm(), 20.0, 5_000.0)?;
        check_key("feeder_to_camera_mm", self.feeder_to_camera_mm, 20.0, 10_000.0)?;
        check_key("flight_ms", self.flight_ms, 0.0, 600.0)?;
        check_key("scatter_mm", self.scatter_mm, 0.0, 10.0)?;
        check_key(
            "valves, on all bars,",
            to_f64(self.total_valve_count()),
            1.0,
            to_f64(limits::MAX_VALVES),
        )?;
        check_key(
            "camera_to_grade_nozzles_mm's length",
            to_f64(self.camera_to_grade_nozzles_mm.len()),
            0.0,
            to_f64(limits::MAX_OUTLETS - 1),
        )?;
        check_key("kernels_per_second", self.kernels_per_second, 0.0, 100_000.0)?;
        check_key("bad_share", self.bad_fraction, 0.0, 1.0)?;
        check_key("stone_share", self.stone_fraction, 0.0, 1.0)?;
        check_key("soybean_share", self.soybean_fraction, 0.0, 1.0 - self.stone_fraction)?;
        check_key(
            "black_share",
            self.black_fraction,
            0.0,
            1.0 - self.stone_fraction - self.soybean_fraction,
        )?;
        check_key("gap_mm", self.gap_mm, -5.0, 100.0)?;
        check_key("dust_fraction", self.dust_fraction, 0.0, 0.1)?;
        check_key("faults.glint_fraction", faults.glint_fraction, 0.0, 1.0)?;
        check_key("touching_share", self.touching_fraction, 0.0, 1.0)?;
        check_key("slow_model_ms", self.slow_model_ms, 0.0, 10_000.0)?;
        check_key("faults.delay_ms", faults.delay_ms, 0.0, 10_000.0)?;
        check_key("faults.line_delay_ms", faults.line_delay_ms, 0.0, 1_000.0)?;
        check_key("faults.encoder_jitter_mm", faults.encoder_jitter_mm, 0.0, 10.0)?;
        check_key("faults.clock_drift_ppm", faults.clock_drift_ppm, -10_000.0, 10_000.0)?;
        for distance_mm in self.bar_distances_mm() {
            check_key("camera_to_nozzles_mm", distance_mm, 1.0, 10_000.0)?;
        }
        for &delay_ms in self.valve_delays_ms.iter().chain([&self.valve_delay_ms]) {
            check_key("valve_delay_ms", delay_ms, 0.0, 1_000.0)?;
        }
        let strip_mm = to_f64(self.white_strip_pixels) * self.pixel_mm;
        check_key("white_strip_pixels x pixel_mm", strip_mm, 0.0, self.width_mm() - 20.0)?;
        for edge_mm in self.valves_mm.into_iter().flatten() {
            check_key("valves_mm", edge_mm, -5_000.0, 5_000.0)?;
        }
        if let Some(LampRamp { start_s, duration_s, target_level: level }) = faults.lamp_fade {
            check_key("faults.lamp_fade.at_s", start_s, 0.0, 1e7)?;
            check_key("faults.lamp_fade.over_s", duration_s, 0.001, 1e7)?;
            check_key("faults.lamp_fade.to", level, 0.0, 10.0)?;
        }
        if let Some(DimZone { start_s, pixels: [first, last], level }) = faults.dim_zone {
            check_key("faults.dim_zone.at_s", start_s, 0.0, 1e7)?;
            check_key(
                "faults.dim_zone.pixels",
                to_f64(last),
                to_f64(first),
                to_f64(self.pixel_count) - 1.0,
            )?;
            check_key("faults.dim_zone.to", level, 0.0, 1.0)?;
        }
        if let Some(Seam { period_mm, length_mm, reflectance }) = self.seam {
            check_key("seam.period_mm", period_mm, 100.0, 1e6)?;
            check_key("seam.length_mm", length_mm, 0.0, period_mm)?;
            check_key("seam.reflectance", reflectance, 0.0, 1.0)?;
        }
        if let Some(SlotConfig { lane_count, pitch_mm }) = self.slots {
            check_key("pockets.lanes", to_f64(lane_count), 1.0, (self.width_mm() / 15.0).floor())?;
            check_key("pockets.pitch_mm", pitch_mm, 15.0, 1_000.0)?;
        }
        if let Some(SecondCamera { upstream_mm, pixel_mm, pixels, offset_mm, .. }) =
            self.second_camera
        {
            check_key(
                "second_camera.upstream_mm",
                upstream_mm,
                0.0,
                self.feeder_to_camera_mm - 15.0,
            )?;
            check_key("second_camera.pixel_mm", pixel_mm, 0.01, 10.0)?;
            check_key("second_camera.pixels", to_f64(pixels), 1.0, 8_192.0)?;
            check_key("second_camera.offset_mm", offset_mm, -5_000.0, 5_000.0)?;
        }
        for ramp in &self.ramps {
            check_key("ramps' at_s", ramp.start_s, 0.0, 1e7)?;
            check_key("ramps' over_s", ramp.duration_s, 0.001, 1e7)?;
            check_key("ramps' to_mm_s", ramp.target_speed_mm_s, 0.0, 20_000.0)?;
        }

        if self.ramps.windows(2).any(|pair| pair[0].start_s + pair[0].duration_s > pair[1].start_s)
        {
            bail!(
                InvalidConfig,
                "simulator.ramps overlap",
                "list them in order, each starting after the last has ended"
            );
        }
        Ok(())
    }
}

/// Fails unless `min <= value <= max`. `key` is relative to the `[simulator]` section.
fn check_key(key: &str, value: f64, min: f64, max: f64) -> Result<()> {
    check_range(&format!("simulator.{key}"), value, min, max)
}
