//! The guided steps that measure cross-belt geometry from white targets on the stopped belt.

use std::ops::Range;

use ndarray::Array1;
use seedsort_core::error::{Result, bail, check_range};
use seedsort_core::statistics::compute_median;
use seedsort_core::units::to_f64;

use super::{CommissioningSession, OperatorInstruction};
use crate::JetCentres;

/// A target's reflectance must exceed that of the empty belt by more than this.
pub(super) const MIN_CONTRAST: f32 = 0.1;

impl CommissioningSession {
    /// Measures `belt.pixel_mm`, using a card that is `width_mm` wide.
    pub fn measure_pixel_mm(&mut self, width_mm: f64) -> Result<f64> {
        check_range("--card-mm", width_mm, 1.0, 10_000.0)?;
        let background = self.acquire_mean_profile(OperatorInstruction::ClearBelt)?;
        let edges = find_edges(
            &(self.acquire_mean_profile(OperatorInstruction::PlaceCard { width_mm })? - background),
        )?;
        Ok(width_mm / (edges.end - edges.start))
    }

    /// Measures the jet centres of two valves, and extrapolates to the first and last valves of the
    /// bar.
    pub fn measure_valve_pixels(
        &mut self,
        selected_valves: Option<[u16; 2]>,
    ) -> Result<JetCentres> {
        let last_valve: u16 = az::cast(self.camera_session.config.ejector.valves_per_outlet - 1);
        let [first_valve, second_valve] = selected_valves.unwrap_or([0, last_valve]);
        if first_valve >= second_valve || second_valve > last_valve {
            bail!(
                Commissioning,
                "this step needs two valves of the bar, the lower first, and has {first_valve} and {second_valve}",
                "choose them between 0 and {last_valve}"
            );
        }
        let background = self.acquire_mean_profile(OperatorInstruction::ClearBelt)?;
        let mut measure_centre = |valve| {
            self.prompt_operator(OperatorInstruction::StandClear { valve })?;
            self.test_valve = Some(valve);
            let edges = find_edges(
                &(self.acquire_mean_profile(OperatorInstruction::PlaceRibbon { valve })?
                    - &background),
            )?;
            Ok(edges.start.midpoint(edges.end))
        };
        let first_centre = measure_centre(first_valve)?;
        let second_centre = measure_centre(second_valve)?;
        let pitch = (second_centre - first_centre) / f64::from(second_valve - first_valve);
        if pitch.abs() < 0.5 {
            bail!(
                Commissioning,
                "the ribbon was in one place for both valves",
                "move it, and try again"
            );
        }
        let extrapolate_centre =
            |valve: u16| first_centre + pitch * (f64::from(valve) - f64::from(first_valve));
        Ok(JetCentres {
            first_pixel: extrapolate_centre(0),
            last_pixel: extrapolate_centre(last_valve),
        })
    }
}

/// Returns the subpixel edges, at half maximum, of the widest bright run in `contrast`.
fn find_edges(contrast: &Array1<f32>) -> Result<Range<f64>> {
    let contrast = contrast.as_slice().expect("the profile is contiguous");
    let mut foreground_values: Vec<_> =
        contrast.iter().copied().filter(|&contrast| contrast > MIN_CONTRAST).collect();
    if foreground_values.is_empty() {
        bail!(
            Commissioning,
            "nothing white came into the camera's view",
            "lay it across the camera's line; for a valve that is out of view, choose another with --valves"
        );
    }
    let half_maximum = compute_median(&mut foreground_values) / 2.0;
    let pixels: Vec<_> =
        (0..contrast.len()).filter(|&pixel| contrast[pixel] > half_maximum).collect();
    let runs = pixels.chunk_by(|left, right| left + 1 == *right);
    let run = runs.max_by_key(|run| run.len()).expect("at least one pixel exceeds half maximum");
    let first = run[0];
    let last = run[run.len() - 1];
    if first == 0 || last + 1 == contrast.len() {
        bail!(
            Commissioning,
            "the white target reaches over the edge of the camera's view",
            "use a narrower one; for a valve at the edge, choose another with --valves"
        );
    }
    let interpolate_offset = |inner: usize, outer: usize| {
        f64::from((contrast[inner] - half_maximum) / (contrast[inner] - contrast[outer]))
    };
    Ok(to_f64(first) + 0.5 - interpolate_offset(first, first - 1)
        ..to_f64(last) + 0.5 + interpolate_offset(last, last + 1))
}
