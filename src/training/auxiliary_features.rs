//! Fits the texture and shape features that are appended to the spectral features.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use ndarray::{Array2, ArrayView2, Axis, aview1, s};
use seedsort_core::error::{Result, bail};
use seedsort_core::features::TextureExtractor;
use seedsort_core::recipe::{Scaling, Texture};
use seedsort_core::vision::Cube;

use super::linalg::{
    PrincipalComponents, find_value_range, multiply_matrices, subtract_column_means,
};
use super::samples::Samples;

const TEXTURE_COMPONENTS: usize = 3;
/// Approximate number of pixels sampled to fit components and scalings.
const SAMPLED_PIXELS: usize = 8_192;
/// 1 / `CLIP_DIVISOR` of the pixels is clipped at each end of the grey-level range.
const CLIP_DIVISOR: usize = 200;
/// Output range of auxiliary features when no spectral range can be matched; similar to z-scores.
const DEFAULT_FEATURE_RANGE: RangeInclusive<f64> = -3.0..=3.0;

/// Spectral features followed by texture and shape features.
pub(super) struct CombinedFeatures {
    /// Rows x features.
    pub x: Array2<f64>,
    /// The fitted texture parameters, if texture is used.
    pub texture: Option<Texture>,
    /// The fitted scaling of the shape features, if they are used.
    pub shape: Option<Scaling>,
}

/// Unscaled texture features, cached for all methods that measure the same `bands`.
pub(super) struct TextureCache {
    bands: Vec<usize>,
    texture: Texture,
    values: Vec<f32>,
}

impl<'a> Samples<'a> {
    /// Returns the pixels of `sample` at `bands`.
    pub(super) fn get_cube(&self, sample: usize, bands: &[usize]) -> Cow<'a, Cube> {
        let cube = &self.auxiliary.cubes[self.rows[sample]];
        if bands.len() == cube.planes.len_of(Axis(0)) {
            Cow::Borrowed(cube)
        } else {
            Cow::Owned(cube.select_bands(
                &bands.iter().map(|&band| self.source_bands[band]).collect::<Vec<_>>(),
            ))
        }
    }

    /// Returns pixels x `bands` for about `SAMPLED_PIXELS` random pixels of `sample_indices`.
    pub(super) fn sample_pixels(&self, sample_indices: &[usize], bands: &[usize]) -> Array2<f64> {
        let cubes =
            sample_indices.iter().map(|&sample| self.auxiliary.cubes[self.rows[sample]].view());
        let total_pixels: usize = cubes.clone().map(|cube| cube.count_pixels()).sum();
        let mut rng = fastrand::Rng::with_seed(0);
        let mut pixels = Array2::zeros((0, bands.len()));
        for spectrum in cubes
            .flat_map(|cube| cube.iter_spectra())
            .filter(|_| rng.usize(..total_pixels) < SAMPLED_PIXELS)
        {
            let selected_values: Vec<_> =
                bands.iter().map(|&band| f64::from(spectrum[self.source_bands[band]])).collect();
            pixels.push_row(aview1(&selected_values)).expect("the row has one value per band");
        }
        pixels
    }

    /// Fits principal components to the pixels of `train_samples`. `scaling` is left as `None`.
    pub(super) fn fit_texture(&self, train_samples: &[usize], bands: &[usize]) -> Result<Texture> {
        let pixels = self.sample_pixels(train_samples, bands);
        let components = PrincipalComponents::fit(
            subtract_column_means(pixels.view()).view(),
            TEXTURE_COMPONENTS,
        )?
        .components;
        let mut texture = Texture {
            excludes_spectrum: self.auxiliary.texture_only,
            components: Vec::new(),
            ranges: Vec::new(),
            scaling: None,
        };
        for (component, scores) in components
            .rows()
            .into_iter()
            .zip(multiply_matrices(components.view(), pixels.t()).rows())
        {
            let mut scores: Vec<f32> = scores.iter().map(|&score| az::cast(score)).collect();
            scores.sort_by(f32::total_cmp);
            let clipped_count = scores.len() / CLIP_DIVISOR;
            let low = scores[clipped_count];
            let high = scores[scores.len() - 1 - clipped_count];
            if (high - low).is_normal() {
                texture.components.push(component.iter().map(|&weight| az::cast(weight)).collect());
                texture.ranges.push([low, high]);
            }
        }
        if texture.components.is_empty() {
            bail!(Training, "all pixels are identical, so there is no texture", "omit --texture");
        }
        Ok(texture)
    }

    /// Appends scaled texture and shape features to `spectra`, which has one row per entry of
    /// `rows`. Only the first `train_count` rows are used for fitting.
    pub(super) fn append_auxiliary_features(
        &self,
        spectra: ArrayView2<'_, f64>,
        rows: &[usize],
        train_count: usize,
        bands: &[usize],
        texture_cache: &mut Option<TextureCache>,
    ) -> Result<CombinedFeatures> {
        let spectral_count = if self.auxiliary.texture_only { 0 } else { spectra.ncols() };
        let spectra = spectra.slice(s![.., ..spectral_count]);
        let (low, high) =
            find_value_range(spectra.slice(s![..train_count, ..]).iter().copied()).into_inner();
        let range = if high - low > 1e-3 * high.abs().max(1e-3) {
            low..=high
        } else {
            DEFAULT_FEATURE_RANGE
        };
        let mut x = spectra.to_owned();
        let mut append_scaled = |values: Vec<f32>| {
            let mut values =
                Array2::from_shape_vec((rows.len(), values.len() / rows.len()), values)
                    .expect("every row has the same feature count");
            let scaling = fit_min_max_scaling(&range, values.slice(s![..train_count, ..]));
            values
                .rows_mut()
                .into_iter()
                .for_each(|row| scaling.apply(row.into_slice().expect("rows are dense")));
            x.append(Axis(1), values.mapv(f64::from).view()).expect("the row counts match");
            scaling
        };
        if self.auxiliary.uses_texture
            && texture_cache.as_ref().is_none_or(|texture_cache| texture_cache.bands != bands)
        {
            let texture = self.fit_texture(&rows[..train_count], bands)?;
            let mut extractor = TextureExtractor::default();
            let mut values = Vec::new();
            rows.iter().for_each(|&sample| {
                extractor.append_features(
                    &texture,
                    self.get_cube(sample, bands).view(),
                    &mut values,
                )
            });
            *texture_cache = Some(TextureCache { bands: bands.to_vec(), texture, values });
        }
        let texture = texture_cache.as_ref().map(|texture_cache| Texture {
            scaling: Some(append_scaled(texture_cache.values.clone())),
            ..texture_cache.texture.clone()
        });
        let shapes = &self.auxiliary.shapes;
        let shape = (!shapes.is_empty()).then(|| {
            append_scaled(rows.iter().flat_map(|&sample| shapes[self.rows[sample]].0).collect())
        });
        Ok(CombinedFeatures { x: x.as_standard_layout().into_owned(), texture, shape })
    }
}

/// Fits a min-max scaling of each column to `range`, as in the potato paper. A constant column maps
/// to zero.
fn fit_min_max_scaling(range: &RangeInclusive<f64>, values: ArrayView2<'_, f32>) -> Scaling {
    let fit = |column: ndarray::ArrayView1<'_, f32>| {
        let (min, max) = find_value_range(column.iter().map(|&value| value.into())).into_inner();
        if max - min < 1e-6 {
            return (0.0, 0.0);
        }
        let factor = (range.end() - range.start()) / (max - min);
        (min - range.start() / factor, factor)
    };
    let (offsets, factors) = values.columns().into_iter().map(fit).unzip();
    Scaling { offsets, factors }
}
