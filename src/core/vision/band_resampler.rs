//! Maps the bands of a camera, cube or table to the wavelengths of a recipe.

use ndarray::{Array, ArrayView, ArrayViewMut, Axis, RemoveAxis, Zip};

use super::cube::Cube;
use crate::error::Result;
use crate::recipe::{Resample, TargetWavelength, find_nearest_band};
use crate::units::{Band, Wavelength};

/// A band this close to a target is read unchanged, because headers and tables round their
/// wavelengths, some to 0.1 nm.
const MATCH_TOLERANCE_NM: f64 = 0.06;

/// Computes the value at each target wavelength from one band, or from the bands on both sides.
#[derive(Debug, Clone)]
pub struct BandResampler {
    source_bands: Vec<Band>,
    /// One element per target. Empty if no target is interpolated; `source_bands` then holds the
    /// nearest band of each target.
    interpolations: Vec<Interpolation>,
}

/// The value is nearest + `weight` x (opposite - nearest).
#[derive(Debug, Clone, Copy)]
struct Interpolation {
    /// Index of the band that is nearest to the target.
    nearest_index: usize,
    /// Index of the nearest band on the other side of the target, or `nearest_index`.
    opposite_index: usize,
    weight: f32,
}

impl Interpolation {
    /// Returns the interpolation of `target`, with indices into `axis`.
    fn new(axis: &[Wavelength], target: TargetWavelength, key: &str) -> Result<Self> {
        let Band(nearest_index) = find_nearest_band(axis, target.wavelength, key)?;
        let get_offset = |index: usize| axis[index].0 - target.wavelength.0;
        let nearest_offset = get_offset(nearest_index);
        let single_band = Self { nearest_index, opposite_index: nearest_index, weight: 0.0 };
        if target.resample == Resample::Nearest || nearest_offset.abs() < MATCH_TOLERANCE_NM {
            return Ok(single_band);
        }
        let opposite_index = (0..axis.len())
            .filter(|&index| get_offset(index) * nearest_offset < 0.0)
            .min_by(|&a, &b| get_offset(a).abs().total_cmp(&get_offset(b).abs()));
        // Extrapolation would amplify the noise of the outermost bands.
        let Some(opposite_index) = opposite_index else { return Ok(single_band) };
        let weight = az::cast(nearest_offset / (nearest_offset - get_offset(opposite_index)));
        Ok(Self { nearest_index, opposite_index, weight })
    }

    fn is_single_band(self) -> bool {
        self.nearest_index == self.opposite_index
    }

    fn compute_value(self, nearest: f32, opposite: f32) -> f32 {
        if self.is_single_band() { nearest } else { nearest + self.weight * (opposite - nearest) }
    }
}

impl BandResampler {
    /// Creates a resampler from `axis`, which may be in any order, to `targets`. Fails if a target
    /// is more than one band spacing from every band. `key` names the targets in the error.
    pub fn new(axis: &[Wavelength], targets: &[TargetWavelength], key: &str) -> Result<Self> {
        let interpolations = targets.iter().map(|&target| Interpolation::new(axis, target, key));
        let mut interpolations = interpolations.collect::<Result<Vec<_>>>()?;
        if interpolations.iter().all(|interpolation| interpolation.is_single_band()) {
            let source_bands =
                interpolations.iter().map(|interpolation| Band(interpolation.nearest_index));
            return Ok(Self { source_bands: source_bands.collect(), interpolations: Vec::new() });
        }
        let mut source_bands: Vec<_> = interpolations
            .iter()
            .flat_map(|interpolation| [interpolation.nearest_index, interpolation.opposite_index])
            .map(Band)
            .collect();
        source_bands.sort();
        source_bands.dedup();
        for Interpolation { nearest_index, opposite_index, .. } in &mut interpolations {
            for index in [nearest_index, opposite_index] {
                *index = source_bands.partition_point(|band| band.0 < *index);
            }
        }
        Ok(Self { source_bands, interpolations })
    }

    /// Returns the bands to measure, in the order in which the resampling methods expect them.
    pub fn get_source_bands(&self) -> &[Band] {
        &self.source_bands
    }

    /// Returns false if the values of the source bands are already those of the targets.
    pub(crate) fn is_interpolating(&self) -> bool {
        !self.interpolations.is_empty()
    }

    /// Returns the number of target wavelengths.
    pub fn get_target_count(&self) -> usize {
        if self.is_interpolating() { self.interpolations.len() } else { self.source_bands.len() }
    }

    /// Converts the first axis of `source` from the source bands to the targets.
    pub fn resample_array<D: RemoveAxis>(&self, source: Array<f32, D>) -> Array<f32, D> {
        if !self.is_interpolating() {
            return source;
        }
        let mut shape = source.raw_dim();
        shape[0] = self.interpolations.len();
        let mut output = Array::zeros(shape);
        self.interpolate_array(source.view(), output.view_mut());
        output
    }

    /// Returns the spectrum at the targets: `source` itself, or `buffer` after filling it.
    pub(crate) fn resample_spectrum<'a>(
        &self,
        source: &'a [f32],
        buffer: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        if !self.is_interpolating() {
            return source;
        }
        buffer.clear();
        buffer.extend(self.interpolations.iter().map(|interpolation| {
            let Interpolation { nearest_index, opposite_index, .. } = *interpolation;
            interpolation.compute_value(source[nearest_index], source[opposite_index])
        }));
        buffer
    }

    /// Returns the cube at the targets: `source` itself, or `buffer` after filling it.
    pub(crate) fn resample_cube<'a>(&self, source: &'a Cube, buffer: &'a mut Cube) -> &'a Cube {
        if !self.is_interpolating() {
            return source;
        }
        buffer.reset(self.interpolations.len(), source.mask.dim());
        buffer.mask.assign(&source.mask);
        self.interpolate_array(source.planes.view(), buffer.planes.view_mut());
        buffer
    }

    fn interpolate_array<D: RemoveAxis>(
        &self,
        source: ArrayView<'_, f32, D>,
        mut output: ArrayViewMut<'_, f32, D>,
    ) {
        for (plane, interpolation) in output.outer_iter_mut().zip(&self.interpolations) {
            Zip::from(plane)
                .and(source.index_axis(Axis(0), interpolation.nearest_index))
                .and(source.index_axis(Axis(0), interpolation.opposite_index))
                .for_each(|value, &nearest, &opposite| {
                    *value = interpolation.compute_value(nearest, opposite);
                });
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;

    fn create_resampler(axis_nm: &[f64], targets_nm: &[f64], resample: Resample) -> BandResampler {
        let to_wavelengths = |nm: &[f64]| nm.iter().copied().map(Wavelength).collect::<Vec<_>>();
        let targets = resample.to_targets(&to_wavelengths(targets_nm));
        BandResampler::new(&to_wavelengths(axis_nm), &targets, "key").unwrap()
    }

    #[test]
    fn a_matching_axis_reads_only_the_named_bands() {
        let resampler =
            create_resampler(&[1000.0, 1008.04, 1016.0], &[1016.0, 1008.0], Resample::Linear);
        assert!(!resampler.is_interpolating());
        assert_eq!(resampler.get_source_bands(), [Band(2), Band(1)]);
    }

    #[test]
    fn nearest_reads_one_band_for_each_target() {
        let resampler = create_resampler(&[1000.0, 1008.0], &[1002.0], Resample::Nearest);
        assert!(!resampler.is_interpolating());
        assert_eq!(resampler.get_source_bands(), [Band(0)]);
    }

    #[test]
    fn linear_interpolates_on_an_axis_in_any_order_and_does_not_extrapolate() {
        let targets_nm = [998.0, 1002.0, 1008.0, 1014.0, 1026.0];
        for axis_nm in [[1000.0, 1008.0, 1016.0, 1024.0], [1024.0, 1000.0, 1016.0, 1008.0]] {
            let resampler = create_resampler(&axis_nm, &targets_nm, Resample::Linear);
            let bands = resampler.get_source_bands().iter();
            let source: Vec<f32> = bands.map(|band| az::cast(axis_nm[band.0])).collect();
            let expected = [1000.0, 1002.0, 1008.0, 1014.0, 1024.0];
            assert_eq!(resampler.resample_spectrum(&source, &mut Vec::new()), expected);
            assert_eq!(resampler.resample_array(Array1::from(source)).to_vec(), expected);
        }
    }
}
