//! Derives the settings of the pipeline and the controller from a `LineConfig` and the sensor.

use std::ops::Range;
use std::time::Duration;

use az::SaturatingAs;
use seedsort_core::error::{Error, ErrorKind, Result, check_range};
use seedsort_core::limits;
use seedsort_core::pipeline::PipelineConfig;
use seedsort_core::recipe::{Recipe, Scale};
use seedsort_core::sorting::Nozzles;
use seedsort_core::supervision::Geometry;
use seedsort_core::units::{Band, to_f64};
use seedsort_core::vision::{BandMode, Sensor, WhiteStrip, find_required_bands};
use seedsort_supervisor::ControllerConfig;

use super::ejector::JetCentres;
use super::line::LineConfig;

impl LineConfig {
    /// Returns the pixel width and the scan line pitch at `belt.speed_mm_s`.
    pub fn get_scale(&self) -> Scale {
        Scale {
            pixel_mm: self.belt.pixel_mm,
            line_mm: self.belt.speed_mm_s / self.camera.lines_per_second,
        }
    }

    /// Returns `camera.full_scale`, if it is set.
    pub fn get_full_scale(&self) -> Option<f32> {
        self.camera.full_scale.map(f32::from)
    }

    /// Returns `camera.white_strip`. Fails if it does not fit within `sample_count` pixels.
    pub(crate) fn get_white_strip(&self, sample_count: usize) -> Result<Option<WhiteStrip>> {
        let strip = self.camera.white_strip.map(|strip| strip.check_bounds(sample_count));
        strip.transpose().map_err(|error| error.at(&self.path))
    }

    /// Returns the number of valves on all outlets together.
    pub fn get_total_valve_count(&self) -> usize {
        self.ejector.valves_per_outlet * self.belt.get_outlet_count()
    }

    /// Builds the nozzle geometry and blast profile for a camera of `sample_count` pixels.
    pub(crate) fn build_nozzles(&self, sample_count: usize) -> Nozzles {
        let delays = self.ejector.valve_delays.clone();
        Nozzles {
            valves_per_outlet: self.ejector.valves_per_outlet,
            pixel_range: self.compute_nozzle_pixel_range(sample_count),
            distances_mm: self.belt.list_outlet_distances_mm(),
            delays: delays.unwrap_or_else(|| vec![Duration::ZERO; self.get_total_valve_count()]),
            flight_time: self.belt.flight_time,
            blast_profile: self.ejector.blast_profile,
        }
    }

    /// Returns the outer edges of the first and last air jets, in pixels.
    fn compute_nozzle_pixel_range(&self, sample_count: usize) -> Range<f64> {
        if let Some(JetCentres { first_pixel, last_pixel }) = self.ejector.jet_centres {
            let half_pitch =
                (last_pixel - first_pixel) / to_f64(self.ejector.valves_per_outlet - 1) / 2.0;
            return first_pixel - half_pitch..last_pixel + half_pitch;
        }
        let pixels = self.belt.slots.map_or(0..sample_count, |slots| slots.columns());
        to_f64(pixels.start)..to_f64(pixels.end)
    }

    /// Builds the pipeline configuration, without nozzles. Fails if `belt.slots` or `belt.pixels`
    /// does not fit within `sample_count` pixels.
    pub(crate) fn build_pipeline_config(&self, sample_count: usize) -> Result<PipelineConfig> {
        if let Some(end) = self.belt.slots.map(|slots| slots.columns().end)
            && end > sample_count
        {
            let cause = format!("belt.slots needs {end} pixels, but the camera has {sample_count}");
            let remedy = "correct its lanes, first_pixel or lane_pixels";
            return Err(Error::new(ErrorKind::InvalidConfig, cause, remedy).at(&self.path));
        }
        if let Some(pixels) = &self.belt.pixels {
            check_range("the last of belt.pixels", pixels.end - 1, 0, sample_count - 1)
                .map_err(|error| error.at(&self.path))?;
        }
        Ok(PipelineConfig {
            tracking_mode: self.belt.get_tracking_mode(),
            speed_mm_s: self.belt.speed_mm_s,
            line_mm: self.get_scale().line_mm,
            slots: self.belt.slots,
            nozzles: None,
        })
    }

    /// Builds the controller's settings for a camera of `sample_count` pixels.
    pub(crate) fn build_controller_config(&self, sample_count: usize) -> ControllerConfig {
        ControllerConfig {
            geometry: self.build_supervision_geometry(sample_count),
            tracking_mode: self.belt.get_tracking_mode(),
            feeder_to_camera_mm: self.belt.feeder_to_camera_mm,
            valve_count: self.get_total_valve_count(),
            controls_feed: self.ejector.device.has_feed_permit(),
            interlocks: self.interlocks,
            camera_timeout: limits::compute_camera_timeout(self.camera.lines_per_second),
            is_camera_triggered: self.camera.is_triggered(),
            is_camera_free_running: self.camera.is_real(),
            plc_timeout: self.plc.and_then(|plc| plc.heartbeat_timeout),
            start_mode: self.start,
            dry_run: self.dry_run,
            dry_run_lock: self.check_dry_run_can_end().err(),
            maintenance_timeout: self.maintenance_timeout,
            recording: self.recording.clone(),
        }
    }

    /// Without `belt.pixels`, the pixels under the nozzles are supervised.
    fn build_supervision_geometry(&self, sample_count: usize) -> Geometry {
        let pixels = self.belt.pixels.clone().unwrap_or_else(|| {
            let Range { start, end } = self.compute_nozzle_pixel_range(sample_count);
            start.min(end).ceil().saturating_as()..start.max(end).floor().saturating_as()
        });
        Geometry {
            belt_pixels: pixels.start.min(sample_count)..pixels.end.min(sample_count),
            pixel_mm: self.belt.pixel_mm,
            line_mm: self.get_scale().line_mm,
            kernel_mm: self.belt.kernel_mm(),
            camera_to_nozzles_mm: self.belt.camera_to_nozzles_mm,
            top_speed_mm_s: self.belt.speed_mm_s,
        }
    }

    /// Returns the bands to request from the camera: those that `recipe` requires, or all bands if
    /// there is no recipe, it does not use this camera, or the first camera records all bands.
    pub(crate) fn select_bands(
        &self,
        recipe: Option<&Recipe>,
        sensor: &Sensor,
    ) -> Result<Vec<Band>> {
        let is_second = self.is_second_camera();
        let segment = recipe.and_then(|recipe| {
            if is_second {
                recipe.second_camera.as_ref().map(|second_camera| &second_camera.segment)
            } else {
                (self.recording.get_band_mode() == BandMode::RecipeBands).then_some(&recipe.segment)
            }
        });
        let Some((recipe, segment)) = recipe.zip(segment) else {
            return Ok((0..sensor.wavelengths.len()).map(Band).collect());
        };
        find_required_bands(segment, &recipe.get_camera_targets(is_second), sensor)
            .map_err(|error| error.at(&recipe.path))
    }
}
