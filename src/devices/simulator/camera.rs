//! The simulated camera.

use std::ops::Range;
use std::time::Duration;

use az::SaturatingAs;
use fastrand::Rng;
use firmware_interface::Outputs;
use seedsort_core::error::Result;
use seedsort_core::simd::run_vectorized;
use seedsort_core::units::{Band, HostTime, Wavelength, to_f64};
use seedsort_core::vision::{RawSamples, References, ScanLine, Sensor};

use super::belt_surface::{BELT_REFLECTANCE, draw_belt};
use super::seed::{MAX_RADIUS_MM, Seed, SurfaceSample};
use super::sensor::{self, SensorModel};
use super::{Belt, DimZone, SecondCamera, SharedProcessModel, SimulatorConfig};
use crate::camera::{AcquisitionTarget, Camera, CameraCapabilities, ClockMode, LineTimer};

const CARD_REFLECTANCE: f32 = 0.8;
/// The brightness of a specular reflection relative to the kernel's centre.
const GLINT_SHADING: f32 = 100.0;

/// A `Camera` that renders scan lines of the simulated process.
pub struct SimulatedCamera {
    process: SharedProcessModel,
    /// Whether the feeder runs without a feed permit, because there is no simulated board.
    is_feed_forced: bool,
    config: SimulatorConfig,
    /// The camera's position and pixel size. The first camera is at the origin.
    geometry: SecondCamera,
    belt: Belt,
    sensor: Sensor,
    references: References,
    sensor_model: SensorModel,
    timer: LineTimer,
    duration_s: Option<f64>,
    /// How long the next line takes to reach the host.
    delay: Duration,
    rng: Rng,
    /// The kernels that have not yet left the field of view.
    pending_seeds: Vec<PendingSeed>,
    next_seed_index: usize,
    /// The kernel pixels of the current line. A later element covers an earlier one.
    seed_pixels: Vec<SeedPixel>,
    capabilities: CameraCapabilities,
    target: AcquisitionTarget,
    /// The exposure time of the last line.
    last_exposure_s: f64,
    background: Vec<f32>,
    reflectance: Vec<f32>,
    /// The counts of the last line, retained only if `camera_frozen_s` has an interval.
    last_counts: Vec<u16>,
}

struct PendingSeed {
    seed: Seed,
    /// One element for each band.
    spectrum: Vec<CachedReflectance>,
}

/// A kernel's reflectance in one band, computed on first use.
#[derive(Clone, Copy, Default)]
struct CachedReflectance {
    outside_spot: Option<f32>,
    inside_spot: Option<f32>,
}

impl PendingSeed {
    /// Returns the unshaded reflectance in `band`, whose wavelength is `nm`.
    #[inline(always)]
    fn get_reflectance(&mut self, band: Band, nm: f64, is_spot: bool) -> f32 {
        let cache = &mut self.spectrum[band.0];
        if is_spot {
            *cache
                .inside_spot
                .get_or_insert_with(|| az::cast(self.seed.compute_spot_reflectance(nm)))
        } else {
            *cache.outside_spot.get_or_insert_with(|| az::cast(self.seed.compute_reflectance(nm)))
        }
    }
}

/// A pixel that images a kernel.
struct SeedPixel {
    pixel: usize,
    /// The kernel's index in `SimulatedCamera::pending_seeds`.
    seed_index: usize,
    /// Whether the pixel is in the mould spot.
    is_spot: bool,
    /// The brightness relative to the kernel's centre.
    shading: f32,
}

impl SeedPixel {
    #[inline(always)]
    fn has_same_spectrum(&self, other: &Self) -> bool {
        self.seed_index == other.seed_index && self.is_spot == other.is_spot
    }
}

impl SimulatedCamera {
    /// Creates the near-infrared camera. It runs indefinitely if `duration_s` is `None`.
    pub fn new(
        process: SharedProcessModel,
        is_feed_forced: bool,
        lines_per_second: f64,
        duration_s: Option<f64>,
    ) -> Self {
        let SimulatorConfig { pixel_mm, pixel_count: pixels, .. } = process.lock().config;
        let geometry =
            SecondCamera { upstream_mm: 0.0, pixel_mm, pixels, offset_mm: 0.0, mirrored: false };
        Self {
            is_feed_forced,
            ..Self::with_geometry(
                process,
                geometry,
                sensor::make_nir_wavelengths(),
                lines_per_second,
                duration_s,
            )
        }
    }

    /// Creates the visible-light camera, which has no white strip. Panics if the configuration has
    /// no `second_camera`.
    pub fn new_second_camera(
        process: SharedProcessModel,
        lines_per_second: f64,
        duration_s: Option<f64>,
    ) -> Self {
        let geometry =
            process.lock().config.second_camera.expect("the line's settings were checked");
        let mut camera = Self::with_geometry(
            process,
            geometry,
            sensor::make_visible_wavelengths(),
            lines_per_second,
            duration_s,
        );
        camera.config.white_strip_pixels = 0;
        camera.duration_s = None;
        camera.config.faults.dim_zone = None;
        camera.config.faults.lines_lost_s = camera.config.faults.second_lines_lost_s.clone();
        camera
    }

    fn with_geometry(
        process: SharedProcessModel,
        geometry: SecondCamera,
        wavelengths: Vec<Wavelength>,
        lines_per_second: f64,
        duration_s: Option<f64>,
    ) -> Self {
        let config = SimulatorConfig {
            pixel_count: geometry.pixels,
            pixel_mm: geometry.pixel_mm,
            ..process.lock().config.clone()
        };
        let mut sensor_model = SensorModel::new(config.pixel_count, &wavelengths, config.seed);
        let line_count =
            duration_s.map(|duration_s| (duration_s * lines_per_second).round().saturating_as());
        let capabilities = sensor::make_capabilities(config.pixel_count, wavelengths.len());
        let full_scale = Some(capabilities.settings.full_scale.into());
        Self {
            process,
            is_feed_forced: false,
            geometry,
            belt: Belt::new(&config),
            capabilities,
            sensor: Sensor {
                sample_count: config.pixel_count,
                wavelengths,
                has_integer_counts: true,
                full_scale,
            },
            references: sensor_model.acquire_references(),
            sensor_model,
            timer: LineTimer::new(lines_per_second, line_count),
            duration_s,
            delay: Duration::ZERO,
            rng: Rng::with_seed(config.seed.rotate_left(32) ^ 2),
            pending_seeds: Vec::new(),
            next_seed_index: 0,
            seed_pixels: Vec::new(),
            target: AcquisitionTarget::Belt,
            last_exposure_s: 0.0,
            background: vec![0.0; config.pixel_count],
            reflectance: vec![0.0; config.pixel_count],
            last_counts: Vec::new(),
            config,
        }
    }

    /// Returns the simulated dark and white references.
    pub fn references(&self) -> &References {
        &self.references
    }

    /// Fills `background` with the reflectance of the belt, card, white strip or reference target.
    fn draw_background(&mut self, card_mm: Option<Range<f64>>, along_mm: f64) {
        match self.target {
            AcquisitionTarget::Belt => draw_belt(&self.config, along_mm, &mut self.background),
            AcquisitionTarget::Dark => return self.background.fill(0.0),
            AcquisitionTarget::White => self.background.fill(1.0),
        }
        if let Some(card_mm) = card_mm.filter(|_| self.target == AcquisitionTarget::Belt) {
            let [start_pixel, end_pixel] =
                [card_mm.start, card_mm.end].map(|mm| mm / self.config.pixel_mm);
            for (pixel, background) in self.background.iter_mut().enumerate() {
                let coverage =
                    (end_pixel.min(to_f64(pixel + 1)) - start_pixel.max(to_f64(pixel))).max(0.0);
                *background +=
                    az::cast::<f64, f32>(coverage) * (CARD_REFLECTANCE - BELT_REFLECTANCE);
            }
        }
        self.background[..self.config.white_strip_pixels].fill(1.0);
    }

    /// Appends the kernels that were fed since the previous line to `pending_seeds`.
    fn collect_new_seeds(&mut self, time_s: f64) {
        let mut process = self.process.lock();
        if self.is_feed_forced {
            process.set_outputs(Outputs { feed: true, ..Outputs::default() }, time_s);
        }
        let (new_seeds, next_seed_index) = process.get_seeds_from(self.next_seed_index);
        let band_count = self.sensor.wavelengths.len();
        self.pending_seeds.extend(new_seeds.map(|seed| PendingSeed {
            seed: seed.clone(),
            spectrum: vec![CachedReflectance::default(); band_count],
        }));
        self.next_seed_index = next_seed_index;
    }

    /// Fills `background` and `seed_pixels` for the line that is exposed at `time_s`.
    fn rasterize_line(&mut self, time_s: f64) {
        self.collect_new_seeds(time_s);
        let card_mm = self.process.lock().card_mm.clone();
        self.last_exposure_s = time_s;

        let SecondCamera { upstream_mm, pixel_mm, pixels, offset_mm, mirrored } = self.geometry;
        let along_mm = self.belt.position_mm_at(time_s) + upstream_mm;
        let step_mm = if mirrored { -pixel_mm } else { pixel_mm };
        self.draw_background(card_mm, along_mm);
        self.pending_seeds
            .retain(|PendingSeed { seed, .. }| seed.along_mm > along_mm - MAX_RADIUS_MM);
        self.seed_pixels.clear();
        if self.target != AcquisitionTarget::Belt {
            return;
        }
        let seeds = self.pending_seeds.iter().map(|pending| &pending.seed).enumerate();
        for (seed_index, seed) in
            seeds.filter(|(_, seed)| (seed.along_mm - along_mm).abs() < seed.major_radius_mm)
        {
            let centre_pixel = (seed.across_mm - offset_mm) / step_mm;
            let radius_pixels = seed.major_radius_mm / pixel_mm;
            let [first, last] = [centre_pixel - radius_pixels, centre_pixel + radius_pixels]
                .map(SaturatingAs::saturating_as::<usize>);
            for pixel in first..=last.min(pixels - 1) {
                if let Some(SurfaceSample { shading, is_spot }) =
                    seed.sample_surface(offset_mm + (to_f64(pixel) + 0.5) * step_mm, along_mm)
                {
                    let glint_fraction = self.config.faults.glint_fraction;
                    let is_glint = glint_fraction > 0.0 && self.rng.f64() < glint_fraction;
                    let shading = if is_glint { GLINT_SHADING } else { az::cast(shading) };
                    self.seed_pixels.push(SeedPixel { pixel, seed_index, is_spot, shading });
                }
            }
        }
    }

    /// Returns the pixels of the last line that are in a mould spot.
    pub fn spot_pixels(&self) -> impl Iterator<Item = usize> {
        self.seed_pixels
            .iter()
            .filter(|seed_pixel| seed_pixel.is_spot)
            .map(|seed_pixel| seed_pixel.pixel)
    }

    fn repeat_line_if_frozen(&mut self, line: &mut ScanLine) {
        let frozen_s = &self.config.faults.camera_frozen_s;
        let RawSamples::U16(counts) = &mut line.counts else { unreachable!("counts are integers") };
        if frozen_s.contains(self.last_exposure_s) && self.last_counts.len() == counts.len() {
            counts.copy_from_slice(&self.last_counts);
        } else if !frozen_s.0.is_empty() {
            self.last_counts.clone_from(counts);
        }
    }

    fn prepare_next_line(&mut self) {
        let faults = &self.config.faults;
        for _ in &faults.lines_lost_s.0 {
            let Some(end) =
                faults.lines_lost_s.find_interval_end(self.timer.next_exposure_time().seconds())
            else {
                break;
            };
            self.timer.skip_to(HostTime::from_seconds(end));
        }
        self.delay = Duration::from_secs_f64(self.rng.f64() * faults.line_delay_ms / 1e3);
    }
}

impl Camera for SimulatedCamera {
    fn sensor(&self) -> &Sensor {
        &self.sensor
    }

    fn references(&self) -> Option<&References> {
        Some(&self.references)
    }

    fn capabilities(&self) -> Option<&CameraCapabilities> {
        Some(&self.capabilities)
    }

    fn line_count(&self) -> Option<u64> {
        self.timer.line_count()
    }

    fn start(&mut self, start_time: HostTime, clock_mode: ClockMode) -> Result<()> {
        self.timer.start(start_time, clock_mode);
        if let Some(duration_s) = self.duration_s {
            self.process.lock().limit_feed(start_time.seconds(), start_time.seconds() + duration_s);
        }
        Ok(())
    }

    fn next_arrival(&self) -> HostTime {
        self.timer.next_exposure_time() + self.delay
    }

    fn read(&mut self, line: &mut ScanLine) -> Result<bool> {
        if !self.timer.wait_for_next_line(line) {
            return Ok(false);
        }
        self.rasterize_line(line.exposed_at.seconds());
        self.reread(line)?;
        self.repeat_line_if_frozen(line);
        self.prepare_next_line();
        Ok(true)
    }

    fn reread(&mut self, line: &mut ScanLine) -> Result<()> {
        let RawSamples::U16(counts) = &mut line.counts else { unreachable!("counts are integers") };
        let rows = line.bands.iter().zip(counts.chunks_exact_mut(self.config.pixel_count));
        let dim_zone =
            self.config.faults.dim_zone.filter(|zone| self.last_exposure_s >= zone.start_s);
        run_vectorized(
            #[inline(always)]
            || {
                for (band, counts) in rows {
                    let nm = self.sensor.wavelengths[band.0];
                    let lamp_level: f32 =
                        az::cast(self.config.faults.compute_lamp_level(self.last_exposure_s, nm.0));
                    for (value, background) in self.reflectance.iter_mut().zip(&self.background) {
                        *value = lamp_level * background;
                    }
                    for pixels in self.seed_pixels.chunk_by(SeedPixel::has_same_spectrum) {
                        let SeedPixel { seed_index, is_spot, .. } = pixels[0];
                        let peak_reflectance = lamp_level
                            * self.pending_seeds[seed_index].get_reflectance(*band, nm.0, is_spot);
                        for &SeedPixel { pixel, shading, .. } in pixels {
                            self.reflectance[pixel] = peak_reflectance * shading;
                        }
                    }
                    if let Some(DimZone { pixels: [first, last], level, .. }) = dim_zone {
                        for value in &mut self.reflectance[first..=last] {
                            *value *= az::cast::<f64, f32>(level);
                        }
                    }
                    self.sensor_model.expose_band(band.0, &self.reflectance, counts);
                }
            },
        );
        Ok(())
    }

    /// Switches the target immediately: the shutter and the white tile are both simulated.
    fn set_target(&mut self, target: AcquisitionTarget) -> Result<()> {
        self.target = target;
        Ok(())
    }
}
